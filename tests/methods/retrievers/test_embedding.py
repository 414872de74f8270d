import pytest

from tests.encoders import tiny_bert, tiny_roberta
from tests.samples import build, candidate, needs_torch
from vuleval.core.records import Sample
from vuleval.methods.retrievers.embedding import Encoder

pytestmark = needs_torch
CODES = ["void f() { strcpy(a, b); }", "n += 1;", "a += 2; " * 200]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    # UniXcoder's configuration calls it a decoder.
    return tiny_roberta(tmp_path_factory.mktemp("tiny"), extra=["<encoder-only>"], is_decoder=True)


@pytest.fixture
def embedded(monkeypatch):
    """The texts of each call of the real encoder."""
    calls, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: calls.append(list(texts)) or embed(self, texts))
    return calls


def retriever(name, folder, **options):
    return build(name, {"checkpoint": str(folder)}, kind="retriever", **options)


def query(code, codes):
    return Sample("target", code), [candidate(text, str(at)) for at, text in enumerate(codes)]


@pytest.mark.parametrize(
    ("name", "before", "after"), [("codebert", [], []), ("unixcoder", ["<s>", "<encoder-only>", "</s>"], ["</s>"])]
)
def test_scores_are_cosines_of_texts_run_alone_through_transformers(tiny, name, before, after):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(tiny), AutoModel.from_pretrained(tiny, is_decoder=False).eval()

    def vector(text):
        pieces = before + tokenizer.tokenize(text)[: 128 - len(before + after)] + after
        return model(torch.tensor([tokenizer.convert_tokens_to_ids(pieces)])).last_hidden_state[0].mean(0)

    expected = [torch.cosine_similarity(vector("b = a;"), vector(code), dim=0).item() for code in CODES]
    assert retriever(name, tiny).score(*query("b = a;", CODES)) == pytest.approx(expected, abs=1e-5)


def test_each_text_is_embedded_once_across_queries_and_runs(tiny, embedded, tmp_path):
    queries = [query(CODES[0], CODES[1:]), query(CODES[1], [*CODES, "b;"])]
    first = retriever("codebert", tiny, cache_dir=tmp_path)
    first.prepare(queries)
    scores = [first.score(*each) for each in queries]
    assert [retriever("codebert", tiny, cache_dir=tmp_path).score(*each) for each in queries] == scores
    assert embedded == [[*CODES, "b;"]]

    next(tmp_path.rglob("*.npz")).write_bytes(b"PK\x03\x04 damaged")
    assert retriever("codebert", tiny, cache_dir=tmp_path).score(*queries[1]) == pytest.approx(scores[1], abs=1e-5)
    retriever("unixcoder", tiny, cache_dir=tmp_path).prepare(queries)
    assert list(map(len, embedded)) == [4, 1, 4]


def test_only_the_paper_protocol_keeps_a_candidates_comments(tiny):
    asked = query("a; /* b */", ["a; /* strcpy */"])
    assert retriever("codebert", tiny).score(*asked) == pytest.approx([1])
    assert retriever("codebert", tiny, protocol="paper").score(*asked)[0] < 0.99


def test_a_stand_in_without_the_mode_token_repeats_and_is_marked(study, tmp_path):
    folder = tiny_bert(tmp_path / "bert")
    one, other = (retriever("unixcoder", folder).score(*query("a;", CODES)) for _ in range(2))
    assert one == other
    rows = study("run", "--task", "dependency", "-m", "unixcoder", "--set", f"checkpoint={folder}", "--json").json
    assert all(row["stand_in"] and "stand-in for microsoft/unixcoder-base" in row["notes"] for row in rows)
