"""Habitats and class weights: how a table becomes a prior, and what a prior may and may not do to a call."""

import functools
import io

import numpy as np
import pytest
from helpers import estimator, fasta, mutate, simulated_genes
from pandas.testing import assert_frame_equal

from q2_taxoclass import classify, save_model
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import PriorRule
from q2_taxoclass.core.sequences import record_batches
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import match_weights
from q2_taxoclass.io.model.file import read_model, write_model
from q2_taxoclass.pipeline.tempering import tempered

TREE = Taxonomy(["A; x", "A; y", "B; z"], "; ")
GENERA = Taxonomy([f"f__F; g__{name.split()[0]}; s__{name}" for name in ("Alpha one", "Alpha two", "Beta three")], "; ")


def prior_of(weights, taxonomy=TREE):
    return match_weights(weights, taxonomy, PriorRule())


def test_weights_for_this_very_reference_are_used_as_they_are():
    prior, remarks, _ = prior_of({"B;z": 1, "A; x ": 2, "A;y;": 5})
    assert (prior.weights.tolist(), remarks, prior.is_complete) == ([0.25, 0.625, 0.125], [], True)


def test_a_taxon_without_weight_gets_a_small_one_and_it_is_reported():
    prior, remarks, _ = prior_of({"A;x": 6, "A;y": 0})
    assert 0 < prior.weights[1] == prior.weights[2] < 0.05
    assert "2 of 3 taxa" in remarks[0]


def test_the_weight_of_an_organism_that_the_reference_lacks_goes_to_no_relative():
    prior, remarks, matched_share = prior_of({"Alpha one": 1, "Beta three": 1, "Alpha other": 2}, GENERA)
    assert prior.listed.tolist() == [0.5, 0, 0.5]
    assert dict(zip(GENERA.labels[:-1][prior.lacking > 0], prior.lacking[prior.lacking > 0], strict=True)) == {
        "f__F; g__Alpha": 1
    }
    assert matched_share == 0.5
    assert "'Alpha other'" in remarks[1]


