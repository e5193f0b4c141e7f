"""Ties, the reasons why a call stops, and evidence that is not there."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import fasta, fitted_to_genes, mutate, random_reads, run, simulated_genes

from q2_taxoclass import NeighborsClassifier, classify, save_model
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.reasons import StopFinder
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.runtime.arrays import defaults

GENES, LABELS = simulated_genes()
AMPLICONS = [gene[300:550] for gene in GENES]
GADUS = "d__D; f__Gadidae; g__Gadus"
SHARED, OTHER = (mutate(AMPLICONS[0], 25, np.random.default_rng(seed)) for seed in (1, 2))


def fitted_with(*records):
    sequences, labels = zip(*records, strict=True)
    return NeighborsClassifier().fit([*AMPLICONS, *sequences], [*LABELS, *labels])


def call_of(read, classifier, **settings):
    return classify([read], classifier, **settings).iloc[0]


@pytest.fixture(scope="module")
def cods():
    copies = {"morhua": 44, "macrocephalus": 3, "chalcogrammus": 3}
    return fitted_with(*((SHARED, f"{GADUS}; s__Gadus {name}") for name, n in copies.items() for _ in range(n)))


@pytest.mark.parametrize("seed", range(5))
def test_species_of_one_sequence_tie_however_often_each_was_sequenced(seed):
    rng = np.random.default_rng(seed)
    names = ["Gadus alba", "Gadus borealis", "Gadus minor"][: 2 + seed % 2]
    classifier = fitted_with(*((SHARED, f"{GADUS}; s__{name}") for name in names for _ in range(rng.integers(1, 60))))
    call = call_of(SHARED, classifier)
    assert call[["Taxon", "Reason", "Candidates", "Identity"]].tolist() == [GADUS, "tie", " | ".join(names), 1]


def test_joined_ties_extend_the_call_and_keep_their_columns(cods, tmp_path):
    joined = "Gadus morhua/chalcogrammus/macrocephalus"
    call = call_of(SHARED, cods, ties="join")
    assert call["Taxon"] == f"{GADUS}; s__{joined}"
    assert 0.7 <= call["Confidence"] <= call_of(SHARED, cods)["Confidence"]
    assert call_of(SHARED, cods, ties="join", confidence=1)["Taxon"].count("/") == 0

    save_model(cods, tmp_path / "model")
    (tmp_path / "reads").write_text(fasta({"cod": SHARED}))
    run("taxoclass", "classify", "model", "reads", "--ties", "join", "--format", "ranks", "-o", "table", cwd=tmp_path)
    row = pd.read_csv(tmp_path / "table", sep="\t", index_col=0).iloc[0]
    assert row.drop("Confidence").to_dict() == {
        "Domain": "D",
        "Family": "Gadidae",
        "Genus": "Gadus",
        "Species": joined,
        "Strand": "same",
    }


def test_a_stray_among_many_copies_blocks_no_name():
    own, other = (f"{GADUS}; s__Gadus {name}" for name in ("alba", "minor"))
    classifier = fitted_with(*[(SHARED, own)] * 30, (SHARED, other), *[(OTHER, other)] * 30)
    assert call_of(SHARED, classifier)["Taxon"] == own


def test_a_mislabelled_copy_does_not_cost_a_new_read_its_genus():
    foreign = LABELS[20]
    classifier = fitted_with(
        *[(SHARED, f"{GADUS}; s__Gadus alba")] * 12, (SHARED, foreign), *[(AMPLICONS[20], foreign)] * 12
    )
    assert call_of(mutate(SHARED, 3, np.random.default_rng(0)), classifier)["Taxon"].startswith(GADUS)


def test_copies_without_a_genus_in_another_family_do_not_cost_a_read_its_genus():
    named = [(SHARED, f"{GADUS}; s__Gadus {name}") for name in ("alba", "minor") for _ in range(6)]
    classifier = fitted_with(*named, *[(SHARED, "d__D; f__Lotidae; g__; s__")] * 6)
    assert call_of(SHARED, classifier, confidence=0.9)["Taxon"] == GADUS


def test_whole_genes_within_one_genomes_variation_tie_even_across_genera():
    rng = np.random.default_rng(0)
    gene = mutate(GENES[0], 150, rng)
    names = ["Escherichia coli", "Escherichia fergusonii", "Shigella flexneri", "Shigella sonnei"]
    labels = [f"d__D; f__E; g__{name.split()[0]}; s__{name}" for name in names]
    classifier = NeighborsClassifier().fit([*GENES, *(mutate(gene, n, rng) for n in (4, 3, 1, 2))], LABELS + labels)
    call = call_of(gene, classifier)
    assert call[["Taxon", "Reason", "Candidates"]].tolist() == ["d__D; f__E", "tie", " | ".join(names)]


@pytest.mark.parametrize("n_edits", [50, 80, 120])
def test_no_whole_gene_gets_a_species_under_97_percent(n_edits):
    rng = np.random.default_rng(n_edits)
    calls = classify([mutate(gene, n_edits, rng) for gene in GENES], fitted_to_genes())
    assert (calls["Identity"] < 0.97).all()
    assert not calls["Taxon"].str.contains("s__").any()
    assert (calls["Reason"] != "").all()


def test_a_whole_call_has_no_reason_and_a_chimera_says_so():
    calls = classify([GENES[0], GENES[0][:700] + GENES[20][700:], *random_reads(1, 900)], fitted_to_genes())
    assert calls["Reason"].tolist() == ["", "chimera", "unlike the reference"]


def test_an_n_is_no_match_and_a_fragment_has_its_coverage():
    masked = "".join("N" if i % 40 == 20 else base for i, base in enumerate(SHARED))
    classifier = fitted_with((masked, f"{GADUS}; s__Gadus alba"), (OTHER[:180], f"{GADUS}; s__Gadus minor"))
    calls = classify([SHARED, OTHER], classifier, details=True)
    assert calls["Identity"].tolist() == [1 - masked.count("N") / len(SHARED), 1]
    assert calls["Coverage"].tolist() == [1, 180 / len(OTHER)]


@pytest.mark.parametrize(("rival_edits", "reason"), [(1, "tie"), (3, "")])
def test_an_n_leaves_a_tie_only_if_it_could_hide_the_whole_lead(rival_edits, reason):
    rival = mutate(SHARED, rival_edits, np.random.default_rng(0))
    masked = f"{SHARED[:100]}N{SHARED[101:]}"
    call = call_of(SHARED, fitted_with((masked, f"{GADUS}; s__Gadus alba"), (rival, f"{GADUS}; s__Gadus minor")))
    assert call["Reason"] == reason
    assert call["Taxon"].endswith("Gadus alba") == (reason == "")


def test_the_nearest_reference_is_of_the_call_if_one_is_as_near():
    references = dict(enumerate(AMPLICONS)) | {"a": SHARED, "z": SHARED}
    labels = dict(enumerate(LABELS)) | {"a": f"{GADUS}; s__", "z": f"{GADUS}; s__Gadus alba"}
    call = call_of(SHARED, NeighborsClassifier().fit(references, labels), details=True)
    assert call[["Taxon", "Nearest reference"]].tolist() == [labels["z"], "z"]


def test_a_read_far_beyond_the_references_own_span_keeps_only_its_domain():
    rng, (root,) = np.random.default_rng(0), random_reads(1, 400)
    references, labels = [], []
    for family in range(6):
        ancestor = mutate(root, 8, rng)
        references += [mutate(ancestor, 4, rng) for _ in range(4)]
        labels += [f"d__D; p__P; c__C; o__O; f__F{family}; g__G{family}{i}" for i in range(4)]
    classifier = NeighborsClassifier().fit(references, labels)
    near, far = (call_of(root[:100] + mutate(root[100:300], n, rng) + root[300:], classifier) for n in (10, 70))
    assert near["Taxon"].startswith("d__D; p__P; c__C; o__O")
    assert far[["Taxon", "Reason"]].tolist() == ["d__D", "far from every reference"]


def stop_of(masses):
    taxonomy = Taxonomy(sorted(label for label in masses if "s__" in label), ";")
    nodes = np.array([taxonomy.numbers[label] for label in masses])
    posterior = Posterior.from_entries(1, np.zeros(len(nodes), int), nodes, np.array(list(masses.values())))
    stops = StopFinder(taxonomy, defaults(RivalRule)).explain(posterior, posterior.support(taxonomy).cut(0.7)[0])
    return Reason(stops.reasons[0]), taxonomy.labels[list(stops.candidates[0])].tolist()


ALBA, NIGRA = "d__D;f__F;g__G;s__alba", "d__D;f__E;g__H;s__nigra"


def test_a_stop_says_new_only_if_most_of_its_doubt_is_about_that():
    assert stop_of({ALBA: 0.6, "d__D;f__F;g__G": 0.39, NIGRA: 0.01}) == (Reason.NEW_SPECIES, [ALBA])
    assert stop_of({ALBA: 0.67, "d__D;f__F": 0.09, "d__D": 0.23, NIGRA: 0.01})[0] == Reason.LOW_CONFIDENCE


def test_an_unrelated_species_is_no_candidate_in_a_tie_of_hundreds():
    tied = [f"d__D;f__F;g__G;s__{''.join(letters)}us" for letters in itertools.product("abcdefgh", repeat=3)]
    assert stop_of(dict.fromkeys(tied, 1.0) | {NIGRA: 0.5}) == (Reason.TIE, tied)
