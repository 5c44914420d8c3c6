"""Long programs: assembling, loading and planning them, and importing ONNX."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import onnxruntime

from bench.features.contest import Feature, Host, timed
from bench.runtimes.interface import Timer
from bench.workloads.graph import Graph

VECTOR = "Tensor[(8), float32]"


def chain(steps: Iterable[str], functions: Iterable[str] = ()) -> str:
    """Each step makes a new %x."""
    body = "".join(f"  let %x = {step};\n" for step in steps)
    return f"{''.join(functions)}def @main(%x: {VECTOR}, %c: bool) {{\n{body}  %x\n}}\n"


SHAPES: dict[str, Callable[[range], str]] = {
    "operators": lambda each: chain(f"%x * {i}.5f" if i % 2 else "tanh(%x)" for i in each),
    "branches": lambda each: chain(f"if (%c) {{ %x + {i}.5f }} else {{ -%x }}" for i in each),
    "closures": lambda each: chain(f"(fn (%y: {VECTOR}) {{ %x * %y + {i}.5f }})(%x)" for i in each),
    "functions": lambda each: chain(
        (f"@f{i}(%x)" for i in each), (f"def @f{i}(%x: {VECTOR}) {{ %x + {i}.5f }}\n" for i in each)
    ),
}


def loading(host: Host, program: Path, plans: bool = False) -> Timer:
    def load() -> None:
        module = host.load(program)
        if plans:
            host.api.tl_plan(host.vm, module)
        host.release(module)

    return timed(load)


def assemble(shape: str, host: Host, size: int) -> list[Timer]:
    return [loading(host, host.write("long.tir", SHAPES[shape](range(size))))]


def load_bytecode(shape: str, plans: bool, host: Host, size: int) -> list[Timer]:
    module = host.load(host.write("long.tir", SHAPES[shape](range(size))))
    host.api.tl_module_save(host.vm, module, bytes(host.folder / "long.tbc"))
    host.release(module)
    return [loading(host, host.folder / "long.tbc", plans)]


def session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def import_layers(width: int, host: Host, size: int) -> list[Timer]:
    graph = Graph()
    x = graph.input(1, width)
    for _ in range(size):
        product = graph.op("MatMul", x, graph.weight(width, width))
        x = graph.op("Relu", graph.op("Add", product, graph.weight(width)))
    model = host.folder / "layers.onnx"
    graph.save(model)
    return [loading(host, model, plans=True), timed(lambda: session(model))]


FEATURES = [
    *(Feature(f"Assemble {{}} {shape}", 10_000, partial(assemble, shape)) for shape in SHAPES),
    *(
        Feature(f"{verb} a .tbc of {{}} {shape}", 10_000, partial(load_bytecode, shape, plans))
        for verb, plans in [("Verify", False), ("Verify and plan", True)]
        for shape in ["operators", "branches"]
    ),
    Feature("Import and plan {} tiny ONNX layers", 200, partial(import_layers, 8), "onnxruntime"),
    Feature("Import and plan {} layers of 4 MB", 2, partial(import_layers, 1024), "onnxruntime"),
]
