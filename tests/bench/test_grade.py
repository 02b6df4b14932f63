"""``gemm-tiers grade`` on a class's folder, and the order and the files of its results."""

import csv
import json
import os
import subprocess
import sys
import zipfile
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from checker import conftest
from checker.hand_ins import CUDA, PYTHON, C

from tiers import bench
from tiers.bench.cases import Case
from tiers.bench.timing import Effort
from tiers.dispatch.storage import read_json
from tiers.grading import assessment, ranking, timing
from tiers.grading.assessment import Assessment
from tiers.grading.ranking import Row, Scheme
from tiers.testing import HandIn, Verdict

RELEASED = Path(__file__).parent / "released"
in_process = conftest.in_process


@pytest.fixture(autouse=True)
def one_pass(monkeypatch):
    monkeypatch.setattr(assessment, "PASSES", 1)


@pytest.fixture
def speeds(monkeypatch, record):
    """Pass every hand-in, and have its timings give these rates in turn. BLAS does 100."""

    def pretend(**rates):
        def time(hand_in, cases, threads, *_):
            asked.append((hand_in.path.stem, threads))
            rate, side = rates[hand_in.path.stem].pop(0), cases[0].sizes["m"]
            own = record("own", side, *filter(None, [rate]), role="function")
            return [own, record("numpy", side, 100)]

        write({f"{name}.c": C for name in rates})
        monkeypatch.setattr(assessment, "time_beside_blas", time)
        monkeypatch.setattr(HandIn, "check", lambda *_, **__: Verdict("passed", ""))
        return (asked := [])

    return pretend


