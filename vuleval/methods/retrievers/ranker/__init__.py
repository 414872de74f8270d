"""The learned retriever.

It averages the logarithms of a linear listwise model over numbers and hashed terms, and of randomised trees over the
numbers. A fix that gives n queries weighs as the root of n. It does not use embeddings, or which functions changed
together in earlier history. `call_count` is its control.
"""
