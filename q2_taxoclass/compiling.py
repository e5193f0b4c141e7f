"""taxoclass compile: running every kernel once, on the example data, so that later runs have nothing to compile."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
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
from q2_taxoclass.runtime.threads import thread_map

logger = logging.getLogger(__name__)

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
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def run_every_kernel(folder: Path) -> None:
    data = example_data.READS.parent
    genes, labels = SequenceFile(data / "genes.fasta.gz"), read_taxonomy(data / "genes-taxonomy.tsv.gz")
    long_reads, reads = SequenceFile(data / "barcode01.fastq.gz"), SequenceFile(example_data.READS)
    # One gene lacks its primer sites, and one genus has two lineages, so that those repairs are made too.
    (name, gene), *_ = records = list(genes.items())
    odd = dict(records) | {"short": api.extract_reads([gene], **V4)[0], "moved": gene}
    odd_labels = labels | {"short": labels[name], "moved": labels[name].replace("f__", "f__Old")}
    api.check_reference(odd, odd_labels, **V4).report()
    with contextlib.suppress(ValueError):  # The message for unsuited primers has a kernel of its own.
        api.extract_reads([gene], "ACGT" * 5, "TTGA" * 5)
    # Naive Bayes adds up wider numbers for sequences as long as a whole rRNA operon or mitochondrion.
    longest = "".join(bases for _, bases in records[:8])
    _classify(CLASSIFIERS["naive-bayes"]().fit([longest, gene], ["a", "b"]), [[longest]], folder, None)

    table = pd.DataFrame([[9, 1]], columns=[gene, records[1][1]])
    for method in sorted(CLASSIFIERS.keys() - NETWORKS):
        classifier = CLASSIFIERS[method](**CLASSIFIERS[method].example_settings).fit(genes, labels)
        api.save_model(classifier, folder / "model")
        for one in classifier, api.load_model(folder / "model"):
            weights = generate_class_weights(table, one)
            _classify(one, [genes, reads, long_reads, [gene * 3]], folder, weights)
        if method != "perfect":
            samples = {"long": long_reads, "pairs": Mates(reads, reads)}
            api.estimate_abundance(samples, classifier, assignments=True, consensus=True)
        if method == "naive-bayes":  # A classifier of q2-feature-classifier has this kind of screen.
            counts = (classifier.model.arrays[name] for name in ("starts", "buckets", "counts"))
            classifier.model.screen = PooledScreen.fit(7, *counts)
            _classify(classifier, [reads, long_reads, [gene * 3]], folder, None)

    candidates = pd.DataFrame({"method": ["naive-bayes", "neighbors"]})
    api.cross_validate(
        SequenceFile(example_data.REFERENCE), read_taxonomy(example_data.TAXONOMY), candidates=candidates, folds=2
    )
    Encoder("hashed-kmer", 7, 100, {}).encode(next(record_batches(reads, 9))[1])


def _classify(classifier: Classifier, inputs: list, folder: Path, weights: pd.Series | None) -> None:
    for reads in inputs:
        for rule in "top-down", "bottom-up":
            settings = ClassifySettings(confidence_rule=rule, ties="join", details=True)
            with open(folder / "calls", "wb") as file:
                write_table(classify_reads(reads, classifier.scoring(weights), settings, is_whole=False), file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        if FAMILY_VARIABLE in os.environ:
            threading.Thread(target=_exit_with_parent, args=[temporary], daemon=True).start()
        run_every_kernel(Path(temporary))
