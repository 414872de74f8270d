"""MITRE's name for each CWE, from `configs/cwe/`."""

import csv
import re
from functools import cache

from vuleval.core.resources import configs_dir


@cache
def _names() -> dict[str, str]:
    with (configs_dir() / "cwe" / "names.csv").open(encoding="utf-8", newline="") as file:
        return {row["cwe"]: row["name"] for row in csv.DictReader(file)}


def cwe_name(cwe: str) -> str:
    """Empty if the list lacks it. A long name may end with the usual one, in brackets, which then stands alone."""
    name = _names().get(cwe, "")
    return usual[1] if (usual := re.search(r"\('(.+)'\)$", name)) else name


def with_cwe_names(text: str) -> str:
    return re.sub(r"CWE-\d+", lambda cwe: f"{cwe[0]} ({name})" if (name := cwe_name(cwe[0])) else cwe[0], text)
