"""The compiler's own call graph of a generated project is the reference."""

import random
import re
import subprocess

import pytest

from tests.support import needs_program
from vuleval.core.progress import Progress
from vuleval.datasets.dependencies.graph import graph

FILES, PER_FILE = 4, 5
MACROS = """\
#define APPLY(f, x) f(x)
#define PASTED(name, x) pub_##name(x)
#define GLUE(a, b) a##b
#define FORWARD(...) APPLY(__VA_ARGS__)
static inline int shared(int n) { return pub_f0_0(n); }
"""


def project(seed):
    choose = random.Random(seed).choice
    names = [f"f{file}_{number}" for file in range(FILES) for number in range(PER_FILE)]
    header = "".join(
        f"int pub_{n}(int);\n#define old_{n} pub_{n}\n"
        f"#define WRAP_{n}(x) (old_{n}(x) + 1)\n#define NOW_{n} pub_{n}(0)\n"
        for n in names
    )
    forms = ["pub_@(n)", "old_@(n)", "WRAP_@(n)", "NOW_@", "APPLY(pub_@, n)", "PASTED(@, n)", "GLUE(pub_, @)(n)"]
    forms += ["FORWARD(WRAP_@, n)", "local(n)", "shared(n)", "(pub_@ != hook)", "hook(n)", "NAMED(part)(n)"]
    files = {"include/api.h": header + MACROS, "src/part.c": "static int NAMED(part)(int n) { return shared(n); }\n"}
    for file in range(FILES):
        text = f'#include <api.h>\n#define NAMED(x) x##_{file}\n#include "part.c"\nstatic int (*hook)(int);\n'
        text += f"static int local(int n) {{ return old_{choose(names)}(n); }}\n"
        for number in range(PER_FILE):
            body = "\n  + ".join(choose(forms).replace("@", choose(names)) for _ in range(3))
            text += f"int pub_f{file}_{number}(int n) {{\n  return {body};\n}}\n"
        files[f"src/unit{file}.c"] = text
    return files


def compiler_edges(root):
    units = [f"src/unit{file}.c" for file in range(FILES)]
    subprocess.run(["gcc", "-O0", "-S", "-w", "-Iinclude", "-fcallgraph-info", *units], cwd=root, check=True)
    listing = "".join(path.read_text() for path in root.glob("*.ci"))
    # Functions that a unit only declares have a shape after their label.
    nodes = re.findall(r'node: \{ title: "([^"]+)" label: "[^"]*?\\n([^":]+):(\d+):\d+" \}', listing)
    places = {title: (path, int(line)) for title, path, line in nodes}
    edges = re.findall(r'edge: \{ sourcename: "([^"]+)" targetname: "([^"]+)"', listing)
    return {(places[caller], places[callee]) for caller, callee in edges if callee in places and caller != callee}


@needs_program("gcc")
@pytest.mark.parametrize("seed", range(3))
def test_the_graph_is_the_compilers(tmp_path, seed):
    for name, text in project(seed).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    ours = {
        ((function["path"], function["start_line"]), (callee["path"], callee["start_line"]))
        for function in graph(tmp_path, None, "builtin", 1, Progress())
        for callee in function["callees"]
    }
    expected = compiler_edges(tmp_path)
    assert len(expected) > 30
    assert ours == expected
