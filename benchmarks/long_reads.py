"""Nanopore and PacBio reads against RefSeq's whole genes: read by read, chimeras, and abundances beside Emu.

The truth about each real read comes from edlib, an aligner that is not ours: `pip install edlib`.
"""

import argparse
import functools
import gzip
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import edlib
import harness
import numpy as np
import pandas as pd
import references
from harness import Fasta

import q2_taxoclass
from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify
from q2_taxoclass.core.taxonomy import UNASSIGNED, split_ranks

RUNS = ["zymo/nanopore-r9-sup", "zymo/nanopore-noisy", "zymo/nanopore-chimeric", "atcc/hifi"]
EMU_RANKS = ["superkingdom", "phylum", "class", "order", "family", "genus", "species"]
N_SPECIES = 100
N_SIMULATED = 2000
N_COMMON = 500  # reads of a species, beside which its nearest relative has a twentieth as many
N_RARE = 25
CHIMERA_GAIN = 10  # edits that the true genes of two members must save over the best single one
MOST_DIVERGENCE = 0.3  # A read that is further from every true gene has no member, and is not judged.
RENAMED = {
    "Bacillus subtilis": "Bacillus spizizenii",
    "Lactobacillus fermentum": "Limosilactobacillus fermentum",
    "Rhodobacter sphaeroides": "Cereibacter sphaeroides",
}


def genes(options: argparse.Namespace) -> tuple[Fasta, dict[str, str]]:
    return references.load(options.data, "refseq-16s")


@functools.cache
def model_file(data: Path, work: Path) -> Path:
    if not (work / "refseq").exists():
        classifier = NeighborsClassifier(n_jobs=2).fit(*references.load(data, "refseq-16s"))
        q2_taxoclass.save_model(classifier, work / "refseq")
    return work / "refseq"


@functools.cache
def neighbors(data: Path, work: Path) -> NeighborsClassifier:
    return q2_taxoclass.load_model(model_file(data, work))


def reads_of(options: argparse.Namespace, run: str) -> Fasta:
    return harness.load(options.data / f"long-reads/{run}.fastq.xz")


def name_at(label: str, rank: int) -> str:
    """Return the name at a rank without its prefix. Several that are joined are no name, except for these two."""
    name = "".join(split_ranks(label)[rank - 1 : rank])[3:]
    return "" if ("/" in name or name.endswith(" group")) and name != "Escherichia/Shigella" else name


def community_shares(options: argparse.Namespace, run: str, counts: pd.Series) -> list[float]:
    """Return the shares in a genus of the community, another genus, a species of it, and another species."""
    species = set(pd.read_csv(options.data / "long-reads" / run.split("/")[0] / "expected.tsv", sep="\t")["Species"])
    shares = []
    for rank, wanted in (6, {name.split()[0] for name in species} | {"Shigella", "Escherichia/Shigella"}), (7, species):
        names = counts.index.map(functools.partial(name_at, rank=rank))
        shares += [counts[names.isin(wanted)].sum(), counts[~names.isin(wanted) & (names != "")].sum()]
    return [float(share / counts.sum()) for share in shares]


def true_genes(options: argparse.Namespace, run: str) -> dict[str, str]:
    """Return the member of the community that has each distinct gene."""
    file = q2_taxoclass.read_sequences(options.data / "long-reads" / run.split("/")[0] / "true-16s.fasta.xz")
    members = {}
    for (header, *_), (_, bases) in zip(file.with_headers(), file.items(), strict=True):
        name = re.sub("[._]", " ", re.split("[ ;]", header.rstrip("; "))[-1])
        members[bases.upper()] = RENAMED.get(name, name)
    return members


def edits_along(read: str, gene: str) -> np.ndarray:
    """Return the edits up to each base of a read. Bases by which the gene overhangs it cost nothing."""
    edits = np.zeros(len(read) + 1)
    position = 0
    for length, kind in re.findall(r"(\d+)(.)", edlib.align(read, gene, "HW", "path")["cigar"]):
        if kind == "D":
            edits[position] += int(length)
        else:
            edits[position : position + int(length)] += kind != "="
            position += int(length)
    return edits.cumsum()


