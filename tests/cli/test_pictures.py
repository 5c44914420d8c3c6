"""PNG and JPEG files, as inputs and results."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_RUNTIME, EXIT_USAGE, tvmlite
from media_files import GREY, GREY_ALPHA, PALETTE, RGB, RGBA, chunk, exif, jpeg, png, scene
from PIL import Image, ImageOps

RANDOM = np.random.default_rng(0)
PHOTO = scene(37, 70)
CHANNELS = {GREY: 1, GREY_ALPHA: 2, RGB: 3, RGBA: 4}
MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def attempt(file, *words, channels="?", output="out.npy"):
    Path("picture").write_bytes(file)
    program = f"def @main(%x: Tensor[(?, ?, {channels}), uint8]) {{ %x }}"
    return tvmlite("run", "-", "-i", "picture", "-o", output, *words, stdin=program)


def read(file, channels="?"):
    done = attempt(file, channels=channels)
    assert (done.returncode, done.stderr) == (0, "")
    return np.load("out.npy")


def pillow(file, mode):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode))


def assert_equal(got, wanted):
    assert (got.dtype, got.shape) == (np.uint8, wanted.shape)
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    "colour, depth", [(GREY, 1), (GREY, 2), (GREY, 4), *((c, d) for c in CHANNELS for d in (8, 16))]
)
def test_png_samples(colour, depth, interlaced):
    samples = RANDOM.integers(0, 2**depth, (11, 13, CHANNELS[colour]))
    wanted = samples >> 8 if depth == 16 else samples * (255 // (2**depth - 1))
    assert_equal(read(png(samples, colour, depth, interlaced)), wanted)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
@pytest.mark.parametrize("alphas", [b"", b"\x80"])
def test_a_palette(depth, alphas):
    chunks = chunk(b"PLTE", RANDOM.bytes(3 << depth)) + (alphas and chunk(b"tRNS", alphas))
    file = png(RANDOM.integers(0, 2**depth, (9, 7)), PALETTE, depth, depth == 2, chunks)
    assert_equal(read(file), pillow(file, "RGBA" if alphas else "RGB"))


@pytest.mark.parametrize("colour", [GREY, RGB])
def test_a_transparent_colour(colour):
    channels = CHANNELS[colour]
    samples = RANDOM.integers(7, 9, (8, 9, channels))
    file = png(samples, colour, before=chunk(b"tRNS", b"\0\7" * channels))
    assert_equal(read(file), np.dstack([samples, 255 * (samples != 7).any(axis=2)]))


@pytest.mark.parametrize("depth", [8, 16])
def test_gamma_changes_nothing(depth):
    samples = RANDOM.integers(0, 2**depth, (5, 6, 4))
    file = png(samples, RGBA, depth, before=chunk(b"gAMA", struct.pack(">I", 100000)))
    assert_equal(read(file), pillow(file, "RGBA"))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "mode, subsampling", [("L", 0), ("CMYK", 0), *(("RGB", s) for s in range(3))]
)
def test_jpeg_samples(mode, subsampling, progressive):
    file = jpeg(PHOTO, mode, subsampling=subsampling, progressive=progressive)
    assert_equal(read(file + b"a trailer"), pillow(file, "L" if mode == "L" else "RGB"))


def test_black_ink():
    file = io.BytesIO()
    Image.frombytes("CMYK", (16, 8), RANDOM.bytes(512)).save(file, "JPEG")
    assert_equal(read(file.getvalue()), pillow(file.getvalue(), "RGB"))


@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(orientation):
    data = exif(orientation, "<>"[orientation % 2])
    photo = jpeg(PHOTO, exif=b"Exif\0\0" + data)
    assert_equal(read(photo), pillow(photo, "RGB"))
    drawing = png(PHOTO, RGB, **{"after" if orientation > 5 else "before": chunk(b"eXIf", data)})
    assert_equal(read(drawing), pillow(drawing, "RGB"))


@pytest.mark.parametrize(
    "data", [b"", exif(6)[:25], b"II*\0\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff"]
)
def test_damaged_exif_is_passed_over(data):
    assert_equal(read(jpeg(PHOTO, exif=b"Exif\0\0" + data)), pillow(jpeg(PHOTO), "RGB"))


def test_a_thumbnail_is_not_the_picture():
    file = jpeg(PHOTO, exif=b"Exif\0\0" + exif(1) + jpeg(PHOTO[:8, :8]))
    assert_equal(read(file), pillow(jpeg(PHOTO), "RGB"))


@pytest.mark.parametrize(
    "colour, channels", [(c, n) for c in CHANNELS for n in MODES if n > 2 or CHANNELS[c] < 3]
)
def test_a_picture_takes_the_declared_channels(colour, channels):
    file = png(RANDOM.integers(0, 256, (3, 70, CHANNELS[colour])), colour)
    done = attempt(file, channels=channels)
    assert_equal(np.load("out.npy"), pillow(file, MODES[channels]))
    loses_alpha = CHANNELS[colour] % 2 == 0 and channels % 2 == 1
    assert done.stderr.startswith("warning: picture has transparent pixels") == loses_alpha


def test_an_opaque_alpha_is_dropped_quietly():
    assert_equal(read(png(np.dstack([PHOTO, np.full((37, 70), 255)]), RGBA), channels=3), PHOTO)


def patch(file, offset, data):
    return file[:offset] + data + file[offset + len(data) :]


def resized(file, height, width):
    frame = file.index(b"\xff\xc2" if b"\xff\xc2\0" in file else b"\xff\xc0")
    return patch(file, frame + 5, struct.pack(">HH", height, width))


def with_more_scans(file, count):
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * count + file[-2:]


def with_a_late_wrong_checksum(file):
    start = file.index(b"IDAT")
    stream = chunk(b"IDAT", file[start + 4 : -20]) + chunk(b"IDAT", bytes(4))
    return file[: start - 4] + stream + file[-12:]


PNG, JPEG, PROGRESSIVE = png(PHOTO, RGB), jpeg(PHOTO), jpeg(PHOTO, progressive=True)
REFUSED = {
    "png without its end": (PNG[:-12], "cut short"),
    "half a png": (PNG[: len(PNG) // 2], "cut short"),
    "png with a changed byte": (patch(PNG, 200, bytes([PNG[200] ^ 1])), "damaged PNG"),
    "png with a wrong checksum": (with_a_late_wrong_checksum(PNG), "incorrect data check"),
    "png with rows missing": (png(PHOTO, RGB, size=(38, 70)), "damaged PNG"),
    "png without a palette": (png(PHOTO[..., 0], PALETTE), "damaged PNG"),
    "large hollow png": (png(PHOTO, RGB, size=(16000, 16000)), "damaged PNG"),
    "huge png": (png(PHOTO, RGB, size=(20000, 30000)), "30000 by 20000 pixels, but the limit"),
    "wide png": (png(PHOTO, RGB, size=(1, 2**31 - 1)), "1000000 on a side"),
    "jpeg header": (JPEG[:100], "cut short"),
    "half a jpeg": (JPEG[:-300], "cut short"),
    "jpeg with a gap": (JPEG[:-300] + JPEG[-2:], "premature end"),
    "jpeg with zeros for its end": (JPEG[:-300] + bytes(3000) + JPEG[-2:], "premature end"),
    "jpeg with pixels left over": (JPEG[:-2] + b"\x55" * 40 + JPEG[-2:], "extraneous bytes"),
    "jpeg that lost its rotation": (
        jpeg(PHOTO, exif=b"Exif\0\0" + exif(6)).replace(b"\xff\xe1", b"\x7f\xe1", 1),
        "extraneous bytes",
    ),
    "progressive jpeg in disguise": (PROGRESSIVE.replace(b"\xff\xc2", b"\xff\xc0"), "damaged"),
    "jpeg without a frame": (b"\xff\xd8\xff\xd9", "expected a frame"),
    "large hollow jpeg": (resized(PROGRESSIVE, 16000, 16000), "damaged"),
    "huge jpeg": (resized(JPEG, 65000, 65000), "the limit is 268435456"),
    "many scans": (with_more_scans(PROGRESSIVE, 91), "101 scans, but the limit at its size is 100"),
    "large scans": (with_more_scans(resized(PROGRESSIVE, 16000, 16000), 7), "its size is 16"),
    "another format": (b"GIF89a" + bytes(20), "not a tensor file"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    file, mentions = REFUSED[case]
    done = attempt(file)
    assert done.returncode == EXIT_INPUT
    assert "picture" in done.stderr and mentions in done.stderr, done.stderr
    assert len(done.stderr.splitlines()) == 1


SCAN = JPEG.index(b"\xff\xda")
TOLERATED = {
    "Invalid SOS parameters": patch(JPEG, SCAN + 12, b"\0"),
    "3 extraneous bytes": JPEG[:SCAN] + b"abc" + JPEG[SCAN:],
    "extraneous bytes before marker 0xd9": JPEG[:-2] + bytes(40) + JPEG[-2:],
    "unknown JFIF revision": patch(JPEG, 11, b"\2"),
}


@pytest.mark.parametrize("fault", TOLERATED)
def test_a_cameras_usual_faults_get_a_warning(fault):
    file = TOLERATED[fault]
    done = attempt(file)
    assert done.stderr.startswith("warning: picture may be damaged") and fault in done.stderr
    assert_equal(np.load("out.npy"), pillow(JPEG, "RGB"))
    # They must not hide damage that comes after them.
    done = attempt(file[:-400] + file[-100:])
    assert done.returncode == EXIT_INPUT and "premature end" in done.stderr


def test_pixels_that_end_with_zeros_are_no_padding():
    file = jpeg(np.full((64, 64), 128, np.uint8), "L", optimize=True)
    assert file.endswith(b"\0\0\xff\xd9")
    done = attempt(patch(file, 11, b"\2"))
    assert done.returncode == 0, done.stderr
    assert_equal(np.load("out.npy"), pillow(file, "L"))


def test_a_png_chunk_that_is_passed_over_gets_a_warning():
    done = attempt(png(PHOTO, RGB, before=chunk(b"tRNS", b"\0")))
    assert done.stderr == "warning: picture may be damaged: tRNS: invalid\n"
    assert_equal(np.load("out.npy"), PHOTO)
    assert_equal(read(png(PHOTO, RGB, before=chunk(b"prVt", bytes(9 << 20)))), PHOTO)


def test_a_library_is_opened_only_when_it_is_needed(monkeypatch):
    for name in ("libpng16.so.16", "libturbojpeg.so.0", "libsndfile.so.1"):
        Path(name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path.cwd()))
    assert tvmlite("run", "-", stdin="6 * 7").stdout == "42\n"
    done = attempt(JPEG)
    assert done.returncode == EXIT_INPUT and "it is in libturbojpeg0" in done.stderr
    done = tvmlite("run", "-", "-o", "out.png", stdin="[[1u8]]")
    assert done.returncode == EXIT_INPUT and "it is in libpng16-16" in done.stderr


def test_a_name_that_promises_a_picture():
    Path("a.webp").write_bytes(b"RIFF\x20\0\0\0WEBPVP8 " + bytes(24))
    done = tvmlite("run", "-", "-i", "a.webp", stdin="fn (%x: uint8) { %x }")
    assert done.returncode == EXIT_INPUT and "must be a PNG or JPEG file" in done.stderr


def test_the_memory_limit_holds():
    done = attempt(png(PHOTO, RGB, size=(4000, 4000)), "--max-memory", "10M")
    assert done.returncode == EXIT_RUNTIME and "memory limit of 10485760" in done.stderr


def test_which_parameter_a_picture_goes_to():
    Path("a.png").write_bytes(png(np.full((1, 1), 5), GREY))
    Path("b.png").write_bytes(png(np.full((1, 1), 2), GREY))
    picture = "Tensor[(?, ?, 1), uint8]"
    program = f"fn (%k: uint8, %x: {picture}, %y: {picture}) {{ sum(%x - %y) * %k }}"

    def run(*words):
        done = tvmlite("run", "-", *words, stdin=program)
        return done.stdout + done.stderr

    assert run("-i", "a.png", "-i", "y=b.png", "-i", "k=2") == "6\n"
    assert run("-w", "b.png", "-i", "x=a.png", "--fill", "ones") == "3\n"
    assert "a.png could be for %x or %y" in run("-i", "a.png", "-i", "b.png")
    assert "no parameter left" in run("-i", "a.png", "-i", "x=a.png", "-i", "y=a.png", "-i", "k=1")


@pytest.mark.parametrize("shape", [(5, 7), (1, 1, 1), (5, 7, 2), (5, 7, 3), (300, 7, 4)])
def test_writing(shape):
    pixels = RANDOM.integers(0, 256, shape, np.uint8)
    np.save("x.npy", pixels)
    program = f"fn (%x: Tensor[{shape}, uint8]) {{ %x }}"
    assert tvmlite("run", "-", "-i", "x.npy", "-o", "out.PNG", stdin=program).returncode == 0
    assert_equal(np.atleast_3d(Image.open("out.PNG")), np.atleast_3d(pixels))


@pytest.mark.parametrize(
    "result, mentions",
    [
        ('ones(shape=[2, 2, 3], dtype="float32")', "found Tensor[(2, 2, 3), float32]"),
        ('ones(shape=[3, 8, 8], dtype="uint8")', "1 to 4 channels"),
        ('ones(shape=[0, 8], dtype="uint8")', "found Tensor[(0, 8), uint8]"),
        ('ones(shape=[1, 1000001], dtype="uint8")', "on a side"),
        ("(1, 2)", "found a tuple"),
    ],
)
def test_a_result_that_is_no_picture_leaves_the_file(result, mentions):
    Path("out.png").write_text("old")
    done = tvmlite("run", "-", "-o", "out.png", stdin=result)
    assert done.returncode == EXIT_INPUT and mentions in done.stderr, done.stderr
    assert [file.read_text() for file in Path().iterdir()] == ["old"]


def test_jpeg_is_not_written():
    done = attempt(PNG, output="out.jpg")
    assert done.returncode == EXIT_USAGE and "a picture is written to .png" in done.stderr


def test_the_repl():
    Path("my cat.jpeg").write_bytes(JPEG)
    lines = ':load %b "my cat.jpeg"\n:save out.png reverse(minimum(%my_cat, %b), axis=0)\n'
    done = tvmlite("repl", "my cat.jpeg", stdin=lines)
    assert done.stdout.splitlines() == [
        f"%{n} : Tensor[(37, 70, 3), uint8]" for n in ("my_cat", "b")
    ]
    assert_equal(np.asarray(Image.open("out.png")), pillow(JPEG, "RGB")[::-1])