def test_the_weight_of_a_genus_is_shared_by_its_species_and_by_new_ones():
    prior = prior_of({"Alpha": 2, "Beta three": 2}, GENERA).prior
    assert prior.listed.tolist() == [0.25, 0.25, 0.5]
    assert prior.lacking[GENERA.numbers["f__F; g__Alpha"]] == 0.5


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"Alpha one": -1, "Alpha two": 2}, "'Alpha one' is -1"),
        ({"Alpha one": float("nan")}, "'Alpha one' is nan"),
        ({"Alpha one": 0}, "all zero"),
        ({"Alpha one": 0.49, "Gamma four": 0.51}, "Only 49.0%"),
        ({"Gamma four": 1}, "No label.*'Gamma four'.*Alpha one"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        prior_of(weights, GENERA)


# The commonest residents of the mouth are in the reference, so that the habitat suits it.
GENES, LABELS = simulated_genes()
RNG = np.random.default_rng(0)
SHARED, LONE = (mutate(GENES[0][300:550], 25, RNG) for _ in range(2))
NEXT_TO_LONE = mutate(LONE, 1, RNG)
RESIDENTS = "Veillonella parvula,Rothia dentocariosa,Neisseria sicca,Prevotella melaninogenica,Actinomyces oris"
RESIDENTS += ",Gemella haemolysans,Capnocytophaga sputigena,Fusobacterium nucleatum,Leptotrichia buccalis"
RESIDENTS += ",Porphyromonas somerae,Schaalia odontolytica,Corynebacterium matruchotii,Campylobacter concisus"
SPECIES = {name: mutate(GENES[0][300:550], 40, RNG) for name in RESIDENTS.split(",")}
SPECIES |= {"Haemophilus parainfluenzae": SHARED, "Conservatibacter flavescens": SHARED}
SPECIES |= {"Streptococcus porcinus": LONE, "Streptococcus mitis": NEXT_TO_LONE}
METHODS = ["neighbors", "naive-bayes", "consensus", "random-forest"]


def label(name):
    return f"d__Bacteria; f__Familiaceae; g__{name.split()[0]}; s__{name}"


def fit(method="neighbors", **settings):
    sequences = [gene[300:550] for gene in GENES] + [*SPECIES.values()] * 3
    settings |= {"top_hits_only": True} if method == "consensus" else {}
    return estimator(method, **settings).fit(sequences, LABELS + [*map(label, SPECIES)] * 3)


fitted = functools.cache(fit)


@pytest.mark.parametrize("method", METHODS)
def test_a_habitat_chooses_among_tied_taxa_and_says_so(method):
    call = classify([SHARED], fitted(method), habitat="human-mouth").iloc[0]
    assert (call["Taxon"], call["Reason"]) == (label("Haemophilus parainfluenzae"), "chosen by habitat")
    assert call["Candidates"] == "Conservatibacter flavescens | Haemophilus parainfluenzae"
    assert call["Confidence"] < 0.96


@pytest.mark.parametrize("method", METHODS)
def test_a_habitat_hides_no_clear_match(method):
    alone, in_mouth = (classify([LONE], fitted(method), habitat=one).iloc[0] for one in (None, "human-mouth"))
    assert alone["Taxon"] == in_mouth["Taxon"] == label("Streptococcus porcinus")
    assert in_mouth["Reason"] == ""


def test_no_weight_is_heavy_enough_to_overrule_an_exact_match_or_to_make_a_tie_sure():
    weights = dict.fromkeys(fitted().classes_, 1e-30)
    weights |= {label("Streptococcus mitis"): 1, label("Conservatibacter flavescens"): 1}
    calls = classify([LONE, SHARED], fitted(), weights)
    assert calls["Taxon"].tolist() == [label("Streptococcus porcinus"), label("Conservatibacter flavescens")]
    assert calls["Confidence"][1] < 0.96


def test_no_species_gains_on_an_exact_match_to_a_reference_without_a_name():
    unnamed = "d__Bacteria; f__Familiaceae; g__Other; s__uncultured"
    sequences = [gene[300:550] for gene in GENES] + [LONE, mutate(LONE, 3, np.random.default_rng(0))]
    classifier = estimator("neighbors").fit(sequences, [*LABELS, unnamed, label("Streptococcus mitis")])
    assert classify([LONE], classifier, {"Streptococcus mitis": 1})["Taxon"][0] == unnamed


def test_equal_weights_leave_a_tie_open():
    weights = {"Haemophilus parainfluenzae": 1, "Conservatibacter flavescens": 1}
    assert classify([SHARED], fitted(), weights)["Reason"][0] == "tie"


def test_a_new_species_does_not_become_its_common_relative():
    read = mutate(SPECIES["Veillonella parvula"], 12, np.random.default_rng(1))
    alone, weighted = (classify([read], fitted(), one)["Taxon"][0] for one in (None, {"Veillonella parvula": 1}))
    assert "s__" not in alone + weighted


def test_a_listed_organism_that_the_reference_lacks_makes_its_relative_less_sure():
    read = mutate(SPECIES["Veillonella parvula"], 2, np.random.default_rng(1))
    tables = {"Veillonella parvula": 1}, None, {"Veillonella parvula": 1, "Veillonella atypica": 20}
    calls = [classify([read], fitted(), weights, confidence=0)["Confidence"][0] for weights in tables]
    assert calls[0] > calls[1] > calls[2]


def test_a_stored_habitat_gives_the_calls_of_one_that_is_given_later():
    content = io.BytesIO()
    write_model(fit(habitat="human-mouth"), content)
    stored = read_model(io.BytesIO(content.getvalue()), "The model")
    reads = list(SPECIES.values())
    assert_frame_equal(classify(reads, stored), classify(reads, fitted(), habitat="human-mouth"))
    assert classify([SHARED], stored, {"Conservatibacter flavescens": 1})["Reason"][0] == "chosen by weights"


def test_a_checklist_says_which_of_a_habitats_taxa_are_there():
    call = classify([SHARED], fitted(), checklist=["Conservatibacter flavescens"], habitat="human-mouth").iloc[0]
    assert (call["Taxon"], call["Reason"]) == (label("Conservatibacter flavescens"), "chosen by checklist")


def test_weights_still_choose_among_the_taxa_of_a_short_checklist():
    weights = {"Haemophilus parainfluenzae": 1e-2, "Conservatibacter flavescens": 1e-5, "Rothia dentocariosa": 0.99}
    calls = classify([SHARED], fitted(), weights, ["Haemophilus parainfluenzae", "Conservatibacter flavescens"])
    assert calls["Taxon"][0] == label("Haemophilus parainfluenzae")


def test_a_checklist_of_a_heading_and_an_absent_species_is_refused():
    with pytest.raises(ValueError, match=r"lists no taxon.*spp\."):
        classify([SHARED], fitted(), checklist=["Veillonella", "Veillonella atypica"])


def test_a_model_keeps_the_weight_of_what_its_reference_lacks_for_another_fit():
    weights = {"Veillonella parvula": 1, "Veillonella atypica": 3}
    first = fit("naive-bayes", class_weight=weights)
    again = fit("naive-bayes", class_weight=type(first).from_model(first.model).class_weight)
    assert again.model.prior.lacking.tolist() == first.model.prior.lacking.tolist()


def test_a_habitat_is_refused_beside_weights_or_for_other_organisms():
    with pytest.raises(ValueError, match="Both a habitat and class weights"):
        classify([SHARED], fitted(), {"Rothia dentocariosa": 1}, habitat="human-mouth")
    with pytest.raises(ValueError, match="the habitat human-gut matches a taxon"):
        classify([SHARED], fitted(), habitat="human-gut")


def test_the_plugin_takes_a_habitat(tmp_path):
    import pandas as pd
    import qiime2
    from qiime2.plugins import taxoclass

    save_model(fitted(), tmp_path / "model")
    (tmp_path / "reads").write_text(fasta({"read": SHARED}))
    classifier = qiime2.Artifact.import_data("TaxonomicClassifier", tmp_path / "model", "TaxoclassModelFormat")
    reads = qiime2.Artifact.import_data("FeatureData[Sequence]", tmp_path / "reads")
    for action in taxoclass.actions.classify, taxoclass.actions.classify_partitioned:
        calls = action(reads, classifier, habitat="human-mouth")[0].view(pd.DataFrame)
        assert calls["Reason"]["read"] == "chosen by habitat"


def by_the_formula(unaided, distances, length, prior):
    """Apply docs/methods/prior.md to one read of a reference in which every taxon is a named species.

    `unaided` and the result map nodes to probabilities, and `distances` maps taxa to edits.
    """
    taxonomy, rule = prior.taxonomy, prior.rule
    least = min(distances.values())
    nearest = [taxon for taxon, distance in distances.items() if distance == least]
    ratios = {taxon: 1 + prior.listed[taxon] / prior.unlisted_weight for taxon in distances}
    nearest_ratio = max(ratios[taxon] for taxon in nearest)

    for taxon, ratio in ratios.items():
        if ratio > nearest_ratio:
            ratios[taxon] = nearest_ratio * (ratio / nearest_ratio) ** (least / distances[taxon])
    weighted = {taxon: unaided[taxon] * ratio for taxon, ratio in ratios.items()}
    best = max(weighted, key=weighted.get)
    sharpened = {}
    for taxon, ratio in ratios.items():
        contrast = 1 - min(ratio / ratios[best], ratios[best] / ratio)
        sharpened[taxon] = (weighted[taxon] / weighted[best]) ** (1 + (rule.sharpness - 1) * contrast)

    outcomes = dict(sharpened)
    for clade in unaided.keys() - distances.keys():
        members = np.flatnonzero((taxonomy.lineages[: len(taxonomy)] == clade).any(axis=1))
        hit = [taxon for taxon in members if taxon in distances]
        before, middle, after = (sum(one[taxon] for taxon in hit) for one in (unaided, weighted, sharpened))
        lacking_odds = prior.lacking[clade] / (prior.listed[members] + prior.unlisted_weight).sum()
        change = max((before / middle) ** rule.sharpness, rule.least_new) + lacking_odds
        edits = min(distances[taxon] for taxon in hit)
        power = edits / (edits + 1) if change > 1 else np.exp(-((edits / length / rule.species_width) ** 2))
        outcomes[clade] = unaided[clade] * after / before * change**power

    trust = (1 - rule.distrust) * (1 - ratios[best] ** -rule.sharpness)
    total = sum(outcomes.values())
    return {node: trust * mass / total + (1 - trust) * unaided[node] for node, mass in outcomes.items()}


def row_of(posterior, read):
    entries = slice(*posterior.offsets[read : read + 2])
    return dict(zip(posterior.nodes[entries].tolist(), posterior.mass[entries], strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_follows_the_formula(seed):
    rng = np.random.default_rng(seed)
    names = [*SPECIES, "Streptococcus oralis", "Veillonella atypica"]
    weights = dict(zip(names, rng.lognormal(0, 3, len(names)) * (rng.random(len(names)) < 0.7), strict=True))
    scoring = fitted().scoring(weights)
    reads = [mutate(sequence, n_edits, rng) for sequence in list(SPECIES.values())[-6:] for n_edits in (0, 1, 4)]
    batch = scoring.score(next(record_batches(reads, len(reads)))[1])
    found = batch.alignments.distances()
    for read in range(len(reads)):
        entries = slice(*found.offsets[read : read + 2])
        hits = slice(*batch.alignments.hits.offsets[read : read + 2])
        distances = found.excess[entries] + batch.alignments.costs[hits].min()
        distances = dict(zip(found.taxa[entries].tolist(), distances.tolist(), strict=True))
        expected = by_the_formula(row_of(batch.unaided, read), distances, 250, scoring.prior)
        observed = row_of(batch.posterior, read)
        assert [observed.get(node, 0) for node in expected] == pytest.approx(list(expected.values()), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_classifier_without_distances_mixes_its_two_posteriors(seed):
    rng = np.random.default_rng(seed)
    rule = PriorRule()
    # Some rows are empty, and the powers make some of the others clear matches.
    weighted, unaided = rng.random((2, 60, 6)) ** 4 * (rng.random((2, 60, 6)) < 0.4)
    weighted, unaided = (one / one.sum(axis=1, keepdims=True).clip(1e-300) for one in (weighted, unaided))
    is_clear = unaided.max(axis=1, keepdims=True) >= rule.clear_match
    expected = np.where(is_clear, unaided, (1 - rule.distrust) * weighted + rule.distrust * unaided)

    mixed = tempered(Posterior.from_dense(weighted), Posterior.from_dense(unaided), rule)
    observed = np.zeros_like(expected)
    observed[mixed.reads, mixed.nodes] = mixed.mass
    assert observed == pytest.approx(expected, abs=1e-5)
    assert len(mixed.nodes) == np.count_nonzero(observed)
