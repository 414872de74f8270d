"""Joins two copies of a small BERT into an encoder-decoder, which a laptop can train as `codet5` on a whole dataset.

python scripts/make_stand_in.py google/bert_uncased_L-2_H-128_A-2 bert-to-bert
vuleval run --method codet5 --set checkpoint=./bert-to-bert
"""

import argparse
from pathlib import Path

import torch
from transformers import EncoderDecoderModel

from vuleval.core.progress import Progress
from vuleval.methods.pretrained import load_tokenizer, locate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    checkpoint = locate(options.checkpoint, "main", Progress())
    tokenizer = load_tokenizer(checkpoint)
    # The decoder's attention to the encoder is new, and starts at random.
    torch.manual_seed(0)
    model = EncoderDecoderModel.from_encoder_decoder_pretrained(str(checkpoint.folder), str(checkpoint.folder))
    # vuleval adds the symbols of C that a vocabulary lacks, and the joined model cannot be resized later.
    for half in (model.encoder, model.decoder):
        half.resize_token_embeddings(len(tokenizer))
    model.config.decoder_start_token_id = tokenizer.cls_token_id
    model.config.pad_token_id = tokenizer.pad_token_id
    model.save_pretrained(options.folder)
    tokenizer.save_pretrained(options.folder)


if __name__ == "__main__":
    main()
