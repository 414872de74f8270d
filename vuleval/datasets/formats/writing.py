"""Streams an importer's records into a dataset's tables."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import opaque_id
from vuleval.core.records import FUNCTION
from vuleval.datasets.formats.records import FixFacts, FunctionRecord, Item, Noted, Rejected
from vuleval.datasets.repositories import is_synthetic
from vuleval.languages.c.tokens import tokens, tokens_hash
from vuleval.store import schemas
from vuleval.store.artifacts import Output
from vuleval.store.tables import Row, TableWriter

_TABLES = {
    "fixes": schemas.FIXES,
    "functions": schemas.IMPORTED_FUNCTIONS,
    "dependencies": schemas.FOUND_DEPENDENCIES,
    "origins": schemas.ORIGINS,
    "executables": schemas.EXECUTABLES,
    "addresses": schemas.ADDRESSES,
    "parts": schemas.SPLIT,
    "skipped": schemas.SKIPPED,
}
_COPIED = [name for name in schemas.IMPORTED_FUNCTIONS.names if name in FunctionRecord.__slots__]
_BATCH_ROWS = 256
_HASH = re.compile(r"[0-9a-f]{7,64}")
# Real call graphs favour vulnerable functions, which are longer, but by far less than this factor.
_MOST_LOPSIDED = 4


def _text_hash(record: FunctionRecord) -> str:
    """By C's tokens, except where those would lose code, and so make a function a copy of its own fix."""
    if record.language not in (None, "c", "c++"):
        return tokens_hash([line.rstrip() for line in record.code.splitlines() if line.strip()])
    found = tokens(record.code)
    # Some datasets put each function on one line, where a `//` would swallow the rest.
    if "//" in record.code and "\n" not in record.code.strip() and found[-1:] != ["}"]:
        found = record.code.split()
    return tokens_hash(found)


def _merged(old: FixFacts, new: FixFacts) -> FixFacts:
    """Rows of one commit may each give another of its CVEs, or name another fork."""
    if old == new:
        return old
    lists: dict[str, Any] = {}
    for name in ("cves", "cwes"):
        given = [values for facts in (old, new) if (values := getattr(facts, name)) is not None]
        lists[name] = sorted(set().union(*given)) if given else None
    repo = min(filter(None, (old.repo, new.repo)), default=None)
    return replace(old, repo=repo, parent=old.parent or new.parent, date=old.date or new.date, **lists)


def _commit_id(commit: str, fix: FixFacts) -> str:
    """A hash is one commit in every fork. `master` or `v1.0` is another in each project, and on each date."""
    if _HASH.fullmatch(commit):
        return opaque_id(commit)
    return opaque_id("revision", commit, fix.repo or "", fix.date.isoformat() if fix.date else "")


def _linked(counts: Counter[str]) -> dict[str, int]:
    """How many functions of each class have their dependencies given.

    An empty list counts, unless one class has next to nothing else: then it stands for "nobody looked".
    """
    sizes = {"vulnerable": counts["vulnerable"], "safe": counts["functions"] - counts["vulnerable"]}
    low, high = sorted(counts[f"filled_{name}"] / max(size, 1) for name, size in sizes.items())
    counted = "filled" if all(sizes.values()) and low * _MOST_LOPSIDED < high else "linked"
    return {f"linked_{name}": counts[f"{counted}_{name}"] for name in sizes}


