"""What a summary depends on besides the file: this package's own code and the grammars."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from vuleval.core import summaries, tokens


@cache
def fingerprint() -> str:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(summaries.__file__), Path(tokens.__file__)]
    code = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    packages = ", ".join(f"{name} {version(name)}" for name in ("tree-sitter", "tree-sitter-c", "tree-sitter-cpp"))
    return f"{packages}, rules {code}"
