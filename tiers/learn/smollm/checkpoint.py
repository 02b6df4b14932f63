"""The model's sizes, weights and tokenizer: the trained ones, or random ones of the same form."""

from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from tiers.learn.pretrained import Array, Pretrained

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Sizes(NamedTuple):
    """The sizes of a model of the Llama family, under the names of its config.json."""

    vocab_size: int = 49152
    hidden_size: int = 576
    intermediate_size: int = 1536
    num_hidden_layers: int = 30
    num_attention_heads: int = 9
    num_key_value_heads: int = 3
    rope_theta: float = 100_000
    rms_norm_eps: float = 1e-5
    eos_token_id: int = 2  # the token with which the model ends its answer

    @property
    def head_size(self) -> int:
        """The length of one query, key or value."""
        return self.hidden_size // self.num_attention_heads


class Checkpoint(Pretrained):
    """Sizes and weights under Llama's names."""

    @property
    def sizes(self) -> Sizes:
        """Those of its sizes that the forward pass needs."""
        return Sizes(*(self.config[name] for name in Sizes._fields))

    def weight(self, name: str) -> Array:
        """Return a norm's gains, or a matrix as outputs x inputs."""
        return self.weights[f"model.{name}.weight"].astype(np.float32)

    def qkv(self, layer: int) -> Array:
        """Return the matrices for queries, keys and values as one.

        The model rotates element i of a query or key together with element i + head_size / 2.
        We make those two neighbours, so that they can be read as one complex number. Queries and
        keys are reordered alike, so their dot products do not change.
        """
        q, k, v = (self.weight(f"layers.{layer}.self_attn.{name}_proj") for name in "qkv")
        halves = np.vstack([q, k]).reshape(-1, 2, self.sizes.head_size // 2, v.shape[1])
        return np.vstack([halves.swapaxes(1, 2).reshape(-1, v.shape[1]), v])

    def ask(self, question: str) -> list[int]:
        """Return the tokens of a question, in the form that the model was trained to answer."""
        return self.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n")


def load(folder: str | PathLike[str] | None = None) -> Checkpoint:
    """Load the trained model from `folder`, or else from Hugging Face (271 MB, kept in its cache).

    Raises
    ------
    OSError
        If the files cannot be had, or are damaged. The message says what to do.
    """
    config = (checkpoint := Checkpoint.read(NAME, folder)).config
    if config.get("model_type") != "llama" or not config.get("tie_word_embeddings"):
        raise OSError(f"cannot use the model in {folder}: it is not of the same kind as {NAME}.")
    return checkpoint


def random_checkpoint(**changes: Any) -> Checkpoint:
    """Return an untrained model. Without `changes` to `Sizes`, it does the work of the real one."""
    sizes = Sizes(**changes)
    width, wide = sizes.hidden_size, sizes.intermediate_size
    narrow = sizes.num_key_value_heads * sizes.head_size
    block = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (narrow, width),
        "self_attn.v_proj": (narrow, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (wide, width),
        "mlp.up_proj": (wide, width),
        "mlp.down_proj": (width, wide),
    }
    shapes = {"embed_tokens": (sizes.vocab_size, width), "norm": (width,)} | {
        f"layers.{i}.{name}": block[name] for i in range(sizes.num_hidden_layers) for name in block
    }
    named = {f"model.{name}.weight": shape for name, shape in shapes.items()}
    return Checkpoint.random(sizes._asdict(), named)
