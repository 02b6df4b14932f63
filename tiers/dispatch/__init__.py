"""From a tier's name, or from "auto", to a tier and its plan."""

from tiers.core.call import make_explain, make_gemm
from tiers.dispatch.auto import choose
from tiers.dispatch.registry import available

__all__ = ["available", "explain", "gemm"]

gemm = make_gemm(choose, "auto", "tiers")
explain = make_explain(choose, "tiers")
