"""For commands that only read a dataset: its tables brought up to date, and all that is stored about one function."""

from dataclasses import replace

from vuleval.core.errors import SplitError, VulevalError
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.deps import FILES, deps
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.stages.split import split
from vuleval.datasets.study import OutdatedTables, Study
from vuleval.store.artifacts import Artifact
from vuleval.store.publishing import publish, published, published_artifact
from vuleval.store.run_names import name_of
from vuleval.store.runs import notes_of, stored_runs
from vuleval.store.tables import Row, read_rows
from vuleval.system.git.transfers import UnreachableError

_MOST_LISTED = 8


def refresh(study: Study) -> dict[str, Artifact]:
    """The artifacts on show, by slot. Dependencies take minutes, so they are there only if some command built them."""
    study.only_read()
    with study.exclusively():
        sliced(study)
        if dependencies := published_artifact(study.dataset, "deps"):
            publish(study.dataset, "deps", dependencies, FILES, study.progress.warn)
        settings = study.dataset.settings
        splits = [found.summary for slot, found in published(study.dataset).items() if slot.startswith("split:")]
        for wanted in splits or [settings]:
            try:
                split(study, wanted["by"], wanted["protocol"])
            except SplitError as error:
                # A dataset too small to split still has statistics.
                study.progress.warn(f"no {wanted['by']} split: {error}")
        return published(study.dataset)


def refresh_offline(study: Study) -> dict[str, Artifact]:
    """As `refresh`, but with the fixes alone if their functions cannot be cut without a clone that is not at hand."""
    try:
        return refresh(replace(study, offline=True, outdated=OutdatedTables.KEEP))
    except UnreachableError as error:
        study.progress.warn(f"the dataset's own tables are left out, until 'vuleval slice' has cut its fixes. {error}")
        return {"collect": collected(study)}


def _find(functions: Artifact, text: str) -> str:
    """The one function whose id starts with the text, or whose name or imported key is the text."""
    origins = read_rows(functions.path("origins"), where=("key", [text])) if functions.has("origins") else []
    keyed = {row["function_id"] for row in origins}
    found = [
        (not row["label"], row["function_id"])
        for row in read_rows(functions.path("functions"), ["function_id", "name", "label"])
        if row["name"] == text or row["function_id"] in keyed or row["function_id"].startswith(text.lower())
    ]
    if not found:
        raise VulevalError(f"no function has the id or name '{text}'. Ids are in functions.parquet and in each run.")
    if len(found) > 1:
        listed = ", ".join(key + ("" if safe else " (vulnerable)") for safe, key in sorted(found)[:_MOST_LISTED])
        more = ", ..." if len(found) > _MOST_LISTED else ""
        raise VulevalError(f"'{text}' fits {len(found):,} functions. Give one id: {listed}{more}")
    return found[0][1]


def _verdicts(study: Study, function_id: str) -> list[Row]:
    verdicts = []
    for run in stored_runs(study.dataset, study.progress.warn):
        facts = {key: run.summary[key] for key in ("task", "method", "checkpoint", "stand_in")}
        facts |= {"notes": notes_of(run), "name": name_of(run)}
        stored = read_rows(run.path("replies"), where=("function_id", [function_id])) if run.has("replies") else []
        replies = {(row["variant"], row["trial"]): row for row in stored}
        for table, part in (("predictions", "test"), ("validation", "valid")):
            rows = read_rows(run.path(table), where=("function_id", [function_id])) if run.has(table) else []
            for row in rows:
                reply = replies.get((row["variant"], row["trial"]))
                verdicts.append({"run": run.folder.name, **facts, "part": part, **row, "reply": reply})
    return verdicts


def _scans(study: Study, function: Row) -> list[Row]:
    """For each tree in which the function was to be found, the first finding in it."""
    found = []
    for run in (run for run in stored_runs(study.dataset, lambda _: None) if run.has("targets")):
        scans = read_rows(run.path("scans"), ["side", "trial", "status"], ("fix_id", [function["fix_id"]]))
        facts = {"run": run.folder.name, "name": name_of(run), "notes": notes_of(run)}
        by_tree = {(row["side"], row["trial"]): row for row in scans}
        rows = read_rows(run.path("targets"), where=("function_id", [function["function_id"]]))
        for row in sorted(rows, key=lambda row: (row["trial"], row["side"] != "before")):
            found.append(row | by_tree[row["side"], row["trial"]] | facts)
    return found


def _transcripts(study: Study, function: Row) -> list[Row]:
    """The episodes on the function, and those on the trees of its fix."""
    episodes: dict[tuple[str, str | None, int], list[Row]] = {}
    for run in (run for run in stored_runs(study.dataset, lambda _: None) if run.has("transcripts")):
        column = "fix_id" if run.has("targets") else "function_id"
        for row in read_rows(run.path("transcripts"), where=(column, [function[column]])):
            episodes.setdefault((run.folder.name, row["side"], row["trial"]), []).append(row)
    return [{"run": run, "side": side, "trial": trial, "steps": own} for (run, side, trial), own in episodes.items()]


def inspect_function(study: Study, text: str) -> Row:
    shown = refresh(study)
    own = ("function_id", [_find(shown["slice"], text)])
    (function,) = read_rows(shown["slice"].path("functions"), where=own)
    fixes = read_rows(shown["collect"].path("fixes"), where=("fix_id", list(filter(None, [function["fix_id"]]))))
    parts = {}
    for slot, artifact in sorted(shown.items()):
        if slot.startswith("split:"):
            rows = read_rows(artifact.path("split"), where=own)
            parts[artifact.summary["name"]] = rows[0]["part"] if rows else None
    dependencies = shown.get("import") or deps(study)
    tiers = read_rows(shown["labels"].path("labels"), where=own) if "labels" in shown else []
    return function | {
        **(tiers[0] if tiers else {"tier": None, "trust": None, "reasons": []}),
        "fix": fixes[0] if fixes else None,
        "imported": "import" in shown,
        "key": read_rows(shown["import"].path("origins"), where=own)[0]["key"] if "import" in shown else None,
        "parts": parts,
        "dependencies": read_rows(dependencies.path("dependencies"), where=own),
        "unresolved": read_rows(dependencies.path("unresolved"), where=own),
        "verdicts": _verdicts(study, function["function_id"]),
        "scans": _scans(study, function),
        "transcripts": _transcripts(study, function),
    }
