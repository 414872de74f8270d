"""The commands that build a dataset from fixes, or pin one so that others can build it again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli.options import COUNT, ENGINES, PROTOCOLS, SEED, SPLITS, in_dataset, json_option, open_study
from vuleval.cli.output import print_result
from vuleval.core.errors import UsageError, VulevalError
from vuleval.documents.document import Cell, Table

if TYPE_CHECKING:
    from vuleval.datasets.locking.comparing import Comparison
    from vuleval.datasets.study import Study

_MOST_DIFFERENCES_SHOWN = 20


def _study_to_build(create: str | None = None) -> "Study":
    from vuleval.datasets.study import OutdatedTables

    return open_study(create) if create else replace(open_study(), outdated=OutdatedTables.REBUILD)


def _print_counts(study: "Study", summary: Mapping[str, Any], counts: Mapping[str, str], as_json: bool) -> None:
    """`counts` maps the summary's keys to their wording."""
    from vuleval.datasets.stages.collect import collected

    synthetic = collected(study).summary["synthetic"]
    rows: list[list[Cell]] = [[words, summary[key]] for key, words in counts.items()]
    for key, words in (("skipped", "Skipped"), ("skipped_files", "Files skipped")):
        rows += [[f"{words}: {reason}", number] for reason, number in summary.get(key, {}).items()]
    table = Table(f"Dataset {study.dataset.name}{' (synthetic)' * synthetic}", ["What", "Count"], rows)
    print_result({"dataset": study.dataset.name, **summary, "synthetic": synthetic}, [table], as_json)


