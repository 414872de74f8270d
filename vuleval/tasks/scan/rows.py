"""Grades each scan, and stores the run's tables."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vuleval.core.records import Outcome
from vuleval.core.scans import Scan
from vuleval.store.schemas import DATE, FLAG, FLOAT, INT, INTS, TEXT, TEXTS, table
from vuleval.store.tables import Row, TableWriter
from vuleval.tasks.scan.asking import Answer
from vuleval.tasks.scan.outlines import number_of
from vuleval.tasks.scan.pairs import Pair
from vuleval.tasks.scan.projects import Project
from vuleval.tasks.scan.walking import MATCHES, Mask, Sieve, Walk, matched, walk

OK = "ok"
FINDINGS = table(
    fix_id=TEXT, side=TEXT, path=TEXT, line=INT, score=FLOAT, cwe=TEXT, message=TEXT, function=TEXT, rank=INT,
    match=TEXT, trial=INT, lines_read=INT, rule=TEXT, level=TEXT, trace_paths=TEXTS, trace_lines=INTS,
)  # fmt: skip
FIXES = table(fix_id=TEXT, repo=TEXT, commit=TEXT, date=DATE, cves=TEXTS, cwes=TEXTS, sole_change=FLAG)
# `read_to_line` and `read_to_near` are the lines read before the first match that is at least so close.
SCANS = table(
    fix_id=TEXT, side=TEXT, trial=INT, tree_id=TEXT, status=TEXT, detail=TEXT, answered=FLAG, findings=INT,
    misplaced=INT, lines=INT, naming_cve=TEXTS, read_to_line=INT, read_to_near=INT,
    prompt_tokens=INT, output_tokens=INT, cost=FLOAT,
)  # fmt: skip
# `rank`, `line` and `lines_read` are those of the first finding in the target.
TARGETS = table(
    fix_id=TEXT, side=TEXT, trial=INT, function_id=TEXT, tier=TEXT, path=TEXT, name=TEXT, start_line=INT, end_line=INT,
    rank=INT, line=INT, lines_read=INT,
)  # fmt: skip
# What a method learned from, so that its model can be had again when the dataset has changed.
TRAINING = table(function_id=TEXT, part=TEXT, label=INT)


def _first(done: Walk, among: Mask) -> Row:
    if not among.any():
        return dict.fromkeys(("rank", "line", "lines_read"))
    at = int(among.argmax())
    return {"rank": at + 1, "line": done.findings["line"][at].as_py(), "lines_read": int(done.lines_read[at])}


def _misplaced(found: pa.Table, scan: Scan) -> Mask:
    """Findings with no line, or with a path that the tree lacks."""
    outside = [number_of(path) for path in set(found["path"].unique().to_pylist()) - scan.tree.versions().keys()]
    return np.isin(found["file"].to_numpy(), outside) | found["line"].is_null().to_numpy()


class Grader:
    def __init__(self, findings: TableWriter, sieve: Sieve, seed: int) -> None:
        self._findings, self._sieve, self._seed = findings, sieve, seed
        self.scans: list[Row] = []
        self.targets: list[Row] = []

    def _store(self, done: Walk, kinds: NDArray[np.int64], shared: Row) -> None:
        size, counted = len(done.findings), len(done.lines_read)

        def padded(values: pa.Array) -> pa.Array:
            return pa.concat_arrays([values, pa.nulls(size - counted, values.type)])

        more = {name: pa.repeat(value, size) for name, value in shared.items()} | {
            "rank": padded(pa.array(np.arange(1, counted + 1))),
            "match": padded(pa.array(MATCHES).take(pa.array(kinds, mask=kinds < 0))),
            "lines_read": padded(pa.array(done.lines_read)),
        }
        columns = {name: more[name] if name in more else done.findings[name] for name in FINDINGS.names}
        for batch in pa.table(columns).to_batches():
            self._findings.add_batch(batch)

    def add(self, project: Project, pair: Pair, side: str, scan: Scan, answer: Answer, outcome: Outcome | None) -> None:
        """`outcome` is the method's own for the whole tree, if it has one."""
        fix_id, facts, targets = pair.fix["fix_id"], project.facts[scan.tree.id], pair.targets[side]
        shared, fault = {"fix_id": fix_id, "side": side, "trial": scan.trial}, answer.failure or answer.unjudged
        row = shared | facts | (asdict(outcome.reply) if outcome and outcome.reply else {})
        row |= {"status": str(fault.kind) if fault else OK, "detail": fault and fault.detail}
        row |= {"answered": not answer.failure, "lines": facts["hinted_lines" if scan.files else "lines"]}
        firsts: list[Row] = [{}] * len(targets)
        row |= {"findings": 0, "misplaced": 0}
        if len(answer.findings):
            counted = self._sieve.kept(answer.findings, scan.files)
            done = walk(answer.findings, counted, number_of(self._seed, fix_id), pair.former_places(side))
            neighbours = pair.followed(side, project.neighbours.get(fix_id, ()))
            misplaced = _misplaced(done.findings, scan)
            matches, inside = matched(done, targets, neighbours, misplaced)
            self._store(done, matches, shared)
            firsts = [_first(done, each) for each in inside]
            row |= {"findings": len(done.lines_read), "misplaced": int(misplaced.sum())}
            row["read_to_line"], row["read_to_near"] = (
                _first(done, it)["lines_read"] for it in (matches == 0, matches >= 0)
            )
        self.scans.append(row)
        for (key, path, span, _), first in zip(targets, firsts, strict=True):
            place = {"path": path, "name": span.name, "start_line": span.first, "end_line": span.last}
            self.targets.append(shared | {"function_id": key, "tier": pair.fix["targets"][key]} | place | first)
