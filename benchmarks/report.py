"""How well `summarize-classification` estimates novelty and wrong names, and what a checklist settles."""

import argparse
import time

import harness
import numpy as np
import pandas as pd
import references
from accuracy import Truth, calls_of

from q2_taxoclass import NeighborsClassifier, classify, read_checklist, read_samples, summarize_classification
from q2_taxoclass.evaluation.calls import Calls
from q2_taxoclass.pipeline.stops import OFF_CHECKLIST
from q2_taxoclass.reference.clades import GENUS

N_FEATURES = 600


def estimates(options: argparse.Namespace) -> None:
    harness.header("Set", "New genera", "Estimated", "Wrong genera", "Estimated", "Wrong species", "Estimated")
    for name in "refseq-v4", "its2-cbs", "coi-diptera":
        split, rng = references.novel_split(options.data, name, options.eighth), np.random.default_rng(0)
        classifier, truth = NeighborsClassifier(n_jobs=2).fit(split.sequences, split.labels), Truth.of(split)
        table, scored = classify(split.reads, classifier, n_jobs=2), calls_of(classifier, split.reads)
        is_judged = (truth.labels != "").all(axis=1) & table["Identity"].notna()
        new, known = (np.flatnonzero(is_judged & (truth.is_known[:, 0] == one)) for one in (False, True))
        is_wrong = [truth.outcomes(scored.at(column, 0.7), column)[:, 1] for column in (0, 1)]
        for share in 0.05, 0.25, 0.5:
            chosen = np.append(
                rng.choice(new, round(share * N_FEATURES)), rng.choice(known, round((1 - share) * N_FEATURES))
            )
            calls = Calls.of(table.iloc[chosen].reset_index(drop=True))
            novelty = classifier.novelty_of(calls.table["Identity"].to_numpy())
            wrong = [
                (int(marks[chosen].sum()), round(calls.chances_of_error(rank, novelty).sum()))
                for marks, rank in zip(is_wrong, ("Genus", "Species"), strict=True)
            ]
            harness.row(name, share, float(novelty.estimated[:, GENUS].mean()), *wrong[0], *wrong[1])


def checklist(options: argparse.Namespace) -> None:
    folder = options.data / "samples/bering-12s"
    classifier = NeighborsClassifier(n_jobs=2).fit(*references.as_published(options.data, "fish-12s"))
    reads, names = harness.load(folder / "reads.fasta.xz"), read_checklist(folder / "checklist.txt")
    plain, listed = (classify(reads, classifier, checklist=one) for one in (None, names))
    counts = pd.read_csv(folder / "table.tsv.xz", sep="\t", index_col=0).sum(axis=1)
    species, had_species = listed["Taxon"].str.partition("s__")[2], plain["Taxon"].str.contains("s__")
    members = plain["Candidates"].map(lambda text: [name for name in text.split(" | ") if name in names])
    is_open = (plain["Reason"] == "tie") & (members.map(len) == 1)
    is_off = had_species & (plain["Identity"] == 1) & ~plain["Taxon"].str.partition("s__")[2].isin(names)
    harness.header("Bering Sea", "Features", "Share")
    harness.row("Ties with one listed member that get it", is_open.sum(), (species == members.str[0])[is_open].mean())
    harness.row("Exact matches off the list that keep their species", is_off.sum(), (species[is_off] != "").mean())
    for title, marks in ("without", had_species), ("with", species != ""):
        harness.row(
            f"Reads with a species, {title} the checklist", marks.sum(), counts @ marks[counts.index] / counts.sum()
        )
    print(species[listed["Reason"].str.contains(OFF_CHECKLIST) & (species != "")].value_counts().to_string())


def speed(options: argparse.Namespace) -> None:
    classifier = NeighborsClassifier(n_jobs=2).fit(*references.load(options.data, "refseq-v4"))
    folder = options.data / "samples/oral-v4"
    calls = classify(harness.load(folder / "reads.fasta.xz"), classifier, n_jobs=2)
    rng = np.random.default_rng(0)
    many = calls.sample(100_000, replace=True, random_state=0).set_axis([rng.bytes(16).hex() for _ in range(100_000)])
    many["Confidence"] = rng.uniform(0.7, 1, len(many))
    counts = pd.DataFrame((rng.random((1000, len(many)), np.float32) < 0.01).astype(np.uint8), columns=many.index)
    harness.header("Study", "Seconds", "MB")
    for title, table, samples in ("oral", calls, read_samples(folder / "table.tsv.xz")), ("large", many, counts):
        start = time.perf_counter()
        (page := options.work / f"{title}.html").write_text(summarize_classification(table, samples, classifier, table))
        harness.row(title, time.perf_counter() - start, page.stat().st_size / 1e6)


if __name__ == "__main__":
    parts = {step.__name__: step for step in (estimates, checklist, speed)}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    harness.run_parts(arguments.parse_args(), parts)
