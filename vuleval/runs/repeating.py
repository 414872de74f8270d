"""The dataset settings that a run rests on but that its own command does not show."""

import shlex
from typing import Any

from vuleval.datasets.study import Study
from vuleval.tasks.base.inputs import Inputs


def _dates(inputs: Inputs) -> str | None:
    return ",".join(date.removesuffix("T00:00:00+00:00") for date in inputs.split.summary.get("dates") or ()) or None


def split_notes(inputs: Inputs) -> list[str]:
    """What tells this split from the default one of its kind."""
    seed, dates = inputs.split.summary.get("seed"), _dates(inputs)
    return ([f"split seed {seed}"] if seed else []) + ([f"split at {dates}"] if dates else [])


def setup_commands(study: Study, inputs: Inputs) -> list[str]:
    """They put a dataset with the same fixes into the state that the run found."""
    settings, split = study.dataset.settings, inputs.split.summary
    commands: list[list[Any]] = []
    if not study.dataset.is_imported:
        commands.append(["slice", "--include-tests" if settings["include_tests"] else "--no-include-tests"])
        commands += [["deps", "--engine", settings["engine"]]] if inputs.dependencies else []
    chosen = ["split", "--by", split["by"], "--protocol", split["protocol"]]
    if "seed" in split:
        commands.append([*chosen, "--seed", split["seed"]])
    elif "dates" in split:
        commands.append([*chosen, "--dates", _dates(inputs) or "none"])
    return [shlex.join(["vuleval", name, "-d", study.dataset.name, *map(str, rest)]) for name, *rest in commands]
