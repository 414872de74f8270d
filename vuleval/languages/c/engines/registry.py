"""The engines that turn one file's bytes into a summary."""

from vuleval.core.choices import BUILTIN, ENGINES, engine_named
from vuleval.core.errors import unknown_name
from vuleval.languages.c.summaries import Engine


def open_engine(name: str) -> Engine:
    """A new instance, for one thread. Keep it across files: it remembers the functions that it has read."""
    if engine_named(name) == BUILTIN:
        from vuleval.languages.c.syntax.engine import SyntaxEngine

        return SyntaxEngine()
    if name == "cflow":
        from vuleval.languages.c.engines.cflow import CflowEngine

        return CflowEngine()
    raise unknown_name("engine", name, ENGINES)
