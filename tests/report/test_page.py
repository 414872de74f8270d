"""The pages of `pages.py` in headless Chromium."""

import base64
import re
from functools import cache

import pytest

from tests.browser import DESKTOP, PHONE, browsing
from tests.commands import Workspace
from tests.report import pages
from tests.support import needs_program

pytestmark = [needs_program("chromium"), needs_program("chromedriver")]

SHOWN = pages.TRAP.replace("\x1b", "\\x1b")
UNFOLD = "all('details').forEach((each) => (each.open = true))"
at_both_widths = pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @cache
    def build(name):
        getattr(pages, name)(workspace := Workspace(tmp_path_factory.mktemp(name) / "workspace"))
        return workspace

    return build


@pytest.fixture
def made(built):
    return built("trap")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with browsing(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def page(made):
    return made.results / "report.html"


@pytest.fixture
def show(browser, built):
    return lambda name, size: browser.open(built(name).results / "report.html", size)


def test_it_loads_nothing_and_runs_nothing_of_the_users(browser, page):
    browser.open(page).ask(UNFOLD)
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
    assert browser.texts("#wrong-verdicts .fold h3 .mark")[:2] == ["oracle", "stand-in"]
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


@at_both_widths
@pytest.mark.parametrize("name", ["trap", "study", "types", "scans"])
def test_the_answers_fit_the_first_screen_and_nothing_is_cut_without_a_cue(browser, show, name, size):
    show(name, size)
    assert browser.ask("all('.verdict').map((each) => each.getBoundingClientRect().bottom < innerHeight)") == [True] * 3
    browser.ask(UNFOLD)
    browser.settle()
    assert browser.ask("document.documentElement.scrollWidth") <= size[0]
    assert browser.beyond("nav a, pre span, .commands code, #audit td, #methods td") == []
    assert browser.ask("all('pre, pre span, .commands code').filter((it) => it.scrollWidth > it.clientWidth + 1)") == []
    assert browser.beyond("#paired-tests td:nth-child(2)") == []
    is_wide = browser.ask("all('.scroll').map((it) => it.scrollWidth > it.clientWidth + 1)")
    assert browser.ask("all('.cue').map((it) => it.checkVisibility())") == is_wide and (size == DESKTOP or any(is_wide))
    assert browser.complaints() == []
    cut = """all('svg').flatMap((svg) => all('text', svg).filter((text) => {
        const [inner, outer] = [text, svg].map((each) => each.getBoundingClientRect());
        return inner.left < outer.left - 1 || inner.right > outer.right + 1
            || inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
    })).map((text) => text.textContent)"""
    assert browser.ask(cut) == []


@at_both_widths
@pytest.mark.parametrize(
    ("name", "about", "meaning", "kind"),
    [
        ("study", "Supplied: Verdicts that were read", "MCC is the Matthews correlation coefficient", "baseline"),
        ("types", "LLM: Any language model, here toy.", "Macro F1 weighs", "LLM"),
        ("scans", "", "Net recall is the share", "your own"),
    ],
)
def test_the_first_answer_explains_its_words(browser, show, size, name, about, meaning, kind):
    text = show(name, size).find(".answer").text
    assert about in text and meaning in text and "The strict protocol removes copies" in text
    assert browser.ask("all('.answer')[0].getBoundingClientRect().bottom < innerHeight")
    assert kind in browser.texts("header svg text") and kind in browser.texts("#methods td")


@at_both_widths
def test_each_link_lands_on_something_to_read(browser, show, size):
    assert show("types", size).ask("all('#published-figures > :not(h2, p)').map((it) => it.className)") == ["fold"]
    landed = """all(arguments[0] + ' :is(h2, h2 + p, h3, svg)').filter((it) => {
        const box = it.getBoundingClientRect();
        return it.checkVisibility() && it.contains(document.elementFromPoint(box.left + 5, box.top + 5));
    }).map((it) => it.tagName)"""
    for target in browser.ask("all('nav a').map((link) => link.hash)"):
        if size == PHONE:
            browser.ask("all('.to-sections')[0].click()")
        assert browser.ask("all('nav a').map((it) => it.getBoundingClientRect()).every((it) => it.top >= 0)")
        browser.ask("all(`nav a[href='${arguments[0]}']`)[0].click()", target)
        assert browser.ask(landed, target)[0] == "H2"
        seen = browser.ask("all(arguments[0] + ' table').map((it) => it.checkVisibility())", target)
        assert any(seen) or not seen


@at_both_widths
def test_a_leaking_split_shows_its_leaks_with_its_scores(browser, show, size):
    sound, leaky = show("study", size).driver.find_elements("css selector", "#function-level > .table")
    assert "leak" not in sound.text and "random split" in leaky.text
    assert re.search("in this split, so scores may be too high: .*one fix in two parts", leaky.text)
    assert ["leak" in text for text in browser.texts("#curves svg")] == [False, True]


@at_both_widths
def test_sorting_keeps_groups_together_and_totals_last(browser, show, size):
    show("study", size).ask(UNFOLD)
    rows = """all('th', arguments[0]).flatMap((heading) => [1, 2, 3].map(() => {
        heading.click();
        return all('tbody tr, tfoot tr', arguments[0]).map((row) => row.innerText.replace(/\\s+/g, ' ').trim());
    }))"""
    for selector, totals in (("#overlap-and-vote table", ["At least one", "All of them"]), ("#dataset table", ["All"])):
        orders = browser.ask(rows, browser.find(selector))
        assert len(set(map(tuple, orders))) > 2
        assert all(all(map(str.startswith, order[-len(totals) :], totals)) for order in orders)
    orders = browser.ask(rows, browser.ask("all('#audit table').at(-1)"))
    groups = [sorted(re.split(r"\n(?=\S+ Remedy:)", "\n".join(order))) for order in orders]
    assert len(groups[0]) > 1 and all(own == groups[0] for own in groups) and len(set(map(tuple, orders))) > 1


@at_both_widths
def test_figures_name_what_they_leave_out_and_keep_each_methods_colour(browser, show, size):
    legends = show("study", size).ask(
        """all('#curves svg').map((svg) => all('text', svg).filter((text) => /: area/.test(text.textContent)).map(
            (text) => [text.textContent.split(':')[0], all(':scope > g > g > path', svg).map((path) => [
                Math.abs(path.getBoundingClientRect().top - text.getBoundingClientRect().top - 7), path.style.stroke,
            ]).sort((a, b) => a[0] - b[0])[0][1]]))"""
    )
    first, second = map(dict, legends)
    assert [name for name in second if "mine" in name] == ["mine1", "mine0"] and next(iter(first)) == "mine0"
    assert all(first[name] == second[name] for name in ("mine0", "mine1"))
    assert len(set((first | second).values())) == len(first | second)
    ranked = set(browser.texts("#function-level > .table:first-of-type td:first-child"))
    for section in ("#curves", "#groups", "#overlap-and-vote"):
        drawn, caption = browser.texts(f"{section} svg")[0], browser.texts(f"{section} figcaption")[0]
        assert len(ranked) >= 9 and all((name in drawn) != (name in caption) for name in ranked)
    assert all(f"mine{number}" in drawn for number in range(6))


@at_both_widths
@pytest.mark.parametrize(("name", "section"), [("study", "#groups"), ("scans", "#paired-scan")])
def test_groups_are_named_and_the_smaller_wait_behind_a_button(browser, show, size, name, section):
    show(name, size).ask(UNFOLD)
    by_cwe, by_project = browser.ask(f"all('{section} .table').filter((it) => /^By (CWE|pro)/.test(it.innerText))")[:2]
    assert len(re.findall("CWE-", by_cwe.text)) == 10 and re.search(r"CWE-119\sImproper Restriction", by_cwe.text)
    by_cwe.find_element("css selector", ".more").send_keys("\n")
    assert len(re.findall("CWE-", by_cwe.text)) == len(set(pages.CWES)) and "Classic Buffer Overflow" in by_cwe.text
    names = browser.texts("td:first-child", by_project)
    assert names == ["project"] if name == "scans" else {"project1", "owner0/project0"} < set(names)
    assert name == "scans" or "CWE-787: Out-of-bounds Write" in browser.texts("#groups svg text")


@at_both_widths
@needs_program("flawfinder")
def test_a_wrong_verdict_shows_where_the_fix_and_the_analyser_point(browser, show, size):
    show("study", size).ask(UNFOLD)
    assert {"mine0", "length", "flawfinder"} < set(browser.texts("#wrong-verdicts h3"))
    code, fix = browser.ask("all('pre', all('#wrong-verdicts .case')[0])")
    assert browser.texts(".inserted", code) == ["[the fix inserts 1 line here]"]
    margins = "all(arguments[0], arguments[1]).map((it) => getComputedStyle(it, arguments[2]).content)"
    assert browser.ask(margins, "span", fix, "::before")[:3] == ['"100"', "none", '"101"']
    assert browser.texts(".flagged") == ["strcpy(s, from);"]
    assert browser.ask(margins, ".flagged", browser.find("main"), "::after") == ['">"']
    facts = "\n".join(browser.texts(".case dd"))
    assert "vulnerable, CWE-787 (Out-of-bounds Write)" in facts
    missed = re.findall(r"safe, score (\S+), under the threshold of (\S+)", facts)
    assert missed and all(float(score) < float(threshold) for score, threshold in missed)


@at_both_widths
def test_commands_have_their_runs_ids_and_can_be_copied(browser, built, show, size):
    allowed = {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    show("scans", size).driver.execute_cdp_cmd("Browser.grantPermissions", allowed)
    lines = browser.texts(".commands code")
    for run in (built("scans").results / "runs").iterdir():
        assert run.name.split("-")[-2] in lines[lines.index(f"# {run.name}") + 1].replace(":", "_")
    commands = [line for line in lines if line.startswith("vuleval ")]
    for selector, expected in (("#commands > .copy", "\n".join(commands)), (".commands .copy", commands[0])):
        browser.find(selector).send_keys("\n")
        assert browser.ask("navigator.clipboard.readText()") == expected


@pytest.mark.parametrize("size", [PHONE, (700, 800)])
def test_keyboard_focus_is_never_under_the_pinned_column(browser, show, size):
    *others, last = show("study", size).ask("all('th button', all('#function-level table')[0])")
    is_seen = """[2, document.activeElement.offsetWidth - 2].every((x) => {
        const box = document.activeElement.getBoundingClientRect();
        return document.activeElement.contains(document.elementFromPoint(box.left + x, box.bottom - 4));
    })"""
    last.send_keys("")
    assert browser.ask("arguments[0].closest('.scroll').scrollLeft", last) > 0
    for button in reversed(others):
        browser.driver.switch_to.active_element.send_keys("\ue008\t")
        assert browser.driver.switch_to.active_element == button and browser.ask(is_seen)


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
    browser.open(page, (703, 1000), media="print").ask(UNFOLD)
    assert browser.ask("document.documentElement.scrollWidth") <= 703


def test_the_same_text_reaches_no_file_or_terminal_as_more_than_text(made):
    files = {path: path.read_text() for path in [*made.results.glob("report.*"), *(made.results / "export").iterdir()]}
    terminal = "".join(result.out + result.err for result in made.printed)
    # A long name wraps there.
    assert all(word in terminal for word in f"=cmd() {SHOWN}".split())
    assert "\x1b" not in terminal + "".join(files.values())
    for suffix, kept, unwanted in (
        (".csv", f"'=cmd() {SHOWN}", r'(?m)(?:^|,)"?=cmd'),
        (".md", r"\</script\>\<img src=x onerror=window.trapped=1\> \| \\input", r"(?m)^(?!    ).*(?<!\\)<img"),
        (".tex", r"\textbar{} \textbackslash{}input\{x\}", r"\\input"),
        (".svg", "&lt;/script&gt;", "<img|</script"),
    ):
        text = "".join(text for path, text in files.items() if path.suffix == suffix)
        assert kept in text and not re.search(unwanted, text)
