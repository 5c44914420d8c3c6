"""Standing in for the `onnxruntime` package, each time in a new interpreter."""

import subprocess
import sys

import pytest

INSTALL = "import tvmlite.onnxruntime as ours; ours.install()\n"
CHILDREN = """
import multiprocessing, subprocess, sys

def runtime():
    import onnxruntime.capi
    return onnxruntime.__name__

if __name__ == "__main__":
    import neighbour
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(runtime(), pool.apply(runtime), *sys.argv[1:], flush=True)
    subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"])
    sys.exit(7)
"""


def python(*words, cwd=None):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, timeout=60, cwd=cwd
    )


def test_imports_and_checks_find_the_stand_in():
    checks = """
import importlib.metadata, importlib.util, onnxruntime
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert onnxruntime is ours and importlib.util.find_spec("onnxruntime")
assert InvalidArgument is ours.capi.onnxruntime_pybind11_state.InvalidArgument
assert _pybind_state.get_available_providers() == ["CPUExecutionProvider"]
assert importlib.util.find_spec("onnxruntime.training") is None
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
assert not list(importlib.metadata.distributions(name="onnxruntime-gpu"))
"""
    done = python("-c", INSTALL + INSTALL + checks)
    assert (done.returncode, done.stderr) == (0, "")


def test_installing_too_late_is_pointed_out(tmp_path):
    (tmp_path / "onnxruntime.py").touch()
    late = f"import onnxruntime\n{INSTALL}import onnxruntime; print(onnxruntime is ours)"
    done = python("-c", late, cwd=tmp_path)
    assert done.stdout == "True\n" and "imported before install()" in done.stderr


@pytest.mark.parametrize("folder, words", [(".", ["app/main.py"]), ("app", ["-m", "main"])])
def test_a_script_and_its_children_get_the_stand_in(tmp_path, folder, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.py").write_text(CHILDREN)
    (tmp_path / "app/neighbour.py").touch()
    done = python("-m", "tvmlite.onnxruntime", *words, "-h", "--", "-m", cwd=tmp_path / folder)
    ours = "tvmlite.onnxruntime"
    assert (done.returncode, done.stdout) == (7, f"{ours} {ours} -h -- -m\n{ours}\n"), done.stderr
