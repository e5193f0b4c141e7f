"""Fit the network that neighbors starts from, and write it into the package.

It learns from six references, without their tuning and reporting eighths. It never sees yeast ITS, GTDB or UNITE.
"""

from pathlib import Path

import harness
import numpy as np
import references

from q2_taxoclass.classifiers.library import Library
from q2_taxoclass.classifiers.neighbors import fitting
from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.network import Examples, Network, descend
from q2_taxoclass.core.reference import Reference

SOURCES = ["refseq-v4", "refseq-v3v4", "refseq-16s", "its2-cbs", "coi-diptera", "gg97-v4"]
N_TRIALS, EPOCHS, LEARNING_RATE, RIDGE = 25_000, 20, 0.01, 1


def examples_of(data: Path, name: str, rng: np.random.Generator) -> Examples:
    sequences, labels = references.load(data, name)
    held_out = references.TUNING, references.REPORTING
    reference = Reference.build(
        {key: one for key, one in sequences.items() if references.eighth_of(key) not in held_out}, labels
    )
    library = Library.build(reference.sequences, reference.ids, reference.taxa, reference.taxonomy)
    examples = fitting.collect_examples(library, Constants(*map(float, Constants())), N_TRIALS, rng, n_jobs=2)
    return examples._replace(ranks=fitting.levels_of(reference.taxonomy)[examples.ranks])


def main() -> None:
    options, rng = harness.parser(__doc__).parse_args(), np.random.default_rng(0)
    examples = Examples.join([examples_of(options.data, name, rng) for name in SOURCES])
    start = rng.normal(0, 0.2, Network.n_values(fitting.N_LEVELS))
    values = descend(start, np.zeros(len(start)), examples, EPOCHS, LEARNING_RATE, RIDGE, rng)
    header = "The values of neighbors' Network, with a rank for each level. benchmarks/default_network.py writes this."
    np.savetxt(Path(fitting.__file__).with_name(fitting.DEFAULT_NETWORK), values, "%.4f", header=header)


if __name__ == "__main__":
    main()
