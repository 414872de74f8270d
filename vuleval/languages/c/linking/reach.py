"""Rules out, with no outline, a C file whose calls to a name can only mean another function than the one sought."""

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.linkage import Linkage
from vuleval.languages.c.summaries import FileSummary


def may_reach(index: Index, path: str, target: IndexedFunction) -> bool:
    """Linkage goes by a file's place and includes. Its text matters only if it is C++, or is a program of its own."""
    name, place = target.definition.name, index.includes.places[path]
    if not name.isidentifier() or index.may_be_cpp(path) or path in index.may_be_programs:
        return True
    if target.file.path in index.includes.unit(path):
        return True
    blank = SourceFile(path, FileSummary("c"), place.folders, place.auxiliary)
    if blank.header and index.sees_cpp(path):
        return True
    linkage, candidates = Linkage(index, blank), [each for each in index.functions(name) if not each.scope]
    counts = None, *{count for each in candidates for count in each.definition.arity if count >= 0}
    beyond = max(max(each.definition.arity) for each in candidates) + 1
    return any(target in linkage.free(name, count, candidates).functions for count in (*counts, beyond))
