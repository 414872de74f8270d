"""Whether the report explains itself, and says what it leaves out."""

import re

import pytest

from tests.report.studies import answers, exported, imported, supply
from vuleval.core.cwe_names import cwe_name, with_cwe_names
from vuleval.documents.colours import coloured
from vuleval.documents.document import Curve, Figure, Fold, Lines, Section, unfolded
from vuleval.methods.registry import builtin_cards, find_card
from vuleval.report.sections.cases import against_threshold
from vuleval.report.sections.listings import code_lines, fix_lines, reply_lines
from vuleval.report.sections.methods import kind_of, line_on
from vuleval.tasks.base.groups import project_names

pytestmark = pytest.mark.usefixtures("undrawn")


def markdown(workspace):
    return (workspace.results / "report.md").read_text().replace("\\", "")


def test_a_winning_baseline_is_explained_and_has_wrong_verdicts(workspace):
    imported(workspace, code=lambda n: f"int f{n}(void) {{ {'g(); ' * (n % 4 == 0) * (n % 5)}return {n}; }}")
    workspace("run", "-m", "length,coin", "--split", "project")
    workspace("report")
    opening, _, rest = markdown(workspace).partition("**Is the lead real?**")
    assert answers(workspace)[0].startswith("length. MCC ")
    assert "- Baseline: Logistic regression on the function's number of tokens alone." in opening
    for words in ("Matthews correlation coefficient", "The strict protocol removes copies", "A project split tests"):
        assert words in opening and words not in rest.partition("## Methods")[0]
    assert "oracle" not in opening and "time split" not in opening
    assert "| coin | baseline | Tosses a fair, seeded coin for each function. |" in rest
    assert re.search(r"### Wrong verdicts of length\n\n.*\n\n- Missed: f\d+", rest)


def test_the_overlap_has_each_setting_of_a_method_and_names_the_rest(study):
    for options in ((), ("--task", "repo"), ("--task", "repo", "--context", "upper")):
        study("run", "-m", "tfidf", *options)
    study("run", "-m", "length,coin")
    study("report", "--export", "csv")
    listed = exported(study, "alone-and-together-*").index.tolist()
    assert sorted(listed[:-2]) == ["length", "tfidf", "tfidf + jaccard, k=3"]
    assert len(exported(study, "a-vote-*")) == 2
    caption = markdown(study).partition("### Alone and together")[2].partition("|")[0]
    assert "do not depend on the code: coin." in caption and "tfidf + the fix's context (oracle)" in caption
    assert "| jaccard | retriever | Ranks by the share" in markdown(study)


def test_every_table_of_a_leaking_split_says_so_and_no_other(workspace):
    functions = imported(workspace)
    for split in (("--split", "none"), ("--split", "random", "--protocol", "paper")):
        for name, skill in (("one", 2), ("other", 1)):
            supply(workspace, functions, name, skill, split=split)
    workspace("report", "--export", "csv,tex")
    scores = ("function-level", "the-lead", "by-", "alone-and", "a-vote")
    files = [path for path in (workspace.results / "export").iterdir() if path.name.startswith(scores)]
    warned = {path.name for path in files if re.search("too high: .*one fix in two parts", path.read_text())}
    assert warned == {path.name for path in files if "random-split" in path.name}
    assert all(any(name.startswith(start) for name in warned) for start in scores)
    assert re.search(r"Another split has \d leaks? \(random split, paper protocol\)", answers(workspace)[2])


def test_scores_on_a_split_that_is_not_audited_say_so(study, monkeypatch):
    monkeypatch.setattr("vuleval.report.writing.MOST_AUDITED", 10)
    study("run", "-m", "coin", "--split", "random")
    study("report")
    assert "This split has not been audited" in markdown(study)
    study("audit")
    study("report")
    assert "This split has not been audited" not in markdown(study)


def facts_of(card, task="function", **more):
    return {"card": card.public, "method": card.name, "task": task, "checkpoint": None, "stand_in": False} | more


def test_each_method_has_a_kind_and_a_line():
    kinds = {card.name: kind_of(facts_of(card)) for card in builtin_cards("detector")}
    assert set(kinds.values()) == {"baseline", "analyser", "trained", "LLM"}
    assert [kinds[name] for name in ("tfidf", "rats", "reveal", "agent")] == ["baseline", "analyser", "trained", "LLM"]
    assert kind_of(facts_of(find_card("detector", "tfidf"), "repo")) == "trained"
    own = facts_of(find_card("detector", "cmd:true {file}"))
    assert (kind_of(own), line_on(own)) == ("your own", "A command.")
    assert line_on(facts_of(find_card("detector", "llm"), checkpoint="toy")) == "Any language model, here toy."
    assert "toy stood in" in line_on(facts_of(find_card("detector", "gpt-4"), checkpoint="toy", stand_in=True))


