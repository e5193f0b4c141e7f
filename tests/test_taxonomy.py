import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import match_weights


def call(masses, confidence, rule):
    taxonomy, taxa = Taxonomy.from_labels(list(masses))
    posterior = Posterior.from_entries(1, np.zeros(len(taxa), int), taxa, np.array([*masses.values()], float))
    (node,), (mass,) = posterior.support(taxonomy, rule).cut(confidence)
    return taxonomy.labels[node], pytest.approx(mass)


@pytest.mark.parametrize(
    ("confidence", "top_down", "bottom_up"),
    [(0.3, ("F;G1;a", 0.4), ("F;G1;a", 0.4)), (0.5, ("F", 1), ("F;G2", 0.6)), (0.7, ("F", 1), ("F", 1))],
)
def test_the_two_confidence_rules(confidence, top_down, bottom_up):
    masses = {"F;G1;a": 0.40, "F;G2;b": 0.35, "F;G2;c": 0.25}
    assert call(masses, confidence, "top-down") == top_down
    assert call(masses, confidence, "bottom-up") == bottom_up


def test_a_failing_first_rank_is_unassigned_with_the_opposing_mass():
    assert call({"A;x": 0.6, "B;y": 0.4}, 0.7, "top-down") == ("Unassigned", 0.4)


def test_mass_exactly_at_the_confidence_passes():
    assert call({f"A;{'x' if i < 8 else 'y'};{i}": 0.1 for i in range(10)}, 0.8, "top-down") == ("A;x", 0.8)


lineages = st.lists(st.sampled_from(["a", "ab", "a b", "c"]), min_size=1, max_size=4).map(tuple)


@given(st.lists(lineages, min_size=2, max_size=12, unique=True), st.floats(0, 1), st.integers(0, 99))
def test_rules_match_summing_by_prefix_on_ragged_trees(taxa, confidence, seed):
    mass = dict(zip(taxa, np.random.default_rng(seed).dirichlet([0.5] * len(taxa)), strict=True))
    below = {t[:n]: sum(m for u, m in mass.items() if u[:n] == t[:n]) for t in taxa for n in range(1, len(t) + 1)}
    best = max(mass, key=mass.get)
    passing = [node for node in below if below[node] >= confidence - 1e-12]
    for rule, nodes in ("top-down", [n for n in passing if best[: len(n)] == n]), ("bottom-up", passing):
        deepest = max(nodes, key=lambda node: (len(node), below[node]), default=("Unassigned",))
        assert call({";".join(t): m for t, m in mass.items()}, confidence, rule)[0] == ";".join(deepest)


def test_labels_get_one_spelling_which_is_the_usual_one():
    taxonomy, taxa = Taxonomy.from_labels(["A; b", "A;b;", " A; b ", "A; c", "A ; d", None, ""])
    assert (taxonomy.taxa, taxa.tolist()) == (["A; b", "A; c", "A; d"], [0, 0, 0, 1, 2, -1, -1])


def test_too_many_ranks_are_refused():
    with pytest.raises(ValueError, match="65 ranks, and the limit is 64"):
        Taxonomy.from_labels(["A", ";".join("B" * 65)])


TREE = Taxonomy(["A; x", "A; y", "B; z"], "; ")


def test_weights_match_by_label_and_sum_to_one():
    weights, repairs, _ = match_weights({"B;z": 1, "A; x ": 2, "A;y;": 5}, TREE)
    assert (weights.tolist(), repairs) == ([0.25, 0.625, 0.125], [])


def test_a_taxon_without_weight_gets_a_small_one_and_it_is_reported():
    weights, repairs, _ = match_weights({"A;x": 6, "A;y": 0}, TREE)
    assert 0 < weights[1] == weights[2] < 0.01
    assert "2 of 3 taxa" in repairs[0]


def test_weights_of_absent_taxa_change_nothing_when_every_taxon_is_listed():
    weights, repairs, _ = match_weights({"A;x": 3, "A;y": 2, "B;z": 1, "C;w": 4}, TREE)
    assert weights == pytest.approx([3 / 6, 2 / 6, 1 / 6])
    assert "40.00%" in repairs[0]


def test_a_species_keeps_its_weight_when_its_phylum_is_renamed():
    tree = Taxonomy(["Bacillota;g;a", "Bacillota;g;b", "Other;g__;s__", "Other;h;c"], ";")
    weights, _, _ = match_weights({"Firmicutes;g;b": 5, "Firmicutes;g;a": 3, "Other;g__;s__": 1, "Other;h;c": 1}, tree)
    assert weights == pytest.approx([0.3, 0.5, 0.1, 0.1])
    with pytest.raises(ValueError, match="under other names"):  # Empty names identify nothing.
        match_weights({"Bacillota;g;a": 5, "Bacillota;g;b": 3, "Third;g__;s__": 1, "Other;h;c": 1}, tree)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"A;x": -1, "A;y": 2}, "'A;x' is -1"),
        ({"A;x": float("nan")}, "'A;x' is nan"),
        ({"A;x": 0}, "all zero"),
        ({"A;x": 0.49, "C": 0.51}, "Only 49.0%"),
        ({"A;x": 6, "A;y": 2, "C;w": 2}, "20.0% .* 'C; w', while 1 of its taxa .* 'B; z'"),
        ({"C": 1}, "No label.*'C'.*'A; x'"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        match_weights(weights, TREE)
