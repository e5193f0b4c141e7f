import numpy as np
import pytest
from helpers import EXPECTED, READS, REFERENCE, TAXONOMY, WEIGHTS, pack
from sklearn import ensemble
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.tree import DecisionTreeClassifier

from q2_taxoclass import RandomForestClassifier, classify
from q2_taxoclass.classifiers.domains import ReadsAndEvidence
from q2_taxoclass.classifiers.forest.estimator import sorted_rows
from q2_taxoclass.classifiers.forest.kernels import grow_tree
from q2_taxoclass.core.posterior import Posterior

features_of = HashingVectorizer(
    analyzer="char_wb", ngram_range=(7, 7), n_features=8192, alternate_sign=False, dtype=np.float32
).transform
SEQUENCES, LABELS = list(REFERENCE.values()), [TAXONOMY[name] for name in REFERENCE]


def impurity(taxa, weights, sides):
    totals = [np.bincount(taxa[side], weights[side]) for side in (sides, ~sides)]
    return sum(total.sum() - (total**2).sum() / total.sum() for total in totals)


@pytest.mark.parametrize("seed", range(6))
def test_every_split_is_as_good_as_scikit_learns_best(seed):
    rng = np.random.default_rng(seed)
    # Short and repetitive pieces mix up the order of the values within a feature.
    sequences = [bases[: rng.integers(20, 120)] * rng.choice([1, 1, 2, 5]) for bases in rng.choice(SEQUENCES[:40], 80)]
    order, rows = sorted_rows(pack(sequences))
    taxa, weights = rng.integers(6, size=80), rng.integers(0, 3, 80) * rng.lognormal(size=80)
    X = features_of([sequences[i] for i in order]).toarray()
    features, thresholds, links, *_ = grow_tree(rows, taxa, weights, 6, 8192, 5, seed, np.zeros(1, bool))

    def check(link, samples):
        if (split := links[link]) < 0:
            return 0
        y, w, sides = taxa[samples], weights[samples], X[samples, features[split]] > thresholds[split]
        stump = DecisionTreeClassifier(max_depth=1).fit(X[samples], y, w)
        assert impurity(y, w, sides) == pytest.approx(impurity(y, w, stump.apply(X[samples]) == 2))
        return 1 + check(2 * split + 1, samples[~sides]) + check(2 * split + 2, samples[sides])

    assert check(0, np.flatnonzero(weights)) == len(features) > 4


@pytest.mark.parametrize("max_depth", [3, None])
def test_probabilities_match_walking_the_trees(max_depth):
    forest = RandomForestClassifier(n_estimators=4, max_depth=max_depth, sharpness=1).fit(SEQUENCES, LABELS)
    arrays, n_taxa = forest.model.arrays, len(forest.classes_)
    arrays["domain_rule"][0] = 0, 0  # the plain votes
    expected = np.zeros((len(READS), n_taxa))
    for row, x in zip(expected, features_of(READS.values()).toarray(), strict=True):
        for node in arrays["roots"]:
            while node >= 0:
                node = arrays["children"][2 * node + (x[arrays["features"][node]] > arrays["thresholds"][node])]
            if (leaf := -1 - node) < n_taxa:
                row[leaf] += 1 / 4
            else:
                entries = slice(*arrays["leaf_starts"][leaf - n_taxa :][:2])
                row[arrays["leaf_taxa"][entries]] += arrays["leaf_shares"][entries] / 4
    np.testing.assert_allclose(forest.predict_proba(READS), expected, atol=1e-6)


def test_accuracy_and_confidence_are_scikit_learns_within_noise():
    ours = RandomForestClassifier(sharpness=1).fit(SEQUENCES, LABELS).predict_proba(READS)
    theirs = ensemble.RandomForestClassifier(random_state=0).fit(features_of(SEQUENCES), LABELS)
    truth = np.searchsorted(theirs.classes_, [EXPECTED[name] for name in READS])
    theirs = theirs.predict_proba(features_of(READS.values()))
    assert (ours.argmax(axis=1) == truth).mean() == pytest.approx((theirs.argmax(axis=1) == truth).mean(), abs=0.05)
    assert ours[range(len(truth)), truth].mean() == pytest.approx(theirs[range(len(truth)), truth].mean(), abs=0.02)


def test_the_seed_decides_the_forest_and_the_thread_count_does_not():
    first, again, other = (
        RandomForestClassifier(n_estimators=5, **settings).fit(SEQUENCES, LABELS).model.arrays
        for settings in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["features"], other["features"])


def test_weights_taken_in_training_count_and_cannot_be_swapped():
    sequences, labels = [SEQUENCES[0]] * 20 + SEQUENCES[1:3], ["A;x"] * 10 + ["A;y"] * 10 + ["B;z"] * 2
    forest = RandomForestClassifier(sharpness=1, weighting="training", class_weight={"A;x": 1, "A;y": 99, "B;z": 9})
    assert forest.fit(sequences, labels).predict_proba(sequences[:1])[0, 1] == pytest.approx(0.99, abs=0.01)
    with pytest.raises(ValueError, match="took its class weights in training"):
        classify(READS, forest, class_weight=WEIGHTS)


def test_sequences_that_no_feature_separates_share_one_leaf():
    forest = RandomForestClassifier(n_estimators=200, sharpness=1).fit([SEQUENCES[0]] * 4, ["A;x", "A;x", "A;x", "A;y"])
    np.testing.assert_allclose(forest.predict_proba(SEQUENCES[:1]), [[0.75, 0.25]], atol=0.05)


def test_the_last_bit_of_a_sum_does_not_decide_whether_the_domain_is_sure(monkeypatch):
    """Processors differ in that bit, and 99 votes in 100 are exactly the limit."""
    scoring = RandomForestClassifier(n_estimators=2).fit(SEQUENCES, LABELS).scoring()
    evidence = ReadsAndEvidence(pack(SEQUENCES[:1]), None)
    results = []
    for share in np.nextafter(0.99, [0, 0.99, 1]):
        votes = Posterior(
            np.array([0, 2]), np.array([0, len(scoring.taxonomy) - 1], np.int32), np.array([1 - share, share])
        )
        monkeypatch.setattr(scoring.scorer.scorer, "posterior", lambda *_, votes=votes: votes)
        results.append(scoring.scorer.posterior(evidence, scoring.prepared_prior).mass)
    assert np.ptp(results, axis=0).max() < 1e-12


def test_without_weights_the_size_of_an_unnamed_taxon_counts_for_less():
    labels = [label.rpartition("; g__")[0] + "; g__; s__" if i % 3 else label for i, label in enumerate(LABELS)]
    forest = RandomForestClassifier(n_estimators=30).fit(SEQUENCES, labels)
    by_size = dict(zip(forest.classes_, forest.model.arrays["sizes"], strict=True))
    named, before = (
        classify(READS, forest, weights)["Taxon"].str.contains(r"g__\w").sum() for weights in (None, by_size)
    )
    assert named > before
