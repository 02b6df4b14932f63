"""`BlockQuantized`: making one with `quantize`, its views, and its pickles."""

import copy
import pickle
import pickletools
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from shared.support import assert_same, reopen

from blocks.support import FORMATS, SCALE_FACTORS, random_blocks
from tiers import BlockQuantized, Quantized, gemm, prepack, quantize
from tiers.core.operands.quantized import _quantize_along
from tiers.packed.weights.columns import take_columns

# An error is at most this share of the largest magnitude in its block.
ERROR = {"int4": 1 / 14, "int8": 1 / 254}
STORED = Path(__file__).with_name("pickles")


def assert_within_bound(x, w):
    lines = np.moveaxis(x, w.axis, -1).astype(float)
    errors = abs(np.moveaxis(w.dequantize(), w.axis, -1) - lines)
    for start in range(0, lines.shape[-1], w.block):
        block = np.s_[..., start : start + w.block]
        bound = abs(lines[block]).max(-1, keepdims=True) * ERROR[w.dtype.name]
        assert (errors[block] <= bound * 1.0001).all()


@pytest.mark.parametrize("dtype", ERROR)
@pytest.mark.parametrize("block", [16, 32, 64, 128, 256])
def test_each_block_is_rounded_by_its_own_range(dtype, block, rng):
    for shape, axis in [((150, 19), 0), ((19, 150), -1), ((5,), 0), ((2, 131, 17), 1)]:
        x = rng.standard_normal(shape) * 10.0 ** rng.integers(-20, 20, shape)
        for values in (x, rng.standard_normal(shape, np.float32)[::-1]):
            w = quantize(values, dtype, axis=axis, block=block)
            assert (w.shape, w.dtype, w.block, w.axis) == (shape, dtype, block, axis % len(shape))
            assert_within_bound(values, w)
            assert_same(w.T.dequantize(), w.dequantize().T)


@pytest.mark.parametrize("dtype", ERROR)
def test_zeros_and_the_ends_of_float32(dtype, rng):
    x = rng.uniform(-1, 1, (32, 20)).astype(np.float32)
    x[0], x[:, 0] = 1, 0
    x[1, 1:10], x[0, 5:15] = -1, -1
    x[:, 1:] *= np.finfo(np.float32).max
    w = quantize(x, dtype, axis=0, block=32)
    assert_within_bound(x, w)
    assert_same(gemm(np.eye(32, dtype=np.float32), w), w.dequantize())
    tiny = quantize(np.full(5, 1e-42), dtype, axis=0, block=32).dequantize()
    assert_same(tiny, np.zeros(5, np.float32))


@pytest.mark.parametrize("dtype", ERROR)
def test_quantizing_again_changes_nothing(dtype, rng):
    once = quantize(rng.standard_normal((320, 50)), dtype, axis=0, block=32).dequantize()
    assert_same(quantize(once, dtype, axis=0, block=32).dequantize(), once)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0,), (0, 5, 2)])
def test_an_empty_array_keeps_its_shape(shape):
    w = pickle.loads(pickle.dumps(quantize(np.zeros(shape), "int4", axis=0)))
    assert (w.dequantize().shape, w.T.dequantize().shape) == (shape, shape[::-1])


@pytest.mark.parametrize("draw", ["standard_normal", "laplace", "random"])
def test_int4_is_more_accurate_than_q4_0(draw, rng):
    x = getattr(rng, draw)(size=(64, 256)).astype(np.float32)
    kind = gguf.GGMLQuantizationType.Q4_0
    theirs = gguf.dequantize(gguf.quantize(x, kind), kind)
    assert np.linalg.norm(quantize(x, "int4", axis=1).dequantize() - x) < np.linalg.norm(theirs - x)


def test_int4_rounds_the_large_values_of_a_block_best(rng):
    """A language model's perplexity depends on these. Q4_0 keeps only the largest exact."""
    x = rng.standard_normal((64, 256), np.float32)
    kind = gguf.GGMLQuantizationType.Q4_0
    both = quantize(x, "int4", axis=1).dequantize(), gguf.dequantize(gguf.quantize(x, kind), kind)
    ours, theirs = (np.linalg.norm(x * (rounded - x)) for rounded in both)
    assert ours < 0.91 * theirs


def test_any_real_input_gives_the_same_blocks(rng):
    x = rng.integers(-50, 50, (40, 3))
    expected = quantize(np.float32(x), "int4", axis=0).dequantize()
    for values in (x, x.tolist(), x.astype(">f4"), x.astype(ml_dtypes.bfloat16)):
        w = quantize(values, ml_dtypes.int4, axis=np.int64(0), block=np.int64(32))
        assert_same(w.dequantize(), expected)


