import re
import string
from itertools import pairwise

import numpy as np
import pytest
import slow_neighbors
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    EXPECTED,
    READS,
    REFERENCE,
    TAXONOMY,
    fitted,
    fitted_to_genes,
    mutate,
    pack,
    random_reads,
    reverse_complement,
    simulated_genes,
    with_errors,
)
from pandas.testing import assert_frame_equal
from scipy.special import log_softmax

from q2_taxoclass import NaiveBayesClassifier, NeighborsClassifier, classify
from q2_taxoclass.classifiers.neighbors.expectations import COPY, KNOWN, odds_of_new_clades, sample_shares
from q2_taxoclass.classifiers.neighbors.features import N_FEATURES, SCALES
from q2_taxoclass.classifiers.neighbors.kernels.posterior import posterior_of
from q2_taxoclass.classifiers.neighbors.kernels.scoring import describe_clades
from q2_taxoclass.classifiers.neighbors.network import N_VALUES, Examples, Network, loss_and_gradient
from q2_taxoclass.reference.leaving_out import LeftOut
from q2_taxoclass.search.index import Index

LETTERS = string.ascii_uppercase
FAR_READS = [mutate(read, n, np.random.default_rng(n)) for read in READS.values() for n in (0, 6, 20)]


@pytest.fixture(scope="module")
def neighbors():
    return NeighborsClassifier().fit(REFERENCE, TAXONOMY)


def slow_scores(network, features, ranks):
    return np.maximum(features @ network.inputs + network.biases[ranks], 0) @ network.outputs + network.offsets[ranks]


def test_the_loss_is_a_softmax_with_a_new_clade_and_the_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    values, features = rng.normal(0, 0.3, N_VALUES), rng.normal(size=(60, N_FEATURES)).astype(np.float32)
    ranks, right, weights = rng.integers(3, size=20), rng.integers(4, size=20), rng.random(20)
    examples = Examples(3 * np.arange(21), weights, ranks.repeat(3), features, (right[:, None] == np.arange(3)).ravel())

    def slow_loss(values):
        scores = slow_scores(Network.of(values), features.astype(float), ranks.repeat(3)).reshape(20, 3)
        return -weights @ log_softmax(np.column_stack([scores, np.zeros(20)]), axis=1)[np.arange(20), right]

    loss, gradient = loss_and_gradient(values, examples)
    assert loss == pytest.approx(slow_loss(values), rel=1e-5)
    for step in rng.normal(0, 1e-4, (5, len(values))):
        assert (slow_loss(values + step) - slow_loss(values - step)) / 2 == pytest.approx(gradient @ step, rel=0.05)


def test_clades_have_their_nearest_hits_distance_and_the_networks_score(neighbors):
    scorer, library = neighbors.scorer, neighbors.scorer.library
    hits = library.index.search(pack([FAR_READS[1][20:-20]]), 64)
    scores, features = describe_clades(hits, library, scorer.fitted.network, scorer.constants, LeftOut.nothing())
    nearest = {}
    for hit in hits.table:
        for taxon in library.owners.taxa[slice(*library.owners.starts[hit["reference"] :][:2])]:
            for clade in library.tree.lineages[library.tree.leaves[taxon]]:
                nearest[clade] = min(nearest.get(clade, np.inf), hit["distance"])
    clades = scores.clades[1:]
    assert dict(zip(clades["clade"], clades["distance"], strict=True)) == nearest
    expected = slow_scores(scorer.fitted.network, features[1:], library.tree.levels[clades["clade"]])
    np.testing.assert_allclose(clades["score"], expected, atol=1e-4)


@pytest.mark.parametrize("field", ["votes", "distance", "score", "read_end", "gap_bases"])
def test_every_feature_is_finite_even_if_all_hits_have_none_of_something(neighbors, field):
    scorer, library = neighbors.scorer, neighbors.scorer.library
    hits = library.index.search(pack(FAR_READS[:30]), 64)
    hits.table[field] = 0
    scores, features = describe_clades(hits, library, scorer.fitted.network, scorer.constants, LeftOut.nothing())
    assert np.isfinite(features[scores.clades["parent"] >= 0]).all()


