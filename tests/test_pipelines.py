"""The pipelines through the real `qiime` command, with Parsl's worker processes and QIIME 2's cache."""

import gzip
import os
import signal
import subprocess

import artifacts
import pandas as pd
import parsl
import pytest
import qiime2
from artifacts import ours, stock
from helpers import BASE_READS, BIN, READS, REFERENCE, SAMPLES, TAXONOMY, fitted, random_reads, run
from pandas.testing import assert_frame_equal
from q2_types.per_sample_sequences import CasavaOneEightSingleLanePerSampleDirFmt

from q2_taxoclass import cross_validate, estimate_abundance, load_model, read_candidates
from q2_taxoclass.stock_action import as_stock_pipeline

# In Parsl 2024.3 a block of workers now and then misses its own connection and gives up. One of four is enough.
N_BLOCKS = 4 if parsl.__version__.startswith("2024") else 2
WORKERS = f"""
[parsl]
strategy = "None"
[[parsl.executors]]
class = "HighThroughputExecutor"
label = "default"
address = "127.0.0.1"
max_workers_per_node = 1
[parsl.executors.provider]
class = "LocalProvider"
init_blocks = {N_BLOCKS}
max_blocks = {N_BLOCKS}
"""
STUDY = (
    "taxoclass cross-validate --i-reference-reads reference.qza --i-reference-taxonomy taxonomy.qza --i-samples "
    "samples.qza --i-sample-reads reads.qza --m-candidates-file candidates.tsv --p-folds 3 --p-confidences 0.5 0.7 "
    "--o-scores scores.qza --o-report report.qzv --verbose"
)


@pytest.fixture
def folder(tmp_path):
    artifacts.sequences(REFERENCE).save(str(tmp_path / "reference"))
    artifacts.taxonomy(TAXONOMY).save(str(tmp_path / "taxonomy"))
    artifacts.sequences(READS).save(str(tmp_path / "reads"))
    artifacts.samples(SAMPLES).save(str(tmp_path / "samples"))
    (tmp_path / "candidates.tsv").write_text(
        "id\tmethod\tweighted\talpha\nnb\tnaive-bayes\tyes\t0.01\np\tperfect\tno\t\n"
    )
    (tmp_path / "workers.toml").write_text(WORKERS)
    return tmp_path


def assert_scores_are_pythons(folder):
    candidates = read_candidates(folder / "candidates.tsv")
    study = cross_validate(REFERENCE, TAXONOMY, SAMPLES, READS, candidates=candidates, confidences=[0.5, 0.7], folds=3)
    scores = qiime2.Artifact.load(folder / "scores.qza")
    assert_frame_equal(scores.view(pd.DataFrame), study.scores, check_dtype=False, atol=1e-9)
    assert scores.view(qiime2.Metadata).id_count == len(study.scores)


def test_a_parallel_study_gives_the_serial_scores(folder):
    result = run("qiime", *STUDY.split(), "--parallel-config", "workers.toml", cwd=folder, timeout=120)
    assert "Fold 1 of 3" not in result.stderr  # The jobs ran, and logged, in other processes.
    assert_scores_are_pythons(folder)


def test_a_killed_study_resumes_where_it_stopped(folder):
    qiime2.Cache(str(folder / "cache"))
    command = [*STUDY.split(), "--use-cache", "cache"]
    # A process that is killed while it holds a cache's lock makes the next wait minutes, so it gets caches of its own.
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BIN / "qiime", *command], **options) as process:
        next(line for line in process.stderr if line.startswith("Fold 2 of 3, p"))
        os.kill(process.pid, signal.SIGKILL)
    (folder / "cache/LOCK").unlink(missing_ok=True)
    assert not (folder / "scores.qza").exists()
    log = run("qiime", *command, cwd=folder, timeout=120).stderr
    assert "Fold 1 of 3" not in log
    assert "Fold 2 of 3, nb" not in log
    assert "Fold 3 of 3, p" in log
    assert_scores_are_pythons(folder)


