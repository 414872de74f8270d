"""A small whole study, and a way to tell whether two workspaces hold the same."""

import pyarrow.parquet as pq

STUDY = [
    ["collect", "synthetic:", "--limit", "12"],
    ["deps"],
    ["split", "--by", "random", "--seed", "3"],
    ["run", "--task", "dependency", "--method", "jaccard"],
    ["run", "--task", "repo", "--method", "coin"],
    ["score"],
]


def tables(workspace):
    """Every table that a user sees, by its path."""
    paths = (path.relative_to(workspace.path) for path in workspace.path.rglob("*.parquet"))
    shown = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    return {str(path): pq.ParquetFile(workspace.path / path).read().to_pylist() for path in shown}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unfinished(workspace):
    return [*workspace.path.rglob(".tmp-*"), *workspace.path.rglob(".old-*")]


def carry_out(workspace, commands=STUDY):
    return "".join(workspace(*command).err for command in commands)


def later_release(monkeypatch):
    """Every stage has another version, and the parser another fingerprint."""
    from vuleval.datasets.functions.summarising import engine_here
    from vuleval.datasets.stages import audit, collect, deps, importing, split
    from vuleval.datasets.stages import slice as slicing
    from vuleval.runs import score
    from vuleval.tasks.base import job

    for stage in (collect, importing, slicing, deps, split, audit, job, score):
        monkeypatch.setattr(stage, "VERSION", stage.VERSION + 100)
    monkeypatch.setattr(engine_here("builtin"), "fingerprint", lambda: "a later parser")
