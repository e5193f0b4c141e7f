import numpy as np
import pytest
from helpers import READS, REFERENCE, TAXONOMY, mutate, pack, random_reads
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from q2_taxoclass import NaiveBayesClassifier


def scikit_learn_probabilities(sequences, labels, reads, alpha=0.001, kmer_size=7, prior=None):
    features = HashingVectorizer(
        analyzer="char_wb", ngram_range=(kmer_size, kmer_size), n_features=8192, alternate_sign=False
    ).transform
    model = MultinomialNB(alpha=alpha, fit_prior=False, class_prior=prior).fit(features(sequences), labels)
    return model.classes_, model.predict_proba(features(reads))


def assert_scores_as_scikit_learn(scoring, sequences, labels, reads):
    posterior = scoring.scorer.posterior(pack(reads), scoring.prepared_prior)
    ours = np.zeros((len(reads), len(scoring.taxonomy)))
    ours[posterior.reads, posterior.nodes] = posterior.mass
    assert np.abs(ours - scikit_learn_probabilities(sequences, labels, reads)[1]).sum(axis=1).max() < 1e-4


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 1e-9}, {"alpha": 1.0}, {"alpha": 1e4}, {"kmer_size": 4}, {"kmer_size": 12}], ids=str
)
@pytest.mark.parametrize("weighted", [False, True])
def test_probabilities_equal_scikit_learns(settings, weighted):
    rng = np.random.default_rng(0)
    sequences = list(REFERENCE.values())
    labels = [f"{TAXONOMY[name]}{i % 3}" for i, name in enumerate(REFERENCE)]  # Several blocks, and near ties.
    reads = list(READS.values())
    reads += [mutate(read, 12, rng, "ACGTNR") for read in reads] + [read[20:120] for read in reads]
    reads += [f"{read[:100]} {read[150:]}" for read in reads[:20]]
    taxa = sorted(set(labels))
    prior = np.exp(rng.uniform(-20, 0, len(taxa))) if weighted else None
    weights = dict(zip(taxa, prior, strict=True)) if weighted else None

    classifier = NaiveBayesClassifier(class_weight=weights, n_jobs=2, **settings).fit(sequences, labels)
    classes, expected = scikit_learn_probabilities(sequences, labels, reads, prior=prior, **settings)
    assert classifier.classes_.tolist() == classes.tolist()
    np.testing.assert_allclose(classifier.predict_proba(reads), expected, atol=1e-4, rtol=0)


def test_flat_posteriors_lose_nothing_to_pruning():
    sequences, labels = list(REFERENCE.values()), [f"k;{name}" for name in REFERENCE]
    reads = [*random_reads(20, 40), "A" * 5000]  # The screen would stop these, so they go to the scorer directly.
    scoring = NaiveBayesClassifier().fit(sequences, labels).scoring()
    assert_scores_as_scikit_learn(scoring, sequences, labels, reads)


def test_repeated_kmers_never_lift_a_score_above_its_bound():
    rng, (gene,) = np.random.default_rng(0), random_reads(1, 200)
    units = random_reads(40, 9, seed=1)
    sequences = [mutate(gene, 10, rng) + unit * 2 for unit in units]  # Each has a few k-mers twice, and is uniform.
    reads = [gene + unit * n for unit in units[:10] for n in (2, 5, 40)]
    labels = [f"k;{i:02}" for i in range(40)]
    scoring = NaiveBayesClassifier().fit(sequences, labels).scoring()
    assert scoring.scorer.levels.peaks.min() > 0
    assert_scores_as_scikit_learn(scoring, sequences, labels, reads)


def test_read_length_is_the_same_as_cutting_the_reference():
    reads = [read[:100] for read in READS.values()]
    cut = NaiveBayesClassifier().fit({name: bases[:100] for name, bases in REFERENCE.items()}, TAXONOMY)
    told = NaiveBayesClassifier(read_length=100).fit(REFERENCE, TAXONOMY)
    np.testing.assert_array_equal(told.predict_proba(reads), cut.predict_proba(reads))


def test_every_kind_of_taxon_and_length_of_read_is_scored_as_by_scikit_learn():
    rng, pool = np.random.default_rng(0), list(REFERENCE.values())
    taxa = {f"k;single{i}": [mutate(pool[i % len(pool)], 3, rng)] for i in range(520)}  # more than one block
    taxa |= {f"k;clones{i}": [pool[i]] * 5 + [mutate(pool[i], 2, rng)] for i in range(10)}
    taxa |= {f"k;pair{i}": pool[i : i + 2] for i in range(10)}
    taxa |= {f"k;pooled{i}": [mutate(one, 5, rng) for one in pool[i : i + 20]] for i in range(10)}
    labels, sequences = zip(*((label, one) for label, some in taxa.items() for one in some), strict=True)
    reads = [(pool[length % 20] * 40)[:length] for length in (7, 40, 259, 260, 261, 514, 515, 516, 9000)]
    scoring = NaiveBayesClassifier().fit(sequences, labels).scoring()
    assert np.diff(scoring.scorer.levels.planes).tolist() == [1, 1, 3]
    assert_scores_as_scikit_learn(scoring, sequences, labels, reads)
