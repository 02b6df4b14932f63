"""The forward pass: a BERT encoder, whose outputs are averaged over the sentence."""

from collections.abc import Sequence

import numpy as np

from tiers.learn.minilm.checkpoint import Checkpoint
from tiers.learn.minilm.layers import Plain, Prepacked
from tiers.learn.pretrained import Array


class MiniLM:
    """The model, with every product done by the class `linear`.

    Examples
    --------
    >>> from tiers.learn.minilm import MiniLM, random_checkpoint
    >>> model = MiniLM(random_checkpoint(width=24, layers=1))
    >>> model.embed(["a short sentence", "another"]).shape
    (2, 24)
    """

    def __init__(self, checkpoint: Checkpoint, linear: type[Plain] = Prepacked) -> None:
        self.checkpoint = checkpoint
        layers = range(checkpoint.config["num_hidden_layers"])
        self.blocks = [Block(checkpoint, i, linear) for i in layers]
        self.norm = checkpoint.pair("embeddings.LayerNorm")

    def embed(self, sentences: Sequence[str]) -> Array:
        """Return a unit vector for each sentence. Similar sentences get similar vectors."""
        ids, present = self.checkpoint.tokenize(sentences)  # Both are sentences x tokens.
        batch, tokens = ids.shape
        # One row a token, for all sentences at once: this is the m of every linear layer.
        x = layer_norm(self.checkpoint.look_up(ids).reshape(batch * tokens, -1), *self.norm)
        padding = np.where(present, 0, -np.inf).astype(np.float32)[:, None, None, :]
        for block in self.blocks:
            x = block(x, padding)
        total: Array = x.reshape(batch, tokens, -1).sum(axis=1, where=present[..., None])
        total /= np.linalg.norm(total, axis=1, keepdims=True)
        return total


class Block:
    """One layer of the encoder: four products with weights, and two without."""

    def __init__(self, checkpoint: Checkpoint, index: int, linear: type[Plain]) -> None:
        def pair(*names: str) -> tuple[Array, Array]:
            return checkpoint.pair(*(f"encoder.layer.{index}.{name}" for name in names))

        # Queries, keys and values come from the same x, so three products are one wider one.
        self.qkv = linear(*pair(*(f"attention.self.{x}" for x in ("query", "key", "value"))))
        self.mix = linear(*pair("attention.output.dense"))
        self.up, self.down = linear(*pair("intermediate.dense")), linear(*pair("output.dense"))
        self.norms = pair("attention.output.LayerNorm"), pair("output.LayerNorm")
        self.heads, self.product = checkpoint.config["num_attention_heads"], linear.product

    def __call__(self, x: Array, padding: Array) -> Array:
        attended = self.attend(self.qkv(x), padding)
        x = layer_norm(self.mix(attended, residual=x), *self.norms[0])
        wide = self.up(x, activation="gelu")
        return layer_norm(self.down(wide, residual=x), *self.norms[1])

    def attend(self, qkv: Array, padding: Array) -> Array:
        """Give each token an average of its sentence's values, weighted by query times key."""
        batch, tokens = len(padding), padding.shape[-1]
        # Strided views, each sentences x heads x tokens x features. Nothing is copied.
        q, k, v = qkv.reshape(batch, tokens, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = self.product(q, k.swapaxes(-1, -2))
        scores *= q.shape[-1] ** -0.5
        scores += padding
        attended = np.empty((batch, tokens, self.heads, v.shape[-1]), np.float32)
        self.product(softmax(scores), v, out=attended.swapaxes(1, 2))
        return attended.reshape(batch * tokens, -1)


def softmax(x: Array) -> Array:
    """Turn each row of `x`, in place, into positive weights that add up to 1."""
    x -= x.max(axis=-1, keepdims=True)
    np.exp(x, out=x)
    x /= x.sum(axis=-1, keepdims=True)
    return x


def layer_norm(x: Array, gain: Array, shift: Array) -> Array:
    """Give each row of `x`, in place, mean 0 and variance 1, and then scale and shift it."""
    x -= x.mean(axis=1, keepdims=True)
    x /= np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1] + 1e-12)[:, None]
    x *= gain
    x += shift
    return x
