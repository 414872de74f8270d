import pytest

from tests.support import needs_program
from vuleval.core.errors import SetupError
from vuleval.languages.c.engines.cflow import CRASHED, TIMED_OUT, CflowEngine
from vuleval.languages.c.engines.registry import open_engine

CODE = b"""#define HIDDEN() other()
static int
_first(int x)
{ return second(x) +
  second(2) + HIDDEN(); }
#line 900 "made.y"
int second(int y) { return _first(y); }
#ifdef A
int twice(void) { return second(1); }
#else
int twice(void) { return _first(1); }
#endif
int left(void) { return twice(); } int right(void) { return second(1); }
"""


def calls(summary):
    return [
        (each.name, [(call.name, each.start_line + call.first) for call in each.calls]) for each in summary.definitions
    ]


@needs_program("cflow")
def test_calls_are_cflows_and_spans_are_shared():
    found = open_engine("cflow").summarise(CODE, "c")
    assert calls(found) == [
        ("_first", [("second", 4), ("HIDDEN", 5), ("second", 5)]),
        ("second", [("_first", 7)]),
        ("twice", [("second", 9)]),
        ("twice", [("_first", 11)]),
        ("left", [("twice", 13)]),
        ("right", [("second", 13)]),
    ]
    ours = open_engine("builtin").summarise(CODE, "c")
    assert [each[:6] for each in found.definitions] == [each[:6] for each in ours.definitions]
    assert (found.macros, found.unparsed, found.definitions[0].body.mentions) == ((), (), ())


@needs_program("cflow")
def test_a_function_that_cflow_loses_is_left_out_and_counted():
    code = b"int clamp(int n) {\n#if A\nif (n) {\n#else\nif (!n) {\n#endif\n}\n}\nint next(void) { return clamp(3); }\n"
    found = open_engine("cflow").summarise(code, "c")
    assert ([each.name for each in found.definitions], found.unparsed) == (["clamp"], ((9, 9),))


@needs_program("cflow")
def test_the_users_cflow_settings_are_ignored(tmp_path, monkeypatch):
    (tmp_path / ".cflowrc").write_text("--no-such-option\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CFLOW_OPTIONS", "--no-such-option")
    engine = open_engine("cflow")
    assert len(engine.summarise(CODE, "c").definitions) == 6
    assert engine.fingerprint().startswith("cflow (GNU cflow) ")


@pytest.mark.parametrize(("script", "failure"), [("kill -SEGV $$", CRASHED), ("exec /bin/sleep 30", TIMED_OUT)])
def test_a_crash_or_a_time_out_is_a_failure(tmp_path, monkeypatch, script, failure):
    program = tmp_path / "cflow"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = CflowEngine(timeout_s=0.5 if failure == TIMED_OUT else 60).summarise(CODE, "c")
    assert (found.failure, found.definitions) == (failure, ())


def test_a_missing_program_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="apt-get install cflow"):
        open_engine("cflow").fingerprint()
