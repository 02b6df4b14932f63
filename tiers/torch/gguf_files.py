"""`load_gguf`: a `transformers` model that multiplies by the quantized values of a GGUF file.

`gguf` reads the file. `transformers` knows the configuration, the name of each tensor, and how the
file's writer has rearranged it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import tiers
from tiers.torch.arrays import BFLOAT16
from tiers.torch.conversion import Place, check_compute, find_places, install, packing_for
from tiers.torch.store import FROM_FILE, Compute, Packing, Store
from tiers.torch.weights import parameter_of


def load_gguf(path: str | PathLike[str], *, compute: Compute = None) -> Any:
    """Return the causal language model in a GGUF file, converted, frozen and ready to run.

    Its linear layers, experts and embeddings hold the file's own values, and it computes in
    float32. It needs the extra ``gemm-tiers[gguf]``.

    Parameters
    ----------
    path : str or path
    compute : {None, "int8"}
        "int8" lets the quantized layers round their inputs too, as in `tiers.gemm`.
    """
    if missing := [x for x in ("transformers", "accelerate", "gguf") if not find_spec(x)]:
        raise ModuleNotFoundError(f"load_gguf needs {missing[0]}: install gemm-tiers[gguf].")
    from accelerate import init_empty_weights
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers import modeling_gguf_pytorch_utils as formats

    check_compute(compute)
    path = Path(path).expanduser().absolute()
    reader = _open(path)
    config = AutoConfig.from_pretrained(path.parent, gguf_file=path.name)
    config.tie_word_embeddings = all(x.name != "output.weight" for x in reader.tensors)
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.tie_weights()
    architecture = reader.fields["general.architecture"].contents()
    Processor = formats.TENSOR_PROCESSORS.get(architecture, formats.TensorProcessor)
    processor = Processor(config.to_dict())
    names = formats.get_gguf_hf_weights_map(model, processor)

    def arrange(values: Any, name: str) -> Any:
        return processor.process(values, name, parsed_parameters={"tensors": {}}).weights

    for holders, tensors in _match(model, reader.tensors, names):
        blank, is_embedding = holders[0].weight, isinstance(holders[0].module, nn.Embedding)
        if packing := packing_for(holders) or (is_embedding and Packing()):
            packing = packing._replace(parts=len(tensors))
            pieces = _pieces(tensors, packing, arrange)
            if all(isinstance(x, tiers.BlockQuantized) for x in pieces):
                packing = packing._replace(format=FROM_FILE, compute=compute)
            store = Store([tiers.prepack(x.T) for x in pieces], blank.shape, blank.dtype, packing)
            install(holders, parameter_of(store, trainable=False))
        else:
            values = _values(tensors[0])
            values = values if isinstance(values, np.ndarray) else values.dequantize()
            values = arrange(values.astype(np.float32), tensors[0].name).reshape(blank.shape)
            plain = nn.Parameter(torch.tensor(values).contiguous(), requires_grad=False)
            for _, module, name in holders:
                setattr(module, name, plain)
    return model.eval()


def _open(path: Path) -> Any:
    """Map the file, and check that every tensor is whole and of a kind that we read."""
    import gguf

    class Reader(gguf.GGUFReader):
        tensors: list[Any]

        def _get(self, *args: Any, **kwargs: Any) -> Any:
            self.data: Any = np.asarray(self.data)  # A memmap is slow to slice for each token.
            return super()._get(*args, **kwargs)

        def _build_tensors(self, start: int, fields: list[Any]) -> None:
            tensors = []
            for field in fields:  # One at a time, since gguf's errors do not name the tensor.
                if (kind := int(field.parts[4][0])) not in gguf.GGML_QUANT_SIZES:
                    raise ValueError(f"its tensor {field.name} is of the unknown kind {kind}.")
                try:
                    super()._build_tensors(start, [field])
                except ValueError:
                    raise ValueError(f"its tensor {field.name} is cut off.") from None
                tensors += self.tensors
            self.tensors = tensors

    try:
        reader = Reader(path)
        for tensor in reader.tensors:
            _values(tensor, (slice(1),) * (tensor.data.ndim - 1))  # Its first row
    except IndexError:
        raise ValueError(f"cannot load {path}: its header is cut off.") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    return reader


def _match(
    model: nn.Module, tensors: list[Any], names: dict[str, str]
) -> list[tuple[list[Place], list[Any]]]:
    """Pair the places of each parameter with its tensors. Only gated experts have two."""
    places = find_places(model)
    owners = {name: identity for identity, holders in places.items() for name, _, _ in holders}
    found: dict[Hashable, list[Any]] = defaultdict(list)
    for tensor in sorted(tensors, key=lambda x: x.name):  # A gate comes before its "up".
        name = names.get(tensor.name) or names.get(tensor.name.removesuffix(".weight"))
        if name in owners:
            found[owners[name]].append(tensor)
        elif not tensor.name.startswith("rope_"):  # The model computes its rotations itself.
            raise ValueError(f"{type(model).__name__} has no place for the tensor {tensor.name}.")
    for identity, holders in places.items():
        name, blank, given = holders[0].full_name, holders[0].weight, found[identity]
        if not given:
            raise ValueError(f"the file has no tensor for {name}.")
        shape = tuple(given[0].shape[::-1].tolist())
        depth = blank.shape[-2 if (packing_for(holders) or Packing()).transposed else -1]
        if (sum(x.n_elements for x in given), shape[-1]) != (blank.numel(), depth):
            wanted = f"{name} has {tuple(blank.shape)}"
            raise ValueError(f"the tensor {given[0].name} has the shape {shape}, but {wanted}.")
    return [(places[identity], tensors) for identity, tensors in found.items()]


def _pieces(tensors: list[Any], packing: Packing, arrange: Any) -> list[Any]:
    """Return a weight's (n, k) matrices, with their rows in the model's order."""
    first = tensors[0]
    if first.data.ndim == 3:
        return [_values(x, expert) for expert in range(len(first.data)) for x in tensors]
    # To learn how the rows are to be moved, arrange a matrix in which each row holds its number.
    k, n = map(int, first.shape)
    numbers = arrange(np.broadcast_to(np.arange(n, dtype=np.int32)[:, None], (n, k)), first.name)
    rows = numbers[0] if packing.transposed else numbers[:, 0]
    return [_values(first, rows)]


def _values(tensor: Any, index: Any = ...) -> Any:
    """Return some rows or matrices of a tensor, as an array of floats or a `BlockQuantized`."""
    data = tensor.data[index]
    if tensor.tensor_type.name == "BF16":  # gguf gives its bytes.
        return data.view(tensor.shape.dtype.byteorder + "u2").astype(np.uint16).view(BFLOAT16)
    if data.dtype.kind == "f":
        return data
    return tiers.BlockQuantized.from_gguf(tensor._replace(data=data, n_bytes=data.nbytes))
