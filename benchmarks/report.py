"""How well `summarize-classification` estimates novelty, and what a checklist settles."""

import argparse
import time

import harness
import numpy as np
import pandas as pd
import references
from accuracy import Truth

from q2_taxoclass import NeighborsClassifier, classify, read_checklist, read_samples, summarize_classification
from q2_taxoclass.core.call_text import OFF_CHECKLIST
from q2_taxoclass.reference.clades import GENUS

N_FEATURES = 600


def estimates(options: argparse.Namespace) -> None:
    harness.header("Set", "New genera", "Estimated")
    rng = np.random.default_rng(0)
    for name in "refseq-v4", "its2-cbs", "coi-diptera":
        split = references.novel_split(options.data, name, options.eighth)
        truth = Truth.of(split)
        classifier = NeighborsClassifier(n_jobs=2).fit(split.sequences, split.labels)
        identities = classify(split.reads, classifier, n_jobs=2)["Identity"].to_numpy()
        is_judged = (truth.labels != "").all(axis=1) & ~np.isnan(identities)
        has_known_genus = truth.is_known[:, 0]
        for share in 0.05, 0.25, 0.5:
            new = rng.choice(identities[is_judged & ~has_known_genus], round(share * N_FEATURES))
            known = rng.choice(identities[is_judged & has_known_genus], N_FEATURES - len(new))
            novelty = classifier.novelty_of(np.append(new, known))
            harness.row(name, share, float(novelty.estimated[:, GENUS].mean()))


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
