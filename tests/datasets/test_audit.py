"""Each leak is planted alone in a dataset that is otherwise clean, and must be the one that the audit names."""

import itertools
import random
from datetime import date, timedelta

import numpy as np
import pytest

from tests.importing import jsonl
from vuleval.datasets.auditing.checks import CHECKS
from vuleval.datasets.auditing.similarity import SHINGLE_TOKENS, THRESHOLD, NearCopies, Shingler

FIXES, PER_FIX = 100, 5
TRAINED, TESTED = 0, (FIXES - 1) * PER_FIX


def word(rng):
    return "".join(rng.choices("bcdfghklmnprstvz", k=6))


def statements(rng, count):
    return "".join(f"    {word(rng)} {rng.choice('+-*|&')}= {word(rng)}[{rng.randrange(999)}];\n" for _ in range(count))


def clean_rows(seed=0):
    """Dated fixes of one vulnerable function and four safe ones. Nothing about a function hints at its label."""
    rng, rows = random.Random(seed), []
    for fix, at in itertools.product(range(FIXES), range(PER_FIX)):
        name = f"{rng.choice(['read', 'write', 'open', 'close'])}_{word(rng)}"
        comment = f"    /* {rng.choice(['first', 'second', 'third'])} step */\n" * (rng.random() < 0.5)
        code = f"int {name}(void)\n{{\n{comment}{statements(rng, rng.randint(10, 20))}}}"
        callee = {"kind": "callee", "code": f"void {word(rng)}(void) {{ }}", "related": rng.random() < 0.5}
        rows.append(
            {
                "id": f"{fix}-{at}", "name": name, "path": f"file{fix}.c", "code": code, "label": int(at == 0),
                "part": "train" if fix < 60 else "valid" if fix < 80 else "test", "repo": f"project{fix % 4}",
                "commit": f"a{fix:039x}", "date": str(date(2020, 1, 1) + timedelta(fix)),
                "cves": f"CVE-2020-{1000 + fix}",
                "fixed_code": code.replace("{\n", "{\n    check();\n", 1) if at == 0 else None,
                "dependencies": [callee] * (rng.random() < 0.5),
            }
        )  # fmt: skip
    return rows


def imported(workspace, rows):
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", rows))
    workspace("split", "--protocol", "paper")
    return workspace


def audited(workspace, rows):
    return {row["check"]: row for row in imported(workspace, rows)("audit", "--json").json}


def edited(code):
    return code.replace(";\n}", ";\n    x++;\n}")


def copy_code(source, target, change=str):
    return lambda rows: rows[target].update(code=change(rows[source]["code"]))


def in_last_fix(**changes):
    return lambda rows: [row.update(changes) for row in rows[TESTED:]]


def for_each(label, change):
    return lambda rows: [row.update(change(row)) for row in rows if row["label"] == label]


def clone_faults(rows):
    for fix in range(10):
        rows[TESTED - fix * PER_FIX]["code"] = edited(rows[fix * PER_FIX]["code"])


def one_faulty_project(rows):
    for number, row in enumerate(rows):
        row["label"] = int((row["repo"] == "project0" and number % PER_FIX < 4) or number % 50 == 0)


def relate(rows):
    for row in rows:
        for dependency in row["dependencies"]:
            dependency["related"] = bool(row["label"])


def name_twins(rows):
    for fix in range(3):
        rows[fix * PER_FIX]["name"], rows[fix * PER_FIX + 1]["name"] = f"copy{fix}_bad", f"copy{fix}_good"


def in_each_tested_fix(change):
    """Changes the first safe function of every test fix but the first, given the vulnerable one of the fix before."""
    return lambda rows: [rows[at + PER_FIX + 1].update(change(rows[at])) for at in range(80 * PER_FIX, TESTED, PER_FIX)]


def come_back_fixed(rows):
    """With the project's next fix, which is four on."""
    for at in range(80 * PER_FIX, 96 * PER_FIX, PER_FIX):
        rows[at + 4 * PER_FIX + 1].update(path=rows[at]["path"], name=rows[at]["name"])


def grow_last_fix(rows):
    for row in rows[TESTED:]:
        row.update(label=1, repo=None)


# The check, how to plant it, the level and count that it must get, and the other checks that it rightly trips.
PLANTED = [
    ("copies_across", copy_code(1, TESTED + 1, lambda code: code.replace("    ", "\t// a note\n")), "leak", 1, []),
    ("near_copies_across", copy_code(1, TESTED + 1, edited), "caution", 1, []),
    ("near_copies_across", clone_faults, "leak", 10, []),
    ("copies_within", copy_code(1, 7), "caution", 1, []),
    ("near_copies_within", copy_code(1, 7, edited), "caution", 2, []),
    ("both_labels", copy_code(TRAINED, 7), "caution", 1, ["copies_within"]),
    ("fix_across", lambda rows: rows[79 * PER_FIX + 1].update(part="train"), "leak", 1, ["cve_across"]),
    ("cve_across", in_last_fix(cves="CVE-2020-1000"), "leak", 1, []),
    ("later_training", in_last_fix(date="2020-02-29"), "leak", 20 * PER_FIX, []),
    ("fix_seen", lambda rows: rows[1].update(code=rows[TESTED]["fixed_code"]), "caution", 1, []),
    ("version_seen", lambda rows: rows[TESTED].update(name=rows[15]["name"], path="file3.c"), "caution", 1, []),
    ("later_version", come_back_fixed, "leak", 16, ["same_name"]),
    ("same_name", in_each_tested_fix(lambda row: {"name": row["name"]}), "leak", 38, []),
    ("near_copy", in_each_tested_fix(lambda row: {"code": edited(row["code"])}), "leak", 19, ["near_copies_within"]),
    ("one_project", in_last_fix(repo="project0"), "caution", 6, []),
    ("one_fix", grow_last_fix, "caution", 5, []),
    ("telling_names", name_twins, "leak", 6, []),
    ("length", for_each(1, lambda row: {"code": row["code"][:-1] + "x++;" * 40 + "}"}), "leak", 40, []),
    ("names", for_each(1, lambda row: {"name": f"legacy_{row['name']}"}), "leak", 40, []),
    ("comments", for_each(1, lambda row: {"code": f"/* FLAW */ {row['code']}"}), "leak", 40, []),
    ("project", one_faulty_project, "leak", 42, ["one_project", "one_fix"]),
    ("any_context", for_each(0, lambda row: {"dependencies": []}), "caution", None, ["oracle_context"]),
    ("oracle_context", relate, "caution", None, []),
]  # fmt: skip


