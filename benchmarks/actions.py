"""The actions that `speed.py` leaves out, through every interface, on small and large inputs."""

import argparse
import gzip
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import biom
import harness
import qiime2
from primers import PAIRS

import q2_taxoclass as tc
from q2_taxoclass.io.feature_tables import read_samples

SIZES = {"small": 50, "large": 1}  # Every n-th reference, read and sample is used.
N_READS, N_LONG_READS, N_BARCODES = 100_000, 24_000, 12
FORWARD, REVERSE = PAIRS["V4"]
REFERENCE = "--i-reference-reads reference.qza --i-reference-taxonomy taxonomy.qza --p-n-jobs 2"


class Action(NamedTuple):
    """The same work for each interface, in the folder that `prepare` fills. Some use the outputs of others."""

    qiime: str
    command: str | None = None
    python: Callable[[], Any] | None = None


ACTIONS = {
    "`extract-reads`": Action(
        f"extract-reads --i-sequences genes.qza --p-f-primer {FORWARD} --p-r-primer {REVERSE} --p-n-jobs 2 "
        "--o-reads out",
        f"extract-reads genes.fasta --f-primer {FORWARD} --r-primer {REVERSE} -o out",
        lambda: tc.extract_reads(tc.read_sequences("genes.fasta"), FORWARD, REVERSE, n_jobs=2),
    ),
    "fit consensus": Action(
        f"fit-classifier-consensus {REFERENCE} --o-classifier consensus.qza",
        "fit consensus reference.fasta taxonomy.tsv -o consensus",
        lambda: tc.ConsensusClassifier(n_jobs=2).fit(*tc.read_reference("reference.fasta", "taxonomy.tsv")),
    ),
    "`classify` by consensus": Action(
        "classify --i-reads reads.qza --i-classifier consensus.qza --p-n-jobs 2 --o-classification calls.qza",
        "classify consensus reads.fasta -o calls.tsv",
        lambda: tc.classify(tc.read_sequences("reads.fasta"), tc.load_model("consensus"), n_jobs=2),
    ),
    "`classify-partitioned`": Action(
        "classify-partitioned --i-reads reads.qza --i-classifier v4.qza --p-n-jobs 2 --o-classification out"
    ),
    "`estimate-abundance`": Action(
        "estimate-abundance --i-sequences run.qza --i-classifier whole.qza --p-n-jobs 2 --output-dir abundance",
        "estimate-abundance whole run -o out --report page",
        lambda: tc.estimate_abundance(tc.read_sample_files(["run"]), tc.load_model("whole"), n_jobs=2).report(),
    ),
    "`generate-class-weights`": Action(
        "generate-class-weights --i-samples table.qza --i-classifier v4.qza --p-n-jobs 2 --o-class-weight out",
        "generate-class-weights v4 table.qza -o out",
        lambda: tc.generate_class_weights(read_samples("table.qza"), tc.load_model("v4"), n_jobs=2),
    ),
    "`evaluate-classification`": Action(
        "evaluate-classification --i-expected-taxonomy calls.qza --i-observed-taxonomy calls.qza --o-visualization out",
        "evaluate-classification calls.tsv calls.tsv -o out --report page",
        lambda: tc.evaluate_classification(tc.read_taxonomy("calls.tsv"), tc.read_taxonomy("calls.tsv")).report(),
    ),
    "`summarize-classification`": Action(
        "summarize-classification --i-classification calls.qza --o-visualization out",
        "summarize-classification calls.tsv -o out",
        lambda: tc.summarize_classification(tc.read_classification("calls.tsv")),
    ),
    "`check-reference`": Action(
        f"check-reference {REFERENCE} --o-problems problems --o-cleaned-taxonomy cleaned --o-report out",
        "check-reference reference.fasta taxonomy.tsv -o out --report page",
        lambda: tc.check_reference(*tc.read_reference("reference.fasta", "taxonomy.tsv"), n_jobs=2).report(),
    ),
    "`cross-validate`": Action(
        f"cross-validate {REFERENCE} --i-samples table.qza --o-scores scores --o-report out",
        "cross-validate reference.fasta taxonomy.tsv --samples table.qza -o out --report page",
        lambda: tc.cross_validate(
            *tc.read_reference("reference.fasta", "taxonomy.tsv"), read_samples("table.qza"), n_jobs=2
        ).report(),
    ),
    "`summarize-classifier`": Action(
        "summarize-classifier --i-classifier v4.qza --o-visualization out", "summarize v4 -o out"
    ),
    "`convert-classifier`": Action(
        "convert-classifier --i-classifier v4.qza --o-converted-classifier out",
        "convert v4.qza -o out",
        lambda: tc.save_model(tc.load_model("v4.qza"), "out"),
    ),
}


