"""Someone's own matrix product, in whichever of the usual forms they wrote it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Form:
    """How a function in C or CUDA takes its matrices, of which it gets only the addresses."""

    #: The role of each argument: the matrices a, b and c; the sizes m, n and k, or only n; and
    #: perhaps alpha, beta, and the leading dimensions lda, ldb and ldc.
    arguments: tuple[str, ...]
    by_columns: bool = False
    #: Whether it adds to c, though it has no beta.
    adds: bool = False

    @property
    def square(self) -> bool:
        """Whether one size stands for all three."""
        return "m" not in self.arguments

    @property
    def reads_c(self) -> bool:
        """Whether c must hold numbers at the start. Otherwise it may hold anything."""
        return self.adds or "beta" in self.arguments

    def scalars(self, alpha: float, beta: float) -> tuple[float, float]:
        """Return the alpha and the beta that it applies, if it is offered these."""
        taken = self.arguments
        return alpha if "alpha" in taken else 1, beta if "beta" in taken else int(self.adds)

    def values(self, a: Any, b: Any, c: Any, alpha: float = 1, beta: float = 0) -> list[Any]:
        """Return the arguments of one call."""
        (m, n), k, axis = c.shape, b.shape[0], int(self.by_columns)
        values = {"m": m, "n": n, "k": k, "a": a, "b": b, "c": c, "alpha": alpha, "beta": beta}
        if "lda" in self.arguments:
            for name, x in (("lda", a), ("ldb", b), ("ldc", c)):
                values[name] = max(x.strides[axis] // x.dtype.itemsize, x.shape[1 - axis], 1)
        return [values[role] for role in self.arguments]


@dataclass(frozen=True)
class Function:
    """A ``call(a, b)`` that returns the product, or a ``call(a, b, c)`` that writes it into c.

    Compiled code has a `form`, and its `call` takes the list of that form's arguments, and c's
    two sizes. Any other function that writes gets a c of zeros, and may add to it.
    """

    call: Callable[..., Any]
    name: str
    writes: bool = False
    form: Form | None = None
    #: The dtype in which to try it unless another is asked for. Compiled code takes no other.
    dtype: str = "float32"
    #: Whether it wants lists of rows in place of arrays.
    lists: bool = False
    #: Where a CUDA kernel runs: "gpu", on CuPy's arrays, or "simulator", on NumPy's.
    device: str = "cpu"
    #: What else a report should say of how it is called.
    remarks: tuple[str, ...] = ()
    #: It is shown a and b before each call.
    watch: Callable[[Any, Any], object] | None = None

    @classmethod
    def of(cls, call: Callable[..., Any]) -> "Function":
        """Wrap a Python function. It writes if it cannot be called without a third argument."""
        if isinstance(call, Function):
            return call
        name = str(getattr(call, "__name__", None) or type(call).__name__)
        return cls(call, name, writes=_accepts(call, 3) and not _accepts(call, 2))

    @property
    def order(self) -> Literal["C", "F"]:
        """NumPy's name for the order in which its matrices are stored."""
        return "F" if self.form and self.form.by_columns else "C"

    @property
    def blank(self) -> float:
        """What c holds before a plain product: NaN if that must not matter, or else 0."""
        return np.nan if self.form and not self.form.reads_c else 0

    def __call__(self, a: Any, b: Any, c: Any = None, scalars: Any = ()) -> Any:
        """Return the product. One that writes it gets `c`, or else a new array.

        `scalars` are alpha and beta, for a form that has them.
        """
        if self.watch:
            self.watch(a, b)
        if self.writes and c is None:
            new = np.zeros_like if self.blank == 0 else np.empty_like
            c = new(a, shape=(*a.shape[:-1], b.shape[-1]), order=self.order)
        if self.form:
            self.call(self.form.values(a, b, c, *scalars), *c.shape)
            return c
        given: Sequence[Any] = (a, b, c) if self.writes else (a, b)
        returned = self.call(*(given := [x.tolist() for x in given] if self.lists else given))
        # One that writes may also end in `return c + a @ b`.
        if self.writes and not (isinstance(returned, list) or getattr(returned, "ndim", False)):
            return given[2]
        return returned.tolist() if self.lists and isinstance(returned, np.ndarray) else returned

    def __str__(self) -> str:
        roles, words = "abc" if self.writes else "ab", ["lists" if self.lists else "arrays"]
        if form := self.form:
            words = ["column-major" if form.by_columns else "row-major"]
            words += ["adds" if form.adds else "assigns"] * ("beta" not in form.arguments)
        call = f"{self.name}({', '.join(form.arguments if form else roles)})"
        return ", ".join([call, self.dtype, *words, *self.remarks])


def _accepts(call: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(call).bind(*range(count))
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return False
    return True


def from_lists(result: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Turn a product that is a list of rows into an array. Python's numbers have no dtype."""
    if not isinstance(result, list | tuple):
        return result
    array = np.array(result)
    if array.size == 0 and array.shape == shape[:1]:  # [] does not say how long its rows are.
        array = array.reshape(shape) if 0 in shape else array
    if dtype.kind in "iu" and all(type(x) is int for x in np.array(result, object).flat):
        # Python's integers grow without limit, where the dtype's wrap.
        array = (np.array(result, object) % 2**64).astype(np.uint64).reshape(array.shape)
    return array.astype(dtype) if array.dtype.kind != "c" or dtype.kind == "c" else array
