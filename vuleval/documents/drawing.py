"""Draws a figure with matplotlib, from the top down, in points. It is narrow, so that a phone can show it whole."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox

from vuleval.core.display import one_line
from vuleval.documents.colours import COLOURS, GROUND, INK, MARKERS, RULE, SERIES, SOFT, TINT
from vuleval.documents.document import Figure, HeatMap, Intervals, Lines, Overlap, percent

WIDTH = 300.0
TEXT, SMALL = 9.0, 8.0
LINE = 11.5
# DejaVu Sans is wider than the fonts of browsers, so what fits in an exported file also fits in a page.
_CHARACTER_WIDTH = 0.56
_NAMES_WIDTH = 108.0
# Darker than this, a cell of the heat map would hide its number in one of the two colour schemes.
_DARKEST = 0.68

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
    **{f"{axis}tick.color": SOFT for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    "svg.fonttype": "none",
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}
# No date, so that the same study gives the same bytes.
_METADATA: dict[str, Any] = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
_VARIABLES = {colour: f"var(--{name})" for name, colour in COLOURS.items()}


def plain(text: str) -> str:
    """XML has no way to write these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))


def _wrapped(text: str, width: float, size: float = TEXT) -> list[str]:
    """Never cut short, as the marks stand at the end."""
    return textwrap.wrap(plain(text), max(8, int(width / (size * _CHARACTER_WIDTH))), break_on_hyphens=False) or [""]


def _series_style(number: int, hollow: bool = False) -> dict[str, Any]:
    colour = SERIES[number % len(SERIES)]
    marker = {"marker": MARKERS[number % len(MARKERS)], "markersize": 5.0}
    return marker | {"color": colour, "markeredgecolor": colour, "markerfacecolor": GROUND if hollow else colour}


class Canvas:
    """`y` is how far down the figure is filled. Its height is known only at the end, so drawing waits until then."""

    def __init__(self) -> None:
        self.y = 2.0
        self._figure = Drawing(dpi=72)
        self._flipped = Affine2D()
        self._points = self._flipped + self._figure.dpi_scale_trans

    def text(self, x: float, y: float, text: str, size: float = TEXT, colour: str = INK, **style: Any) -> None:
        """`y` is the middle of the line."""
        self._figure.text(x, y + 0.35 * size, text, size=size, color=colour, transform=self._points, **style)

    def paragraph(self, text: str, x: float = 0, size: float = TEXT, colour: str = INK, **style: Any) -> None:
        for line in _wrapped(text, WIDTH - x, size * (1.12 if "weight" in style else 1)):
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
        axes, box = self._figure.add_axes((0, 0, 1, 1)), Bbox.from_bounds(left, top + height, width, -height)
        axes.set_axes_locator(lambda *_: box.transformed(self._points - self._figure.transFigure))
        return axes

    def finished(self) -> Drawing:
        height = self.y + 2
        self._figure.set_size_inches(WIDTH / 72, height / 72)
        self._flipped.scale(1, -1).translate(0, height).scale(1 / 72)
        return self._figure


def _tick_in_percent(value: float, _position: float) -> str:
    return f"{round(100 * value, 6) + 0:g}"


def _name_row(canvas: Canvas, name: str, least: float, shaded: bool = False, kind: str = "") -> tuple[float, float]:
    """Writes a name at the left, and gives the top and the height of its row."""
    lines = [(line, SMALL, INK) for line in _wrapped(name, _NAMES_WIDTH - 6, SMALL)]
    lines += [(kind, SMALL - 1, SOFT)] * bool(kind)
    top, height = canvas.y, max(least, 10 * len(lines) + 5)
    if shaded:
        canvas.box(0, top, WIDTH, height, TINT)
    for number, line in enumerate(lines):
        canvas.text(2, top + height / 2 + 10 * (number - (len(lines) - 1) / 2), *line)
    canvas.y += height
    return top, height


