"""Drawings of the ideas. Each opens a pyplot figure, which a notebook shows below the cell."""

from tiers.learn.draw.hardware import cache_sets, float_formats, pipeline
from tiers.learn.draw.loops import (
    five_loops,
    grids,
    inner_loops,
    outer_product,
    product,
    splits,
    tiles,
)
from tiers.learn.draw.memory import leading_dimension, memory_order, places, row_major

__all__ = [
    "cache_sets",
    "five_loops",
    "float_formats",
    "grids",
    "inner_loops",
    "leading_dimension",
    "memory_order",
    "outer_product",
    "pipeline",
    "places",
    "product",
    "row_major",
    "splits",
    "tiles",
]
