import numpy as np
import pytest
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    EXPECTED,
    READS,
    REFERENCE,
    TAXONOMY,
    fitted,
    mutate,
    pack,
    random_reads,
)
from q2_taxoclass.classifiers.kernels.alignment import edit_distances
from q2_taxoclass.classifiers.neighbors.calibration import STIFFNESS, fit_logit
from scipy.optimize import minimize
from scipy.special import log_softmax

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify


def slow_distance(read, reference):
    """The whole table of edits, with free gaps at both ends of both sequences."""
    read, reference = (pack([bases]).bases for bases in (read, reference))
    steps = np.arange(len(reference) + 1)
    row, last_column = np.zeros(len(steps), int), []
    for base in read:
        row = np.append(0, np.minimum(row[:-1] + (reference & base == 0), row[1:] + 1))
        row = np.minimum.accumulate(row - steps) + steps
        last_column.append(row[-1])
    # An overlap of a few bases would cost nothing, so it must be long.
    return min(row[60:].min(), *last_column[60:])


def with_edits(sequence, n_edits, rng):
    bases = list(sequence)
    for _ in range(n_edits):
        at = rng.integers(len(bases))
        bases[at : at + rng.integers(2)] = rng.choice(list("ACGTRN"), rng.integers(2))
    return "".join(bases)


@pytest.fixture(scope="module")
def neighbors():
    return NeighborsClassifier().fit(REFERENCE, TAXONOMY)


@pytest.mark.parametrize("seed", range(8))
def test_banded_distances_equal_the_whole_tables(seed):
    rng = np.random.default_rng(seed)
    (gene,) = random_reads(1, 500, seed)
    read, starts = gene[150 : rng.integers(330, 400)], rng.integers(0, 200, 40)
    references = [with_edits(gene[start : rng.integers(320, 500)], rng.integers(15), rng) for start in starts]
    found = np.empty(40, np.int64)
    edit_distances(pack([read]).bases, *pack(references).arrays, np.arange(40, dtype=np.int32), 150 - starts, found)
    assert found.tolist() == [slow_distance(read, reference) for reference in references]


def test_the_index_finds_what_all_pairs_would():
    reads = [read for name, read in BASE_READS.items() if name.startswith("new_")][::6]
    calls = classify(reads, fitted("neighbors"), details=True)
    for read, call in zip(reads, calls.to_dict("records"), strict=True):
        distances = {name: slow_distance(read, bases) for name, bases in BASE_REFERENCE.items()}
        least = min(distances.values())
        assert round((1 - call["Identity"]) * len(read)) == least
        assert set(call["Nearest taxa"].split(" | ")) == {BASE_TAXONOMY[k] for k in distances if distances[k] == least}


def test_newtons_method_finds_scipys_optimum():
    rng = np.random.default_rng(0)
    terms, base, default = rng.normal(size=(50, 4, 3)), rng.normal(size=(50, 4)), rng.normal(size=3)
    counts = rng.poisson(1, (50, 4)).astype(float)

    def loss(x):
        return STIFFNESS / 2 * ((x - default) ** 2).sum() - (counts * log_softmax(terms @ x + base, axis=1)).sum()

    found = fit_logit(4 * np.arange(51), terms.reshape(-1, 3), base.ravel(), counts.ravel(), default)
    np.testing.assert_allclose(found, minimize(loss, default).x, atol=1e-3)


def test_it_is_at_least_as_accurate_as_naive_bayes(neighbors):
    assert neighbors.score(READS, EXPECTED) >= NaiveBayesClassifier().fit(REFERENCE, TAXONOMY).score(READS, EXPECTED)


def test_it_gives_missing_genera_a_wrong_name_half_as_often_as_naive_bayes():
    genus = {name: label.rsplit(";", 1)[0] for name, label in BASE_TAXONOMY.items()}
    missing = sorted(set(genus.values()))[::3]
    known = {name: bases for name, bases in BASE_REFERENCE.items() if genus[name] not in missing}
    novel = [bases for name, bases in BASE_REFERENCE.items() if name not in known]
    mine, theirs = (
        classify(novel, kind().fit(known, BASE_TAXONOMY))["Taxon"].str.contains("g__").sum()
        for kind in (NeighborsClassifier, NaiveBayesClassifier)
    )
    assert mine <= theirs / 2 > 0


def test_more_novelty_gives_no_more_confidence(neighbors):
    wary = NeighborsClassifier(novelty=1).fit(REFERENCE, TAXONOMY)
    usual, lower = (classify(READS, one, details=True)["Rank 6 confidence"].fillna(0) for one in (neighbors, wary))
    assert (lower <= usual + 1e-4).all()
    assert lower.mean() < usual.mean()


def test_reads_may_be_shorter_or_longer_than_the_references():
    flanks = random_reads(2 * len(BASE_REFERENCE), 400)
    genes = {name: flanks.pop() + bases + flanks.pop() for name, bases in BASE_REFERENCE.items()}
    for references, reads in (genes, BASE_REFERENCE), (BASE_REFERENCE, genes):
        calls = classify(reads, NeighborsClassifier().fit(references, BASE_TAXONOMY), confidence=0, details=True)
        assert calls["Taxon"].to_dict() == BASE_TAXONOMY
        assert calls["Identity"].min() > 0.99


def test_both_halves_of_an_unmerged_pair_count():
    rng, (first,) = np.random.default_rng(0), random_reads(1, 300)
    left, right = mutate(first[:100], 5, rng) + first[100:], first[:200] + mutate(first[200:], 5, rng)
    classifier = NeighborsClassifier().fit([first, left, right], ["A;same", "A;left", "A;right"])
    calls = classify([f"{one[:100]} {one[200:]}" for one in (first, left, right)], classifier, details=True)
    assert calls["Nearest taxa"].tolist() == ["A;same", "A;left", "A;right"]
    assert set(calls["Identity"]) == {1}


def test_every_owner_of_a_shared_amplicon_gets_the_same_share():
    shared, other = random_reads(2, 250)
    labels = [f"A;G;s{i:03}" for i in range(300)]
    classifier = NeighborsClassifier().fit([shared] * 300 + [other], [*labels, "A;H;x"])
    shares = classifier.predict_proba([shared])[0, :300]
    assert shares.min() == pytest.approx(shares.max())
    assert classify([shared], classifier, details=True)["Nearest taxa"][0].endswith("A;G;s009 | and 290 more")
