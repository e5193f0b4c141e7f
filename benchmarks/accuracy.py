"""Real names at the defaults and without weights: neighbors beside naive Bayes, SINTAX, IDTAXA, DADA2, top hit."""

import argparse
import functools
import re
from collections import defaultdict
from itertools import pairwise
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

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify, read_samples, read_sequences
from q2_taxoclass.core.names import Kind, Rank, is_real_name
from q2_taxoclass.core.taxonomy import Taxonomy, label_key, split_ranks
from q2_taxoclass.evaluation.metrics import name_f_measure, name_outcomes
from q2_taxoclass.pipeline.stops import short_name
from q2_taxoclass.reports.charts import COLOURS

OURS = {"neighbors": NeighborsClassifier, "naive-bayes": NaiveBayesClassifier}
# Each tool's default confidence, or for SINTAX the one that its author recommends
CONFIDENCES = {"neighbors": 0.7, "naive-bayes": 0.7, "sintax": 0.8, "idtaxa": 0.6, "dada2": 0.5, "top-hit": 0}
SLOW = {
    "dada2": ["its2-cbs", "its-yeast", "coi-diptera"],
    "idtaxa": ["refseq-v4", "its2-cbs", "coi-diptera"],
}  # only these
RANKS = {"genus": Rank.GENUS, "species": Rank.SPECIES}
BANDS = [0, 0.85, 0.9, 0.95, 0.97, 0.99, 1, 2]  # of identity


class Calls(NamedTuple):
    """For each read, a tool's best genus and species (columns), as lineages, and its confidence in each."""

    labels: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, taxonomy: Taxonomy, nodes: np.ndarray, mass: np.ndarray) -> "Calls":
        """Take the nodes of each read's best lineage, and their confidences."""
        is_named = np.append(np.where(taxonomy.kinds <= Kind.STRAIN, taxonomy.ranks, 0), 0)[nodes]
        marks = np.stack([is_named == rank for rank in RANKS.values()], axis=2)
        chosen, has_rank = marks.argmax(axis=1), marks.any(axis=1)
        labels = taxonomy.labels[np.take_along_axis(nodes, chosen, 1)]
        return cls(np.where(has_rank, labels, "").astype(str), np.take_along_axis(mass, chosen, 1) * has_rank)

    def at(self, column: int, confidence: float) -> np.ndarray:
        return np.where(self.mass[:, column] >= confidence, self.labels[:, column], "")


def fit(method: str, sequences: Fasta, labels: dict[str, str]) -> Any:
    return OURS[method](n_jobs=2).fit(sequences, labels)


def calls_of(classifier: Any, reads: Any) -> Calls:
    taxonomy = classifier.model.taxonomy
    supports = classifier.scoring().map(lambda batch: batch.posterior.support(taxonomy), reads, 2)
    return Calls.of(taxonomy, *map(np.concatenate, zip(*supports, strict=True)))


@functools.cache
def fitted(data: Path, name: str, eighth: int | None, method: str) -> Any:
    return fit(method, *(references.load(data, name) if eighth is None else references.split(data, name, eighth)[:2]))


def split_calls(options: argparse.Namespace, split: Split, key: str, method: str) -> Calls:
    """The other tools are slow, so their calls are kept in the work folder."""
    if method in OURS:
        return calls_of(fit(method, split.sequences, split.labels), split.reads)
    path = options.work / "accuracy" / f"{key}.{options.eighth}.{method}.npz"
    if not path.exists():
        taxonomy, support, _ = peers.classify(method, options.work, *split)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **Calls.of(taxonomy, *support)._asdict())
    return Calls(**np.load(path))


class Truth(NamedTuple):
    """For each read, its genus and species (columns) if they are real names, and whether the reference has them."""

    labels: np.ndarray
    is_known: np.ndarray
    weights: np.ndarray  # with which each taxon counts once

    @classmethod
    def of(cls, split: Split) -> "Truth":
        taxonomy, taxa = Taxonomy.from_labels([split.labels[key] for key in [*split.reads, *split.sequences]])
        lineages, n_reads = taxonomy.lineages[taxa], len(split.reads)
        labels = Calls.of(taxonomy, lineages, np.ones(lineages.shape)).labels
        is_known = np.column_stack([np.isin(column[:n_reads], column[n_reads:]) for column in labels.T])
        return cls(labels[:n_reads], is_known, 1 / np.bincount(taxa[:n_reads])[taxa[:n_reads]])

    def outcomes(self, called: np.ndarray, column: int) -> np.ndarray:
        """Return a row for each read: whether its name is right, is wrong, and could have been right."""
        true = self.labels[:, column]
        return (
            np.column_stack([called == true, (called != "") & (called != true), self.is_known[:, column]])
            & (true != "")[:, None]
        )


def f_measure(counted: np.ndarray, weights: Any = 1) -> float:
    return name_f_measure(*(counted.T * weights).sum(axis=1, keepdims=True)).item()


