"""From a `.cu` file and a job to source code and launches, for a GPU and for cudasim alike."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiers.core.problem import ACTIVATIONS, Problem
from tiers.gpu.job import ROLES, Job

# A grid's y and z stop here.
GRID_LIMIT = 65_535

#: Each dtype's name in a kernel, in the order of `DType` in numbers.cuh.
CPP_TYPES = {
    **{"bool": "bool", "int8": "signed char", "uint8": "unsigned char"},
    **{"int16": "short", "uint16": "unsigned short", "int32": "int", "uint32": "unsigned"},
    **{"int64": "long long", "uint64": "unsigned long long"},
    **{"float16": "Half", "bfloat16": "BFloat16", "float32": "float", "float64": "double"},
    **{"complex64": "Complex<float>", "complex128": "Complex<double>"},
}
#: `Stack` in job.cuh.
STACK = np.dtype([("data", "u8"), ("strides", "i8", 3), ("dtype", "i4"), ("conjugate", "i4")])

#: Queues a command, given the base of each buffer, and the problem for its alpha and beta.
Queue = Callable[[Sequence[int], Problem], None]
#: Compiles a kernel to a function of the grid, the block, the arguments and the shared bytes.
Load = Callable[["Kernel"], Callable[..., Any]]


class Kernel(NamedTuple):
    """One compilation of a `.cu` file. Its entry point is `gemm`, and takes a `Job` first."""

    path: Path
    macros: tuple[tuple[str, str], ...]
    #: The size of its ``extern __shared__`` array.
    shared_bytes: int = 0
    #: NVRTC's options, if it needs any beyond the usual.
    options: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, path: Path, macros: dict[str, Any], shared_bytes: int = 0, options: Sequence[str] = ()
    ) -> Kernel:
        """Spell the macros in C++. Their values may be dtypes, booleans, numbers or text."""

        def spelled(x: Any) -> str:
            if isinstance(x, np.dtype):
                return CPP_TYPES[x.name]
            return str(x).lower() if isinstance(x, bool) else str(x)

        pairs = tuple((name, spelled(value)) for name, value in macros.items())
        return cls(path, pairs, shared_bytes, tuple(options))


class Launch(NamedTuple):
    """A command that runs one grid of a kernel, on a job with one batch axis."""

    kernel: Kernel
    grid: tuple[int, ...]
    block: tuple[int, ...]
    job: Job
    #: The arguments after the job. Each is a NumPy value, or a function from the bases to one.
    extras: tuple[Any, ...] = ()

    def bind(self, load: Load) -> Queue:
        """Compile the kernel, and lay out all of the struct `Job` that calls have in common."""
        kernel, grid, block, job, extras = self
        function, shared_bytes = load(kernel), kernel.shared_bytes
        template = _struct_of(job)
        # NumPy copies and sets plain words several times faster than the fields of a struct.
        common, layout = template.view("u8"), template.dtype
        addresses = [(ROLES.index(role) * STACK.itemsize // 8, x) for role, x in job.stacks.items()]

        def queue(bases: Sequence[int], problem: Problem) -> None:
            words = common.copy()  # Other threads may be running this plan too.
            for at, x in addresses:
                words[at] = bases[x.buffer] + x.address
            struct = words.view(layout)
            if job.scaled:
                struct["alpha"] = problem.alpha
            if job.c:
                struct["beta"] = problem.beta
            # CuPy passes a NumPy array of one element by value.
            arguments = (struct, *[x(bases) if callable(x) else x for x in extras])
            function(grid, block, arguments, shared_bytes)

        return queue


def _struct_of(job: Job) -> np.ndarray[Any, Any]:
    """Return `Job` of job.cuh, with no addresses yet, and with alpha 1 and beta 0."""
    fields = [
        *((role, STACK) for role in ROLES),
        *((size, "i8") for size in "mnk"),
        *((scalar, job.accumulator) for scalar in ("alpha", "beta")),
        ("activation", "i4"),
    ]
    struct = np.zeros(1, np.dtype(fields, align=True))
    for role, x in job.stacks.items():
        struct[role] = (0, x.strides, list(CPP_TYPES).index(x.dtype.name), x.conjugate)
    struct["m"], struct["n"] = job.out.shape[1:]
    struct["k"] = job.a.shape[-1] if job.a else 0
    struct["alpha"], struct["activation"] = 1, ACTIVATIONS.index(job.activation)
    return struct


@cache
def source(kernel: Kernel) -> str:
    """Return the code with its headers pasted in, since compilers and caches get only this text."""
    pasted = set()

    def paste(path: Path) -> str:
        pasted.add(path.name)
        lines = [f'#line 1 "{path.name}"']
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            if include := re.fullmatch(r'#include "(.+)"', line):
                found = (folder / include[1] for folder in (path.parent, Path(__file__).parent))
                text = "" if include[1] in pasted else paste(next(filter(Path.exists, found)))
                line = f'{text}\n#line {number + 1} "{path.name}"'
            lines.append("" if line == "#pragma once" else line)
        return "\n".join(lines)

    defines = [f"#define {name} {value}" for name, value in kernel.macros]
    return "\n".join([*defines, paste(kernel.path), ""])


def tile_grids(job: Job, rows: int, cols: int) -> Iterator[tuple[tuple[int, int, int], Job]]:
    """Cut `job` into pieces that one grid covers, with a block for each tile of `rows` x `cols`.

    A grid's x counts tiles across, y tiles down, and z items of the batch.
    """
    for batch in job.with_one_batch_axis():
        for items in batch.batch_as_rows().cut(0, GRID_LIMIT):
            for piece in items.cut(1, GRID_LIMIT * rows):
                count, m, n = piece.out.shape
                yield (ceil_div(n, cols), ceil_div(m, rows), count), piece


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)
