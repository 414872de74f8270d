"""What a commit message claims about CVEs. It judges words alone: whether the commit changes code is checked later."""

import re

_DASH = r"[-_ \u2010-\u2015]"
_CVE = re.compile(
    rf"(?i)(?<![a-z])CVE(?:{_DASH}|: ?|-\n *)?(?P<year>\d{{4}})(?:-\n *|{_DASH})"
    r"(?:(?P<numbers>\d{4,7}(?:/\d{4,7}(?![\w-]))*)(?![\da-z])|\{(?P<braced>\d{4,7}(?:, ?\d{4,7})*)\})"
)
_RANGE = re.compile(r"(?i)CVE-(\d{4})-(\d{4,7})\s*(?:to|through|\.\.\.?)\s*CVE-\1-(\d{4,7})")
_LONGEST_RANGE = 20
# While a sentence is judged, each id in it is this one word.
_ID = r"\x01\d+\x02"
_LIST = re.compile(rf"{_ID}(?:(?:[\s,/&+]|\band\b|\bor\b)*{_ID})*")

_REVERTS = re.compile(
    r"(?i)\bThis\s+(?:partially\s+|partly\s+)?reverts\s+commits?\s+((?:[0-9a-f]{7,64}\b(?:[\s,]|and)*)+)"
)
_REVERT_SUBJECT = re.compile(
    r"(?i)(?:\[[^]]*\] *|[\w/.-]+: +)??(?:partial(?:ly)? )?(?:revert(?:s|ed|ing)?|back(?:ed)? ?out)\b[: ]*"
)
_VERSION = r"v?\d+(?:[._]\d+)+\w*"
_ANNOUNCEMENT = re.compile(
    rf"""(?ix)^(?:\[[^]]*\]\ *)?(?:
        (?:release[-_ ]?notes?|change[-_ ]?log|changes|news|docs?|security\.md)(?:\.\w+)?\ *:
      | (?:prepare|preparing|prep|tag|announce)\b.*(?:\brelease\b|{_VERSION})
      | (?:[\w+-]+:?\ )?(?:released?|version|(?:bump|update)\w*\ (?:the\ )?version(?:\ to)?):?
        \ (?:of\ )?(?:[\w-]+[ -])?{_VERSION}
      | (?:[\w+-]+[ -])?{_VERSION}(?:\ released?)?\.?$
      | (?:update[ds]?|sync(?:ed)?|add(?:ed)?|mention|document|note)\b(?!.*\band\ (?!\x01))
        .*\b(?:change[-_ ]?log|release[-_ ]notes|(?-i:NEWS|CHANGES|Changes))\b
    )"""
)
_MENTION_BEFORE = re.compile(
    r"""(?ix)(?:
        \b(?:similar(?:ly)?|akin|analogous|unrelated|comparable|compared|as\ opposed)\ (?:\w+\ ){0,3}?(?:to|as|with)
      | \b(?:unlike|variant\ of|variation\ o[fn]|reminiscent\ of|inspired\ by|same\ \w+\ as)
      | \b(?:different|distinct|separate)\ (?:\w+\ )?(?:from|than|to)
      | (?:\bnot|n't|\bnever)\ (?:\w+\ ){0,2}?(?:affected|vulnerable|fix|address|related|impacted|subject|the\ same)
      | \b(?:unaffected|immune|see\ also|also\ see|cf)
      | \b(?:regress\w*|introduced|broken?|caused|fallout)\ (?:\w+\ ){0,2}?(?:by|in|from|with|after|since)
        (?=\ (?:the\ )?$|.*\b(?:fix|patch|mitigat))
      | \b(?:already|previously|had\ been)\ (?:\w+\ )?(?:fixed|addressed)
      | \b(?:while|when)\ (?:look|investigat|review|work|fix|test|backport|analy[sz])ing(?!.*[(\[]$)
    )\b(?:(?!\b(?:fixes|resolves|but|this|assigned|aka)\b)[^;\x01]){0,60}$
    | \b(?:not|after|since|mentions?|(?<!looks\ )(?<!seems\ )like(?:\ in)?)\ (?:the\ )?(?:fix\ for\ )?$""",
)
_MENTION_AFTER = re.compile(
    r"""(?ix)^\W{0,2}(?:
        (?:fix|patch|change)\w*\ (?:\w+\ )?(?:broke|introduced|caused|regress)
      | (?<=^\ )(?-i:fixed)\ (?!by\b|in\b|with\b|here\b|now\b)\w
      | (?:does\ not|doesn't|did\ not|do\ not)\ (?:affect|apply)
      | (?:is|are|was|were)\ (?:not\ (?:fixed|addressed|applicable)|unrelated|similar|already\ fixed)
    )"""
)
_BROKE = re.compile(r"(?i)^\W{0,2}(?:\w+\ )?(?:broke|introduced|caused)\b")
_INCOMPLETE = re.compile(r"(?i)\b(?:incomplete|insufficient|incorrect|partial)\ (?:\w+\ )?(?:fix|patch)\w*\ \w+\ $")
_FIXING = re.compile(
    r"(?i)\b(?:fix(?:es|ing)?|address(?:es)?|resolves?|closes?|mitigates?|avoids?|prevents?|is)\b:? *$"
)
_FIX_OF = re.compile(r"(?i)\b(?:fix(?:es)?|patch(?:es)?|mitigation)\ (?:for|of|to)\ $")


