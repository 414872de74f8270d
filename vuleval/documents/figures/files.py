"""A figure as a file of its own, or as SVG that takes its colours and font from the page around it."""

import io
import re
import warnings
from typing import Any
from xml.etree import ElementTree

import matplotlib

from vuleval.documents.charts import Intervals
from vuleval.documents.document import Figure
from vuleval.documents.figures.canvas import COLOURS, STYLE, draw, plain

# No date, so that the same study gives the same bytes.
_METADATA: dict[str, Any] = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
_VARIABLES = {colour: f"var(--{name})" for name, colour in COLOURS.items()}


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
    """`name` keeps its ids apart from those of the page's other figures. Only attributes are changed, never text."""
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
