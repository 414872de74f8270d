"""Turns a file, folder or archive of OSV, CVE JSON 5 or NVD records into claims.

Only the newest version of a record counts. One with no fix commit is listed as skipped, unless another record gives
one for its CVE. Which of the commits change C or C++ is for `screening` to say.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.core.records import Skipped
from vuleval.datasets.claims import Claim, Description, SourceClaims
from vuleval.datasets.sources.advisory_formats import Advisory, advisories_in
from vuleval.languages.c.paths import language_of
from vuleval.system.files.archives import Member, open_members
from vuleval.system.files.text_files import as_text, bare_json
from vuleval.system.git.repository import MissingObjectError, Repository

WITHDRAWN = "advisory withdrawn"
NO_COMMIT = "advisory names no fix commit"
NOT_ADVISORY = "not an advisory"
NOT_JSON = "not valid JSON"

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_CVE = re.compile(r"(?i)CVE-\d{4}-\d{4,}")
_SPACE = re.compile(r"\s*")


def holds_advisories(path: Path) -> bool:
    """Whether a source is a folder, an archive or JSON, and so no fix list."""
    if path.is_dir():
        return True
    with open_members([path]) as members:
        if len(members) != 1 or not members[0].named:
            return True
        with members[0].open() as stream, as_text(stream, path) as file:
            return bool(re.match(r'\s*(?:\[\s*[{\]]|\{\s*["}])', bare_json(file.read(4096))))


def is_database_clone(path: Path) -> bool:
    """Whether a git repository is mostly JSON files and has no C or C++, so that mining it would be in vain."""
    with suppress(MissingObjectError), Repository(path) as repository:
        files = repository.files("HEAD")
        return 2 * sum(name.endswith(_SUFFIXES) for name in files) > len(files) and not any(map(language_of, files))
    return False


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


def _latest(records: Sequence[Advisory]) -> list[Advisory]:
    """Of two versions of one record, the later holds. The times are in UTC, to varying precision."""
    newest: dict[tuple[str, str], str] = defaultdict(str)
    for record in records:
        newest[record.format, record.id] = max(newest[record.format, record.id], record.modified[:19])
    return [record for record in records if record.modified[:19] == newest[record.format, record.id]]


def _cves_of(records: Sequence[Advisory]) -> list[tuple[str, ...]]:
    """Of each record. An alias holds both ways, an upstream id one way, and both hold through other records."""
    leads: dict[str, set[str]] = defaultdict(set)
    for record in records:
        leads[record.id].update(record.aliases, record.upstream)
        for alias in record.aliases:
            leads[alias].add(record.id)
    found = []
    for record in records:
        reached, new = set[str](), {record.id}
        while new:
            reached |= new
            # A CVE is the end of the way, or one record about two would give each the other's fixes.
            onward = (name for name in new if name == record.id or not _CVE.search(name))
            new = {other for name in onward for other in leads[name]} - reached
        found.append(tuple(sorted({cve.upper() for name in reached for cve in _CVE.findall(name)})))
    return found


def _all_records(path: Path, skipped: list[Skipped], progress: Progress) -> list[Advisory]:
    with ExitStack() as stack:
        members = stack.enter_context(open_members([path]))
        # The CVE list is published as a zip file inside a zip file.
        for packed in [member for member in members if not member.named and member.name.lower().endswith(".zip")]:
            try:
                inner = stack.enter_context(open_members([stack.enter_context(packed.on_disk())]))
                members += [member for member in inner if not member.named]
            except VulevalError:
                skipped.append(Skipped("collect", packed.name, "unreadable archive"))
        wanted = [member for member in members if member.named or member.name.lower().endswith(_SUFFIXES)]
        advance, records = stack.enter_context(progress.task("reading advisories", len(wanted))), []
        for member in wanted:
            records += _records(member, skipped)
            advance(1)
    return records


def read_advisories(path: Path, progress: Progress | None = None) -> SourceClaims:
    advised = SourceClaims()
    records = _all_records(path, advised.skipped, progress or Progress())
    if not records:
        raise VulevalError(
            f"{path} holds no OSV, CVE JSON 5 or NVD record. Give such files, a fix list (CSV), "
            "or the top folder of a git clone."
        )
    records = _latest(records)
    standing = [record for record in records if not record.withdrawn]
    advised.skipped += [Skipped("collect", record.id, WITHDRAWN) for record in records if record.withdrawn]
    read = [(record, cves, record.fixes) for record, cves in zip(standing, _cves_of(standing), strict=True)]
    # One CVE often comes as two records, of which one has the commit and the other the CWE.
    about: dict[str, list[Advisory]] = defaultdict(list)
    for record, cves, _ in read:
        # A distribution's notice of several faults does not say which of its words are about which.
        for cve in () if record.upstream and len(cves) > 1 else cves:
            about[cve].append(record)
    cwes = {cve: {cwe for record in own for cwe in record.cwes} for cve, own in about.items()}
    for cve, own in about.items():
        prose = "\n".join(text for record in own for text in record.descriptions)
        places = frozenset(place for record in own for place in record.places if place)
        advised.descriptions.append(Description(cve, tuple(sorted(cwes[cve])), prose, places))
    fixed = {cve for _, cves, fixes in read if fixes for cve in cves}
    for record, cves, fixes in read:
        types = tuple(sorted(record.cwes.union(*(cwes.get(cve, ()) for cve in cves))))
        advised.claims += [
            Claim(repo, commit, cves, types, advised=True, before=record.written_by) for repo, commit in fixes
        ]
        if not fixes and not (cves and fixed.issuperset(cves)):
            advised.skipped.append(Skipped("collect", record.id, NO_COMMIT))
    return advised
