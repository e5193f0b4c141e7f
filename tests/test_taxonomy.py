import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.taxonomy import Taxonomy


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


def slow_best_taxon(entries, taxonomy):
    """The heaviest taxon of those that have most ancestors with over half of the mass."""

    def mass_of(clade):
        return sum(mass for node, mass in entries.items() if clade in taxonomy.lineages[node])

    def merit(taxon):
        return sum(mass_of(clade) > 0.5 for clade in taxonomy.lineages[taxon] if clade >= 0), entries[taxon]

    return max((node for node in entries if node < len(taxonomy)), key=merit)


def test_the_best_taxon_follows_the_majority_as_a_slow_search_does():
    rng = np.random.default_rng(0)
    taxonomy = Taxonomy(sorted({";".join(rng.choice(list("ab"), rng.integers(2, 5))) for _ in range(15)}), ";")
    rows = []
    for _ in range(300):
        nodes = {rng.integers(len(taxonomy)), *rng.integers(len(taxonomy.lineages), size=rng.integers(8))}
        rows.append(dict(zip(nodes, rng.dirichlet(np.ones(len(nodes))), strict=True)))
    entries = [(read, node, mass) for read, row in enumerate(rows) for node, mass in row.items()]
    posterior = Posterior.from_entries(len(rows), *map(np.array, zip(*entries, strict=True)))
    best = posterior._replace(follows_majority=True).best(taxonomy)
    assert best.tolist() == [slow_best_taxon(row, taxonomy) for row in rows]
    assert (best != posterior.best(taxonomy)).any()
