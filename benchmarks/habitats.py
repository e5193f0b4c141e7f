"""What habitats, weights and checklists gain and cost on real studies, and whether their confidence can be trusted."""

import argparse
import functools
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
import references
from accuracy import Truth, f_measure

from q2_taxoclass import (
    NaiveBayesClassifier,
    NeighborsClassifier,
    classify,
    generate_class_weights,
    read_checklist,
)
from q2_taxoclass.core.call_text import short_name
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.data.habitats import HABITATS

# No table has samples of the Human Microbiome Project. The shipped mouth, skin and vagina do, so they are not used.
SITES = {
    "stool": "human-gut",
    "tongue_dorsum": "tests-only/saliva",
    "buccal_mucosa": "tests-only/saliva",
    "supragingival_plaque": "tests-only/plaque",
    "posterior_fornix": "tests-only/vagina",
    "anterior_nares": "skin-bracken",
    "l_retroauricular_crease": "skin-bracken",
    "r_retroauricular_crease": "skin-bracken",
}
SLOPE = 1.87  # of the logarithm of a share against prevalence, as scripts/make_habitats.py finds it in the gut
BANDS = [0.7, 0.8, 0.9, 1.01]  # of confidence


@functools.cache
def fitted(data: Path, name: str, kind: Any = NeighborsClassifier) -> Any:
    return kind(n_jobs=2).fit(*references.as_published(data, name))


def table(data: Path, path: str) -> pd.DataFrame:
    return pd.read_csv(data / path, sep="\t", index_col=0)


def names_at(rank: Rank, calls: pd.DataFrame, classifier: Any) -> pd.Series:
    """Return each call's real name at this rank, or blank."""
    taxonomy = classifier.model.taxonomy
    nodes = taxonomy.ancestors(rank)

    def name(label: str) -> str:
        node = nodes[taxonomy.numbers[label]] if label in taxonomy.numbers else -1
        is_named = node >= 0 and taxonomy.ranks[node] == rank and taxonomy.is_named[node]
        return short_name(list(split_ranks(taxonomy.labels[node]))) if is_named else ""

    return calls["Taxon"].map(name)


def judged_gut(data: Path, reads: dict[str, str], classifier: Any, habitat: str | None) -> pd.DataFrame:
    """Judge each ASV's species by its whole gene. Its `share` is its mean share of a sample."""
    judged = table(data, "gut-hifi/expected.tsv.xz")[["status", "nearest"]]
    counts = table(data, "gut-hifi/table.tsv.xz")
    calls = classify(reads, classifier, habitat=habitat, n_jobs=2)
    judged["share"] = (counts / counts.sum()).mean(axis=1)
    judged["species"] = names_at(Rank.SPECIES, calls, classifier).reindex(judged.index, fill_value="")
    judged = judged.join(calls.reindex(columns=["Confidence", "Reason"]))
    judged["is_known"] = judged["status"].isin(["known", "tie"])
    is_nearest = [row.species in str(row.nearest).split(" | ") for row in judged.itertuples()]
    judged["is_right"] = judged["is_known"] & np.array(is_nearest)
    judged["is_wrong"] = (judged["species"] != "") & ~judged["is_right"] & (judged["status"] != "doubtful")
    return judged


def gut_regions(data: Path) -> dict[str, tuple[str, dict[str, str]]]:
    """Return the reference and the reads of each region. The rule was chosen with V4 foremost."""
    genes = harness.load(data / "gut-hifi/genes.fasta.xz")
    v3v4 = references.REGIONS["refseq-v3v4"]
    return {
        "V4": ("refseq-v4", harness.load(data / "gut-hifi/reads.fasta.xz")),
        "V3-V4": ("refseq-16s", {key: found[1] for key, gene in genes.items() if (found := v3v4.search(gene))}),
        "First 310 bases": ("refseq-16s", {key: gene[:310] for key, gene in genes.items()}),
        "Whole gene": ("refseq-16s", genes),
    }


def gut(options: argparse.Namespace) -> None:
    harness.header("Gut reads", "Classifier", "Habitat", "Right", "Wrong", "F")
    chosen = []
    for region, (name, reads) in gut_regions(options.data).items():
        kinds = {"neighbors": NeighborsClassifier} | ({"naive Bayes": NaiveBayesClassifier} if region == "V4" else {})
        for title, kind in kinds.items():
            for habitat in None, "human-gut":
                judged = judged_gut(options.data, reads, fitted(options.data, name, kind), habitat)
                right, wrong, known = judged["share"] @ judged[["is_right", "is_wrong", "is_known"]].astype(float)
                score = 2 * right / (right + wrong + known)
                harness.row(region, title, habitat or "none", f"{right:.1%}", f"{wrong:.1%}", score)
                if kind is NeighborsClassifier:
                    chosen.append(judged[judged["Reason"] == "chosen by habitat"].query("is_right or is_wrong"))
    harness.header("Confidence of a chosen species", "ASVs", "Mean confidence", "Right")
    pooled = pd.concat(chosen)
    for band, rows in pooled.groupby(pd.cut(pooled["Confidence"], BANDS, right=False), observed=True):
        harness.row(band, len(rows), rows["Confidence"].mean(), rows["is_right"].mean())


