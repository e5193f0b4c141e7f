"""Whole processes through `qiime` and `taxoclass`, and calls of the Python API, on small and large inputs."""

import argparse
import os
import tempfile
from pathlib import Path

import harness
import peers
from harness import Cost, median

import q2_taxoclass
from q2_taxoclass.estimators import ESTIMATORS
from q2_taxoclass.io.cache import FOLDER_VARIABLE
from q2_taxoclass.runtime.machine_code import usable_families

METHODS = ("naive-bayes", "neighbors")
MARKERS = {"16S V4": "gg97-v4", "16S whole": "genes", "ITS1": "unite-its1"}
SIZES = (100, 100_000)
MANY_READS = (100_000, 1_000_000)
IMPORT_TIME = """
import time, q2_feature_classifier.plugin_setup
start = time.perf_counter()
import q2_taxoclass.plugin_setup
open('seconds', 'w').write(str(time.perf_counter() - start))
"""


def prepare(options: argparse.Namespace, name: str) -> Path:
    folder = options.work / f"speed-{name}"
    if not folder.exists():
        sequences, labels = harness.reference(options, name)
        harness.as_artifact(harness.write_fasta(folder / "reference.fasta", sequences))
        harness.as_artifact(harness.write_taxonomy(folder / "taxonomy.tsv", labels))
        for size in *SIZES, 1000, 20_000:
            harness.as_artifact(harness.write_fasta(folder / f"{size}.fasta", harness.mutants(sequences, size, 1)))
    return folder


def shell(folder: Path, command: str, **environment: str) -> Cost:
    return harness.run(*command.split(), cwd=folder, **environment)


def markers(options: argparse.Namespace) -> None:
    harness.header("Marker", "Method", "Step", "qiime", "taxoclass", "Python")
    for marker, name in MARKERS.items():
        folder = prepare(options, name)
        for method in METHODS:
            with harness.watching(os.getpid()) as cost:
                labels = harness.read_taxonomy(folder / "taxonomy.tsv")
                fitted = ESTIMATORS[method](n_jobs=2).fit(harness.read_sequences(folder / "reference.fasta"), labels)
            inputs = "--i-reference-reads reference.qza --i-reference-taxonomy taxonomy.qza --p-n-jobs 2"
            qiime = shell(folder, f"qiime taxoclass fit-classifier-{method} {inputs} --o-classifier {method}.qza")
            command = shell(folder, f"taxoclass fit {method} reference.fasta taxonomy.tsv -o {method}")
            harness.row(marker, method, f"fit {len(labels):,}", qiime, command, f"{cost.seconds:.2f} s")
            q2_taxoclass.classify(harness.read_sequences(folder / "100.fasta"), fitted)
            for size in SIZES:
                with harness.watching(os.getpid()) as cost:
                    q2_taxoclass.classify(harness.read_sequences(folder / f"{size}.fasta"), fitted, n_jobs=2)
                inputs = f"--i-reads {size}.qza --i-classifier {method}.qza --p-n-jobs 2"
                qiime = shell(folder, f"qiime taxoclass classify {inputs} --o-classification calls.qza")
                command = shell(folder, f"taxoclass classify {method} {size}.fasta -o calls.tsv")
                harness.row(marker, method, f"classify {size:,}", qiime, command, f"{cost.seconds:.2f} s")


def start_up(options: argparse.Namespace) -> None:
    folder = prepare(options, "gg97-v4")
    harness.header("Start-up, on 16S V4", "Cost")
    harness.run("python", "-c", IMPORT_TIME, cwd=folder)
    harness.row("our share of loading QIIME 2's plugins", f"{float((folder / 'seconds').read_text()):.2f} s")
    harness.row("qiime tools validate, for comparison", shell(folder, "qiime tools validate 100.qza"))
    for method in METHODS:
        with tempfile.TemporaryDirectory() as cache:
            cold = shell(folder, f"taxoclass fit {method} reference.fasta taxonomy.tsv -o m", NUMBA_CACHE_DIR=cache)
        harness.row(f"{method}, first fit", cold)
        with tempfile.TemporaryDirectory() as cache:
            for state, size in ("first", 1000), ("warm", 1000), ("warm", 20_000):
                cost = shell(folder, f"taxoclass classify m {size}.fasta -o calls.tsv", NUMBA_CACHE_DIR=cache)
                harness.row(f"{method}, {state} classify of {size:,}", cost)


def first_command(options: argparse.Namespace) -> None:
    """A newcomer's first run, which compiles, fits the reference in the package and classifies, and their second."""
    (reads,) = options.data.glob("samples/oral-v4/*.fasta*")
    command = "taxoclass", "classify", "refseq-16s", reads, "-o", options.work / "calls.tsv"
    harness.header("taxoclass classify refseq-16s", "Cost")
    with tempfile.TemporaryDirectory() as cache:
        for title in "First run", "Second run":
            harness.row(title, harness.run(*command, NUMBA_CACHE_DIR=cache, **{FOLDER_VARIABLE: cache}))


