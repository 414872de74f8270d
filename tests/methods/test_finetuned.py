"""Each encoder learns, and has what sets its method apart."""

import json
import math
import shutil

import pytest
from sklearn.metrics import f1_score, log_loss

from tests.encoders import tiny_bert, tiny_roberta
from tests.samples import Heard, build, candidate, needs_torch, outcomes, planted, scores, tiny_codet5
from vuleval.core.errors import UsageError
from vuleval.core.interfaces import Setup
from vuleval.core.records import LabelledSample, Sample
from vuleval.languages.c.flow.graphs import function_graph
from vuleval.methods.training.recipe import with_fewer_safe

pytestmark = needs_torch
NAMES = ["codebert", "unixcoder", "linevul", "epvd", "pilot", "pdbert", "codexglue", "vulberta"]
TRAIN, VALID, TEST = planted(16, 1), planted(8, 2), planted(40, 3)
BRANCHES = """int f(int n) {
  if (n < 0)
    return -1; // early
  int m = n;
  while (m)
    m = g(m,
          2);
  return m;
}"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(tiny_roberta(tmp_path_factory.mktemp("roberta"), num_hidden_layers=1))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return str(tiny_bert(tmp_path_factory.mktemp("bert")))


def trained(name, checkpoint, params=None, train=TRAIN, **setup):
    quick = {
        "checkpoint": checkpoint,
        "epochs": 1,
        "learning_rate": 5e-3,
        "batch_size": 8,
        "accumulate": 1,
        "patience": 0,
    }
    detector = build(name, quick | (params or {}), **setup)
    detector.fit(train, VALID)
    return detector


def words(network, item):
    return network.tokenizer.convert_ids_to_tokens(item.ids.tolist())


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_a_planted_signal(name, tiny):
    # Each round of PILOT calls some safe functions vulnerable, as it takes them to be unlabelled.
    # Its later steps learn from the reliable negatives alone, and 30% of so few would be too little.
    own = {"pdbert": {"epochs": 8, "learning_rate": 2e-3}, "pilot": {"rounds": 1, "reliable_share": 0.8, "epochs": 8}}
    detector = trained(name, tiny, {"epochs": 6} | own.get(name, {}), planted(96, 1))
    assert f1_score([item.label for item in TEST], [score >= 0.5 for score in scores(detector, TEST)]) > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_the_predictions_in_berts_layout_too(name, bert):
    params = {"rounds": 1} if name == "pilot" else {}
    first, again, other = (scores(trained(name, bert, params, seed=seed), VALID) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("codebert", "<s>int f() { /* c */ } int g;</s>"),
        ("codexglue", "<s>int f() { /* c */ } int g;</s>"),
        ("pilot", "<s>int f() { /* c */ } int g;</s>"),
        ("unixcoder", "<s><encoder-only></s>int f() { /* c */ } int g;</s>"),
        ("linevul", "<s>int  f() {\n\t/* c */ }\n\nint g;</s>"),
        ("pdbert", "<s>int f() {\n /* c */ }\n\nint g;</s>"),
        ("vulberta", "<s>intf(){}intg;</s>"),
    ],
)
def test_each_reads_the_target_and_then_the_context_in_its_own_way(name, text, tiny):
    network = build(name, {"checkpoint": tiny}).network()
    (item,) = network.encode([Sample("a", "int  f() {\n\t/* c */ }", context=(candidate("int g;"),))])
    assert network.tokenizer.decode(item.ids.tolist(), clean_up_tokenization_spaces=False) == text


def test_the_first_tokens_state_and_its_gradients_are_those_of_the_whole_encoder(tiny, bert):
    import torch

    for checkpoint in (tiny, bert):
        network = build("codebert", {"checkpoint": checkpoint}).network().eval()
        items = network.encode([Sample("short", "a;"), Sample("long", BRANCHES)])
        for item, vector in zip(items, network.vectors(items), strict=True):
            states = network.encoder(item.ids[None].long()).last_hidden_state[0]
            assert len(states) == len(item.ids) and vector.allclose(states[0], atol=1e-5)
            weights = list(network.encoder.parameters())
            ours, whole = (torch.autograd.grad(each[0], weights, retain_graph=True) for each in (vector, states[0]))
            torch.testing.assert_close(ours, whole, atol=1e-5, rtol=1e-3)


def test_codexglue_reads_400_tokens_and_a_smaller_window_is_noted(tiny):
    assert build("codexglue", {"checkpoint": tiny}).notes() == ["reads 128 tokens, not 400"]


def test_vulberta_merges_within_c_tokens_and_never_across_them(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    vocabulary = json.loads((folder / "vocab.json").read_text())
    (folder / "vocab.json").write_text(json.dumps(vocabulary | {"x_": len(vocabulary)}))
    (folder / "merges.txt").write_text((folder / "merges.txt").read_text() + "x _\n")
    network = build("vulberta", {"checkpoint": str(folder)}).network()
    assert words(network, network.encode([Sample("a", "x_();")])[0]) == ["<s>", "x_", "(", ")", ";", "</s>"]


def test_vulberta_reads_what_its_vocabulary_lacks_as_unknown_and_merges_nothing_across_it(tiny):
    network = build("vulberta", {"checkpoint": tiny}).network()

    def read(code):
        return words(network, network.encode([Sample("a", code)])[0])[2:-2]

    assert read('"strcpy"') == ["strcpy"]
    for text, unknown in (('"str cpy"', 1), ('"str  cpy"', 2), ('"str€cpy"', 1)):
        assert read(text) == [*read('"str"'), *["<unk>"] * unknown, *read('"cpy"')]


def test_vulberta_keeps_the_epoch_of_the_lowest_weighted_loss_under_paper(tiny):
    heard = Heard()
    detector = trained("vulberta", tiny, {"epochs": 6}, planted(96, 1), progress=heard, protocol="paper")
    shown = [float(note.split("validation loss ")[1][:5]) for note in heard.notes if note.startswith("Epoch")]
    labels = [item.label for item in VALID]
    kept = log_loss(labels, scores(detector, VALID), sample_weight=[1 / labels.count(label) for label in labels])
    assert len(set(shown)) > 1 and kept == pytest.approx(min(shown), abs=1e-3)


def test_pdbert_drops_part_of_the_encoders_vector_in_training_and_clips_nothing(tiny):
    detector = build("pdbert", {"checkpoint": tiny})
    network = detector.network()
    items = network.encode([item.sample for item in planted(100, 1)])
    assert (network.train().vectors(items) == 0).float().mean().item() == pytest.approx(0.3, abs=0.05)
    assert network.eval().vectors(items).all()
    assert detector.recipe.clip_norm == 0


def test_linevul_ranks_the_targets_lines_by_first_layer_attention(bert):
    lines = ["void f() {", "a;", "", "strcpy(a, b); n += 1;", "b++; }"]
    sample = Sample("a", "\n".join(lines), context=(candidate("int g;\nint h;"),))
    detector = trained("linevul", bert)
    found = outcomes(detector, [sample, Sample("longer", "a + " * 40)])["a"]
    network = detector.model
    (item,) = network.encode([sample])
    received = network.encoder(item.ids[None].long(), output_attentions=True).attentions[0].sum(dim=(0, 1, 2))
    totals, at = {}, 1
    for number, line in enumerate(lines, start=1):
        count = len(network.tokenizer.tokenize(line))
        totals[number], at = received[at : at + count].sum().item(), at + count
    assert found.lines == tuple(sorted((1, 2, 4, 5), key=totals.get, reverse=True))
    assert found.score == pytest.approx(network.probabilities([item])[0], abs=1e-6)


@pytest.mark.parametrize(
    ("code", "paths"),
    [
        (BRANCHES, [[1, 2, 3], [1, 2, 4, 5, 8], [1, 2, 4, 5, 6, 8]]),
        ("void f() {\na();\n}", [[1, 2]] * 3),
        ("void f() {\nwhile (a)\nwhile (b)\nc();\nd();\n}", [[1, 2, 5], [1, 2, 5], [1, 2, 3, 4, 5]]),
        ("void f() {\nfor (;;)\na();\n}", [[1, 2, 3]] * 3),
        # The exit at line 6 adds no more lines than that at line 5, and so offers nothing.
        (
            "void f() {\nif (a)\nreturn;\nif (b)\nreturn;\nif (c)\nd();\n}",
            [[1, 2, 3], [1, 2, 4, 6, 7], [1, 2, 4, 5]],
        ),
    ],
)
def test_epvds_paths_match_worked_cases(code, paths):
    from vuleval.methods.finetuned.epvd import choose_paths

    assert choose_paths(function_graph(code, "c")) == paths


def test_epvds_texts_are_whole_statements_and_a_path_may_come_again():
    from vuleval.methods.finetuned.epvd import path_texts

    texts = path_texts(BRANCHES, function_graph(BRANCHES, "c"))
    assert texts[0] == "int f(int n) { if (n < 0) return -1;"
    assert texts[2] == "int f(int n) { if (n < 0) int m = n; while (m) m = g(m, 2); return m;"
    code = 'void f() {\n/* a\nb */ g("//");\n}'
    assert path_texts(code, function_graph(code, "c")) == ['void f() { g("//");'] * 3


def test_epvd_uses_each_path_and_fails_a_function_with_no_graph(tiny):
    heard, broken = Heard(), Sample("broken", "}}} (((")
    detector = trained("epvd", tiny, train=[*TRAIN, LabelledSample(broken, 1)], progress=heard)
    assert heard.warnings == ["Left out of the training part: 1 function with no graph."]
    assert outcomes(detector, [broken, TEST[0].sample])["broken"].kind == "unparsable"
    network = detector.model
    (item,) = network.encode([Sample("a", BRANCHES, context=(candidate("int z;"),))])
    assert all(network.tokenizer.decode(path.ids.tolist()).endswith("; int z;</s>") for path in item.paths)
    vectors = network.vectors([item]).detach().requires_grad_()
    network.odds_of(vectors).backward()
    assert vectors.grad[0].abs().sum(dim=1).min() > 0
    assert [layer.kernel_size[0] for layer in network.head.filters if layer.weight.grad.any()] == [1, 2, 3]


def test_epvd_reads_a_repeated_path_once_and_gives_each_path_its_own_vector(tiny):
    import torch

    network = build("epvd", {"checkpoint": tiny}).network().eval()
    items = network.encode([Sample("a", BRANCHES), Sample("b", "void f() {\ng();\n}")])
    alone = [[network.run([path]).last_hidden_state[0, 0] for path in item.paths] for item in items]
    rows = []
    network.encoder.register_forward_hook(lambda _, given, output: rows.append(len(output.last_hidden_state)))
    assert torch.allclose(network.vectors(items), torch.stack(list(map(torch.stack, alone))), atol=1e-5)
    # The first function has three different paths, and the second has one.
    assert sum(rows) == 4


def test_pilots_reliable_negatives_are_far_by_both_measures():
    import torch

    from vuleval.methods.finetuned.pilot import reliable_negatives

    # From the origin, Euclidean: 1, 5, 4.24, 12.7. L1: 1, 5, 6, 18.
    unlabelled = torch.tensor([[1.0, 0], [5, 0], [3, 3], [9, 9]])
    positives = torch.tensor([[0.0, 0], [-50, -50], [-60, -60]])
    assert [reliable_negatives(positives, unlabelled, share) for share in (0.5, 0.75)] == [[3], [1, 2, 3]]


def test_pilots_pseudo_labels_and_contrast_match_worked_cases():
    import torch

    from vuleval.methods.finetuned.pilot import contrastive_losses, pseudo_labels

    rest = {10: 0.05, 11: 0.31, 12: 0.33, 13: 0.6, 14: 0.9}
    assert pseudo_labels([0, 0.1, 0.2, 0.3, 0.4, 0.99], rest, 0.5) == {10: 0, 11: 0, 14: 1}
    vectors = torch.tensor([[1.0, 0], [2, 0], [0, 1], [0, 3], [0, 5]])

    def means(*classes):
        return [each.mean().item() for each in contrastive_losses(vectors, torch.tensor(classes))]

    # At a temperature of 0.1, two rows of one direction weigh e^10, and any other two weigh 1.
    near = math.exp(10)
    of_pairs = (2 * math.log(1 + 3 / near) + 6 * math.log(1 + 2 / near)) / 8
    of_rows = (2 * math.log(1 + 3 / near) + 3 * math.log(2 + 2 / near)) / 5
    assert means(0, 0, 1, 1, 1) == pytest.approx([of_pairs, of_rows], abs=1e-5)
    # The first row has no partner, and is only an opponent.
    of_pairs = (3 * math.log(1 + near) + 3 * math.log(2) + 6 * math.log(1 + 1 / near)) / 12
    of_rows = (math.log(near + 3) + 3 * (math.log(2 * near + 2) - 20 / 3)) / 4
    assert means(1, 0, 0, 0, 0) == pytest.approx([of_pairs, of_rows], abs=1e-5)
    assert means(0, 0, 0, 0, 0) == [0, 0]


def test_pilot_takes_five_steps_and_resumes_among_them(tiny, tmp_path):
    import torch

    class Interrupts(Heard):
        def note(self, text):
            super().note(text)
            if "round 1" in text:
                raise KeyboardInterrupt

    params, train = {"epochs": 4, "patience": 0, "labelled_share": 0.5, "rounds": 2}, planted(64, 1)
    before, after = Interrupts(), Heard()
    with pytest.raises(KeyboardInterrupt):
        trained("pilot", tiny, params, train, model_dir=tmp_path, progress=before, seed=2)
    resumed = trained("pilot", tiny, params, train, model_dir=tmp_path, progress=after, seed=2)
    assert scores(resumed, VALID) == scores(trained("pilot", tiny, params, train, seed=2), VALID)
    steps = ["".join(note[11] for note in heard.notes if note.startswith("PILOT")) for heard in (before, after)]
    assert steps == ["1234", "3445"]
    known = list(torch.load(tmp_path / "labels.pt").values())
    assert known.count((1, 1.0)) == 8
    assert (0, 1 - 2 / 3) in known
    assert not [*tmp_path.glob("step-*"), *tmp_path.glob("round-*")]


def test_pilots_last_loss_depends_on_the_rest_of_the_batch(tiny):
    network = trained("pilot", tiny, protocol="paper").model.eval()
    items = network.encode([item.sample for item in TRAIN[:3]])
    whole = network.losses(items, [1, 0, 0])
    assert whole[1] > network.losses(items[1:2], [0])[0] + 0.01
    network.cpu_piece = 1
    assert network.losses(items, [1, 0, 0]).allclose(whole, atol=1e-4)


def test_pdbert_pretrains_on_the_dependences_of_the_target(bert):
    import torch

    from vuleval.methods.finetuned.pretraining import Pretraining

    torch.manual_seed(0)
    heads = Pretraining(build("pdbert", {"checkpoint": bert}).network(), 5, 20)
    code = "void f(int n) {\n\tif  (n)\n\t\tg(n);\n}"
    item, broken = heads.encode([Sample("a", code, context=(candidate("int z;"),)), Sample("b", "")])
    assert "z" not in words(heads, item)
    assert item.lines[item.control].tolist() == [[2, 3]]
    defined, *used = [place for place, word in enumerate(words(heads, item)) if word == "n"]
    assert item.names[item.data].tolist() == [[defined, place] for place in used] and len(used) == 2
    optimizer = torch.optim.Adam(heads.parameters(), 5e-3)
    for _ in range(80):
        optimizer.zero_grad()
        heads.losses([item, broken], [0, 0]).sum().backward()
        optimizer.step()
    control, data = heads.edge_odds(heads.eval().encoder(item.ids[None].long()).last_hidden_state[0], item)
    assert ((control > 0).nonzero().tolist(), (data > 0).nonzero().tolist()) == (
        item.control.tolist(),
        item.data.tolist(),
    )


def test_pdbert_says_where_its_pretraining_came_from(tiny, tmp_path):
    published = str(shutil.copytree(tiny, tmp_path / "pdbert-base"))
    found = [trained("pdbert", published), trained("pdbert", tiny, {"pretrain_epochs": 0}), trained("pdbert", tiny)]
    assert [detector.notes()[0] for detector in found] == [
        "published pre-training",
        "no dependence pre-training",
        "dependence pre-training on the training part",
    ]
    assert scores(found[0], VALID) == scores(found[1], VALID) != scores(found[2], VALID)


@pytest.mark.parametrize("name", ["codebert", "linevul", "epvd", "pilot", "codet5"])
def test_scores_in_bf16_are_near_those_in_32_bits_and_have_no_more_ties(name, tiny, tmp_path):
    checkpoint = str(tiny_codet5(tmp_path / "t5")) if name == "codet5" else tiny
    exact, quick = (
        scores(trained(name, checkpoint, {"score_precision": each}, model_dir=tmp_path, protocol="paper"), TEST)
        for each in ("fp32", "bf16")
    )
    assert quick != exact and quick == pytest.approx(exact, abs=0.01)
    assert len(set(quick)) > 0.8 * len({item.sample.code for item in TEST})


@pytest.mark.parametrize("has", [False, True])
def test_a_cpu_trains_in_32_bits_unless_asked_and_says_which_suits_it(has, tiny, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": has})
    unasked, asked = Heard(), Heard()
    assert trained("codebert", tiny, {"device": "cpu"}, progress=unasked).trainer.hardware.precision == "fp32"
    trained("codebert", tiny, {"device": "cpu", "precision": "bf16"}, progress=asked)
    assert ("precision=bf16" in unasked.notes[0], unasked.warnings) == (has, [])
    assert ["slower" in warning for warning in asked.warnings] == [True] * (not has)


def test_a_sample_of_the_safe_functions_keeps_every_vulnerable_one_and_grows_by_adding(tiny):
    def drawn(most, seed=0, train=TRAIN):
        return {item.sample.id for item in with_fewer_safe(train, most, Setup(seed=seed))}

    vulnerable = {item.sample.id for item in TRAIN if item.label}
    assert vulnerable < drawn(3) < drawn(7) < drawn(12) == drawn(99) == drawn(0)
    assert (len(drawn(3)), len(drawn(7)), len(drawn(0))) == (4 + 3, 4 + 7, 16)
    assert drawn(3, train=TRAIN[::-1]) == drawn(3) != drawn(3, seed=1)
    by_hand = trained("codebert", tiny, train=[item for item in TRAIN if item.sample.id in drawn(3)])
    assert scores(trained("codebert", tiny, {"safe_sample": 3}), VALID) == scores(by_hand, VALID)
    with pytest.raises(UsageError, match="safe_sample"):
        build("codet5", {"safe_sample": -1})
