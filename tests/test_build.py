"""setup.py, on a toy package of the same form, with a compiler that notes what it is asked."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
(KERNELS,) = [x.relative_to(ROOT).parent for x in ROOT.glob("tiers/packed/**/isa/avx2.cpp")]
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

# It writes an empty output, and has the real preprocessor list the headers of a kernel.
COMPILER = """#!/bin/sh
echo "$@" >> calls.txt
for word; do
    case $last in -c) source=$word ;; -o) output=$word ;; -MF) depfile=$word ;; esac
    last=$word
done
case $source in
    *.cpp) c++ -MM "$source" > "$depfile" ;;
    *) [ -z "$depfile" ] || echo "$output: $source" > "$depfile" ;;
esac
: > "$output"
"""
# This stands in for PyPI's package. It lists a source's header as clang would on this system.
ZIGLANG = r"""
import sys
from pathlib import Path
with open("calls.txt", "a") as calls:
    print(*sys.argv[1:], file=calls)
after = dict(zip(sys.argv, sys.argv[1:]))
if "-c" in after:
    read = [Path(after["-c"]), *Path(after["-c"]).parent.glob(Path(after["-c"]).stem + " too.h")]
    names = [str(path.resolve()).replace(" ", "\\ ") for path in read]
    Path(after["-MF"]).write_text(after["-o"] + ": " + " \\\n  ".join(names), encoding="utf-8")
Path(after["-o"]).write_text("")
"""
native_compiler = pytest.mark.skipif(os.name == "nt", reason="Windows always builds with zig")


@pytest.fixture
def project(tmp_path):
    (tmp_path / KERNELS).mkdir(parents=True)
    for name in ("setup.py", "pyproject.toml", "README.md", "tiers/__init__.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/README.md").touch()
    (tmp_path / "tiers/one.pyx").touch()
    for name in ("avx2", "portable", "emulated"):
        (tmp_path / KERNELS / f"{name} too.h").touch()
        (tmp_path / KERNELS / f"{name}.cpp").write_text(f'#include "{name} too.h"\n')
    (tmp_path / "cc").write_text(COMPILER)
    (tmp_path / "cc").chmod(0o755)
    (tmp_path / "ziglang.py").write_text(ZIGLANG)
    return tmp_path


def build(project, *options, **environment):
    """Return the compiler's arguments for each kernel that it has compiled."""
    calls = project / "calls.txt"
    calls.write_text("")
    tools = dict.fromkeys(["CC", "CXX", "LDSHARED"], str(project / "cc"))
    subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace", *options],
        env=os.environ | tools | {"GEMM_TIERS_EMULATED": "0"} | environment,
        cwd=project,
        check=True,
    )
    lines = calls.read_text().splitlines()
    return {Path(word).stem: x for x in lines for word in x.split() if word.endswith(".cpp")}


def test_only_what_has_changed_is_compiled_and_what_has_gone_is_removed(project):
    assert build(project).keys() == {"avx2", "portable"}
    assert (project / f"tiers/one{SUFFIX}").exists()

    (project / "tiers/one.pyx").rename(project / "tiers/two.pyx")
    later = (project / "calls.txt").stat().st_mtime + 10
    os.utime(project / KERNELS / "avx2 too.h", (later, later))
    assert build(project, GEMM_TIERS_EMULATED="1").keys() == {"avx2", "emulated"}
    assert not list(project.rglob(f"one{SUFFIX}"))


@native_compiler
def test_a_universal2_python_gives_the_x86_flags_to_the_x86_half(project):
    cpus = {"CFLAGS": "-arch arm64 -arch x86_64", "_PYTHON_HOST_PLATFORM": "macosx-11.0-universal2"}
    calls = build(project, **cpus)
    assert "-Xarch_x86_64 -mavx2 -Xarch_x86_64 -mfma -Xarch_x86_64 -mf16c" in calls["avx2"]
    assert "-mavx2" not in calls["portable"]


@native_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("host", "cpu"), [("arm64", "x86_64"), ("x86_64", "arm64")])
def test_a_mac_that_builds_for_the_other_cpu_gets_that_cpus_flags(project, host, cpu):
    calls = build(project, CFLAGS=f"-arch {cpu}", _PYTHON_HOST_PLATFORM=f"macosx-11.0-{host}")
    assert ("-mavx2" in calls["avx2"]) == (cpu == "x86_64")


def test_zig_compiles_the_kernels_once_for_every_python_and_links_each_with_its_own(project):
    def for_python(digits):
        ending = f".cp{digits}-win_amd64.pyd"
        return build(project, "--zig=x86_64-windows-gnu", SETUPTOOLS_EXT_SUFFIX=ending)

    calls = for_python(312)
    assert "-mavx2" in calls["avx2"] and "-Xclang -O3" in calls["avx2"]
    assert for_python(313) == {}
    asked = (project / "calls.txt").read_text()
    assert "one.c " in asked and "-lpython313" in asked
    assert len(list(project.glob("tiers/one.cp31[23]-win_amd64.pyd"))) == 2


@pytest.mark.parametrize("hook", ["build_editable", "build_wheel"])
def test_a_bad_switch_stops_the_build(hook, project):
    (project / "setup.cfg").write_text("[build_ext]\nparallel = maybe\n")
    script = f"from setuptools import build_meta; build_meta.{hook}('dist')"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project, capture_output=True, text=True, check=False
    )
    assert done.returncode != 0
    assert "parallel should be an integer" in done.stderr
