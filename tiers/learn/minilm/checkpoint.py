"""The model's weights and tokenizer: the trained ones, or random ones of the same form."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from tiers.learn.pretrained import Array, Pretrained

NAME = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256


class Checkpoint(Pretrained):
    """Sizes and weights under BERT's names."""

    def pair(self, *names: str) -> tuple[Array, Array]:
        """Return the weight, as inputs x outputs, and the bias of some layers side by side."""
        weight = np.concatenate([self.weights[f"{name}.weight"] for name in names])
        bias = np.concatenate([self.weights[f"{name}.bias"] for name in names])
        return np.ascontiguousarray(weight.T), bias

    def tokenize(self, sentences: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.bool]]:
        """Return token ids, padded to the longest sentence, and which of them are not padding."""
        if isinstance(sentences, str) or not len(sentences):
            raise ValueError(f"pass a list of one or more sentences, not {sentences!r}.")
        # A sentence that is cut short keeps the token that marks its end.
        encoded = [[*tokens[: MAX_TOKENS - 1], end] for *tokens, end in map(self.encode, sentences)]
        lengths = np.array([len(tokens) for tokens in encoded])
        present = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(present.shape, np.intp)
        ids[present] = np.concatenate(encoded)
        return ids, present

    def look_up(self, ids: NDArray[np.intp]) -> Array:
        """Return each token's first vector: one for what it is, plus one for where."""
        word, position, kind = (
            self.weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "position", "token_type")
        )
        vectors: Array = word[ids] + (position[: ids.shape[1]] + kind[0])
        return vectors


def load(folder: str | PathLike[str] | None = None) -> Checkpoint:
    """Load the trained model from `folder`, or else from Hugging Face (91 MB, kept in its cache).

    Raises
    ------
    OSError
        If the files cannot be had, or are damaged. The message says what to do.
    """
    return Checkpoint.read(NAME, folder)


def random_checkpoint(width: int = 384, layers: int = 6, heads: int = 12) -> Checkpoint:
    """Return an untrained model. At the default sizes it does the work of the real one."""
    config = {"vocab_size": 1000, "num_hidden_layers": layers, "num_attention_heads": heads}
    block = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")} | {
        "attention.output.dense": (width, width),
        "attention.output.LayerNorm": (width,),
        "intermediate.dense": (4 * width, width),
        "output.dense": (width, 4 * width),
        "output.LayerNorm": (width,),
    }
    parts = {f"encoder.layer.{i}.{name}": block[name] for i in range(layers) for name in block}
    parts["embeddings.LayerNorm"] = (width,)
    shapes = {f"{name}.weight": shape for name, shape in parts.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in parts.items()}
    for table, rows in {"word": 1000, "position": MAX_TOKENS, "token_type": 2}.items():
        shapes[f"embeddings.{table}_embeddings.weight"] = (rows, width)
    return Checkpoint.random(config, shapes)
