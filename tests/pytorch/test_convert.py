"""`tiers.torch.convert` on torch's own modules."""

import doctest
import io
import pickle
import re
import weakref
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from faults.support import python
from torch import nn
from torch.autograd import gradcheck
from torch.testing import assert_close

import tiers
from tiers.torch import convert, operator, store, weights
from tiers.torch.layers import PackedLayer, PackedLinear

FORMATS = list(store.FORMATS)
# The error that rounding may leave in one product, as a share of the result's length.
ROUNDING = {None: 0, "int8": 0.01, "int4": 0.12}


def network(dtype=torch.float32):
    return nn.Sequential(nn.Linear(19, 150), nn.GELU(), nn.Linear(150, 7, bias=False)).to(dtype)


def tied():
    model = nn.Sequential(nn.Embedding(301, 12), nn.Linear(12, 301, bias=False))
    model[1].weight = model[0].weight
    return model


def error_of(found, expected):
    return float((found.double() - expected.double()).norm() / expected.double().norm())


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("format", FORMATS)
def test_a_converted_model_gives_the_same_outputs(dtype, format, no_unpacking):
    model, x = network(dtype), torch.randn(3, 5, 38).to(dtype)[..., ::2]
    expected = deepcopy(model).double()(x.double())
    assert convert(model, format) is model
    assert [type(layer) for layer in model] == [PackedLinear, nn.GELU, PackedLinear]
    assert (model(x).dtype, model(x[0, 0]).shape, model(x[:0]).shape) == (dtype, (7,), (0, 5, 7))
    assert error_of(model(x), expected) < 4 * torch.finfo(dtype).eps + 2 * ROUNDING[format]


def test_int8_rounds_each_output_by_its_own_scale():
    layer = nn.Linear(3, 2, bias=False)
    layer.weight[...] = torch.tensor([[127, 1.4, -3.6], [-127 * 2**-20, 0, 2**-20]])
    expected = torch.tensor([[127, 1, -4], [-127 * 2**-20, 0, 2**-20]])
    assert torch.equal(convert(layer, "int8")(torch.eye(3)).T, expected)


@pytest.mark.parametrize(("format", "largest"), [("int8", 127), ("int4", 7)])
def test_each_block_of_32_inputs_has_its_own_scale(format, largest):
    layer, whole = nn.Linear(40, 1, bias=False), torch.randint(-6, 7, (40,)).float()
    whole[[0, 32]] = largest
    expected = whole * torch.tensor([1] * 32 + [2**-20] * 8)
    layer.weight[...] = expected
    layer.weight[0, 1] += 2**-6
    assert torch.equal(convert(layer, format)(torch.eye(40))[:, 0], expected)


@pytest.mark.parametrize("format", ["int8", "int4"])
@pytest.mark.parametrize("gradients", [False, True])
def test_inputs_are_rounded_only_when_that_is_asked_for(format, gradients):
    layer, x = nn.Linear(70, 33, bias=False), torch.randn(2, 70)
    blocks = tiers.quantize(layer.weight.numpy().T, format, axis=0, block=32)
    exact, rounding = convert(deepcopy(layer), format), convert(layer, format, compute="int8")
    with torch.set_grad_enabled(gradients):
        assert_close(exact(x), x @ torch.from_numpy(blocks.dequantize()))
        for copy in (rounding, saved_by_torch(rounding)):
            assert copy(x).tolist() == tiers.gemm(x.numpy(), blocks, compute="int8").tolist()
    assert 1e-4 < error_of(rounding(x), exact(x)) < 0.02


def tied_by_memory():
    model = tied()
    model[1].weight = nn.Parameter(model[0].weight)
    return model


@pytest.mark.parametrize(
    ("format", "stored"), [(None, "float32"), ("int8", "int8"), ("int4", "int4")]
)
@pytest.mark.parametrize("make", [network, tied, tied_by_memory])
def test_the_plain_weights_are_freed(make, format, stored):
    model = make()
    plain = [weakref.ref(x.untyped_storage()) for x in model.parameters() if x.ndim == 2]
    assert all(storage() is not None for storage in plain)
    convert(model, format).state_dict()
    assert [storage() for storage in plain] == [None] * len(plain)
    assert model[-1].weight.store.pieces[0].dtype.name == stored