def held_out(options: argparse.Namespace) -> None:
    methods = [*OURS, *options.peers]
    figure = Figure((11, 5.6), layout="constrained")
    panels = dict(
        zip([(rank, name) for rank in RANKS for name in references.SIX], figure.subplots(2, 6).flat, strict=True)
    )
    cells: dict[str, dict[str, dict[str, tuple[float, float]]]] = defaultdict(lambda: defaultdict(dict))
    for name in options.sets:
        split = references.split(options.data, name, options.eighth)
        truth = Truth.of(split)
        for method, colour in zip(methods, COLOURS, strict=False):
            if name not in SLOW.get(method, [name]) or (method not in OURS and name == "silva119-18s-v4"):
                continue
            calls = split_calls(options, split, name, method)
            for column, title in enumerate(RANKS):
                counted = truth.outcomes(calls.at(column, CONFIDENCES[method]), column)
                if calls.mass[:, column].any():
                    cells[title][name][method] = f_measure(counted, truth.weights), truth.weights @ counted[:, 1]
                    if axes := panels.get((title, name)):
                        order, shares = (
                            np.argsort(-calls.mass[:, column], kind="stable"),
                            100 * truth.weights / truth.weights.sum(),
                        )
                        curve = np.cumsum(
                            (truth.outcomes(calls.at(column, 0), column) * shares[:, None])[order], axis=0
                        )
                        curve = curve[np.diff(calls.mass[order, column], append=-1) != 0]
                        axes.plot(curve[:, 1], curve[:, 0], color=colour, linewidth=1.2, label=method)
                        axes.plot(*(shares @ counted)[1::-1], "o", color=colour, markersize=5)
                        axes.set_title(f"{name}, {title}", fontsize=9)
    for title, by_name in cells.items():
        harness.header(f"{title.capitalize()}: F-measure (wrong names)", *methods)
        for name, scores in by_name.items():
            harness.row(name, *("{:.3f} ({:.0f})".format(*scores[one]) if one in scores else "" for one in methods))
        rows = [by_name[name] for name in references.SIX if name in by_name]
        six = np.array([[scores.get(method, (np.nan, np.nan)) for method in methods] for scores in rows])
        means, ratios = six[..., 0].mean(axis=0), (six[..., 1] / six[:, 1:2, 1]).mean(axis=0)
        texts = ["" if np.isnan(f) else f"{f:.3f} ({ratio:.2f}x)" for f, ratio in zip(means, ratios, strict=True)]
        harness.row("Mean of the six", *texts)
    if options.figure:
        figure.supxlabel(
            "Wrong names, in % of the held-out taxa. Lines run over all confidences; dots are the defaults.",
            fontsize=10,
        )
        figure.supylabel("Right names, in %", fontsize=10)
        figure.legend(
            handles=figure.axes[3].get_legend_handles_labels()[0], loc="outside upper center", ncols=6, frameon=False
        )
        figure.savefig(options.figure, dpi=110, metadata={"Software": None})


def independent(options: argparse.Namespace) -> None:
    """The curated ITS2 reads of its-benchmark. Half of them, by a hash of the ID, were used in tuning."""
    split = references.its_benchmark(options.data)
    halves = {
        "all reads": np.ones(len(split.reads), bool),
        "the half not tuned on": np.array([references.eighth_of(key) % 2 == 1 for key in split.reads]),
    }
    truth = Truth.of(split)
    harness.header("its-benchmark: F-measure", "Reads", *RANKS)
    for method in [*OURS, *(one for one in options.peers if one not in SLOW)]:
        calls = split_calls(options, split, "its-benchmark", method)
        for title, chosen in halves.items():
            counted = (truth.outcomes(calls.at(column, CONFIDENCES[method]), column) for column in range(2))
            harness.row(method, title, *(f_measure(one, chosen) for one in counted))
    calibration("its-benchmark", [split])
    calibration("The six sets", [references.split(options.data, name, options.eighth) for name in references.SIX])


def calibration(title: str, splits: list[Split]) -> None:
    """Print neighbors' mean confidence beside the share of its names that are right, by band of identity."""
    rows = []
    for split in splits:
        classifier, truth = fit("neighbors", split.sequences, split.labels), Truth.of(split)
        calls, identity = calls_of(classifier, split.reads), classify(split.reads, classifier, n_jobs=2)["Identity"]
        for column, rank in enumerate(RANKS):
            right, wrong, _ = truth.outcomes(calls.at(column, CONFIDENCES["neighbors"]), column).T
            table = {
                "rank": rank,
                "band": np.digitize(identity, BANDS),
                "claimed": calls.mass[:, column],
                "right": right,
            }
            rows.append(pd.DataFrame(table)[right | wrong])
    bands = [f"{low:.0%} to {high:.0%}" if high < 2 else "100%" for low, high in pairwise(BANDS)]
    harness.header(f"{title}: confidence, share right (names)", *bands)
    for rank, named in pd.concat(rows).groupby("rank"):
        groups = (named[named["band"] == band] for band in range(1, len(BANDS)))
        harness.row(
            rank,
            *(
                f"{one['claimed'].mean():.2f}, {one['right'].mean():.2f} ({len(one):,})" if len(one) else ""
                for one in groups
            ),
        )


