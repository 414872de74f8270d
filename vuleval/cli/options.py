"""Options that several commands share, and the study that they lead to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vuleval.cli.progress import TerminalProgress
from vuleval.core import choices
from vuleval.core.errors import UsageError
from vuleval.methods.registry import builtin_cards
from vuleval.tasks.base import options as run
from vuleval.tasks.registry import DEFAULT_TASK, task_named

if TYPE_CHECKING:
    from vuleval.datasets.study import Study

Command = TypeVar("Command", bound=Callable[..., Any])


class _EngineChoice(click.Choice[str]):
    """Lists the names, and also takes an engine's id."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(choices.engine_named(value), param, ctx)


ENGINES = _EngineChoice(choices.ENGINES)
PROTOCOLS = click.Choice(choices.PROTOCOLS)
COUNT = click.IntRange(min=1)


@dataclass
class Shared:
    """The values of the options that commands have in common."""

    workspace: Path = Path()
    dataset: str | None = None
    jobs: int | None = None
    json: bool = False


def shared() -> Shared:
    return click.get_current_context().ensure_object(Shared)


def _shared_option(*flags: str, **how: Any) -> Callable[[Command], Command]:
    def store(context: click.Context, option: click.Parameter, value: object) -> None:
        if value is not None:
            setattr(context.ensure_object(Shared), str(option.name), value)

    return click.option(*flags, expose_value=False, callback=store, **how)


def _card_names(kind: str, start: str) -> list[str]:
    # Plugins are left out, as listing them would run their code at each press of the key.
    return [card.name for card in builtin_cards(kind) if card.name.startswith(start)]


def complete_method(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    return _card_names(task_named(context.params.get("task") or DEFAULT_TASK).method_kind, start)


def _complete_dataset(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from vuleval.store.dataset import dataset_names

    return [name for name in dataset_names(context.ensure_object(Shared).workspace) if name.startswith(start)]


def place_options(command: Command, hidden: bool = False) -> Command:
    folder = click.Path(file_okay=False, path_type=Path)
    holds = "The folder that holds data/ and results/.  [default: the current one]"
    for option in (
        _shared_option("-j", "--jobs", type=COUNT, metavar="N", help="Cores to use.  [default: all]", hidden=hidden),
        _shared_option("-d", "--dataset", metavar="NAME", help="The dataset to use.", shell_complete=_complete_dataset),
        _shared_option("-w", "--workspace", type=folder, help=holds, hidden=hidden),
    ):
        command = option(command)
    return command


def json_option(command: Command) -> Command:
    return _shared_option("--json", is_flag=True, help="Print JSON in place of a table.")(command)


def in_dataset(command: Command) -> Command:
    """Adds `--json`, and lets `-w`, `-d` and `-j` also follow the command's name."""
    return place_options(json_option(command), hidden=True)


def listed(texts: Sequence[str]) -> list[str]:
    """The values of an option that may be repeated, or hold several between commas."""
    return list(dict.fromkeys(word.strip() for text in texts for word in text.split(",") if word.strip()))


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
        return {"shell_complete": lambda context, option, start: _card_names("retriever", start)}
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


def open_study(create: str | None = None, rebuild: bool = False) -> "Study":
    """The study of the chosen dataset. A command that may `create` one gives the name to use without -d."""
    from vuleval.datasets.study import OutdatedTables, Study, usable_cores
    from vuleval.store.cleaning import tidy
    from vuleval.store.dataset import DatasetFolder, find_dataset
    from vuleval.store.in_use import at_work

    place = shared()
    tidy(place.workspace)
    if create:
        dataset = DatasetFolder(place.workspace, place.dataset or create)
    else:
        dataset = find_dataset(place.workspace, place.dataset)
    if dataset.exists:
        click.get_current_context().with_resource(at_work(dataset.workspace))
    outdated = OutdatedTables.REBUILD if rebuild else OutdatedTables.REBUILD_OFFLINE
    return Study(dataset, TerminalProgress(), place.jobs or usable_cores(), outdated=outdated)