@pytest.mark.parametrize("format", FORMATS)
def test_a_tied_embedding_reads_the_packed_weight(format, no_unpacking):
    model, tokens = tied(), torch.tensor([[0, 300, 17], [64, 63, 17]])
    rows, expected = model[0](tokens), model(tokens)
    convert(model, format)
    assert model[0].weight is model[1].weight
    assert error_of(model[0](tokens), rows) <= ROUNDING[format]
    assert error_of(model(tokens.int()), expected) < max(2 * ROUNDING[format], 1e-6)
    for wrong in (-1, 301):
        with pytest.raises(IndexError, match="301 rows"):
            model(torch.tensor([wrong]))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_keeps_its_keys_and_loading_one_packs_again(format, assign):
    model, other, x = convert(network(), format), network(), torch.randn(4, 19)
    state = model.state_dict()
    assert list(state) == list(other.state_dict())
    assert {type(tensor) for tensor in state.values()} == {torch.Tensor}
    plain = network()
    plain.load_state_dict(state)
    assert_close(plain(x), model(x))

    model.load_state_dict(other.state_dict(), assign=assign)
    assert model[0].weight.store.packing.format == format
    assert torch.equal(model(x), convert(other, format)(x))
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(state | {"0.weight": torch.ones(2, 2)})


@pytest.mark.parametrize("format", FORMATS)
def test_loading_its_own_state_dict_does_not_round_a_model_further(format):
    model, x = convert(network(), format), torch.randn(4, 19)
    expected = model(x)
    model.load_state_dict(model.state_dict())
    assert_close(model(x), expected)


def test_tied_weights_are_tied_in_a_state_dict_and_after_loading_one():
    model, other, tokens = convert(tied()), tied(), torch.arange(5)
    state = model.state_dict()
    assert state["0.weight"].is_set_to(state["1.weight"])
    model.load_state_dict(other.state_dict())
    assert model[0].weight is model[1].weight
    assert_close(model(tokens), other(tokens))
    assert torch.equal(model.state_dict()["0.weight"], other[0].weight)


