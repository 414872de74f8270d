#!/usr/bin/env python3
"""Measures the label tiers against the model-labelled verdicts in label_verdicts.csv, and can fit their weights.

It needs a dataset of `catalogue:all`, and its clones. The sample `untuned` is never learned from, and nor is any other
function of its projects.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from vuleval.core.resources import configs_dir
from vuleval.datasets.stages.collect import collected
from vuleval.datasets.stages.labels import stories
from vuleval.datasets.stages.slice import sliced
from vuleval.datasets.study import Study
from vuleval.datasets.tiers.signs import signs_of
from vuleval.datasets.tiers.trust import judge, rules
from vuleval.metrics.resampling import Resamples, estimate, share
from vuleval.store.dataset import find_dataset

# These were drawn evenly from their projects' vulnerable functions. The sample `extra` has more of the hard cases.
RANDOM_SAMPLES = ("catalogue", "more", "untuned")


def judged_functions(study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The verdicts, and their functions' signs."""
    verdicts = pd.read_csv(Path(__file__).with_name("label_verdicts.csv"), index_col="function_id")
    signs, fixes = {}, {}
    for story in stories(study, collected(study), sliced(study)):
        ids = [function["function_id"] for function in story.functions]
        if any(key in verdicts.index for key in ids):
            signs |= dict(zip(ids, signs_of(story), strict=True))
            fixes |= dict.fromkeys(ids, story.functions[0]["fix_id"])
    verdicts = verdicts.assign(fix=pd.Series(fixes), right=verdicts["verdict"] == "flaw").dropna()
    return verdicts, pd.DataFrame.from_dict(signs, orient="index").loc[verdicts.index].astype(float)


def report(name: str, verdicts: pd.DataFrame, chosen: pd.Series) -> None:
    resamples, right = Resamples(verdicts["fix"].tolist()), verdicts["right"]
    shares = []
    for among, hits in ((chosen, right), (right, chosen)):
        rows = np.flatnonzero(among)
        draws = share(resamples.total(rows, hits[among]), resamples.total(rows), "")
        value, _, low, high = estimate(draws, resamples.clusters_among(rows))
        shares.append(f"{value:6.1%} [{low:.1%}, {high:.1%}]")
    print(f"  {name:<26} right {shares[0]}   keeps {shares[1]}")


def write_weights(model: LogisticRegression) -> None:
    path = configs_dir() / "tiers.toml"
    text = re.sub(r"(?m)^base = \S+", f"base = {model.intercept_[0]:.2f}", path.read_text())
    for name, weight in zip(model.feature_names_in_, model.coef_[0], strict=True):
        text = re.sub(rf"(?m)^({name} = {{ weight = )[^,]+", rf"\g<1>{weight:.2f}", text)
    path.write_text(text)
    rules.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("-d", "--dataset")
    parser.add_argument("--write", action="store_true", help="put the fitted weights into configs/tiers.toml")
    options = parser.parse_args()
    verdicts, signs = judged_functions(Study(find_dataset(options.workspace, options.dataset)))
    tuned, model = verdicts[verdicts["sample"] != "untuned"], LogisticRegression(C=0.3, max_iter=1000)
    if options.write:
        write_weights(model.fit(signs.loc[tuned.index], tuned["right"]))
    folds = {"groups": tuned["project"], "cv": GroupKFold(10), "method": "predict_proba"}
    crossed = pd.Series(cross_val_predict(model, signs.loc[tuned.index], tuned["right"], **folds)[:, 1], tuned.index)
    trust = signs.apply(lambda row: judge(row)["trust"], axis=1)
    for sample in RANDOM_SAMPLES:
        own = verdicts[verdicts["sample"] == sample]
        print(f"{sample}: {len(own):,} functions of {own['project'].nunique()} projects")
        print(
            "  " + ", ".join(f"{name} {part:.1%}" for name, part in own["verdict"].value_counts(normalize=True).items())
        )
        report("sole_change", own, signs["sole"][own.index] > 0)
        report("trusted", own, trust[own.index] >= rules()["least_trust"])
        report("trust of 0.7 or more", own, trust[own.index] >= 0.7)
        if sample != "untuned":
            report("trusted, cross-validated", own, crossed[own.index] >= rules()["least_trust"])


if __name__ == "__main__":
    main()
