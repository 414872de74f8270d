"""What a tool says about one file, and what that means for each function in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from vuleval.core.records import Failure, FailureKind, Finding, Outcome, Verdict
from vuleval.core.type_table import type_table


@dataclass(frozen=True)
class Fault:
    """Why some lines, a file or a whole batch have no findings to go by."""

    kind: FailureKind
    detail: str


@dataclass(frozen=True)
class Gap:
    """Lines that the tool could not read, both ends included."""

    first: int
    last: int
    fault: Fault


@dataclass
class Report:
    """Lines count in the file. With `unreached` set, a function was examined only if it holds a line of `reached`."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    reached: set[int] = field(default_factory=set)
    unreached: Fault | None = None

    def fault_within(self, lines: range) -> Fault | None:
        for gap in self.gaps:
            if gap.first < lines.stop and gap.last >= lines.start:
                return gap.fault
        return None if any(line in lines for line in self.reached) else self.unreached


FileResult = Report | Fault


def outcome_of(
    sample_id: str, lines: range, result: FileResult, scores: Mapping[str, float], choices: Sequence[str] = ()
) -> Outcome:
    """A finding stands wherever else the tool stumbled. Silence means "safe" only for code that it read.

    Where a type is asked for, findings without one of the `choices` are as good as silence.
    """
    if isinstance(result, Fault):
        return Failure(sample_id, result.kind, result.detail)
    own: Sequence[Finding] = [
        replace(finding, line=finding.line - lines.start + 1)
        for finding in dict.fromkeys(result.findings)
        if finding.line is not None and finding.line in lines
    ]
    spoke = type_table().type_found(own, choices) if choices else own
    if not spoke and (fault := result.fault_within(lines)):
        return Failure(sample_id, fault.kind, fault.detail)
    findings = tuple(sorted(own, key=lambda item: (-scores[item.severity], item.line or 0, item.rule, item.message)))
    suspects = tuple(dict.fromkeys(finding.line for finding in findings if finding.line is not None))
    score = scores[findings[0].severity] if findings else 0.0
    return Verdict(sample_id, bool(findings), score, lines=suspects, findings=findings)