def wrong_habitat(options: argparse.Namespace) -> None:
    name, reads = gut_regions(options.data)["V4"]
    classifier = fitted(options.data, name, NeighborsClassifier)
    alone = judged_gut(options.data, reads, classifier, None)
    clear_shares = alone["share"] * (alone["species"] != "")
    harness.header("Habitat given to the gut reads", "Clear matches that keep their species", "Gain a wrong one")
    for habitat in HABITATS:
        judged = judged_gut(options.data, reads, classifier, habitat)
        is_same = judged["species"] == alone["species"]
        gained = judged["share"] @ (judged["is_wrong"] & ~is_same)
        harness.row(habitat, f"{clear_shares @ is_same / clear_shares.sum():.1%}", f"{gained:.1%}")


def hmp(options: argparse.Namespace) -> None:
    """A species is contradicted if MetaPhlAn 2 can see it, and did not in that sample."""
    classifier = fitted(options.data, "refseq-16s", NeighborsClassifier)
    reads = harness.load(options.data / "hmp-paired/reads.fasta.xz")
    counts = table(options.data, "hmp-paired/table.tsv.xz")
    shotgun = table(options.data, "hmp-paired/shotgun-species.tsv.xz")
    shotgun = shotgun.groupby(table(options.data, "hmp-paired/shotgun-names.tsv")["name"]).sum()
    sources = table(options.data, "hmp-paired/samples.tsv")["site"].map(SITES)

    def judged(samples: pd.Index, **prior: Any) -> pd.DataFrame:
        species = names_at(Rank.SPECIES, classify(reads, classifier, n_jobs=2, **prior), classifier)
        shares = counts.loc[species.index, samples] / counts[samples].sum()
        seen = shotgun[samples].reindex(species).to_numpy()
        return pd.DataFrame({"confirmed": (shares * (seen > 0)).sum(), "contradicted": (shares * (seen == 0)).sum()})

    parts = []
    for source, samples in sources.groupby(sources).groups.items():
        prior = {"habitat": source} if source in HABITATS else {"class_weight": _weights(options.data, source)}
        parts.append(judged(samples, **prior))
    both = judged(sources.index).join(pd.concat(parts), rsuffix=" with it")
    harness.header("Table", "Samples", *both)
    for source, rows in [*both.groupby(sources), ("All", both)]:
        harness.row(source, len(rows), *map("{:.1%}".format, rows.mean()))


def _weights(data: Path, source: str) -> dict[str, float]:
    species = table(data, f"habitats/{source}.tsv.xz")
    from_prevalence = species["prevalence"] * np.exp(SLOPE * species["prevalence"])
    return species["mean_abundance"].fillna(from_prevalence).to_dict()


def studies(options: argparse.Namespace) -> None:
    harness.header("Study", "Prior", "Reads with a genus", "With a species", "With a chosen name")
    bering = options.data / "samples/bering-12s"
    for folder, name, priors in (
        (options.data / "samples/oral-v4", "refseq-v4", [{}, {"habitat": "human-mouth"}]),
        (bering, "fish-12s", [{}, {"checklist": read_checklist(bering / "checklist.txt")}]),
    ):
        classifier = fitted(options.data, name, NeighborsClassifier)
        counts = table(folder, "table.tsv.xz").sum(axis=1)
        for prior in priors:
            calls = classify(harness.load(folder / "reads.fasta.xz"), classifier, n_jobs=2, **prior)
            if name == "refseq-v4":
                calls = calls[calls["Taxon"].str.startswith("d__Bacteria")]
            shares = counts[calls.index] / counts[calls.index].sum()
            marks = [names_at(rank, calls, classifier) != "" for rank in (Rank.GENUS, Rank.SPECIES)]
            marks.append(calls["Reason"].str.startswith("chosen"))
            harness.row(folder.name, ", ".join(prior) or "none", *(f"{shares @ one:.1%}" for one in marks))


def own_weights(options: argparse.Namespace) -> None:
    split = references.its_benchmark(options.data)
    classifier = NeighborsClassifier(n_jobs=2).fit(split.sequences, split.labels)
    truth = Truth.of(split)
    weights = generate_class_weights(
        pd.DataFrame(1, ["study"], list(split.reads)), classifier, split.reads, max_unassigned=0.1
    )
    harness.header("Fungal benchmark", "Species F", "Names", "Mean confidence", "Right")
    for title, class_weight in ("No weights", None), ("Its own weights", weights):
        calls = classify(split.reads, classifier, class_weight, n_jobs=2)
        labels = calls["Taxon"].where(names_at(Rank.SPECIES, calls, classifier) != "", "")
        outcomes = truth.outcomes(labels.to_numpy(str), 1)
        is_judged = outcomes[:, :2].any(axis=1)
        confidence = calls["Confidence"][is_judged].mean()
        harness.row(title, f_measure(outcomes), is_judged.sum(), confidence, outcomes[is_judged, 0].mean())

    bering = options.data / "samples/bering-12s"
    classifier = fitted(options.data, "fish-12s", NeighborsClassifier)
    reads = harness.load(bering / "reads.fasta.xz")
    weights = generate_class_weights(table(bering, "table.tsv.xz").T, classifier, reads, max_unassigned=1)
    alone, weighted = (classify(reads, classifier, one) for one in (None, weights))
    is_tie = alone["Reason"] == "tie"
    harness.header("Bering Sea", "Ties", "Named by its own weights")
    harness.row("Features", is_tie.sum(), (names_at(Rank.SPECIES, weighted, classifier)[is_tie] != "").sum())


if __name__ == "__main__":
    parts = {step.__name__: step for step in (gut, wrong_habitat, hmp, studies, own_weights)}
    harness.run_parts(harness.parser(__doc__, parts).parse_args(), parts)
