"""`tvmlite.onnxruntime`: sessions, their options, and bindings."""

import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx_model import field, graph, model, node, value

import tvmlite
import tvmlite.onnxruntime as ort
from tvmlite.onnxruntime.capi import onnxruntime_pybind11_state as status
from tvmlite.onnxruntime.transformers.io_binding_helper import TypeHelper

X = np.float32([[1, 2], [3, 4], [5, 6]])
W = np.float32([10, 20])
SHIFT = model(
    graph(
        [node("Add", "x w", "sum"), node("Neg", "sum", "negated")],
        [value("x", "float32", ["rows", 2]), value("w", "float32", [2])],
        "sum negated",
        {"w": W},
    )
)


def lone(op_type, inputs, output="y", **attributes):
    """A session of one node, whose inputs are given as `value`'s arguments by name."""
    nodes = [node(op_type, list(inputs), "y", **attributes)]
    declared = [value(name, *rest) for name, rest in inputs.items()]
    return ort.InferenceSession(model(graph(nodes, declared, [output])))


def described(items):
    return [(item.name, item.type, item.shape) for item in items]


@pytest.fixture(scope="module")
def session():
    return ort.InferenceSession(SHIFT)


def test_a_session_describes_its_model(tmp_path):
    path = tmp_path / "shift.onnx"
    path.write_bytes(SHIFT + field(2, "maker") + field(14, field(1, "names") + field(2, "a\nb")))
    session = ort.InferenceSession(path, providers=[("CPUExecutionProvider", {})])
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["rows", 2])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    assert described(session.get_outputs())[1] == ("negated", "tensor(float)", ["rows", 2])
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.custom_metadata_map) == ("maker", {"names": "a\nb"})
    assert session._model_path == str(path)


def test_an_output_has_the_sizes_that_only_its_declaration_tells():
    inputs = {"x": ("float64", [None]), "shape": ("int64", [2])}
    session = lone("Reshape", inputs, value("y", "float64", [3, "k"]))
    assert described(session.get_outputs()) == [("y", "tensor(double)", [3, "k"])]
    at_odds = lone("Neg", {"x": ("int8", [None, 2])}, value("y", "int8", [3, 5]))
    assert at_odds.get_outputs()[0].shape == [None, 2]


def test_declared_sizes_follow_their_result(tmp_path):
    outputs = ["x", value("y", "int8", [3])]
    nodes = [node("Neg", "x", "y")]
    tvmlite.load(model(graph(nodes, [value("x", "int8", [None])], outputs))).save(tmp_path / "m")
    assert tvmlite.load(tmp_path / "m", results=["y"]).properties["result.0.sizes"] == "[3]"


def test_outputs_come_as_a_list_in_the_order_asked_for(session):
    results = session.run(None, {"x": X})
    assert type(results) is list
    assert_array_equal(results, [X + W, -(X + W)], strict=True)
    assert_array_equal(session.run(["negated", "sum"], {"x": X, "w": -W}), [W - X, X - W])


@pytest.mark.parametrize(
    "x", [X.tolist(), list(X), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X)]
)
def test_the_forms_of_an_input(session, x):
    assert_array_equal(session.run(["sum"], {"x": x, "unused": None})[0], X + W, strict=True)


@pytest.mark.parametrize("scalar", [np.int64([3]), np.array(3), [3]])
def test_a_scalar_may_be_a_vector_of_one(scalar):
    (result,) = lone("Neg", {"x": ("int64", [])}).run(None, {"x": scalar})
    assert_array_equal(result, np.negative(scalar), strict=True)


def test_the_axes_of_a_declared_scalar_reach_the_result():
    session = lone("Gather", {"x": ("float32", [3, 2]), "i": ("int64", [])})
    for index in [1], 2, [[0]], [2, 0], [0, 1, 1], [2]:
        (result,) = session.run(None, {"x": X, "i": np.int64(index)})
        assert_array_equal(result, X[np.int64(index)], strict=True)
    assert lone("Identity", {"x": ("U", [])}).run(None, {"x": ["a"]})[0].tolist() == ["a"]


@pytest.mark.parametrize("replacement", [None, "Identity"])
def test_a_session_keeps_its_model_when_the_file_goes(tmp_path, replacement):
    def write(op_type):
        path.write_bytes(model(graph([node(op_type, "x", "y")], [value("x", "int64", [])], "y")))

    path = tmp_path / "m.onnx"
    write("Neg")
    session = ort.InferenceSession(path)
    path.unlink()
    if replacement:
        write(replacement)
    assert session.run(None, {"x": np.int64([3])}) == [-3]


def test_a_dimension_of_strings_is_overridden():
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    source = model(graph([node("Identity", "x", "y")], [value("x", "U", ["n"])], "y"))
    session = ort.InferenceSession(source, options)
    assert session.get_inputs()[0].shape == [2]
    assert session.run(None, {"x": ["a", "bcd"]})[0].tolist() == ["a", "bcd"]


