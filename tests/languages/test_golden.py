"""Caches trust two hand-set versions, so no output may change while its version stays."""

import hashlib
import json
import random
import tomllib
from dataclasses import astuple
from pathlib import Path

import pytest

from tests.languages.flow import test_control, test_data
from tests.languages.samples import GAPS, PIECES, laid_out, mangled
from vuleval.languages.c.flow import fingerprint as flow
from vuleval.languages.c.flow.graphs import function_graph
from vuleval.languages.c.paths import language_of
from vuleval.languages.c.syntax import fingerprint as syntax
from vuleval.languages.c.syntax.engine import OutlineEngine, SyntaxEngine
from vuleval.languages.c.tokens import text_hash, token_lines

FIXTURE = Path(__file__).parents[2] / "configs" / "fixture"
DEFINES = "|#define N 0x1fU /* n */| |# define  M\tN| |#include <a.h>| |#define L L'a'| |#define S 1 // s|"
LITERALS = 'int literals ( ) { g ( R"x(a)")x" , u8"\\"" , 1\'000 , 1e-3 , a >>= 2 , p ->* m , a <=> b , é ) ; }'


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def sample_files():
    for source in sorted(FIXTURE.glob("*.toml")):
        for commit in tomllib.loads(source.read_text(encoding="utf-8"))["commit"]:
            added = commit.get("add", {}).items()
            yield from ((text.encode(), language) for path, text in added if (language := language_of(path)))
    rng = random.Random(4)
    for _ in range(100):
        pieces = rng.sample([*PIECES, DEFINES, LITERALS], 4)
        data = laid_out(pieces, lambda: rng.choice([*GAPS, "\n", "/*\n}*/", " // \\\n}\n"]))
        yield from ((each, rng.choice(["c", "c++"])) for each in (data, mangled(data, rng), mangled(data, rng)))


FILES = list(sample_files())
FUNCTIONS = [
    (case[0].replace(" | ", "\n"), language)
    for module in (test_control, test_data)
    for language, cases in (("c", module.C), ("c++", module.CPP))
    for case in cases.values()
]


def all_tokens():
    texts = [data.decode(errors="surrogateescape") for data, _ in FILES]
    return [(list(token_lines(text)), text_hash(text)) for text in texts]


def all_summaries():
    return [SyntaxEngine().summarise(*file) for file in FILES]


def all_outlines():
    outlines = [OutlineEngine().summarise(*file) for file in FILES]
    return [
        outline._replace(definitions=[each._replace(body=each.body.code) for each in outline.definitions])
        for outline in outlines
    ]


def all_graphs():
    cut = [
        (data[each.start_byte : each.end_byte].decode(errors="replace"), language)
        for data, language in FILES
        for each in OutlineEngine().summarise(data, language).definitions
    ]
    return [astuple(function_graph(*function)) for function in FUNCTIONS + cut]


SAMPLES = "baa471cce12d8a3c"
GOLDEN = [
    (all_tokens, syntax, "b83f0c5a91de", "ff892902baceddc2"),
    (all_summaries, syntax, "b83f0c5a91de", "0e221b96fb4f3ae9"),
    (all_outlines, syntax, "b83f0c5a91de", "e4b809438bcaa03e"),
    (all_graphs, flow, "825f461e9dbf", "575c6f87f6d2fef3"),
]


@pytest.mark.parametrize(("outputs", "version", "rules", "expected"), GOLDEN, ids=[row[0].__name__ for row in GOLDEN])
def test_outputs_change_only_with_their_version(outputs, version, rules, expected):
    samples, found = digest([[(data.hex(), language) for data, language in FILES], FUNCTIONS]), digest(outputs())
    assert samples == SAMPLES, f"The samples changed. With the parser as it was, record {samples} and {found}."
    assert rules == version.RULES, f"RULES changed. Record it in GOLDEN, with {found}."
    assert found == expected, (
        f"These outputs changed, and caches would not notice: change RULES in {version.__name__}, and record it in "
        f"GOLDEN with {found}. If only a tree-sitter package changed, record the digest alone."
    )
