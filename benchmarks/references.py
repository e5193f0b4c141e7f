"""Today's references, and the eighths of them that are held out."""

import argparse
import functools
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import harness
from harness import Fasta

from q2_taxoclass.io.taxonomy import read_taxonomy

TUNING, REPORTING = 0, 1  # Choices were made on one eighth, and the manual reports another.
MAX_READS = 2000
REVERSE_806 = "ATTAGA[AT]ACCC[CGT].GTAGTCC"
REGIONS = {
    "refseq-v4": re.compile(f"GTG[CT]CAGC[AC]GCCGCGGTAA(.{{200,300}}?){REVERSE_806}"),
    "refseq-v3v4": re.compile(f"CCTACGGG.GGC[AT]GCAG(.{{350,500}}?){REVERSE_806}"),
}
SIX = ["refseq-v4", "refseq-v3v4", "refseq-16s", "its2-cbs", "its-yeast", "coi-diptera"]
NAMES = [*SIX, "gtdb-v4", "unite-its1"]


class Split(NamedTuple):
    sequences: Fasta
    labels: dict[str, str]  # of the sequences and of the reads
    reads: Fasta


@functools.cache
def load(data: Path, name: str) -> tuple[Fasta, dict[str, str]]:
    if name in harness.FILES:
        return harness.reference(argparse.Namespace(data=data), name)
    if name in REGIONS:
        genes, labels = load(data, "refseq-16s")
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
