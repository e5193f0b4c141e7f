import gzip

import numpy as np
import pandas as pd
import pytest
from helpers import (
    estimator,
    fasta,
    fitted_to_genes,
    mutate,
    random_reads,
    reverse_complement,
    run,
    simulated_genes,
    with_errors,
)

from q2_taxoclass import classify, estimate_abundance, generate_class_weights, read_sample_files, save_model
from q2_taxoclass.abundance import mixture
from q2_taxoclass.abundance.consensus import consensus_of
from q2_taxoclass.abundance.evidence import Entries
from q2_taxoclass.core.sequences import decode, encode

GENES, LABELS = simulated_genes()


def sample(counts, rate, seed=0):
    rng = np.random.default_rng(seed)
    reads = [with_errors(GENES[i], rate, rng) for i, n in counts.items() for _ in range(n)]
    return [reverse_complement(read) if rng.random() < 0.5 else read for read in reads]


def counts_of(reads, classifier, **settings):
    counts = estimate_abundance({"sample": reads}, classifier, **settings).counts["sample"]
    assert counts.sum() == len(reads)
    return counts[counts > 0].to_dict()


def test_the_expected_shares_are_the_fixed_point_of_plain_steps():
    rng = np.random.default_rng(0)
    steps, copies = rng.integers(30, size=(40, 5)), rng.integers(1, 9, 40)
    likelihoods, abundances = np.exp(-0.5 * steps), np.ones(5)
    for _ in range(2000):
        shares = likelihoods * abundances / (likelihoods @ abundances)[:, None]
        abundances = np.maximum(copies @ shares - mixture.SPARSITY, mixture.LEAST_READS)
    excess = Entries(np.arange(41) * 5, np.tile(np.arange(5, dtype=np.int32), 40), steps.astype(np.uint8).ravel())
    found, _ = mixture.expected_shares(excess, np.full(40, 0.5), copies.astype(float), 5)
    np.testing.assert_allclose(found.as_matrix(5).toarray(), shares, atol=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_the_consensus_of_noisy_reads_is_their_gene(seed):
    rng = np.random.default_rng(seed)
    reads = [encode(with_errors(GENES[seed], 0.06, rng)) for _ in range(25)]
    assert decode(consensus_of(reads, np.ones(25))) == GENES[seed]


@pytest.mark.parametrize("rate", [0.002, 0.1])
def test_a_noisy_sample_gives_its_species_its_junk_and_its_error_rate(rate):
    counts, rng = {0: 40, 1: 9, 7: 20, 23: 3}, np.random.default_rng(1)
    chimeras = [with_errors(GENES[0][:700] + GENES[23][700:], rate, rng) for _ in range(5)]
    reads = [*sample(counts, rate), *chimeras, *random_reads(3, 900), "A" * 60_000]
    result = estimate_abundance({"a": reads}, fitted_to_genes())
    assert result.counts["a"].to_dict() == {LABELS[i]: n for i, n in counts.items()} | {"Unassigned": 9}
    assert result.samples.loc["a"].tolist() == [81, 4, 5, pytest.approx(rate, rel=0.2)]


def test_a_new_species_among_noisy_reads_stays_at_its_genus():
    rng = np.random.default_rng(0)
    novel = mutate(GENES[12], 45, rng)
    reads = sample({0: 30}, 0.08) + [with_errors(novel, 0.08, rng) for _ in range(20)]
    assert counts_of(reads, fitted_to_genes()) == {LABELS[0]: 30, LABELS[12].rsplit(";", 1)[0]: 20}


@pytest.mark.parametrize(("rate", "n_new"), [(0.002, 60), (0.04, 60), (0.08, 60), (0.04, 12)])
def test_a_new_species_does_not_leak_into_its_known_relative(rate, n_new):
    rng = np.random.default_rng(0)
    novel = mutate(GENES[12], 35, rng)
    reads = sample({12: 60, 0: 20}, rate) + [with_errors(novel, rate, rng) for _ in range(n_new)]
    result = estimate_abundance({"a": reads}, fitted_to_genes(), assignments=True, consensus=True)
    genus = LABELS[12].rsplit(";", 1)[0]
    assert result.assignments["Taxon"].tolist() == [LABELS[12]] * 60 + [LABELS[0]] * 20 + [genus] * n_new
    assert result.counts["a"].to_dict() == {LABELS[0]: 20, genus: n_new, LABELS[12]: 60, "Unassigned": 0}
    row = result.consensus.set_index("Taxon").loc[genus]
    assert (row["Sequence"], row["Identity"], row["Nearest reference"]) == (novel, 0.975, "12")


@pytest.mark.parametrize("rate", [0.002, 0.04])
def test_chimeras_of_a_samples_own_templates_are_found_even_within_a_genus(rate):
    rng = np.random.default_rng(0)
    chimeras = [with_errors(GENES[0][:at] + GENES[1][at:], rate, rng) for at in range(600, 850, 25)]
    assert (classify(chimeras, fitted_to_genes())["Reason"] == "chimera").sum() < 5
    counts = counts_of(sample({0: 40, 1: 40}, rate) + chimeras, fitted_to_genes())
    assert counts["Unassigned"] >= 7
    assert min(counts[LABELS[0]], counts[LABELS[1]]) >= 40


@pytest.mark.parametrize("strands", ["++", "+-", "++++"])
def test_a_read_with_several_copies_of_one_gene_is_one_read_of_its_species(strands):
    rng, (adapter,) = np.random.default_rng(0), random_reads(1, 40)
    copies = {"+": str, "-": reverse_complement}
    reads = ["".join(copies[one](with_errors(adapter + GENES[i], 0.03, rng)) for one in strands) for i in [0, 1, 7] * 6]
    assert counts_of(reads, fitted_to_genes()) == {LABELS[0]: 6, LABELS[1]: 6, LABELS[7]: 6}


def test_threads_and_the_order_of_the_reads_do_not_change_the_table():
    reads = sample({0: 30, 1: 12, 9: 5}, 0.05) * 30
    first = estimate_abundance({"a": reads, "b": reads[:47]}, fitted_to_genes()).counts
    assert first.equals(estimate_abundance({"a": reads[::-1], "b": reads[:47]}, fitted_to_genes(), n_jobs=3).counts)


@pytest.mark.parametrize("method", ["neighbors", "naive-bayes", "consensus"])
def test_clear_reads_settle_the_doubtful_ones_in_their_own_sample_only(method):
    first, other = random_reads(2, 500)
    second = mutate(first[:200], 12, np.random.default_rng(0)) + first[200:]
    classifier = estimator(method).fit([first, second, other], ["A;G;first", "A;G;second", "A;H;other"])
    doubtful = [first[250:]] * 70
    assert classify(doubtful, classifier)["Taxon"][0] == "A;G"
    samples = {"alone": doubtful, "first": doubtful + [first[:250]] * 30, "second": doubtful + [second[:250]] * 30}
    counts = estimate_abundance(samples, classifier).counts
    assert counts.idxmax().tolist() == ["A;G;first/second", "A;G;first", "A;G;second"]
    assert counts.max().tolist() == [70, 100, 100]


def test_species_that_the_sample_cannot_tell_apart_are_neither_split_nor_picked():
    twin = LABELS[0] + "twin"
    classifier = estimator("neighbors").fit([*GENES, *[GENES[0]] * 9], [*LABELS, *[twin] * 9])
    for rate in 0, 0.05:
        assert counts_of(sample({0: 30}, rate), classifier) == {f"{LABELS[0]}/S000twin": 30}
        assert counts_of(sample({0: 30}, rate), classifier, ties="stop") == {LABELS[0].rsplit(";", 1)[0]: 30}
    weights = dict.fromkeys(LABELS, 1) | {twin: 0.001}
    assert counts_of(sample({0: 30}, 0.05), classifier, class_weight=weights) == {LABELS[0]: 30}


def test_a_rare_exact_match_is_not_swallowed_by_an_abundant_relative():
    common, other = random_reads(2, 250)
    rare = mutate(common, 1, np.random.default_rng(0))
    classifier = estimator("neighbors").fit([common, rare, other], ["A;G;common", "A;G;rare", "A;H;other"])
    assert counts_of([common] * 2000 + [rare] * 10, classifier) == {"A;G;common": 2000, "A;G;rare": 10}


@pytest.fixture
def run_folder(tmp_path):
    for name in "barcode01", "barcode02", "=3":
        (tmp_path / "pass" / name).mkdir(parents=True)
    for i, reads in enumerate([sample({0: 6}, 0.02), sample({0: 2, 9: 4}, 0.02, seed=1)]):
        with gzip.open(tmp_path / f"pass/barcode01/part{i}.FASTQ.gz", "wt") as file:
            file.writelines(f"@same\n{read}\n+\n{'5' * len(read)}\n" for read in reads)
    (tmp_path / "pass/barcode01/notes.txt").write_text("not reads")
    (tmp_path / "pass/=3/reads.fa").write_text(fasta({"a": GENES[5]}))
    save_model(fitted_to_genes(), tmp_path / "model")
    return tmp_path


def test_the_command_gives_a_column_for_each_barcode_and_a_report(run_folder):
    outputs = "-o", "table", "--report", "page", "--assignments", "reads", "--consensus", "fasta"
    run("taxoclass", "estimate-abundance", "model", "pass", *outputs, cwd=run_folder)
    assert pd.read_csv(run_folder / "reads", sep="\t")["Taxon"].value_counts().tolist() == [8, 4, 1]
    assert (run_folder / "fasta").read_text().startswith(f">row1 identity=1.0000 nearest=0 {LABELS[0]}\n{GENES[0]}\n")
    table = pd.read_csv(run_folder / "table", sep="\t", index_col="Taxon")
    assert table.index.tolist() == [LABELS[0], LABELS[5], LABELS[9], "Unassigned"]
    assert table.to_dict("list") == {"'=3": [0, 1, 0, 0], "barcode01": [8, 0, 4, 0], "barcode02": [0, 0, 0, 0]}
    assert "13 reads in 3 samples: 100% have a name" in (run_folder / "page").read_text()


@pytest.mark.parametrize(
    "content", [b"@a\nACGT\n+\nII", b">a\nACGT!", gzip.compress(b">a\n" + b"ACGT" * 999, mtime=0)[:-9]]
)
def test_a_broken_file_is_named(run_folder, content):
    (run_folder / "pass/barcode02/broken.fastq.gz").write_bytes(
        gzip.compress(content, mtime=0) if content[0] != 31 else content
    )
    with pytest.raises(ValueError, match=r"barcode02/broken\.fastq\.gz"):
        estimate_abundance(read_sample_files(run_folder / "pass"), fitted_to_genes())


def test_a_run_without_any_assigned_read_still_has_a_report():
    assert "0 reads in 1 sample" in estimate_abundance({"empty": []}, fitted_to_genes()).report()


@pytest.mark.parametrize("method", ["neighbors", "naive-bayes"])
def test_class_weights_share_a_feature_among_the_taxa_that_it_cannot_tell_apart(method):
    shared, other = random_reads(2, 250)
    classifier = estimator(method).fit([shared, shared, other], ["A;G;x", "A;G;y", "A;H;z"])
    weights = generate_class_weights(pd.DataFrame([[60, 40]], columns=[shared, other]), classifier)
    assert weights.tolist() == pytest.approx([0.3, 0.3, 0.4], abs=1e-3)


def test_class_weights_are_refused_if_many_reads_get_no_taxon():
    table = pd.DataFrame([[90, 10]], columns=[GENES[0], random_reads(1, 250)[0]])
    with pytest.raises(ValueError, match=r"10\.00% of the reads, get no taxon.*max_unassigned"):
        generate_class_weights(table, fitted_to_genes())
    assert generate_class_weights(table, fitted_to_genes(), max_unassigned=0.2).idxmax() == LABELS[0]
