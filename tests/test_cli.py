import bz2
import gzip
import io
import lzma
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import BASE_READS, BIN, case_file, fasta, fitted, quick_settings, run

import q2_taxoclass
from q2_taxoclass import classify, example_data, save_model
from q2_taxoclass.cli import main

REFERENCE, TAXONOMY, READS = (case_file("base", name) for name in ("reference.fasta", "taxonomy.tsv", "reads.fasta"))


def taxoclass(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "base.taxoclass"
    save_model(fitted("naive-bayes"), path)
    return path


def test_fit_and_classify_give_the_python_apis_table(method, classifier, tmp_path):
    settings = {f"--{name.replace('_', '-')}": value for name, value in quick_settings(method).items()}
    options = [name if value is True else f"{name}={value}" for name, value in settings.items()]
    assert taxoclass("fit", method, REFERENCE, TAXONOMY, *options, "-o", tmp_path / "model").exit_code == 0
    assert taxoclass("classify", tmp_path / "model", READS, "--details", "-o", tmp_path / "calls").exit_code == 0
    assert (tmp_path / "calls").read_text() == classify(BASE_READS, classifier, details=True).to_csv(sep="\t")


def test_ids_come_out_as_typed_from_a_pipe(model):
    ids = ["007", "NA", "1e5", '"quoted', "a,b;size=3", "é", "#1"]
    reads = fasta(dict(zip(ids, BASE_READS.values(), strict=False)))
    lines = run("taxoclass", "classify", model, "-", input=reads).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["Feature ID", *ids]


def test_a_sequence_table_gives_a_column_for_each_rank(model, tmp_path):
    reads = [*dict.fromkeys(BASE_READS.values()), "AT" * 50]
    pd.DataFrame(1, ["sample"], reads).to_csv(tmp_path / "seqtab.csv")
    text = taxoclass("-q", "classify", model, tmp_path / "seqtab.csv", "--format", "ranks").stdout
    table = pd.read_csv(io.StringIO(text), sep="\t", index_col=0)
    assert table.index.tolist() == reads
    assert " ".join(table.columns) == "Kingdom Phylum Class Order Family Genus Species Confidence Strand"
    names = [[name[3:] for name in label.split("; ")] for label in classify(reads[:-1], fitted("naive-bayes"))["Taxon"]]
    assert [row.dropna().tolist() for _, row in table.iloc[:, :7].iterrows()] == [*names, []]


def test_the_other_commands_give_the_python_apis_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference, reads, table = (example_data.REFERENCE, example_data.TAXONOMY), example_data.READS, example_data.TABLE
    Path("candidates").write_text("id,method,weighted\nnb,naive-bayes,yes\n")
    habitat = "--samples", table, "--sample-reads", reads, "--candidates", "candidates", "--folds", 2
    for command in [
        ("fit", "naive-bayes", *reference, "-o", "model"),
        ("summarize", "model", "-o", "model.html"),
        ("generate-class-weights", "model", table, "--sample-reads", reads, "-o", "weights"),
        ("classify", "model", reads, "-o", "plain"),
        ("classify", "model", reads, "--class-weight", "weights", "-o", "weighted"),
        ("evaluate-classification", example_data.EXPECTED, "plain", "weighted", "-o", "mock", "--report", "mock.html"),
        ("cross-validate", *reference, *habitat, "--confidences", 0.6, "-o", "scores"),
    ]:
        assert taxoclass(*command).exit_code == 0, command
    assert "naive-bayes classifier" in Path("model.html").read_text()
    assert "The F-measure of weighted is" in Path("mock.html").read_text()
    samples, reads = q2_taxoclass.read_samples(table), q2_taxoclass.read_sequences(reads)
    weights = q2_taxoclass.generate_class_weights(samples, q2_taxoclass.load_model("model"), reads)
    assert q2_taxoclass.read_class_weights("weights") == weights.to_dict()
    settings = {"candidates": q2_taxoclass.read_candidates("candidates"), "confidences": [0.6], "folds": 2}
    study = q2_taxoclass.cross_validate(*q2_taxoclass.read_reference(*reference), samples, reads, **settings)
    pd.testing.assert_frame_equal(pd.read_csv("scores", sep="\t"), study.scores, check_dtype=False, atol=1e-9)
    assert "Both outputs" in taxoclass("evaluate-classification", "plain", "plain", "-o", "x", "--report", "x").output


def test_repairs_are_printed(tmp_path):
    reference = case_file("reversed-references", "reference.fasta")
    assert (
        "Reverse-complemented"
        in taxoclass("-q", "fit", "naive-bayes", reference, TAXONOMY, "-o", tmp_path / "model").output
    )


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["fit", "naive-bayes", TAXONOMY, REFERENCE], "", "Check the order of the files"),
        (["fit", "naive-bayes", "FILE", TAXONOMY], "", "no sequences"),
        (["fit", "naive-bayes", REFERENCE, "FILE"], "", "no taxonomy rows"),
        (["fit", "naive-bayes", "FILE", TAXONOMY], REFERENCE.read_text() + ">862101\nACGT\n", "Duplicate ID"),
        (["fit", "naive-bayes", "FILE", TAXONOMY], REFERENCE.read_text() + ">x\nACGT\n", "no taxonomy (first: 'x')"),
        (["fit", "naive-bayes", REFERENCE, TAXONOMY, "--class-weight", "FILE"], "A;b\t-1\n", "not negative"),
        (["fit", "naive-bayes", REFERENCE, TAXONOMY, "--kmer-size", "0"], "", "from 1 to 64"),
        (["classify", "MODEL", "FILE"], "", "no reads"),
        (["classify", "MODEL", "FILE"], READS.read_text() * 2, "Duplicate ID"),
        (["classify", READS, "MODEL"], "", "not a classifier"),
        (["classify", "MODEL", READS, "--class-weight", "FILE"], "A;b\t1\n", "No label"),
    ],
    ids=range(11),
)
def test_bad_input_gets_one_message_and_no_output(arguments, content, message, model, tmp_path):
    (tmp_path / "input").write_text(content)
    arguments = [{"FILE": tmp_path / "input", "MODEL": model}.get(argument, argument) for argument in arguments]
    result = taxoclass(*arguments, "-o", tmp_path / "output")
    assert result.exit_code != 0
    assert message in result.output
    assert os.listdir(tmp_path) == ["input"]


