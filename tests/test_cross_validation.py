import io

import numpy as np
import pandas as pd
import pytest
from helpers import EXPECTED, READS, REFERENCE, SAMPLES, TAXONOMY, WEIGHTS
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import sparse

from q2_taxoclass import NaiveBayesClassifier, cross_validate, read_candidates
from q2_taxoclass.abundance.class_weights import pool_counts
from q2_taxoclass.abundance.settings import WeightSettings
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.evaluation import folds
from q2_taxoclass.evaluation.candidates import parse_candidates, sharing_a_fit
from q2_taxoclass.evaluation.plan import Plan, plan_study
from q2_taxoclass.evaluation.settings import StudySettings
from q2_taxoclass.evaluation.study import fit_candidate, run_job, score_fold

PLAIN = pd.DataFrame({"method": ["naive-bayes"]}, ["plain"])


@pytest.mark.parametrize(
    ("counts", "settings", "weights"),
    [
        ([[3, 1, 0]], {}, [0.7499995833, 0.2500000833, 3.333333333e-7]),
        ([[9, 1, 0], [0, 100, 0]], {"unobserved_weight": 0}, [9 / 110, 101 / 110, 0]),
        ([[9, 1, 0], [0, 100, 0], [0, 0, 0]], {"unobserved_weight": 0, "normalise": True}, [0.45, 0.55, 0]),
    ],
)
def test_class_weights(counts, settings, weights):
    assert pool_counts(sparse.csr_array(counts), WeightSettings(**settings)) == pytest.approx(weights, rel=1e-9)


def test_the_rotation_of_reads_carries_over_and_skips_a_place():
    assert folds.distribute_reads(sparse.csr_array([[7], [5]]), np.zeros(3, int)).toarray().tolist() == [
        [3, 2, 2],
        [2, 1, 2],
    ]


@given(st.integers(0, 999))
def test_distributing_reads_matches_placing_one_read_at_a_time(seed):
    rng = np.random.default_rng(seed)
    taxa, counts = rng.permutation([0, 1, 1, 2, 2, 2, 2]), rng.poisson(rng.uniform(0, 9, (4, 3)))
    expected = np.zeros((4, 7))
    for taxon in range(3):
        members, turn = np.flatnonzero(taxa == taxon), 0
        for sample, n_reads in enumerate(counts[:, taxon]):
            for _ in range(n_reads):
                expected[sample, members[turn % len(members)]] += 1
                turn += 1
            turn += n_reads > 0
    np.testing.assert_array_equal(folds.distribute_reads(sparse.csr_array(counts), taxa).toarray(), expected)


def test_remapping_prefers_the_taxon_then_its_anchor_then_the_first_member():
    anchor_of = np.array([1, 1, 1, 4, 4, 4, 4])
    assert folds.remap(anchor_of, np.array([1, 1, 0, 0, 0, 1, 1], bool)).tolist() == [0, 1, 1, 5, 5, 5, 6]


def test_expected_labels_stop_where_training_does():
    taxonomy = Taxonomy(["A;B;x", "A;B;y", "A;C;z", "D;E"], ";")
    known = folds.known_ancestors(taxonomy, np.array([True, False, False, False]))
    assert taxonomy.labels[known].tolist() == ["A;B;x", "A;B", "A", "Unassigned"]


@pytest.fixture(scope="module")
def plan():
    return plan_study(REFERENCE, TAXONOMY, SAMPLES, READS, None, None, StudySettings())


def test_rare_taxa_join_the_anchor_that_their_sequences_vote_for(plan):
    taxa = plan.reference.taxonomy.taxa
    labels = pd.Series(np.array(taxa)[plan.reference.taxa], plan.reference.ids)
    sizes = labels.value_counts()
    common = {name: bases for name, bases in REFERENCE.items() if sizes[labels[name]] >= 5}
    voter = NaiveBayesClassifier().fit(common, labels)
    for taxon, anchor in zip(taxa, plan.anchor_of, strict=True):
        posterior = voter.predict_proba([bases for name, bases in REFERENCE.items() if labels[name] == taxon])
        winner = voter.classes_[np.bincount(posterior.argmax(axis=1), posterior.max(axis=1)).argmax()]
        assert taxa[anchor] == (taxon if sizes[taxon] >= 5 else winner)


def test_folds_hold_everything_out_once_keep_depths_and_leak_nothing(plan):
    parts = [plan.fold(number) for number in range(5)]
    assert np.bincount(np.concatenate([fold.train for fold in parts])).tolist() == [4] * len(REFERENCE)
    assert not any(np.isin(fold.test, fold.train).any() for fold in parts)
    depths = {
        name: depth for fold in parts for name, depth in zip(fold.sample_ids, fold.abundances.sum(axis=1), strict=True)
    }
    assert depths == SAMPLES.sum(axis=1).to_dict()
    first = parts[0]
    assert set(plan.anchor_of[plan.reference.taxa[plan.fold_of_sequence == 0]]) == set(plan.anchor_of)
    assert list(first.weights) == plan.reference.subset(first.train).taxonomy.taxa
    assert sum(first.weights.values()) == pytest.approx(1)
    changed = SAMPLES.copy()
    changed.loc[first.sample_ids] = 1
    assert plan_study(REFERENCE, TAXONOMY, changed, READS, None, None, StudySettings()).fold(0).weights == first.weights


