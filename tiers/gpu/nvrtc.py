"""From a kernel's source to a function on the GPU, by way of NVRTC, NVIDIA's run-time compiler.

`cupy.RawKernel` would do this too. But it compiles so that float32 subnormals become zero, and it
cannot compile for sm_90a, which Hopper's own instructions need.
"""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from tiers.gpu.kernel import Kernel, source

OPTIONS = ("-std=c++17",)


def options_for(kernel: Kernel, capability: int) -> tuple[str, ...]:
    """Compile for the GPU's own architecture, unless the kernel names one."""
    named = any(option.startswith("-arch=") for option in kernel.options)
    return (*OPTIONS, *kernel.options, *([] if named else [f"-arch=sm_{capability}"]))


def load(cuda: Any, kernel: Kernel, capability: int) -> Any:
    """Load `kernel` onto the current GPU. `cuda` is the module ``cupy.cuda``."""
    module = cuda.Module()
    module.load(_binary(cuda.nvrtc, source(kernel), options_for(kernel, capability)))
    function = module.get_function("gemm")
    if kernel.shared_bytes:  # More than 48 KB must be asked for.
        limit = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        cuda.driver.funcSetAttribute(function.ptr, limit, kernel.shared_bytes)
    return function


def build(nvrtc: Any, code: str, options: tuple[str, ...]) -> tuple[bytes, str]:
    """Return the machine code and the compiler's log. This needs no GPU."""
    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, list(options))
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        error.add_note(nvrtc.getProgramLog(program))
        raise
    finally:
        nvrtc.destroyProgram(program)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("gemm-tiers") / "cuda"


def _binary(nvrtc: Any, code: str, options: tuple[str, ...]) -> bytes:
    """Compile `code`, unless some process has already."""
    key = hashlib.sha256(repr((code, options, nvrtc.getVersion())).encode()).hexdigest()[:32]
    target = cache_folder() / f"{key}.cubin"
    with suppress(OSError):
        return target.read_bytes()
    binary = build(nvrtc, code, options)[0]
    with suppress(OSError):  # Without a cache, each process compiles for itself.
        target.parent.mkdir(parents=True, exist_ok=True)
        # The rename is atomic, so another process never reads half a file.
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            Path(folder, key).write_bytes(binary)
            Path(folder, key).replace(target)
    return binary