def test_the_features_are_logarithms_to_within_rounding(neighbors):
    scorer, library = neighbors.scorer, neighbors.scorer.library
    hits = library.index.search(pack(FAR_READS), 64)
    scores, features = describe_clades(hits, library, scorer.fitted.network, scorer.constants, LeftOut.nothing())
    is_clade = scores.clades["parent"] >= 0
    clades = scores.clades[is_clade]
    found = dict(zip(SCALES, features[is_clade].T, strict=True))
    lengths = scores.lengths.repeat(np.diff(scores.offsets))[is_clade]
    np.testing.assert_allclose(found["divergence"], np.log1p(100 * clades["distance"] / lengths), atol=1e-6)
    np.testing.assert_allclose(found["length"], np.log(lengths / 250), atol=1e-6)
    np.testing.assert_allclose(found["size"], np.log(library.tree.sizes[clades["clade"]]) / 3, atol=1e-6)


def tangled_reference(length, rng):
    """Return near and identical sequences under labels that tie, disagree, lack names and have strains."""
    (root,) = random_reads(1, length)
    groups = [mutate(root, 6, rng) for _ in range(6)]
    sequences = [mutate(rng.choice(groups), rng.choice([0, 0, 1, 2]), rng) for _ in range(70)]
    labels = []
    for _ in sequences:
        family = rng.choice(["Alba", "Nigra"])
        genus = family + rng.choice(["ella", "monas"])
        species = f"{genus} {rng.choice(['major', 'minor', 'nana'])}"
        endings = [f"g__{genus}; s__{species}; t__{rng.integers(2)}", f"g__{genus}; s__; t__", "g__; s__; t__"]
        labels.append(f"d__D; o__O; f__{family}ceae; {rng.choice(endings, p=[0.7, 0.15, 0.15])}")
    # This family has no genus at all.
    return sequences + groups, labels + ["d__D; o__O; f__Griseaceae; g__; s__; t__"] * len(groups)


@pytest.mark.parametrize(("length", "novelty"), [(200, 0.012), (1000, 0.2)])
def test_the_posterior_is_that_of_the_slow_twin(length, novelty):
    rng = np.random.default_rng(length)
    sequences, labels = tangled_reference(length, rng)
    scorer = NeighborsClassifier(novelty=novelty).fit(sequences, labels).scorer
    tree, constants = scorer.tree, scorer.constants
    reads = [mutate(bases, rng.choice([0, 0, 1, 5]), rng) for bases in sequences[:40]]
    scores = scorer.evidence_without(pack(reads), LeftOut.nothing())[0].scores
    new_odds = odds_of_new_clades(constants, novelty)
    posterior = posterior_of(scores, tree, new_odds, scorer.prior(None), constants)

    n_nodes = len(scorer.library.taxonomy.lineages)
    stages_that_matter = set()
    for i, (start, end) in enumerate(pairwise(scores.offsets)):
        clades = scores.clades[start:end]
        read = slow_neighbors.Read(clades, scores.lengths[i], tree)
        outcomes = slow_neighbors.outcomes_of(read, new_odds, constants)
        expected = np.bincount(tree.nodes[clades["clade"][1:]], outcomes[1:], n_nodes)
        entries = slice(*posterior.offsets[i : i + 2])
        found = np.bincount(posterior.nodes[entries], posterior.mass[entries], n_nodes)
        np.testing.assert_allclose(found, expected, atol=1e-5)
        for stage in set(slow_neighbors.STAGES) - stages_that_matter:
            others = [other for other in slow_neighbors.STAGES if other != stage]
            if not np.allclose(slow_neighbors.outcomes_of(read, new_odds, constants, others), outcomes, atol=1e-3):
                stages_that_matter.add(stage)
    assert stages_that_matter == set(slow_neighbors.STAGES)


