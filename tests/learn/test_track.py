"""The track as a learner meets it: their file, their progress, the command and the plot."""

import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tiers.cli import main
from tiers.learn.track import STAGES, Track, chart
from tiers.learn.track.speed import Speed
from tiers.testing import compiler

STORED = Path(__file__).parent / "track-progress-1.json"
START = STAGES[0].starting_code


@pytest.fixture
def track(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Track()


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.title)
def test_a_stage_has_three_hints_and_defines_what_it_says(stage):
    assert len(stage.hints) == 3
    assert stage.begun(stage.starting_code) == stage.starting_code


def test_the_starting_code_of_all_stages_compiles_in_one_file(track):
    track.begin(7)
    text = track.path.read_text("utf-8")
    assert all(stage.begun(text) == text for stage in STAGES[:7])
    assert text.index("typedef float vec") < text.index("void kernel") < text.index("/* c = a b")
    compiler.link(track.path.resolve(), ["-Werror=implicit-function-declaration"])


def test_beginning_a_stage_again_changes_nothing(track):
    track.begin(3)
    track.path.write_text(edited := track.path.read_text("utf-8").replace("NR 32", "NR 16"))
    for stage in (None, 3, 1, 3):
        assert "Your code is in" in track.begin(stage)
    assert track.path.read_text("utf-8") == edited


@pytest.mark.parametrize(
    "saved",
    [
        START.replace("\n", "\r\n").encode(),
        b"\xef\xbb\xbf" + START.encode(),
        START.replace("My matrix", "Jos\xe9's").encode("latin-1"),
        START.replace("My matrix product.", "void gemm(long m) { KC; }\n").encode(),
        START.replace("void gemm", "void\ngemm").replace(") {\n", ")\n{\n", 1).encode(),
    ],
)
def test_starting_code_is_added_and_no_byte_is_lost(track, saved):
    track.path.write_bytes(saved)
    track.begin(2)
    piece = f"\n{STAGES[1].starting_code}".encode()
    piece = piece.replace(b"\n", b"\r\n") if b"\r" in saved else piece
    before, after = track.path.read_bytes().split(piece)
    assert before + after == saved
    assert before.rstrip().endswith(b"<string.h>")


def test_starting_code_is_never_put_inside_a_comment_or_a_macro():
    helpers = "#define TWICE(x) \\\n  (2 * (x))\nint unused; /* one\n two */\n"
    source = START.replace("/* c = a b", f"{helpers}/* c = a b")
    assert helpers in STAGES[1].begun(source).partition("#define KC")[0]


def test_a_file_with_no_gemm_is_left_alone(track):
    track.path.write_text("int main(void) { return 0; }\n")
    with pytest.raises(ValueError, match="no function gemm"):
        track.begin(2)
    assert track.path.read_text("utf-8") == "int main(void) { return 0; }\n"
    assert track.progress.stage == 1


def test_progress_of_version_1_opens(track):
    shutil.copy(STORED, "my_gemm.track.json")
    assert track.progress.speeds == {1: Speed(9.5, 0.0625), 2: Speed(30.25, 0.1875)}
    assert "Stage 3, hint 2 of 3" in track.hint(2)
    track.begin(4)
    assert (track.progress.stage, len(track.progress.speeds)) == (4, 2)


@pytest.mark.parametrize(
    ("old", "new"), [('"version": 1', '"version": 2'), ("3,", "9,"), ("{", "")]
)
def test_progress_that_cannot_be_read_is_kept(track, old, new):
    (path := Path("my_gemm.track.json")).write_text(
        damaged := STORED.read_text("utf-8").replace(old, new)
    )
    with pytest.raises(ValueError, match="cannot read your progress"):
        track.begin(2)
    assert path.read_text("utf-8") == damaged


def test_the_plot_has_a_bar_for_each_recorded_stage_and_each_tier(track, monkeypatch, capsys):
    shutil.copy(STORED, "my_gemm.track.json")
    monkeypatch.setattr(chart, "shipped_speeds", lambda: {"packed": Speed(100, 1.02)})
    assert [bar.get_width() for bar in track.plot().patches] == [6.25, 18.75, 102]
    plt.close("all")
    assert main(["track", "plot"]) == 0
    assert Path("my_gemm.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_follows_the_same_progress(track, capsys):
    assert main(["track", "--file", "other.c", "begin", "2"]) == 0
    task = capsys.readouterr().out
    assert task.startswith("Stage 2 of 8: Blocking") and "This CPU has an L2 cache of" in task
    assert main(["track", "hint", "3", "--file", "other.c"]) == 0
    assert "\n    for pc in steps of KC" in capsys.readouterr().out
    assert Track("other.c").progress.stage == 2
    assert not track.path.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check", "Begin stage 1"),
        ("begin 9", "numbered 1 to 8"),
        ("hint 0", "numbered 1 to 3"),
        ("begin --file gemm.py", "must end in .c"),
    ],
)
def test_a_mistake_in_the_command_is_one_line(track, capsys, words, message):
    assert main(["track", *words.split()]) == 2
    assert message in capsys.readouterr().err
