"""What tables must know of the metrics, without the libraries that compute them."""

from vuleval.core.records import PROGRAM

CONSTANT = ("always", "never")
BASELINES = (*CONSTANT, "length", "tfidf")
ORACLE_CONTROL = "has_context"
# What a real detector has to beat.
TRIVIAL = (*BASELINES, "coin", ORACLE_CONTROL)
RETRIEVAL_CUTS = (1, 3, 5)
LINE_CUTS = (1, 3, 5, 10)
# With fewer vulnerable functions or queries than this, scores are mostly noise.
FEW_POSITIVES = 30

# The safe functions, and the vulnerable ones of the trusted tier.
TRUSTED_GROUP = "labels=trusted"

# VulBench's views, and their groups in `scores.parquet`.
CTF = ("ctf_ida", "ctf_reversed")
REAL_WORLD = ("magma_src", "magma_bin", "big-vul", "devign", "d2a")
# What a failure says in a confusion matrix.
NO_ANSWER = "failed"


def view_group(view: str, scope: str | None = None) -> str:
    return f"view={view}" + f",scope={PROGRAM}" * (scope == PROGRAM)


# The paper's two figures. Each is the plain mean of its views' scores on single functions.
MEANS = {"mean=ctf": list(map(view_group, CTF)), "mean=real_world": list(map(view_group, REAL_WORLD))}
# The paper's ablations: the second group's score less the first's.
ABLATIONS = {
    "ablation=reversing": (view_group("ctf_ida"), view_group("ctf_reversed")),
    "ablation=decompiling": (view_group("magma_src"), view_group("magma_bin")),
    **{f"ablation=context_{view}": (view_group(view), view_group(view, PROGRAM)) for view in (*CTF, *REAL_WORLD[:2])},
}

# These are no shares, and so never show as percent.
AMOUNTS = ("findings_per_kloc", "cost_per_fix")
