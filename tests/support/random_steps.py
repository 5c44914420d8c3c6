"""The steps from which `generate` makes a random program.

Each takes the program and a tensor, and gives a tensor made from it, or None if it does not apply.
"""

import math
import re
from dataclasses import replace

from random_program import (
    LARGEST_COUNT,
    LARGEST_MAGNITUDE,
    LITERAL_SUFFIXES,
    Program,
    Tensor,
    merged,
)


def with_size(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def any_axis(p, x):
    """An axis, and one of its two spellings."""
    axis = p.random.randrange(x.rank)
    return axis, p.pick(axis, axis - x.rank)


# ---- Steps that keep the shape and the dtype


def unary(p, x):
    if x.dtype == "bool":
        return p.bind(f"logical_not({x.name})", x)
    if x.may_be_rounded and p.chance(0.3):
        return p.rounded(f"{p.pick('tanh', 'sigmoid', 'erf')}({x.name})", x)
    forms = ["negative({})", "abs({})", "nn.relu({})", "copy({})", "clip({}, a_min=0f, a_max=6f)"]
    if x.is_float:
        forms += ["nn.leaky_relu({}, alpha=0.25f)", "clip({}, a_min=-0.5f, a_max=0.25f)"]
        forms += ["floor({})", "sign({})", "sqrt({})"] if x.is_exact else []
    return p.bind(p.pick(*forms).format(x.name), x)


def binary(p, x):
    y = p.partner(x)
    like = merged(x, y)
    if not like.is_exact and like.magnitude >= LARGEST_MAGNITUDE:
        return None
    names = ["add", "add", "subtract", "multiply", "maximum", "minimum"]
    if x.dtype == "bool":
        names = ["logical_and", "logical_or", "logical_xor"]
    elif not x.is_float:
        names += ["bitwise_xor"] + (["divide", "floor_mod", "left_shift"] if p.may_fail else [])
    elif like.is_exact:
        names += ["divide"]
    name = p.pick(*names)
    magnitudes = {"multiply": x.magnitude * y.magnitude, "divide": math.inf}
    magnitude = magnitudes.get(name, like.magnitude + 1)
    operands = p.pick(f"{x.name}, {y.name}", f"{y.name}, {x.name}")
    return p.bind(f"{name}({operands})", like, magnitude=magnitude)


def select(p, x):
    y = p.partner(x)
    if not merged(x, y).is_exact:
        return None
    test = p.let(f"{p.pick('less', 'equal', 'greater_equal')}({x.name}, {y.name})")
    return p.bind(f"where({test}, {y.name}, {x.name})", merged(x, y))


def chain(p, x):
    for _ in range(p.pick(1, 1, 2, 3, 6, 40)):
        x = p.pick(unary, binary, binary, select)(p, x) or x
    return x


def per_channel(p, x, axis=None):
    if not x.may_be_rounded or not x.rank or not x.count:
        return None
    axis = any_axis(p, x)[1] if axis is None else axis
    channels = [x.shape[axis]]
    kind = p.pick("nn.bias_add", "nn.bias_add", "nn.prelu", "nn.batch_norm", "nn.batch_norm")
    if kind != "nn.batch_norm":
        call = f"{kind}({x.name}, {p.weight(channels)}, axis={axis})"
        return p.bind(call, x, magnitude=x.magnitude + 1)
    weights = ", ".join([*(p.weight(channels) for _ in range(3)), p.weight(channels, 0.5, 2)])
    flags = f"center={p.chance(0.8)}, scale={p.chance(0.8)}"
    return p.rounded(p.let(f"nn.batch_norm({x.name}, {weights}, axis={axis}, {flags})") + ".0", x)


def normalise(p, x):
    if not x.may_be_rounded or not x.rank or not x.count:
        return None
    axis = p.pick(-1, any_axis(p, x)[1])
    if p.chance(0.5):
        return p.rounded(f"nn.softmax({x.name}, axis={axis})", x)
    weights = ", ".join(p.weight([x.shape[axis]]) for _ in range(2))
    return p.rounded(f"nn.layer_norm({x.name}, {weights}, axis={axis}, epsilon=0.5f)", x)


def layer_tail(p, x, axis):
    """What follows a convolution or a product in a model, in any order."""
    for _ in range(p.pick(0, 1, 2, 3, 4)):
        kind = p.pick("channel", "channel", "residual", "clamp", "other")
        if kind == "channel":
            x = per_channel(p, x, axis) or x
        elif kind == "residual":
            y = p.partner(x, may_broadcast=p.chance(0.3))
            x = p.rounded(f"add({y.name}, {x.name})", merged(x, y))
        elif kind == "clamp":
            form = p.pick("nn.relu({})", "clip({}, a_min=-0.25f, a_max=0.5f)")
            x = p.bind(form.format(x.name), x)
        else:
            x = chain(p, x)
    return x


def square_layer(p, x):
    if not x.may_be_rounded or not x.rank or x.shape[-1] > 200:
        return None
    return dense(p, x, x.shape[-1])


def body(p, x):
    """The inside of a branch, closure or loop."""
    x = (p.chance(0.4) and p.pick(square_layer, branch, closure, loop, reference)(p, x)) or x
    return chain(p, x)


def condition(p):
    return p.pick("True", "False") if p.chance(0.2) else p.parameter((), "bool").name


def branch(p, x):
    first, a = p.block(lambda: body(p, x))
    second, b = p.block(lambda: body(p, x) if p.chance(0.7) else x)
    return p.bind(f"if ({condition(p)}) {first} else {second}", merged(a, b))


def repeated(p, x):
    """A parameter like x, and a block on it that may be applied to its own result."""
    # Its magnitude is bounded anew each time, and it is treated as inexact from the start.
    inner = replace(x, name=p.new_name(), is_exact=x.is_exact and x.dtype != "float32")

    def make():
        y = body(p, inner)
        return p.bind(f"clip({y.name}, a_min=-1f, a_max=1f)", y) if x.is_float else y

    text, result = p.block(make)
    return inner.name, text, replace(result, magnitude=4 * result.magnitude)


def closure(p, x):
    if x.dtype == "float32" and not x.may_be_rounded:
        return None
    name, text, result = repeated(p, x)
    declared = p.type_of(x)
    function = p.let(f"fn ({name}: {declared}) -> {declared} {text}")
    form = p.pick("{}({})", "@twice({}, {})")
    return p.bind(form.format(function, x.name), result)


def loop(p, x):
    if x.dtype == "float32" and not x.may_be_rounded:
        return None
    name, text, result = repeated(p, x)
    function, count, declared = p.new_name(), p.new_name(), p.type_of(x)
    again = f"{function}({count} - 1, {text})"
    again = p.pick(again, f"copy({again})")
    p.lines.append(
        f"let {function} = fn ({count}: int32, {name}: {declared}) -> {declared} "
        f"{{ if ({count} == 0) {{ {name} }} else {{ {again} }} }};"
    )
    return p.bind(f"{function}({p.pick(0, 1, 2, 3)}, {x.name})", merged(result, x))


def reference(p, x):
    cell, y = p.new_name(), chain(p, x)
    p.lines.append(f"let {cell}: ref({p.type_of(x)}) = ref({x.name});")
    write = f"if ({condition(p)}) {{ ref_write({cell}, {y.name}) }} else {{ () }}"
    p.lines.append(f"let {p.new_name()} = {write};")
    return p.bind(f"ref_read({cell})", merged(x, y))


def container(p, x):
    y = p.partner(x, may_broadcast=False)
    form = p.pick(
        "(({y}, ({x}, ())).1).0",
        "@last(Link({y}, Link({x}, End)), {y})",
        "match (Link(({x}, {y}), End)) {{ Link(({z}, _), _) => {z}, _ => {y} }}",
    )
    return p.bind(form.format(x=x.name, y=y.name, z=p.new_name()), x)


# ---- Steps that change the type


def cast(p, x):
    dtype = p.pick("bool", "float32", "float32", *LITERAL_SUFFIXES)
    magnitude = x.magnitude if x.is_float else math.inf
    call = f'cast({x.name}, dtype="{dtype}")'
    return p.bind(call, x, dtype=dtype, magnitude=magnitude) if x.is_exact else None


def stretch(p, x):
    if x.dtype == "bool" or x.rank > 4:
        return None
    shape = [p.pick(2, 3) if size == 1 else p.pick(size, 1) for size in [1, *x.shape]]
    y = p.parameter(shape[p.pick(0, 1) :], x.dtype)
    shape = [b if a == 1 else a for a, b in zip(shape, [1, *x.shape])][x.rank + 1 - y.rank :]
    return p.bind(f"add({x.name}, {y.name})", x, shape=tuple(shape), magnitude=x.magnitude + 1)


def view(p, x):
    if not x.rank or (x.rank < 5 and p.chance(0.3)):
        axis = p.random.randint(0, x.rank)
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        return p.bind(f"expand_dims({x.name}, axis={axis})", x, shape=shape)
    axis, spelt = any_axis(p, x)
    if x.shape[axis] == 1:
        return p.bind(f"squeeze({x.name}, axis=[{spelt}])", x, shape=with_size(x.shape, axis))
    shape = (*x.shape[:axis], math.prod(x.shape[axis:]))
    call = f"reshape({x.name}, newshape={[0] * axis + [-1]})"
    return p.bind(call, x, shape=shape) if x.count else None


def transpose(p, x):
    axes = list(range(x.rank))
    if x.rank > 2 and p.chance(0.5):
        axes = p.pick([0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]])
    else:
        p.random.shuffle(axes)
    shape = tuple(x.shape[axis] for axis in axes)
    return p.bind(f"transpose({x.name}, axes={axes})", x, shape=shape)


