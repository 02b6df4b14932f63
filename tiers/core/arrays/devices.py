"""What core needs of arrays on a GPU. `tiers.dispatch` sets `arrays` to `tiers.gpu.arrays`.

Such an array has NumPy's `shape`, `strides`, `dtype` and assignment, its address in `data.ptr`,
and a `device`, which a `with` statement makes current.
"""

from importlib import import_module
from typing import Any, Protocol


class DeviceArrays(Protocol):
    def is_array(self, x: object) -> bool:
        """Tell whether `x` is an array on a GPU."""

    def adopt(self, x: Any, writable: bool) -> Any:
        """View another library's array on a GPU as one of these, or raise BufferError."""

    def view(self, x: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        """Return another view of the memory that begins at the first element of `x`."""

    def empty(self, beside: Any, shape: tuple[int, ...], dtype: Any, temporary: bool) -> Any:
        """Return a new C-ordered array on the GPU that holds `beside`.

        A `temporary` one is freed before the call returns.
        """


arrays: DeviceArrays


def __getattr__(name: str) -> DeviceArrays:
    """An operand may be made, or unpickled, before anything has loaded `gemm`."""
    if name != "arrays":
        raise AttributeError(name)
    import_module("tiers.dispatch")
    return arrays  # noqa: F821
