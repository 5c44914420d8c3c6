"""Products, convolutions and pools outside the packed float32 kernels, on every instruction set."""

import numpy as np
import pytest
from command import assert_same, main_of, run
from tuned import (
    BYTE_INSTRUCTION_SETS,
    INSTRUCTION_SETS,
    assert_planned,
    count_steps,
    plan_of,
    with_unknown_batch,
)
from windows import call, conv, conv_transpose, pool, pool_windows, stored

# Small whole numbers make the sums of floats exact too.
DTYPES = ["float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint8"]
# These have packed weights and the channels-last methods.
LOWERED = ["float32", "float16", "int8", "uint8"]


def numbers(random, dtype, *shape):
    if "float" in dtype:
        return random.randint(-3, 4, shape).astype(dtype)
    return (
        np.frombuffer(random.bytes(8 * int(np.prod(shape))), "int64").astype(dtype).reshape(shape)
    )


def check_exactly(bodies, expected, inputs, weights):
    """With constant weights, with weights as inputs, and with an unknown first dimension.

    Gives the plan of the first.
    """
    program = main_of(f"({', '.join(bodies)},)", {**inputs, **weights})
    has_bytes = any(x.itemsize == 1 for x in inputs.values())
    for threads, name in enumerate(BYTE_INSTRUCTION_SETS if has_bytes else INSTRUCTION_SETS, 1):
        results = run(program, inputs, weights, ["--threads", threads], {"TVMLITE_SIMD": name})
        assert_same(results, expected, rtol=0, atol=0)
    assert_same(run(program, {**inputs, **weights}), expected, rtol=0, atol=0)
    results = run(with_unknown_batch(program, inputs), inputs, weights)
    assert_same(results, expected, rtol=0, atol=0)
    return plan_of(program, weights)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_shape_of_block(dtype):
    random = np.random.RandomState(0)
    result = "int32" if dtype in DTYPES[-3:] else dtype
    inputs, weights, bodies, expected = {}, {}, [], []
    shapes = [
        (1, 8201, 5),
        (70, 33, 1),
        (3, 131, 71),
        (11, 3, 203),
        (259, 131, 37),
        (50, 1, 17),
        (2, 500, 601),
    ]
    for i, (rows, depth, columns) in enumerate(shapes):
        a, b = numbers(random, dtype, 2, rows, depth), numbers(random, dtype, 2, depth, columns)
        inputs |= {f"a{i}": a, f"at{i}": a.transpose(0, 2, 1).copy()}
        weights |= {f"b{i}": b, f"bt{i}": b.transpose(0, 2, 1).copy(), f"w{i}": b[0].T.copy()}
        for left, right in ("a", "b"), ("a", "bt"), ("at", "b"), ("at", "bt"):
            flags = dict(transpose_a=left == "at", transpose_b=right == "bt", out_dtype=result)
            bodies.append(call("nn.batch_matmul", f"%{left}{i}", f"%{right}{i}", **flags))
        bodies.append(call("nn.dense", f"%a{i}", f"%w{i}", out_dtype=result))
        a, b = a.astype("int64"), b.astype("int64")
        expected += [(a @ b).astype(result)] * 4 + [(a @ b[0]).astype(result)]
    steps = check_exactly(bodies, expected, inputs, weights)
    assert_planned(steps, {"^nn.dense* [gemm,": len(shapes) * (dtype in LOWERED)})


def test_a_batch_of_quantised_products_with_a_zero_point_for_each_column():
    random = np.random.RandomState(0)
    a, b = numbers(random, "uint8", 2, 7, 37), numbers(random, "int8", 2, 6, 37)
    zeros = numbers(random, "int8", 6).astype("int32")
    weights = {"b": b, "first": b[:1], "zeros": zeros}
    bodies = [
        call("qnn.batch_matmul", "%a", *right, "1f", "1f", transpose_b=True, out_dtype="int32")
        for right in [("%b", 9, "%zeros"), ("%first", 9, "%zeros"), ("%b", 9, 40000)]
    ]
    rights = b - zeros[:, None], b[:1] - zeros[:, None], b.astype("int32") - 40000
    expected = [(a.astype("int32") - 9) @ right.transpose(0, 2, 1) for right in rights]
    steps = check_exactly(bodies, expected, {"a": a}, weights)
    assert_planned(steps, {"^qnn.batch_matmul  ": 2, "[gemm, weights int8": 1})


