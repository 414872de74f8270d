"""Trains a retriever so that no function is ranked by a model that saw its fix."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Retriever
from vuleval.core.progress import counted
from vuleval.methods.binding import Method
from vuleval.store.keys import Key
from vuleval.store.tables import read_rows
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.retrieval.queries import labelled, queries_among

VERSION = 1
FOLDS = 5


def _groups(inputs: Inputs) -> dict[str, str]:
    """Each function's group. Fixes that share a CVE are one, and an import without fixes goes by its pairs."""
    import pyarrow.parquet as pq

    from vuleval.datasets.splits.parts import groups_of

    fixes = read_rows(inputs.fixes.path("fixes"), ["fix_id", "cves"])
    joined = groups_of((fix["fix_id"], name) for fix in fixes for name in (fix["fix_id"], *(fix["cves"] or ())))
    path = inputs.functions.path("functions")
    columns = [name for name in ("fix_id", "pair_id", "function_id") if name in pq.read_schema(path).names]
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
        functions, dependencies, card = self.inputs.functions, self.inputs.dependencies, self.method.card
        assert dependencies is not None
        rows = queries_among(self.inputs.part("train"), dependencies, self.limit)
        queries = labelled(rows, functions, dependencies, card.origin)
        # Fold -1 is the functions that no training query gives away.
        members = defaultdict(list)
        for key in sorted(ids):
            members[self._folds.get(key, -1)].append(key)
        for fold in sorted(members):
            train = [query for query in queries if self._folds[query.target.id] != fold]
            if not train:
                raise VulevalError(
                    f"{card.name} cannot learn: too few fixes in the training part have a vulnerable function with "
                    f"a related dependency. {self.inputs.study.more_data}, raise --train-limit, or try another --split."
                )
            folder = self._model_key([query.target.id for query in train]).digest[:24]
            retriever = self.method.trainable_retriever(self.inputs.study.dataset.cache_dir / "models" / folder)
            which = f", without fold {fold + 1} of {FOLDS}" if fold >= 0 else ""
            self.inputs.study.progress.note(
                f"{card.name}: training on {counted(len(train), 'query', 'queries')}{which}"
            )
            retriever.fit(train)
            yield retriever, members[fold]
