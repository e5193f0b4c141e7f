"""Groups of species that the marker cannot tell apart, and names that a prior chose."""

import numpy as np
import pytest
from helpers import estimator, mutate, simulated_genes

from q2_taxoclass import NeighborsClassifier, classify
from q2_taxoclass.stock_action import as_stock_pipeline

GENES, LABELS = simulated_genes()
AMPLICONS = [gene[300:550] for gene in GENES]
SHARED = mutate(AMPLICONS[0], 25, np.random.default_rng(1))
BACILLUS = "d__D; f__Bacillaceae; g__Bacillus"
EPITHETS = ["albus", "halotolerans", "mojavensis", "subtilis", "vallismortis"]
BACILLI = [f"{BACILLUS}; s__Bacillus {epithet}" for epithet in EPITHETS]
WEIGHTS = dict.fromkeys(LABELS, 0.01) | {BACILLI[2]: 1.0}


def changed(gene, positions):
    bases = list(gene)
    for position in positions:
        bases[position] = "ACGT"["ACGT".index(bases[position]) - 1]
    return "".join(bases)


@pytest.fixture(scope="module")
def bacilli():
    return NeighborsClassifier().fit(AMPLICONS + [SHARED] * 5, LABELS + BACILLI)


@pytest.fixture(scope="module")
def chain():
    """Twelve species of whole genes, each three bases from the next."""
    gene = mutate(GENES[0], 150, np.random.default_rng(0))
    genes = [changed(gene, range(40, 40 + 90 * step, 30)) for step in range(12)]
    labels = [f"{BACILLUS}; s__Bacillus {letter}us" for letter in "abcdefghijkl"]
    return NeighborsClassifier().fit(GENES + genes, LABELS + labels), genes, labels


def test_a_group_is_named_after_its_best_known_member_and_lists_them_all(bacilli):
    call = classify([SHARED], bacilli, ties="join").iloc[0]
    assert call["Taxon"] == f"{BACILLUS}; s__Bacillus subtilis group"
    assert call["Candidates"].split(" | ") == [f"Bacillus {EPITHETS[i]}" for i in (3, 0, 1, 2, 4)]


def test_the_likeliest_member_under_the_prior_leads(bacilli):
    scoring = bacilli.scoring(WEIGHTS)
    (group,) = scoring.groups.all()
    assert scoring.text.group_label(group) == f"{BACILLUS}; s__Bacillus mojavensis group"


def test_a_classifier_that_does_not_align_joins_the_reads_own_tie():
    classifier = estimator("naive-bayes").fit(AMPLICONS + [SHARED] * 5, LABELS + BACILLI)
    call = classify([SHARED], classifier, ties="join").iloc[0]
    assert call[["Taxon", "Reason"]].tolist() == [f"{BACILLUS}; s__Bacillus subtilis group", "tie"]


def test_a_chain_of_near_relatives_is_no_one_group(chain):
    groups = chain[0].scoring().groups.all()
    assert len(groups) >= 4
    assert max(len(group.members) for group in groups) <= 3


def test_groups_are_the_same_whichever_species_is_asked_about_first(chain):
    classifier, _, labels = chain
    nodes = [classifier.model.taxonomy.numbers[label] for label in labels]
    alone = [classifier.scoring().groups.of([node])[0] for node in nodes]
    assert alone == classifier.scoring().groups.of(nodes)
    assert all(node in group.members for node, group in zip(nodes, alone, strict=True) if group)


@pytest.mark.parametrize("method", ["neighbors", "consensus", "naive-bayes"])
def test_a_name_that_the_weights_chose_says_so_and_keeps_its_candidates(method):
    settings = {"top_hits_only": True} if method == "consensus" else {}
    classifier = estimator(method, **settings).fit(AMPLICONS + [SHARED] * 5, LABELS + BACILLI)
    alone = classify([SHARED, AMPLICONS[5]], classifier, details=True)
    weighted = classify([SHARED, AMPLICONS[5]], classifier, WEIGHTS)
    assert weighted["Taxon"].tolist() == [BACILLI[2], LABELS[5]]
    assert weighted["Reason"].tolist() == ["chosen by weights", ""]
    assert weighted["Candidates"].tolist() == alone["Candidates"].tolist()

    classifier.set_params(class_weight=WEIGHTS).fit(AMPLICONS + [SHARED] * 5, LABELS + BACILLI)
    assert classify([SHARED], classifier)["Reason"].tolist() == ["chosen by weights"]
    assert as_stock_pipeline(classifier).predict([SHARED]).tolist() == [BACILLI[2]]


def test_a_chosen_name_shows_the_identity_of_its_own_taxon(chain):
    classifier, genes, labels = chain
    read = changed(genes[0], [1000])
    call = classify([read], classifier, checklist=["Bacillus bus"]).iloc[0]
    assert call[["Taxon", "Reason"]].tolist() == [labels[1], "chosen by checklist"]
    assert call["Identity"] == round(1 - 4 / len(read), 4)
    assert classify([read], classifier)["Identity"].item() == round(1 - 1 / len(read), 4)
