"""The paths of the bare name `cuda`: on the double's simulated GPUs, and on a real one if any.

The double's GPUs have 4 multiprocessors, so small products take the paths of large ones.
"""

from typing import NamedTuple

import numpy as np
import pytest
from shared.support import assert_same, narrow, ones, whole, wide

from gpu import double as cupy_double
from tiers import explain, gemm
from tiers.core.activations import activate
from tiers.core.rules import as_dtype
from tiers.gpu import device


class Case(NamedTuple):
    path: str
    dtype: str
    m: int
    n: int
    k: int
    #: A T means that a, or b, is column-major.
    layout: str = "NN"
    batch: tuple = ()
    #: Lines are padded to a multiple of this many bytes, with NaN if the dtype has it.
    pad: int = 16

    def __str__(self):
        return "-".join(map(str, self))


SLOW = pytest.mark.slow
SPLIT = ", with k split"
# One for each kernel's file. The others are marked as slow.
QUICK = [
    Case("tiny matrices", "float32", 3, 5, 7, "NT", (70,)),
    Case("few rows" + SPLIT, "float32", 1, 3, 1101, "NT"),
    Case("small tiles" + SPLIT, "float32", 20, 23, 1050, pad=1),
    Case("thin tiles", "bfloat16", 9, 70, 300, "NT"),
]
MORE = [
    *(
        Case(path, dtype, m, n, k, layout, pad=pad)
        for layout, pad in [("NN", 16), ("NT", 16), ("TN", 16), ("TT", 1)]
        for path, dtype, m, n, k in [
            ("large tiles", "float32", 130, 131, 83),
            ("large tiles", "bfloat16", 130, 131, 330),
            ("float64 tensor cores", "float64", 70, 130, 67),
        ]
    ),
    Case("few rows", "float16", 3, 72, 77),
    Case("large tiles", "float16", 130, 131, 70, "TN", pad=1),
    Case("int8 tensor cores", "int8", 33, 40, 150),
    Case("float64 tensor cores", "float64", 33, 35, 53),
    Case("tiny matrices", "bfloat16", 8, 16, 8, batch=(3, 20)),
    Case("tiny matrices", "int8", 4, 16, 16, batch=(9,)),
    Case("few rows", "float64", 4, 38, 90, "TN"),
    Case("few rows", "bfloat16", 300, 1, 130),
    Case("few rows", "float32", 2, 20, 600, batch=(3,)),
    Case("thin tiles", "float32", 2, 131, 70, "TN", pad=1),
    Case("thin tiles" + SPLIT, "float16", 16, 17, 5200, "TN"),
    Case("small tiles", "float16", 64, 64, 400, "NT", (2,)),
    Case("int8 tensor cores" + SPLIT, "int8", 128, 128, 1200, "NT"),
    Case("float64 tensor cores" + SPLIT, "float64", 5, 6, 2100),
]
OTHERS = [x for x in cupy_double.SHARED_KB if x != "80"]
RUNS = [
    *(pytest.param(case, ["80"], id=str(case)) for case in QUICK),
    *(pytest.param(case, OTHERS, id=f"{case}-others", marks=SLOW) for case in QUICK),
    *(pytest.param(case, ["80", *OTHERS], id=str(case), marks=SLOW) for case in MORE),
]


