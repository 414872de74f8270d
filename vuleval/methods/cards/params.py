"""The fields and parameters of cards and prompt templates: how they are read, checked, and counted in a key."""

import json
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, asdict, fields
from typing import Any

from vuleval.core.errors import UsageError, VulevalError, unknown_name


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


def typed(key: str, text: Any, default: object) -> Any:
    """A value from Python is first spelt as `--set` would, so that it gets the same check and the same key."""
    if not isinstance(text, str):
        plain = text.tolist() if hasattr(text, "tolist") else text
        text = os.fspath(plain) if isinstance(plain, os.PathLike) else json.dumps(plain, default=str)
    if isinstance(default, str):
        return text
    try:
        value = json.loads(text.lower() if isinstance(default, bool) else text)
    except ValueError:
        value = None
    if isinstance(default, float) and type(value) is int:
        value = float(value)
    if type(value) is not type(default) or (isinstance(value, float) and not math.isfinite(value)):
        raise UsageError(f"--set {key}={text}: expected a value like {json.dumps(default)}.")
    return value


def like(default: object, value: object, what: str) -> object:
    """A number or a truth value in quotes is read as one. Left as text, "false" would be true."""
    with suppress(UsageError):
        value = typed("", value, default) if isinstance(value, str) else value
    if type(value) is not type(default) and not (isinstance(default, float) and type(value) is int):
        raise VulevalError(f"{what} must be a value like {json.dumps(default)}.")
    return value


def require(params: Mapping[str, Any], name: str, holds: bool, wanted: str) -> None:
    if not holds:
        raise UsageError(f"--set {name}={params[name]}: it must be {wanted}.")


def require_positive(params: Mapping[str, Any], *names: str) -> None:
    for name in names:
        require(params, name, params[name] > 0, "above 0")


def require_not_negative(params: Mapping[str, Any], *names: str) -> None:
    for name in names:
        require(params, name, params[name] >= 0, "0 or more")


def require_one_of(params: Mapping[str, Any], name: str, choices: Sequence[str]) -> None:
    require(params, name, params[name] in choices, f"one of {', '.join(choices)}")