def prepare(options: argparse.Namespace, folder: Path, every: int) -> None:
    (sequences, labels), (genes, gene_labels) = (harness.reference(options, name) for name in ("gg97-v4", "genes"))
    sequences, genes = (harness.hold_out(one, every)[1] for one in (sequences, genes))
    inputs = {"reference": sequences, "genes": genes, "reads": harness.mutants(sequences, N_READS // every, 2)}
    for name, records in inputs.items():
        harness.as_artifact(harness.write_fasta(folder / f"{name}.fasta", records))
    harness.as_artifact(harness.write_taxonomy(folder / "taxonomy.tsv", {key: labels[key] for key in sequences}))

    table = qiime2.Artifact.load(options.data / "samples/gut-table.qza").view(biom.Table)
    table = table.filter(table.ids()[::every], inplace=False).remove_empty()
    qiime2.Artifact.import_data("FeatureTable[Frequency]", table).save(str(folder / "table.qza"))

    (folder / "run").mkdir()
    for barcode in range(N_BARCODES):
        community = harness.hold_out(genes, len(genes) // 200)[1]
        with gzip.open(folder / f"run/s{barcode}_0_L001_R1_001.fastq.gz", "wt", compresslevel=1) as file:
            for key, read in harness.mutants(community, N_LONG_READS // N_BARCODES // every, barcode).items():
                file.write(f"@{key}\n{read}\n+\n{'5' * len(read)}\n")
    layout = "CasavaOneEightSingleLanePerSampleDirFmt"
    qiime2.Artifact.import_data("SampleData[SequencesWithQuality]", folder / "run", layout).save(str(folder / "run"))

    # A fifth of the genes is about as many as RefSeq has.
    for name, reference in ("v4", (sequences, labels)), ("whole", (harness.hold_out(genes, 5)[1], gene_labels)):
        tc.save_model(tc.NeighborsClassifier(n_jobs=2).fit(*reference), folder / name)
        model = qiime2.Artifact.import_data("TaxonomicClassifier", folder / name, "TaxoclassModelFormat")
        model.save(str(folder / f"{name}.qza"))


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments.add_argument("--only", nargs="+", default=[""], help="words from the titles of the rows")
    options = arguments.parse_args()
    options.data, options.genes, options.work = (one.resolve() for one in (options.data, options.genes, options.work))
    harness.header("Action", "Input", "`qiime`", "`taxoclass`", "Python")
    for size in options.sizes:
        if not (folder := options.work / f"actions-{size}").exists():
            prepare(options, folder, SIZES[size])
        os.chdir(folder)
        shutil.rmtree("abundance", ignore_errors=True)
        for title, action in ACTIONS.items():
            if not any(word in title for word in options.only):
                continue
            cells = [harness.run("qiime", "taxoclass", *action.qiime.split()), "", ""]
            if action.command:
                cells[1] = harness.run("taxoclass", *action.command.split())
            if action.python:
                with harness.watching(os.getpid()) as cost:
                    action.python()
                cells[2] = f"{cost.seconds:.2f} s"
            harness.row(title, size, *cells)


if __name__ == "__main__":
    main()
