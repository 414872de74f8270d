"""The fields of cards and prompt templates: how they are read, and which of them count in a key."""

import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields
from typing import Any

from vuleval.core.errors import VulevalError, unknown_name


def parse_toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise VulevalError(f"{where}: not valid TOML: {error}.") from None


def check_fields(data: Mapping[str, Any], types: Mapping[str, type], where: str) -> None:
    for key, value in data.items():
        if key not in types:
            raise VulevalError(f"{where}: {unknown_name('field', key, types)}")
        if type(value) is not types[key]:
            raise VulevalError(f"{where}: '{key}' must be of type {types[key].__name__}.")


def keyed_fields(record: Any, released: str) -> dict[str, Any]:
    """A dataclass as a key holds it. `released` names the fields that it had when the key was first released.

    A later field counts only where it differs from its default, so adding one leaves stored results cache hits.
    """
    values = asdict(record)
    for item in fields(record):
        default = item.default if item.default_factory is MISSING else item.default_factory()
        if item.name not in released.split() and getattr(record, item.name) == default:
            del values[item.name]
    return values
