"""What the two back ends that run in this process share: the checkpoint, and the prompt as tokens."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.core.interfaces import Setup
from vuleval.methods.llm.backends.interface import Message, transcript
from vuleval.methods.llm.backends.settings import LlmSettings
from vuleval.methods.pretrained.checkpoints import Checkpoint, load_chat_tokenizer, locate

_WINDOW_NAMES = ("max_position_embeddings", "n_positions", "seq_length", "model_max_length")


class LocalModel:
    def __init__(self, settings: LlmSettings, setup: Setup) -> None:
        self._settings, self._setup = settings, setup

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        try:
            return locate(self._settings.model, self._settings.revision, self._setup.progress)
        except SetupError as error:
            raise SetupError(str(error).replace("--set checkpoint=", "--set model=")) from None

    @cached_property
    def _tokenizer(self) -> Any:
        return load_chat_tokenizer(self._checkpoint)

    def identity(self) -> Mapping[str, Any]:
        return {"backend": self._settings.backend, "dtype": self._settings.dtype, **self._checkpoint.identity}

    def window(self) -> int:
        """The card's, unless the checkpoint's is smaller. Scaled positions reach further than the checkpoint says."""
        config = self._checkpoint.config.get("text_config") or self._checkpoint.config
        stated = next(filter(None, map(config.get, _WINDOW_NAMES)), 0)
        if self._settings.window and (config.get("rope_scaling") or not stated):
            return self._settings.window
        return min(self._settings.window or stated, stated)

    def markers(self) -> Sequence[str]:
        added = self._tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and len(token.content) > 2]

    def count(self, messages: Sequence[Message]) -> int:
        return len(self._ids(messages))

    @property
    def _ignored(self) -> tuple[str, ...]:
        return ("chat format",) if self._settings.api == "chat" and not self._tokenizer.chat_template else ()

    def _ids(self, messages: Sequence[Message]) -> list[int]:
        if self._settings.api != "chat" or not self._tokenizer.chat_template:
            return self._tokenizer.encode(transcript(messages), verbose=False)
        from jinja2 import TemplateError

        try:
            text = self._templated(messages)
        except TemplateError:
            # Some templates have no system role.
            system, first, *rest = messages
            text = self._templated([Message("user", f"{system.content}\n\n{first.content}"), *rest])
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _templated(self, messages: Sequence[Message]) -> str:
        chat = [message.as_json() for message in messages]
        # Some templates write today's date into the prompt unless they are given one.
        return self._tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, date_string="1 Jan 2025"
        )
