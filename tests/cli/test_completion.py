import os
import subprocess
import sys
from pathlib import Path

import pytest

from vuleval import __version__

SCRIPT = """
eval "$(vuleval completion bash)"
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_vuleval_completion vuleval
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sp", "split"),
        ("run -d default --method tf", "tfidf"),
        ("run --task dependency --method jaccard bm", "bm25 bm25plus"),
        ("report -d de", "default"),
    ],
)
def test_bash_completes(study, line, offered):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", SCRIPT, "bash", "vuleval", "-w", study.path, *line.split()]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == (offered, "")


def test_version(workspace):
    assert workspace("--version").out == f"vuleval, version {__version__}\n"