def new_organisms(options: argparse.Namespace) -> None:
    """A cell has the share of the known genera's reads that are rightly named, and of the others' that get a name."""
    methods = [*OURS, *(one for one in options.peers if one == "idtaxa")]
    harness.header(
        "Rich in new organisms", "Reads", "New", *methods, "neighbors, with as many wrong genera as the last"
    )
    for name in SLOW["idtaxa"]:
        split = references.novel_split(options.data, name, options.eighth)
        truth = Truth.of(split)
        known, new = (
            (truth.labels[:, 0] != "") & truth.is_known[:, 0],
            (truth.labels[:, 0] != "") & ~truth.is_known[:, 0],
        )
        calls = [split_calls(options, split, f"{name}.novel", method) for method in methods]
        counted = [
            truth.outcomes(one.at(0, CONFIDENCES[method]), 0) for one, method in zip(calls, methods, strict=True)
        ]
        mistakes = np.sort(calls[0].mass[truth.outcomes(calls[0].at(0, 0), 0)[:, 1], 0])[::-1]
        counted.append(truth.outcomes(calls[0].at(0, np.nextafter(mistakes[counted[-1][:, 1].sum()], 1)), 0))
        cells = (f"{one[known, 0].mean():.2f}, {one[new, 1].mean():.2f}" for one in counted)
        harness.row(name, len(split.reads), f"{new.mean():.0%}", *cells)


def ties(options: argparse.Namespace) -> None:
    """Classify the sequences that at least half the references of each of two or three named species have."""
    harness.header("Typical of two or three species", "Reads", "Get a species", "Have all as candidates")
    for name in "refseq-v4", "its2-cbs", "coi-diptera", "gtdb-v4":
        sequences, labels = references.load(options.data, name)
        table = pd.DataFrame({"bases": sequences, "label": labels}).dropna()
        pairs = table.value_counts().div(table["label"].value_counts(), level="label").reset_index(name="share")
        pairs = pairs[(pairs["share"] >= 0.5) & pairs["label"].map(lambda label: is_real_name(split_ranks(label)[-1]))]
        tied = pairs.groupby("bases")["label"].agg(list)
        tied = tied[tied.map(len).isin([2, 3])]
        calls = classify(tied.index, fitted(options.data, name, None, "neighbors"), n_jobs=2)
        listed = [
            {short_name(list(split_ranks(one))) for one in own} <= set(cell.split(" | "))
            for own, cell in zip(tied, calls["Candidates"], strict=True)
        ]
        harness.row(name, len(tied), calls["Taxon"].str.contains("s__").mean(), np.mean(listed))


def true_genes(options: argparse.Namespace) -> None:
    """Classify the 16S genes of the strains in two mock communities, against RefSeq."""
    harness.header("True genes", "Genes", "Right species", "Among the candidates", "Wrong species")
    for mock in "zymo", "atcc":
        records = list(read_sequences(options.data / f"long-reads/{mock}/true-16s.fasta.xz").with_headers())
        epithets = [re.split(r"[._]", header.strip(";"))[-1] for header, _ in records]
        calls = classify([bases for _, bases in records], fitted(options.data, "refseq-16s", None, "neighbors"))
        # Zymo's Bacillus subtilis has since become Bacillus spizizenii.
        right, listed = (
            np.array(
                [one.replace("subtilis", "spizizenii") in cell for one, cell in zip(epithets, calls[name], strict=True)]
            )
            for name in ("Taxon", "Candidates")
        )
        harness.row(mock, len(calls), right.sum(), listed.sum(), (calls["Taxon"].str.contains("s__") & ~right).sum())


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
        joined = [
            classify(table.ids("observation"), fitted(options.data, name, None, one), ties="join", n_jobs=2)["Taxon"]
            for one in OURS
        ]
        named = [
            one.map(lambda label, rank=rank: any(map(is_real_name, split_ranks(label)[rank - 1 : rank])))
            for rank in (6, 7)
            for one in calls
        ]
        harness.row(
            name, *(float(counts @ marks) for marks in [*named, *(one.str.contains("Escherichia") for one in joined)])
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
    steps = (
        held_out,
        independent,
        new_organisms,
        ties,
        true_genes,
        exact_copies,
        missing_clades,
        mocks,
        real_samples,
        longer_reads,
    )
    parts = {step.__name__.replace("_", "-"): step for step in steps}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--sets", nargs="+", default=references.NAMES)
    arguments.add_argument("--peers", nargs="*", default=[name for name in CONFIDENCES if name not in OURS])
    arguments.add_argument("--figure", type=Path, help="a PNG file to draw")
    harness.run_parts(arguments.parse_args(), parts)
