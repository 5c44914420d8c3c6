"""Convolution and pooling from their definitions, on arrays in logical order."""

import numpy as np


def written(attributes):
    """Attributes as Relay text."""
    return ", ".join(f"{key}={value!r}".replace("'", '"') for key, value in attributes.items())


def call(name, *operands, **attributes):
    """An operator call as Relay text."""
    arguments = [*map(str, operands), written(attributes)]
    return f"{name}({', '.join(filter(None, arguments))})"


def stored(array, letters, layout):
    """An array whose axes are `letters`, rearranged into a layout such as NCHW4c."""
    names, digits = list(letters), ""
    for character in layout:
        if character.islower():
            axis = names.index(character.upper())
            array = array.reshape(*array.shape[:axis], -1, int(digits), *array.shape[axis + 1 :])
            names.insert(axis + 1, character)
        digits = digits + character if character.isdigit() else ""
    return np.ascontiguousarray(array.transpose([names.index(c) for c in layout if c.isalpha()]))


class Sliding:
    """The window attributes of an operator, with their defaults."""

    def __init__(self, rank, strides=None, padding=None, dilation=None):
        padding = padding or [0] * rank
        self.strides = np.array(strides or [1] * rank)
        self.dilation = np.array(dilation or [1] * rank)
        self.before, self.after = np.array(padding[:rank]), np.array(padding[-rank:])

    def span(self, kernel):
        return (np.array(kernel) - 1) * self.dilation + 1

    def taps(self, kernel, sizes):
        """For each tap: its index, and the slices of the padded array that it meets."""
        for tap in np.ndindex(*kernel):
            starts = np.array(tap) * self.dilation
            yield tap, (..., *map(slice, starts, starts + self.strides * sizes, self.strides))


def pad(array, before, after, value=0):
    """Negative amounts crop."""
    widths = [(0, 0), (0, 0), *np.maximum([before, after], 0).T]
    kept = (slice(max(-b, 0), min(a, 0) or None) for b, a in zip(before, after))
    return np.pad(array, widths, constant_values=value)[(..., *kept)]


def conv(data, weight, groups=1, **window):
    sliding = Sliding(data.ndim - 2, **window)
    padded = pad(data, sliding.before, sliding.after)
    sizes = (padded.shape[2:] - sliding.span(weight.shape[2:])) // sliding.strides + 1
    padded = padded.reshape(len(data), groups, -1, *padded.shape[2:])
    result = sum(
        np.einsum(
            "ngc...,goc->ngo...",
            padded[met],
            weight[(..., *tap)].reshape(groups, -1, weight.shape[1]),
        )
        for tap, met in sliding.taps(weight.shape[2:], sizes)
    )
    return result.reshape(len(data), len(weight), *sizes)


def conv_transpose(data, weight, groups=1, output_padding=0, **window):
    """The weight's axes start with its inputs."""
    sliding = Sliding(data.ndim - 2, **window)
    sizes = np.array(data.shape[2:])
    full_sizes = (sizes - 1) * sliding.strides + sliding.span(weight.shape[2:])
    full = np.zeros((len(data), groups, weight.shape[1], *full_sizes), data.dtype)
    grouped = data.reshape(len(data), groups, -1, *sizes)
    for tap, met in sliding.taps(weight.shape[2:], sizes):
        taps = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        full[met] += np.einsum("ngc...,gco->ngo...", grouped, taps)
    full = full.reshape(len(data), -1, *full_sizes)
    return pad(full, -sliding.before, output_padding - sliding.after)


def pool_windows(shape, pool_size, ceil_mode=False, count_include_pad=False, **window):
    """For each output position: the indices of the elements it reads, and an average's divisor."""
    sliding = Sliding(len(pool_size), **window)
    room = shape[2:] + sliding.before + sliding.after - sliding.span(pool_size)
    sizes = (np.ceil if ceil_mode else np.floor)(room / sliding.strides).astype(int) + 1
    windows = np.empty(sizes, object)
    for position in np.ndindex(*sizes):
        inside, divisor = [], 1
        for axis, size in enumerate(shape[2:]):
            start = position[axis] * sliding.strides[axis] - sliding.before[axis]
            taps = start + np.arange(pool_size[axis]) * sliding.dilation[axis]
            inside.append(taps[(taps >= 0) & (taps < size)])
            padded = taps[taps < size + sliding.after[axis]]
            divisor *= len(padded if count_include_pad else inside[-1])
        windows[position] = (np.ix_(*inside), max(divisor, 1))
    return windows


def adaptive_windows(shape, output_size):
    windows = np.empty(output_size, object)
    for position in np.ndindex(*output_size):
        inside = [
            np.arange(i * size // parts, -(-(i + 1) * size // parts))
            for i, size, parts in zip(position, shape[2:], output_size)
        ]
        windows[position] = (np.ix_(*inside), np.prod([len(taps) for taps in inside]))
    return windows


def pool(kind, data, windows):
    """Averages of integers are truncated, and their sums must fit a float64."""
    result = np.empty(data.shape[:2] + windows.shape, data.dtype)
    for position, (indices, divisor) in np.ndenumerate(windows):
        values = data[(..., *indices)].reshape(*data.shape[:2], -1)
        if kind == "avg":
            result[(..., *position)] = values.sum(-1, np.float64) / divisor
        elif values.size:
            result[(..., *position)] = values.max(-1)
        else:
            limits = np.finfo if data.dtype.kind == "f" else np.iinfo
            result[(..., *position)] = limits(data.dtype).min
    return result
