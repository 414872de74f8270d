"""The commands that make a dataset, from fixes or a published one, and the one that locks it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vuleval.cli.options import COUNT, ENGINES, PROTOCOLS, in_dataset, open_study, shared
from vuleval.cli.output import print_result
from vuleval.cli.progress import TerminalProgress
from vuleval.core.choices import DATE_ORDERS, SPLITS
from vuleval.core.dates import parse_date
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Table

if TYPE_CHECKING:
    from vuleval.datasets.stages.locking import Comparison
    from vuleval.datasets.study import Study

_MOST_DIFFERENCES_SHOWN = 20
_SEED = click.IntRange(min=0, max=2**32 - 1)
_IMPORTED = ("functions", "vulnerable", "pairs", "fixes", "repositories", "cves", "dependencies", "related")
# What a table calls the counts in a stage's summary, where that is not their key.
_WORDS = {"cves": "CVEs", "unresolved": "Unresolved calls", "skipped_files": "Files skipped", "tiers": "Tier"}
_IMPORT_WORDS = _WORDS | {"fixes": "Commits", "repositories": "Projects", "parts": "Published part", "notes": "Noted"}


def _counts_table(summary: Mapping[str, Any], keys: Iterable[str], words: Mapping[str, str]) -> Table:
    """A key holds one count, or one for each kind."""
    rows: list[list[Cell]] = []
    for key in keys:
        name, found = words.get(key, key.capitalize()), summary.get(key, {})
        rows += [[f"{name}: {kind}", n] for kind, n in found.items()] if isinstance(found, Mapping) else [[name, found]]
    return Table(f"Dataset {summary['dataset']}{' (synthetic)' * summary['synthetic']}", ["What", "Count"], rows)


def _print_counts(study: "Study", made: Mapping[str, Any], *keys: str) -> None:
    from vuleval.datasets.stages.collect import collected

    summary = {"dataset": study.dataset.name, **made, "synthetic": collected(study).summary["synthetic"]}
    print_result(summary, [_counts_table(summary, [*keys, "skipped", "skipped_files"], _WORDS)])


def _dry_run(
    sources: tuple[str, ...], repos: tuple[str, ...], limit: int | None, since: datetime | None, full_clones: bool
) -> None:
    from vuleval.datasets.sources.catalogue import download_note
    from vuleval.datasets.sources.reading import read_sources
    from vuleval.datasets.sources.screening import RULED_OUT, Screen
    from vuleval.datasets.study import count_reasons, list_reasons
    from vuleval.system.git.transfers import Network

    named, screen = (
        read_sources(sources, repos, Path(), progress=TerminalProgress()),
        Screen(since, Network(offline=True)),
    )
    by_repo = (screen.ruled_out(repo, own) for repo, own in named.by_repo().items())
    verdicts = {claim: verdict for own in by_repo for claim, verdict in own.items() if verdict["reason"] in RULED_OUT}
    named.claims = [claim for claim in named.claims if claim not in verdicts]
    listed = [(claim.repo, claim.revision, claim.cves, claim.cwes) for claim in named.claims[:limit]]
    for text in named.warnings:
        TerminalProgress().warn(text)
    if reasons := count_reasons([*map(asdict, named.skipped), *verdicts.values()]):
        click.echo(f"collect: would skip {list_reasons(reasons)}", err=True)
    if size := download_note(named.repos, full_clones):
        click.echo(f"collect: {size}", err=True)
    mined = [(repo, None, (), ()) for repo in named.to_mine]
    records = [dict(zip(("repo", "commit", "cves", "cwes"), row, strict=True)) for row in (*listed, *mined)]
    rows: list[list[Cell]] = [[repo, commit, " ".join(cves), " ".join(cwes)] for repo, commit, cves, cwes in listed]
    rows += [[repo, "(its messages would be mined)", "", ""] for repo in named.to_mine]
    note = f"Commits: {len(listed):,}. Repositories: {len({row[0] for row in rows}):,}. Nothing was cloned or stored."
    if since or any(claim.advised for claim in named.claims):
        note += " Commits of projects with no clone at hand may yet be skipped, for their date or their language."
    table = Table("What the sources name", ["Repository", "Commit", "CVEs", "CWEs"], rows, notes=[note])
    print_result(records, [table])


@click.command(short_help="Add CVE fixes to a dataset.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--repo", "repos", multiple=True, metavar="TEXT", help="Keep repositories whose URL contains TEXT.")
@click.option("--since", metavar="DATE", help="Only fixes committed on or after DATE, such as 2025-06-30 or 2025.")
@click.option("--limit", type=COUNT, metavar="N", help="Stop after N fixes.")
@click.option("--offline", is_flag=True, help="Use only the clones at hand.")
@click.option("--full-clones", is_flag=True, help="Download everything now, so that no later stage needs the network.")
@click.option("--replace", is_flag=True, help="Take each source as it now stands, in place of what it gave before.")
@click.option("--dry-run", is_flag=True, help="List what the sources name; clone and store nothing.")
@in_dataset
def collect(
    sources: tuple[str, ...],
    repos: tuple[str, ...],
    since: str | None,
    limit: int | None,
    offline: bool,
    full_clones: bool,
    replace: bool,
    dry_run: bool,
) -> None:
    """Add CVE fixes to a dataset.

    A SOURCE is a fix list (CSV with repo and commit, optionally cve and cwe), advisories (OSV, CVE JSON 5 or
    NVD; a file, folder or archive), a link to a commit, or a git URL or path whose messages are mined for CVE ids.
    Of advisories, only the fixes that change C or C++ files are kept.

    No source means the built-in catalogue of 40 projects. 'catalogue:all' has 219, and 'catalogue:unchecked' has
    Linux and ten other giants, whose commits were not checked. A CVE id stands for its fixes in any of these.
    A lock file alone is rebuilt in full, and compared with the result.
    """
    start = None if since is None else parse_date("--since", since)
    if dry_run:
        _dry_run(sources, repos, limit, start, full_clones)
        return
    from vuleval.datasets.sources.lock_files import is_lock_file
    from vuleval.datasets.stages import collect as stage
    from vuleval.store.dataset import DEFAULT_NAME

    study = open_study(create=DEFAULT_NAME)
    if len(sources) == 1 and not (repos or limit or start) and is_lock_file(Path(sources[0])):
        from vuleval.datasets.stages.locking import rebuild

        if replace:
            raise UsageError("a lock file stands for a whole dataset. Leave --replace out, and name a new one with -d.")
        _print_comparison(rebuild(study, Path(sources[0]), offline, full_clones), Path(sources[0]))
        return
    request = stage.CollectRequest(
        sources, repos, limit, offline, replace=replace, full_clones=full_clones, since=start
    )
    _print_counts(study, stage.collect(study, request).summary, "fixes", "repositories", "cves")


@click.command("slice")
@click.option(
    "--include-tests/--no-include-tests", default=None, help="Also cut tests, fuzzers and examples. Remembered."
)
@in_dataset
def slice_(include_tests: bool | None) -> None:
    """Cut the touched files into labelled functions."""
    from vuleval.datasets.stages.slice import sliced
    from vuleval.store.publishing import published_artifact

    study = open_study(rebuild=True)
    summary = sliced(study, include_tests).summary
    tiers = published_artifact(study.dataset, "labels")
    counts = {**summary, "tiers": tiers.summary if tiers else {}}
    _print_counts(study, counts, "fixes", "functions", "vulnerable", "tiers")


@click.command()
@click.option("--engine", type=ENGINES, help="What finds the calls. Remembered.  [default: builtin]")
@in_dataset
def deps(engine: str | None) -> None:
    """Find each function's callers and callees."""
    from vuleval.datasets.stages import deps as stage

    study = open_study(rebuild=True)
    _print_counts(study, stage.deps(study, engine).summary, "dependencies", "related", "unresolved")


