"""A language model, SmolLM2-135M-Instruct, with every product done by `gemm`.

Read `model.py` for the forward pass, `steps.pyx` for its small steps, `formats.py` for the ways to
store its weights, and `measures.py` for how those are compared.
"""

from tiers.learn.smollm.checkpoint import Checkpoint, load, random_checkpoint
from tiers.learn.smollm.formats import FORMATS, Format
from tiers.learn.smollm.measures import (
    Score,
    read_singly,
    sample_text,
    score,
    seconds_between_products,
)
from tiers.learn.smollm.model import Cache, SmolLM

__all__ = [
    "FORMATS",
    "Cache",
    "Checkpoint",
    "Format",
    "Score",
    "SmolLM",
    "load",
    "random_checkpoint",
    "read_singly",
    "sample_text",
    "score",
    "seconds_between_products",
]
