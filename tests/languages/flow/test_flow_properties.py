"""Random programs against the definitions themselves, and mangled ones against nothing but survival."""

import random
import re

import pytest

from vuleval.languages.c.flow.graphs import FlowGraph, NoGraph, function_graph

EXIT = 0


def program(chance):
    """One statement a line, so that lines and statements are the same thing."""

    def block(depth, jumps):
        return [line for _ in range(chance.randint(1, 3)) for line in statement(depth, jumps)]

    def statement(depth, jumps):
        one, other = chance.choices("abc", k=2)
        kind = chance.choice(
            ["set", "set", "part", "jump", *(["if", "else", "while", "do", "switch"] if depth else [])]
        )
        if kind in ("set", "part"):
            return [f"{one}{'[0]' * (kind == 'part')} = {other};"]
        if kind == "jump":
            return [f"if ({one})", chance.choice(["return;", "goto first;", "goto last;", *jumps])]
        if kind == "switch":
            cases = [[label, *block(depth - 1, [*jumps, "break;"])] for label in ("case 1:", "default:")]
            return [f"switch ({one}) {{", *cases[0], *(cases[1] if other == "a" else []), "}"]
        body = block(depth - 1, jumps if kind in ("if", "else") else ["break;", "continue;"])
        if kind == "do":
            return ["do {", *body, f"}} while ({one});"]
        otherwise = ["} else {", *block(depth - 1, jumps)] if kind == "else" else []
        return [f"{'while' if kind == 'while' else 'if'} ({one}) {{", *body, *otherwise, "}"]

    return ["void f(T a, T b, T c) {", *block(2, []), "first:", *block(3, []), "last:", *block(1, []), "}"]


def reached(successors, starts, stops):
    """What can be reached from `starts` without going on from a node in `stops`."""
    seen, waiting = set(), list(starts)
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [] if node in stops else successors[node]
    return seen


@pytest.mark.parametrize("seed", range(40))
def test_dependences_follow_their_definitions(seed):
    lines = program(random.Random(seed))
    graph = function_graph("\n".join(lines), "c" if seed % 2 else "c++")
    successors = {node: [EXIT] * (node in graph.exits) for node in (EXIT, *graph.nodes)}
    for source, target in graph.flow:
        successors[source].append(target)
    assert reached(successors, [graph.entry], ()) == set(successors)

    def always_passes(node, other):
        return EXIT not in reached(successors, [node], {other})

    assert set(graph.control) == {
        (test, node)
        for test in graph.nodes
        for node in graph.nodes
        if any(always_passes(way, node) for way in successors[test]) and not always_passes(test, node)
    }

    expected = set()
    for name in "abc":
        writes, hides, reads = (
            {node for node in graph.nodes if re.search(pattern, lines[node - 1])}
            for pattern in (rf"^{name}\b|^void", rf"^{name} =", rf"= {name};|\({name}\)|^{name}\[")
        )
        expected |= {(node, use) for node in writes for use in reached(successors, successors[node], hides) & reads}
    assert set(graph.reaching) == {(one, other) for one, other in expected if one != other}


JUNK = [*"{}()[];:,<>&*=\"'#\\\0\n\udce9", "\n#if A\n", "\n#else\n", "\n#endif\n", "/*", "::", "[&]", "M(x)", "this->"]
JUNK += [f" {word} " for word in ("else", "case", "do", "for", "try", "catch", "goto", "int", "struct", "throw", "X")]


@pytest.mark.parametrize("seed", range(8))
def test_mangled_text_gives_a_sound_graph_or_none(seed):
    chance, kinds = random.Random(seed), set()
    for _ in range(100):
        code = "\n".join(program(chance))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(code))
            code = code[:at] + chance.choice(JUNK) + code[at + chance.randrange(4) :]
        graph = function_graph(code, chance.choice(["c", "c++"]))
        kinds.add(type(graph))
        if isinstance(graph, FlowGraph):
            ends = {end for edge in graph.flow + graph.control + graph.reaching for end in edge}
            assert ends | {graph.entry, *graph.exits} <= set(graph.nodes)
            assert all(node == first <= last <= code.count("\n") + 1 for node, (first, last) in graph.spans.items())
            assert all(code[slice(*made)] == code[slice(*used)] != "" for made, used in graph.uses)
    assert kinds == {FlowGraph, NoGraph}


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize(
    ("opening", "closing"),
    [("{", "}"), ("(", ")"), ("a<", ""), ("a+", ""), ("*", ""), ("a[", "]"), ("l:", ""), ("\n#if A\n", ""), ("@ ", "")],
)
def test_deep_or_long_text_does_not_overflow(opening, closing, language):
    graph = function_graph(f"void f(int a) {{\n{opening * 2000}a{closing * 2000};\n}}", language)
    assert isinstance(graph, NoGraph) or graph.flow == ((1, 2),)
