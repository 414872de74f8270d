"""Whether each network can learn at all: trains it on flaws that are planted in real functions, and prints its MCC.

    python scripts/check_learning.py data/default

In the first set a function lacks a bounds check, or uses freed memory. In the second a callee lacks the check, and is
given as context; that model is then also tested without the context. Every function comes in a safe and a flawed
version, so only the flaw tells the label, and no function is in two parts. The exit status is 1 if a network does not
learn, or needs no context.
"""

import argparse
import random
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from sklearn.metrics import matthews_corrcoef

from vuleval.core.errors import VulevalError
from vuleval.core.interfaces import Setup
from vuleval.core.progress import Progress
from vuleval.core.records import Candidate, LabelledSample, Sample, Verdict
from vuleval.languages.c.flow.graphs import FlowGraph, function_graph
from vuleval.languages.c.tokens import tokens
from vuleval.methods.registry import find_card
from vuleval.metrics.thresholds import best_threshold

GRAPHS = ("devign", "reveal")
ENCODERS = ("codebert", "codexglue", "unixcoder", "linevul", "vulberta", "pdbert", "epvd", "pilot")
NETWORKS = (*GRAPHS, *ENCODERS, "codet5")
MASTERED, CHANCE = 80, 20

# The safe lines and the flawed ones. Those of a use after free have the same tokens, in another order.
FLAWS = (
    (("if ({n} > {size}) return;", "memcpy({p}, {q}, {n});"), ("memcpy({p}, {q}, {n});",)),
    (("free({p});", "{p} = {q};", "*{p} = {size};"), ("free({p});", "*{p} = {size};", "{p} = {q};")),
)
POINTERS, LENGTHS = ("p", "q", "out", "data", "text", "name", "key"), ("n", "len", "size", "count")
CALLEES = ("update", "fill", "store", "prepare", "apply")

Flaw = tuple[Sequence[str], Sequence[str]]
Parts = Sequence[Sequence[LabelledSample]]


def openings(code: str) -> list[int]:
    """The indices of the lines that always run, and before which a statement can be put."""
    graph, lines = function_graph(code, "c"), code.split("\n")
    if not isinstance(graph, FlowGraph):
        return []
    always = {line for _, line in graph.flow} - {line for _, line in graph.control} - {graph.entry}
    return sorted(line - 1 for line in always if lines[line - 2].rstrip().endswith((";", "{", "}")))


def versions(code: str, flaw: Flaw, in_callee: bool, chance: random.Random) -> Iterator[LabelledSample]:
    """The safe version and the flawed one, with the same names in the same place."""
    lines, at = code.split("\n"), chance.choice(openings(code))
    (p, q), n, size = chance.sample(POINTERS, 2), chance.choice(LENGTHS), 2 ** chance.randrange(3, 8)
    callee, mark = chance.choice(CALLEES), chance.getrandbits(64)
    for label, pattern in enumerate(flaw):
        planted, context = [line.format(p=p, q=q, n=n, size=size) for line in pattern], ()
        if in_callee:
            body = "\n".join([f"void {callee}(char *{p}, char *{q}, int {n}) {{", *planted, "}"])
            planted, context = [f"{callee}({p}, {q}, {n});"], (Candidate(callee, "callee", "a.c", callee, 1, body),)
        text = "\n".join([*lines[:at], *planted, *lines[at:]])
        yield LabelledSample(Sample(f"{mark}-{label}", text, context=context), label)


def planted_parts(
    codes: Iterable[str], sizes: Sequence[int], in_callee: bool, seed: int, flaws: Sequence[Flaw] = FLAWS
) -> Parts:
    """The training, validation and test parts. `sizes` count functions, and each gives two samples."""
    chance = random.Random(seed)
    distinct = list({tuple(tokens(code)): code for code in sorted(codes)}.values())
    usable = filter(openings, chance.sample(distinct, len(distinct)))
    parts = []
    for size in sizes:
        chosen = list(zip(range(size), usable, strict=False))
        if len(chosen) < size:
            raise VulevalError(f"fewer than {sum(sizes):,} functions can take a flaw: use more, or raise --longest.")
        parts.append(
            [each for at, code in chosen for each in versions(code, flaws[at % len(flaws)], in_callee, chance)]
        )
    return parts


def without_context(part: Sequence[LabelledSample]) -> list[LabelledSample]:
    return [replace(item, sample=replace(item.sample, context=())) for item in part]


