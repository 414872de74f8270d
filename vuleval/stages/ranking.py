"""Ranks functions' dependencies with a retriever. Runs that need the same ranking share it."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Retriever
from vuleval.core.records import Candidate, Failure, FailureKind, Sample
from vuleval.stages.methods import Method
from vuleval.stages.runner import Study
from vuleval.stages.samples import read_candidates, read_samples
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output, create_artifact, open_artifact
from vuleval.store.keys import Key
from vuleval.store.tables import Row

VERSION = 1
_ROWS_PER_WRITE = 10_000


def rank(retriever: Retriever, target: Sample, candidates: Sequence[Candidate], seed: int) -> list[Row] | Failure:
    """Best first. A seeded hash breaks ties, so that a method earns nothing from the order it was given."""
    scores = retriever.score(target, candidates)
    if isinstance(scores, Failure):
        return scores
    if len(scores) != len(candidates) or not all(map(math.isfinite, scores)):
        return Failure(target.id, FailureKind.UNREADABLE, "the retriever did not give each candidate a finite score")
    ranked = sorted(zip(scores, candidates, strict=True), key=lambda pair: (-pair[0], opaque_id(seed, pair[1].id)))
    return [
        {"function_id": target.id, "dependency_id": candidate.id, "rank": place, "score": float(score)}
        for place, (score, candidate) in enumerate(ranked, 1)
    ]


def _build(
    study: Study, method: Method, functions: Artifact, dependencies: Artifact, ids: Collection[str], output: Output
) -> dict[str, Any]:
    retriever, targets = method.build(), read_samples(functions, ids, method.card.origin)
    failures, rows = {}, []
    with (
        study.progress.task(f"ranking by {method.card.name}", len(ids)) as advance,
        output.writer("rankings", schemas.RANKINGS) as writer,
    ):
        for function_id, candidates in read_candidates(dependencies, "function_id", ids):
            ranking = rank(retriever, targets.pop(function_id), candidates, method.setup.seed)
            if isinstance(ranking, Failure):
                failures[function_id] = [ranking.kind, ranking.detail]
            else:
                rows += ranking
            if len(rows) >= _ROWS_PER_WRITE:
                writer.add_rows(rows)
                rows = []
            advance(1)
        writer.add_rows(rows)
    return {"failures": failures}


def failures_of(rankings: Artifact) -> dict[str, Failure]:
    return {
        key: Failure(key, FailureKind(kind), detail) for key, (kind, detail) in rankings.summary["failures"].items()
    }


def rankings_for(
    study: Study, method: Method, functions: Artifact, dependencies: Artifact, ids: Collection[str]
) -> Artifact:
    """Every dependency of each function, ranked. A function that has none has no rows."""
    inputs = {
        "functions": functions.digest("functions"),
        "dependencies": dependencies.digest("dependencies"),
        "ids": digest(sorted(ids)),
    }
    params = {"seed": method.setup.seed, "protocol": method.setup.protocol}
    key = Key("rank", VERSION, inputs, params, {"retriever": method.identity})
    folder = study.dataset.cache_dir / "rank" / key.digest[:24]
    with study.locked():
        cached = open_artifact(folder)
        if cached and not any(failure.kind.transient for failure in failures_of(cached).values()):
            return cached
        return create_artifact(folder, key, lambda output: _build(study, method, functions, dependencies, ids, output))
