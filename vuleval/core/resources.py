"""Where the product's own files and the user's cache are."""

import os
from importlib import resources
from pathlib import Path


def configs_dir() -> Path:
    """The cards, the catalogue and the fixture: inside the package in a wheel, beside it in a checkout."""
    package = Path(str(resources.files("vuleval")))
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def user_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "vuleval"
