"""Finds the tasks. Each is a folder here whose `task.py` defines `TASK`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from vuleval.core.errors import unknown_name
from vuleval.tasks.base.options import Option
from vuleval.tasks.base.task import Task

DEFAULT_TASK = "function"


@cache
def all_tasks() -> Mapping[str, Task]:
    """By name, in the order of their tables."""
    folders = [path.parent.name for path in Path(__file__).parent.glob("*/task.py") if path.parent.name != "base"]
    found: list[Task] = [import_module(f"{__package__}.{folder}.task").TASK for folder in folders]
    return {task.name: task for task in sorted(found, key=lambda task: task.place)}


def task_named(name: str) -> Task:
    if name not in all_tasks():
        raise unknown_name("task", name, all_tasks())
    return all_tasks()[name]


def _joined(first: Option[Any], second: Option[Any]) -> Option[Any]:
    """Two tasks may give one flag choices of their own. It then offers both, and each task refuses the other's."""
    assert isinstance(first.kind, tuple) and isinstance(second.kind, tuple), first.name
    return replace(first, kind=first.kind + second.kind, help=f"{first.help}  {second.help}")


@cache
def run_options() -> Mapping[str, Option[Any]]:
    """Every task's options by name, in an order that agrees with each task's own."""
    names: list[str] = []
    for task in all_tasks().values():
        place = 0
        for option in task.options:
            if option.name not in names:
                names.insert(place, option.name)
            place = names.index(option.name) + 1
    declared = dict.fromkeys(option for task in all_tasks().values() for option in task.options)
    return {name: reduce(_joined, (option for option in declared if option.name == name)) for name in names}