def saved_by_torch(model):
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "clone", [deepcopy, saved_by_torch, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_packed_tied_and_independent(clone, format):
    model, tokens = convert(tied(), format), torch.arange(5)
    expected, copy = model(tokens), clone(model)
    assert copy[0].weight is copy[1].weight
    assert (type(copy[1]), copy[1].weight.store.packing.format) == (PackedLinear, format)
    assert torch.equal(copy(tokens), expected)
    copy.load_state_dict(tied().state_dict())
    assert torch.equal(model(tokens), expected)
    assert type(copy.state_dict()["0.weight"]) is torch.Tensor


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(weights, "PICKLE_VERSION", 3)
        later = pickle.dumps(convert(network()))
    with pytest.raises(ValueError, match="format 3"):
        pickle.loads(later)


def stored(name, version=1):
    """The files in pickles/ were written in the format that they name, and must never change."""
    return torch.load(
        Path(__file__).with_name("pickles") / f"{name}-{version}.pt", weights_only=False
    )


@pytest.mark.parametrize(("format", "compute"), [(None, None), ("int8", None), ("int4", "int8")])
def test_a_stored_model_opens_whole(format, compute):
    file = stored(f"tied-{format or 'float32'}")
    model, layer = file["model"], file["model"][1]
    assert_close(model.state_dict(), file["state"], rtol=0, atol=0)
    assert_close(model(torch.arange(5)), file["output"])
    assert (type(layer), *layer.weight.store.packing[:2]) == (PackedLinear, format, compute)
    assert model[0].weight is model[3].weight
    assert [x.requires_grad for x in model.parameters()] == [True, False, False]


def test_a_stored_model_of_format_2_opens_whole():
    file = stored("decoder", 2)
    model, x = file["model"], file["input"]
    assert_close(model.state_dict(), file["state"], rtol=0, atol=0)
    assert_close(model(x, x), file["output"])
    assert model.self_attn.in_proj_weight.store.packing == ("int4", None, False, 3)
    assert model.linear1.weight.store.packing == (None, None, False, 1)
    assert isinstance(model.self_attn.out_proj, PackedLayer)


@pytest.mark.parametrize(("format", "bits"), [(None, 32), ("int8", 9), ("int4", 5)])
def test_a_model_and_its_parameters_are_saved_at_their_packed_size(format, bits):
    def make():
        return nn.Sequential(nn.Linear(512, 512, bias=False))

    model, x = convert(make(), format, compute=format and "int8"), torch.randn(3, 512)
    for saved in model, model.state_dict(keep_vars=True):
        torch.save(saved, file := io.BytesIO())
        assert file.tell() < 512 * 512 * bits / 8 + 5000
    file.seek(0)
    state, other, plain = torch.load(file, weights_only=True), convert(make()), make()
    other.load_state_dict(state, assign=True)
    assert torch.equal(other(x), model(x))
    plain.load_state_dict(state)
    assert torch.equal(plain[0].weight, model[0].weight)


def encoder(width=16, hidden=100, depth=2, **options):
    layer = nn.TransformerEncoderLayer(width, 2, hidden, **{"batch_first": True} | options)
    return nn.TransformerEncoder(layer, depth, enable_nested_tensor=not options).eval()


PADDING = torch.arange(5) >= torch.tensor([[5], [2]])
nests = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")


@nests
def test_a_stored_encoder_with_packed_layers_gives_the_plain_ones_numbers():
    model, plain, x = stored("encoder"), encoder(4, 6, 1), torch.randn(2, 5, 4)
    plain.load_state_dict(model.state_dict())
    assert type(model.layers[0].linear1) is PackedLinear
    assert_close(model(x, src_key_padding_mask=PADDING), plain(x, src_key_padding_mask=PADDING))


def test_a_model_may_change_its_dtype_or_be_converted_again():
    model, x = convert(tied()).to(torch.bfloat16), torch.arange(5)
    assert (model(x).dtype, model[1].weight.store.pieces[0].dtype.name) == (
        torch.bfloat16,
        "bfloat16",
    )
    convert(model, "int8")
    assert (model(x).dtype, model[0].weight.store.pieces[0].dtype.name) == (torch.bfloat16, "int8")


def test_it_works_in_and_out_of_inference_mode():
    model, x = network(), torch.randn(4, 19)
    expected = model(x)
    with torch.inference_mode():
        assert_close(convert(model)(x), expected)
        model.load_state_dict(model.state_dict())
    assert_close(model(x), expected)


@pytest.mark.parametrize("small", [-1, 10**6])
def test_with_gradients_on_the_forward_pass_works_and_the_backward_says_why_not(small, monkeypatch):
    monkeypatch.setattr(store, "SMALL", small)
    model, x = network(), torch.randn(4, 19)
    expected = model(x)
    with torch.enable_grad():
        result = convert(model)(x)
        assert_close(result, expected)
        with pytest.raises(RuntimeError, match=r"is for inference, and has no gradients\. Freeze"):
            result.sum().backward()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(19,), (3, 4, 19)])
def test_gradients_of_two_orders_pass_through_frozen_weights(format, shape):
    model, plain = convert(network(), format), network()
    plain.load_state_dict(model.state_dict())
    x = torch.randn(shape, requires_grad=True)

    def gradients(model):
        inputs = x, model.requires_grad_(False)[0].bias.requires_grad_()
        first = torch.autograd.grad(model(x).square().sum(), inputs, create_graph=True)
        return first, torch.autograd.grad(first[0].square().sum(), inputs)

    with torch.enable_grad():
        assert_close(gradients(model), gradients(plain))


def test_complex_gradients_pass_through_too():
    layer = convert(nn.Linear(3, 2, dtype=torch.cdouble).requires_grad_(False))
    with torch.enable_grad():
        assert gradcheck(layer, torch.randn(4, 3, dtype=torch.cdouble, requires_grad=True))


def test_a_head_can_be_trained_on_a_frozen_converted_model():
    body, head = convert(network().requires_grad_(False)), nn.Linear(7, 1)
    with torch.enable_grad():
        head(body(torch.randn(4, 19))).sum().backward()
    assert head.bias.grad == 4


def test_the_layers_follow_torchs_number_of_threads(monkeypatch):
    model, usual, seen, gemm = convert(network()), torch.get_num_threads(), [], tiers.gemm

    def watched(*operands, threads, **options):
        seen.append(threads)
        return gemm(*operands, **options)

    monkeypatch.setattr(tiers, "gemm", watched)
    for count in (1, 3, usual):
        torch.set_num_threads(count)
        model(torch.ones(19))
    assert seen == [1, 1, 3, 3, usual, usual]


