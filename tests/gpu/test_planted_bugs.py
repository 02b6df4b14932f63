"""The checker of the shared suite fails a kernel that lacks any one barrier or bounds check."""

import pytest

from tiers import cudasim
from tiers.gpu.kernel import source
from tiers.testing import check_gemm

RACE, STRAY, EDGE = "Is a __syncthreads() missing?", "Is a bounds check missing?", "ragged edge"
BUGS = [
    ("shared", "__syncthreads();  // Each thread", "//", RACE),
    ("shared", "__syncthreads();  // Every thread", "//", RACE),
    ("registers", "__syncthreads();  // The tiles", "//", RACE),
    ("registers", "__syncthreads();  // Every thread", "//", RACE),
    ("warps", "__syncthreads();", "", RACE),
    ("tensor", "__syncthreads();", "", RACE),
    ("naive", "row >= job.m || ", "", EDGE),
    ("coalesced", " || col >= job.n", "", EDGE),
    ("shared", " && k0 + x < job.k", "", STRAY),
    ("shared", "if (row < job.m && col < job.n) finish", "finish", EDGE),
    ("registers", "if (i < rows && l < k)", "if (l < k)", STRAY),
    ("warps", "if (col + e < job.n)", "", EDGE),
    ("tensor", "if (row >= job.m) return;", "", EDGE),
    ("shared", "Sum sum = 0;", "if (row >= job.m) return; Sum sum = 0;", "barrier at shared.cu:"),
    ("tensor", "wait_for_copies<STAGES - 2>", "wait_for_copies<STAGES - 1>", RACE),
]
# Each takes a compilation, so only a race and a ragged edge are not marked as slow.
QUICK = [BUGS[0], BUGS[6]]


@pytest.mark.parametrize(
    ("variant", "right", "wrong", "symptom"),
    [pytest.param(*bug, marks=[pytest.mark.slow] * (bug not in QUICK)) for bug in BUGS],
)
def test_a_planted_bug_is_found(variant, right, wrong, symptom, monkeypatch):
    def broken(kernel):
        assert source(kernel).count(right) == 1
        return source(kernel).replace(right, wrong)

    monkeypatch.setattr(cudasim, "source", broken)
    report = check_gemm(
        f"cudasim:{variant}",
        dtypes="float16" if variant == "tensor" else "float32",
        # Only whole tiles are copied asynchronously.
        multiple_of=128 if "copies" in right else 1,
        contiguous=True,
    )
    assert not report.ok
    assert symptom in str(report)
