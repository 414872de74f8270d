"""Ranks functions' dependencies with a retriever. Runs that need the same ranking share it."""

import math
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Preparing, Retriever
from vuleval.core.records import Candidate, Failure, FailureKind, Sample
from vuleval.core.secrets import scrubbed
from vuleval.methods.binding import Method
from vuleval.store.artifacts import Artifact, Key, Output, create_artifact, open_artifact
from vuleval.store.schemas import FLOAT, INT, TEXT, table
from vuleval.store.tables import Row
from vuleval.tasks.base.inputs import Inputs
from vuleval.tasks.base.samples import read_candidates, read_samples
from vuleval.tasks.retrieval.queries import CrossFit

VERSION = 1
RANKINGS = table(function_id=TEXT, dependency_id=TEXT, rank=INT, score=FLOAT)
_QUERIES_PER_BATCH = 64


def rank(retriever: Retriever, target: Sample, candidates: Sequence[Candidate], seed: int) -> list[Row] | Failure:
    """Best first. A seeded hash breaks ties, so that a method earns nothing from the order it was given."""
    try:
        scores = retriever.score(target, candidates)
    except VulevalError:
        raise
    except Exception as error:
        return Failure(target.id, FailureKind.CRASH, f"{type(error).__name__}: {error}".splitlines()[0][:200])
    if isinstance(scores, Failure):
        return scores
    if len(scores) != len(candidates) or not all(map(math.isfinite, scores)):
        return Failure(target.id, FailureKind.UNREADABLE, "the retriever did not give each candidate a finite score")
    tied = len(set(scores)) < len(scores)
    ranked = sorted(
        zip(scores, candidates, strict=True), key=lambda pair: (-pair[0], tied and opaque_id(seed, pair[1].id))
    )
    return [
        {"function_id": target.id, "dependency_id": candidate.id, "rank": place, "score": float(score)}
        for place, (score, candidate) in enumerate(ranked, 1)
    ]


def _prepare(retriever: Retriever, queries: Sequence[tuple[Sample, Sequence[Candidate]]]) -> None:
    if not isinstance(retriever, Preparing):
        return
    try:
        retriever.prepare(queries)
    except VulevalError:
        raise
    except Exception:
        # The queries are now scored one by one, and the one to blame fails alone.
        return


def _build(
    method: Method, inputs: Inputs, ids: Collection[str], training: CrossFit | None, output: Output
) -> dict[str, Any]:
    assert inputs.dependencies is not None
    failures = {}
    with output.writer("rankings", RANKINGS) as writer:
        for retriever, own in training.retrievers(ids) if training else [(method.retriever(), list(ids))]:
            targets = read_samples(inputs.functions, own, method.card.origin)
            found = read_candidates(inputs.dependencies, "function_id", own)
            with inputs.study.progress.task(f"ranking by {method.card.name}", len(own)) as advance:
                while batch := [(targets.pop(key), each) for key, each in islice(found, _QUERIES_PER_BATCH)]:
                    _prepare(retriever, batch)
                    rows = []
                    for target, candidates in batch:
                        if isinstance(ranking := rank(retriever, target, candidates, method.setup.seed), Failure):
                            failures[target.id] = [ranking.kind, scrubbed(ranking.detail, method.secrets)]
                        else:
                            rows += ranking
                        advance(1)
                    writer.add_rows(rows)
    return {"failures": failures}


def failures_of(rankings: Artifact) -> dict[str, Failure]:
    return {
        key: Failure(key, FailureKind(kind), detail) for key, (kind, detail) in rankings.summary["failures"].items()
    }


def rankings_for(method: Method, inputs: Inputs, ids: Collection[str], train_limit: int | None = None) -> Artifact:
    """Every dependency of each function, ranked. A function that has none has no rows."""
    training = CrossFit(method, inputs, train_limit) if method.card.learns else None
    digests = {name: value for name, value in inputs.digests.items() if name != "split"}
    digests |= {"ids": digest(sorted(ids))} | (training.digests if training else {})
    params = {"seed": method.setup.seed, "protocol": method.setup.protocol}
    key = Key("rank", VERSION, digests, params, {"retriever": method.identity})
    folder = inputs.study.dataset.cache_dir / "rank" / key.digest[:24]
    with inputs.study.exclusively():
        cached = open_artifact(folder)
        if cached and not any(failure.kind.transient for failure in failures_of(cached).values()):
            return cached
        return create_artifact(folder, key, lambda output: _build(method, inputs, ids, training, output))
