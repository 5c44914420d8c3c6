"""Quantises float models with ONNX Runtime's own tools."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import (
    DefaultWeightOnlyQuantConfig,
    MatMulNBitsQuantizer,
)
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.optimizer import optimize_model

from bench.models import catalog
from bench.tensors import load_tensors

BLOCK_SIZE = 32
# The first with 4-bit tensors.
INT4_OPSET = 21


def static(
    source: Path, target: Path, form: str, activations: str, per_channel: bool = True
) -> None:
    prepared = target.with_name("prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    inputs = map(load_tensors, catalog.input_files(source.parent, catalog.CALIBRATION))
    quantization.quantize_static(
        prepared,
        target,
        SimpleNamespace(get_next=lambda: next(inputs, None)),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        # A few outliers would otherwise take most of each range.
        calibrate_method=quantization.CalibrationMethod.Percentile,
    )


def dynamic(source: Path, target: Path, per_channel: bool = False, fused: bool = False) -> None:
    if fused:
        optimised = optimize_model(str(source), "bert", opt_level=0)
        source = target.with_name("fused.onnx")
        optimised.save_model_to_file(str(source))
    # Shape inference cannot see through the fused operators.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, per_channel=per_channel, extra_options=options)


def quantise_weights(model: onnx.ModelProto, operator: str, **options: Any) -> None:
    config = DefaultWeightOnlyQuantConfig(BLOCK_SIZE, op_types_to_quantize=(operator,), **options)
    MatMulNBitsQuantizer(model, algo_config=config).process()


def blocks(source: Path, target: Path, embedding: bool = False, **options: Any) -> None:
    """The options are for the products. An embedding can only have 4 bits."""
    model = onnx.load(source)
    if embedding:
        model = onnx.version_converter.convert_version(model, INT4_OPSET)
        quantise_weights(model, "Gather")
    # The quantiser passes over Gemm, which is what GPT-2's layers export as.
    ONNXModel(model).replace_gemm_with_matmul()
    quantise_weights(model, "MatMul", **options)
    ONNXModel(model).save_model_to_file(str(target))


METHODS: dict[str, Callable[..., None]] = {"static": static, "dynamic": dynamic, "blocks": blocks}


def quantise(name: str, models: Path) -> None:
    recipe = catalog.QUANTISED[name]
    source = catalog.float_file(models, recipe.original)
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "quantised.onnx")
        METHODS[recipe.method](source, target, **recipe.options)
        shutil.move(target, models / name / target.name)
    for sample in catalog.input_files(source.parent):
        shutil.copy(sample, models / name)
    print(f"ok     {name}/{target.name}", flush=True)
