"""Replies by the key of their request, shared by all runs of a workspace."""

import json
import random
from dataclasses import fields
from pathlib import Path

from vuleval.core.records import Reply
from vuleval.methods.llm.backends.interface import Completion, ModelRequest, ReplyToken


class ReplyCache:
    """One file per reply, renamed into place: safe under a kill, across processes and on a network disk."""

    def __init__(self, cache_dir: Path | None) -> None:
        self._folder = cache_dir / "replies" if cache_dir else None
        self._made: set[str] = set()

    def _path(self, request: ModelRequest) -> Path | None:
        return self._folder / request.key[:2] / f"{request.key[2:]}.json" if self._folder else None

    def get(self, request: ModelRequest) -> Completion | None:
        """A damaged file is a miss."""
        if (path := self._path(request)) is None:
            return None
        try:
            stored = json.loads(path.read_bytes())
            reply = Reply(**stored["reply"] | {"ignored": tuple(stored["reply"]["ignored"])})
            return Completion(reply, tuple(ReplyToken(*token) for token in stored["tokens"]))
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return None

    def put(self, request: ModelRequest, completion: Completion) -> None:
        if (path := self._path(request)) is None:
            return
        reply = {field.name: getattr(completion.reply, field.name) for field in fields(Reply)}
        data = json.dumps({"reply": reply, "tokens": completion.tokens}).encode()
        if (shard := request.key[:2]) not in self._made:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._made.add(shard)
        partial = path.with_suffix(f".{random.getrandbits(64):x}")
        # Unbuffered, as each further system call makes all the threads queue again.
        with partial.open("wb", buffering=0) as file:
            while data:
                data = data[file.write(data) :]
        partial.replace(path)
