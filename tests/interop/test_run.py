"""`gemm-tiers run`, beside `python` itself."""

import multiprocessing
import os
import py_compile
import subprocess
import sys
import time
import zipapp

import pytest

from tiers.cli import main
from tiers.core.parallel import threads

RUN = ["-m", "tiers", "run"]
SCRIPT = """
import atexit, pickle, sys, threading, time
import numpy as np
import neighbour

class Mine:
    def __del__(self, x=np.ones((50, 50), int)): x.dot(x @ x)
last = Mine()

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


def both(folder, *command, typed=None):
    """Run a command line by `python` and by `gemm-tiers run`."""
    (folder / "my scripts").mkdir()
    (folder / "my scripts/main.py").write_text(SCRIPT, "utf-8-sig")
    (folder / "my scripts/neighbour.py").write_text("")
    (folder / "module.py").write_text("import sys; print(__name__, sys.argv); sys.exit('bye')")
    return [launch(folder, *x, *command, typed=typed) for x in ([], RUN)]


def launch(folder, *arguments, typed=None, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, input=typed, capture_output=True, text=True, **options
    )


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
    assert " main.py:12  matmul int16[50,60] int16[60,70]" in taken
    assert " main.py:17  matmul float64[3,3] float64[3,3]  too small" in left


JOB = """
import atexit, pickle, sys

class Mine: pass

print(sorted(globals()), __file__, type(__loader__).__name__)
atexit.register(lambda: print(pickle.dumps(Mine()), sys.argv, sys.path[0]))
"""


@pytest.mark.parametrize("command", ["-m job", "-mapp", "job.pyz", "app", "job.pyc"])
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


@pytest.mark.parametrize("command", [["-c", "CODE"], ["-"]])
def test_code_runs_from_a_string_or_standard_input(tmp_path, command):
    code = "import sys; print(sys.argv, sys.path, 'numpy' in sys.modules); import no_such_module"
    command = [code if x == "CODE" else x for x in command]
    python, ours = both(tmp_path, *command, "-q", "--", "-c", "x", typed=code)
    assert (ours.returncode, ours.stdout) == (1, python.stdout)
    assert "no_such_module" in python.stderr
    assert ours.stderr == python.stderr + "\ngemm-tiers: nothing was counted.\n"


def test_a_module_runs_as_in_python(tmp_path):
    python, ours = both(tmp_path, "-m", "module", "-m", "x")
    assert (ours.returncode, ours.stdout) == (python.returncode, python.stdout)
    assert ours.stderr.startswith("bye\n")


def test_the_command_loads_nothing_slow_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    imports = launch(tmp_path, "-X", "importtime", *RUN, "-c", "").stderr
    assert " argparse" in imports and "numpy" not in imports and "tqdm" not in imports
    assert "Taken: none" in launch(tmp_path, *RUN, "-c", "import numpy").stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(sys.platform == "win32", reason="there the tally has no file")
def test_a_script_that_is_killed_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = "import os; print(os.listdir(), flush=True); os.killpg(os.getpid(), 9)"
    done = launch(tmp_path, *RUN, "-c", code, start_new_session=True)
    assert done.returncode == -9 and "gemm-tiers" in done.stdout
    deadline = time.monotonic() + 60
    while os.listdir(tmp_path):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_another_sitecustomize_still_runs_and_tiers_may_be_imported_first(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    code = "from tiers import gemm; import sys, numpy; numpy.eye(2).dot(2); print(sys.customized)"
    done = launch(tmp_path, *RUN, "-c", code)
    assert done.stdout == "True\n" and "Left to NumPy: 1 in" in done.stderr
    assert launch(tmp_path, *RUN, "-q", "-c", code).stderr == ""


WORKERS = """
import multiprocessing, sys

def work(n):
    import numpy as np
    return np.ones((n, n), int).dot(np.ones((n, n), int))[0, 0]

if __name__ == "__main__":
    if sys.argv[1] == "fork":
        work(50)
    if sys.argv[1] == "joblib":
        import joblib
        print(joblib.Parallel(2)(joblib.delayed(work)(n) for n in (50, 60, 70)))
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:  # It kills its worker.
            print(pool.map(work, (50, 60, 70)))
"""
METHODS = [*multiprocessing.get_all_start_methods(), pytest.param("joblib", marks=pytest.mark.slow)]


@pytest.mark.parametrize("method", METHODS)
def test_workers_are_accelerated_and_counted(tmp_path, method):
    if method == "joblib":
        pytest.importorskip("joblib")
    (tmp_path / "workers.py").write_text(WORKERS)
    done = launch(tmp_path, *RUN, "workers.py", method)
    assert done.stdout.count("0") == 3 and done.stderr.count("gemm-tiers:") == 1
    assert f"Taken: {4 if method == 'fork' else 3} in" in done.stderr
    assert done.stderr.count("workers.py:6") == 1
    assert method != "fork" or "over 2 processes" in done.stderr


@pytest.mark.slow
def test_a_notebook_loads_and_unloads_the_extension(tmp_path):
    cells = ["import numpy as np; x = np.ones((50, 50), int)", "%load_ext tiers", "_ = x.dot(x)"]
    cells += ["%unload_ext tiers", "_ = x @ x", "%load_ext tiers", "%unload_ext tiers"]
    shell = ["-m", "IPython", "--ipython-dir", ".", "--simple-prompt"]
    _, first, second = launch(tmp_path, *shell, typed="\n".join(cells)).stdout.split("gemm-tiers:")
    assert "Taken: 1 in" in first and "dot int64[50,50]" in first and "Taken: none" in second


@pytest.mark.parametrize(
    ("command", "words"),
    [([], "name a script"), (["-c"], "name a script"), (["no.py"], "no script no.py")],
)
def test_a_mistake_in_the_command_is_one_line(command, words, capsys):
    assert main(["run", *command]) == 2
    assert words in capsys.readouterr().err
