import json
import re
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from tiers import bench
from tiers.bench import figures, hardware, results, style, tables


@pytest.fixture
def records(record):
    return [
        record("naive", 64, 0.01),
        record("packed", 64, 50),
        record("numpy", 64, 40),
        record("naive", 512),
        record("packed", 512, 60, 90),
        record("numpy", 512, 60, 50),
        record("packed", 512, 171, threads=2),
        record("numpy", 512, 90, threads=2),
    ]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def lines(figure):
    return [pytest.approx(line.get_xydata().ravel().tolist()) for line in figure.axes[0].lines]


def test_sizes_has_a_line_for_each_subject_and_thread_count(records):
    drawn = lines(bench.plot(records, "sizes"))
    assert drawn[:4] == [[64, 0.01], [64, 50, 512, 90], [64, 40, 512, 60], [512, 171]]


def test_the_ladder_shows_a_slow_step_at_the_size_that_it_ran(records):
    figure = bench.plot(records, "ladder")
    assert isinstance(figure, Figure)
    widths = [bar.get_width() for bar in figure.axes[0].patches]
    assert widths == pytest.approx([0.01, 90, 60, 171, 90])
    assert {"0.0100 (at 64³)", "packed, 2 threads"} <= set(texts(figure))


def test_a_wrong_result_gets_no_bar(records, record):
    records += [record("mine", 64, 999), record("mine", 512, status="wrong")]
    figure = bench.plot(records, "ladder")
    assert figure.axes[0].patches[-1].get_width() == 0
    assert "wrong at 512³" in texts(figure)


def test_ratios_are_to_the_best_peer(records, record):
    figure = bench.plot([*records, record("torch", 64, 100)], "ratios")
    assert {"0.50x torch", "1.50x numpy", "1.90x numpy"} <= set(texts(figure))


def test_scaling_is_over_the_fewest_threads(records):
    assert lines(bench.plot(records, "scaling"))[:2] == [[1, 1, 2, 1.9], [1, 1, 2, 1.5]]


def test_the_roof_bends_where_memory_meets_the_peak(records):
    roof, naive, *_ = bench.plot(records, "roofline").axes[0].lines
    assert roof.get_xydata()[1].tolist() == [10, 100]
    assert naive.get_xydata()[0] == pytest.approx([64 / 6, 0.01])


@pytest.mark.parametrize("kind", [None, "ratios", "scaling", "roofline"])
def test_names_are_plain_text(record, kind):
    name = r"_$\nosuch{$ & <b>.py:f"
    records = [
        record(who, side, 5, threads=threads)
        for who in (name, "numpy")
        for side in (8, 16)
        for threads in (1, 2)
    ]
    figure = bench.plot(records, kind)
    figure.set_layout_engine("none")
    figure.draw_without_rendering()
    assert any(name in text for text in texts(figure))


def test_records_with_no_time_can_be_plotted(record):
    assert "skipped" in texts(bench.plot([record("naive", 512), record("naive", 1024)]))


def test_a_plot_that_the_records_cannot_give_is_refused(records):
    with pytest.raises(ValueError, match="two thread counts"):
        bench.plot(records[:3], "scaling")
    with pytest.raises(ValueError, match="unknown kind"):
        bench.plot(records, "pie")
    with pytest.raises(ValueError, match="no records"):
        bench.plot([])


def test_a_baseline_is_the_same_for_every_row(records, record):
    records += [record("torch", 64, 100)]
    shown = set(texts(bench.plot(records, baseline="packed")))
    assert {"0.80x packed", "2.00x packed", "0.67x packed", "0.53x packed"} <= shown
    assert {"0.000200x packed", "torch, 64x64x64", "Speed against packed"} <= shown
    steps = re.findall(r"(\S+)x over (\w+)", bench.table(records, baseline="numpy"))
    assert steps == [(x, "numpy") for x in ("0.000250", "1.25", "2.50", "1.50", "1.90")]
    with pytest.raises(ValueError, match="unknown baseline 'blas'"):
        bench.plot(records, baseline="blas")
    with pytest.raises(ValueError, match="goes with the ratios plot"):
        bench.plot(records, "sizes", baseline="numpy")


@pytest.mark.parametrize("kind", [None, "sizes", "ladder", "ratios", "scaling", "roofline"])
def test_a_plot_can_go_on_the_callers_axes(records, kind):
    figure = Figure()
    other, ours = figure.subplots(1, 2)
    assert bench.plot(records, kind, ax=ours) is figure
    assert (len(figure.axes), ours.has_data(), other.has_data()) == (2, True, False)


def test_each_dtype_needs_axes_of_its_own(records, record):
    records += [record("packed", 64, 30, dtype="float64")]
    axes = Figure().subplots(2)
    with pytest.raises(ValueError, match="float32, float64 needs 2 axes, not 1"):
        bench.plot(records, "sizes", ax=axes[0])
    bench.plot(records, "sizes", ax=axes)
    assert axes[1].get_title() == "Speed against size, float64"


