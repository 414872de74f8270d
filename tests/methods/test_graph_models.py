import os
import random

import pytest

from tests.samples import Heard, build, outcomes, scores
from vuleval.core.errors import UsageError, VulevalError
from vuleval.core.records import Failure, LabelledSample, Sample
from vuleval.languages.c.flow.graphs import function_graph
from vuleval.methods.registry import find_card

if find_card("detector", "devign").missing() and not os.environ.get("CI"):
    pytest.skip("the graph extra is not installed", allow_module_level=True)

import torch
from sklearn.metrics import f1_score

from vuleval.methods.graphs.network import GatedNetwork, TripletNetwork, encode, oversampled
from vuleval.methods.training.model import Part

TINY = {"word_size": 16, "hidden": 16, "steps": 2, "epochs": 15, "batch_size": 16, "learning_rate": 0.01}
both = pytest.mark.parametrize("name", ["devign", "reveal"])


def guarded(count, seed):
    """Both classes have the same words on the same lines. Only an edge tells whether the test guards the copy."""
    chance, made = random.Random(seed), []
    for number in range(count):
        label = int(number % 4 == 0)
        noise = [f"{chance.choice('xyz')} = {chance.randrange(9)};" for _ in range(chance.randrange(6))]
        copy = ["}", "memcpy(to, from, n);"] if label else ["memcpy(to, from, n);", "}"]
        lines = ["void f(char *to, char *from, int n) {", *noise, "if (n < 8) {", "count();", *copy, "}"]
        made.append(LabelledSample(Sample(f"{seed}-{number}", "\n".join(lines)), label))
    return made


def trained(name, changes=None, train=None, **setup):
    detector = build(name, TINY | (changes or {}), **setup)
    detector.fit(train or guarded(96, 1), guarded(24, 2))
    return detector


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    return {
        name: trained(name, {"mlp_epochs": 10} if name == "reveal" else {}, cache_dir=shared)
        for name in ("devign", "reveal")
    }


@both
def test_it_learns_a_signal_that_only_the_edges_carry(name, models):
    test = guarded(60, 3)
    verdicts = [score >= 0.5 for score in scores(models[name], test)]
    assert f1_score([item.label for item in test], verdicts) > 0.9


@both
def test_a_score_does_not_depend_on_the_batch(name):
    detector = trained(name, {"epochs": 1} | ({"mlp_epochs": 1} if name == "reveal" else {}))
    codes = ["void f(int n) {\n" + "g(n++);\n" * count + "}" for count in (*range(12), 90)]
    test = [LabelledSample(Sample(str(at), code), 0) for at, code in enumerate(codes)]
    alone = [scores(detector, [item])[0] for item in test]
    assert len(set(alone)) == len(alone)
    assert scores(detector, test) == pytest.approx(alone, abs=1e-6)
    assert scores(detector, test[::-1]) == pytest.approx(alone[::-1], abs=1e-6)


@both
def test_the_seed_decides_the_predictions(name):
    short = {"epochs": 2} | ({"mlp_epochs": 2} if name == "reveal" else {})
    first, again, other = (scores(trained(name, short, seed=seed), guarded(12, 3)) for seed in (1, 1, 2))
    assert first == again != other


@both
def test_a_function_with_no_graph_is_a_failure(name, models):
    found = outcomes(models[name], [Sample("broken", "void f() { goto lost; }"), Sample("bare", "void f() {}")])
    assert found["broken"] == Failure("broken", "unparsable", "no graph, as the label of a goto is not in its text")
    assert 0 <= found["bare"].score <= 1
    assert outcomes(models[name], [Sample("only", "")])["only"].kind == "unparsable"


def test_training_says_what_it_leaves_out():
    broken, heard = LabelledSample(Sample("broken", "void f() { '\udce9'"), 1), Heard()
    trained("devign", {"epochs": 1}, [*guarded(8, 1), broken], progress=heard)
    assert "Learning without 1 function of the training part: no graph." in heard.notes
    with pytest.raises(VulevalError, match="no function of one class has a graph"):
        trained("devign", train=[*guarded(4, 1)[1:], broken])


