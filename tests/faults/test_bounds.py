"""No kernel reads or writes a byte outside its operands. CI runs this under sanitizers too.

GEMM_TIERS_RANDOM_CALLS sets how many calls each test makes.
"""

import math
import os
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from shared.support import EMULATED, UNIT_PATHS, UNITS, forcing_units

import tiers
from faults.random_calls import FILLING, RandomCalls, between_guard_pages, on_the_heap
from faults.support import cpu_tiers, python
from tiers.packed.tier import set_workspace

COUNT = int(os.environ.get("GEMM_TIERS_RANDOM_CALLS", 100))
ALLOCATORS = {
    "heap": on_the_heap,
    "guard before": partial(between_guard_pages, at_end=False),
    "guard after": partial(between_guard_pages, at_end=True),
}
TIERS = [*cpu_tiers("blocked", "packed", "blas"), *(f"packed:{name}" for name in EMULATED)]


def check(call, expected, tier):
    before = [x.memory.copy() for x in call.inputs]
    set_workspace(None)  # A spare may be larger than the plan needs, which would hide an overrun.
    result = tiers.gemm(**call.awkward, tier=tier)
    if call.plain.get("activation") in (None, "relu", "relu6"):
        assert_array_equal(result, expected)
    else:
        ulps = 4 * {2: 2**-7, 4: 2**-23, 8: 2**-52}[expected.itemsize]
        assert_allclose(result.astype(float), expected.astype(float), rtol=ulps, atol=4 * ulps)

    for x, original in zip(call.inputs, before, strict=True):
        assert np.array_equal(x.memory, original), "an input was written"
    if call.out:
        call.out.array[...] = np.full(result.itemsize, FILLING, np.uint8).view(result.dtype)
        assert np.all(call.out.memory == FILLING), "a gap in out was written"


@pytest.mark.parametrize("memory", ALLOCATORS)
def test_random_calls_are_right_and_stay_inside_their_operands(memory, monkeypatch):
    monkeypatch.setattr(tiers.packed, "VARIANTS", (*tiers.packed.VARIANTS, *EMULATED))
    ran = set()
    for number in range(COUNT + COUNT // 4):
        seed = [list(ALLOCATORS).index(memory), number]
        calls = RandomCalls(seed, ALLOCATORS[memory])
        call = calls.call() if number < COUNT else calls.call_with_weights()
        expected = tiers.gemm(**call.plain, tier="blocked:ikj")
        untouched = call.out and call.out.memory.copy()
        for tier in TIERS:
            if call.out:
                call.out.memory[:] = untouched
            try:
                check(call, expected, tier)
                ran.add(tier)
            except tiers.UnsupportedError:
                assert not tier.startswith("packed")
            except AssertionError as error:
                error.add_note(f"seed {seed}\n{tiers.explain(**call.awkward, tier=tier)}")
                raise
    assert ran == set(TIERS)


@pytest.mark.parametrize("memory", ALLOCATORS)
@pytest.mark.parametrize("variant", dict.fromkeys(variant for variant, *_ in UNITS))
def test_the_matrix_units_are_right_and_stay_inside_their_operands(variant, memory):
    seed, taken, tier = [list(ALLOCATORS).index(memory), 0], 0, f"packed:{variant}"
    with forcing_units():
        while taken < COUNT // 5:
            seed[1] += 1
            calls = RandomCalls(seed, ALLOCATORS[memory])
            call = calls.call() if seed[1] % 8 else calls.call_with_weights()
            if tiers.explain(**call.awkward, tier=tier).path in UNIT_PATHS:
                check(call, tiers.gemm(**call.plain, tier="blocked:ikj"), tier)
                taken += 1


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("k", [131, 1001])
def test_a_stack_that_is_fetched_ahead_is_right_and_read_within_bounds(at_end, k, rng):
    shape = (2**25 // (4 * k * 67), k, 67)
    b = between_guard_pages(4 * math.prod(shape), at_end=at_end).view(np.float32).reshape(shape)
    a, b[...] = np.float32(rng.integers(-3, 4, (len(b), 3, k))), rng.integers(-3, 4, shape)
    for order in (1, -1):
        assert_array_equal(tiers.gemm(a, b[::order], tier="packed"), a @ b[::order])
        with tiers.packed.planning(cpu="zen3"):  # This record reads each matrix ahead.
            assert_array_equal(tiers.gemm(a, b[::order], tier="packed"), a @ b[::order])


def test_the_random_calls_reach_every_path():
    calls = (RandomCalls([0, number], on_the_heap).call() for number in range(1200))
    paths = {tiers.explain(**call.awkward, tier="packed").path for call in calls}
    assert paths | {"codes", "unpacked", "rounded", "strassen", *UNIT_PATHS} == set(
        tiers.packed.PATHS
    )


def test_the_calls_with_weights_reach_their_paths():
    calls = (RandomCalls([0, number], on_the_heap).call_with_weights() for number in range(40))
    paths = {tiers.explain(**call.awkward, tier="packed").path for call in calls}
    assert paths >= {"codes", "unpacked", "rounded"}


@pytest.mark.parametrize(("at_end", "offset"), [(True, 100), (False, -1)])
def test_a_guard_page_catches_one_stray_byte(at_end, offset):
    code = f"""
import ctypes
from faults.random_calls import between_guard_pages
if os.name == "nt":
    ctypes.windll.kernel32.SetErrorMode(2)  # no dialog
else:
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
memory = between_guard_pages(100, at_end={at_end})
ctypes.c_char.from_address(memory.ctypes.data + {offset}).value
"""
    with pytest.raises(AssertionError, match=r"Segmentation fault|Bus error|access violation"):
        python(code)
