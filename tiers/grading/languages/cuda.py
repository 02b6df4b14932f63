"""A .cu hand-in is a kernel, which we launch, or a host function that launches kernels.

A kernel runs on the GPU if there is one, or else on cudasim. Its macros say how to launch it. A
block has BLOCK_X x BLOCK_Y threads and SHARED_BYTES of dynamic shared memory, and computes TILE_M
rows by TILE_N columns of c. The grid covers c, with x along the columns. A host function always
runs on cudasim, since NVRTC compiles no host code.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tiers import cudasim
from tiers.cudasim.host import HostCode
from tiers.gpu import device
from tiers.grading.isolation import HandInError
from tiers.grading.languages import c, declarations
from tiers.grading.languages.declarations import DTYPES, Declaration
from tiers.grading.languages.source import Source, does_not_compile, header_folders, read_text
from tiers.testing.frames import to_host
from tiers.testing.functions import Function

# These stand for the headers that a kernel includes. NVRTC has none, and the simulator only C's.
BEGINNING = """
#ifndef __CUDACC_RTC__
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <string.h>
#endif
typedef unsigned uint;
namespace std { using ::size_t; using ::min; using ::max; }
#line 1
"""
STDINT = """
#ifdef __CUDACC_RTC__
typedef int int32_t; typedef unsigned uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
#else
#include <stdint.h>
#endif
"""
#: The macros that say how to launch a kernel, and their defaults.
MACROS = {"BLOCK_X": 16, "BLOCK_Y": 1, "TILE_M": "BLOCK_Y", "TILE_N": "BLOCK_X", "SHARED_BYTES": 0}
# This follows the hand-in's code. A macro may be any expression, so the compiler works them out.
ENDING = "#if !defined BLOCK_X && !defined BLOCK_Y\n#define BLOCK_Y 16\n#endif\n"
ENDING += "".join(f"#ifndef {name}\n#define {name} {x}\n#endif\n" for name, x in MACROS.items())
ENDING += """extern "C" __global__ void read_macros(int* macros_) {
    macros_[0] = BLOCK_X; macros_[1] = BLOCK_Y;
    macros_[2] = TILE_M; macros_[3] = TILE_N; macros_[4] = SHARED_BYTES;
}
"""
#: The launches to try on a kernel that has no macros: the side of a block, and that of its tile.
USUAL_LAUNCHES = ((16, 16), (32, 32), (8, 8), (16, 32), (16, 64), (16, 128))
INCLUDE = r"(?m)^[ \t]*#[ \t]*include[ \t]*"


def load(source: Source) -> list[Function]:
    """Compile the file, and return the readings of its function."""
    code = _with_neighbours(source.text, source.path, set())
    code = re.sub(INCLUDE + r'[<"](cuda(?!_\w+16)\w*|cublas\w*|device_\w+)\.h[>"]', "", code)
    declared = declarations.find(code, source.function, str(source.path), cuda=True)
    if declared.is_kernel:
        callers = [x for x in declarations.products(code, cuda=True) if x.name != declared.name]
        callers = [x for x in callers if declared.name in declarations.used_by(x.name, code)]
        if len(callers) == 1:  # Its own launcher knows best how to launch it.
            declared = callers[0]
    if not declared.is_kernel and "<<<" not in declarations.used_by(declared.name, code):
        raise HandInError(f"{source.path} has no kernel {declared.name!r}, and that launches none")
    if any(x.stars == 2 for x in declared.parameters):
        raise HandInError(f"wrong arguments in {declared.name}: {declarations.WANTED}")
    if declared.is_kernel and "template" in declared.head:
        raise HandInError(
            f"{declared.name} is a template, so it needs a host function to launch it"
        )
    code = _only_what_is_used(code, declared.name)
    macros = tuple(flag for flag in source.flags if flag.startswith(("-D", "-U")))
    if declared.is_kernel:
        return _kernel(code, declared, macros)
    try:
        host = HostCode(code + declared.adapter(code, cpp=True), macros)
    except cudasim.KernelError as error:
        raise does_not_compile(str(error)) from None
    entry = c.caller(declared, host.library.hand_in)

    def call(values: list[Any], m: int, n: int) -> None:
        with host.running(values):
            entry(values, m, n)

    return c.readings(declared, call, device="simulator", remarks=("a host function",))


def _kernel(code: str, declared: Declaration, macros: tuple[str, ...]) -> list[Function]:
    has_macros = re.search(r"(?:define\s+|-D)(BLOCK_[XY]|TILE_[MN])\b", code + " ".join(macros))
    # CuPy finds a kernel by its name, which C++ would mangle.
    head = rf'((?:void\s+)?__global__\b[^;{{}}"]*\s{declared.name}\s*\()'
    code = re.sub(rf'(?:(?:extern\s+"C"|static)\s+)?{head}', r'extern "C" \1', code)
    beginning = STDINT * ("stdint" in code) + BEGINNING
    code = re.sub(INCLUDE + r"<(?!cuda_|mma|cooperative)[^>]*>", "", code)
    code, on_gpu = f"{beginning}{code}\n{ENDING}", device.missing() is None
    xp, raw_kernel = (device.cupy(), device.cupy().RawKernel) if on_gpu else (np, cudasim.RawKernel)

    found, options = xp.zeros((5,), np.int32), (*device.OPTIONS, *macros)
    try:
        raw_kernel(code, "read_macros", options)((1,), (1,), (found,))
    except Exception as error:  # The simulator and CuPy have no error in common.
        raise does_not_compile(str(error)) from None
    *given, shared = to_host(found).tolist()
    kernel = raw_kernel(code, declared.name, options)

    def reading(block_x: int, block_y: int, tile_m: int, tile_n: int) -> list[Function]:
        def launch(values: list[Any], m: int, n: int) -> None:
            typed = (
                np.dtype(DTYPES[x.type]).type(value) if x.kind == "scalar" else value
                for x, value in zip(declared.parameters, values, strict=True)
            )
            if m and n:  # A grid cannot be empty.
                grid = (-(-n // tile_n), -(-m // tile_m))
                kernel(grid, (block_x, block_y), tuple(typed), shared_mem=shared)

        remark = f"{block_x} x {block_y} threads for each {tile_m} x {tile_n} of c"
        place = "gpu" if on_gpu else "simulator"
        return c.readings(declared, launch, device=place, remarks=(remark,))

    launches = [given] if has_macros else [(x, x, tile, tile) for x, tile in USUAL_LAUNCHES]
    return [function for sides in launches for function in reading(*sides)]


def _with_neighbours(code: str, file: Path, seen: set[Path], name: str = "kernel.cu") -> str:
    """Paste in the files that it includes from its own folders, each only once."""

    def pasted(found: re.Match[str]) -> str:
        places = ((folder / found[1]).resolve() for folder in header_folders(file))
        if not (header := next(filter(Path.is_file, places), None)):
            return found[0]
        if header in seen:
            return ""
        seen.add(header)
        text = _with_neighbours(read_text(header), header, seen, header.name)
        next_line = code.count("\n", 0, found.end()) + 2
        return f'#line 1 "{header.name}"\n{text}\n#line {next_line} "{name}"'

    return re.sub(INCLUDE + r'"([^"\n]+)".*', pasted, code)


def _only_what_is_used(code: str, name: str) -> str:
    """Drop the functions that `name` does not need, since a `main` may use any CUDA library."""
    used = declarations.used_by(name, code) | {name}
    for definition in reversed(list(declarations.definitions(code))):
        start, end = definition.span
        text, on_device = code[start:end], re.search("__device__|constexpr", definition.head)
        if definition.name not in used and not on_device:
            text = "\n" * text.count("\n")
        elif not on_device and "__global__" not in definition.head:
            # Host code often has variables of these names, which on the simulator are macros.
            text = re.sub(r"\b(gridDim|blockDim)\b", r"host_\1", text)
        code = code[:start] + text + code[end:]
    return code
