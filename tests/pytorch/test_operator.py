"""`tiers.torch.gemm`: its values, its gradients, and its life under torch.compile."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tiers
from tiers.core.rules import DTYPE_NAMES
from tiers.torch import gemm, operator

ACTIVATIONS = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
}
#: The shapes of a, b, c and bias.
SHAPES = [
    [(2, 3), (3, 4), (2, 4), (4,)],
    [(3,), (3, 4), (4,), (4,)],
    [(2, 3), (3,), (), (2, 1)],
    [(3,), (3,), (), (1,)],
    [(2, 2, 3), (3, 4), (2, 1), (2, 1)],
    [(2, 3), (2, 3, 4), (2, 1, 1), (4,)],
    [(2, 1, 2, 3), (3, 3, 1), (3, 2, 1), (1,)],
    [(3,), (2, 3, 4), (2, 4), (4,)],
    [(2, 2, 3), (3,), (2,), (2, 1)],
    [(2, 2, 0), (0, 4), (4,), (4,)],
    [(2, 1, 3, 2, 3), (1, 2, 1, 3, 4), (2, 1, 1, 1), (4,)],
    [(0, 2, 3), (1, 3, 4), (4,), (4,)],
    [(1, 1, 2), (2, 2, 9), (9,), (9,)],
]
# torch's compiler uses parts of torch that it has deprecated. It also causes a warning about .grad,
# which it hides from users but cannot once warnings are errors.
compiles = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore:`torch.jit.:FutureWarning",
    "ignore:The .grad attribute:UserWarning:torch._subclasses.meta_utils",
)


def leaves(shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def stored(shape, trans):
    return (*shape[:-2], shape[-1], shape[-2]) if trans != "N" and len(shape) > 1 else shape


@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_every_dtype_gives_a_tensor_of_that_dtype(name):
    a, b = torch.randint(3, (5, 7)), torch.randint(3, (9, 7))
    dtype = getattr(torch, name)
    result = gemm(a.to(dtype), b.to(dtype), trans_b=True)
    assert result.dtype == dtype
    assert result.tolist() == (a @ b.T).tolist()


@pytest.mark.parametrize("out_dtype", [torch.int32, "int32", np.int32])
def test_the_results_dtype_may_be_named_in_any_way(out_dtype):
    hundred = torch.tensor([[100]], dtype=torch.int8)
    assert_close(gemm(hundred, hundred, 7, out_dtype=out_dtype), torch.tensor([[10007]]).int())


def test_a_number_as_c_keeps_every_bit():
    zero = torch.zeros(1, 1, dtype=torch.complex128)
    assert gemm(zero.real, zero.real, 0.1).item() == 0.1
    assert gemm(zero.real + 1, zero.real + 1, np.int8(3), alpha=np.float32(2)).item() == 5
    assert gemm(zero, zero, 0.1 + 0.3j).item() == 0.1 + 0.3j


def test_lazy_conjugates_and_strided_views_count_as_what_they_stand_for():
    a, b = torch.randn(2, 6, 6, dtype=torch.complex128)
    assert_close(gemm(a.mH, b[:, ::2].conj()), a.mH @ b[:, ::2].conj())
    assert_close(gemm(a.conj().imag, b.real[:1].expand(6, 6)), -a.imag @ b.real[:1].expand(6, 6))


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("dtype", "trans_a", "trans_b"),
    [(torch.float64, *x) for x in ("NN", "TT")] + [(torch.cdouble, *x) for x in ("NC", "CT", "TN")],
)
def test_gradients_hold_for_every_shape_and_flag(shapes, dtype, trans_a, trans_b):
    a, b, c, bias = shapes
    alpha, beta = (0.5 - 2j, 1j - 3) if dtype.is_complex else (0.5, -3)
    options = {"alpha": alpha, "beta": beta, "trans_a": trans_a, "trans_b": trans_b}
    inputs = leaves([stored(a, trans_a), stored(b, trans_b), c, bias], dtype)
    assert gradcheck(lambda a, b, c, x: gemm(a, b, c, bias=x, **options), inputs, fast_mode=True)


@pytest.mark.parametrize("name", tiers.core.problem.ACTIVATIONS[1:])
def test_an_activation_has_torchs_values_and_gradients_of_two_orders(name):
    def layer(a, b, c, bias):
        return gemm(a, b, c, alpha=3, beta=0.5, bias=bias, activation=name)

    a, b, c, bias = inputs = leaves(SHAPES[4])
    assert_close(layer(*inputs), ACTIVATIONS[name](3 * a @ b + 0.5 * c + bias))
    assert gradcheck(layer, inputs)
    assert gradgradcheck(layer, inputs, fast_mode=True)


def test_complex_gradients_of_the_second_order_hold():
    inputs = leaves([(2, 3, 2), (3, 4)], torch.cdouble)
    assert gradgradcheck(lambda a, b: gemm(a, b, trans_a="C", alpha=2j), inputs, fast_mode=True)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0}, {"beta": 0}, {"reproducible": True, "threads": 1}, {"tier": "blas"}],
    ids=str,
)
def test_gradients_hold_with_the_other_options(options):
    assert gradcheck(lambda *x: gemm(*x, **options), leaves(SHAPES[0][:3]))


def test_real_and_integer_operands_beside_complex_ones_have_the_right_gradients():
    (a, bias), (b,) = leaves([(2, 3), (4,)]), leaves([(3, 4)], torch.cdouble)
    assert gradcheck(lambda a, b, x: gemm(a, b, bias=x, out_dtype=b.dtype), (a, b, bias))
    assert gradcheck(lambda a: gemm(a, torch.randint(1, 2, (3, 4)), out_dtype=a.dtype), a)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.bfloat16, {}),
        (torch.bfloat16, {"out_dtype": torch.float32}),
        (torch.float32, {"out_dtype": torch.float16}),
        (torch.float16, {"compute": "float16", "tier": "naive"}),
    ],
)
def test_narrow_dtypes_get_gradients_of_their_own_dtype(dtype, options):
    a, b = (torch.randint(-3, 4, x).to(dtype).requires_grad_() for x in [(2, 3, 4), (4, 5)])
    ours = torch.autograd.grad(gemm(a, b, **options).sum(), (a, b))
    assert_close(ours, torch.autograd.grad((a @ b).sum(), (a, b)), rtol=0, atol=0)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_far_from_zero_an_activations_slope_is_its_limit(name, dtype):
    # The sums are large, then too large to square, then too large for the dtype.
    root = torch.finfo(dtype).max ** 0.5
    sizes = torch.tensor([[40], [root / 2], [root * 2]], dtype=dtype)
    for sign in (-1, 1):
        x, c = sizes.clone().requires_grad_(), torch.zeros(3, 3, dtype=dtype, requires_grad=True)
        y = gemm(x, sign * sizes.T, c, activation=name)
        dx, dc = torch.autograd.grad(y, (x, c), torch.ones_like(y), create_graph=True)
        slope = float(sign > 0 and name in ("relu", "silu", "gelu", "gelu_tanh"))
        assert_close(dc, torch.full_like(c, slope), rtol=0, atol=0)
        assert_close(dx, slope * sizes.sum().expand(3, 1))
        assert torch.autograd.grad(dc.sum(), c)[0].tolist() == [[0] * 3] * 3


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "silu"])
def test_a_sum_that_is_nan_has_a_gradient_that_is_nan(name):
    (w,) = leaves([(2, 2)])
    gemm(X.double(), w, torch.nan, activation=name).sum().backward()
    assert w.grad.isnan().all()


def test_a_gradient_that_fits_its_dtype_does_not_overflow_on_the_way():
    x, bias = torch.ones(4, 1).half(), torch.zeros(1, requires_grad=True)
    c = torch.zeros(1, dtype=torch.float16, requires_grad=True)
    gemm(x, x[:1], c, beta=2**-4, bias=bias).backward(x * 2**15)
    assert (bias.grad.item(), c.grad.item()) == (2**17, 2**13)


@pytest.mark.parametrize("rows", [1, 9])
def test_the_items_of_a_batch_are_summed_before_a_gradient_is_rounded(rows):
    x = torch.tensor([300, -300]).half().view(2, 1, 1).expand(2, rows, 1)
    w = torch.ones(1, 1, 1, dtype=torch.float16, requires_grad=True)
    gemm(x, w).backward(x.abs())
    assert w.grad.item() == 0


def test_a_reproducible_gradient_is_one_product_over_the_whole_batch():
    x, w = leaves([(3, 50, 2), (2, 2)], torch.float32)
    y = gemm(x, w, reproducible=True)
    expected = gemm(x.flatten(0, 1), y.flatten(0, 1), trans_a=True, reproducible=True)
    assert torch.equal(torch.autograd.grad(y, w, y)[0], expected)


class Largest(TorchDispatchMode):
    """Notes the most bytes that an operator's result holds."""

    nbytes = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.nbytes = max(self.nbytes, result.untyped_storage().nbytes())
        return result


