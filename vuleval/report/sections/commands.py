"""The commands that make a study again in an empty workspace."""

import csv
import io
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from vuleval.core.choices import BUILTIN, engine_id
from vuleval.core.display import one_line
from vuleval.core.errors import VulevalError
from vuleval.core.version import __version__
from vuleval.datasets.sources.reading import read_sources
from vuleval.documents.document import Section
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.tables import read_rows
from vuleval.system.git.remotes import SYNTHETIC

FIX_LIST = "report-fixes.csv"


def _built_in(dataset: DatasetFolder, synthetic: bool) -> list[str] | None:
    """The arguments of `collect`, if the dataset is some whole repositories of the catalogue or the fixture."""
    claims = {(row["repo"], row["revision"], *row["cves"], *row["cwes"]) for row in dataset.read_claims()}
    sources, repos = [SYNTHETIC] * synthetic, sorted({claim[0] for claim in claims})
    for wanted in ([], repos):
        try:
            named = read_sources(sources, wanted, Path())
        except VulevalError:
            return None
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
        return words, "Put the imported files in place of PATH.", {}
    if (arguments := _built_in(dataset, shown["collect"].summary["synthetic"])) is not None:
        return ["collect", *arguments], "", {}
    needs = f"{FIX_LIST} is beside this report, and lists the dataset's fixes."
    return ["collect", FIX_LIST], needs, {FIX_LIST: _fix_list(shown["collect"])}


def _run_commands(runs: Sequence[Artifact], fixes_changed: Sequence[bool]) -> list[str]:
    commands: list[str] = []
    # By stage, the command that last set it up.
    state: dict[str, str] = {}
    pairs = list(zip(runs, fixes_changed, strict=True))
    for run in (run for run, changed in pairs if not changed):
        for stored in run.summary["setup"]:
            # Runs of the first release name the engine by its id.
            setup = stored.replace(f"--engine {engine_id(BUILTIN)}", f"--engine {BUILTIN}")
            if state.get(stage := setup.split()[1]) != setup:
                state[stage] = setup
                commands.append(setup)
        commands.append(run.summary["command"])
    if earlier := [f"# {one_line(run.summary['command'])}" for run, changed in pairs if changed]:
        commands += ["# These ran on other functions than the dataset now has:", *earlier]
    return commands


def commands_section(
    dataset: DatasetFolder, shown: Mapping[str, Artifact], runs: Sequence[Artifact], options: Sequence[str]
) -> tuple[Section, dict[str, str]]:
    """The section, and the text of each file that its commands read. `options` are those of `report`."""
    (name, *rest), needs, files = _making(dataset, shown)

    def command(name: str, *rest: str) -> str:
        return shlex.join(["vuleval", name, "-d", dataset.name, *rest])

    current = shown["slice"].digest("functions")
    changed = [run.manifest["key"]["inputs"]["functions"] != current for run in runs]
    commands = [command(name, *rest), *_run_commands(runs, changed), command("audit"), command("report", *options)]
    text = f"With vuleval {__version__}, in an empty folder. {needs}".strip()
    if homes := sorted({run.summary["train_on"] for run in runs if run.summary.get("train_on")}):
        text += f" First make the datasets that --train-on names: {', '.join(homes)}."
    return Section("Commands", text, commands=commands), files
