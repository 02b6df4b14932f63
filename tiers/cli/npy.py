"""The user's own matrices, from .npy files."""

from pathlib import Path

import numpy as np

from tiers.bench.cases import Array, Case
from tiers.cli.arguments import UsageError, as_usage_error
from tiers.core.rules import as_dtype, infer_shape
from tiers.testing.cases import dtype_name


def file_case(a_name: str, b_name: str, dtype: str | None = None) -> Case:
    """Return the product of two .npy files, in `dtype` or else in the one that holds both."""
    a, b = _open(a_name), _open(b_name)
    with as_usage_error(f"{a_name} and {b_name}: "):
        try:
            infer_shape(a.shape, b.shape)
        except ValueError as error:  # Its advice is for a caller of gemm.
            raise ValueError(str(error).partition(" Did you mean")[0]) from None
        if dtype is None and (a.dtype.kind == b.dtype.kind == "b"):
            raise ValueError("gemm does not multiply bool. Add --dtype, such as --dtype int32.")
        dtype = dtype_name(dtype or np.result_type(a.dtype, b.dtype))
    a, b = a[None, :] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    Case(a.shape, b.shape, dtype).check_fits()
    given = _converted(a, dtype, a_name), _converted(b, dtype, b_name)
    return Case(a.shape, b.shape, dtype, given=given)


def _open(name: str) -> Array:
    """Map the file: that reads only its header, and never unpickles anything."""
    try:
        (path := Path(name).expanduser()).open("rb").close()
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}.") from None
    try:
        x: Array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # A damaged file raises errors of many types.
        raise UsageError(
            f"cannot read {name} ({error}). It must be one whole array of numbers, saved by "
            "numpy.save: no .npz archive, text or pickle."
        ) from None
    if x.dtype.kind not in "biufc":
        cure = " The .npy format has no bfloat16: save float32 and add --dtype bfloat16."
        raise UsageError(f"{name} holds {x.dtype}, not numbers.{cure * (x.dtype == 'V2')}")
    if x.ndim == 0 or x.size == 0:
        raise UsageError(f"{name} has shape {x.shape}, so there is nothing to multiply.")
    return x


def _converted(x: Array, dtype: str, name: str) -> Array:
    """Read `x` into memory as `dtype`. That may round a float, but must not lose a value."""
    target = as_dtype(dtype)
    if x.dtype.kind == "c" and target.kind != "c":
        raise UsageError(f"{name} is complex, which --dtype {dtype} cannot hold.")
    with np.errstate(all="ignore"):
        y = np.array(x, target)
        lost = y != x if target.kind in "iu" else np.isfinite(y) != np.isfinite(x)
    if lost.any():
        raise UsageError(f"{name} holds {x[lost][0]}, which --dtype {dtype} cannot hold.")
    return y
