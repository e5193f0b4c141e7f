"""Nanopore and PacBio reads against RefSeq's whole genes: read by read, chimeras, and abundances beside Emu."""

import argparse
import functools
import gzip
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import edlib
import harness
import numpy as np
import pandas as pd
import references
from harness import Cost, Fasta

import q2_taxoclass
from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify
from q2_taxoclass.core.taxonomy import UNASSIGNED, split_ranks

RUNS = ["zymo/nanopore-r9-sup", "zymo/nanopore-noisy", "zymo/nanopore-chimeric", "atcc/hifi"]
EMU_RANKS = ["superkingdom", "phylum", "class", "order", "family", "genus", "species"]
N_SPECIES, N_SIMULATED = 100, 2000


def genes(options: argparse.Namespace) -> tuple[Fasta, dict[str, str]]:
    return references.load(options.data, "refseq-16s")


@functools.cache
def model_file(data: Path, work: Path) -> Path:
    q2_taxoclass.save_model(NeighborsClassifier(n_jobs=2).fit(*references.load(data, "refseq-16s")), work / "refseq")
    return work / "refseq"


def reads_of(options: argparse.Namespace, run: str) -> Fasta:
    return harness.load(options.data / f"long-reads/{run}.fastq.xz")


def name_at(label: str, rank: int) -> str:
    """Return the name at a rank without its prefix. Several that are joined are no name, except for these two."""
    name = "".join(split_ranks(label)[rank - 1 : rank])[3:]
    return "" if "/" in name and name != "Escherichia/Shigella" else name


def community_shares(options: argparse.Namespace, run: str, counts: pd.Series) -> list[float]:
    """Return the shares in a genus of the community, another genus, a species of it, and another species."""
    species = set(pd.read_csv(options.data / "long-reads" / run.split("/")[0] / "expected.tsv", sep="\t")["Species"])
    shares = []
    for rank, wanted in (6, {name.split()[0] for name in species} | {"Shigella", "Escherichia/Shigella"}), (7, species):
        names = counts.index.map(functools.partial(name_at, rank=rank))
        shares += [counts[names.isin(wanted)].sum(), counts[~names.isin(wanted) & (names != "")].sum()]
    return [float(share / counts.sum()) for share in shares]


def holding_share(options: argparse.Namespace, run: str, counts: pd.Series) -> float:
    """Return the share in rows that name a species of the community, alone or among others."""
    species = set(pd.read_csv(options.data / "long-reads" / run.split("/")[0] / "expected.tsv", sep="\t")["Species"])

    def holds(label: str) -> bool:
        genus, names = "", set()
        for name in "".join(split_ranks(label)[6:7])[3:].split("/"):
            genus = name.rpartition(" ")[0] or genus
            names.add(f"{genus} {name.rpartition(' ')[2]}")
        return bool(names & species)

    return float(counts[list(map(holds, counts.index))].sum() / counts.sum())


def with_errors(gene: str, rate: float, rng: np.random.Generator) -> str:
    """Two fifths of the errors are substitutions, two fifths deletions and a fifth insertions."""
    bases = list(gene)
    for at in np.flatnonzero(rng.random(len(bases)) < rate):
        kind, other = rng.random(), "ACGT".replace(bases[at], "")[rng.integers(3)]
        bases[at] = other if kind < 0.4 else "" if kind < 0.8 else bases[at] + "ACGT"[rng.integers(4)]
    return "".join(bases)


def read_by_read(options: argparse.Namespace) -> None:
    classifiers = (
        q2_taxoclass.load_model(model_file(options.data, options.work)),
        NaiveBayesClassifier().fit(*genes(options)),
    )
    harness.header(
        "Run", "Classifier", "A genus of it", "Another genus", "A species of it", "Another species", "Chimeras"
    )
    for run in RUNS:
        calls = [classify(reads_of(options, run), one, details=True, n_jobs=2) for one in classifiers]
        is_chimera = calls[0]["Chimera of"].fillna("") != ""
        for classifier, table in zip(classifiers, calls, strict=True):
            shares = community_shares(options, run, table["Taxon"].value_counts())
            harness.row(run, classifier.method, *shares, is_chimera.mean() if table is calls[0] else "")
        if is_chimera.mean() > 0.1:
            for classifier, table in zip(classifiers, calls, strict=True):
                shares = community_shares(options, run, table["Taxon"][~is_chimera].value_counts())
                harness.row(f"{run}, other reads", classifier.method, *shares, "")


