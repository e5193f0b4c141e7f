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
from judging import GENUS, RANKS, RIGHT, SPECIES, WRONG, BestNames, Truth, f_measure, mock_communities
from matplotlib.figure import Figure
from references import Split

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify, read_samples, read_sequences
from q2_taxoclass.classifiers.neighbors.expectations import NEW_SHARES
from q2_taxoclass.core.call_text import SEPARATOR, short_name
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.reference.resolution import common_ancestor
from q2_taxoclass.reports.charts import COLOURS

OURS = {"neighbors": NeighborsClassifier, "naive-bayes": NaiveBayesClassifier}
# Each tool's default confidence, or for SINTAX the one that its author recommends
CONFIDENCES = {"neighbors": 0.7, "naive-bayes": 0.7, "sintax": 0.8, "idtaxa": 0.6, "dada2": 0.5, "top-hit": 0}
# The slowest tools run on these sets only.
SLOW = {"dada2": ["its2-cbs", "its-yeast", "coi-diptera"], "idtaxa": ["refseq-v4", "its2-cbs", "coi-diptera"]}
RAGGED = "silva119-18s-v4"  # The other tools need lineages of one depth.
IDENTITY_BANDS = [0, 0.85, 0.9, 0.95, 0.97, 0.99, 1, 2]
PROBABILITY_BANDS = [0.3, 0.5, 0.7, 0.9, 1]
N_JOBS = 2


def fit(method: str, sequences: Fasta, labels: dict[str, str]) -> Any:
    return OURS[method](n_jobs=N_JOBS).fit(sequences, labels)


@functools.cache
def fitted(data: Path, name: str, eighth: int | None, method: str) -> Any:
    """Return a classifier for a reference without one eighth, or for all of it."""
    if eighth is None:
        return fit(method, *references.load(data, name))
    split = references.any_split(data, name, eighth)
    return fit(method, split.sequences, split.labels)


def called_labels(reads: Any, classifier: Any, **settings: Any) -> pd.Series:
    return classify(reads, classifier, n_jobs=N_JOBS, **settings)["Taxon"]


def best_names(classifier: Any, reads: Any) -> BestNames:
    taxonomy = classifier.model.taxonomy
    supports = classifier.scoring().map(lambda batch: batch.posterior.support(taxonomy), reads, N_JOBS)
    return BestNames.of(taxonomy, *map(np.concatenate, zip(*supports, strict=True)))


def peers_names(options: argparse.Namespace, split: Split, key: str, method: str) -> BestNames:
    """The other tools are slow, so their calls are kept in the work folder."""
    path = options.work / "accuracy" / f"{key}.{options.eighth}.{method}.npz"
    if not path.exists():
        taxonomy, support, _ = peers.classify(method, options.work, *split)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **BestNames.of(taxonomy, *support)._asdict())
    return BestNames(**np.load(path))


def held_out_names(options: argparse.Namespace, name: str, method: str) -> BestNames:
    split = references.any_split(options.data, name, options.eighth)
    if method in OURS:
        return best_names(fitted(options.data, name, options.eighth, method), split.reads)
    return peers_names(options, split, name, method)


class Score(NamedTuple):
    f_measure: float
    n_wrong: float


def held_out(options: argparse.Namespace) -> None:
    methods = [*OURS, *options.peers]
    figure = Figure((11, 5.6), layout="constrained")
    titles = [(rank, name) for rank in RANKS for name in references.SIX]
    panels = dict(zip(titles, figure.subplots(2, 6).flat, strict=True))
    scores: dict[tuple[str, str, str], Score] = {}  # by rank, set and method
    for name in options.sets:
        truth = Truth.of(references.split(options.data, name, options.eighth))
        for method, colour in zip(methods, COLOURS, strict=False):
            if name not in SLOW.get(method, [name]) or (method not in OURS and name == RAGGED):
                continue
            names = held_out_names(options, name, method)
            for column, rank in enumerate(RANKS):
                if not names.mass[:, column].any():
                    continue
                outcomes = truth.outcomes(names.at(column, CONFIDENCES[method]), column)
                n_wrong = truth.weights @ outcomes[:, WRONG]
                scores[rank, name, method] = Score(f_measure(outcomes, truth.weights), n_wrong)
                if axes := panels.get((rank, name)):
                    _draw_curve(axes, names, truth, column, method, colour)
                    axes.set_title(f"{name}, {rank}", fontsize=9)
    for rank in RANKS:
        _print_scores(scores, rank, options.sets, methods)
    if options.figure:
        caption = "Wrong names, in % of the held-out taxa. Lines run over all confidences; dots are the defaults."
        figure.supxlabel(caption, fontsize=10)
        figure.supylabel("Right names, in %", fontsize=10)
        handles, _ = panels["genus", "its2-cbs"].get_legend_handles_labels()  # Every tool runs on this set.
        figure.legend(handles=handles, loc="outside upper center", ncols=6, frameon=False)
        figure.savefig(options.figure, dpi=110, metadata={"Software": None})


