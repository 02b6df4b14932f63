"""`dot`, `tensordot` and `einsum` against NumPy's. Small whole numbers make every order exact."""

import itertools
import random
import tracemalloc
from functools import partial

import numpy as np
import opt_einsum
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from shared.support import DTYPES, assert_same

import tiers
from tiers.core.rules import as_dtype
from tiers.interop import matmul
from tiers.interop.einsum import costs, recipes, running

NAMES = [name for name in ("bool", *DTYPES) if name != "bfloat16"]


def offer(arguments, options, forced=False):
    return running.offer(arguments, options, forced)


@pytest.fixture(autouse=True)
def any_way(request, monkeypatch):
    """Have small sums take steps at random, since the real costs would leave them all to NumPy."""
    if "real_costs" not in request.fixturenames:
        chance = random.Random(0)
        for name in ("by_numpy", "by_gemm"):
            monkeypatch.setattr(costs, name, lambda *_: chance.uniform(1, 2) ** 10)
        monkeypatch.setitem(recipes.CAUTION, "einsum", (0, 0))
    yield
    running.forget()


@pytest.fixture
def real_costs():
    running.forget()


@pytest.fixture
def products(monkeypatch):
    """The arguments of each call of `gemm`."""
    calls, product = [], matmul.product
    monkeypatch.setattr(matmul, "product", lambda *x: calls.append(x) or product(*x))
    return calls