def test_reveal_starts_from_devigns_network_only_if_that_saw_the_same(tmp_path):
    def reuses(changes=None, **rest):
        heard = Heard()
        detector = trained("reveal", {"epochs": 1, "mlp_epochs": 1} | (changes or {}), progress=heard, **rest)
        return "Using the model that was trained earlier." in heard.notes, scores(detector, guarded(8, 3))

    trained("devign", {"epochs": 1}, cache_dir=tmp_path)
    assert reuses(cache_dir=tmp_path) == (True, reuses()[1])
    assert not reuses(cache_dir=tmp_path, seed=5)[0]
    assert not reuses({"class_weights": False}, cache_dir=tmp_path)[0]
    assert not reuses(cache_dir=tmp_path, train=guarded(96, 7))[0]


def test_the_network_equals_its_formulas_written_out():
    code = "int f(int a) {\nif (a)\na = g(a,\nb);\n" + "h(a);\n" * 7 + "return a;\n}"
    graph, rows = function_graph(code, "c"), {"a": 1, "g": 2, "b": 3}
    torch.manual_seed(0)
    vectors = torch.cat([torch.zeros(1, 3), torch.randn(3, 3)])
    network, item = GatedNetwork(vectors, 5, 2), encode(code, graph, rows)
    features = torch.stack([vectors[words].mean(0) for words in item.words.tensor_split(item.offsets[1:].tolist())])
    assert torch.allclose(features[2], (2 * vectors[1] + vectors[2] + vectors[3]) / 9)

    states = torch.nn.functional.pad(features, (0, 2))
    for _ in range(2):
        incoming = network.messages.bias.repeat(11, 1)
        for kind, edges in ((0, graph.control), (2, graph.reaching)):
            for source, target in (map(graph.nodes.index, edge) for edge in edges):
                incoming[target] += states[source] @ network.messages.weight[kind]
                incoming[source] += states[target] @ network.messages.weight[kind + 1]
        states = network.update(incoming, states)
    # Eleven nodes fill two positions exactly, so the authors' readout needs no padding.
    expected = (network.of_states(states.T) * network.of_joined(torch.cat([states, features], 1).T)).mean()
    assert torch.allclose(network.log_odds([item])[0], expected, atol=1e-6)
    assert torch.allclose(network.summed_states([item])[0], states.sum(0), atol=1e-5)


def test_the_triplet_loss_by_hand():
    network = TripletNetwork(find_card("detector", "reveal").resolve(changes={"hidden": 2}))
    network.represent = torch.nn.Identity()
    torch.nn.init.zeros_(network.classify.weight), torch.nn.init.zeros_(network.classify.bias)
    network.draw_from(Part([torch.tensor([0.0, 2.0]), torch.tensor([3.0, 0.0])], [0, 1]))
    # Distances of 0 and 1 give |0 - 1 + 0.5|, where a hinge would give 0.
    assert network.losses([torch.tensor([1.0, 0.0])], [1]).item() == pytest.approx(0.693147 + 0.5 * 0.5 + 0.001 * 6)


@pytest.mark.parametrize("rare", [[1.0], [1.0, 2.0], [1.0, 1.2, 1.4, 1.5, 1.6, 1.8, 2.0]])
def test_oversampling_balances_with_points_between_the_rare_ones(rare):
    values = [0.0] * 20 + rare
    part = oversampled(Part([torch.tensor([value]) for value in values], [int(value > 0) for value in values]), 0)
    made = {point.item() for point, label in zip(part.items, part.labels, strict=True) if label}
    assert (len(part.labels), sum(part.labels)) == (40, 20)
    assert (min(made), max(made)) == (rare[0], rare[-1])
    assert len(made) == (20 if len(rare) > 1 else 1)


@pytest.mark.parametrize("change", ["hidden=50", "steps=0", "dropout=1", "mlp_epochs=0", "margin=-1"])
def test_a_bad_parameter_is_named(change):
    with pytest.raises(UsageError, match=f"--set {change}"):
        build("reveal", dict([change.split("=")]))


@both
def test_the_repository_task_is_refused_with_the_reason(name, study):
    result = study.attempt("run", "--task", "repo", "--method", name)
    assert result.code == 2 and "one function's graph" in result.error


def test_a_sample_of_the_safe_functions_has_a_network_of_its_own(tmp_path):
    heard = Heard()
    for most in (0, 10):
        trained("devign", {"epochs": 1, "safe_sample": most}, cache_dir=tmp_path, progress=heard)
    assert [note.split(" on ")[1][:12] for note in heard.notes if "roughly" in note] == ["96 functions", "34 functions"]