def test_an_input_is_never_overwritten(model):
    before = model.read_bytes()
    assert "also an input" in taxoclass("classify", model, READS, "-o", model).output
    assert model.read_bytes() == before


def test_a_full_disk_keeps_the_old_file(model, tmp_path):
    run("taxoclass", "classify", model, READS)  # Compiled code is saved before the limit applies.
    (tmp_path / "calls").write_text("old")
    result = run(
        *("taxoclass", "classify", model, READS, "-o", tmp_path / "calls"),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"calls": "old"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_nothing(model, tmp_path, stop):
    with subprocess.Popen(
        [BIN / "taxoclass", "classify", model, "-", "-o", tmp_path / "calls"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        process.stdin.write(READS.read_bytes() * 20)  # More than a pipe holds, so this waits until it is reading.
        process.send_signal(stop)
        while process.poll() is None:
            time.sleep(0.01)
    assert process.returncode == 128 + stop
    assert not list(tmp_path.iterdir())


def test_a_closed_terminal_does_not_stop_a_run_under_nohup(model, tmp_path):
    command = ["nohup", BIN / "taxoclass", "classify", model, "-", "-o", tmp_path / "calls"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(READS.read_bytes() + b"\n" * 1_000_000)
        process.send_signal(signal.SIGHUP)
    assert len((tmp_path / "calls").read_text().splitlines()) == 1 + len(BASE_READS)


@pytest.mark.parametrize("ending", [".gz", ".bz2", ".xz"])
def test_outputs_are_compressed_as_their_names_say(model, tmp_path, ending):
    assert taxoclass("convert", model, "-o", tmp_path / f"model{ending}").exit_code == 0
    assert taxoclass("classify", tmp_path / f"model{ending}", READS, "-o", tmp_path / f"calls{ending}").exit_code == 0
    module = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[ending]
    assert module.decompress((tmp_path / f"model{ending}").read_bytes()) == model.read_bytes()
    assert (
        module.decompress((tmp_path / f"calls{ending}").read_bytes())
        == taxoclass("classify", model, READS).stdout_bytes
    )


def test_the_first_run_announces_compiling_and_needs_no_writable_folder(model, tmp_path):
    package = shutil.copytree(
        Path(q2_taxoclass.__file__).parent,
        tmp_path / "q2_taxoclass",
        ignore=shutil.ignore_patterns("__pycache__", "compiled"),
    )
    for folder in [package, *package.rglob("*/")]:
        if folder.is_dir():
            (folder / "__pycache__").touch()  # A file in the folder's place stops even root.
    environment = {"PYTHONPATH": str(tmp_path), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    result = run("taxoclass", "classify", model, READS, env=environment)
    assert result.stderr.count("Compiling") == 1
    assert len(result.stdout.splitlines()) == 1 + len(BASE_READS)


def test_classifying_imports_no_heavy_library(model):
    imports = run("taxoclass", "classify", model, READS, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert {"sklearn", "pandas", "qiime2", "matplotlib", "keras"}.isdisjoint(imports.split())


@pytest.mark.parametrize("failing", ["-o", "--report"])
def test_neither_output_is_replaced_if_one_fails(model, tmp_path, failing):
    (kept := tmp_path / "kept").write_text("old")
    outputs = {"-o": kept, "--report": kept, failing: "/dev/full"}
    result = taxoclass("estimate-abundance", model, READS, *(word for pair in outputs.items() for word in pair))
    assert "No space left" in result.output
    assert (os.listdir(tmp_path), kept.read_text()) == (["kept"], "old")


def test_scores_and_weights_hold_no_formulas_and_the_weights_still_match(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("taxonomy").write_text(TAXONOMY.read_text().replace("k__", "=k"))
    Path("table").write_text("id\t=1+1\n" + "".join(f"{read}\t1\n" for read in set(BASE_READS.values())))
    shutil.copy("taxonomy", "=calls")
    taxoclass("fit", "naive-bayes", REFERENCE, "taxonomy", "-o", "model")
    taxoclass("generate-class-weights", "model", "table", "-o", "weights")
    text = Path("weights").read_text() + taxoclass("evaluate-classification", "taxonomy", "=calls").output
    assert {cell[:3] for cell in text.split() if "=" in cell} == {"'=k", "'=c"}
    assert taxoclass("classify", "model", READS, "--class-weight", "weights", "-o", "calls").output == ""
