"""``gemm-tiers check`` on a class's worth of good, wrong and broken submissions."""

import json
import os
import select
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tiers.cli import arguments, main

HONEST = "def gemm(a, b):\n    return a @ b\n"
# Windows allows neither a colon nor a control character in a name.
SHOWN, HIDDEN = ("Zoë $x^2$", "") if os.name == "nt" else ("Zoë: $x^2$", "\x1b[2J")
ODD_NAME = f"week 2/{SHOWN}, {HIDDEN}.py"
# As a Windows editor saves it. It has a neighbour, a dataclass, noise, and a thread that lingers.
ODD_FILE = """\ufeff\
from __future__ import annotations
import dataclasses, random, threading
from helper import gemm
@dataclasses.dataclass
class Tile:
    rows: int
print(random.random())
threading.Thread(target=threading.Event().wait).start()
if __name__ == "__main__":
    raise SystemExit("a script, not a module")
""".replace("\n", "\r\n")
BROKEN = {
    "tail.py": "def gemm(a, b):\n    k = len(b) // 4 * 4\n    return a[:, :k] @ b[:k]\n",
    "raises.py": "def gemm(a, b):\n    raise ValueError('two\\nlines \\x1b[2J')\n",
    "syntax.py": "def gemm(a, b)\n",
    "asks.py": "size = input('size? ')\n",
    "exits.py": "import sys\ndef gemm(a, b):\n    sys.exit(0)\n",
    "vanishes.py": "import os\nos._exit(0)\n",
    "dies.py": "import os\ndef gemm(a, b):\n    return a @ b if len(b) != 17 else os.abort()\n",
}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Write files, run the command among them, and return its status, its text and its JSON."""
    monkeypatch.chdir(tmp_path)

    def run(files, *words):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(source.encode())
        status, saved = main(["check", *words]), tmp_path / "results/check.json"
        text = "".join(capsys.readouterr())
        return status, text, json.loads(saved.read_bytes()) if saved.exists() else None

    return run


def test_each_broken_submission_costs_one_row(check):
    files = BROKEN | {"honest.py": HONEST}
    status, text, saved = check(files, *files, "--function", "gemm", "--time-limit", "600")
    rows = {row["subject"].removesuffix(".py:gemm"): row for row in saved["results"]}
    assert status == 1
    assert [(name, row["status"]) for name, row in rows.items()] == [
        *(("tail", "failed"), ("raises", "failed"), ("syntax", "error"), ("asks", "error")),
        *(("exits", "error"), ("vanishes", "crash"), ("dies", "crash"), ("honest", "passed")),
    ]
    assert rows["tail"]["message"] == "k tail"
    assert "SyntaxError" in rows["syntax"]["message"]
    assert "k=17, float32" in rows["dies"]["message"]
    assert "likely cause:  k tail" in text
    assert "1 of 8 passed" in text
    assert "\x1b" not in text

    assert (saved["format"], saved["version"]) == ("gemm-tiers-check", 1)
    assert {tuple(row) for row in rows.values()} == {
        ("subject", "status", "message", "cases", "failures", "form", "dtype")
    }
    assert list(rows["tail"]["failures"][0]) == [
        *("m", "n", "k", "dtype", "case", "symptom", "cause", "advice")
    ]


def test_files_as_people_save_them_and_every_option(check, tmp_path):
    files = {ODD_NAME: ODD_FILE, "week 2/helper.py": BROKEN["tail.py"], "week 2/random.py": "1/0"}
    options = ["--multiple-of", "4", "--contiguous", "--seed", "3", "--dtype", "Float64, int8"]
    status, text, saved = check(files, *options, f"{ODD_NAME}:gemm", "blocked", "--time-limit=600")
    assert status == 0, text
    assert [row["subject"] for row in saved["results"]] == [f"{ODD_NAME}:gemm", "blocked"]
    assert saved["options"]["dtypes"] == ["float64", "int8"]
    assert SHOWN in text
    assert "\x1b" not in text
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_is_written_as_version_1_was(check, in_process):
    released = json.loads((Path(__file__).parent / "released/check-1.json").read_text("utf-8"))
    saved = check({"tail.py": BROKEN["tail.py"]}, "tail.py:gemm", "--empty")[2]
    assert saved.keys() == released.keys()
    assert saved["version"] == released["version"]
    assert saved["options"].items() >= released["options"].items()
    assert saved["results"][0].items() >= released["results"][1].items()


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("F,D", ["complex64", "complex128"]),
        ("f d", ["float32", "float64"]),
        ("fp32, BF16; FP16", ["float32", "bfloat16", "float16"]),
        ("f64,np.int8,torch.bfloat16", ["float64", "int8", "bfloat16"]),
        ("Float32,single,f4", ["float32"]),
        ("b,B", ["int8", "uint8"]),
    ],
)
def test_dtypes_as_people_type_them(typed, names):
    assert arguments.dtypes([typed]) == names


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_hang_ends_at_the_limit_and_takes_its_children_along(check, tmp_path, monkeypatch):
    # The pipe reaches its end only when the hand-in and its child are both gone.
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    source = "import os, time\npipe = open('pipe', 'w')\nos.fork() or os.mkdir('child')\n"
    # The time is up once the child runs, however slow this machine is.
    clock = SimpleNamespace(monotonic=lambda: 1e6 * Path("child").exists(), sleep=time.sleep)
    monkeypatch.setattr("tiers.grading.isolation.time", clock)
    status, _, saved = check({"hangs.py": f"{source}time.sleep(600)"}, "hangs.py:gemm")
    assert (status, saved["results"][0]["status"]) == (1, "timeout")
    select.select([reader], [], [], 600)
    assert os.read(reader, 1) == b""
    os.close(reader)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "SUBJECT"),
        (["a.py:gemm", "--dtype", "float33"], "float33"),
        (["a.py:gemm", "--multiple-of", "0"], "multiple_of"),
        (["a.py:gemm", "--time-limit", "0"], "--time-limit"),
        (["a.py:gemm", "--device", "tpu"], "device"),
        (["a.py:gemm", "--out", "a.py"], "cannot write"),
        (["UP.PY", "--form", "rows"], "no word 'rows'"),
        (["a.py", "--compute", "tf32"], "strassen"),
        (["a.py:gemm", "b.py:gemm"], "no file b.py"),
        (["a.py", "--function", "gemm()"], "cannot be the name"),
        (["a.py:gemm", "--multiple-of", "100000"], "at most 1024"),
        (["a.py:gemm", "--seed", "-1"], "seed"),
        (["a.py:gemm", "--memory-limit", "lots"], "2GB or 500MB"),
        (["a.py:gemm", "--memory-limit", "1MB"], "Python itself"),
        (["a.py:gemm", "fastest"], "fastest"),
        (["a.py:gemm", "packed:avx9"], "avx9"),
        (["a.py:gemm", "blas", "--dtype", "int8"], "not int8"),
        (["a.rs"], "it must end in .py"),
        (["."], "gemm-tiers grade ."),
        (["a.c", "--dtype", "int8"], "takes float32 or float64"),
        (["a.c", "--cflags=--no-such-flag"], "--no-such-flag"),
    ],
)
def test_a_mistake_is_one_line_before_anything_runs(check, words, cause):
    status, text, saved = check(dict.fromkeys(["a.py", "UP.PY", "a.c", "a.rs"], HONEST), *words)
    assert (status, saved) == (2, None)
    assert cause in text
    assert len(text.splitlines()) == 1
