import shutil
import tomllib

import pytest

from tests.commands import Workspace
from tests.vulbench import (
    ARCHIVE,
    CAUSE,
    ECHO,
    IDLE,
    OVERFLOW,
    by_key,
    imported,
    needs_archive,
    plain,
    tree_files,
    write_tree,
)
from vuleval.core.errors import VulevalError
from vuleval.core.resources import configs_dir
from vuleval.core.type_table import NO_VULNERABILITY, type_table
from vuleval.datasets.formats import vulbench as quirks
from vuleval.datasets.formats.vulbench import fetch

# Samples and vulnerable ones: binary, type of one function, type given all functions.
PUBLISHED = {
    "ctf_ida": [(769, 124), (769, 124), (108, 108)],
    "ctf_reversed": [(704, 124), (704, 124), (108, 108)],
    "magma_src": [(218, 103), (218, 103), (66, 33)],
    "magma_bin": [(214, 100), (214, 100), (58, 29)],
    "big-vul": [(108, 38), (106, 36), None],
    "devign": [(70, 56), (39, 25), None],
    "d2a": [(69, 20), (69, 20), None],
}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("vulbench"))
    workspace.summary = workspace("import", "vulbench", ARCHIVE, "--json").json
    return workspace


@needs_archive
def test_runs_ask_exactly_the_authors_queries_and_always_scores_as_worked_out(real):
    binary, typed = (
        {(row["group"], row["metric"]): row for row in real("run", "--task", task, "-m", "always", "--json").json}
        for task in ("function", "type")
    )

    def size(cells, group):
        return (row := cells.get((group, "coverage"))) and (row["n"], row["positives"])

    for view, expected in PUBLISHED.items():
        group = f"view={view}"
        assert [size(binary, group), size(typed, group), size(typed, f"{group},scope=program")] == expected
    printed = {(row["view"], row["scope"]): (row["samples"], row["vulnerable"]) for row in real.summary["views"]}
    assert {view: (printed[view, "function"], printed.get((view, "program"))) for view in PUBLISHED} == {
        view: (sizes[0], sizes[2]) for view, sizes in PUBLISHED.items()
    }
    assert size(binary, "all")[0] + size(typed, "all")[0] == 4611
    assert [round(binary[f"mean={name}", "f1"]["value"], 3) for name in ("ctf", "real_world")] == [0.289, 0.628]


@needs_archive
def test_the_real_quirks_are_counted(real):
    expected = {quirks.UNTYPED: 33, quirks.NO_FUNCTIONS: 7, quirks.EXAMPLES: 3, quirks.SAME_PAIR: 4}
    expected |= {quirks.REPEATED.format(view="d2a"): 69 - 60}
    expected |= {
        quirks.BOTH_LABELS.format(view=view): n for view, n in (("d2a", 1), ("magma_src", 1), ("magma_bin", 3))
    }
    assert expected.items() <= real.summary["notes"].items()
    assert real.summary["skipped"] == {quirks.EMPTY: 8, quirks.ABSENT: 2, quirks.UNDIVIDED: 2}
    pairs = real.table("functions").query("scope == 'function'").groupby(["view", "pair_id"])["label"].agg(sorted)
    assert all(labels == [0, 1] for labels in pairs)
    assert pairs.groupby("view").size().to_dict() == {"big-vul": 38, "magma_bin": 100, "magma_src": 103}


@needs_archive
def test_each_view_offers_its_own_types_and_no_example_is_a_sample(real):
    functions = real.table("functions")
    for view, types in functions.groupby("view")["types"]:
        assert {name for own in types for name in own} | {NO_VULNERABILITY} == set(type_table().choices(view))
    everything = "".join("".join(functions["code"]).split())
    examples = tomllib.loads((configs_dir() / "prompts" / "vulbench.toml").read_text())["examples"]
    assert len(examples) == 5 and not any("".join(each["code"].split()) in everything for each in examples)


def test_texts_are_put_together_as_the_authors_do(workspace):
    rows = by_key(imported(workspace))
    assert rows["code"][
        [
            "ctf_ida/shop/take", "ctf_reversed/shop/take", "ctf_ida/shop/(all)", "ctf_ida/bare/(all)",
            "magma_src/AAA1/fixed", "magma_src/AAA1/fixed (all)", "magma_bin/AAA5/vulnerable (all)",
        ]
    ].tolist() == [
        f"int dword_10;\n{OVERFLOW}", f"int coins;\n{OVERFLOW}", f"int dword_10;\n{ECHO}\n{IDLE}\n{OVERFLOW}\n",
        "int dword_10;\n", plain("AAA1", 2), f"#define WIDE 4\n\n{plain('AAA1', 2)}", f"\n{plain('AAA5', 3)}",
    ]  # fmt: skip
    assert rows.groupby(["scope", "view"]).size().to_dict() == {
        **{("function", view): n for view, n in (("ctf_ida", 3), ("ctf_reversed", 2), ("magma_src", 8))},
        **{("function", view): n for view, n in (("magma_bin", 8), ("big-vul", 3), ("devign", 2), ("d2a", 2))},
        **{("program", view): 2 if "ctf" in view else 4 for view in list(PUBLISHED)[:4]},
    }
    assert list(rows["types"]["big-vul/Big-Vul_1_before"]) == ["Race-Condition"]
    assert not any(map(len, rows.query("label == 0")["types"]))
    assert set(rows.dropna(subset="root_cause").groupby(["label", "root_cause"]).groups) == {(1, CAUSE)}


