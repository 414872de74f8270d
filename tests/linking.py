"""Call graphs of sources that a test writes."""

from typing import NamedTuple

from vuleval.languages.c.engines.registry import open_engine
from vuleval.languages.c.linking.concordance import BETWEEN, Concordance, entries_of
from vuleval.languages.c.linking.files import made_by_macro, own_name
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linker import Linker
from vuleval.languages.c.linking.survey import Kind, Survey, key_of
from vuleval.languages.c.paths import language_to_link
from vuleval.languages.c.summaries import arguments_in
from vuleval.languages.c.syntax.engine import OutlineEngine


class Graph(NamedTuple):
    # Each maps a caller's name to `PATH:LINE` of its callees, or to the names that it leaves unresolved.
    callees: dict
    unresolved: dict


def summaries_of(files, engine):
    reader = OutlineEngine() if engine == "outlines" else open_engine(engine)
    return {path: reader.summarise(text.encode(), language_to_link(path)) for path, text in files.items()}


def concordance_of(*trees):
    surveys = {path: Survey() for files in trees for path in files}
    includes = [{path: surveys[path].add(text.encode()) for path, text in files.items()} for files in trees]
    entries = entries_of([(number, survey.keys()) for number, survey in enumerate(surveys.values())])
    defines = [BETWEEN.join(survey.defines) for survey in surveys.values()]
    return Concordance(list(surveys), entries, defines.__getitem__), includes


def index_of(files, engine="builtin", outlined=None):
    """As `deps` makes it, from a survey of the texts. The paths that it then asks for are added to `outlined`."""
    summaries, outlined = summaries_of(files, engine), set() if outlined is None else outlined
    concordance, (includes,) = concordance_of(files)
    index = Index(concordance, lambda path: outlined.add(path) or summaries[path], OutlineEngine().read)
    for path, written in includes.items():
        index.put(path, written)
    return index


def graph_of(index, with_callers=True):
    """Also checks that the search for callers, one target at a time, finds just the edges that callees give."""
    functions = [function for file in index.files.values() for function in Linker(index).functions(file)]
    linker, graph = Linker(index), Graph({}, {})
    links = {function: linker.links(function) for function in functions}
    for function, (callees, unresolved, _) in links.items():
        name = function.definition.name
        graph.callees.setdefault(name, set()).update(f"{c.file.path}:{c.definition.start_line}" for c in callees)
        graph.unresolved.setdefault(name, set()).update(call.name for call in unresolved)
        if not with_callers:
            continue
        if function.position in function.file.generated:
            continue
        expected = {caller: found.callees[function] for caller, found in links.items() if function in found.callees}
        assert Linker(index).callers([function]) == {function: expected}
        own = {caller: found for caller, found in links.items() if caller in function.file.functions()}
        assert Linker(index).callers([function], own) == {function: expected}
    return graph


def link(files, engine="builtin"):
    graph = graph_of(index_of(files, engine))
    assert graph_of(Index.of(summaries_of(files, engine)), with_callers=False) == graph
    if engine == "builtin":
        assert graph_of(index_of(files, "outlines")) == graph
    return graph


def unsurveyed(data, summary):
    """What the parser has found in a file, and the survey would keep the linker from finding."""
    survey = Survey()
    # An earlier version must hide nothing of this one.
    survey.add(b"int earlier(void)\n{\n}\n")
    includes, keys = survey.add(data), set(survey.keys().tolist())
    names = [own_name(each.name) for each in summary.definitions]
    wanted = [(Kind.FUNCTION, name) for name in names] + [(Kind.MACRO, macro.name) for macro in summary.macros]
    wanted += [(Kind.MAKER, name) for name in names if made_by_macro(name)]
    wanted += [
        (Kind.ARGUMENT, word) for use in summary.macro_uses for word in arguments_in(use[2]) if word.isidentifier()
    ]
    return [each for each in wanted if key_of(*each) not in keys] + sorted({*includes} ^ {*summary.includes})
