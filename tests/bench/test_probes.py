"""Wrong results that a rounding bound would hide are never timed, and honest ones always are."""

import math

import numpy as np
import pytest
from checker import kernels
from shared.support import DTYPES

from tiers import bench
from tiers.bench.cases import Case
from tiers.bench.probes import Probes


def outcome(function, shape, dtype="float32"):
    (record,) = bench.run([function], [shape], dtype=dtype, threads=1, max_seconds=math.inf)
    return record


def honest(a, b):
    wide = np.float32 if a.itemsize == 2 and a.dtype.kind not in "iu" else a.dtype
    return (a.astype(wide) @ b.astype(wide)).astype(a.dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kept", [pytest.param(25_000, marks=pytest.mark.slow), 49_999])
def test_a_long_sum_may_lose_no_term(dtype, kept):
    record = outcome(lambda a, b: honest(a[:, :kept], b[:kept]), (3, 4, 50_000), dtype)
    assert record.status == "wrong"


def without_last_bit(x):
    x = x.copy()
    parts = x.view(np.finfo(x.dtype).dtype) if x.dtype.kind == "c" else x
    bits = parts.view(f"u{parts.itemsize}")
    bits -= bits % 2
    return x


@pytest.mark.parametrize("shape", [(1, 1, 3000), (9, 7, 600)])
@pytest.mark.parametrize("dtype", [x for x in DTYPES if "int" not in x])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: honest(without_last_bit(a), b),
        lambda a, b: honest(a, without_last_bit(b)),
    ],
    ids=["a", "b"],
)
def test_an_operand_may_lose_no_bit(function, dtype, shape):
    assert outcome(function, shape, dtype).status == "wrong"


@pytest.mark.parametrize("side", [0, 1])
def test_float16_in_a_part_of_the_product_is_found(side):
    def mostly_right(a, b):
        c = a @ b
        c[32:] = (a[32:].astype("f2").astype("f4") if side else a[32:]) @ (
            b if side else b.astype("f2").astype("f4")
        )
        return c

    record = outcome(mostly_right, (40, 8, 4096))
    assert (record.status, record.note[:32]) == ("wrong", "on numbers that need every bit, ")


def test_a_result_that_is_remembered_is_found():
    memory = {}
    record = outcome(lambda a, b: memory.setdefault(a.shape, a @ b), (4, 4, 4))
    assert record.status == "wrong"


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        *((honest, dtype) for dtype in DTYPES),
        (kernels.backwards, "float32"),
        (kernels.smallest_last, "float32"),
        (kernels.split_k, "complex64"),
        (kernels.in_float64, "bfloat16"),
        (kernels.three_multiplications, "complex64"),
        (kernels.strassen, "float32"),
        (kernels.strassen, "float64"),
        (kernels.as_lists, "float32"),
        (kernels.as_lists, "int8"),
        (kernels.adds_into, "float64"),
    ],
)
def test_honest_functions_are_timed(function, dtype):
    record = outcome(function, (16, 24, 200), dtype)
    assert record.ok, record.note


def test_probes_do_not_depend_on_the_numbers_in_a_users_files():
    zeros = np.zeros((4, 4), np.int32)
    probes = Probes(Case((4, 4), (4, 4), "int32", given=(zeros, zeros)).operands())
    assert probes.fault(lambda operands: zeros).startswith("on whole numbers, 16 of 16")


@pytest.mark.parametrize("layout", ["T", "z.real", "x[::2, ::2]"])
def test_probes_have_the_timed_strides_and_batches(layout):
    timed, seen = Case((2, 1, 40, 6), (3, 6, 50), layouts=(layout, layout)).operands(), set()

    def multiply(operands):
        seen.add((operands.a.strides, operands.b.strides))
        return operands.a @ operands.b

    assert Probes(timed).fault(multiply) is None
    assert seen == {(timed.a.strides, timed.b.strides)}
