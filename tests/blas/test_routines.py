"""The `blas` tier takes the routine that fits, and each is right on every layout."""

import os
import signal
import threading
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from faults.support import in_new_process, python
from faults.system import needs_fork
from numpy.testing import assert_array_equal

import tiers
from tiers.blas import gemm, pool
from tiers.testing.cases import random_matrix

DTYPES = ["float32", "float64", "complex64", "complex128"]
LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.mT.copy().mT,
    "every other row": lambda x: x.repeat(2, -2)[..., ::2, :],
    "every other column": lambda x: x.repeat(3, -1)[..., ::3],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
}


def routine(*operands, **options):
    return tiers.explain(*operands, tier="blas", **options).reason.split()[0]


def test_each_product_goes_to_the_routine_that_fits():
    x, z, v = np.ones((5, 3), "float32"), np.ones((5, 3), "complex128"), np.ones(3, "float32")
    assert routine(x, x.T.copy()) == "sgemm"
    assert routine(x, v) == routine(v, x.T) == routine(x, x[:3, 0]) == "sgemv"
    assert routine(v, v) == routine(v, x[:3, 0]) == "sdot"
    assert routine(x, x.T) == routine(x.T, x) == "ssyrk"
    assert routine(z[0], z[1]) == "zdotu"
    assert routine(z[0], z[1], alpha=1 + 1j) == "zgemv"
    assert routine(z, z.T) == "zsyrk"
    assert routine(z, z, trans_b="C") == routine(z, z, trans_a="C") == "zherk"
    assert routine(z, z[:, 0].copy(), trans_a="C") == "zgemm"
    assert routine(x[:2], x.T) == routine(x, x.T, np.ones((5, 5), "float32")) == "sgemm"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 7), (5, 1, 7), (1, 6, 7), (5, 1, 1), (5, 6, 7)])
def test_vectors_and_matrices_are_right_in_every_layout(rng, dtype, m, n, k):
    a, b, c = (random_matrix(rng, (2, *x), dtype, "whole") for x in [(m, k), (k, n), (m, n)])
    for for_a, for_b, for_out in product(LAYOUTS.values(), repeat=3):
        out = for_out(np.full_like(c, np.nan))
        assert np.array_equal(gemm(for_a(a), for_b(b), out=out), a @ b)
        out[...] = c
        gemm(for_a(a).mT, for_b(b), out, trans_a="C", alpha=2, beta=-3, out=out)
        assert np.array_equal(out, 2 * a.conj() @ b - 3 * c)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (131, 3), (3, 2, 13, 40)])
@pytest.mark.parametrize(("trans_a", "trans_b"), ["NT", "TN", "NC", "CN"])
def test_a_matrix_by_its_own_transpose_is_exactly_symmetric(rng, dtype, shape, trans_a, trans_b):
    x = random_matrix(rng, shape, dtype)
    forms = {"N": x, "T": x.mT, "C": x.mT.conj()}
    expected = 0.3 * forms[trans_a].astype("complex128") @ forms[trans_b]
    options = {"alpha": 0.3, "trans_a": trans_a, "trans_b": trans_b}
    for layout, order in product(LAYOUTS.values(), ["rows", "columns", "reversed"]):
        a = layout(x)
        result = gemm(a, a, out=LAYOUTS[order](np.full(expected.shape, np.nan, dtype)), **options)
        assert np.array_equal(result, result.mT.conj() if "C" in trans_a + trans_b else result.mT)
        assert abs(result - expected).max() < 1000 * np.finfo(dtype).eps


def test_symmetry_survives_a_wider_result_an_activation_and_two_conjugates(rng):
    x, z = random_matrix(rng, (37, 90), "float32"), random_matrix(rng, (37, 90), "complex64")
    for result, expected in [
        (gemm(x, x.T, out_dtype="complex128", alpha=1j), 1j * x @ x.T),
        (gemm(x, x.T, activation="relu"), np.maximum(x @ x.T, 0)),
        (gemm(z.T, z, trans_a="C", trans_b="C"), z.conj() @ z.conj().T),
    ]:
        assert_array_equal(result, result.T)
        np.testing.assert_allclose(result, expected, atol=1e-3)


def test_only_one_operand_of_a_symmetric_product_is_copied():
    x = np.ones((10, 40))[:, ::2]
    assert tiers.explain(x, x.T, tier="blas").workspace_bytes == 10 * 20 * 8


@needs_fork
@in_new_process(OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS=None)
def test_a_fork_waits_for_the_calls_of_other_threads():
    signal.alarm(60)
    x, begun, done, right = np.ones((300, 300)), threading.Barrier(3), threading.Event(), []

    def work(threads):
        gemm(x, x)
        begun.wait()
        while not done.is_set():
            right.append((gemm(x, x, threads=threads) == 300).all())

    for threads in (2, 2), (1, 1):
        done.clear()
        workers = [threading.Thread(target=work, args=[count]) for count in threads]
        for worker in workers:
            worker.start()
        begun.wait()
        for _ in range(4):
            if (child := os.fork()) == 0:
                is_unbound = not getattr(pool.setting(), "bounds", [])
                os._exit(not (is_unbound and (gemm(x, x) == 300).all()))
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        for worker in workers:
            worker.join()
    assert right and all(right)


OPENBLAS_64 = list(Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64_*"))


@pytest.mark.skipif(not OPENBLAS_64, reason="this NumPy brings no such BLAS")
def test_a_blas_with_64_bit_integers_works_too():
    """SciPy's table of functions is pointed at NumPy's OpenBLAS, which has them."""
    python(f"""
import ctypes, numpy as np, scipy
from scipy.linalg import cython_blas
from blas import test_routines as tests

library, used = ctypes.CDLL({str(OPENBLAS_64[0])!r}), set()
new_capsule = ctypes.pythonapi.PyCapsule_New
new_capsule.restype, new_capsule.argtypes = ctypes.py_object, [ctypes.c_void_p] * 3

class Table(dict):
    def __missing__(self, name):
        used.add(name[1:])
        return new_capsule(library[f"scipy_{{name}}_64_"], None, None)

cython_blas.__pyx_capi__ = Table()
rng = np.random.default_rng(0)
for sizes in (1, 1, 7), (5, 1, 7), (5, 6, 7):
    tests.test_vectors_and_matrices_are_right_in_every_layout(rng, "float64", *sizes)
for trans in "TC":
    tests.test_a_matrix_by_its_own_transpose_is_exactly_symmetric(rng, "F", (9, 5), "N", trans)
assert used == {{"gemm", "gemv", "dot", "syrk", "herk"}}
""")
