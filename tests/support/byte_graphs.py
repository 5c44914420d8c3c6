"""Builds statically quantised programs, along with their results in exact arithmetic."""

from dataclasses import dataclass

import numpy as np
from command import assert_same, main_of, run
from tuned import BYTE_INSTRUCTION_SETS, assert_planned, plan_of
from windows import call, conv


def literal(value, dtype="float32"):
    if dtype == "float32":
        return f"{float(np.float32(value))!r}f"
    return f'cast({int(value)}, dtype="{dtype}")'


def along(vector, axis, rank):
    return np.reshape(vector, [-1 if i == axis % rank else 1 for i in range(rank)])


@dataclass
class Reals:
    text: str
    values: np.ndarray  # float64

    def clip(self, low, high):
        text = call("clip", self.text, a_min=float(low), a_max=float(high))
        return Reals(text, self.values.clip(low, high))

    def relu(self):
        return Reals(f"nn.relu({self.text})", np.maximum(self.values, 0))

    def __add__(self, other):
        return Reals(f"({self.text} + {other.text})", self.values + other.values)

    def __mul__(self, other):
        return Reals(f"({self.text} * {other.text})", self.values * other.values)


@dataclass
class Bytes:
    text: str
    unrounded: np.ndarray
    scale: float
    dtype: str
    zero: int

    @property
    def codes(self):
        return np.rint(self.unrounded - self.zero).astype("int64") + self.zero

    @property
    def parameters(self):
        return f"{literal(self.scale)}, {literal(self.zero, self.dtype)}"

    @property
    def reals(self):
        text = f"qnn.dequantize_linear({self.text}, {self.parameters})"
        return Reals(text, (self.codes - self.zero) * self.scale)


