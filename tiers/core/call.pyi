from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias, TypeVar

from numpy.typing import ArrayLike, DTypeLike

from tiers.core.operands.block_quantized import BlockQuantized
from tiers.core.operands.prepacked import PrepackedOperand
from tiers.core.operands.quantized import Quantized
from tiers.core.plan import Plan
from tiers.core.problem import Problem
from tiers.core.protocol import Tier

_Result_co = TypeVar("_Result_co", covariant=True)
_Operand: TypeAlias = ArrayLike | Quantized | BlockQuantized | PrepackedOperand
_Choose: TypeAlias = Callable[[Problem, object], tuple[Tier, Plan]]

class _Call(Protocol[_Result_co]):
    def __call__(
        self,
        a: _Operand,
        b: _Operand,
        c: ArrayLike | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 1,
        trans_a: bool | str = False,
        trans_b: bool | str = False,
        bias: ArrayLike | None = None,
        activation: str | None = None,
        out: Any = None,
        out_dtype: DTypeLike | None = None,
        compute: Literal["float16", "tf32", "int8", "strassen"] | None = None,
        reproducible: bool = False,
        threads: int | None = None,
        tier: str = ...,
    ) -> _Result_co: ...

# The result is a NumPy array, a CuPy array or a Quantized, as the operands are.
Gemm: TypeAlias = _Call[Any]

def make_gemm(choose: _Choose, default: str, module: str) -> Gemm: ...
def make_explain(choose: _Choose, module: str) -> _Call[Plan]: ...
