"""Real names at the defaults and without weights: neighbors beside naive Bayes, SINTAX, DADA2 and the top hit."""

import argparse
import functools
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import harness
import numpy as np
import pandas as pd
import peers
import references
from harness import Fasta
from matplotlib.figure import Figure
from references import Split

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify, read_samples
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import label_key, split_ranks
from q2_taxoclass.evaluation.metrics import name_f_measure, name_outcomes
from q2_taxoclass.reports.charts import COLOURS

OURS = {"neighbors": NeighborsClassifier, "naive-bayes": NaiveBayesClassifier}
# Each tool's default confidence, or for SINTAX the one that its author recommends
CONFIDENCES = {"neighbors": 0.7, "naive-bayes": 0.7, "sintax": 0.8, "dada2": 0.5, "top-hit": 0}
TOO_SLOW = {("dada2", name) for name in ("refseq-v3v4", "refseq-16s", "gtdb-v4")}  # RefSeq V4 takes it half an hour.
RANKS = {"genus": -1, "species": 0}  # counted from the last


class Calls(NamedTuple):
    """For each read and rank, a tool's best lineage down to that rank, and its confidence."""

    labels: np.ndarray
    mass: np.ndarray

    def at(self, rank: int, confidence: float) -> np.ndarray:
        return np.where(self.mass[:, rank - 1] >= confidence, self.labels[:, rank - 1], "")


def fit(method: str, sequences: Fasta, labels: dict[str, str]) -> Any:
    return OURS[method](n_jobs=2).fit(sequences, labels)


def calls_of(classifier: Any, reads: Any) -> Calls:
    table = classify(reads, classifier, details=True, n_jobs=2)
    mass = table.filter(regex=r"Rank \d+ confidence").fillna(0).to_numpy()
    labels = [
        [";".join(names[: rank + 1]) for rank in range(mass.shape[1])]
        for names in map(split_ranks, table["Best taxon"])
    ]
    return Calls(np.array(labels), mass)


@functools.cache
def fitted(data: Path, name: str, eighth: int | None, method: str) -> Any:
    return fit(method, *(references.load(data, name) if eighth is None else references.split(data, name, eighth)[:2]))


def held_out_calls(options: argparse.Namespace, name: str, method: str) -> Calls:
    """The other tools take hours, so their calls are kept in the work folder."""
    split = references.split(options.data, name, options.eighth)
    if method in OURS:
        return calls_of(fitted(options.data, name, options.eighth, method), split.reads)
    path = options.work / "accuracy" / f"{name}.{options.eighth}.{method}.npz"
    if not path.exists():
        taxonomy, support, _ = peers.classify(method, options.work, *split)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, labels=taxonomy.labels[support.nodes].astype(str), mass=support.mass)
    return Calls(**np.load(path))


def outcomes(split: Split, observed: np.ndarray, rank: int) -> np.ndarray:
    clades = {split_ranks(label)[:rank] for label in {split.labels[key] for key in split.sequences}}
    truth = np.array([split.labels[key] for key in split.reads])
    return name_outcomes(
        truth, np.where([split_ranks(one)[:rank] in clades for one in truth], truth, ""), observed, rank
    )


def f_measure(counted: np.ndarray, weights: Any = 1) -> float:
    return name_f_measure(*(counted.T * weights).sum(axis=1, keepdims=True)).item()


