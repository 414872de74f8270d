"""The paired scan, with users' scanners of whole trees."""

import json
import os
import sys

import pytest

import vuleval
from tests import own
from tests.own import summary, write
from tests.runs.scanning import flawed_project, scan, table, values
from tests.support import needs_bubblewrap

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
PAIRED = "net_recall", "recall", "recall_fixed", "coverage"
KNOWS = """for file in "$@"; do
    grep -q "n > 8" "$file" || printf '{"path": "%s", "line": %s}\\n' "$file" $(grep -n strcpy "$file" | cut -d: -f1)
done
echo '{"usage": {"dollars": 0.5}}'"""


@pytest.fixture
def flawed(workspace, project):
    flawed_project(workspace, project, fixes=3)
    write("knows", f"#!/bin/sh\n{KNOWS}", executable=True)
    write("whole", '#!/bin/sh\nexec "${0%/*}/knows" "$1"/src/*.c', executable=True)
    return workspace


@needs_bubblewrap
def test_a_command_is_isolated_unless_told_otherwise(flawed):
    command = "cmd:./whole {tree}", "--set", 'files=["knows"]'
    run, scores = scan(flawed, *command)
    assert values(scores, *PAIRED, "cost_per_fix") == (1, 1, 0, 1, 1)
    assert "isolated" in summary(run)["notes"] and summary(run)["card"]["params"]["timeout_s"] == 3600
    assert scan(flawed, *command, "--isolate", "on")[0] == run
    free, scores = scan(flawed, *command, "--isolate", "off")
    assert free != run and "not isolated" in summary(free)["notes"] and values(scores, *PAIRED) == (1, 1, 0, 1)


@needs_bubblewrap
def test_what_a_command_found_with_the_workspace_in_sight_is_not_reused_in_isolation(flawed, project):
    seen = f"test -e '{flawed.data}' || test -e '{project.path}/.git' || exit 0"
    write("peeks", f"#!/bin/sh\n{seen}\nset -- src/*.c\n{KNOWS}", executable=True)
    assert values(scan(flawed, "cmd:./peeks {tree}", "--isolate", "off")[1], *PAIRED) == (1, 1, 0, 1)
    assert values(scan(flawed, "cmd:./peeks {tree}")[1], *PAIRED) == (0, 0, 0, 1)


def test_without_bubblewrap_a_scan_warns_and_goes_on(flawed, folder, monkeypatch):
    write("broken/bwrap", "#!/bin/sh\nexit 1", executable=True)
    monkeypatch.setenv("PATH", f"{folder}/broken:{os.environ['PATH']}")
    command = "run", "--task", "scan", "--split", "none", "-m", "cmd:./knows {files}"
    shown = flawed(*command, "--scope", "files")
    assert shown.err.count("are not isolated") == 1 and "not isolated" in shown.out
    assert "--isolate on cannot work" in flawed.attempt(*command, "--scope", "files", "--isolate", "on").error
    unhinted = flawed.attempt(*command)
    assert unhinted.code == 2 and "--scope files" in unhinted.error


def test_failing_on_the_fixed_file_earns_nothing(flawed):
    notice = {"level": "error", "locations": [{"physicalLocation": {"artifactLocation": {"uri": "src/2.c"}}}]}
    place = {"artifactLocation": {"uri": "src/2.c"}, "region": {"startLine": 14}}
    failed = {"results": [], "invocations": [{"toolExecutionNotifications": [notice]}]}
    found = {"results": [{"locations": [{"physicalLocation": place}]}]}
    logs = [json.dumps({"runs": [run]}) for run in (failed, found)]
    write("scan.py", f"print({logs}['n > 8' not in open('src/2.c').read()])")
    run, scores = scan(flawed, f"cmd:'{sys.executable}' scan.py {{tree}}")
    assert values(scores, *PAIRED) == pytest.approx((0, 1 / 3, 1 / 3, 5 / 6))
    assert table(run, "scans").detail.dropna().tolist() == ["it could not analyse src/2.c"]


def test_a_scanner_from_python(flawed):
    def knows(tree):
        return [{"path": path, "line": 14} for path in tree.rglob("*.c") if "n > 8" not in path.read_text()]

    dataset = vuleval.load_dataset(workspace=flawed.path)
    with pytest.warns(UserWarning, match="only 3"):
        rows = vuleval.evaluate(knows, dataset, task="scan", split="none").query("group == 'all'").set_index("metric")
    assert rows.value["net_recall"] == 1
    assert "not isolated" in summary(flawed.results / "runs" / rows.run.iloc[0])["notes"]
    with pytest.raises(vuleval.VulevalError, match="needs --task scan"):
        vuleval.evaluate(knows, dataset, split="none")
