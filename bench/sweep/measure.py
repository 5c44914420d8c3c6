"""Sets a case up in each runtime, checks that their results agree, and times them in turns."""

import string
import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as refusals

from bench.contest import take_turn
from bench.reference import Reference
from bench.runtimes.interface import Entry, Failure, Job, Timer
from bench.runtimes.ort import OnnxRuntime
from bench.runtimes.tvmlite import Tvmlite
from bench.sweep.case import Case, Node
from bench.tensors import Array, Tensors, aligned, relative_error
from bench.workloads.graph import IR_VERSION, OPSET, Graph, declare

TURN_SECONDS = 0.002
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}


def relay_program(case: Case, operands: Tensors) -> str:
    parameters = (
        f"%{name}: Tensor[({', '.join(map(str, x.shape))}), {x.dtype}]"
        for name, x in operands.items()
    )
    return f"def @main({', '.join(parameters)}) {{ {case.relay} }}"


def add_to_graph(graph: Graph, operand: Any) -> str:
    if isinstance(operand, str):
        return operand
    if isinstance(operand, Node):
        operands = [add_to_graph(graph, x) for x in operand.operands]
        return graph.op(operand.kind, *operands, **operand.attributes)
    return graph.constant(operand, np.asarray(operand).dtype.type)


def onnx_model(root: Node, job: Job) -> onnx.ModelProto:
    graph = Graph()
    graph.weights |= job.weights
    add_to_graph(graph, root)
    results = graph.nodes[-1].output
    results.extend(f"result{index}" for index in range(1, root.outputs))
    inputs = [declare(name, array) for name, array in job.inputs.items()]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in results]
    opsets = [onnx.helper.make_opsetid("", OPSET), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(
        graph.proto(inputs, outputs), opset_imports=opsets, ir_version=IR_VERSION
    )


def python_timer(call: Callable[[], object]) -> Timer:
    timer = timeit.Timer(call)
    return lambda count: timer.timeit(count) / count


def numpy_results(call: Callable[[], Any], operands: Tensors) -> list[Array]:
    result = call()
    arrays = [np.asarray(x) for x in (result if isinstance(result, tuple | list) else [result])]
    for array in arrays:
        is_view = any(np.may_share_memory(array, operand) for operand in operands.values())
        if is_view or not array.flags.c_contiguous:
            raise Failure("NumPy gave a view, which is less work")
    return arrays


def check(case: Case, peer: str, found: Sequence[Array], expected: Sequence[Array]) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        if ours.dtype == theirs.dtype and np.array_equal(ours, theirs):
            continue
        error = relative_error([ours.astype(float)], [theirs.astype(float)])
        if ours.dtype != theirs.dtype or error > (
            case.tolerance or TOLERANCES.get(ours.dtype.name, 0)
        ):
            raise Failure(f"the result differs from {peer}'s by {error:.1e}")


def blank(names: Sequence[str], like: Sequence[Array]) -> Tensors:
    return {name: aligned(np.zeros_like(array)) for name, array in zip(names, like)}


class Contest:
    """The timers of one case, over the same operands."""

    def __init__(self, case: Case, build: Path, scratch: Path) -> None:
        self.case, self.build, self.scratch = case, build, scratch
        random = np.random.default_rng(0)
        named = dict(zip(string.ascii_lowercase, case.operands))
        self.operands = {name: aligned(x.values(random)) for name, x in named.items()}
        self.weights = {name: self.operands[name] for name, x in named.items() if x.is_weight}
        self.inputs = {name: x for name, x in self.operands.items() if name not in self.weights}
        self.timers: dict[str, Timer] = {}
        self.results: dict[str, list[Array]] = {}
        if case.numpy:
            self.enter_numpy(case.numpy)
        if case.onnx:
            self.enter_onnxruntime(case.onnx)
        self.enter_tvmlite()

    def enter_numpy(self, function: Callable[..., Any]) -> None:
        call = partial(function, *self.operands.values())
        self.results["numpy"] = numpy_results(call, self.operands)
        self.timers["numpy"] = python_timer(call)
        self.timers["python"] = python_timer(partial(lambda *_: None, *self.operands.values()))

    def enter_onnxruntime(self, root: Node) -> None:
        path = self.scratch / "case.onnx"
        onnx.save(onnx_model(root, Job(self.inputs, {}, weights=self.weights)), path)
        try:
            outputs = Reference(path).run(self.inputs)
        except (refusals.NotImplemented, refusals.InvalidGraph) as refusal:
            if self.case.numpy and self.case.dtype != "float32":
                return
            raise Failure(str(refusal)) from None
        self.results["onnxruntime"] = list(outputs.values())
        self.onnx_job = Job(self.inputs, blank(list(outputs), list(outputs.values())))
        runtime = OnnxRuntime(Entry("onnxruntime", path, 1, self.build), self.onnx_job)
        self.timers["onnxruntime"] = runtime.prepare(self.onnx_job)

    def enter_tvmlite(self) -> None:
        path = self.scratch / "case.tir"
        path.write_text(relay_program(self.case, self.operands))
        like = next(iter(self.results.values()))
        outputs = blank(string.ascii_lowercase, like)
        self.job = Job(self.inputs, outputs, weights=self.weights)
        runtime = Tvmlite(Entry("tvmlite", path, 1, self.build), self.job)
        self.timers["tvmlite"] = runtime.prepare(self.job)
        self.timers["tvmlite"](1)
        for peer, expected in self.results.items():
            check(self.case, peer, list(outputs.values()), expected)

    def fastest_turns(self, rounds: int) -> dict[str, float]:
        turns = [[take_turn(x, TURN_SECONDS) for x in self.timers.values()] for _ in range(rounds)]
        seconds = dict(zip(self.timers, map(min, zip(*turns))))
        if "numpy" in seconds:
            seconds["numpy"] -= seconds.pop("python")
        return seconds


def measure(case: Case, build: Path, rounds: int) -> dict[str, float]:
    """Each runtime's seconds for a call."""
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        return Contest(case, build, Path(scratch)).fastest_turns(rounds)