def held_out(options: argparse.Namespace) -> None:
    methods = [*OURS, *options.peers]
    figure = Figure((11, 5.6), layout="constrained")
    panels = dict(
        zip([(rank, name) for rank in RANKS for name in references.SIX], figure.subplots(2, 6).flat, strict=True)
    )
    cells: dict[str, dict[str, dict[str, tuple[float, int]]]] = defaultdict(lambda: defaultdict(dict))
    for name in options.sets:
        split = references.split(options.data, name, options.eighth)
        for method, colour in zip(methods, COLOURS, strict=False):
            if (method, name) in TOO_SLOW:
                continue
            calls = held_out_calls(options, name, method)
            for title, from_last in RANKS.items():
                rank = calls.mass.shape[1] + from_last
                counted = outcomes(split, calls.at(rank, CONFIDENCES[method]), rank)
                cells[title][name][method] = f_measure(counted), counted[:, 1].sum()
                if axes := panels.get((title, name)):
                    order = np.argsort(-calls.mass[:, rank - 1], kind="stable")
                    curve = np.cumsum(outcomes(split, calls.at(rank, 0), rank)[order], axis=0) * 100 / len(order)
                    curve = curve[np.diff(calls.mass[order, rank - 1], append=-1) != 0]
                    axes.plot(curve[:, 1], curve[:, 0], color=colour, linewidth=1.2, label=method)
                    axes.plot(*counted.mean(axis=0)[1::-1] * 100, "o", color=colour, markersize=5)
                    axes.set_title(f"{name}, {title}", fontsize=9)
    for title, by_name in cells.items():
        harness.header(f"{title.capitalize()}: F-measure (wrong names)", *methods)
        for name, scores in by_name.items():
            harness.row(name, *("{:.3f} ({})".format(*scores[one]) if one in scores else "" for one in methods))
        rows = [by_name[name] for name in references.SIX if name in by_name]
        six = np.array([[scores.get(method, (np.nan, np.nan)) for method in methods] for scores in rows])
        means, ratios = six[..., 0].mean(axis=0), (six[..., 1] / six[:, 1:2, 1]).mean(axis=0)
        harness.row("Mean of the six", *(f"{f:.3f} ({ratio:.2f}x)" for f, ratio in zip(means, ratios, strict=True)))
    if options.figure:
        figure.supxlabel(
            "Wrong names, in % of the held-out sequences. Lines run over all confidences; dots are the defaults.",
            fontsize=10,
        )
        figure.supylabel("Right names, in %", fontsize=10)
        figure.legend(
            handles=figure.axes[0].get_legend_handles_labels()[0], loc="outside upper center", ncols=5, frameon=False
        )
        figure.savefig(options.figure, dpi=110, metadata={"Software": None})


def exact_copies(options: argparse.Namespace) -> None:
    """Classify copies of the references. Each should get the real names that its identical references agree on."""
    harness.header("Copies that get the agreed name", *OURS)
    for name in options.sets:
        sequences, labels, _ = references.split(options.data, name, options.eighth)
        owners = defaultdict(set)
        for key, bases in sequences.items():
            owners[bases].add(split_ranks(labels[key]))
        reads = references.some_of({key: bases for key, bases in sequences.items() if len(bases) >= 50})
        agreed = []
        for bases in reads.values():
            names = [set(rank) for rank in zip(*owners[bases], strict=False)]
            lineage = [rank.pop() for rank in names[: [len(rank) == 1 for rank in [*names, ()]].index(False)]]
            while lineage and not is_real_name(lineage[-1]):
                lineage.pop()
            agreed.append(tuple(lineage))
        shares = []
        for method in OURS:
            called = classify(reads, fitted(options.data, name, options.eighth, method), n_jobs=2)["Taxon"].map(
                split_ranks
            )
            shares.append(np.mean([one[: len(wanted)] == wanted for one, wanted in zip(called, agreed, strict=True)]))
        harness.row(name, *shares)


def missing_clades(options: argparse.Namespace) -> None:
    """Remove an eighth of the named genera or families, and classify up to 20 sequences of each."""
    harness.header(
        "Removed", "Reads", *(f"{method}: {what}" for what in ("phylum kept", "wrong name") for method in OURS)
    )
    for name in "refseq-v4", "gtdb-v4", "its2-cbs":
        sequences, labels = references.load(options.data, name)
        for title, rank in ("genera", 6), ("families", 5):
            ranks = pd.Series({key: split_ranks(labels[key])[:rank] for key in sequences})
            is_removed = ranks.map(
                lambda names: is_real_name(names[-1]) and references.eighth_of(names[-1]) == options.eighth
            )
            rest = {key: sequences[key] for key in ranks.index[~is_removed]}
            phyla = {names[:2] for names in ranks[~is_removed]}
            keys = [key for key, names in ranks[is_removed].groupby(ranks).head(20).items() if names[:2] in phyla]
            called = [
                classify([sequences[key] for key in keys], fit(one, rest, labels), n_jobs=2)["Taxon"].map(split_ranks)
                for one in OURS
            ]
            kept = [
                np.mean([one[:2] == true[:2] for one, true in zip(calls, ranks[keys], strict=True)]) for calls in called
            ]
            wrong = [
                calls.map(lambda one, rank=rank: any(map(is_real_name, one[rank - 1 :]))).mean() for calls in called
            ]
            harness.row(f"{name}, {ranks[keys].nunique()} {title}", len(keys), *kept, *wrong)


