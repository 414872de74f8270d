"""VulBench: seven views of five subsets, with the texts and the counts that its authors' loader gives."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vuleval.core.hashing import opaque_id
from vuleval.core.records import FUNCTION, PROGRAM, Executable
from vuleval.datasets.formats.records import FunctionRecord, Importer, Item, Noted, Rejected, Source
from vuleval.datasets.formats.table import language_for
from vuleval.datasets.formats.vulbench_files import Folder, fetch, read_tree

UNTYPED = "vulnerable samples without a type, which --task type leaves out"
NO_FUNCTIONS = "CTF challenges without function folders, whose raw program is its globals alone"
SAME_PAIR = "pairs with the same text before and after the fix"
BOTH_LABELS = "texts under both labels in {view}"
REPEATED = "samples that repeat an earlier text in {view}"
EXAMPLES = "samples that the authors' prompts show as examples, and ours do not"
WITH_EXECUTABLE = "CTF challenges with their executable"
EMPTY = "decompiled file is empty"
ABSENT = "decompiled file is absent"
UNDIVIDED = "bug is cut into functions in its other form only"

_AUTHORS_EXAMPLES = ("big-vul/Big-Vul_181056_before", "ctf_ida/axb_2019_heap/banner", "devign/Devign_18951")
# A MAGMA view's folder of functions, the stem of its two whole files, and its context file.
_MAGMA_FORMS = {
    "magma_src": ("functions", "src", "context.c"),
    "magma_bin": ("bin_functions", "decompile", "context_decompile.c"),
}


def _sample(bug: Folder, view: str, scope: str, item: str, code: str, label: bool) -> FunctionRecord:
    """It has no name and no path, as those of the benchmark's files give the label away."""
    return FunctionRecord(
        bug.place,
        code,
        int(label),
        key="/".join(filter(None, (view, bug.name, item))),
        language=language_for(None, None, code) or "c",
        types=bug.types(),
        view=view,
        scope=scope,
        root_cause=bug.fact("root_cause", str, "").strip() or None if label else None,
        # Splits and intervals then keep together all that was cut from one challenge or bug.
        fix_id=opaque_id("vulbench", re.sub(r"_(?:before|after)$", "", bug.path)),
    )


def _paired(samples: Sequence[FunctionRecord], name: str) -> Iterator[Item]:
    is_pair = sorted(sample.label for sample in samples) == [0, 1]
    if is_pair and samples[0].scope == FUNCTION and samples[0].code == samples[1].code:
        yield Noted(SAME_PAIR)
    for sample in samples:
        yield replace(sample, pair=f"{sample.view}/{sample.scope}/{name}") if is_pair else sample


def _ctf(challenge: Folder, program: bytes | None) -> Iterator[Item]:
    if program:
        yield Noted(WITH_EXECUTABLE)
    if not challenge.inside("functions"):
        yield Noted(NO_FUNCTIONS)
    raw = challenge.fact("global_variables_ida", str) + "\n"
    whole = raw
    for function in challenge.inside("functions"):
        code = function.text("decompile.c")
        whole += code + "\n"
        sample = _sample(challenge, "ctf_ida", FUNCTION, function.name, raw + code, function.fact("vulnerable", bool))
        yield replace(sample, executable=Executable(program, *function.addresses())) if program else sample
    sample = _sample(challenge, "ctf_ida", PROGRAM, "(all)", whole, True)
    yield replace(sample, executable=Executable(program)) if program else sample

    by_hand = challenge.fact("global_variables_manual", str) + "\n"
    for function in challenge.inside("reversed_functions"):
        code = by_hand + function.text("decompile.c")
        yield _sample(challenge, "ctf_reversed", FUNCTION, function.name, code, function.fact("vulnerable", bool))
    yield _sample(challenge, "ctf_reversed", PROGRAM, "(all)", challenge.text("full_context.c"), True)


