"""What ``gemm-tiers run`` does in the script's process, and in each Python that this starts.

Python imports a module of this name before the program. Ours opens `tiers.accelerate()` once the
program has imported NumPy, so that it can first set variables such as OMP_NUM_THREADS. The block
is never left, since threads and exit handlers outlive the script.

Other and older Pythons may import this too, so it uses no recent syntax.
"""

import atexit
import mmap
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

HERE = os.path.dirname(__file__)
TALLY, TALLY_BYTES = os.environ.get("GEMM_TIERS_RUN_TALLY", ""), 1 << 22
memory: "mmap.mmap | None" = None


class Watcher:
    """A finder of modules, which only arranges to accelerate the libraries after their import."""

    def __init__(self, *libraries: str) -> None:
        self.awaited = set(libraries)

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name == "tiers":  # The copy that holds this file, wherever the script lies.
            spec = PathFinder.find_spec(name, [os.path.abspath(os.path.join(HERE, *[".."] * 3))])
        elif name in self.awaited:
            specs = (x.find_spec(name, None) for x in sys.meta_path if x is not self)
            spec = next(filter(None, specs), None)
        else:
            return None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_accelerate(module: ModuleType) -> None:
                execute(module)
                self.accelerate(name)

            spec.loader.exec_module = execute_and_accelerate  # type: ignore[method-assign]
        return spec

    def accelerate(self, name: str) -> None:
        if name == "tiers" and "numpy" in self.awaited:
            import_module("numpy")  # Otherwise a module of ours would import it, and be half run.
        if name in self.awaited:
            self.awaited.remove(name)
            from tiers.interop.accelerate import accelerate, hooks, tally

            accelerate(torch=name == "torch").__enter__()
            if memory and name == "numpy":
                hooks.use_tally(tally.Tally(memory))


def map_tally(is_new: bool) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, TALLY_BYTES, TALLY)
    with open(TALLY, "r+b") as file:
        if is_new:  # In a file with holes, a full disk would crash the script.
            file.write(bytes(TALLY_BYTES))
            file.flush()
        return mmap.mmap(file.fileno(), TALLY_BYTES)


def print_report(process: int, start: float) -> None:
    if os.getpid() != process:  # A forked child inherits the exit handlers.
        return
    seconds, text = time.time() - start, "gemm-tiers: nothing was counted."
    if memory and ("numpy" in sys.modules or any(memory[:8])):  # The tally starts with its length.
        from tiers.interop.accelerate.tally import Tally, report

        text = report(Tally(memory).read(), seconds)
    with suppress(OSError):  # On Windows it is no file.
        os.remove(TALLY)
    for stream in (sys.stdout, sys.stderr):  # The report comes after all that the script printed.
        with suppress(AttributeError, OSError, ValueError):  # The script may have closed it.
            stream.flush()
    os.write(2, f"\n{text}\n".encode())


sys.path.remove(HERE)
if os.environ.get("GEMM_TIERS_RUN_PYTHON") == sys.prefix:  # Another Python may lack our package.
    start = os.environ.pop("GEMM_TIERS_RUN_START", None)  # Only the first process finds it.
    if TALLY:
        with suppress(OSError, ValueError):  # A worker may start too late, or the disk be full.
            memory = map_tally(is_new=bool(start))
        if start:  # The first exit handler is the last to run.
            atexit.register(print_report, os.getpid(), float(start))
    watcher = Watcher("numpy", *["torch"] * bool(os.environ.get("GEMM_TIERS_RUN_TORCH")))
    sys.meta_path.insert(0, watcher)
    for name in sorted(watcher.awaited & sys.modules.keys()):
        watcher.accelerate(name)

# We hid any other sitecustomize. If there is none, Python expects this ImportError.
del sys.modules[__name__]
import_module(__name__)
