"""The lessons' C compiles to the loops that their prose describes, for AVX2 and for AVX-512.

The code is only compiled, so this needs a compiler for x86 but neither instruction set.
"""

import re

import pytest
from lesson_harness import NOTEBOOKS, Lesson

from tiers import toolchain
from tiers.learn import assembly
from tiers.learn.compiler import PRELUDE
from tiers.testing import compiler
from tiers.why import instructions

pytestmark = pytest.mark.skipif(not compiler.X86, reason="it reads x86 code")
#: The lanes and the vector registers of each.
TARGETS = {"haswell": (8, 16), "skylake-avx512": (16, 32)}


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


def value(label, name):
    """Return what a lesson's cells assign to `name`."""
    lesson = Lesson(next(NOTEBOOKS.glob(f"{label}_*.ipynb")))
    return eval(name, lesson.namespace_at(len(lesson.statements)))


def inner_loop_of_source(source, flags):
    """Return the loop that multiplies the most floats in some C, which is compiled and not run."""
    text = compiler.translate(compiler.saved("edited.c", source), [*flags, "-S", "-masm=intel"])
    code, labels = [], {}
    for line in re.sub(r"(?m)(;|//|#+ |#$|#[A-Z]).*", "", text).splitlines():
        if line.rstrip().endswith(":"):
            labels[line.strip(": \t")] = len(code)
        elif re.match(r"\s+[a-z]", line):
            code.append(" ".join(line.split()))

    def read(here):
        if here >= len(code):
            return None
        start, _, end = code[here].rpartition(" ")
        return (f"{start} {labels[end]:#x}" if end in labels else code[here].lower()), here + 1

    return assembly._busiest(read, list(labels.values()))


def widest(loop):
    return max(map(instructions.lanes, filter(instructions.MULTIPLY.match, loop)))


def stores(loop):
    return sum(bool(instructions.STORE.match(x) and "mm" in x) for x in loop)


def inner_loop(source, target, *flags, **macros):
    defines = [f"-D{name}={number}" for name, number in macros.items()]
    cpu = target.replace("-", "_") if toolchain.is_zig("C") else target
    return inner_loop_of_source(source, [*PRELUDE, f"-march={cpu}", *flags, *defines])


@pytest.mark.parametrize(("order", "vectors"), [("ijk", False), ("ikj", True), ("jki", False)])
def test_only_j_innermost_loads_whole_vectors(target, order, vectors):
    source = value("02", "LOOPS")
    for place, index in zip(["OUTER", "MIDDLE", "INNER"], order, strict=True):
        source = source.replace(place, index)
    assert any("mmword" in line for line in inner_loop(source, target)) == vectors


def test_the_bandwidth_loop_only_loads_whole_vectors(target):
    loop = inner_loop(value("04", "READ_ALL"), target)
    assert assembly.multiplies(loop) % 8 == stores(loop) == assembly.spills(loop) == 0
    assert widest(loop) == TARGETS[target][0]


def test_the_ceilings_are_those_of_one_sum_and_of_a_row_update(target):
    flags = value("04", "AS_WRITTEN")
    one_sum, row = (inner_loop(value("04", x), target, *flags) for x in ("ONE_SUM", "ROW_UPDATE"))
    assert (widest(one_sum), stores(one_sum)) == (1, 0)
    assert (widest(row), stores(row)) == (4, assembly.multiplies(row))


def test_the_vector_kernel_of_the_primer_has_four_sums_in_registers(target):
    loop = inner_loop(value("05", "VECTOR"), target)
    assert (widest(loop), assembly.multiplies(loop) % 4, stores(loop)) == (4, 0, 0)


@pytest.mark.parametrize(
    "sums", [12, 20, *(pytest.param(x, marks=pytest.mark.slow) for x in (30, 48))]
)
def test_chains_are_one_straight_loop_that_spills_only_beyond_the_registers(target, sums):
    loop = inner_loop(value("06", "CHAINS"), target, SUMS=sums)
    assert assembly.multiplies(loop) == sums
    assert bool(assembly.spills(loop)) == (sums >= TARGETS[target][1])


@pytest.mark.parametrize(("rows", "vectors"), [(6, 2), (6, 4), (12, 4)])
def test_a_tile_spills_only_if_it_needs_too_many_registers(target, rows, vectors):
    lanes, registers = TARGETS[target]
    loop = inner_loop(value("06", "KERNEL"), target, MR=rows, NR=vectors * lanes)
    assert (widest(loop), assembly.multiplies(loop) % (rows * vectors)) == (lanes, 0)
    assert bool(stores(loop)) == (rows * vectors + vectors + 1 > registers)
