"""The names of VulBench's groups in `scores.parquet`."""

from vuleval.core.records import PROGRAM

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
