"""The values that a run's options take, alike on the command line, in Python and in a sweep."""

TASKS = ("function", "dependency", "repo", "type")
# Those that have a training part. `none` tests on everything.
SPLITS = ("time", "random", "project", "published")
PROTOCOLS = ("strict", "paper")
CONTEXTS = ("predicted", "upper")
RUN_CHOICES = {"task": TASKS, "split": (*SPLITS, "none"), "protocol": PROTOCOLS, "context": CONTEXTS}
