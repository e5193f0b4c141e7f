import functools
import gzip
import io

import lxml.html
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import (
    estimator,
    fasta,
    fitted_to_genes,
    mutate,
    pack,
    random_reads,
    reverse_complement,
    simulated_genes,
    with_errors,
)

from q2_taxoclass import classify, estimate_abundance, read_sample_files, save_model
from q2_taxoclass.abundance.errors import ErrorModel
from q2_taxoclass.abundance.kernels.consensus import polish
from q2_taxoclass.abundance.matches import Matches
from q2_taxoclass.abundance.matching import TemplateAligner, make_templates, no_placements
from q2_taxoclass.abundance.results import Results, SampleResult, TaxonRow
from q2_taxoclass.abundance.table import Abundance
from q2_taxoclass.cli import main
from q2_taxoclass.core.sequences import decode, encode

GENES, LABELS = simulated_genes()
SIBLING = mutate(GENES[0], 8, np.random.default_rng(0))


@functools.cache
def with_relatives():
    """The first species has a sibling eight bases away, and another has a twin with the same gene."""
    return estimator("neighbors").fit([*GENES, SIBLING, GENES[9]], [*LABELS, f"{LABELS[0]}sibling", f"{LABELS[9]}twin"])


def sample(counts, rate, seed=0):
    rng = np.random.default_rng(seed)
    reads = [with_errors(GENES[i], rate, rng) for i, n in counts.items() for _ in range(n)]
    return [reverse_complement(read) if rng.random() < 0.5 else read for read in reads]


def counts_of(reads, classifier, **settings):
    counts = estimate_abundance({"sample": reads}, classifier, **settings).counts["sample"]
    assert counts.sum() == len(reads)
    return counts[counts > 0].to_dict()


def polished(draft, reads, guide=""):
    bases = encode(draft)
    for _ in range(3):
        bases = polish(bases, pack(reads), np.ones(len(reads)), encode(guide))
    return decode(bases)


@pytest.mark.parametrize("seed", range(3))
def test_the_consensus_of_noisy_reads_is_their_gene_whatever_overhangs_it(seed):
    rng = np.random.default_rng(seed)
    gene = GENES[seed]
    (adapter,) = random_reads(1, 60)
    reads = [with_errors(read, 0.06, rng) for read in [gene, adapter + gene, gene[100:] + adapter] * 9]
    draft = gene[:20] + with_errors(gene[20:-20], 0.06, rng) + gene[-20:]
    assert polished(draft, [*reads, *random_reads(30, 1400)]) == gene


def test_a_guide_restores_a_base_that_most_reads_lose_and_changes_nothing_else():
    gene = GENES[0][:300] + "TGGGGGGT" + GENES[0][300:600]
    short = gene.replace("TGGGGGGT", "TGGGGGT")
    guide = mutate(gene[:200], 5, np.random.default_rng(0)) + gene[200:450] + "A" + gene[450:500] + gene[501:]
    reads = [gene] * 3 + [short] * 7
    assert polished(short, reads) == short
    assert polished(short, reads, guide) == gene


def test_matches_count_the_substitutions_to_templates_mosaics_and_references():
    references = fitted_to_genes().scorer.library.index
    aligner = TemplateAligner(make_templates(pack([GENES[0], GENES[23]]), references), references)
    reads = [GENES[0], GENES[1], GENES[0][:704] + GENES[23][704:], *random_reads(1, 1400)]
    matches = aligner.match(pack(reads), no_placements(4))
    assert matches.templates[:2, 0].tolist() == [0, 0]
    assert matches.edits[:2, 0].tolist() == [0, sum(map(str.__ne__, GENES[0], GENES[1]))]
    assert matches.reference_edits[1] == 0
    assert matches.mosaic_edits[:3].tolist() == [np.inf, np.inf, 0]
    assert matches.parents[2].tolist() == [0, 1]
    assert matches.edits[3, 0] > 400


