"""A figure that is laid out from the top down, in points. It is narrow, so that a phone can show it whole."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D

from vuleval.core.display import one_line

WIDTH = 300.0
TEXT, SMALL = 9.0, 8.0
LINE = 11.5
# DejaVu Sans is wider than the fonts of browsers, so what fits in an exported file also fits in a page.
_CHARACTER_WIDTH = 0.56

# By the name of the page's variable that takes each one's place. The series are told apart by the colour-blind too.
COLOURS = {
    "ink": "#1b2129", "soft": "#59636e", "rule": "#d5dae0", "ground": "#ffffff", "tint": "#f5f7f9",
    "c0": "#0f6cbd", "c1": "#d55e00", "c2": "#00875f", "c3": "#b04f9b", "c4": "#a67c00", "c5": "#2aa1c0",
}  # fmt: skip
INK, SOFT, RULE, GROUND, TINT, *SERIES = COLOURS.values()
MARKERS = "osD^vP"

STYLE: dict[Any, Any] = {
    # A name with dollar signs or backslashes is no formula.
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": TEXT,
    "axes.edgecolor": RULE,
    "axes.facecolor": "none",
    "axes.labelcolor": SOFT,
    "axes.labelsize": SMALL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in {"color": SOFT, "labelsize": SMALL}.items()},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    "svg.fonttype": "none",
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


def plain(text: str) -> str:
    """XML has no way to write these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))


def wrapped(text: str, width: float, size: float = TEXT) -> list[str]:
    """Never cut short, as the marks stand at the end."""
    return textwrap.wrap(plain(text), max(8, int(width / (size * _CHARACTER_WIDTH))), break_on_hyphens=False) or [""]


def series_style(number: int, hollow: bool = False) -> dict[str, Any]:
    colour = SERIES[number % len(SERIES)]
    marker = {"marker": MARKERS[number % len(MARKERS)], "markersize": 5.0}
    return marker | {"color": colour, "markeredgecolor": colour, "markerfacecolor": GROUND if hollow else colour}


class Canvas:
    """`y` is how far down the figure is filled. Its height is known only at the end, so drawing waits until then."""

    def __init__(self) -> None:
        self.y = 2.0
        self._figure = Figure(dpi=72)
        self._flipped = Affine2D()
        self._points = self._flipped + self._figure.dpi_scale_trans
        self._placing: list[Callable[[float], None]] = []

    def text(self, x: float, y: float, text: str, size: float = TEXT, colour: str = INK, **style: Any) -> None:
        """`y` is the middle of the line."""
        self._figure.text(x, y + 0.35 * size, text, size=size, color=colour, transform=self._points, **style)

    def paragraph(self, text: str, x: float = 0, size: float = TEXT, colour: str = INK, **style: Any) -> None:
        for line in wrapped(text, WIDTH - x, size * (1.12 if "weight" in style else 1)):
            self.text(x, self.y + LINE / 2, line, size, colour, **style)
            self.y += LINE + size - TEXT

    def line(self, x: Sequence[float], y: Sequence[float], **style: Any) -> None:
        self._figure.add_artist(Line2D(x, y, transform=self._points, **style))

    def box(self, x: float, y: float, width: float, height: float, colour: str, alpha: float = 1.0) -> None:
        style: dict[str, Any] = {"facecolor": colour, "alpha": alpha, "linewidth": 0, "zorder": 0}
        self._figure.add_artist(Rectangle((x, y), width, height, transform=self._points, **style))

    def key(self, name: str, style: dict[str, Any]) -> None:
        """One entry of a legend. Ours wraps, and matplotlib's would drop a name that starts with an underscore."""
        self.line([2, 10, 18], [self.y + LINE / 2] * 3, markevery=[1], **style)
        self.paragraph(name, 24, SMALL)
        self.y += 1

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        axes = self._figure.add_axes((0, 0, 1, 1))

        def place(whole: float) -> None:
            axes.set_position((left / WIDTH, 1 - (top + height) / whole, width / WIDTH, height / whole))

        self._placing.append(place)
        return axes

    def finished(self) -> Figure:
        height = self.y + 2
        self._figure.set_size_inches(WIDTH / 72, height / 72)
        self._flipped.scale(1, -1).translate(0, height).scale(1 / 72)
        for place in self._placing:
            place(height)
        return self._figure