def _intervals(canvas: Canvas, chart: Intervals) -> None:
    start, places = canvas.y, []
    for number, (name, dots) in enumerate(chart.rows):
        kind = chart.kinds[number] if chart.kinds else ""
        top, height = _name_row(canvas, name, 10 * len(dots) + 5, number % 2 == 0, kind)
        places += [(top + height / 2 + 10 * (at - (len(dots) - 1) / 2), dot) for at, dot in enumerate(dots)]
    axes = canvas.axes(_NAMES_WIDTH, start, WIDTH - _NAMES_WIDTH - 30, canvas.y - start)
    axes.set_zorder(1)
    for y, dot in places:
        style = _series_style(dot.series, dot.hollow)
        axes.plot(dot.score.span, [y, y], color=style["color"], linewidth=1.5, solid_capstyle="butt")
        axes.plot([dot.score.value], [y], **style)
        canvas.text(WIDTH - 2, y, percent(dot.score.value, 1), SMALL, ha="right")
    ends = [0.0, 0.01, *(end for _, dot in places for end in dot.score.span)]
    margin = 0.05 * (max(ends) - min(ends))
    axes.set(xlim=(min(ends) - margin, max(ends) + margin), ylim=(canvas.y, start), yticks=[])
    axes.set_xlabel(f"{chart.axis}, %")
    axes.axvline(0, color=SOFT, linewidth=0.7, zorder=1)
    axes.xaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=_tick_in_percent)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    canvas.y += 29
    for number, name in enumerate(chart.series):
        canvas.key(name, _series_style(number))


def _lines(canvas: Canvas, chart: Lines) -> None:
    height = 150
    axes = canvas.axes(34, canvas.y + 3, WIDTH - 44, height)
    canvas.y += height + 32
    for number, curve in enumerate(chart.curves):
        series = number if curve.series is None else curve.series
        style: dict[str, Any] = _series_style(series, curve.dashed) | {"linestyle": "--" if curve.dashed else "-"}
        if curve.style == "level":
            style = {"color": SOFT, "linestyle": ":", "linewidth": 1.0}
            axes.plot(curve.x, curve.y, **style)
        elif curve.style == "steps":
            unmarked: dict[str, Any] = style | {"marker": ""}
            axes.plot(curve.x, curve.y, drawstyle="steps-pre", linewidth=1.2, **unmarked)
            style |= {} if curve.x else {"linestyle": ""}
        else:
            # Side by side, so that no interval hides another.
            x = [value + 0.07 * (number - (len(chart.curves) - 1) / 2) for value in curve.x]
            axes.plot(x, curve.y, linewidth=1.2, **style)
            if curve.twin:
                dashed: dict[str, Any] = _series_style(series, hollow=True) | {"linestyle": "--", "markersize": 3.0}
                axes.plot(x, curve.twin, linewidth=0.9, **dashed)
            for at, bounds in zip(x, curve.bounds, strict=False):
                axes.plot([at, at], bounds, color=style["color"], linewidth=0.8, alpha=0.6)
        if curve.point:
            axes.plot(*curve.point, clip_on=False, zorder=3, **style)
        canvas.key(curve.name, style)
    if chart.twins:
        canvas.key(chart.twins, {"color": SOFT, "linestyle": "--", "linewidth": 0.9})
    axes.set(ylim=(0, chart.top), ylabel=f"{chart.y_axis}, %")
    axes.yaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=_tick_in_percent)
    if chart.ticks:
        axes.set(xticks=chart.ticks, xlabel=chart.x_axis)
        axes.set_xticklabels(chart.tick_names or list(map(str, chart.ticks)))
    else:
        axes.set(xlim=(0, 1), xlabel=f"{chart.x_axis}, %")
        axes.xaxis.set_major_formatter(_tick_in_percent)
    axes.grid()


def _heat_map(canvas: Canvas, chart: HeatMap) -> None:
    number = len(chart.columns)
    step = min(36.0, (WIDTH - _NAMES_WIDTH - 5) / number)
    lefts = [_NAMES_WIDTH + at * step + 5 * (at == number - 1) for at in range(number)]
    names = [plain(name) for name in chart.columns]
    canvas.y += 4.6 * max(map(len, names))
    for at, name in enumerate(names):
        x = lefts[at] + step / 2 + 3
        canvas.text(x, canvas.y - 7, name, SMALL, SOFT, rotation=90, rotation_mode="anchor")
    for name, values in chart.rows:
        top, height = _name_row(canvas, name, 20)
        for at, value in enumerate(values):
            x = lefts[at]
            canvas.box(x + 0.5, top + 0.5, step - 1, height - 1, SERIES[0], 0.04 + (_DARKEST - 0.04) * (value or 0))
            text = "n/a" if value is None else percent(value, 0)
            canvas.text(x + step / 2, top + height / 2, text, SMALL, ha="center")
    canvas.y += 4 * bool(chart.key)
    for line in chart.key:
        canvas.paragraph(line, 2, SMALL, SOFT)


