"""The builtin engine in two steps: a file's outline now, and a function's calls when they are wanted.

Reading bodies is three quarters of the work, and a dataset needs only those of its functions and their callers.
"""

from vuleval.languages.c.syntax import bodies
from vuleval.languages.c.syntax.engine import SyntaxEngine
from vuleval.languages.c.unread import Body, Unread


class OutlineEngine(SyntaxEngine):
    """Its summaries are the plain engine's, but for an Unread in place of each function's calls and mentions."""

    def __init__(self) -> None:
        # The chunks that it remembers hold their text twice.
        super().__init__(memory_bytes=100 * 2**20)

    def fingerprint(self) -> str:
        return f"{super().fingerprint()}, outlines 1"

    def _body(self, code: bodies.Code) -> bodies.Body:
        cpp = code.cpp or ("::" in code.source and bodies._SHOWS_CPP.search(code.source) is not None)
        return bodies.Body(Unread.of(code), (), cpp)

    def read(self, unread: Unread) -> Body:
        return super()._body(bodies.Code(*unread.code))[:2]
