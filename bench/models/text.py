"""Sample text, as tokens."""

import numpy as np
from tokenizers import Tokenizer

from bench.tensors import Array

PASSAGE = (
    "The lighthouse keeper climbed the stairs every evening to wind the clock and trim the lamp. "
    "From the gallery she could see the fishing boats come home, and she wrote their names in a "
    "book. In winter the storms broke over the rocks, and nobody came to the island for weeks. "
)
TEXTS = [
    PASSAGE.strip(),
    "Heat the oil in a wide pan, add the onions, and stir until they are soft but not brown.",
    "The central bank left interest rates unchanged on Thursday, saying that inflation had slowed.",
    "Could you tell me which train goes to the airport, and how long the journey takes?",
    "A prime number has exactly two divisors, so 2, 3, 5 and 7 are prime, while 9 is not.",
    "I wanted to like this film, but the plot made no sense and the ending came an hour too late.",
    "Plants use the energy of sunlight to turn water and carbon dioxide into sugar and oxygen.",
    "The tenant shall pay the rent on the first day of each month, and keep the house in repair.",
    "If the program crashes on start-up, check that the configuration file exists and can be read.",
    "With two minutes left the visitors scored from a corner, and the home crowd fell silent.",
    "Rome began as a small town on the Tiber, and came to rule every shore of the Mediterranean.",
    "Thanks for your message! I am away until Monday, and will answer as soon as I get back.",
]


def encode(repository: str, texts: list[str]) -> list[Array]:
    """Each text as a batch of one."""
    tokenizer = Tokenizer.from_pretrained(repository)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return [np.array([tokenizer.encode(text).ids], np.int64) for text in texts]


def long_text(repository: str) -> Array:
    """All the texts, as paragraphs of one."""
    return encode(repository, ["\n".join(TEXTS)])[0]


def tokens(repository: str, batch: int, length: int) -> Array:
    """Rows of consecutive tokens, each from another part of the passage."""
    return np.resize(encode(repository, [PASSAGE])[0], (batch, length))


def padded_mask(batch: int, length: int) -> Array:
    """An attention mask in which each row is two tokens shorter than the one before."""
    lengths = length - 2 * np.arange(batch)
    return (np.arange(length) < lengths[:, None]).astype(np.int64)
