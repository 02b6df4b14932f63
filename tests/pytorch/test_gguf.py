"""`load_gguf` on tiny files that are written here, against transformers' dequantized model."""

import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tiers
from tiers.torch import load_gguf
from tiers.torch.weights import PackedWeight

gguf = pytest.importorskip("gguf")
transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")

Kind = gguf.GGMLQuantizationType
WIDTH, WORDS, TOKENS = 256, 300, torch.tensor([[3, 299, 0, 17, 64]])
ATTENTION = {"attn_q": (WIDTH, WIDTH), "attn_k": (128, WIDTH), "attn_v": (128, WIDTH)}
COMMON = {"attn_output": (WIDTH, WIDTH), "attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
FEED = {"ffn_up": (1024, WIDTH), "ffn_down": (WIDTH, 1024)}
#: The weights of each architecture's one block.
BLOCKS = {
    "llama": ATTENTION | COMMON | FEED | {"ffn_gate": (1024, WIDTH)},
    "gpt2": COMMON | FEED | {"attn_qkv": (3 * WIDTH, WIDTH)},
    "qwen3moe": ATTENTION
    | COMMON
    | {"attn_q_norm": (64,), "attn_k_norm": (64,), "ffn_gate_inp": (8, WIDTH)}
    | dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (8, 768, WIDTH))
    | {"ffn_down_exps": (8, WIDTH, 768)},
}


def shapes_of(architecture):
    shapes = {f"blk.0.{name}": shape for name, shape in BLOCKS[architecture].items()}
    shapes |= {"token_embd": (WORDS, WIDTH), "output_norm": (WIDTH,)}
    found = {f"{name}.weight": shape for name, shape in shapes.items()}
    if architecture == "gpt2":
        found |= {f"{name}.bias": shape[:1] for name, shape in shapes.items() if "embd" not in name}
        found["position_embd.weight"] = (1024, WIDTH)
    return found


def encode(shape, kind, random):
    if kind not in (Kind.Q4_K, Kind.Q6_K, Kind.Q2_K):
        return gguf.quantize(random.normal(0, 0.1, shape).astype("f4"), kind)
    # gguf cannot make these. Any bytes below 16 are a block, whose float16 scales are small.
    return random.integers(0, 16, gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)


def write(path, architecture="llama", kinds=(Kind.Q8_0,), changes=None):
    """The matrices take the kinds in turn. A shape of None in `changes` drops a tensor."""
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    writer.add_block_count(1), writer.add_context_length(16), writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(1024), writer.add_head_count(4), writer.add_head_count_kv(2)
    writer.add_expert_count(8), writer.add_expert_used_count(2)
    writer.add_token_list([str(i) for i in range(WORDS)])
    for i, (name, shape) in enumerate((shapes_of(architecture) | (changes or {})).items()):
        if shape:
            kind = kinds[i % len(kinds)] if len(shape) > 1 else Kind.F32
            writer.add_tensor(name, encode(shape, kind, random), raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a model.gguf"


def bytes_of(weight):
    if type(weight) is PackedWeight:
        return sum(piece.nbytes for piece in weight.store.pieces)
    return weight.nbytes


@pytest.mark.parametrize(
    ("architecture", "kinds", "tied"),
    [
        ("llama", [Kind.Q4_0, Kind.Q8_0], True),
        ("llama", [Kind.Q4_K, Kind.Q6_K, Kind.Q5_0], False),
        ("llama", [Kind.F16, Kind.BF16, Kind.F32], False),
        ("gpt2", [Kind.Q8_0, Kind.F16], False),
        ("qwen3moe", [Kind.Q4_0, Kind.Q8_0], True),
    ],
)
def test_it_is_the_dequantized_model_at_the_files_size(architecture, kinds, tied, path, request):
    write(path, architecture, kinds, {"output.weight": None if tied else (WORDS, WIDTH)})
    plain = transformers.AutoModelForCausalLM.from_pretrained(path.parent, gguf_file=path.name)
    model = load_gguf(path)
    assert_close(model.state_dict(), plain.state_dict(), rtol=1e-6, atol=1e-9)
    assert (type(model), model.training) == (type(plain), False)
    assert (model.lm_head.weight is model.get_input_embeddings().weight) == tied
    assert isinstance(model.lm_head, nn.Linear)
    assert sum(map(bytes_of, model.parameters())) < 1.2 * path.stat().st_size
    request.getfixturevalue("no_unpacking")
    expected = plain(TOKENS).logits
    assert (model(TOKENS).logits - expected).norm() < 1e-4 * expected.norm()


def test_it_can_round_its_inputs_be_saved_and_be_written_to(path):
    write(path, kinds=[Kind.Q4_0, Kind.F16], changes={"rope_freqs.weight": (32,)})
    exact, model = load_gguf(str(path))(TOKENS).logits, load_gguf(path, compute="int8")
    assert 1e-4 < (model(TOKENS).logits - exact).norm() / exact.norm() < 0.1
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=False)(TOKENS).logits, model(TOKENS).logits)
    for weight in model.parameters():
        weight.zero_()
    assert not model(TOKENS).logits.any()


@pytest.fixture
def nothing_is_read(monkeypatch):
    monkeypatch.setattr(tiers, "prepack", lambda *_: pytest.fail("a tensor was read"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"changes": {"blk.0.mine.weight": (4,)}}, "no place for the tensor blk.0.mine.weight"),
        ({"changes": {"output_norm.weight": None}}, "no tensor for model.norm.weight"),
        ({"changes": {"blk.0.attn_v.weight": (96, WIDTH)}}, r"attn_v.weight has the shape \(96,"),
        ({"changes": {"blk.0.attn_v.weight": (WIDTH, 128)}}, r"attn_v.weight has the shape \(256,"),
        ({"kinds": [Kind.Q8_0, Kind.Q2_K]}, r"(?=.*Q2_K).*blk\.0\.attn_k\.weight"),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused_by_name(options, words, path, nothing_is_read):
    with pytest.raises(ValueError, match=words):
        load_gguf(write(path, **options))


def with_kind_99(data):
    kind = data.index(b"token_embd.weight") + len("token_embd.weight") + 4 + 2 * 8
    return data[:kind] + b"\x63" + data[kind + 1 :]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-40], "tensor output_norm.weight is cut off"),
        (lambda data: data[:20_000], "tensor blk.0.attn_q.weight is cut off"),
        (lambda data: data[:1000], "header is cut off"),
        (lambda data: b"", "empty"),
        (lambda data: b"<html>" + data, "magic"),
        (with_kind_99, "tensor token_embd.weight is of the unknown kind 99"),
    ],
)
def test_a_damaged_file_is_refused(damage, words, path, nothing_is_read):
    damaged = path.with_name("damaged.gguf")
    damaged.write_bytes(damage(write(path).read_bytes()))
    with pytest.raises(ValueError, match=rf"damaged\.gguf: .*{words}"):
        load_gguf(damaged)
