"""What the formats are compared by: how well a model predicts a text, and where its time goes."""

from collections.abc import Sequence
from pydoc_data.topics import topics
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from tiers.learn.minilm.model import softmax
from tiers.learn.pretrained import Array
from tiers.learn.smollm.formats import Linear
from tiers.learn.smollm.model import Cache, SmolLM


class Score(NamedTuple):
    """For each token after the first: the probability that it was given, and the first choice."""

    probabilities: Array
    choices: NDArray[np.intp]

    @property
    def perplexity(self) -> float:
        """One over the geometric mean of the probabilities. A perfect prediction has 1."""
        return float(np.exp(-np.log(self.probabilities).mean()))


def score(model: SmolLM, tokens: Sequence[int]) -> Score:
    """Have the model predict each of `tokens` from those before it."""
    probabilities = softmax(model.logits(tokens[:-1], Cache(model.sizes, len(tokens))))
    given = probabilities[np.arange(len(tokens) - 1), tokens[1:]]
    return Score(given, probabilities.argmax(axis=1))


def sample_text() -> str:
    """Return some 5,000 tokens of prose, without its line breaks.

    It is from the Python Language Reference (Python Software Foundation, PSF License), which comes
    with Python for ``help()``. So it differs a little between versions of Python.
    """
    chapters = (topics[name] for name in ("objects", "execmodel", "comparisons"))
    return " ".join(word for chapter in chapters for word in chapter.split() if word.strip("*=-"))


def read_singly(model: SmolLM, tokens: Sequence[int]) -> Array:
    """Do the work of decoding, on given tokens. Return the logits after the last."""
    cache = Cache(model.sizes, len(tokens))
    for token in tokens:
        logits: Array = model.logits([token], cache)[0]
    return logits


def seconds_between_products(model: SmolLM, tokens: Sequence[int]) -> float:
    """Return the time that `read_singly` spends outside the products with weights."""
    multiply, inside = Linear.__call__, 0.0

    def timed(*args: Any, **options: Any) -> Array:
        nonlocal inside
        start = perf_counter()
        result = multiply(*args, **options)
        inside += perf_counter() - start
        return result

    with patch.object(Linear, "__call__", timed):
        start = perf_counter()
        read_singly(model, tokens)
        return perf_counter() - start - inside
