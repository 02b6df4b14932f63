"""Reads instructions of x86 and Arm. On x86 we use Intel's order, which puts the result first."""

import re
from collections.abc import Mapping, Sequence

BRANCH = re.compile(r"(?:j\w+|b|b\.?(?:eq|ne|[gl][tes]|h[is]|lo|c[cs]|mi|pl|v[cs])|[ct]bn?z)\s")
MULTIPLY = re.compile(r"vfn?m(?:add|sub)|v?(?:mul|dp)[ps][sd]|fml[as]|fn?m(?:add|sub|ul)")
#: An addition, alone or fused with a multiplication.
ADD = re.compile(r"vfn?m(?:add|sub)|v?(?:h?add|sub|dp)[ps][sd]|fml[as]|fn?m?(?:add|sub)")
STORE = re.compile(r"(?!cmp|test|call|jmp)\w+ (?:\w+ ptr )?\w*\[|st")
FLOAT_REGISTER = re.compile(r"\b(?:[xyz]mm|[vqds])(\d+)\b")
# What an instruction's text holds, and how many bytes it then works on. The first match counts.
WIDTHS = {
    r"^\w+(ss|movd|castd|(insert|extract)ps) |ps .*\{1to|gather\w+s ": 4,
    r"^ld1r.*\.\ds|^\w+\.s |\.s ?\}": 4,
    r"^\w*(sd|movq|castq|mov[lh]p[sd]) |pd .*\{1to|gather\w+d |dup xmm": 8,
    r"^ld1r|^\w+\.d |\.d ?\}|\.2s": 8,
    r"^\w+(128|32x4|64x2) ": 16,
    "zmm": 64,
    "ymm": 32,
    r"xmm|\.(4s|2d|16b)|^\w+ q\d": 16,
    r"^\w+ [dx]\d|^\w+q ": 8,
    "": 4,
}
# The cycles until a result is ready, as on most CPUs. Anything else is taken to need one.
FUSED_LATENCY, ADD_LATENCY, STORE_LATENCY = 4, 3, 8


def width(instruction: str) -> int:
    """Return the bytes that an instruction computes on, or that each of its registers moves."""
    return next(size for pattern, size in WIDTHS.items() if re.search(pattern, instruction))


def lanes(instruction: str) -> int:
    """Return how many numbers an arithmetic instruction works on."""
    if re.match(r"\w+s[sd] |\w+ [sd]\d", instruction):
        return 1
    # It may spread one number from memory over a vector, so we look only at its result.
    result = instruction.partition(",")[0]
    return width(result) // (8 if re.search(r"pd |\.2d", result) else 4)


def chain(loop: Sequence[str], places: Mapping[int, str]) -> float:
    """Return the cycles that each pass must take, since it needs the floats of the one before.

    `places` names the memory that some instructions, given by their index, use in every pass.
    """
    ready: dict[str, int] = {}
    ends = []
    for _ in range(16):
        for index, instruction in enumerate(loop):
            registers, place = FLOAT_REGISTER.findall(instruction), places.get(index, "")
            if registers and STORE.match(instruction):
                if place:
                    ready[place] = ready.get(registers[0], 0) + STORE_LATENCY
            elif registers:
                count = len(registers) if instruction.startswith("ld") else 1
                inputs = registers if _updates(instruction) else registers[count:]
                start = max(ready.get(name, 0) for name in [*inputs, place])
                if "xor" in instruction and len(set(inputs)) == 1:  # The usual way to make a 0.
                    start = 0
                ready |= dict.fromkeys(registers[:count], start + _latency(instruction))
        ends.append(max(ready.values(), default=0))
    return (ends[-1] - ends[-9]) / 8  # The first passes also fill the pipeline.


def _updates(instruction: str) -> bool:
    """Tell whether an instruction reads the register that it writes."""
    return bool(re.match(r"vfn?m|fml|(h?add|sub|mul|xor|shuf|unpck)\w+ xmm", instruction))


def _latency(instruction: str) -> int:
    if ADD.match(instruction) and MULTIPLY.match(instruction):
        return FUSED_LATENCY
    if ADD.match(instruction) or MULTIPLY.match(instruction):
        return ADD_LATENCY
    return 0 if re.match("v?mov|ld", instruction) else 1
