import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

import tiers
from tiers.bench import cases
from tiers.cli import arguments
from tiers.dispatch import registry

FAST = ("--tiers", "blocked,blas", "--threads", "1", "--rounds", "1")


def saved(*fields):
    rows = json.loads(Path("results/ladder.json").read_text("utf-8"))["records"]
    return [tuple(row[field] for field in fields) for row in rows]


def test_the_default_ladder_prints_a_table_and_writes_a_plot_and_a_result(command):
    status, out, _ = command("bench", "--sizes", "8,12", "--threads", "1")
    assert status == 0
    steps = [*(x for x in tiers.available() if not x.startswith("cud")), "numpy"]
    assert [x for (x,) in saved("subject") if x in steps] == steps * 2
    assert "cudasim" not in out
    assert "x over naive" in out
    assert Path("results/ladder.png").read_bytes().startswith(b"\x89PNG")
    content = json.loads(Path("results/ladder.json").read_text("utf-8"))
    assert (content["format"], content["version"]) == ("gemm-tiers-bench", 1)
    assert content["machine"]["versions"]["numpy"] == np.__version__
    assert content["machine"]["cpu"] in out
    assert sorted(os.listdir("results")) == ["ladder.json", "ladder.png"]


@pytest.mark.parametrize(
    "words",
    [
        ["512,512x256x64"],
        ["512, 512X256X64"],
        ["512,", "512x256x64,"],
        ["512", ",", "512", "x", "256", "x", "64"],
        [" 512; 512\N{MULTIPLICATION SIGN}256*64 ", "512x512x512"],
    ],
)
def test_sizes_are_read_as_people_type_them(words):
    assert arguments.sizes(words) == [(512, 512, 512), (512, 256, 64)]


def test_lists_may_have_spaces_and_capitals(command, no_plots):
    words = "--tiers Naive, blocked:all --sizes 2x3x4, 5 --dtype Int8 --threads 1, 2"
    assert command("bench", *words.split())[0] == 0
    names = ["naive", "blocked:ijk", "blocked:ikj", "blocked:tiles"]
    assert saved("subject", "case", "dtype") == [
        (name, case, "int8") for case in ("2x3x4", "5x5x5") for name in names
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("bench --sizes 1,024", "thousands separator"),
        ("bench --sizes 512x256", "MxNxK"),
        ("bench --sizes 0", "cannot read '0'"),
        ("bench --sizes -4", "cannot read '-4'"),
        ("bench --sizes 1.5", "cannot read '1.5'"),
        ("bench --sizes ,", "at least one"),
        ("bench --sizes 8,3000000", "3000000x3000000x3000000 in float32 needs about"),
        ("bench --tiers pakced", "unknown tier 'pakced'"),
        ("bench --dtype float8", "no dtype 'float8'"),
        ("bench --threads two", "--threads takes whole numbers"),
        ("bench --max-seconds 0", "--max-seconds"),
        ("bench --fast", "unrecognized arguments: --fast"),
        ("bench a.npy", "two files"),
        ("bench a.npy b.npy --sizes 8", "the files decide the size"),
        ("bench --peers torch", "goes with --suite"),
        ("bench --suite huge", "unknown group 'huge'"),
        ("bench --suite --peers jax", "unknown peer 'jax'"),
        ("bench --suite tiny --dtype int8", "no case of tiny"),
        ("bench --suite tiny --sizes 3000000", "needs about"),
        ("bench --suite tiny a.npy b.npy", "cannot take a.npy"),
        ("race", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(refusal, words, message):
    assert message in refusal(*words.split())
    assert not os.listdir()


def test_a_folder_that_cannot_be_written_is_found_before_measuring(refusal):
    Path("taken").touch()
    assert "cannot write into the folder taken" in refusal("bench", "--out", "taken")


def test_a_containers_memory_limit_counts(monkeypatch):
    monkeypatch.setattr(cases, "Path", lambda *_: Path("limit"))
    Path("limit").write_text("max\n")
    cases.Case.of(1000, 1000, 1000).check_fits()
    Path("limit").write_text("10000000\n")
    with pytest.raises(MemoryError):
        cases.Case.of(1000, 1000, 1000).check_fits()


@pytest.mark.parametrize("moment", ["tiers.bench.timing.time_block", "os.fsync"])
def test_an_interrupted_run_leaves_the_last_result_whole(command, monkeypatch, no_plots, moment):
    def interrupt(*args):
        raise KeyboardInterrupt

    command("bench", "--sizes", "4", *FAST)
    before = Path("results/ladder.json").read_bytes()
    monkeypatch.setattr(moment, interrupt)
    status, _, err = command("bench", "--sizes", "5", *FAST)
    assert (status, err) == (130, "gemm-tiers: interrupted\n")
    assert os.listdir("results") == ["ladder.json"]
    assert Path("results/ladder.json").read_bytes() == before


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ([], [("int16", "ok"), ("int16", "unsupported")]),
        (["--dtype", "float32"], [("float32", "ok")] * 2),
    ],
)
def test_an_elevation_map_times_its_transpose(command, no_plots, option, expected):
    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"][:150]
    np.save("a.npy", heights)
    np.save("b.npy", heights.T)
    assert command("bench", *FAST, *option, "a.npy", "b.npy")[0] == 0
    assert saved("dtype", "status") == expected
    assert set(saved("m", "n", "k")) == {(150, 150, 403)}


