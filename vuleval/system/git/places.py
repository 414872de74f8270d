"""Where clones are kept, and what is downloaded for them later."""

import os
from pathlib import Path

from vuleval.core.hashing import opaque_id
from vuleval.core.resources import user_cache_dir

# A file in each clone that we made, and another for as long as it has only the objects that were asked for.
OURS = "cloned-by-vuleval"
IN_PART = "cloned-in-part"


def clones_root() -> Path:
    chosen = os.environ.get("VULEVAL_CLONES")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_dir() / "clones"


def store_of(git_dir: Path) -> Path:
    """The git directory that takes a partial clone's downloads: itself, if we made it.

    Any other gets one in our cache, so that it is not written to, and no program that its settings name is run.
    """
    root, real = clones_root(), git_dir.resolve()
    if (git_dir / OURS).exists() and (git_dir.is_relative_to(root) or real.is_relative_to(root.resolve())):
        return git_dir
    return root / ".supplements" / f"{opaque_id(real.as_uri())}.git"
