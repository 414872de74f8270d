"""The page in headless Chromium, for a study whose names, code and replies try to be more than text."""

import base64
import re

import pytest

from tests.browser import DESKTOP, PHONE, browsing
from tests.commands import Workspace
from tests.llm import serving
from tests.report.studies import imported, supply
from tests.support import needs_program

pytestmark = [needs_program("chromium"), needs_program("chromedriver")]

TRAP = "</script><img src=x onerror=window.trapped=1> | \\input{x} $\\frac{$ \x1b[2J"
SHOWN = TRAP.replace("\x1b", "\\x1b")
METHOD = f"=cmd() {TRAP}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("page"))
    callee = {"kind": "callee", "name": f"g {TRAP}", "code": f"void g(void) {{ /* callee {TRAP} */ }}"}
    functions = imported(
        workspace,
        code=lambda n: f"int f{n}(char *s) {{\n  /* code {TRAP} */\n  return s[{n}];\n}}",
        fixed_code=lambda n: f"int f{n}(char *s) {{\n  /* fix {TRAP} */\n  return 0;\n}}" if n % 4 == 0 else None,
        name=lambda n: f"=cmd() f{n} {TRAP}",
        path=lambda n: f"{TRAP}.c",
        repo=lambda n: f"=cmd() {n // 4 % 2} {TRAP}",
        dependencies=lambda n: [callee | {"related": n % 8 == 0}],
    )
    for name, skill in ((METHOD, 3), ("fair", 1.5), ("backwards", -1)):
        supply(workspace, functions, name, skill)
    with serving() as server:
        server.answer = lambda call: f"reply {TRAP}\nVULNERABLE: {'YES' if '0]' in call.query else 'NO'}"
        workspace(*server.command("--task", "repo", "--context", "upper", "--limit", 16, method="gpt-4"))
    workspace.printed = workspace("report", "--export", "csv,md,tex,svg", "--cases", 2), workspace("score")
    return workspace


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def page(made):
    return made.results / "report.html"


def test_it_loads_nothing_and_runs_nothing_of_the_users(browser, page):
    browser.open(page).ask("all('details').forEach((each) => (each.open = true))")
    assert browser.complaints() == []
    assert browser.ask("[window.trapped ?? null, all('img').length, all('script').length]") == [None, 0, 1]
    assert browser.ask("performance.getEntriesByType('resource')") == []
    links = "all('[href]').map((each) => each.getAttribute('href'))"
    assert browser.ask(f"{links}.filter((to) => to[0] != '#' || !document.getElementById(to.slice(1)))") == ["data:,"]
    assert browser.find(".verdict").text == f"=cmd() {SHOWN}"
    drawn = browser.ask("all('text', all('svg')[0]).map((each) => each.textContent).join('')")
    assert f"=cmd(){SHOWN}".replace(" ", "") in drawn.replace(" ", "")


def test_a_wrong_verdict_opens_to_code_fix_context_and_reply(browser, page):
    browser.open(page).find("#wrong-verdicts .fold > summary").click()
    case = browser.find("#wrong-verdicts .fold .case")
    assert case.text.startswith("Missed") and "reply" not in case.text
    case.find_element("css selector", "summary").click()
    for words in (
        f"/* code {SHOWN} */",
        f"+  /* fix {SHOWN} */",
        f"reply {SHOWN}\nVULNERABLE: NO",
        "from the fix (oracle)",
    ):
        assert words in case.text
    cases = browser.ask("all('#wrong-verdicts .fold .case').map((each) => each.textContent).join('')")
    assert f"/* callee {SHOWN} */" in cases
    assert browser.ask("all('#wrong-verdicts .fold h3 .mark').map((each) => each.textContent)") == [
        "oracle",
        "stand-in",
    ]
    assert "Only a few are shown: up to 2 each" in browser.find("#wrong-verdicts p").text