@pytest.mark.parametrize(
    "kind",
    [None, *(pytest.param(x, marks=pytest.mark.slow) for x in ("ratios", "scaling", "roofline"))],
)
def test_a_name_in_any_script_is_drawn_without_a_warning(record, kind):
    names = ["张伟.c", "王芳.c", "Zoë Ωμέγα ⨀⩎ 🙂.c"]  # Only a fallback font has ⩎.
    records = [
        record(who, 8, 5, threads=threads) for who in (*names, "numpy") for threads in (1, 2)
    ]
    figure = bench.plot(records, kind)
    figure.set_layout_engine("none")  # It would draw everything twice more.
    assert figure.png(dpi=20)  # A warning is an error here.
    assert len(set(map(style.label, names))) == 3
    assert style.label(names[2]).startswith("Zoë Ωμέγα ⨀⩎")


RELEASED = Path(__file__).parent / "released/ladder-1.json"


def test_a_file_of_version_1_opens_whole():
    content, (records, machine) = json.loads(RELEASED.read_text("utf-8")), results.load(RELEASED)
    assert json.loads(json.dumps(list(map(results.to_row, records)))) == content["records"]
    assert json.loads(json.dumps(machine._asdict())) == content["machine"]


def test_a_rate_above_the_peak_is_no_share_of_it():
    records, machine = results.load(RELEASED)  # Its peak was measured too low.
    table = tables.case_tables([record for record in records if record.m == 64], machine)
    assert re.findall(r"(\d+%|\*)", table) == ["1%", "*", "*", "75%", "97%", "*"]
    assert "above the measured peak" in table
    for kind in ("sizes", "roofline"):
        figure = figures.draw(records, kind, machine)
        assert not any(re.search("^measured peak|^peak,", text) for text in texts(figure))
        heights = [list(line.get_ydata()) for line in figure.axes[0].lines]
        assert all(y.count(machine.roof("float32", 1)) < 2 for y in heights)
    assert len(figure.axes[0].lines) == 4  # The slope, and every subject.


@pytest.fixture
def saved(records):
    results.save(Path("run.json"), records, hardware.describe([1, 2])._replace(cpu="Elsewhere 9"))
    return Path("run.json")


def test_a_result_file_gives_back_what_was_saved(saved, records):
    loaded, machine = results.load(saved)
    assert loaded == records
    assert (machine.cpu, machine.bandwidth_gbs) == ("Elsewhere 9", {1: 10, 2: 20})


def test_the_command_redraws_every_plot_for_the_machine_in_the_file(command, saved, monkeypatch):
    monkeypatch.setattr("tiers.bench.style.Picture.png", lambda x: " ".join(texts(x)).encode())
    assert command("plot", saved, "--out", "new")[0] == 0
    endings = ["-ladder", "-ratios", "-roofline", "-scaling", "-sizes", ""]
    files = sorted(Path("new").iterdir())
    assert [file.name for file in files] == [f"run{ending}.png" for ending in endings]
    assert all(b"Elsewhere 9" in file.read_bytes() for file in files)


def test_the_command_takes_a_baseline(command, refusal, saved, monkeypatch):
    monkeypatch.setattr("tiers.bench.style.Picture.png", lambda x: " ".join(texts(x)).encode())
    assert command("plot", saved, "--baseline", "naive") == (0, "wrote run-ratios.png\n", "")
    assert "5000x naive" in Path("run-ratios.png").read_text("utf-8")
    assert "unknown baseline 'blas'" in refusal("plot", saved, "--baseline", "blas")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.update(version=2), "version 2"),
        (lambda x: x.update(format="other"), "not a gemm-tiers-bench file"),
        (lambda x: x.pop("machine"), "the key 'machine' is missing"),
        (lambda x: x.update(records=[]), "nothing to draw"),
        (lambda x: x["records"][0].update(m="64"), "m is '64'"),
        (lambda x: x["records"][0].update(rounds=[0]), "a time is 0"),
        (lambda x: x["records"][0].update(rounds=[]), "damaged"),
        (lambda x: x["records"][0].update(subject=None), "subject is None"),
        (lambda x: x["machine"].update(cpu=None), "damaged"),
    ],
)
def test_a_bad_result_file_is_refused(refusal, saved, change, message):
    change(content := json.loads(saved.read_text("utf-8")))
    saved.write_text(json.dumps(content))
    assert message in refusal("plot", saved)


def test_a_missing_or_cut_file_is_refused(refusal, saved):
    assert "cannot read none.json: No such file" in refusal("plot", "none.json")
    saved.write_bytes(saved.read_bytes()[:200])
    assert "run.json is not valid JSON" in refusal("plot", saved)
