import json
import shlex

import pandas as pd
import pytest

from tests import own
from tests.own import predictions, summary, write
from vuleval.core.secrets import STAND_IN, hidden
from vuleval.methods.registry import builtin_cards

folder = own.folder
# In two pieces, so that no scanner of repositories takes it for a real one.
KEY = "sk-" + "made0up0for0this0test"


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        ("@", KEY),
        ("-k@", KEY),
        ("@", "ghp_" + "a1" * 18),
        ("@", "sk_" + "a1" * 12),
        ("--who=@", "AKIA" + "A1" * 8),
        ("-k @", "0123456789abcdef0123"),
        ("--api-key @ --fast", "plain"),
        ("--apiKey=@", "plain"),
        ("'--token' '@'", "two words"),
        ("'--password=@' 'next'", "two words"),
        ('--db-password "@"', "it's"),
        ("--password @", "123456"),
        ("--password @", "-p4$$:w@rd"),
        ("--client_secret @", "a/b+c=="),
        ("--key @", "hunter22"),
        ("-Dsonar.token=@", "plain"),
        ("OPENAI_API_KEY=@ ./tool", "plain"),
        ("PGPASSWORD=@", "plain"),
        ("-c 'HF_TOKEN=@ tool \"$0\"'", "plain"),
        ("-H 'Authorization: Bearer @' -H 'Accept: text'", "plain"),
        ('-H "Authorization: Basic @"', "dXNlcjpwdw=="),
        ("--header='X-Api-Key: @'", "plain"),
        ("-H X-Api-Key:@", "plain"),
        ("""--data '{"model": "m", "api_key": "@"}'""", "plain"),
        ("-u me:@", "plain"),
        ("https://me:@" + "\0localhost:8080/a", "p@ss"),
        ("https://@" + "\0localhost/a", "0123456789abcdef0123"),
        ("'http://localhost/scan?x=1&access_token=@'", "plain"),
    ],
)
def test_a_secret_is_hidden_and_the_rest_is_kept(words, secret):
    def command(value):
        return f"cmd:./scan {words.replace('@', value)} {{file}}".replace("\0", "@")

    assert STAND_IN.sub("?", shown := hidden(command(secret))) == command("?")
    assert hidden(shown) == shown


@pytest.mark.parametrize(
    "words",
    [
        "--max-tokens 4096 --tokenizer bert --token-limit 20000 --pad-token x --token 512",
        "--api-key-env MY_KEY --password-file pw --credentials ./mine --key client1.pem --secret=false",
        "--no-password scan --sort-key score --key name --auth none -k 10 -p linux --token --fast",
        "sk-learn-model.py hf_detector.py task-0123456789abcdef --rev 0123456789abcdef0123456789abcdef01234567",
        "http://localhost:8080/a@b ssh://git@host/a -u 1000:1000 MODE=fast TOKEN=$TOKEN --token {name}",
    ],
)
def test_ordinary_words_are_no_secret(words):
    assert hidden(f"cmd:./scan {words} {{file}}") == f"cmd:./scan {words} {{file}}"


def test_no_built_in_card_seems_to_hold_one():
    cards = [*builtin_cards("detector"), *builtin_cards("retriever")]
    assert [card.name for card in cards if hidden([card.params, card.paper]) != [card.params, card.paper]] == []


def holding(study, secret):
    def text(path):
        if path.suffix == ".parquet":
            return str(pd.read_parquet(path).to_numpy().tolist())
        return path.read_bytes().decode("latin-1") if path.is_file() else ""

    return [path for path in study.path.rglob("*") if secret[-12:] in f"{path} {text(path)}".replace("\\", "")]


@pytest.mark.parametrize("way", ["command", "card", "set"])
def test_a_secret_reaches_the_method_and_no_stored_file(study, folder, way):
    # It answers only if it has the key, and echoes the key in its first call, which fails.
    body = f'mkdir "{folder}/once" && echo "refused $2" && exit\n[ "$2" = {KEY} ] && echo \'{{"score": 1}}\''
    write("scan", f"#!/bin/sh\n{body}\n", executable=True)
    write("card.toml", f'name = "mine"\nentry = "cmd:./scan --api-key {KEY} {{file}}"')
    write("keyed.toml", 'name = "mine"\nentry = "py:keyed:detect"\n[params]\npassword = ""')
    python = f"assert calls.append(1) or len(calls) > 1, password\n    return password == {KEY[3:]!r}"
    write("keyed.py", f"calls = []\ndef detect(code, password):\n    {python}\n")
    method = {
        "command": [f"cmd:./scan --api-key {KEY} {{file}}"],
        "card": ["card.toml"],
        "set": ["keyed.toml", "--set", f"password={KEY[3:]}"],
    }[way]
    done = study("run", "-m", *method, "--limit", 12, "--no-baselines")
    study("report", "--export", "tex,csv,md")
    (run,) = (study.results / "runs").iterdir()
    assert list(predictions(run)["predicted"].dropna()) == [1] * 11
    assert "HIDDEN_" in summary(run)["example_failure"]
    assert holding(study, KEY) == []
    assert KEY[3:] not in done.out + done.err
    assert ("environment variable" if way == "set" else "env=[") in done.err


def test_two_secrets_make_two_runs_and_a_stand_in_is_never_sent(study, folder):
    write("scan", f"#!/bin/sh\necho '{json.dumps({'score': 1})}'\n", executable=True)
    runs = [study.run("-m", f"cmd:./scan --token {key} {{file}}", "--limit", 4) for key in ("first", "second", "first")]
    assert runs[0] == runs[2] != runs[1]
    refused = study.attempt(*shlex.split(summary(runs[0])["command"])[1:])
    assert (refused.code, "stands for a secret that was not stored" in refused.error) == (2, True)
