"""What neighbors' search loses and saves by stopping early, beside the whole search and a far more thorough one."""

import argparse
import time
from dataclasses import replace

import harness
import numpy as np
import references

from q2_taxoclass.core.sequences import Sequences, encode
from q2_taxoclass.locate.stretches import locate
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.arrays import as_record
from q2_taxoclass.search.hits import Hits
from q2_taxoclass.search.index import Index

N_READS = 1000
EXCESSES = (0, 3, 5)  # edits beyond the best hit
MISSING_COST = 0.1  # edits for each base of the read that a reference lacks
CASES = {
    "V4 with 1 to 4 substitutions, Greengenes": ("gg97-v4", None),
    "Gut V4, RefSeq": ("refseq-v4", "gut-hifi/reads.fasta.xz"),
    "ASVs of 150 bases, RefSeq": ("refseq-v4", "samples/asvs-150nt.fasta.gz"),
    "Whole gut genes, RefSeq": ("refseq-16s", "gut-hifi/genes.fasta.xz"),
    "Held-out ITS1, UNITE": ("unite-its1", "unite-its1/query.qza"),
}


def taxa_within(hits: Hits, reads: Sequences, taxa: np.ndarray, limits: np.ndarray) -> list[set[int]]:
    """Return the taxa of each read's hits that are no further than its limit."""
    parts = (np.split(one, hits.offsets[1:-1]) for one in (taxa[hits.table["reference"]], distances(hits, reads)))
    return [set(own[edits <= limit]) for own, edits, limit in zip(*parts, limits, strict=True)]


def distances(hits: Hits, reads: Sequences) -> np.ndarray:
    n_missing = reads.lengths.repeat(np.diff(hits.offsets)) - (hits.table["read_end"] - hits.table["read_start"])
    return hits.table["distance"] + MISSING_COST * n_missing


def compare(title: str, reference: Reference, texts: list[str]) -> None:
    reads = locate(Sequences.pack(map(encode, texts[:N_READS])), reference.screen).stretches
    members = np.unique(reference.sequences.digests()[:, 0], return_index=True)[1]
    index = Index.build(reference.sequences, members)
    taxa = reference.taxa[members]
    thorough = replace(index, search_constants=as_record(index.constants._replace(budget=500))).search(reads, 256)
    best = np.array([own.min(initial=np.inf) for own in np.split(distances(thorough, reads), thorough.offsets[1:-1])])
    for stops_early in False, True:
        start = time.process_time()
        hits = index.search(reads, 64, stops_early=stops_early)
        microseconds = (time.process_time() - start) / len(reads) * 1e6
        shares = []
        for excess in EXCESSES:
            wanted, found = (taxa_within(one, reads, taxa, best + excess) for one in (thorough, hits))
            shares.append(np.mean([len(a & b) / len(a) for a, b in zip(wanted, found, strict=True) if a]))
        n_hits = round(len(hits.table) / len(reads))
        harness.row(title, "early" if stops_early else "whole", n_hits, *shares, f"{microseconds:.0f}")


def main(options: argparse.Namespace) -> None:
    harness.header("Reads", "Search", "Hits", *(f"Within {excess}" for excess in EXCESSES), "Microseconds")
    for title, (name, path) in CASES.items():
        sequences, labels = references.as_published(options.data, name)
        reads = harness.load(options.data / path) if path else harness.mutants(sequences, N_READS)
        compare(title, Reference.build(sequences, labels, ReferenceSettings()), list(reads.values()))


if __name__ == "__main__":
    main(harness.parser(__doc__).parse_args())
