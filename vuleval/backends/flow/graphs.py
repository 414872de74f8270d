"""The place at which the first release documented `function_graph`. Programs that import it from here keep working."""

from vuleval.languages.c.flow.graphs import FlowGraph, NoGraph, function_graph

__all__ = ["FlowGraph", "NoGraph", "function_graph"]
