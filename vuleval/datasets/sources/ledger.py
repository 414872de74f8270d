"""Remembers which source gave each claim and each of its ids, so that a corrected source can take its word back.

A file is known by its path, and is recognised after it has been moved or renamed. With `--repo`, only those
repositories are replaced. Without `--replace`, a file that has lost or changed rows gets a warning.
"""

import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from vuleval.core.progress import counted
from vuleval.datasets.claims import SourceClaims
from vuleval.datasets.sources.resolving import DESCRIBED, description_row
from vuleval.datasets.study import Study
from vuleval.store.atomic import write_text
from vuleval.store.tables import Row

# The source of what the first release collected, as it kept no record.
_UNKNOWN = ""
_COLUMNS = ("cves", "cwes", "names")

ClaimKey = tuple[str, str, bool]
# For each claim, its ids and names as (column, value).
Said = dict[ClaimKey, set[tuple[str, str]]]


def key_of(row: Row) -> ClaimKey:
    return row["repo"], row["revision"], row["mined"]


def _said(rows: Iterable[Row]) -> Said:
    said: Said = {}
    for row in rows:
        named = {"names": row["detail"].split()} if row.get("reason") == DESCRIBED else {}
        values = {(column, value) for column in _COLUMNS for value in (row | named).get(column, ())}
        said.setdefault(key_of(row), set()).update(values)
    return said


def _columns(values: set[tuple[str, str]]) -> Row:
    return {column: sorted(value for own, value in values if own == column) for column in _COLUMNS}


def _rows_of(source: SourceClaims, found: Sequence[Row]) -> Iterator[Row]:
    for claim in source.claims:
        yield {"repo": claim.repo, "revision": claim.revision, "mined": False, "cves": claim.cves, "cwes": claim.cwes}
    yield from (row for row in found if row["mined"] and row["repo"] in source.to_mine)
    yield from ({"repo": "", "revision": item.item, "mined": False} for item in source.skipped)
    yield from (description_row(said, {}) for said in source.descriptions)


