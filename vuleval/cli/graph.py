"""The `graph` command."""

import json
from pathlib import Path

import click

from vuleval.cli.options import ENGINES
from vuleval.core.engines import BUILTIN


@click.command(short_help="Print the call graph of a folder or repository.")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--rev", metavar="REV", help="Read this commit, branch or tag instead of the files on disk.")
@click.option("--engine", type=ENGINES, default=BUILTIN, show_default=True, help="What finds the calls.")
def graph(path: Path, rev: str | None, engine: str) -> None:
    """Print one JSON line per function of a source folder or repository, with the functions that it calls."""
    from vuleval.cli.progress import TerminalProgress
    from vuleval.datasets.dependencies import graph as stage
    from vuleval.datasets.study import usable_cores

    jobs = click.get_current_context().obj.jobs or usable_cores()
    for function in stage.graph(path, rev, engine, jobs, TerminalProgress()):
        print(json.dumps(function))
