"""The forward pass: a Llama decoder, which scores every token as the next one of a text.

Writing one token runs each line of `Block` 30 times on a single row. A NumPy call on so little
data costs about a microsecond whatever it does, so the small steps are compiled, in `steps.pyx`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

import tiers
from tiers.learn.pretrained import Array
from tiers.learn.smollm.checkpoint import Checkpoint, Sizes
from tiers.learn.smollm.formats import FORMATS, Format, Linear
from tiers.learn.smollm.steps import normalize, softmax, split_heads
from tiers.packed.weights.columns import take_columns


class Cache:
    """The keys and values of a text's first `length` tokens, with room for `capacity`."""

    def __init__(self, sizes: Sizes, capacity: int) -> None:
        self.length, self.capacity = 0, capacity
        heads = 2 * sizes.num_key_value_heads  # The keys come first, and then the values.
        shape = sizes.num_hidden_layers, heads, capacity, sizes.head_size
        self.layers = np.zeros(shape, np.float32)


class SmolLM:
    """The model, with its matrices stored in `format`.

    Examples
    --------
    >>> from tiers.learn.smollm import FORMATS, SmolLM, random_checkpoint
    >>> checkpoint = random_checkpoint(vocab_size=256, hidden_size=72, num_hidden_layers=1)
    >>> model = SmolLM(checkpoint, FORMATS["int4"])
    >>> len(list(model.generate(checkpoint.ask("Why?"), 5)))
    5
    """

    def __init__(self, checkpoint: Checkpoint, format: Format = FORMATS["float32"]) -> None:
        self.sizes = sizes = checkpoint.sizes
        self.blocks = [Block(checkpoint, i, format) for i in range(sizes.num_hidden_layers)]
        self.norm = Norm(checkpoint, "norm")
        # One matrix both gives each token its first vector, and scores the tokens at the end.
        self.output = Linear(checkpoint.weight("embed_tokens"), format)
        self.frequencies = sizes.rope_theta ** -(np.arange(0, sizes.head_size, 2) / sizes.head_size)

    @property
    def linears(self) -> list[Linear]:
        """Every product with weights, in the order in which a token meets them."""
        inner = [x for b in self.blocks for x in (b.qkv, b.mix, b.gate, b.up, b.down)]
        return [*inner, self.output]

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """Yield up to `count` tokens that continue `prompt`, each the one with the best score."""
        cache, tokens = Cache(self.sizes, len(prompt) + count), prompt
        for _ in range(count):
            token = int(self.output(self.read(tokens, cache)[-1]).argmax())
            if token == self.sizes.eos_token_id:
                return
            yield token
            tokens = [token]

    def logits(self, tokens: Sequence[int], cache: Cache) -> Array:
        """Add `tokens` to the text in `cache`. Row i scores each token as the one after the ith."""
        return self.output(self.read(tokens, cache))

    def read(self, tokens: Sequence[int], cache: Cache) -> Array:
        """Add `tokens` to the text in `cache`, and return the last vector of each."""
        start, stop = cache.length, cache.length + len(tokens)
        if stop > cache.capacity:
            raise ValueError(f"the cache has room for {cache.capacity} tokens, not for {stop}.")
        x = self.look_up(tokens)
        # A token's place is marked by rotating pairs of numbers, each pair at its own frequency.
        angles = np.arange(start, stop)[:, None] * self.frequencies
        turns = np.exp(1j * angles).astype(np.complex64).view(np.float32)  # cos, sin, cos, ...
        for block, layer in zip(self.blocks, cache.layers, strict=True):
            x = block(x, turns, layer, start)
        cache.length = stop
        return self.norm(x)

    def look_up(self, tokens: Sequence[int]) -> Array:
        """Return the first vector of each token."""
        if not len(tokens) or not 0 <= min(tokens) <= max(tokens) < self.sizes.vocab_size:
            raise ValueError(f"pass one or more tokens, from 0 to {self.sizes.vocab_size - 1}.")
        columns = take_columns(self.output.weight, np.asarray(tokens))
        return np.ascontiguousarray(np.asarray(columns).T, np.float32)


class Block:
    """One layer of the decoder: five products with weights, and two with the cache."""

    def __init__(self, checkpoint: Checkpoint, index: int, format: Format) -> None:
        layer = f"layers.{index}"
        self.qkv = Linear(checkpoint.qkv(index), format)
        self.mix, self.gate, self.up, self.down = (
            Linear(checkpoint.weight(f"{layer}.{name}_proj"), format)
            for name in ("self_attn.o", "mlp.gate", "mlp.up", "mlp.down")
        )
        self.first_norm = Norm(checkpoint, f"{layer}.input_layernorm")
        self.second_norm = Norm(checkpoint, f"{layer}.post_attention_layernorm")

    def __call__(self, x: Array, turns: Array, cache: Array, start: int) -> Array:
        attended = self.attend(self.qkv(self.first_norm(x)), turns, cache, start)
        x = self.mix(attended, residual=x)
        normed = self.second_norm(x)
        wide = self.gate(normed, activation="silu")
        wide *= self.up(normed)
        return self.down(wide, residual=x)

    def attend(self, qkv: Array, turns: Array, cache: Array, start: int) -> Array:
        """Give each token an average of the values so far, weighted by query times key.

        `cache` is this layer's part of the cache. The new tokens go in from place `start` on.
        """
        count, groups, size = len(qkv), len(cache) // 2, cache.shape[2]
        queries = split_heads(qkv, turns, cache, start)
        keys, values = cache[:groups, : start + count], cache[groups:, : start + count]
        scores = tiers.gemm(queries, keys, trans_b=True, alpha=size**-0.5)
        softmax(scores, count)
        attended: Array = tiers.gemm(scores, values)
        return attended.reshape(groups, count, -1).swapaxes(0, 1).reshape(count, -1)


class Norm:
    """Scales each row to a fixed length, and then each column by a gain."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self.gain, self.epsilon = checkpoint.weight(name), checkpoint.sizes.rms_norm_eps

    def __call__(self, x: Array) -> Array:
        return normalize(x, self.gain, self.epsilon)