@pytest.mark.parametrize(
    "shapes",
    [
        [(50, 1, 64), (1, 64, 64)],
        [(50, 1, 64), (64, 64)],
        [(1, 64, 64), (50, 64, 1)],
        [(50, 2, 1, 64), (2, 64, 64)],
        [(2, 50, 1, 64), (2, 1, 64, 64)],
        [(5, 2, 10, 1, 64), (1, 2, 1, 64, 64)],
        [(20, 1, 1, 64), (1, 20, 64, 64)],
    ],
    ids=str,
)
def test_the_backward_pass_makes_no_gradient_for_each_use_of_a_broadcast_matrix(shapes):
    a, b = leaves(shapes)
    y = gemm(a, b)
    with Largest() as largest:
        ours = torch.autograd.grad(y, (a, b), y.detach())
    assert largest.nbytes <= max(a.nbytes, b.nbytes, y.nbytes)
    assert_close(ours, torch.autograd.grad(a @ b, (a, b), y.detach()))


def test_the_backward_pass_does_not_copy_an_expanded_matrix():
    (x,), w = leaves([(1, 64)]), torch.randn(64, 64).double()
    y = gemm(x, w.expand(50, 64, 64)).sum()
    with Largest() as largest:
        y.backward()
    assert largest.nbytes <= w.nbytes
    assert_close(x.grad[0], 50 * w.sum(1))


