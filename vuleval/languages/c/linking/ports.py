"""Tells from their paths that files are written for different operating systems, of which a build takes one."""

import re
from collections.abc import Sequence
from functools import lru_cache

from vuleval.languages.c.words import words

_APPLE, _SUN = words("darwin macos macosx osx"), words("solaris sunos")
_BSD = words("freebsd netbsd openbsd") | _APPLE
_UNIX = words("linux android aix hpux") | _BSD | _SUN
_WINDOWS = words("win win32 win64 windows w32 mswin mingw wince")
_OTHERS = words("amiga beos dos fuchsia haiku msdos netware os2 plan9 qnx riscos symbian vms vxworks wasi")
# The systems that each word may stand for.
_COVERED = {name: frozenset([name]) for name in _UNIX | _OTHERS}
_COVERED |= {name: kin for kin in (_APPLE, _SUN, _WINDOWS, words("linux android")) for name in kin}
_COVERED |= {"bsd": _BSD, "unix": _UNIX, "posix": _UNIX}


@lru_cache(maxsize=1 << 14)
def _systems(path: str) -> frozenset[str]:
    return frozenset(_COVERED.keys() & re.findall("[a-z0-9]+", path.lower()))


def _covered(names: frozenset[str]) -> frozenset[str]:
    """The narrower word counts in `unix/linux.c`, and both do in `win32_or_os2.c`."""
    each = [_COVERED[name] for name in names]
    return frozenset.intersection(*each) or frozenset.union(*each)


def ports_for(caller: str, paths: Sequence[str]) -> Sequence[str]:
    """Those that a build of the caller may take. None unless each is for other systems, or for no special one."""
    named = {path: _systems(path) for path in paths}
    if len(set(named.values())) < len(paths):
        return []
    if not (own := _systems(caller)):
        return paths
    akin = [path for path in paths if not named[path] or _covered(own) & _covered(named[path])]
    return [path for path in paths if named[path] == own] or akin
