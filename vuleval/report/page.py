"""Writes a report as one HTML page that needs no other file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from vuleval.core.display import visible
from vuleval.report.document import Document, cell_text


def to_html(document: Document) -> str:
    environment = Environment(
        loader=PackageLoader("vuleval.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters["cell"] = cell_text
    return environment.get_template("report.html").render(document=document)
