"""Finds, identifies and loads pretrained models, and lays out text for encoders. Only loading imports transformers."""

import json
import logging
import os
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

from vuleval.core.dry_runs import about_to
from vuleval.core.errors import SetupError
from vuleval.core.hashing import file_digest, opaque_id
from vuleval.core.progress import Progress
from vuleval.core.resources import user_cache_dir

_REMEDY = "Pass --set checkpoint=FOLDER for a copy on disk, or --set checkpoint=OWNER/NAME for another model."
# Best first. Only one format is fetched, identified and loaded.
_WEIGHTS = (("model.safetensors", "model*-of-*.safetensors"), ("pytorch_model.bin", "pytorch_model*-of-*.bin"))
_VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "*.model")
_SETTINGS = ("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt")
_SMALL_FILES = (*_VOCABULARIES, *_SETTINGS, "*.index.json", "chat_template.jinja", "generation_config.json")
# vLLM wants these of a model that also reads images. They change no reply to text, and so are no part of an identity.
_PROCESSOR_FILES = ("*processor_config.json", "chat_template.json")
UNIXCODER_MODE = "<encoder-only>"
# These number their positions from just after the padding id, which costs two of them.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "mpnet")


@dataclass(frozen=True)
class Checkpoint:
    """`identity` changes whenever the weights or the tokenizer do, and holds no path."""

    name: str
    folder: Path
    identity: Mapping[str, Any]

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / "config.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            raise SetupError(f"cannot read config.json of checkpoint '{self.name}': get it again.") from None


def locate(name: str, revision: str, progress: Progress) -> Checkpoint:
    """A folder, or a model of the Hugging Face hub. The network is used only if the model is not in its cache."""
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    on_disk = bool(name) and folder.is_dir()
    if not on_disk:
        if not name or name.startswith(("/", ".", "~")) or name.count("/") > 1:
            raise SetupError(f"checkpoint '{name}' is not a folder. {_REMEDY}")
        with _explained(f"cannot get checkpoint '{name}' from the Hugging Face hub"):
            folder = _from_hub(name, revision, progress)
    if lack := _lack(folder):
        raise SetupError(f"checkpoint '{name}' lacks {lack}. {_REMEDY}")
    if not on_disk:
        return Checkpoint(name, folder, {"revision": folder.name})
    files = _matching(_names(folder), _SMALL_FILES) + _weights(_names(folder))
    return Checkpoint(name, folder, {"files": {file: _remembered_digest(folder / file) for file in sorted(files)}})


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if "/" not in name and any(fnmatch(name, pattern) for pattern in patterns)]


def _names(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if path.is_file()]


def _weights(names: Sequence[str]) -> list[str]:
    return next(filter(None, (_matching(names, patterns) for patterns in _WEIGHTS)), [])


def _lack(folder: Path) -> str | None:
    names = _names(folder)
    weights = _weights(names)
    if "config.json" not in names:
        return "config.json"
    # Given none, transformers makes up an empty vocabulary without complaint.
    if not _matching(names, _VOCABULARIES):
        return "a tokenizer"
    if not weights:
        return "weights (model.safetensors or pytorch_model.bin)"
    shards = Path(weights[0]).stem.rpartition("-of-")[2]
    return "some of its weights" if shards.isdecimal() and len(weights) < int(shards) else None


