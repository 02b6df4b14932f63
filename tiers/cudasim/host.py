"""Host code that launches kernels with <<< >>>. `host.h` is the other half of this."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_size_t, c_uint, c_void_p
from typing import Any

import numpy as np

from tiers.cudasim import compiler
from tiers.cudasim.launch import Buffer, run_grid

ALIGNMENT = 256  # That of cudaMalloc.
LAUNCH = r"(?P<kernel>[\w:]+\s*(?:<(?:[^;{}()]|\([^()]*\))*?>\s*)??)<<<(?P<sizes>[^;]*?)>>>"
CALL = "simulator::configure([=](auto... values_) {{ {0[kernel]}(values_...); }}, {0[sizes]})"


class _Host(ctypes.Structure):
    _fields_ = (
        ("allocate", CFUNCTYPE(c_void_p, c_size_t)),
        ("release", CFUNCTYPE(None, c_void_p)),
        ("launch", CFUNCTYPE(None, c_void_p, c_void_p, POINTER(c_uint), c_size_t)),
    )


class HostCode:
    """A compiled file. Its kernels may use what it allocates, and the arrays that it is given."""

    def __init__(self, code: str, options: tuple[str, ...] = ()) -> None:
        self.library = compiler.compile_host(compiler.rewrite(code, LAUNCH, CALL.format), options)
        self._allocated: dict[int, Any] = {}
        self._given: list[Buffer] = []
        self._faults: list[Exception] = []
        methods: Any = zip(
            _Host._fields_, (self._allocate, self._release, self._launch), strict=True
        )
        self._host = _Host(*(field[1](method) for field, method in methods))

    @contextmanager
    def running(self, args: Sequence[Any]) -> Iterator[None]:
        """Surround a call of one of its functions. At the end, raise its kernels' first fault."""
        arrays = {f"args[{nth}]": x for nth, x in enumerate(args) if isinstance(x, np.ndarray)}
        self._given, self._faults = [Buffer.of(*item) for item in arrays.items()], []
        shared = _Host.in_dll(self.library, "simulator_host")
        ctypes.pointer(shared)[0] = self._host
        yield
        if self._faults:
            raise self._faults[0]

    def _allocate(self, size: int) -> int:
        # Bytes of all ones are NaN, so a kernel that reads what nobody wrote gives a wrong result.
        spare = np.full(size + ALIGNMENT, 0xFF, np.uint8)
        memory = spare[-spare.ctypes.data % ALIGNMENT :][:size]
        self._allocated[memory.ctypes.data] = memory
        return int(memory.ctypes.data)

    def _release(self, address: int) -> None:
        self._allocated.pop(address, None)

    def _launch(self, entry: int, arguments: int, sizes: Any, shared_bytes: int) -> None:
        memory = [Buffer.of("memory from cudaMalloc", x) for x in self._allocated.values()]
        try:
            grid, block = tuple(sizes[:3]), tuple(sizes[3:6])
            run_grid(entry, arguments, grid, block, shared_bytes, self._given + memory)
        except Exception as fault:  # It cannot pass through the C++ that has called us.
            self._faults.append(fault)
