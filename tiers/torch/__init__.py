"""`gemm` on torch's tensors, and models whose linear layers run on prepacked weights.

`operator` registers `gemm` with torch, and `gradients` differentiates it. `conversion` gives
a model the layers of `layers`. Their weights are the tensors of `weights`, which keep their values
in a `store`.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("tiers.torch needs torch: install gemm-tiers[torch].", name="torch")

from tiers.torch.conversion import convert
from tiers.torch.operator import gemm

__all__ = ["convert", "gemm"]