@pytest.mark.parametrize("text", ["a\0", b"a\0"])
def test_a_string_is_not_cut_short(text):
    session = lone("Identity", {"x": ("U", [1])})
    assert session.run(None, {"x": ["a\0b"]})[0].tolist() == ["a\0b"]
    with pytest.raises(status.InvalidArgument, match="null character"):
        session.run(None, {"x": [text]})


def test_maps_are_sorted_by_key():
    zipped = lone(
        "ZipMap", {"x": ("float32", [3, 2])}, domain="ai.onnx.ml", classlabels_int64s=[5, 3]
    )
    assert list(zipped.run(None, {"x": X})[0][0].items()) == [(3, 2), (5, 1)]


def test_later_runs_fill_the_output_that_a_binding_made(session):
    binding = session.io_binding()
    binding.bind_output("sum")
    held = []
    for x in X, -X, X[:1]:
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        held += binding.get_outputs()
    assert_array_equal(held[0].numpy(), W - X)
    assert_array_equal(held[2].numpy(), W + X[:1])


def test_an_ort_value_tells_the_type_of_its_memory():
    (result,) = lone("Cast", {"x": ("float32", [2])}, to=16).run_with_ort_values(None, {"x": W})
    assert (result.data_type(), result.numpy().dtype) == ("tensor(float)", np.float32)
    with pytest.raises(RuntimeError, match="int16 as float32"):
        ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.int16([1, 2]), 1)


@pytest.mark.parametrize(
    "names, feed, error, mentions",
    [
        (None, {}, ValueError, r"Required inputs \(\['x'\]\)"),
        (None, {"x": X, "z": X}, status.InvalidArgument, "Invalid input name: z"),
        (["z"], {"x": X}, status.InvalidArgument, "Invalid output name:z"),
        (None, {"x": X.astype("float64")}, status.InvalidArgument, r"tensor\(double\)"),
        (None, {"x": X.T}, status.InvalidArgument, r"\(2, 3\)"),
        (None, {"x": [[1], [2, 3]]}, status.InvalidArgument, "cannot make a tensor for x"),
        ("sum", {"x": X}, TypeError, "a list of output names"),
    ],
)
def test_a_call_that_does_not_fit(session, names, feed, error, mentions):
    with pytest.raises(error, match=mentions):
        session.run(names, feed)


def test_failures_of_a_run():
    inputs = {"x": ("float32", [None, 2]), "i": ("int64", [1])}
    with pytest.raises(status.InvalidArgument, match="index 7"):
        lone("Gather", inputs).run(None, {"x": X, "i": [7]})
    with pytest.raises(status.Fail, match=r"^\[ONNXRuntimeError\] : 1 : FAIL : Reshape"):
        lone("Reshape", inputs).run(None, {"x": X, "i": [7]})


@pytest.mark.parametrize(
    "source, error",
    [
        ("missing.onnx", status.NoSuchFile),
        (SHIFT[:-9], status.InvalidProtobuf),
        (b"<html>", status.InvalidProtobuf),
        (SHIFT.replace(b"Neg", b"Nog"), status.InvalidGraph),
        (3, TypeError),
    ],
)
def test_failures_of_a_load(source, error):
    with pytest.raises(error):
        ort.InferenceSession(source)


def test_strings_are_objects():
    session = lone("Identity", {"x": ("U", [None])})
    assert described(session.get_outputs()) == [("y", "tensor(string)", [None])]
    [result] = session.run(None, {"x": ["a", "é"]})
    assert_array_equal(result, np.array(["a", "é"], object), strict=True)


def test_a_zip_map_gives_dictionaries():
    inputs = {"x": ("float32", [None, 2])}
    session = lone("ZipMap", inputs, domain="ai.onnx.ml", classlabels_strings=["no", "yes"])
    assert described(session.get_outputs()) == [("y", "seq(map(string,tensor(float)))", [])]
    assert session.run(None, {"x": X[:2]}) == [[{"no": 1, "yes": 2}, {"no": 3, "yes": 4}]]


def test_a_map_is_a_dictionary():
    of_floats = field(1, field(1, 1))
    strings_to_floats = field(1, "x") + field(2, field(5, field(1, 8) + field(2, of_floats)))
    nodes = [node("DictVectorizer", "x", "y", domain="ai.onnx.ml", string_vocabulary=["a", "b"])]
    session = ort.InferenceSession(model(graph(nodes, [strings_to_floats], "y")))
    assert session.get_inputs()[0].type == "map(string,tensor(float))"
    assert_array_equal(session.run(None, {"x": {"b": 2.0}}), [[[0, 2]]])


def test_sequences_and_optionals():
    session = lone("Identity", {"x": ("float32", [2], ["sequence"])})
    assert session.get_inputs()[0].type == "seq(tensor(float))"
    assert_array_equal(session.run(None, {"x": list(X)}), [X])
    session = lone("OptionalHasElement", {"x": ("float32", [2], ["optional"])})
    assert session.get_inputs()[0].type == "optional(tensor(float))"
    assert [session.run(None, feed)[0] for feed in ({}, {"x": None}, {"x": W})] == [0, 0, 1]


