import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import estimator, fasta, mutate, run, simulated_genes

from q2_taxoclass import classify, estimate_abundance, read_checklist, save_model
from q2_taxoclass.core.prior import PriorRule
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import match_checklist

GENES, LABELS = simulated_genes()
SHARED, LONE, HERRING = (mutate(GENES[0][300:550], 25, np.random.default_rng(seed)) for seed in (1, 2, 3))
GADUS = "d__D; f__Gadidae; g__Gadus"
FISH = {f"{GADUS}; s__Gadus {name}": SHARED for name in ("morhua", "macrocephalus", "chalcogrammus")}
FISH |= {f"{GADUS}; s__Gadus ogac": mutate(SHARED, 3, np.random.default_rng(0))}
FISH |= {"d__D; f__Acipenseridae; g__Acipenser; s__Acipenser fulvescens": LONE}
FISH |= {"d__D; f__Clupeidae; g__Clupea; s__Clupea pallasii": HERRING}
POLLOCK, TAXONOMY = f"{GADUS}; s__Gadus chalcogrammus", Taxonomy(sorted(FISH), "; ")


def fitted(method="neighbors"):
    return estimator(method).fit([gene[300:550] for gene in GENES] + [*FISH.values()] * 3, LABELS + [*FISH] * 3)


@pytest.fixture(scope="module")
def neighbors():
    return fitted()


def listed(names, taxonomy=TAXONOMY):
    weights = match_checklist(names, taxonomy, PriorRule()).prior.listed
    return [label for label, weight in zip(taxonomy.taxa, weights, strict=True) if weight]


@pytest.mark.parametrize("method", ["neighbors", "naive-bayes", "consensus", "random-forest"])
def test_a_tie_is_settled_and_a_clear_match_off_the_list_is_named_and_marked(method):
    calls = classify([SHARED, LONE], fitted(method), checklist=["Gadus chalcogrammus"])
    assert calls["Taxon"].str.partition("s__")[2].tolist() == ["Gadus chalcogrammus", "Acipenser fulvescens"]
    assert calls["Reason"].tolist() == ["chosen by checklist", "not on the checklist"]


def test_an_exact_match_is_not_given_to_a_listed_relative(neighbors):
    ogac = f"{GADUS}; s__Gadus ogac"
    assert classify([FISH[ogac]], neighbors, checklist=["Gadus chalcogrammus"])["Taxon"][0] == ogac


def test_junk_alone_is_unassigned_and_unmarked(neighbors):
    assert classify(["AT" * 100], neighbors, checklist=["Gadus"])["Reason"][0] == "unlike the reference"


def test_two_listed_members_stay_tied(neighbors):
    names = ["Gadus chalcogrammus", "Gadus macrocephalus"]
    assert classify([SHARED], neighbors, checklist=names)["Candidates"][0] == " | ".join(names)
    counts = estimate_abundance({"a": [SHARED] * 3}, neighbors, checklist=names).counts["a"]
    assert counts.idxmax() == f"{POLLOCK}/macrocephalus/morhua"  # A row is the marker's whole group.


def test_a_checklist_adds_no_confidence_where_it_lists_a_relative_that_has_no_reference(neighbors):
    checklists = None, ["Clupea pallasii"], ["Clupea pallasii", "Clupea harengus"]
    unaided, alone, doubted = (classify([HERRING], neighbors, checklist=one)["Confidence"][0] for one in checklists)
    assert alone > unaided + 0.02
    assert doubted == pytest.approx(unaided, abs=0.005)


@pytest.mark.parametrize(
    "typed",
    [
        "gadus chalcogrammus",
        "GADUS CHALCOGRAMMUS",
        "Gadus_chalcogrammus",
        "Gadus chalcogrammus Pallas, 1814",
        " Gadus  chalcogrammus (Pallas, 1814)",
        "Gadus (Theragra) chalcogrammus",
        "s__Gadus chalcogrammus",
        POLLOCK,
    ],
)
def test_names_match_as_people_type_them(typed):
    assert listed([typed]) == [POLLOCK]


@pytest.mark.parametrize("typed", ["Gadus", "gadidae", "Gadus spp.", "Gadus Linnaeus, 1758"])
def test_a_higher_name_lists_all_that_it_holds(typed):
    assert listed([typed]) == sorted(label for label in FISH if "Gadus" in label)


def test_a_binomial_matches_an_epithet_under_its_genus():
    assert listed(["Gadus minor"], Taxonomy(["g__Gadus; s__minor", "g__Lota; s__minor"], "; ")) == [
        "g__Gadus; s__minor"
    ]


def test_unmatched_names_are_reported_and_a_foreign_list_is_refused():
    (remark,) = match_checklist(
        ["Gadus ogac", "Gadus morhua", "Clupea palasii", "Gaddus morhua"], TAXONOMY, PriorRule()
    ).remarks
    assert "'Clupea palasii' (is it 'Clupea pallasii'?), 'Gaddus morhua' (is it 'Gadus morhua'?)" in remark
    with pytest.raises(ValueError, match=r"2 of 3 names .* 'Pacific cod'.* scientific names"):
        match_checklist(["Pacific cod", "pollock", "Gadus ogac"], TAXONOMY, PriorRule())


@pytest.mark.parametrize(
    "text",
    [
        "Gadus ogac\nClupea pallasii\n",
        "\ufeffSpecies\r\nGadus ogac\r\n\r\nClupea pallasii",
        "Fish of the bay\nCommon name,Scientific name\ncod,Gadus ogac\nherring,Clupea pallasii\n",
        "Genus;Species\nGadus;ogac\nClupea;pallasii\n",
        "1\tGadus ogac\n2\tClupea pallasii\n",
        "Gadus ogac Richardson, 1836\nClupea pallasii Valenciennes, 1847\n",
    ],
)
def test_a_checklist_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "list").write_bytes(text.encode())
    assert listed(read_checklist(tmp_path / "list")) == listed(["Gadus ogac", "Clupea pallasii"])


def test_the_command_and_the_plugin_take_a_checklist(neighbors, tmp_path):
    from qiime2.plugins import taxoclass

    save_model(neighbors, tmp_path / "model")
    (tmp_path / "reads").write_text(fasta({"cod": SHARED}))
    (tmp_path / "list").write_text("Gadus chalcogrammus\n")
    assert POLLOCK in run("taxoclass", "classify", "model", "reads", "--checklist", "list", cwd=tmp_path).stdout
    classifier = qiime2.Artifact.import_data("TaxonomicClassifier", tmp_path / "model", "TaxoclassModelFormat")
    reads = qiime2.Artifact.import_data("FeatureData[Sequence]", tmp_path / "reads")
    checklist = qiime2.Metadata(pd.DataFrame(index=pd.Index(["Gadus chalcogrammus"], name="id")))
    for action in taxoclass.actions.classify, taxoclass.actions.classify_partitioned:
        assert action(reads, classifier, checklist=checklist)[0].view(pd.Series)["cod"] == POLLOCK
