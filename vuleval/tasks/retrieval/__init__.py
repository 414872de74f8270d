"""The work that asks a retriever: the dependency task, and context for detectors."""
