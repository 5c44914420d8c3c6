"""examples/pipelines beside Pillow and ONNX Runtime, on published models: `.ci/run model`.

$TVMLITE_FETCHED is the folder that the examples' fetch.py has filled.
"""

import os
import re
import runpy
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from command import ROOT, tvmlite
from media_files import exif, wav
from PIL import Image, ImageDraw, ImageFont

if "TVMLITE_FETCHED" not in os.environ:
    pytest.skip("the models have not been fetched", allow_module_level=True)

FETCHED = Path(os.environ["TVMLITE_FETCHED"]).resolve()
FILES = "resnet50.onnx", "classes.txt", "ppocr.onnx", "silero.onnx", "cat.png", "page.png"
EXAMPLES = ROOT / "examples" / "pipelines"
PYTHON = runpy.run_path(str(EXAMPLES / "in_python.py"))


@pytest.fixture(autouse=True)
def beside_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in [*(FETCHED / name for name in FILES), *EXAMPLES.glob("*.tir")]:
        Path(file.name).symlink_to(file)


def run(example, given, *more):
    """The command in the example's first comment. `given` replaces its input."""
    words = re.search(r"//   tvmlite (.*)", Path(example).read_text())[1].split()
    words[words.index("-i") + 1] = given
    done = tvmlite(*words, *more)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def as_a_phone_would(picture):
    """A JPEG file that lies on its side."""
    sideways = picture.convert("RGB").transpose(Image.Transpose.ROTATE_90)
    sideways.save("phone.jpg", quality=90, exif=b"Exif\0\0" + exif(6))
    return "phone.jpg"


@pytest.mark.parametrize("size", [None, (1203, 1600), (150, 97)])
def test_classify(size):
    photo = as_a_phone_would(Image.open("cat.png").resize(size)) if size else "cat.png"
    printed = re.findall(r" *(.*?) \(([\d.]+)\)", run("classify.tir", photo))
    wanted = PYTHON["classify"]("resnet50.onnx", PYTHON["open_photo"](photo))
    best = np.argsort(-wanted)[:5]
    names = Path("classes.txt").read_text().splitlines()
    assert [name for name, _ in printed] == [names[i] for i in best]
    np.testing.assert_allclose([float(x) for _, x in printed], wanted[best], atol=2e-3)
    assert printed[0][0] in ("Egyptian cat", "tabby", "tiger cat")


def marks(photo):
    """Where the example changes the picture, once it has agreed with Python."""
    run("highlight.tir", photo)
    picture = PYTHON["open_photo"](photo)
    got, wanted = np.asarray(Image.open("marked.png")), PYTHON["highlight"]("ppocr.onnx", picture)
    marked = (got != picture).any(axis=2)
    # Rounding moves the threshold's edge by a pixel here and there.
    assert (got != wanted).any(axis=2).sum() <= 0.002 * marked.sum()
    return marked


def test_highlight_a_page():
    assert 0.2 < marks("page.png").mean() < 0.6


def test_highlight_finds_a_caption():
    picture = Image.open("cat.png").resize((1353, 900))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(48)
    draw.text((80, 780), "Feed the cat at noon", "white", font)
    left, top, right, bottom = draw.textbbox((80, 780), "Feed the cat at noon", font)
    marked = marks(as_a_phone_would(picture))
    assert marked[top:bottom, left:right].mean() > 0.8
    assert not marked[: top - 30].any()


def say(text):
    subprocess.run(["espeak-ng", "-z", "-w", "said.wav", text], check=True)
    with wave.open("said.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return samples / 32768, file.getframerate()


def segments(recording, rate):
    Path("talk.wav").write_bytes(wav(recording, rate))
    run("speech.tir", "talk.wav", "-o", "segments.npy")
    return np.load("segments.npy")


@pytest.mark.parametrize("rate, channels", [(16000, 1), (44100, 2), (8000, 1)])
def test_speech(rate, channels):
    times = np.arange(9 * rate) / rate
    sound = np.random.default_rng(0).normal(0, 0.003, times.shape)
    spoken = []
    # The last is cut off by the recording's end.
    for start, text in (1, "Good morning everyone"), (4, "Is anyone there"), (8, "Then I will go"):
        samples, own_rate = say(text)
        own_times = start + np.arange(len(samples)) / own_rate
        sound += np.interp(times, own_times, samples, left=0, right=0)
        spoken.append([start, min(own_times[-1], 9)])
    recording = np.outer(sound, [1, 0.5][:channels]).astype(np.float32)
    got = segments(recording, rate)
    np.testing.assert_allclose(got, PYTHON["find_speech"]("silero.onnx", recording, rate), 1e-6)
    np.testing.assert_allclose(got, spoken, atol=0.3)


@pytest.mark.parametrize("length", [0, 100, 16384])
def test_silence_has_no_speech(length):
    assert segments(np.zeros((length, 1), np.float32), 16000).shape == (0, 2)
