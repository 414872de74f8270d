"""VulBench: seven views of five subsets, with the texts and the counts that its authors' loader gives.

Functions (vulnerable): ctf_ida 769 (124), ctf_reversed 704 (124), magma_src 218 (103), magma_bin 214 (100), big-vul
108 (38), devign 70 (56), d2a 69 (20). Whole programs: 108 (108) in each CTF view, 66 (33) in magma_src and 58 (29)
in magma_bin. 33 vulnerable samples have no known type.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.core.records import FUNCTION, PROGRAM, Executable
from vuleval.core.resources import user_cache_dir
from vuleval.datasets.formats.records import FunctionRecord, Hints, Importer, Item, Noted, Rejected
from vuleval.datasets.formats.table import language_for
from vuleval.store.atomic import atomic_folder
from vuleval.system.files.archives import Member
from vuleval.system.files.decoding import decode
from vuleval.system.git.clones import ensure_clone, update_clone
from vuleval.system.git.repository import Repository

REPOSITORY = "https://github.com/Hustcw/VulBench"
COMMIT = "85270f53a810829fba1800a9219fe228ab112bfb"

UNTYPED = "vulnerable samples without a type, which --task type leaves out"
NO_FUNCTIONS = "CTF challenges without function folders, whose raw program is its globals alone"
SAME_PAIR = "pairs with the same text before and after the fix"
BOTH_LABELS = "texts under both labels in {view}"
REPEATED = "samples that repeat an earlier text in {view}"
EXAMPLES = "samples that the authors' prompts show as examples, and ours do not"
WITH_EXECUTABLE = "CTF challenges with their executable"
EMPTY = "decompiled file is empty"
ABSENT = "decompiled file is absent"
UNDIVIDED = "bug is cut into functions in its other form only"

_AUTHORS_EXAMPLES = ("big-vul/Big-Vul_181056_before", "ctf_ida/axb_2019_heap/banner", "devign/Devign_18951")
# A MAGMA view's folder of functions, the stem of its two whole files, and its context file.
_MAGMA_FORMS = {
    "magma_src": ("functions", "src", "context.c"),
    "magma_bin": ("bin_functions", "decompile", "context_decompile.c"),
}
_WANTED = re.compile(r"((?:.*?/)??)((?:ctf|magma|big-vul|devign|d2a)/.+/[^/]+\.(?:c|json)|ctf-raw-binary/.+)")
_META = "meta_data.json"
_REMEDY = "Get a whole copy of VulBench."

_Fact = TypeVar("_Fact")


@dataclass
class _Folder:
    """`path` counts from the benchmark's `data` folder, and `place` is for messages."""

    path: str
    place: str
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def inside(self, name: str) -> list["_Folder"]:
        """The folders in the subfolder `name`, by their names."""
        found: dict[str, _Folder] = {}
        for path, data in self.files.items():
            head, *rest = path.split("/", 2)
            if head == name and len(rest) == 2:
                own = f"{name}/{rest[0]}"
                found.setdefault(own, _Folder(f"{self.path}/{own}", f"{self.place}/{own}")).files[rest[1]] = data
        return [found[own] for own in sorted(found)]

    def text(self, name: str) -> str:
        """A checkout on Windows gives the same text as any other."""
        if name not in self.files:
            raise VulevalError(f"{self.place}/{name} is missing. {_REMEDY}")
        return decode(self.files[name]).removeprefix("\ufeff").replace("\r\n", "\n")

    @cached_property
    def _facts(self) -> dict[str, Any]:
        try:
            facts = json.loads(self.text(_META))
        except ValueError as error:
            raise VulevalError(f"{self.place}/{_META} is not JSON ({error}). {_REMEDY}") from None
        return facts if isinstance(facts, dict) else {}

    def _bad(self, name: str, what: str) -> VulevalError:
        return VulevalError(f"{self.place}/{_META}: '{name}' is not {what}. {_REMEDY}")

    def fact(self, name: str, kind: type[_Fact], default: _Fact | None = None) -> _Fact:
        value = self._facts.get(name, default)
        if not isinstance(value, kind):
            raise self._bad(name, f"a {kind.__name__}")
        return value

    def types(self) -> list[str]:
        """In the authors' order, which decides the class that a miss counts against."""
        types = self.fact("vulnerability_type", list)
        if not all(isinstance(name, str) for name in types):
            raise self._bad("vulnerability_type", "a list of names")
        return [name.strip() for name in types]

    def addresses(self) -> tuple[int, int]:
        """Of the function's first and last byte."""
        try:
            first, last = (int(text, 16) for text in self.fact("address_range", list))
        except (TypeError, ValueError):
            raise self._bad("address_range", "two hexadecimal addresses") from None
        return first, last


