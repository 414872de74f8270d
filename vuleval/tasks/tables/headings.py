"""What tables call a metric or a group, which end of a metric is the good one, and how users may spell them."""

import re
from collections.abc import Collection

from vuleval.core.errors import UsageError, unknown_name
from vuleval.metrics.names import AMOUNTS, TRUSTED_GROUP

_METRICS = {
    "mcc": "MCC",
    "mcc_worst": "Worst MCC",
    "mcc_perturbed": "MCC, perturbed",
    "pr_auc": "PR AUC",
    "roc_auc": "ROC AUC",
    "vds": "VD-S",
    "vds_valid": "VD-S, validation cut",
    "fpr_valid": "False alarms, validation cut",
    "pair_correct": "Pairs correct",
    "macro_f1": "Macro F1",
    "recall_fixed": "Recall once fixed",
    "findings_per_kloc": "Findings/kloc",
    "cost_per_fix": "Dollars per fix found",
}
_LOWER_IS_BETTER = re.compile(r"vds\w*|fpr_valid|flip_rate|pair_both_\w+|pair_reversed|after_only|neither")
# These describe a run, and have no best value.
_DESCRIBING = re.compile(
    r"coverage\w*|truncated|unstable|pair_failed|alarm_rate|off_threshold|recall_fixed|both|said=.*"
)
_MOST_LISTED = 12


def metric_heading(metric: str) -> str:
    return _METRICS.get(metric) or (metric if "@" in metric else metric.replace("_", " ").capitalize())


def direction(metric: str, group: str) -> int:
    """1 if more is better, -1 if less is, and 0 if neither. An ablation is a change, and no score."""
    if metric in AMOUNTS or _DESCRIBING.fullmatch(metric) or group.startswith("ablation="):
        return 0
    return -1 if _LOWER_IS_BETTER.fullmatch(metric) else 1


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]+", "", text.lower())


def metric_named(text: str, known: Collection[str]) -> str:
    """By its name or its heading, in any case."""
    for metric in sorted(known, key=lambda metric: metric != text):
        if _plain(text) in (_plain(metric), _plain(metric_heading(metric))):
            return metric
    raise unknown_name("metric", text, known)


def _short(group: str) -> str:
    """A project goes by the end of its address."""
    kind, _, value = group.partition("=")
    return value.rstrip("/").rpartition("/")[2].removesuffix(".git") if kind == "project" else value or kind


def group_heading(group: str) -> str:
    kind = group.partition("=")[0]
    if kind in ("lines", "cutoff", "mean"):
        return f"{_short(group)} {kind}"
    return _short(group) if kind in ("project", "view") or _short(group).startswith("CWE-") else group


def group_named(text: str, known: Collection[str]) -> str:
    """Such as `cwe=CWE-787`, or only `CWE-787`, `trusted` or `zlib` where that fits one group."""
    if text in known:
        return text

    def spellings(group: str) -> set[str]:
        kind, _, value = group.partition("=")
        # A report calls a project by as much of its address as tells it from the others.
        parts = value.rstrip("/").removesuffix(".git").split("/") if kind == "project" else [_short(group)]
        ends = ["/".join(parts[at:]) for at in range(len(parts))]
        return {each.lower() for each in (group, value or group, *ends, *(f"{kind}={end}" for end in ends))}

    if len(found := sorted(group for group in known if text.strip().lower() in spellings(group))) == 1:
        return found[0]
    if found:
        raise UsageError(f"'{text}' fits several groups. Name one: {', '.join(found)}.")
    if text in spellings(TRUSTED_GROUP):
        raise UsageError("these runs have no label tiers, which an import lacks. Leave the trusted labels out.")
    alike = sorted(group for group in known if group.partition("=")[0] == re.split("[=-]", text.lower())[0])
    listed = alike or list({group.partition("=")[0]: group for group in sorted(known, reverse=True)}.values())[::-1]
    more = f" scores.parquet lists all {len(known):,}." * (min(len(listed), _MOST_LISTED) < len(known))
    raise UsageError(f"these runs have no group '{text}'. They have {', '.join(listed[:_MOST_LISTED])}.{more}")