def named_reference(options: argparse.Namespace) -> None:
    """The reference in the package through every interface, with and without a habitat, on the oral study's ASVs."""
    folder = options.work / "named"
    (source,) = options.data.glob("samples/oral-v4/*.fasta*")
    harness.as_artifact(harness.write_fasta(folder / "reads.fasta", harness.load(source)))
    harness.header("Step", "`qiime`", "`taxoclass`", "Python")
    with tempfile.TemporaryDirectory() as cache:
        os.environ[FOLDER_VARIABLE] = cache
        get = "get-reference --p-name refseq-16s --o-reference-reads genes.qza --o-reference-taxonomy labels.qza"
        harness.row(
            "`get-reference`",
            shell(folder, f"qiime taxoclass {get}"),
            shell(folder, f"taxoclass get-reference refseq-16s -o {cache}/files"),
            in_python(f"get_reference('refseq-16s', '{cache}/files')"),
        )
        inputs = "--i-reference-reads genes.qza --i-reference-taxonomy labels.qza --p-n-jobs 2"
        shell(folder, f"qiime taxoclass fit-classifier-neighbors {inputs} --o-classifier model.qza")
        shell(folder, "taxoclass classify refseq-16s reads.fasta")
        inputs = "--i-reads reads.qza --i-classifier model.qza --p-n-jobs 2 --o-classification calls.qza"
        for habitat in None, "human-mouth":
            qiime = f"qiime taxoclass classify {inputs}" + (f" --p-habitat {habitat}" if habitat else "")
            command = "taxoclass classify refseq-16s reads.fasta" + (f" --habitat {habitat}" if habitat else "")
            call = f"classify(read_sequences('{source}'), load_model('refseq-16s'), habitat={habitat!r}, n_jobs=2)"
            harness.row(
                f"classify with `{habitat}`" if habitat else "classify",
                median([shell(folder, qiime) for _ in range(3)]),
                median([shell(folder, command) for _ in range(3)]),
                median([in_python(call) for _ in range(3)]),
            )
        del os.environ[FOLDER_VARIABLE]


def in_python(statement: str) -> Cost:
    """Time a new process, which has not yet read the synonyms or matched any name."""
    names = "classify, get_reference, load_model, read_sequences"
    return harness.run("python", "-c", f"from q2_taxoclass import {names}; {statement}")


def prepare_kraken(options: argparse.Namespace) -> None:
    """Make the reads and Kraken 2's database, unless the work folder has them."""
    if not (options.work / f"{MANY_READS[-1]}.fasta").exists():
        sequences, labels = harness.reference(options, "gg97-v4")
        peers.classify("kraken2", options.work, sequences, labels, harness.mutants(sequences, 10))
        for n_reads in MANY_READS:
            harness.write_fasta(options.work / f"{n_reads}.fasta", harness.mutants(sequences, n_reads))


def kraken(options: argparse.Namespace) -> None:
    """The tools take turns, and each one's median run is given, because the machine's speed drifts."""
    prepare_kraken(options)
    reference = [options.data / one for one in harness.FILES["gg97-v4"]]
    calls = options.work / "calls.tsv"
    commands = [("kraken2", "--db", options.work / "kraken2/db", "--threads", 2, "--output", calls)]
    for method in METHODS:
        harness.run("taxoclass", "fit", method, *reference, "-o", options.work / method)
        commands.append(("taxoclass", "classify", "--n-jobs", 2, "-o", calls, options.work / method))
    harness.header("Reads", "Kraken 2", *METHODS, *(f"{method}: times Kraken 2's speed" for method in METHODS))
    for n_reads in MANY_READS:
        reads = options.work / f"{n_reads}.fasta"
        rounds = [[harness.run(*one, reads, OMP_NUM_THREADS="2") for one in commands] for _ in range(3)]
        theirs, *ours = map(median, zip(*rounds, strict=True))
        harness.row(f"{n_reads:,}", theirs, *ours, *(f"{theirs.seconds / one.seconds:.2f}" for one in ours))


def portable(options: argparse.Namespace) -> None:
    """The code of `taxoclass compile` for each family of processors, beside code for this one alone."""
    folder = prepare(options, "gg97-v4")
    harness.header("Code for", *(f"{method}, {SIZES[-1]:,} reads" for method in METHODS))
    for method in METHODS:
        shell(folder, f"taxoclass fit {method} reference.fasta taxonomy.tsv -o {method}")
    for family in ["", *usable_families()]:
        with tempfile.TemporaryDirectory() as cache:
            target = {"NUMBA_CPU_NAME": family, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": cache} if family else {}
            commands = (f"taxoclass classify {method} {SIZES[-1]}.fasta -o calls.tsv" for method in METHODS)
            best = (min(shell(folder, command, **target).seconds for _ in range(3)) for command in commands)
            harness.row(family or "this processor", *(f"{seconds:.1f} s" for seconds in best))


if __name__ == "__main__":
    parts = {
        "markers": markers,
        "start-up": start_up,
        "first-command": first_command,
        "named-reference": named_reference,
        "kraken": kraken,
        "portable": portable,
    }
    harness.run_parts(harness.parser(__doc__, parts).parse_args(), parts)
