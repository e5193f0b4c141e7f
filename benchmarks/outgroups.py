"""How many of Greengenes' archaea and organelles are recognised against RefSeq's bacteria alone.

The reads are cut from whole genes that the shipped outgroups do not hold. All Greengenes' mitochondria are shipped, so
each fifth of them is tried against outgroups without that fifth.
"""

import argparse
import re
import zlib
from collections.abc import Iterator

import harness
import numpy as np
import references
from harness import Fasta

from q2_taxoclass import NeighborsClassifier
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.calls import Calls, Reason
from q2_taxoclass.data.outgroups import Outgroups, read_outgroups
from q2_taxoclass.io.model.opening import read_classifier
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.origins import KnownOrigins
from q2_taxoclass.pipeline.outgroups import OutgroupFinder
from q2_taxoclass.pipeline.settings import ClassifySettings

MAX_READS = 500  # of each kind
N_FOLDS = 5
# What each kind has in its lineage, and the reason that its reads should get
KINDS = {
    "Archaea": ("k__Archaea", Reason.ARCHAEON),
    "Chloroplasts": ("c__Chloroplast", Reason.CHLOROPLAST),
    "Mitochondria": ("f__mitochondria", Reason.MITOCHONDRION),
    # Candidate phyla, which have no type strains
    "Missing phyla": (r"p__(OD1|OP11|OP3|OP8|OP9|TM6|GN02|GN04|WS3|WS6|SR1|NKB19|BRC1|WPS-2|AD3|SBR1093);", None),
    "Cyanobacteria and Rickettsiales": (r"p__Cyanobacteria; c__(?!Chloroplast)|o__Rickettsiales; f__(?!mito)", None),
}
# Loose enough for the primer sites of archaea and organelles
V4 = re.compile("GTG.CAGC.GCCGCGGTAA(.{150,400}?)AT.AGA.AC[CT]C..GTAGTC[CT]")
REGIONS = {
    "V4": lambda gene: found[1] if (found := V4.search(gene)) else "",
    "First 300 bases": lambda gene: gene[:300],
    "Whole gene": lambda gene: gene,
}


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the half of the genes on which the rule was chosen")
    parser.add_argument("--models", nargs=2, metavar=("V4", "WHOLE"), help="neighbors fitted to RefSeq, to save time")
    options = parser.parse_args()
    cut, whole = map(read_classifier, options.models) if options.models else fitted(options)
    genes = held_out_genes(options)

    harness.header("Reads", "Region", "Number", "Recognised", "Taken for another outgroup", "Called bacteria")
    for kind, (_, reason) in KINDS.items():
        for region, cut_region in REGIONS.items():
            reads = {key: read for key, gene in genes[kind].items() if (read := cut_region(gene))}
            parts = list(calls_of(reads, cut if region == "V4" else whole))
            calls = Calls(*map(np.concatenate, zip(*parts, strict=True)))
            is_right = calls.reasons == (reason or -1)
            shares = [is_right, calls.is_outgroup & ~is_right, calls.clades >= 0]
            harness.row(kind, region, len(reads), *(f"{share.mean():.1%}" for share in shares))


def fitted(options: argparse.Namespace) -> Iterator[Classifier]:
    for name in "refseq-v4", "refseq-16s":
        yield NeighborsClassifier().fit(*references.as_published(options.data, name))


def held_out_genes(options: argparse.Namespace) -> dict[str, Fasta]:
    genes, labels = harness.reference(options, "genes")
    shipped = set(read_outgroups().ids)
    half = sorted((key for key in genes if checksum(key) % 2 != options.tuning), key=checksum)
    chosen = {}
    for kind, (pattern, reason) in KINDS.items():
        keys = [key for key in half if re.search(pattern, labels[key])]
        if reason != Reason.MITOCHONDRION:
            keys = [key for key in keys if f"gg_{key}" not in shipped]
        chosen[kind] = {key: genes[key] for key in keys[:MAX_READS]}
    return chosen


def calls_of(reads: Fasta, classifier: Classifier) -> Iterator[Calls]:
    """Classify reads, without the outgroups' genes that they were cut from."""
    outgroups = read_outgroups()
    is_shipped = not {f"gg_{key}" for key in reads}.isdisjoint(outgroups.ids)
    n_folds = N_FOLDS if is_shipped else 1
    for fold in range(n_folds):
        own = {f"gg_{key}": reads[key] for key in list(reads)[fold::n_folds]}
        scoring = classifier.scoring()
        if is_shipped:
            others = [gene for gene in zip(*outgroups, strict=True) if gene[0] not in own]
            known = KnownOrigins(Outgroups(*map(list, zip(*others, strict=True))))
            vars(scoring)["outgroup_finder"] = OutgroupFinder(scoring.scorer.library, known)
        yield from (table.calls for table in classify_reads(own, scoring, ClassifySettings(n_jobs=1)))


def checksum(key: str) -> int:
    return zlib.crc32(key.encode())


if __name__ == "__main__":
    main()
