"""Methods built from their cards, samples with a planted signal, and a tiny model in CodeT5's file layout."""

import json
import os
import random
from importlib.util import find_spec

import pytest

from vuleval.core.interfaces import Setup
from vuleval.core.progress import Progress
from vuleval.core.records import Candidate, LabelledSample, Sample
from vuleval.methods.registry import find_card

needs_torch = pytest.mark.skipif(
    find_spec("torch") is None and not os.environ.get("CI"), reason="the torch extra is not installed"
)


class Heard(Progress):
    def __init__(self):
        self.notes, self.warnings = [], []

    def note(self, text):
        self.notes.append(text)

    def warn(self, text):
        self.warnings.append(text)


def build(name, params=None, kind="detector", protocol="strict", **setup):
    card = find_card(kind, name)
    return card.build(Setup(card.resolve(protocol, params), protocol=protocol, **setup))


def outcomes(detector, samples):
    found = list(detector.predict(samples))
    assert sorted(outcome.id for outcome in found) == sorted(sample.id for sample in samples)
    return {outcome.id: outcome for outcome in found}


def scores(detector, labelled):
    found = outcomes(detector, [item.sample for item in labelled])
    return [found[item.sample.id].score for item in labelled]


def candidate(code, name="helper"):
    return Candidate(name, "callee", "a.c", name, 1, code)


def planted(count, seed, every=4):
    """Functions that are vulnerable exactly when they call strcpy."""
    chance, made = random.Random(seed), []
    for number in range(count):
        label = int(number % every == 0)
        lines = [f"{chance.choice('abn')} += {chance.randrange(9)};" for _ in range(chance.randrange(3))]
        lines.insert(chance.randrange(len(lines) + 1), f"{'strcpy' if label else 'strlcpy'}(a, b);")
        made.append(LabelledSample(Sample(f"{seed}-{number}", f"void f() {{ {' '.join(lines)} }}"), label))
    return made


def tiny_codet5(folder, more_texts=()):
    """A byte-level vocabulary with sentinels stored as dicts, and weights in a .bin file. `true` is 4 tokens."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import T5Config, T5ForConditionalGeneration

    folder.mkdir(parents=True, exist_ok=True)
    markers = {"pad": "<pad>", "bos": "<s>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
    sentinels = [f"<extra_id_{number}>" for number in range(99, -1, -1)]
    vocabulary = ByteLevelBPETokenizer()
    texts = [item.sample.code for item in planted(50, 0)] + list(more_texts)
    vocabulary.train_from_iterator(texts, special_tokens=[*markers.values(), *sentinels], show_progress=False)
    vocabulary.save_model(str(folder))

    def stored(text):
        return {"content": text, "single_word": False, "lstrip": False, "rstrip": False, "normalized": True}

    special = {f"{role}_token": stored(text) for role, text in (markers | {"sep": "</s>", "cls": "<s>"}).items()}
    settings = {role: token | {"__type": "AddedToken"} for role, token in special.items()}
    for name, content in {
        "special_tokens_map": special | {"additional_special_tokens": [stored(text) for text in sentinels]},
        "tokenizer_config": settings | {"tokenizer_class": "RobertaTokenizer", "model_max_length": 512},
        "added_tokens": {},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))

    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    ids = {"pad_token_id": 0, "decoder_start_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = T5Config(vocab_size=vocabulary.get_vocab_size(), **sizes, **ids)
    config.save_pretrained(folder)
    torch.manual_seed(0)
    torch.save(T5ForConditionalGeneration(config).state_dict(), folder / "pytorch_model.bin")
    return folder
