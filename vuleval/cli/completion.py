"""Shell completion: the `completion` command, and the names that options offer."""

from pathlib import Path

import click
from click.shell_completion import CompletionItem, get_completion_class

from vuleval.methods.registry import builtin_cards
from vuleval.tasks.registry import DEFAULT_TASK, task_named


def _cards(kind: str, start: str) -> list[CompletionItem]:
    # Plugins are left out, as listing them would run their code at each press of the key.
    return [CompletionItem(card.name) for card in builtin_cards(kind) if card.name.startswith(start)]


def method_names(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return _cards(task_named(context.params.get("task") or DEFAULT_TASK).method_kind, start)


def retriever_names(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return _cards("retriever", start)


def dataset_names(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    from vuleval.store import dataset

    workspace = Path(context.find_root().params.get("workspace") or ".")
    return [CompletionItem(name) for name in dataset.dataset_names(workspace) if name.startswith(start)]


@click.command(short_help="Print a script that completes commands, methods and datasets.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes commands, options, methods and datasets.

    \b
    bash, zsh   eval "$(vuleval completion bash)"
    fish        vuleval completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    print(script(click.get_current_context().find_root().command, {}, "vuleval", "_VULEVAL_COMPLETE").source())
