"""A converted model gives the plain one's numbers under torch's tracers and transforms."""

import io

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from tiers.torch import convert

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore:`(torch.jit.|isinstance.treespec):FutureWarning",
    "ignore:The PyTorch API of nested tensors",
)
#: A tracer sees the first, and its graph is run on the second.
EXAMPLE, TOKENS = torch.tensor([[1, 2], [0, 0]]), torch.tensor([[3, 4], [5, 6]])
X = torch.linspace(-1, 1, 24).view(3, 8)


def tied():
    model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 9, False))
    model[3].weight = model[0].weight
    return model


def exported(model):
    torch.export.save(
        torch.export.export(model, (EXAMPLE,)).run_decompositions(), file := io.BytesIO()
    )
    file.seek(0)
    return torch.export.load(file).module()(TOKENS)


def with_weights_as_inputs(model):
    weights = dict(model.named_parameters())
    graph = make_fx(lambda weights, x: func.functional_call(model, weights, x))(weights, EXAMPLE)
    return graph({name: 2 * x for name, x in weights.items()}, TOKENS)


def on_fake_tensors(model):
    return make_fx(model, tracing_mode="symbolic", _allow_non_fake_inputs=True)(EXAMPLE)(TOKENS)


def over_biases(model):
    return torch.vmap(lambda bias: func.functional_call(model, {"1.bias": bias}, TOKENS))(X)


def tangents(model):
    with forward_ad.dual_level():
        bias = {"bias": forward_ad.make_dual(X[0], X[1])}
        results = model[1:](forward_ad.make_dual(X, X)), func.functional_call(model[1], bias, X)
        return [forward_ad.unpack_dual(y).tangent for y in results]


def flops(model):
    with FlopCounterMode(display=False) as counter:
        return model(TOKENS), counter.get_total_flops()


def nested(model, layout):
    return model[1](torch.nested.nested_tensor([X, X[:1]], layout=layout)).unbind()


USES = {
    "make_fx": lambda model: make_fx(model)(EXAMPLE)(TOKENS),
    "make_fx of the layers": lambda model: make_fx(model[1:])(X)(-X),
    "make_fx with weights as inputs": with_weights_as_inputs,
    "make_fx on fake tensors": on_fake_tensors,
    "symbolic_trace": lambda model: torch.fx.symbolic_trace(model)(TOKENS),
    "export": exported,
    "vmap": lambda model: torch.vmap(model)(TOKENS),
    "vmap over biases": over_biases,
    "jacrev": lambda model: func.jacrev(model[1:])(X),
    "jacfwd": lambda model: func.jacfwd(model[1:])(X),
    "functionalize": lambda model: func.functionalize(model)(TOKENS),
    "forward mode": tangents,
    "flop counter": flops,
    "nested": lambda model: nested(model, torch.strided),
    "jagged": lambda model: nested(model, torch.jagged),
    "sparse": lambda model: model[1](X.to_sparse()),
    "lazy negation": lambda model: model[1](torch.complex(X, X).conj().imag),
}


@pytest.mark.parametrize(
    ("format", "small", "trainable"),
    [(None, -1, True), (None, 99, False), (None, 99, True), ("int4", -1, True)],
)
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_it_gives_the_plain_models_numbers(use, format, small, trainable, monkeypatch):
    monkeypatch.setattr("tiers.torch.store.SMALL", small)
    model, plain = convert(tied().requires_grad_(trainable), format), tied()
    plain.load_state_dict(model.state_dict())
    assert_close(use(model), use(plain))


def compiled(model):
    return torch.compile(model, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("trace", [torch.fx.symbolic_trace, compiled])
def test_fx_and_torch_compile_keep_the_packed_product(trace, no_unpacking):
    for _ in range(2):  # The second model gets the first one's graph, with its own weights.
        model = convert(tied(), "int8", compute="int8")
        with torch.no_grad():
            traced = trace(model)
            for tokens in TOKENS, torch.arange(6).view(3, 2):
                assert torch.equal(traced(tokens), model(tokens))
    model.to("cpu")


def test_a_compiled_model_follows_writes_and_passes_gradients():
    model, x = convert(tied()[1:].requires_grad_(False)), X.clone().requires_grad_()
    graph = compiled(model)
    for write in (model[0].weight.neg_, model[0].reset_parameters):
        write()
        assert_close(*((y := f(x), torch.autograd.grad(y.sum(), x)) for f in (graph, model)))


@torch.no_grad()
def test_compiled_code_may_read_a_weight_but_not_write_to_it():
    layer = convert(nn.Linear(8, 3))
    assert torch.equal(compiled(lambda: layer.weight[1:].T * 2)(), layer.weight[1:].T * 2)
    for write in (lambda: layer.weight[0].zero_(), lambda: layer.weight.data.zero_()):
        with pytest.raises(RuntimeError, match="compiled code cannot write to a packed weight"):
            compiled(write)()


@torch.no_grad()
@pytest.mark.parametrize("fused", [False, True])
def test_torchs_transformer_compiles_to_packed_products(fused, no_unpacking):
    layer, x = nn.TransformerEncoderLayer(8, 2, 12, batch_first=fused).eval(), X.expand(2, 3, 8)
    expected = layer(x)
    assert_close(compiled(convert(layer))(x), expected)


@pytest.mark.parametrize("jit", [torch.jit.script, lambda layer: torch.jit.trace(layer, X)])
def test_torch_jit_is_refused(jit):
    with pytest.raises(RuntimeError, match=r"cannot trace a converted layer.*Use torch\.export"):
        jit(convert(nn.Linear(8, 3)))
