"""Where the product's own files and the user's cache are."""

import os
import shlex
import sys
from importlib import resources
from pathlib import Path


def configs_dir() -> Path:
    """The cards, the catalogue and the fixture: inside the package in a wheel, beside it in a checkout."""
    package = Path(str(resources.files("vuleval")))
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def how_to_install(extra: str) -> str:
    if (configs_dir().parent / "pyproject.toml").exists():
        return f'run pip install ".[{extra}]" in the vuleval checkout'
    # The Python that already has this vuleval adds the extra to it. Another would look the name up in an index.
    return f'run {shlex.quote(sys.executable)} -m pip install "vuleval[{extra}]"'


def user_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "vuleval"
