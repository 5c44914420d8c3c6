"""What is refused is named in the model's own terms, with a remedy."""

import io
import zipfile

import numpy as np
import pytest
from command import EXIT_REFUSED, tvmlite
from onnx_model import attempt_model, check_node_fails, field, graph, model, node, values_like


@pytest.mark.parametrize(
    "op_type, domain, opset, remedy",
    [
        ("Adam", "ai.onnx.preview.training", 21, "export the model for inference"),
        ("RegexFullMatch", "", 21, "tokenise outside the model"),
        ("ImageDecoder", "", 21, "take the pixels"),
        ("Conv", "com.microsoft.nchwc", 21, "ORT_ENABLE_EXTENDED"),
        ("BeamSearch", "com.microsoft", 21, "export the decoder alone"),
        ("Add", "", 6, "onnx.version_converter"),
    ],
)
def test_an_operator_has_a_remedy(op_type, domain, opset, remedy):
    done, _ = attempt_model(model(graph([node(op_type, [], "y", domain=domain)], [], "y"), opset))
    assert done.returncode == EXIT_REFUSED
    assert op_type in done.stderr.splitlines()[0] and remedy in done.stderr


@pytest.mark.parametrize("number, mentions", [(14, "imaginary parts"), (17, "in float16")])
def test_an_element_type_has_a_remedy(number, mentions):
    described = field(1, "x") + field(2, field(1, field(1, number) + field(2, b"")))
    done, _ = attempt_model(model(graph([], [described], "x")))
    assert done.returncode == EXIT_REFUSED and mentions in done.stderr


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "op_type, internal, second",
    [("Reshape", "reshape", np.int64([4, 4])), ("MatMul", "matmul", np.float32([1, 2]))],
)
def test_an_error_speaks_of_the_node(op_type, internal, second, dynamic):
    inputs = dict(x=np.zeros((2, 3), "float32"))
    nodes = [node(op_type, "x second", "y")]
    content = model(graph(nodes, values_like(inputs, dynamic), "y", dict(second=second)))
    done, _ = attempt_model(content, inputs)
    assert done.stderr.startswith(f"error: {op_type} expected")
    assert f" {internal}" not in done.stderr and f".{internal}" not in done.stderr
    assert "with Tensor[(2, 3), float32]" in done.stderr


def test_a_bad_attribute_is_refused_in_the_nodes_name():
    x = np.zeros((1, 4, 1, 1), "float32")
    check_node_fails("DepthToSpace", [x], "error: DepthToSpace expected the attribute", blocksize=0)


def pytorch_archive():
    entry = zipfile.ZipInfo("archive/data.pkl")
    entry.extra = b"FB\x02\0ZZ"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(entry, b"\x80\x02}.")
    return content.getvalue()


@pytest.mark.parametrize("name", ["model.bin", "model.onnx"])
@pytest.mark.parametrize(
    "content, mentions",
    [
        (b"GGUF\3\0\0\0" + bytes(16), "is a GGUF file"),
        (pytorch_archive(), "torch.onnx.export"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "is a PyTorch file"),
        (b"\x1c\0\0\0TFL3" + bytes(16), "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM" + bytes(16), ".ort format"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "is a .safetensors file"),
    ],
    ids=["gguf", "pytorch", "old pytorch", "tflite", "ort", "safetensors"],
)
def test_a_model_in_another_format_is_told_what_it_is(tmp_path, name, content, mentions):
    (tmp_path / name).write_bytes(content)
    done = tvmlite("check", tmp_path / name)
    assert done.returncode == EXIT_REFUSED and mentions in done.stderr


def test_relay_text_with_its_old_first_line(tmp_path):
    (tmp_path / "old.tir").write_text("v0.0.4\ndef @main() { 40 + 2 }\n")
    assert tvmlite("run", tmp_path / "old.tir").stdout.strip() == "42"
