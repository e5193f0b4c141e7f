"""The page on a study's own calls."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, case_file, estimator, fitted, simulated_genes
from pages import MARKUP, downloads, rows, section, verdict_of

from q2_taxoclass import (
    classify,
    evaluate_classification,
    read_classification,
    read_reference,
    save_model,
    summarize_classification,
)
from q2_taxoclass.classifiers.neighbors.novelty import EDGES, count_trials, estimate_novelty
from q2_taxoclass.classifiers.neighbors.trials import COPY
from q2_taxoclass.cli import main
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.changes import find_changes
from q2_taxoclass.evaluation.origin import FitChoices
from q2_taxoclass.reference.clades import GENUS, SPECIES
from q2_taxoclass.reports.classifier import classifier_page
from q2_taxoclass.reports.reference import TIES_TITLE

BLAUTIA = "d__Bacteria; p__Bacillota; c__Clostridia; o__Lachnospirales; f__Lachnospiraceae; g__Blautia"
OLDER = "D_0__Bacteria;D_1__Firmicutes;D_2__Clostridia;D_3__Clostridiales;D_4__Lachnospiraceae;D_5__Blautia"
CALLS = pd.DataFrame(
    [
        [f"{BLAUTIA}; s__Blautia obeum", 0.8, 1.0, ""],
        [BLAUTIA, 0.9, 0.95, "new species"],
        ["d__Bacteria", 1, 0.75, "far from every reference"],
        [BLAUTIA.split("; g__")[0], 0.99, 0.98, "chimera"],
    ],
    list("abcd"),
    ["Taxon", "Confidence", "Identity", "Reason"],
)
SAMPLES = pd.DataFrame(
    [[8, 2, 0, 0], [7, 2, 0, 1], [9, 1, 0, 0], [1, 0, 9, 0]], ["s1", "s2", "s3", "blank"], list("abcd")
)


def with_settings(calls, **settings):
    calls = calls.copy()
    calls.attrs["settings"] = settings
    return calls


def changes(own, other):
    calls, other_calls = (StudyCalls.of(dict(enumerate(labels))) for labels in (own, other))
    return find_changes(calls, other_calls)["Change"].tolist()


def test_the_page_says_how_far_the_names_go_and_what_needs_a_look():
    page = summarize_classification(CALLS, SAMPLES)
    verdict = verdict_of(page)
    assert "40 reads of 4 features in 4 samples, 75.0% have a name at genus level and 62.5% have" in verdict
    assert "marked as off target: 1 feature, with 22.5% of the reads" in verdict
    assert "22.5% of the reads stop at the domain, and no call is labelled chloroplast or mitochondria" in verdict
    assert [row[:2] for row in rows(page, "Samples") if row[1]] == [["blank", "yes"]]
    lists = {name: text.split()[2:] for name, text in downloads(page).items() if name != "ranks.tsv"}
    assert lists == {"off-target.tsv": ["c"], "probably-new.tsv": ["b"], "chimeric.tsv": ["d"]}


def test_a_group_is_no_name_but_a_name_may_look_like_one():
    family = "d__Bacteria; f__Enterobacteriaceae"
    calls = [
        [f"{family}; g__Escherichia/Shigella", "", ""],
        [f"{family}; g__Escherichia/Shigella", "tie", "Escherichia coli | Shigella sonnei"],
        [f"{family}; g__R-7 group", "", ""],
        [f"{family}; g__Klebsiella/Raoultella", "tie", "Klebsiella | Raoultella"],
        [f"{family}; g__Klebsiella; s__Klebsiella oxytoca group", "tie", "Klebsiella oxytoca | Klebsiella grimontii"],
        [f"{family}; g__Klebsiella; s__Klebsiella oxytoca", "chosen by habitat", "Klebsiella oxytoca | Klebsiella b"],
    ]
    is_named = StudyCalls.of(pd.DataFrame(calls, columns=["Taxon", "Reason", "Candidates"])).is_named
    assert is_named["Genus"].tolist() == [True, True, True, False, True, True]
    assert is_named["Species"].tolist() == [False] * 5 + [True]


def test_organelles_are_listed_whether_the_reference_has_them_or_not():
    calls = [["d__Bacteria; o__Chloroplast", ""], ["d__Mitochondria", "mitochondrion"], ["d__Archaea", "archaeon"]]
    lists = downloads(summarize_classification(pd.DataFrame(calls, list("abc"), ["Taxon", "Reason"])))
    assert lists["organelle.tsv"].split()[2:] == ["a", "b"]
    assert lists["of-another-domain.tsv"].split()[2:] == ["c"]


@pytest.mark.parametrize(
    ("counts", "conclusion"),
    [
        (
            [[6, 3, 0, 1]] * 2,
            "human-gut (2 of 2 samples). Classifying with that habitat would settle the ties of about 30.0%",
        ),
        ([[6, 3, 0, 1], [0, 0, 5, 1]], "Its 2 samples look like human-gut (1) and human-vagina (1)."),
        ([[1, 1, 1, 7]] * 4 + [[9, 0, 0, 1]], "This study looks like none of the habitats"),
    ],
)
def test_a_study_is_told_its_habitat_only_if_it_has_one(counts, conclusion):
    calls = [
        ["g__Prevotella; s__Prevotella copri", "", ""],
        ["g__Blautia", "tie", "Blautia caecimuris | Blautia wexlerae"],
        ["g__Lactobacillus; s__iners", "", ""],
        ["g__Bradyrhizobium", "new species", ""],
    ]
    calls = pd.DataFrame(calls, list("abcd"), ["Taxon", "Reason", "Candidates"])
    assert conclusion in verdict_of(summarize_classification(calls, pd.DataFrame(counts, columns=calls.index)))


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6])
def test_a_mixture_of_trials_is_recovered(share):
    rng = np.random.default_rng(0)

    def edits(kinds):
        return np.select(
            [kinds == GENUS, kinds == SPECIES], [rng.gamma(6, 0.012, len(kinds)), rng.gamma(2, 0.008, len(kinds))], 0
        )

    trials, study = (
        rng.choice([GENUS, SPECIES, COPY], 3000),
        rng.choice([GENUS, SPECIES, COPY], 2000, p=[share, 0.3, 0.7 - share]),
    )
    counts = count_trials(trials, edits(trials))
    assert counts.reshape(-1, len(EDGES) + 1)[COPY, 0] == (trials == COPY).sum()
    novelty = estimate_novelty(counts, np.full(COPY + 1, 1 / (COPY + 1)), 1 - edits(study))
    assert novelty.estimated[:, GENUS].mean() == pytest.approx(share, abs=0.03)


def test_a_comparison_sees_through_prefixes_and_renamed_ranks():
    other = {
        "a": OLDER,
        "b": OLDER + ";D_6__uncultured bacterium",
        "c": OLDER.split(";D_2")[0],
        "d": OLDER.split(";D_4")[0] + ";D_4__Ruminococcaceae",
    }
    assert changes(CALLS["Taxon"], other.values()) == ["deeper", "the same", "shallower", "in conflict"]
    assert len(rows(summarize_classification(CALLS, SAMPLES, other_classification=other), "The largest changes")) == 3
    summary = evaluate_classification({"a": BLAUTIA}, {"a": OLDER}).summary
    assert summary["f_measure"].tolist() == [1] * 6


def test_a_renaming_is_counted_apart_from_a_conflict():
    ncbi_and_gtdb = {
        ("g__Blautia", "g__Blautia_A"): "renamed",
        ("g__Segatella; s__Segatella copri", "g__Prevotella; s__Prevotella copri"): "renamed",
        ("g__Segatella", "g__Prevotella"): "renamed",
        ("g__Blautia; s__Blautia obeum", "g__Blautia_A"): "deeper",
        ("g__Blautia; s__Blautia obeum", "g__Blautia_A; s__Blautia_A wexlerae"): "in conflict",
        ("g__Blautia", "g__Dorea"): "in conflict",
    }
    assert changes(*zip(*ncbi_and_gtdb, strict=True)) == list(ncbi_and_gtdb.values())


def test_within_gtdb_a_suffix_makes_another_genus():
    assert changes(["g__Blautia", "g__Dorea_A"], ["g__Blautia_A", "g__Dorea_A"]) == ["in conflict", "the same"]


def test_a_species_that_has_moved_to_another_genus_is_scored_as_right():
    expected = {"a": "f__Bacteroidaceae; g__Prevotella; s__copri"}
    observed = {"a": "f__Prevotellaceae; g__Segatella; s__Segatella copri"}
    assert evaluate_classification(expected, observed).summary["recall"].tolist() == [1, 1, 1]


def test_a_family_that_both_know_is_no_renaming():
    expected, observed = {"a": "f__A;g__x", "b": "f__B;g__y"}, {"a": "f__B;g__x", "b": "f__B;g__y"}
    assert evaluate_classification(expected, observed).summary["recall"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("labels", [["Unassigned"], ["A;b", "A"], [MARKUP, "=1+1"], ["k__B; g__", None]])
def test_bare_labels_give_a_page(labels):
    page = summarize_classification(dict(enumerate(labels)), other_classification=dict(enumerate(["A;c", "A"])))
    assert len(rows(page, "Features")) == len(labels)


def test_a_table_of_other_features_is_refused():
    with pytest.raises(ValueError, match=r"1 of 4 features of the table have no call \(first: 'd'\)"):
        summarize_classification(CALLS[:3], SAMPLES)


def test_calls_are_read_in_any_order_of_columns_and_without_a_total(tmp_path):
    (tmp_path / "calls").write_text("Confidence;Taxon;Feature ID\n0,9;A;a\n0,8;B;b\n1,7;;Total\n")
    assert read_classification(tmp_path / "calls").to_dict("split")["data"] == [["A", 0.9], ["B", 0.8]]


@pytest.mark.parametrize("layout", ["qiime", "ranks"])
def test_the_command_writes_the_methods_and_the_novelty(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    save_model(fitted("neighbors"), "model")
    reads = case_file("base", "reads.fasta")
    for command in (
        ["classify", "model", str(reads), "--format", layout, "--details", "--ties", "join", "-o", "lake.tsv"],
        ["summarize-classification", "lake.tsv", "--classifier", "model", "-o", "page"],
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
    page = (tmp_path / "page").read_text()
    assert f"<title>Calls of lake.tsv for {len(BASE_READS)} features</title>" in page
    size = f"{len(BASE_REFERENCE)} reference sequences of {len(set(BASE_TAXONOMY.values()))} taxa"
    assert size in section(page, "Methods").text_content()
    assert [row[0] for row in rows(page, "What is new to the reference")] == ["Family", "Genus", "Species"]


@pytest.fixture(scope="module")
def own_calls():
    return classify(BASE_READS, fitted("neighbors"))


def test_a_classifier_that_cannot_have_made_the_calls_is_refused(own_calls):
    for calls, method, cause in [
        (CALLS, "neighbors", "3 of 4 features have a lineage that its reference lacks"),
        (with_settings(own_calls), "naive-bayes", "they have an Identity"),
        (with_settings(own_calls, method="consensus"), "neighbors", "made by consensus"),
        (with_settings(own_calls, fit=FitChoices(False, "human-gut", True)), "neighbors", "other primers, habitat"),
        (with_settings(own_calls, checksum="0"), "neighbors", "another reference"),
    ]:
        with pytest.raises(ValueError, match=f"cannot have made these calls: .*{cause}"):
            summarize_classification(calls, classifier=fitted(method))


def test_the_methods_state_the_settings_that_can_be_known(own_calls):
    def methods(calls):
        return section(summarize_classification(calls, classifier=fitted("neighbors")), "Methods").text_content()

    recorded = methods(with_settings(own_calls, confidence=0.5, habitat="human-gut"))
    assert "the last rank with a confidence of 0.5." in recorded
    assert "the habitat human-gut" in recorded
    assert "checklist" not in recorded
    unrecorded = methods(with_settings(own_calls).assign(Confidence=0.956, Reason="chosen by checklist"))
    assert "a confidence of at least 0.95." in unrecorded
    assert "settled by a checklist" in unrecorded
    assert "the confidence that you asked for" in unrecorded


def test_a_classifiers_page_has_the_ties_of_records_that_differ_in_extent():
    genes, labels = simulated_genes()
    genes = [gene[:300] for gene in genes]
    genes[1] = genes[0][20:]
    page = classifier_page(estimator("neighbors").fit(genes, labels))
    ties = {row[0].rpartition("s__")[2]: row[3] for row in rows(page, TIES_TITLE)}
    assert ties["S001"] == "S000"
    assert f"{len(ties)} of the 24 species" in verdict_of(page)
    assert "No primers were given" in verdict_of(page)


def test_a_classifier_without_its_sequences_shows_only_identical_ones_and_says_so():
    files = (case_file("shared-amplicon-first", name) for name in ("reference.fasta", "taxonomy.tsv"))
    page = classifier_page(estimator("naive-bayes").fit(*read_reference(*files)))
    assert sorted(row[1] for row in rows(page, TIES_TITLE)) == ["Trabulsiella farmeri", "Twin twin"]
    assert "At least 2 of the" in verdict_of(page)
