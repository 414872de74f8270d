"""Narrows the search for callers: first to the files, and then to the calls, that write what may lead to a target."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from vuleval.languages.c.linking.files import IndexedFunction, SourceFile, made_by_macro, names_of
from vuleval.languages.c.linking.index import Index
from vuleval.languages.c.linking.survey import word_of
from vuleval.languages.c.linking.triggers import Lead
from vuleval.languages.c.summaries import Body, Call, arguments_in


class Clue(NamedTuple):
    lead: Lead
    # Those of its names that one file may write.
    written: Sequence[str]
    targets: Sequence[IndexedFunction]


def is_private(index: Index, function: IndexedFunction) -> bool:
    """A static function of a file that nothing includes can be called only in that file's unit."""
    return function.definition.static and not index.includes.may_be_included(function.file.path)


def clues_to(
    index: Index, home: SourceFile, names: Mapping[str, list[IndexedFunction]], done: Set[str]
) -> dict[str, list[Clue]]:
    """For each file that has to be searched, what to look for. `names` has the targets of `home` by their words."""
    triggers, includes = index.triggers, index.includes
    clues, unit = defaultdict(list), includes.unit(home.path)
    for name, targets in names.items():
        near = unit if all(is_private(index, each) for each in targets) else includes.places
        for lead in triggers.leads(name):
            if not lead.home or lead.home in near:
                for path, written in triggers.writers(lead).items():
                    if path in near and path not in done:
                        clues[path].append(Clue(lead, written, targets))
    return clues


def seen_from(index: Index, path: str, clues: Sequence[Clue]) -> Sequence[Clue]:
    """Less those that go through a macro which the file does not see."""
    if not any(clue.lead.home for clue in clues):
        return clues
    seen = index.includes.surroundings(path)
    return [clue for clue in clues if not clue.lead.home or clue.lead.home in seen]


def suspects(index: Index, file: SourceFile, clues: Sequence[Clue]) -> Iterator[tuple[IndexedFunction, Body]]:
    """The functions that may follow a clue, each with the calls and mentions that do."""
    enough = {name for clue in clues if not clue.lead.arguments for name in clue.written}
    pasting = [clue for clue in clues if clue.lead.arguments]
    for caller, written in file.users(enough.union(*(clue.written for clue in pasting))):
        words, names = names_of(caller.definition.body), enough & written
        for clue in pasting:
            if not any(map(words.isdisjoint, clue.lead.arguments)):
                names.update(written & clue.lead.names)
        if names:
            all_calls, all_mentions = index.uses(caller, names)
            calls = tuple([call for call in all_calls if _may_lead(index, call, names)])
            mentions = tuple([mention for mention in all_mentions if mention[0] in names])
            if calls or mentions:
                yield caller, Body(calls, mentions)


def suspect_macros(file: SourceFile, clues: Sequence[Clue]) -> set[str]:
    """Those whose uses outside any function may follow a clue."""
    names = {name for clue in clues for name in clue.written}
    uses = file.summary.macro_uses
    return {use[1] for use in uses if use[1] in names or not names.isdisjoint(arguments_in(use[2]))}


def _may_lead(index: Index, call: Call, names: Set[str]) -> bool:
    name, arguments = call.name, call.arguments or ()
    if "(" in name and (made := made_by_macro(name)):
        return not names.isdisjoint((made[0], *made[1], *arguments))
    is_macro = index.concordance.may_be_macro
    return word_of(name) in names or call.written in names or (is_macro(name) and not names.isdisjoint(arguments))
