"""`tiers.torch.convert` on unchanged models from `transformers`, small and with random weights."""

import re
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close

from tiers.learn import smollm
from tiers.torch import convert
from tiers.torch.weights import PackedWeight

transformers = pytest.importorskip("transformers")

SIZES = {"vocab_size": 211, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
#: What is not multiplied by, and the small matrix that chooses experts.
PLAIN = r"(?i)norm|ln_|bias|embed|wpe|sinks|(gate|router)\.weight"
TOKENS = torch.arange(3, 21).reshape(2, 9)


def llama(tied=True):
    """No biases, and the output layer is tied to the embedding."""
    config = transformers.LlamaConfig(**SIZES, intermediate_size=100, tie_word_embeddings=tied)
    return transformers.LlamaForCausalLM(config)


def bert():
    """Its output layer shares its bias with another module, too."""
    return transformers.BertForMaskedLM(transformers.BertConfig(**SIZES, intermediate_size=100))


def t5():
    """It reads a weight's dtype in every call, and three embeddings share one weight."""
    config = transformers.T5Config(vocab_size=211, d_model=48, d_kv=12, d_ff=100, num_layers=2)
    return transformers.T5ForConditionalGeneration(config)


def gpt2():
    """Its `Conv1D` holds the weight transposed."""
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES))


def falcon():
    """Its subclass of `nn.Linear` has a `forward` of its own."""
    return transformers.FalconForCausalLM(transformers.FalconConfig(**SIZES))


def mixtral(experts="grouped_mm"):
    """Each layer's experts are one parameter."""
    sizes = SIZES | {"intermediate_size": 96, "num_key_value_heads": 2, "num_local_experts": 3}
    config = transformers.MixtralConfig(**sizes, experts_implementation=experts)
    return transformers.MixtralForCausalLM(config)


def mixtral_in_a_loop():
    return mixtral("eager")


def gpt_oss():
    """Its experts are transposed."""
    sizes = SIZES | {"intermediate_size": 40, "num_key_value_heads": 2, "num_local_experts": 4}
    return transformers.GptOssForCausalLM(transformers.GptOssConfig(**sizes, head_dim=12))


def logits(model):
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model(TOKENS, **more).logits.detach().double()


@pytest.mark.parametrize(
    "make", [llama, bert, t5, gpt2, falcon, mixtral, mixtral_in_a_loop, gpt_oss]
)
@pytest.mark.parametrize(
    ("dtype", "weights", "error"),
    [(torch.float32, None, 1e-5), (torch.bfloat16, None, 0.03), (torch.float32, "int8", 0.03)],
)
def test_the_logits_agree_and_no_weight_is_unpacked(make, dtype, weights, error, no_unpacking):
    model = make().eval().to(dtype)
    expected, count = logits(model), model.num_parameters()
    convert(model, weights)
    plain = [name for name, x in model.named_parameters() if type(x) is not PackedWeight]
    assert all(re.search(PLAIN, name) for name in plain)
    assert (model.num_parameters(), model.dtype) == (count, dtype)
    assert (logits(model) - expected).norm() < error * expected.norm()


@pytest.mark.parametrize("make", [llama, bert, t5, gpt2])
@pytest.mark.parametrize(("compute", "error"), [(None, 1e-5), ("int8", 0.03)])
def test_in_int4_it_is_the_plain_model_with_the_rounded_weights(make, compute, error, tmp_path):
    model = convert(make().eval(), "int4", compute=compute)
    model.save_pretrained(tmp_path)
    expected = logits(type(model).from_pretrained(tmp_path))
    assert (logits(model) - expected).norm() < error * expected.norm()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:`torch.jit.:FutureWarning")
@pytest.mark.parametrize("make", [llama, gpt2, falcon, mixtral])
def test_it_compiles_to_one_graph_of_packed_products(make, no_unpacking, monkeypatch):
    monkeypatch.setitem(SIZES, "num_hidden_layers", 1)
    model = convert(make().eval(), "int8")
    with torch.inference_mode():
        graph = torch.compile(model, backend="aot_eager", fullgraph=True)
        assert_close(graph(TOKENS).logits, model(TOKENS).logits)


def test_small_experts_are_packed_only_if_they_are_rounded(usual_sizes, caplog):
    model = convert(mixtral())
    assert re.search(r"experts\.gate_up_proj \(.*, too small to gain\)", caplog.text)
    assert type(convert(model, "int8").model.layers[0].mlp.experts.down_proj) is PackedWeight


def test_mobilebert_unpacks_the_weights_that_it_reads_only_once(request):
    sizes = SIZES | {"embedding_size": 16, "intra_bottleneck_size": 16, "intermediate_size": 20}
    model = transformers.MobileBertForMaskedLM(transformers.MobileBertConfig(**sizes)).eval()
    expected = logits(model).float()
    logits(convert(model))
    request.getfixturevalue("no_unpacking")
    assert_close(logits(model).float(), expected)


def test_it_generates_the_same_tokens():
    model = llama().eval()
    options = {"max_new_tokens": 6, "do_sample": False, "attention_mask": torch.ones_like(TOKENS)}
    expected = model.generate(TOKENS, **options)
    assert torch.equal(convert(model).generate(TOKENS, **options), expected)


@pytest.mark.parametrize("make", [llama, bert, gpt2, mixtral])
def test_a_converted_model_is_saved_as_a_plain_one(make, tmp_path):
    model = make().eval()
    model.save_pretrained(tmp_path / "plain")
    convert(model).save_pretrained(tmp_path / "converted")
    plain, converted = (x.read_bytes() for x in tmp_path.glob("*/model.safetensors"))
    assert plain == converted
    assert_close(
        logits(type(model).from_pretrained(tmp_path / "converted")).float(), logits(model).float()
    )


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("size", [200, 220])
def test_the_vocabulary_can_be_resized(tied, size):
    plain = llama(tied).eval()
    model = convert(deepcopy(plain))
    for x in (plain, model):
        torch.manual_seed(1)
        x.resize_token_embeddings(size)
    assert logits(model).shape[-1] == size
    assert_close(logits(model).float(), logits(plain).float())


@pytest.mark.parametrize("dora", [False, True])
def test_lora_trains_and_merges_as_on_the_plain_model(dora):
    peft = pytest.importorskip("peft")

    def tuned(model):
        torch.manual_seed(1)
        config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], use_dora=dora)
        model = peft.get_peft_model(model, config)
        model(TOKENS, labels=TOKENS).loss.backward()
        torch.optim.SGD(model.parameters(), lr=20).step()
        return logits(model).float(), logits(model.merge_and_unload()).float()

    plain = llama().eval()
    before, model = logits(plain), convert(deepcopy(plain))
    assert_close(tuned(model), tuned(plain))
    assert (logits(model) - before).norm() > 0.01 * before.norm()


def test_the_decoder_of_lesson_12b_gives_the_logits_of_llama():
    sizes = SIZES | {"intermediate_size": 100, "num_key_value_heads": 2}
    checkpoint = smollm.random_checkpoint(**sizes)
    config = transformers.LlamaConfig(**checkpoint.sizes._asdict(), tie_word_embeddings=True)
    model = transformers.LlamaForCausalLM(config).eval()
    weights = {name: torch.from_numpy(x) for name, x in checkpoint.weights.items()}
    model.load_state_dict(weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    found = smollm.SmolLM(checkpoint).logits(TOKENS[0].tolist(), smollm.Cache(checkpoint.sizes, 9))
    assert_close(torch.from_numpy(found), logits(model)[0].float())
