from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.core.errors import VulevalError
from vuleval.core.records import Failure, FailureKind, Finding, Verdict
from vuleval.store import schemas
from vuleval.store.artifacts import Key, create_artifact, open_artifact
from vuleval.store.tables import read_rows, table_writer
from vuleval.tasks.base.journals import journal_writer, read_journal
from vuleval.tasks.detection.rows import PREDICTIONS

KEY = Key("slice", 3, {"fixes": "abc"}, {"seed": 7, "rate": 0.5}, {"tool": "1.0"})
ROWS = [{"function_id": "a", "part": "test"}]


def write_rows(path, schema, rows):
    with table_writer(path, schema) as writer:
        writer.add_rows(rows)
    return writer.digest


def test_the_key_format_is_pinned():
    assert KEY.digest == "54f3c18a99b89ac5e8bfdc7a3552f29c437581a312d64243954c8d7910526bf3"


@pytest.mark.parametrize(
    "change", [{"stage": "deps"}, {"version": 4}, {"inputs": {}}, {"params": {"seed": 8}}, {"fingerprints": {}}]
)
def test_each_field_changes_the_key(change):
    assert replace(KEY, **change).digest != KEY.digest


@pytest.mark.parametrize("value", [object(), float("nan"), {1}])
def test_a_key_refuses_what_json_cannot_hold(value):
    with pytest.raises((TypeError, ValueError)):
        _ = replace(KEY, params={"x": value}).digest


row = st.fixed_dictionaries(
    {
        "function_id": st.none() | st.text("ab", max_size=2),
        "score": st.none() | st.sampled_from([0.0, 0.5]),
        "lines": st.none() | st.lists(st.integers(0, 1), max_size=2),
        "truncated": st.none() | st.booleans(),
    }
)


@given(st.lists(row, max_size=4), st.lists(row, max_size=4), st.integers(1, 3))
def test_a_digest_follows_the_rows_and_not_their_batches(tmp_path_factory, rows, others, size):
    path = tmp_path_factory.getbasetemp() / "digest.parquet"
    whole = pa.RecordBatch.from_pylist(rows, PREDICTIONS)
    with table_writer(path, PREDICTIONS) as writer:
        for start in range(0, len(rows), size):
            writer.add_batch(whole.slice(start, size))
    assert writer.digest == write_rows(path, PREDICTIONS, rows)
    assert (writer.digest == write_rows(path, PREDICTIONS, others)) == (rows == others)


def test_an_interrupted_build_leaves_nothing(tmp_path):
    def build(output):
        output.write("split", schemas.SPLIT, ROWS)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_artifact(tmp_path / "made", KEY, build)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("file", ["split.parquet", "manifest.json"])
def test_a_damaged_artifact_is_a_miss(tmp_path, file):
    create_artifact(tmp_path / "made", KEY, lambda output: output.write("split", schemas.SPLIT, ROWS) or {})
    assert read_rows(open_artifact(tmp_path / "made").path("split")) == ROWS
    path = tmp_path / "made" / file
    path.write_bytes(path.read_bytes()[:-9])
    assert open_artifact(tmp_path / "made") is None


def test_a_table_from_a_newer_version_is_refused(tmp_path):
    pq.write_table(pa.table({"a": [1]}).replace_schema_metadata({schemas.VERSION_KEY: b"2"}), tmp_path / "t.parquet")
    with pytest.raises(VulevalError, match=r"format version 2.*Upgrade"):
        read_rows(tmp_path / "t.parquet")


def test_a_journal_survives_a_torn_line(tmp_path):
    verdict = Verdict("a", True, 0.5, lines=(2,), findings=(Finding("gets", 2, "5", ("CWE-120",), "é\n"),))
    failure = Failure("b", FailureKind.TIMEOUT, "slow")
    with journal_writer(tmp_path / "j") as save:
        save(verdict)
    with (tmp_path / "j").open("a") as file:
        file.write('{"id": "c", "predi')
    with journal_writer(tmp_path / "j") as save:
        save(failure)
    assert read_journal(tmp_path / "j") == {"a": verdict, "b": failure}
