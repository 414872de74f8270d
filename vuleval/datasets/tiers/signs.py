"""The signs that a changed function does, or does not, hold the flaw. `configs/tiers.toml` says what each means."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from vuleval.datasets.tiers.edits import Edit, Hunk, calls_in, names_among
from vuleval.languages.c.mentions import file_name, names_in, words_of
from vuleval.store.tables import Row

_COMPARING = ("<", ">", "<=", ">=")
_TESTING = {"if", "while", "for", "?"}
_LEAVING = ("return", "goto", "break", "continue", "throw")
# An edit of at most this many tokens is tiny, and one that adds more than that many is a rewrite.
_TINY, _REWRITE = 4, 120

# These are sought in names.
_GUARD = re.compile(r"(?i)check|enforce|valid|verify|overflow|safe|bound|clamp|ttest|^(?:\w*_)?(?:min|max)$|Min$|Max$")
_LENGTH = re.compile(r"(?i)len|size|count|end$|offset|idx|index|max|width|height")
_BUFFER = re.compile(r"(?i)mem(?:cpy|move|cmp)|str[nl]?(?:cpy|cat|len|cmp)|sn?printf|alloc")
_LOGGING = re.compile(r"(?i)log|print|debug|trace|warn|assert|msg")
_LIFE_CYCLE = re.compile(r"(?i)init|new|creat|free|destr|clean|setup|alloc|main$|reset|close|^~")
_READING = re.compile(r"(?i)pars|read|decod|load|print|process|handle|get")

# These are sought in the commit's message.
_FLAW = re.compile(
    r"(?i)overflow|overr[ue]|over-?read|underflow|out.of.(?:bound|range)|\boob|after.free|\buaf|double.free|null|leak"
    r"|crash|segf|infinite|uninit|bounds|by.zero|asan|fuzz"
)
_MENDING = re.compile(
    r"(?i)\b(?:fix|avoid|prevent|check|don.?t|do not|reject|valid|ensure|limit|protect|guard|correct|sanit|verif)"
)
_BUILDING = re.compile(
    r"(?i)^(?!.*(?:check|valid|missing|limit)).*\b(?:add|support|implement|introduc|new|replac|allow|provid|enabl"
    r"|refactor|clean.?up|rename|move|simplif|rework|rewrite|prepar)"
)
_SECOND_TRY = re.compile(r"(?i)\brevert|follow.?up|regression|previous (?:commit|fix|patch|change)")


class FixStory(NamedTuple):
    """All that is known of one fix."""

    # Its vulnerable functions' rows.
    functions: Sequence[Row]
    message: str
    is_merge: bool
    # The functions and files that advisories name for its CVEs.
    advised: Collection[str]
    # How many collected commits share its CVE.
    commits: int


def _stems(text: str) -> set[str]:
    return {word[:6] for word in words_of(text) if len(word) > 2}


def _shape(edit: Edit) -> tuple[frozenset[str], frozenset[str]]:
    return frozenset(names_among(edit.removed)), frozenset(names_among(edit.added))


def _renaming(hunk: Hunk) -> frozenset[tuple[str, str]]:
    """The pairs of old and new names, if those are all that the hunk changes."""
    old, new = ([token for line in side for token in line] for side in hunk)
    pairs = frozenset(pair for pair in zip(old, new, strict=False) if pair[0] != pair[1])
    return pairs if len(old) == len(new) and all(len(names_among(pair)) == 2 for pair in pairs) else frozenset()


def _tests_old_call(edit: Edit) -> bool:
    untested = calls_in(line for line in edit.old_lines if line[0] != "if")
    return not untested.isdisjoint(calls_in(line for line in edit.new_lines if line[0] == "if"))


class _Fix:
    """Reads each edit beside the fix's other edits."""

    def __init__(self, story: FixStory) -> None:
        self.story, self.edits = story, [Edit(function) for function in story.functions]
        self.subject = story.message.strip().partition("\n")[0]
        self.said = names_in(story.message)
        self.changed = {edit.name for edit in self.edits}
        self._reshaped = {edit.name for edit in self.edits if edit.changes_head or edit.is_deletion}
        self._renames = Counter(_renaming(hunk) for edit in self.edits for hunk in edit.hunks)
        self.shapes = Counter(map(_shape, self.edits))
        self.checks = set(filter(self._adds_check, self.edits))
        self.by_message = {edit for edit in self.edits if edit.name in self.said}
        self.by_advisory = {edit for edit in self.edits if edit.name in story.advised}
        self.in_advised_file = {edit for edit in self.edits if file_name(edit.function["path"]) in story.advised}
        self.largest = max(edit.added.total() for edit in self.edits)
        # Words that many of the names share say nothing of any one.
        spread = Counter(stem for edit in self.edits for stem in _stems(edit.name))
        telling = {stem for stem in _stems(self.subject) if 2 * spread[stem] <= len(self.edits)}
        self.echoed = {edit for edit in self.edits if telling & _stems(edit.name)}

    def _follows(self, edit: Edit) -> bool:
        """Whether it only keeps up with a changed signature or a rename."""
        causes = self._reshaped | edit.new_parameters

        def keeps_up(hunk: Hunk) -> bool:
            renaming = _renaming(hunk)
            has_test = sum(line[0] == "if" for line in hunk.new) > sum(line[0] == "if" for line in hunk.old)
            return bool(renaming and self._renames[renaming] > 1) or not (causes.isdisjoint(hunk.tokens) or has_test)

        return not edit.is_deletion and bool(edit.hunks) and all(map(keeps_up, edit.hunks))

    def _adds_check(self, edit: Edit) -> bool:
        """A test of what another changed function returns only passes that function's check on."""
        results = {
            line[line.index("=") - 1] for line in edit.new_lines if "=" in line and calls_in([line]) & self.changed
        }
        passed_on = self.changed | results
        tests = any(passed_on.isdisjoint(line) and not _TESTING.isdisjoint(line) for line in edit.new_lines)
        guards = any(map(_GUARD.search, names_among(edit.added) - self.changed))
        return guards or (tests and edit.adds((*_COMPARING, "&&", "||", "if")))

    def of_the_commit(self) -> dict[str, float]:
        story = self.story
        return {
            "many": math.log(len(self.edits)),
            "many_checks": len(self.checks) / len(self.edits) * (len(self.checks) > 1),
            "several_commits": math.log(story.commits),
            "merge": story.is_merge,
            "second_try": bool(_SECOND_TRY.search(story.message)),
            "names_flaw": bool(_FLAW.search(story.message)),
            "mends": bool(_MENDING.search(self.subject)),
            "builds": bool(_BUILDING.search(self.subject)),
        }

    def by_name(self, edit: Edit) -> dict[str, float]:
        many = len(self.edits) > 1
        return {
            "advisory": edit in self.by_advisory,
            "advisory_other": edit not in self.by_advisory and bool(self.by_advisory),
            "advisory_other_file": edit not in self.in_advised_file and bool(self.in_advised_file),
            "message": many and edit in self.by_message,
            "message_other": edit not in self.by_message and bool(self.by_message),
            "subject_other": edit not in self.echoed and bool(self.echoed),
            "quoted": many and not (edit.touched - self.changed).isdisjoint(self.said),
            "life_cycle": many and bool(_LIFE_CYCLE.search(edit.name)),
            "reads": bool(_READING.search(edit.name)),
        }

    def of_the_edit(self, edit: Edit) -> dict[str, float]:
        many, checks, lines = len(self.edits) > 1, edit in self.checks, (*edit.old_lines, *edit.new_lines)
        old_calls, new_calls = calls_in(edit.old_lines), calls_in(edit.new_lines)
        return {
            "sole": edit.function["sole_change"],
            "sole_for_cve": edit.function["sole_change"] and self.story.commits == 1,
            "largest": many and edit.added.total() == self.largest,
            "check": checks,
            "check_other": not checks and bool(self.checks),
            "repeated_check": checks and self.shapes[_shape(edit)] > 1,
            "bound": edit.adds(_COMPARING),
            "leaves": edit.adds(_LEAVING),
            "lengths": any(map(_LENGTH.search, names_among(edit.added))),
            "buffers": any(map(_BUFFER.search, old_calls | new_calls)),
            "swaps_call": bool(new_calls - old_calls) and bool(old_calls - new_calls),
            "follows": many and self._follows(edit),
            "new_parameter": many and edit.changes_parameters,
            "calls_changed": not (edit.touched - {edit.name}).isdisjoint(self.changed),
            "is_caller": not (edit.uses - {edit.name}).isdisjoint(self.changed),
            "tests_old_call": _tests_old_call(edit),
            "logs": bool(lines) and all(_LOGGING.search(line[0]) for line in lines),
            "only_removes": not edit.added and bool(edit.removed) and not edit.is_deletion,
            "tiny": edit.added.total() + edit.removed.total() <= _TINY,
            "rewrite": edit.added.total() > _REWRITE,
        }


def signs_of(story: FixStory) -> list[dict[str, float]]:
    """For each of its functions. Most are 0 or 1, and those that count something are logarithms or shares."""
    fix = _Fix(story)
    shared = fix.of_the_commit()
    return [shared | fix.by_name(edit) | fix.of_the_edit(edit) for edit in fix.edits]
