"""Options that several commands share, and the study that they lead to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vuleval.cli.completion import dataset_names, retriever_names
from vuleval.core import choices
from vuleval.core.errors import UsageError
from vuleval.tasks.base import options as run

if TYPE_CHECKING:
    from vuleval.datasets.study import Study

Command = TypeVar("Command", bound=Callable[..., Any])


class _EngineChoice(click.Choice[str]):
    """Lists the names, and also takes an engine's id."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(choices.engine_named(value), param, ctx)


ENGINES = _EngineChoice(choices.ENGINES)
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


def _changes(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    for text in given:
        if "=" not in text and not context.resilient_parsing:
            raise UsageError(f"--set {text}: write it as KEY=VALUE.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in given)}


set_option = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_changes,
    help="Change a card's parameter; METHOD.KEY for one method.",
)


def _dollars(context: click.Context, option: click.Parameter, amount: float | None) -> float | None:
    if amount is not None and not 0 <= amount < math.inf and not context.resilient_parsing:
        raise UsageError(f"{option.opts[0]} takes dollars, such as 2.50.")
    return amount


def _parsing(option: run.Option[Any]) -> dict[str, Any]:
    """How click reads the flag. One that is left out gives None, or the option's default."""
    if option is run.SEED:
        return {"multiple": True}
    if option is run.MAX_COST:
        return {"type": float, "callback": _dollars}
    if option is run.RETRIEVER:
        return {"shell_complete": retriever_names}
    if option.plural:
        return {"multiple": True, "callback": lambda context, option, names: ",".join(names)}
    if isinstance(option.kind, range):
        return {"type": click.IntRange(min=option.kind.start)}
    if isinstance(option.kind, tuple):
        return {"type": click.Choice(option.kind)}
    return {"is_flag": True} if option.kind is bool else {"type": option.kind}


def flags_for(*options: run.Option[Any]) -> Callable[[Command], Command]:
    """The command gets each option of a run under its name."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            flag = click.option(option.flag, option.name, metavar=option.metavar, help=option.help, **_parsing(option))
            command = flag(command)
        return command

    return decorate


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