class Named(nn.Linear):
    def name(self):
        return "mine"


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_hooks_shared_layers_and_subclasses_survive():
    shared, x = nn.Linear(4, 4), torch.randn(3, 4)
    shared.register_forward_hook(lambda module, inputs, output: output + 1)
    model = nn.Sequential(shared, Doubling(4, 4), shared, Named(4, 4))
    model.append(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)))
    expected = model(x)
    assert_close(convert(model)(x), expected)
    assert [isinstance(layer, PackedLayer) for layer in model] == [True, False, True, True, False]
    for layer in model[3], deepcopy(model[3]), saved_by_torch(model[3]):
        assert isinstance(layer, Named) and type(layer) is type(model[3])
        assert (layer.name(), type(layer.weight)) == ("mine", weights.PackedWeight)


def blocks():
    def block():
        return nn.ModuleDict({"up": nn.Linear(5, 20, False), "down": nn.Linear(20, 5, False)})

    return nn.ModuleDict({"layers": nn.ModuleList([block(), block()]), "head": tied()})


@pytest.mark.parametrize(
    ("skip", "left"),
    [
        ("up", ["layers.0.up", "layers.1.up"]),
        (["layers.1"], ["layers.1.up", "layers.1.down"]),
        (iter(["layers.*.down", "0.up.weight"]), ["layers.0.up", "layers.0.down", "layers.1.down"]),
        (["head.0"], ["head.1"]),  # The two are tied.
    ],
)
def test_layers_can_be_skipped_by_name(skip, left):
    model = convert(blocks(), "int8", skip=skip)
    assert [name for name, x in model.named_modules() if type(x) is nn.Linear] == left
    assert {type(model.get_submodule(name).weight) for name in left} == {nn.Parameter}


def test_it_says_what_it_packed_and_what_it_left(caplog):
    model = blocks()
    model["head"] = nn.Sequential(nn.Embedding(50, 10), Doubling(10, 10, False), nn.LazyLinear(3))
    convert(model, skip="down")
    assert caplog.text.split("tiers.torch.convert ")[1].splitlines() == [
        "packed 20.0% of 1,000 parameters.",
        "  It left head.*.weight (50.0%, Embedding).",
        "  It left layers.*.down.weight (20.0%, skipped).",
        "  It left head.*.weight (10.0%, Doubling).",
    ]


def test_a_weight_that_a_forward_pass_reads_is_unpacked_only_once(request):
    class Reading(nn.Sequential):
        def forward(self, x):
            return self[0](x) + x @ (2 * self[0].weight).T

    model, x = convert(Reading(nn.Linear(4, 4, bias=False)), "int8"), torch.randn(3, 4)
    (2 * model[0].weight).sum()
    assert not model[0].weight.store._kept
    model(x)
    model[0].weight.neg_()
    request.getfixturevalue("no_unpacking")
    assert_close(model(x), 3 * model[0](x))


def test_small_unrounded_weights_are_multiplied_by_torch(usual_sizes, monkeypatch, caplog):
    model, x = nn.Sequential(encoder(), nn.Linear(16, 3)), torch.randn(2, 5, 16)
    expected = model(x)
    monkeypatch.setattr(tiers, "gemm", lambda *_, **__: pytest.fail("gemm was called"))
    assert torch.equal(convert(model)(x), expected)
    assert re.search(r"0\.layers\.\*\.linear1\.weight \(.*, too small to gain\)", caplog.text)
    model[1].weight.zero_()
    assert torch.equal(model(x)[0, 0], model[1].bias)
    assert isinstance(convert(model, "int8")[0].layers[0].linear1, PackedLinear)


def test_torch_multiplies_only_one_row_by_a_weight_of_middling_size(usual_sizes, monkeypatch):
    plain, x, seen, gemm = nn.Linear(384, 384), torch.randn(2, 384), [], tiers.gemm
    monkeypatch.setattr(tiers, "gemm", lambda a, *b, **c: seen.append(len(a)) or gemm(a, *b, **c))
    layer = convert(deepcopy(plain))
    assert_close([layer(x[:1]), layer(x)], [plain(x[:1]), plain(x)])
    assert seen == [2]


def test_a_layer_with_a_parametrized_bias_is_left_so_that_this_can_be_undone():
    layer = nn.utils.parametrize.register_parametrization(nn.Linear(4, 3), "bias", nn.Tanh())
    nn.utils.parametrize.remove_parametrizations(convert(layer), "bias")
    assert (type(layer), type(layer.weight)) == (nn.Linear, nn.Parameter)


