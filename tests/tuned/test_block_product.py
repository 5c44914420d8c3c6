"""qnn.block_dense keeps its weights in their codes, on every instruction set."""

import itertools

import numpy as np
import pytest
from command import assert_same
from quantization import pack
from tuned import BYTE_INSTRUCTION_SETS, Batch, assert_planned, floats

CODEBOOK = [n / 64 for n in (-64, -45, -34, -25, -18, -12, -6, 0, 5, 10, 16, 22, 28, 36, 46, 63)]
ROWS = [1, 2, 7, 130]


class Blocks:
    """`zeros` is a dtype, None, or "codebook"."""

    def __init__(self, random, bits, size, depth, columns, zeros=None, scales="float32", code=None):
        shape = (columns, -(-depth // size))
        codes = (
            random.randint(0, 1 << bits, (*shape, size))
            if code is None
            else np.full((*shape, size), code)
        )
        self.operands = {
            "codes": pack(codes, bits),
            "scales": floats(random, *shape).astype(scales),
        }
        self.attributes, self.size = f"bits={bits}", size
        self.has_integers = zeros in (None, "uint8")
        if zeros == "codebook":
            self.attributes += f", codebook={CODEBOOK}"
            centred = np.array(CODEBOOK)[codes]
        elif zeros:
            self.operands["zeros"] = random.uniform(0, 1 << bits, shape).astype(zeros)
            centred = codes - self.operands["zeros"][..., None].astype("float64")
        else:
            centred = codes - 2.0 ** (bits - 1)
        self.matrix = (centred * self.operands["scales"][..., None]).reshape(columns, -1)[:, :depth]

    def call(self, int8_data):
        operands = ", ".join(f"%{name}" for name in self.operands)
        return f"qnn.block_dense(%x, {operands}, {self.attributes}, int8_data={int8_data})"

    def as_multiplied(self, x, int8_data):
        """The data, in int8 with a scale for each group if that is allowed."""
        if not (int8_data and self.has_integers and self.size % 16 == 0):
            return x.astype("float64")
        group = min(self.size & -self.size, 128)
        groups = np.pad(x, [(0, 0), (0, -x.shape[1] % group)]).reshape(len(x), -1, group)
        scales = np.maximum(
            abs(groups).max(-1, keepdims=True) / np.float32(127), np.finfo("float32").tiny
        )
        rounded = np.rint(groups * (1 / scales)).astype("float64") * scales
        return rounded.reshape(len(x), -1)[:, : x.shape[1]]


class Products(Batch):
    def __init__(self):
        super().__init__()
        self.expected = []

    def multiply(
        self, x, blocks, int8_data, text="{}", function=lambda y: y, inputs=None, weights=None
    ):
        self.add(
            text.format(blocks.call(int8_data)),
            {"x": x, **(inputs or {})},
            {**blocks.operands, **(weights or {})},
        )
        data = blocks.as_multiplied(x, int8_data)
        bound = 1e-6 * (abs(data) @ abs(blocks.matrix).T + (text != "{}"))
        self.expected.append((function(data @ blocks.matrix.T), bound))

    def check(self, plan):
        assert_planned(self.plan(), plan)
        for name in BYTE_INSTRUCTION_SETS:
            results = self.run(name)
            for text, got, (wanted, bound) in zip(
                self.expressions, results, self.expected, strict=True
            ):
                assert got.shape == wanted.shape
                assert (abs(got - wanted) <= bound).all(), f"{text} on {name}"
        assert_same(self.run(name, threads=3), results, 0, 0)


@pytest.mark.parametrize("int8_data", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_every_coding(bits, int8_data):
    random, products = np.random.RandomState(bits), Products()
    kinds = [None, "uint8", "float32"] + ["codebook"] * (bits == 4)
    sizes = itertools.product([16, 32, 48, 64, 128, 256], kinds)
    for i, (size, zeros) in enumerate(sizes):
        depth, columns = (
            2 * size + [0, 1, size - 1, 17, 5][i % 5],
            [1, 7, 33, 64, 83, 131, 16][i % 7],
        )
        blocks = Blocks(
            random, bits, size, depth, columns, zeros, random.choice(["float32", "float16"])
        )
        for rows in ROWS:
            products.multiply(floats(random, rows, depth), blocks, int8_data)
    in_int8 = 6 * 2 * len(ROWS) * int8_data
    products.check(
        {f"weights of {bits} bits in blocks": len(products.expected), "int8 data": in_int8}
    )


def test_blocks_that_fill_no_vector_are_not_packed():
    random, products = np.random.RandomState(0), Products()
    for (bits, size), int8_data in itertools.product([(2, 4), (4, 24), (8, 7)], [False, True]):
        products.multiply(
            floats(random, 7, 100), Blocks(random, bits, size, 100, 19, "uint8"), int8_data
        )
    products.check({"block_dense": 6, "in blocks": 0})


@pytest.mark.parametrize("int8_data", [False, True])
@pytest.mark.parametrize(("size", "depth"), [(32, 64), (32, 11001), (4096, 9000)])
def test_epilogues_follow_the_whole_sum(size, depth, int8_data):
    random, products = np.random.RandomState(depth), Products()
    blocks, bias = Blocks(random, 4, size, depth, 70, "uint8", "float16"), floats(random, 70)
    for rows in 1, 4, 13:
        x, skip = floats(random, rows, depth), floats(random, rows, 70)
        products.multiply(
            x,
            blocks,
            int8_data,
            "nn.relu({} * 0.5f + %bias + %skip)",
            lambda y, skip=skip: np.maximum(y / 2 + bias + skip, 0),
            {"skip": skip},
            {"bias": bias},
        )
        products.multiply(x.copy(), blocks, int8_data, "abs({})", abs)
    products.check({"block_dense+multiply+add+add+nn.relu [gemm": 3, "block_dense+abs [gemm": 2})


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_extreme_codes_and_data_do_not_saturate(bits):
    random, products = np.random.RandomState(1), Products()
    for code, size, zeros in itertools.product(
        [0, (1 << bits) - 1], [16, 32, 256], [None, "uint8"]
    ):
        blocks = Blocks(random, bits, size, 512, 35, zeros, code=code)
        for signs in [1], [-1], [1, -1] * 4 + [1]:
            products.multiply(np.outer(signs, [127] * 512).astype("float32"), blocks, True)
    products.check({"int8 data": 36})


@pytest.mark.parametrize("int8_data", [False, True])
def test_an_odd_value_reaches_only_its_row(int8_data):
    random, batch = np.random.RandomState(2), Batch()
    blocks, x = Blocks(random, 4, 32, 75, 37, "uint8"), floats(random, 13, 75)
    x[1, 74], x[3, 0], x[5, 40] = np.nan, np.inf, -np.inf
    x[7:11] *= np.float32([[1e34], [1e-30], [0], [1e-42]])
    for rows in x, *np.split(x, len(x)):
        batch.add(blocks.call(int8_data), {"x": rows}, blocks.operands)
    assert_planned(batch.plan(), {"in blocks": 14})
    is_finite = np.isfinite(x).all(1)
    data = blocks.as_multiplied(x[is_finite], int8_data)
    bound = 1e-6 * abs(data) @ abs(blocks.matrix).T + 1e-42
    for name in BYTE_INSTRUCTION_SETS:
        together, *apart = batch.run(name)
        for got in together, np.concatenate(apart):
            assert not np.isfinite(got[~is_finite]).any()
            assert (abs(got[is_finite] - data @ blocks.matrix.T) <= bound).all()


def test_operands_that_products_share():
    """They are large enough to be given up after packing."""
    random, products = np.random.RandomState(3), Products()
    x, first = floats(random, 2, 4096), Blocks(random, 4, 16, 4096, 300)
    same_scales, same_codes = Blocks(random, 4, 16, 4096, 300), Blocks(random, 4, 16, 4096, 300)
    ratios = np.repeat(
        first.operands["scales"].astype("float64") / same_scales.operands["scales"], 16, 1
    )
    same_scales.operands["scales"], same_scales.matrix = (
        first.operands["scales"],
        same_scales.matrix * ratios,
    )
    same_codes.operands = {**first.operands, "scales": 2 * first.operands["scales"]}
    same_codes.matrix = 2 * first.matrix
    for blocks, int8_data in itertools.product([first, same_scales, same_codes], [False, True]):
        products.multiply(x, blocks, int8_data)
    rows = np.int32([299, 0])
    table = """qnn.block_dequantize(take(%codes, %rows, axis=0), take(%scales, %rows, axis=0),
        length=4096)"""
    products.add(table, {"rows": rows}, first.operands)
    products.expected.append((first.matrix[rows], 1e-6))
    products.check({"in blocks": 6, "block_dequantize": 1})
