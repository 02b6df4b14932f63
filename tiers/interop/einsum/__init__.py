"""`einsum`. Each kind of call is planned once, as the steps that should take the least time.

recipes.py   reads the arguments, and chooses the order in which operands are paired
tensors.py   what a recipe is made of
steps.py     the ways to contract one pair: NumPy's loops, or `gemm` with or without copies
costs.py     how long a step should take
running.pyx  keeps the recipes and follows them, for us and for `accelerate`
overflow.py  repeats a sum whose intermediates left the range of their dtype
"""

from tiers.interop.einsum.running import einsum, offer

__all__ = ["einsum", "offer"]
