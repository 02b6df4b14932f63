"""A model's files: trained ones from Hugging Face or a folder, or random ones of the same form."""

import json
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

FILES = ("config.json", "tokenizer.json", "model.safetensors")
Array = NDArray[np.float32]


@dataclass(frozen=True, repr=False)
class Pretrained:
    """A model's sizes, its weights by name, and the functions between text and tokens."""

    config: Mapping[str, Any]
    weights: Mapping[str, NDArray[Any]]
    encode: Callable[[str], list[int]]
    decode: Callable[[Any], str]

    @classmethod
    def read(cls, name: str, folder: str | PathLike[str] | None) -> Self:
        """Read a model from `folder`, or else download it by its `name`, once."""
        try:
            return cls._parse(*(_find(name, file, folder) for file in FILES))
        except ImportError:
            raise
        except Exception as error:  # The HTTP client and each parser have errors of their own.
            raise OSError(
                f"cannot get the model from {folder or 'Hugging Face'} ({type(error).__name__}). "
                f"Download {', '.join(FILES)} from https://huggingface.co/{name} into a folder, "
                "and pass that folder."
            ) from error

    @classmethod
    def _parse(cls, config: str, vocabulary: str, weights: str) -> Self:
        import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that some weights are stored in.
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        settings = json.loads(Path(vocabulary).read_bytes()) | {"padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        # From version 1 a tokenizer must be compiled. transformers still requires an earlier one.
        if hasattr(tokenizer, "compile"):
            tokenizer = tokenizer.compile()
        return cls(
            json.loads(Path(config).read_bytes()),
            load_file(weights),
            encode=lambda text: list(tokenizer.encode(text).ids),
            decode=lambda tokens: tokenizer.decode(list(tokens)),
        )

    @classmethod
    def random(cls, config: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Self:
        """Return an untrained model. A text's tokens are a 1, and then a hash of each word."""
        random, weights = np.random.default_rng(0), {}
        for name, shape in shapes.items():
            is_gain = len(shape) == 1 and name.endswith("weight")  # A norm's gain is near 1.
            weights[name] = random.standard_normal(shape, np.float32) / shape[-1] ** 0.5 + is_gain

        def encode(text: str) -> list[int]:
            return [1, *(zlib.crc32(x) % config["vocab_size"] for x in text.encode().split())]

        return cls(config, weights, encode, lambda tokens: " ".join(map(str, tokens)))


def _find(name: str, file: str, folder: str | PathLike[str] | None) -> str:
    if folder is not None:
        return str(Path(folder, file).expanduser().resolve(strict=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress")  # A progress bar in plain text will do.
        from huggingface_hub import hf_hub_download

    return str(hf_hub_download(name, file))
