"""What a source says about a fix, before any repository has been asked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    """`repo` is normalised. `revision` is a hash, a short hash or a tag. A `mined` claim rests on a message alone."""

    repo: str
    revision: str
    cves: tuple[str, ...] = ()
    cwes: tuple[str, ...] = ()
    mined: bool = False
    # An advisory links to the commit, perhaps only as the release that holds the fix.
    advised: bool = False