def _draw_curve(axes: Any, names: BestNames, truth: Truth, column: int, method: str, colour: str) -> None:
    percents = 100 * truth.weights / truth.weights.sum()
    order = np.argsort(-names.mass[:, column], kind="stable")
    at_any_confidence = truth.outcomes(names.at(column, 0), column) * percents[:, None]
    is_last_of_its_confidence = np.diff(names.mass[order, column], append=-1) != 0
    curve = np.cumsum(at_any_confidence[order], axis=0)[is_last_of_its_confidence]
    axes.plot(curve[:, WRONG], curve[:, RIGHT], color=colour, linewidth=1.2, label=method)
    default = percents @ truth.outcomes(names.at(column, CONFIDENCES[method]), column)
    axes.plot(default[WRONG], default[RIGHT], "o", color=colour, markersize=5)


def _print_scores(scores: dict[tuple[str, str, str], Score], rank: str, sets: list[str], methods: list[str]) -> None:
    harness.header(f"{rank.capitalize()}: F-measure (wrong names)", *methods)
    for name in sets:
        own = [scores.get((rank, name, method)) for method in methods]
        harness.row(name, *(f"{score.f_measure:.3f} ({score.n_wrong:.0f})" if score else "" for score in own))
    means = []
    for method in methods:
        if all((rank, name, method) in scores for name in references.SIX):
            f_measures, n_wrong = np.transpose([scores[rank, name, method] for name in references.SIX])
            ratios = n_wrong / [scores[rank, name, "naive-bayes"].n_wrong for name in references.SIX]
            means.append(f"{f_measures.mean():.3f} ({ratios.mean():.2f}x)")
        else:
            means.append("")
    harness.row("Mean of the six", *means)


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
        names = held_out_names(options, "its-benchmark", method)
        outcomes = [truth.outcomes(names.at(column, CONFIDENCES[method]), column) for column in (GENUS, SPECIES)]
        for title, chosen in halves.items():
            harness.row(method, title, *(f_measure(at_rank, chosen) for at_rank in outcomes))


def probabilities(options: argparse.Namespace) -> None:
    """Print the mean probability of neighbors' best species, called or not, beside the share that is right.

    The second table weights the reads so that as many are of new species as neighbors assumes.
    """
    bands = [f"{low} to {high}" for low, high in pairwise(PROBABILITY_BANDS)]
    for is_reweighted in False, True:
        harness.header("Reweighted" if is_reweighted else "As they are", "New species", *bands)
        for name in [*options.sets, "its-benchmark"]:
            truth = Truth.of(references.any_split(options.data, name, options.eighth))
            names = held_out_names(options, name, "neighbors")
            reads = pd.DataFrame(
                {
                    "claimed": names.mass[:, SPECIES],
                    "right": names.labels[:, SPECIES] == truth.labels[:, SPECIES],
                    "new": ~truth.is_known[:, SPECIES],
                    "weight": 1.0,
                }
            )[truth.labels[:, SPECIES] != ""]
            new = reads["new"].mean()
            if new == 1:
                continue
            if is_reweighted:
                reads["weight"] = np.where(reads["new"], sum(NEW_SHARES) / new, (1 - sum(NEW_SHARES)) / (1 - new))
            by_band = reads.groupby(pd.cut(reads["claimed"], PROBABILITY_BANDS), observed=False)
            harness.row(name, f"{new:.0%}", *(_claimed_and_right(band) for _, band in by_band))


def identities(options: argparse.Namespace) -> None:
    """Print neighbors' mean confidence beside the share of its names that are right, by band of identity."""
    bands = [f"{low:.0%} to {high:.0%}" if high <= 1 else "100%" for low, high in pairwise(IDENTITY_BANDS)]
    harness.header("Confidence, share right (names)", *bands)
    for title, sets in {"The six sets": references.SIX, "its-benchmark": ["its-benchmark"]}.items():
        tables = defaultdict(list)
        for name in sets:
            split = references.any_split(options.data, name, options.eighth)
            truth = Truth.of(split)
            names = held_out_names(options, name, "neighbors")
            classifier = fitted(options.data, name, options.eighth, "neighbors")
            identity = classify(split.reads, classifier, n_jobs=N_JOBS)["Identity"].to_numpy()
            for column, rank in enumerate(RANKS):
                right, wrong, _ = truth.outcomes(names.at(column, CONFIDENCES["neighbors"]), column).T
                reads = {"identity": identity, "claimed": names.mass[:, column], "right": right, "weight": 1.0}
                tables[rank].append(pd.DataFrame(reads)[right | wrong])
        for rank, parts in tables.items():
            named = pd.concat(parts, ignore_index=True)
            by_band = named.groupby(pd.cut(named["identity"], IDENTITY_BANDS, right=False), observed=False)
            harness.row(f"{title}, {rank}", *(_claimed_and_right(band) for _, band in by_band))


