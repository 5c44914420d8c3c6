"""Starting points for the fuzzers, made from the project's own programs and tests."""

import re
import sys
from pathlib import Path

import media_files as media
import numpy as np
from command import ROOT, tvmlite
from onnx_samples import MODELS
from random_steps import generate

sys.path.append(str(ROOT / "tests" / "formats"))
import test_tensor_files as files  # noqa: E402

LARGEST_SEED = 6000
RANDOM_PROGRAMS = 60
WORDS = """def fn let if else match match? type ref ref_read ref_write extern meta[ #[metadata]
    #[version -> => Tensor[( NCHW NHWC"""


def small_files(folders, pattern):
    paths = sorted(path for folder in folders for path in Path(folder).rglob(pattern))
    return (path.read_bytes() for path in paths if path.stat().st_size <= LARGEST_SEED)


def models(folders):
    yield from small_files(folders, "*.onnx")
    yield from MODELS.values()


def programs(folders):
    yield from small_files(folders, "*.tir")
    yield from (generate(seed, step_count=3).text.encode() for seed in range(RANDOM_PROGRAMS))


def bytecode(folders):
    for text in programs(folders):
        if tvmlite("build", "-", "-o", "seed.tbc", stdin=text.decode()).returncode == 0:
            yield Path("seed.tbc").read_bytes()
    for content in MODELS.values():
        Path("seed.onnx").write_bytes(content)
        flags = ["--link", "net=seed.onnx", "-o", "seed.tbc"]
        if tvmlite("build", "-", *flags, stdin="extern def @net;").returncode == 0:
            yield Path("seed.tbc").read_bytes()


def tensor_files(*writers):
    small = [(name, array) for name, array in files.ARRAYS.items() if array.size < 100]
    return lambda _: (write(dict(pair)) for pair in zip(small, small[1:]) for write in writers)


def npy_files(_):
    for i, array in enumerate(files.ARRAYS.values()):
        yield files.npy(array, (1 + i % 3, 0))
        yield files.npy(array.T.astype(array.dtype.newbyteorder(">")))


def pictures_and_recordings(_):
    photo = media.scene(12, 20)
    for i, mode in enumerate(["L", "RGB", "RGB", "CMYK"]):
        yield media.jpeg(photo, mode, progressive=i > 1, exif=b"Exif\0\0" + media.exif(2 * i + 2))
    palette = media.chunk(b"PLTE", bytes(range(48))) + media.chunk(b"tRNS", b"\x80")
    yield media.png(photo[..., 0] // 16, media.PALETTE, 4, before=palette)
    yield media.png(photo, media.RGB, 16, True, after=media.chunk(b"eXIf", media.exif(7)))
    sound = photo.reshape(-1, 2)[:100].astype(np.int16)
    yield from (media.wav(sound), media.wav(sound / np.float32(256)), media.flac(sound))


SEEDS = {
    "text": programs,
    "bytecode": bytecode,
    "onnx": models,
    "npy": npy_files,
    "npz": tensor_files(files.npz, lambda arrays: files.npz(arrays, np.savez_compressed)),
    "safetensors": tensor_files(files.safetensors),
    "tvm_params": tensor_files(files.params),
    "media": pictures_and_recordings,
}


def dictionary():
    """The language's words, and the names of the operators and their attributes."""
    reference = (ROOT / "docs" / "operators.md").read_text()
    names = re.findall(r"[\w.]+\(|\w+=", reference)
    return "".join(f'"{word}"\n' for word in sorted({*WORDS.split(), *names}))