def _magma_functions(bug: Folder, view: str, entries: Sequence[Folder]) -> Iterator[Item]:
    """An entry is named for its function and a digit. Each function is there before and after the fix."""
    versions = defaultdict(list)
    for entry in entries:
        sample = _sample(bug, view, FUNCTION, entry.name, entry.text("code.c"), entry.fact("vulnerable", bool))
        versions[entry.name[:-1]].append(sample)
    for name, samples in versions.items():
        yield from _paired(samples, f"{bug.name}/{name}")


def _magma(bug: Folder, view: str) -> Iterator[Item]:
    folder, stem, context_file = _MAGMA_FORMS[view]
    divided = any(bug.inside(name) for name, _, _ in _MAGMA_FORMS.values())
    yield from _magma_functions(bug, view, bug.inside(folder))
    context = bug.text(context_file) if bug.has(context_file) else ""
    alone, with_context = [], []
    for version in ("vulnerable", "fixed"):
        file, label = f"{stem}_{version}.c", version == "vulnerable"
        code = bug.text(file) if bug.has(file) or view == "magma_src" else None
        if not code and view == "magma_bin":
            yield Rejected(f"{bug.place}/{file}", ABSENT if code is None else EMPTY)
            continue
        if not divided:
            alone.append(_sample(bug, view, FUNCTION, version, code or "", label))
        elif not bug.inside(folder):
            yield Rejected(f"{bug.place}/{file}", UNDIVIDED)
        if context or divided:
            with_context.append(_sample(bug, view, PROGRAM, f"{version} (all)", f"{context}\n{code}", label))
    yield from _paired(alone, bug.name)
    yield from _paired(with_context, bug.name)


def _rechecked(folders: Sequence[Folder], view: str) -> Iterator[Item]:
    """The subsets that the authors drew from other datasets and labelled again."""
    versions = defaultdict(list)
    for folder in folders:
        sample = _sample(folder, view, FUNCTION, "", folder.text("src.c"), folder.fact("vulnerable", bool))
        versions[sample.fix_id or ""].append(sample)
    for name, samples in versions.items():
        yield from _paired(samples, name)


def _items(top: Folder) -> Iterator[Item]:
    for challenge in top.inside("ctf"):
        # A challenge that comes with a library has a folder, which holds the program under the same name.
        names = [f"ctf-raw-binary/{challenge.name}", f"ctf-raw-binary/{challenge.name}/{challenge.name}"]
        yield from _ctf(challenge, next((top.data(name) for name in names if top.has(name)), None))
    for bug in top.inside("magma"):
        for view in _MAGMA_FORMS:
            yield from _magma(bug, view)
    for view in ("big-vul", "devign", "d2a"):
        yield from _rechecked(top.inside(view), view)


def _quirks(samples: Sequence[FunctionRecord]) -> Iterator[Noted]:
    labels: dict[tuple[str | None, str], set[int]] = {}
    for sample in samples:
        if sample.label and not sample.types:
            yield Noted(UNTYPED)
        if sample.key in _AUTHORS_EXAMPLES:
            yield Noted(EXAMPLES)
        if seen := labels.setdefault((sample.view, sample.code), set()):
            yield Noted(REPEATED.format(view=sample.view))
        if seen == {1 - sample.label}:
            yield Noted(BOTH_LABELS.format(view=sample.view))
        seen.add(sample.label)


def _read(source: Source) -> Iterator[Item]:
    items = list(_items(read_tree(source.members)))
    samples = [item for item in items if isinstance(item, FunctionRecord)]
    yield from (item for item in items if not isinstance(item, FunctionRecord))
    yield from _quirks([sample for sample in samples if sample.scope == FUNCTION])
    # The order of the files would tell a pair's two versions apart.
    yield from sorted(samples, key=lambda sample: (sample.view, sample.scope, opaque_id("order", sample.key or "")))


VULBENCH = Importer(
    _read,
    "The labels, types and root causes are VulBench's, annotated by Gao and others.",
    split="none",
    protocol="paper",
    fetch=fetch,
)