def reverted_commits(message: str) -> tuple[str, ...]:
    """The hashes, perhaps short, after "This reverts commit"."""
    found = (name for names in _REVERTS.findall(message) for name in re.findall(r"[0-9a-f]{7,64}", names.lower()))
    return tuple(dict.fromkeys(found))


def _spelled_out(match: re.Match[str]) -> str:
    first, last = int(match[2]), int(match[3])
    if not 0 < last - first <= _LONGEST_RANGE:
        return match[0]
    return ", ".join(f"CVE-{match[1]}-{number:04}" for number in range(first, last + 1))


def _marked(message: str) -> tuple[str, list[list[str]]]:
    """The message with a numbered mark for each spelling of an id, and the ids that each mark stands for."""
    groups: list[list[str]] = []

    def mark(match: re.Match[str]) -> str:
        numbers = re.findall(r"\d+", match["numbers"] or match["braced"])
        groups.append([f"CVE-{match['year']}-{number}" for number in numbers])
        return f"\x01{len(groups) - 1}\x02"

    return _CVE.sub(mark, _RANGE.sub(_spelled_out, re.sub(r"[\x01\x02\r]", "", message))), groups


def _sentences(text: str) -> list[str]:
    # A line end inside a paragraph is only wrapping, unless a list item or a trailer follows it.
    parts = re.split(r"(?<=[.!?])(?<!cf\.)\s+|\n\s*\n|\n(?=[ \t]*(?:[-*] |[\w-]+: |Fix))", text)
    return [" ".join(part.split()) for part in parts if "\x01" in part]


def _is_mention(before: str, after: str) -> bool:
    return bool(
        _MENTION_BEFORE.search(before)
        or _MENTION_AFTER.search(after)
        or (_FIX_OF.search(before) and _BROKE.search(after))
    )


def _undoes(subject: str) -> bool:
    """Whether the subject is an odd number of reverts deep."""
    depth = 0
    while found := _REVERT_SUBJECT.match(subject):
        depth, subject = depth + 1, subject[found.end() :].lstrip("\"'")
    return depth % 2 == 1


def _undone_part(subject: str) -> str:
    """The part of a revert's subject that speaks for the commit it undoes."""
    if quoted := re.search(r'".*"', subject):
        return quoted[0]
    unquoted = re.split(r"(?i)\b(?:to fix|to address|to resolve|fixes|fixing)\b", subject)[0]
    return unquoted if re.search(r"(?i)\b(?:fix|patch)", unquoted) else ""


def _revert_fixes(before: str, after: str) -> bool:
    """In a revert an id counts only if the revert is said to fix it, or the undone commit to have caused it."""
    if re.search(r"(?i)\b(?:introduced|caused|causes|led to|leads to|resulted in)\b(?! by)(?: \w+){0,2} \(?$", before):
        return not re.search(r"(?i)\b(?:re-introduc|fix|patch)", before[-30:])
    if _is_mention(before, after) or re.search(r"(?i)\b(?:the|a|to properly|will) fix $", before):
        return False
    stands_alone = re.fullmatch(r"(?i)(?:CVE|CVE-ID|Security): ?|.*[(\[]|", before) and len(after) < 3
    return bool(stands_alone or _FIXING.search(before))


def is_announcement(message: str) -> bool:
    """Whether the message is that of a release, a version bump or an update of the notes."""
    return bool(_ANNOUNCEMENT.match(_marked(message.strip())[0].partition("\n")[0]))


def fixed_cves(message: str) -> tuple[str, ...]:
    """The ids that the message claims to fix, in upper case and sorted."""
    text, groups = _marked(message.strip())
    subject = text.partition("\n")[0]
    if not groups or _ANNOUNCEMENT.match(subject):
        return ()

    def ids_in(part: str) -> set[str]:
        return {cve for number in re.findall(r"\x01(\d+)", part) for cve in groups[int(number)]}

    reverting = _undoes(subject)
    claimed: set[str] = set()
    superseded: set[str] = set()
    for sentence in _sentences(text):
        for found in _LIST.finditer(sentence):
            before = sentence[max(0, found.start() - 160) : found.start()]
            after = sentence[found.end() : found.end() + 80]
            if not reverting and _INCOMPLETE.search(before):
                superseded |= ids_in(found[0])
            elif _revert_fixes(before, after) if reverting else not _is_mention(before, after):
                claimed |= ids_in(found[0])
    if reverting:
        return tuple(sorted(claimed - ids_in(_undone_part(subject))))
    # Completing an earlier fix still fixes its CVE, unless the remainder has an id of its own.
    return tuple(sorted(claimed or superseded))
