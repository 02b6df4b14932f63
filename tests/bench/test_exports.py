"""``gemm-tiers grade`` on what Canvas, Moodle and Gradescope export, and on damaged archives."""

import csv
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest
from checker.hand_ins import C

from tiers.grading import archives, folders
from tiers.grading.assessment import Assessment
from tiers.testing import HandIn, Verdict

WRONG = f"{C}// wrong"


def zipped(files, name=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in files.items():
            archive.writestr(member, content)
    if name:
        Path(name).write_bytes(buffer.getvalue())
    return buffer.getvalue()


def tarred(*members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, kind, text in members:
            info = tarfile.TarInfo(name)
            info.type, info.size, info.linkname = kind, len(text), ".."
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def lines(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def found(source):
    """Return each student's file, or else why there is none, and what was left out."""
    entries = folders.find(Path(source), "gemm").entries
    return {x.students[0].name: (x.problem or x.file, x.note) for x in entries}


@pytest.fixture
def graded(command, monkeypatch):
    """Grade with no compiler and no clock: a file passes unless it says that it is wrong."""

    def check(self, **options):
        wrong = "wrong" in self.path.read_text("utf-8")
        return Verdict("failed", "k tail") if wrong else Verdict("passed", "")

    def grade(source):
        command("grade", source)
        rows = json.loads(Path("results/grades.json").read_bytes())["results"]
        return sorted((x["name"], x["id"], x["late"], x["status"], x["file"]) for x in rows)

    monkeypatch.setattr(HandIn, "check", check)
    monkeypatch.setattr(Assessment, "time", lambda self: None)
    return grade


CANVAS = {
    "studenta_101_9001_gemm.c": C,
    "studenta_101_9002_report.pdf": "",
    "studentb_LATE_102_9003_my_gemm-2.c": C,
    "studentb_LATE_102_9000_my_gemm.c": WRONG,
    "étudiantc_103_9004_week 3-1.zip": zipped({"w/gemm.c": WRONG, "__MACOSX/w/._gemm.c": ""}),
    "student_d_104_text.html": "",
    "LATE_anon_Xy3zQ_9005_gemm.c": C,
}


@pytest.mark.parametrize("unzipped", [False, True])
def test_canvas(graded, unzipped):
    zipped(CANVAS, "submissions.zip")
    if unzipped:
        zipfile.ZipFile(io.BytesIO(zipped(CANVAS))).extractall("submissions")
    assert graded("submissions" if unzipped else "submissions.zip") == [
        ("anon_Xy3zQ", "anon_Xy3zQ", True, "passed", "LATE_anon_Xy3zQ_9005_gemm.c"),
        ("student_d", "104", False, "error", "student_d_104_text.html"),
        ("studenta", "101", False, "passed", "studenta_101_9001_gemm.c"),
        ("studentb", "102", True, "passed", "studentb_LATE_102_9003_my_gemm-2.c"),
        ("étudiantc", "103", False, "failed", "étudiantc_103_9004_week 3-1.zip/w/gemm.c"),
    ]
    assert lines("results/canvas.csv") == [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "submissions"],
        ["student_d", "104", "", "", "", "0"],
        ["studenta", "101", "", "", "", "40"],
        ["studentb", "102", "", "", "", "40"],
        ["étudiantc", "103", "", "", "", "20"],
    ]


def test_a_renamed_file_finds_its_headers():
    names = ("a_1_7_gemm-1.c", "a_1_8_tile-1.h", "a_1_9_lanes-8.h")
    zipped(dict.fromkeys(names, C), "x.zip")
    (entry,) = folders.find(Path("x.zip"), "gemm", "gemm.c").entries
    assert {"gemm.c", "tile.h", "lanes-8.h"} <= {x.name for x in entry.path.parent.iterdir()}


@pytest.mark.parametrize("joint", ["/", "_/", "_"], ids=["folders", "older folders", "flat"])
def test_moodle(graded, joint):
    files = {
        f"Student A_31_assignsubmission_file{joint}gemm.c": C,
        f"Student A_31_assignsubmission_file{joint}first.c": WRONG,
        f"Student A_32_assignsubmission_file{joint}w.tar.gz": tarred(("./g.c", b"0", WRONG)),
        f"=E\u0301tudiant, C_33_assignsubmission_onlinetext{joint}onlinetext.html": "",
    }
    zipped(files, "course-week 3-17.zip")
    assert len(graded("course-week 3-17.zip")) == 4
    header, text, *rows = lines("results/moodle.csv")
    assert {"Identifier", "Grade", "Last modified (grade)"} <= set(header)
    assert text[:3] == ["Participant 33", "'=Étudiant, C", "0"]
    assert text[4].endswith("only onlinetext.html")
    assert rows == [
        ["Participant 31", "Student A", "40", "", "passed"],
        ["Participant 32", "Student A", "20", "", "failed: k tail"],
    ]


METADATA = """\
---
submission_501:
  :submitters:
  - :name: Étudiant A
    :sid: '007'
    :email: a@example.org
  - :name: Student B
    :sid:
    :email: b@example.org
  :created_at: 2026-10-01 12:00:00.000000000 Z
  :results: !ruby/hash:ActiveSupport::HashWithIndifferentAccess
    score: 0.0
submission_502:
  :submitters:
  - :name: Student C
    :email: c@example.org
"""


def test_gradescope(graded):
    files = {"submission_metadata.yml": METADATA, "submission_501/gemm.c": C}
    zipped({f"assignment_9_export/{name}": text for name, text in files.items()}, "x.zip")
    assert graded("x.zip") == [
        ("Student B", "", False, "passed", "submission_501/gemm.c"),
        ("Student C", "", False, "error", "submission_502"),
        ("Étudiant A", "007", False, "passed", "submission_501/gemm.c"),
    ]
    results = sorted(Path("results/gradescope").iterdir())
    assert [(x.stem, json.loads(x.read_bytes())["score"]) for x in results] == [
        *(("submission_501", 40), ("submission_502", 0))
    ]


def test_a_zipped_folder_is_graded_as_the_folder_is():
    files = {"week/a.c": C, "week/b/gemm.c": C, "week/c/": "", "week/d.zip": zipped({"x.c": C})}
    zipfile.ZipFile(io.BytesIO(zipped(files | {"__MACOSX/x": ""}, "x.zip"))).extractall()
    assert found("x.zip") == found("week")
    assert list(found("week")) == list("abcd")
    assert found("week")["d"] == ("d.zip/x.c", "")


def test_names_in_utf8_need_no_flag_and_folders_may_end_in_a_backslash():
    plain = zipped({"XXtudiant\\gemm.c": C, "b\\gemm.c": C})
    Path("x.zip").write_bytes(plain.replace(b"XXtudiant", "étudiant".encode()))
    assert found("x.zip") == {"b": ("b/gemm.c", ""), "étudiant": ("étudiant/gemm.c", "")}


def test_names_in_the_code_page_of_windows_keep_their_accents():
    plain = zipped({"ZoX.c": C, "ZoY.c": C})
    Path("x.zip").write_bytes(plain.replace(b"ZoX", b"Zo\x82").replace(b"ZoY", b"Zo\x89"))
    assert list(found("x.zip")) == ["Zoé", "Zoë"]


@pytest.mark.parametrize("name", ["../out.c", "w/../../out.c", "..\\out.c", "C:out.c", "{}/out.c"])
def test_a_member_that_would_land_outside_is_refused(tmp_path, name):
    zipped({name.format(tmp_path): C, "in.c": C}, "x.zip")
    refused = archives.Unpacker(10**6).unpack(Path("x.zip"), tmp_path / "inner")
    assert list(refused.values()) == ["it would land outside its folder"]
    assert [x.name for x in tmp_path.rglob("*.c")] == ["in.c"]


def test_a_link_is_never_made(tmp_path):
    Path("x.tgz").write_bytes(tarred(("up", tarfile.SYMTYPE, ""), ("up/out.c", b"0", C)))
    archives.Unpacker(10**6).unpack(Path("x.tgz"), tmp_path / "inner")
    assert list(tmp_path.rglob("*.c")) == [tmp_path / "inner/up/out.c"]


def test_each_student_gets_a_row_with_the_cause(monkeypatch):
    monkeypatch.setattr(archives, "STUDENT_LIMIT", 50_000)
    deep = zipped({"gemm.c": C})
    for _ in range(3):
        deep = zipped({"in.zip": deep})
    locked = bytearray(zipped({"gemm.c": C}))
    locked[locked.index(b"PK\1\2") + 8] |= 1  # The flag of a member that is encrypted.
    files = {
        "large_1_1_gemm.c": " " * 50_001,
        "many_2_2_w.zip": zipped({"gemm.c": C} | {f"{i}.txt": "" for i in range(12)}),
        "cut_3_3_w.zip": zipped({"gemm.c": C})[:50],
        "deep_4_4_w.zip": deep,
        "locked_5_5_w.zip": bytes(locked),
        "outside_6_6_w.zip": zipped({"../gemm.c": C}),
        "rar_7_7_w.rar": "",
    }
    zipped(files, "x.zip")
    rows = {name: " ".join(texts) for name, texts in found("x.zip").items()}
    causes = {
        "large": "gemm.c is refused: it is larger than 0.05 MB",
        "many": "w.zip/gemm.c many_2_2_w.zip/11.txt is refused: it would take the unpacked size",
        "cut": "it does not unpack: File is not a zip file",
        "deep": "it lies inside 3 other archives",
        "locked": "it needs a password",
        "outside": "it would land outside its folder",
        "rar": "only w.rar",
    }
    assert {name: causes[name] for name in rows if causes[name] in rows[name]} == causes


def test_an_export_that_cannot_be_read_grades_nobody(refusal):
    Path("x.zip").write_text("Please log in.")
    assert "x.zip: it does not unpack" in refusal("grade", "x.zip")
    zipped({"submission_metadata.yml": "- a", "submission_1/gemm.c": C}, "x.zip")
    assert "cannot read the students" in refusal("grade", "x.zip")