@pytest.mark.parametrize(("substitutions", "gaps"), [(0.002, 0), (0.012, 0), (0.02, 0.03)])
def test_the_error_rate_is_not_raised_by_the_reads_of_other_organisms(substitutions, gaps):
    rng = np.random.default_rng(0)
    matches = Matches.none(600)
    matches.lengths[:] = 1000
    matches.gaps[:] = rng.poisson(1000 * gaps, 600)
    matches.edits[:, 0] = matches.gaps + rng.poisson(1000 * substitutions, 600)
    matches.edits[:300, 0] += rng.integers(90, 200, 300)
    assert ErrorModel.fit(matches, np.ones(600)).rate == pytest.approx(substitutions + gaps, rel=0.15)


@pytest.mark.parametrize("rate", [0.002, 0.1])
def test_a_noisy_sample_gives_its_species_its_junk_and_its_error_rate(rate):
    counts, rng = {0: 40, 1: 9, 7: 20, 23: 3}, np.random.default_rng(1)
    chimeras = [with_errors(GENES[0][:700] + GENES[23][700:], rate, rng) for _ in range(5)]
    reads = [*sample(counts, rate), *chimeras, *random_reads(3, 900), "A" * 60_000]
    result = estimate_abundance({"a": reads}, fitted_to_genes())
    assert result.counts["a"].to_dict() == {LABELS[i]: n for i, n in counts.items()} | {"Unassigned": 9}
    assert result.samples.loc["a"].tolist() == [81, 4, 5, pytest.approx(rate, rel=0.2), False]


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


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("q2_taxoclass.abundance.templates.FIRST_BATCH", 24)


def test_threads_and_the_order_and_strands_of_the_reads_change_nothing(small_batches):
    rng = np.random.default_rng(0)
    chimeras = [with_errors(GENES[0][:at] + GENES[1][at:], 0.05, rng) for at in range(50, 1400, 100)]
    reads = dict(enumerate(sample({0: 60, 1: 25, 9: 5, 20: 2}, 0.05) + chimeras))
    shuffled = {key: reverse_complement(reads[key]) for key in rng.permutation(len(reads)).tolist()}
    one = estimate_abundance({"a": reads}, fitted_to_genes(), assignments=True)
    other = estimate_abundance({"b": GENES[:3], "a": shuffled}, fitted_to_genes(), assignments=True, n_jobs=5)
    assert one.assignments.equals(other.assignments[3:].sort_values("Read ID", ignore_index=True))
    assert one.assignments.groupby("Taxon")["Reads"].sum().to_dict() == one.counts["a"].to_dict()


@pytest.mark.parametrize(("rate", "n_noisy", "n_exact"), [(0.03, 5, 0), (0.002, 0, 1)])
@pytest.mark.parametrize("seed", range(2))
def test_a_rare_species_is_counted_beside_its_nearest_relative(small_batches, seed, rate, n_noisy, n_exact):
    rng = np.random.default_rng(seed)
    reads = [with_errors(gene, rate, rng) for gene in [GENES[0]] * 100 + [SIBLING] * n_noisy] + [SIBLING] * n_exact
    assert counts_of(reads, with_relatives()) == {LABELS[0]: 100, f"{LABELS[0]}sibling": n_noisy + n_exact}


def test_rare_organisms_are_not_taken_for_chimeras_of_the_common_ones(small_batches):
    rng = np.random.default_rng(0)
    genes = [with_errors(gene, 0.02, rng) for gene in GENES]  # Real relatives differ by gaps too.
    classifier = estimator("neighbors").fit(genes, LABELS)
    common = [0, 3, 12, 15]
    rare = [6, 9, 18, 21]
    reads = [with_errors(genes[i], 0.002, rng) for i in common * 40] + [genes[i] for i in rare]
    assert counts_of(reads, classifier) == {LABELS[i]: 40 for i in common} | {LABELS[i]: 1 for i in rare}


