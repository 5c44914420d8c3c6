"""ONNX's own test runner, with the cases that the `onnx` package holds: `.ci/run backend`."""

import warnings

import onnx.backend.test
import tvmlite.backend

with warnings.catch_warnings(action="ignore"):
    runner = onnx.backend.test.BackendTest(tvmlite.backend, __name__)
globals().update(runner.test_cases)