def scores(detector: Any, part: Sequence[LabelledSample]) -> list[float]:
    """Every planted function can be read, so a failure is a fault of the network."""
    found = {outcome.id: outcome for outcome in detector.predict([item.sample for item in part])}
    if failed := [outcome for outcome in found.values() if not isinstance(outcome, Verdict)]:
        raise VulevalError(f"a planted function failed: {failed[0].detail}")
    return [found[item.sample.id].score for item in part]


def learned(name: str, changes: Mapping[str, Any], parts: Parts, **setup: Any) -> list[float]:
    """The MCC in percent under the strict protocol, and then without context if the parts have any."""
    card, (train, valid, test) = find_card("detector", name), parts
    detector: Any = card.build(Setup(card.resolve("strict", changes), **setup))
    detector.fit(train, valid)
    threshold = best_threshold(zip((item.label for item in valid), scores(detector, valid), strict=True)) or 0.5
    tests = [test, without_context(test)] if test[0].sample.context else [test]
    labels = [item.label for item in test]
    return [100 * matthews_corrcoef(labels, [each >= threshold for each in scores(detector, part)]) for part in tests]


def quick_recipe(name: str, encoder: str, t5: str) -> dict[str, Any]:
    """The cards' rates and batches are for a thousand times as many steps. At twice this rate, EPVD stalls."""
    if name in GRAPHS:
        return {"hidden": 64, "word_size": 32, "word_epochs": 30, "learning_rate": 3e-3, "batch_size": 16, "epochs": 30}
    recipe = {"checkpoint": encoder, "epochs": 2, "batch_size": 8, "accumulate": 1, "learning_rate": 1e-4}
    own: dict[str, dict[str, Any]] = {"codet5": {"checkpoint": t5, "learning_rate": 1e-3}}
    # PILOT goes on with the safe functions that look least like the flawed ones. Its own share, 0.3, then holds only
    # those with a bounds check, and it never sees a safe use of `free`.
    own["pilot"] = {"rounds": 1, "reliable_share": 0.8}
    # At ten times its own rate, PDBERT learns nothing without these.
    own["pdbert"] = {"warmup": 0.1, "schedule": "linear", "clip_norm": 1.0}
    return recipe | own.get(name, {})


class Spoken(Progress):
    def note(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    warn = note


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="a folder with functions.parquet")
    parser.add_argument("--method", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--flaw-in", nargs="+", choices=("function", "callee"), default=("function", "callee"))
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--t5", default="google-t5/t5-small")
    parser.add_argument(
        "--sizes", type=int, nargs=3, default=(150, 8, 25), metavar=("TRAIN", "VALID", "TEST"), help="for each flaw"
    )
    parser.add_argument("--longest", type=int, default=90, help="the most characters of a real function")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="show each epoch")
    options = parser.parse_args()
    if not (file := options.dataset / "functions.parquet").is_file():
        parser.error(f"{file} is missing: run `vuleval slice` first.")
    if min(options.sizes) < 1 or not all("=" in each for each in options.set):
        parser.error("--sizes must be above 0, and --set takes KEY=VALUE.")

    rows = pq.read_table(file, columns=["code", "language"]).to_pylist()
    codes = [row["code"] for row in rows if row["language"] == "c" and len(row["code"]) <= options.longest]
    sets = {}
    for place in options.flaw_in:
        flaws = FLAWS[:1] if place == "callee" else FLAWS
        sizes = [size * len(flaws) for size in options.sizes]
        sets[place] = planted_parts(codes, sizes, place == "callee", options.seed, flaws)
    setup = {"seed": options.seed, "jobs": options.threads, "progress": Spoken() if options.verbose else Progress()}
    print(f"{'network':10} {'flaw in':9} {'MCC':>4} {'no context':>11} {'CPU s':>6}")
    passed = True
    for name in dict.fromkeys(options.method):
        for place, parts in sets.items():
            if place == "callee" and name in GRAPHS:
                continue
            changes = quick_recipe(name, options.encoder, options.t5)
            # A missing check is learned much sooner than an order of statements, but PDBERT's deep head is slow.
            changes |= {"epochs": 1} if place == "callee" and name != "pdbert" else {}
            changes |= dict(each.split("=", 1) for each in options.set)
            started = time.process_time()
            mcc, *blind = learned(name, changes, parts, **setup)
            good = mcc >= MASTERED and all(abs(each) <= CHANCE for each in blind)
            shown, seconds = f"{blind[0]:.0f}" if blind else "", time.process_time() - started
            print(f"{name:10} {place:9} {mcc:4.0f} {shown:>11} {seconds:6.0f}{'' if good else '  FAILED'}", flush=True)
            passed &= good
    return int(not passed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except VulevalError as error:
        sys.exit(f"error: {error}")
