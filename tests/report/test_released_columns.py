"""Programs read a report's exported files, so these keep the columns and values of the release that named them."""

from tests.report.studies import exported, imported, supply
from vuleval.report.analysis.contests import MOST_FEATURED

URL = "https://example.org/{}/lib"


def with_intervals(*names):
    return [name + part for name in names for part in ("", " low", " high")]


def test_exports_keep_their_columns_where_the_page_has_others(workspace, undrawn):
    functions = imported(workspace, repo=lambda n: URL.format("ab"[n // 4 % 2]))
    supply(workspace, functions, "good", 2)
    supply(workspace, functions, "weak", 0.5)
    workspace("report", "--export", "csv")
    methods = with_intervals("good", "weak")
    columns = {
        "by-cwe-*": ["CWE", "Vulnerable", *methods],
        "by-project-*": ["Project", "Functions", "Vulnerable", *methods],
        "projects.*": ["Repository", "Fixes", "CVEs", "CWEs", "Functions", "Vulnerable"],
        "the-lead-*": ["Against", *with_intervals("Its MCC", "Lead of the best"), "p", "The lead is"],
    }
    for pattern, released in columns.items():
        assert list(exported(workspace, pattern).reset_index())[: len(released) + 1] == [*released, "Table"]
    urls = [URL.format(owner) for owner in "ab"]
    assert list(exported(workspace, "by-project-*").index) == urls
    assert list(exported(workspace, "projects.*").index) == [*urls, "All"]
    page = (workspace.results / "report.md").read_text()
    assert all(text in page for text in ("| a/lib | 200 |", "| CWE | Name |", "| Against | The lead is |"))
    # What the page calls a project serves as a group.
    assert workspace("table", "good", "--group", "a/lib", "--json").json[0]["group"] == f"project={urls[0]}"
    assert "fits several groups" in workspace.attempt("table", "--group", "lib").error


def test_an_export_has_the_best_methods_though_they_are_settings_of_one(study, undrawn):
    for cost in range(1, MOST_FEATURED + 1):
        study("run", "-m", "tfidf", "--set", f"c={cost}")
    study("run", "-m", "length")
    study("report", "--export", "csv", "--only", "by CWE")
    methods = [name.partition(",")[0] for name in exported(study, "by-cwe-*") if not name.endswith(("low", "high"))]
    assert methods[1 : MOST_FEATURED + 2] == ["tfidf"] * MOST_FEATURED + ["length"]
    page = (study.results / "report.md").read_text()
    assert "| length |" in next(line for line in page.splitlines() if line.startswith("| CWE | Name |"))