def test_noisy_reads_tell_species_apart_that_differ_by_four_bases():
    rng = np.random.default_rng(0)
    gene = mutate(GENES[0], 150, rng)
    labels = [f"d__D; f__F2; g__G20; s__S20{i}" for i in range(6)]
    variants = [mutate(gene, 2, rng) for _ in labels]
    classifier = estimator("neighbors").fit([*GENES, *variants], LABELS + labels)
    reads = [with_errors(variant, 0.03, rng) for variant in variants[:4] for _ in range(40)]
    found = estimate_abundance({"a": reads}, classifier, assignments=True).assignments["Taxon"]
    # A read with far more substitutions than its gaps would suggest may be of a new species.
    assert set(found[found != np.repeat(labels[:4], 40)]) <= {"d__D; f__F2; g__G20"}
    assert found.value_counts()[labels[:4]].min() >= 39


def test_two_groups_of_one_genus_get_a_row_each():
    first, other = random_reads(2, 250)
    second = mutate(first, 25, np.random.default_rng(0))
    labels = ["A;G;a", "A;G;b", "A;G;c", "A;G;d", "A;H;other"]
    classifier = estimator("neighbors").fit([first, first, second, second, other], labels)
    assert counts_of([first] * 5 + [second] * 3, classifier) == {"A;G;a/b": 5, "A;G;c/d": 3}


def test_a_short_sequence_of_a_new_species_is_not_counted_with_its_known_relative():
    amplicons = [gene[:300] for gene in GENES]
    classifier = estimator("neighbors").fit(amplicons, LABELS)
    novel = mutate(amplicons[0], 6, np.random.default_rng(0))
    alone = classify([novel], classifier)["Taxon"][0]
    assert alone != LABELS[0]
    assert counts_of([amplicons[0]] * 500 + [novel] * 20, classifier) == {LABELS[0]: 500, alone: 20}


def test_the_genes_of_one_genome_and_their_chimeras_share_a_row():
    rng = np.random.default_rng(0)
    first = GENES[6]
    second = mutate(first[:300], 4, rng) + first[300:1100] + mutate(first[1100:], 4, rng)
    genes = [first] * 40 + [second] * 20 + [first[:700] + second[700:]] * 4
    assert counts_of([with_errors(gene, 0.002, rng) for gene in genes], fitted_to_genes()) == {LABELS[6]: 64}


def test_short_reads_give_their_species_and_a_repeated_chimera_is_set_aside():
    rng = np.random.default_rng(0)
    first, second, third = (GENES[i][:300] for i in (0, 9, 20))
    reads = [first] * 400 + [second] * 200 + [first[:160] + second[160:]] * 20
    reads = [mutate(read, rng.poisson(0.7), rng) for read in reads]
    reads += [third] * 2  # Two reads make no template, so any errors of theirs would stay in their calls.
    classifier = estimator("neighbors").fit([gene[:300] for gene in GENES], LABELS)
    assert counts_of(reads, classifier) == {LABELS[0]: 400, LABELS[9]: 200, LABELS[20]: 2, "Unassigned": 20}


@pytest.mark.parametrize(("n_changes", "n_of_template"), [(1, 402), (5, 400)])
def test_two_identical_reads_are_another_organism_only_if_errors_would_not_make_them(n_changes, n_of_template):
    rng = np.random.default_rng(0)
    gene = GENES[0][:300]
    reads = [mutate(gene, rng.poisson(0.7), rng) for _ in range(400)] + [mutate(gene, n_changes, rng)] * 2
    classifier = estimator("neighbors").fit([gene[:300] for gene in GENES], LABELS)
    assert counts_of(reads, classifier)[LABELS[0]] == n_of_template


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


