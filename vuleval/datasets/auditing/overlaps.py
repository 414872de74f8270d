"""What the earlier parts know of the later ones: their fixes, their CVEs, their functions and their future."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from vuleval.datasets.auditing.checks import CAUTION, LEAK, CheckResult, not_checked, tally
from vuleval.datasets.auditing.corpus import HELD_OUT, ONE_PART, Keys, Parts, Profile, is_earlier, lineage


def _lacking(parts: Parts, has: Callable[[Profile], object], what: str) -> str:
    missing = sum(not has(function) for function in parts.functions)
    return f"{missing:,} of {len(parts.functions):,} functions lack {what}, and so were not checked." * bool(missing)


def _shared(parts: Parts, check: str, keys: Keys, one: str, many: str) -> CheckResult:
    known = [{key for function in members for key in keys(function)} for members in parts.each]
    if sum(map(bool, known)) < 2:
        return not_checked(check, f"Fewer than two parts name any {many}.")
    torn = {key for index, own in enumerate(known) for others in known[:index] for key in own & others}

    def link(function: Profile, other: Profile) -> str:
        return f"shares {min(map(str, set(keys(function)) & set(keys(other))))} with"

    examples, more = parts.examples(parts.seen_earlier(keys), link), _lacking(parts, keys, one)
    return tally(check, LEAK, len(torn), len(set().union(*known)), f"{many} lie in more than one part", examples, more)


def _fix_across(parts: Parts) -> CheckResult:
    commits: dict[str, set[str | None]] = defaultdict(set)
    for function in parts.functions:
        if function.pair:
            commits[function.pair].add(function.commit)

    def keys(function: Profile) -> list[str]:
        own = [f"commit {function.commit}"] if function.commit else []
        # A pair stands for its fix where no one commit does.
        loose = function.pair and (not own or len(commits[function.pair]) > 1)
        return [*own, f"pair {function.pair}"] if loose else own

    return _shared(parts, "fix_across", keys, "a commit or pair", "fixes")


def _later_training(parts: Parts) -> CheckResult:
    """Validation counts as training, since thresholds are learned from it."""
    tests, training = list(parts.with_earlier())[-1]
    if parts.part_of[tests[0].id] != "test":
        return not_checked("later_training", "The split has no test part.")
    tests, training = ([function for function in side if function.date] for side in (tests, training))
    if not tests or not training:
        return not_checked("later_training", "It needs dates in both the test part and an earlier one.")
    tests.sort(key=lambda function: function.date or 0)
    first_of = {function.repo: function for function in reversed(tests)}
    matches = [(function, tests[0]) for function in training if is_earlier(tests[0], function)]
    # Another project's future says little of this one's. An unknown project may be the same.
    own = [
        (function, first)
        for function, _ in matches
        if (first := first_of.get(function.repo, first_of.get(None)) if function.repo else tests[0])
        and is_earlier(first, function)
    ]
    more = f"For {len(own):,} of them, that test function may be from the same project. " * bool(matches)
    more += _lacking(parts, lambda function: function.date, "a date")
    examples = parts.examples(
        own or matches, lambda one, other: f"dates from {one.date:%F}, later than the {other.date:%F} of"
    )
    what = "training and validation functions are later than a test function"
    return tally("later_training", LEAK if own else CAUTION, len(matches), len(training), what, examples, more)


def _fix_seen(parts: Parts) -> CheckResult:
    fixed = parts.corpus.fixed
    if not (known := sum(function.id in fixed for function in parts.held_out)):
        return not_checked("fix_seen", "No validation or test function has a known fixed version.")
    matches = parts.seen_earlier(lambda function: sorted(fixed.get(function.id, ())), lambda function: [function.text])
    # The fixed text may really be older, as when a fix undoes a change or is carried to another branch.
    future = [(function, other) for function, other in matches if not is_earlier(other, function)]
    what = f"vulnerable {HELD_OUT} with a known fix have their fixed version in an earlier part"
    more = f"For {len(matches) - len(future):,} of them, that version is older than the fix." if matches else ""
    examples = parts.examples(future or matches, "is fixed to")
    return tally("fix_seen", LEAK if future else CAUTION, len(matches), known, what, examples, more)


def _version_seen(parts: Parts) -> CheckResult:
    fixed = parts.corpus.fixed

    def offered(function: Profile) -> list[Hashable]:
        return [*fixed.get(function.id, ()), *lineage(function)]

    if not any(function.id in fixed or lineage(function) for function in parts.functions):
        return not_checked("version_seen", "It needs projects and names, or fixed versions.")
    copied = {function.id for function, _ in parts.seen_earlier(lambda function: [function.text])}
    matches = parts.seen_earlier(lambda function: [function.text, *lineage(function)], offered)
    matches = [match for match in matches if match[0].id not in copied]
    what, examples = f"{HELD_OUT} have another version in an earlier part", parts.examples(matches, "is a version of")
    more = _lacking(parts, lineage, "a project or name")
    return tally("version_seen", CAUTION, len(matches), len(parts.held_out), what, examples, more)


def check_overlaps(parts: Parts) -> list[CheckResult]:
    if not parts.held_out:
        checks = ("fix_across", "cve_across", "later_training", "fix_seen", "version_seen")
        return [not_checked(check, ONE_PART) for check in checks]
    cves = _shared(parts, "cve_across", lambda function: function.cves, "a CVE", "CVEs")
    return [_fix_across(parts), cves, _later_training(parts), _fix_seen(parts), _version_seen(parts)]
