"""extract-reads beside q2-feature-classifier's, on Greengenes' whole genes: time, memory and agreement."""

import argparse
import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness
from harness import Cost

from q2_taxoclass import extract_reads
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings

PAIRS = {
    "V4": ("GTGYCAGCMGCCGCGGTAA", "GGACTACNVGGGTWTCTAAT"),
    "V3-V4": ("CCTACGGGNGGCWGCAG", "GACTACHVGGGTATCTAATCC"),
    "V4-V5": ("GTGYCAGCMGCCGCGGTAA", "CCGYCAATTYMTTTRAGTTT"),
    "V1-V2": ("AGAGTTTGATCMTGGCTCAG", "TGCTGCCTCCCGTAGGAGT"),
}


def through_the_api(plugin: str, folder: Path, pair: str) -> Cost:
    """Run the action in this process on a few genes, to warm up, and then on all."""
    import qiime2

    warnings.simplefilter("ignore")
    action = qiime2.sdk.PluginManager().get_plugin(id=plugin).actions["extract_reads"]
    for name in "few.qza", "genes.qza":
        genes = qiime2.Artifact.load(folder / name)
        with harness.watching(os.getpid(), above_start=True) as cost:
            (reads,) = action(genes, *PAIRS[pair])
    reads.save(str(folder / f"{plugin}.qza"))
    return cost


def stock(options: argparse.Namespace) -> None:
    harness.header("Primers", "Stock", "Ours", "Faster by", "Identical amplicons", "Only stock", "Only ours", "Differ")
    for pair in options.pairs:
        costs, reads = [], []
        for plugin in "feature_classifier", "taxoclass":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                costs.append(fresh.submit(through_the_api, plugin, options.work, pair).result())
            reads.append(harness.load(options.work / f"{plugin}.qza"))
        theirs, ours = reads
        both = theirs.keys() & ours.keys()
        same = sum(theirs[name] == ours[name] for name in both)
        counts = len(theirs) - len(both), len(ours) - len(both), len(both) - same
        identical = f"{same:,} of {len(theirs | ours):,} ({same / len(theirs | ours):.2%})"
        harness.row(pair, *costs, f"{costs[0].seconds / costs[1].seconds:.0f}x", identical, *counts)


def interfaces(options: argparse.Namespace) -> None:
    (f_primer, r_primer), folder = PAIRS[options.pairs[0]], options.work
    genes, labels = harness.load(folder / "genes.fasta"), harness.read_taxonomy(folder / "taxonomy.tsv")
    harness.header(f"{options.pairs[0]}, {len(genes):,} genes, two threads", "Time and memory")
    for title, command in {
        "`qiime taxoclass extract-reads`": "qiime taxoclass extract-reads --i-sequences genes.qza --p-n-jobs 2 "
        f"--p-f-primer {f_primer} --p-r-primer {r_primer} --o-reads reads.qza",
        "`taxoclass extract-reads`": f"taxoclass extract-reads genes.fasta --f-primer {f_primer} --r-primer {r_primer} "
        "--n-jobs 2 -o reads.fasta",
        "`taxoclass fit neighbors` with primers": "taxoclass fit neighbors genes.fasta taxonomy.tsv "
        f"--f-primer {f_primer} --r-primer {r_primer} --n-jobs 2 -o model",
    }.items():
        harness.row(title, harness.run(*command.split(), cwd=folder))
    with harness.watching(os.getpid(), above_start=True) as cost:
        extract_reads(genes, f_primer, r_primer, n_jobs=2)
    harness.row("`extract_reads` in Python", cost)
    harness.header("Primers", "Genes", "Kept by extract-reads", "Kept by a fit", "Taxa that a fit loses")
    for pair in options.pairs:
        f_primer, r_primer = PAIRS[pair]
        reference = Reference.build(genes, labels, ReferenceSettings(f_primer=f_primer, r_primer=r_primer, n_jobs=2))
        extracted = extract_reads(genes, f_primer, r_primer, n_jobs=2)
        harness.row(
            pair, *(f"{len(one):,}" for one in (genes, extracted, reference.ids, reference.summary["lost_taxa"]))
        )


def main() -> None:
    parts = {"stock": stock, "interfaces": interfaces}
    arguments = harness.parser(__doc__, parts)
    arguments.add_argument("--pairs", nargs="+", choices=PAIRS, default=list(PAIRS))
    arguments.add_argument("--every", type=int, default=1, help="use every n-th gene, for a quick trial")
    options = arguments.parse_args()
    genes, labels = harness.reference(options, "genes")
    for name, every in ("genes", options.every), ("few", 1000):
        harness.as_artifact(harness.write_fasta(options.work / f"{name}.fasta", harness.hold_out(genes, every)[1]))
    harness.write_taxonomy(options.work / "taxonomy.tsv", labels)
    harness.run_parts(options, parts)


if __name__ == "__main__":
    main()