@pytest.mark.parametrize("step", [0, 1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_run_of_rows_is_multiplied_by_its_own_expert(step, dtype, no_unpacking):
    plain = torch.randint(-1, 2, (6, 8, 4)).to(dtype) * 127
    stack = weights.packed_parameter(plain, store.Packing("int8"))
    x, ends = torch.randn(6, 4, dtype=dtype), torch.tensor([2, 2, 5], dtype=torch.int32)
    views = [lambda w: w[2].expand(3, 8, 4), lambda w: w.split(3)[1], lambda w: w.view(3, 16, 4)]
    b = views[step](plain).mT
    expected = torch.cat([x[:2] @ b[0], x[2:5] @ b[2], 0 * x[5:] @ b[0]])
    found = torch._grouped_mm(x, views[step](stack).mT, ends)
    assert found.dtype is dtype and error_of(found, expected) < 1e-6


def test_moving_a_model_to_where_it_is_changes_nothing():
    model = convert(tied())
    weight, _held = model[0].weight, weakref.ref(model[0].weight)
    assert model.to("cpu").float()[1].weight is weight


@nests
@pytest.mark.filterwarnings("ignore:Converting mask without torch.bool")
@pytest.mark.parametrize(
    "masks",
    [{}, {"src_key_padding_mask": PADDING}, {"mask": torch.eye(5) * -0.5}],
    ids=["none", "padding", "floats"],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_torchs_fused_transformer_multiplies_by_the_packed_weights(masks, mode, no_unpacking):
    model, x = encoder(), torch.randn(2, 5, 16)
    with mode():
        expected = model(x, **masks)
        assert_close(convert(model)(x, **masks), expected)
    assert {type(x) for x in model.parameters() if x.ndim == 2} == {weights.PackedWeight}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("sources", ["qqq", "qkk", "qkv"])
@pytest.mark.parametrize(
    "options", [{}, {"batch_first": True}, {"bias": False, "batch_first": True}]
)
def test_attention_multiplies_by_the_packed_weights(options, sources, mode, no_unpacking):
    layer = nn.MultiheadAttention(12, 2, **options).eval().requires_grad_(False)
    for x in layer.parameters():
        x.normal_(std=0.3)
    given = {name: torch.randn(3, 3, 12) for name in "qkv"}
    with mode():
        expected = layer(*map(given.get, sources))
        assert_close(convert(layer)(*map(given.get, sources)), expected)
    assert type(layer.in_proj_weight) is type(layer.out_proj.weight) is weights.PackedWeight


def test_attention_with_three_widths_passes_gradients_and_refuses_its_own():
    plain = nn.MultiheadAttention(12, 2, kdim=5, vdim=7)
    layer, inputs = (
        convert(deepcopy(plain)),
        [torch.randn(4, n).requires_grad_() for n in (12, 5, 7)],
    )
    assert type(layer.k_proj_weight) is weights.PackedWeight
    with torch.enable_grad():
        assert_close(*(torch.autograd.grad(x(*inputs)[0].sum(), inputs) for x in (layer, plain)))
        with pytest.raises(RuntimeError, match="is for inference"):
            layer(*inputs)[0].sum().backward()


VIEWS = {
    "whole": lambda w: w.T,
    "one piece": lambda w: w.chunk(3)[2].T,
    "two pieces": lambda w: w.split([6, 12])[1].T,
    "across pieces": lambda w: w.split([3, 6, 9])[1].T,
    "columns": lambda w: w.split(3, 1)[1].T,
    "untransposed": lambda w: w.chunk(3)[1],
    "reshaped": lambda w: w.view(6, 18),
    "stack": lambda w: w.view(3, 6, 6).mT,
    "repeated": lambda w: w.T.expand(3, 6, 18),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_of_a_weight_multiplies_and_is_written_as_the_plain_one(view):
    plain = nn.MultiheadAttention(6, 2)
    packed, x = convert(deepcopy(plain)), torch.randn(3, 4, 6)

    def use(layer):
        b = view(layer.in_proj_weight)
        a, matrix = x[..., : b.shape[-2]], b[0] if b.ndim > 2 else b
        results = [a @ b, torch.addmm(matrix[0], a[0], matrix, alpha=2), deepcopy(b.detach()) + 0]
        matrix.mul_(2)
        return *results, layer.in_proj_weight + 0

    assert_close(use(packed), use(plain))


@pytest.mark.parametrize("options", [{"batch_first": False}, {"activation": nn.functional.silu}])
def test_torchs_other_transformers_multiply_by_the_packed_weights(options, no_unpacking):
    model, x, padding = encoder(**options), torch.randn(5, 5, 16), torch.ones(5, 5).triu(1).bool()
    expected = model(x, src_key_padding_mask=padding)
    assert_close(convert(model)(x, src_key_padding_mask=padding), expected)
    assert type(model.layers[1].linear2) is PackedLinear


@pytest.mark.parametrize("format", [None, "int8"])
@pytest.mark.parametrize("autocast", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_under_autocast_a_layer_gives_torchs_dtype(dtype, autocast, format, no_unpacking):
    plain, x = nn.Linear(19, 150, dtype=dtype), torch.randn(4, 19, dtype=dtype)
    layer = convert(deepcopy(plain), format)
    with torch.autocast("cpu", autocast):
        assert layer(x).dtype == plain(x).dtype
        assert error_of(layer(x), plain(x)) < torch.finfo(autocast).eps + ROUNDING[format]


def test_autocast_leaves_complex_numbers_alone():
    plain, x = nn.Linear(3, 2, dtype=torch.cfloat), torch.randn(4, 3, dtype=torch.cfloat)
    with torch.autocast("cpu"):
        assert_close(convert(deepcopy(plain))(x), plain(x))


def test_only_under_autocast_may_the_input_have_another_dtype():
    layer, x = convert(nn.Linear(19, 150)), torch.randn(4, 19).bfloat16()
    with torch.autocast("cpu"):
        assert_close(layer(x), layer(x.float()))
    with pytest.raises(TypeError, match=r"input is torch\.bfloat16, but the layer's weight is"):
        layer(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_input_can_still_be_resized(dtype):
    x = torch.ones(19, dtype=dtype)
    convert(network(dtype))(x)
    assert x.resize_(99, 19).shape == (99, 19)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("sizes", [(0, 3), (3, 0), (1, 1)])
def test_a_layer_may_have_no_inputs_or_no_outputs(sizes, format):
    layer, x = nn.Linear(*sizes), torch.randn(2, sizes[0])
    nn.init.ones_(layer.bias)
    expected = layer(x)
    assert_close(convert(layer, format)(x), expected)


def test_a_model_that_is_refused_is_left_as_it_was():
    model = network()
    model[2].weight[0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"2\.weight cannot be rounded to int8"):
        convert(model, "int8")
    with pytest.raises(ValueError, match="weights must be None or 'int8'"):
        convert(model, torch.int8)
    with pytest.raises(ValueError, match="compute='int8' needs rounded weights"):
        convert(model, compute="int8")
    with pytest.raises(ValueError, match="compute must be None or 'int8', not 'tf32'"):
        convert(model, "int4", compute="tf32")
    with pytest.raises(ValueError, match="skip names 'weigh', but the model has no such"):
        convert(model, skip="weigh")
    with pytest.raises(TypeError, match="skip must hold names, not a Linear"):
        convert(model, skip=[model[0]])
    with pytest.raises(ValueError, match=r"3\.weight is on meta"):
        convert(model.append(nn.Linear(7, 7, device="meta")))
    with pytest.raises(TypeError, match="not OrderedDict"):
        convert(model.state_dict())
    assert (type(model[0]), type(model[0].weight)) == (nn.Linear, nn.Parameter)


def test_only_tiers_torch_imports_torch_and_without_torch_it_says_what_to_install():
    python("""
import sys, pytest, tiers
assert "torch" not in sys.modules
sys.modules["torch"] = None
with pytest.raises(ImportError, match=r"gemm-tiers\\[torch]"):
    import tiers.torch
""")


def test_the_examples_in_the_docstrings_and_the_guide_run():
    guide = Path(__file__).parents[2] / "docs/guide/torch.md"
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    with torch.enable_grad():
        for text in (convert.__doc__, operator.gemm.__doc__, guide.read_text()):
            test = parser.get_doctest(text.replace("```", ""), {}, "example", None, 0)
            failed, tried = runner.run(test)
            assert (failed, bool(tried)) == (0, True)