def test_a_few_clear_reads_do_not_claim_a_common_sequence_that_two_species_share():
    shared, own, other = random_reads(3, 250)
    labels = ["A;G;first", "A;G;second", "A;G;first", "A;H;other"]
    classifier = estimator("neighbors").fit([shared, shared, own, other], labels)
    assert counts_of([shared] * 1000 + [own] * 5, classifier) == {"A;G;first": 5, "A;G;first/second": 1000}
    weights = {"A;G;first": 1, "A;G;second": 0.001, "A;H;other": 1}
    result = estimate_abundance({"a": [shared] * 1000 + [own] * 5}, classifier, weights)
    assert result.by_sample[["Reads", "Reason"]].to_numpy().tolist() == [[1005, "chosen by weights"]]


@pytest.mark.parametrize("rate", [0, 0.05])
def test_species_that_the_sample_cannot_tell_apart_are_neither_split_nor_picked(rate):
    result = estimate_abundance({"a": sample({9: 30}, rate), "b": sample({9: 1}, 0)}, with_relatives())
    (group,) = result.groups
    assert result.counts.loc[group].tolist() == [30, 1]
    assert result.taxa.loc[group, ["Reason", "Candidates"]].tolist() == ["tie", "S030 | S030twin"]
    assert counts_of(sample({9: 30}, rate), with_relatives(), ties="stop") == {LABELS[9].rsplit(";", 1)[0]: 30}


def test_weights_decide_only_what_the_reads_leave_open_and_the_row_says_so():
    weights = dict.fromkeys(LABELS, 1) | {f"{LABELS[9]}twin": 0.001, f"{LABELS[0]}sibling": 0.001}
    rng = np.random.default_rng(0)
    reads = sample({9: 30, 0: 20}, 0.03) + [with_errors(SIBLING, 0.03, rng) for _ in range(10)]
    result = estimate_abundance({"a": reads}, with_relatives(), class_weight=weights)
    assert result.by_sample[["Taxon", "Reads", "Reason", "Candidates"]].to_numpy().tolist() == [
        [LABELS[9], 30, "chosen by weights", "S030 | S030twin"],
        [LABELS[0], 20, "", ""],
        [f"{LABELS[0]}sibling", 10, "", ""],
    ]


def test_a_habitat_settles_a_tie_and_the_report_says_so():
    genera = "Escherichia", "Shigella", "Bacteroides", "Faecalibacterium", "Prevotella", "Bifidobacterium"
    names = "coli", "sonnei", "uniformis", "prausnitzii", "copri", "adolescentis"
    labels = [f"d__Bacteria; g__{genus}; s__{genus} {name}" for genus, name in zip(genera, names, strict=True)]
    genes = [GENES[i] for i in (0, 0, 6, 12, 15, 18)]
    classifier = estimator("neighbors").fit(genes, labels)
    result = estimate_abundance({"a": sample({0: 10}, 0.03)}, classifier, habitat="human-gut")
    assert result.taxa.loc[labels[0], "Reason"] == "chosen by habitat"
    assert "10 reads owe their name to the habitat" in result.report()


def test_groups_with_one_leader_and_mostly_the_same_members_share_a_row():
    def result(name, *members):
        label = "G;" + "/".join(members)
        row = TaxonRow(label, 5, label.split(";"), 1, list(members), [], "tie", 1.0)
        return SampleResult(name, [], False, 6, 1, 0, 0, 0.01, [row], None)

    samples = [result("x", "a", "b"), result("y", "a", "b", "c"), result("z", "a", "d")]
    results = Results(samples, ["Genus", "Species"], [], {}, {"assignments": False, "consensus": False})
    results.write(file := io.StringIO())
    table = Abundance.of(Results.read(io.StringIO(file.getvalue())))
    assert table.counts.T.to_dict("list") == {"G;a/b/c": [5, 5, 0], "G;a/d": [0, 0, 5], "Unassigned": [1, 1, 1]}
    assert table.taxa["Candidates"].tolist() == ["a | b | c", "a | d", ""]


