"""The manual against the product. The examples of the Python API and of users' detectors run in test_api.py."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click

from tests.support import needs_program
from vuleval.cli.main import cli

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]}
MOST_WORDS = 24_000


def prose(text):
    return re.sub(r"(?ms)^```.*?^```", "", text)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page.read_text())):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_the_manual_is_short():
    assert sum(len(text.split()) for text in PAGES.values()) <= MOST_WORDS


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*PAGES, ROOT / "data/README.md", ROOT / "results/README.md"]
    found = [(page, *link) for page in pages for link in links(page)]
    broken = [each for each in found if not each[1].exists() or (each[2] and each[2] not in anchors(each[1]))]
    assert len(found) > 100
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {target for target, _ in links(index)} == {ROOT / "README.md", index}


def test_every_file_that_the_manual_names_exists():
    text = "\n".join(PAGES.values())
    named = set(re.findall(r"(?<![\w/])(?:vuleval|scripts|configs|tests)/[\w/.-]*[\w/](?![\w/*])", text))
    named |= {f"scripts/{name}" for name in re.findall(r"`((?:bench|check)_\w+\.py)", text)}
    named -= {"vuleval/clones"}
    assert len(named) > 30
    assert [name for name in sorted(named) if not (ROOT / name).exists()] == []


def test_every_page_that_the_code_names_exists():
    files = [
        path
        for folder in ("vuleval", "configs", "scripts")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".toml", ".sh")
    ]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in sorted(named) if not (ROOT / name).exists()] == []


def flags_of(command):
    own = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    return own.union({"--help"}, *map(flags_of, getattr(command, "commands", {}).values()))


def test_every_example_uses_a_real_command_and_its_own_options():
    text = "\n".join(PAGES.values())
    examples = re.findall(r"(?m)^ *vuleval (.*)", "".join(re.findall(r"(?ms)^```sh\n.*?^```", text)))
    examples += re.findall(r"`vuleval ([a-z][^`]*)`", text)
    wrong = []
    for example in examples:
        name, *words = shlex.split(example, comments=True)
        command = cli.get_command(click.Context(cli), name)
        if not command or {word for word in words if re.fullmatch(r"--?[a-z][\w-]*", word)} - flags_of(command):
            wrong.append(example)
    assert len(examples) > 60
    assert wrong == []


def test_the_example_sweep_can_be_planned(workspace, tmp_path):
    (example,) = re.findall(r"(?ms)^```toml\n(.*?)^```", PAGES[ROOT / "docs/guides/sweeps.md"])
    (tmp_path / "study.toml").write_text(example)
    planned = workspace("sweep", tmp_path / "study.toml", "--dry-run", "--json").out
    assert "flawfinder" in planned and "upper" in planned


def test_the_readme_studies_the_tutorials_dataset():
    readme, tutorial = (
        re.findall(r"(?m)^vuleval (?:collect|split) .*", PAGES[ROOT / name])
        for name in ("README.md", "docs/tutorial.md")
    )
    assert readme and readme == tutorial


@needs_program("flawfinder")
def test_the_tutorial_runs(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, ROOT / "scripts/check_tutorial.py"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "results/default/names.json").read_text().count('"analyser"') == 1
    assert re.search(r"(?s)\\caption.*\\label.*\nFlawfinder & .*\\end{table}", (tmp_path / "table.tex").read_text())
    assert "analyser" in (tmp_path / "results/default/report.html").read_text()
