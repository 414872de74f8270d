"""Retrieval queries, and training on them so that no function is ranked by a model that saw its fix.

A query is a vulnerable function that has a related dependency.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pyarrow.parquet import read_schema

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Retriever
from vuleval.core.progress import counted
from vuleval.core.records import LabelledQuery
from vuleval.datasets.splits.sampling import limited
from vuleval.methods.binding import Method
from vuleval.store.artifacts import Artifact, Key
from vuleval.store.tables import Row, read_rows
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.samples import read_candidates, read_samples

VERSION = 1
FOLDS = 5


def queries_among(functions: Iterable[Row], dependencies: Artifact, limit: int | None = None) -> list[Row]:
    """Rows of a run's `queries` table, by id. `functions` have `function_id`, `fix_id` and `label`."""
    vulnerable = {row["function_id"]: row["fix_id"] for row in functions if row["label"]}
    owned = defaultdict(list)
    columns = ["function_id", "dependency_id", "related"]
    for row in read_rows(dependencies.path("dependencies"), columns, ("function_id", vulnerable)):
        owned[row["function_id"]].append(row)
    related = {key: sorted(row["dependency_id"] for row in rows if row["related"]) for key, rows in owned.items()}
    return [
        {"function_id": key, "fix_id": vulnerable[key], "candidates": len(owned[key]), "related": related[key]}
        for key in limited({key: 1 for key, found in related.items() if found}, limit)
    ]


def labelled(
    queries: Collection[Row], functions: Artifact, dependencies: Artifact, origin: bool
) -> list[LabelledQuery]:
    """The queries with their code and their answers, by id. Only training queries may reach a retriever so."""
    related = {query["function_id"]: frozenset(query["related"]) for query in queries}
    fixes = {query["function_id"]: query["fix_id"] or "" for query in queries}
    candidates = dict(read_candidates(dependencies, "function_id", related))
    rows = read_rows(
        functions.path("functions"), ["function_id", "start_line", "changed_lines"], ("function_id", related)
    )
    changed = {
        row["function_id"]: tuple(line - (row["start_line"] or 1) + 1 for line in row["changed_lines"] or ())
        for row in rows
    }
    return [
        LabelledQuery(target, tuple(candidates[key]), related[key], changed[key], fixes[key])
        for key, target in read_samples(functions, related, origin).items()
    ]


def _groups(inputs: Inputs) -> dict[str, str]:
    """Each function's group. Fixes that share a CVE are one, and an import without fixes goes by its pairs."""
    from vuleval.datasets.splits.parts import groups_of

    fixes = read_rows(inputs.fixes.path("fixes"), ["fix_id", "cves"])
    joined = groups_of((fix["fix_id"], name) for fix in fixes for name in (fix["fix_id"], *(fix["cves"] or ())))
    path = inputs.functions.path("functions")
    columns = [name for name in ("fix_id", "pair_id", "function_id") if name in read_schema(path).names]
    units = {row["function_id"]: next(filter(None, map(row.get, columns))) for row in read_rows(path, columns)}
    return {key: joined.get(unit, unit) for key, unit in units.items()}


@dataclass(frozen=True)
class CrossFit:
    """`limit` is the most training queries to learn from."""

    method: Method
    inputs: Inputs
    limit: int | None = None

    @property
    def digests(self) -> dict[str, str]:
        """What a ranking depends on besides the functions and their dependencies."""
        return {
            "split": self.inputs.split.digest("split"),
            "fixes": self.inputs.fixes.digest("fixes"),
            "training": digest([VERSION, FOLDS, self.limit]),
        }

    @cached_property
    def _folds(self) -> dict[str, int]:
        """For each function whose group has any function in the training part, whatever the labels.

        Under the paper protocol that includes test functions, as its random split cuts through fixes.
        """
        groups = _groups(self.inputs)
        rows = read_rows(self.inputs.split.path("split"), ["function_id"], ("part", ["train"]))
        trained = sorted({groups[row["function_id"]] for row in rows}, key=lambda group: opaque_id("fold", group))
        folds = {group: place % FOLDS for place, group in enumerate(trained)}
        return {key: folds[group] for key, group in groups.items() if group in folds}

    def _model_key(self, ids: Collection[str]) -> Key:
        setup, inputs = self.method.setup, dict(self.inputs.digests, split=digest(sorted(ids)))
        params = {"seed": setup.seed, "protocol": setup.protocol}
        return Key("train retriever", VERSION, inputs, params, {"retriever": self.method.identity})

    def retrievers(self, ids: Collection[str]) -> Iterator[tuple[Retriever, list[str]]]:
        """Each trained model in turn, with the functions that it may rank."""
        study, dependencies, card = self.inputs.study, self.inputs.dependencies, self.method.card
        assert dependencies is not None
        rows = queries_among(self.inputs.part("train"), dependencies, self.limit)
        queries = labelled(rows, self.inputs.functions, dependencies, card.origin)
        # Fold -1 is the functions that no training query gives away.
        members = defaultdict(list)
        for key in sorted(ids):
            members[self._folds.get(key, -1)].append(key)
        for fold in sorted(members):
            train = [query for query in queries if self._folds[query.target.id] != fold]
            if not train:
                raise VulevalError(
                    f"{card.name} cannot learn: too few fixes in the training part have a vulnerable function with "
                    f"a related dependency. {study.more_data}, raise --train-limit, or try another --split."
                )
            folder = self.inputs.model_folder(self._model_key([query.target.id for query in train]))
            retriever = self.method.trainable_retriever(folder)
            which = f", without fold {fold + 1} of {FOLDS}" if fold >= 0 else ""
            study.progress.note(f"{card.name}: training on {counted(len(train), 'query', 'queries')}{which}")
            retriever.fit(train)
            yield retriever, members[fold]
