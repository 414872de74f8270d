"""A full disk, a kill, and another command at the same time. scripts/check_kills.py kills at many more moments."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.faults import STUDY, carry_out, contents, tables, unfinished
from tests.importing import jsonl, numbered
from vuleval.store.atomic import atomic_folder
from vuleval.store.in_use import at_work


def start(workspace, *arguments, prelude="", **options):
    program = f"import os, signal\n{prelude}\nfrom vuleval.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, "-w", workspace.path, "-j", "1", *arguments]
    return subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options, text=True)


@contextmanager
def room_for(size):
    """The kernel refuses any write that would make a file larger."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_gives_one_line_and_loses_nothing(workspace, expected):
    for command in STUDY:
        failures = 0
        for size in (0, 700, 2000, 4000, 8000):
            before = contents(workspace.results / "runs")
            with room_for(size):
                result = workspace.attempt(*command)
            if result.code == 0:
                break
            failures += 1
            assert result.code == 1
            assert result.error.startswith(f"Error: {workspace.path}")
            assert "File too large. Finished work is kept. Free some space" in result.error
            assert ".tmp-" not in result.error
            assert not unfinished(workspace)
            assert before.items() <= contents(workspace.results / "runs").items()
        # The last run has already written the scores.
        assert failures or command == ["score"]
        assert "Warning: /" not in workspace(*command).err
    assert tables(workspace) == expected


def test_a_full_disk_leaves_the_last_report_and_export_whole(finished):
    finished("export", out := finished.path / "out.parquet")
    finished("report")
    finished("run", "--method", "never")
    before = [path.read_bytes() for path in (out, finished.results / "report.html")]
    with room_for(3000):
        assert f"{out}: File too large" in finished.attempt("export", out, "--replace").error
        assert "File too large" in finished.attempt("report").error
    assert [path.read_bytes() for path in (out, finished.results / "report.html")] == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_no_space_for_the_output_gives_one_line(finished):
    with Path("/dev/full").open("w") as full:
        process = start(finished, "score", "--json", stdout=full)
        assert process.communicate()[1].splitlines()[-1].startswith("Error: No space left on device. Finished work")
    assert process.returncode == 1


def test_commands_at_once_end_with_the_same_tables(workspace, expected):
    carry_out(workspace, [STUDY[0], STUDY[2]])
    commands = [[*STUDY[4], "--no-baselines"], [*STUDY[4], "--no-baselines"], [*STUDY[3]]]
    processes = [start(workspace, *command) for command in commands]
    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], said
    assert tables(workspace) == expected
    # Shared work was done once.
    assert sum("deps: cache hit" not in text for text in said) == 1
    assert sum("run: cache hit" in text for text in said) == 1


def killed_before(call, name):
    """Code that has the process killed just before it renames something to a path that ends in `name`."""
    return (
        f"real = os.{call}\n"
        f"os.{call} = lambda a, b: os.kill(os.getpid(), signal.SIGKILL) if str(b).endswith({name!r}) else real(a, b)"
    )


def test_a_kill_while_an_import_is_replaced_leaves_the_old_one(workspace, tmp_path):
    workspace("import", "table", jsonl(tmp_path / "old.jsonl", numbered(20)))
    before = tables(workspace)
    arguments = "import", "table", jsonl(tmp_path / "new.jsonl", numbered(30)), "--replace"
    process = start(workspace, *arguments, prelude=killed_before("rename", "/import"))
    process.communicate()
    assert (process.returncode, len(unfinished(workspace))) == (-9, 2)
    workspace("slice")
    assert (tables(workspace), unfinished(workspace)) == (before, [])


def test_a_table_shown_just_before_a_kill_is_not_taken_for_an_edit(finished, expected):
    process = start(
        finished, "split", "--by", "random", "--seed", "4", prelude=killed_before("replace", "default/skipped.parquet")
    )
    process.communicate()
    assert process.returncode == -9
    assert tables(finished) != expected
    assert "changed outside" not in finished(*STUDY[4]).err
    assert tables(finished) == expected


def test_unfinished_files_stay_while_a_command_may_own_them(finished):
    (finished.results / "runs" / ".tmp-0123456789ab").mkdir()
    with at_work(finished.path):
        finished("score")
        assert unfinished(finished)
    finished("score")
    assert not unfinished(finished)


def test_two_workers_may_finish_one_folder_at_once(tmp_path, monkeypatch):
    rename = os.rename

    def overtaken(source, target):
        if Path(target).name == "made":
            (tmp_path / "made" / "theirs").mkdir(parents=True)
        rename(source, target)

    monkeypatch.setattr(os, "rename", overtaken)
    with atomic_folder(tmp_path / "made") as folder:
        (folder / "ours").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["made", "theirs"]
