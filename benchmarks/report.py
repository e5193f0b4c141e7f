"""How well `summarize-classification` estimates novelty and finds a habitat, and what a checklist settles."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
import references
from accuracy import Truth

from q2_taxoclass import NeighborsClassifier, classify, read_checklist, read_samples, summarize_classification
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.data.habitats import HABITATS
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.changes import CONFLICT, RENAMED, find_changes
from q2_taxoclass.evaluation.resemblance import NO_HABITAT, find_resemblance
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
    reads = harness.load(folder / "reads.fasta.xz")
    samples = read_samples(folder / "table.tsv.xz")
    names = read_checklist(folder / "checklist.txt")
    plain = StudyCalls.of(classify(reads, classifier), samples)
    listed = StudyCalls.of(classify(reads, classifier, checklist=names), samples)

    species = listed.table["Taxon"].str.partition("s__")[2]
    members = [[name for name in plain.distinct[code].candidates if name in names] for code in plain.codes]
    members = pd.Series(members, species.index)
    is_open = plain.has_reason(Reason.TIE) & (members.map(len) == 1)
    is_unlisted = ~plain.table["Taxon"].str.partition("s__")[2].isin(names)
    is_off = plain.is_named["Species"] & (plain.table["Identity"] == 1) & is_unlisted
    harness.header("Bering Sea", "Features", "Share")
    harness.row("Ties with one listed member that get it", is_open.sum(), (species == members.str[0])[is_open].mean())
    harness.row("Exact matches off the list that keep their species", is_off.sum(), (species[is_off] != "").mean())
    for title, calls in ("without", plain), ("with", listed):
        has_species = calls.is_named["Species"]
        harness.row(f"Reads with a species, {title} the checklist", has_species.sum(), calls.share_of(has_species))
    print(species[listed.where(lambda call: call.is_off_checklist) & (species != "")].value_counts().to_dict())


def real_studies(data: Path) -> Iterator[tuple[str, dict[str, str], Any]]:
    """Yield each 16S study's name, its features' sequences, and its samples."""
    gut = read_samples(data / "samples/gut-table.qza")
    for name in "cohort", "series", "horse":
        own_samples = [sample for sample in gut.ids() if sample.startswith(name)]
        table = gut.filter(own_samples, inplace=False).remove_empty()
        yield name, {bases: bases for bases in table.ids("observation")}, table
    for folder in data / "samples/oral-v4", data / "hmp-paired":
        yield folder.name, harness.load(folder / "reads.fasta.xz"), read_samples(folder / "table.tsv.xz")
    soil = read_samples(data / "samples/soil-table.qza")
    greengenes = harness.load(data / "gg97-v4/reference.fasta.gz")
    yield "soil", {name: greengenes[name] for name in soil.ids("observation")}, soil


def studies(options: argparse.Namespace) -> None:
    """The habitat of each study, the ties that it should settle and does, and the conflicts with GTDB."""
    whole = NeighborsClassifier(n_jobs=2).fit(*references.as_published(options.data, "refseq-16s"))
    refseq = NeighborsClassifier(n_jobs=2).fit(*references.as_published(options.data, "refseq-v4"))
    gtdb = NeighborsClassifier(n_jobs=2).fit(*harness.reference(options, "gtdb-v4"))
    harness.header("Study", "Samples look like", "Ties to settle", "Settled", "Renamed", "In conflict")
    for name, reads, samples in real_studies(options.data):
        classifier = whole if name == "hmp-paired" else refseq  # Its reads are longer than V4.
        calls = StudyCalls.of(classify(reads, classifier, n_jobs=2), samples)
        resemblance = find_resemblance(calls)
        looks = Counter("none" if place == NO_HABITAT else HABITATS[place] for place in resemblance.habitats)
        gains = ["", ""]
        if (habitat := max(looks, key=looks.__getitem__)) != "none":
            helped = StudyCalls.of(classify(reads, classifier, habitat=habitat, n_jobs=2), samples)
            is_deeper = helped.is_named.sum(axis=1) > calls.is_named.sum(axis=1)
            gains[0] = calls.share_of(resemblance.favourites[:, HABITATS.index(habitat)] != "")
            gains[1] = calls.share_of(is_deeper & calls.has_reason(Reason.TIE))
        changes = find_changes(calls, StudyCalls.of(classify(reads, gtdb, n_jobs=2)))["Change"]
        harness.row(name, dict(looks.most_common()), *gains, (changes == RENAMED).mean(), (changes == CONFLICT).mean())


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
        page = options.work / f"{title}.html"
        page.write_text(summarize_classification(table, samples, classifier, table))
        harness.row(title, time.perf_counter() - start, page.stat().st_size / 1e6)


if __name__ == "__main__":
    parts = {step.__name__: step for step in (estimates, checklist, studies, speed)}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    harness.run_parts(arguments.parse_args(), parts)