def _read_tree(members: Sequence[Member]) -> _Folder:
    """The `data` folder, at whatever depth it lies. All of it is a few megabytes."""
    top: _Folder | None = None
    for member in members:
        if found := _WANTED.fullmatch(member.name):
            place = member.place.removesuffix(found[2]).rstrip("/")
            top = top or _Folder("", place)
            if place != top.place:
                raise VulevalError(f"both {top.place} and {place} hold VulBench's data. Name one of them.")
            with member.open() as stream:
                top.files[found[2]] = stream.read()
    return top or _Folder("", "")


def fetch(repository: str = REPOSITORY, commit: str = COMMIT) -> Path:
    """A folder in the user's cache with the commit's data, whatever the branches hold by now."""
    folder = user_cache_dir() / "vulbench" / commit
    if folder.is_dir():
        return folder
    clone = ensure_clone(repository, offline=False)
    with Repository(clone) as git:
        at_hand = git.commit(commit) is not None
    if not at_hand:
        update_clone(repository, [commit])
    with Repository(clone) as git, atomic_folder(folder) as unfinished:
        if git.commit(commit) is None:
            raise VulevalError(f"{repository} has no commit {commit}. Name a copy: vuleval import vulbench PATH")
        for path, blob in git.files(commit).items():
            # Git stores names that it would refuse to check out.
            if path.startswith("data/") and _WANTED.fullmatch(path) and ".." not in path.split("/"):
                (unfinished / path).parent.mkdir(parents=True, exist_ok=True)
                (unfinished / path).write_bytes(git.read(blob))
    return folder


def _sample(bug: _Folder, view: str, scope: str, item: str, code: str, label: bool) -> FunctionRecord:
    """It has no name and no path, as those of the benchmark's files give the label away."""
    return FunctionRecord(
        bug.place,
        code,
        int(label),
        key="/".join(filter(None, (view, bug.name, item))),
        language=language_for(None, None, code) or "c",
        types=bug.types(),
        view=view,
        scope=scope,
        root_cause=bug.fact("root_cause", str, "").strip() or None if label else None,
        # Splits and intervals then keep together all that was cut from one challenge or bug.
        fix_id=opaque_id("vulbench", re.sub(r"_(?:before|after)$", "", bug.path)),
    )


def _paired(named: Iterable[tuple[str, FunctionRecord]]) -> Iterator[Item]:
    """Two samples with one name and different labels are a pair."""
    versions = defaultdict(list)
    for name, sample in named:
        versions[name].append(sample)
    for name, samples in versions.items():
        is_pair = sorted(sample.label for sample in samples) == [0, 1]
        if is_pair and samples[0].scope == FUNCTION and samples[0].code == samples[1].code:
            yield Noted(SAME_PAIR)
        for sample in samples:
            yield replace(sample, pair=f"{sample.view}/{sample.scope}/{name}") if is_pair else sample


def _ctf(challenge: _Folder, program: bytes | None) -> Iterator[Item]:
    if program:
        yield Noted(WITH_EXECUTABLE)
    if not challenge.inside("functions"):
        yield Noted(NO_FUNCTIONS)
    raw = challenge.fact("global_variables_ida", str) + "\n"
    whole = raw
    for function in challenge.inside("functions"):
        code = function.text("decompile.c")
        whole += code + "\n"
        sample = _sample(challenge, "ctf_ida", FUNCTION, function.name, raw + code, function.fact("vulnerable", bool))
        yield replace(sample, executable=Executable(program, *function.addresses())) if program else sample
    sample = _sample(challenge, "ctf_ida", PROGRAM, "(all)", whole, True)
    yield replace(sample, executable=Executable(program)) if program else sample

    by_hand = challenge.fact("global_variables_manual", str) + "\n"
    for function in challenge.inside("reversed_functions"):
        code = by_hand + function.text("decompile.c")
        yield _sample(challenge, "ctf_reversed", FUNCTION, function.name, code, function.fact("vulnerable", bool))
    yield _sample(challenge, "ctf_reversed", PROGRAM, "(all)", challenge.text("full_context.c"), True)


