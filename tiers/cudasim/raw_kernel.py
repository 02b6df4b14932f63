"""Anyone's kernel on the simulated GPU."""

from collections.abc import Sequence
from typing import Any

from tiers.core.errors import UnsupportedError
from tiers.cudasim import compiler
from tiers.cudasim.launch import DEFAULT_SHARED_BYTES, launch


class RawKernel:
    """CUDA source that runs on the CPU: `cupy.RawKernel`, but for NumPy arrays.

    Every access to memory is checked. One outside the arrays, a race in shared memory, or a
    barrier that some threads never reach raises `KernelError`. The code is compiled and run in
    this process, so this is no sandbox.

    Parameters
    ----------
    code : str
        CUDA C++. It is compiled when first called, and cached on disk.
    name : str
        The ``__global__`` function to call.
    options : tuple of str
        Compiler options. Only those that define macros, such as ``"-DTILE=16"``, have an effect.

    Attributes
    ----------
    max_dynamic_shared_size_bytes : int
        The most that `shared_mem` may be. As in CuPy it is 48 KB until you raise it.

    Examples
    --------
    >>> import numpy as np
    >>> from tiers.cudasim import RawKernel
    >>> double = RawKernel('''
    ... extern "C" __global__ void twice(float* x, int n) {
    ...     int i = blockIdx.x * blockDim.x + threadIdx.x;
    ...     if (i < n) x[i] *= 2;
    ... }''', "twice")
    >>> x = np.arange(5, dtype=np.float32)
    >>> double((2,), (4,), (x, np.int32(5)))
    >>> x
    array([0., 2., 4., 6., 8.], dtype=float32)
    """

    __module__ = "tiers.cudasim"

    def __init__(self, code: str, name: str, options: tuple[str, ...] = ()) -> None:
        self.code, self.name, self.options = code, name, options
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
    ) -> None:
        """Run the kernel on `grid` blocks of `block` threads, and wait for it.

        An array in `args` is passed as the address of its first element. `shared_mem` is the size
        in bytes of the ``extern __shared__`` array.
        """
        if why := compiler.missing():
            raise UnsupportedError(f"cudasim cannot run here: {why}.")
        if shared_mem > self.max_dynamic_shared_size_bytes:
            raise ValueError(
                f"shared_mem must be from 0 to {self.max_dynamic_shared_size_bytes}, not "
                f"{shared_mem}. To allow more, set the kernel's max_dynamic_shared_size_bytes."
            )
        macros = tuple(option for option in self.options if option.startswith(("-D", "-U")))
        launch(compiler.compile_kernel(self.code, self.name, macros), grid, block, args, shared_mem)
