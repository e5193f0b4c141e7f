"""The awkward inputs of tests/cases."""

import csv
import functools

import pytest
from helpers import CASES, NETWORKS, case_file, estimator, fitted
from pandas.testing import assert_frame_equal

from q2_taxoclass import classify, read_class_weights, read_sequences, read_taxonomy
from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.core.taxonomy import split_ranks

REFUSED = {
    "unmatched-ids-some": r"\d+ of 184 reference sequences have no taxonomy \(first: '\d+'\)",
    "unmatched-ids-all": r"No IDs match .*'\d+'.*'\d+\.1'",
    "one-class": "at least two taxa",
    "weights-foreign": "No label of the class weights matches",
    "empty-reads": "no reads",
}
REPORTED = {
    "its-flanks": "with their species",
    "duplicate-records": "Left out 3 exact repeats of an earlier record",
    "short-reference": "fewer than 30 unambiguous bases (first: 'stub')",
    "reversed-references": "on the other strand",
    "weights-renamed": "Matched 1 name of the class weights",
    "weights-subset": "45 of 61 taxa that have no weight",
    "weights-zero": "1 of 61 taxa that have no weight",
    "wrong-region": "Most reads (35 of 35) are unlike the reference",
}
ALIGNING = {"neighbors", "consensus"}
SKILLED = {"naive-bayes", *ALIGNING}  # The others answer only for reads that are in their reference.
QUICK_TO_FIT = set(CLASSIFIERS) - set(NETWORKS)
ONLY_FOR = {"its-flanks": ALIGNING, "chimeras": ALIGNING, "concatenated-pairs": SKILLED, "noisy-long-reads": SKILLED}
ONLY_FOR["interim-names"] = ALIGNING
# What these cases change is the same for every classifier, and the networks take long to fit.
ONLY_FOR |= dict.fromkeys(["one-per-species", "primers-in-references"], SKILLED)
ONLY_FOR |= dict.fromkeys(
    [
        *("label-spelling", "label-trailing-space", "mothur-bootstraps", "sintax-lineages", "species-first-columns"),
        *("placeholder-ranks", "reversed-references", "short-reference", "shared-amplicon-last", "duplicate-records"),
    ],
    QUICK_TO_FIT,
)
ONLY_FOR["long-reads"] = set(CLASSIFIERS) - {"perfect"}  # It needs each end to the very base.
FOLDERS = sorted(path.name for path in CASES.iterdir() if path.is_dir())


def fit_case(case, method, **settings):
    reference = read_sequences(case_file(case, "reference.fasta")), read_taxonomy(case_file(case, "taxonomy.tsv"))
    return estimator(method, **settings).fit(*reference)


@functools.cache
def fitted_to_weights_cases(method):
    return fit_case("weights-matched", method)


def run_case(case, method, details=False, **settings):
    weights = read_class_weights(path) if (path := CASES / case / "weights.tsv").exists() else None
    if weights and method not in SKILLED:  # These are slow to fit, and a swap is the same as fitting with weights.
        classifier = fitted_to_weights_cases(method)
    elif settings or any(case_file(case, name).parent.name != "base" for name in ("reference.fasta", "taxonomy.tsv")):
        classifier, weights = fit_case(case, method, class_weight=weights, **settings), None
    else:
        classifier = fitted(method)
    return classify(read_sequences(case_file(case, "reads.fasta")), classifier, weights, details=details)


def misses(case, method, calls):
    with case_file(case, "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        if method not in SKILLED and row["Feature ID"].startswith(("new_", "len_49")):
            continue
        expected, called = split_ranks(row["Taxon"]), split_ranks(calls["Taxon"][row["Feature ID"]])
        allowed = {
            "equals": called == expected,
            "starts-with": called[: len(expected)] == expected,
            "at-most": expected[: len(called)] == called or called == ("Unassigned",),
        }
        if not allowed[row["Match"]]:
            yield row["Feature ID"], called


@pytest.mark.parametrize(
    ("case", "method"),
    [(case, one) for case in FOLDERS for one in CLASSIFIERS if one in ONLY_FOR.get(case, CLASSIFIERS)],
)
def test_case(case, method, caplog):
    if case in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[case]):
            run_case(case, method)
        return
    calls = run_case(case, method)
    assert calls.index.tolist() == [name for name, _ in read_sequences(case_file(case, "reads.fasta")).items()]
    assert REPORTED[case] in caplog.text if case in REPORTED else not caplog.text
    if case == "absent-phylum" and method != "neighbors":
        domains = calls["Taxon"].filter(like="absent_").str.partition(";")[0]
        expected = dict.fromkeys(domains.index, "k__Bacteria")
        if method in ALIGNING:
            expected["absent_Cyanobacteria"] = "k__Chloroplast"
        assert method == "perfect" or domains.to_dict() == expected
    else:
        assert not list(misses(case, method, calls))


@pytest.mark.parametrize("method", sorted(QUICK_TO_FIT))
def test_unlabelled_sequences_can_be_left_out(method, caplog):
    assert not list(
        misses("unmatched-ids-some", method, run_case("unmatched-ids-some", method, ignore_unlabelled=True))
    )
    assert "Left out" in caplog.text


@pytest.mark.parametrize("case", ["label-spelling", "label-trailing-space"])
def test_spelling_makes_no_new_taxa(case):
    assert_frame_equal(run_case(case, "naive-bayes"), run_case("base", "naive-bayes"))


def test_both_owners_of_a_shared_amplicon_are_shown_in_either_order():
    first, last = (run_case(f"shared-amplicon-{place}", "naive-bayes", details=True) for place in ("first", "last"))
    assert_frame_equal(first, last)
    (row,) = first[first["Best taxon"].str.contains("Trabulsiella")].to_dict("records")
    assert "g__Twin" in row["Runner-up taxa"]
    assert (row["Rank 5 confidence"], row["Rank 6 confidence"]) == pytest.approx((1, 0.5), abs=0.01)
