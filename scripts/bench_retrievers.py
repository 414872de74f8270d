"""Compares the retrievers that need no checkpoint, on all of a dataset's strict queries and on its time split.

Usage: python scripts/bench_retrievers.py data/NAME [--resamples N]

The dataset needs `slice` and `deps`. It is only read.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vuleval.core.hashing import opaque_id
from vuleval.core.interfaces import Setup
from vuleval.core.records import Failure
from vuleval.datasets.splits.parts import assign_parts
from vuleval.methods.binding import Method
from vuleval.methods.registry import find_card
from vuleval.store.artifacts import Artifact
from vuleval.store.tables import read_frame, read_rows
from vuleval.tasks.retrieval.queries import labelled, queries_among
from vuleval.tasks.retrieval.ranking import rank

OTHERS = ("random", "call_count", "jaccard", "edit", "bm25", "bm25plus")
FOLDS = 5
# The ranker's features and settings were chosen on these projects' fixes from before the time split's test part.
TUNED_ON = {
    "curl", "file", "libexpat", "libtiff", "libsoup", "tcpdump", "vim", "libarchive", "OpenImageIO", "ImageMagick",
    "cups", "libheif", "libde265", "cpp-httplib", "krb5", "FreeRDP", "znc", "openexr", "OpenSC", "open5gs",
}  # fmt: skip


def load(folder):
    """The strict queries of the whole dataset, those of the time split, and each with its code by id."""
    tables = Artifact(folder, {})
    fixes = read_rows(tables.path("fixes"))
    functions = read_frame(tables.path("functions"), ["function_id", "fix_id", "text_hash", "label"])
    frames, rows = [], {}
    for by in ("none", "time"):
        kept = assign_parts(functions, fixes, by, "strict").kept
        found = queries_among(kept.to_dict("records"), tables)
        rows |= {row["function_id"]: row for row in found}
        frame = kept.merge(pd.DataFrame(found)[["function_id", "candidates"]])
        frame = frame.merge(pd.DataFrame(fixes)[["fix_id", "repo", "date"]])
        frame["project"] = frame["repo"].str.removesuffix(".git").str.rpartition("/")[2]
        frames.append(frame.set_index("function_id").sort_index())
    return *frames, {query.target.id: query for query in labelled(rows.values(), tables, tables, origin=True)}


def project_folds(frame):
    """Each project goes to the fold with the fewest queries so far, the largest first."""
    sizes, folds = Counter(dict.fromkeys(range(FOLDS), 0)), {}
    for project, size in sorted(Counter(frame["project"]).items(), key=lambda item: (-item[1], opaque_id(item[0]))):
        folds[project] = min(sizes, key=sizes.get)
        sizes[folds[project]] += size
    return frame["project"].map(folds)


def method(name):
    card = find_card("retriever", name)
    return Method(card, Setup(card.resolve(), "dependency", ranking_is_scored=True))


def first_hits(retriever, queries, seed=0):
    """Whether each query's first candidate is related. A failure stops the benchmark."""
    hits = {}
    for query in queries:
        ranking = rank(retriever, query.target, query.candidates, seed)
        if isinstance(ranking, Failure):
            raise SystemExit(f"{query.target.id}: {ranking.detail}")
        hits[query.target.id] = float(ranking[0]["dependency_id"] in query.related)
    return pd.Series(hits)


def unlearned_hits(name, queries):
    chosen = method(name)
    seeds = range(chosen.setup.params.get("seeds", 1))
    seeded = (replace(chosen, setup=replace(chosen.setup, seed=seed)) for seed in seeds)
    return sum(first_hits(each.build(), queries, each.setup.seed) for each in seeded) / len(seeds)


def learned_hits(queries, train, test):
    ranker = method("ranker").build()
    ranker.fit([queries[key] for key in train.index])
    return first_hits(ranker, [queries[key] for key in test.index])


def interval(differences, groups, resamples):
    """The 95% percentile interval of the mean difference, drawing whole groups."""
    totals = differences.groupby(groups).agg(["sum", "size"]).to_numpy()
    chance = np.random.default_rng(0)
    drawn = np.array([totals[chance.integers(len(totals), size=len(totals))].sum(0) for _ in range(resamples)])
    return np.percentile(drawn[:, 0] / drawn[:, 1], [2.5, 97.5])


def column(frame, others, ranker, resamples):
    hits = others.loc[frame.index].assign(ranker=ranker)
    best = hits[list(OTHERS)].mean().idxmax()
    lead = hits["ranker"] - hits[best]
    cells = {"queries": len(frame), "fixes": frame["fix_id"].nunique(), "projects": frame["project"].nunique()}
    cells |= {name: f"{100 * value:.1f}" for name, value in hits.mean().items()}
    cells |= {"best other": best, "lead": f"{100 * lead.mean():+.1f}"}
    for name, key in (("fix", "fix_id"), ("project", "project")):
        cells[f"95% by {name}"] = "{:+.1f} to {:+.1f}".format(*100 * interval(lead, frame[key], resamples))
    by_project = lead.groupby(frame["project"]).sum()
    return cells | {"projects ahead, behind": f"{(by_project > 0).sum()}, {(by_project < 0).sum()}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--resamples", type=int, default=10_000)
    arguments = parser.parse_args()
    if not (arguments.dataset / "dependencies.parquet").is_file():
        parser.error(f"{arguments.dataset} has no dependencies.parquet. Give data/NAME, after vuleval deps.")
    whole, timed, queries = load(arguments.dataset)
    if whole["project"].nunique() < 2:
        parser.error("cross-validation by project needs queries from at least two projects.")

    others = pd.DataFrame()
    for name in OTHERS:
        started = time.process_time()
        others[name] = unlearned_hits(name, queries.values())
        print(f"{name}: {time.process_time() - started:.0f} s of CPU", flush=True)
    folds = project_folds(whole)
    crossed = pd.concat(learned_hits(queries, whole[folds != fold], whole[folds == fold]) for fold in folds.unique())
    started, test = time.process_time(), timed[timed["part"] == "test"]
    later = learned_hits(queries, timed[timed["part"] == "train"], test)
    print(f"ranker, time split: {time.process_time() - started:.0f} s of CPU\n\npre@1 in percent")

    samples = {
        "by project": (whole, crossed),
        "untuned projects": (whole[~whole["project"].isin(TUNED_ON)], crossed),
        "time split": (test, later),
    }
    columns = {
        name: column(frame, others, hits, arguments.resamples) for name, (frame, hits) in samples.items() if len(frame)
    }
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main()
