"""The two trees of a fix, and the functions in them that a scan is to find."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rapidfuzz.distance import Indel

from vuleval.core.hashing import opaque_id, uniform
from vuleval.core.scans import Scan
from vuleval.datasets.functions.labelling import Excerpt, changed_functions, functions_of
from vuleval.datasets.functions.slicing import is_cut
from vuleval.datasets.functions.summarising import slicing_engine
from vuleval.datasets.repositories import download
from vuleval.languages.c.comments import lost_comments, without_new_comments
from vuleval.languages.c.paths import language_of
from vuleval.store.tables import Row
from vuleval.system.git.downloads import Downloads
from vuleval.system.git.repository import MissingObjectError, Repository
from vuleval.system.git.transfers import Network
from vuleval.system.git.trees import GitTree, Trees
from vuleval.tasks.scan.options import AFTER, BEFORE, SIDES
from vuleval.tasks.scan.outlines import Span

# A function, with the path of its file.
Place = tuple[str, Span]
# A line with fewer tokens, such as `return -1;`, may stand anywhere.
_TELLING_TOKENS = 5


class Target(NamedTuple):
    """A function that the fix changes, as it stands in one of the trees, or a new one into which its code moved."""

    function_id: str
    path: str
    span: Span
    # The lines that differ from its other version, or that stand where that one has more.
    changes: Sequence[int]


@dataclass(frozen=True)
class Pair:
    """The first three mappings are by side. `changed` has the files that the other tree lacks, or has otherwise."""

    fix: Row
    trees: Mapping[str, GitTree]
    changed: Mapping[str, tuple[str, ...]]
    targets: Mapping[str, Sequence[Target]]
    # Where each function of the changed files stands after the fix. None if it is deleted.
    successors: Mapping[Place, Place | None]

    def former_places(self, side: str) -> dict[Place, Place]:
        return {new: old for old, new in self.successors.items() if new and side == AFTER}

    def followed(self, side: str, functions: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """The paths and names that these functions of the first tree have in one side, if the fix keeps them."""
        moves = {(path, span.name): new for (path, span), new in self.successors.items()}
        for function in functions:
            if function not in moves:
                yield function
            elif new := moves[function]:
                yield (new[0], new[1].name) if side == AFTER else function

    def scans(self, hinted: bool, trials: int, seed: int) -> Iterator[tuple[str, Scan]]:
        """With their sides, in an order that does not tell them."""
        for trial in range(trials):
            for side in sorted(SIDES, key=lambda side: uniform("side", seed, trial, self.trees[side].id)):
                tree = self.trees[side]
                yield side, Scan(opaque_id(tree.id, hinted, trial), tree, self.changed[side] if hinted else (), trial)


def tree_ids(fix: Row) -> dict[str, str]:
    """By side. They are the same on every machine."""
    return {side: opaque_id("scanned", fix["commit"], side) for side in SIDES}


def _differences(one: Excerpt, other: Excerpt) -> list[int]:
    numbers, steps = list(one.lines), Indel.editops(list(one.lines.values()), list(other.lines.values()))
    return sorted({numbers[min(step.src_pos, len(numbers) - 1)] for step in steps})


def download_pairs(network: Network, fixes: Sequence[Row]) -> None:
    """What `pair_of` reads, and every file of the trees, where a partial clone lacks them."""

    def get(downloads: Downloads) -> None:
        own = [fix for fix in fixes if fix["repo"] == downloads.repo]
        downloads.trees(fix["parent"] for fix in own)
        downloads.changes([(fix["parent"], fix["commit"]) for fix in own], partial(is_cut, include_tests=False))

    download(network, dict.fromkeys(fix["repo"] for fix in fixes), "source trees", get)


def _source_changes(repository: Repository, fix: Row) -> Iterator[tuple[str | None, bytes, str | None, bytes]]:
    """The old path and text, and the new. Tests and comments would tell a reader what was wrong, and stay out."""
    files, moved = [], Counter[str]()
    for change in sorted(repository.changes(fix["parent"], fix["commit"]), key=lambda change: change.old_path or ""):
        path = change.old_path or change.new_path or ""
        if not is_cut(path, include_tests=False):
            continue
        try:
            old, new = (repository.read(blob) if blob else b"" for blob in (change.old_blob, change.new_blob))
        except MissingObjectError:
            # `slice` has listed the file as skipped, so it holds no target.
            continue
        files.append((change, old, new))
        moved += lost_comments(old, new)
    for change, old, written in files:
        new = without_new_comments(old, written, moved)
        if (change.old_path, old) != (change.new_path, new):
            yield change.old_path, old, change.new_path, new


def _functions(file: int, path: str | None, data: bytes) -> list[Excerpt]:
    language = language_of(path or "")
    return functions_of(file, data, slicing_engine().summarise(data, language)) if language else []


def _successors(
    old: Sequence[Excerpt], new: Sequence[Excerpt], changed: Mapping[Excerpt, Excerpt | None]
) -> dict[Excerpt, Excerpt | None]:
    namesakes = defaultdict(list)
    for function in new:
        namesakes[function.name].append(function)

    def unchanged(one: Excerpt) -> Excerpt | None:
        return min(namesakes[one.name], key=lambda it: (it.file != one.file, it.ordinal != one.ordinal), default=None)

    return {one: changed[one] if one in changed else unchanged(one) for one in old}


def _heirs(flawed: Excerpt, fixed: Excerpt, added: Iterable[Excerpt]) -> Iterator[Excerpt]:
    """The new functions that take over code of the old one. An alarm that moves there with it has not gone."""

    def lines(function: Excerpt) -> Counter[str]:
        return Counter(line for line in function.lines.values() if line.count("\0") + 1 >= _TELLING_TOKENS)

    lost = lines(flawed) - lines(fixed)
    for function in added if lost else ():
        own = lines(function)
        if own and 2 * (own & lost).total() >= min(own.total(), lost.total()):
            yield function


def pair_of(trees: Trees, repository: Repository, fix: Row, wanted: Collection[str]) -> Pair:
    """`wanted` are the ids of its targets. One that the fix deletes is none, as no alarm could stay on it."""
    changes = list(_source_changes(repository, fix))
    old = [each for file, (path, data, _, _) in enumerate(changes) for each in _functions(file, path, data)]
    new = [each for file, (_, _, path, data) in enumerate(changes) for each in _functions(file, path, data)]
    targets: dict[str, list[Target]] = {BEFORE: [], AFTER: []}
    changed = changed_functions(old, new, {file: each[3] for file, each in enumerate(changes)})
    successors = _successors(old, new, changed)
    kept = set(successors.values())
    added = [function for function in new if function not in kept]
    places = {it: (changes[it.file][0] or "", Span.of(it)) for it in old}
    places |= {it: (changes[it.file][2] or "", Span.of(it)) for it in new}
    for flawed, fixed in changed.items():
        if fixed and (key := opaque_id(fix["commit"], places[flawed][0], flawed.definition.start_byte)) in wanted:
            targets[BEFORE].append(Target(key, *places[flawed], _differences(flawed, fixed)))
            for function in (fixed, *_heirs(flawed, fixed, added)):
                targets[AFTER].append(Target(key, *places[function], _differences(function, flawed)))
    gone = {path: None for path, _, _, _ in changes if path}
    made = {path: data for _, _, path, data in changes if path}
    sides = {
        side: GitTree(trees, fix["repo"], fix["parent"], patch, tree_ids(fix)[side])
        for side, patch in ((BEFORE, {}), (AFTER, gone | made))
    }
    moves = {places[one]: places[other] if other else None for one, other in successors.items()}
    return Pair(fix, sides, {BEFORE: tuple(sorted(gone)), AFTER: tuple(sorted(made))}, targets, moves)
