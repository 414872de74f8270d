"""Saves the first layers of a T5 model as a checkpoint, for a stand-in that a laptop can train on a whole dataset.

python scripts/first_layers.py google-t5/t5-small 1 t5-small-1
vuleval run --method codet5 --set checkpoint=./t5-small-1
"""

import argparse
from pathlib import Path

from vuleval.core.progress import Progress
from vuleval.methods.pretrained import load_model, load_tokenizer, locate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("layers", type=int, help="of the encoder; the decoder keeps one")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    checkpoint = locate(options.checkpoint, "main", Progress())
    tokenizer = load_tokenizer(checkpoint)
    depth = {"num_layers": options.layers, "num_decoder_layers": 1}
    load_model(checkpoint, "AutoModelForSeq2SeqLM", len(tokenizer), **depth).save_pretrained(options.folder)
    tokenizer.save_pretrained(options.folder)


if __name__ == "__main__":
    main()