def chimeras(options: argparse.Namespace) -> None:
    def flagged(reads: Fasta, classifier: NeighborsClassifier) -> pd.Series:
        return classify(reads, classifier, details=True, n_jobs=2)["Chimera of"].fillna("") != ""

    harness.header("Reads", "Number", "Taken for chimeras")
    true_genes = q2_taxoclass.read_sequences(options.data / "long-reads/zymo/true-16s.fasta.xz")
    genus_of = {header.split()[0]: header.split(";")[5] for header, *_ in true_genes.with_headers()}
    harness.write_fasta(options.work / "true.fasta", dict(true_genes.items()))
    classifier = q2_taxoclass.load_model(model_file(options.data, options.work))
    for run in RUNS[1:3]:
        harness.write_fasta(options.work / "run.fasta", reads := reads_of(options, run))
        command = "vsearch --uchime_ref run.fasta --db true.fasta --uchimeout uchime.tsv"
        harness.run(*command.split(), cwd=options.work)
        found = pd.read_csv(options.work / "uchime.tsv", sep="\t", header=None, index_col=1)
        between = found.index[(found[17] == "Y") & (found[2].map(genus_of) != found[3].map(genus_of))]
        harness.row(f"{run}: uchime's, between genera", len(between), flagged(reads, classifier)[between].mean())

    rng = np.random.default_rng(0)
    for name in "refseq-16s", "refseq-v4", "its-yeast":
        sequences, labels, held_out = references.split(options.data, name, options.eighth)
        removed = {key for key in sequences if references.eighth_of(name_at(labels[key], 6)) == options.eighth}
        classifier = NeighborsClassifier(n_jobs=2).fit({k: v for k, v in sequences.items() if k not in removed}, labels)
        novel = references.some_of({key: sequences[key] for key in removed})
        for title, reads in ("held out", held_out), ("of missing genera", novel):
            for rate in (0, 0.05, 0.12) if name == "refseq-16s" else (0,):
                noisy = {key: with_errors(bases, rate, rng) for key, bases in reads.items()}
                harness.row(f"{name}, {title}, {rate:.0%} errors", len(reads), flagged(noisy, classifier).mean())


def ours(options: argparse.Namespace, *samples: Path) -> tuple[pd.Series, Cost]:
    table = options.work / "abundance.tsv"
    cost = harness.run("taxoclass", "estimate-abundance", model_file(options.data, options.work), *samples, "-o", table)
    return pd.read_csv(table, sep="\t", index_col=0).iloc[:, 0].drop(UNASSIGNED), cost


def emu(options: argparse.Namespace, reads: Path, is_hifi: bool) -> tuple[pd.Series, Cost]:
    (sequences, labels), folder = genes(options), options.work / "emu"
    taxa = {label: number for number, label in enumerate(sorted(set(labels.values())), start=1)}
    named = {f"{taxa[labels[key]]}:refseq:{i}": bases for i, (key, bases) in enumerate(sequences.items())}
    harness.write_fasta(folder / "species_taxid.fasta", named)
    table = pd.DataFrame(map(split_ranks, taxa), pd.Index(taxa.values(), name="tax_id"), EMU_RANKS)
    table.iloc[:, ::-1].to_csv(folder / "taxonomy.tsv", sep="\t")
    preset = "map-pb" if is_hifi else "map-ont"
    arguments = "--db", folder, "--type", preset, "--threads", 2, "--output-dir", folder, "--output-basename", "out"
    cost = harness.run(options.emu, "abundance", reads, *arguments)
    found = pd.read_csv(folder / "out_rel-abundance.tsv", sep="\t").dropna(subset="species")
    return pd.Series(found["abundance"].to_numpy(), found[EMU_RANKS].fillna("").agg("; ".join, axis=1)), cost


def abundances(options: argparse.Namespace, reads: Path, is_hifi: bool) -> Iterator[tuple[str, tuple[pd.Series, Cost]]]:
    yield "ours", ours(options, reads)
    if shutil.which(options.emu):
        yield "Emu", emu(options, reads, is_hifi)


def mocks(options: argparse.Namespace) -> None:
    harness.header("Run", "Tool", "Its genera", "Other genera", "Its species", "Other species", "Held in a row", "Cost")
    for run in RUNS:
        reads = harness.write_fasta(options.work / "run.fasta", reads_of(options, run))
        for tool, (counts, cost) in abundances(options, reads, "hifi" in run):
            harness.row(run, tool, *community_shares(options, run, counts), holding_share(options, run, counts), cost)


def consensus(options: argparse.Namespace) -> None:
    """An ambiguous base of a true gene matches each base that it may be."""
    classifier = q2_taxoclass.load_model(model_file(options.data, options.work))
    rows = q2_taxoclass.estimate_abundance({"run": reads_of(options, RUNS[0])}, classifier, consensus=True).consensus
    true_genes = harness.load(options.data / "long-reads/zymo/true-16s.fasta.xz").values()
    alike = [
        (code, base)
        for code, bases in zip("RYKMSW", ["AG", "CT", "GT", "AC", "CG", "AT"], strict=True)
        for base in bases
    ]
    harness.header("Row", "Reads", "Identity to a true gene")
    for row in rows[rows["Reads"] >= 30].itertuples():
        edits = min(
            edlib.align(row.Sequence, gene.upper(), "HW", additionalEqualities=alike)["editDistance"]
            for gene in true_genes
        )
        harness.row(row.Taxon.split("g__")[-1][:50], row.Reads, f"{1 - edits / len(row.Sequence):.2%}")


