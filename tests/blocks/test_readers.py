"""`from_gguf` and `from_onnx` give the numbers that those packages give."""

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
from shared.support import assert_same

from tiers import BlockQuantized, gemm

KINDS = [gguf.GGMLQuantizationType[name] for name in ("Q4_0", "Q4_1", "Q8_0")]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_gguf_blocks_stand_for_what_gguf_dequantizes(kind, rng):
    for shape in [(19, 96), (64,), (3, 17, 32)]:
        data = gguf.quantize(rng.standard_normal(shape, np.float32), kind)
        # Random bytes also have infinite, NaN and subnormal scales.
        for blocks in (data, rng.integers(0, 256, data.shape, np.uint8), data[..., ::-1]):
            with np.errstate(all="ignore"):
                expected = gguf.dequantize(np.ascontiguousarray(blocks), kind)
            for name in (kind, kind.name, kind.name.lower()):
                assert_same(BlockQuantized.from_gguf(blocks, name).dequantize(), expected)


def stored_tensor(path, data, kind, order=gguf.GGUFEndian.LITTLE):
    if order == gguf.GGUFEndian.BIG:  # The writer leaves the 16-bit floats of a block as they are.
        floats = 2 if kind.name == "Q4_1" else 1
        data = data.copy()
        blocks = data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])
        blocks[:, : 2 * floats].view(np.uint16).byteswap(inplace=True)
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
    data = gguf.quantize(rng.standard_normal((48, 64), np.float32), kind)
    tensor = stored_tensor(tmp_path / "layer.gguf", data, kind, order)
    in_memory = tensor._replace(data=np.array(tensor.data))
    for arguments in [(tensor.data, tensor.tensor_type), (tensor,), (tensor, kind), (in_memory,)]:
        w = BlockQuantized.from_gguf(*arguments)
        assert w.nbytes == data.nbytes
        assert_same(np.eye(64, dtype=np.float32) @ w.T, gguf.dequantize(data, kind).T)


def test_a_tensor_of_another_kind_is_named(tmp_path):
    floats = np.ones((2, 32), np.float32)
    tensor = stored_tensor(tmp_path / "layer.gguf", floats, gguf.GGMLQuantizationType.F32)
    with pytest.raises(ValueError, match="cannot read GGUF's kind F32"):
        BlockQuantized.from_gguf(tensor)
    with pytest.raises(ValueError, match="the tensor is F32, but kind is Q4_0"):
        BlockQuantized.from_gguf(tensor, "Q4_0")


@pytest.mark.parametrize(
    ("data", "kind", "error", "words"),
    [
        (bytes(35), "Q4_0", ValueError, "35 bytes.*18 bytes.*truncated"),
        (np.zeros((2, 36), np.uint8), "Q8_0", ValueError, "another kind"),
        (bytes(144), gguf.GGMLQuantizationType.Q4_K, ValueError, "Q4_K.*Q4_0, Q4_1, Q8_0"),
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
@pytest.mark.parametrize(("k", "block"), [(96, 32), (150, 64), (256, 128)])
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
        assert w.nbytes == 32 * k * (0.5 + 4.5 / 32)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"k": 65}, ValueError, r"k=65.*\(n, 3, 16\)"),
        ({"k": 32}, ValueError, "k=32"),
        ({"k": -1}, ValueError, "k must be"),
        ({"bits": 8}, ValueError, "bits=8"),
        ({"bits": 2}, ValueError, "4 or 8"),
        ({"block": 16}, ValueError, "32, 64 or 128"),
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
