"""Any OpenAI-compatible server, through the `openai` client."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.spending import dollars
from vuleval.methods.llm.backends.access import EndpointAccess
from vuleval.methods.llm.backends.dialect import Dialect
from vuleval.methods.llm.backends.interface import Keep, LlmSettings, Message, ModelRequest, Results, estimated_tokens
from vuleval.methods.llm.backends.session import Session
from vuleval.system.process import in_threads

__all__ = ["Endpoint", "EndpointAccess", "Session"]


class Endpoint:
    def __init__(self, settings: LlmSettings, setup: Setup) -> None:
        self._settings, self._setup, self._access = settings, setup, EndpointAccess(settings)
        self.dialect = Dialect(settings, frozenset(("grammar", "structured_outputs") if self._access.is_openai else ()))
        if setup.budget.limit is not None and settings.reply_limit is None:
            raise UsageError("--max-cost needs a limit on the length of a reply. Take max_tokens out of extra.")
        # With one price alone, the other tokens would be spent past the limit.
        if setup.budget.limit is not None and not (settings.input_price and settings.output_price):
            raise UsageError(
                "--max-cost needs prices, both above 0: --set input_price=N --set output_price=N, "
                "in dollars per million tokens."
            )

    def identity(self) -> Mapping[str, Any]:
        return {"base_url": self._access.base_url, "model": self._settings.model, "revision": self._settings.revision}

    def window(self) -> int:
        return self._settings.window

    def count(self, messages: Sequence[Message]) -> int:
        return sum(estimated_tokens(message.content) for message in messages)

    def markers(self) -> Sequence[str]:
        return ()

    @contextmanager
    def session(self, keep: Keep | None = None, asks: bool = True) -> Iterator[Session]:
        """For any number of threads to share. Unless it `asks`, it gives only stored replies and needs no key."""
        if asks:
            self._access.require_key()
        budget, before = self._setup.budget, self._setup.budget.spent
        session = Session(self.dialect, self._access, self._setup, keep)
        if not asks:
            session.stop.set()
        try:
            yield session
        finally:
            session.client.close()
            if budget.spent > before:
                self._setup.progress.note(f"{self._settings.model}: new requests cost {dollars(budget.spent - before)}")

    def complete(self, requests: Sequence[ModelRequest], keep: Keep) -> Results:
        with self.session(keep) as session:

            def answered(request: ModelRequest, _: threading.Event) -> Results:
                if (result := session.ask(request)) is not None:
                    yield request, result

            yield from in_threads(answered, requests, self._settings.concurrency, session.stop)
