"""Devign and ReVeal, on PyTorch Geometric.

With the same data, seed and parameters the two share one graph network, so whichever runs second does not train it.
"""