def _magma(bug: _Folder, view: str) -> Iterator[Item]:
    folder, stem, context_file = _MAGMA_FORMS[view]
    divided = any(bug.inside(name) for name, _, _ in _MAGMA_FORMS.values())
    functions = []
    for entry in bug.inside(folder):
        sample = _sample(bug, view, FUNCTION, entry.name, entry.text("code.c"), entry.fact("vulnerable", bool))
        # An entry is named for its function and a digit. Each function is there before and after the fix.
        functions.append((f"{bug.name}/{entry.name[:-1]}", sample))
    yield from _paired(functions)
    context = bug.text(context_file) if context_file in bug.files else ""
    alone, with_context = [], []
    for version in ("vulnerable", "fixed"):
        file, label = f"{stem}_{version}.c", version == "vulnerable"
        code = bug.text(file) if file in bug.files or view == "magma_src" else None
        if not code and view == "magma_bin":
            yield Rejected(f"{bug.place}/{file}", ABSENT if code is None else EMPTY)
            continue
        if not divided:
            alone.append(_sample(bug, view, FUNCTION, version, code or "", label))
        elif not bug.inside(folder):
            yield Rejected(f"{bug.place}/{file}", UNDIVIDED)
        if context or divided:
            with_context.append(_sample(bug, view, PROGRAM, f"{version} (all)", f"{context}\n{code}", label))
    for samples in (alone, with_context):
        yield from _paired((bug.name, sample) for sample in samples)


def _items(top: _Folder) -> Iterator[Item]:
    for challenge in top.inside("ctf"):
        # A challenge that comes with a library has a folder, which holds the program under the same name.
        names = [f"ctf-raw-binary/{challenge.name}", f"ctf-raw-binary/{challenge.name}/{challenge.name}"]
        yield from _ctf(challenge, next((top.files[name] for name in names if name in top.files), None))
    for bug in top.inside("magma"):
        for view in _MAGMA_FORMS:
            yield from _magma(bug, view)
    # The subsets that the authors drew from other datasets and labelled again.
    for view in ("big-vul", "devign", "d2a"):
        samples = [
            _sample(bug, view, FUNCTION, "", bug.text("src.c"), bug.fact("vulnerable", bool))
            for bug in top.inside(view)
        ]
        yield from _paired((sample.fix_id or "", sample) for sample in samples)


def _quirks(samples: Sequence[FunctionRecord]) -> Iterator[Noted]:
    labels: dict[tuple[str | None, str], set[int]] = {}
    for sample in samples:
        if sample.label and not sample.types:
            yield Noted(UNTYPED)
        if sample.key in _AUTHORS_EXAMPLES:
            yield Noted(EXAMPLES)
        if seen := labels.setdefault((sample.view, sample.code), set()):
            yield Noted(REPEATED.format(view=sample.view))
        if seen == {1 - sample.label}:
            yield Noted(BOTH_LABELS.format(view=sample.view))
        seen.add(sample.label)


def _read(members: Sequence[Member], _hints: Hints) -> Iterator[Item]:
    items = list(_items(_read_tree(members)))
    samples = [item for item in items if isinstance(item, FunctionRecord)]
    yield from (item for item in items if not isinstance(item, FunctionRecord))
    yield from _quirks([sample for sample in samples if sample.scope == FUNCTION])
    # The order of the files would tell a pair's two versions apart.
    yield from sorted(samples, key=lambda sample: (sample.view, sample.scope, opaque_id("order", sample.key or "")))


VULBENCH = Importer(
    _read,
    "The labels, types and root causes are VulBench's, annotated by Gao and others.",
    split="none",
    protocol="paper",
    fetch=fetch,
)
