"""Source trees in memory, and short ways to ask an analyser."""

from tests.samples import outcomes
from vuleval.core.records import Origin, Sample

GETS, SAFE = "void f(char *b) {\n  gets(b);\n}", "int g(void) { return 1; }"


class Tree:
    def __init__(self, files, id="tree"):
        self.files, self.id, self.reads = files, id, []

    def paths(self):
        return list(self.files)

    def read(self, path):
        self.reads.append(path)
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path]

    def export(self, folder):
        for path, data in self.files.items():
            (folder / path).write_bytes(data)


def within(tree, path, first, last, id=None):
    return Sample(id or f"{path}:{first}", "", origin=Origin(path, "f", first, last, tree))


def judged(detector, *codes, language="c"):
    found = outcomes(detector, [Sample(str(number), code, language) for number, code in enumerate(codes)])
    return [found[str(number)] for number in range(len(codes))]


def brief(outcome):
    """The kind of a failure, or the lines of a verdict."""
    return str(outcome.kind) if hasattr(outcome, "kind") else outcome.lines


def in_file(detector, files, *spans):
    """The outcome in brief for each span of lines of the first file."""
    tree = Tree({path: text.encode() for path, text in files.items()})
    samples = [within(tree, next(iter(files)), *span) for span in spans]
    found = outcomes(detector, samples)
    return [brief(found[sample.id]) for sample in samples]
