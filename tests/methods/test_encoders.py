import json

import pytest

from tests.encoders import tiny_bert, tiny_roberta
from tests.samples import needs_torch, tiny_codet5
from vuleval.core.errors import SetupError
from vuleval.core.progress import Progress
from vuleval.methods import pretrained
from vuleval.methods.pretrained import UNIXCODER_MODE, Reader, load_encoder

pytestmark = needs_torch


def locate(folder):
    return pretrained.locate(str(folder), "main", Progress())


def states(encoder, rows, mask=None):
    import torch

    ids = torch.tensor(rows)
    return encoder(input_ids=ids, attention_mask=torch.tensor(mask) if mask else ids * 0 + 1).last_hidden_state


def test_unixcoders_layout_survives_a_cut(tmp_path):
    reader = Reader(locate(tiny_roberta(tmp_path, [UNIXCODER_MODE])), 8, UNIXCODER_MODE)
    vocabulary = json.loads((tmp_path / "vocab.json").read_text())
    fits, cut = reader.read(["@@@@", "@@@@@"])
    assert fits.ids == cut.ids == [vocabulary[word] for word in ["<s>", "<encoder-only>", "</s>", *"@@@@", "</s>"]]
    assert (fits.truncated, cut.truncated, len(reader.tokenizer)) == (False, True, len(vocabulary))


def test_a_checkpoint_set_up_as_a_decoder_sees_later_tokens_and_no_padding(tmp_path):
    checkpoint = locate(tiny_roberta(tmp_path, is_decoder=True))
    encoder = load_encoder(checkpoint, Reader(checkpoint, 8))
    one, other = states(encoder, [[0, 9, 10, 2], [0, 9, 11, 2]])[:, 0]
    assert (one - other).abs().max() > 1e-4
    assert states(encoder, [[0, 9, 10, 2, 1]], [[1, 1, 1, 1, 0]])[0, 0].allclose(one, atol=1e-5)


@pytest.mark.parametrize("make", [tiny_roberta, tiny_bert])
def test_a_stand_in_gets_the_mode_marker_and_no_more_tokens_than_positions(tmp_path, make):
    checkpoint = locate(make(tmp_path))
    reader = Reader(checkpoint, 1024, UNIXCODER_MODE)
    (found,) = reader.read(["<encoder-only> " + "a + " * 200])
    assert len(found.ids) == 128
    assert reader.tokenizer.convert_ids_to_tokens(found.ids).count(UNIXCODER_MODE) == 1
    first, again = (states(load_encoder(checkpoint, reader), [found.ids]) for _ in range(2))
    assert first.equal(again)


def test_an_encoder_decoder_is_refused(tmp_path):
    checkpoint = locate(tiny_codet5(tmp_path))
    with pytest.raises(SetupError, match="is an encoder-decoder"):
        load_encoder(checkpoint, Reader(checkpoint, 8))