def _remembered_digest(path: Path) -> str:
    """Hashing a gigabyte takes longer than a cache hit may."""
    status = path.stat()
    key = opaque_id(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = user_cache_dir() / "digests" / key
    with suppress(OSError, ValueError):
        if len(known := note.read_text()) == 64:
            return known
    with _explained(f"cannot read {path}"):
        found = file_digest(path)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(found)
    return found


def _silence_hub() -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
    # Otherwise loading a .bin file may ask the hub to convert it.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def _from_hub(name: str, revision: str, progress: Progress) -> Path:
    _silence_hub()
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(config, str) and not _lack(Path(config).parent):
        return Path(config).parent
    from huggingface_hub import hf_hub_download, list_repo_files

    about_to(f"downloading {name}")
    names = list_repo_files(name, revision=revision)
    progress.note(f"Downloading {name} from the Hugging Face hub.")
    folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    # Weights come last, so a download that was cut short never looks complete.
    files = _matching(names, _SMALL_FILES + _PROCESSOR_FILES) + _weights(names)
    with progress.task(f"Downloading {name}", len(files)) as advance:
        for file in files:
            hf_hub_download(name, file, revision=folder.name)
            advance(1)
    return folder


@contextmanager
def _explained(what: str) -> Iterator[None]:
    # The hub, transformers, tokenizers and torch have no common error, and some raise a bare Exception.
    try:
        yield
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:160].rstrip(".: ")
        # The first line of the hub's own text for these is "403 Forbidden: None" or a request's id.
        if (status := getattr(getattr(error, "response", None), "status_code", None)) in (401, 403, 404):
            reason = f"HTTP {status}: the name or revision is wrong, the model needs a login, or a proxy blocks it"
        raise SetupError(f"{what} ({reason}). {_REMEDY}") from None


def _from_pretrained(auto_class: str, checkpoint: Checkpoint, **options: Any) -> Any:
    _silence_hub()
    import transformers

    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    load = getattr(transformers, auto_class).from_pretrained
    return load(checkpoint.folder, local_files_only=True, trust_remote_code=False, **options)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """A tokenizer that keeps the start of a long text and has a token for every symbol of C."""
    with _explained(f"cannot load the tokenizer of '{checkpoint.name}'"):
        # `vector<s>` is code, and no start marker.
        options: dict[str, Any] = {"split_special_tokens": True}
        path, key = checkpoint.folder / "special_tokens_map.json", "additional_special_tokens"
        stored = json.loads(path.read_bytes()).get(key) or [] if path.is_file() else []
        # CodeT5 stores its sentinels as dicts, which transformers 5 rejects unless they are passed as text.
        if any(isinstance(token, dict) for token in stored):
            options[key] = [token["content"] if isinstance(token, dict) else token for token in stored]
        tokenizer = _from_pretrained("AutoTokenizer", checkpoint, truncation_side="right", **options)
    # T5 was trained on prose, and reads `{`, `}`, `<` and others as one unknown token.
    unknown = tokenizer.unk_token_id
    tokenizer.add_tokens([s for s in string.punctuation if unknown in tokenizer.encode(s, add_special_tokens=False)])
    return tokenizer


def load_chat_tokenizer(checkpoint: Checkpoint) -> Any:
    """The tokenizer as it was published, which reads the control tokens that its chat template writes."""
    with _explained(f"cannot load the tokenizer of '{checkpoint.name}'"):
        return _from_pretrained("AutoTokenizer", checkpoint)


def load_model(
    checkpoint: Checkpoint,
    auto_class: str,
    vocabulary_size: int,
    unused: str | tuple[()] = (),
    dtype: str = "float32",
    **settings: Any,
) -> Any:
    """The model as an `auto_class` of transformers, with an embedding for every token.

    Weights whose names start with `unused` may be missing. `settings` replace those of its config.json.
    Ask for a smaller `dtype` here: a later cast would also round the frequencies that encode positions.
    """
    with _explained(f"cannot load '{checkpoint.name}' as {auto_class}"):
        config = _from_pretrained("AutoConfig", checkpoint)
        config.update(settings)
        model, loading = _from_pretrained(
            auto_class, checkpoint, config=config, weights_only=True, dtype=dtype, output_loading_info=True
        )
    # transformers fills these with noise, which would then pass for the pretrained model.
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(unused)):
        raise SetupError(f"checkpoint '{checkpoint.name}' lacks weights, such as {missing[0]}. {_REMEDY}")
    if vocabulary_size > (known := model.get_input_embeddings().num_embeddings):
        # transformers would draw the new rows at random, and two loads would differ.
        rows = model.resize_token_embeddings(vocabulary_size, mean_resizing=False).weight.data
        rows[known:] = rows[:known].mean(dim=0)
    return model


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
