import json
import os
from pathlib import Path

import pytest

from tests import own
from tests.own import Files, scans_of, write
from tests.samples import build
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.interfaces import Setup
from vuleval.core.scans import Alarm, Scan, Scanner
from vuleval.core.spending import Budget
from vuleval.methods.own.alarms import read_alarms
from vuleval.methods.own.cards import object_card
from vuleval.methods.registry import find_card
from vuleval.system.work_folder import FILE_TIME, WorkFolder

folder = own.folder
pytestmark = pytest.mark.usefixtures("folder")
TREE = {"a.c": "one\ntwo\n", "src/b c.c": "three\n"}


def read(text, root="/t/tree"):
    return read_alarms(text if isinstance(text, bytes) else text.encode(), TREE, root, "x", Files(TREE).read)


def result(uri="a.c", line=1, **fields):
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line} if line else {"byteOffset": 5}}
    return {"message": {"text": "m"}, "locations": [{"physicalLocation": place}], **fields}


def log(*runs):
    return json.dumps({"runs": runs, "version": "2.1.0"}, indent=1)


def scanned(body, trees=(TREE,), command="cmd:./scan {tree}", files=(), params=None, **setup):
    write("scan", f"#!/bin/sh\n{body}\n", executable=True)
    return scans_of(build(command, params, scans_trees=True, **setup), trees, files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_and_an_array_say_the_same(encoding):
    first = {"path": "a.c", "line": 2, "score": 0.5, "cwe": 787, "message": "é", "rule": "r", "level": "ERROR"}
    items = [first | {"trace": [{"path": "./a.c", "line": 1}, ["a.c", 2], "a.c:3", 7]}]
    items += [{"usage": {"prompt_tokens": 1, "dollars": 0.25}}, {"path": "a.c", "line": "1", "level": "note"}] * 2
    trace = (("a.c", 1), ("a.c", 2), ("a.c", 3))
    expected = [Alarm("a.c", 2, 0.5, "CWE-787", "é", "r", "error", trace), *[Alarm("a.c", 1, 1 / 3, level="note")] * 2]
    for text in ("\r\n\r\n".join(map(json.dumps, items)), json.dumps(items, indent=2, ensure_ascii=False)):
        found = read(text.encode(encoding))
        assert found.alarms == expected
        assert (found.reply.prompt_tokens, found.reply.output_tokens, found.reply.cost) == (2, None, 0.5)


@pytest.mark.parametrize("text", ["", " \n", "[]", log({"results": []})])
def test_no_finding(text):
    assert (read(text).alarms, read(text).reply) == ([], None)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("all clear", "unreadable"),
        ("[info] starting", "unreadable"),
        ("{}", "unreadable"),
        ("null", "unreadable"),
        ('{"vulnerable": false}', "unreadable"),
        ('{"results": [{"path": "a.c", "line": 1}], "usage": {"dollars": 1}}', "unreadable"),
        ('{"path": "a.c", "line": 1}\n{"path": "a.c", "li', "unreadable"),
        ('[{"path": "a.c", "line": 1}', "unreadable"),
        ('[]\n[{"path": "a.c", "line": 1}]', "unreadable"),
        ('{"path": "a.c", "line": 1, "score": NaN}', "unreadable"),
        ('{"path": "a.c", "line": 1, "level": "dire"}', "unreadable"),
        ('{"usage": {"dollars": -1}}', "unreadable"),
        ('{"error": "no model"}', "crash"),
        (log({"results": [result()]})[:-30], "unreadable"),
        (log({"results": []}) * 2, "unreadable"),
        (log({"results": [7]}), "unreadable"),
        ('{"runs": 3}', "unreadable"),
        (log(), "crash"),
        (log({}), "crash"),
        (log({"results": [], "invocations": [{"executionSuccessful": False}]}), "crash"),
    ],
)
def test_what_is_no_answer_fails(text, kind):
    assert read(text).kind == kind


@pytest.mark.parametrize(
    ("root", "given", "path"),
    [
        ("/t/tree", "./src/../a.c", "a.c"),
        ("/t/tree", "/t/tree/a.c", "a.c"),
        ("/t/tree", "file:///t/tree/src/b%20c.c", "src/b c.c"),
        ("/t/tree", "/t/tree2/a.c", "/t/tree2/a.c"),
        ("/t/tree", "/other/tree/a.c", "/other/tree/a.c"),
        ("/t/tree", "../a.c", "../a.c"),
        ("f00", "/home/me/out/f00/a.c", "a.c"),
        ("f00", "f00/a.c", "a.c"),
        ("f00", "./a.c", "a.c"),
        ("f00", "C:\\out\\f00\\src\\b c.c", "src/b c.c"),
        ("f00", "/out/bar/a.c", "/out/bar/a.c"),
        ("f00", "/out/f00/../a.c", "/out/f00/../a.c"),
    ],
)
def test_paths(root, given, path):
    for text in (json.dumps({"path": given, "line": 1}), log({"results": [result(given)]})):
        assert [alarm.path for alarm in read(text, root).alarms] == [path]


