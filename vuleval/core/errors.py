"""Errors that a user can act on. Anything else that is raised is a bug of ours."""

import difflib
from collections.abc import Iterable


class VulevalError(Exception):
    """One line that names the file, the place and the remedy. The command exits 1."""


class UsageError(VulevalError):
    """The command itself is wrong: an unknown name or a bad value. The command exits 2."""


class SetupError(VulevalError):
    """A program, an extra or a checkpoint is missing on this machine."""


class SplitError(VulevalError):
    """The dataset is too small for this split, or lacks what it goes by."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that is not among `known`, suggesting the nearest one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UsageError(f"unknown {what} '{name}'.{hint} Known: {', '.join(names) or 'none'}.")