def write(files):
    for name, text in files.items():
        (path := Path("class", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def read_csv(path="results/grades.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_class_is_checked_timed_and_ranked(command, in_process):
    write(
        {
            "007/gemm.c": "\ufeff" + C.replace("\n", "\r\n"),
            "=1+1.py": "def gemm(a, b):\n    return a @ b\n",
            "张伟/作业.c": C.replace("] = sum", "] += sum"),
            "Doe, J.c": C.replace("= sum;", "= sum"),
            "late/work.zip": "",
            "notes.txt": "",
        }
    )
    words = ["--sizes=16", "--multiple-of=2", "--form=assigns", "--time-limit=600"]
    status, out, _ = command("grade", "class", *words)
    rows, saved = read_csv(), json.loads(Path("results/grades.json").read_text("utf-8"))
    assert (status, "2 of 5 passed" in out, "ONLY A LIBRARY: calls @" in out) == (1, True, True)
    assert [(x["rank"], x["name"], x["status"], x["library"], x["timed_on"]) for x in rows] == [
        ("1", "'007", "passed", "", "16x16x16"),
        ("", "'=1+1", "passed", "only", "16x16x16"),
        ("", "张伟", "failed", "", ""),
        ("", "Doe, J", "error", "", ""),
        ("", "late", "error", "", ""),
    ]
    assert rows[2]["diagnosis"] == "uninitialised result"
    assert rows[3]["diagnosis"].startswith("it does not compile")

    assert (saved["format"], saved["version"]) == ("gemm-tiers-grades", 1)
    assert [row["name"] for row in saved["results"][:2]] == ["007", "=1+1"]
    assert saved["ignored"] == ["notes.txt"]
    first = saved["results"][0]
    own = first["records"][0]["gflops"]
    blas = sum(row["records"][1]["gflops"] for row in saved["results"][:2]) / 2
    assert [first["gflops"], first["share_of_blas"]] == pytest.approx([own, own / blas])
    assert float(rows[0]["gflops"]) == pytest.approx(own, rel=1e-3)

    # The files hold all that those of version 1 did.
    released = json.loads((RELEASED / "grades-1.json").read_text("utf-8"))
    passed, failed = released["results"]
    for new, old in [
        (saved, released),
        *((saved[key], released[key]) for key in ("machine", "options")),
        (first, passed),
        (first["records"][0], passed["records"][0]),
        (saved["results"][2]["failures"][0], failed["failures"][0]),
    ]:
        assert new.keys() >= old.keys()
    assert list(rows[0])[:10] == list(read_csv(RELEASED / "grades-1.csv")[0])
    assert read_json(RELEASED / "grades-1.json", ranking.FORMAT, ranking.VERSION) == released


def test_a_hand_in_is_timed_in_its_own_dtype(command, in_process):
    write({"a.c": C.replace("float", "double")})
    command("grade", "class", "--sizes=16", "--time-limit=600")
    (row,) = json.loads(Path("results/grades.json").read_bytes())["results"]
    assert {x["dtype"] for x in [row, *row["records"]]} == {"float64"}
    assert "row-major" in row["form"] and row["rank"] == 1


@pytest.mark.slow
def test_one_bad_hand_in_costs_the_others_nothing(command):
    write(
        {
            "1 floods.py": "import os\nfor fd in [1, 2] * 99: os.write(fd, bytes(10**6))\n"
            + PYTHON,
            "2 leaks.py": "held = []\nwhile True:\n    held.append(b'x' * 10**7)",
            "3 asserts.c": "#include <assert.h>\n" + C.replace("= 0;\n", "= 0; assert(m == n);\n"),
            "4 crashes late.c": C.replace("= 0;\n", "= 0; if (m == 70) abort();\n"),
            "5 simulated.cu": CUDA,
            "6 fine.py": PYTHON,
        }
    )
    command("grade", "class", "--sizes", "70", "--time-limit", "600", "--memory-limit", "400MB")
    rows = {row["name"][0]: (row["rank"], row["status"], row["diagnosis"]) for row in read_csv()}
    assert all(rows[x] in (("1", "passed", ""), ("2", "passed", "")) for x in "16")
    assert rows["5"][1] == "passed"
    assert rows["2"] == ("", "crash", "it was stopped for using more than 0.4 GB of memory")
    assert (rows["3"][1], "m == n" in rows["3"][2]) == ("crash", True)
    assert rows["4"] == ("", "failed", "failed at 70x70x70: its process died: Aborted")


def test_a_cause_names_none_of_the_graders_folders(command, in_process):
    with zipfile.ZipFile("class.zip", "w") as export:
        export.writestr("a.c", "int main() {}")
    command("grade", "class.zip")
    assert read_csv()[0]["diagnosis"].startswith("a.c has no function that is a product")


def test_an_endless_flood_ends_at_the_time_limit(command):
    write({"a.py": "import os\nwhile True: os.write(2, bytes(999))"})
    assert command("grade", "class", "--time-limit", "1")[0] == 1
    assert read_csv()[0]["diagnosis"] == "it did not finish in 1 s"


def test_a_hand_in_that_is_too_slow_is_timed_on_a_small_size(command, speeds):
    speeds(a=[None, 90])
    command("grade", "class", "--sizes", "600", "--multiple-of", "6")
    (row,) = read_csv()
    assert (row["timed_on"], row["gflops"], row["points"]) == ("66x66x66", "90", "40")
    assert "skipped at 600x600x600" in row["note"]


def test_hand_ins_that_cannot_be_told_apart_tie(command, speeds, monkeypatch):
    monkeypatch.setattr(assessment, "PASSES", 3)
    asked = speeds(a=[60, 62, 61], b=[30, 63, 58], c=[59, 59, 59], d=[20, 10, 15])
    out = command("grade", "class", "--goal", "60%")[1]
    assert "".join(name for name, _ in asked) == "abcd" * 3
    columns = ("name", "rank", "gflops_low", "gflops", "gflops_high", "points_low", "points")
    assert [" ".join(row[x] for x in columns) for row in read_csv()] == [
        "a 1 58.25 61 63.86 69 70",
        "c 1 57.28 59 60.77 69 70",
        "b 1 29.13 58 64.89 55 70",
        "d 4 9.709 15 20.6 45 50",
    ]
    assert "61.0 (58.3-63.9)" in out and "seems busy: 2 speeds varied" in out


def test_no_more_threads_are_timed_than_there_are_cores(command, speeds, monkeypatch):
    monkeypatch.setattr("tiers.cli.grade.cores", lambda: 2)
    asked = speeds(a=[50])
    assert "2 and not 4" in command("grade", "class", "--threads", "4")[1]
    assert asked == [("a", 2)]


@pytest.mark.parametrize(
    ("fields", "points"),
    [
        ({"status": "failed", "diagnosis": "ragged edge"}, 20),
        ({"status": "failed", "diagnosis": "wrong values"}, 0),
        ({"status": "passed", "library": "only"}, 0),
        ({"status": "passed"}, 40),
    ],
)
def test_points_with_no_speed(fields, points):
    assert Scheme().points(Row(name="", file="", **fields), None) == points


def test_the_order_is_by_speed_among_those_that_compete():
    def row(name, status="passed", gflops=None, side=512, library=""):
        timed_on = "x".join([str(side)] * 3)
        speeds = dict.fromkeys(("gflops", "gflops_low", "gflops_high"), gflops)
        return Row(name=name, file="", status=status, timed_on=timed_on, library=library, **speeds)

    rows = [
        *(
            row("error", "error"),
            row("failed", "failed"),
            row("library", gflops=99, library="only"),
        ),
        *(row("untimed"), row("small", gflops=9, side=64), row("slow", gflops=1)),
        row("fast", gflops=2, library="partly"),
    ]
    assert [(x.rank, x.name) for x in ranking.ranked(rows, [Case.of(512, 512, 512)], Scheme())] == [
        *((1, "fast"), (2, "slow"), (3, "small")),
        *((None, name) for name in ("untimed", "library", "failed", "error")),
    ]


def test_names_stay_text_in_the_csv():
    risky = ["=A1", "+1", "-x", "@SUM(1)", " =1", "\N{FULLWIDTH EQUALS SIGN}1", "'a", "007", "1e5"]
    risky += ["12345678901234567890", "3-4", "1/2", "TRUE", "mar1", "1 May 2"]
    safe = ["Zoë", "张伟", 'O"Neil, Jo', "April", "007.py", "2b or not", "s1234", "a\u3000b"]
    spelled = {"a\r\n=1": r"a\r\n=1", "\t=1": r"\t=1", "caf\udce9": r"caf\udce9"}
    names = [*risky, *safe, *spelled]
    ranking.save(Path("x"), [Row(name=x, file=x, status="error", note=x) for x in names], {})
    expected = [*(f"'{x}" for x in risky), *safe, *spelled.values()]
    assert [(x["name"], x["file"], x["note"]) for x in read_csv("x.csv")] == [
        (x,) * 3 for x in expected
    ]
    assert [
        row["name"] for row in json.loads(Path("x.json").read_text("utf-8"))["results"]
    ] == names


def test_an_interrupted_run_keeps_its_rows_and_the_last_whole_run(command, speeds, monkeypatch):
    def time(self, time=Assessment.time):
        if self.row.name == "b":
            raise KeyboardInterrupt
        time(self)

    speeds(a=[50], b=[])
    monkeypatch.setattr(Assessment, "time", time)
    assert command("grade", "class")[0] == 130
    rows = read_csv("results/grades-partial.csv")
    assert [(row["name"], row["gflops"]) for row in rows] == [("a", "50"), ("b", "")]
    assert not Path("results/grades.csv").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent"], "is absent"),
        (["class/a.c"], "is a file"),
        (["class", "--points", "70"], "two whole numbers"),
        (["class", "--goal", "0.5"], "a percentage"),
        (["class", "--files", "*.cu"], "found no hand-in"),
        (["class", "--sizes", "100", "--multiple-of", "8"], "no multiple of 8"),
        (["class", "--multiple-of", "100000"], "at most"),
        (["class", "--dtype", "fp32,fp64"], "one value for --dtype"),
        (["class", "--dtype", "D"], "not complex128"),
        (["class", "--threads", "0"], "--threads"),
        (["class", "--function", "a b"], "cannot be the name"),
    ],
)
def test_a_mistake_in_the_command_grades_nobody(refusal, words, cause):
    write({"a.c": C})
    assert cause in refusal("grade", *words)
    assert not Path("results").exists()


def test_a_missing_compiler_is_not_the_students_fault(refusal, monkeypatch):
    write({"a.c": C})
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in refusal("grade", "class")


def test_grade_refuses_a_size_that_the_hand_in_need_not_take():
    write({"a.c": C})
    with pytest.raises(ValueError, match="no multiple of 8"):
        bench.grade("class/a.c", [100], multiple_of=8)


def test_bench_takes_c_and_a_function_that_writes(command, no_plots, in_process):
    write({"A.C": C.replace("] = sum", "] += sum"), "b.py": "def gemm(a, b, c):\n    c += a @ b"})
    words = ["class/A.C", "class/b.py", "--function", "gemm", "--sizes", "8", "--form=assigns"]
    status, out, _ = command("bench", *words, "--baseline", "class/b.py", "--tiers", "blocked")
    records = json.loads(Path("results/ladder.json").read_text("utf-8"))["records"]
    assert (status, "x over class/b.py:gemm" in out) == (1, True)
    assert [(x["subject"], x["status"]) for x in records] == [
        *(("blocked", "ok"), ("class/A.C:gemm", "wrong"), ("class/b.py:gemm", "ok"))
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["class/b.py", "--form", "adding"], "no word"),
        (["class/absent.c"], "no file"),
        (["class"], "gemm-tiers grade class"),
        (["class/b.py:gemm", "--baseline", "fastest"], "unknown tier 'fastest'"),
    ],
)
def test_bench_refuses_a_mistake_before_it_times_anything(refusal, words, cause):
    write({"b.py": PYTHON})
    assert cause in refusal("bench", *words)


