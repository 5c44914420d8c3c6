"""Ways in and out: the command, the REPL, foreign calls and the Python package."""

import ctypes
import importlib.util
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from bench.features.contest import Feature, Host, timed
from bench.features.programs import session
from bench.runtimes.interface import Failure, Timer
from bench.runtimes.native import create
from bench.tensors import Array, save_tensors
from bench.workloads.graph import Graph

TIMED_LINES = 200

CALLER = """
extern def @abs(%x: int32) -> int32;
def @count(%n: int32) -> int32 {{ if (%n == 0) {{ 0 }} else {{ @count(@abs(%n) - 1) }} }}
def @main() {{ @count({}) }}
"""


def command(flag: str, host: Host, size: int) -> list[Timer]:
    names = [f"w{i}" for i in range(size)]
    parameters = ", ".join(f"%{name}: Tensor[(4), float32]" for name in names)
    program = host.write("wide.tir", f"def @main({parameters}) {{ %w0 + %{names[-1]} }}")
    save_tensors(host.folder / "wide.npz", {name: np.ones(4, np.float32) for name in names})
    words = f"{host.build}/tvmlite", "run", f"{program}", flag, f"{host.folder}/wide.npz"
    return [timed(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))]


def repl_line(host: Host, size: int) -> list[Timer]:
    """Lines define variables and functions by turns, and each uses the one before."""
    lines = (
        f"def @f{i}(%x: int32) {{ %x + 1 }}\nlet %x{i + 1} = @f{i}(%x{i});\n"
        for i in range(size // 2)
    )
    pipe = subprocess.PIPE
    repl = subprocess.Popen([host.build / "tvmlite"], stdin=pipe, stdout=pipe, text=True)

    def ask(text: str, answers: int) -> None:
        assert repl.stdin and repl.stdout
        print(text, file=repl.stdin, end="", flush=True)
        if {repl.stdout.readline() for _ in range(answers)} != {f"{size // 2 + 1} : int32\n"}:
            raise Failure("the REPL gave a wrong result")

    question = f"@f0(%x{size // 2})\n"
    ask(f"let %x0 = 0;\n{''.join(lines)}{question}", 1)
    # Sent together, so that waking each process is not what is timed.
    batch = timed(lambda: ask(question * TIMED_LINES, TIMED_LINES))
    return [lambda count: batch(1 + count // TIMED_LINES) / TIMED_LINES]


def foreign_calls(host: Host, size: int) -> list[Timer]:
    absolute = ctypes.CDLL(None).abs
    module = host.load(host.write("caller.tir", CALLER.format(size)))
    host.api.tl_link_c(host.vm, module, b"abs", None, absolute)
    main = create(host.api.tl_function_find, host.vm, module, b"main")

    def ours() -> None:
        host.api.unchecked.tl_value_release(create(host.api.tl_call, host.vm, main, None, 0))

    def theirs() -> None:
        left = size
        while left:
            left = absolute(left) - 1

    return [timed(ours), timed(theirs)]


def sum_model(host: Host, size: int) -> tuple[Path, dict[str, Array]]:
    if not importlib.util.find_spec("tvmlite"):
        raise Failure("the Python package is not installed: run `pip install .`")
    graph = Graph()
    graph.op("Sum", *(graph.input(4) for _ in range(size)))
    graph.save(host.folder / "sum.onnx")
    return host.folder / "sum.onnx", graph.inputs


def python_call(host: Host, size: int) -> list[Timer]:
    model, inputs = sum_model(host, size)
    ours = importlib.import_module("tvmlite").load(model, threads=1)
    theirs = session(model)
    arrays = list(inputs.values())
    return [timed(lambda: ours(*arrays)), timed(lambda: theirs.run(None, inputs))]


def session_run(host: Host, size: int) -> list[Timer]:
    model, inputs = sum_model(host, size)
    stand_in = importlib.import_module("tvmlite.onnxruntime")
    options = stand_in.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = stand_in.InferenceSession(model, options), session(model)
    return [timed(partial(each.run, None, inputs)) for each in sessions]


FEATURES = [
    Feature("Run the command with {} inputs", 1000, partial(command, "-i")),
    Feature("Run the command with {} weights", 1000, partial(command, "-w")),
    Feature("A REPL line after {} others", 1000, repl_line),
    Feature("A loop of {} foreign calls", 10_000, foreign_calls, "ctypes"),
    Feature("A Python call with {} arrays", 2, python_call, "onnxruntime"),
    Feature("InferenceSession.run with {} arrays", 2, session_run, "onnxruntime"),
]