def test_two_runs_of_a_pipeline_at_once_both_finish_and_leave_no_pool(folder):
    qiime2.Cache(str(folder / "cache"))
    command = [BIN / "qiime", *STUDY.replace("--p-folds 3", "").split(), "--use-cache", "cache"]
    with subprocess.Popen([*command, "--p-folds", "4"], cwd=folder, stderr=subprocess.PIPE, text=True) as slower:
        next(line for line in slower.stderr if line.startswith("Fold 1 of 4"))
        with qiime2.Cache(
            str(folder / "cache")
        ).lock:  # A run that is stopped while it holds this would block the other.
            slower.send_signal(signal.SIGSTOP)
        try:
            run(*command, "--p-folds", "2", cwd=folder, timeout=120)
        finally:
            slower.send_signal(signal.SIGCONT)
        log = slower.stderr.read()
    assert slower.returncode == 0, log
    assert not qiime2.Cache(str(folder / "cache")).get_pools()


def test_partitions_on_worker_processes_give_exactly_classifys_table(folder):
    (classifier,) = ours["fit_classifier_naive_bayes"](artifacts.sequences(REFERENCE), artifacts.taxonomy(TAXONOMY))
    classifier.save(str(folder / "classifier"))
    command = (
        "taxoclass classify-partitioned --i-reads reads.qza --i-classifier classifier.qza --p-num-partitions 11 "
        "--p-details --p-confidence 0.9 --parallel-config workers.toml --o-classification parts.qza"
    )
    run("qiime", *command.split(), cwd=folder, timeout=120)
    qiime2.Artifact.load(folder / "parts.qza").export_data(folder / "parts")
    ours["classify"](artifacts.sequences(READS), classifier, confidence=0.9, details=True)[0].export_data(
        folder / "whole"
    )
    assert (folder / "parts/taxonomy.tsv").read_bytes() == (folder / "whole/taxonomy.tsv").read_bytes()


def test_abundances_on_worker_processes_are_pythons(folder):
    reads, demux = list(READS.values()), CasavaOneEightSingleLanePerSampleDirFmt()
    samples = {"001": reads[:40], "NA": [], "b": reads[30:] + random_reads(2, 250)}
    for name, own in samples.items():
        with gzip.open(demux.path / f"{name}_0_L001_R1_001.fastq.gz", "wt") as file:
            file.writelines(f"@read\n{read}\n+\n{'I' * len(read)}\n" for read in own)
    qiime2.Artifact.import_data("SampleData[SequencesWithQuality]", demux).save(str(folder / "demux"))
    (classifier,) = ours["fit_classifier_neighbors"](artifacts.sequences(REFERENCE), artifacts.taxonomy(TAXONOMY))
    command = (
        "taxoclass estimate-abundance --i-sequences demux.qza --i-classifier classifier.qza "
        "--parallel-config workers.toml --output-dir out"
    )
    expected = estimate_abundance(samples, load_model(classifier.save(str(folder / "classifier")))).counts
    run("qiime", *command.split(), cwd=folder, timeout=120)
    table = qiime2.Artifact.load(folder / "out/table.qza").view(pd.DataFrame).T
    assert_frame_equal(table, expected, check_dtype=False, check_names=False)
    assert table.sum().tolist() == list(map(len, samples.values()))
    assert qiime2.Artifact.load(folder / "out/taxonomy.qza").view(pd.Series).tolist() == table.index.tolist()


def test_partitions_are_refused_only_where_classify_refuses_the_whole_for_a_cnn():
    classifier = qiime2.Artifact.import_data("TaxonomicClassifier", as_stock_pipeline(fitted("cnn")))
    reads = list(BASE_READS.values())
    mixed = artifacts.sequences({f"r{i}": read[: 100 if i < 40 else None] for i, read in enumerate(reads)})
    whole, parts = (artifacts.table(*ours[name](mixed, classifier)) for name in ("classify", "classify_partitioned"))
    assert_frame_equal(parts, whole)
    short = artifacts.sequences({f"r{i}": read[: 100 if i < 80 else None] for i, read in enumerate(reads)})
    with pytest.raises(ValueError, match="80 of 116 reads are too short for the network"):
        ours["classify_partitioned"](short, classifier)


def test_generated_weights_work_in_the_stock_plugin():
    reference, reads = (artifacts.sequences(REFERENCE), artifacts.taxonomy(TAXONOMY)), artifacts.sequences(READS)
    (classifier,) = ours["fit_classifier_naive_bayes"](*reference)
    (weights,) = ours["generate_class_weights"](artifacts.samples(SAMPLES), classifier, reads)
    theirs = stock["classify_sklearn"](reads, *stock["fit_classifier_naive_bayes"](*reference, class_weight=weights))
    assert artifacts.table(*theirs)["Taxon"].equals(
        artifacts.table(*ours["classify"](reads, classifier, weights))["Taxon"]
    )
