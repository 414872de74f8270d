import re

from vuleval.cli.output import print_tables
from vuleval.report.document import Document, Section, Table
from vuleval.report.formats.markdown import to_markdown
from vuleval.report.formats.page import to_html

HOSTILE = "<script>x</script> | *a* [b](c) [red]\x1b[2J\nnext"
TABLE = Table(HOSTILE, ["Name", "Score", "Count"], [[HOSTILE, 0.12345, 1234], ["b", None, 0]], HOSTILE, [HOSTILE])
DOCUMENT = Document(HOSTILE, [HOSTILE], [Section(HOSTILE, HOSTILE, [TABLE], ["```\n# x"])])


def test_users_text_stays_text(capsys):
    page, markdown = to_html(DOCUMENT), to_markdown(DOCUMENT)
    print_tables([TABLE])
    terminal = capsys.readouterr().out
    assert "<script" not in page
    assert (
        "| \\<script\\>x\\</script\\> \\| \\*a\\* \\[b\\](c) \\[red\\]\\\\x1b\\[2J next | 12.35 | 1,234 |" in markdown
    )
    assert "    ```\n    # x" in markdown
    assert "[red]\\x1b[2J next" in terminal
    assert "\x1b" not in page + markdown + terminal


def test_the_report_holds_every_task_the_statistics_and_what_was_skipped(study):
    study("run", "--task", "dependency", "--method", "jaccard")
    study("run", "--method", "always", "--limit", 10)
    study("run", "--method", "always")
    rows = study("run", "--task", "repo", "--method", "tfidf", "--json").json
    assert {row["run"] for row in study("report", "--json").json} >= {rows[0]["run"]}
    markdown, page = ((study.results / name).read_text() for name in ("report.md", "report.html"))
    assert len(re.findall(r"### Function level, time split", markdown)) == 2
    functions, dependencies = study.table("functions"), study.table("dependencies")
    totals = f"| {len(functions)} | {functions.label.sum()} | {len(dependencies)} | {dependencies.related.sum()} |"
    assert totals in next(line for line in markdown.splitlines() if line.startswith("| All |"))
    for words in ("Dependency retrieval", "Repository level", "no function changed", rows[0]["run"]):
        assert words in markdown
        assert words in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)


def test_the_commands_in_the_report_give_its_runs(study):
    study("run", "--task", "repo", "--method", "tfidf", "--retriever", "bm25", "-k", 1, "--set", "c=2", "--limit", 12)
    study("report")
    (command,) = re.findall(r"(?m)^    vuleval (run .*)", (study.results / "report.md").read_text())
    assert "run: cache hit" in study(*command.split()).err


def test_a_report_needs_no_run(study):
    study("report")
    assert "No method has been scored yet." in (study.results / "report.md").read_text()