def _dry_run(sources: tuple[str, ...], repos: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    from vuleval.datasets.sources.reading import read_sources
    from vuleval.datasets.study import count_reasons, list_reasons

    named = read_sources(sources, repos, Path())
    listed = [(claim.repo, claim.revision, claim.cves, claim.cwes) for claim in named.claims[:limit]]
    if named.skipped:
        click.echo(f"collect: would skip {list_reasons(count_reasons(map(asdict, named.skipped)))}", err=True)
    mined = [(repo, None, (), ()) for repo in named.to_mine]
    records = [dict(zip(("repo", "commit", "cves", "cwes"), row, strict=True)) for row in (*listed, *mined)]
    rows: list[list[Cell]] = [[repo, commit, " ".join(cves), " ".join(cwes)] for repo, commit, cves, cwes in listed]
    rows += [[repo, "(its messages would be mined)", "", ""] for repo in named.to_mine]
    note = f"Commits: {len(listed):,}. Repositories: {len({row[0] for row in rows}):,}. Nothing was cloned or stored."
    table = Table("What the sources name", ["Repository", "Commit", "CVEs", "CWEs"], rows, notes=[note])
    print_result(records, [table], as_json)


@click.command(short_help="Add CVE fixes to a dataset.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--repo", "repos", multiple=True, metavar="TEXT", help="Keep repositories whose URL contains TEXT.")
@click.option("--limit", type=COUNT, metavar="N", help="Stop after N fixes.")
@click.option("--offline", is_flag=True, help="Use only the clones at hand.")
@click.option("--dry-run", is_flag=True, help="List what the sources name; clone and store nothing.")
@in_dataset
@json_option
def collect(
    sources: tuple[str, ...], repos: tuple[str, ...], limit: int | None, offline: bool, dry_run: bool, as_json: bool
) -> None:
    """Add CVE fixes to a dataset.

    A SOURCE is a fix list (CSV with repo and commit, optionally cve and cwe), advisories (OSV, CVE JSON 5 or
    NVD; a file, folder or archive), a link to a commit, or a git URL or path whose messages are mined for CVE ids.
    No source means the built-in catalogue. A lock file alone is rebuilt in full, and compared with the result.
    """
    if dry_run:
        _dry_run(sources, repos, limit, as_json)
        return
    from vuleval.datasets.sources.lock_files import is_lock_file
    from vuleval.datasets.stages import collect as stage
    from vuleval.store.dataset import DEFAULT_NAME

    study = _study_to_build(create=DEFAULT_NAME)
    if len(sources) == 1 and not repos and not limit and is_lock_file(Path(sources[0])):
        from vuleval.datasets.locking.lock import rebuild

        path = Path(sources[0])
        _print_comparison(rebuild(study, path, offline), path, as_json)
        return
    summary = stage.collect(study, stage.CollectRequest(sources, repos, limit, offline)).summary
    _print_counts(study, summary, {"fixes": "Fixes", "repositories": "Repositories", "cves": "CVEs"}, as_json)


@click.command("slice")
@click.option(
    "--include-tests/--no-include-tests", default=None, help="Also cut tests, fuzzers and examples. Remembered."
)
@in_dataset
@json_option
def slice_(include_tests: bool | None, as_json: bool) -> None:
    """Cut the touched files into labelled functions."""
    from vuleval.datasets.stages.slice import sliced

    study = _study_to_build()
    counts = {"fixes": "Fixes", "functions": "Functions", "vulnerable": "Vulnerable"}
    _print_counts(study, sliced(study, include_tests).summary, counts, as_json)


@click.command()
@click.option("--engine", type=ENGINES, help="What finds the calls. Remembered.  [default: builtin]")
@in_dataset
@json_option
def deps(engine: str | None, as_json: bool) -> None:
    """Find each function's callers and callees."""
    from vuleval.datasets.stages import deps as stage

    study = _study_to_build()
    counts = {"dependencies": "Dependencies", "related": "Related", "unresolved": "Unresolved calls"}
    _print_counts(study, stage.deps(study, engine).summary, counts, as_json)


@click.command(short_help="Divide the functions into training, validation and test parts.")
@click.option("--by", type=click.Choice(SPLITS), help="[default: time, or what an import supports]")
@click.option("--protocol", type=PROTOCOLS, help="'paper' keeps copies and leaks.  [default: strict]")
@click.option("--seed", type=SEED, metavar="N", help="For the random and project splits.  [default: 0]")
@click.option("--dates", metavar="A,B", help="Train before A, validate before B, test on the rest. 'none' undoes it.")
@in_dataset
@json_option
def split(by: str | None, protocol: str | None, seed: int | None, dates: str | None, as_json: bool) -> None:
    """Divide the functions into training, validation and test parts, 8:1:1.

    The dataset remembers these settings, and later runs use this split unless they name another.
    """
    from vuleval.datasets.stages import split as stage
    from vuleval.report.sections.dataset import split_table

    if dates is not None and by not in (None, "time"):
        raise UsageError("--dates belongs to --by time.")
    study = open_study()
    by, protocol = stage.with_defaults(study, by or ("time" if dates else None), protocol)
    summary = stage.choose_split(study, by, protocol, seed, None if dates is None else stage.parse_dates(dates)).summary
    print_result(summary, [split_table(summary)], as_json)


def _comparison_tables(found: "Comparison", path: Path) -> list[Table]:
    rows: list[list[Cell]] = [
        [row["table"], row["locked_rows"], row["rows"] or 0, "identical" if row["identical"] else "differs"]
        for row in found.tables
    ]
    notes = [f"The dataset is identical to {path}."] if found.identical else found.causes
    tables = [Table(f"Against {path}", ["Table", "Locked rows", "Rows here", "Content"], rows, notes=notes)]
    if found.differences:
        shown, more = found.differences[:_MOST_DIFFERENCES_SHOWN], len(found.differences) - _MOST_DIFFERENCES_SHOWN
        rows = [[one.table, one.repo or "", (one.commit or "")[:12], one.locked, one.here] for one in shown]
        notes = [f"And {more:,} more; --json lists them all."] if more > 0 else []
        header = ["Table", "Repository", "Commit", "Locked", "Here"]
        tables.append(Table("What differs", header, rows, notes=notes).without_empty_columns())
    return tables


def _print_comparison(found: "Comparison", path: Path, as_json: bool) -> None:
    """Fails if the dataset is not that of the lock file."""
    print_result({"identical": found.identical, **asdict(found)}, _comparison_tables(found, path), as_json)
    if not found.identical:
        raise VulevalError(f"the dataset differs from {path}. It can be used, but scores on it are not comparable.")


@click.command(short_help="Write the small file from which others rebuild this dataset.")
@click.argument("path", required=False, type=click.Path(dir_okay=False, path_type=Path), metavar="[FILE]")
@click.option("--check", is_flag=True, help="Compare the dataset with FILE, and exit 1 if they differ.")
@in_dataset
@json_option
def lock(path: Path | None, check: bool, as_json: bool) -> None:
    """Write the dataset's commits, settings and digests to FILE, by default NAME.lock.json in the workspace.

    'vuleval collect FILE' rebuilds the dataset from it, and says whether the result is identical.
    """
    from vuleval.datasets.locking import lock as stage

    study = open_study()
    path = path or click.get_current_context().obj.workspace / f"{study.dataset.name}.lock.json"
    if check:
        _print_comparison(stage.check(study, path), path, as_json)
        return
    written = stage.lock_dataset(study, path)
    if local := [repo for repo in written["repositories"] if repo.startswith("./")]:
        study.progress.warn(f"whoever rebuilds this needs these local repositories beside the file: {', '.join(local)}")
    rows: list[list[Cell]] = [[name, table["rows"], table["digest"][:12]] for name, table in written["tables"].items()]
    rows += [
        [f"splits/{name}", sum(split["parts"].values()), split["digest"][:12]]
        for name, split in written["splits"].items()
    ]
    notes = [] if "dependencies" in written["tables"] else ["Dependencies are not built, and so are not locked."]
    table = Table(f"Locked in {path}", ["Table", "Rows", "Digest"], rows, notes=notes)
    print_result({"file": str(path), "tables": written["tables"], "splits": written["splits"]}, [table], as_json)
