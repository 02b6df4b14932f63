"""``gemm-tiers lessons``: copy the lessons out of the installed package, and open them."""

import argparse
import os
import shutil
import sysconfig
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import tiers
from tiers.bench.tables import plain
from tiers.cli.arguments import UsageError, output_folder

INDEX = "notebooks/README.md"
# The lessons link to the manual. pyproject.toml puts the same files into a wheel.
COPIED = (
    *(INDEX, "notebooks/[0-9]*.ipynb", "notebooks/solutions/**/*.*"),
    *("docs/*.md", "docs/guide/*.md", "docs/results/*", "docs/jupyterlab/*"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    about = "where to work. A file that is there already is kept (default: %(default)s)"
    parser.add_argument("out", nargs="?", default="gemm-tiers-lessons", metavar="DIR", help=about)
    parser.add_argument("--no-open", action="store_true", help="copy them, and start nothing")
    about = "all that follows is for JupyterLab"
    parser.add_argument("--jupyter", nargs=argparse.REMAINDER, default=[], help=about)


def run(args: argparse.Namespace) -> int:
    """Copy what the folder lacks, so that running this again loses no work."""
    source, folder = _course(), output_folder(args.out).resolve()
    for path in (path for pattern in COPIED for path in source.glob(pattern)):
        if not (copy := folder / path.relative_to(source)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    print(f"The lessons are listed in {plain(str(folder / INDEX))}", flush=True)
    if not args.no_open:
        _open(folder, args.jupyter)
    return 0


def _course() -> Path:
    """Return the clone that we run from, or else the folder where the installer put the course."""
    if ((clone := Path(tiers.__file__).parents[1]) / INDEX).exists():
        return clone
    for file in metadata.files("gemm-tiers") or []:
        if file.match(INDEX) and (index := Path(str(file.locate()))).exists():
            return index.resolve().parents[1]
    raise UsageError("this copy was installed without its lessons. Install it in an environment.")


def _open(folder: Path, options: list[str]) -> None:
    if find_spec("jupyterlab") is None:
        print("To open them in JupyterLab, install gemm-tiers with its `notebooks` extra.")
        return
    # A terminal in JupyterLab should find our command, even if no environment was activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    settings = [
        "--allow-root",  # In a container the user is usually root.
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.app_settings_dir={folder / 'docs/jupyterlab'}",  # These open Markdown rendered.
        f"--LabApp.default_url=/lab/tree/{INDEX}",
    ]
    import_module("jupyterlab.labapp").main([*settings, *options])