class _Import:
    """Holds ids and the facts of fixes, and no code."""

    def __init__(self, name: str, writers: dict[str, TableWriter]) -> None:
        self._name, self._writers = name, writers
        self._pending: dict[str, list[Row]] = defaultdict(list)
        self._seen: Counter[str] = Counter()
        self._executables: set[str] = set()
        self._projects: dict[str, str] = {}
        self.fixes: dict[str, FixFacts] = {}
        self.counts: Counter[str] = Counter()
        self.parts: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.warnings: set[str] = set()
        # The first row that was left out of each class. None stands for a row whose class is unknown.
        self.lost: dict[int | None, str] = {}
        self.pairs: Counter[str] = Counter()
        self.views: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)

    def _write(self, table: str, row: Row) -> None:
        self._pending[table].append(row)
        if len(self._pending[table]) >= _BATCH_ROWS:
            self._writers[table].add_rows(self._pending.pop(table))

    def finish(self) -> None:
        for fix_id in sorted(self.fixes):
            self._write("fixes", {"fix_id": fix_id, **asdict(self.fixes[fix_id])})
        for table, rows in self._pending.items():
            self._writers[table].add_rows(rows)

    def reject(self, row: Rejected) -> None:
        self.skipped[row.reason] += 1
        told = f"{row.place}: {row.reason}" + (f" ({row.detail})" if row.detail else "")
        self.examples.setdefault(row.reason, told)
        if row.label is not None or row.reason in ("no label", "unreadable label"):
            self.lost.setdefault(row.label, told)
        self._write("skipped", {"stage": "import", "item": row.place, "reason": row.reason, "detail": row.detail})

    def check_classes(self) -> None:
        """With one class alone, a method that always gives that answer is perfect."""
        for label, kind in enumerate(("safe", "vulnerable")):
            held = self.counts["vulnerable"] if label else self.counts["functions"] - self.counts["vulnerable"]
            if self.counts["functions"] and not held and (told := self.lost.get(label) or self.lost.get(None)):
                hint = " If an empty label means safe, name the other with --vulnerable." * told.endswith("no label")
                raise VulevalError(
                    f"{told}. Without such rows, no function would be {kind}, so nothing was imported. Mend them.{hint}"
                )

    def _function_id(self, record: FunctionRecord, text_hash: str) -> str:
        own = ("key", record.key) if record.key is not None else ("text", record.fix.commit or "", text_hash)
        first = record.function_id or opaque_id(self._name, *own)
        self._seen[first] += 1
        if self._seen[first] == 1:
            return first
        # Published files do repeat rows, and a known number counts each.
        if record.key is not None:
            self.notes["rows that repeat an earlier row's id, and are kept"] += 1
        return opaque_id(first, self._seen[first])

    def _fix_id(self, record: FunctionRecord, unit: str) -> str | None:
        """Without a commit, nothing shows that two functions belong together unless they are a pair."""
        fix = record.fix
        if not (record.fix_id or fix.commit or fix.repo or fix.date or fix.cves or fix.cwes):
            return None
        # `FFmpeg` and `ffmpeg` must not land on two sides of a split by project.
        first = fix.repo and self._projects.setdefault(unicodedata.normalize("NFKC", fix.repo).casefold(), fix.repo)
        if first != fix.repo:
            self.notes["rows that spell an earlier row's project in other letters, and count as that one"] += 1
            fix = replace(fix, repo=first)
        fix_id = record.fix_id or (_commit_id(fix.commit, fix) if fix.commit else opaque_id("fix", unit))
        self.fixes[fix_id] = _merged(self.fixes.get(fix_id, fix), fix)
        return fix_id

    def add(self, record: FunctionRecord) -> None:
        text_hash = _text_hash(record)
        function_id = self._function_id(record, text_hash)
        pair_id = record.pair_id or (record.pair and opaque_id(self._name, "pair", record.pair))
        fix_id = self._fix_id(record, pair_id or function_id)
        row = {name: getattr(record, name) for name in _COPIED}
        row |= {"function_id": function_id, "fix_id": fix_id, "pair_id": pair_id, "text_hash": text_hash}
        self._write("functions", row | {"types": record.types if record.label else []})
        origin = {"key": record.key, "place": record.place, "has_dependencies": record.dependencies is not None}
        self._write("origins", {"function_id": function_id, **origin})
        if executable := record.executable:
            sha256 = hashlib.sha256(executable.content).hexdigest()
            if sha256 not in self._executables:
                self._executables.add(sha256)
                self._write("executables", {"sha256": sha256, "content": executable.content})
            self._write("addresses", {"function_id": function_id, "sha256": sha256, **asdict(executable)})
        if record.part:
            self._write("parts", {"function_id": function_id, "part": record.part})
            self.parts[record.part] += 1
        for number, dependency in enumerate(record.dependencies or ()):
            own = dependency.dependency_id if function_id == record.function_id else None
            ids = {"function_id": function_id, "dependency_id": own or opaque_id(function_id, number)}
            self._write("dependencies", asdict(dependency) | ids)
            self.counts.update(dependencies=1, related=int(dependency.related))
        self.pairs.update([pair_id] if pair_id else ())
        self.counts.update(functions=1, vulnerable=record.label, dated=int(record.fix.date is not None))
        if record.view:
            self.views[record.view, record.scope or FUNCTION][record.label] += 1
        kind = "vulnerable" if record.label else "safe"
        self.counts[f"linked_{kind}"] += record.dependencies is not None
        self.counts[f"filled_{kind}"] += bool(record.dependencies)


def write_import(output: Output, name: str, items: Iterable[Item], languages: Collection[str]) -> dict[str, Any]:
    """Returns the import's totals. `languages` are those to keep beside C and C++, or `all`."""
    with ExitStack() as stack:
        made = _Import(name, {table: stack.enter_context(output.writer(table, s)) for table, s in _TABLES.items()})
        for item in items:
            if isinstance(item, Noted):
                made.notes[item.what] += 1
                made.warnings.update([item.what] * item.warns)
            elif isinstance(item, Rejected):
                made.reject(item)
            elif item.language in (None, "c", "c++", *languages) or "all" in languages:
                made.add(item)
            else:
                made.reject(Rejected(item.place, "in another language", f"--language {item.language} keeps it"))
        made.check_classes()
        made.finish()
    output.write("unresolved", schemas.UNRESOLVED, [])
    fixes = made.fixes.values()
    repos = {fix.repo for fix in fixes if fix.repo}
    counted = ("functions", "vulnerable", "dependencies", "related", "dated")
    return {
        **{what: made.counts[what] for what in counted},
        **_linked(made.counts),
        "fixes": sum(fix.commit is not None for fix in fixes),
        "repositories": len(repos),
        "cves": len({cve for fix in fixes for cve in fix.cves or ()}),
        "cwes": len({cwe for fix in fixes for cwe in fix.cwes or ()}),
        "pairs": sum(halves > 1 for halves in made.pairs.values()),
        "unresolved": 0,
        "parts": dict(made.parts),
        "views": [
            {"view": view, "scope": scope, "samples": labels.total(), "vulnerable": labels[1]}
            for (view, scope), labels in sorted(made.views.items())
        ],
        "synthetic": any(map(is_synthetic, repos)),
        "skipped": dict(made.skipped.most_common()),
        "examples": made.examples,
        "notes": dict(made.notes.most_common()),
        "warnings": [f"{made.notes[what]:,} {what}" for what in sorted(made.warnings)],
    }