def test_every_check_is_planted():
    assert {check for check, *_ in PLANTED} == set(CHECKS)


@pytest.mark.parametrize("seed", range(2))
def test_clean_data_passes_every_check(workspace, seed):
    found = audited(workspace, clean_rows(seed))
    assert {check: row["level"] for check, row in found.items()} == dict.fromkeys(CHECKS, "clean")
    workspace("audit", "--fail-on", "caution", "--fail-on", "not-checked")


@pytest.mark.parametrize(("check", "plant", "level", "count", "also"), PLANTED, ids=[row[0] for row in PLANTED])
def test_a_planted_leak_is_found_and_no_other(workspace, check, plant, level, count, also):
    rows = clean_rows()
    plant(rows)
    found = audited(workspace, rows)
    assert {name for name, row in found.items() if row["level"] != "clean"} == {check, *also}
    assert found[check]["level"] == level, found[check]["words"]
    assert count in (None, found[check]["count"])
    assert found[check]["remedy"]
    ids = [key for example in found[check]["examples"] for key in example["ids"]]
    assert ids
    assert set(ids) <= set(workspace.table("functions").function_id)


def test_a_reindented_copy_and_telling_names(workspace):
    rows = [
        {"code": "int g(int a){return a+1;}", "label": 0, "part": "train"},
        {"code": "int g(int a)\n{\n    /* one more */\n    return a + 1;\n}", "label": 0, "part": "test"},
        {"code": "void copy_bad(char *p) { gets(p); }", "label": 1, "part": "train"},
        {"code": "void copy_good(char *p) { fgets(p, 8, stdin); }", "label": 0, "part": "train"},
    ]
    found = audited(workspace, rows)
    assert (found["copies_across"]["level"], found["copies_across"]["count"]) == ("leak", 1)
    assert found["telling_names"]["words"] == "2 of 4 names give the label away."
    # What the data cannot show is never called clean.
    assert {found[check]["level"] for check in ("cve_across", "later_training", "length")} == {"not checked"}


def test_the_gate_fails_on_a_leak_and_its_remedy_works(workspace):
    rows = clean_rows()
    copy_code(1, TESTED + 1)(rows)
    imported(workspace, rows)("audit")
    assert "copies_across (leak, published-paper split)" in workspace.attempt("audit", "--fail").error
    workspace("audit", "--fail", "--allow", "copies_across")
    workspace("audit", "--fail", "--protocol", "strict")


def test_a_built_dataset_leaks_under_the_paper_protocol_only(study):
    study("split", "--by", "random", "--protocol", "paper")
    leaks = {(row["split"], row["check"]) for row in study("audit", "--json").json if row["level"] == "leak"}
    assert {("random-paper", "copies_across"), ("random-paper", "fix_across")} <= leaks
    assert not {check for split, check in leaks if split == "time"}
    assert study("audit").err.count("audit: cache hit") == 2


def test_near_copies_agree_with_comparing_every_pair():
    rng, shingler = random.Random(1), Shingler()
    texts = []
    for _ in range(150):
        original = [word(rng) for _ in range(80)]
        rate = rng.uniform(0, 0.15)
        texts += [original, [word(rng) if rng.random() < rate else token for token in original]]
    numbers = np.array([shingler.add(text) for text in texts])
    runs = [set(zip(*(text[start:] for start in range(SHINGLE_TOKENS)), strict=False)) for text in texts]
    pairs = itertools.permutations(range(len(texts)), 2)
    expected = {a for a, b in pairs if len(runs[a] & runs[b]) / len(runs[a] | runs[b]) >= THRESHOLD}
    assert 50 < len(expected) < 250
    assert set(NearCopies(shingler.texts).witnesses(numbers, numbers, lambda *_: True)) == expected


def test_a_trait_that_most_safe_functions_share_still_counts_the_vulnerable_ones(workspace):
    rows, callee = clean_rows(), {"kind": "callee", "code": "void g(void) { }", "related": False}
    for number, row in enumerate(rows):
        row["dependencies"] = [callee] * (number % 5 != 1)
    found = audited(workspace, rows)["any_context"]
    assert (found["level"], found["value"], found["count"], found["out_of"]) == ("caution", 0.625, 40, 40)


def test_without_a_test_part_its_dates_are_not_called_clean(workspace):
    workspace("import", "table", jsonl(workspace.path / "rows.jsonl", clean_rows()[: 80 * PER_FIX]))
    rows = workspace("audit", "--split", "published", "--protocol", "paper", "--json").json
    (found,) = [row for row in rows if row["check"] == "later_training"]
    assert (found["level"], found["words"]) == ("not checked", "The split has no test part.")
