"""Fix lists: tables that say which commit of which repository fixed what."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.datasets.claims import Claim
from vuleval.datasets.id_columns import IdColumns
from vuleval.system.files.delimited import Column, DelimitedRow, read_delimited, shown
from vuleval.system.git.links import split_commit_url
from vuleval.system.git.remotes import normalise_repo

_COMMIT_NAMES = ("commit_id", "commit_hash", "commit_sha", "fix_commit", "sha", "hash", "revision", "commits")
# Neither of the first two is required, as a link to a commit can stand for both.
_COLUMNS = (
    Column("repo", ("repository", "repo_url", "repository_url", "project_url", "git_url", "url"), required=False),
    Column("commit", (*_COMMIT_NAMES, "commit_url", "commit_link", "fix", "link"), required=False),
    Column("cve", ("cve_id", "cves", "cve_ids"), required=False),
    Column("cwe", ("cwe_id", "cwes", "cwe_ids"), required=False),
)
_NOTHING = re.compile(r"(?i)n/?a|#n/a|nan|none|null|unknown|-+|(?:NVD-)?CWE-(?:noinfo|other|unknown)")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
# A real hash has no sign, point or comma; a real tag has no exponent.
_MANGLED = re.compile(r"(?i)\d+(?:[.,]\d+)?e[+-]\d+|\d+[.,]\d+e\d+|\d{5,}[.,]0+|\d{1,3}(?:[,. ]\d{3}){2,}|inf|#\w+[!?]")


def _words(cell: str) -> list[str]:
    """The ids in a cell, which may also be a list as Python or JSON writes it."""
    joined = re.sub(r"(?i)\b(CVE|CWE)[ _]?(?=\d)", r"\1-", cell.translate(_DASHES))
    words = re.split(r"""(?:[\s,;|&\[\]"']|(?<=\d)/|\band\b)+""", joined)
    return [word for word in words if word and not _NOTHING.fullmatch(word)]


def typed_cves(text: str) -> list[str]:
    """The ids of an argument that holds nothing but CVE ids, in any letter case."""
    found = [re.fullmatch(r"(?ai)CVE-(\d{4})[-_](\d{4,})\.?", word) for word in _words(text)]
    return [f"CVE-{match[1]}-{match[2]}" for match in found if match] if all(found) else []


def _cves(row: DelimitedRow) -> tuple[str, ...]:
    found = set()
    for word in _words(row["cve"]):
        if not (match := re.fullmatch(r"(?ai)(?:CVE-)?(\d{4})[-_](\d{4,})", word)):
            raise row.error(f"{shown(word)} is not a CVE id. Write it like CVE-2021-12345, or leave the cell empty.")
        found.add(f"CVE-{match[1]}-{match[2]}")
    return tuple(sorted(found))


def _cwes(row: DelimitedRow) -> tuple[str, ...]:
    found = set()
    # Advisories put the weakness's name after its id.
    named = re.match(r"(?i)CWE-\d+(?::| -)? +\(?(?!and\b|CWE|NVD)[a-z]", row["cwe"])
    # A column of numbers with a gap in it is saved as 787.0.
    words = re.findall(r"(?i)CWE-\d+", row["cwe"]) if named else _words(re.sub(r"[.,]0+$", "", row["cwe"]))
    for word in words:
        if not (match := re.fullmatch(r"(?ai)(?:CWE-)?(\d{1,18})", word)):
            raise row.error(f"{shown(word)} is not a CWE id. Write it like CWE-787 or 787, or leave the cell empty.")
        found.add(int(match[1]))
    return tuple(f"CWE-{number}" for number in sorted(found))


def _revision(row: DelimitedRow, word: str) -> str:
    if "://" in word:
        raise row.error(f"{shown(word)} is not a link to one commit. Give the commit's hash.")
    # Spreadsheets keep 15 digits of a number and fill the rest with zeros. They drop leading zeros too.
    if _MANGLED.fullmatch(word) or re.fullmatch(r"[1-9]\d{14}0{5,}|[1-9]\d{4,5}", word):
        raise row.error(
            f"the commit {shown(word)} looks like a hash that a spreadsheet turned into a number. "
            "Format the column as text and enter the hash again."
        )
    return word.lower() if re.fullmatch(r"[0-9a-fA-F]{4,64}", word) else word


def _commits(row: DelimitedRow) -> list[str]:
    """The commit cell's entries. It is split only where every part is a hash or a link."""
    # These are the two ways to make a spreadsheet keep a hash as text.
    cell = re.sub(r"""^="(.*)"$|^'(.*?)'?$""", r"\1\2", row["commit"])
    parts = [part.rstrip(",;") for part in cell.split()] if "://" in cell else re.split(r"[\s,;|]+", cell)
    if all(re.fullmatch(r"[0-9a-fA-F]{7,64}", part) or split_commit_url(part) for part in parts):
        return parts
    return [cell] if cell else []


def _with_ids(rows: list[DelimitedRow], name: str, warn: Callable[[str], None]) -> list[DelimitedRow]:
    """Reads ids from a column under another heading, if it is the only one with any and holds nothing else."""
    kind, ids, first = name.upper(), {"cve": _cves, "cwe": _cwes}[name], rows[0]
    columns = IdColumns(kind)
    for row in rows:
        columns.add(row.unread)
    if not (found := [at for at in first.unread if at in columns.found]):
        return rows
    headings, has_own = " and ".join(map(shown, found)), any(row[name] for row in rows)
    if len(found) == 1 and not has_own:
        (at,) = found
        filled = [replace(row, cells={**row.cells, name: row.unread[at].strip()}) for row in rows]
        with suppress(VulevalError):
            if any(list(map(ids, filled))):
                warn(f"{first.path}: {kind} ids are read from the column {headings}. Name it '{name}' to confirm that.")
                return filled
    # A column of links or titles may only repeat the ids that are read.
    if not has_own or any(
        not set(re.findall(rf"{kind}-\d+(?:-\d+)?", row.unread[at].upper())) <= set(ids(row))
        for row in rows
        for at in found
    ):
        warn(
            f"{first.path}: the {kind} ids under {headings} are not read. "
            f"If they belong to the fixes, put them in one column named '{name}'."
        )
    return rows


def read_fix_list(path: Path, warn: Callable[[str], None] | None = None) -> list[Claim]:
    """One claim per commit of each row, in the file's order. Local paths count from the list's own folder.

    With someone to `warn`, ids are also looked for under other headings.
    """
    repo_of = lru_cache(maxsize=None)(lambda cell: normalise_repo(cell, path.absolute().parent))
    claims = []
    rows = list(read_delimited(path, _COLUMNS))
    if rows and warn:
        rows = _with_ids(_with_ids(rows, "cve", warn), "cwe", warn)
    for row in rows:
        link = split_commit_url(row["repo"])
        commits = _commits(row) or ([row["repo"]] if link else [])
        if not commits:
            raise row.error(_lacking(row, "commit", "a hash, a tag or a link to a commit"))
        for word in commits:
            if not (found := split_commit_url(word)):
                revision = _revision(row, word)
                if not row["repo"]:
                    raise row.error(_lacking(row, "repo", "the repository's URL or path"))
                found = (link[0] if link else repo_of(row["repo"]), revision)
            elif row["repo"] and not link and os.path.isdir(repo_of(row["repo"])):  # noqa: PTH112
                # A clone on this machine serves better than the host that the link names.
                found = (repo_of(row["repo"]), found[1])
            claims.append(Claim(*found, _cves(row), _cwes(row)))
    if not claims:
        raise VulevalError(f"{path} lists no fixes. Add a row with a repo and a commit under its header.")
    return claims


def _lacking(row: DelimitedRow, name: str, what: str) -> str:
    if name in row.cells:
        return f"the {name} cell is empty. Give {what}, or remove the row."
    return f"the header has no column named '{name}'. Add one with {what}."