def test_a_heading_sorts_by_number_and_leaves_undefined_cells_last(browser, page):
    table = browser.open(page).find("#function-level table")
    headings = [each.text for each in table.find_elements("css selector", "th")]

    def click(heading):
        table.find_elements("css selector", "th button")[headings.index(heading)].click()
        return column(heading)

    def column(heading):
        cells = "all('tbody tr', arguments[0]).map((row) => row.cells[arguments[1]].innerText.split(/\\s/)[0])"
        return browser.ask(cells, table, headings.index(heading))

    first = column("Method")
    for falling in (True, False):
        *values, last = click("Precision")
        assert last == "n/a" and values == sorted(values, key=float, reverse=falling) != sorted(values, reverse=falling)
    click("Precision")
    assert column("Method") == first
    assert click("Method")[1:] == ["always", "backwards", "fair", "never"]
    assert click("MCC")[-1].startswith("-")


@pytest.mark.parametrize("size", [PHONE, DESKTOP])
def test_the_answers_fit_the_first_screen_and_nothing_is_wider_than_it(browser, page, size):
    browser.open(page, size)
    assert browser.ask("all('.verdict').map((each) => each.getBoundingClientRect().bottom < innerHeight)") == [True] * 3
    browser.ask("all('details').forEach((each) => (each.open = true))")
    assert browser.ask("document.documentElement.scrollWidth") <= size[0]
    cut = """all('svg').flatMap((svg) => all('text', svg).filter((text) => {
        const [inner, outer] = [text, svg].map((each) => each.getBoundingClientRect());
        return inner.left < outer.left - 1 || inner.right > outer.right + 1
            || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
    })).map((text) => text.textContent)"""
    assert browser.ask(cut) == []


@pytest.mark.parametrize(
    ("scheme", "media", "is_dark"), [("light", "screen", False), ("dark", "screen", True), ("dark", "print", False)]
)
def test_text_and_figures_stand_out_from_the_ground(browser, page, scheme, media, is_dark):
    def luminance(colour):
        parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    ground = luminance(
        browser.open(page, DESKTOP, scheme, media).ask("getComputedStyle(document.body).backgroundColor")
    )
    assert (ground < 0.2) == is_dark
    inks = set(browser.ask("all('svg text').map((each) => getComputedStyle(each).fill)"))
    inks |= set(browser.ask("all('p, td, a, .mark').map((each) => getComputedStyle(each).color)"))
    assert len(inks) > 3
    # The contrast that WCAG asks of text.
    assert min(max(luminance(ink) / ground, ground / luminance(ink)) for ink in inks) >= 4.5
    assert browser.ask("all('svg *').filter((each) => /rgb/.test(each.style.fill + each.style.stroke)).length") == 0


def test_print_opens_the_folds_and_cuts_no_table_off(browser, page):
    browser.open(page).ask("addEventListener('beforeprint', () => (window.closed_ = all('.fold:not([open])').length))")
    assert base64.b64decode(browser.driver.execute_cdp_cmd("Page.printToPDF", {})["data"]).startswith(b"%PDF")
    assert browser.ask("[window.closed_, all('.fold[open]').length]") == [0, 0]
    # The width of A4 within the page's margins.
    browser.open(page, (703, 1000), media="print").ask("all('details').forEach((each) => (each.open = true))")
    assert browser.ask("document.documentElement.scrollWidth") <= 703


def test_the_same_text_reaches_no_file_or_terminal_as_more_than_text(made):
    files = {path: path.read_text() for path in [*made.results.glob("report.*"), *(made.results / "export").iterdir()]}
    terminal = "".join(result.out + result.err for result in made.printed)
    assert f"=cmd() {SHOWN}" in terminal and "\x1b" not in terminal + "".join(files.values())
    for suffix, kept, unwanted in (
        (".csv", f"'=cmd() {SHOWN}", r'(?m)(?:^|,)"?=cmd'),
        (".md", r"\</script\>\<img src=x onerror=window.trapped=1\> \| \\input", r"(?m)^(?!    ).*(?<!\\)<img"),
        (".tex", r"\textbar{} \textbackslash{}input\{x\}", r"\\input"),
        (".svg", "&lt;/script&gt;", "<img|</script"),
    ):
        text = "".join(text for path, text in files.items() if path.suffix == suffix)
        assert kept in text and not re.search(unwanted, text)
