"""The formats that `import` knows."""

from importlib import import_module

from vuleval.core.errors import unknown_name
from vuleval.datasets.formats.records import Importer

# Each is `module:NAME` in this package, loaded on first use.
FORMATS = {
    "vuleval": "reposvul:VULEVAL",
    "reposvul": "reposvul:REPOSVUL",
    "primevul": "primevul:PRIMEVUL",
    "bigvul": "flat:BIGVUL",
    "devign": "flat:DEVIGN",
    "diversevul": "flat:DIVERSEVUL",
    "reveal": "flat:REVEAL",
    "megavul": "flat:MEGAVUL",
    "cvefixes": "cvefixes:CVEFIXES",
    "d2a": "d2a:D2A",
    "vulbench": "vulbench:VULBENCH",
    "table": "table:TABLE",
}


def find_importer(name: str) -> Importer:
    if name not in FORMATS:
        raise unknown_name("format", name, FORMATS)
    module, _, attribute = FORMATS[name].partition(":")
    return getattr(import_module(f"{__package__}.{module}"), attribute)
