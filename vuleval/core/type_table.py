"""The types of vulnerability that `--task type` asks for, from `configs/types.toml`."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from vuleval.core.records import Finding
from vuleval.core.resources import configs_dir

NO_VULNERABILITY = "No-Vulnerability"


@dataclass(frozen=True)
class TypeTable:
    types: tuple[str, ...]
    # The type of each CWE, and of each type's own name, in small letters.
    meanings: Mapping[str, str]
    offers: Mapping[str, tuple[str, ...]]

    def types_of(self, names: Iterable[str]) -> list[str]:
        """In the order of the names, which are CWEs or types. One that the table lacks gives nothing."""
        return list(dict.fromkeys(filter(None, (self.meanings.get(name.lower()) for name in names))))

    def type_found(self, findings: Iterable[Finding], choices: Collection[str]) -> str | None:
        """That of the first finding whose type is on offer. A verdict lists the most severe first."""
        found = self.types_of(cwe for finding in findings for cwe in finding.cwes)
        return next((name for name in found if name in choices), None)

    def choices(self, view: str | None) -> tuple[str, ...]:
        """Every answer that a query offers, in alphabetical order."""
        return tuple(sorted([*self.offers.get(view or "", self.types), NO_VULNERABILITY], key=str.lower))


@cache
def type_table() -> TypeTable:
    data = tomllib.loads((configs_dir() / "types.toml").read_text(encoding="utf-8"))
    meanings = {f"cwe-{number}": name for name, numbers in data["cwes"].items() for number in numbers}
    offers = {view: tuple(offer["types"]) for offer in data["offers"] for view in offer["views"]}
    return TypeTable(tuple(data["cwes"]), meanings | {name.lower(): name for name in data["cwes"]}, offers)