def test_options_that_are_honoured_or_only_tune():
    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, -1, -1, -1))
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("rows", 3)
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(-W))
    session = ort.InferenceSession(SHIFT, options)
    assert session._module._program.settings()["threads"] == 3
    assert session.get_inputs()[0].shape == [3, 2]
    assert_array_equal(session.run(None, {"x": X})[0], X - W)


@pytest.mark.parametrize(
    "choose",
    [
        lambda options: setattr(options, "enable_profiling", True),
        lambda options: setattr(options, "optimized_model_filepath", "fast.onnx"),
        lambda options: options.register_custom_ops_library("libops.so"),
        lambda options: options.add_session_config_entry("session.load_model_format", "ORT"),
        lambda options: options.add_initializer("z", ort.OrtValue.ortvalue_from_numpy(W)),
    ],
)
def test_options_that_are_refused(choose):
    options = ort.SessionOptions()
    with pytest.raises(status.NotImplemented, match="does not support"):
        choose(options)
        ort.InferenceSession(SHIFT, options)


def test_the_cpu_stands_in_for_another_provider():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(SHIFT, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == ort.get_available_providers() == ["CPUExecutionProvider"]


def test_a_seed_makes_later_sessions_repeatable(monkeypatch):
    monkeypatch.setitem(ort._runtime.default_settings, "seed", None)
    ort.set_seed(5)
    sessions = [lone("RandomUniformLike", {"x": ("float32", [3, 2])}) for _ in range(2)]
    assert_array_equal(*(session.run(None, {"x": X}) for session in sessions))


@pytest.mark.parametrize("overrides", [{}, {"w": W}])
def test_another_thread_terminates_a_run(overrides):
    flag, total = ("bool", []), ("float32", [2])
    body = graph(
        [node("Add", "total w", "next"), node("Identity", "go", "go_on")],
        [value("i", "int64", []), value("go", *flag), value("total", *total)],
        [value("go_on", *flag), value("next", *total)],
    )
    inputs = [value("steps", "int64", []), value("w", *total)]
    loop = node("Loop", ["steps", "", "w"], "y", body=body)
    session = ort.InferenceSession(model(graph([loop], inputs, "y", {"w": W})))
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for steps in 2**62, 1:
        with pytest.raises(status.Fail, match="terminate flag"):
            session.run(None, {"steps": steps, **overrides}, options)
    options.terminate = False
    assert_array_equal(session.run(None, {"steps": 2, **overrides}, options), [3 * W])


def test_threads_share_a_session_and_a_pickle_copies_it(session):
    copy = pickle.loads(pickle.dumps(session))
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda i: copy.run(["sum"], {"x": X * i})[0], range(50))
    assert_array_equal(list(sums), [X * i + W for i in range(50)])


def test_a_run_in_the_background(session):
    answers = queue.Queue()
    for x in X, X.T:
        session.run_async(["sum"], {"x": x}, lambda *answer: answers.put(answer), "mine")
        results, user_data, error = answers.get(timeout=30)
        assert (user_data, "INVALID_ARGUMENT" in error) == ("mine", x is not X)
        assert_array_equal(results, [X + W] if x is X else [])


def test_a_binding_reads_and_writes_the_hosts_buffers(session):
    x, negated = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    element_type = TypeHelper.ort_type_to_numpy_type("tensor(float)")
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("negated", "cpu", 0, 1, x.shape, negated.ctypes.data)
    binding.bind_output("sum")
    x *= 2
    session.run_with_iobinding(binding)
    assert_array_equal(negated, -(2 * X + W))
    assert_array_equal(binding.copy_outputs_to_cpu(), [negated, -negated])
    assert binding.get_outputs()[0].data_ptr() == negated.ctypes.data


@pytest.mark.parametrize(
    "bind",
    [
        lambda binding: None,
        lambda binding: binding.bind_cpu_input("z", X),
        lambda binding: binding.bind_output("sum", "cuda"),
        lambda binding: binding.bind_input("x", "cpu", 0, np.float32, X.shape, 0),
        lambda binding: binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(W)),
        lambda binding: binding.bind_ortvalue_output(
            "sum", ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.int32)
        ),
    ],
)
def test_a_binding_that_does_not_fit(session, bind):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        bind(binding)
        session.run_with_iobinding(binding)


def test_an_ort_value_shares_its_array(session):
    x = X.copy()
    shared = ort.OrtValue.ortvalue_from_numpy(x)
    shared.update_inplace(-X)
    assert_array_equal(x, -X)
    [total] = session.run_with_ort_values(["sum"], {"x": shared})
    assert (total.data_type(), total.element_type(), total.shape()) == ("tensor(float)", 1, [3, 2])
    assert_array_equal(ort.OrtValue.from_dlpack(total).numpy(), W - X)