def _overlap(canvas: Canvas, chart: Overlap) -> None:
    step, tallest = min(30.0, (WIDTH - _NAMES_WIDTH) / len(chart.counts)), max(chart.counts.values())
    canvas.y += 92
    base = canvas.y - 3
    rows = [_name_row(canvas, name, 16, shaded=number % 2 == 0) for number, name in enumerate(chart.names)]
    middles = [top + height / 2 for top, height in rows]
    for at, (members, count) in enumerate(chart.counts.items()):
        x, bar = _NAMES_WIDTH + (at + 0.5) * step, 76 * count / tallest
        colour = SOFT if not any(members) else SERIES[1] if sum(members) == 1 else SERIES[0]
        canvas.box(x - 0.36 * step, base - bar, 0.72 * step, bar, colour)
        canvas.text(x, base - bar - 6, f"{count}", SMALL - (tallest > 999), INK, ha="center")
        canvas.line([x] * len(middles), middles, color=RULE, linestyle="", marker="o", markersize=6)
        if inside := [y for y, member in zip(middles, members, strict=True) if member]:
            canvas.line([x] * len(inside), inside, color=colour, linewidth=1.5, marker="o", markersize=6)
    canvas.y += LINE / 2
    for name, colour in (("Found by one alone", SERIES[1]), ("By several", SERIES[0]), ("By none", SOFT)):
        canvas.key(name, {"color": colour, "linestyle": "", "marker": "s", "markersize": 6})


_PLOTS: dict[type, Callable[..., None]] = {Intervals: _intervals, Lines: _lines, HeatMap: _heat_map, Overlap: _overlap}


def draw(figure: Figure) -> Drawing:
    canvas = Canvas()
    canvas.paragraph(figure.title, size=TEXT + 1, weight="bold")
    canvas.paragraph(figure.subtitle, size=SMALL, colour=SOFT)
    canvas.y += 6
    _PLOTS[type(figure.chart)](canvas, figure.chart)
    return canvas.finished()


def figure_file(figure: Figure, suffix: str, salt: str = "vuleval") -> bytes:
    """`suffix` is "svg" or "pdf"."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        # The user's own matplotlibrc must not reach the report.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE | {"svg.hashsalt": salt})
        # In SVG the viewer finds a font for such a character.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        file = io.BytesIO()
        draw(figure).savefig(file, format=suffix, metadata=_METADATA[suffix])
    return file.getvalue()


def _themed(style: str) -> str:
    style = re.sub("#[0-9a-f]{6}", lambda found: _VARIABLES.get(found[0], found[0]), style)
    # Older releases of matplotlib use the shorthand, which must end with a family.
    style = re.sub(r"(font: [^;]*?px) [^;]*", r"\1 system-ui, sans-serif", style)
    return re.sub(r"font-family: [^;]*;? ?", "", style)


def inline_svg(figure: Figure, name: str) -> str:
    """SVG that takes its colours and font from the page around it. Only attributes are changed, never text.

    `name` keeps its ids apart from those of the page's other figures.
    """
    root = ElementTree.fromstring(figure_file(figure, "svg", name))
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: " ".join(value.split()) for key, value in element.items()}
        element.text, element.tail = element.text if element.tag == "text" else None, None
        if element.tag == "g":
            element.attrib.pop("id", None)
        if style := element.get("style"):
            element.set("style", _themed(style))
        # Its rule would hold for the whole page.
        element[:] = [child for child in element if not child.tag.endswith("}style")]
    words = [figure.title, figure.subtitle, *(figure.chart.in_words() if isinstance(figure.chart, Intervals) else ())]
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": plain(". ".join(words))}
    return ElementTree.tostring(root, encoding="unicode")
