"""The `split` stage."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from vuleval.core.errors import SplitError, UsageError
from vuleval.core.records import Skipped
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.imported import imported, lacking
from vuleval.datasets.stages.runner import Stage
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study, count_reasons
from vuleval.store import schemas
from vuleval.store.artifacts import Artifact, Key, Output
from vuleval.store.tables import read_frame, read_rows

VERSION = 4
# Up to this one, a held-out part kept every version of a function. The paper protocol still does.
LEAKY_VERSION = 3
PART_NAMES = {"train": "training", "valid": "validation", "test": "test"}
# What a function must have to be placed, which an import may lack.
_NEEDS = {"time": "date", "project": "project", "published": "published part"}
_LEAKY = (
    "an earlier release's strict split may hold several versions of one function, which gives their labels away. "
    "The next 'vuleval split' or 'vuleval run' corrects it."
)


def parse_dates(text: str) -> list[str]:
    """`A,B` as two instants in UTC. `none` gives no dates, and so goes back to 8:1:1."""
    if text.strip().lower() == "none":
        return []
    try:
        dates = [datetime.fromisoformat(part.strip()) for part in text.split(",")]
    except ValueError:
        dates = []
    dates = [date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC) for date in dates]
    if len(dates) != 2 or dates[0] >= dates[1]:
        raise UsageError(f"--dates {text}: give two dates, the earlier first, such as 2018-03-21,2022-07-21.")
    return [date.isoformat() for date in dates]


def _code(functions: Artifact, ids: Sequence[str]) -> dict[str, str]:
    rows = read_rows(functions.path("functions"), ["function_id", "code"], ("function_id", ids))
    return {row["function_id"]: row["code"] for row in rows}


def _build(fixes: Artifact, functions: Artifact, name: str, key: Key, output: Output) -> dict[str, Any]:
    # It takes pandas, which a cache hit must not wait for.
    from vuleval.datasets.splits.parts import assign_parts, with_one_version

    params = key.params
    by, dates = params["by"], [datetime.fromisoformat(date) for date in params.get("dates") or ()]
    columns, published = ["function_id", "fix_id", "text_hash", "label", "path", "name"], None
    if functions.has("parts"):
        columns.append("pair_id")
        published = {row["function_id"]: row["part"] for row in read_rows(functions.path("parts"))}
    frame, fix_rows = read_frame(functions.path("functions"), columns), read_rows(fixes.path("fixes"))
    result = assign_parts(frame, fix_rows, by, params["protocol"], params.get("seed", 0), dates, published)
    if key.version > LEAKY_VERSION:
        result = with_one_version(result, fix_rows, partial(_code, functions))
        placed = result.assigned[["fix_id", "part"]].dropna().drop_duplicates().sort_values("fix_id")
        output.write("fixes", schemas.SPLIT_FIXES, placed.to_dict("records"))
    with output.writer("split", schemas.SPLIT) as writer:
        kept = result.kept[schemas.SPLIT.names].sort_values("function_id")
        for batch in pa.Table.from_pandas(kept, preserve_index=False).to_batches():
            writer.add_batch(batch)
    reason = f"CVE is in an earlier part of the {name} split"
    left = [Skipped("split", fix["commit"] or fix["fix_id"], reason, fix["repo"]) for fix in result.dropped_fixes]
    left += [Skipped("split", key, f"no {_NEEDS[by]} for the {name} split") for key in result.unplaced]
    skipped = list(map(asdict, left))
    output.write("skipped", schemas.SKIPPED, skipped)

    date_of = {fix["fix_id"]: fix["date"] for fix in fix_rows}
    commits = {fix["fix_id"] for fix in fix_rows if fix["commit"]}
    parts = []
    for part in ["test"] if by == "none" else PART_NAMES:
        before, after = (rows[rows["part"] == part] for rows in (result.assigned, result.kept))
        days = sorted(date_of[fix].date().isoformat() for fix in before["fix_id"].unique() if date_of.get(fix))
        if dates and before.empty:
            known = sorted(date.date().isoformat() for date in date_of.values() if date)
            raise SplitError(
                f"--dates leaves the {PART_NAMES[part]} part empty. The fixes run from {known[0]} to {known[-1]}."
            )
        parts.append(
            {
                "part": part,
                "fixes": len(commits.intersection(before["fix_id"].unique())),
                "first_date": days[0] if days else None,
                "last_date": days[-1] if days else None,
                "functions_with_copies": len(before),
                "vulnerable_with_copies": int(before["label"].sum()),
                "functions": len(after),
                "vulnerable": int(after["label"].sum()),
                "other_versions": result.other_versions.get(part, 0),
            }
        )
    synthetic = fixes.summary["synthetic"]
    return {"name": name, **params, "parts": parts, "synthetic": synthetic, "skipped": count_reasons(skipped)}


def _check_supported(study: Study, by: str) -> None:
    if found := imported(study):
        has = {"time": "dated", "project": "repositories", "published": "parts"}
        if by in has and not found.summary[has[by]]:
            others = [other for other in (*has, "random") if other not in has or found.summary[has[other]]]
            what, remedy = f"{_NEEDS[by]}s, which a {by} split needs", f"It supports: {', '.join(others)}."
            raise SplitError(*lacking(study, what, remedy).args)
    elif by == "published":
        raise SplitError("only an imported dataset has a published split. Split by time, project or at random.")


def split(
    study: Study,
    by: str,
    protocol: str,
    seed: int | None = None,
    dates: Sequence[str] | None = None,
    leaky: bool = False,
) -> Artifact:
    """Without a seed or dates, the dataset's remembered ones hold. Empty dates mean 8:1:1.

    `leaky` repeats the split of an old lock file.
    """
    with study.exclusively():
        fixes, functions = collected(study), sliced(study)
        _check_supported(study, by)
        settings = study.dataset.settings
        # Each setting is keyed only where it has an effect.
        params: dict[str, Any] = {"by": by, "protocol": protocol}
        if by == "time":
            params["dates"] = (settings["dates"] if dates is None else list(dates)) or None
        elif by not in ("none", "published"):
            params["seed"] = settings["seed"] if seed is None else seed
        name = by if protocol == "strict" else f"{by}-paper"
        inputs = {"fixes": fixes.digest("fixes"), "functions": functions.digest("functions")}
        if by == "published":
            inputs["parts"] = functions.digest("parts")
        key = Key("split", LEAKY_VERSION if leaky or protocol == "paper" else VERSION, inputs, params)
        stage = Stage(study, key, f"split:{name}")
        artifact = stage.cached or stage.create(partial(_build, fixes, functions, name, key))
        sizes = ", ".join(f"{part['part']} {part['functions']:,}" for part in artifact.summary["parts"])
        stage.show(artifact, {"split": f"splits/{name}.parquet"}, f"{by}, {protocol}: {sizes}")
        if protocol == "strict" and artifact.manifest["key"]["version"] < VERSION:
            study.note_once(f"leaky {name}", f"split: {_LEAKY}")
    return artifact


def with_defaults(study: Study, by: str | None, protocol: str | None) -> tuple[str, str]:
    """Fills in the split and protocol that the user left out. An import takes the first split that it supports."""
    if not (found := imported(study)):
        return by or "time", protocol or "strict"
    protocol = protocol or found.summary["protocol"]
    *tried, last = [by] if by else found.summary["splits"]
    for by in tried:
        with suppress(SplitError):
            split(study, by, protocol)
            return by, protocol
    return last, protocol


def choose_split(study: Study, by: str, protocol: str, seed: int | None, dates: Sequence[str] | None) -> Artifact:
    """Makes the split and, only if that works, remembers its settings for later stages."""
    with study.exclusively():
        artifact = split(study, by, protocol, seed, dates)
        changes: dict[str, Any] = {} if seed is None else {"seed": seed}
        changes |= {} if dates is None else {"dates": list(dates) or None}
        study.dataset.remember(by=by, protocol=protocol, **changes)
    for part in artifact.summary["parts"]:
        if problem := single_class(part["part"], part["functions"], part["vulnerable"]):
            study.progress.warn(f"{problem}. {study.more_data}, or split another way.")
    return artifact


def single_class(part: str, size: int, vulnerable: int) -> str | None:
    """What is wrong with a part that cannot tell a good detector from a bad one."""
    if 0 < vulnerable < size:
        return None
    held = "no functions" if not size else "only vulnerable functions" if vulnerable else "no vulnerable function"
    return f"the {PART_NAMES[part]} part has {held}"
