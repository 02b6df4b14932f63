"""A .cu hand-in is one kernel, which we launch: on the GPU if there is one, or else on cudasim.

The kernel takes the arguments of a C hand-in. Its macros say how to launch it. A block has
BLOCK_X x BLOCK_Y threads and SHARED_BYTES of dynamic shared memory, and computes TILE_M rows by
TILE_N columns of c. The grid covers c, with x along the columns.
"""

import re
from typing import Any

import numpy as np

from tiers import cudasim
from tiers.gpu import device
from tiers.grading.isolation import HandInError
from tiers.grading.languages.c import SIGNATURE
from tiers.grading.languages.source import Source, does_not_compile
from tiers.testing.compiler import without_comments
from tiers.testing.frames import to_host
from tiers.testing.functions import Function

# This follows the hand-in's code. A macro may be any expression, so the compiler works them out.
ENDING = """
#ifndef BLOCK_X
#define BLOCK_X 16
#ifndef BLOCK_Y
#define BLOCK_Y 16
#endif
#endif
#ifndef BLOCK_Y
#define BLOCK_Y 1
#endif
#ifndef TILE_M
#define TILE_M BLOCK_Y
#endif
#ifndef TILE_N
#define TILE_N BLOCK_X
#endif
#ifndef SHARED_BYTES
#define SHARED_BYTES 0
#endif
extern "C" __global__ void read_macros(int* macros_) {
    macros_[0] = BLOCK_X; macros_[1] = BLOCK_Y;
    macros_[2] = TILE_M; macros_[3] = TILE_N; macros_[4] = SHARED_BYTES;
}
"""
# Both NVRTC and the simulator have what these declare built in, and neither has the files.
BUILT_IN = r"#\s*include\s*[<\"](cuda|cuda_runtime|device_launch_parameters)\.h[>\"]"


def load(source: Source) -> Function:
    """Compile the kernel, and return a function that launches it."""
    kernel = rf'(?:extern\s+"C"\s+)?(__global__\b[^;{{}}\n]*\s+{source.function}\s*\()'
    if not re.search(kernel, without_comments(source.text)):
        wanted = f"it must define __global__ {SIGNATURE.format(source.function)}"
        raise HandInError(f"{source.path} has no kernel {source.function!r}: {wanted}")
    # CuPy finds a kernel by its name, which C++ would mangle.
    code = re.sub(kernel, r'extern "C" \1', re.sub(BUILT_IN, "", source.text)) + "\n" + ENDING
    on_gpu = device.missing() is None
    xp, raw_kernel = (device.cupy(), device.cupy().RawKernel) if on_gpu else (np, cudasim.RawKernel)
    options = (*device.OPTIONS, *(flag for flag in source.flags if flag.startswith(("-D", "-U"))))

    macros = xp.zeros((5,), np.int32)
    try:
        raw_kernel(code, "read_macros", options)((1,), (1,), (macros,))
    except Exception as error:  # The simulator and CuPy have no error in common.
        raise does_not_compile(str(error)) from None
    block_x, block_y, tile_m, tile_n, shared = to_host(macros).tolist()
    gemm = raw_kernel(code, source.function, options)

    def launch(a: Any, b: Any, c: Any) -> None:
        (m, n), k = c.shape, b.shape[0]
        if m and n:  # A grid cannot be empty.
            grid = (-(-n // tile_n), -(-m // tile_m))
            gemm(grid, (block_x, block_y), (m, n, k, a, b, c), shared_mem=shared)

    place = "gpu" if on_gpu else "simulator"
    return Function(launch, source.function, writes=True, raw=True, device=place)
