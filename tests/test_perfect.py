from collections import Counter

import pytest
from helpers import REFERENCE

from q2_taxoclass import PerfectClassifier, classify

SHARED, *OTHERS = dict.fromkeys(REFERENCE.values())


def call(labels, confidence, extra=(), **settings):
    classifier = PerfectClassifier(**settings).fit([SHARED] * len(labels) + OTHERS[: len(extra)], [*labels, *extra])
    return classify([SHARED], classifier, confidence=confidence, confidence_rule="bottom-up")["Taxon"][0]


@pytest.mark.parametrize(("confidence", "taxon"), [(0.3, "F;G1;a"), (0.5, "F;G2"), (0.7, "F")])
def test_weights_share_the_probability(confidence, taxon):
    weights = {"F;G1;a": 0.40, "F;G2;b": 0.35, "F;G2;c": 0.25}
    assert call(list(weights), confidence, class_weight=weights) == taxon


def test_ties_are_drawn_by_seed():
    calls = [call(["G;a", "G;b"], 0.5, random_state=seed) for seed in range(30)]
    assert set(calls) == {"G;a", "G;b"}
    assert min(Counter(calls).values()) > 7
    assert [call(["G;a", "G;b"], 0.5, random_state=seed) for seed in range(5)] == calls[:5]
    assert call(["G;a", "G;b"], 0.75) == "G"


def test_copies_count_only_when_asked():
    labels, extra = ["G;a"] * 5 + ["G;b"], ["G;b"] * 9
    assert (call(labels, 0.7, extra), call(labels, 0.7, extra, count_copies=True)) == ("G", "G;a")


def test_a_read_that_is_not_in_the_reference_is_unassigned():
    classifier = PerfectClassifier().fit([SHARED, OTHERS[0]], ["G;a", "G;b"])
    calls = classify([SHARED[:-1]], classifier, details=True)
    assert calls.loc[0, ["Taxon", "Reason"]].tolist() == ["Unassigned", "no exact match"]
