"""A function as a graph network takes it: the words of each node, and edges of four kinds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, TypedDict

import numpy as np
import torch

from vuleval.languages.c.flow.graphs import FlowGraph
from vuleval.languages.c.tokens import token_lines, tokens

# Control dependence and reaching definitions, each forward and reversed.
EDGE_KINDS = 4
UNKNOWN = 0


class Encoded(NamedTuple):
    """Nodes are in the order of their lines."""

    words: torch.Tensor
    # Where each node's words begin.
    offsets: torch.Tensor
    control: torch.Tensor
    reaching: torch.Tensor


class Words(TypedDict):
    # Word n has row n + 1. The first row, for unknown words, is zero.
    spellings: list[str]
    vectors: torch.Tensor


def learn_words(codes: Iterable[str], size: int, epochs: int, seed: int) -> Words:
    from gensim.models import Word2Vec

    spellings: dict[str, str] = {}
    # One object for each spelling, or a large training part would take gigabytes.
    sentences = [[spellings.setdefault(token, token) for token in tokens(code)] for code in codes]
    # A second worker would make the result depend on timing.
    learned = Word2Vec(sentences, vector_size=size, min_count=1, epochs=epochs, seed=seed, workers=1).wv
    vectors = torch.cat([torch.zeros(1, size), torch.from_numpy(learned.vectors)])
    return Words(spellings=list(learned.index_to_key), vectors=vectors)


def _numbers(values: Sequence[int]) -> torch.Tensor:
    return torch.from_numpy(np.array(values, dtype=np.int32))


def encode(code: str, graph: FlowGraph, rows: Mapping[str, int]) -> Encoded:
    on_line: dict[int, list[int]] = defaultdict(list)
    for line, token in token_lines(code):
        on_line[line].append(rows.get(token, UNKNOWN))
    spans = (graph.spans[node] for node in graph.nodes)
    words = [[word for line in range(first, last + 1) for word in on_line[line]] for first, last in spans]
    index = {node: number for number, node in enumerate(graph.nodes)}
    control, reaching = (
        _numbers([index[end] for edge in edges for end in edge]).reshape(-1, 2).T
        for edges in (graph.control, graph.reaching)
    )
    offsets = [0, *accumulate(map(len, words))][:-1]
    return Encoded(_numbers([word for node in words for word in node]), _numbers(offsets), control, reaching)
