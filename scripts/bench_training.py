"""Training and inference on real functions: padded to the full window, as the authors do, against our batches.

    python scripts/bench_training.py data/default --checkpoint sentence-transformers/all-MiniLM-L6-v2

Both ways use one model and the same functions, batch size and optimizer. The padded way is in 32 bits, and ours is in
bf16 where the hardware has it. Tokenizing and saving are not timed.
The gain depends on the functions' lengths, so they are taken at even steps through the dataset's, shortest to longest.
So few steps teach nothing, so each way also trains a model on planted flaws, and their ROC AUCs are compared. To save
time, that padded model pads only to the longest function. The exit status is 1 if the ways differ, or ours is too slow.
"""

import argparse
import copy
import random
import sys
import time
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import torch
from check_learning import FLAWS, planted_parts
from sklearn.metrics import roc_auc_score

from vuleval.core.interfaces import Setup
from vuleval.core.records import Sample
from vuleval.methods.registry import find_card
from vuleval.methods.training.epochs import Steps
from vuleval.methods.training.model import Hardware, Part
from vuleval.methods.training.recipe import shuffled_batches
from vuleval.methods.training.trainer import Trainer

SAME_SCORE = 1e-5
SAME_AUC, LEARNED_AUC = 1, 90
TRAINING_GAIN, SCORING_GAIN = 6, 4
# Vulnerable functions that are added to those scored, as a ROC AUC needs some.
VULNERABLE = 8


