"""The forest beside scikit-learn's on Greengenes V4, and the part of the paper's Table 1 grid that a laptop can do."""

import argparse
import os
import time

import harness
from protocol import Protocol, at_species
from sklearn import ensemble
from sklearn.feature_extraction.text import HashingVectorizer

from q2_taxoclass import classify, load_model

GRID = [(100, 16, "sqrt"), (100, 64, "sqrt"), (100, None, "sqrt"), (10, None, "sqrt"), (1000, None, "sqrt")]
GRID += [(10, None, "all"), (100, None, "all")]
FOLD = 2


def speed(options: argparse.Namespace) -> None:
    sequences, labels = harness.reference(options, "gg97-v4")
    files, model = [options.data / file for file in harness.FILES["gg97-v4"]], options.work / "forest.taxoclass"
    reads = harness.mutants(sequences, 100_000)
    harness.header("Forest", "Fit", "Model", "Reads a second")
    for features in options.features:
        cost = harness.run("taxoclass", "fit", "random-forest", *files, "--max-features", features, "-o", model)
        forest = load_model(model)
        classify(list(reads.values())[:100], forest)
        start = time.perf_counter()
        classify(reads, forest, n_jobs=2)
        rate = len(reads) / (time.perf_counter() - start)
        harness.row(f"100 trees, {features}", cost, harness.size_of(model), f"{rate:,.0f}")
    X = HashingVectorizer(analyzer="char_wb", ngram_range=(7, 7), n_features=8192, alternate_sign=False)
    X = X.transform(sequences.values())
    with harness.watching(os.getpid(), above_start=True) as cost:
        ensemble.RandomForestClassifier(2, n_jobs=2, random_state=0).fit(X, list(labels.values()))
    harness.row("scikit-learn, 2 trees, sqrt", cost, "", "")


def grid(options: argparse.Namespace) -> None:
    """Train as the paper does: weights in training and plain votes."""
    protocol = Protocol(options, 150)
    harness.header("Trees", "Depth", "Features", "F at 0.5", "F at 0.7", "Precision at 0.7", "Fit")
    for trees, depth, features in GRID:
        name = f"_forest-{trees}-{depth}-{features}"
        settings = {"n_estimators": trees, "max_depth": depth, "max_features": features}
        protocol.run(name, FOLD, "random-forest", weighting="training", sharpness=1, **settings)
        study = protocol.results("gut", [FOLD], name)
        low, usual = (at_species(study, confidence).iloc[0] for confidence in (0.5, 0.7))
        scores = low["f_measure"], usual["f_measure"], usual["precision"]
        harness.row(trees, depth or "unlimited", features, *scores, f"{study.jobs['fit_seconds'].iloc[0]:.0f} s")


if __name__ == "__main__":
    arguments = harness.parser(__doc__, parts := {"speed": speed, "grid": grid})
    arguments.add_argument("--features", nargs="+", default=["sqrt", "all"])
    harness.run_parts(arguments.parse_args(), parts)
