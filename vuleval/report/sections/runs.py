"""How the runs were made: what each took, what failed, and the commands that repeat them."""

import csv
import io
import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from vuleval.core.choices import BUILTIN, engine_id
from vuleval.core.display import one_line
from vuleval.core.errors import VulevalError
from vuleval.core.progress import duration
from vuleval.core.spending import dollars
from vuleval.core.version import __version__
from vuleval.datasets.sources.catalogue import CATALOGUE
from vuleval.datasets.sources.reading import read_sources
from vuleval.datasets.sources.screening import OLD
from vuleval.documents.document import Amount, Cell, Marked, Section, Table, folded
from vuleval.report.analysis.contests import plain_name
from vuleval.report.analysis.tables import split_title
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.run_names import name_of
from vuleval.store.runs import FAILED, PROVISIONAL, superseded_by
from vuleval.store.tables import read_rows
from vuleval.system.git.remotes import SYNTHETIC
from vuleval.tasks.registry import task_named
from vuleval.tasks.tables.scored import ScoredRun

_STATES = {FAILED: "too many failures to score", PROVISIONAL: "the same command tries again"}
FIX_LIST = "report-fixes.csv"


def _name(run: Artifact) -> Marked:
    """A failed run has no scores, but its summary has the same facts."""
    facts = ScoredRun({**run.summary, "superseded": bool(superseded_by(run))}, {})
    return Marked.of(plain_name(facts), facts.marks)


def _title(runs: Sequence[Artifact]) -> str:
    facts = runs[0].summary
    limit = f" (limit {facts['limit']})" if facts["limit"] else ""
    return task_named(facts["task"]).qualifier + split_title(facts["split"], facts["protocol"]) + limit


def _costs(runs: Sequence[Artifact]) -> Table:
    rows: list[list[Cell]] = []
    for run in sorted(runs, key=lambda run: -run.summary["seconds"]):
        facts, usage = run.summary, run.summary.get("usage")
        seconds, threshold = facts["seconds"], facts.get("threshold")
        row: list[Cell] = [_name(run), Amount(seconds, f"{seconds:.1f} s" if seconds < 10 else duration(seconds))]
        row += [facts["samples"], facts.get("trained_on") or ""]
        row.append("" if threshold is None else Amount(threshold, f"{threshold:.4g}"))
        row += [usage["prompt_tokens"], usage["output_tokens"]] if usage else ["", ""]
        row.append(
            "" if not usage else None if usage["cost"] is None else Amount(usage["cost"], dollars(usage["cost"]))
        )
        rows.append([*row, facts.get("truncated") or "", run.folder.name])
    header = ["Method", "Time", "Samples", "Trained on", "Threshold", "Prompt tokens", "Output tokens", "Cost"]
    header += ["Truncated", "Run"]
    return Table(f"Time and cost: {_title(runs)}", header, rows).without_empty_columns()


def _failures(runs: Sequence[Artifact]) -> list[Table]:
    groups: list[list[list[Cell]]] = [[] for _ in runs]
    for run, rows in zip(runs, groups, strict=True):
        facts = run.summary
        for place, (kind, number) in enumerate(facts["failures"].items()):
            example = "" if place else (facts["example_failure"] or "")[:300]
            state = _STATES.get(facts["state"], "scored")
            rows.append([_name(run), kind, number, number / facts["samples"], state, example, run.folder.name])
    header = ["Method", "Failure", "Samples", "%", "State", "Example", "Run"]
    table = Table(f"Failures: {_title(runs)}", header, []).with_groups(groups)
    return [table.without_empty_columns()] if table.rows else []


def run_sections(runs: Sequence[Artifact], samples: Sequence[str]) -> list[Section]:
    """`samples` gives the order of the tables."""
    order = {sample: at for at, sample in enumerate(dict.fromkeys(samples))}
    groups: dict[tuple[str, str], list[Artifact]] = {}
    for run in sorted(runs, key=lambda run: (order.get(run.summary["sample"], len(order)), run.folder.name)):
        groups.setdefault((run.summary["sample"], _title([run])), []).append(run)
    costs = [_costs(own) for own in groups.values()]
    failures = [table for own in groups.values() for table in _failures(own)]
    spent = (
        "Wall time of each run's last attempt, with training and retrieval. What came from a cache took none, so a "
        "time can be too low. Tokens and cost do count stored replies, and are n/a if the server or card gives none."
    )
    failed = "A failed sample raises no alarm and earns no credit." if failures else "No sample failed."
    if not failures and any(run.summary.get("partly_failed") for run in runs):
        failed = "No sample failed as a whole, but some lack a verdict that their score needs. See the coverage."
    return [
        Section("Time and cost", spent, [*costs[:1], *folded("On the other test samples", costs[1:])]),
        Section("Failures", failed, failures),
    ]


