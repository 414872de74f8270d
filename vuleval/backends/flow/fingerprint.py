"""What a graph depends on besides the function: this package's own code, the lexer and the grammars."""

import hashlib
from functools import cache
from pathlib import Path

from vuleval.backends.syntax import fingerprint as syntax


@cache
def fingerprint() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    code = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    return f"{syntax.fingerprint()}, flow {code}"