@pytest.mark.parametrize(
    ("cores", "threads", "charged"), [(4, 1, 4), (4, 2, 2), (1.7, 1, 2), (2.1, 2, 1)]
)
def test_a_hand_in_gains_nothing_from_threads_beyond_the_limit(
    monkeypatch, in_process, cores, threads, charged
):
    ticks = count()
    clock = SimpleNamespace(perf_counter=lambda: next(ticks) // 2)
    clock.process_time = lambda: cores * clock.perf_counter()
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr("tiers.bench.timing.time_block", lambda *_: 0.125)
    write({"a.py": PYTHON})
    (record,) = timing.Timer(HandIn("class/a.py:gemm")).measure(
        Case.of(4, 4, 4), [threads], Effort()
    )
    assert record.seconds == 0.125 * charged


def test_grades_that_cannot_be_replaced_are_found_before_the_work(refusal):
    write({"a.py": "def gemm(a, b):\n    return a @ b\n"})
    Path("results/grades.csv").mkdir(parents=True)  # Like an open file on Windows, on any system.
    assert "Is it open?" in refusal("grade", "class")


@pytest.mark.slow
def test_a_console_that_is_not_utf8_and_folders_with_accents(tmp_path):
    write({"张伟/José's gemm.c": "// é\n" + C, "Zoë.py": "# 张\ndef gemm(a, b): return a @ b.T"})
    (scratch := tmp_path / "tmp año").mkdir()
    settings = {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0", "TMPDIR": str(scratch)}
    settings |= {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "error::EncodingWarning"}
    words = ["grade", "class", "--sizes", "16", "--time-limit", "600", "--out", "notas de año"]
    code = "import tiers.cli, tiers.grading.assessment as x; x.PASSES = 1; exit(tiers.cli.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, *words], env=os.environ | settings, capture_output=True
    )
    assert (done.returncode, "Zoë" in done.stdout.decode("cp1252")) == (1, True), done.stderr
    rows = read_csv("notas de año/grades.csv")
    assert [(x["name"], x["status"]) for x in rows] == [("张伟", "passed"), ("Zoë", "failed")]