def crowded(options: argparse.Namespace) -> None:
    """A million V4 reads of genera with hundreds of near species, with up to four substitutions each."""
    sequences, labels = references.load(options.data, "refseq-v4")
    model, genera = options.work / "v4", ("Streptomyces", "Pseudomonas", "Bacillus", "Mycobacterium", "Vibrio")
    q2_taxoclass.save_model(NeighborsClassifier(n_jobs=2).fit(sequences, labels), model)
    pool = {key: bases for key, bases in sequences.items() if name_at(labels[key], 6) in genera}
    reads = harness.write_fasta(options.work / "crowded.fasta", harness.mutants(pool, 1_000_000))
    harness.header("Command", "Cost")
    for command in "classify", "estimate-abundance":
        harness.row(command, harness.run("taxoclass", command, model, reads, "-o", options.work / "table"))


def simulated(options: argparse.Namespace) -> None:
    """Each species' reads come from one of its references, and abundances are log-normal."""
    sequences, labels = genes(options)
    whole = {labels[key]: bases for key, bases in sequences.items() if len(bases) > 1400}
    columns = "L1, genera", "L1, species", "Reads at species", "False species", "Their share", "Cost"
    harness.header("Errors", "Tool", *columns)
    for seed, rate in enumerate([0.002, 0.05]):
        rng = np.random.default_rng([options.eighth, seed])
        shares = rng.lognormal(0, 1.5, N_SPECIES)
        drawn = rng.choice(rng.choice(sorted(whole), N_SPECIES, replace=False), N_SIMULATED, p=shares / shares.sum())
        reads = {f"read{i}": with_errors(whole[label], rate, rng) for i, label in enumerate(drawn)}
        path, truth = harness.write_fasta(options.work / "run.fasta", reads), pd.Series(Counter(drawn)) / len(drawn)
        for tool, (counts, cost) in abundances(options, path, rate < 0.01):
            found, errors = counts / counts.sum(), []
            for rank in 6, 7:  # A read that stops above the rank is missing there, and is in no wrong taxon.
                true, called = (one.groupby(functools.partial(name_at, rank=rank)).sum() for one in (truth, found))
                called = called.drop("", errors="ignore")
                errors.append(float(true.sub(called, fill_value=0).abs().sum()))
            false = called[~called.index.isin(true.index) & (called >= 0.5 / N_SIMULATED)]
            harness.row(f"{rate:.1%}", tool, *errors, float(called.sum()), len(false), float(false.sum()), cost)


def speed(options: argparse.Namespace) -> None:
    """A run of 96 barcodes, each with its own errors on top of real reads, so that no two reads are the same."""
    real, rng = [*reads_of(options, RUNS[0]).values(), *reads_of(options, RUNS[2]).values()], np.random.default_rng(0)
    harness.header("Reads", "Samples", "Cost", "Reads a second")
    for n_samples, depth in (1, 20_000), (96, options.depth):
        folder = options.work / f"run-{n_samples}-{depth}"
        for sample in range(0 if folder.exists() else n_samples):
            (barcode := folder / f"barcode{sample:02}").mkdir(parents=True)
            with gzip.open(barcode / "reads.fastq.gz", "wt", compresslevel=1) as file:
                for i in range(depth):
                    read = with_errors(real[rng.integers(len(real))], 0.003, rng)
                    file.write(f"@read{i}\n{read}\n+\n{'5' * len(read)}\n")
        cost = ours(options, folder)[1]
        harness.row(f"{n_samples * depth:,}", n_samples, cost, f"{n_samples * depth / cost.seconds:,.0f}")
    classifier = q2_taxoclass.load_model(model_file(options.data, options.work))
    for run in RUNS:
        reads = [with_errors(read, 0.002, rng) for read in [*reads_of(options, run).values()] * 8]
        classify(reads[:10], classifier)
        with harness.watching(os.getpid()) as cost:
            classify(reads, classifier, n_jobs=2)
        harness.row(f"{len(reads):,} of {run}, classify in Python", 1, cost, f"{len(reads) / cost.seconds:,.0f}")


if __name__ == "__main__":
    parts = {
        step.__name__.replace("_", "-"): step
        for step in (read_by_read, chimeras, mocks, consensus, simulated, crowded, speed)
    }
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--emu", default="emu", help="Emu's command")
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--depth", type=int, default=10_417, help="reads in each of the 96 samples")
    harness.run_parts(arguments.parse_args(), parts)
