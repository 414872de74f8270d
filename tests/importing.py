"""Small inputs for `import`, and what it makes of them."""

import csv
import json

from vuleval.store.tables import read_rows

BAD = "int get(int *a, int i)\n{\n    return a[i];\n}"
MENDED = "int get(int *a, int i)\n{\n    return i < 8 ? a[i] : 0;\n}"
OTHER = "void idle(void) { }"
COMMIT, PARENT = "ab" * 20, "cd" * 20


def code(number):
    return f"int f{number}(void) {{ return {number}; }}"


def numbered(count, start=0, **more):
    """Rows of distinct functions, every other one vulnerable. A callable in `more` is given the row's number."""
    return [
        {"code": code(n), "label": n % 2} | {key: value(n) if callable(value) else value for key, value in more.items()}
        for n in range(start, start + count)
    ]


def jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def as_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def rows_of(workspace, table, *columns):
    """Dicts, or the values of the named columns."""
    rows = read_rows(workspace.data / f"{table}.parquet")
    if len(columns) == 1:
        return [row[columns[0]] for row in rows]
    return [tuple(row[column] for column in columns) for row in rows] if columns else rows


def parts_of(workspace, split):
    """By code, which must be distinct."""
    codes = dict(rows_of(workspace, "functions", "function_id", "code"))
    return {codes[key]: part for key, part in rows_of(workspace, f"splits/{split}", "function_id", "part")}