def test_int4_takes_half_a_byte_and_its_scales():
    w = quantize(np.ones((256, 64)), "int4", axis=0)
    assert w.nbytes == w.T.nbytes == prepack(w).nbytes == 256 * 64 * (0.5 + 2 / 32)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"block": 48}, ValueError, "128 or 256, not 48"),
        ({"block": 32.0}, ValueError, "128 or 256"),
        ({"axis": None}, ValueError, "one axis"),
        ({"axis": (0, 1)}, ValueError, "one axis"),
        ({"axis": 2}, ValueError, "out of bounds"),
        ({"dtype": "uint8", "block": 32}, TypeError, "int8 or int4"),
        ({"x": [[np.nan]]}, ValueError, "NaN"),
        ({"x": [[1e39]]}, ValueError, "beyond float32"),
        ({"x": [[1j]]}, TypeError, "real numbers"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        quantize(**{"x": np.ones((3, 3)), "dtype": "int4", "axis": 0} | options)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("axis", [None, -1])
def test_compiled_rounding_of_rows_has_the_bits_of_the_general_code(dtype, axis, rng):
    sizes = [0, 1e-44, 1e-37, 1, 3e38]
    rows = [rng.uniform(low, 1, (3, 37)) * size for size in sizes for low in (-1, 0)]
    halves = np.arange(-127, 127.5, 0.5)
    for x in (*rows, -rows[7], np.stack(rows), halves, np.zeros((2, 0)), np.zeros((0, 2))):
        x = np.float32(x)
        got, expected = quantize(x, dtype, axis=axis), _quantize_along(x, np.dtype(dtype), axis)
        assert type(got) is Quantized
        for part in ("data", "scale", "zero_point"):
            assert_same(getattr(got, part), getattr(expected, part), part)
        assert not got.scale.flags.writeable
    for bad in (np.nan, -np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="NaN, infinity"):
            quantize(np.float32([[1, 2], [3, bad]]), dtype, axis=axis)


@pytest.mark.parametrize(("bits", "offset"), FORMATS)
def test_a_pickle_keeps_every_number_and_the_size(bits, offset, rng):
    for factor in SCALE_FACTORS:
        w = random_blocks(rng, (2, 70, 19), bits, offset, 64, factor)
        packed = pickle.loads(pickle.dumps(prepack(w)))
        for twin in (pickle.loads(pickle.dumps(w, 0)), copy.deepcopy(w), packed.unpack()):
            assert_same(twin.dequantize(), w.dequantize())
            assert twin.nbytes == w.nbytes


def test_a_pickle_names_only_public_classes(rng):
    operations = pickletools.genops(pickle.dumps(prepack(random_blocks(rng, (5, 3)))))
    assert not [text for _, text, _ in operations if str(text).startswith("tiers.")]


def test_stored_pickles_of_format_1_load():
    """These files must never be written again."""
    values = np.load(STORED / "values.npy")
    plain = pickle.loads((STORED / "block-quantized-1.pickle").read_bytes())
    packed = pickle.loads((STORED / "prepacked-blocks-1.pickle").read_bytes())
    assert_same(plain.dequantize(), values.T)
    assert_same(gemm(np.eye(len(values), dtype=np.float32), packed), values)


def test_a_stored_pickle_of_format_2_loads():
    """It holds the bytes of a few blocks of each of GGUF's kinds, and what was read from them."""
    stored = pickle.loads((STORED / "gguf-kinds-2.pickle").read_bytes())
    assert len(stored) == 11
    for name, (data, w) in stored.items():
        kind = gguf.GGMLQuantizationType[name]
        assert_same(w.dequantize(), gguf.dequantize(np.frombuffer(data, np.uint8), kind))


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": (6400, 3)}, r"codes have the shape \(3, 2, 32\).*\(6400, 3\)"),
        ({"shape": (64, 3000)}, "does not fit"),
        ({"shape": (32, 3)}, "does not fit"),
        ({"shape": (2, 64, 3), "axis": 1}, "does not fit"),
        ({"shape": (-1, 3), "codes": zeros(3, 0, 1, 4, dtype="u4")}, "does not fit"),
        ({"shape": (64.0, 3)}, "integer"),
        ({"shape": ()}, "axis 0"),
        ({"axis": 1}, "does not fit"),
        ({"axis": 2}, "axis 2"),
        ({"bits": 2}, "4, 5, 6 or 8"),
        ({"bits": 5}, "4 words a run"),
        ({"codes": zeros(3, 2, 3, 4, dtype="u4")}, "128 or 256, not 96"),
        ({"codes": zeros(3, 2, 1, 4, dtype="u2")}, "codes must be an array of uint32"),
        ({"version": 1}, "codes must be an array of uint8"),
        ({"table": 3}, "no table 3"),
        ({"factors": zeros(3, 2, 1, 2, dtype="i1")}, r"factors has .* not \(3, 2, 1, 1\)"),
        ({"codes": zeros(dtype="u1")}, "codes must be"),
        ({"scale": None}, "scale must be an array of float32"),
        ({"scale": zeros(3, 2, dtype="f8")}, "scale must be"),
        ({"scale": zeros(3, 1)}, r"scale has the shape \(3, 1\), and not \(3, 2\)"),
        ({"zero_point": zeros(1, 2)}, "zero_point has the shape"),
        ({"minimum": zeros(3, 3)}, "minimum has the shape"),
        ({"zero_point": zeros(3, 2), "minimum": zeros(3, 2)}, "more than one"),
    ],
)
def test_a_damaged_pickle_is_refused_as_it_is_opened(change, cause):
    w = quantize(np.ones((64, 3)), "int4", axis=0)
    with pytest.raises(ValueError, match=f"BlockQuantized is damaged.*{cause}"):
        reopen(w, w.__getstate__() | change)


def test_a_later_format_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        BlockQuantized.__new__(BlockQuantized).__setstate__({"version": 3})


def test_a_few_columns_come_out_without_the_rest(rng):
    w = random_blocks(rng, (70, 50), 4, "minimum")
    for indices in ([49, 0, 17, 0, 48], []):
        assert_same(take_columns(prepack(w), np.intp(indices)), w.dequantize()[:, indices])