def test_pairs_join_two_versions_of_one_function(workspace):
    rows = by_key(imported(workspace))
    pairs = {tuple(sorted(keys)) for keys in rows.groupby("pair_id").groups.values()}
    assert {
        ("big-vul/Big-Vul_1_after", "big-vul/Big-Vul_1_before"),
        ("magma_bin/AAA5/md50", "magma_bin/AAA5/md52"),
        ("magma_src/AAA1/fixed", "magma_src/AAA1/vulnerable"),
        ("magma_src/AAA1/fixed (all)", "magma_src/AAA1/vulnerable (all)"),
    } <= pairs
    assert rows["pair_id"][["big-vul/Big-Vul_2", "magma_bin/AAA5/aid1", "ctf_ida/shop/take"]].isna().all()


def test_quirks_are_counted(workspace, tmp_path):
    summary = workspace("import", "vulbench", write_tree(tmp_path / "tree"), "--json").json
    assert summary["skipped"] == {quirks.EMPTY: 2, quirks.ABSENT: 2, quirks.UNDIVIDED: 2}
    once = [quirks.UNTYPED, quirks.NO_FUNCTIONS, quirks.EXAMPLES, quirks.SAME_PAIR]
    once += [text.format(view=view) for text in (quirks.BOTH_LABELS, quirks.REPEATED) for view in ("d2a", "magma_bin")]
    assert summary["notes"] == dict.fromkeys(once, 1) | {quirks.WITH_EXECUTABLE: 2}
    assert (summary["split"], summary["protocol"]) == ("none", "paper")


def test_an_archive_the_data_folder_and_windows_line_ends_give_the_same(workspace, tmp_path):
    expected = imported(workspace).table("functions")
    tree = write_tree(tmp_path / "outer" / "VulBench-main")
    archive = shutil.make_archive(tmp_path / "copy", "zip", tmp_path / "outer")
    for file in tree.rglob("*.c"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    for name, path in (("zip", archive), ("windows", tree / "data")):
        workspace("import", "vulbench", path, "-d", name)
        assert Workspace(workspace.path, name).table("functions").equals(expected)
    assert "Name one of them" in workspace.attempt("import", "vulbench", archive, tree, "-d", "two").error


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("d2a/D2A_1/src.c", None, " is missing"),
        ("d2a/D2A_1/meta_data.json", "{", " is not JSON"),
        ("d2a/D2A_1/meta_data.json", '{"vulnerable": "false", "vulnerability_type": []}', ": 'vulnerable' is not"),
        ("d2a/D2A_1/meta_data.json", '{"vulnerable": true, "vulnerability_type": [1]}', ": 'vulnerability_type'"),
        ("ctf/shop/functions/take/meta_data.json", '{"vulnerable": true, "address_range": ["0x1"]}', ": 'address_"),
    ],
)
def test_a_damaged_file_is_named(workspace, tmp_path, path, text, said):
    file = write_tree(tmp_path / "tree") / "data" / path
    file.unlink() if text is None else file.write_text(text)
    assert f"{file}{said}" in workspace.attempt("import", "vulbench", tmp_path / "tree").error


def test_fetching_gives_the_pinned_commit_and_not_the_tip(workspace, project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    url = "https://example.invalid/authors/bench"
    for name, value in {"COUNT": "1", "KEY_0": f"url.{project.path}.insteadOf", "VALUE_0": url}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    pinned = project.commit(tree_files())
    project.commit({"data/d2a/D2A_1/src.c": "int later;"})
    workspace("import", "vulbench", fetch(url, pinned), "-d", "fetched")
    assert Workspace(workspace.path, "fetched").table("functions").equals(imported(workspace).table("functions"))
    newer = project.commit({"data/d2a/D2A_1/src.c": "int newer;"})
    assert (fetch(url, newer) / "data/d2a/D2A_1/src.c").read_text() == "int newer;"
    with pytest.raises(VulevalError, match="has no commit"):
        fetch(url, "1" * 40)
    shutil.rmtree(project.path)
    assert fetch(url, pinned).name == pinned
