import json
import os
import socket
import sys
import venv

import pytest

from tests import own
from tests.own import scans_of, summary, write
from tests.samples import build
from tests.support import needs_bubblewrap
from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Isolation

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
SAY = """say() { printf '{"path": "%s"}\\n' "$1"; }"""


def said(folder, command, params=None, repositories=()):
    """The paths that the program prints, when it is isolated in the workspace `folder`."""
    scanner = build(command, params, scans_trees=True, isolation=Isolation(folder, lambda: repositories))
    (found,) = scans_of(scanner, [{"a.c": "int a;"}])
    assert hasattr(found, "alarms"), found
    return [alarm.path for alarm in found.alarms]


def on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


@needs_bubblewrap
@pytest.mark.parametrize("layout", ["apart", "workspace on PATH", "parent on PATH", "declared", "linked"])
def test_it_finds_no_workspace_clone_or_cache(layout, folder, monkeypatch):
    top = folder.parent
    monkeypatch.setenv("VULEVAL_CLONES", str(top / "clones"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(top / "cache"))
    secrets = [folder / "data/d/functions", folder / "results/d/scores", top / "clones/host/a/b.git/HEAD"]
    secrets += [top / "cache/vuleval/x", top / "local/.git/HEAD", top / "local/fixed.c", top / "disk/functions"]
    for path in [*secrets, folder / "rules/one"]:
        write(path, "text")
    (folder / "data/other").symlink_to(top / "disk")
    secrets += [folder / "rules/link/d/functions"]
    if layout == "linked":
        (folder / "rules/link").symlink_to(folder / "data")
    on_path(monkeypatch, *{"workspace on PATH": [".", folder], "parent on PATH": [top]}.get(layout, []))
    write("rules/list", "".join(f"{path}\n" for path in [*secrets, folder / "rules/one"]))
    body = 'while read -r path; do grep -qs text "$path" && say "$path"; done < "$1/list"; true'
    write("scan", f"#!/bin/sh\n{SAY}\n{body}", executable=True)
    params = {"files": [str(top)] if layout == "declared" else []}
    assert said(folder, "cmd:./scan ./rules {tree}", params, [str(top / "local")]) == [str(folder / "rules/one")]
    (free,) = scans_of(build("cmd:./scan ./rules {tree}", scans_trees=True), [{}])
    assert len(free.alarms) == 8 + (layout == "linked")


@needs_bubblewrap
def test_it_writes_only_to_its_scratch_folders_and_has_no_privilege(folder):
    body = 'for path in a.c new ../new "$0" "$HOME/x" "$TMPDIR/x"; do touch "$path" && say "${path##*/}"; done'
    write("scan", f"#!/bin/sh\n{SAY}\n{body}; say $(grep CapEff /proc/self/status | cut -f2)", executable=True)
    assert said(folder, "cmd:./scan {tree}") == ["x", "x", "0" * 16]


@needs_bubblewrap
def test_a_declared_file_among_the_answers_is_refused(folder):
    write("data/d/functions.csv", "")
    with pytest.raises(UsageError, match="an isolated program cannot see"):
        said(folder, "cmd:true data/d/functions.csv {tree}")


@needs_bubblewrap
def test_it_reaches_a_server_only_with_network(folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        write("near.py", f"ADDRESS = {server.getsockname()}")
        write(
            "scan.py", 'import near, socket\nif not socket.socket().connect_ex(near.ADDRESS): print(\'{"path": "x"}\')'
        )
        command = f"cmd:'{sys.executable}' scan.py {{tree}}"
        assert said(folder, command) == []
        assert said(folder, command, {"network": True}) == ["x"]


@needs_bubblewrap
@pytest.mark.parametrize("way", ["by path", "linked into PATH", "copied into PATH", "started by a script"])
def test_a_tool_in_a_virtual_environment_of_the_workspace(way, folder, monkeypatch):
    venv.create(folder / ".venv", symlinks=True)
    (packages,) = folder.glob(".venv/lib/*/site-packages")
    write("project/edited.py", 'print(\'{"path": "ran"}\')')
    write(packages / "own.pth", str(folder / "project"))
    origin = {"url": (folder / "project").as_uri(), "dir_info": {"editable": True}}
    write(packages / "own-1.dist-info/direct_url.json", json.dumps(origin))
    text = f"#!/bin/sh\n'''exec' \"{folder}/.venv/bin/python\" \"$0\" \"$@\"\n' '''\nimport edited"
    write(".venv/bin/tool", text, executable=True)
    write("wrapper", "#!/bin/sh\nexec tool", executable=True)
    (links := folder.parent / "local/bin").mkdir(parents=True)
    if way == "copied into PATH":
        write(links / "tool", text, executable=True)
    elif way != "by path":
        (links / "tool").symlink_to(folder / ".venv/bin/tool")
    on_path(monkeypatch, links)
    program = {"by path": ".venv/bin/tool", "started by a script": "./wrapper"}.get(way, "tool")
    assert said(folder, f"cmd:{program} {{tree}}") == ["ran"]


def runs(study):
    return {path.name: summary(path) for path in study.path.glob("results/*/runs/cmd*")}


@needs_bubblewrap
def test_older_tasks_isolate_only_when_asked(study):
    body = f"""test -d '{study.path}/data/default' && found=true; echo "{{\\"vulnerable\\": ${{found:-false}}}}" """
    write("scan", f'#!/bin/sh\ntest -s "$1" || exit 1\n{body}', executable=True)
    command = ("run", "--method", "cmd:./scan {file}", "--limit", 6, "--json")
    recalls = [
        next(row["value"] for row in study(*command, *more).json if row["metric"] == "recall")
        for more in ((), ("--isolate", "off"), ("--isolate", "on"), ("--isolate", "on", "--set", "network=true"))
    ]
    assert recalls == [1, 1, 0, 0]
    notes = sorted(str([note for note in each["notes"] if "isolated" in note]) for each in runs(study).values())
    assert notes == ["['isolated']", "['isolated, with network']", "[]"]


def test_where_bubblewrap_cannot_start_asking_for_it_is_refused(study, folder, monkeypatch):
    write("broken/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1", executable=True)
    on_path(monkeypatch, folder / "broken")
    refused = study.attempt("run", "--method", "cmd:true {file}", "--isolate", "on")
    assert "no namespaces" in refused.error and not runs(study)
    (check,) = [check for check in study("doctor", "--json").json if check["name"] == "isolation"]
    assert not check["ok"] and "no namespaces" in check["detail"]
