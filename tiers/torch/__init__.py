"""`gemm` on torch's tensors, and models whose linear layers run on prepacked weights.

`operator` registers `gemm` with torch, and `gradients` differentiates it. `halves` stands in for
torch's slow 16-bit kernels. `conversion` and `gguf_files` give a model the tensors of `weights`,
which keep their values in a `store`. `layers` and `products` multiply by those, and `tracing` keeps
them in a compiled graph.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("tiers.torch needs torch: install gemm-tiers[torch].", name="torch")

from tiers.torch.conversion import convert
from tiers.torch.gguf_files import load_gguf
from tiers.torch.operator import gemm

__all__ = ["convert", "gemm", "load_gguf"]
