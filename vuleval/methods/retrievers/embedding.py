"""Retrievers that compare pretrained encoders' vectors. torch is imported only once a text lacks one."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vuleval.core.hashing import digest, opaque_id
from vuleval.core.interfaces import Preparing, Retriever, Setup
from vuleval.core.records import Candidate, Sample
from vuleval.languages.c.comments import strip_comments
from vuleval.methods.cards.params import require
from vuleval.methods.pretrained import Checkpoint, Reader, load_encoder, locate
from vuleval.methods.training.recipe import pieces, require_device

# Raise it whenever a text's vector changes, as vectors outlive runs.
_VERSION = 1
_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 16384}
_MOST_IN_MEMORY = 20_000


def _stored_vector(path: Path) -> Any:
    """None if the file is absent, damaged or half written, which the archive's checksums show."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return stored["vector"]
    except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        return None


class Encoder:
    """Gives each text the mean of its tokens' last states, at length 1."""

    def __init__(self, checkpoint: Checkpoint, params: Mapping[str, Any]) -> None:
        import torch

        from vuleval.methods.training.model import find_device

        self._device = find_device(params["device"])
        self._reader = Reader(checkpoint, params["max_tokens"], params["mode"], params["markers"])
        # A stand-in gets a new, random embedding for each token that it lacks.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self._model = load_encoder(checkpoint, self._reader).eval().to(self._device)

    def _pooled(self, rows: Sequence[list[int]]) -> Any:
        import torch

        width, padding = max(1, *map(len, rows)), self._reader.tokenizer.pad_token_id
        ids = torch.tensor([row + [padding] * (width - len(row)) for row in rows], device=self._device)
        mask = (torch.arange(width) < torch.tensor(list(map(len, rows)))[:, None]).to(self._device)
        with torch.inference_mode():
            states = self._model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
            # The sum has the mean's direction, and is 0 for a text without tokens.
            return torch.nn.functional.normalize(states.masked_fill(~mask[..., None], 0).sum(1)).cpu().numpy()

    def embed(self, texts: Sequence[str]) -> Iterator[tuple[str, Any]]:
        rows = [tokens.ids for tokens in self._reader.read(texts)]
        lengths = list(map(len, rows))
        order = sorted(range(len(rows)), key=lambda at: -lengths[at])
        for batch in pieces(order, lengths, len(rows), _TOKENS_PER_BATCH[self._device.type]):
            yield from zip((texts[at] for at in batch), self._pooled([rows[at] for at in batch]), strict=True)


class Cosine(Retriever, Preparing):
    def __init__(self, setup: Setup) -> None:
        self._setup, self._params = setup, setup.params
        require_device(self._params)
        require(self._params, "max_tokens", self._params["max_tokens"] >= 8, "8 or more")
        self._vectors: dict[str, Any] = {}

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return locate(self._params["checkpoint"], self._params["revision"], self._setup.progress)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._checkpoint, self._params)

    @cached_property
    def _model_key(self) -> str:
        layout = [self._params[key] for key in ("max_tokens", "mode", "markers")]
        return digest([_VERSION, dict(self._checkpoint.identity), layout])[:24]

    def fingerprint(self) -> Mapping[str, Any]:
        return self._checkpoint.identity

    def _file(self, text: str) -> Path | None:
        folder, key = self._setup.cache_dir, opaque_id(text)
        return folder and folder / "embeddings" / self._model_key / key[:2] / f"{key[2:]}.npz"

    def _texts(self, target: Sample, candidates: Sequence[Candidate]) -> list[str]:
        codes = (candidate.code for candidate in candidates)
        return [strip_comments(target.code), *(codes if self._params["comments"] else map(strip_comments, codes))]

    def _fetch(self, texts: Iterable[str]) -> None:
        missing = []
        for text in dict.fromkeys(texts):
            if text not in self._vectors:
                if (file := self._file(text)) and (stored := _stored_vector(file)) is not None:
                    self._vectors[text] = stored
                else:
                    missing.append(text)
        for text, vector in self._encoder.embed(missing) if missing else ():
            self._vectors[text] = vector
            if (file := self._file(text)) and np.isfinite(vector).all():
                file.parent.mkdir(parents=True, exist_ok=True)
                np.savez_compressed(file, vector=vector)

    def prepare(self, queries: Sequence[tuple[Sample, Sequence[Candidate]]]) -> None:
        if self._setup.cache_dir and len(self._vectors) > _MOST_IN_MEMORY:
            self._vectors.clear()
        self._fetch(text for target, candidates in queries for text in self._texts(target, candidates))

    def score(self, target: Sample, candidates: Sequence[Candidate]) -> Sequence[float]:
        query, *others = texts = self._texts(target, candidates)
        self._fetch(texts)
        return [float(self._vectors[query] @ self._vectors[other]) for other in others]
