"""Options that several commands share, and the study that they lead to."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vuleval.cli.completion import dataset_names
from vuleval.core import choices, engines

if TYPE_CHECKING:
    from vuleval.datasets.study import Study

Command = TypeVar("Command", bound=Callable[..., Any])


class _EngineChoice(click.Choice[str]):
    """Lists the names, and also takes an engine's id."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(engines.engine_named(value), param, ctx)


ENGINES = _EngineChoice(engines.ENGINES)
PROTOCOLS = click.Choice(choices.PROTOCOLS)
SPLITS = list(choices.SPLITS)
COUNT = click.IntRange(min=1)
SEED = click.IntRange(min=0, max=2**32 - 1)


@dataclass
class Place:
    workspace: Path
    dataset: str | None
    jobs: int | None


def _store(context: click.Context, option: click.Parameter, value: object) -> None:
    # While a shell completes a line, no command runs and there is no place to fill.
    if value is not None and not context.resilient_parsing:
        setattr(context.find_object(Place), str(option.name), value)


def in_dataset(command: Command) -> Command:
    """Lets `-d` and `-w` also follow the command's name."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _store}
    folder = click.Path(file_okay=False, path_type=Path)
    command = click.option("-j", "--jobs", type=COUNT, hidden=True, **shared)(command)
    command = click.option("-w", "--workspace", type=folder, hidden=True, **shared)(command)
    named: dict[str, Any] = {"metavar": "NAME", "help": "The dataset to use.", "shell_complete": dataset_names}
    return click.option("-d", "--dataset", **shared | named)(command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")


def open_study(create: str | None = None) -> "Study":
    """The study of the chosen dataset. A command that may `create` one gives the name to use without -d."""
    from vuleval.cli.progress import TerminalProgress
    from vuleval.datasets.study import Study, usable_cores
    from vuleval.store.cleaning import tidy
    from vuleval.store.dataset import DatasetFolder, find_dataset
    from vuleval.store.in_use import at_work

    context = click.get_current_context()
    place: Place = context.obj
    tidy(place.workspace)
    dataset = (
        DatasetFolder(place.workspace, place.dataset or create)
        if create
        else find_dataset(place.workspace, place.dataset)
    )
    if dataset.exists:
        context.with_resource(at_work(dataset.workspace))
    return Study(dataset, TerminalProgress(), place.jobs or usable_cores())
