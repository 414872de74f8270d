"""Finds the runs that a dataset has stored, and which of them newer runs or data have overtaken."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vuleval.core.choices import engine_named
from vuleval.core.hashing import digest
from vuleval.store.artifacts import Artifact, open_artifact
from vuleval.store.atomic import DamagedError, read_manifest, remove_folder, write_manifest
from vuleval.store.dataset import DatasetFolder
from vuleval.store.publishing import published_digests
from vuleval.store.run_names import drop_name

# Every sample has its last outcome, and the run never changes again.
FINISHED = "finished"
# Scored, but some failures may pass, so the same command tries them again.
PROVISIONAL = "provisional"
# Too many failures to score.
FAILED = "failed"


def superseded_by(run: Artifact) -> str | None:
    """For one of `stored_runs`: the name of the run that has taken its place, if any has."""
    return run.summary.get("superseded_by")


def own_notes(run: Artifact) -> list[str]:
    """Those that no other run can change."""
    return run.summary["notes"] + [PROVISIONAL] * (run.summary["state"] == PROVISIONAL)


def notes_of(run: Artifact) -> list[str]:
    """What must be said wherever the run's scores are shown."""
    return [f"superseded by {superseded_by(run)}"] * bool(superseded_by(run)) + own_notes(run)


def _with(run: Artifact, **facts: Any) -> Artifact:
    return replace(run, manifest={**run.manifest, "summary": {**run.summary, **facts}})


def _told_apart(runs: Sequence[Artifact]) -> list[Artifact]:
    """An import's ids do not fix its code. So after `import --replace`, equal ids and labels may be two samples."""

    def content(run: Artifact) -> str | None:
        return run.manifest["key"]["inputs"]["functions"] if "import" in run.summary["dataset"] else None

    contents = Counter(sample for sample, _ in {(run.summary["sample"], content(run)) for run in runs})

    def own(run: Artifact) -> Artifact:
        return _with(run, sample=digest([run.summary["sample"], content(run)])[:12])

    return [own(run) if contents[run.summary["sample"]] > 1 else run for run in runs]


def question_of(run: Artifact, **instead: Any) -> str:
    """Equal for runs of one method in one setting on one sample, whatever the method's files held at the time."""
    key, facts = run.manifest["key"], run.summary
    method, retriever, card = key["fingerprints"]["method"], key["fingerprints"]["retriever"], facts["card"]
    # A card's own values belong to its files. Only those that the user set beside it make another setting.
    defaults = card["params"] | (card["paper"] if facts["protocol"] == "paper" else {})
    values = card.get("earlier", {}) | method["params"]
    changes = {name: value for name, value in values.items() if value != defaults.get(name)}
    if method["entry"] == "predictions" and not method["fingerprint"]["validated"]:
        changes |= {"threshold": given} if (given := method["fingerprint"]["threshold"]) is not None else {}
    options = {name: value for name, value in key["params"].items() if value is not None}
    return digest(
        [
            [method["name"], Path(card.get("given_as", "")).name, changes],
            retriever and [retriever["name"], retriever["params"]],
            options | {"train_on": facts.get("train_on")} | instead,
            [facts["sample"], *map(facts["dataset"]["split"].get, ("seed", "dates"))],
            "dependencies" in key["inputs"] and engine_named(facts["dataset"]["engine"]),
        ]
    )


def _code_of(method: dict[str, Any] | None) -> object:
    """Without the marks that may differ from seed to seed: an object's, a class's own and a file of predictions."""
    if not method or method["entry"] == "predictions":
        return None
    marks = {name: mark for name, mark in method["fingerprint"].items() if name not in ("call", "own")}
    return method | {"fingerprint": marks}


def _editions(run: Artifact) -> Iterator[tuple[str, object]]:
    """Each group of runs that it is in, with what it must share with the group's newest to stay current."""
    prints, facts = run.manifest["key"]["fingerprints"], run.summary
    method, marks = prints["method"], prints["method"]["fingerprint"]
    yield question_of(run), run.folder.name
    yield question_of(run, seed=None), [_code_of(method), _code_of(prints["retriever"])]
    # A user's code is the same in every setting, so an edit also overtakes those that are not run again.
    group = [method["name"], method["entry"], Path(facts["card"].get("given_as", "")).name, facts["sample"]]
    if method["entry"].startswith("py:"):
        yield digest(group), {name: mark for name, mark in marks.items() if name not in ("files", "changed", "own")}
    elif method["entry"].startswith("cmd:"):
        yield digest([group, method["params"].get("files")]), marks["files"]


def _reuse_file(folder: Path) -> Path:
    """Beside the runs, as a finished one never changes."""
    return folder.parents[1] / ".reused" / f"{folder.name}.json"


def _last_asked(run: Artifact) -> str:
    with suppress(DamagedError):
        return max(run.summary["ended"], read_manifest(_reuse_file(run.folder))["at"])
    return run.summary["ended"]


def _in_order(runs: Sequence[Artifact]) -> list[Artifact]:
    asked = [(run, dict(_editions(run))) for run in sorted(_told_apart(runs), key=_last_asked)]
    # A run without scores takes no other's place.
    scored = ((run, own) for run, own in asked if run.summary["state"] != FAILED)
    newest = {group: (run, edition) for run, own in scored for group, edition in own.items()}

    def marked(run: Artifact, own: dict[str, object]) -> Artifact:
        for group, edition in own.items():
            other, current = newest.get(group, (run, edition))
            if current != edition and _last_asked(other) > _last_asked(run):
                return _with(run, superseded_by=other.folder.name)
        return run

    return [marked(run, own) for run, own in asked]


def stored_runs(dataset: DatasetFolder, warn: Callable[[str], None]) -> list[Artifact]:
    """Oldest first, failed and superseded ones included."""
    runs = []
    for folder in sorted((dataset.results_dir / "runs").glob("[!.]*/")):
        if run := open_artifact(folder):
            runs.append(run)
        else:
            warn(f"{folder} is damaged or was edited, and is left out. Run it again, or remove it.")
    return _in_order(runs)


def make_current(run: Artifact) -> None:
    """For a run that was asked for again: it supersedes whichever had superseded it."""
    namesakes = run.folder.parent.glob(f"{run.folder.name.rpartition('-')[0]}-*/")
    runs = _in_order(list(filter(None, map(open_artifact, namesakes))))
    if any(superseded_by(each) for each in runs if each.folder == run.folder):
        write_manifest(_reuse_file(run.folder), {"at": datetime.now(UTC).isoformat()})


def remove_run(folder: Path) -> None:
    """With its name, and the mark that it was asked for again. No command may be at work."""
    drop_name(folder)
    _reuse_file(folder).unlink(missing_ok=True)
    remove_folder(folder)


def on_earlier_data(dataset: DatasetFolder, runs: Sequence[Artifact]) -> set[str]:
    """The names of the runs that rest on other tables than the dataset now has."""
    now = published_digests(dataset)
    return {run.folder.name for run in runs if now and not now.issuperset(run.manifest["key"]["inputs"].values())}
