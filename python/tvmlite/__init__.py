"""tvmlite runs tensor programs: Relay text, its own bytecode, and ONNX models.

>>> double = tvmlite.compile("def @main(%x: Tensor[(?), float32]) { %x + %x }")
>>> double([1, 2])
array([2., 4.], dtype=float32)
"""

from tvmlite._errors import (
    ArgumentTypeError,
    Error,
    Frame,
    InputError,
    LimitError,
    OutOfMemoryError,
    ProgramError,
    RunError,
    UsageError,
)
from tvmlite._loading import Settings, compile, load
from tvmlite._module import Function, Module, Parameter, Type
from tvmlite._native import version as __version__
from tvmlite._results import Results
from tvmlite._state import State, Stateful
from tvmlite._values import Data

__all__ = [
    "ArgumentTypeError",
    "Data",
    "Error",
    "Frame",
    "Function",
    "InputError",
    "LimitError",
    "Module",
    "OutOfMemoryError",
    "Parameter",
    "ProgramError",
    "Results",
    "RunError",
    "Settings",
    "State",
    "Stateful",
    "Type",
    "UsageError",
    "__version__",
    "compile",
    "load",
]

# Tracebacks and pickles use the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