def test_cwes_and_projects_get_short_names():
    assert list(map(cwe_name, ("CWE-416", "CWE-399", "CWE-120", "unknown"))) == [
        "Use After Free",
        "Resource Management Errors",
        "Classic Buffer Overflow",
        "",
    ]
    assert with_cwe_names("CWE-125, CWE-99999") == "CWE-125 (Out-of-bounds Read), CWE-99999"
    repos = ["https://a.org/x/lua.git", "https://a.org/x/zlib/", "https://b.org/y/zlib", "/y/zlib", "zlib"]
    assert list(project_names(repos).values()) == ["lua", "x/zlib", "b.org/y/zlib", "/y/zlib", "zlib"]


def test_a_method_keeps_its_colour_and_shares_it_with_none_in_its_figure():
    def figure(names):
        return Figure("", "", Lines("", "", [Curve(name, [], [], "steps", method=name) for name in names]))

    figures = list(map(figure, ("abcdef", "fedcba", "ghijkl", "mnaopg", "qb")))
    sections = coloured([Section("", blocks=figures[:3]), Section("", blocks=[Fold("", figures[3:])])])
    drawn = [block.chart.curves for section in sections for block in unfolded(section.blocks)]
    assert len({(curve.method, curve.series) for curves in drawn for curve in curves}) == 17
    assert [len({curve.series for curve in curves}) for curves in drawn] == [6, 6, 6, 6, 2]


@pytest.mark.parametrize(
    ("score", "threshold", "words"),
    [
        (0.13094, 0.13112, "score 0.1309, under the threshold of 0.1311"),
        (0.99999994, 0.9999999, "score 0.99999994, over the threshold of 0.9999999"),
        (0.5, 0.5, "score 0.5, exactly at the threshold of 0.5"),
        (2.3456, None, "score 2.35"),
    ],
)
def test_a_score_is_told_from_its_threshold(score, threshold, words):
    assert against_threshold(score, threshold) == words


def marked(lines):
    return [(line.number or line.text, line.kind) for line in lines if line.kind]


def test_every_edit_of_a_fix_is_marked_in_the_code():
    old = "a\r\nb\r\nc\r\n"
    one, two = (("[the fix inserts 1 line here]", "inserted"), ("[the fix inserts 2 lines here]", "inserted"))
    assert [line.number for line in code_lines(old, 10, 80, fixed="a\nx\ny\n  b\nc")] == [10, None, 11, 12]
    assert marked(code_lines(old, 10, 80, fixed="x\na\nb\nc\ny\nz")) == [one, two]
    assert marked(code_lines(old, 10, 80, [10], [10, 12], "A\nb\nx\nc")) == [
        (10, "changed flagged"),
        one,
        (12, "flagged"),
    ]
    # An import may give the fixed code alone.
    assert marked(code_lines(old, None, 80, fixed="a\nc")) == [(2, "changed")]


def test_a_diff_has_the_lines_of_the_old_file():
    old = [f"line {at}" for at in range(20)]
    lines = fix_lines("\n".join(old), "\n".join(["-- new", *old[:15], *old[16:]]), 100, 60)
    assert marked(lines) == [("+-- new", "added"), ("...", "gap"), (115, "removed")]
    assert all(line.text[1:] == old[line.number - 100] for line in lines if line.number)


def test_long_code_and_replies_are_cut_around_what_matters_and_say_so():
    lines = code_lines("\n".join(["x" * 1000] * 500), 11, 30, [310], [100])
    gaps = [(f"[{number} lines left out]", "gap") for number in (82, 195, 193)]
    assert marked(lines) == [gaps[0], (100, "flagged"), gaps[1], (310, "changed"), gaps[2]]
    assert lines[1].text.endswith("x [700 more characters]")
    _, gap, end = reply_lines("y" * 9986 + "VULNERABLE: NO")
    assert gap.text == "[6,000 characters left out]" and end.text.endswith("VULNERABLE: NO")


def test_the_settings_of_one_method_leave_room_for_the_others(workspace):
    functions = imported(workspace, code=lambda n: f"int f{n}(void) {{ {'g(); ' * (n % 4 == 0)}return {n}; }}")
    supply(workspace, functions, "weak", 1, split=("--split", "random"))
    for limit in range(100, 106):
        workspace("run", "-m", "length", "--split", "random", "--train-limit", limit)
    workspace("report", "--export", "csv")
    assert "weak" in exported(workspace, "by-cwe-*") and "### Wrong verdicts of weak" in markdown(workspace)
    assert "Left out for lack of room: length" in markdown(workspace)
