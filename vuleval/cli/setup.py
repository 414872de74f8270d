"""The commands about the installation itself: what it can do, and the space that it takes."""

import re
from collections.abc import Iterator
from dataclasses import asdict

import click
from click.shell_completion import get_completion_class

from vuleval.cli.options import in_dataset, json_option, open_study, shared
from vuleval.cli.output import print_json, print_result, print_tables
from vuleval.cli.scoring import print_scores
from vuleval.core.errors import UsageError, VulevalError, unknown_name
from vuleval.core.progress import counted
from vuleval.documents.document import Cell, Table
from vuleval.methods.cards.card import Card
from vuleval.methods.registry import (
    KINDS,
    BrokenPlugin,
    builtin_cards,
    find_card,
    is_card_file,
    plugins,
    read_card_file,
)


def _card_table(card: Card) -> Table:
    facts = {key: value for key, value in card.public.items() if isinstance(value, str) and value}
    rows: list[list[Cell]] = [[key.replace("_", " "), value] for key, value in facts.items()]
    rows += [["departure", text] for text in card.departures]
    rows += [
        [f"--set {key}", f"{value}" + (f" (paper protocol: {card.paper[key]})" if key in card.paper else "")]
        for key, value in card.public["params"].items()
    ]
    return Table(card.name, ["Field", "Value"], [*rows, ["runs here", card.missing() or "yes"]])


def _list_tables(with_retired: bool) -> Iterator[Table]:
    """First the methods that run here, and then the others by what they lack."""
    groups: dict[tuple[bool, str], list[list[Cell]]] = {}
    retired = []
    for kind in KINDS:
        for card in (*builtin_cards(kind), *plugins(kind)):
            if isinstance(card, BrokenPlugin):
                groups.setdefault((True, "Plugins that do not load"), []).append([card.name, card.problem])
                continue
            lack = "were retired by their provider" if card.retired else card.missing()
            title = f"{kind.capitalize()}s that {re.sub('^needs', 'need', lack or 'run here')}"
            words = card.summary + " (reimplementation)" * card.reimplementation
            if card.retired and not with_retired:
                retired.append(card.name)
            else:
                groups.setdefault((bool(lack), title), []).append([card.name, f"{words} {card.retired}".strip()])
    notes = [
        "Your own: 'cmd:COMMAND {file}', py:MODULE:NAME or CARD.toml.",
        "Of stored runs: vote:RUN,RUN and stack:RUN,RUN.",
        *[f"--all adds {counted(len(retired), 'retired model')}."] * bool(retired),
    ]
    order = sorted(groups, key=lambda group: (group[0], "retired" in group[1]))
    for group in order:
        yield Table(group[1], ["Name", "What it is"], groups[group], notes=notes * (group == order[-1]))


def _as_json(card: Card | BrokenPlugin) -> dict[str, object]:
    if isinstance(card, BrokenPlugin):
        return {"name": card.name, "kind": card.kind, "available": False, "missing": card.problem}
    return card.public | {"available": not card.missing(), "missing": card.missing()}


def _named(name: str) -> list[Card]:
    if is_card_file(name):
        return [read_card_file(name)]
    if name.startswith(("cmd:", "py:")):
        return [find_card("detector", name)]
    cards: list[Card | BrokenPlugin] = [card for kind in KINDS for card in builtin_cards(kind)]
    if all(card.name != name for card in cards):
        cards += [card for kind in KINDS for card in plugins(kind)]
    if chosen := [card for card in cards if card.name == name and isinstance(card, Card)]:
        return chosen
    if broken := [card for card in cards if card.name == name and isinstance(card, BrokenPlugin)]:
        raise VulevalError(broken[0].problem)
    raise unknown_name("method", name, {card.name for card in cards})


@click.command(short_help="List the methods, and whether each can run here.")
@click.argument("name", required=False)
@click.option(
    "--all", "--retired", "with_retired", is_flag=True, help="Also list retired models, as --json always does."
)
@json_option
def methods(name: str | None, with_retired: bool) -> None:
    """List the methods and whether each can run here, or show the card and parameters of one, your own included.

    A checkpoint is fetched when a run first needs it, so this does not check for one.
    """
    if shared().json:
        cards = _named(name) if name else [card for kind in KINDS for card in (*builtin_cards(kind), *plugins(kind))]
        print_json(list(map(_as_json, cards)))
    else:
        print_tables(map(_card_table, _named(name)) if name else _list_tables(with_retired))


