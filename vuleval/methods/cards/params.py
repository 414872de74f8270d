"""The values of a card's parameters: reading them from text, and checking them."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from vuleval.core.errors import UsageError, VulevalError


def as_text(value: Any) -> str:
    """A value from Python as `--set` spells it, so that it gets the same check and the same key."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return os.fspath(plain) if isinstance(plain, os.PathLike) else json.dumps(plain, default=str)


def typed(key: str, text: str, default: object) -> Any:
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
