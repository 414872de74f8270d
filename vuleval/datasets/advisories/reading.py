"""Turns a file, folder or archive of advisories into claims."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.records import Skipped
from vuleval.datasets.advisories.formats import advisories_in
from vuleval.datasets.advisories.records import Advisory
from vuleval.datasets.claims import Claim
from vuleval.system.files.archives import Member, open_members
from vuleval.system.files.text_files import as_text, bare_json

WITHDRAWN = "advisory withdrawn"
NO_COMMIT = "advisory names no fix commit"
NOT_ADVISORY = "not an advisory"
NOT_JSON = "not valid JSON"

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPACE = re.compile(r"\s*")


@dataclass
class Advised:
    claims: list[Claim] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def holds_advisories(path: Path) -> bool:
    """Whether a source is a folder, an archive or JSON, and so no fix list."""
    if path.is_dir():
        return True
    with open_members([path]) as members:
        if len(members) != 1 or not members[0].named:
            return True
        with members[0].open() as stream, as_text(stream, path) as file:
            return bool(re.match(r'\s*(?:\[\s*[{\]]|\{\s*["}])', bare_json(file.read(4096))))


def _documents(member: Member) -> Iterator[object]:
    """One JSON value, or several in a row as JSON lines has them."""
    with member.open() as stream, as_text(stream, Path(member.place)) as file:
        text = bare_json(file.read())
    decoder, at = json.JSONDecoder(strict=False), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


def _records(member: Member, skipped: list[Skipped]) -> list[Advisory]:
    try:
        found = [record for document in _documents(member) for record in advisories_in(document)]
    except (ValueError, RecursionError) as error:
        where = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else "cannot be read"
        if member.named:
            raise VulevalError(f"{member.place}, {where}. Mend the JSON there, or download it again.") from None
        skipped.append(Skipped("collect", member.name, NOT_JSON, detail=where))
        return []
    for number, record in enumerate(found, 1):
        if record is None:
            skipped.append(Skipped("collect", member.name + f", record {number}" * (len(found) > 1), NOT_ADVISORY))
    return list(filter(None, found))


def read_advisories(path: Path) -> Advised:
    advised = Advised()
    with open_members([path]) as members:
        wanted = [member for member in members if member.named or member.name.lower().endswith(_SUFFIXES)]
        records = [record for member in wanted for record in _records(member, advised.skipped)]
    if not records:
        raise VulevalError(
            f"{path} holds no OSV, CVE JSON 5 or NVD record. Give such files, a fix list (CSV), "
            "or the top folder of a git clone."
        )
    standing = [record for record in records if not record.withdrawn]
    # One CVE often comes as two records, of which one has the commit and the other the CWE.
    cwes: dict[str, set[str]] = {}
    for record in standing:
        for cve in record.cves:
            cwes.setdefault(cve, set()).update(record.cwes)
    fixed = {cve for record in standing if record.fixes for cve in record.cves}
    for record in records:
        if record.withdrawn:
            advised.skipped.append(Skipped("collect", record.id, WITHDRAWN))
        elif fixes := record.fixes:
            types = tuple(sorted(set(record.cwes).union(*(cwes[cve] for cve in record.cves))))
            advised.claims += [Claim(repo, commit, record.cves, types, advised=True) for repo, commit in fixes]
        elif not record.cves or not fixed.issuperset(record.cves):
            advised.skipped.append(Skipped("collect", record.id, NO_COMMIT))
    return advised