def timed(work):
    """The result, and the CPU and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, (time.process_time() - cpu, time.perf_counter() - wall)


def spread(rows, count):
    by_length, count = sorted(rows, key=lambda row: len(row["code"])), min(count, len(rows))
    chosen = [by_length[int((place + 0.5) * len(rows) / count)] for place in range(count)]
    return random.Random(0).sample(chosen, count)


def padded_odds(model, items, full):
    width = model.reader.max_tokens if full else max(len(item.ids) for item in items)
    ids = torch.full((len(items), width), model.tokenizer.pad_token_id)
    for row, item in zip(ids, items, strict=True):
        row[: len(item.ids)] = item.ids
    ids = ids.to(model.device)
    states = model.encoder(input_ids=ids, attention_mask=ids != model.tokenizer.pad_token_id).last_hidden_state
    return model.odds_of(states[:, 0]).float()


def train_padded(model, part, recipe, full=True):
    optimizer = torch.optim.AdamW(model.parameters(), recipe.learning_rate, weight_decay=0, fused=True)
    model.train()
    for start in range(0, len(part.items), recipe.batch_size):
        batch = slice(start, start + recipe.batch_size)
        optimizer.zero_grad()
        odds = padded_odds(model, part.items[batch], full)
        torch.nn.functional.binary_cross_entropy_with_logits(odds, odds.new_tensor(part.labels[batch])).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
        optimizer.step()


def train_ours(model, part, recipe, hardware):
    steps = Steps(model, part, recipe, hardware)
    model.train()
    for batch in shuffled_batches(steps.sizes, recipe.batch_size, 0):
        steps.gradients(batch)
        steps.update(recipe.learning_rate)


@torch.no_grad()
def score_padded(model, items, size, full=True):
    model.eval()
    batches = (items[start : start + size] for start in range(0, len(items), size))
    return [score for batch in batches for score in padded_odds(model, batch, full).double().sigmoid().tolist()]


def report(name, items, theirs, ours):
    print(f"{name}: {len(items)} functions, {sum(len(item.ids) for item in items) / len(items):.0f} tokens on average")
    for clock, padded, own in zip(("CPU", "wall"), theirs, ours, strict=True):
        print(f"  {clock:4}  padded {padded:7.2f} s   ours {own:7.2f} s   {padded / own:.2f} times as fast")
    return theirs[0] / ours[0]


def learn_alike(detector, trainer, rows):
    """Whether a model that each way trains and scores finds a missing bounds check, and as well as the other."""
    codes = [row["code"] for row in rows if len(row["code"]) <= 90]
    model, recipe = trainer.build(detector.network), replace(trainer.recipe, learning_rate=1e-4)
    train, test = (
        Part(model.encode([item.sample for item in part]), [item.label for item in part])
        for part in planted_parts(codes, (120, 30), False, 0, FLAWS[:1])
    )
    other = copy.deepcopy(model)
    train_padded(other, train, recipe, full=False)
    train_ours(model, train, recipe, trainer.hardware)
    padded = 100 * roc_auc_score(test.labels, score_padded(other, test.items, recipe.batch_size, full=False))
    own = 100 * roc_auc_score(test.labels, trainer.gather(model, test.items, model.probabilities, "Scoring"))
    print(f"ROC AUC after training on planted flaws: padded {padded:.1f}, ours {own:.1f}.")
    return padded >= LEARNED_AUC and abs(padded - own) <= SAME_AUC


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="a folder with functions.parquet")
    parser.add_argument("--checkpoint", default="microsoft/codebert-base")
    parser.add_argument("--train", type=int, default=32, help="functions to train on")
    parser.add_argument("--infer", type=int, default=88, help="functions to score")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--precision", choices=("fp32", "bf16"), help="of our way, whatever the hardware has")
    options = parser.parse_args()

    table = pq.read_table(options.dataset / "functions.parquet", columns=["code", "label", "text_hash"])
    rows = list({row["text_hash"]: row for row in table.to_pylist()}.values())
    train, infer = spread(rows, options.train), spread(rows, options.infer)
    infer += spread([row for row in rows if row["label"] and row not in infer], VULNERABLE)
    card = find_card("detector", "codebert")
    params = card.resolve("paper", {"checkpoint": options.checkpoint, "batch_size": options.batch})
    setup = Setup(params, jobs=options.threads)
    detector = card.build(setup)
    precision = options.precision or ("bf16" if Hardware(detector.recipe, setup.progress).has_bf16 else "fp32")
    recipe = replace(detector.recipe, precision=precision, score_precision=precision)
    trainer = Trainer(recipe, setup)
    hardware = trainer.hardware
    model = trainer.build(detector.network)
    learned, items = (model.encode([Sample(row["text_hash"], row["code"]) for row in each]) for each in (train, infer))
    part = Part(learned, [row["label"] for row in train])
    print(f"{options.checkpoint} on {hardware.name}, {options.threads} thread(s), batches of {options.batch}")
    print(f"The padded way is in fp32, and ours in {precision}.")

    # The first pass pays for loading weights and kernels.
    train_padded(copy.deepcopy(model), Part(items[:1], [0]), recipe)
    train_ours(copy.deepcopy(model), Part(items[:1], [0]), recipe, hardware)
    other = copy.deepcopy(model)
    _, theirs = timed(lambda: train_padded(other, part, recipe))
    _, ours = timed(lambda: train_ours(model, part, recipe, hardware))
    training = report("Training", part.items, theirs, ours)

    expected, theirs = timed(lambda: score_padded(model, items, options.batch))
    found, ours = timed(lambda: dict(trainer.each(model, items, model.probabilities)))
    scoring = report("Inference", items, theirs, ours)
    gap = max(abs(score - found[index]) for index, score in enumerate(expected))
    span = max(expected) - min(expected)
    print(f"Scores span {span:.1e}, and the two ways differ by at most {gap:.1e}.")
    labels = [row["label"] for row in infer]
    padded, own = (100 * roc_auc_score(labels, each) for each in (expected, [found[at] for at in sorted(found)]))
    print(f"ROC AUC of the same weights: padded {padded:.1f}, ours {own:.1f}.")
    # A barely trained model gives all functions nearly one score, which any two ways would agree on.
    same = abs(padded - own) <= SAME_AUC if precision == "bf16" else gap <= min(SAME_SCORE, span / 1000)
    return int(
        not (learn_alike(detector, trainer, rows) and same) or training < TRAINING_GAIN or scoring < SCORING_GAIN
    )


if __name__ == "__main__":
    sys.exit(main())