@click.command(short_help="Divide the functions into training, validation and test parts.")
@click.option("--by", type=click.Choice(SPLITS), help="[default: time, or what an import supports]")
@click.option("--protocol", type=PROTOCOLS, help="'paper' keeps copies and leaks.  [default: strict]")
@click.option("--seed", type=_SEED, metavar="N", help="For the random and project splits.  [default: 0]")
@click.option("--dates", metavar="A,B", help="Train before A, validate before B, test on the rest. 'none' undoes it.")
@in_dataset
def split(by: str | None, protocol: str | None, seed: int | None, dates: str | None) -> None:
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
    print_result(summary, [split_table(summary)])


def _print_comparison(found: "Comparison", path: Path) -> None:
    """Fails if the dataset is not that of the lock file."""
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
    print_result({"identical": found.identical, **asdict(found)}, tables)
    if found.idle_fixes:
        fixes = counted(found.idle_fixes, "fix", "fixes")
        raise VulevalError(
            f"the dataset differs from {path} only in {fixes} without functions. Scores on it are comparable."
        )
    if not found.identical:
        raise VulevalError(f"the dataset differs from {path}. It can be used, but scores on it are not comparable.")


@click.command(short_help="Write the small file from which others rebuild this dataset.")
@click.argument("path", required=False, type=click.Path(dir_okay=False, path_type=Path), metavar="[FILE]")
@click.option("--check", is_flag=True, help="Compare the dataset with FILE, and exit 1 if they differ.")
@in_dataset
def lock(path: Path | None, check: bool) -> None:
    """Write the dataset's commits, settings and digests to FILE, by default NAME.lock.json in the workspace.

    'vuleval collect FILE' rebuilds the dataset from it, and says whether the result is identical.
    """
    from vuleval.datasets.stages import locking as stage

    study = open_study()
    path = path or shared().workspace / f"{study.dataset.name}.lock.json"
    if check:
        _print_comparison(stage.check(study, path), path)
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
    print_result({"file": str(path), "tables": written["tables"], "splits": written["splits"]}, [table])


