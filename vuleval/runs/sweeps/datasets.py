"""Makes the datasets that a sweep describes. It never changes the settings of one that it did not make."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.progress import counted
from vuleval.datasets.claims import SourceClaims
from vuleval.datasets.sources.lock_files import is_lock_file, read_lock
from vuleval.datasets.sources.reading import read_sources
from vuleval.datasets.sources.screening import OLD
from vuleval.datasets.stages import collect, importing, locking
from vuleval.datasets.stages.imported import imported
from vuleval.datasets.stages.importing import find_importer
from vuleval.datasets.stages.moving import follow_moves
from vuleval.datasets.stages.split import parse_dates
from vuleval.datasets.study import Study
from vuleval.runs.sweeps.files import Entry, placed


def _command(name: str, setting: str, value: Any) -> str:
    words = {
        "engine": ["deps", "--engine", value],
        "include_tests": ["slice", "--include-tests" if value else "--no-include-tests"],
        "seed": ["split", "--seed", value],
        "dates": ["split", "--dates", ",".join(day[:10] for day in value or ()) if setting == "dates" else ""],
    }[setting]
    return shlex.join(["vuleval", words[0], "-d", name, *(str(word) or "none" for word in words[1:])])


@dataclass(frozen=True)
class Recipe:
    """How one dataset comes about. One without sources is used as it is."""

    study: Study
    entry: Entry
    folder: Path

    @property
    def has_source(self) -> bool:
        return bool(self.entry.values.keys() & {"sources", "repos", "import"})

    @property
    def _lock_file(self) -> Path | None:
        """As for `collect`, a lock file alone stands for its whole dataset."""
        paths = [self.folder / Path(source).expanduser() for source in self.entry.values.get("sources", ())]
        alone = len(paths) == 1 and not self.entry.values.keys() & {"repos", "limit"}
        return paths[0] if alone and is_lock_file(paths[0]) else None

    def _named(self) -> SourceClaims:
        values, known = self.entry.values, collect.known_repos(self.study)
        return read_sources(values.get("sources", ()), values.get("repos", ()), self.folder, known)

    def _settings(self) -> dict[str, Any]:
        names = {"engine": "engine", "include_tests": "include_tests", "split_seed": "seed"}
        locked = read_lock(self._lock_file)["settings"] if self._lock_file else {}
        settings = {setting: locked[setting] for setting in (*names.values(), "dates") if locked}
        settings |= {setting: self.entry.values[key] for key, setting in names.items() if key in self.entry.values}
        if "dates" in self.entry.values:
            try:
                settings["dates"] = parse_dates(",".join(self.entry.values["dates"])) or None
            except UsageError:
                raise UsageError("write 'dates' like [2018-03-21, 2022-07-21], the earlier first.") from None
        return settings

    def for_workspace(self) -> "Recipe":
        """With `keep_existing`, a dataset that an earlier form of the sweep made with other settings stays as it is."""
        dataset = self.study.dataset
        if not (self.entry.values.get("keep_existing") and dataset.exists):
            return self
        if all(dataset.settings[setting] == value for setting, value in self._settings().items()):
            return self
        self.study.progress.warn(
            f"the dataset '{dataset.name}' was made with other settings, and is used as it is. "
            "To get the one that this sweep describes, use a new workspace."
        )
        return replace(self, entry=replace(self.entry, values={}))

    def check(self) -> None:
        """Raises if the recipe is wrong, or would change what an existing dataset remembers."""
        dataset, wanted = self.study.dataset, self._settings()
        if "import" in self.entry.values:
            find_importer(self.entry.values["import"].lower())
            # An import chooses its settings first, so a sweep may have been killed before it could give its own.
            if not (dataset.results_dir / "runs").exists():
                return
        for setting, value in wanted.items() if dataset.exists else ():
            if dataset.settings[setting] != value:
                raise UsageError(
                    f"the dataset '{dataset.name}' remembers another '{setting}', which a sweep "
                    f"does not change. Use a new dataset, or first run: {_command(dataset.name, setting, value)}"
                )

    def _named_import_is_there(self) -> bool:
        found = self.study.dataset.is_imported and imported(self.study)
        return bool(found and found.summary["format"] == self.entry.values["import"].lower())

    def pending(self) -> str | None:
        """The command that `build` would carry out, if it has anything to add."""
        dataset = self.study.dataset
        if "import" in self.entry.values:
            return None if self._named_import_is_there() else "import"
        if not self.has_source:
            return None
        with placed(self.entry.where):
            named = self._named()
        stored = dataset.read_claims() if dataset.exists else []
        if len({row["commit"] for row in stored if not row["reason"]}) >= self.entry.values.get("limit", float("inf")):
            return None
        listed = {(row["repo"], row["revision"]) for row in stored if row["reason"] != OLD}
        complete = listed >= {(claim.repo, claim.revision) for claim in named.claims}
        return None if complete and {repo for repo, _ in listed} >= set(named.to_mine) else "collect"

    def _import(self) -> None:
        values, dataset = self.entry.values, self.study.dataset
        paths = [self.folder / Path(path).expanduser() for path in values.get("paths", ())]
        if paths or not self._named_import_is_there():
            hints = {key: values[key] for key in ("columns", "vulnerable", "date_order") if key in values}
            request = importing.ImportRequest(values["import"].lower(), paths, **hints)
            importing.import_dataset(self.study, request)
        if any(dataset.settings[name] != value for name, value in self._settings().items()):
            self.study.progress.note(f"sweep: {dataset.name} now remembers its {' and '.join(self._settings())}")
            dataset.remember(**self._settings())

    def _warn_of_more(self, named: SourceClaims) -> None:
        """Collecting only adds, so a list that was shortened or a limit that was lowered has no effect."""
        listed = {(claim.repo, claim.revision) for claim in named.claims}
        fixes = [row for row in self.study.dataset.read_claims() if not row["reason"]]
        asked = [row for row in fixes if (row["repo"], row["revision"]) in listed or row["repo"] in named.to_mine]
        held, own = (len({row["commit"] for row in rows}) for rows in (fixes, asked))
        if more := held - min(own, self.entry.values.get("limit", own)):
            self.study.progress.warn(
                f"{self.entry.where}: the dataset holds {counted(held, 'fix', 'fixes')}, {more:,} more than "
                "this asks for, and the runs use them all. To leave those out, give it a new name there."
            )

    def _collect(self) -> None:
        # Read first, as a wrong source must not leave an empty dataset behind.
        values, dataset, named = self.entry.values, self.study.dataset, self._named()
        if not dataset.exists:
            dataset.remember(**self._settings())
        follow_moves(self.study, named.repos)
        if not {row["repo"] for row in dataset.read_claims()}.issubset(named.repos):
            raise VulevalError("the dataset holds fixes of other repositories. Give it a new name there.")
        sources, repos, offline = values.get("sources", ()), values.get("repos", ()), values.get("offline", False)
        request = collect.CollectRequest(sources, repos, values.get("limit"), offline, self.folder, True)
        collect.collect(self.study, replace(request, full_clones=values.get("full_clones", False)))
        self._warn_of_more(named)
        found = locking.check(self.study, self._lock_file) if self._lock_file else None
        if found and not found.identical and not found.idle_fixes:
            self.study.progress.warn(
                f"{self.entry.where}: the dataset differs from its lock file, so scores on it are not comparable. "
                f"See: {shlex.join(['vuleval', 'lock', '-d', dataset.name, '--check', str(self._lock_file)])}"
            )

    def build(self) -> None:
        """Collects or imports. Each run builds the later stages that it needs."""
        with placed(self.entry.where):
            if "import" in self.entry.values:
                self._import()
            elif self.has_source:
                self._collect()
