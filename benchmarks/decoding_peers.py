"""SmolLM2 in onnxruntime and in llama.cpp, for decoding.py.

Both get every matrix as `gguf` rounds it to Q4_0: 4 bits a weight, and a scale for each 32.
"""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from tiers.learn.smollm import Checkpoint

Q4_0 = gguf.GGMLQuantizationType.Q4_0
MICROSOFT = "com.microsoft"


class Graph:
    """An ONNX graph under construction."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, x: NDArray[Any]) -> str:
        """Add a constant, and return its name."""
        self.constants.append(onnx.numpy_helper.from_array(x, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, *inputs: str, outputs: Sequence[str] = (), **options: Any) -> str:
        """Add a node, and return the name of its first output."""
        outputs = outputs or [f"value{len(self.nodes)}"]
        self.nodes.append(onnx.helper.make_node(operator, inputs, outputs, **options))
        return outputs[0]


def onnx_graph(checkpoint: Checkpoint, capacity: int) -> Graph:
    """Build the decoder from onnxruntime's fused operators, with q, k and v in one product.

    It starts from a token's vector, so it does not pay for looking that up.
    """
    sizes, graph = checkpoint.sizes, Graph()
    epsilon = sizes.rms_norm_eps

    def linear(x: str, *names: str, **options: Any) -> str:
        weight = np.vstack([checkpoint.weight(name) for name in names])
        n, k = weight.shape
        blocks = gguf.quantize(weight, Q4_0).reshape(n, k // 32, 18)
        scales = blocks[..., :2].copy().view(np.float16).astype(np.float32).ravel()
        codes = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], axis=-1)
        inputs = map(graph.constant, (codes[..., 0::2] | codes[..., 1::2] << 4, scales))
        options |= {"K": k, "N": n, "bits": 4, "block_size": 32, "domain": MICROSOFT}
        return graph.add("MatMulNBits", x, *inputs, **options)

    def add_and_norm(x: str, change: str, name: str) -> tuple[str, str]:
        outputs = [f"{name}.normed", "", "", f"{name}.sum"]
        inputs = x, change, graph.constant(checkpoint.weight(name))
        operator = "SkipSimplifiedLayerNormalization"
        graph.add(operator, *inputs, outputs=outputs, epsilon=epsilon, domain=MICROSOFT)
        return outputs[3], outputs[0]

    frequencies = sizes.rope_theta ** -(np.arange(0, sizes.head_size, 2) / sizes.head_size)
    angles = np.outer(range(capacity), frequencies)
    cos, sin = (graph.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin))
    gain = graph.constant(checkpoint.weight("layers.0.input_layernorm"))
    x, normed = "x", graph.add("SimplifiedLayerNormalization", "x", gain, epsilon=epsilon)
    for i in range(sizes.num_hidden_layers):
        layer = f"layers.{i}"
        qkv = linear(normed, *(f"{layer}.self_attn.{name}_proj" for name in "qkv"))
        attended = graph.add(
            "GroupQueryAttention",
            *(qkv, "", "", f"past_keys{i}", f"past_values{i}", "place", "length", cos, sin),
            outputs=[f"attended{i}", f"keys{i}", f"values{i}"],
            num_heads=sizes.num_attention_heads,
            kv_num_heads=sizes.num_key_value_heads,
            do_rotary=1,
            domain=MICROSOFT,
        )
        mixed = linear(attended, f"{layer}.self_attn.o_proj")
        x, normed = add_and_norm(x, mixed, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        wide = graph.add("Mul", graph.add("QuickGelu", gate, alpha=1.0, domain=MICROSOFT), up)
        last = i + 1 == sizes.num_hidden_layers
        next_norm = "norm" if last else f"layers.{i + 1}.input_layernorm"
        x, normed = add_and_norm(x, linear(wide, f"{layer}.mlp.down_proj"), next_norm)
    linear(normed, "embed_tokens", outputs=["logits"])
    return graph


class OnnxDecoder:
    """Runs the graph with its inputs and outputs bound once, and its cache updated in place."""

    def __init__(
        self, graph: Graph, checkpoint: Checkpoint, capacity: int, level: int, threads: int
    ) -> None:
        sizes, make = checkpoint.sizes, onnx.helper
        shape = 1, sizes.num_key_value_heads, capacity, sizes.head_size
        cache = {
            f"{kind}{i}": np.zeros(shape, np.float32)
            for i in range(sizes.num_hidden_layers)
            for kind in ("keys", "values")
        }
        self.outputs = {"logits": np.zeros((1, 1, sizes.vocab_size), np.float32), **cache}
        self.inputs = {f"past_{name}": x for name, x in cache.items()} | {
            "x": np.zeros((1, 1, sizes.hidden_size), np.float32),
            "place": np.zeros(1, np.int32),
            "length": np.zeros(1, np.int32),
        }

        def declare(name: str, x: NDArray[Any]) -> onnx.ValueInfoProto:
            shape = None if name in self.outputs else x.shape
            return make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), shape)

        ends = ([declare(*item) for item in end.items()] for end in (self.inputs, self.outputs))
        whole = make.make_graph(graph.nodes, "decoder", *ends, graph.constants)
        for node in whole.node:
            if node.op_type == "MatMulNBits":
                node.attribute.append(make.make_attribute("accuracy_level", level))
        opsets = [make.make_opsetid("", 21), make.make_opsetid(MICROSOFT, 1)]
        model = make.make_model(whole, opset_imports=opsets, ir_version=10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.binding, view = self.session.io_binding(), onnxruntime.OrtValue.ortvalue_from_numpy
        for name, x in self.inputs.items():
            self.binding.bind_ortvalue_input(name, view(x))
        for name, x in self.outputs.items():
            self.binding.bind_ortvalue_output(name, view(x))

    def decode(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        """Read a text's vectors one at a time, and return the logits after the last."""
        for place, vector in enumerate(vectors):
            self.inputs["x"][:] = vector
            self.inputs["place"][0], self.inputs["length"][0] = place, place + 1
            self.session.run_with_iobinding(self.binding)
        return self.outputs["logits"].ravel()