@pytest.mark.parametrize("line", [0, -1, 1.5, True, None, "top", 10**30, [1]])
def test_a_finding_with_no_valid_line_is_kept(line):
    assert read(json.dumps({"path": "a.c", "line": line})).alarms == [Alarm("a.c", None)]


def test_flawfinder_ranks_from_0_to_1():
    results = [result(rank=0.2), result(rank=1.0)]
    runs = ({"results": results, "tool": {"driver": {"name": name}}} for name in ("Flawfinder", "other"))
    assert [each.score for each in read(log(*runs)).alarms] == [0.2, 1.0, 0.002, 0.01]


def test_sarif_with_several_runs():
    rules = [{"id": "r", "properties": {"security-severity": "7.5", "tags": ["external/cwe/cwe-125"]}}]
    first = {"results": [result(ruleId="r", rank=20.5), result(ruleId="r")], "tool": {"driver": {"rules": rules}}}
    notices = [{"toolExecutionNotifications": [result("/t/tree/a.c", level="error")]}]
    second = {"results": [result(line=None, ruleId="r", level="error")], "invocations": notices}
    found = read(log(first, {"results": []}, second | {"properties": {"usage": {"dollars": 0.03}}}))
    assert [(each.line, each.score, each.cwe) for each in found.alarms] == [
        (1, 0.205, "CWE-125"),
        (1, 0.75, "CWE-125"),
        (2, 1.0, None),
    ]
    assert (found.reply.cost, found.failed_files) == (0.03, ("a.c",))
    assert read(log({"results": [result()]}).encode().replace(b'"m"', b'"\xe9"')).alarms[0].message == "\ufffd"


def contents(top):
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if not path.is_dir()}


def test_a_tree_is_changed_in_place_and_no_time_tells_where():
    work, names = WorkFolder(writable=False), [f"d{n % 7}/{n}.c" for n in range(300)]
    work.show(Files(dict.fromkeys(names, "a long text")))
    inodes = [(work.path / name).stat().st_ino for name in names]
    work.show(Files(tree := dict.fromkeys(names, "a long text") | {names[8]: "short"}))
    assert contents(work.path) == tree
    assert [(work.path / name).stat().st_ino for name in names] == inodes
    found = [path.stat() for path in sorted(work.path.rglob("*"), key=str)]
    assert {each.st_mtime for each in found} == {FILE_TIME}
    assert [each.st_ctime_ns for each in found] == sorted(each.st_ctime_ns for each in found)
    for tree in ({"d0": "now a file", "x/y/z": ""}, {"d0/a": "a folder again", "x": "1"}, {}):
        work.show(Files(tree))
        assert contents(work.path) == tree
    assert work.show(Files({"a": "1", "lacking": None, "n" * 300: "2"})) == ["lacking", "n" * 300]
    work.close()
    assert not work.path.parent.exists()


@pytest.mark.parametrize(
    "mischief",
    [
        "printf ONE 1<> a.c; touch -r src a.c",
        "mkdir -p new/deep; touch src/note ../note $HOME/note $TMPDIR/note; chmod 0 new/deep",
        "chmod 0 a.c src",
        'rm -r src a.c; ln -s "$KEPT" src; ln -s "$KEPT/b c.c" a.c',
        'cd ..; rm -r tree; ln -s "$KEPT" tree',
        'rm -r "$(dirname "$1")"',
        "rm a.c; mkfifo a.c",
    ],
)
def test_no_call_alters_what_the_next_sees(mischief, folder, monkeypatch):
    write("kept/b c.c", "kept")
    monkeypatch.setenv("KEPT", str(folder / "kept"))
    look = 'find .. "$HOME" "$TMPDIR" -mindepth 1 -printf "%P %M %T@\\n" | sort; cat a.c src/*'
    body = f'printf \'{{"path": "a.c", "message": "%s"}}\' "$( ({look}) | cksum)"; {mischief}'
    found = scanned(body, [TREE] * 3, params={"env": ["KEPT"]})
    assert len({each.alarms[0].message for each in found}) == 1
    assert contents(folder / "kept") == {"b c.c": "kept"}


def test_each_worker_keeps_one_folder_and_every_tree_gets_its_own_answer():
    trees = [TREE | {"n": str(number + 1)} for number in range(13)]
    found = scanned("""printf '{"path": "%s/a.c", "line": %s, "rule": "%s"}' $1 $(cat n) $1""", trees, jobs=3)
    assert [each.alarms[0][:2] for each in found] == [("a.c", number + 1) for number in range(13)]
    folders = {each.alarms[0].rule for each in found}
    assert len(folders) <= 3 and not any(map(os.path.exists, folders))


