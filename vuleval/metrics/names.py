"""What tables must know of the metrics, without the libraries that compute them."""

CONSTANT = ("always", "never")
BASELINES = (*CONSTANT, "length", "tfidf")
ORACLE_CONTROL = "has_context"
# What a real detector has to beat.
TRIVIAL = (*BASELINES, "coin", ORACLE_CONTROL)
RETRIEVAL_CUTS = (1, 3, 5)
LINE_CUTS = (1, 3, 5, 10)
# With fewer vulnerable functions or queries than this, scores are mostly noise.
FEW_POSITIVES = 30
