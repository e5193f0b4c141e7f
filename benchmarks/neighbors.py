"""Neighbors beside naive Bayes, without weights, where the study does not look: other data, and missing clades."""

import argparse
from typing import Any

import harness
import numpy as np
import pandas as pd
from harness import Fasta

import q2_taxoclass
from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify, evaluate_classification
from q2_taxoclass.core.taxonomy import split_ranks

KINDS = {"naive Bayes": NaiveBayesClassifier, "neighbors": NeighborsClassifier}
SEED = 7


def fit_both(sequences: Fasta, labels: dict[str, str]) -> list[Any]:
    return [kind(n_jobs=2).fit(sequences, labels) for kind in KINDS.values()]


def compare(title: str, classifiers: list[Any], reads: Fasta, expected: dict[str, str], samples: Any = None) -> None:
    cells = []
    for classifier in classifiers:
        scores = evaluate_classification(expected, classify(reads, classifier, n_jobs=2)["Taxon"], samples).summary
        cells += scores.set_index("rank").loc[[6, 7], "f_measure"].tolist()
    harness.row(title, *cells[::2], *cells[1::2])


def other_data(options: argparse.Namespace) -> None:
    harness.header("F-measure", *(f"{name}, {rank}" for rank in ("genus", "species") for name in KINDS))
    its = options.data / "unite-its1"
    queries = harness.load(its / "query.qza"), harness.read_taxonomy(its / "query_taxa.tsv")
    compare("UNITE ITS1", fit_both(*harness.reference(options, "unite-its1")), *queries)

    amplicons, labels = harness.reference(options, "gg97-v4")
    classifiers = fit_both(amplicons, labels)
    for mock in sorted(options.data.glob("mocks/mock-*")):
        rows = pd.read_csv(mock / "expected.tsv", sep="\t").groupby("id")["taxonomy"]
        expected = rows.first().where(rows.nunique() == 1, "other")  # A read with two labels is left out.
        reads = harness.load(mock / "rep_seqs.qza")
        compare(mock.name, classifiers, reads, expected, q2_taxoclass.read_samples(mock / "feature_table.qza"))

    reads = harness.hold_out(amplicons, 10)[1]
    genes, gene_labels = harness.reference(options, "genes")
    rest = {key: bases for key, bases in genes.items() if key not in reads}
    compare("V4 against whole genes", fit_both(rest, gene_labels), reads, {key: labels[key] for key in reads})


def missing_clades(options: argparse.Namespace) -> None:
    """Hold out a tenth of the named clades that have a named sibling, and classify up to 20 sequences of each."""
    sequences, labels = harness.reference(options, "gg97-v4")
    ranks = pd.DataFrame(map(split_ranks, labels.values()), labels.keys())
    harness.header("Held out", "Reads", *(f"{name}, {kind}" for kind in ("any call", "a name") for name in KINDS))
    for title, rank in ("genera", 5), ("families", 4):
        clades = ranks.loc[:, :rank].agg(";".join, axis=1)[ranks[rank].str.len() > 3]
        siblings = clades.groupby(clades.str.rsplit(";", n=1).str[0]).transform("nunique")
        eligible = np.unique(clades[siblings > 1])
        held = clades[clades.isin(np.random.default_rng(SEED).choice(eligible, len(eligible) // 10, replace=False))]
        reads = [sequences[key] for key in held.groupby(held).head(20).index]
        rest = {key: bases for key, bases in sequences.items() if key not in held.index}
        names = [classify(reads, one, n_jobs=2)["Taxon"].str.split("; ").str[rank] for one in fit_both(rest, labels)]
        shares = [one.notna().mean() for one in names] + [(one.str.len() > 3).mean() for one in names]
        harness.row(f"{held.nunique()} {title}", len(reads), *shares)


if __name__ == "__main__":
    parts = {"other-data": other_data, "missing-clades": missing_clades}
    harness.run_parts(harness.parser(__doc__, parts).parse_args(), parts)