class Ledger:
    """For one `collect`. `claims` are the dataset's, which `take_back` changes.

    `wanted` and `since` are as `--repo` and `--since` give them. Nothing outside them is taken back.
    """

    def __init__(
        self, study: Study, claims: dict[ClaimKey, Row], wanted: Sequence[str], since: datetime | None
    ) -> None:
        self._study, self._claims, self._wanted, self._since = study, claims, wanted, since
        self._workspace = study.dataset.workspace.resolve()
        rows = [row for row in study.dataset.read_sources(study.progress.warn) if key_of(row) in claims]
        grouped = defaultdict(list)
        for row in rows:
            grouped[row["source"]].append(row)
        self._given: dict[str, Said] = defaultdict(dict, {name: _said(own) for name, own in grouped.items()})
        recorded = _said(rows)
        for key, values in _said(claims.values()).items():
            if key not in recorded or not values <= recorded[key]:
                self._given[_UNKNOWN].setdefault(key, set()).update(values - recorded.get(key, set()))
        # Of this command's sources: all that each says, and the part of it that was collected.
        self._says: dict[str, Said] = {}
        self._gives: dict[str, Said] = {}
        self._files: set[str] = set()
        self._new: set[str] = set()

    def _name(self, source: str | Path) -> str:
        """A file in the workspace keeps its name when that moves."""
        if isinstance(source, Path) and source.is_relative_to(self._workspace):
            return f"./{source.relative_to(self._workspace)}"
        return str(source)

    def _commit(self, key: ClaimKey) -> str:
        """A row that spells its commit or its repository another way is the same row."""
        return self._claims.get(key, {}).get("commit") or key[1]

    def _former_name(self, name: str) -> str | None:
        """A file that is gone, and had this one's name and some of its commits, or else most of them."""
        commits = set(map(self._commit, self._says[name]))
        for other, said in self._given.items():
            if other.startswith(("/", "./")) and not (self._workspace / other).exists():
                shared = sum(self._commit(key) in commits for key in said)
                if shared and (Path(other).name == Path(name).name or 2 * shared > len(said)):
                    return other
        return None

    def add(self, claimed: SourceClaims, found: Sequence[Row]) -> None:
        collected = set(map(key_of, found))
        for source, own in claimed.by_source.items():
            name = self._name(source)
            self._says[name] = says = _said(_rows_of(own, found))
            self._gives[name] = {key: values for key, values in says.items() if key in collected or not key[0]}
            if isinstance(source, Path):
                self._files.add(name)
                if name not in self._given and (former := self._former_name(name)):
                    self._given[name] = self._given.pop(former)
            if name not in self._given:
                self._new.add(name)
            for key, values in self._gives[name].items():
                self._given[name][key] = self._given[name].get(key, set()) | values

    def save(self) -> None:
        self._study.dataset.write_sources(
            [
                {"source": name, "repo": key[0], "revision": key[1], "mined": key[2], **_columns(said[key])}
                for name, said in sorted(self._given.items())
                for key in sorted(said)
            ]
        )

    def _is_wanted(self, key: ClaimKey) -> bool:
        if self._since and (not key[0] or (self._claims.get(key, {}).get("date") or self._since) < self._since):
            return False
        return not self._wanted or not key[0] or any(text.lower() in key[0].lower() for text in self._wanted)

    def _lost(self, said: Said, keepers: Iterable[Said]) -> list[ClaimKey]:
        """The listed commits that none of the keepers names with all of their ids."""
        kept: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for key, values in itertools.chain.from_iterable(keeper.items() for keeper in keepers):
            kept[self._commit(key)] |= values
        listed = (key for key in said if key[0] and not key[2] and self._is_wanted(key))
        return [key for key in listed if self._commit(key) not in kept or not said[key] <= kept[self._commit(key)]]

    def _presumed(self, name: str, surely: bool = False) -> Said:
        """What a file may have given the first release: the listed commits of its repositories, if they overlap."""
        repos = {key[0] for key in self._says[name] if key[0] and self._is_wanted(key)} if name in self._files else ()
        old = {key: values for key, values in self._given[_UNKNOWN].items() if key[0] in repos and not key[2]}
        old = {key: values for key, values in old.items() if self._is_wanted(key)}
        before, now = set(map(self._commit, old)), set(map(self._commit, self._says[name]))
        return old if surely or 2 * len(before & now) >= min(len(before), len(now)) else {}

    def _unclaimed(self, old: Said) -> list[ClaimKey]:
        others = (said for name, said in self._given.items() if name != _UNKNOWN and name not in self._says)
        return self._lost(old, [*self._says.values(), *others]) if old else []

    def warn_of_losses(self) -> None:
        for name in sorted(self._files):
            remedy = (
                "They stay in the dataset as they were. To take the file as it now stands, collect it with --replace."
            )
            if lost := self._lost(self._given[name], [self._says[name]]):
                self._study.progress.warn(f"{name} has lost or changed {self._some(lost)}. {remedy}")
            elif lost := self._unclaimed(self._presumed(name)):
                self._study.progress.warn(
                    f"{name} may have lost or changed {self._some(lost)}, which an earlier release collected "
                    f"without noting the source. {remedy}"
                )

    def _some(self, keys: Sequence[ClaimKey]) -> str:
        return f"{counted(len(keys), 'row')} ({'such as ' * (len(keys) > 1)}{keys[0][1][:12]})"

    def _keep_as_list(self, keys: Sequence[ClaimKey]) -> Path:
        text, old = io.StringIO(), self._given[_UNKNOWN]
        rows = ([*key[:2], *(" ".join(_columns(old[key])[name]) for name in ("cves", "cwes"))] for key in keys)
        csv.writer(text, lineterminator="\n").writerows([["repo", "commit", "cve", "cwe"], *rows])
        paths = (self._study.dataset.data_dir / f"removed-{number}.csv" for number in itertools.count(1))
        write_text(path := next(path for path in paths if not path.exists()), text.getvalue())
        return path

    def take_back(self) -> None:
        """Leaves the claims with what this command's sources now give, and with all that others gave."""
        progress, touched = self._study.progress, set[ClaimKey]()
        for name, gives in self._gives.items():
            old = self._presumed(name, surely=name in self._new)
            if guessed := self._unclaimed(old):
                progress.warn(
                    f"an earlier release collected {self._some(guessed)} without noting the source. They are of the "
                    f"repositories of {name}, and so are replaced. "
                    f"To get them back, collect {self._keep_as_list(guessed)}"
                )
            if name in self._new and not old:
                progress.warn(f"{name} gave this dataset nothing before, so nothing is replaced.")
            elif lost := self._lost(self._given[name], [gives]):
                progress.note(f"collect: {name} no longer gives, or has changed, {self._some(lost)}")
            touched |= {*old, *self._given[name]}
            self._given[_UNKNOWN] = {key: values for key, values in self._given[_UNKNOWN].items() if key not in old}
            # A repository that could not be mined this time has not taken anything back.
            unread = {key[0] for key in gives if key[2] and not key[1]}
            stay = {key: ids for key, ids in self._given[name].items() if not self._is_wanted(key) or key[0] in unread}
            self._given[name] = stay | gives
        for key in touched:
            if not (left := [said[key] for said in self._given.values() if key in said]):
                del self._claims[key]
                continue
            own = _columns(set().union(*left))
            names = {"detail": " ".join(own["names"])} if self._claims[key]["reason"] == DESCRIBED else {}
            self._claims[key] = self._claims[key] | {"cves": own["cves"], "cwes": own["cwes"]} | names
        if left_over := self._unclaimed(self._given[_UNKNOWN]):
            progress.warn(
                f"the dataset keeps {self._some(left_over)} that an earlier release collected without noting the "
                "source. To be rid of them, collect into a new dataset with -d."
            )