def concatenate(p, x):
    if not x.rank:
        return None
    axis, spelt = any_axis(p, x)
    other = replace(x, shape=with_size(x.shape, axis, p.pick(x.shape[axis], 0, 1, 3)))
    y = p.partner(other, may_broadcast=False)
    shape = with_size(x.shape, axis, x.shape[axis] + y.shape[axis])
    return p.bind(f"concatenate(({x.name}, {y.name}), axis={spelt})", merged(x, y), shape=shape)


def split(p, x):
    axis, spelt = any_axis(p, x) if x.rank else (0, 0)
    if not x.rank or x.shape[axis] < 2:
        return None
    size = x.shape[axis]
    sections = p.pick(1, 2) if size % 2 == 0 and p.chance(0.5) else [p.random.randrange(1, size)]
    sizes = [sections[0], size - sections[0]] if isinstance(sections, list) else None
    parts = p.let(f"split({x.name}, indices_or_sections={sections}, axis={spelt})")
    sizes = sizes or [size // sections] * sections
    shapes = [with_size(x.shape, axis, each) for each in sizes]
    return p.pick(*(p.bind(f"{parts}.{i}", x, shape=shape) for i, shape in enumerate(shapes)))


def cut(p, x):
    if not x.rank:
        return None
    axis, step = any_axis(p, x)[0], p.pick(1, 1, 2)
    begin, end = p.pick(0, 0, 1), p.pick(x.shape[axis], x.shape[axis], 1)
    shape = with_size(x.shape, axis, len(range(x.shape[axis])[begin:end:step]))
    bounds = f"begin=[{begin}], end=[{end}], strides=[{step}], axes=[{axis}]"
    return p.bind(f"strided_slice({x.name}, {bounds})", x, shape=shape)


def pad(p, x):
    if not x.rank or x.dtype != "float32":
        return None
    widths = [[p.pick(0, 0, 1), p.pick(0, 0, 2)] for _ in x.shape]
    shape = tuple(size + sum(width) for size, width in zip(x.shape, widths))
    return p.bind(f"nn.pad({x.name}, {p.pick('0f', '1f')}, pad_width={widths})", x, shape=shape)


def reduce(p, x):
    if not x.rank or not x.count or x.dtype == "bool":
        return None
    axes = sorted({any_axis(p, x)[0] for _ in range(p.pick(1, 2))})
    keeps, excludes = p.chance(0.6), p.chance(0.2) and len(axes) < x.rank
    gone = [(axis in axes) != excludes for axis in range(x.rank)]
    shape = tuple(1 if g else size for g, size in zip(gone, x.shape) if keeps or not g)
    call = f"({x.name}, axis={axes}, keepdims={keeps}, exclude={excludes})"
    if x.may_be_rounded and p.chance(0.5):
        return p.rounded("mean" + call, x, shape)
    return p.bind(p.pick("max", "min", "max" if x.is_float else "sum") + call, x, shape=shape)


def around_reductions(p, x):
    """Elementwise work on both sides of reductions along one axis, whose results may come back."""
    if not x.rank or not x.count or x.dtype == "bool":
        return None
    axis, spelling = any_axis(p, x)
    for left in reversed(range(p.pick(1, 1, 2, 3))):
        terms = chain(p, x)
        call = f"({terms.name}, axis=[{spelling}], keepdims=True)"
        shape = with_size(x.shape, axis, 1)
        if terms.may_be_rounded and p.chance(0.5):
            line = p.rounded("mean" + call, terms, shape)
        else:
            line = p.bind(
                p.pick("max", "min", "max" if x.is_float else "sum") + call, terms, shape=shape
            )
        line = chain(p, line) if p.chance(0.5) else line
        if not left and p.chance(0.5):
            return line
        x = p.pick(x, terms)
        x = p.bind(f"{p.pick('maximum', 'minimum')}({x.name}, {line.name})", merged(x, line))
    return x


def dense(p, x, units=None):
    if not x.may_be_rounded or not x.rank or x.shape[-1] > 2000:
        return None
    units = p.pick(1, 3, 16, 17, 50, 130) if units is None else units
    depth = x.shape[-1]
    if math.prod(x.shape[:-1]) * units > LARGEST_COUNT:
        return None
    bound = 1 / math.sqrt(depth + 1)
    call = f"nn.dense({x.name}, {p.weight([units, depth], -bound, bound)}, units=None)"
    if x.rank == 2 and p.chance(0.3):
        call = f"nn.matmul({x.name}, {p.weight([depth, units], -bound, bound)}, units=None)"
    elif x.rank == 3 and p.chance(0.5):
        weights = p.weight([p.pick(1, x.shape[0]), units, depth], -bound, bound)
        call = f"nn.batch_matmul({x.name}, {weights}, transpose_b=True)"
    return layer_tail(p, p.rounded(call, x, (*x.shape[:-1], units)), -1)


class Window:
    """A random window over an image, whose channels are first or last."""

    def __init__(self, p, x):
        self.rank = x.rank - 2
        self.is_last = p.chance(0.25)
        self.axis = x.rank - 1 if self.is_last else 1
        self.letters = "DHW"[-self.rank :]
        self.layout = f"N{self.letters}C" if self.is_last else f"NC{self.letters}"
        self.batch, *sizes = with_size(x.shape, self.axis)
        is_usual = p.chance(0.4)
        self.kernel = [3 if is_usual else p.pick(1, 1, 2, 3, 5) for _ in sizes]
        strides, dilation = ([1 if is_usual else p.pick(1, 1, 2) for _ in sizes] for _ in "sd")
        padding = [p.pick(0, size // 2, size // 2) for size in self.kernel * 2]
        self.text = f"strides={strides}, dilation={dilation}, padding={padding}"
        self.sizes = [
            (size + sum(padding[i :: self.rank]) - (self.kernel[i] - 1) * dilation[i] - 1)
            // strides[i]
            + 1
            for i, size in enumerate(sizes)
        ]
        self.fits = min(*self.sizes, *sizes, x.shape[self.axis]) > 0

    def shape(self, channels):
        inner = (*self.sizes, channels) if self.is_last else (channels, *self.sizes)
        return (self.batch, *inner)


def window_over(p, x):
    window = Window(p, x) if x.may_be_rounded and 3 <= x.rank <= 5 else None
    return window if window and window.fits else None


def convolve(p, x):
    window = window_over(p, x)
    if not window:
        return None
    inputs = x.shape[window.axis]
    groups = p.pick(1, 1, 1, inputs, 2 - inputs % 2)
    outputs = groups * p.pick(1, 1, 2) if groups > 1 else p.pick(1, 4, 17, 32, inputs)
    depth = inputs // groups * math.prod(window.kernel)
    if math.prod(window.shape(outputs)) * depth > 50 * LARGEST_COUNT:
        return None
    shape, layout = [outputs, inputs // groups, *window.kernel], f"OI{window.letters}"
    if window.is_last:
        shape, layout = [*window.kernel, inputs // groups, outputs], f"{window.letters}IO"
    weights = p.weight(shape, -(depth**-0.5), depth**-0.5)
    call = (
        f"nn.conv{window.rank}d({x.name}, {weights}, {window.text}, groups={groups}, "
        f'channels={outputs}, data_layout="{window.layout}", kernel_layout="{layout}")'
    )
    return layer_tail(p, p.rounded(call, x, window.shape(outputs)), window.axis)


def pool(p, x):
    window = window_over(p, x)
    if not window:
        return None
    kind, layout = p.pick("max", "avg"), f'layout="{window.layout}"'
    options = f"pool_size={window.kernel}, {window.text}, {layout}"
    name = f"nn.{kind}_pool{window.rank}d"
    if window.rank == 2 and p.chance(0.2):
        name, options, window.sizes = f"nn.global_{kind}_pool2d", layout, [1, 1]
    elif window.rank == 2 and p.chance(0.2):
        name, options = "nn.upsampling", f"scale_h=2f, scale_w=2f, {layout}"
        window.sizes = [2 * size for size in with_size(x.shape, window.axis)[1:]]
    elif kind == "avg":
        options += f", count_include_pad={p.chance(0.5)}"
    y = p.rounded(f"{name}({x.name}, {options})", x, window.shape(x.shape[window.axis]))
    return layer_tail(p, y, window.axis) if p.chance(0.4) else y


STEPS = [chain] * 4 + [convolve] * 5 + [dense, pool, view, transpose] * 2
STEPS += [per_channel, normalise, branch, closure, loop, reference, container]
STEPS += [cast, stretch, concatenate, split, cut, pad, reduce, around_reductions, around_reductions]


def first_tensor(p) -> Tensor:
    """Sizes lie on both sides of those at which loops are fused and work is shared out."""
    side = p.pick(1, 2, 5, 8, 13)
    shape = p.pick(
        (p.pick(1, 1, 2), p.pick(1, 3, 8, 16, 33), side, side + p.pick(0, 3)),
        (p.pick(1, 1, 2), p.pick(3, 32), 12, 14),
        (p.pick(1, 7, 40), p.pick(1, 16, 255, 257)),
        (p.pick(255, 256, 257, 4097, 50_000),),
        tuple(p.pick(0, 1, 1, 2, 3, 4, 9) for _ in range(p.pick(0, 1, 2, 3, 3, 4, 5))),
    )
    return p.parameter(shape, p.pick(*LITERAL_SUFFIXES) if p.chance(0.25) else "float32")


def generate(seed, step_count=12):
    p = Program(seed)
    p.tensors.append(first_tensor(p))
    for _ in range(p.random.randint(1, step_count)):
        usable = [x for x in p.tensors if x.count <= LARGEST_COUNT]
        x = usable[-1] if p.chance(0.75) else p.pick(*usable)
        next(filter(None, (p.pick(*STEPS)(p, x) for _ in range(20))), None)
    # Unused work is dropped with its faults, so all that nothing else uses is a result.
    mentions = re.findall(r"%\w+", " ".join(p.lines))
    p.results = [x for x in p.tensors if mentions.count(x.name) < 2 or p.chance(0.05)]
    return p
