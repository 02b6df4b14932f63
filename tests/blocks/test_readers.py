"""`from_gguf` and `from_onnx` give the numbers that those packages give."""

import pickle

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
from shared.support import assert_same

from tiers import BlockQuantized, gemm, prepack
from tiers.packed.weights.columns import take_columns

# Each kind, and where its numbers of 16 bits lie in a block.
SHORTS = {
    **dict.fromkeys(["Q4_0", "Q5_0", "Q8_0", "IQ4_NL"], np.s_[:2]),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K", "IQ4_XS"], np.s_[:4]),
    "Q6_K": np.s_[-2:],
    "MXFP4": np.s_[:0],
}
KINDS = [gguf.GGMLQuantizationType[name] for name in SHORTS]


def random_bytes(rng, kind, *shape):
    """Return rows of `shape[-1]` blocks. They have infinite, NaN and subnormal scales too."""
    size = shape[-1] * gguf.GGML_QUANT_SIZES[kind][1]
    return rng.integers(0, 256, (*shape[:-1], size), np.uint8)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_gguf_blocks_stand_for_what_gguf_dequantizes(kind, rng):
    for shape in [(190, 3), (2,), (3, 17, 1)]:
        data = random_bytes(rng, kind, *shape)
        for blocks in (data, data[..., ::-1]):
            with np.errstate(all="ignore"):
                expected = gguf.dequantize(np.ascontiguousarray(blocks), kind)
            for name in (kind, kind.name, kind.name.lower()):
                w = BlockQuantized.from_gguf(blocks, name)
                assert_same(w.dequantize(), expected)
        assert_same(pickle.loads(pickle.dumps(w.T)).dequantize(), expected.T)
    for shape in [(0, 2), (2, 0)]:
        w = BlockQuantized.from_gguf(random_bytes(rng, kind, *shape), kind)
        assert w.dequantize().shape == (shape[0], shape[1] * w.block)


