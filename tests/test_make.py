"""make.py installs only what is missing or out of date, and stops at the first failure."""

import os
import runpy
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Return the commands that make.py would run. One fails if it holds the word `failing`."""
    for name in ("make.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ, GEMM_TIERS_EMULATED="0"))
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    main = runpy.run_path(str(tmp_path / "make.py"))["main"]

    def run(*words, failing=None):
        commands = []

        def call(command):
            Path(".venv").mkdir(exist_ok=True)
            commands.append(" ".join(command[1:]))
            return 3 if failing in command else 0

        monkeypatch.setattr(subprocess, "call", call)
        main(*words)
        return commands

    return run


def installs(commands):
    return [Path(x.split()[-1]).name or "." for x in commands if x.startswith("-m pip install")]


def test_it_installs_once_and_again_when_the_requirements_change(make):
    assert installs(make("bench")) == ["build-tools.txt", "."]
    assert make("bench", "--sizes", "8")[1:] == ["bench --out results --sizes 8"]
    assert installs(make("test")) == ["gemm-tiers[test]"]
    assert os.environ["GEMM_TIERS_EMULATED"] == "1"

    for stamp in Path(".venv").glob("has-*"):
        os.utime(stamp, (0, 0))
    assert installs(make("test")) == ["build-tools.txt", ".", "gemm-tiers[test]"]


def test_a_failed_install_gives_its_status_and_is_tried_again(make):
    with pytest.raises(SystemExit, match="3"):
        make("test", failing="--editable")
    assert "." in installs(make("test"))


def test_an_unknown_command_lists_the_known_ones(make):
    with pytest.raises(SystemExit, match="notebooks"):
        make("tset")
