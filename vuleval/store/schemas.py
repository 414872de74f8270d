"""The columns of a dataset's tables and of the scores. Each task declares those of its runs."""

import pyarrow as pa

FORMAT_VERSION = 1
VERSION_KEY = b"vuleval.format_version"

TEXT = pa.string()
TEXTS = pa.list_(pa.string())
INT = pa.int64()
INTS = pa.list_(pa.int64())
FLOAT = pa.float64()
FLAG = pa.bool_()
DATE = pa.timestamp("us", tz="UTC")


def table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(list(columns.items()), metadata={VERSION_KEY: str(FORMAT_VERSION).encode()})


CLAIMS = table(
    repo=TEXT, revision=TEXT, cves=TEXTS, cwes=TEXTS, mined=FLAG,
    commit=TEXT, parent=TEXT, date=DATE, reason=TEXT, detail=TEXT,
)  # fmt: skip
FIXES = table(fix_id=TEXT, repo=TEXT, commit=TEXT, parent=TEXT, date=DATE, cves=TEXTS, cwes=TEXTS)
FUNCTIONS = table(
    function_id=TEXT, fix_id=TEXT, path=TEXT, name=TEXT, language=TEXT, start_line=INT, end_line=INT,
    code=TEXT, text_hash=TEXT, label=INT, types=TEXTS, sole_change=FLAG, changed_lines=INTS, fixed_code=TEXT,
    start_byte=INT,
)  # fmt: skip
IMPORTED_FUNCTIONS = table(
    **{column.name: column.type for column in FUNCTIONS}, pair_id=TEXT, view=TEXT, scope=TEXT, root_cause=TEXT
)
# An imported function's own id, where it stood in the source, and whether the source lists its dependencies.
ORIGINS = table(function_id=TEXT, key=TEXT, place=TEXT, has_dependencies=FLAG)
# Compiled programs, and where each function that has one lies in it.
EXECUTABLES = table(sha256=TEXT, content=pa.binary())
ADDRESSES = table(function_id=TEXT, sha256=TEXT, first_address=INT, last_address=INT)
DEPENDENCIES = table(
    dependency_id=TEXT, function_id=TEXT, kind=TEXT, path=TEXT, name=TEXT, start_line=INT, code=TEXT,
    call_lines=INTS, related=FLAG,
)  # fmt: skip
# `caller_limit` is null unless the function has more callers than that, which were left out.
FOUND_DEPENDENCIES = DEPENDENCIES.append(pa.field("caller_limit", INT))
# While one of these is all null it is no part of its table's digest, so that what rests on older tables stays valid.
ADDED_COLUMNS = {"caller_limit"}
# Calls that name functions of the project, but not one in particular.
UNRESOLVED = table(function_id=TEXT, name=TEXT, call_lines=INTS, definitions=INT)
TIERS = table(function_id=TEXT, tier=TEXT, trust=FLOAT, reasons=TEXTS)
SPLIT = table(function_id=TEXT, part=TEXT)
SPLIT_FIXES = table(fix_id=TEXT, part=TEXT)
SKIPPED = table(stage=TEXT, item=TEXT, reason=TEXT, repo=TEXT, detail=TEXT)

SCORES = table(
    run=TEXT, task=TEXT, method=TEXT, checkpoint=TEXT, stand_in=FLAG, split=TEXT, protocol=TEXT,
    context=TEXT, retriever=TEXT, k=INT, seed=INT, group=TEXT, n=INT, positives=INT, metric=TEXT,
    value=FLOAT, low=FLOAT, high=FLOAT, reason=TEXT, sample=TEXT, notes=TEXTS, setting=TEXT, superseded=FLAG,
    name=TEXT,
)  # fmt: skip
