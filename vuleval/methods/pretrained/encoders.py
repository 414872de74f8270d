"""Pretrained encoders in BERT's or RoBERTa's layout, and how text is laid out for them. Only loading imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vuleval.core.errors import SetupError
from vuleval.methods.pretrained.checkpoints import Checkpoint, load_model, load_tokenizer

UNIXCODER_MODE = "<encoder-only>"
# These number their positions from just after the padding id, which costs two of them.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "mpnet")


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: list[int]
    truncated: bool
    # Each token's start and end in the text, in characters. A marker has (0, 0).
    spans: list[tuple[int, int]]


def window(checkpoint: Checkpoint, wanted: int) -> int:
    """`wanted` tokens, or as many as the model has positions for."""
    config = checkpoint.config
    positions = config.get("max_position_embeddings")
    return min(wanted, positions - 2 * (config.get("model_type") in _OFFSET_POSITIONS)) if positions else wanted


class Reader:
    """Turns texts into token ids between the model's markers, keeping the start of one that is too long.

    With a `mode`, the layout is UniXcoder's: start, mode, separator, code, separator.
    """

    def __init__(self, checkpoint: Checkpoint, max_tokens: int, mode: str = "", markers: bool = True) -> None:
        self.tokenizer = load_tokenizer(checkpoint)
        self.max_tokens = window(checkpoint, max_tokens)
        probe = self.tokenizer("a", add_special_tokens=markers, return_special_tokens_mask=True)
        ids, is_marker = probe["input_ids"], probe["special_tokens_mask"]
        self.before, self.after = ids[: is_marker.index(0)], ids[len(ids) - is_marker[::-1].index(0) :]
        if mode:
            # A stand-in lacks the marker, and would read it as the unknown token.
            if mode not in self.tokenizer.get_vocab():
                self.tokenizer.add_tokens([mode], special_tokens=True)
            self.before += [self.tokenizer.convert_tokens_to_ids(mode), *self.after]

    @property
    def room(self) -> int:
        return self.max_tokens - len(self.before) - len(self.after)

    def read(self, texts: Sequence[str]) -> list[Tokens]:
        if not texts:
            return []
        found = self.tokenizer(
            [text.encode(errors="replace").decode() for text in texts],
            add_special_tokens=False,
            truncation=True,
            # One token too many tells a text that was cut from one that just fits.
            max_length=self.room + 1,
            return_offsets_mapping=True,
        )
        return list(map(self.framed, found["input_ids"], found["offset_mapping"]))

    def framed(self, ids: list[int], spans: Sequence[tuple[int, int]] = ()) -> Tokens:
        places = [*[(0, 0)] * len(self.before), *spans[: self.room], *[(0, 0)] * len(self.after)] if spans else []
        return Tokens(self.before + ids[: self.room] + self.after, len(ids) > self.room, places)


def load_encoder(checkpoint: Checkpoint, reader: Reader) -> Any:
    """The bare encoder. Call it with `input_ids` and a 2-D `attention_mask`."""
    if checkpoint.config.get("is_encoder_decoder"):
        raise SetupError(f"'{checkpoint.name}' is an encoder-decoder: --set checkpoint= a BERT or RoBERTa model.")
    # UniXcoder is set up as a decoder, which with a 2-D mask silently hides each token's successors from it.
    encoder = load_model(checkpoint, "AutoModel", len(reader.tokenizer), unused="pooler.", is_decoder=False)
    encoder.pooler = None
    return encoder
