"""ONNX's own test runner, with the cases that the `onnx` package holds: `.ci/run backend`."""

import warnings

import pytest

onnx_tests = pytest.importorskip("onnx.backend.test")
backend = pytest.importorskip("tvmlite.backend")

# A case that passes although it is listed here fails the run.
FAILING = {
    "tvmlite has no floats of 8 bits or fewer": r"(?i)e[2-8]m[0-3]",
    "nor integers of 2 or 4 bits as inputs or outputs": r"(cast|quantizelinear).*(?i:int[24])_",
    "it does not train": r"_(adagrad|adam|(nesterov_)?momentum)_"
    r"|training_dropout_(default_)?(mask_)?cpu",
    "it lacks these operators": r"_(image_decoder|regex_full_match)_"
    r"|flexattention(?!.*expanded)",
    "the case expects each step to be rounded to float16": r"attention_4d_causal_fp16_expanded",
    "the case expects 2e-7 where the exact result is 0": r"dft_inverse(_opset19)?_cpu",
    "the expansion takes the logarithm of a sum that rounds to 1": (
        r"logsoftmax_small_log_probability_float(32|64).*expanded(_ver18)?_cpu"
    ),
    "the runner cannot compare a sequence that holds a scalar": r"loop16_seq_none",
}

with warnings.catch_warnings(action="ignore"):  # some cases overflow on purpose
    runner = onnx_tests.BackendTest(backend, __name__)
runner.exclude("bernoulli")  # expects the numbers that NumPy drew
for pattern in FAILING.values():
    runner.xfail(pattern)

for case in runner.test_cases.values():
    for name in [name for name in vars(case) if name.endswith("_cuda")]:
        delattr(case, name)
    globals()[case.__name__] = case
del case
