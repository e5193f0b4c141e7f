"""Today's references, and the eighths of them that are held out."""

import argparse
import functools
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import harness
from harness import Fasta

from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings

TUNING, REPORTING = 0, 1  # Choices were made on one eighth, and the manual reports another.
MAX_READS = 2000
REVERSE_806 = "ATTAGA[AT]ACCC[CGT].GTAGTCC"
REGIONS = {
    "refseq-v4": re.compile(f"GTG[CT]CAGC[AC]GCCGCGGTAA(.{{200,300}}?){REVERSE_806}"),
    "refseq-v3v4": re.compile(f"CCTACGGG.GGC[AT]GCAG(.{{350,500}}?){REVERSE_806}"),
}
SIX = ["refseq-v4", "refseq-v3v4", "refseq-16s", "its2-cbs", "its-yeast", "coi-diptera"]
NAMES = [*SIX, "fish-12s", "silva119-18s-v4", "gtdb-v4", "unite-its1"]


class Split(NamedTuple):
    sequences: Fasta
    labels: dict[str, str]  # of the sequences and of the reads
    reads: Fasta


@functools.cache
def load(data: Path, name: str) -> tuple[Fasta, dict[str, str]]:
    """Every tool gets, and is judged by, labels with one name for each species and one lineage for each genus."""
    sequences, labels = as_published(data, name)
    reference = Reference.build(sequences, labels, ReferenceSettings())
    repaired = dict(zip(reference.ids, reference.taxonomy.labels[reference.taxa], strict=True))
    return {key: sequences[key] for key in repaired}, repaired


@functools.cache
def as_published(data: Path, name: str) -> tuple[Fasta, dict[str, str]]:
    if name in harness.FILES:
        return harness.reference(argparse.Namespace(data=data), name)
    if name in REGIONS:
        genes, labels = as_published(data, "refseq-16s")
        return {key: found[1] for key, gene in genes.items() if (found := REGIONS[name].search(gene))}, labels
    return harness.load(data / name / "reference.fasta.xz"), read_taxonomy(data / name / "taxonomy.tsv.xz")


def eighth_of(key: str) -> int:
    return zlib.crc32(key.encode()) % 8


def some_of(sequences: Fasta) -> Fasta:
    """Return at most MAX_READS of the sequences, drawn without regard to their order."""
    return {key: sequences[key] for key in sorted(sequences, key=lambda key: zlib.crc32(key.encode()))[:MAX_READS]}


def split(data: Path, name: str, eighth: int) -> Split:
    sequences, labels = load(data, name)
    held = {key: bases for key, bases in sequences.items() if eighth_of(key) == eighth}
    return Split({key: bases for key, bases in sequences.items() if key not in held}, labels, some_of(held))


def novel_split(data: Path, name: str, eighth: int) -> Split:
    """Like `split`, but the rest also lacks an eighth of the named orders, of the families and of the genera."""
    sequences, labels, reads = split(data, name, eighth)

    def is_removed(label: str) -> bool:
        return any(
            one[0] in "ofg" and is_real_name(one) and eighth_of(one) == eighth and one != "o__Diptera"
            for one in split_ranks(label)
        )

    return Split({key: bases for key, bases in sequences.items() if not is_removed(labels[key])}, labels, reads)


def its_benchmark(data: Path) -> Split:
    """A read's label takes the reference's lineage for its genus, so that only the genus and the species are judged."""
    sequences, labels = load(data, "its-benchmark")
    lineages = {split_ranks(label)[-2]: label.rpartition(";")[0] for label in labels.values()}
    reads, expected = (
        harness.load(data / "its-benchmark/reads.fasta.xz"),
        read_taxonomy(data / "its-benchmark/expected.tsv.xz"),
    )
    truth = {
        f"read_{key}": f"{lineages.get(split_ranks(label)[-2], label.rpartition(';')[0])};{label.rpartition(';')[2]}"
        for key, label in expected.items()
    }
    return Split(sequences, labels | truth, {f"read_{key}": bases for key, bases in reads.items()})


@functools.cache
def any_split(data: Path, name: str, eighth: int) -> Split:
    """Like `split`, but its-benchmark comes with reads of its own."""
    return its_benchmark(data) if name == "its-benchmark" else split(data, name, eighth)
