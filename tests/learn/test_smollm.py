import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tiers.learn import smollm
from tiers.learn.smollm import FORMATS, Cache, SmolLM, random_checkpoint, score
from tiers.learn.smollm.formats import Linear

SIZES = {
    "vocab_size": 257,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "rope_theta": 50,
    "rms_norm_eps": 0.01,
}
CHECKPOINT = random_checkpoint(**SIZES)
TOKENS = list(b"Four bits a weight.")


def reference(tokens, stored=lambda weight: weight):
    """Llama from its definition, in float64, for one head at a time and with no cache."""
    w = {
        name[6:-7]: (stored(value) if value.ndim == 2 else value).astype(np.float64)
        for name, value in CHECKPOINT.weights.items()
    }

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 0.01) * w[name]

    def rotate(x):
        angles = np.outer(range(len(x)), 50 ** (-np.arange(6) / 6))
        (low, high), cos, sin = np.hsplit(x, 2), np.cos(angles), np.sin(angles)
        return np.hstack([low * cos - high * sin, high * cos + low * sin])

    x = w["embed_tokens"][tokens]
    for layer in ("layers.0", "layers.1"):
        normed, heads = norm(x, f"{layer}.input_layernorm"), []
        q, k, v = (normed @ w[f"{layer}.self_attn.{name}_proj"].T for name in "qkv")
        for head, query in enumerate(np.hsplit(q, 6)):
            key, value = (np.hsplit(part, 2)[head // 3] for part in (k, v))
            weights = np.tril(np.exp(rotate(query) @ rotate(key).T / math.sqrt(12)))
            heads.append(weights / weights.sum(1, keepdims=True) @ value)
        x = x + np.hstack(heads) @ w[f"{layer}.self_attn.o_proj"].T
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (normed @ w[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj"].T
    return norm(x, "norm") @ w["embed_tokens"].T


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("pieces", [[], [1, 2, 3, 10, 11], range(1, len(TOKENS))], ids=len)
def test_a_text_read_in_any_pieces_matches_the_definition_on_the_stored_weights(name, pieces):
    format = FORMATS[name]
    model, cache = SmolLM(CHECKPOINT, format), Cache(CHECKPOINT.sizes, 30)
    logits = np.vstack([model.logits(piece, cache) for piece in np.split(TOKENS, pieces)])
    in_blocks = name.startswith("int")
    expected = reference(
        TOKENS, lambda w: format.store(w).dequantize() if in_blocks else format.store(w)
    )
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    assert (logits.dtype, cache.length) == (np.float32, len(TOKENS))
    assert 1e-3 < error < 0.05 if format.compute else error < 1e-5


def test_each_format_is_smaller_than_the_last_and_linears_lists_every_matrix():
    models = [SmolLM(CHECKPOINT, FORMATS[name]) for name in ("float32", "bfloat16", "int8", "int4")]
    sizes = [sum(linear.weight.nbytes for linear in model.linears) for model in models]
    assert sizes == sorted(set(sizes), reverse=True)
    count = sum(x.size for x in CHECKPOINT.weights.values() if x.ndim == 2)
    assert sum(math.prod(linear.weight.shape) for linear in models[0].linears) == count


def test_it_generates_the_best_tokens_and_stops_at_the_end_of_an_answer():
    text = list(TOKENS)
    for _ in range(5):
        text.append(reference(text)[-1].argmax())
    expected = text[len(TOKENS) :]
    assert list(SmolLM(CHECKPOINT).generate(TOKENS, 5)) == expected
    ending = SmolLM(random_checkpoint(**SIZES, eos_token_id=expected[3]))
    assert list(ending.generate(TOKENS, 5)) == expected[: expected.index(expected[3])]


def test_a_score_is_of_each_token_given_those_before_it():
    logits = reference(TOKENS)[:-1]
    losses = [np.log(np.exp(row).sum()) - row[x] for row, x in zip(logits, TOKENS[1:], strict=True)]
    found = score(SmolLM(CHECKPOINT), TOKENS)
    assert_allclose(found.perplexity, np.exp(np.mean(losses)), rtol=1e-5)
    assert found.choices.tolist() == logits.argmax(1).tolist()


@pytest.mark.parametrize(
    ("tokens", "message"),
    [([], "one or more"), ([-1], "from 0 to 256"), ([257], "from 0 to 256"), ([1] * 3, "room for")],
)
def test_tokens_that_are_refused_leave_the_cache_as_it_was(tokens, message):
    model, cache = SmolLM(CHECKPOINT), Cache(CHECKPOINT.sizes, 4)
    model.logits([5, 6], cache)
    with pytest.raises(ValueError, match=message):
        model.logits(tokens, cache)
    assert_allclose(model.logits([7], cache)[0], reference([5, 6, 7])[-1], atol=1e-5)


def test_the_time_between_products_leaves_out_exactly_the_products(monkeypatch):
    model, multiply, clock = SmolLM(CHECKPOINT), Linear.__call__, itertools.count()
    monkeypatch.setattr(smollm.measures, "perf_counter", clock.__next__)
    # Each reading of the clock takes 1, so there is 1 before each product and 1 after the last.
    assert smollm.seconds_between_products(model, TOKENS[:3]) == 3 * len(model.linears) + 1
    assert Linear.__call__ is multiply
    assert_allclose(smollm.read_singly(model, TOKENS), reference(TOKENS)[-1], atol=1e-5)


def test_the_sample_is_long_prose():
    text = smollm.sample_text()
    assert len(text.split()) > 3000
    assert not any(layout in text for layout in ("\n", "  ", "====", "****"))


def test_missing_files_or_another_model_say_what_is_wrong(tmp_path, monkeypatch):
    with pytest.raises(OSError, match=r"Download config\.json.*SmolLM2.*into a folder"):
        smollm.load(tmp_path)
    bert = smollm.Checkpoint.random({"model_type": "bert"}, {})
    monkeypatch.setattr(smollm.Checkpoint, "read", lambda *_: bert)
    with pytest.raises(OSError, match="not of the same kind"):
        smollm.load(tmp_path)
