"""`matmul`, `dot`, `tensordot` and `einsum` on a GPU's arrays, and inside a CUDA graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shared.support import assert_same, whole

import tiers
from gpu import double as cupy_double
from tiers.gpu import arrays

quick = cupy_double.on("80", slow=())
#: It begins with the first two operands.
PATH = ["einsum_path", (0, 1), (0, 1)]


@quick
@pytest.mark.parametrize("subscripts", ["ij,jk,kl", "ij,ij->ji", "ii,jk->ik", "ij->j", "ij,ij"])
def test_einsum_gives_numpys_result(cupy, subscripts, rng):
    operands = [whole(rng, (3, 3), "float32") for _ in subscripts.split(",")]
    result = tiers.einsum(subscripts, *map(cupy.asarray, operands))
    assert_same(result.get(), np.einsum(subscripts, *operands))


@quick
@pytest.mark.parametrize("into_out", [False, True])
@pytest.mark.parametrize(
    ("dtype", "x", "y"),
    [("f2", 200, 0.01), ("f4", 1e25, 1e-30), ("f4", 1e-25, 1e30), ("c8", 1e25j, 1e-30)],
)
def test_no_intermediate_leaves_the_range(cupy, dtype, x, y, into_out):
    first, last = cupy.asarray(np.full(4, x, dtype)), cupy.asarray(np.full(3, y, dtype))
    out = cupy.empty(3, dtype) if into_out else None
    result = tiers.einsum("i,i,j->j", first, first, last, optimize=PATH, out=out)
    assert result.dtype == dtype and (result is out) == into_out
    assert_allclose(result.get(), 4 * x * x * y, rtol=1e-3)


@quick
def test_a_float64_intermediate_does_not_overflow(cupy):
    x, y = cupy.asarray(np.full(4, 1e200)), cupy.asarray(np.full(3, 1e-300))
    assert_allclose(tiers.einsum("j,i,i->j", y, x, x).get(), 4e100)


@quick
def test_a_view_comes_to_the_host_without_being_expanded(cupy):
    x = cupy.broadcast_to(cupy.asarray(np.arange(6.0))[::-2], (1000, 3))
    host = arrays.to_host(x)
    assert_same(host, np.tile([5.0, 3, 1], (1000, 1)))
    assert host.base.nbytes == 40


def test_an_intermediate_does_not_overflow_in_a_graph(double):
    x, y = double.zeros(4, "f4"), double.asarray(np.full(3, 1e-30, "f4"))
    with double.cuda.Stream() as stream:
        stream.begin_capture()
        result = tiers.einsum("i,i,j->j", x, x, y, optimize=PATH)
        graph = stream.end_capture()
    x._host[...] = 1e25
    graph.launch()
    assert_allclose(result.get(), 4e20, rtol=1e-6)


#: Each has the dtype of x, that of out or None, and a call for NumPy or for us.
CALLS = {
    "cast": ("f8", None, lambda lib, x, _: lib.matmul(x, x, dtype="f4")),
    "cast of out": ("f4", "f8", lambda lib, x, out: lib.matmul(x, x, out)),
    "bool": ("?", None, lambda lib, x, _: lib.matmul(x, x)),
    "bool into out": ("?", "?", lambda lib, x, out: lib.matmul(x, x, out)),
    "order": ("f4", None, lambda lib, x, _: lib.matmul(x, x, order="F")),
    "axes": ("f4", None, lambda lib, x, _: lib.matmul(x, x, axes=[(1, 0)] * 3, order="C")),
    "tensordot": ("f4", None, lambda lib, x, _: lib.tensordot(x, x.T)),
    "dot in place": ("f4", "f4", lambda lib, x, out: lib.dot(x, out, out)),
    "einsum's copy": ("f4", None, lambda lib, x, _: lib.einsum("ij,ji", x, x)),
    "einsum's chain": ("f8", None, lambda lib, x, _: lib.einsum("ij,jk,kl", x, x, x)),
    "einsum's sum": ("f4", "f4", lambda lib, x, out: lib.einsum("ij,kl->ik", x, x, out=out)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_graph_owns_all_but_the_result(double, name, rng):
    dtype, out_dtype, call = CALLS[name]
    x, out = double.zeros((3, 3), dtype), out_dtype and double.asarray(np.eye(3, dtype=out_dtype))
    from_pool = double.state.from_pool
    with double.cuda.Stream() as stream:
        stream.begin_capture()
        result = call(tiers, x, out)
        graph = stream.end_capture()
    assert double.state.from_pool - from_pool == (out_dtype is None)
    assert graph.memory and result.data.mem not in graph.memory
    for _ in range(2):
        x._host[...] = rng.integers(0, 3, (3, 3))
        expected = call(np, x.get(), out.get() if out_dtype else None)
        graph.launch()
        assert_same(result.get(), expected)