def test_a_result_may_be_changed_in_place_before_the_backward_pass():
    a, b = leaves(SHAPES[0][:2])
    assert gradcheck(lambda a, b: gemm(a, b).mul_(2), (a, b))


DEFAULTS = dict.fromkeys(["activation", "out_dtype", "compute", "threads"])
DEFAULTS |= {"alpha": 1, "beta": 1, "trans_a": "N", "trans_b": "N"}
DEFAULTS |= {"reproducible": False, "tier": "auto"}


@compiles
@pytest.mark.parametrize(
    ("shapes", "dtype", "options"),
    [
        (SHAPES[4], torch.float32, {"activation": "gelu", "alpha": 0.5}),
        ([(3,), (2, 4, 3)], torch.complex64, {"trans_b": "C", "alpha": 2j}),
        ([(2, 1, 3, 5), (4, 3, 2)], torch.bfloat16, {"trans_a": "T", "out_dtype": torch.float32}),
    ],
)
def test_it_passes_torchs_checks_of_an_operator(shapes, dtype, options):
    inputs = (*leaves(shapes, dtype), None, None)[:4]
    verdicts = torch.library.opcheck(torch.ops.tiers.gemm.default, inputs, DEFAULTS | options)
    assert set(verdicts.values()) == {"SUCCESS"}


