"""The same three pipelines with Pillow and ONNX Runtime, to check and time the .tir files against.

python in_python.py resnet50.onnx cat.png classes.txt
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from PIL import Image, ImageFilter, ImageOps

Floats = NDArray[np.float32]


def open_photo(path: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def as_batch(pixels: Floats) -> Floats:
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def classify(model: Path, photo: Image.Image) -> Floats:
    side = max(min(photo.size) * 7 // 8, 1)
    left, top = ((length - side) // 2 for length in photo.size)
    square = photo.crop((left, top, left + side, top + side))
    pixels = np.asarray(square.resize((224, 224), Image.Resampling.BICUBIC)) / 255
    x = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    [[logits]] = InferenceSession(model).run(None, {"image": as_batch(x)})
    powers = np.exp(logits - logits.max())
    return np.asarray(powers / powers.sum())


def highlight(model: Path, photo: Image.Image) -> NDArray[np.uint8]:
    width, height = (max(length * 30 // max(photo.size), 1) * 32 for length in photo.size)
    pixels = np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    [[[chances]]] = InferenceSession(model).run(
        None, {"x": as_batch(pixels[..., ::-1] / 127.5 - 1)}
    )
    wide = Image.fromarray(chances).filter(ImageFilter.MaxFilter(15))
    marked = np.array(photo)
    marked[np.asarray(wide.resize(photo.size, Image.Resampling.BILINEAR)) > 0.3, 2] //= 4
    return marked


def find_speech(model: Path, recording: Floats, rate: int) -> list[list[float]]:
    length = len(recording) * 16000 // rate
    row = Image.fromarray(recording.mean(axis=1)[None])
    sound = np.pad(np.asarray(row.resize((length, 1), Image.Resampling.BILINEAR))[0], (64, 512))
    session = InferenceSession(model)
    state = np.zeros((2, 1, 128), np.float32)
    segments: list[list[float]] = []
    for at in range(0, length + 1, 512):
        inputs = {"input": sound[None, at : at + 576], "state": state, "sr": np.array(16000)}
        chance, state = session.run(None, inputs)
        if chance.item() > 0.5:
            start, end = max(at - 3 * 512, 0) / 16000, min(at + 4 * 512, length) / 16000
            if segments and start <= segments[-1][1]:
                start = segments.pop()[0]
            segments.append([start, end])
    return segments


def main() -> None:
    model, photo, labels = map(Path, sys.argv[1:])
    chances = classify(model, open_photo(photo))
    names = labels.read_text().splitlines()
    print(*(f"{names[i]} ({chances[i]:.4f})" for i in np.argsort(-chances)[:5]), sep="   ")


if __name__ == "__main__":
    main()
