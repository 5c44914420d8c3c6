"""Encodes pictures and recordings, in forms that Pillow and Python do not write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
# Each pass's first row and column, and their steps.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def scanline(row, depth):
    bits = np.unpackbits(row.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)[:, 16 - depth :]
    return b"\0" + np.packbits(bits).tobytes()


def png(samples, colour, depth=8, interlaced=False, before=b"", after=b"", size=None):
    """`before` and `after` are chunks around the data, and `size` is what the header claims."""
    height, width = size or samples.shape[:2]
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [samples]
    data = b"".join(scanline(row, depth) for part in passes if part.size for row in part)
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header), before, chunk(b"IDAT", zlib.compress(data)), after
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + chunk(b"IEND", b"")


def exif(orientation, order="<"):
    """A directory with the camera's make, and then the orientation."""
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    make = struct.pack(order + "HHI4s", 0x10F, 2, 4, b"abc")
    return start + make + struct.pack(order + "HHIHHI", 0x112, 3, 1, orientation, 0, 0)


def scene(height, width):
    """Gradients, a disc with a hard edge, and some grain."""
    y, x = np.mgrid[:height, :width]
    disc = np.hypot(y - height / 3, x - width / 2) < min(height, width) / 4
    colours = np.dstack([200 * x / width, 200 * y / height, 200 * disc])
    return (colours + np.random.default_rng(0).uniform(0, 55, colours.shape)).astype(np.uint8)


def jpeg(samples, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(samples).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def wav(samples, rate=16000, width=None, declared=None):
    """PCM or floats, by the dtype. `width` keeps only the high bytes of each sample."""
    width, channels = width or samples.itemsize, samples.shape[1]
    data = samples.reshape(-1, 1).view(np.uint8)[:, -width:].tobytes()
    kind, frame = 3 if samples.dtype.kind == "f" else 1, width * channels
    form = struct.pack(
        "<4sIHHIIHH", b"fmt ", 16, kind, channels, rate, rate * frame, frame, 8 * width
    )
    body = (
        b"WAVE" + form + b"note\3\0\0\0odd\0" + b"data" + struct.pack("<I", declared or len(data))
    )
    return b"RIFF" + struct.pack("<I", len(body) + len(data)) + body + data


def crc(data, polynomial, bits):
    value = 0
    for byte in data:
        value ^= byte << bits - 8
        for _ in range(8):
            value = value << 1 ^ (polynomial | 1 << bits if value >> bits - 1 else 0)
    return value.to_bytes(bits // 8, "big")


def flac(samples, rate=16000, declared=None, block=64):
    """16-bit samples in verbatim subframes, of which there may be up to 128 to a channel."""
    length, channels = samples.shape
    facts = rate << 44 | channels - 1 << 41 | 15 << 36 | (length if declared is None else declared)
    file = b"fLaC\x80\0\0\x22" + struct.pack(">HH6xQ16x", block, block, facts)
    for number, start in enumerate(range(0, length, block)):
        part = samples[start : start + block]
        frame = bytes([0xFF, 0xF8, 0x60, channels - 1 << 4 | 8, number, len(part) - 1])
        frame += crc(frame, 0x07, 8)
        frame += b"".join(b"\2" + channel.astype(">i2").tobytes() for channel in part.T)
        file += frame + crc(frame, 0x8005, 16)
    return file
