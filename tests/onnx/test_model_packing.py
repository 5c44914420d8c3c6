"""Packed codes, and blocks of quantised weights."""

import zlib

import numpy as np
import pytest
from onnx_model import check_node, check_node_fails, graph, model, node, run_model, values_like

# Elements and bytes in a block, and the CRC of what ONNX's reference gives for the bytes below.
FORMATS = {
    "iq4_nl": (32, 18, 0xD3E184FE),
    "iq4_xs": (256, 136, 0x06B93714),
    "mxfp4": (32, 17, 0x2C01CFC3),
    "nvfp4": (64, 36, 0xA59A2807),
    "q1_0": (128, 18, 0xB3A394BD),
    "q2_0": (64, 18, 0x93FEED5C),
    "q2_k": (256, 84, 0x9A3D1293),
    "q3_k": (256, 110, 0x4781734A),
    "q4_0": (32, 18, 0xC8D5B3A0),
    "q4_1": (32, 20, 0x8818ABED),
    "q4_k": (256, 144, 0x8F0EA9E6),
    "q5_0": (32, 22, 0x92243211),
    "q5_1": (32, 24, 0x0F61E296),
    "q5_k": (256, 176, 0xA33A8F52),
    "q6_k": (256, 210, 0x42A76111),
    "q8_0": (32, 34, 0x01070D7D),
    "q8_1": (32, 36, 0xBA2AC7C8),
    "q8_k": (256, 292, 0xB7703807),
    "tq1_0": (256, 54, 0x4C3A79D8),
    "tq2_0": (256, 66, 0x7589DDA5),
}


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats(name):
    elements, size, crc = FORMATS[name]
    inputs = dict(x=(np.arange(64 * size) ** 2 * 40503 // 251 % 256).astype("uint8"))
    nodes = [node("DequantizePacked", "x", "y", format=f"gguf:{name}", shape=[64, elements])]
    (y,) = run_model(model(graph(nodes, values_like(inputs), "y"), 29), inputs)
    assert zlib.crc32(np.nan_to_num(y) + np.float32(0)) == crc


def test_a_block_by_hand():
    steps = np.arange(32) * 7 % 16
    block = np.uint8([*np.float16(0.5).tobytes(), *(steps[:16] | steps[16:] << 4)])
    options = dict(opset=29, format="gguf:q4_0", shape=[32])
    check_node("DequantizePacked", [block], np.float16(steps / 2 - 4), output_dtype=10, **options)
    check_node_fails("DequantizePacked", [block[1:]], "the number of bytes", **options)
    check_node_fails("DequantizePacked", [block], "iq1_s", 29, format="gguf:iq1_s", shape=[256])


def packed_row(codes, radix, group_size, dtype):
    width = (radix**group_size - 1).bit_length()
    stream = sum(
        int(code) * radix ** (i % group_size) << i // group_size * width
        for i, code in enumerate(codes)
    )
    size = np.dtype(dtype).itemsize
    words = -(-len(codes) // group_size * width // (8 * size))
    return np.frombuffer(stream.to_bytes(words * size, "little"), dtype)


@pytest.mark.parametrize("dtype, output_type", [("uint8", 2), ("uint32", 12)])
@pytest.mark.parametrize("radix, group_size", [(8, 1), (256, 1), (3, 5), (5, 27)])
def test_packing_and_unpacking(radix, group_size, dtype, output_type):
    codes = np.random.default_rng(0).integers(radix, size=(251, 2), dtype="uint8")
    words = np.stack([packed_row(row, radix, group_size, dtype) for row in codes.T], 1)
    options = dict(radix=radix, group_size=group_size) if group_size > 1 else {}
    options = dict(options or dict(bits=radix.bit_length() - 1), axis=0, opset=29)
    check_node("Pack", [codes], words, output_type=output_type, **options)
    check_node("Unpack", [words, np.int64(251)], codes, fixed=[1], **options)


def test_codes_that_do_not_fit():
    check_node_fails("Pack", [np.uint8([4])], "codes below the radix 4", 29, bits=2)
    check_node_fails("Pack", [np.uint8([1])], "fit 63 bits", 29, radix=2, group_size=63)
    check_node_fails("Pack", [np.uint8([1])], "attribute radix", 29, bits=2, radix=4)
    check_node_fails("Unpack", [np.uint8([1]), np.int64(5)], "to be 2, but found 1", 29, bits=2)
