"""The colours of figures, and which method gets which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vuleval.documents.document import Block, Figure, Lines, Section, mapped, unfolded

# By the name of the page's variable that takes each one's place. The first six series are told apart by the
# colour-blind too, and each series has a marker of its own.
COLOURS = {
    "ink": "#1b2129", "soft": "#59636e", "rule": "#d5dae0", "ground": "#ffffff", "tint": "#f5f7f9",
    "c0": "#0f6cbd", "c1": "#d55e00", "c2": "#00875f", "c3": "#b04f9b", "c4": "#a67c00", "c5": "#2aa1c0",
    "c6": "#6b4226", "c7": "#5b3fc4", "c8": "#c2184b", "c9": "#6a9a00",
}  # fmt: skip
INK, SOFT, RULE, GROUND, TINT, *SERIES = COLOURS.values()
MARKERS = "osD^vPX<>*"


def _methods(section: Section) -> list[list[str]]:
    """Of each figure that gives a method a colour."""
    charts = (block.chart for block in unfolded(section.blocks) if isinstance(block, Figure))
    return [[curve.method for curve in chart.curves if curve.method] for chart in charts if isinstance(chart, Lines)]


def coloured(sections: Sequence[Section]) -> list[Section]:
    """A method has one colour in every figure. While colours last, no other method of the same section has it."""
    near = [[name for figure in _methods(section) for name in figure] for section in sections]
    figures = [figure for section in sections for figure in _methods(section)]
    series: dict[str, int] = {}

    def uses(name: str, groups: Sequence[Sequence[str]]) -> Counter[int]:
        return Counter(series[other] for group in groups if name in group for other in group if other in series)

    for name in dict.fromkeys(name for figure in figures for name in figure):
        beside, around = uses(name, figures), uses(name, near)
        series[name] = min((beside[number], around[number], number) for number in range(len(SERIES)))[-1]

    def colour(block: Block) -> Block:
        if not (isinstance(block, Figure) and isinstance(block.chart, Lines)):
            return block
        curves = [replace(curve, series=series.get(curve.method)) for curve in block.chart.curves]
        return replace(block, chart=replace(block.chart, curves=curves))

    return [replace(section, blocks=mapped(section.blocks, colour)) for section in sections]