def test_hinted_files_are_arguments():
    body = """for file; do printf '{"path": "%s", "line": 1, "message": "%s"}\\n' "$file" "$file"; done"""
    (found,) = scanned(body, [TREE | {"-x.c": ""}], "cmd:./scan {files}", ["-x.c", "src/b c.c"])
    assert [(each.path, each.message) for each in found.alarms] == [("-x.c", "./-x.c"), ("src/b c.c", "src/b c.c")]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("{tree} {files}", "--scope files"),
        ("{tree} --only={files}", "a word of its own"),
        ("{tree} {name}", "{name} has no value"),
        ("{files} {file}", "{file} has no value"),
    ],
)
def test_commands_that_cannot_scan(command, message):
    with pytest.raises(UsageError, match=message):
        scanned("", command=f"cmd:./scan {command}")


def test_ends_costs_and_secrets(monkeypatch):
    assert scanned("")[0].alarms == []
    assert scanned("exit 1", params={"ok_exits": [1]})[0].kind == "crash"
    assert scanned("sleep 30", params={"timeout_s": 0.1})[0].kind == "timeout"
    assert scanned("yes", params={"max_output_mb": 1})[0].kind == "cut_off"
    paid = """echo '{"usage": {"dollars": 2}}'"""
    (crashed,) = scanned(f"{paid}; exit 3")
    assert (crashed.kind, crashed.reply.cost) == ("crash", 2)
    with pytest.raises(VulevalError, match="--max-cost"):
        scanned(paid, [TREE] * 3, budget=(budget := Budget(5)))
    assert budget.spent == 4
    monkeypatch.setenv("MY_KEY", "very-secret")
    (found,) = scanned("""printf '{"path": "a.c", "message": "%s"}' $MY_KEY""", params={"env": ["MY_KEY"]})
    assert found.alarms[0].message == "$MY_KEY"


def test_a_whole_tree_has_more_time_unless_the_card_says_otherwise():
    write("own.toml", 'name = "own"\nentry = "cmd:true {tree}"\n[params]\ntimeout_s = 60')
    cards = [find_card("detector", name) for name in ("cmd:true {tree}", "cmd:true {file}", "own.toml")]
    assert [card.for_scans().params["timeout_s"] for card in cards] == [3600, 60, 60]
    assert cards[0].params["timeout_s"] == 60
    assert not isinstance(build("cmd:true {file}", scans_trees=True), Scanner)


def test_python_scanners():
    write(
        "mine.py",
        """import os
def grep(tree, files):
    os.chdir(tree)
    print("looking")
    for name in files:
        yield {"path": tree / name, "line": len((tree / name).read_text())}
        (tree / name).write_text("spoilt")
class Whole:
    def scan(self, folder):
        return [{"path": "a.c", "line": 1 // len(list(folder.glob("*.c")))}, {"usage": {"output_tokens": 4}}]
def forgets(tree):
    pass
""",
    )
    here, grep = Path.cwd(), build("py:mine:grep", scans_trees=True)
    assert [each.alarms for each in scans_of(grep, [TREE] * 2, ["a.c"])] == [[Alarm("a.c", 8)]] * 2
    assert (Path.cwd(), grep.notes()) == (here, ["not isolated"])
    good, bad = scans_of(build("py:mine:Whole", scans_trees=True), [TREE, {"x": ""}])
    assert (good.alarms, good.reply.output_tokens) == ([Alarm("a.c", 1)], 4)
    assert bad.kind == "crash" and "ZeroDivisionError at mine.py, line 10" in bad.detail
    assert scans_of(build("py:mine:forgets", scans_trees=True), [TREE])[0].kind == "unreadable"
    for name in ("grep", "Whole"):
        with pytest.raises(UsageError, match="needs --task scan"):
            build(f"py:mine:{name}")


def test_an_object_from_python_is_a_scanner_only_if_it_takes_a_tree():
    class Helped:
        def predict(self, samples): ...
        def scan(self, code): ...

    def adapter(target):
        card = object_card(target, "detector", "mine")
        return card.build(Setup(card.resolve(), scans_trees=True))

    (found,) = adapter(lambda tree: [{"path": "a.c", "line": 2}]).scan([Scan("x", Files(TREE))])
    assert found.alarms == [Alarm("a.c", 2)]
    assert not any(isinstance(adapter(target), Scanner) for target in (Helped, lambda code: True))


def test_the_files_of_a_tree_are_no_part_of_a_python_scanners_key(folder):
    write("mine.py", "def read(tree):\n    (tree / 'setup.py').read_text()\n    return []")
    first = build("py:mine:read", scans_trees=True, reads_dir=folder / "reads")
    assert scans_of(first, [{"setup.py": ""}])[0].alarms == []
    assert build("py:mine:read", scans_trees=True, reads_dir=folder / "reads").fingerprint() == first.fingerprint()
