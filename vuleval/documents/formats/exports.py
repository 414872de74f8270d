"""Each table or figure of a report as a file of its own."""

import re
from collections import Counter
from collections.abc import Iterator

from vuleval.documents.document import Document, Figure, Table
from vuleval.documents.formats.latex import to_latex
from vuleval.documents.formats.markdown import markdown_table
from vuleval.documents.formats.spreadsheet import to_csv

_WRITERS = {"md": lambda table: markdown_table(table) + "\n", "csv": to_csv, "tex": to_latex}
_LONGEST_NAME = 120


def _stem(block: Table | Figure) -> str:
    """From the title, so that a document which includes the file finds it again after more runs."""
    sample = block.subtitle.rpartition(":")[0] if isinstance(block, Figure) else ""
    return "-".join(re.findall(r"[a-z0-9]+", f"{block.title} {sample}".lower()))[:_LONGEST_NAME].rstrip("-")


def exported(document: Document, suffix: str) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content."""
    uses: Counter[str] = Counter()
    for block in document.contents():
        if isinstance(block, Table) and suffix in _WRITERS:
            content = _WRITERS[suffix](block).encode()
        elif isinstance(block, Figure) and suffix not in _WRITERS:
            from vuleval.documents.figures.files import figure_file

            content = figure_file(block, suffix)
        else:
            continue
        uses[stem := _stem(block)] += 1
        yield stem + f"--{uses[stem]}" * (uses[stem] > 1) + f".{suffix}", content