def _columns(given: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for text in given:
        field, sign, name = (part.strip() for part in text.partition("="))
        if not sign or (not name and field in ("code", "label")) or columns.setdefault(field, name) != name:
            raise UsageError(f"--column {text}: give each field once, as FIELD=NAME, such as code=func.")
    return columns


def _import_tables(summary: Mapping[str, Any]) -> Iterator[Table]:
    keys = [key for key in _IMPORTED if summary[key] or key == "vulnerable"]
    counts = _counts_table(summary, [*keys, "parts", "notes", "skipped"], _IMPORT_WORDS)
    notes = [f"Runs use --split {summary['split']} --protocol {summary['protocol']} unless they name another."]
    if (summary["split"], summary["protocol"]) == ("published", "strict"):
        notes.append("That removes copies. To check a published number, keep every row with --protocol paper.")
    yield replace(counts, caption=summary["labels"], notes=notes)
    header = ["View", "Scope", "Samples", "Vulnerable"]
    if rows := [[view[name.lower()] for name in header] for view in summary["views"]]:
        yield Table("Views", header, rows, "Only --task type asks about whole programs.")


@click.command("import", short_help="Bring a published dataset or a table in.")
@click.argument("format_", metavar="FORMAT")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="PATH...")
@click.option(
    "--column", "columns", multiple=True, metavar="FIELD=NAME", help="Read a field from the column NAME, or from none."
)
@click.option(
    "--vulnerable", multiple=True, metavar="VALUE", help="The label that means vulnerable, such as 2 of 1 and 2."
)
@click.option("--date-order", type=click.Choice(DATE_ORDERS), help="For dates such as 01/02/2024.  [default: inferred]")
@click.option("--language", "languages", multiple=True, metavar="NAME", help="Also keep this language, or 'all'.")
@click.option("--replace", is_flag=True, help="Replace the import that the dataset holds.")
@click.option(
    "--max-unpacked", type=float, metavar="GIB", help="Refuse an archive that unpacks to more.  [default: 64]"
)
@in_dataset
def import_(format_: str, columns: tuple[str, ...], max_unpacked: float | None, **given: Any) -> None:
    """Bring a published dataset or a table in.

    FORMAT is vuleval, reposvul, primevul, bigvul, devign, diversevul, reveal, megavul, cvefixes, d2a, vulbench, or
    table for any CSV, JSON or parquet. A PATH is a file, a folder or an archive, compressed or not. Files with train,
    valid or test in their names make the published split. Without a PATH, vulbench clones its authors' repository.
    """
    from vuleval.datasets.stages.importing import ImportRequest, import_dataset
    from vuleval.store.dataset import DEFAULT_NAME
    from vuleval.system.files.archives import GIB, MOST_UNPACKED_BYTES

    if max_unpacked is not None and not 0 < max_unpacked < math.inf:
        raise UsageError("--max-unpacked takes a size in GiB, such as 100.")
    most = MOST_UNPACKED_BYTES if max_unpacked is None else int(max_unpacked * GIB)
    study = open_study(create=DEFAULT_NAME)
    request = ImportRequest(format_.lower(), columns=_columns(columns), most_unpacked_bytes=most, **given)
    made = import_dataset(study, request)
    settings = study.dataset.settings
    summary = {"dataset": study.dataset.name, **made.summary, "split": settings["by"], "protocol": settings["protocol"]}
    print_result(summary, _import_tables(summary))
