"""Call graphs of sources that a test writes."""

from typing import NamedTuple

from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import Linker
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.syntax.engine import OutlineEngine


class Graph(NamedTuple):
    # Each maps a caller's name to `PATH:LINE` of its callees, or to the names that it leaves unresolved.
    callees: dict
    unresolved: dict


def index_of(files, engine="builtin"):
    reader = OutlineEngine() if engine == "outlines" else open_engine(engine)
    index = Index(getattr(reader, "read", None))
    for path, text in files.items():
        index.put(path, reader.summarise(text.encode(), language_of(path)))
    return index


def graph_of(index):
    """Also checks that the search for callers, one target at a time, finds just the edges that callees give."""
    functions = [function for file in index.files.values() for function in file.functions()]
    linker, graph = Linker(index), Graph({}, {})
    links = {function: linker.links(function) for function in functions}
    for function, (callees, unresolved) in links.items():
        name = function.definition.name
        graph.callees.setdefault(name, set()).update(f"{c.file.path}:{c.definition.start_line}" for c in callees)
        graph.unresolved.setdefault(name, set()).update(call.name for call in unresolved)
        expected = {caller: found.callees[function] for caller, found in links.items() if function in found.callees}
        assert Linker(index).callers([function]) == {function: expected}
        own = {caller: found for caller, found in links.items() if caller.file is function.file}
        assert Linker(index).callers([function], own) == {function: expected}
    return graph


def link(files, engine="builtin"):
    graph = graph_of(index_of(files, engine))
    if engine == "builtin":
        assert graph_of(index_of(files, "outlines")) == graph
    return graph
