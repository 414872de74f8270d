"""The card of a dataset that is exported for Hugging Face. Its figures are counted in the exported files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from vuleval.core.display import some
from vuleval.core.progress import counted
from vuleval.core.version import __version__
from vuleval.datasets.formats.hugging_face import SPLIT_NAMES, front_matter
from vuleval.datasets.repositories import is_synthetic
from vuleval.datasets.sources.catalogue import CATALOGUE, credits_for
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.study import Study
from vuleval.documents.document import Cell, Document, Section, Table, joined
from vuleval.documents.formats.markdown import to_markdown
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import Row, read_rows

_COUNTED = ("function_id", "label", "tier", "repo", "commit", "date")
_SPLITS = {
    "time": "The functions are split by the date of their fix: the oldest are for training and the newest for testing.",
    "random": "The functions are split at random, with the seed {seed}.",
    "project": "The functions are split by project, with the seed {seed}, so that no project is in two parts.",
    "published": "The functions are split as the imported dataset's authors published them.",
    "none": "The functions are not split: all of them are for testing.",
}
_PROTOCOLS = {
    "strict": "Under the strict protocol, copies are removed, so that no function's text is in two parts.",
    "paper": "Under the paper protocol, copies are kept. A function may occur many times, and in several parts, "
    "which can flatter a model's scores.",
}
_BY_FIX = (
    "A function is labelled vulnerable if a fix changes its tokens or deletes it. The other functions of the files "
    "that the fix touches are labelled safe. Nobody has checked these labels by hand, and many are wrong: fixes also "
    "tidy sound code, and a safe function may have a fault that nobody has found."
)
_COLUMNS = {
    "function_id": "The id by which 'vuleval score --predictions' knows the function",
    "code": "The function's text",
    "language": "Its language, such as c or c++",
    "dependencies": "The functions that it calls (kind callee) and that call it (kind caller), with their code",
    "label": "1 for vulnerable, 0 for safe",
    "types": "The CWEs of a vulnerable function",
    "fixed_code": "The function after the fix, if the fix changes and keeps it",
    "changed_lines": "The lines of the file that the fix removes or rewrites in it",
    "sole_change": "Whether the fix changes no other function",
    "tier": "Whether a vulnerable label is trusted or doubtful, as judged by a rule. See also trust and reasons",
    "repo": "The fix's repository. See also commit, parent, date, cves and cwes",
    "path": "The function's file. See also name, start_line and end_line",
    "part": "train, valid or test",
    "vuleval_format": "The version of this layout",
}


def _shown(place: str) -> str:
    """A card is made to be published, and the folders of its author's machine are nobody's business."""
    return f"{Path(place).name} (local)" if place.startswith(("/", "./")) else place


def _named_by(study: Study, commits: set[str]) -> list[str]:
    keys = {(row["repo"], row["revision"]) for row in study.dataset.read_claims() if row["commit"] in commits}
    given = [row for row in study.dataset.read_sources(study.progress.warn) if (row["repo"], row["revision"]) in keys]

    def kind(row: Row) -> str:
        if row["mined"]:
            return "commit messages that claim to fix a CVE"
        if row["source"].startswith((CATALOGUE, "CVE-")):
            return "vuleval's built-in catalogue"
        if row["source"].startswith(("/", "./")):
            return f"the author's {Path(row['source']).name}"
        return "vuleval's made-up projects" if is_synthetic(row["source"]) else "the author's own choice of commits"

    unknown = keys - {(row["repo"], row["revision"]) for row in given}
    return sorted(set(map(kind, given))) + ["a source that was not recorded"] * bool(unknown)


def _source(study: Study, totals: Mapping[str, Any], rows: Sequence[Row]) -> Section:
    if study.dataset.is_imported:
        text = f"The functions were imported from files in the format '{totals['format']}'. No label was changed."
    else:
        text = "Each function is cut from a file that a security fix touches, as that file was before the fix."
    if "label" not in rows[0]:
        return Section("Source", f"{text} Projects and commits are not named, as the fixes could then be looked up.")
    if not study.dataset.is_imported:
        text += f" The fixes were named by: {some(_named_by(study, {row['commit'] for row in rows}), 10)}."
    projects = Counter(row["repo"] for row in rows if row["repo"])
    cells: list[list[Cell]] = [[_shown(repo), number] for repo, number in projects.most_common()]
    return Section("Source", text, [Table("Projects", ["Repository", "Functions"], cells)] if cells else [])


def _parts(split: Mapping[str, Any], parts: Mapping[str, Sequence[Row]]) -> Section:
    cells: list[list[Cell]] = []
    for part, rows in parts.items():
        days = sorted(row["date"].date().isoformat() for row in rows if row.get("date")) or [""]
        vulnerable: Cell = sum(row["label"] for row in rows) if "label" in rows[0] else ""
        cells.append([SPLIT_NAMES[part], len(rows), vulnerable, days[0], days[-1]])
    table = Table("In this folder", ["Part", "Functions", "Vulnerable", "First fix", "Last fix"], cells)
    filled = {part["part"] for part in split["parts"] if part["functions"]}
    absent = [
        f"The {name} part {'was not exported' if part in filled else 'is empty, and has no file'}."
        for part, name in SPLIT_NAMES.items()
        if part not in parts
    ]
    text = joined(" ", _SPLITS[split["by"]].format_map(split), _PROTOCOLS[split["protocol"]], *absent)
    return Section("Split", text, [table.without_empty_columns()])


def _labels(totals: Mapping[str, Any], rows: Sequence[Row]) -> Section:
    if "label" not in rows[0]:
        text = "The labels are withheld, with every column that comes from a fix. The dataset's author can score "
        return Section("Labels", text + "a file of your predictions that has the columns function_id and predicted.")
    tiers = Counter(row.get("tier") for row in rows)
    trust = f"Of the vulnerable labels here, {tiers['trusted']:,} are trusted and {tiers['doubtful']:,} doubtful."
    warning = (
        "Give a model only the code, its language and the code of its dependencies. Other columns, and a "
        "dependency's field related, come from the fix and can give the label away."
    )
    return Section("Labels", joined(" ", totals.get("labels", _BY_FIX), trust * ("tier" in rows[0]), warning))


def _licence(study: Study, made_up: bool, rows: Sequence[Row]) -> Section:
    title = "Credit and licence"
    if made_up:
        return Section(title, "The code was made up for vuleval's demo, and is under vuleval's MIT licence.")
    text = (
        "The code belongs to the authors of its projects, and stays under each project's own licence. vuleval has not "
        "checked those licences, and its own MIT licence does not cover this data. Check them before you pass it on."
    )
    if study.dataset.is_imported:
        return Section(title, f"{text} The terms of the imported dataset apply too. Please cite its authors.")
    # Without labels the rows name no commit, and the credit is that of the whole dataset.
    fixes = rows if "label" in rows[0] else read_rows(collected(study).path("fixes"))
    cells: list[list[Cell]] = [list(credit) for credit in sorted(credits_for({fix["commit"] for fix in fixes}))]
    caption = "vuleval's catalogue lists some or all of the fixes. It has their CVEs and commits from these sources."
    return Section(title, text, [Table("Credits", ["Source", "Licence"], cells, caption)] if cells else [])


def dataset_card(study: Study, split: Artifact, files: Mapping[str, Path]) -> str:
    """`files` has each exported part's. Without labels, nothing in the text depends on them."""
    columns, fixes = pq.read_schema(next(iter(files.values()))).names, collected(study)
    wanted = [name for name in _COUNTED if name in columns]
    parts = {part: pq.read_table(path, columns=wanted).to_pylist() for part, path in files.items()}
    rows, totals = [row for own in parts.values() for row in own], fixes.summary
    made_up = totals["synthetic"] and all(is_synthetic(fix["repo"] or "") for fix in read_rows(fixes.path("fixes")))
    meanings: list[list[Cell]] = [[name, text] for name, text in _COLUMNS.items() if name in columns]
    loading = ["from datasets import load_dataset", 'parts = load_dataset("PATH/TO/THIS/FOLDER")']
    sections = [
        Section("Loading", "A row is one function. What is not known is null.", commands=loading),
        Section("Columns", blocks=[Table("The main columns", ["Column", "Meaning"], meanings)]),
        _source(study, totals, rows),
        _parts(split.summary, parts),
        _labels(totals, rows),
        _licence(study, made_up, rows),
    ]
    warning = f"{'This' if made_up else 'Some of this'} data is synthetic: its code and its CVE ids are made up."
    subtitle = f"{counted(len(rows), 'function')} for vulnerability detection, exported by vuleval {__version__}."
    document = Document(study.dataset.name, [warning] * totals["synthetic"], sections, subtitle)
    return front_matter(study.dataset.name, "mit" if made_up else "other", files) + to_markdown(document)