def test_a_reference_whose_species_have_several_records_expects_more_reads_of_other_strains():
    genes, labels = simulated_genes()
    amplicons = [gene[:200] for gene in genes]
    lone, repeated = (NeighborsClassifier().fit(amplicons * n, labels * n).scorer for n in (1, 21))
    few, many = (sample_shares(scorer.library, scorer.constants) for scorer in (lone, repeated))
    assert many[KNOWN] > 3 * few[KNOWN]
    assert few[COPY] > many[COPY] > 0.25


@pytest.mark.parametrize("family", ["f__F0", "f__F1"])
def test_a_copy_of_many_species_of_one_genus_and_one_record_of_another_goes_to_the_many(family):
    genes, labels = simulated_genes()
    amplicons = [gene[:200] for gene in genes]
    shared = mutate(amplicons[0], 30, np.random.default_rng(0))
    epithets = ["".join(LETTERS[int(digit)] for digit in str(i)).lower() + "ensis" for i in range(1000)]
    many = [f"d__D; f__F0; g__Magna; s__Magna {epithet}" for epithet in epithets]
    lone = f"d__D; {family}; g__Sola; s__Sola minor"
    classifier = NeighborsClassifier().fit([*amplicons, *[shared] * 1001], [*labels, *many, lone])
    call = classify([shared], classifier).iloc[0]
    assert call["Taxon"] == "d__D; f__F0; g__Magna"
    assert call["Confidence"] > 0.9


def test_a_read_is_searched_once_even_for_details(neighbors, monkeypatch):
    sizes = []
    search = Index.search

    def counted_search(index, reads, *others, **named):
        if index is neighbors.scorer.library.index:  # The outgroups have an index of their own.
            sizes.append(len(reads))
        return search(index, reads, *others, **named)

    monkeypatch.setattr(Index, "search", counted_search)
    calls = classify(BASE_READS, neighbors, details=True)
    assert sum(sizes) == len(set(BASE_READS.values()))
    assert calls["Nearest reference"].isin(REFERENCE).all()


@pytest.mark.parametrize("confidence", [0.51, 0.7, 0.95])
def test_a_call_never_stops_above_a_clade_that_reaches_the_confidence(neighbors, confidence):
    calls = (
        classify(FAR_READS, neighbors, confidence=confidence, confidence_rule=one) for one in ("top-down", "bottom-up")
    )
    assert_frame_equal(*calls)


def test_without_a_confidence_every_read_gets_a_whole_known_lineage(neighbors):
    best = neighbors.predict(FAR_READS)
    assert set(best) <= set(neighbors.classes_)
    for confidence in 0, "disable":
        assert classify(FAR_READS, neighbors, confidence=confidence)["Taxon"].tolist() == best.tolist()
    np.testing.assert_allclose(neighbors.predict_proba(FAR_READS).sum(axis=1), 1)


def test_no_call_depends_on_the_order_of_the_references_or_of_their_names(neighbors):
    def renamed(label):  # Real names then sort the other way round.
        return re.sub(r"(?<=__)[^;]+", lambda name: name[0].translate(str.maketrans(LETTERS, LETTERS[::-1])), label)

    labels = {name: renamed(label) for name, label in TAXONOMY.items()}
    other = NeighborsClassifier().fit(dict(reversed(REFERENCE.items())), labels)
    calls, others = (classify(FAR_READS, one).drop(columns="Candidates") for one in (neighbors, other))
    assert_frame_equal(others, calls.assign(Taxon=calls["Taxon"].map(renamed)), check_exact=True)


def test_exact_copies_get_the_name_that_their_references_agree_on():
    calls = classify(BASE_REFERENCE, fitted("neighbors"))["Taxon"]
    assert calls.to_dict() == BASE_TAXONOMY


