"""The page on a study's own calls."""

import numpy as np
import pandas as pd
import pytest
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, fitted, run
from test_report import MARKUP, downloads, section, verdict_of

from q2_taxoclass import classify, evaluate_classification, read_classification, save_model, summarize_classification
from q2_taxoclass.classifiers.neighbors.novelty import EDGES, count_trials, estimate_novelty
from q2_taxoclass.classifiers.neighbors.trials import COPY
from q2_taxoclass.evaluation.calls import Calls
from q2_taxoclass.reference.clades import GENUS, SPECIES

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


def rows(page, title):
    return [[cell.text_content() for cell in row] for row in section(page, title).xpath(".//tbody/tr")]


def test_the_page_says_how_far_the_names_go_and_what_needs_a_look():
    page = summarize_classification(CALLS, SAMPLES)
    verdict = verdict_of(page)
    assert "40 reads of 4 features in 4 samples, 75% have a name at genus level and 62% have" in verdict
    assert "1 feature marked as off target: 22.5% of the reads" in verdict
    assert "22.5% of the reads stop at the domain, and no call is labelled chloroplast or mitochondria" in verdict
    assert [row[:2] for row in rows(page, "Samples") if row[1]] == [["blank", "yes"]]
    lists = {name: text.split()[2:] for name, text in downloads(page).items() if name != "ranks.tsv"}
    assert lists == {"off-target.tsv": ["c"], "probably-new.tsv": ["b"], "chimeric.tsv": ["d"]}


def test_wrong_names_are_the_sum_of_the_doubts():
    assert Calls.of(CALLS).chances_of_error("Species", None) == pytest.approx([0.2, 0, 0, 0])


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
    assert Calls.of(CALLS).changes_from(other)["Change"].tolist() == ["deeper", "the same", "shallower", "in conflict"]
    assert len(rows(summarize_classification(CALLS, SAMPLES, other_classification=other), "The largest changes")) == 3
    summary = evaluate_classification({"a": BLAUTIA}, {"a": OLDER}).summary
    assert summary["f_measure"].tolist() == [1] * 6


def test_a_family_that_both_know_is_no_renaming():
    expected, observed = {"a": "f__A;g__x", "b": "f__B;g__y"}, {"a": "f__B;g__x", "b": "f__B;g__y"}
    assert evaluate_classification(expected, observed).summary["recall"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("labels", [["Unassigned"], ["A;b", "A"], [MARKUP, "=1+1"], ["k__B; g__", None]])
def test_bare_labels_give_a_page(labels):
    page = summarize_classification(dict(enumerate(labels)), other_classification=dict(enumerate(["A;c", "A"])))
    assert "cannot be estimated" in verdict_of(page)
    assert len(rows(page, "Features")) == len(labels)


def test_a_table_of_other_features_is_refused():
    with pytest.raises(ValueError, match=r"1 of 4 features of the table have no call \(first: 'd'\)"):
        summarize_classification(CALLS[:3], SAMPLES)


def test_calls_are_read_in_any_order_of_columns_and_without_a_total(tmp_path):
    (tmp_path / "calls").write_text("Confidence;Taxon;Feature ID\n0,9;A;a\n0,8;B;b\n1,7;;Total\n")
    assert read_classification(tmp_path / "calls").to_dict("split")["data"] == [["A", 0.9], ["B", 0.8]]


def test_the_command_writes_the_methods_and_the_novelty(tmp_path):
    save_model(fitted("neighbors"), tmp_path / "model")
    classify(BASE_READS, fitted("neighbors")).to_csv(tmp_path / "calls.csv")
    run("taxoclass", "summarize-classification", "calls.csv", "--classifier", "model", "-o", "page", cwd=tmp_path)
    page = (tmp_path / "page").read_text()
    assert list(read_classification(tmp_path / "calls.csv")) == [
        "Taxon",
        "Confidence",
        "Identity",
        "Reason",
        "Candidates",
    ]
    assert (
        f"{len(BASE_REFERENCE)} reference sequences of {len(set(BASE_TAXONOMY.values()))} taxa"
        in section(page, "Methods").text_content()
    )
    assert [row[0] for row in rows(page, "What is new to the reference")] == ["Family", "Genus", "Species"]