def test_a_stored_plan_is_the_same_plan(plan):
    file = io.BytesIO()
    plan.write(file)
    before, after = plan.fold(1), Plan.read(io.BytesIO(file.getvalue())).fold(1)
    assert (after.weights, after.expected.tolist()) == (before.weights, before.expected.tolist())
    assert (after.abundances != before.abundances).nnz == 0


def test_the_default_study_shows_the_papers_ordering():
    study = cross_validate(REFERENCE, TAXONOMY, SAMPLES, READS, confidences=[0.7], folds=3)
    f = study.summary.query("rank == 7").set_index("candidate")["f_measure"]
    assert f["naive-bayes-uniform"] < f["naive-bayes-weighted"] < f["perfect-weighted"]
    assert len(study.scores) == len(f) * len(SAMPLES) * 7
    assert study.significance["against"].str.startswith("naive-bayes").all()


def test_the_seed_decides_the_scores_and_the_thread_count_does_not():
    first, again, other = (
        cross_validate(REFERENCE, TAXONOMY, class_weight=WEIGHTS, candidates=PLAIN, folds=2, **settings).scores
        for settings in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert_frame_equal(first, again, check_exact=True)
    assert not first.equals(other)


def test_a_habitat_shares_the_plain_fit_and_scores_as_a_classifier_fitted_with_it(plan):
    table = pd.DataFrame({"method": "naive-bayes", "habitat": [None, "Human-Gut"]}, ["plain", "gut"])
    (candidates,) = sharing_a_fit(parse_candidates(table, has_weights=False))
    scores = run_job(plan, 0, candidates, [0.7], 1).scores.set_index("candidate")["recall"]
    fold = plan.fold(0)
    scoring = fit_candidate(plan, fold, candidates[1], 1).scoring()
    assert scoring.prior_source == "habitat"
    expected = score_fold(plan, fold, scoring, "top-down", [0.7], 1).scores["recall"].tolist()
    assert scores["gut"].tolist() == expected != scores["plain"].tolist()


def test_a_habitat_that_is_taken_in_training_has_its_own_fit_and_excludes_weights():
    table = pd.DataFrame({"method": "random-forest", "weighting": "training", "habitat": ["", "human-gut"]})
    assert len(sharing_a_fit(parse_candidates(table, has_weights=False))) == 2
    with pytest.raises(ValueError, match=r"Row '1' .* weighted and has a habitat"):
        parse_candidates(table.assign(weighted=True), has_weights=True)


def test_samples_may_name_reference_sequences():
    table = pd.DataFrame(np.eye(4), list("abcd"), list(REFERENCE)[:4])
    planned = plan_study(REFERENCE, TAXONOMY, table, None, None, PLAIN, StudySettings(folds=2))
    assert planned.reference.taxonomy.labels[planned.counts.indices].tolist() == [TAXONOMY[name] for name in table]


def test_one_sequence_per_taxon_can_be_studied_without_a_habitat():
    study = cross_validate(READS, EXPECTED, candidates=PLAIN)
    assert study.scores.query("rank == 1 and confidence == 0.7")["reads"].sum() == len(READS)
    with pytest.raises(ValueError, match="Fewer than two taxa have 5 sequences"):
        cross_validate(READS, EXPECTED, class_weight=WEIGHTS)


def test_candidates_as_a_spreadsheet_saves_them(tmp_path):
    (tmp_path / "grid").write_text(
        "My grid\r\nID,Method,Weighted,kmer-size,Count copies\r\n1,Naive Bayes,YES,6.0,\r\n2,perfect,,,true\r\n"
    )
    first, second = parse_candidates(read_candidates(tmp_path / "grid"), has_weights=True)
    assert list(vars(first).values()) == ["1", "naive-bayes", True, "top-down", {"kmer_size": 6}]
    assert list(vars(second).values()) == ["2", "perfect", False, "bottom-up", {"count_copies": True}]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"method": "blast"}, "unknown method 'blast'"),
        ({"method": "perfect", "alpha": 1}, "unknown parameter 'alpha'"),
        ({"method": "naive-bayes", "alpha": "small"}, "alpha must be a number"),
        ({"method": "naive-bayes", "weighted": "yes"}, "it is weighted, but"),
        ({"method": "naive-bayes", "habitat": "gut"}, "habitat must be 'human-gut' or"),
        ({"method": "naive-bayes", "confidence_rule": "up"}, "confidence_rule must be"),
    ],
)
def test_a_bad_candidate_is_refused_by_row_before_anything_is_read(cells, message):
    with pytest.raises(ValueError, match=f"Row 'bad' of the candidates: {message}"):
        cross_validate(None, None, candidates=pd.concat([PLAIN, pd.DataFrame([cells], ["bad"])]))
