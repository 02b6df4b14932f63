"""`gemm-tiers run`, beside `python` itself."""

import py_compile
import subprocess
import sys
import zipapp

import numpy as np
import pytest

from tiers.cli import main
from tiers.cli.run_report import Row, report
from tiers.core.parallel import threads

SCRIPT = """
import atexit, pickle, sys, threading, time
import numpy as np
import neighbour

class Mine: pass

def later():
    time.sleep(0.05)
    print((np.ones((50, 60), np.int16) @ np.ones((60, 70), np.int16)).sum())

print(__name__, __file__, sys.argv, sys.path[0], sys.stdout.errors)
atexit.register(lambda: print(len(pickle.dumps(Mine())) > 0))
threading.Thread(target=later).start()
np.eye(3) @ np.eye(3)
if sys.argv[1] == "fail":
    open("no such file")
sys.exit(3)
"""


def both(folder, *command):
    """Run a command line by `python` and by `gemm-tiers run`."""
    (folder / "my scripts").mkdir()
    (folder / "my scripts/main.py").write_text(SCRIPT, "utf-8-sig")
    (folder / "my scripts/neighbour.py").write_text("")
    (folder / "module.py").write_text("import sys; print(__name__, sys.argv); sys.exit('bye')")
    return [
        subprocess.run([sys.executable, *x, *command], cwd=folder, capture_output=True, text=True)
        for x in ([], ["-m", "tiers", "run"])
    ]


@pytest.mark.parametrize(
    "arguments",
    [["--help", "-m", "--", "-q", "é x", "--ver"], pytest.param(["fail"], marks=pytest.mark.slow)],
)
def test_a_script_runs_as_in_python_and_the_report_follows(tmp_path, arguments):
    python, ours = both(tmp_path, "my scripts/main.py", *arguments)
    assert python.returncode == (1 if arguments == ["fail"] else 3)
    assert (ours.returncode, ours.stdout) == (python.returncode, python.stdout)
    assert ours.stderr.startswith(python.stderr + "\ngemm-tiers: ")
    taken, left = ours.stderr.split("Left to NumPy")
    assert "int16  (50, 60) @ (60, 70)" in taken
    assert "float64  (3, 3) @ (3, 3)" in left and "too small" in left


JOB = """
import atexit, pickle, sys

class Mine: pass

print(sorted(globals()), __file__, type(__loader__).__name__)
atexit.register(lambda: print(pickle.dumps(Mine()), sys.argv, sys.path[0]))
"""


@pytest.mark.parametrize(
    "command",
    [
        "-m job",
        "job.pyz",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("-m app", "app", "job.pyc", "job.py")),
    ],
)
def test_exit_handlers_still_find_main(tmp_path, command):
    (tmp_path / "app").mkdir()
    for name in ("job.py", "app/__main__.py"):
        (tmp_path / name).write_text(JOB)
    zipapp.create_archive(tmp_path / "app", tmp_path / "job.pyz")
    py_compile.compile(tmp_path / "job.py", tmp_path / "job.pyc")
    python, ours = both(tmp_path, *command.split(), "x")
    assert "\\x04Mine" in python.stdout
    assert (ours.returncode, ours.stdout) == (0, python.stdout)


LIMITED = """
import os
os.environ[{name!r}] = "1"
import numpy as np, tiers
os.environ[{name!r}] = "2"  # too late
import numpy, threadpoolctl
print(sorted((x["filepath"], x["num_threads"]) for x in threadpoolctl.threadpool_info()))
print(tiers.explain(np.ones((999, 999)), np.ones((999, 999)), tier="packed").threads)
"""


@pytest.mark.parametrize(
    "name", ["OMP_NUM_THREADS", pytest.param("OPENBLAS_NUM_THREADS", marks=pytest.mark.slow)]
)
def test_a_script_may_limit_its_own_threads_until_it_imports_numpy(tmp_path, monkeypatch, name):
    for variable in ("OMP_NUM_THREADS", *threads.BLAS_VARIABLES):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "limited.py").write_text(LIMITED.format(name=name))
    python, ours = both(tmp_path, "limited.py")
    assert ours.stdout == python.stdout and ours.stdout.split()[-1] == "1"


@pytest.mark.slow
def test_a_failed_import_shows_none_of_our_frames(tmp_path):
    (tmp_path / "first.py").write_text("import second")
    (tmp_path / "second.py").write_text("import no_such_module")
    python, ours = both(tmp_path, "first.py")
    assert "no_such_module" in python.stderr and ours.stderr.startswith(python.stderr)


@pytest.mark.slow
def test_a_module_runs_as_in_python(tmp_path):
    python, ours = both(tmp_path, "-m", "module", "-m", "x")
    assert (ours.returncode, ours.stdout) == (python.returncode, python.stdout)
    assert ours.stderr.startswith("bye\n")
    assert "Taken: none" in ours.stderr


@pytest.mark.parametrize(
    ("command", "words"),
    [([], "name a script"), (["no.py"], "no script no.py"), (["-m", "no_such"], "no module")],
)
def test_a_mistake_in_the_command_is_one_line(command, words, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["run", *command]) == 2
    assert words in capsys.readouterr().err


def test_the_report_lists_the_slowest_and_adds_up_the_rest():
    rows = [Row(np.dtype("i1"), size, 2, 3, None, 1000, size / 1000) for size in range(1, 14)]
    lines = report(rows, 1.0).splitlines()
    assert lines[2] == "Taken: 13,000 in 91.0 ms."
    assert "(13, 3) @ (3, 2)" in lines[4]
    assert lines[14].split() == ["the", "rest", "3,000", "6.00", "ms"]


@pytest.mark.slow
def test_the_tally_holds_more_sizes_than_it_has_rows(tmp_path):
    code = "import numpy as np\nfor n in range(1, 6001): np.ones(n) @ np.ones(n)"
    (tmp_path / "many.py").write_text(code)
    stderr = both(tmp_path, "many.py")[1].stderr
    assert "Left to NumPy: 6,000 in" in stderr and "other sizes" in stderr
