"""What core needs from the parts above it, which it may not import.

`tiers/__init__.py` supplies both names. Each loads its parts only when they are first used.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol


class DeviceArrays(Protocol):
    """Arrays on a GPU. Each has NumPy's `shape`, `strides`, `dtype` and assignment, its address in
    `data.ptr`, and a `device`, which a `with` statement makes current.
    """

    def is_array(self, x: object) -> bool:
        """Tell whether `x` is an array on a GPU."""

    def adopt(self, x: Any, writable: bool) -> Any:
        """View another library's array on a GPU as one of these, or raise BufferError."""

    def view(self, x: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        """Return another view of the memory that begins at the first element of `x`."""

    def empty(self, beside: Any, shape: tuple[int, ...], dtype: Any, temporary: bool) -> Any:
        """Return a new C-ordered array on `beside`'s GPU. A `temporary` one ends with the call."""


device_arrays: Callable[[], DeviceArrays]
#: `tiers` itself, for the `gemm` and `matmul` that ``@`` calls, and for its version.
package: ModuleType
