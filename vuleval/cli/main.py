"""The `vuleval` command. Each handler imports its stage itself, so that `--help` is quick."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from vuleval import __version__
from vuleval.cli import auditing, building, comparing, exchanging, graph, inspecting, reporting, running, scoring, setup
from vuleval.cli.options import Place
from vuleval.core.display import one_line
from vuleval.core.errors import UsageError, VulevalError


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "-w",
    "--workspace",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder that holds data/ and results/.  [default: the current one]",
)
@click.option("-d", "--dataset", metavar="NAME", help="The dataset to use.")
@click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]")
@click.version_option(__version__, prog_name="vuleval")
@click.pass_context
def cli(context: click.Context, workspace: Path, dataset: str | None, jobs: int | None) -> None:
    """Find out how good a C/C++ vulnerability detector really is.

    \b
    A whole study; each stage runs whatever it needs first:
      vuleval collect --repo tcpdump
      vuleval run --task repo --method tfidf
      vuleval report
    """
    context.obj = Place(workspace, dataset, jobs)


for _command in (
    building.collect,
    exchanging.import_,
    building.slice_,
    building.deps,
    building.split,
    auditing.audit,
    running.run,
    scoring.score,
    comparing.compare,
    reporting.report,
    inspecting.show,
    exchanging.export,
    graph.graph,
    setup.methods,
    setup.doctor,
    setup.demo,
):
    cli.add_command(_command)


def _leave(code: int, message: str) -> NoReturn:
    click.echo(one_line(message), err=True)
    sys.exit(code)


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # A scheduler's polite request to stop gets the same tidy exit as Ctrl-C.
    signal.signal(signal.SIGTERM, _interrupt)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = cli.main(arguments, prog_name="vuleval", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _leave(130, "Interrupted. Finished work is kept; the same command goes on from there.")
    except VulevalError as error:
        _leave(2 if isinstance(error, UsageError) else 1, f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _leave(1, f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.")
    sys.exit(code if isinstance(code, int) else 0)
