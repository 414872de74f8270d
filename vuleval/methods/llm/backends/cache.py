"""Keeps every reply, so that none is paid for twice."""

import json
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from vuleval.core.records import Reply
from vuleval.methods.llm.backends.interface import Completion, ModelRequest, ReplyToken


class ReplyCache:
    """Replies by the key of their request, shared by all runs of a workspace.

    One file per reply, renamed into place: safe under a kill, across processes and on a network disk.
    """

    def __init__(self, cache_dir: Path | None) -> None:
        self._folder = cache_dir / "replies" if cache_dir else None

    def _path(self, request: ModelRequest) -> Path | None:
        return self._folder / request.key[:2] / f"{request.key[2:]}.json" if self._folder else None

    def get(self, request: ModelRequest) -> Completion | None:
        """A damaged file is a miss."""
        if path := self._path(request):
            with suppress(FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
                stored = json.loads(path.read_bytes())
                tokens = tuple(ReplyToken(*token) for token in stored["tokens"])
                return Completion(Reply.from_json(stored["reply"]), tokens, stored.get("message", {}))
        return None

    def put(self, request: ModelRequest, completion: Completion) -> None:
        if (path := self._path(request)) is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        stored = {"reply": asdict(completion.reply), "tokens": completion.tokens}
        partial.write_bytes(json.dumps(stored | ({"message": completion.message} if request.fields else {})).encode())
        partial.replace(path)
