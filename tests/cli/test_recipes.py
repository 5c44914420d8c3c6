"""A picture or recording that does not fit: the error's program and command are run as shown."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from command import EXIT_INPUT, assert_same, tvmlite
from media_files import RGB, png, scene, wav
from onnx_model import graph, model, node, value
from PIL import Image

PHOTO = scene(60, 90)
STEREO = np.random.default_rng(0).uniform(-1, 1, (50, 2)).astype(np.float32)
MODEL = "Bob's model.onnx"


def refusal(file, dtype, shape, *words, name="input.1", others=()):
    """What a model that returns its input says."""
    Path("my file").write_bytes(file)
    inputs = [*others, value(name, dtype, shape)]
    Path(MODEL).write_bytes(model(graph([node("Identity", [name], "y")], inputs, "y") + b"\x12\1g"))
    done = tvmlite("run", MODEL, "-i", "my file", *words)
    assert done.returncode == EXIT_INPUT
    return done.stderr


def follow(error):
    program, command = error.split("manual:\n")[1].split("  Save it as fit.tir, and run:\n")
    Path("fit.tir").write_text(program)
    done = tvmlite(*shlex.split(command)[1:], "-o", "out.npy")
    assert (done.returncode, done.stderr) == (0, "")
    return np.load("out.npy")


@pytest.mark.parametrize(
    "dtype, shape, mode, size, axes",
    [
        ("float32", (1, 3, 24, 32), "RGB", (24, 32), "nchw"),
        ("float16", ("batch", 24, 32, 3), "RGB", (24, 32), "nhwc"),
        ("float32", (None, 3, None, None), "RGB", (60, 90), "nchw"),
        ("float32", (None, 3, 20, None), "RGB", (20, 30), "nchw"),
        ("float32", (4, 70, 99), "RGBA", (70, 99), "chw"),
        ("float32", (1, 1, 28, 28), "L", (28, 28), "nchw"),
        ("uint8", (None, 8, 8), "L", (8, 8), "nhw"),
        ("uint8", (None, None, 1), "L", (60, 90), "hwc"),
        ("uint8", (24, 32, 3), "RGB", (24, 32), "hwc"),
    ],
)
def test_a_picture(dtype, shape, mode, size, axes):
    error = refusal(png(PHOTO, RGB), dtype, shape)
    assert "but the picture my file is Tensor[(60, 90, 3), uint8]" in error
    pixels = np.atleast_3d(Image.fromarray(PHOTO).convert(mode).resize(size[::-1], Image.BILINEAR))
    level = 1 if dtype == "uint8" else 1 / 255
    wanted = np.einsum(f"nhwc->{axes}", pixels[None] * level).astype(dtype)
    got = follow(error)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    # Pillow rounds after each axis.
    np.testing.assert_allclose(got.astype(float), wanted, atol=1.2 * level)


@pytest.mark.parametrize(
    "shape, length",
    [((None, None), 50), ((1, 1, None), 50), ((20,), 20), ((1, 64), 64), ((64, 1), 64)],
)
def test_a_recording(shape, length):
    wanted = np.pad(STEREO.mean(axis=1), (0, 64))[:length]
    wanted = wanted.reshape([size or 1 for size in shape[:-1]] + [-1])
    assert_same([follow(refusal(wav(STEREO), "float32", shape))], wanted)


def test_other_inputs_are_passed_on():
    others = [value('a "k"', "int64", [2])]
    error = refusal(png(PHOTO, RGB), "uint8", (1, 60, 90, 3), "-i", 'a "k"=[1, 2]', others=others)
    assert_same([follow(error)], PHOTO[None])


def test_the_programs_own_links_are_passed_on():
    refusal(png(PHOTO, RGB), "uint8", (1, 60, 90, 3))
    Path("outer.tir").write_text("extern def @net; def @main(%x) { @net(%x) }")
    error = tvmlite("run", "outer.tir", "--link", f"net={MODEL}", "-i", "my file").stderr
    assert_same([follow(error)], PHOTO[None])


def test_no_command_is_shown_that_would_lose_a_weight():
    Path("a.png").write_bytes(png(PHOTO, RGB))
    program = "def @main(%x: Tensor[(3, ?, ?), uint8], %k: uint8) { %x * %k }"
    assert tvmlite("build", "-", "-w", "k=1", "-o", "net.tbc", stdin=program).returncode == 0
    assert "fit.tir" in tvmlite("run", "net.tbc", "-i", "x=a.png").stderr
    error = tvmlite("run", "net.tbc", "-i", "x=a.png", "-w", "k=2").stderr
    assert "transpose" in error and "fit.tir" not in error


@pytest.mark.parametrize("shape", [(1, 784), (None, 784), (8, 3, 24, 24), (1, 7, 24, 24), ()])
def test_no_guess_where_the_shape_is_not_a_picture(shape):
    assert len(refusal(png(PHOTO, RGB), "float32", shape).splitlines()) == 1


def test_a_program_that_cannot_be_linked_gets_the_steps_alone():
    Path("a.png").write_bytes(png(PHOTO, RGB))
    error = tvmlite(
        "run", "-", "-i", "a.png", stdin="fn (%x: Tensor[(3, ?, ?), uint8]) { %x }"
    ).stderr
    steps = error.split("manual:\n")[1]
    program = f"fn (%x: Tensor[(?, ?, 3), uint8]) {{\n{steps} %x }}"
    assert tvmlite("run", "-", "-i", "a.png", "-o", "out.npy", stdin=program).returncode == 0
    assert_same([np.load("out.npy")], PHOTO.transpose(2, 0, 1))
