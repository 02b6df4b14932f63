"""Inside `accelerate(torch=True)`, torch's float16 and bfloat16 products run on `gemm`."""

import threading
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from tiers import accelerate
from tiers.interop.accelerate import hooks
from tiers.torch import halves
from tiers.torch.halves import slow_dtypes

HALVES = [torch.float16, torch.bfloat16]
A, B, C = (33, 47), (47, 29), (33, 29)
STACKS = (3, *A), (3, *B)
TALL = (1000, 47)


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr(halves, "slow_dtypes", lambda: HALVES)


@pytest.fixture
def counted(monkeypatch):
    """The operator, the dtype and the shapes of each product that is taken."""
    products = []

    def record(name, operands, start):
        products.append((name, operands[0].dtype.name, *(x.shape for x in operands)))

    monkeypatch.setattr(hooks, "count_torch_product", record)
    return products


@pytest.fixture
def taken(on_any_cpu, counted):
    with accelerate(torch=True):
        yield counted


def whole(*shape, dtype=torch.bfloat16):
    """Products of these are exact, even in bfloat16."""
    return torch.randint(-1, 2, shape).to(dtype)


CALLS = {
    "mm": (torch.mm, A, B),
    "@ on a stack": (torch.matmul, STACKS[0], B),
    "bmm": (torch.bmm, *STACKS),
    "einsum": (partial(torch.einsum, "bij,bjk->bki"), *STACKS),
    "linear": (functional.linear, A, B[::-1], B[1:]),
    "addmm": (partial(torch.addmm, alpha=2, beta=-3), C, A, B),
    "addmm_": (lambda c, a, b: c.clone().addmm_(a, b, beta=2), C, A, B),
    "baddbmm": (partial(torch.baddbmm, alpha=-1), (33, 1), *STACKS),
    "baddbmm_": (lambda c, a, b: c.clone().baddbmm_(a, b), (3, *C), *STACKS),
    "mv": (lambda a, x: a.T @ x, TALL, (1000,)),
    "addmv": (lambda y, a, x: y.addmv(a.T, x, beta=2), (47,), TALL, (1000,)),
    "views": (lambda a, b: a.T[:, ::2] @ b.expand(B), (94, 33), (1, 29)),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_product_and_its_gradients_are_exact_on_small_whole_numbers(call, dtype, taken):
    function, *shapes = call
    narrow = [whole(*shape, dtype=dtype).requires_grad_() for shape in shapes]
    wide = [x.detach().double().requires_grad_() for x in narrow]
    found, expected = function(*narrow), function(*wide)
    assert [product[1] for product in taken] == [str(dtype).removeprefix("torch.")]
    assert_close(found, expected.to(dtype), rtol=0, atol=0)

    dy = whole(*found.shape, dtype=dtype)
    found.backward(dy), expected.backward(dy.double())
    assert len(taken) > 1 or found.ndim == 1
    assert_close([x.grad for x in narrow], [x.grad.to(dtype) for x in wide], rtol=0, atol=0)


@pytest.mark.parametrize("gelu", [False, True])
def test_the_fused_activation_is_applied(gelu, taken):
    operands = whole(29), whole(*A), whole(*B)
    expected = torch._addmm_activation(*(x.float() for x in operands), use_gelu=gelu)
    assert_close(torch._addmm_activation(*operands, use_gelu=gelu), expected.bfloat16())
    assert len(taken) == 1


def test_out_receives_the_result_and_beta_zero_hides_nan(taken):
    a, b = whole(*A), whole(*B)
    for out in whole(*C[::-1]).T, whole(0):
        assert torch.addmm(whole(*C) * torch.nan, a, b, beta=0, out=out) is out
        assert torch.equal(out.float(), a.float() @ b.float())
    assert taken == [("torch.addmm", "bfloat16", A, B)] * 2


@pytest.mark.parametrize("options", [{"alpha": 0}, {"beta": 0}, {}])
def test_nan_goes_where_torch_puts_it(options):
    c, a, b = whole(*C), whole(*A), whole(*B)
    a[0, 0] = c[1, 1] = torch.nan
    expected = torch.addmm(c, a, b, **options)
    with accelerate(torch=True):
        assert_close(torch.addmm(c, a, b, **options), expected, equal_nan=True)


def test_a_result_is_a_tensor_like_any_other(taken):
    result = whole(*A) @ whole(*B)
    assert (len(taken), result._base, result.resize_(99, 99).shape) == (1, None, (99, 99))


def test_autocast_and_vmap_reach_it(taken):
    layer, x = nn.Linear(47, 29), torch.randn(A)
    with torch.autocast("cpu"):
        assert_close(layer(x).float(), layer(x.bfloat16()).float())
    torch.vmap(torch.mm)(*(whole(*shape) for shape in STACKS))
    assert [product[0] for product in taken] == ["torch.addmm", "torch.addmm", "torch.bmm"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:`torch.jit.:FutureWarning")
def test_a_function_that_torch_compile_leaves_to_python_reaches_it(taken):
    a, b = whole(*A), whole(*B)
    left = torch.compiler.disable(lambda a, b: torch.mm(a, b), recursive=False)
    found = torch.compile(lambda a, b: -left(a, b), backend="eager")(a, b)
    assert torch.equal(found.float(), -a.float() @ b.float()) and len(taken) == 1


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "call",
    [
        (functional.conv2d, (2, 3, 9, 9), (4, 3, 3, 3), (4,)),
        (partial(functional.scaled_dot_product_attention, is_causal=True), *[(1, 2, 9, 8)] * 3),
        (torch.addbmm, C, *STACKS),
    ],
    ids=["convolution", "attention", "addbmm"],
)
def test_operators_that_multiply_inside_give_their_results_and_gradients(call, dtype, taken):
    def run(inputs):
        result = call[0](*(x.requires_grad_() for x in inputs))
        return result, *torch.autograd.grad(result.sum(), inputs)

    inputs = [whole(*shape, dtype=dtype) for shape in call[1:]]
    expected = [x.to(dtype) for x in run([x.double() for x in inputs])]
    assert_close(run(inputs), expected, rtol=0.02, atol=0.02)


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.mm(whole(*A), whole(48, 29)),
        lambda: torch.mm(whole(*A), whole(*B).half()),
        lambda: torch.mm(whole(3, *A), whole(3, *B)),
        lambda: torch.mm(whole(*A), whole(*B), out=torch.empty(C)),
        lambda: torch.bmm(whole(3, *A), whole(1, *B)),
        lambda: torch.addmm(whole(5), whole(*A), whole(*B)),
        lambda: torch.addmm(whole(2, *C), whole(*A), whole(*B)),
        lambda: torch.addmm(whole(*C), whole(*A), whole(*B), alpha=1j),
        lambda: whole(29).addmm_(whole(*A), whole(*B)),
        lambda: torch.addmv(whole(47, 1), whole(*TALL).T, whole(1000)),
        lambda: functional.conv1d(whole(1, 2, 5), torch.ones(2, 2, 3)),
    ],
)
def test_what_torch_refuses_is_refused_in_its_words(call):
    with pytest.raises(RuntimeError) as plain:
        call()
    with accelerate(torch=True), pytest.raises(RuntimeError) as ours:
        call()
    assert str(ours.value) == str(plain.value)


def test_other_dtypes_and_what_torch_does_well_stay_with_torch(monkeypatch, counted):
    monkeypatch.setattr(halves, "slow_dtypes", lambda: [torch.float16])
    with accelerate(torch=True):
        for dtype in torch.bfloat16, torch.float32, torch.int64:
            assert (whole(*A, dtype=dtype) @ whole(*B, dtype=dtype)).dtype is dtype
        whole(3, 3).half() @ whole(3, 3).half()
        functional.linear(whole(1, 47).half(), whole(*TALL).half())
        assert not counted
        whole(*A).half() @ whole(*B).half()
    assert len(counted) == 1
    assert set(slow_dtypes()) <= set(HALVES)


def test_it_nests_covers_other_threads_and_puts_everything_back(counted):
    def kernels():
        names = [*halves.PRODUCTS, *halves.WIDENED]
        return [torch._C._dispatch_dump(f"aten::{name}") for name in names]

    before = kernels()
    with pytest.raises(KeyError), accelerate(torch=True):
        with accelerate(torch=True):
            whole(*A) @ whole(*B)
        thread = threading.Thread(target=torch.mm, args=(whole(*A), whole(*B)))
        thread.start(), thread.join()
        raise KeyError
    whole(*A) @ whole(*B)
    assert (len(counted), kernels()) == (2, before)
