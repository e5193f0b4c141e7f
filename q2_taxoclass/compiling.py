"""taxoclass compile: running every kernel once, on the example data, so that later runs have nothing to compile."""

import contextlib
import gc
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from itertools import islice
from pathlib import Path

import pandas as pd

from q2_taxoclass import api, example_data
from q2_taxoclass.abundance.class_weights import generate_class_weights
from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.core.sequences import record_batches
from q2_taxoclass.io.result_table import write_table
from q2_taxoclass.io.runs.sources import Mates
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.io.taxonomy import read_taxonomy
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.runtime.machine_code import FAMILY_VARIABLE, FOLDER, usable_families
from q2_taxoclass.runtime.second_compiler import wait_for_parent_to_end
from q2_taxoclass.runtime.threads import thread_map

logger = logging.getLogger(__name__)

GENES = example_data.READS.with_name("genes.fasta.gz")
GENE_LABELS = example_data.READS.with_name("genes-taxonomy.tsv.gz")
LONG_READS = example_data.READS.with_name("barcode01.fastq.gz")
V4 = {"f_primer": "GTGYCAGCMGCCGCGGTAA", "r_primer": "GGACTACNVGGGTWTCTAAT"}
NETWORKS = ("cnn", "recurrent")  # Their kernels are those of their encoders.


def compile_kernels() -> None:
    """Compile for each family of processors whose code this one can run, in a process of its own.

    Each kernel's code replaces the earlier only once it is whole, so stopping loses nothing.
    """
    # The processes' standard input is a pipe that only we can write to. It closes however we end, and they then exit.
    read_end, write_end = os.pipe()

    def compile_for(family: str) -> None:
        (FOLDER / family).mkdir(parents=True, exist_ok=True)
        logger.info("Compiling for %s. This takes a few minutes.", family)
        environment = os.environ | {FAMILY_VARIABLE: family, "NUMBA_CPU_NAME": family, "NUMBA_CPU_FEATURES": ""}
        command = [sys.executable, "-m", __name__]
        done = subprocess.run(command, stdin=read_end, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"Compiling for {family} failed: {done.stderr[-2000:]}")

    with open(read_end, "rb"), open(write_end, "wb") as pipe:
        list(thread_map(compile_for, usable_families(), "auto", cancel=pipe.close))
    logger.info("The machine code is in %s.", FOLDER)


def _exit_with_parent(folder: str) -> None:
    wait_for_parent_to_end()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def run_every_kernel(folder: Path) -> None:
    _run_reference_kernels()
    _run_wide_naive_bayes(folder)
    for method in sorted(CLASSIFIERS.keys() - NETWORKS):
        _run_classifier_kernels(method, folder)
    candidates = pd.DataFrame({"method": ["naive-bayes", "neighbors"]})
    reference = SequenceFile(example_data.REFERENCE)
    api.cross_validate(reference, read_taxonomy(example_data.TAXONOMY), candidates=candidates, folds=2)
    _, reads = next(record_batches(SequenceFile(example_data.READS), 9))
    Encoder("hashed-kmer", 7, 100, {}).encode(reads)


def _run_reference_kernels() -> None:
    genes = dict(SequenceFile(GENES).items())
    labels = read_taxonomy(GENE_LABELS)
    name, gene = next(iter(genes.items()))
    # One gene lacks its primer sites, and one genus has two lineages, so that those repairs are made too.
    odd_genes = genes | {"short": api.extract_reads([gene], **V4)[0], "moved": gene}
    odd_labels = labels | {"short": labels[name], "moved": labels[name].replace("f__", "f__Old")}
    api.check_reference(odd_genes, odd_labels, **V4).report()
    with contextlib.suppress(ValueError):  # The message for unsuited primers has a kernel of its own.
        api.extract_reads([gene], "ACGT" * 5, "TTGA" * 5)


def _run_wide_naive_bayes(folder: Path) -> None:
    """Naive Bayes adds up wider numbers for sequences as long as a whole rRNA operon or mitochondrion."""
    genes = _first_genes(8)
    longest = "".join(genes)
    _classify(CLASSIFIERS["naive-bayes"]().fit([longest, genes[0]], ["a", "b"]), [[longest]], folder, None)


def _run_classifier_kernels(method: str, folder: Path) -> None:
    genes = SequenceFile(GENES)
    reads = SequenceFile(example_data.READS)
    long_reads = SequenceFile(LONG_READS)
    two_genes = _first_genes(2)
    fused_reads = [two_genes[0] * 3]
    fitted = CLASSIFIERS[method](**CLASSIFIERS[method].example_settings).fit(genes, read_taxonomy(GENE_LABELS))
    api.save_model(fitted, folder / "model")
    for classifier in fitted, api.load_model(folder / "model"):
        weights = generate_class_weights(pd.DataFrame([[9, 1]], columns=two_genes), classifier)
        _classify(classifier, [genes, reads, long_reads, fused_reads], folder, weights)
    api.classify(reads, fitted, habitat="human-gut")
    if method != "perfect":
        samples = {"long": long_reads, "pairs": Mates(reads, reads)}
        api.estimate_abundance(samples, fitted, assignments=True, consensus=True)
    if method == "naive-bayes":  # A classifier of q2-feature-classifier has this kind of screen.
        counts = (fitted.model.arrays[name] for name in ("starts", "buckets", "counts"))
        fitted.model.screen = PooledScreen.fit(7, *counts)
        _classify(fitted, [reads, long_reads, fused_reads], folder, None)


def _first_genes(n_genes: int) -> list[str]:
    return [bases for _, bases in islice(SequenceFile(GENES).items(), n_genes)]


def _classify(classifier: Classifier, inputs: list, folder: Path, weights: pd.Series | None) -> None:
    for reads in inputs:
        for rule in "top-down", "bottom-up":
            settings = ClassifySettings(confidence_rule=rule, ties="join", details=True)
            with open(folder / "calls", "wb") as file:
                write_table(classify_reads(reads, classifier.scoring(weights), settings, is_whole=False), file)


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # Compiling makes many objects, and looking for cycles among them is slow.
    with tempfile.TemporaryDirectory() as temporary:
        if FAMILY_VARIABLE in os.environ:
            threading.Thread(target=_exit_with_parent, args=[temporary], daemon=True).start()
        run_every_kernel(Path(temporary))
