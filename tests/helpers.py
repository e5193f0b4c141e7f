"""Small data and slow, obvious versions of things, for the tests."""

import functools
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from q2_taxoclass import example_data, read_class_weights, read_sequences, read_taxonomy
from q2_taxoclass.core.sequences import Sequences, records
from q2_taxoclass.estimators import ESTIMATORS

BIN = Path(sys.executable).parent
CASES = Path(__file__).parent / "cases"
NETWORKS = ("cnn", "recurrent")
HAS_GENSIM = importlib.util.find_spec("gensim") is not None  # It has no build for Python 3.14.

REFERENCE = dict(read_sequences(example_data.REFERENCE).items())
TAXONOMY = read_taxonomy(example_data.TAXONOMY)
READS = dict(read_sequences(example_data.READS).items())
EXPECTED = read_taxonomy(example_data.EXPECTED)
WEIGHTS = read_class_weights(example_data.WEIGHTS)
_rng = np.random.default_rng(0)
SAMPLES = pd.DataFrame(
    _rng.poisson(_rng.lognormal(0, 2.5, len(READS)) * _rng.lognormal(0, 1, (15, len(READS)))),
    [f"sample{i}" for i in range(15)],
    list(READS),
)


def case_file(case, name):
    return path if (path := CASES / case / name).exists() else CASES / "base" / name


BASE_REFERENCE = dict(read_sequences(case_file("base", "reference.fasta")).items())
BASE_TAXONOMY = read_taxonomy(case_file("base", "taxonomy.tsv"))
BASE_READS = dict(read_sequences(case_file("base", "reads.fasta")).items())


def quick_settings(method):
    """The usage example's settings, with enough training for a network to learn the base case."""
    # So few epochs would not average out random shifts and substitutions.
    training = {"cnn": {"epochs": 60}, "recurrent": {"epochs": 30, "max_shift": 0.0, "mutation_rate": 0.0}}
    if not HAS_GENSIM:
        training["cnn"]["encoding"] = "hashed-kmer"
    return ESTIMATORS[method].example_settings | training.get(method, {})


def estimator(method, **settings):
    """An unfitted classifier with the quick settings of its usage example."""
    return ESTIMATORS[method](**quick_settings(method) | settings)


@functools.cache
def fitted(method):
    return estimator(method).fit(BASE_REFERENCE, BASE_TAXONOMY)


def pack(sequences):
    return Sequences.pack(codes for _, codes in records(sequences))


def reverse_complement(sequence):
    return sequence[::-1].translate(str.maketrans("ACGTMKRYBVDH", "TGCAKMYRVBHD"))


def random_reads(n, length, seed=0, letters="ACGT"):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(letters), length)) for _ in range(n)]


def mutate(sequence, n_changes, rng, letters="ACGT"):
    bases = list(sequence)
    for position in rng.choice(len(bases), n_changes, replace=False):
        bases[position] = rng.choice([letter for letter in letters if letter != bases[position]])
    return "".join(bases)


def fasta(sequences):
    return "".join(f">{name}\n{bases}\n" for name, bases in sequences.items())


def run(program, *arguments, check=True, env=None, **options):
    """Run a program of this environment as a user would."""
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, env=env, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def with_errors(sequence, rate, rng):
    """Give a sequence substitutions, insertions and deletions in equal numbers."""
    bases = list(sequence)
    for at in np.flatnonzero(rng.random(len(bases)) < rate):
        bases[at] = rng.choice([mutate(bases[at], 1, rng), bases[at] + rng.choice(list("ACGT")), ""])
    return "".join(bases)


@functools.cache
def simulated_genes():
    """Whole genes of 2 families, 8 genera and 24 species, in which one site in four varies, and their labels."""
    rng, (root,) = np.random.default_rng(0), random_reads(1, 1400, seed=7)

    def descend(gene, n_changes):
        return "".join(
            map("".join, zip(mutate(gene[::4], n_changes, rng), gene[1::4], gene[2::4], gene[3::4], strict=True))
        )

    genes = {}
    for f, family in enumerate([descend(root, 150) for _ in range(2)]):
        for g, genus in enumerate([descend(family, 60) for _ in range(4)]):
            genes |= {f"d__D; f__F{f}; g__G{f}{g}; s__S{f}{g}{s}": descend(genus, 15) for s in range(3)}
    return list(genes.values()), list(genes)


@functools.cache
def fitted_to_genes(method="neighbors"):
    return estimator(method).fit(*simulated_genes())