def stored_tensor(path, data, kind, order=gguf.GGUFEndian.LITTLE):
    if order == gguf.GGUFEndian.BIG:  # The writer leaves the 16-bit numbers of a block as they are.
        data = data.copy()
        blocks = data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])
        blocks[:, SHORTS[kind.name]].view(np.uint16).byteswap(inplace=True)
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    writer.add_tensor("weight", data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (tensor,) = gguf.GGUFReader(path).tensors
    return tensor


@pytest.mark.parametrize("order", gguf.GGUFEndian, ids=lambda order: order.name)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_layer_of_a_gguf_file_multiplies(kind, order, rng, tmp_path):
    data = random_bytes(rng, kind, 48, 2)
    blocks = data.reshape(48, 2, -1)
    blocks[..., :1] %= 200  # This makes the scales finite.
    blocks[..., SHORTS[kind.name]][..., 1::2] &= 0xBF
    expected = gguf.dequantize(data, kind).T
    eye = np.eye(len(expected), dtype=np.float32)
    tensor = stored_tensor(tmp_path / "layer.gguf", data, kind, order)
    in_memory = tensor._replace(data=np.array(tensor.data))
    for arguments in [(tensor.data, tensor.tensor_type), (tensor,), (tensor, kind), (in_memory,)]:
        w = BlockQuantized.from_gguf(*arguments)
        assert data.nbytes <= w.nbytes == prepack(w.T).nbytes <= 1.06 * data.nbytes
        assert_same(eye @ w.T, expected)
    for rows in (np.s_[-1:], np.s_[-23:]):
        assert_same(eye[rows] @ w.T, expected[rows])
    assert_same(take_columns(prepack(w.T), np.intp([40, 3])), expected[:, [40, 3]])


def test_a_tensor_that_is_cut_off_is_named_before_anything_is_allocated(rng, tmp_path):
    kind = gguf.GGMLQuantizationType.Q6_K
    tensor = stored_tensor(tmp_path / "layer.gguf", random_bytes(rng, kind, 3, 1), kind)
    with pytest.raises(ValueError, match="'weight' has 420 bytes, and not 630"):
        BlockQuantized.from_gguf(tensor._replace(data=tensor.data[:2]))
    huge = np.broadcast_to(np.uint8(0), (2**50, 209))
    with pytest.raises(ValueError, match="'weight' has rows of 209 bytes"):
        BlockQuantized.from_gguf(tensor._replace(data=huge, n_bytes=huge.size))


def test_a_tensor_of_another_kind_is_named(tmp_path):
    floats = np.ones((2, 32), np.float32)
    tensor = stored_tensor(tmp_path / "layer.gguf", floats, gguf.GGMLQuantizationType.F32)
    with pytest.raises(ValueError, match="cannot read the tensor 'weight', since its kind F32"):
        BlockQuantized.from_gguf(tensor)
    with pytest.raises(ValueError, match="'weight' is F32, but kind is Q4_0"):
        BlockQuantized.from_gguf(tensor, "Q4_0")


@pytest.mark.parametrize(
    ("data", "kind", "error", "words"),
    [
        (bytes(35), "Q4_0", ValueError, "35 bytes.*18 bytes.*truncated"),
        (np.zeros((2, 36), np.uint8), "Q8_0", ValueError, "another kind"),
        (bytes(84), gguf.GGMLQuantizationType.Q2_K, ValueError, "Q2_K.*Q4_0, Q4_1, Q5_0"),
        (bytes(18), None, ValueError, "cannot read"),
        (np.zeros((2, 18), np.float32), "Q4_0", TypeError, "uint8, not float32"),
    ],
)
def test_bad_gguf_data_is_named(data, kind, error, words):
    with pytest.raises(error, match=words):
        BlockQuantized.from_gguf(data, kind)


def matmul_n_bits(a, inputs, block, bits):
    names = ["b", "scales", "zero_points"][: len(inputs)]
    sizes = {"K": a.shape[1], "N": len(inputs[0]), "block_size": block, "bits": bits}
    make = onnx.helper
    node = make.make_node("MatMulNBits", ["a", *names], ["y"], domain="com.microsoft", **sizes)
    ends = [[make.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None)] for x in "ay"]
    graph = make.make_graph(
        [node], "layer", *ends, map(onnx.numpy_helper.from_array, inputs, names)
    )
    opsets = [make.make_opsetid("", 21), make.make_opsetid("com.microsoft", 1)]
    model = make.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"a": a})[0]


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "floats"), (8, None), (8, "packed")]
)
@pytest.mark.parametrize(("k", "block"), [(40, 16), (96, 32), (150, 64), (256, 128), (300, 256)])
def test_onnx_blocks_stand_for_what_onnxruntime_multiplies_by(bits, zeros, k, block, rng):
    n, blocks = 19, -(-k // block)
    inputs = [
        rng.integers(0, 256, (n, blocks, block * bits // 8), np.uint8),
        rng.uniform(-1, 1, (n, blocks)).astype(np.float32),
    ]
    if zeros == "packed":
        inputs.append(rng.integers(0, 256, (n, -(-blocks * bits // 8)), np.uint8))
    if zeros == "floats":
        inputs.append(rng.uniform(0, 15, (n, blocks)).astype(np.float32))
    eye = np.eye(k, dtype=np.float32)
    expected = matmul_n_bits(eye, inputs, block, bits)
    flat = [inputs[0].reshape(n, -1), *(x.ravel() for x in inputs[1:])]
    for arrays in (inputs, flat):
        w = BlockQuantized.from_onnx(*arrays, k=k, block=block, bits=bits)
        assert_same(gemm(eye, w), w.dequantize())
        np.testing.assert_allclose(w.dequantize(), expected, 0, 2e-6 if zeros == "floats" else 0)
    if (bits, zeros, block) == (4, "packed", 32):  # The columns are padded to 32.
        assert w.nbytes == 32 * k * (0.5 + 5 / 32)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"k": 65}, ValueError, r"k=65.*\(n, 3, 16\)"),
        ({"k": 32}, ValueError, "k=32"),
        ({"k": -1}, ValueError, "k must be"),
        ({"bits": 8}, ValueError, "bits=8"),
        ({"bits": 2}, ValueError, "4 or 8"),
        ({"block": 8}, ValueError, "16, 32, 64, 128 or 256"),
        ({"b": np.zeros((3, 2, 15), np.uint8)}, ValueError, "truncated"),
        ({"b": np.zeros((3, 2, 16), np.int32)}, TypeError, "uint8"),
        ({"scales": np.ones(5)}, ValueError, r"scales has shape \(5,\)"),
        ({"scales": np.ones((2, 3))}, ValueError, r"needs \(3, 2\)"),
        ({"zero_points": np.ones((3, 2), np.uint8)}, ValueError, r"zero_points.*\(3, 1\)"),
        ({"zero_points": np.ones((3, 2), np.int32)}, TypeError, "packed in uint8"),
    ],
)
def test_bad_onnx_data_is_named(options, error, words):
    good = {"b": np.zeros((3, 2, 16), np.uint8), "scales": np.ones(6), "k": 64, "block": 32}
    with pytest.raises(error, match=words):
        BlockQuantized.from_onnx(**good | options)