def placed(cupy, x, column_major=False, pad=1):
    """Return `x` on the GPU as a view, and the array around it."""
    lines = x.swapaxes(-1, -2) if column_major else x
    length = lines.shape[-1]
    spare = -length % max(1, pad // x.itemsize)
    frame = np.full((*lines.shape[:-1], length + spare), 99 if x.dtype.kind == "i" else np.nan)
    frame[..., :length] = lines
    there = cupy.asarray(frame.astype(x.dtype))
    view = there[..., :length]
    return view.swapaxes(-1, -2) if column_major else view, there


def call_for(cupy, case, rng):
    """Return the arguments and options of a call, the array around its out, and its result."""
    _, dtype, m, n, k, layout, batch, pad = case
    result_dtype = "int32" if dtype == "int8" else dtype
    a, b = whole(rng, (*batch, m, k), dtype), whole(rng, (*batch, k, n), dtype)
    c, bias = whole(rng, (m, n), result_dtype), whole(rng, (1, n), result_dtype)[0]
    x, y = (placed(cupy, z, order == "T", pad)[0] for z, order in zip((a, b), layout, strict=True))
    out, frame = placed(cupy, ones(*batch, m, n, dtype=result_dtype), pad=64)
    options = {"alpha": -2, "beta": 3, "bias": cupy.asarray(bias), "activation": "relu", "out": out}
    expected = narrow((-2 * wide(a) @ wide(b) + 3 * wide(c) + wide(bias)).clip(0), result_dtype)
    return (x, y, cupy.asarray(c)), options | {"tier": "cuda"}, frame, expected


@pytest.mark.parametrize(("case", "capabilities"), RUNS)
def test_each_path_does_the_whole_epilogue_and_keeps_to_its_result(case, capabilities, rng):
    """Most GPUs get the same launches as some other, and those are simulated only once."""
    simulated = []
    for capability in capabilities:
        with cupy_double.installed([capability]) as cupy:
            call = call_for(cupy, case, rng)
            plan = explain(*call[0], **call[1])
            # An old GPU has no paths, and on a Hopper the last step comes before most of them.
            by_step = plan.path.endswith((" x 128 tiles", " x 256 tiles", "32 x 32 tiles"))
            assert by_step == cupy_double.is_old(cupy) or plan.tier == "cuda:pipeline"
            assert by_step or (plan.path == case.path and "has not run on a GPU" in plan.reason)
            if plan.commands not in simulated:
                simulated.append(plan.commands)
                check(*call)


if not device.missing():

    @pytest.mark.parametrize(
        "case", [*QUICK, *(pytest.param(x, marks=SLOW) for x in MORE)], ids=str
    )
    def test_each_case_on_hardware(case, rng):
        check(*call_for(device.cupy(), case, rng))


def check(args, options, frame, expected):
    n = expected.shape[-1]
    outside = frame.get()[..., n:].tobytes()
    assert_same(gemm(*args, **options).get(), expected)
    assert frame.get()[..., n:].tobytes() == outside


@cupy_double.on("75", "80")
def test_a_split_gives_the_same_bits_every_time(cupy, rng):
    a, b = (cupy.asarray(rng.standard_normal((rows, 1104), "float32")) for rows in (1, 3))
    assert ("split" in explain(a, b.T, tier="cuda").path) != cupy_double.is_old(cupy)
    first, second = (gemm(a, b.T, activation="relu", tier="cuda").get() for _ in range(2))
    assert first.tobytes() == second.tobytes() and first.any()


@cupy_double.on(slow=["75", "80"])
def test_sums_wrap_on_the_int8_tensor_cores(cupy, monkeypatch):
    monkeypatch.setattr("tiers.cuda.paths.path.LEAST_PART", 2**30)  # No part would overflow.
    x = cupy.asarray(np.full((1, 2**17 + 16), -128, np.int8))
    options = {"trans_b": True, "out_dtype": "int32"}
    assert (explain(x, x, **options).path == "int8 tensor cores") != cupy_double.is_old(cupy)
    assert (gemm(x, x, **options).get() == -(2**31) + 16 * 2**14).all()


def test_the_gelu_of_16_bit_results_keeps_the_documented_bound(cupy):
    x = np.arange(1 << 16, dtype="uint16").view("float16")[::31]
    x = np.resize(np.concatenate([x, np.float16([np.inf, -np.inf])]), (x.size + 2, 1, 1))
    result = gemm(
        cupy.asarray(x), cupy.asarray(x[:1] * 0 + 1), activation="gelu", tier="cuda"
    ).get()
    with np.errstate(invalid="ignore"):
        exact = activate(wide(x), "gelu")
        bound = 4 * 2.0**-23 * abs(wide(x)) + np.maximum(abs(exact) * 2.0**-11, 2.0**-25)
        finite = np.isfinite(x)
        assert (abs(wide(result) - exact) <= bound)[finite].all()
    np.testing.assert_array_equal(wide(result)[~finite], exact[~finite])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_gpu_with_less_shared_memory_takes_shallower_tiles(dtype, rng):
    a, b = whole(rng, (130, 272), dtype), whole(rng, (130, 272), dtype)
    result_dtype = "int32" if dtype == "int8" else "float32"
    with cupy_double.installed(("86",)) as cupy:
        result = gemm(cupy.asarray(a), cupy.asarray(b).T, out_dtype=result_dtype, tier="cuda").get()
        assert f"#define TILE_K {64 // a.itemsize}\n" in cupy.state.launches[0][1]
    assert_same(result, narrow(wide(a) @ wide(b).T, result_dtype))


def path_of(a, b, *args, **options):
    return explain(a, b, *args, tier="cuda", **options).path


def test_what_no_path_can_do_is_left_to_the_steps(double):
    def x(dtype, *shape):
        return double.asarray(ones(*shape or (40, 40), dtype=as_dtype(dtype)))

    broadcast = double.broadcast_to(x("float32", 1), (40, 40))
    for args, options in [
        ((x("float32"), x("float16")), {"out_dtype": "float32"}),
        ((x("float16"), x("float16")), {"bias": x("float32", 40)}),
        ((x("int8"), x("int8")), {}),
        ((x("float32"), broadcast), {}),
    ]:
        assert path_of(*args, **options) == "128 x 128 tiles"
    with cupy_double.installed(("75",)):
        assert path_of(ones(40, 40), ones(40, 40)) == "128 x 128 tiles"


def test_float32_rows_that_are_not_aligned_need_no_copy(double):
    x = double.asarray(ones(130, 131))
    assert explain(x, x.T, tier="cuda").workspace_bytes == 0
    assert explain(x.T, x, tier="cuda").workspace_bytes == 2 * 130 * 132 * 4


def test_a_broadcast_operand_is_aligned_only_once(double):
    a, b = double.asarray(ones(20, 33, dtype="e")), double.asarray(ones(50, 33, 24, dtype="e"))
    assert explain(a, b, tier="cuda").workspace_bytes == 20 * 40 * 2


@pytest.mark.parametrize("case", QUICK + MORE, ids=str)
def test_auto_takes_no_path_where_cublas_can_do_the_job(double, case):
    shapes = [(*case.batch, case.m, case.k), (case.k, case.n)]
    a, b = (double.asarray(ones(*shape, dtype=case.dtype)) for shape in shapes)
    assert explain(a, b, out_dtype="int32" if case.dtype == "int8" else None).tier == "cublas"
