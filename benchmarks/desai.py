"""Desai's table: the first 100 bases of genes that have a species name, an 80/20 split, and one fit for each rank."""

import time
from typing import Any

import harness
import numpy as np

from q2_taxoclass import CNNClassifier, NaiveBayesClassifier, NeighborsClassifier, RecurrentClassifier, read_taxonomy

N_BASES = 100
RANKS = {"family": 5, "genus": 6, "species": 7}  # and their depths in both references
NO_AUGMENTATION = {"max_shift": 0, "mutation_rate": 0}


def classifiers(units: int = 500, **options: Any) -> dict[str, Any]:
    """Return the rows of the table. The networks have their defaults, apart from `units` and `options`."""

    def recurrent(**settings: Any) -> Any:
        return RecurrentClassifier(units=units, **options, **settings)

    return {
        "naive-bayes": NaiveBayesClassifier(),
        "neighbors": NeighborsClassifier(),
        **{name: recurrent(architecture=name) for name in RecurrentClassifier.architectures},
        **{name: CNNClassifier(architecture=name, **options) for name in ("two-layer", "multi-filter")},
        "no-normalization": recurrent(normalization="off"),
        "no-pooling": recurrent(global_pooling=False),
        "no-augmentation": recurrent(**NO_AUGMENTATION),
        "none-of-the-three": recurrent(normalization="off", global_pooling=False, **NO_AUGMENTATION),
        "adadelta": recurrent(optimizer="adadelta", learning_rate=0.01, decay=False),
    }


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--refseq", action="store_true", help="use RefSeq's genes, and not those of Greengenes")
    arguments.add_argument("--only", nargs="+", choices=classifiers(), default=list(classifiers()), help="rows")
    arguments.add_argument("--ranks", nargs="+", choices=RANKS, default=list(RANKS))
    arguments.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    arguments.add_argument("--units", type=int, default=500)
    arguments.add_argument("--filters", type=int)
    arguments.add_argument("--epochs", type=int)
    options = arguments.parse_args()
    if options.refseq:
        folder = options.data / "refseq-16s"
        genes, labels = harness.load(folder / "reference.fasta.xz"), read_taxonomy(folder / "taxonomy.tsv.xz")
    else:
        genes, labels = harness.reference(options, "genes")
    named = np.random.default_rng(0).permutation([key for key in genes if not labels[key].endswith("s__")])
    test, train = np.split(named, [len(named) // 5])

    def labelled(keys: np.ndarray, rank: str) -> tuple[list[str], list[str]]:
        lineages = [";".join(labels[key].split(";")[: RANKS[rank]]) for key in keys]
        return [genes[key][:N_BASES] for key in keys], lineages

    harness.header(f"Accuracy on {len(test):,} genes", *options.ranks, "Time for each rank")
    rows = classifiers(options.units, filters=options.filters, epochs=options.epochs, device=options.device)
    for name in options.only:
        classifier, start = rows[name], time.perf_counter()
        scores = [classifier.fit(*labelled(train, rank)).score(*labelled(test, rank)) for rank in options.ranks]
        harness.row(name, *scores, f"{(time.perf_counter() - start) / len(scores):.0f} s")


if __name__ == "__main__":
    main()
