"""The `score` stage. A run holds its own labels, so scoring needs neither the dataset nor a clone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from vuleval.core.errors import VulevalError
from vuleval.metrics.detection import Confusion, detection_scores
from vuleval.metrics.retrieval import CUTS, Query, retrieval_scores
from vuleval.metrics.values import Value, ratio
from vuleval.stages.runner import Study
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Output, create_artifact, open_artifact
from vuleval.store.keys import Key
from vuleval.store.runs import FAILED, PROVISIONAL, stored_runs
from vuleval.store.tables import Row, read_rows, replace_rows

VERSION = 1
_FROM_RUN = (
    "task",
    "method",
    "checkpoint",
    "stand_in",
    "split",
    "protocol",
    "context",
    "retriever",
    "k",
    "seed",
    "sample",
)


def _rows(group: str, n: int, positives: int, values: Mapping[str, Value]) -> Iterator[Row]:
    for metric, value in values.items():
        yield {"group": group, "n": n, "positives": positives, "metric": metric, **value._asdict()}


def _stability(run: Artifact, functions: int) -> dict[str, Value]:
    if run.summary.get("trials", 1) == 1:
        return {}
    rows = read_rows(run.path("predictions"), ["function_id", "unstable"], ("variant", ["original"]))
    unstable = {row["function_id"] for row in rows if row["unstable"]}
    return {"unstable": ratio(len(unstable), functions, "there are no samples")}


def _detection(run: Artifact) -> Iterator[Row]:
    tested = read_rows(run.path("labels"), ["function_id", "label"], ("part", ["test"]))
    labels = {row["function_id"]: row["label"] for row in tested}
    predictions = read_rows(run.path("predictions"), ["function_id", "predicted"], ("variant", ["original"]))
    counts = Confusion.of((labels[row["function_id"]], row["predicted"]) for row in predictions)
    yield from _rows("all", len(labels), sum(labels.values()), detection_scores(counts) | _stability(run, len(labels)))


def _retrieval(run: Artifact) -> Iterator[Row]:
    ranked = defaultdict(list)
    for row in sorted(read_rows(run.path("rankings")), key=lambda row: row["rank"]):
        ranked[row["function_id"]].append(row["dependency_id"])
    asked = read_rows(run.path("queries"))
    queries = [
        Query(ranked[row["function_id"]], set(row["related"]), row["candidates"], row.get("related_ranks"))
        for row in asked
    ]

    def group(name: str, members: Sequence[Query], values: Mapping[str, Value]) -> Iterator[Row]:
        return _rows(name, len(members), sum(len(query.related) for query in members), values)

    for k in CUTS:
        yield from group("all", queries, retrieval_scores(queries, k))
    answered = sum(row["status"] == "ok" for row in asked)
    yield from group("all", queries, {"coverage": ratio(answered, len(asked), "there are no queries")})
    for k in CUTS:
        # With k candidates or fewer, any ranking is right.
        hard = [query for query in queries if query.candidates > k]
        yield from group(f"candidates>{k}", hard, retrieval_scores(hard, k))


def _build(run: Artifact, output: Output) -> dict[str, str]:
    summary = run.summary
    notes = summary["notes"] + (["provisional"] if summary["state"] == PROVISIONAL else [])
    shared = {"run": run.folder.name, **{column: summary[column] for column in _FROM_RUN}, "notes": notes}
    rows = _retrieval(run) if summary["task"] == "dependency" else _detection(run)
    output.write("scores", schemas.SCORES, (shared | row for row in rows))
    return {}


def scores_of(study: Study, run: Artifact) -> list[Row]:
    key = Key(
        "score", VERSION, {table: run.digest(table) for table in run.manifest["tables"]}, {"run": run.folder.name}
    )
    folder = study.dataset.results_dir / ".cache" / "scores" / key.digest[:24]
    with study.locked():
        artifact = open_artifact(folder) or create_artifact(folder, key, lambda output: _build(run, output))
    return read_rows(artifact.path("scores"))


def score(study: Study, announce: bool = True) -> list[Row]:
    """The rows of `scores.parquet`, brought up to date with the stored runs."""
    with study.locked():
        runs = [run for run in stored_runs(study.dataset, study.progress.warn) if run.summary["state"] != FAILED]
        if not runs:
            raise VulevalError("there is no run to score. Try: vuleval run --task function --method tfidf")
        rows = [row for run in sorted(runs, key=lambda run: run.folder.name) for row in scores_of(study, run)]
        changed = replace_rows(study.dataset.results_dir / "scores.parquet", schemas.SCORES, rows)
    if announce:
        study.progress.note(f"score: {'' if changed else 'cache hit, '}{len(runs)} run{'s' * (len(runs) != 1)}")
    return rows
