"""The `vuleval` command. Each handler imports its stage itself, so that `--help` is quick."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from vuleval.cli import building, exporting, inspecting, managing, running, scanning, scoring, setup, tabling
from vuleval.cli.options import place_options
from vuleval.core.display import one_line
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.version import __version__


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@place_options
@click.version_option(__version__, prog_name="vuleval")
def cli() -> None:
    """Find out how good a C/C++ vulnerability detector really is.

    \b
    A whole study; each stage runs whatever it needs first:
      vuleval collect --repo tcpdump
      vuleval run --task repo --method tfidf
      vuleval report
    """


for _command in (
    building.collect,
    building.import_,
    building.slice_,
    building.deps,
    building.split,
    inspecting.audit,
    running.run,
    running.sweep,
    managing.runs,
    scoring.score,
    scoring.compare,
    tabling.table,
    scoring.report,
    inspecting.show,
    scanning.scan,
    exporting.export,
    building.lock,
    setup.clean,
    inspecting.graph,
    setup.methods,
    setup.doctor,
    setup.demo,
    setup.completion,
):
    cli.add_command(_command)


def _leave(code: int, message: str) -> NoReturn:
    click.echo(one_line(message), err=True)
    sys.exit(code)


def _discard_output() -> None:
    """If it cannot be written. Python would complain again when it flushes at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # A scheduler's polite request to stop gets the same tidy exit as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # So does a closed terminal, unless under nohup.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    # Scanning the objects of pandas and pyarrow, as they load and again at exit, is felt in a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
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
    except MemoryError:
        _leave(1, "Error: out of memory. Finished work is kept: run the command again, with a lower --jobs.")
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        _discard_output()
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Finished work is kept. Free some space ('vuleval clean' may help), and run the command again."
            _discard_output()
            _leave(1, f"Error: {place}{os.strerror(error.errno)}. {remedy}")
        _leave(1, f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.")
    sys.exit(code if isinstance(code, int) else 0)
