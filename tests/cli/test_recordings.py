"""WAV and FLAC files, as inputs and results, and their sample rates."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_REFUSED, assert_same, tvmlite
from media_files import flac, wav

STEREO = np.random.default_rng(0).integers(-32768, 32768, (300, 2), np.int16)
FLOATS = STEREO / np.float32(32768)
SOUND = "Tensor[(?, ?), float32]"
ECHO = f"def @main(%x: {SOUND}) {{ %x }}"


def stating(rate, program=ECHO, key="sample_rate"):
    return f'#[property "{key}" = "{rate}"]\n{program}'


def attempt(file, program=None, output="out.npy"):
    Path("sound").write_bytes(file)
    return tvmlite("run", "-", "-i", "sound", "-o", output, stdin=program or stating(16000))


def read_float_wav(path):
    file = Path(path).read_bytes()
    kind, channels, rate = struct.unpack_from("<HHI", file, 20)
    start = file.index(b"data") + 8
    assert kind == 3 and struct.unpack_from("<I", file, start - 4)[0] == len(file) - start
    return np.frombuffer(file[start:], np.float32).reshape(-1, channels), rate


READ = {
    "8 bits": (wav(((STEREO >> 8) + 128).astype(np.uint8)), (STEREO >> 8) / np.float32(128)),
    "16 bits": (wav(STEREO), FLOATS),
    "24 bits": (wav(STEREO.astype(np.int32) << 16, width=3), FLOATS),
    "32 bits": (wav(STEREO.astype(np.int32) << 16), FLOATS),
    "loud floats": (wav(3 * FLOATS), 3 * FLOATS),
    "mono": (wav(STEREO[:, :1].copy()), FLOATS[:, :1]),
    "empty": (wav(STEREO[:0]), FLOATS[:0]),
    "written to a pipe": (wav(STEREO, declared=0x7FFFF000), FLOATS),
    "rounded by SoX": (wav(STEREO.astype(np.int32) << 16, width=3, declared=0x7FFFEFFC), FLOATS),
    "flac": (flac(STEREO), FLOATS),
    "flac written to a pipe": (flac(STEREO, declared=0), FLOATS),
    "flac with a tag at its end": (flac(STEREO) + b"TAG" + bytes(125), FLOATS),
}


@pytest.mark.parametrize("case", READ)
def test_samples(case):
    file, wanted = READ[case]
    done = attempt(file)
    assert (done.returncode, done.stderr) == (0, "")
    assert_same([np.load("out.npy")], wanted, rtol=0, atol=0)


FLAC = flac(STEREO)
REFUSED = {
    "half a wav": (wav(STEREO)[:-600], "declares 1200 bytes of samples, but has 600"),
    "unfinished wav": (wav(STEREO[:0]) + STEREO.tobytes(), "declares 0 bytes of samples"),
    "wav header": (wav(STEREO)[:30], "ends before its samples"),
    "huge wav": (wav(STEREO, declared=0xFFFFFF00), "declares 4294967040 bytes"),
    "no channels": (wav(STEREO)[:22] + b"\0\0" + wav(STEREO)[24:], "WAV file"),
    "no rate": (wav(STEREO, rate=0), "WAV file"),
    "half a flac": (FLAC[:700], "damaged FLAC"),
    "flac with a changed byte": (FLAC[:400] + bytes([FLAC[400] ^ 1]) + FLAC[401:], "damaged FLAC"),
    "hollow flac": (flac(STEREO, declared=2**28), "ends after 300 of 268435456"),
    "huge flac": (flac(STEREO, declared=2**35), "the limit is 536870912"),
    "flac with too short a length": (flac(STEREO, declared=299), "more than the 299 samples"),
    "flac with a frame past its length": (flac(STEREO, declared=256), "more than the 256 samples"),
    "piped flac with a gap": (flac(STEREO, declared=0)[:400] + FLAC[410:], "damaged FLAC"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    file, mentions = REFUSED[case]
    done = attempt(file)
    assert done.returncode == EXIT_INPUT
    assert done.stderr.startswith("error: cannot read sound: ") and mentions in done.stderr


@pytest.mark.parametrize("key", ["sample_rate", "metadata.sample_rate"])
def test_the_wrong_rate_is_refused(key):
    done = attempt(flac(STEREO, 44100), stating(16000, key=key))
    assert done.returncode == EXIT_INPUT
    assert "44100 samples a second" in done.stderr and "expects 16000" in done.stderr


def test_a_rate_that_is_no_number():
    assert attempt(wav(STEREO), stating("16 kHz")).returncode == EXIT_REFUSED


def test_a_rate_that_nothing_checks_is_shown():
    done = attempt(wav(STEREO, 8000), ECHO)
    assert done.returncode == 0 and done.stderr.startswith("warning: sound has 8000 samples")


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_program_can_ask_for_the_rate(dtype):
    done = attempt(wav(STEREO, 8000), f"fn (%sample_rate: {dtype}, %x: {SOUND}) {{ %sample_rate }}")
    assert done.stderr == ""
    assert_same([np.load("out.npy")], np.array(8000, dtype))


@pytest.mark.parametrize("recording", ["a.wav", "x=a.wav"])
@pytest.mark.parametrize("rate, status", [(8000, 0), (16000, EXIT_INPUT)])
def test_a_rate_that_is_given_must_be_the_recordings(recording, rate, status):
    Path("a.wav").write_bytes(wav(STEREO, 8000))
    program = f"fn (%x: {SOUND}, %sample_rate: int64) {{ %sample_rate }}"
    done = tvmlite("run", "-", "-i", recording, "-i", f"sample_rate={rate}", stdin=program)
    assert done.returncode == status
    assert "unlike the %sample_rate" in done.stderr if status else done.stdout == "8000\n"


def test_recordings_must_agree():
    Path("a.wav").write_bytes(wav(STEREO, 8000))
    Path("b.wav").write_bytes(wav(STEREO, 16000))
    program = f"fn (%a: {SOUND}, %b: {SOUND}) {{ %a + %b }}"
    done = tvmlite("run", "-", "-i", "a=a.wav", "-i", "b=b.wav", stdin=program)
    assert done.returncode == EXIT_INPUT and "unlike the recording before it" in done.stderr


@pytest.mark.parametrize("result, rate", [("%x * 2f", 8000), ("(%x * 2f, 48000)", 48000)])
def test_writing_floats(result, rate):
    attempt(wav(STEREO, 8000), f"fn (%x: {SOUND}) {{ {result} }}", "out.wav")
    samples, written_rate = read_float_wav("out.wav")
    assert_same([samples], 2 * FLOATS, rtol=0, atol=0)
    assert written_rate == rate


def test_writing_integers_at_the_stated_rate():
    tvmlite("run", "-", "-o", "out.wav", stdin=stating(22050, "def @main() { [1i16, -2i16] }"))
    with wave.open("out.wav") as file:
        assert file.getparams()[:4] == (1, 2, 22050, 2)
        assert file.readframes(2) == struct.pack("<hh", 1, -2)


@pytest.mark.parametrize(
    "result, mentions",
    [
        ("[0f]", "nothing gives its sample rate"),
        ("([0f], 0)", "a positive whole number"),
        ("([0f], 0.5f)", "a positive whole number"),
        ("([0f], 5000000000)", "1000000 in a second"),
        ("([1], 8000)", "found Tensor[(1), int32]"),
        ('(zeros(shape=[1, 16000], dtype="float32"), 8000)', "1 to 1024 channels"),
        ('(zeros(shape=[1, 800], dtype="float32"), 8000)', "samples along the first axis"),
    ],
)
def test_a_result_that_is_no_recording(result, mentions):
    done = tvmlite("run", "-", "-o", "out.wav", stdin=result)
    assert done.returncode == EXIT_INPUT and mentions in done.stderr, done.stderr
    assert not list(Path().iterdir())


def test_the_repl():
    Path("a.flac").write_bytes(flac(STEREO, 8000))
    Path("b.wav").write_bytes(wav(STEREO, 16000))
    lines = ":save 1.wav -%a\n:load %c b.wav\n:save 2.wav %c\n:save 3.wav (%c, %c_rate)\n%a_rate\n"
    done = tvmlite("repl", "a.flac", stdin=lines)
    assert done.stdout.endswith("8000 : int32\n")
    assert "2.wav: the recordings that were read have different sample rates" in done.stderr
    assert [read_float_wav(name)[1] for name in ("1.wav", "3.wav")] == [8000, 16000]
    assert_same([read_float_wav("1.wav")[0]], -FLOATS, rtol=0, atol=0)