@compiles
def test_it_compiles_into_one_graph_that_serves_every_batch_size():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    def network(x, w, bias):
        hidden = gemm(x, w, 0.5, trans_b=True, bias=bias, activation="silu", out_dtype="float64")
        return gemm(hidden.sin(), w, alpha=0.25, trans_a="n").sum()

    compiled = torch.compile(network, backend=backend, fullgraph=True, dynamic=True)
    for rows in (5, 6, 11):
        inputs = leaves([(2, rows, 3), (4, 3), (4,)])
        ours, eager = compiled(*inputs), network(*inputs)
        assert_close(ours, eager)
        assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(eager, inputs))
    (graph,) = graphs
    assert [node.target for node in graph.graph.nodes].count(torch.ops.tiers.gemm.default) == 2


@compiles
def test_the_default_compiler_runs_it():
    def network(x, w):  # No other operator, so that no C++ is compiled.
        return gemm(gemm(x, w, activation="relu"), w, trans_b=True)

    x, w = torch.randn(5, 3), torch.randn(3, 4)
    assert_close(torch.compile(network, fullgraph=True)(x, w), (x @ w).relu() @ w.T)


def test_tensors_without_data_get_the_shape_and_the_errors():
    a = torch.empty(7, 1, 2, 3, device="meta")
    assert gemm(a, a[:5, 0], trans_b=True).shape == (7, 5, 2, 2)
    with pytest.raises(ValueError, match="inner sizes 3 and 2"):
        gemm(a, a)


X = torch.ones(2, 2)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "b must be a tensor, not ndarray", lambda: gemm(X, X.numpy())),
        (TypeError, "a must be a tensor, not NoneType", lambda: gemm(None, X, 1)),
        (TypeError, "bias must be a tensor, not list", lambda: gemm(X, X, bias=[1, 2])),
        (TypeError, "alpha must be a number", lambda: gemm(X, X, alpha=X[0, 0])),
        (TypeError, "must be named", lambda: gemm(X, X.double())),
        (TypeError, "float8_e5m2", lambda: gemm(X.to(torch.float8_e5m2), X)),
        (ValueError, "trans_a must be", lambda: gemm(X, X, trans_a="H")),
        (ValueError, "trans_b must be", lambda: gemm(X, X, trans_b=2)),
        (ValueError, "activation", lambda: gemm(X, X, activation="elu")),
        (ValueError, "threads", lambda: gemm(X, X, threads=0)),
        (ValueError, "a is on cpu but b is on meta", lambda: gemm(X, X.to("meta"))),
        (tiers.UnsupportedError, "blas cannot", lambda: gemm(X.int(), X.int(), tier="blas")),
    ],
)
def test_a_mistake_is_named(error, words, call):
    with pytest.raises(error, match=words):
        call()


@compiles
def test_forward_mode_is_refused_and_does_not_give_zeros():
    with pytest.raises(NotImplementedError, match="no forward-mode gradients"):
        torch.func.jvp(lambda a: gemm(a, X), (X,), (X,))


def test_it_follows_torchs_number_of_threads(monkeypatch):
    seen = []
    monkeypatch.setattr(tiers, "gemm", lambda *_, threads, **__: seen.append(threads))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    gemm(X, X), gemm(X, X, threads=2)
    assert seen == [5, 2]


def test_on_a_gpu_cupy_takes_torchs_device_and_stream(monkeypatch):
    entered = []

    @contextmanager
    def note(what):
        entered.append(what)
        yield

    cuda = SimpleNamespace(Device=note, Stream=SimpleNamespace(from_external=note))
    gpu = SimpleNamespace(missing=lambda **_: None, cupy=lambda: SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(operator, "gpu", gpu)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: f"the stream of {device}")
    with operator._current_stream(torch.device("cuda:1")):
        assert entered == [1, "the stream of cuda:1"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_on_a_gpu_it_waits_for_the_work_before_it_on_the_current_stream(dtype):
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.zeros(64, 64, dtype=dtype, device="cuda", requires_grad=True)
        gemm(a, a)  # It compiles.
        torch.cuda._sleep(10**8)
        result = gemm(a + 1, a + 1, activation="relu")
        result.sum().backward()
        assert (result.unique().tolist(), a.grad.unique().tolist()) == ([64], [128])
