"""Large inputs, as whole `taxoclass` processes: a reference of SILVA's size, a million reads, a stock GTDB model."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pandas as pd

from q2_taxoclass import read_class_weights

N_SEQUENCES = 430_000
METHODS = ("naive-bayes", "neighbors")
SPECIES_DIVERGENCE, STRAIN_DIVERGENCE = 0.015, 0.005
WEIGHTS = "silva-labels/weights-animal-distal-gut.qza"


def simulate(labels: list[str], founders: list[str]) -> Iterator[tuple[str, str]]:
    """Yield (label, sequence). Each genus descends from a real sequence, and species' sizes have a heavy tail."""
    rng, letters = np.random.default_rng(0), np.frombuffer(b"ACGT", np.uint8)

    def mutated(bases: np.ndarray, rate: float) -> np.ndarray:
        places = rng.integers(len(bases), size=rng.poisson(rate * len(bases) * 4 / 3))
        changed = bases.copy()
        changed[places] = letters[rng.integers(4, size=len(places))]
        return changed

    shares = rng.lognormal(0, 2.5, len(labels))
    sizes = 1 + rng.multinomial(N_SEQUENCES - len(labels), shares / shares.sum())
    genera, names = pd.factorize(pd.Series([label.rpartition(";")[0] for label in labels]))
    chosen = np.sort(rng.choice(len(founders), len(names), replace=False))
    for label, genus, size in zip(labels, genera, sizes, strict=True):
        species = mutated(np.frombuffer(founders[chosen[genus]].encode(), np.uint8), SPECIES_DIVERGENCE)
        for _ in range(size):
            yield label, mutated(species, STRAIN_DIVERGENCE).tobytes().decode()


def silva(options: argparse.Namespace) -> None:
    labels = sorted(read_class_weights(options.data / WEIGHTS))
    reads, weights = options.data / "samples/asvs-150nt.fasta.gz", ("--class-weight", options.data / WEIGHTS)
    harness.header("Reference", "Method", "Fit", "Model", "Classify 19,682 ASVs")
    for name, title in ("gg97-v4", "V4"), ("genes", "full length"):
        sequences, lineages = harness.reference(options, name)
        rows = dict(enumerate(simulate(labels, [sequences[key] for key in sorted(sequences, key=lineages.get)])))
        files = (
            harness.write_fasta(options.work / f"silva-{name}.fasta", {key: row[1] for key, row in rows.items()}),
            harness.write_taxonomy(options.work / f"silva-{name}.tsv", {key: row[0] for key, row in rows.items()}),
        )
        for method in METHODS:
            model = options.work / f"silva-{name}-{method}.taxoclass"
            fit = harness.run("taxoclass", "fit", method, *files, *weights, "-o", model)
            harness.row(title, method, fit, harness.size_of(model), classify(model, reads, options))


def classify(model: Path, reads: Path, options: argparse.Namespace) -> harness.Cost:
    return harness.run("taxoclass", "classify", model, reads, "-o", options.work / "calls.tsv")


def million(options: argparse.Namespace) -> None:
    sequences, model = harness.reference(options, "gg97-v4")[0], options.work / "model.taxoclass"
    files = [harness.write_fasta(options.work / f"{n}.fasta", harness.mutants(sequences, n)) for n in (10**5, 10**6)]
    harness.header("Method", "100,000 reads", "1,000,000 reads", "Their table")
    for method in METHODS:
        harness.run("taxoclass", "fit", method, *(options.data / one for one in harness.FILES["gg97-v4"]), "-o", model)
        costs = [classify(model, reads, options) for reads in files]
        harness.row(method, *costs, harness.size_of(options.work / "calls.tsv"))


def shared_sequence(options: argparse.Namespace) -> None:
    """5,000 taxa that share one sequence, as the species of a large genus can, beside as many others."""
    others = dict(list(harness.reference(options, "gg97-v4")[0].items())[:5001])
    shared = others.popitem()[1]
    sequences = {f"shared{i}": shared for i in range(5000)} | others
    labels = {key: f"k__K; f__F{i // 5000}; g__G{i // 50}; s__s{i}" for i, key in enumerate(sequences)}
    files = harness.write_fasta(options.work / "shared.fasta", sequences), options.work / "shared.tsv"
    harness.write_taxonomy(files[1], labels)
    reads = harness.write_fasta(options.work / "reads.fasta", harness.mutants({"shared": shared}, 5000))
    harness.header("5,000 taxa that share a sequence, on 4 threads", "Fit", "Classify 5,000 reads")
    model, threads = options.work / "model.taxoclass", ("--n-jobs", 4)
    fit = harness.run("taxoclass", "fit", "neighbors", *files, *threads, "-o", model)
    harness.row(
        "neighbors", fit, harness.run("taxoclass", "classify", model, reads, *threads, "-o", options.work / "out")
    )


def stock_model(options: argparse.Namespace) -> None:
    work, (reference, taxonomy) = options.work, (options.data / file for file in harness.FILES["gtdb-v4"])
    reads = harness.load(options.data / "gg97-v4/reads-20k.fasta.gz")
    reads = harness.as_artifact(harness.write_fasta(work / "reads.fasta", reads))
    model, stock = work / "stock-gtdb.qza", ("qiime", "feature-classifier")
    if not model.exists():
        inputs = "--i-reference-reads", reference, "--i-reference-taxonomy", taxonomy
        harness.run(*stock, "fit-classifier-naive-bayes", *inputs, "--o-classifier", model)
    inputs = "--i-reads", reads, "--i-classifier", model, "--o-classification"
    harness.header(f"A stock GTDB model of {harness.size_of(model)}", "20,000 reads")
    harness.row("qiime feature-classifier", harness.run(*stock, "classify-sklearn", *inputs, work / "theirs.qza"))
    harness.row("qiime taxoclass", harness.run("qiime", "taxoclass", "classify", *inputs, work / "ours.qza"))
    harness.row("taxoclass", classify(model, reads, options))
    harness.run("taxoclass", "convert", model, "-o", converted := work / "converted.taxoclass")
    harness.row(f"taxoclass, converted to {harness.size_of(converted)}", classify(converted, reads, options))
    theirs, ours = (pd.Series(harness.read_taxonomy(work / name)) for name in ("theirs.qza", "ours.qza"))
    harness.row("identical calls", harness.agreement(theirs, ours))


if __name__ == "__main__":
    parts = {"silva": silva, "million": million, "shared-sequence": shared_sequence, "stock-model": stock_model}
    harness.run_parts(harness.parser(__doc__, parts).parse_args(), parts)