def _built_in(dataset: DatasetFolder, synthetic: bool) -> list[str] | None:
    """The arguments of `collect`, if the dataset is some whole repositories of the catalogue or the fixture."""
    rows = [row for row in dataset.read_claims() if row["reason"] != OLD]
    claims = {(row["repo"], row["revision"], *row["cves"], *row["cwes"]) for row in rows}
    repos = sorted({claim[0] for claim in claims})
    for sources, wanted in product([[SYNTHETIC]] if synthetic else [[], [f"{CATALOGUE}all"]], ([], repos)):
        try:
            named = read_sources(sources, wanted, Path())
        except VulevalError:
            continue
        if claims == {(claim.repo, claim.revision, *sorted(claim.cves), *sorted(claim.cwes)) for claim in named.claims}:
            return [*sources, *(word for repo in wanted for word in ("--repo", repo))]
    return None


def _fix_list(fixes: Artifact) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["repo", "commit", "cve", "cwe"])
    for fix in read_rows(fixes.path("fixes")):
        writer.writerow([fix["repo"], fix["commit"], " ".join(fix["cves"]), " ".join(fix["cwes"])])
    return text.getvalue()


def _making(dataset: DatasetFolder, shown: Mapping[str, Artifact]) -> tuple[list[str], str, dict[str, str]]:
    """The words of the command that makes the dataset, what it needs, and the files to write for it."""
    if found := shown.get("import"):
        params = found.manifest["key"]["params"]
        words = ["import", params["format"], "PATH"]
        words += [word for field, name in params["columns"].items() for word in ("--column", f"{field}={name}")]
        words += [word for language in params["languages"] for word in ("--language", language)]
        words += [f"--vulnerable={value}" for value in params.get("vulnerable", ())]
        words += ["--date-order", params["date_order"]] if "date_order" in params else []
        return words, "Put the imported files in place of PATH.", {}
    if (arguments := _built_in(dataset, shown["collect"].summary["synthetic"])) is not None:
        return ["collect", *arguments], "", {}
    needs = f"{FIX_LIST} is beside this report, and lists the dataset's fixes."
    return ["collect", FIX_LIST], needs, {FIX_LIST: _fix_list(shown["collect"])}


def _run_commands(runs: Sequence[Artifact], functions: str) -> list[str]:
    """`functions` is the digest of those that the dataset now has."""
    commands: list[str] = []
    # By stage, the command that last set it up.
    state: dict[str, str] = {}
    pairs = [(run, run.manifest["key"]["inputs"]["functions"] != functions) for run in runs if not superseded_by(run)]
    # An ensemble needs its members, though they may have been asked for again since.
    pairs.sort(key=lambda pair: pair[0].summary["ended"] if "members" in pair[0].summary else "")
    for run in (run for run, changed in pairs if not changed):
        for stored in run.summary["setup"]:
            # Runs of the first release name the engine by its id.
            setup = stored.replace(f"--engine {engine_id(BUILTIN)}", f"--engine {BUILTIN}")
            if state.get(stage := setup.split()[1]) != setup:
                state[stage] = setup
                commands.append(setup)
        command, name = run.summary["command"], name_of(run)
        commands.append(f"# {run.folder.name}")
        commands.append(command + f" --name {name}" * bool(name and command.startswith("vuleval run ")))
    if earlier := [f"# {run.folder.name}: {one_line(run.summary['command'])}" for run, old in pairs if old]:
        commands += ["# These ran on other functions than the dataset now has:", *earlier]
    if superseded := [run.folder.name for run in runs if superseded_by(run)]:
        commands.append(f"# No command repeats the superseded runs: {', '.join(superseded)}")
    return commands


def commands_section(
    dataset: DatasetFolder, shown: Mapping[str, Artifact], runs: Sequence[Artifact], options: Sequence[str]
) -> tuple[Section, dict[str, str]]:
    """The section, and the text of each file that its commands read. `options` are those of `report`."""
    making, needs, files = _making(dataset, shown)

    def command(name: str, *rest: str) -> str:
        return shlex.join(["vuleval", name, "-d", dataset.name, *rest])

    current = shown["slice"].digest("functions") if "slice" in shown else ""
    commands = [command(*making), *_run_commands(runs, current), command("audit"), command("report", *options)]
    text = f"These repeat the study with vuleval {__version__}, in an empty folder. {needs}".strip()
    text += " Above each run's command stands its id." * bool(runs)
    if homes := sorted({run.summary["train_on"] for run in runs if run.summary.get("train_on")}):
        text += f" First make the datasets that --train-on names: {', '.join(homes)}."
    return Section("Commands", text, commands=commands), files
