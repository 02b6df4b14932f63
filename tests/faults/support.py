"""Running a test where a crash, a hang or a change to the process harms no other test."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import tiers
from tiers.dispatch.registry import load

# What each process does first. It and its forks end by themselves if they hang.
PRELUDE = """
import faulthandler, os, signal
faulthandler.enable()
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "nt":
    faulthandler.dump_traceback_later(240, exit=True)
else:
    signal.alarm(240)
    os.register_at_fork(after_in_child=lambda: signal.alarm(120))
"""


def python(code, **environment):
    """Run `code` in a new Python, and return what it printed. None unsets a variable."""
    path = os.pathsep.join(str(Path(file).parents[1]) for file in (tiers.__file__, __file__))
    environment = {**os.environ, "PYTHONPATH": path, **environment}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + code],
        env={name: value for name, value in environment.items() if value is not None},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def in_new_process(**environment):
    """Make a test, whose arguments must be literals, run in a process of its own."""

    def decorate(test):
        @functools.wraps(test)
        def launch(**arguments):
            code = f"""
from {test.__module__} import {test.__name__}
from tiers.packed import planning
with planning(cpu="default"):  # as conftest.py has it, so that no plan depends on this CPU
    {test.__name__}.__wrapped__(**{arguments!r})
"""
            python(code, **environment)

        return launch

    return decorate


def cpu_tiers(*bare_names):
    """List the variants of these tiers, without loading the GPU's as `available` would."""
    return [
        f"{bare_name}:{variant}" if variant else bare_name
        for bare_name in bare_names
        for variant in load(bare_name).VARIANTS or (None,)
        if load(bare_name).missing(variant) is None
    ]
