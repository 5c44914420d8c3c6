"""ONNX Runtime's answer to a model's inputs, and whether another answer agrees with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.tensors import Array, Tensors, relative_error, rms_error

# Of each output's largest element.
TOLERANCE = 1e-4
# Quantised runs round differently at every layer, so each has noise of its own, of a similar size.
NOISE_MARGIN = 1.5
# The margin's own limit, without which a very noisy model would pass with any result.
MOST_EXTRA_NOISE = 0.1
# The RMS error that `--quantize int8` may add to a float model.
QUANTIZE_TOLERANCE = 0.1


@dataclass
class Expectation:
    outputs: Tensors
    tolerance: float

    def judge(self, found: Sequence[Array]) -> tuple[bool, str]:
        """Whether the results agree, and a few words on how well."""
        error = relative_error(found, list(self.outputs.values()))
        if error > self.tolerance:
            return False, f"error {error:.1e}, over {self.tolerance:.1e}"
        logits = self.outputs.get("logits")
        if logits is not None and not np.array_equal(found[0].argmax(-1), logits.argmax(-1)):
            return False, f"error {error:.1e}, but another top class or token"
        return True, f"error {error:.1e}"


class Approximation(Expectation):
    """A float model's outputs, which a quantised run only comes near."""

    def judge(self, found: Sequence[Array]) -> tuple[bool, str]:
        error = rms_error(found, self.outputs)
        return error <= self.tolerance, f"RMS error {error:.3g}, of {self.tolerance:.3g} allowed"


class Reference:
    def __init__(self, model: Path, unquantised: Path | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Otherwise int8 sums can saturate on x86 processors without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(model, options)
        self.unquantised = Reference(unquantised) if unquantised else None

    def run(self, inputs: Tensors) -> Tensors:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, inputs)))

    def expect(self, inputs: Tensors, tolerance: float) -> Expectation:
        """A quantised model must instead be about as near to its original as ONNX Runtime is."""
        outputs = self.run(inputs)
        if self.unquantised is None:
            return Expectation(outputs, tolerance)
        exact = self.unquantised.run(inputs)
        noise = rms_error(list(outputs.values()), exact)
        return Approximation(exact, min(NOISE_MARGIN * noise, noise + MOST_EXTRA_NOISE))

    def dimensions(self, inputs: Tensors) -> dict[str, int]:
        return {
            name: size
            for declared in self.session.get_inputs()
            for name, size in zip(declared.shape, inputs[declared.name].shape)
            # Paddle names every unknown size "?", equal or not.
            if isinstance(name, str) and name != "?"
        }
