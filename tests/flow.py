"""A short way to write functions and their edges."""

from vuleval.languages.c.flow.graphs import FlowGraph, function_graph


def graph_of(lines, language="c"):
    graph = function_graph(lines.replace(" | ", "\n"), language)
    assert isinstance(graph, FlowGraph), graph
    return graph


def edges(text):
    pairs = (each.split(">") for each in text.split())
    return tuple(sorted((int(source), int(target)) for source, targets in pairs for target in targets.split(",")))