def numbers(rng, shape, dtype="float32"):
    """Return values of -1, 0 and 1, with the axes in any order, step and direction in memory."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 2, -1], len(shape))
    low = 0 if as_dtype(dtype).kind == "u" else -1
    x = rng.integers(low, 2, [shape[i] * abs(steps[i]) for i in order]).astype(as_dtype(dtype))
    return x.transpose(np.argsort(order))[(..., *(slice(None, None, s) for s in steps))]


def assert_like_numpy(name, *arguments, **options):
    try:
        expected = getattr(np, name)(*arguments, **options)
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            getattr(tiers, name)(*arguments, **options)
        return
    result = getattr(tiers, name)(*arguments, **options)
    assert type(result) is type(expected)
    assert_same(np.asarray(result), expected)
    assert name == "einsum" or result.flags.c_contiguous


def test_dot_of_every_rank(rng):
    shapes = [(), (3,), (1,), (2, 3), (3, 3), (0, 3), (3, 0), (4, 3, 3), (2, 1, 3, 2)]
    for a, b in itertools.product(shapes, repeat=2):
        assert_like_numpy("dot", numbers(rng, a), numbers(rng, b))
    assert_like_numpy("dot", [[1, 2]], (0.5, 2))
    assert_like_numpy("dot", 2, 3)


def test_every_pair_of_dtypes(rng):
    for a, b in itertools.product(NAMES, repeat=2):
        x, y = numbers(rng, (2, 3, 4), a), numbers(rng, (4, 3), b)
        assert_like_numpy("dot", x, y)
        assert_like_numpy("tensordot", x, y, 1)
        assert_like_numpy("einsum", "ijk,kj->i", x, y)


def test_bfloat16_stays_bfloat16(rng):
    x = numbers(rng, (3, 3), "bfloat16")
    expected = tiers.gemm(x, x)
    for result in (tiers.dot(x, x), tiers.tensordot(x, x, 1), tiers.einsum("ij,jk", x, x)):
        assert_same(result, expected)
    assert_same(tiers.einsum("ij,jk->i", x, x), expected.astype("f4").sum(1).astype(x.dtype))
    assert tiers.dot(x, x.astype(np.float16)).dtype == np.float32


def test_dot_into_out(rng):
    a, b = numbers(rng, (2, 3, 3)), numbers(rng, (4, 3, 2))
    out = np.empty((2, 3, 4, 2), np.float32)
    assert tiers.dot(a, b, out) is out
    assert_same(out, np.dot(a, b))
    square = a[0].copy()
    assert_same(tiers.dot(square, square, square), np.dot(a[0], a[0]))
    for wrong in (out[0], out.astype(float)):
        with pytest.raises(ValueError, match="out is"):
            tiers.dot(a, b, wrong)


def test_tensordot_over_every_choice_of_axes(rng):
    for count in range(4):
        for axes in itertools.product(itertools.permutations(range(-1, 2), count), repeat=2):
            a, b = numbers(rng, (3, 3, 3)), numbers(rng, (3, 3, 3))
            assert_like_numpy("tensordot", a, b, axes)
    for axes in (0, 1, 2, 3, 4, (0, 1), ([0], 2), ([0, 0], [0, 1]), ([0, 1], [0]), (3, 0), (0,)):
        assert_like_numpy("tensordot", a, b, axes)
        assert_like_numpy("tensordot", a[:2], b[:, :1], axes)


@st.composite
def sums(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    sizes = dict(
        zip("abcdeF", rng.choice([0, 1, 2, 3, 4], 6, p=[0.02, 0.1, *[0.88 / 3] * 3]), strict=True)
    )
    terms = draw(st.lists(st.text("abcdeF", max_size=5), min_size=1, max_size=4))
    used = sorted(set("".join(terms)))
    result = draw(st.none() | st.permutations(used))
    subscripts = ",".join(terms)
    if result is not None:
        subscripts += "->" + "".join(x for x in result if rng.random() < 0.6)
    dtypes = ["float64", "int8", "bool", "complex64", "float16"][: 5 if len(terms) < 3 else 4]
    dtypes = rng.choice(dtypes, rng.choice([1, 1, 2]))
    operands = []
    for term in terms:
        stretched = {x for x in sorted(set(term)) if rng.random() < 0.1}
        shape = [1 if x in stretched else sizes[x] for x in term]
        operands.append(numbers(rng, shape, rng.choice(dtypes)))
    return subscripts, *operands


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sums())
def test_any_einsum(arguments):
    assert_like_numpy("einsum", *arguments)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sums(), st.sampled_from("KKKCFA"))
def test_an_offer_that_is_taken_has_numpys_strides(arguments, order):
    reason, result = offer(arguments, {"order": order}, forced=True)
    assert reason is None or len(arguments) == 2
    if reason is None:
        expected = np.einsum(*arguments, order=order)
        assert type(result) is type(expected) and result.base is None
        assert_same(np.asarray(result), expected)
        assert result.strides == expected.strides or not result.size


def test_an_offer_is_taken_where_we_gain(rng, real_costs):
    a, wide = np.ones((4, 64, 64), "f"), np.ones((3000, 64), "f")
    out = np.empty_like(a)
    assert offer(("bij,bjk->bik", a, a), {"out": out})[1] is out
    assert_same(out, 64 * a)
    assert_same(offer((a, [0, 1, 2], a, [0, 2, 3], [0, 1, 3]), {})[1], out)
    for _ in range(2):
        assert offer(("ij,jk", a[0, :9, :9], a[0, :9, :9]), {}) == ("too small to gain", None)
        assert offer(("ij,ij->j", wide, wide), {}) == ("NumPy's loops are as fast", None)
        assert offer(("ij->ji", wide), {}) == ("it has one operand", None)


def test_an_offer_leaves_what_is_wrong_or_unusual_to_numpy():
    a = np.ones((3, 3))
    for arguments in [
        (),
        ("ij,jk", a, a[:2]),
        ("ij,jk->z", a, a),
        ("ij,jk", a, a.tolist()),
        ("ij,jk", a, np.ma.array(a)),
        ("ij,jk", a, a.astype(object)),
        (a, [0, 0.5], a, [1, 2]),
    ]:
        assert offer(arguments, {}, forced=True)[0]
    outs = [None, a, a[0].copy(), a.astype("D")[:, :2], np.broadcast_to(a.copy(), a.shape)]
    others = [{"dtype": "f", "casting": "unsafe"}, {"casting": "any"}, {"order": 1}, {"axes": 1}]
    for options in [{"out": x} for x in outs] + others:
        assert offer(("ij,jk", a, a), options, forced=True)[0]
    assert_same(a, np.ones((3, 3)))


def test_an_offer_gives_numpys_infinities_nans_and_zeros(real_costs):
    large, small, signs = np.full(4, 1e200), np.full(2, 1e-300), np.array([2.0, -1])
    assert offer(("j,i,i->j", small, large, large), {}, forced=True)[0]
    assert offer(("ik,kj->j", np.outer(signs, [1, 1]), np.diag([np.inf, 1])), {}, forced=True)[0]
    assert offer(("i,i,i", np.array([np.inf + 0j, 1]), signs, signs), {}, forced=True)[0]
    assert_same(offer(("i,j,j->i", signs * np.nan, signs, signs), {}, True)[1], signs * np.nan)
    reason, zeros = offer(("i,j,k", -np.ones(30), np.zeros(40), np.ones(9000)), {})
    assert reason or not np.signbit(zeros).any()


def test_offers_stop_planning_for_shapes_that_never_return(real_costs):
    x = np.ones((600, 8))
    reasons = [offer(("ij,ij->j", x[:n], x[:n]), {})[0] for n in range(500, 600)]
    assert reasons[0] != reasons[-1] == "its shapes keep changing"


@pytest.mark.parametrize(
    ("subscripts", "a", "b"),
    [
        ("bhwc,bhwc->c", (8, 28, 28, 64), (8, 28, 28, 64)),
        ("ij,ij->j", (500, 500), (500, 500)),
        ("prqs,rs->pq", (30, 30, 30, 30), (30, 30)),
    ],
)
def test_a_sum_that_reads_each_element_once_copies_none(subscripts, a, b, real_costs):
    a, b = np.ones(a), np.ones(b)
    result, peak = peak_memory(tiers.einsum, subscripts, a, b)
    assert peak < a.nbytes / 8
    assert_same(result, np.einsum(subscripts, a, b))


def test_numpys_loops_lose_no_terms_of_ours(real_costs):
    for dtype, count in [("f", 2**24 + 2**20), ("e", 4096)]:
        x = np.broadcast_to(np.ones(16, dtype), (count, 16))
        assert_same(tiers.einsum("ij,ij->j", x, x), np.full(16, count, dtype))
    x = np.float16([[2048, 2048], [1, 1], [1, 1]])
    assert_same(tiers.einsum("ij,j,j->j", x, x[1], x[1]), np.float16([2050, 2050]))


def test_the_other_forms_of_einsum(rng):
    a, b, c = numbers(rng, (2, 1, 3, 4)), numbers(rng, (5, 4, 3)), numbers(rng, (3, 3))
    assert_like_numpy("einsum", "...ij, ...jk -> ...ki", a, b)
    assert_like_numpy("einsum", "...ij,...jk,kl", a, b, c)
    assert_like_numpy("einsum", a, [..., 0, 1], b, [..., 1, 2], [..., 2, 0])
    assert_like_numpy("einsum", c, [27, 1], c, [1, 0])
    assert_like_numpy("einsum", "ij,jk", c.tolist(), c.astype(object))
    assert_like_numpy("einsum", "ij,jk", c, c, dtype="float64")
    assert_like_numpy("einsum", "ij,jk", c, c, dtype="int32")
    for optimize in (False, "greedy", ["einsum_path", (0, 2), (0, 1)], ["einsum_path", (0, 1, 2)]):
        assert_like_numpy("einsum", "ij,jk,kl", c, c, c, optimize=optimize)
    for wrong in ("ij,jk->iz", "ij,jk->ii", "ijk,jk", "ij", "ij,jk,kl", "ij,jk->i->k"):
        assert_like_numpy("einsum", wrong, c, c)
    assert_like_numpy("einsum", "ij,jk", c, b[0])
    assert_like_numpy("einsum", "nij,nij->n", b, b[::-1])


def test_einsum_takes_every_form_of_optimize_that_numpy_does(rng):
    c = numbers(rng, (3, 3))
    limits = [("greedy", 1000), ["optimal", 1e3], ("greedy", 0), ("greedy", 2)]
    paths = [("einsum_path", (0, 2), [0, 1]), ["einsum_path", (0,), (0, 1), (0, 1)]]
    refused = [1, 2.5, [], ("greedy",), ("greedy", "1"), ("greedy", None), ("greedy", 1, 2)]
    for optimize in (None, True, "optimal", *limits, *paths, *refused):
        assert_like_numpy("einsum", "ij,jk,kl", c, c, c, optimize=optimize)
        assert_like_numpy("einsum", "ij->j", c, optimize=None if optimize in paths else optimize)
    for optimize, error in [("best", KeyError), (["einsum_path", (0, 1)], RuntimeError)]:
        for einsum in (np.einsum, tiers.einsum):
            with pytest.raises(error):
                einsum("ij,jk,kl", c, c, c, optimize=optimize)
    for opt_einsums in ("dp", [(0, 1), (0, 1)], opt_einsum.RandomGreedy()):
        assert_same(tiers.einsum("ij,jk,kl", c, c, c, optimize=opt_einsums), c @ c @ c)


def test_einsum_refuses_the_subscripts_that_numpy_does(rng):
    c = numbers(rng, (3, 3))
    for wrong in ("...j,...j->", "...j,ij->i", "iå,åk", "i1,1k", "i.,jk", "ij,jk- >ik", "ij,jk,"):
        assert_like_numpy("einsum", wrong, c, c)
    for labels in ([52, 0], [-1, 0], ["i", 0], [0.5, 0], [..., 0], [np.int8(1), 0]):
        assert_like_numpy("einsum", c, labels, c, [0, 1], [])
    many = [np.ones(2)] * 70
    assert tiers.einsum(",".join("i" * 70), *many) == 2


@pytest.mark.parametrize("caution", [(0, 0), (1e9, 1)])
def test_einsum_takes_order_and_casting(rng, caution, monkeypatch):
    monkeypatch.setitem(recipes.CAUTION, "einsum", caution)
    a, b = numbers(rng, (3, 4)) * 1.5, numbers(rng, (4, 5))
    for casting, dtype in itertools.product(["no", "safe", "same_kind", "unsafe"], "edi"):
        assert_like_numpy("einsum", "ij,jk", a, b, dtype=dtype, casting=casting)
    for order in "CF":
        assert tiers.einsum("ij,jk", a, b, order=order).flags[order]
    assert_like_numpy("einsum", "ij,jk", a, b, order="X")


@pytest.fixture(params=["this system", "no long double"])
def any_system(request, monkeypatch):
    if request.param == "no long double":
        monkeypatch.setattr("tiers.interop.einsum.overflow.HAS_LONG_DOUBLE", False)


@pytest.mark.usefixtures("any_system")
@pytest.mark.parametrize(
    ("dtype", "large", "small"),
    [
        ("float16", 200, 0.01),
        ("bfloat16", 1e20, 1e-30),
        ("float32", 1e20, 1e-30),
        ("complex64", 1e20j, 1e-30),
        ("float64", 1e200, 1e-300),
        ("float16", 1e-4, 6e4),
        ("float32", 1e-25, 1e30),
    ],
)
def test_no_intermediate_leaves_the_range_where_numpys_terms_do_not(dtype, large, small):
    dtype = as_dtype(dtype)
    x, y = np.full(4, large, dtype), np.array([small, np.nan if abs(large) > 1 else 0], dtype)
    expected = 4 * y.astype(complex) * complex(x[0]) * complex(x[0])
    tolerance = 0.01 if dtype.itemsize == 2 else 1e-6
    for out in (None, y):
        result = tiers.einsum("j,i,i->j", y, x, x, out=out)
        assert result.dtype == dtype
        np.testing.assert_allclose(result.astype(complex), expected, tolerance)


@pytest.mark.parametrize(("dtype", "value"), [("e", 1), ("f", 1e35), ("d", 1e305)])
def test_nor_does_a_sum_within_one_operand(dtype, value):
    if dtype == "d" and np.finfo(np.longdouble).max == np.finfo(dtype).max:
        pytest.skip("this machine has no wider type")
    result = tiers.einsum("ij,k->k", np.full((300, 300), value, dtype), np.full(2, 2**-10, dtype))
    np.testing.assert_allclose(result, value * (90_000 / 1024), 1e-3)


def peak_memory(call, *arguments):
    call(*arguments)  # This imports and plans.
    tracemalloc.start()
    try:
        return call(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("view", ["windows", "broadcast"])
@pytest.mark.parametrize(
    "subscripts",
    [
        "ijkl,kl->ij",
        "ijkl,ij->kl",
        "ijkl,ijkl->",
        "ijkl,kj->il",
        "ijkl,ijkl,kl->ij",
        "ijkl,ijkl,ijkl->",
        "ijkl,ijk->i",
    ],
)
def test_a_view_that_repeats_elements_is_not_expanded(subscripts, view, rng):
    image = rng.integers(-1, 2, (101, 102)).astype(np.int64)
    x = sliding_window_view(image, (30, 31))
    x = x if view == "windows" else np.broadcast_to(x[:, :1, :1].copy(), x.shape)
    terms, sizes = subscripts.partition("->")[0].split(","), dict(zip("ijkl", x.shape, strict=True))
    operands = [
        x if term == "ijkl" else numbers(rng, [*map(sizes.get, term)], "i8") for term in terms
    ]
    result, peak = peak_memory(tiers.einsum, subscripts, *operands)
    assert peak < x.nbytes / 4
    assert_same(np.asarray(result), np.einsum(subscripts, *operands))


def test_nor_is_it_in_tensordot_dot_or_a_cast(rng):
    x = sliding_window_view(rng.integers(-1, 2, (101, 102)).astype(float), (30, 31))
    repeated, small = np.broadcast_to(x[0, 0], x.shape), numbers(rng, (31, 1))
    for ours, numpys, arguments in [
        (tiers.tensordot, np.tensordot, (x, x[0, 0])),
        (tiers.tensordot, np.tensordot, (x[..., 0, 0], x, ([0, 1], [0, 1]))),
        (tiers.dot, np.dot, (small[:30].T, x)),
        (*(partial(f, dtype="f4") for f in (tiers.matmul, np.matmul)), (repeated, small)),
    ]:
        result, peak = peak_memory(ours, *arguments)
        assert peak < x.nbytes / 4
        assert_same(result, numpys(*arguments))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex64"])
def test_pieces_add_up_in_every_dtype_and_into_an_operand(dtype, rng, monkeypatch):
    monkeypatch.setattr(recipes, "PIECE", 7)
    image = numbers(rng, (7, 8), dtype)
    x = sliding_window_view(image, (3, 4))
    for subscripts in ("ijkl,ijkl->k", "ijkl,ijkl,ijkl->j", "ijkl,ijml,ijkn->"):
        assert_like_numpy("einsum", subscripts, *[x] * (subscripts.count(",") + 1))
    expected = np.einsum("ijkl,kl->ij", x, x[0, 0])
    assert_same(tiers.einsum("ijkl,kl->ij", x, x[0, 0], out=image[2:, 3:]), expected)


def test_halves_of_a_float16_sum_do_not_overflow():
    column = np.repeat(np.float16([[1], [-1]]), 512, 0)
    x = np.broadcast_to(column, (1024, 1024))
    assert tiers.tensordot(x, np.ones(x.shape, np.float16)) == 0


def test_gates_on_long_complex_rows(rng):
    state, gate = numbers(rng, (4, 2, 3, 2, 64), "complex64"), numbers(rng, (2,) * 4, "complex64")
    assert_like_numpy("einsum", "xiyjz,klij->xkylz", state, gate)
    assert_like_numpy("tensordot", gate[0, 0], np.ones((3, 2, 256), "complex64"), (1, 1))


def test_einsum_into_out(rng):
    a, b = numbers(rng, (3, 4, 5), "int8") * np.int8(100), numbers(rng, (5, 4), "int8")
    for subscripts in ("ijk,kl->lij", "ijk,kj->ijk"):
        shape = np.einsum(subscripts, a, b).shape
        for dtype in ("int8", "int32"):
            out = numbers(rng, shape, dtype)
            assert tiers.einsum(subscripts, a, b, out=out) is out
            assert_same(out, np.einsum(subscripts, a, b, out=np.empty(shape, dtype)))
    square = numbers(rng, (4, 4))
    expected = square.T @ square
    assert_same(tiers.einsum("ki,kj", square, square, out=square), expected)
    with pytest.raises(TypeError, match="cannot hold"):
        tiers.einsum("ij,jk", square, square, out=np.empty((4, 4), int))
    with pytest.raises(ValueError, match="out has shape"):
        tiers.einsum("ij,jk", square, square, out=square[0])


@pytest.mark.parametrize(
    ("subscripts", "a", "b"),
    [
        ("bqhd,bkhd->bhqk", (2, 40, 3, 8), (2, 50, 3, 8)),
        ("ijk,jl->ikl", (6, 50, 40), (50, 7)),
        ("abij,ijc->cab", (6, 7, 8, 9), (8, 9, 50)),
        ("ji,jk->ki", (90, 80), (90, 70)),
    ],
)
def test_axes_that_strides_can_express_are_not_copied(subscripts, a, b, products, real_costs):
    a, b = np.ones(a), np.ones(b)
    result = tiers.einsum(subscripts, a, b)
    ((x, y, _, out, _),) = products
    assert np.shares_memory(out, result)
    assert all(np.shares_memory(z, a) or np.shares_memory(z, b) for z in (x, y))


def test_tensordot_over_a_middle_axis_takes_no_copy(real_costs):
    a, b = np.ones((40, 500, 100)), np.ones((500, 2))
    result, peak = peak_memory(tiers.tensordot, a, b, (1, 0))
    assert peak < a.nbytes / 4
    assert_same(result, np.full((40, 100, 2), 500.0))


def test_opt_einsum_takes_us_as_its_backend(rng, products, real_costs):
    a, b, c = numbers(rng, (2, 30, 40)), numbers(rng, (2, 40, 50)), numbers(rng, (50, 60))
    expected = np.einsum("bij,bjk,kl->lib", a, b, c)
    for out in (None, np.empty_like(expected)):
        result = opt_einsum.contract("bij,bjk,kl->lib", a, b, c, out=out, backend="tiers")
        assert_same(result, expected)
    assert len(products) == 4
    expression = opt_einsum.contract_expression("bij,bjk,kl->lib", a.shape, b, c, constants=[1, 2])
    assert_same(expression(a, backend="tiers"), expected)
