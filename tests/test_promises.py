"""What holds for every classifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, estimator, random_reads, reverse_complement
from pandas.testing import assert_frame_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from q2_taxoclass import NaiveBayesClassifier, classify, load_model, save_model
from q2_taxoclass.pipeline import scoring

MIXED = BASE_READS | {f"junk{i}": read for i, read in enumerate([*random_reads(9, 250), "", "ACG", "N" * 99])}


def test_a_call_depends_only_on_its_read(classifier, monkeypatch):
    whole = classify(MIXED, classifier, details=True)
    monkeypatch.setattr(scoring, "READS_PER_BATCH", 7)
    backward = classify(dict(reversed(MIXED.items())), classifier, details=True, n_jobs=2)
    assert_frame_equal(backward[::-1], whole, check_exact=True)
    name = next(iter(MIXED))
    assert_frame_equal(classify({name: MIXED[name]}, classifier, details=True), whole[:1], check_exact=True)


def test_the_strand_changes_nothing_but_the_strand_column(classifier):
    opposite = {name: reverse_complement(read) for name, read in BASE_READS.items()}
    forward, backward = classify(BASE_READS, classifier), classify(opposite, classifier, read_orientation="both")
    assert_frame_equal(forward.drop(columns="Strand"), backward.drop(columns="Strand"), check_exact=True)
    assert (set(forward["Strand"]), set(backward["Strand"])) == ({"same"}, {"reverse-complement"})
    assert_frame_equal(classify(opposite, classifier, read_orientation="reverse-complement"), backward)
    assert set(classify(opposite, classifier, read_orientation="same")["Taxon"]) == {"Unassigned"}


@pytest.mark.parametrize("confidence", [0, 0.7, "disable"])
def test_junk_is_unassigned_at_any_confidence(classifier, confidence):
    calls = classify([*random_reads(1, 250), "AT" * 90, "ACGT", ""], classifier, confidence=confidence, details=True)
    assert set(calls["Taxon"]) == {"Unassigned"}
    assert calls["Reason"].tolist() == ["unlike the reference"] * 2 + ["too short"] * 2
    assert set(calls["Confidence"]) == {-1 if confidence == "disable" else 1}


def test_a_saved_model_gives_the_same_table_and_the_same_file(classifier, tmp_path):
    save_model(classifier, tmp_path / "first")
    loaded = load_model(tmp_path / "first")
    save_model(loaded, tmp_path / "second")
    assert type(loaded) is type(classifier)
    assert loaded.checked().values == classifier.checked().values
    assert_frame_equal(classify(MIXED, loaded, details=True), classify(MIXED, classifier, details=True))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_swapped_weights_equal_fitted_weights_whatever_the_thread_count(method, classifier):
    weights = dict(zip(classifier.classes_, np.random.default_rng(0).lognormal(0, 3, 60), strict=True))
    weighted = estimator(method, class_weight=weights, n_jobs=2).fit(BASE_REFERENCE, BASE_TAXONOMY)
    assert_frame_equal(classify(MIXED, classifier, class_weight=weights), classify(MIXED, weighted))


def test_the_estimator_contract(classifier):
    assert is_classifier(classifier)
    probabilities = pickle.loads(pickle.dumps(classifier)).predict_proba(MIXED)
    assert probabilities.shape == (len(MIXED), 60)
    assert set(probabilities.sum(axis=1).round(6)) == {0, 1}
    assert not probabilities[len(BASE_READS) :].any()
    assert classifier.score(BASE_REFERENCE, BASE_TAXONOMY) > 0.9
    with pytest.raises(NotFittedError):
        clone(classifier).predict(MIXED)


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(lambda reads: [read[:150] for read in reads]), NaiveBayesClassifier())
    search = GridSearchCV(
        pipeline, {"naivebayesclassifier__kmer_size": [1, 7]}, cv=KFold(3, shuffle=True, random_state=0)
    )
    search.fit(list(BASE_REFERENCE.values()), [BASE_TAXONOMY[name] for name in BASE_REFERENCE])
    assert search.best_params_ == {"naivebayesclassifier__kmer_size": 7}


def test_series_are_paired_by_id_not_by_position():
    classifier = NaiveBayesClassifier().fit(pd.Series(BASE_REFERENCE), pd.Series(BASE_TAXONOMY)[::-1])
    assert classifier.score(BASE_REFERENCE, BASE_TAXONOMY) == 1


def test_refitting_forgets_the_earlier_model():
    classifier = NaiveBayesClassifier().fit(BASE_REFERENCE, BASE_TAXONOMY)
    classifier.predict(BASE_READS)
    renamed = {name: f"Life; {label}" for name, label in list(BASE_TAXONOMY.items())[-50:]}
    classifier.set_params(ignore_unlabelled=True).fit(BASE_REFERENCE, renamed)
    assert classifier.score({name: BASE_REFERENCE[name] for name in renamed}, renamed) == 1


def test_identical_reads_are_scored_once(classifier, monkeypatch):
    sizes, score = [], scoring.Scoring.score
    monkeypatch.setattr(scoring.Scoring, "score", lambda *given: sizes.append(len(given[1])) or score(*given))
    assert len(classify(list(BASE_READS.values()) * 20, classifier)) == 20 * len(BASE_READS)
    assert sum(sizes) == len(set(BASE_READS.values()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"confidence": 70}, "confidence must be a number from 0 to 1 or 'disable', not 70"), ({"n_jobs": 1.5}, "whole")],
)
def test_bad_settings_say_what_is_allowed(settings, message):
    with pytest.raises(ValueError, match=message):
        classify(MIXED, NaiveBayesClassifier().fit(BASE_REFERENCE, BASE_TAXONOMY), **settings)
