"""`gemm-tiers lessons` gives a folder to work in, and never replaces the work."""

import os
import sys
import sysconfig
import tomllib
from pathlib import Path
from types import SimpleNamespace

from tiers.cli import lessons

ROOT = Path(__file__).parents[2]


def files_in(folder):
    return {path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()}


def test_it_copies_every_lesson_and_solution_and_a_wheel_holds_the_same(command):
    assert command("lessons", "mes leçons", "--no-open")[0] == 0
    copied = files_in("mes leçons")
    assert {x.relative_to(ROOT) for x in ROOT.glob("notebooks/[0-9]*.ipynb")} < copied
    assert {"notebooks/solutions" / x for x in files_in(ROOT / "notebooks/solutions")} < copied

    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    shipped = {
        Path(folder, path.name).relative_to("share/gemm-tiers")
        for folder, patterns in settings["tool"]["setuptools"]["data-files"].items()
        for pattern in patterns
        for path in ROOT.glob(pattern)
    }
    assert shipped == copied


def test_a_second_run_keeps_the_work_and_restores_what_was_deleted(command):
    command("lessons", "--no-open")
    mine, deleted, *_ = sorted(Path("gemm-tiers-lessons/notebooks").glob("*.ipynb"))
    mine.write_text("my answers")
    deleted.unlink()
    command("lessons", "--no-open")
    assert mine.read_text() == "my answers"
    assert deleted.read_bytes() == (ROOT / "notebooks" / deleted.name).read_bytes()


def test_jupyterlab_opens_the_copy_and_its_terminal_finds_our_command(command, monkeypatch):
    options = []
    monkeypatch.setattr(lessons, "find_spec", lambda name: object())
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", SimpleNamespace(main=options.extend))
    monkeypatch.setenv("PATH", "elsewhere")
    assert command("lessons", "copy", "--jupyter", "--no-browser", "--port=9000")[0] == 0
    assert f"--ServerApp.root_dir={Path('copy').resolve()}" in options
    assert options[-2:] == ["--no-browser", "--port=9000"]
    assert os.get_exec_path() == [sysconfig.get_path("scripts"), "elsewhere"]


def test_without_jupyterlab_it_still_copies_and_names_the_extra(command, monkeypatch):
    monkeypatch.setattr(lessons, "find_spec", lambda name: None)
    status, out, _ = command("lessons", "copy")
    assert status == 0 and "`notebooks` extra" in out
    assert Path("copy/notebooks/README.md").exists()


def test_a_file_in_the_folders_place_is_refused(refusal):
    Path("taken").touch()
    assert "cannot write into the folder taken" in refusal("lessons", "taken")