def truth_of(options: argparse.Namespace, run: str) -> pd.DataFrame:
    """Return each read's nearest member, and whether two members explain it much better, one for each end."""
    path = options.work / f"{run.replace('/', '-')}-truth.tsv"
    if not path.exists():
        gene_members = true_genes(options, run)
        first_gene = next(iter(gene_members))
        members = np.array(list(gene_members.values()))
        rows = {}
        for name, read in reads_of(options, run).items():
            strands = read, read[::-1].translate(str.maketrans("ACGT", "TGCA"))
            read = min(strands, key=lambda one: edlib.align(one, first_gene)["editDistance"])
            read = read[len(read) // 20 : -len(read) // 20]  # without adapters and barcodes
            before = np.array([edits_along(read, gene) for gene in gene_members])
            after = before[:, -1:] - before
            mosaics = before.min(axis=0) + after.min(axis=0)
            of_two = members[before.argmin(axis=0)] != members[after.argmin(axis=0)]
            gain = before[:, -1].min() - mosaics[of_two].min(initial=np.inf)
            rows[name] = members[before[:, -1].argmin()], max(gain, 0), before[:, -1].min() / len(read)
        pd.DataFrame.from_dict(rows, "index", columns=["Member", "Gain", "Divergence"]).to_csv(path, sep="\t")
    truth = pd.read_csv(path, sep="\t", index_col=0)
    truth = truth[truth["Divergence"] <= MOST_DIVERGENCE]
    return truth.assign(Chimera=truth["Gain"] >= CHIMERA_GAIN)


def species_in_rows(abundance: Any) -> dict[str, set[str]]:
    """Return the species that each row names: one, the members of a group, or none."""
    species = {}
    for label, candidates in abundance.taxa["Candidates"].items():
        if len(split_ranks(label)) < len(EMU_RANKS):
            species[label] = set()
        else:
            species[label] = set(candidates.split(" | ")) if label in abundance.groups else {name_at(label, 7)}
    return species


def with_errors(gene: str, rate: float, rng: np.random.Generator) -> str:
    """Two fifths of the errors are substitutions, two fifths deletions and a fifth insertions."""
    bases = list(gene)
    for at in np.flatnonzero(rng.random(len(bases)) < rate):
        kind, other = rng.random(), "ACGT".replace(bases[at], "")[rng.integers(3)]
        bases[at] = other if kind < 0.4 else "" if kind < 0.8 else bases[at] + "ACGT"[rng.integers(4)]
    return "".join(bases)


def read_by_read(options: argparse.Namespace) -> None:
    classifiers = (
        neighbors(options.data, options.work),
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
    zymo = q2_taxoclass.read_sequences(options.data / "long-reads/zymo/true-16s.fasta.xz")
    genus_of = {header.split()[0]: header.split(";")[5] for header, *_ in zymo.with_headers()}
    harness.write_fasta(options.work / "true.fasta", dict(zymo.items()))
    classifier = neighbors(options.data, options.work)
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


def ours(options: argparse.Namespace, reads: Fasta, is_hifi: bool) -> pd.Series:
    """Return the species that each read is counted with, or None if it is set aside."""
    abundance = q2_taxoclass.estimate_abundance({"run": reads}, neighbors(options.data, options.work), assignments=True)
    rows = abundance.assignments.set_index("Read ID")["Taxon"]
    return rows.map((species_in_rows(abundance) | {UNASSIGNED: None}).get)


def emu(options: argparse.Namespace, reads: Fasta, is_hifi: bool) -> pd.Series:
    """Like `ours`, with the species to which Emu gives most of each read."""
    sequences, labels = genes(options)
    folder = options.work / "emu"
    taxa = {label: number for number, label in enumerate(sorted(set(labels.values())), start=1)}
    named = {f"{taxa[labels[key]]}:refseq:{i}": bases for i, (key, bases) in enumerate(sequences.items())}
    harness.write_fasta(folder / "species_taxid.fasta", named)
    table = pd.DataFrame(map(split_ranks, taxa), pd.Index(taxa.values(), name="tax_id"), EMU_RANKS)
    table.iloc[:, ::-1].to_csv(folder / "taxonomy.tsv", sep="\t")
    path = harness.write_fasta(folder / "run.fasta", reads)
    arguments = ["--db", folder, "--type", "map-pb" if is_hifi else "map-ont", "--threads", 1]
    arguments += ["--output-dir", folder, "--output-basename", "out", "--keep-read-assignments"]
    harness.run(options.emu, "abundance", path, *arguments)
    shares = pd.read_csv(folder / "out_read-assignment-distributions.tsv", sep="\t", index_col=0).dropna(how="all")
    species = {str(number): {name_at(label, 7)} - {""} for label, number in taxa.items()}
    likeliest = shares.idxmax(axis=1).to_dict()
    return pd.Series({name: species.get(likeliest.get(name)) for name in reads})


def by_each_tool(options: argparse.Namespace, reads: Fasta, is_hifi: bool) -> Iterator[tuple[str, pd.Series]]:
    yield "ours", ours(options, reads, is_hifi)
    if shutil.which(options.emu):
        yield "Emu", emu(options, reads, is_hifi)


def verdicts(species: pd.Series, truth: pd.Series) -> pd.Series:
    """Judge each read against its own member."""
    members = set(truth)

    def verdict(names: set[str] | None, member: str) -> str:
        if not names:
            return "Set aside" if names is None else "Above species"
        if member in names:
            return "Own species" if len(names) == 1 else "Own group"
        return "Another member" if names & members else "Absent species"

    return pd.Series(list(map(verdict, species[truth.index], truth)), truth.index)


VERDICTS = ["Own species", "Own group", "Another member", "Absent species", "Above species", "Set aside"]


def mocks(options: argparse.Namespace) -> None:
    """The verdicts are shares of the reads that are not chimeras by their true genes."""
    harness.header("Run", "Tool", *VERDICTS, "Chimeras", "Of them set aside", "All set aside", "Own, of all named")
    for run in options.runs:
        truth = truth_of(options, run)
        for tool, species in by_each_tool(options, reads_of(options, run), "hifi" in run):
            judged = verdicts(species, truth["Member"])
            shares = judged[~truth["Chimera"]].value_counts(normalize=True).reindex(VERDICTS, fill_value=0.0)
            is_set_aside = judged == "Set aside"
            own = judged[judged.isin(VERDICTS[:4])].isin(VERDICTS[:2]).mean()
            chimeric = truth["Chimera"].mean(), is_set_aside[truth["Chimera"]].mean()
            harness.row(run, tool, *shares, *chimeric, species.isna().mean(), own)


def study(options: argparse.Namespace) -> None:
    """The Zymo runs as one study: each row's share, then the share of the reads that are nearest to its member."""
    runs = [run for run in RUNS if run.startswith("zymo")]
    samples = {run: reads_of(options, run) for run in runs}
    abundance = q2_taxoclass.estimate_abundance(samples, neighbors(options.data, options.work))
    counts = abundance.counts.drop(UNASSIGNED)
    shares = counts / counts.sum()
    stated = pd.read_csv(options.data / "long-reads/zymo/expected.tsv", sep="\t", index_col=0)["Percent"] / 100
    truths = [truth_of(options, run).query("not Chimera")["Member"].value_counts(normalize=True) for run in runs]
    species = species_in_rows(abundance)
    harness.header("Row", "The maker's share", *runs)
    for label, row in shares[shares.max(axis=1) >= 0.005].iterrows():
        members = list(species[label].intersection(stated.index))
        cells = [f"{share:.1%} ({truth[members].sum():.1%})" for share, truth in zip(row, truths, strict=True)]
        harness.row(split_ranks(label)[-1], f"{stated[members].sum():.1%}", *cells)


def relatives(options: argparse.Namespace) -> None:
    """A species with 5% of the reads of its nearest relative, where `classify` names both of their genes."""
    sequences, labels = genes(options)
    classifier = neighbors(options.data, options.work)
    rng = np.random.default_rng(options.eighth)
    whole = [key for key in rng.permutation(sorted(sequences)) if re.fullmatch("[ACGT]{1400,}", sequences[key])]
    by_species = {labels[key]: key for key in whole}
    genus_of = {label: name_at(label, 6) for label in by_species}
    outcomes = []
    for rare in by_species.values():
        genus = genus_of[labels[rare]]
        others = [key for label, key in by_species.items() if genus_of[label] == genus and key != rare]
        edits = {
            key: edlib.align(sequences[rare][50:-50], sequences[key], "HW", k=30)["editDistance"] for key in others
        }
        near = [key for key in others if edits[key] >= 0]
        if not near:
            continue
        common = min(near, key=edits.__getitem__)
        if classify([sequences[rare], sequences[common]], classifier)["Taxon"].tolist() != [
            labels[rare],
            labels[common],
        ]:
            continue
        sources = [common] * N_COMMON + [rare] * N_RARE
        species = ours(
            options, {str(i): with_errors(sequences[key], 0.03, rng) for i, key in enumerate(sources)}, False
        )
        wanted, unwanted = (name_at(labels[key], 7) for key in (rare, common))
        count = sum(wanted in names and unwanted not in names for names in species.dropna())
        outcomes.append((edits[common], count))
        if abs(count - N_RARE) > N_RARE / 3:
            print(f"Miscounted: {count} of {wanted}, {edits[common]} edits from {unwanted}", flush=True)
        if len(outcomes) == options.n_pairs:
            break
    edits_apart, counts = np.transpose(outcomes)
    harness.header("Samples", "Edits apart: least, median", "Counted within a third", "Counted exactly")
    apart = f"{edits_apart.min()}, {np.median(edits_apart):g}"
    harness.row(len(counts), apart, (abs(counts - N_RARE) <= N_RARE / 3).sum(), (counts == N_RARE).sum())


def consensus(options: argparse.Namespace) -> None:
    """An ambiguous base of a true gene matches each base that it may be."""
    classifier = neighbors(options.data, options.work)
    rows = q2_taxoclass.estimate_abundance({"run": reads_of(options, RUNS[0])}, classifier, consensus=True).consensus
    alike = [
        (code, base)
        for code, bases in zip("RYKMSW", ["AG", "CT", "GT", "AC", "CG", "AT"], strict=True)
        for base in bases
    ]
    harness.header("Row", "Reads", "Identity to a true gene")
    for row in rows[rows["Reads"] >= 30].itertuples():
        edits = min(
            edlib.align(row.Sequence, gene, "HW", additionalEqualities=alike)["editDistance"]
            for gene in true_genes(options, RUNS[0])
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
    harness.header("Errors", "Tool", *VERDICTS)
    for seed, rate in enumerate([0.002, 0.05]):
        rng = np.random.default_rng([options.eighth, seed])
        shares = rng.lognormal(0, 1.5, N_SPECIES)
        drawn = rng.choice(rng.choice(sorted(whole), N_SPECIES, replace=False), N_SIMULATED, p=shares / shares.sum())
        reads = {f"read{i}": with_errors(whole[label], rate, rng) for i, label in enumerate(drawn)}
        truth = pd.Series([name_at(label, 7) for label in drawn], list(reads))
        for tool, species in by_each_tool(options, reads, rate < 0.01):
            judged = verdicts(species, truth).value_counts(normalize=True)
            harness.row(f"{rate:.1%}", tool, *judged.reindex(VERDICTS, fill_value=0.0))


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
        model = model_file(options.data, options.work)
        cost = harness.run("taxoclass", "estimate-abundance", model, folder, "-o", options.work / "table")
        harness.row(f"{n_samples * depth:,}", n_samples, cost, f"{n_samples * depth / cost.seconds:,.0f}")
    classifier = neighbors(options.data, options.work)
    for run in RUNS:
        reads = [with_errors(read, 0.002, rng) for read in [*reads_of(options, run).values()] * 8]
        classify(reads[:10], classifier)
        with harness.watching(os.getpid()) as cost:
            classify(reads, classifier, n_jobs=2)
        harness.row(f"{len(reads):,} of {run}, classify in Python", 1, cost, f"{len(reads) / cost.seconds:,.0f}")


if __name__ == "__main__":
    parts = {
        step.__name__.replace("_", "-"): step
        for step in (read_by_read, chimeras, mocks, study, relatives, consensus, simulated, crowded, speed)
    }
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--emu", default="emu", help="Emu's command")
    arguments.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS, help="the runs of the part 'mocks'")
    arguments.add_argument("--n-pairs", type=int, default=100, help="the samples of the part 'relatives'")
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--depth", type=int, default=10_417, help="reads in each of the 96 samples")
    harness.run_parts(arguments.parse_args(), parts)
