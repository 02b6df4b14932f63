"""How the plots look."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import cycle
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from tiers.bench.records import Record
from tiers.bench.tables import plain
from tiers.dispatch.registry import NAMES

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, RED, PINK, SKY, BLACK = PALETTE
COLOURS, GREY = (RED, BLUE, GREEN, ORANGE, PINK, SKY, BLACK), "#666666"
USUAL_COLOURS = {"naive": PINK, "blocked": ORANGE, "packed": BLUE, "blas": GREEN, "numpy": BLACK}
MARKERS = "os^Dv<>PXhp*"
DASHES: tuple[Any, ...] = ("-", "--", ":", "-.")

#: The lessons' charts have these too.
SHARED_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "0.9",
    "legend.frameon": False,
}
SETTINGS: dict[Any, Any] = SHARED_SETTINGS | {
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 10,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "text.usetex": False,
}


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def png(self, dpi: int = 140) -> bytes:
        """Return it as a PNG file's content."""
        self.savefig(file := io.BytesIO(), format="png", dpi=dpi)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(dpi=100)


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each name a colour and a marker. Earlier variants are paler, and NumPy lies below."""
    stems: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        tier = name.partition(":")[0]
        stems.setdefault(tier if tier in NAMES else name, []).append(name)
    taken = {USUAL_COLOURS.get(stem) for stem in stems}
    spare, markers = cycle([x for x in COLOURS if x not in taken]), cycle(MARKERS)
    found = {}
    for stem, members in stems.items():
        colour = to_rgb(USUAL_COLOURS.get(stem) or next(spare))
        for place, name in enumerate(members, 1):
            white = 0.7 * (1 - place / len(members))
            paler = tuple(x + white * (1 - x) for x in colour)
            found[name] = {"color": paler, "marker": next(markers), "zorder": 2 + (name != "numpy")}
    return found


def label(text: str, most: int = 44) -> str:
    """Fit a name into a plot. The end of a path tells more than its start."""
    # A character that no font here has is spelled out, since empty boxes would all look alike.
    text = "".join(x if x.isascii() or _font_with(x) else ascii(x)[1:-1] for x in plain(text))
    return text if len(text) <= most else f"{text[: most // 4]}...{text[most // 4 + 3 - most :]}"


def add_fonts(artist: Artist) -> None:
    """Give each text in `artist` the fonts that its characters need, and take it as plain text."""
    for text in artist.findobj(Text):
        fonts = {_font_with(x) for x in text.get_text() if not x.isascii()}
        text.set_fontfamily([*text.get_fontfamily(), *sorted(filter(None, fonts))])
        text.set_parse_math(False)  # In a name, $ and \ mean nothing.


@cache
def _font_with(character: str) -> str | None:
    """Return the name of an installed font that has `character`. Matplotlib's own comes first."""
    # Last Resort has every character, as a box.
    fonts = [x for x in font_manager.fontManager.ttflist if "Last Resort" not in x.name]
    for font in sorted(
        fonts, key=lambda x: (x.name != "DejaVu Sans", "Sans" not in x.name, x.name)
    ):
        regular = font.style == "normal" and font.weight in (400, "normal")
        if regular and font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None


def size_label(record: Record) -> str:
    """Return "512³" for a square, and otherwise the case's name."""
    square = record.case == "x".join([str(record.m)] * 3)
    return f"{record.m}³" if square else label(record.case)


def legend(axes: Axes, entries: Sequence[tuple[Artist, str]], **placement: Any) -> None:
    """Add a legend. Its texts are set afterwards, or a name such as _mine would be left out."""
    if entries:
        box = axes.legend([handle for handle, _ in entries], ["-"] * len(entries), **placement)
        for text, (_, name) in zip(box.get_texts(), entries, strict=True):
            text.set_text(name)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the places 0, 1, 2 and so on of the y axis, from the top down."""
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def log_scale(axes: Axes, along: str, base: int = 10) -> None:
    """Make the axis "x" or "y" logarithmic, and label it 0.1, 1, 10 and not with powers."""
    getattr(axes, f"set_{along}scale")("log", base=base)
    axis = getattr(axes, f"{along}axis")
    axis.set_major_formatter("{x:.10g}")
    axis.set_minor_locator(NullLocator())
