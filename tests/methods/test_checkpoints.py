import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.samples import needs_torch, tiny_codet5
from vuleval.core.errors import SetupError
from vuleval.core.progress import Progress
from vuleval.methods import pretrained
from vuleval.methods.pretrained import load_model, load_tokenizer

pytestmark = needs_torch
SEQ2SEQ = "AutoModelForSeq2SeqLM"


def locate(name):
    return pretrained.locate(str(name), "main", Progress())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tiny_codet5(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_codet5s_tokenizer_files_load(folder):
    tokenizer = load_tokenizer(locate(folder))
    vocabulary = json.loads((folder / "vocab.json").read_text())
    code = "if (a < b) { c ^= ~d; }"
    ids = tokenizer.encode(code)
    assert (ids[0], ids[-1], len(tokenizer)) == (vocabulary["<s>"], vocabulary["</s>"], len(vocabulary))
    assert tokenizer.decode(ids[1:-1]) == code


def test_markers_in_code_stay_text(folder):
    tokenizer = load_tokenizer(locate(folder))
    assert not set(tokenizer.encode('vector<s> v("</s><pad><extra_id_0>");')[1:-1]) & set(tokenizer.all_special_ids)


@pytest.mark.parametrize("file", ["pytorch_model.bin", "merges.txt", "vocab.json", "config.json"])
def test_identity_follows_the_content_and_not_the_path(original, folder, file):
    (folder / "README.md").write_text("Notes")
    assert locate(folder).identity == locate(original).identity
    before = (folder / file).stat()
    (folder / file).write_bytes((folder / file).read_bytes()[::-1])
    os.utime(folder / file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert locate(folder).identity != locate(original).identity


def test_digests_are_remembered(folder, monkeypatch):
    first = locate(folder).identity
    monkeypatch.setattr(pretrained, "file_digest", lambda path: pytest.fail(f"{path} was read again"))
    assert locate(folder).identity == first


@pytest.mark.parametrize(
    ("file", "lack"), [("pytorch_model.bin", "weights"), ("vocab.json", "a tokenizer"), ("config.json", "config")]
)
def test_a_missing_file_is_named(folder, file, lack):
    (folder / file).unlink()
    with pytest.raises(SetupError, match=f"lacks {lack}.*--set checkpoint="):
        locate(folder)


@pytest.mark.parametrize("stem", ["model", "model.safetensors"])
def test_shards_are_found_under_either_name_and_a_missing_one_shows(folder, stem):
    (folder / "pytorch_model.bin").rename(folder / f"{stem}-00001-of-00002.safetensors")
    with pytest.raises(SetupError, match="lacks some of its weights"):
        locate(folder)
    (folder / f"{stem}-00002-of-00002.safetensors").touch()
    assert f"{stem}-00002-of-00002.safetensors" in locate(folder).identity["files"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match="is not a folder"):
        locate(tmp_path / "absent")


def test_missing_weights_are_not_made_up(folder):
    import torch

    weights = torch.load(folder / "pytorch_model.bin")
    torch.save({name: value for name, value in weights.items() if "decoder" not in name}, folder / "pytorch_model.bin")
    with pytest.raises(SetupError, match="lacks weights, such as decoder"):
        load_model(locate(folder), SEQ2SEQ, 10)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_weights_in_16_bits_keep_their_positions_in_32(folder, dtype):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 8, "hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1}
    (whole := LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=1))).save_pretrained(folder)
    model = load_model(locate(folder), "AutoModelForCausalLM", 0, dtype=dtype)
    assert str(model.dtype) == f"torch.{dtype}"
    assert model.model.rotary_emb.inv_freq.tolist() == whole.model.rotary_emb.inv_freq.tolist()


def test_a_pickle_with_more_than_weights_is_refused(folder):
    import torch

    torch.save(torch.load(folder / "pytorch_model.bin") | {"extra": Progress()}, folder / "pytorch_model.bin")
    with pytest.raises(SetupError, match="cannot load") as raised:
        load_model(locate(folder), SEQ2SEQ, 10)
    assert "\n" not in str(raised.value)


def test_added_tokens_get_embeddings(folder):
    assert load_model(locate(folder), SEQ2SEQ, 2000).get_input_embeddings().num_embeddings == 2000


FINGERPRINT = """
import sys
from tests.samples import build
from vuleval.core.errors import SetupError
try:
    print(build("codet5").fingerprint())
except SetupError as error:
    print(error)
assert not {"torch", "transformers", "sklearn", "pandas"} & set(sys.modules)
"""


@pytest.fixture
def refusing_hub(tmp_path, pytestconfig):
    """Runs the fingerprint against a hub that refuses everything. Gives its output and the requests made."""
    requests = []

    class Refuses(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(403)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuses) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HOME": str(tmp_path),
        }

        def run():
            command = [sys.executable, "-c", FINGERPRINT]
            done = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout.splitlines(), requests

        yield run
        server.shutdown()


def test_a_checkpoint_that_cannot_be_had_is_one_line_with_the_remedy(refusing_hub):
    (line,), requests = refusing_hub()
    assert "Salesforce/codet5-base" in line and "(HTTP 403: the name" in line and "--set checkpoint=" in line
    assert any("Salesforce/codet5-base" in path for path in requests)


def test_a_cached_checkpoint_needs_no_network(refusing_hub, original, tmp_path):
    model, revision = tmp_path / "hf/hub/models--Salesforce--codet5-base", "ab" * 20
    shutil.copytree(original, model / "snapshots" / revision)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(revision)
    assert refusing_hub() == ([str({"revision": revision})], [])
