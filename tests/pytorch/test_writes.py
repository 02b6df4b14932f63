"""A write to a converted layer's weight takes effect or raises. None is lost."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close

import tiers
from tiers.torch import convert

X = torch.linspace(-1, 1, 4 * 19).view(4, 19)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def pair(format=None):
    """Return a plain layer and a converted one with the same values."""
    plain, packed = nn.Linear(19, 150), convert(nn.Linear(19, 150), format)
    plain.load_state_dict(packed.state_dict())
    return plain, packed


def pruned(layer):
    return prune.l1_unstructured(layer, "weight", 0.5)


def doubled(layer):
    return {name: 2 * x for name, x in layer.state_dict().items()}


WRITES = [
    lambda layer: layer.weight.mul_(2),
    lambda layer: layer.weight.data.copy_(torch.arange(19.0)),
    lambda layer: layer.weight.data[:4].copy_(X),
    lambda layer: layer.weight.data.fill_diagonal_(3),
    lambda layer: layer.weight.__setitem__(3, 5.0),
    lambda layer: layer.weight.__setitem__([3, 7], 5.0),
    lambda layer: layer.weight[0].zero_(),
    lambda layer: layer.weight.T[2:, ::2].data.neg_(),
    lambda layer: layer.weight.view(-1).view(torch.int32)[7:].zero_(),
    lambda layer: layer.weight.chunk(3)[1].add_(1),
    lambda layer: layer.weight.as_strided((9,), (20,), 3).fill_(1),
    lambda layer: layer.weight[:4].detach().numpy().fill(1),
    lambda layer: layer.weight.data.numpy().fill(1),
    lambda layer: np.from_dlpack(layer.weight.detach()).fill(1),
    lambda layer: torch.from_dlpack(layer.weight.detach()).fill_(1),
    lambda layer: setattr(layer.weight, "data", layer.weight.data.mul_(2)),
    lambda layer: tiers.gemm(X, torch.eye(19), out=layer.weight.data[:4]),
    lambda layer: torch.mul(torch.ones(150, 19), 3, out=layer.weight),
    lambda layer: torch.mul(X, 3, out=layer.weight[4:8]),
    lambda layer: torch._foreach_add_([layer.weight, layer.bias], 1),
    lambda layer: layer.state_dict()["weight"].zero_(),
    lambda layer: layer.state_dict()["weight"].data[:4].copy_(X),
    lambda layer: layer.load_state_dict(doubled(layer)),
    lambda layer: layer.load_state_dict(doubled(layer), assign=True),
    lambda layer: setattr(layer.weight, "data", torch.ones(150, 19)),
    lambda layer: layer.weight.set_(torch.ones(150, 19)),
    lambda layer: nn.init.eye_(layer.weight),
    lambda layer: nn.init.orthogonal_(layer.weight),
    lambda layer: layer.reset_parameters(),
    lambda layer: prune.remove(pruned(layer), "weight"),
]
OTHER_CHANGES = [
    lambda layer: nn.init.sparse_(layer.weight, 0.5),
    lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(150, 19))),
    lambda layer: setattr(layer, "bias", None),
    lambda layer: setattr(layer.weight, "data", layer.weight.data[:1].expand(150, 19)),
    lambda layer: layer.double().float(),
    lambda layer: layer.share_memory(),
    lambda layer: pruned(layer).load_state_dict(doubled(layer)),
    lambda layer: prune.l1_unstructured(layer, "bias", 0.5),
    lambda layer: parametrize.register_parametrization(layer, "weight", nn.Tanh()),
    parametrizations.weight_norm,
    parametrizations.orthogonal,
]


def change_both(change, *layers):
    for layer in layers:
        torch.manual_seed(1)
        change(layer)


@pytest.mark.parametrize("small", [-1, 10**6])
@pytest.mark.parametrize("change", WRITES + OTHER_CHANGES)
def test_a_change_to_a_layer_takes_effect(change, small, monkeypatch):
    monkeypatch.setattr("tiers.torch.store.SMALL", small)
    plain, packed = pair()
    packed(X)
    change_both(change, plain, packed)
    assert_close(packed(X), plain(X))
    assert packed.weight.tolist() == plain.weight.tolist()
    assert {type(x) for x in packed.state_dict().values()} == {torch.Tensor}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_rounded_weights_is_rounded(write, mode):
    plain, packed = pair("int8")
    with mode():
        change_both(write, plain, packed)
    assert packed.weight.store.pieces[0].dtype.name == "int8"
    assert_close(packed(X), convert(plain, "int8")(X))


HOLDS = {
    "view": lambda layer: layer.weight[:],
    "view of a view": lambda layer: layer.weight.T.T,
    "data of a view": lambda layer: layer.weight[:].data,
    "state dict": lambda layer: layer.state_dict()["weight"],
    "shared memory": lambda layer: layer.state_dict()["weight"].share_memory_(),
    "array": lambda layer: torch.from_numpy(layer.weight.data[:].numpy()),
    "DLPack": lambda layer: torch.from_dlpack(layer.weight.detach()),
}


@pytest.mark.parametrize("format", [None, "int4"])
@pytest.mark.parametrize("hold", HOLDS.values(), ids=HOLDS)
def test_memory_that_is_held_stays_the_weight_from_call_to_call(hold, format):
    layer = convert(nn.Linear(19, 150, bias=False), format)
    held = hold(layer)
    for write in (held.neg_, layer.weight.neg_, held.data.normal_, layer.reset_parameters):
        before = layer(X)
        layer.state_dict()  # Another holder comes and goes.
        write()
        assert not torch.equal(layer(X), before)
        assert_close(layer(X), X @ held.T)


@pytest.mark.parametrize(
    "read",
    [
        lambda layer: layer(X),
        lambda layer: layer.weight.tolist(),
        lambda layer: layer.weight.detach().numpy().tolist(),
        lambda layer: nn.functional.embedding(torch.tensor([1]), layer.weight),
        lambda layer: deepcopy(layer)(X),
        lambda layer: pickle.loads(pickle.dumps(layer))(X),
        lambda layer: convert(layer, "int8")(X),
    ],
)
def test_every_reader_sees_a_write_through_a_view_that_is_still_held(read):
    plain, packed = pair()
    rows = [layer.weight[1].fill_(2) for layer in (plain, packed)]
    assert_close(read(packed), read(plain))
    assert torch.equal(*rows)


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("hold", [HOLDS["view"], HOLDS["state dict"]])
def test_the_plain_matrix_goes_with_its_last_holder(hold, writes):
    layer = convert(nn.Linear(19, 150), "int4")
    held = hold(layer).zero_() if writes else hold(layer)
    memory = weakref.ref(held.untyped_storage())
    del held
    assert memory() is None


def test_holding_a_state_dict_costs_a_call_no_pass_over_it(monkeypatch):
    layer = convert(nn.Linear(19, 150))
    state = layer.state_dict()
    state["weight"].zero_()
    layer(X)
    with monkeypatch.context() as patch:
        patch.setattr("tiers.torch.store._checksum", lambda _: pytest.fail("it was read"))
        assert torch.equal(layer(X)[0], state["bias"])


def test_reading_a_weight_does_not_round_it_again():
    layer = convert(nn.Linear(19, 150).bfloat16(), "int8")
    packed = layer.weight.store.pieces
    pickle.dumps(layer.state_dict()), layer.weight.T.sum()
    layer.weight.data = layer.weight.data.cpu()
    assert layer.weight.store.pieces is packed


def test_another_layer_may_be_given_the_weight_as_its_data():
    layer, plain, packed = (nn.Linear(19, 150, bias=False) for _ in range(3))
    plain.weight.data = convert(layer, "int8").weight.data
    convert(packed).weight.data = layer.weight
    before = layer(X)
    layer.weight.neg_()
    assert_close([plain(X), packed(X)], [-before] * 2)


GIVEN = {
    "plain": lambda: torch.randn(150, 19),
    "a parameter": lambda: nn.Parameter(torch.randn(150, 19)),
    "transposed": lambda: torch.randn(19, 150).T,
    "a slice": lambda: torch.randn(2, 150, 19)[1],
    "NumPy's": lambda: torch.from_numpy(np.ones((150, 19), np.float32)),
}
GIFTS = {
    "data": lambda layer, x: setattr(layer.weight, "data", x),
    "set_": lambda layer, x: layer.weight.set_(x),
    "assign": lambda layer, x: layer.load_state_dict({"weight": x}, assign=True),
}


@pytest.mark.parametrize("format", [None, "int8"])
@pytest.mark.parametrize("give", GIFTS.values(), ids=GIFTS)
@pytest.mark.parametrize("make", GIVEN.values(), ids=GIVEN)
def test_a_tensor_that_becomes_the_weight_stays_shared_and_unrounded(make, give, format):
    layers = [convert(nn.Linear(19, 150, bias=False), format) for _ in range(2)]
    x, plain = make(), nn.Linear(19, 150, bias=False)
    plain.weight.copy_(x)
    for layer in layers:
        give(layer, x)
    writes = [torch.Tensor.neg_, lambda w: w[3].add_(0.001), lambda w: w.T[2].fill_(0.3)]
    for write, target in zip(writes, (x, x.data, layers[0].weight), strict=True):
        write(target), write(plain.weight)
        assert torch.equal(x, plain.weight)
        expected = convert(deepcopy(plain), format)(X)
        assert_close([layer(X) for layer in layers], [expected] * 2)


@pytest.mark.parametrize("give", GIFTS.values(), ids=GIFTS)
def test_such_a_tensor_is_freed_with_its_last_holder_but_not_its_last_write(give):
    layer, x = convert(nn.Linear(19, 150, bias=False)), torch.randn(150, 19)
    give(layer, x)
    memory = weakref.ref(x.fill_(1).untyped_storage())
    del x
    assert_close(layer(X), X @ torch.ones(19, 150))
    assert memory() is None


def test_layers_that_were_given_parts_of_one_memory_do_not_keep_it():
    layers = [convert(nn.Linear(19, 150, bias=False)) for _ in range(2)]
    both = torch.from_numpy(np.ones((2, 150, 19), np.float32))  # as from a mapped file
    layers[0].weight.data = both[1]
    layers[0].weight.data, layers[1].weight.data = both
    memory = weakref.ref(both[1].neg_().untyped_storage())
    del both
    assert_close([layers[0](X), -layers[1](X)], [X @ torch.ones(19, 150)] * 2)
    assert memory() is None


def test_a_view_from_inference_mode_can_be_written_outside_it():
    layer = convert(nn.Linear(19, 150, bias=False))
    with torch.inference_mode():
        state = layer.state_dict()
        layer.weight[1:].zero_()
        # Here the weight is given operators that may make a view, and that do not.
        assert layer.weight.half().dtype == X.half().to(layer.weight).half().dtype
    state["weight"][0].zero_()
    assert not layer(X).any()


def test_threads_may_read_the_weight_and_call_the_layer():
    layer = convert(nn.Linear(19, 150, bias=False).requires_grad_(False))
    layer.weight.T.T.fill_(1)

    def work(row):
        return layer.weight[row].sum() + layer(torch.ones(19))[row]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(150))) == [38] * 150


def test_a_write_through_an_address_that_was_kept_over_a_call_is_not_lost():
    layer = convert(nn.Linear(19, 150, bias=False))
    array = np.from_dlpack(layer.state_dict()["weight"])
    layer(X)
    array.fill(0)
    del array
    assert not layer(X).any()


def test_loading_keeps_a_tie_that_was_made_after_converting():
    layer, other = convert(nn.Linear(19, 150)), nn.Linear(19, 150)
    layer.weight = other.weight
    layer.load_state_dict(doubled(layer))
    assert layer.weight is other.weight


@pytest.mark.parametrize(
    ("error", "words", "write"),
    [
        (ValueError, "read-only", lambda weight: weight.numpy().fill(0)),
        (ValueError, "read-only", lambda weight: np.asarray(weight).fill(0)),
        (RuntimeError, r"Assign to its \.data", lambda weight: weight.t_()),
        (RuntimeError, r"Assign to its \.data", lambda weight: weight.resize_(3, 3)),
        (RuntimeError, "data pointer", lambda weight: weight.apply_(abs)),
        (ValueError, "2 axes, not 1", lambda weight: setattr(weight, "data", torch.empty(0))),
        (ValueError, "was undone", lambda weight: (weight.data.fill_(torch.nan).sum(), weight + 0)),
        (ValueError, "was undone", lambda weight: weight.fill_(torch.nan)),
        (ValueError, "was undone", lambda weight: (weight[0].fill_(torch.inf).sum(), weight.sum())),
    ],
)
def test_a_write_that_cannot_take_effect_raises_and_changes_nothing(error, words, write):
    layer = convert(nn.Linear(19, 150), "int8")
    expected = layer(X)
    with pytest.raises(error, match=words):
        write(layer.weight.detach())
    assert torch.equal(layer(X), expected)