def _claimed_and_right(reads: pd.DataFrame) -> str:
    if reads.empty:
        return ""
    claimed, right = np.average(reads[["claimed", "right"]].astype(float), axis=0, weights=reads["weight"])
    return f"{claimed:.2f}, {right:.2f} ({len(reads):,})"


def new_organisms(options: argparse.Namespace) -> None:
    """A cell has the share of the known genera's reads that are rightly named, and of the others' that get a name."""
    methods = [*OURS, *(one for one in options.peers if one == "idtaxa")]
    harness.header(
        "Rich in new organisms", "Reads", "New", *methods, "neighbors, with as many wrong genera as the last"
    )
    for name in SLOW["idtaxa"]:
        split = references.novel_split(options.data, name, options.eighth)
        truth = Truth.of(split)
        has_genus = truth.labels[:, GENUS] != ""
        is_known = has_genus & truth.is_known[:, GENUS]
        is_new = has_genus & ~is_known
        names = {method: best_names(fit(method, split.sequences, split.labels), split.reads) for method in OURS}
        if "idtaxa" in methods:
            names["idtaxa"] = peers_names(options, split, f"{name}.novel", "idtaxa")
        outcomes = [truth.outcomes(names[method].at(GENUS, CONFIDENCES[method]), GENUS) for method in methods]

        own = names["neighbors"]
        is_wrong = truth.outcomes(own.at(GENUS, 0), GENUS)[:, WRONG]
        surest_first = np.sort(own.mass[is_wrong, GENUS])[::-1]
        confidence = np.nextafter(surest_first[outcomes[-1][:, WRONG].sum()], 1)
        outcomes.append(truth.outcomes(own.at(GENUS, confidence), GENUS))
        cells = (f"{one[is_known, RIGHT].mean():.2f}, {one[is_new, WRONG].mean():.2f}" for one in outcomes)
        harness.row(name, len(split.reads), f"{is_new.mean():.0%}", *cells)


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
        calls = classify(tied.index, fitted(options.data, name, None, "neighbors"), n_jobs=N_JOBS)
        has_all = [
            {short_name(split_ranks(label)) for label in species} <= set(candidates.split(SEPARATOR))
            for species, candidates in zip(tied, calls["Candidates"], strict=True)
        ]
        harness.row(name, len(tied), calls["Taxon"].str.contains("s__").mean(), np.mean(has_all))


def true_genes(options: argparse.Namespace) -> None:
    """Classify the 16S genes of the strains in two mock communities, against RefSeq."""
    harness.header("True genes", "Genes", "Right species", "Among the candidates", "Wrong species")
    for mock in "zymo", "atcc":
        records = list(read_sequences(options.data / f"long-reads/{mock}/true-16s.fasta.xz").with_headers())
        # Zymo's Bacillus subtilis has since become Bacillus spizizenii.
        epithets = [re.split(r"[._]", header.strip(";"))[-1].replace("subtilis", "spizizenii") for header, _ in records]
        classifier = fitted(options.data, "refseq-16s", None, "neighbors")
        calls = classify([bases for _, bases in records], classifier, n_jobs=N_JOBS)
        is_right = np.array([epithet in label for epithet, label in zip(epithets, calls["Taxon"], strict=True)])
        n_listed = sum(epithet in cell for epithet, cell in zip(epithets, calls["Candidates"], strict=True))
        is_wrong = calls["Taxon"].str.contains("s__") & ~is_right
        harness.row(mock, len(calls), is_right.sum(), n_listed, is_wrong.sum())


def exact_copies(options: argparse.Namespace) -> None:
    """Classify copies of the references. Each should get the real names that its identical references agree on."""
    harness.header("Copies that get the agreed name", *OURS)
    for name in options.sets:
        sequences, labels, _ = references.split(options.data, name, options.eighth)
        lineages = defaultdict(set)
        for key, bases in sequences.items():
            lineages[bases].add(split_ranks(labels[key]))
        reads = references.some_of({key: bases for key, bases in sequences.items() if len(bases) >= 50})
        agreed = [_agreed_names(lineages[bases]) for bases in reads.values()]
        shares = []
        for method in OURS:
            called = called_labels(reads, fitted(options.data, name, options.eighth, method)).map(split_ranks)
            shares.append(np.mean([_starts_with(*pair) for pair in zip(called, agreed, strict=True)]))
        harness.row(name, *shares)