def write_gguf(checkpoint: Checkpoint, path: Path) -> None:
    """Write the model for llama.cpp. It has no tokenizer, which llama-bench does not need."""
    sizes, file = checkpoint.sizes, gguf.GGUFWriter(path, "llama")
    file.add_context_length(8192)
    file.add_embedding_length(sizes.hidden_size)
    file.add_feed_forward_length(sizes.intermediate_size)
    file.add_block_count(sizes.num_hidden_layers)
    file.add_head_count(sizes.num_attention_heads)
    file.add_head_count_kv(sizes.num_key_value_heads)
    file.add_rope_freq_base(sizes.rope_theta)
    file.add_layer_norm_rms_eps(sizes.rms_norm_eps)
    file.add_vocab_size(sizes.vocab_size)
    file.add_tokenizer_model("none")

    weights = {name: x.astype(np.float32) for name, x in checkpoint.weights.items()}
    for i in range(sizes.num_hidden_layers):  # It too wants the rotated pairs to be neighbours.
        keys = sizes.num_key_value_heads * sizes.head_size
        parts = np.split(checkpoint.qkv(i), [sizes.hidden_size, sizes.hidden_size + keys])
        names = (f"model.layers.{i}.self_attn.{name}_proj.weight" for name in "qkv")
        weights.update(zip(names, parts, strict=True))
    renaming = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.num_hidden_layers)
    for name, x in weights.items():
        data, kind = (gguf.quantize(x, Q4_0), Q4_0) if x.ndim == 2 else (x, None)
        file.add_tensor(renaming.get_name(name, [".weight"]), data, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def llama_cpp_seconds(program: str, model: Path, threads: int, prompt: int, singly: int) -> float:
    """Return llama-bench's time, after its warm-up, for tokens in a prompt or one at a time."""
    options = f"-p {prompt} -n {singly} -t {threads} -r 1 -o json".split()
    report = subprocess.run([program, "-m", model, *options], stdout=subprocess.PIPE, check=True)
    return json.loads(report.stdout)[0]["avg_ns"] / 1e9
