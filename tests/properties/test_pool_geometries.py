"""Every pooling operator on many small geometries, against a direct loop over each window."""

import itertools

import numpy as np
import pytest
from arrays import sample
from command import EXIT_RUNTIME, attempt, main_of, run
from tuned import INSTRUCTION_SETS, count_steps, plan_of
from windows import adaptive_windows, call, pool, pool_windows, stored

LETTERS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
LAYOUTS = {1: ["NCW", "NWC"], 2: ["NCHW", "NHWC", "WCHN", "NCHW3c"], 3: ["NCDHW", "NDHWC"]}
SIZES = {1: (7,), 2: (5, 6), 3: (3, 5, 4)}
# Along one axis: kernel, stride, dilation, and the padding before and after.
AXIS_GEOMETRIES = list(itertools.product((1, 2, 3, 4), (1, 2, 3), (1, 2), (0, 1, 3), (0, 1, 2)))
KINDS = [("max", {}), ("avg", {}), ("avg", {"count_include_pad": True})]


def sliding_attributes(sizes):
    """Each axis takes each geometry that fits it, beside random ones on the other axes."""
    random = np.random.default_rng(len(sizes))
    fitting = [
        [g for g in AXIS_GEOMETRIES if (g[0] - 1) * g[2] < size + g[3] + g[4]] for size in sizes
    ]
    count = max(map(len, fitting))
    columns = [np.resize(random.permutation(axis), (count, 5)) for axis in fitting]
    for axes, ceil_mode in itertools.product(zip(*columns), (False, True)):
        kernel, strides, dilation, before, after = np.transpose(axes).tolist()
        yield {
            "pool_size": kernel,
            "strides": strides,
            "dilation": dilation,
            "padding": before + after,
            "ceil_mode": ceil_mode,
        }


def sliding_cases(x):
    for attributes in sliding_attributes(x.shape[2:]):
        for kind, extra in KINDS:
            windows = pool_windows(x.shape, **attributes, **extra)
            yield f"nn.{kind}_pool{x.ndim - 2}d", {**attributes, **extra}, pool(kind, x, windows)


def adaptive_cases(x):
    rank = x.ndim - 2
    for sizes in itertools.product(*(range(1, size + 3) for size in x.shape[2:])):
        windows = adaptive_windows(x.shape, sizes)
        for kind in "max", "avg":
            result = pool(kind, x, windows)
            yield f"nn.adaptive_{kind}_pool{rank}d", {"output_size": list(sizes)}, result
            if sizes == (1, 1):
                yield f"nn.global_{kind}_pool2d", {}, result


def check_layouts(x, cases):
    """One program joins the flattened results of all cases. Gives each layout's program."""
    letters, programs = LETTERS[x.ndim - 2], {}
    for layout in LAYOUTS[x.ndim - 2]:
        inputs = {"x": stored(x, letters, layout)}
        calls = [call(name, "%x", **attributes, layout=layout) for name, attributes, _ in cases]
        flat = ", ".join(f"reshape({text}, newshape=[-1])" for text in calls)
        programs[layout] = program = main_of(f"concatenate(({flat},))", inputs)
        expected = [stored(result, letters, layout).ravel() for _, _, result in cases]
        owners = np.repeat(np.arange(len(cases)), [len(result) for result in expected])
        expected = np.concatenate(expected)
        for flags, name in [(["-O0"], "baseline"), *(([], name) for name in INSTRUCTION_SETS)]:
            (found,) = run(program, inputs, flags=flags, env={"TVMLITE_SIMD": name})
            assert found.shape == expected.shape
            wrong = owners[~np.isclose(found, expected, rtol=0, atol=1e-6)]
            assert not wrong.size, f"{calls[wrong[0]]} with {flags} on {name}"
    return programs


@pytest.mark.parametrize("cases", [sliding_cases, adaptive_cases])
@pytest.mark.parametrize("rank", SIZES)
def test_small_geometries(rank, cases):
    x = sample("float32", 2, 18, *SIZES[rank])
    programs = check_layouts(x, list(cases(x)))
    if cases is sliding_cases and rank < 3:
        # The sliding kernel takes every average, and a maximum whose windows are never empty.
        steps = plan_of(programs[LAYOUTS[rank][1]])
        assert count_steps(steps, "avg_pool*[sliding,") == count_steps(steps, "avg_pool") > 100
        assert count_steps(steps, "max_pool*[sliding,") > 20


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int32"])
def test_windows_around_each_level_of_the_tree(dtype):
    x = sample(dtype, 2, 3, 17_000)
    cases = []
    for size, dilation in itertools.product((64, 65, 512, 513, 1025, 8193, 16_385), (1, 2)):
        for stride, before in (size, 0), (5003, 70):
            window = {"pool_size": [size], "strides": [max(stride, 900)], "padding": [before, 0]}
            if size * dilation < x.shape[2]:
                window["dilation"] = [dilation]
            windows = pool_windows(x.shape, **window)
            cases += [(f"nn.{k}_pool1d", window, pool(k, x, windows)) for k in ("max", "avg")]
    for parts, kind in itertools.product((1, 3, 4), ("max", "avg")):
        result = pool(kind, x, adaptive_windows(x.shape, [parts]))
        cases.append((f"nn.adaptive_{kind}_pool1d", {"output_size": [parts]}, result))
    check_layouts(x, cases)


@pytest.mark.parametrize("flags", [["-O0"], []])
def test_the_maximum_of_only_padding_around_an_image_of_unknown_size(flags):
    inputs = {"x": np.zeros((1, 0, 3), "float32")}
    body = 'nn.max_pool1d(%x, pool_size=[2], padding=[1, 1], layout="NWC")'
    (found,) = run(main_of(body, inputs, ["x"]), inputs, flags=flags)
    assert found.tolist() == [[[np.finfo("float32").min] * 3]]


@pytest.mark.parametrize("flags", [["-O0"], []])
@pytest.mark.parametrize(
    "expression",
    [
        "nn.avg_pool1d(%x, pool_size=[1000000])",
        'nn.max_pool1d(reshape(%x, newshape=[1, -1, 2]), pool_size=[999999], layout="NWC")',
        "nn.argmax_pool(%x, pool_size=[1000000])",
        "nn.lrn(%x, size=1000000, axis=2)",
    ],
)
def test_minutes_of_work_stop_at_the_timeout(expression, flags):
    inputs = {"x": np.ones((1, 2, 4_000_000), "float16")}
    done, _ = attempt(main_of(expression, inputs), inputs, flags=[*flags, "--timeout", 0.1])
    assert done.returncode == EXIT_RUNTIME
    assert "timeout" in done.stderr
