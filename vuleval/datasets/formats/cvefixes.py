"""CVEfixes: a SQLite database of the methods that each fix changed, as they were before and after it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import Any

from vuleval.core.errors import VulevalError
from vuleval.datasets.formats.cells import BadRowError, Cells
from vuleval.datasets.formats.records import FunctionRecord, Hints, Importer, Item
from vuleval.datasets.formats.rows import pick_files
from vuleval.datasets.formats.table import record_of
from vuleval.system.files.archives import Member

# CVEs and repositories are looked up apart, as joining them would repeat a method for each.
_METHODS = """
    SELECT m.method_change_id AS id, m.file_change_id AS file, m.name, m.signature, m.start_line, m.end_line, m.code,
           m.before_change AS label, f.hash AS "commit", f.old_path, f.new_path, f.programming_language AS language
    FROM method_change AS m LEFT JOIN file_change AS f ON f.file_change_id = m.file_change_id
    ORDER BY m.file_change_id, m.rowid
"""


def _facts(database: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    """By commit."""
    cwes = defaultdict(list)
    for cve, cwe in database.execute("SELECT cve_id, cwe_id FROM cwe_classification"):
        cwes[cve].append(cwe)
    facts: dict[str, dict[str, Any]] = defaultdict(lambda: {"cves": [], "cwes": []})
    for commit, cve, repo in database.execute("SELECT hash, cve_id, repo_url FROM fixes ORDER BY repo_url DESC"):
        facts[commit]["cves"].append(cve)
        facts[commit]["cwes"] += cwes[cve]
        facts[commit]["repo"] = repo
    for commit, date, parents in database.execute("SELECT hash, committer_date, parents FROM commits"):
        first = next(iter(Cells("", {"parents": parents}).texts("parents") or ()), None)
        facts[commit] |= {"date": date, "parent": first}
    return facts


def _paired(methods: Sequence[tuple[Mapping[str, Any], FunctionRecord]]) -> list[FunctionRecord]:
    """One file's methods. A pair shares a signature or, where the fix changed that, a name that no other has."""
    records = [record for _, record in methods]
    for column in ("signature", "name"):
        groups = defaultdict(list)
        for at, (row, _) in enumerate(methods):
            if row[column] and not records[at].pair:
                groups[row[column]].append(at)
        for group in groups.values():
            if sorted(records[at].label for at in group) == [0, 1]:
                after, before = sorted(group, key=lambda at: records[at].label)
                pair = records[before].key
                records[before] = replace(records[before], pair=pair, fixed_code=records[after].code)
                records[after] = replace(records[after], pair=pair)
    return records


def _methods(database: sqlite3.Connection, place: str) -> Iterator[Item]:
    facts = _facts(database)
    for _, rows in groupby(map(dict, database.execute(_METHODS)), lambda row: row["file"]):
        methods = []
        for row in rows:
            cells = Cells(f"{place}, method {row['id']}", row | facts.get(row["commit"], {}))
            try:
                path = cells.text("old_path" if cells.flag("label") else "new_path")
                if not cells.text("code"):
                    raise cells.lacks("code")
                methods.append((row, record_of(cells.plus(path=path))))
            except BadRowError as error:
                yield error.at(cells.place)
        yield from _paired(methods)


def _read_database(member: Member) -> Iterator[Item]:
    with member.open() as stream:
        if not stream.peek(16).startswith(b"SQLite format 3"):
            raise VulevalError(
                f"{member.place} is no SQLite database. Load CVEfixes' SQL dump into one first: "
                "gzip -dc CVEfixes.sql.gz | sqlite3 CVEfixes.db"
            )
    try:
        with (
            member.on_disk() as path,
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database,
        ):
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("PRAGMA trusted_schema = OFF")
            yield from _methods(database, member.place)
    except sqlite3.Error as error:
        raise VulevalError(f"{member.place} is not a whole CVEfixes database ({error}). Build it again.") from None


def _read(members: Sequence[Member], _hints: Hints) -> Iterator[Item]:
    files = yield from pick_files(members, (".db", ".sqlite", ".sqlite3"))
    dumps = [member for member in members if member.name.endswith(".sql")]
    for member in files or dumps:
        yield from _read_database(member)


CVEFIXES = Importer(
    _read,
    "The labels are CVEfixes', by Bhandari, Naseer and Moonen: a function that a CVE fix changed is vulnerable "
    "before the fix, and safe after it.",
)
