from collections import Counter

import numpy as np
import pytest
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, mutate, random_reads

from q2_taxoclass import ConsensusClassifier, classify

(ROOT,) = random_reads(1, 300)
LABELS = ["A;G;x", "A;G;x", "A;G;y", "A;H;z", "B;I;w"]
REFERENCES = [ROOT[:50] + mutate(ROOT[50:250], n, np.random.default_rng(n)) + ROOT[250:] for n in (0, 3, 6, 9, 45)]


@pytest.mark.parametrize(
    ("settings", "confidence", "call", "share"),
    [
        ({}, 0.51, "A;G", 0.6),
        ({}, 0.7, "A", 0.8),
        ({"perc_identity": 0.97}, 0.7, "A;G", 0.75),
        ({"maxaccepts": 3}, 0.6, "A;G;x", 2 / 3),
        ({"maxaccepts": "all"}, 1, "Unassigned", 0.2),
        ({"top_hits_only": True}, 1, "A;G;x", 1),
    ],
)
def test_the_accepted_hits_vote(settings, confidence, call, share):
    calls = classify([ROOT], ConsensusClassifier(**settings).fit(REFERENCES, LABELS), confidence=confidence)
    assert calls.loc[0, ["Taxon", "Confidence"]].tolist() == [call, pytest.approx(share, abs=1e-5)]


def test_hits_that_tie_for_the_last_place_share_it():
    classifier = ConsensusClassifier(maxaccepts=2).fit(
        [REFERENCES[0], *[REFERENCES[1]] * 4], ["A;x", *["A;y", "A;z"] * 2]
    )
    assert classifier.predict_proba([ROOT])[0] == pytest.approx([0.5, 0.25, 0.25])


def test_identity_1_names_species_by_exact_matches_alone():
    classifier = ConsensusClassifier(perc_identity=1).fit(BASE_REFERENCE, BASE_TAXONOMY)
    calls = classify(BASE_READS, classifier, confidence=1, details=True)
    is_copy = calls.index.map(lambda name: BASE_READS[name] in BASE_REFERENCE.values()).to_numpy(bool)
    assert calls["Taxon"][is_copy].tolist() == [BASE_TAXONOMY[name] for name in calls["Nearest reference"][is_copy]]
    assert Counter(calls["Taxon"][~is_copy]).keys() == {"k__Bacteria", "k__Archaea"}


def test_a_hit_must_cover_enough_of_the_read():
    references, labels = [ROOT[:140], REFERENCES[1], *REFERENCES[3:]], ["A;G;short", *LABELS[2:]]
    for coverage, call in (0.8, "A;G;y"), (0.4, "A;G;short"):
        classifier = ConsensusClassifier(query_cov=coverage, top_hits_only=True).fit(references, labels)
        assert classifier.predict([ROOT]).tolist() == [call]
