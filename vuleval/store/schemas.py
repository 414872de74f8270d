"""Every stored table's columns, declared once. docs/files.md describes them."""

import pyarrow as pa

FORMAT_VERSION = 1
VERSION_KEY = b"vuleval.format_version"

_TEXT = pa.string()
_TEXTS = pa.list_(pa.string())
_INT = pa.int64()
_INTS = pa.list_(pa.int64())
_FLOAT = pa.float64()
_FLAG = pa.bool_()
_DATE = pa.timestamp("us", tz="UTC")


def _table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(list(columns.items()), metadata={VERSION_KEY: str(FORMAT_VERSION).encode()})


CLAIMS = _table(
    repo=_TEXT, revision=_TEXT, cves=_TEXTS, cwes=_TEXTS, mined=_FLAG,
    commit=_TEXT, parent=_TEXT, date=_DATE, reason=_TEXT, detail=_TEXT,
)  # fmt: skip
FIXES = _table(fix_id=_TEXT, repo=_TEXT, commit=_TEXT, parent=_TEXT, date=_DATE, cves=_TEXTS, cwes=_TEXTS)
FUNCTIONS = _table(
    function_id=_TEXT, fix_id=_TEXT, path=_TEXT, name=_TEXT, language=_TEXT, start_line=_INT, end_line=_INT,
    code=_TEXT, text_hash=_TEXT, label=_INT, types=_TEXTS, sole_change=_FLAG, changed_lines=_INTS, fixed_code=_TEXT,
    start_byte=_INT,
)  # fmt: skip
IMPORTED_FUNCTIONS = _table(
    **{column.name: column.type for column in FUNCTIONS}, pair_id=_TEXT, view=_TEXT, scope=_TEXT, root_cause=_TEXT
)
# An imported function's own id, where it stood in the source, and whether the source lists its dependencies.
ORIGINS = _table(function_id=_TEXT, key=_TEXT, place=_TEXT, has_dependencies=_FLAG)
# Compiled programs, and where each function that has one lies in it.
EXECUTABLES = _table(sha256=_TEXT, content=pa.binary())
ADDRESSES = _table(function_id=_TEXT, sha256=_TEXT, first_address=_INT, last_address=_INT)
DEPENDENCIES = _table(
    dependency_id=_TEXT, function_id=_TEXT, kind=_TEXT, path=_TEXT, name=_TEXT, start_line=_INT, code=_TEXT,
    call_lines=_INTS, related=_FLAG,
)  # fmt: skip
# Calls that name functions of the project, but not one in particular.
UNRESOLVED = _table(function_id=_TEXT, name=_TEXT, call_lines=_INTS, definitions=_INT)
SPLIT = _table(function_id=_TEXT, part=_TEXT)
SKIPPED = _table(stage=_TEXT, item=_TEXT, reason=_TEXT, repo=_TEXT, detail=_TEXT)

PREDICTIONS = _table(
    function_id=_TEXT, variant=_TEXT, trial=_INT, status=_TEXT, predicted=_INT, score=_FLOAT, predicted_type=_TEXT,
    lines=_INTS, truncated=_FLAG, detail=_TEXT, unstable=_FLAG,
)  # fmt: skip
REPLIES = _table(
    function_id=_TEXT, variant=_TEXT, trial=_INT, text=_TEXT, reasoning=_TEXT, finish=_TEXT, prompt_tokens=_INT,
    output_tokens=_INT, cost=_FLOAT, other_model=_TEXT, ignored=_TEXTS,
)  # fmt: skip
FINDINGS = _table(function_id=_TEXT, rule=_TEXT, line=_INT, severity=_TEXT, cwes=_TEXTS, message=_TEXT)
LABELS = _table(
    function_id=_TEXT, part=_TEXT, label=_INT, fix_id=_TEXT, types=_TEXTS, sole_change=_FLAG, changed_lines=_INTS,
    line_count=_INT, repo=_TEXT, date=_DATE, pair_id=_TEXT, view=_TEXT, scope=_TEXT,
)  # fmt: skip
RANKINGS = _table(function_id=_TEXT, dependency_id=_TEXT, rank=_INT, score=_FLOAT)
QUERIES = _table(
    function_id=_TEXT, fix_id=_TEXT, status=_TEXT, candidates=_INT, related=_TEXTS, detail=_TEXT, related_ranks=_INTS
)
SCORES = _table(
    run=_TEXT, task=_TEXT, method=_TEXT, checkpoint=_TEXT, stand_in=_FLAG, split=_TEXT, protocol=_TEXT,
    context=_TEXT, retriever=_TEXT, k=_INT, seed=_INT, group=_TEXT, n=_INT, positives=_INT, metric=_TEXT,
    value=_FLOAT, low=_FLOAT, high=_FLOAT, reason=_TEXT, sample=_TEXT, notes=_TEXTS, setting=_TEXT,
)  # fmt: skip
