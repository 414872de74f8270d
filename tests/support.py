"""Real git repositories and outside programs for tests."""

import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from vuleval.system.isolation import sandbox

SHARED = Path(__file__).resolve().parents[2] / "shared"


needs_bubblewrap = pytest.mark.skipif(bool(sandbox.problem()), reason=str(sandbox.problem()))


def needs_program(name):
    """Skips on a user's machine that lacks the program, and fails in CI, which must install it."""
    return pytest.mark.skipif(
        shutil.which(name) is None and not os.environ.get("CI"), reason=f"{name} is not installed"
    )


class Project:
    """A git repository with a work tree, whose commits are a day apart unless dated."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self._date = datetime(2020, 1, 1, tzinfo=UTC)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = {"NAME": "Test", "EMAIL": "test@example.invalid", "DATE": self._date.isoformat()}
        environment = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(
            ["git", *arguments], cwd=self.path, env=os.environ | environment, check=True, capture_output=True
        )
        return done.stdout.decode(errors="replace").strip()

    def commit(self, files, message="Change", date=None):
        """`files` maps a path to text, bytes, or None to delete it. Returns the commit's hash."""
        self._date = datetime.fromisoformat(date).replace(tzinfo=UTC) if date else self._date + timedelta(days=1)
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")
