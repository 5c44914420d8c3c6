"""Weights of 16 bits stay that small in the plan, and in memory."""

import json
import struct

import numpy as np
import pytest
from command import EXIT_RUNTIME, tvmlite
from tuned import assert_planned, floats
from windows import conv, conv_transpose

DTYPES = ["float16", "bfloat16"]


def narrowed(array, dtype):
    """The 16 bits of each element, and the float64 that they stand for."""
    if dtype == "float16":
        return array.astype(dtype).view("uint16"), array.astype(dtype).astype("float64")
    bits = array.view("uint32") >> 16
    return bits.astype("uint16"), (bits << 16).view("float32").astype("float64")


class Model:
    """A program of one float32 input, with weights in a file. NumPy's own has no bfloat16."""

    def __init__(self, folder, body, x, weights, dtype):
        self.folder, self.size = folder, sum(bits.nbytes for bits in weights.values())
        header, parameters, end = {}, [f"%x: Tensor[{x.shape}, float32]"], 0
        for name, bits in weights.items():
            offsets = [end, end := end + bits.nbytes]
            code = {"float16": "F16", "bfloat16": "BF16"}[dtype]
            header[name] = {"dtype": code, "shape": bits.shape, "data_offsets": offsets}
            parameters.append(f"%{name}: Tensor[{bits.shape}, {dtype}]")
        text = json.dumps(header).encode()
        with open(folder / "w.safetensors", "wb") as file:
            file.writelines([struct.pack("<Q", len(text)), text, *weights.values()])
        (folder / "prog.tir").write_text(f"def @main({', '.join(parameters)}) {{ {body} }}")
        np.save(folder / "x.npy", x)

    def command(self, name, *flags):
        return tvmlite(name, "prog.tir", "-w", "w.safetensors", *flags, cwd=self.folder)

    def plan(self):
        return self.command("dis", "--plan").stdout.splitlines()

    def attempt(self, share):
        """With memory for this many times the weights."""
        limit = int(share * self.size)
        flags = ["--threads", 2, "--max-memory", limit]
        return self.command("run", "-i", "x=x.npy", "-o", "y.npy", *flags)

    def result(self, share):
        done = self.attempt(share)
        assert done.returncode == 0, done.stderr
        return np.load(self.folder / "y.npy")


WIDE = 'cast(%w, dtype="float32")'
# The expression, its step, the shapes of the input and the weights, and the reference.
USES = {
    "dense": (f"nn.dense(%x, {WIDE})", "[gemm, weights DTYPE",
              (3, 1000), (1500, 1000), lambda x, w: x @ w.T),
    "matmul": (f"matmul(%x, {WIDE})", "[gemm, weights DTYPE",
               (1, 1000), (1000, 1500), np.matmul),
    "transposed": (f"matmul(%x, transpose({WIDE}))", "[gemm, weights DTYPE",
                   (1, 1000), (1500, 1000), lambda x, w: x @ w.T),
    "conv": (f"nn.conv2d(%x, {WIDE})", "[direct, channels last, weights DTYPE",
             (1, 400, 5, 5), (450, 400, 3, 3), conv),
    "conv_transpose": (f"nn.conv2d_transpose(%x, {WIDE})", "[col2im, channels last, weights DTYPE",
                       (1, 600, 2, 2), (600, 640, 2, 2), conv_transpose),
    "take": (f'take({WIDE}, cast(abs(%x) * 1000f, dtype="int32"), axis=0)', "take  constant*DTYPE]",
             (2, 3), (1500, 1000), lambda x, w: w[np.int32(abs(np.float32(x)) * 1000)]),
}  # fmt: skip


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("use", USES)
def test_a_cast_of_weights_is_never_stored(use, dtype, tmp_path):
    body, step, x_shape, w_shape, reference = USES[use]
    random = np.random.RandomState(0)
    x, (bits, w) = floats(random, *x_shape), narrowed(floats(random, *w_shape), dtype)
    model = Model(tmp_path, body, x, {"w": bits}, dtype)
    assert_planned(model.plan(), [step.replace("DTYPE", dtype)])
    # The file's weights and their packed form fit, or a rearranged one too. A float32 copy is 2.
    share = {"take": 1.5, "conv_transpose": 3.5}.get(use, 2.5)
    np.testing.assert_allclose(model.result(share), reference(np.float64(x), w), 0, 2e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("computes_in", ["float32", "DTYPE"])
def test_a_model_needs_little_more_memory_than_its_file(computes_in, dtype, tmp_path):
    layers, units = 48, 1024
    random = np.random.RandomState(0)
    x, order = np.float32(random.randint(-99, 99, (2, units))), random.permutation(units)
    bits, _ = narrowed(np.eye(units, dtype="float32")[order], dtype)
    kind = computes_in.replace("DTYPE", dtype)
    body, expected = f'cast(%x, dtype="{kind}")', x
    for i in range(layers):
        body, expected = f'nn.dense({body}, cast(%w{i}, dtype="{kind}"))', expected[:, order]
    # No two are equal, so none can be shared.
    weights = {f"w{i}": bits.copy() for i in range(layers)}
    for i, each in enumerate(weights.values()):
        each[i, order[i] - 1] = 0x8000
    model = Model(tmp_path, f'cast({body}, dtype="float32")', x, weights, dtype)
    np.testing.assert_array_equal(model.result(1.3), expected)
    assert model.attempt(0.9).returncode == EXIT_RUNTIME
