"""The folder that Hugging Face's `datasets.load_dataset` reads: a parquet file for each part, and a card."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from vuleval.core.errors import VulevalError
from vuleval.core.hashing import digest, file_digest
from vuleval.datasets.formats.exported import write_table
from vuleval.store.atomic import atomic_file
from vuleval.store.tables import Row

# Their name for each of our parts.
SPLIT_NAMES = {"train": "train", "valid": "validation", "test": "test"}
_CARD = "README.md"
_OURS = "Exported by vuleval"
_FEATURES = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["safe", "vulnerable"]}}}}


def _file_name(part: str) -> str:
    return f"{SPLIT_NAMES[part]}.parquet"


def own_files(folder: Path) -> list[Path]:
    """All that an export may write or remove there. Someone else's README is never among them."""
    card = folder / _CARD
    if card.is_file() and _OURS.encode() not in card.read_bytes():
        raise VulevalError(f"{card} exists, and is not the card of an earlier export. Name another folder.")
    return [*(folder / _file_name(part) for part in SPLIT_NAMES), card]


def front_matter(name: str, licence: str, files: Mapping[str, Path]) -> str:
    """The YAML at the head of a card. It names each part's file, so that no other file in the folder is loaded."""
    # The library's cache goes by the folder's name and by this text, and would otherwise serve an earlier export.
    content = digest([file_digest(path) for path in files.values()])[:16]
    lines = [
        f"pretty_name: {json.dumps(name, ensure_ascii=False)}",
        f"license: {licence}",
        "task_categories: [text-classification]",
        "tags: [code, vulnerability-detection, vuleval]",
        "configs:",
        "- config_name: default",
        f"  description: {_OURS}, content {content}",
        "  data_files:",
        *(f"  - {{split: {SPLIT_NAMES[part]}, path: {_file_name(part)}}}" for part in files),
    ]
    return "\n".join(["---", *lines, "---", "", ""])


def write_folder(
    folder: Path, schema: pa.Schema, parts: Mapping[str, Iterator[Row]], card: Callable[[Mapping[str, Path]], str]
) -> Collection[Path]:
    """No file takes its place until all are written. `card` is given each part's file, and the result lists them."""
    if "label" in schema.names:
        schema = schema.with_metadata({"huggingface": json.dumps(_FEATURES)})
    with ExitStack() as stack:
        files = {part: stack.enter_context(atomic_file(folder / _file_name(part))) for part in parts}
        for part, rows in parts.items():
            write_table(files[part], "parquet", schema, rows)
        stack.enter_context(atomic_file(folder / _CARD)).write_text(card(files), encoding="utf-8")
    return [*(folder / _file_name(part) for part in parts), folder / _CARD]
