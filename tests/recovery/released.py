"""The study in `released.tar.xz`, as release 52d04f4 carried it out. The archive is never made again.

It was made by giving `STUDY` and then `ONLY_STORED` to that release, in a folder that held the user's files: their
cards, modules, scripts, tables and sweep, and two tiny random checkpoints. Those files are in keys, so they are in the
archive too. For size, it lacks the shards, the parsed files, the scores' cache and the models of `ONLY_STORED`.
"""

import contextlib
import errno
import os
import shlex
import tarfile
import threading
import time
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.commands import Workspace
from tests.llm import Server

# A reply's key holds the URL. The port is below those that the system hands out.
PORT = 28411
SERVER = f"--set base_url=http://127.0.0.1:{PORT}/v1"
EXTRA_MODULES = ["gensim", "imblearn", "openai", "torch", "torch_geometric", "transformers"]
# Keys hold the versions of these, so scripts/constraints.txt pins them.
KEYED_LIBRARIES = {
    "rank-bm25": "0.2.2",
    "scikit-learn": "1.9.1",
    "scipy": "1.17.1",
    "tree-sitter": "0.27.0",
    "tree-sitter-c": "0.24.2",
    "tree-sitter-cpp": "0.23.4",
}

DATASETS = [
    "collect synthetic: -d main",
    "slice -d main",
    "deps --engine tree-sitter -d main",
    "split --by random --seed 3 --protocol paper -d main",
    "split --by project -d main",
    "split --by time --protocol strict -d main",
    "import table brought.csv -d brought",
]
DEVIGN = "run -m devign --set word_size=4 --set hidden=4 --set steps=1 --set epochs=1 --train-limit 20 -d main"
RUNS = [
    "run -m tfidf length always never -d main",
    "run -m coin --seed 0,1,2 -d main",
    "run -m coin --pairs --perturb --trials 2 --limit 8 -d main",
    "run -m tfidf --train-limit 30 --set c=0.5 --split project -d main",
    "run -m tfidf --split random --protocol paper -d main",
    "run -m coin --split none -d brought",
    "run --task type -m coin -d main",
    "run --task type -m coin --scope function -d main",
    "run --task dependency -m jaccard edit bm25 bm25plus call_count random ranker --set trees=3 -d main",
    "run --task repo -m tfidf has_context -d main",
    "run --task repo -m tfidf --context upper -d main",
    DEVIGN,
    "run -m codebert --set checkpoint=encoder --set epochs=1 --train-limit 8 -d main",
    # The cards name `vuleval.detectors.baselines:Coin`, `vuleval.retrievers.lexical:Jaccard` and `cmd:./scan.sh`.
    "run -m my-coin.toml my-scanner.toml py:mine:detect 'cmd:./scan.sh {file}' --limit 4 -d main",
    "run --task dependency -m my-jaccard.toml py:mine:shared_words -d main",
    # `Words` and `Names` keep what they learn in `setup.model_dir`, and write it only if it is not there.
    "run -m py:mine:Words --seed 0,1 -d main",
    "run -m py:mine:Words --pairs --perturb --trials 2 --limit 8 --train-limit 30 -d main",
    "run -m py:mine:Words --train-on main:time --split none -d brought",
    "run --task repo -m py:mine:Words --retriever py:mine:Names -k 2 -d main",
    "score --predictions predicted.csv --name supplied --threshold 0.5 -d main",
    f"run -m llm --set model=toy {SERVER} --limit 4 -d main",
    f"run -m llm --set model=toy {SERVER} --limit 2 --pairs --perturb --trials 2 --seed 1 -d main",
    f"run -m llm --set model=toy {SERVER} --limit 2 --task repo --set api=completions -d main",
    f"run -m llm --set model=toy {SERVER} --limit 2 --task type --preset vulbench-2shot -d main",
    # The card has `extends = "llm"` and the few-shot prompt.
    f"run -m my-llm.toml {SERVER} --limit 2 -d main",
    # The file has `engine = "tree-sitter"`, and builds the dataset `swept`.
    "sweep sweep.toml",
]
STUDY = [*DATASETS, *RUNS, "lock main.lock.json -d main"]

# The other built-in cards, but for the analysers. Their models would take long to train, and weigh too much to keep.
LANGUAGE_MODELS = """
    baichuan2-13b-chat chatglm2-6b chatgpt codellama-13b codellama-34b codellama-7b falcon-40b-instruct gpt-3.5
    gpt-3.5-instruct gpt-4 internlm-20b-chat llama-13b llama-2-13b-chat llama-2-70b-chat llama-2-7b-chat llama-7b
    platypus2-70b-instruct vicuna-13b vicuna-13b-16k vicuna-33b vicuna-7b vicuna-7b-16k
"""
LANGUAGE_MODEL_RUNS = f"run -m {LANGUAGE_MODELS} {SERVER} --limit 1 -d main"
ONLY_STORED = [
    LANGUAGE_MODEL_RUNS,
    "run -m codexglue epvd linevul pdbert pilot unixcoder vulberta --set checkpoint=encoder --train-limit 8 -d main",
    "run -m codet5 --set checkpoint=t5 --train-limit 8 -d main",
    "run -m reveal --train-limit 20 -d main",
    "run --task dependency -m codebert unixcoder --set checkpoint=encoder -d main",
]


def require_installed(versions=KEYED_LIBRARIES):
    lacking = [name for name in EXTRA_MODULES if find_spec(name) is None]
    lacking += [f"{name}=={wanted}" for name, wanted in versions.items() if version(name) != wanted]
    if lacking:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(lacking)}: run scripts/test.sh")


def unpack(path):
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(path, filter="data")
    return Workspace(path, "main")


class _FixedServer(Server):
    def server_bind(self):
        """Tests that run side by side take turns."""
        self.server_address, deadline = ("127.0.0.1", PORT), time.monotonic() + 120
        while True:
            try:
                return super().server_bind()
            except OSError as error:
                if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)


@contextlib.contextmanager
def _serving(calls):
    with _FixedServer() as server:
        server.calls, server.answer = calls, _answer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _answer(call):
    if "TYPE:" in call.query:
        return "TYPE: Buffer-Overflow"
    return f"VULNERABLE: {'YES' if len(call.query) % 2 else 'NO'}"


def carry_out(workspace, commands):
    """What each command said on stderr, and the requests that reached the server."""
    said, calls = {}, []
    with contextlib.chdir(workspace.path):
        for command in commands:
            with _serving(calls) if SERVER in command else contextlib.nullcontext():
                said[command] = workspace(*shlex.split(command)).err
    return said, calls