def mocks(options: argparse.Namespace) -> None:
    """Weighted by reads, against Greengenes. A read that has two expected labels is left out."""
    harness.header("F-measure", *(f"{method}: {rank}" for rank in RANKS for method in OURS))
    for mock in sorted(options.data.glob("mocks/mock-*")):
        rows = pd.read_csv(mock / "expected.tsv", sep="\t").groupby("id")["taxonomy"]
        truth = rows.first()[(rows.nunique() == 1) & (rows.first() != "other")]
        table, reads = read_samples(mock / "feature_table.qza"), harness.load(mock / "rep_seqs.qza")
        counts = pd.Series(table.sum("observation"), table.ids("observation"))[truth.index].to_numpy()
        called = [
            classify([reads[key] for key in truth.index], fitted(options.data, "gg97-v4", None, one))["Taxon"]
            for one in OURS
        ]
        harness.row(
            mock.name, *(f_measure(name_outcomes(truth, truth, one, rank), counts) for rank in (6, 7) for one in called)
        )


def real_samples(options: argparse.Namespace) -> None:
    table = read_samples(options.data / "samples/gut-table.qza")
    counts = table.sum("observation") / table.sum()
    harness.header(
        "Gut reads with", *(f"{method}: {what}" for what in ("a genus", "a species", "Escherichia") for method in OURS)
    )
    for name in "gg97-v4", "gtdb-v4", "refseq-v4":
        calls = [
            classify(table.ids("observation"), fitted(options.data, name, None, one), n_jobs=2)["Taxon"] for one in OURS
        ]
        named = [
            one.map(lambda label, rank=rank: any(map(is_real_name, split_ranks(label)[rank - 1 : rank])))
            for rank in (6, 7)
            for one in calls
        ]
        harness.row(
            name, *(float(counts @ marks) for marks in [*named, *(one.str.contains("g__Escherichia") for one in calls)])
        )


def longer_reads(options: argparse.Namespace) -> None:
    """Count the reads whose call contradicts that of their own V4 part, or stops two ranks higher."""
    v4, v3v4, genes = (references.load(options.data, name)[0] for name in ("refseq-v4", "refseq-v3v4", "refseq-16s"))
    keys = list(
        references.some_of({key: "" for key in v3v4 if key in v4 and references.eighth_of(key) == options.eighth})
    )[:500]
    harness.header(
        "Disagree with their V4 part", *(f"{method}: {kind}" for kind in ("V3-V4", "whole genes") for method in OURS)
    )
    for name in "gtdb-v4", "gg97-v4":
        shares = []
        for longer in v3v4, genes:
            for method in OURS:
                classifier = fitted(options.data, name, None, method)
                short, long = (
                    classify([reads[key] for key in keys], classifier)["Taxon"].map(label_key) + ";"
                    for reads in (v4, longer)
                )
                agree = [
                    b.startswith(a) or (a.startswith(b) and a.count(";") - b.count(";") < 2)
                    for a, b in zip(short, long, strict=True)
                ]
                shares.append(1 - np.mean(agree))
        harness.row(name, *shares)


if __name__ == "__main__":
    steps = held_out, exact_copies, missing_clades, mocks, real_samples, longer_reads
    parts = {step.__name__.replace("_", "-"): step for step in steps}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--sets", nargs="+", default=references.NAMES)
    arguments.add_argument("--peers", nargs="*", default=[name for name in CONFIDENCES if name not in OURS])
    arguments.add_argument("--figure", type=Path, help="a PNG file to draw")
    harness.run_parts(arguments.parse_args(), parts)
