"""Tells from their paths that files are written for different operating systems, of which a build takes one."""

import re
from collections.abc import Sequence
from functools import lru_cache

from vuleval.languages.c.words import words

_UNIX = words("unix posix linux bsd freebsd netbsd openbsd darwin macos macosx osx solaris sunos aix hpux android")
_WINDOWS = words("win win32 win64 windows w32 mswin mingw wince")
_OTHERS = words("amiga beos dos fuchsia haiku msdos netware os2 plan9 qnx riscos symbian vms vxworks wasi")
_FAMILIES = dict.fromkeys(_UNIX, "unix") | dict.fromkeys(_WINDOWS, "windows") | {name: name for name in _OTHERS}


@lru_cache(maxsize=1 << 14)
def _systems(path: str) -> frozenset[str]:
    return frozenset(_FAMILIES.keys() & re.findall("[a-z0-9]+", path.lower()))


def ports_for(caller: str, paths: Sequence[str]) -> Sequence[str]:
    """Those that a build of the caller may take. None unless each is for other systems, or for no special one."""
    named = {path: _systems(path) for path in paths}
    if len(set(named.values())) < len(paths):
        return []
    if not (own := _systems(caller)):
        return paths
    families = set(map(_FAMILIES.get, own))
    akin = [path for path in paths if families.issuperset(map(_FAMILIES.get, named[path]))]
    return [path for path in paths if named[path] == own] or akin
