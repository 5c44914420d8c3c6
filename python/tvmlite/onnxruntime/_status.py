"""ONNX Runtime's exceptions, and which of them each of tvmlite's errors is."""

import os
import re

import tvmlite


class Status(tvmlite.Error):
    """The message starts as ONNX Runtime's do, and goes on with tvmlite's."""

    code: str

    def __str__(self) -> str:
        return f"[ONNXRuntimeError] : {self.code} : {super().__str__()}"


class Fail(Status):
    code = "1 : FAIL"


class InvalidArgument(Status):
    code = "2 : INVALID_ARGUMENT"


class NoSuchFile(Status):
    code = "3 : NO_SUCHFILE"


class NoModel(Status):
    code = "4 : NO_MODEL"


class EngineError(Status):
    code = "5 : ENGINE_ERROR"


class RuntimeException(Status):
    code = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(Status):
    code = "7 : INVALID_PROTOBUF"


class ModelLoaded(Status):
    code = "8 : MODEL_LOADED"


class NotImplemented(Status):
    code = "9 : NOT_IMPLEMENTED"


class InvalidGraph(Status):
    code = "10 : INVALID_GRAPH"


class EPFail(Status):
    code = "11 : EP_FAIL"


def unsupported(what: str) -> Status:
    return NotImplemented(f"tvmlite does not support {what}")


def load_status(error: tvmlite.Error, source: str | bytes) -> Status:
    if isinstance(source, str) and not os.path.exists(source):
        return NoSuchFile(str(error))
    if not isinstance(error, tvmlite.ProgramError):
        return Fail(str(error))
    # The file "is damaged" or "is a GGUF file"; or it was read as Relay text, which has lines.
    name = re.escape(source) if isinstance(source, str) else "<bytes>"
    is_no_model = re.search(rf"^{name} is |--> {name}:\d+:\d+\n", str(error))
    return (InvalidProtobuf if is_no_model else InvalidGraph)(str(error))


def run_status(error: tvmlite.Error) -> Status:
    is_bad_index = re.match(r".*index -?\d+ is outside", str(error))
    is_invalid = isinstance(error, tvmlite.InputError) or is_bad_index
    return (InvalidArgument if is_invalid else Fail)(str(error))