@pytest.mark.parametrize(
    "unnamed", ["g__; s__", "g__uncultured; s__uncultured_bacterium", "g__Blautia; s__Blautia_sp", "g__Blautia", ""]
)
def test_unnamed_references_outvote_a_named_one_only_if_the_weights_say_so(unnamed):
    shared, *others = list(BASE_REFERENCE.values())[::20]
    named, unnamed = "k__B; f__F; g__Blautia; s__obeum", f"k__B; f__F; {unnamed}".rstrip("; ")
    labels = [named, *[unnamed] * 30, *(f"k__B; f__F{i}; g__G{i}; s__s{i}" for i in range(len(others)))]
    classifier = NeighborsClassifier().fit([shared] * 31 + others, labels)
    assert classify([shared], classifier)["Taxon"][0] == named
    assert classify([shared], classifier, dict.fromkeys(labels, 1))["Taxon"][0] == named
    assert classify([shared], classifier, dict.fromkeys(labels, 1) | {unnamed: 1000})["Taxon"][0] == unnamed


def test_one_stray_name_among_unnamed_references_is_not_trusted():
    rng, (root,) = np.random.default_rng(0), random_reads(1, 250)
    shared, elsewhere = mutate(root, 8, rng), mutate(root, 8, rng)
    references = [shared] * 41 + [mutate(elsewhere, 1, rng) for _ in range(40)]
    classifier = NeighborsClassifier().fit(references, ["k__B; g__G; s__"] * 40 + ["k__B; g__G; s__named"] * 41)
    assert classify([shared], classifier)["Taxon"][0] == "k__B; g__G; s__"


def test_novelty_applies_at_the_last_rank_when_that_is_a_genus():
    genera = {name: label.rsplit(";", 1)[0] for name, label in BASE_TAXONOMY.items()}
    bold, wary = (
        classify(FAR_READS, NeighborsClassifier(novelty=odds).fit(BASE_REFERENCE, genera), details=True)
        for odds in (0, 1)
    )
    assert (wary["Rank 6 confidence"] / wary["Rank 5 confidence"]).mean() < (
        bold["Rank 6 confidence"] / bold["Rank 5 confidence"]
    ).mean() - 0.1


@pytest.mark.parametrize("rate", [0.01, 0.08, 0.15])
def test_noisy_whole_operons_with_adapters_get_their_genus_and_no_other_species(rate):
    rng, (genes, labels), (adapter, rest) = np.random.default_rng(0), simulated_genes(), random_reads(2, 3400)
    reads = [with_errors(adapter[:90] + gene + rest, rate, rng) for gene in genes]
    calls = classify([*reads[::2], *map(reverse_complement, reads[1::2])], fitted_to_genes(), details=True)
    assert all(label.startswith(call) for call, label in zip(calls["Taxon"], labels[::2] + labels[1::2], strict=True))
    assert calls["Taxon"].str.contains("g__").all()
    assert set(calls["Chimera of"]) == {""}


@pytest.mark.parametrize("method", ["neighbors", "consensus"])
@pytest.mark.parametrize(("partner", "ancestor"), [(4, "d__D; f__F0"), (20, "d__D")])
def test_a_chimera_gets_its_parents_common_ancestor_and_details_name_both(method, partner, ancestor):
    rng, (genes, labels) = np.random.default_rng(0), simulated_genes()
    reads = [with_errors(genes[0][:at] + genes[partner][at:], 0.03, rng) for at in (400, 700, 1000)]
    calls = classify([*reads, genes[0] + reverse_complement(genes[partner])], fitted_to_genes(method), details=True)
    assert set(calls["Taxon"]) == {ancestor}
    assert {frozenset(one.split(" | ")) for one in calls["Chimera of"]} == {frozenset([labels[0], labels[partner]])}


def test_two_fused_amplicons_of_one_organism_get_its_name():
    genes, labels = simulated_genes()
    assert classify([genes[3] + genes[3]], fitted_to_genes())["Taxon"][0] == labels[3]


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


def test_a_chimera_changes_no_other_row_of_its_batch():
    genes, labels = simulated_genes()
    classifier = NeighborsClassifier().fit([*genes, genes[1]], [*labels, labels[0].rpartition(";")[0]])
    reads = [mutate(gene, 25, np.random.default_rng(0)) for gene in genes[:3]]
    alone, together = (
        classify(one, classifier, details=True) for one in (reads, [*reads, genes[0][:700] + genes[20][700:]])
    )
    assert together["Chimera of"][3]
    assert_frame_equal(together[:3], alone, check_exact=True)
