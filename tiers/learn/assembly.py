"""Finds a kernel's inner loop in machine code, and counts what it does."""

import ctypes
import mmap
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from tiers.learn.markdown import Markdown, listing
from tiers.testing import compiler
from tiers.why import instructions
from tiers.why.instructions import MULTIPLY, lanes

LONGEST_KERNEL, LONGEST_INSTRUCTION = 1 << 16, 15
BRANCH = re.compile(rf"{instructions.BRANCH.pattern}.*?#?(0x[0-9a-f]+)$")
NEVER_FALLS_THROUGH = re.compile(r"(?:notrack |bnd |repz? )?(?:jmp|ret|br?|int3|ud2|brk)(?:\s|$)")
# rbp is an ordinary register too. It points to the stack when a constant is taken from it.
STACK = r"(?:\[(?:rsp|rbp ?-|sp|x29)|-\d+\[rbp\])"
VECTOR_ON_STACK = re.compile(rf"(?:[xyz]mm|\b[qd]\d+,).*{STACK}|{STACK}.*[xyz]mm")

#: Returns the instruction at a place and the place of the next, or None if there is no code there.
Reader = Callable[[int], tuple[str, int] | None]


def inner_loop(address: int) -> list[str]:
    """Return the loop that multiplies the most floats in the function at `address`."""
    return _busiest(cache(lambda here: _decode(here, address)), [address])


def multiplies(loop: list[str]) -> int:
    """Count the floating-point multiplications, fused or not."""
    return sum(bool(MULTIPLY.match(instruction)) for instruction in loop)


def spills(loop: list[str]) -> int:
    """Count the instructions that use a vector on the stack, for want of a register."""
    return sum(bool(VECTOR_ON_STACK.search(instruction)) for instruction in loop)


def summary(loop: list[str]) -> str:
    """Say what a loop consists of."""
    return (
        f"{len(loop)} instructions, of which {multiplies(loop)} multiply "
        f"and {spills(loop)} use a vector on the stack"
    )


def show_inner_loop(address: int) -> Markdown:
    """Show `inner_loop`, under its summary."""
    loop = inner_loop(address)
    return listing(f"{summary(loop)}:", "\n".join(loop), "text")


def _busiest(read: Reader, starts: list[int]) -> list[str]:
    if not (loops := list(filter(multiplies, _loops(read, starts)))):
        raise LookupError("the kernel has no branch-free loop that multiplies.")
    return max(loops, key=lambda loop: (sum(map(lanes, filter(MULTIPLY.match, loop))), -len(loop)))


def _loops(read: Reader, starts: list[int]) -> Iterator[list[str]]:
    """Follow every branch from `starts`, and yield the loops that hold no other branch."""
    pending, seen = list(starts), set()
    while pending:
        here = pending.pop()
        if here in seen or not (found := read(here)):
            continue
        seen.add(here)
        instruction, following = found
        if not NEVER_FALLS_THROUGH.match(instruction):
            pending.append(following)
        if branch := BRANCH.match(instruction):
            step, body = int(branch[1], 16), []
            pending.append(step)
            while step < here and (found := read(step)) and not BRANCH.match(found[0]):
                body.append(found[0])
                step = found[1]
            if step == here:
                yield [*body, f"{instruction[: branch.start(1)].rstrip('#')}<the top>"]


def _decode(here: int, start: int) -> tuple[str, int] | None:
    """Disassemble one instruction of the function at `start`, straight from memory."""
    if not start <= here < start + LONGEST_KERNEL:
        return None
    # The next page may not be readable, unless the instruction reaches into it.
    to_the_page = mmap.PAGESIZE - here % mmap.PAGESIZE
    for count in (min(to_the_page, LONGEST_INSTRUCTION), LONGEST_INSTRUCTION):
        for _, size, name, operands in _capstone().disasm_lite(
            ctypes.string_at(here, count), here, 1
        ):
            return f"{name} {operands}".strip(), here + size
    return None


@cache
def _capstone() -> Any:
    import capstone

    if compiler.X86:
        return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
