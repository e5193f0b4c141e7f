"""Fit the network that neighbors starts from, and write it into the package.

It learns from seven references and small parts of them, without the tuning and reporting eighths.
It never sees yeast ITS, GTDB or UNITE.
"""

from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import references

from q2_taxoclass.classifiers.neighbors import fitting
from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import sample_shares
from q2_taxoclass.classifiers.neighbors.network import N_VALUES, Examples, Schedule, descend
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.library import Library
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.arrays import defaults

SOURCES = ["refseq-v4", "refseq-v3v4", "refseq-16s", "its2-cbs", "coi-diptera", "gg97-v4", "fish-12s"]
N_TRIALS = 40_000  # With 15,000, the tuning eighth had 3% more wrong genera and no more right ones.
SCHEDULE = Schedule(epochs=16, learning_rate=0.01, ridge=1)
SMALL_PARTS = [10, 20, 40, 60, 100, 300] * 2  # their numbers of genera
N_SMALL_TRIALS = 600  # of each part


def examples_of(reference: Reference, n_trials: int, rng: np.random.Generator) -> Examples:
    library = Library.build(reference.sequences, reference.ids, reference.taxa, reference.taxonomy)
    constants = defaults(Constants)
    outcomes = fitting.try_reference(library, constants, n_trials, rng, n_jobs=2)
    return fitting.as_sample(outcomes, sample_shares(library, constants))


def small_part(reference: Reference, n_genera: int, rng: np.random.Generator) -> Reference:
    """Return a few sequences of each of some genera, as a reference made for one habitat or one study has."""
    genera = reference.taxonomy.lineages[reference.taxa, -2]
    chosen = np.flatnonzero(np.isin(genera, rng.choice(genera, n_genera)))
    members = pd.Series(rng.permutation(chosen))
    return reference.subset(members.groupby(genera[members]).head(rng.integers(2, 9)).to_numpy())


def all_examples(data: Path, rng: np.random.Generator) -> Iterator[Examples]:
    for name in SOURCES:
        sequences, labels = references.load(data, name)
        kept = [key for key in sequences if references.eighth_of(key) not in (references.TUNING, references.REPORTING)]
        reference = Reference.build({key: sequences[key] for key in kept}, labels, ReferenceSettings())
        yield examples_of(reference, N_TRIALS, rng)
        for n_genera in SMALL_PARTS:
            yield examples_of(small_part(reference, n_genera, rng), N_SMALL_TRIALS, rng)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    examples = Examples.join(list(all_examples(options.data, rng)))
    start = rng.normal(0, 0.2, N_VALUES)
    values = descend(start, np.zeros(len(start)), examples, SCHEDULE, rng)
    header = "The values of neighbors' Network. benchmarks/default_network.py writes this."
    np.savetxt(Path(fitting.__file__).with_name(fitting.DEFAULT_NETWORK), values, "%.4f", header=header)


if __name__ == "__main__":
    main()
