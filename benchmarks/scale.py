"""Large inputs, as whole `taxoclass` processes: a reference of SILVA's size, ten million reads, a stock GTDB model."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pandas as pd

from q2_taxoclass import read_class_weights

METHODS = ("naive-bayes", "neighbors")
WEIGHTS = "silva-labels/weights-animal-distal-gut.qza"
LETTERS = np.frombuffer(b"ACGT", np.uint8)


def mutated(bases: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    places = rng.integers(len(bases), size=rng.poisson(rate * len(bases) * 4 / 3))
    changed = bases.copy()
    changed[places] = LETTERS[rng.integers(4, size=len(places))]
    return changed


def simulate(
    path: Path, labels: list[str], founders: list[str], n_sequences: int, divergence: float
) -> tuple[Path, Path]:
    """Write a reference. Each genus descends from a founder, and species' sizes have a heavy tail."""
    files, rng = (path.with_suffix(".fasta"), path.with_suffix(".tsv")), np.random.default_rng(0)
    if files[1].exists():
        return files
    shares = rng.lognormal(0, 2.5, len(labels))
    sizes = 1 + rng.multinomial(n_sequences - len(labels), shares / shares.sum())
    genera, names = pd.factorize(pd.Series([label.rpartition(";")[0] for label in labels]))
    chosen = np.sort(rng.choice(len(founders), len(names), replace=False))

    def sequences() -> Iterator[str]:
        for genus, size in zip(genera, sizes, strict=True):
            species = mutated(np.frombuffer(founders[chosen[genus]].encode(), np.uint8), divergence, rng)
            yield from (mutated(species, 0.005, rng).tobytes().decode() for _ in range(size))

    harness.write_fasta(files[0], dict(enumerate(sequences())))
    harness.write_taxonomy(files[1], dict(enumerate(np.array(labels, object).repeat(sizes))))
    return files


def silva(options: argparse.Namespace) -> None:
    labels = sorted(read_class_weights(options.data / WEIGHTS))
    reads, weights = options.data / "samples/asvs-150nt.fasta.gz", ("--class-weight", options.data / WEIGHTS)
    few = harness.write_fasta(options.work / "few.fasta", dict(list(harness.load(reads).items())[:100]))
    harness.header("Reference", "Method", "Fit", "Model", "Classify 100 ASVs", "With a habitat", "Classify 19,682")
    for name, title in ("gg97-v4", "V4"), ("genes", "full length"):
        sequences, lineages = harness.reference(options, name)
        founders = [sequences[key] for key in sorted(sequences, key=lineages.get)]
        files = simulate(options.work / f"silva-{name}", labels, founders, 430_000, 0.015)
        for method in METHODS:
            model = options.work / f"silva-{name}-{method}.taxoclass"
            fit = harness.run("taxoclass", "fit", method, *files, *weights, "-o", model)
            plain = harness.median([classify(model, few, options) for _ in range(3)])
            with_habitat = harness.median([classify(model, few, options, "--habitat", "human-gut") for _ in range(3)])
            harness.row(
                title, method, fit, harness.size_of(model), plain, with_habitat, classify(model, reads, options)
            )


def barcodes(options: argparse.Namespace) -> None:
    """2 million barcodes of 650 bases under 200,000 species, as BOLD and the whole of UNITE have."""
    rng, founders = np.random.default_rng(0), [LETTERS[np.random.default_rng(1).integers(4, size=650)]]
    for n_children, divergence in (20, 0.12), (50, 0.08), (20, 0.06):  # orders, families and genera
        founders = [mutated(parent, divergence, rng) for parent in founders for _ in range(n_children)]
    labels = [f"k__K; o__O{i // 10_000}; f__F{i // 200}; g__G{i // 10}; s__s{i}" for i in range(200_000)]
    files = simulate(options.work / "barcodes", labels, [one.tobytes().decode() for one in founders], 2_000_000, 0.04)
    sources = dict(itertools.islice(harness.read_sequences(files[0]).items(), 0, None, 100))
    reads = [
        harness.write_fasta(options.work / f"barcodes-{n}.fasta", harness.mutants(sources, n)) for n in (100, 20_000)
    ]
    model = options.work / "barcodes.taxoclass"
    fit = harness.run("taxoclass", "fit", "neighbors", *files, "-o", model)
    harness.header("2 million barcodes", "Fit", "Model", "Classify 100", "Classify 20,000")
    harness.row("neighbors", fit, harness.size_of(model), *(classify(model, one, options) for one in reads))


def classify(model: Path, reads: Path, options: argparse.Namespace, *flags: str) -> harness.Cost:
    return harness.run("taxoclass", "classify", model, reads, *flags, "-o", options.work / "calls.tsv")


def ten_million(options: argparse.Namespace) -> None:
    sequences, model = harness.reference(options, "gg97-v4")[0], options.work / "model.taxoclass"
    with (reads := options.work / "ten-million.fasta").open("w") as file:
        for part in range(10):
            file.writelines(
                f">{part}{key}\n{bases}\n" for key, bases in harness.mutants(sequences, 10**6, part).items()
            )
    harness.run(
        "taxoclass", "fit", "naive-bayes", *(options.data / one for one in harness.FILES["gg97-v4"]), "-o", model
    )
    harness.header("Method", "10,000,000 reads")
    harness.row("naive-bayes", classify(model, reads, options))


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
    parts = {
        "silva": silva,
        "barcodes": barcodes,
        "ten-million": ten_million,
        "shared-sequence": shared_sequence,
        "stock-model": stock_model,
    }
    harness.run_parts(harness.parser(__doc__, parts).parse_args(), parts)
