"""Desai's table on the species-named genes of Greengenes: the first 100 bases, an 80/20 split, one model per rank."""

import time

import harness
import numpy as np

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, RecurrentClassifier
from q2_taxoclass.core.taxonomy import NAMED_RANKS

RANKS = {name: NAMED_RANKS[name] for name in ("family", "genus", "species")}


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--epochs", type=int, default=10)
    arguments.add_argument("--units", type=int, default=128, help="Desai's networks have 500")
    arguments.add_argument("--only", nargs="+", help="names of rows")
    options = arguments.parse_args()
    size = {"epochs": options.epochs, "units": options.units}
    models = {
        "naive-bayes": NaiveBayesClassifier(),
        "neighbors": NeighborsClassifier(),
        "hybrid": RecurrentClassifier(**size),
        "hybrid-adadelta": RecurrentClassifier(optimizer="adadelta", learning_rate=0.01, decay=False, **size),
        **{f"ensemble-{i}": RecurrentClassifier(architecture=f"ensemble-{i}", **size) for i in (1, 2, 3)},
    }
    genes, labels = harness.reference(options, "genes")
    named = np.random.default_rng(0).permutation([key for key in genes if not labels[key].endswith("s__")])
    test, train = np.split(named, [len(named) // 5])
    harness.header("Accuracy", *RANKS, "Time for all three")
    for name in options.only or models:
        start, scores = time.perf_counter(), []
        for n_ranks in RANKS.values():
            known, unknown = (
                ([genes[key][:100] for key in part], [";".join(labels[key].split(";")[:n_ranks]) for key in part])
                for part in (train, test)
            )
            scores.append(models[name].fit(*known).score(*unknown))
        harness.row(name, *scores, f"{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
