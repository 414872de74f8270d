"""The CPU's own dropout against torch's."""

import pytest

from tests.encoders import tiny_roberta
from tests.samples import build, needs_torch, planted, tiny_codet5

pytestmark = needs_torch


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_zeroes_its_share_keeps_the_mean_and_follows_the_seed_of_torch(share):
    import torch

    from vuleval.methods.finetuned.dropout import QuickDropout

    ones, layer = torch.ones(333, 301), torch.nn.Dropout(share)
    with QuickDropout():
        torch.manual_seed(1)
        first, second = layer(ones), layer(ones)
        torch.manual_seed(1)
        assert layer(ones).equal(first) and layer.eval()(ones).equal(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (first == 0).float().mean() == pytest.approx(share, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(share**2, abs=0.005)


@pytest.mark.parametrize("added", [False, True])
def test_attention_has_the_mean_and_the_spread_of_that_of_torch(added):
    import torch
    from torch.nn.functional import scaled_dot_product_attention as attention

    from vuleval.methods.finetuned.dropout import QuickDropout

    torch.manual_seed(0)
    given = [torch.randn(1, 2, 5, 4).expand(20_000, -1, -1, -1) for _ in range(3)]
    mask = torch.randn(5, 5) if added else torch.arange(5).expand(5, 5) < 3
    expected = attention(*given, attn_mask=mask, dropout_p=0.3)
    with QuickDropout():
        found = attention(*given, attn_mask=mask, dropout_p=0.3)
    assert torch.allclose(found.mean(0), attention(*given, attn_mask=mask)[0], atol=0.03)
    assert torch.allclose(found.std(0), expected.std(0), atol=0.03)


@pytest.mark.parametrize("name", ["codebert", "codet5"])
def test_a_model_that_drops_next_to_nothing_has_the_gradients_that_torch_gives(name, tmp_path, monkeypatch):
    import torch

    from vuleval.methods.finetuned import dropout

    samples = [item.sample for item in planted(6, 1)]
    folder = tiny_roberta(tmp_path) if name == "codebert" else tiny_codet5(tmp_path, [each.code for each in samples])
    network = build(name, {"checkpoint": str(folder)}).network()
    items = network.encode(samples)
    assert len({len(item.ids) for item in items}) > 1
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 1e-9
        if isinstance(getattr(module, "dropout", None), float):
            module.dropout = 1e-9
    masks, kept = [], dropout._kept
    monkeypatch.setattr(dropout, "_kept", lambda like, share: masks.append(like.ndim) or kept(like, share))

    def gradients(training):
        network.train(training).zero_grad()
        network.losses(items, [0, 1] * (len(items) // 2)).sum().backward()
        return torch.cat([each.grad.flatten() for each in network.parameters() if each.grad is not None])

    assert torch.allclose(gradients(True), gradients(False), atol=1e-4)
    assert set(masks) == {3, 4}
