"""The options of every task that judges functions."""

from vuleval.tasks.base.options import Option

VIEW = Option(
    "view",
    str,
    "",
    "Only these views of VulBench, such as ctf_ida,d2a.",
    "V",
    plural="views",
    picks_sample=True,
    shapes_model=False,
)
PAIRS = Option("pairs", bool, False, "Also judge each vulnerable function's fixed version.", shapes_model=False)
PERTURB = Option(
    "perturb", bool, False, "Also judge each function without its comments and local names.", shapes_model=False
)