def test_a_rare_exact_match_is_not_swallowed_by_an_abundant_relative():
    common, other = random_reads(2, 250)
    rare = mutate(common, 1, np.random.default_rng(0))
    classifier = estimator("neighbors").fit([common, rare, other], ["A;G;common", "A;G;rare", "A;H;other"])
    assert counts_of([common] * 2000 + [rare] * 10, classifier) == {"A;G;common": 2000, "A;G;rare": 10}


@pytest.fixture
def run_folder(tmp_path, monkeypatch):
    for name in "barcode01", "barcode02", "barcode03":
        (tmp_path / "pass" / name).mkdir(parents=True)
    for i, reads in enumerate([sample({0: 6}, 0.02), sample({0: 2, 9: 4}, 0.02, seed=1)]):
        with gzip.open(tmp_path / f"pass/barcode01/part{i}.FASTQ.gz", "wt") as file:
            file.writelines(f"@read{i}-{j}\n{read}\n+\n{'5' * len(read)}\n" for j, read in enumerate(reads))
    (tmp_path / "pass/barcode03/reads.fa").write_text(fasta({"a": GENES[5], "b": GENES[0], "junk": "AT" * 99}))
    save_model(with_relatives(), tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_command(*arguments):
    result = CliRunner().invoke(
        main, ["estimate-abundance", "model", "pass", "--n-jobs", "1", "-o", "table", *arguments]
    )
    assert result.exit_code == 0, result.output
    return pd.read_csv("table", sep="\t", keep_default_na=False)


def test_the_command_gives_a_column_for_each_barcode(run_folder):
    table = run_command("--assignments", "reads", "--consensus", "fasta", "--taxonomy", "taxa").set_index("Taxon")
    assert table.index.tolist() == [LABELS[0], LABELS[5], f"{LABELS[9]}/S030twin", "Unassigned"]
    assert table.to_dict("list") == {"barcode01": [8, 0, 4, 0], "barcode02": [0] * 4, "barcode03": [1, 1, 0, 1]}
    assert pd.read_csv("reads", sep="\t")["Taxon"].value_counts().tolist() == [9, 4, 1, 1]
    assert pd.read_csv("taxa", sep="\t")["Reason"].fillna("").tolist() == ["", "", "tie", ""]
    assert (run_folder / "fasta").read_text().startswith(f">row1 identity=1.0000 nearest=0 {LABELS[0]}\n{GENES[0]}\n")


def test_the_table_by_rank_has_the_ranks_then_the_candidates_then_the_counts(run_folder):
    table = run_command("--format", "ranks")
    assert table.columns[1:].tolist() == ["Family", "Genus", "Species", "Candidates", *(f"barcode0{i}" for i in "123")]
    assert table.to_numpy().tolist()[2:] == [
        ["D", "F0", "G03", "S030/S030twin", "S030 | S030twin", 4, 0, 0],
        ["Unassigned", "NA", "NA", "NA", "NA", 0, 0, 1],
    ]


def test_the_report_counts_no_group_as_a_species_and_shows_files_and_controls(run_folder):
    run_command("--report", "page", "--negative-control", "barcode03")
    page = lxml.html.parse("page").getroot()
    text = " ".join(page.text_content().split())
    assert "15 reads in 3 samples: 66.7% have a name at species level, and 26.7% are in a group" in text
    assert "The samples share 1 row of the table with 1 negative control (barcode03)." in text
    assert all(name in text for name in ("part0.FASTQ.gz", "part1.FASTQ.gz", "reads.fa"))
    (row,) = page.xpath("//section[h2='Negative controls']//tbody/tr")
    assert [cell.text_content() for cell in row][2:] == ["8", "66.7%", "barcode03", "1", "50.0%"]


def test_a_negative_control_must_be_a_sample():
    with pytest.raises(ValueError, match="negative control 'blank' is not one of the samples"):
        estimate_abundance({"a": []}, fitted_to_genes(), negative_controls=["blank"])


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
    assert (
        "0 reads in 1 sample"
        in estimate_abundance({"empty": []}, fitted_to_genes(), assignments=True, consensus=True).report()
    )