@pytest.mark.parametrize(
    ("a", "b", "case", "dtype"),
    [
        (np.ones((2, 3), ">f4"), np.ones((3, 4), "f4", order="F"), "2x4x3", "float32"),
        (np.ones((2, 3), "i1"), np.ones((3, 4), "f8"), "2x4x3", "float64"),
        (np.ones(3), np.ones(3), "1x1x3", "float64"),
        (np.ones((5, 2, 3)), np.ones((3, 4)), "5 of 2x4x3", "float64"),
        (np.array([[np.nan, 1], [np.inf, 2], [3, 4]]), np.eye(2), "3x2x2", "float64"),
    ],
)
def test_files_are_taken_as_they_were_saved(command, no_plots, a, b, case, dtype):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert command("bench", "a.npy", "b.npy", *FAST, "--tiers", "numpy")[0] == 0
    assert saved("case", "dtype", "status") == [(case, dtype, "ok")] * 3


class Bomb:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def cut_short(file):
    np.save(file, np.ones((3, 3)))
    file.truncate(140)


@pytest.mark.parametrize(
    ("write", "option", "message"),
    [
        (lambda f: np.save(f, np.array([[Bomb()]])), "", "cannot read a.npy"),
        (lambda f: pickle.dump(Bomb(), f), "", "numpy.save"),
        (lambda f: np.savez(f, np.ones((3, 3))), "", ".npz"),
        (lambda f: f.write(b"1,2,3\n4,5,6\n"), "", "cannot read a.npy"),
        (lambda f: None, "", "cannot read a.npy"),
        (cut_short, "", "one whole array"),
        (lambda f: np.save(f, [["x"] * 3]), "", "not numbers"),
        (lambda f: np.save(f, 3.0), "", "shape ()"),
        (lambda f: np.save(f, np.ones((0, 3))), "", "shape (0, 3)"),
        (lambda f: np.save(f, np.ones((3, 4))), "", "inner sizes 4 and 3 differ"),
        (lambda f: np.save(f, np.ones((3, 3), bool)), "", "Add --dtype"),
        (lambda f: np.save(f, [[1, 2, 300]]), "int8", "holds 300"),
        (lambda f: np.save(f, [[1, 2, 2.5]]), "int32", "holds 2.5"),
        (lambda f: np.save(f, [[1, 2, 1e6]]), "float16", "holds 1000000"),
        (lambda f: np.save(f, [[1, 2, 1j]]), "float64", "is complex"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_pickle_is_loaded(refusal, write, option, message):
    with open("a.npy", "wb") as file:
        write(file)
    np.save("b.npy", np.ones((3, 3), bool))
    assert message in refusal("bench", "a.npy", "b.npy", *(["--dtype", option] if option else []))
    assert sorted(os.listdir()) == ["a.npy", "b.npy"]


def test_a_missing_file_is_named(refusal):
    assert "cannot read a.npy: No such file" in refusal("bench", "a.npy", "b.npy")


def test_a_submission_that_fails_costs_only_its_own_row(command, no_plots):
    Path("Doe, J.py").write_text(
        "import faulthandler\n"
        "def good(a, b): print('noise'); return a @ b\n"
        "def crash(a, b): faulthandler._sigsegv()\n"
    )
    names = [f"Doe, J.py:{name}" for name in ("crash", "good")]
    status, out, _ = command("bench", "--sizes", "9", *names)
    assert status == 1
    assert saved("subject", "status") == list(
        zip(["numpy", *names], ["ok", "failed", "ok"], strict=True)
    )
    assert "its process died" in out
    assert "noise" not in out


def test_a_submission_that_hangs_is_waited_for_once(command, no_plots):
    Path("k.py").write_text("def hang(a, b):\n    while True: pass\n")
    assert command("bench", "k.py:hang", "--sizes", "4,8", "--time-limit", "0.3")[0] == 1
    assert saved("status", "note")[1::2] == [
        ("failed", "it did not finish in 0.3 s"),
        ("skipped", "it failed on 4x4x4"),
    ]


def test_info_says_why_a_tier_is_missing(command, monkeypatch):
    survey = registry.survey() | {"packed:abacus": "this CPU has no beads"}
    monkeypatch.setattr(registry, "survey", lambda: survey)
    status, out, _ = command("info")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    assert {"blocked:tiles yes", "packed:abacus no: this CPU has no beads"} <= set(lines)
    assert {"CPU", "peak", "caches", "kernel", "threads"} <= {x.partition(" ")[0] for x in lines}


def test_python_m_tiers_is_the_command_and_gives_its_status():
    words = [sys.executable, "-m", "tiers", "check", "none.c"]
    done = subprocess.run(words, cwd=Path(tiers.__file__).parents[1], capture_output=True)
    assert (done.returncode, done.stderr[:23]) == (2, b"gemm-tiers: there is no")
