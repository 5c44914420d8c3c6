"""InferenceSession, over a tvmlite module."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tvmlite
from tvmlite.onnxruntime._binding import IOBinding
from tvmlite.onnxruntime._model import Model
from tvmlite.onnxruntime._options import RunOptions, SessionOptions
from tvmlite.onnxruntime._runtime import CPU_PROVIDER, Providers, warn_of_missing
from tvmlite.onnxruntime._status import Fail, InvalidArgument, Status, load_status, run_status
from tvmlite.onnxruntime._types import NodeArg, describe, from_result, to_argument
from tvmlite.onnxruntime._value import OrtValue

_NO_VERSION = 2**63 - 1
_TERMINATED = "Exiting due to terminate flag being set to true."


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model, from a path or from bytes. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **tuning: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        warn_of_missing(providers)
        source = os.fspath(path_or_bytes)
        # Packages read these, although they are private.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._providers = self.get_providers()
        self._provider_options = self.get_provider_options()
        try:
            self._model = Model(source, self._sess_options)
            self._module = self._model.module
            self._read_signature(self._module["main"])
        except Status:
            raise
        except tvmlite.Error as error:
            raise load_status(error, source) from None

    def _read_signature(self, main: tvmlite.Function) -> None:
        inputs = {name: declared for name, declared, is_bound in main.parameters if not is_bound}
        self._parameters = main.default_inputs | inputs
        self._required = [name for name in inputs if not inputs[name].is_optional]
        self._inputs_meta = [describe(*item) for item in inputs.items()]
        self._overridable_initializers = [describe(*item) for item in main.default_inputs.items()]
        # An array of this dtype and rank needs no conversion.
        self._plain_forms = {
            name: (np.dtype(dtype), len(shape))
            for name, (_, dtype, shape, *_) in self._parameters.items()
            if dtype not in (None, "utf8", "bfloat16") and shape is not None
        }
        names = [name or f"output_{i}" for i, name in enumerate(main.result_names)]
        self._has_one_output = len(names) == 1
        types = [main.result] if self._has_one_output else main.result.fields
        keys = list(map(self._module.result_keys.get, names))
        properties = self._module.properties
        sizes = [json.loads(properties.get(f"result.{i}.sizes", "[]")) for i in range(len(names))]
        self._outputs_meta = list(map(describe, names, types, keys, sizes))
        self._positions = {name: position for position, name in enumerate(names)}
        self._converted_outputs = [
            (position, keys[position])
            for position, output in enumerate(self._outputs_meta)
            if "string" in output.type or "map" in output.type
        ]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs of those names, or all of them."""
        forms, module = self._plain_forms, self._module
        for name, value in input_feed.items():
            if type(value) is not np.ndarray or (value.dtype, value.ndim) != forms.get(name):
                input_feed = self._arguments(input_feed)
                module = self._model.module_for(input_feed)
                break
        try:
            if run_options is None:
                returned = module(**input_feed)
            elif run_options.terminate:
                raise Fail(_TERMINATED)
            else:
                returned = module._call_until(run_options._stop, **input_feed)
        except tvmlite.Error as error:
            self._check_required(input_feed)
            is_terminated = run_options and run_options.terminate
            raise (Fail(_TERMINATED) if is_terminated else run_status(error)) from None
        results = [returned] if self._has_one_output else [*returned]
        for position, keys in self._converted_outputs:
            results[position] = from_result(results[position], keys)
        return self._choose(results, output_names) if output_names else results

    def _check_required(self, feed: Mapping[str, Any]) -> None:
        if missing := [name for name in self._required if name not in feed]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            ) from None

    def _arguments(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        self._check_required(feed)
        arguments = {}
        for name, value in feed.items():
            if value is None and name not in self._required:
                continue
            if name not in self._parameters:
                raise InvalidArgument(f"Invalid input name: {name}")
            arguments[name] = to_argument(value, name, self._parameters[name])
        return arguments

    def _choose(self, results: list[Any], names: Sequence[str]) -> list[Any]:
        if isinstance(names, str):
            raise TypeError(f"expected a list of output names, but found {names!r}")
        try:
            return [results[self._positions[name]] for name in names]
        except KeyError as error:
            raise InvalidArgument(f"Invalid output name:{error.args[0]}") from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self.run(output_names, input_dict_ort_values, run_options)
        outputs = self._outputs_meta
        chosen = self._choose(outputs, output_names) if output_names else outputs
        return [OrtValue(result, output.type) for result, output in zip(results, chosen)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread. No error is ""."""
        self._check_required(input_feed)
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        properties = self._module.properties
        texts = "producer_name", "graph_name", "graph_description", "domain", "description"
        return ModelMetadata(
            **{key: properties.get(key, "") for key in texts},
            version=int(properties.get("version", _NO_VERSION)),
            custom_metadata_map=self._module.metadata,
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        warn_of_missing(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """The profile's path, which is empty when profiling is off."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0