@click.command()
@json_option
def doctor() -> None:
    """Check the installation, and say how to add what is missing."""
    from vuleval.cli.checking import check_installation

    checks = list(check_installation(shared().workspace))
    rows: list[list[Cell]] = [
        [check.name, "ok" if check.ok else "MISSING" if check.required else "optional", check.detail]
        for check in checks
    ]
    print_result(list(map(asdict, checks)), [Table("Installation", ["Part", "State", "Detail"], rows)])
    if lacking := [check for check in checks if check.required and not check.ok]:
        raise VulevalError(f"{lacking[0].name}: {lacking[0].detail}")


def _size_text(size: int) -> str:
    units = ((1 << 30, "GiB"), (1 << 20, "MiB"))
    return next((f"{size / unit:.1f} {name}" for unit, name in units if size >= unit), f"{size / 1024:.0f} KiB")


@click.command(short_help="Show and free the space that caches take.")
@click.option("--dry-run", is_flag=True, help="Show the space, and remove nothing.")
@click.option("--unfinished", is_flag=True, help="Also remove the outcomes that unfinished runs would resume from.")
@click.option("--models", is_flag=True, help="Also remove trained models.")
@click.option("--replies", is_flag=True, help="Also remove language models' replies, which may have been paid for.")
@click.option("--clones", is_flag=True, help="Also remove the clones that vuleval made, for all your workspaces.")
@in_dataset
def clean(dry_run: bool, **flags: bool) -> None:
    """Show and free the space that caches take, for every dataset or the one named with -d.

    Results, a dataset's current tables, its claims and an import's own tables are never removed.
    """
    from vuleval.store import cleaning

    place = shared()
    also = [kind for kind, given in flags.items() if given]
    if place.dataset and (common := [kind for kind in also if kind in ("replies", "clones")]):
        raise UsageError(f"all datasets share their {common[0]}. Leave out -d or --{common[0]}.")
    spaces = cleaning.clean(place.workspace, place.dataset, also, dry_run)
    if shared().json:
        print_json([asdict(space) | {"dry_run": dry_run} for space in spaces])
        return
    done = "would be freed" if dry_run else "freed"
    rows: list[list[Cell]] = [
        [cleaning.WORDS[space.kind], _size_text(space.bytes), done if space.freed else f"kept; see --{space.kind}"]
        for space in spaces
        if space.bytes
    ]
    total = f"{_size_text(sum(space.bytes for space in spaces if space.freed))} {done}."
    if rows:
        print_tables([Table("Caches", ["What", "Size", "Outcome"], rows, notes=[total])])
    else:
        print("The caches hold nothing to free.")


@click.command(short_help="Run a whole study on the embedded synthetic projects.")
@in_dataset
def demo() -> None:
    """Run a whole study on the embedded synthetic projects, as the dataset 'demo'.

    It needs no network, so methods that download a model are left out.
    """
    from vuleval.datasets.stages.collect import CollectRequest, collect
    from vuleval.report.writing import write_report
    from vuleval.runs.planning import request_for
    from vuleval.runs.requests.batch import run_request
    from vuleval.store.dataset import DEMO_NAME
    from vuleval.system.git.remotes import SYNTHETIC

    study = open_study(create=DEMO_NAME)
    study.progress.note("The demo's projects and CVE ids are synthetic. Its scores say nothing about real code.")
    collect(study, CollectRequest([SYNTHETIC], offline=True, alone=True))
    detectors = ["always", "never", "coin", "length", "tfidf"]
    for card in builtin_cards("detector"):
        if card.name == "semgrep":
            study.progress.note("Left out: semgrep takes seconds to start. Try: vuleval run -d demo -m semgrep")
        elif card.program and (lack := card.missing()):
            study.progress.note(f"Left out: {card.name} {lack}")
        elif card.program:
            detectors.append(card.name)
    rows = []
    for request in (
        request_for("function", detectors, split="time", protocol="strict"),
        request_for("scan", [name for name in detectors if name != "never"], split="time", protocol="strict"),
        request_for("dependency", ["random", "jaccard", "bm25"], split="time", protocol="strict"),
        request_for("repo", ["tfidf"], split="time", protocol="strict", context="upper"),
        request_for("repo", detectors, split="time", protocol="strict"),
    ):
        scores, errors = run_request(study, request, baselines=False)
        rows += scores
        if errors:
            raise errors[0]
    report = write_report(study)
    print_scores(rows, study, are_new=True)
    study.progress.note(f"Open {report.html}. For real data: vuleval collect --repo tcpdump")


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