def random_layer(random, dtype, rank):
    groups, inputs, outputs = [
        (1, random.randint(1, 20), random.randint(14, 70)),
        (random.randint(1, 4), random.randint(1, 6), random.randint(1, 9)),
        (random.randint(2, 20), 1, 1),
    ][random.randint(3)]
    kernel = random.choice([1, 2, 3, 5] if rank < 3 else [1, 2, 3], rank)
    dilation = random.choice([1, 1, 2, 3], rank)
    spans = (kernel - 1) * dilation + 1
    sizes = spans + random.randint(2, 4 + random.choice([1, 24 // rank]), rank)
    window = {
        "strides": random.choice([1, 1, 2, 3], rank).tolist(),
        "padding": random.randint(-(random.rand() < 0.2), np.tile(spans, 2)).tolist(),
        "dilation": dilation.tolist(),
        "groups": groups,
    }
    x = numbers(random, dtype, random.randint(1, 3), groups * inputs, *sizes)
    return x, numbers(random, dtype, groups * outputs, inputs, *kernel), window


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_convolutions(dtype):
    random = np.random.RandomState(DTYPES.index(dtype))
    result = "int32" if dtype in DTYPES[-3:] else dtype
    inputs, weights, bodies, expected = {}, {}, [], []
    for i in range(24):
        rank = 1 + i % 3
        x, w, window = random_layer(random, dtype, rank)
        sums = conv(x.astype("int64"), w.astype("int64"), **window)
        y = numbers(random, dtype, *sums.shape)
        inputs |= {f"x{i}": x, f"y{i}": y}
        weights[f"w{i}"] = w
        for name, data in (f"nn.conv{rank}d", "x"), (f"nn.conv{rank}d_transpose", "y"):
            bodies.append(call(name, f"%{data}{i}", f"%w{i}", out_dtype=result, **window))
        spread = conv_transpose(y.astype("int64"), w.astype("int64"), **window)
        expected += [sums.astype(result), spread.astype(result)]
    steps = check_exactly(bodies, expected, inputs, weights)
    assert count_steps(steps, "^nn.conv*d  ")
    assert count_steps(steps, "^nn.conv*d_transpose  ")
    assert bool(count_steps(steps, "[direct,")) == (dtype in LOWERED)


@pytest.mark.parametrize("layouts", [("NCHW", "OIHW"), ("NHWC", "HWIO")])
@pytest.mark.parametrize("dtypes", [("uint8", "int8"), ("int8", "uint8")])
def test_random_quantised_convolutions(dtypes, layouts):
    random = np.random.RandomState(0)
    inputs, weights, bodies, expected = {}, {}, [], []
    for i in range(24):
        x, w, window = random_layer(random, dtypes[0], 2)
        w = w.view(dtypes[1])
        zero = int(numbers(random, dtypes[0], 1)[0]) + 300 * (i % 7 == 0)
        zeros = numbers(random, dtypes[1], len(w)).astype("int32") * (i % 2)
        inputs[f"x{i}"] = stored(x, "NCHW", layouts[0])
        weights |= {f"w{i}": stored(w, "OIHW", layouts[1]), f"z{i}": zeros}
        attrs = dict(window, data_layout=layouts[0], kernel_layout=layouts[1], out_dtype="int32")
        bodies.append(call("qnn.conv2d", f"%x{i}", f"%w{i}", zero, f"%z{i}", "1f", "1f", **attrs))
        sums = conv(x.astype("int32") - zero, w - zeros[:, None, None, None], **window)
        expected.append(stored(sums.astype("int32"), "NCHW", layouts[0]))
    steps = check_exactly(bodies, expected, inputs, weights)
    for method in "[direct, channels last, weights int8", "[depthwise,", "^qnn.conv2d  ":
        assert count_steps(steps, method), method


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int8"])
def test_pools_of_many_tiles(dtype):
    random = np.random.RandomState(0)
    inputs, bodies, expected = {}, [], []
    for shape, size, strides, padding, layout in [
        ((1, 2, 5003), [3], [2], [1, 1], "NCW"),
        ((1, 3, 2500), [2100], [100], [0, 0], "NCW"),
        ((1, 70, 1500), [1100], [300], [50, 50], "NWC"),
        ((2, 37, 4100), [250], [3], [100, 7], "NWC"),
        ((3, 50, 9, 13), [3, 3], [1, 1], [1, 1, 1, 1], "NCHW"),
        ((2, 30, 11, 23), [2, 5], [3, 3], [0, 2, 1, 0], "NCHW"),
        ((2, 37, 7, 7), [7, 7], [1, 1], [0, 0, 0, 0], "NCHW"),
        ((1, 131, 5, 6, 9), [3, 2, 3], [1, 2, 2], [1, 0, 1, 1, 0, 1], "NDHWC"),
    ]:
        name, rank = f"x{len(inputs)}", len(size)
        x = random.randint(-99, 100, shape).astype(dtype)
        if "float" in dtype:
            x.flat[random.randint(x.size)] = np.nan
        letters = "NC" + "DHW"[-rank:]
        inputs[name] = stored(x, letters, layout)
        window = dict(pool_size=size, strides=strides, padding=padding)
        for kind in "max", "avg":
            bodies.append(call(f"nn.{kind}_pool{rank}d", f"%{name}", layout=layout, **window))
            expected.append(stored(pool(kind, x, pool_windows(shape, **window)), letters, layout))
    program = main_of(f"({', '.join(bodies)})", inputs)
    assert_planned(plan_of(program), {"[sliding,": 4 if dtype == "float32" else 0})
    for threads, name in enumerate(INSTRUCTION_SETS, 1):
        results = run(program, inputs, {}, ["--threads", threads], {"TVMLITE_SIMD": name})
        assert_same(results, expected, atol=1e-4)
