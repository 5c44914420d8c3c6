"""The chat example, on a tiny seeded decoder, with stand-ins for Hugging Face's packages."""

import io
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from command import ROOT
from onnx_model import graph, model, node, value

# Each character is a token, and the first ends a turn.
ALPHABET = "$^\n ?" + "".join(map(chr, range(ord("A"), ord("Z") + 1))) + "aeinrstuwhyo"
WIDTH, LIMIT = 8, 30
# With this seed the answers are varied, and some end before the limit.
RANDOM = np.random.default_rng(211)
SHAPES = dict(words=(len(ALPHABET), WIDTH), places=(300, WIDTH), head=(WIDTH, len(ALPHABET)))
WEIGHTS = {name: RANDOM.normal(size=shape).astype("float32") for name, shape in SHAPES.items()}


def encode(text):
    return list(map(ALPHABET.index, text.replace("<|im_end|>", "$").replace("<|im_start|>", "^")))


def decoder(takes_positions):
    """One head of attention. Only the last token's logits are right, since there is no mask."""
    cache = [1, 1, "past", WIDTH]
    inputs = [value("input_ids", "int64", [1, "new"]), value("attention_mask", "int64", [1, "all"])]
    inputs += [value("position_ids", "int64", [1, "new"])] * takes_positions
    inputs += [value(f"past_key_values.0.{part}", "float32", cache) for part in ("key", "value")]
    place = ("Gather", "places position_ids") if takes_positions else ("Neg", "word")
    nodes = [
        node("Gather", "words input_ids", "word"),
        node(*place, "place"),
        node("Unsqueeze", "word one", "query"),
        node("Unsqueeze", "place one", "key"),
        node("Concat", "past_key_values.0.key key", "present.0.key", axis=2),
        node("Concat", "past_key_values.0.value query", "present.0.value", axis=2),
        node("Transpose", "present.0.key", "keys", perm=[0, 1, 3, 2]),
        node("MatMul", "query keys", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares present.0.value", "mixed"),
        node("Squeeze", "mixed one", "state"),
        node("MatMul", "state head", "logits"),
    ]
    outputs = "logits present.0.key present.0.value"
    return model(graph(nodes, inputs, outputs, WEIGHTS | {"one": np.int64([1])}))


def expected_answers(questions, takes_positions):
    """Greedy, from the whole conversation each time."""
    said = ""
    for question in questions:
        said += f"^user\n{question}$\n^assistant\n"
        answer = ""
        while len(answer) < LIMIT:
            words = WEIGHTS["words"][encode(said + answer)]
            keys = WEIGHTS["places"][: len(words)] if takes_positions else -words
            token = ALPHABET[(np.exp(keys @ words[-1]) @ words @ WEIGHTS["head"]).argmax()]
            if token == "$":
                break
            answer += token
        said += f"{answer}$\n"
        yield answer


@pytest.fixture
def example(tmp_path, monkeypatch):
    tokenizer = SimpleNamespace(
        encode=lambda text: SimpleNamespace(ids=encode(text)),
        token_to_id=lambda text: encode(text)[0],
    )
    stream = SimpleNamespace(step=lambda _, token: ALPHABET[token])
    packages = {
        "huggingface_hub": dict(
            snapshot_download=lambda *_, **__: tmp_path, cached_assets_path=None
        ),
        "tokenizers": dict(Tokenizer=SimpleNamespace(from_file=lambda _: tokenizer)),
        "tokenizers.decoders": dict(DecodeStream=lambda: stream),
    }
    for name, members in packages.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**members))
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples/generate_text.py")))


@pytest.fixture
def chat(example, tmp_path, monkeypatch, capsys):
    def run(*words, takes_positions=True):
        (tmp_path / "tiny.onnx").write_bytes(decoder(takes_positions))
        monkeypatch.setattr(sys, "argv", ["", "--file=tiny.onnx", f"--max-tokens={LIMIT}", *words])
        example.main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("takes_positions", [True, False])
def test_each_answer_follows_from_the_whole_conversation(chat, takes_positions):
    questions = ["who is there?", "why?", "Is it true?"]
    printed = chat("--temperature=0", *questions, takes_positions=takes_positions)
    assert printed == "".join(f"{x}\n" for x in expected_answers(questions, takes_positions))


def test_typed_questions_go_to_a_model_in_a_folder(chat, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("who?\nwhy?\n"))
    printed = chat("--temperature=0", f"--model={tmp_path}")
    assert printed == "".join(f"{x}\n" for x in expected_answers(["who?", "why?"], True))


def test_a_seed_repeats_a_sampled_answer(chat):
    first, again, other = (chat("--temperature=5", f"--seed={n}", "why?") for n in (1, 1, 2))
    assert first == again != other


def test_tokens_are_drawn_from_the_softmax(example):
    logits = np.full(100, -50, "float32")
    logits[[7, 20, 99]] = 0.5 * np.log([0.6, 0.3, 0.1])
    random = np.random.default_rng(0)
    counts = np.bincount([example.sample(logits, 0.5, random) for _ in range(3000)])
    np.testing.assert_allclose(counts[[7, 20, 99]] / 3000, [0.6, 0.3, 0.1], atol=0.03)
