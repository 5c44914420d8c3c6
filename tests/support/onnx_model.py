"""Writes ONNX models, field by field, and runs them through the command."""

import struct
import tempfile
from pathlib import Path

import numpy as np
from command import EXIT_REFUSED, EXIT_RUNTIME, assert_same, tvmlite

DATA_TYPES = dict(
    float32=1, uint8=2, int8=3, uint16=4, int16=5, int32=6, int64=7,
    bool=9, float16=10, float64=11, uint32=12, uint64=13,
)  # fmt: skip
STRING = 8


def data_type(dtype):
    return STRING if np.dtype(dtype).kind == "U" else DATA_TYPES[np.dtype(dtype).name]


def varint(number):
    number = int(number) % 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """An integer, a float, a string or a message; or a list of those, one to a field."""
    if isinstance(value, (list, tuple)):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, (str, bytes)):
        content = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(content)) + content
    return varint(number << 3) + varint(value)


def tensor(name, array, elements=None):
    """`elements` replaces the field raw_data."""
    array = np.asarray(array)
    header = field(1, array.shape) + field(2, data_type(array.dtype)) + field(8, name)
    if array.dtype.kind == "U":
        return header + field(6, array.ravel().tolist())
    return header + (field(9, array.tobytes()) if elements is None else elements)


def value(name, dtype=None, shape=None, within=()):
    """A graph's input or output. A dimension is a number, a name or None.

    `within` lists the kinds of type around the tensor, from the inside: "sequence" or "optional".
    """
    if dtype is None:
        return field(1, name)
    dims = [b"" if d is None else field(2 if isinstance(d, str) else 1, d) for d in shape or ()]
    described = field(1, data_type(dtype))
    described += b"" if shape is None else field(2, field(1, dims))
    described = field(1, described)
    for kind in names(within):
        described = field(dict(sequence=4, optional=9)[kind], field(1, described))
    return field(1, name) + field(2, described)


class Graph(bytes):
    pass


class Reference:
    """In a function's body: the caller's attribute."""

    def __init__(self, name):
        self.name = name


def attribute(name, content):
    if isinstance(content, Reference):
        return field(1, name) + field(21, content.name)
    if isinstance(content, np.ndarray):
        return field(1, name) + field(20, 4) + field(5, tensor("", content))
    is_list = isinstance(content, (list, tuple))
    item = (content[0] if content else 0) if is_list else content
    kind = {float: 1, str: 3, Graph: 5}.get(type(item), 2) + 5 * is_list
    return field(1, name) + field(20, kind) + field(kind + 1, content)


def names(listed):
    return listed.split() if isinstance(listed, str) else listed


def node(op_type, inputs, outputs, name="", domain="", **attributes):
    """Inputs and outputs are lists of names, or names with spaces between them."""
    described = [attribute(*pair) for pair in attributes.items()]
    return (
        field(1, names(inputs))
        + field(2, names(outputs))
        + field(3, name)
        + field(4, op_type)
        + field(5, described)
        + field(7, domain)
    )


def graph(nodes, inputs, outputs, initializers=()):
    """Inputs and outputs are names or `value`s, and initializers a dict or `tensor`s."""
    if isinstance(initializers, dict):
        initializers = [tensor(*pair) for pair in initializers.items()]
    inputs, outputs = (
        [value(item) if isinstance(item, str) else item for item in names(listed)]
        for listed in (inputs, outputs)
    )
    return Graph(field(1, nodes) + field(5, initializers) + field(11, inputs) + field(12, outputs))


def function(name, inputs, outputs, nodes, **defaults):
    """A function of the domain "local"."""
    return (
        field(1, name)
        + field(4, names(inputs))
        + field(5, names(outputs))
        + field(7, nodes)
        + field(10, "local")
        + field(11, [attribute(*pair) for pair in defaults.items()])
    )


def model(main, opset=21, functions=(), ir_version=10):
    return field(1, ir_version) + field(7, main) + field(8, field(2, opset)) + field(25, functions)


def values_like(arrays, dynamic=False):
    return [
        value(name, array.dtype, [None if dynamic else dim for dim in array.shape])
        for name, array in arrays.items()
    ]


def attempt_model(content, inputs=None, flags=()):
    """The finished process, and the outputs if it succeeded."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").write_bytes(content)
        np.savez(folder / "in.npz", **(inputs or {}))
        words = [folder / "model.onnx", "-i", folder / "in.npz", "-o", folder / "out.npz"]
        done = tvmlite("run", *words, *flags)
        if done.returncode != 0:
            return done, None
        with np.load(folder / "out.npz") as archive:
            return done, [archive[member] for member in archive.files]


def run_model(content, inputs=None, flags=()):
    done, results = attempt_model(content, inputs, flags)
    assert done.returncode == 0, done.stderr
    return results


def lone_node(op_type, inputs, output_count, attributes):
    """The inputs by name, the nodes and the outputs' names."""
    given = {f"in{i}": np.asarray(array) for i, array in enumerate(inputs) if array is not None}
    listed = [f"in{i}" if array is not None else "" for i, array in enumerate(inputs)]
    outputs = [f"out{i}" for i in range(output_count)]
    return given, [node(op_type, listed, outputs, **attributes)], outputs


def check_node(op_type, inputs, expected, opset=21, fixed=(), rtol=1e-5, atol=1e-6, **attributes):
    """Checks one node, whose inputs are a list in which None leaves one out.

    It runs with static shapes, and then with unknown dimensions. The inputs whose positions are in
    `fixed` are initializers the first time, and inputs with static shapes the second.
    """
    expected = expected if isinstance(expected, list) else [expected]
    given, nodes, outputs = lone_node(op_type, inputs, len(expected), attributes)
    constants = {f"in{i}": given[f"in{i}"] for i in fixed}
    data = {name: array for name, array in given.items() if name not in constants}
    for main, arrays in (
        (graph(nodes, values_like(data), outputs, constants), data),
        (graph(nodes, values_like(data, True) + values_like(constants), outputs), given),
    ):
        assert_same(run_model(model(main, opset), arrays), expected, rtol, atol)


def check_node_fails(op_type, inputs, mentions, opset=21, **attributes):
    """Checks that one node is refused or fails, with a message that names it."""
    given, nodes, outputs = lone_node(op_type, inputs, 1, attributes)
    done, _ = attempt_model(model(graph(nodes, values_like(given), outputs), opset), given)
    assert done.returncode in (EXIT_REFUSED, EXIT_RUNTIME), done.stderr
    assert mentions in done.stderr.splitlines()[0], done.stderr
    assert f"{op_type} node" in done.stderr