class ByteGraph:
    """With `is_dyadic`, scales are powers of two, so that float32 is exact through any chain."""

    def __init__(self, seed=0, form="qdq", is_dyadic=False):
        self.random = np.random.RandomState(seed)
        self.form, self.is_dyadic = form, is_dyadic
        self.lines, self.inputs, self.weights = [], {}, {}

    def parameter(self, array, is_input=False):
        name = f"p{len(self.inputs) + len(self.weights)}"
        (self.inputs if is_input else self.weights)[name] = array
        return f"%{name}"

    def bind(self, text):
        self.lines.append(f"let %v{len(self.lines)} = {text};")
        return f"%v{len(self.lines) - 1}"

    def scales(self, near, count=None):
        scales = near * self.random.uniform(0.7, 1.4, count)
        scales = 2 ** np.rint(np.log2(scales)) if self.is_dyadic else scales
        return np.asarray(scales, "float32").astype("float64")[()]

    def codes(self, dtype, *shape):
        """A third are the ends of the range, where a saturating instruction would go wrong."""
        limits = np.iinfo(dtype)
        drawn = self.random.randint(limits.min - 64, limits.max + 65, shape)
        return drawn.clip(limits.min, limits.max).astype(dtype)

    def input(self, dtype, zero, *shape):
        codes = self.codes(dtype, *shape)
        return Bytes(
            self.parameter(codes, True), codes.astype("float64"), self.scales(0.03), dtype, zero
        )

    def quantize(self, reals, dtype, zero, scale=None):
        """By default, the scale makes a few of the values saturate."""
        scale = scale or self.scales(np.abs(reals.values).max() / 160)
        limits = np.iinfo(dtype)
        unrounded = (reals.values / scale + zero).clip(limits.min, limits.max)
        result = Bytes("", unrounded, scale, dtype, zero)
        result.text = self.bind(f"qnn.quantize_linear({reals.text}, {result.parameters})")
        return result

    def layer(self, x, name, shape, axis, multiply, kind, **attributes):
        """The channels of the weights lie along `axis`. `kind` is their dtype, perhaps with the
        words `per_channel`, `asymmetric` and `unbiased`."""
        dtype, channels, is_conv = kind.split()[0], shape[axis], "conv" in name
        count = channels if "per_channel" in kind else 1
        codes, scales = self.codes(dtype, *shape), self.scales(0.004, count)
        middle = np.full(count, 128 * (dtype == "uint8"), dtype)
        zeros = self.codes(dtype, count) if "asymmetric" in kind else middle
        sums = multiply(
            1.0 * (x.codes - x.zero), codes.astype("float64") - along(zeros, axis, len(shape))
        )
        bias = self.random.randint(-9000, 9000, channels) * ("unbiased" not in kind)

        def constant(vector, dtype, axis=0, rank=sums.ndim - 1 if is_conv else 1):
            array = along(vector, axis, rank) if len(vector) > 1 else vector[0]
            return self.parameter(np.asarray(array, dtype))

        factors = x.scale * scales
        if self.form == "qdq":
            parameters = [
                constant(scales, "float32", axis, len(shape)),
                constant(zeros, dtype, axis, len(shape)),
            ]
            weights = call("qnn.dequantize_linear", self.parameter(codes), *parameters)
            text = call(name, x.reals.text, weights, **attributes)
            if bias.any():
                text = f"({text} + {constant(bias * factors, 'float32')})"
        else:
            operands = [
                x.text,
                self.parameter(codes),
                x.zero,
                constant(zeros, "int32", 0, 1),
                "1f, 1f",
            ]
            if name != "matmul":
                attributes["out_dtype"] = "int32"
            text = call(f"qnn.{name.removeprefix('nn.')}", *operands, **attributes)
            if bias.any():
                text = f"{text} + {constant(bias, 'int32')}"
            text = f'(cast({text}, dtype="float32") * {constant(factors, "float32")})'
        place = (1 if is_conv else -1, sums.ndim)
        return Reals(text, (sums + along(bias, *place)) * along(factors, *place))

    def conv(self, x, outputs, kernel, kind="int8 per_channel", **window):
        shape = (outputs, x.codes.shape[1] // window.get("groups", 1), *kernel)
        name = f"nn.conv{len(kernel)}d"
        return self.layer(x, name, shape, 0, lambda x, w: conv(x, w, **window), kind, **window)

    def dense(self, x, units, kind="int8 per_channel"):
        shape = (units, x.codes.shape[-1])
        return self.layer(x, "nn.dense", shape, 0, lambda x, w: x @ w.T, kind, units=units)

    def matmul(self, x, columns, kind="int8 per_channel"):
        return self.layer(x, "matmul", (x.codes.shape[-1], columns), 1, np.matmul, kind)

    def program(self, results, unknown=()):
        """`unknown` lists the axes of the inputs whose sizes the program does not give."""
        body = "\n  ".join([*self.lines, f"({', '.join(each.text for each in results)},)"])
        program = main_of(body, {**self.inputs, **self.weights})
        for name, array in self.inputs.items():
            known = ", ".join(map(str, array.shape))
            dims = ", ".join("?" if i in unknown else str(n) for i, n in enumerate(array.shape))
            program = program.replace(f"%{name}: Tensor[({known})", f"%{name}: Tensor[({dims})")
        return program

    def run(self, program, instruction_set="avx512", flags=()):
        return run(program, self.inputs, self.weights, flags, {"TVMLITE_SIMD": instruction_set})

    def check(self, results, plan, unknown=(), has_floats=False):
        """Only a value that is all but a tie may be rounded the other way."""
        program = self.program(results, unknown)
        steps = plan_of(program, self.weights)
        assert_planned(steps, plan)
        if not has_floats:
            assert_planned(steps, {"-> *float32": 0, "dequantize": 0})
        found = self.run(program, flags=["--threads", 3])
        for got, wanted in zip(found, results, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.codes.shape)
            if self.is_dyadic:
                np.testing.assert_array_equal(got, wanted.codes, wanted.text)
            np.testing.assert_allclose(got, wanted.unrounded, 0, 0.5002, err_msg=wanted.text)
        for name in BYTE_INSTRUCTION_SETS:
            assert_same(self.run(program, name, ["--threads", 1]), found)
