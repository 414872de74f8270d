"""What is added to a card, a prompt or a message after a release leaves the stored keys alone."""

import shutil
from dataclasses import asdict, dataclass, field, fields, replace
from typing import NamedTuple

import pytest

from vuleval.core.hashing import digest
from vuleval.core.interfaces import Setup
from vuleval.core.resources import configs_dir
from vuleval.methods.binding import Method
from vuleval.methods.cards.card import parse_card
from vuleval.methods.llm.backends.interface import Message
from vuleval.methods.llm.prompts import PromptTemplate, load_template
from vuleval.methods.own.cards import OwnCard, own_card

OWN = 'name = "ours"\nextends = "llm"\n'
SERVER = {"model": "toy", "base_url": "http://127.0.0.1:1/v1"}


def with_a_new_field(record, base):
    @dataclass(frozen=True)
    class Later(base):
        tools: list[str] = field(default_factory=list)

    return Later(**{item.name: getattr(record, item.name) for item in fields(record)})


def identity(card, protocol="strict", **changes):
    return Method(card, Setup(card.resolve(protocol, SERVER | changes))).identity


def test_a_new_card_field_counts_only_once_it_is_used():
    card = own_card(parse_card(OWN, "own.toml"), "own.toml", None)
    later = with_a_new_field(card, OwnCard)
    assert later.edition == card.edition
    assert replace(later, tools=["callers"]).edition != card.edition
    assert replace(later, origin=True).edition != card.edition


def test_a_new_template_field_counts_only_once_it_is_used():
    template = load_template("few-shot")
    later = with_a_new_field(template, PromptTemplate)
    assert later.digest == template.digest == digest(asdict(template))
    assert replace(later, tools=["callers"]).digest != template.digest


def test_a_new_message_field_counts_only_once_it_is_used():
    class Later(NamedTuple):
        role: str
        content: str
        tool_call_id: str = ""
        as_json, as_key = Message.as_json, Message.as_key

    assert Later("user", "").as_key() == Message("user", "").as_key() == ["user", ""]
    assert Later("user", "").as_json() == {"role": "user", "content": ""}
    assert Later("user", "", "1").as_key() != ["user", ""]


@pytest.mark.parametrize("own", [False, True], ids=["built-in", "a user's that extends it"])
def test_a_new_parameter_counts_only_where_it_changes_the_earlier_behaviour(own, tmp_path, monkeypatch):
    pytest.importorskip("openai")
    file = shutil.copytree(configs_dir() / "detectors", tmp_path / "detectors") / "llm.toml"
    monkeypatch.setattr("vuleval.methods.cards.card.configs_dir", lambda: tmp_path)

    def card():
        return own_card(parse_card(OWN, "own.toml"), "own.toml", None) if own else parse_card(file.read_text(), "llm")

    before = identity(card())
    added = 'top_k = 0\nproxy = ""\n[paper]\ntop_k = 50\n[earlier]\ntop_k = 0\nproxy = ""\n'
    file.write_text(file.read_text().replace("unkeyed = [", 'unkeyed = ["proxy",').replace("[earlier]\n", added))
    assert identity(card()) == identity(card(), proxy="other") == identity(card(), "paper", top_k=0) == before
    assert identity(card(), top_k=5) != before != identity(card(), "paper")