def _agreed_names(lineages: set[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the names with which all the lineages start, down to the last real one."""
    shared = list(common_ancestor(list(lineages)))
    while shared and not is_real_name(shared[-1]):
        shared.pop()
    return tuple(shared)


def _starts_with(lineage: tuple[str, ...], start: tuple[str, ...]) -> bool:
    return lineage[: len(start)] == start


def missing_clades(options: argparse.Namespace) -> None:
    """Remove an eighth of the named genera or families, and classify up to 20 sequences of each."""
    titles = (f"{method}: {what}" for what in ("phylum kept", "wrong name") for method in OURS)
    harness.header("Removed", "Reads", *titles)
    for name in "refseq-v4", "gtdb-v4", "its2-cbs":
        sequences, labels = references.load(options.data, name)
        for title, depth in ("genera", 6), ("families", 5):
            clades = pd.Series({key: split_ranks(labels[key])[:depth] for key in sequences})
            is_removed = clades.map(
                lambda names: is_real_name(names[-1]) and references.eighth_of(names[-1]) == options.eighth
            )
            rest = {key: sequences[key] for key in clades.index[~is_removed]}
            phyla = {names[:2] for names in clades[~is_removed]}
            keys = [key for key, names in clades[is_removed].groupby(clades).head(20).items() if names[:2] in phyla]
            kept = []
            wrong = []
            for method in OURS:
                called = called_labels([sequences[key] for key in keys], fit(method, rest, labels)).map(split_ranks)
                kept.append(np.mean([one[:2] == true[:2] for one, true in zip(called, clades[keys], strict=True)]))
                wrong.append(np.mean([any(map(is_real_name, one[depth - 1 :])) for one in called]))
            harness.row(f"{name}, {clades[keys].nunique()} {title}", len(keys), *kept, *wrong)


def mocks(options: argparse.Namespace) -> None:
    """Weighted by reads, against Greengenes."""
    harness.header("F-measure", *(f"{method}: {rank}" for rank in RANKS for method in OURS))
    for mock in mock_communities(options.data):
        calls = [called_labels(mock.reads, fitted(options.data, "gg97-v4", None, method)) for method in OURS]
        by_rank = np.transpose([mock.f_measures(called) for called in calls])
        harness.row(mock.name, *by_rank.ravel())


def real_samples(options: argparse.Namespace) -> None:
    table = read_samples(options.data / "samples/gut-table.qza")
    reads = table.ids("observation")
    shares = table.sum("observation") / table.sum()
    harness.header("Gut reads with", *(f"{method}: {rank}" for rank in RANKS for method in OURS))
    for name in "gg97-v4", "gtdb-v4", "refseq-v4":
        lineages = [called_labels(reads, fitted(options.data, name, None, method)).map(split_ranks) for method in OURS]
        is_named = [
            [len(names) >= depth and is_real_name(names[depth - 1]) for names in called]
            for depth in (6, 7)
            for called in lineages
        ]
        harness.row(name, *(is_named @ shares))


def longer_reads(options: argparse.Namespace) -> None:
    """Count the reads whose call contradicts that of their own V4 part, or stops two ranks higher."""
    v4, v3v4, genes = (references.load(options.data, name)[0] for name in ("refseq-v4", "refseq-v3v4", "refseq-16s"))
    held = {key: v4[key] for key in v3v4 if key in v4 and references.eighth_of(key) == options.eighth}
    keys = list(references.some_of(held))[:500]
    titles = (f"{method}: {kind}" for kind in ("V3-V4", "whole genes") for method in OURS)
    harness.header("Disagree with their V4 part", *titles)
    for name in "gtdb-v4", "gg97-v4":
        shares = []
        for longer in v3v4, genes:
            for method in OURS:
                classifier = fitted(options.data, name, None, method)
                of_parts = called_labels([v4[key] for key in keys], classifier).map(split_ranks)
                of_wholes = called_labels([longer[key] for key in keys], classifier).map(split_ranks)
                agrees = [
                    _starts_with(whole, part) or whole == part[:-1]
                    for part, whole in zip(of_parts, of_wholes, strict=True)
                ]
                shares.append(1 - np.mean(agrees))
        harness.row(name, *shares)


if __name__ == "__main__":
    steps = (
        held_out,
        independent,
        probabilities,
        identities,
        exact_copies,
        mocks,
        real_samples,
        ties,
        true_genes,
        new_organisms,
        missing_clades,
        longer_reads,
    )
    parts = {step.__name__.replace("_", "-"): step for step in steps}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--sets", nargs="+", default=references.NAMES)
    arguments.add_argument("--peers", nargs="*", default=[name for name in CONFIDENCES if name not in OURS])
    arguments.add_argument("--figure", type=Path, help="a PNG file to draw")
    harness.run_parts(arguments.parse_args(), parts)
