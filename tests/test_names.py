"""Names, ranks, and the promise that the same organisms get the same calls however a reference writes them."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    READS,
    REFERENCE,
    TAXONOMY,
    mutate,
    simulated_genes,
    with_errors,
)

from q2_taxoclass import (
    ConsensusClassifier,
    NaiveBayesClassifier,
    NeighborsClassifier,
    PerfectClassifier,
    classify,
    cross_validate,
    estimate_abundance,
    evaluate_classification,
    generate_class_weights,
    load_model,
    read_taxonomy,
    save_model,
)
from q2_taxoclass.core.names import Kind, is_real_name, parse_name
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.reports.classifier import classifier_page

KINDS = {
    Kind.REAL: "s__coli|Blautia obeum|s__Russula_emetica|Prevotella copri_A|s__CAG-180 sp000432435|"
    "Candidatus Pelagibacter ubique|species_Gadus morhua_8049|s__Elsinoë lepagei|Lentinus tuber-regium|"
    "[Eubacterium] hallii|s__Blautia_A_141781 wexlerae|s__Phytoplasma asteris|s__midas_s_14|MFD_s_2|"
    "Tomato yellow leaf curl virus|Escherichia phage T4|Begomovirus coheni",
    Kind.STRAIN: "Osmerus mordax dentex|Shimia sediminis str. K7|s__Escherichia_coli_K12|Fusarium solani f.sp. pisi|"
    "Humicola grisea var. thermoidea|enterica subsp. enterica|Lysobacter humi Lee et al. 2017|Homo sapiens (human)|"
    "Streptococcus pneumoniae SP-BS293|Acidiphilium cryptum CF-5|Blautia_A_sp900066165(RS_GCF_9.1)|Vibrio alba(NR_4.1)|"
    "Wigglesworthia glossinidia endosymbiont of Glossina",
    Kind.HYBRID: "Siniperca knerii x Siniperca chuatsi|s__Saccharomyces_eubayanus_x_Saccharomyces_uvarum",
    Kind.INTERIM: "Bradysia cf. placida|Culex aff. restuans|s__Suillia_nr._convergens|Adia sp. XY-2031|s__Russula_sp|"
    "Culex trap4417|s__pIVWA5|Bacillus cereus group|Bacillus SP. 1|Russula_Sp|Bacillus Cf. cereus|"
    "Agrobacterium genomospecies 3|Prevotella oral taxon 299|midas_g_3",
    Kind.HOST: "Wolbachia endosymbiont of Culex pipiens|secondary symbiont of Sitophilus|"
    "Cryptotermes brevis symbiont 7",
    Kind.PLACEHOLDER: "s__|s__unidentified|D_6__gut metagenome|NA|Lachnospiraceae bacterium A2|uncultured Blautia sp.",
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_kind_of_a_species_name(kind):
    assert {name: parse_name(name).kind for name in KINDS[kind].split("|")} == dict.fromkeys(
        KINDS[kind].split("|"), kind
    )


def test_above_the_species_a_code_or_a_group_is_a_name():
    assert all(map(is_real_name, ["g__Ruminococcus_E", "Rikenellaceae_RC9_gut_group", "g__Bacillus_X", "g__UBA1417"]))
    assert not any(
        map(is_real_name, ["f__Helotiales_fam_Incertae_sedis", "Unknown_Family", "Dinophyceae_XX", "g__norank"])
    )


SEVEN = "Kingdom Phylum Class Order Family Genus Species"
BLAUTIA = "Bacillota;Clostridia;Lachnospirales;Lachnospiraceae;Blautia"
BEETLE = "Eukaryota;Opisthokonta;Holozoa;Arthropoda;Hexapoda;Insecta;Pterygota;Neoptera;Brassicogethes aeneus"


@pytest.mark.parametrize(
    ("labels", "titles"),
    [
        ([f"Bacteria;{BLAUTIA};Blautia obeum", "Bacteria;Bacillota"], SEVEN),
        ([f"Bacteria;{BLAUTIA};obeum", "Bacteria;Cyanobacteriota;Cyanobacteriia;Chloroplast;Oryza sativa"], SEVEN),
        ([f"NA;{BLAUTIA};obeum"], SEVEN),
        ([f"Bacteria;{BLAUTIA};Blautia obeum", BEETLE], SEVEN),
        ([f"Bacteria;Bacillati;{BLAUTIA}"], "Domain Kingdom Phylum Class Order Family Genus"),
        ([f"Bacteria;{BLAUTIA};Blautia obeum;ATCC 29174"], f"{SEVEN} Strain"),
        (["Blautia;obeum", "Escherichia/Shigella;coli"], "Genus Species"),
        (["k:Eukaryota;d:TSAR;p:Alveolata;g:Karenia"], "Kingdom Supergroup Phylum Genus"),
        (["family__Gadidae;genus__Gadus;species__morhua;t__type"], "Family Genus Species Strain"),
        (["phylum_A_1;clade_B_2;genus_C_3", "phylum_A_1;genus_D_4"], "Phylum Genus"),
        (["A;B;C", "A;D;E"], "Rank1 Rank2 Rank3"),
    ],
    ids=range(11),
)
def test_the_ranks_are_told_from_the_lineages(labels, titles):
    assert Taxonomy(labels, ";").columns.titles == titles.split()


def test_each_lineage_of_a_ragged_file_has_its_own_ranks():
    taxonomy = Taxonomy([f"Bacteria;{BLAUTIA};Blautia obeum", BEETLE], ";")
    assert taxonomy.by_rank(0) == taxonomy.taxa[0].split(";")
    assert taxonomy.by_rank(1) == ["Eukaryota", *[""] * 5, "Brassicogethes aeneus"]


def test_ranks_that_cannot_be_told_are_reported_and_can_be_given(caplog, tmp_path):
    labels = {name: f"A;B{len(label) % 3};C{len(label)}" for name, label in BASE_TAXONOMY.items()}
    NaiveBayesClassifier().fit(BASE_REFERENCE, labels)
    assert "cannot be told" in caplog.text
    save_model(NaiveBayesClassifier(ranks="Order, clade, genus").fit(BASE_REFERENCE, labels), tmp_path / "model")
    assert "3 ranks: order, rank 2, genus." in classifier_page(load_model(tmp_path / "model"))
    for ranks, message in (
        ("order,genus", "names 2 ranks"),
        ("genus,family,species", "highest down"),
        ("a,b,c", "must be"),
    ):
        with pytest.raises(ValueError, match=message):
            NaiveBayesClassifier(ranks=ranks).fit(BASE_REFERENCE, labels)


def test_column_titles_give_the_ranks_even_if_the_first_column_is_empty(tmp_path):
    rows = "".join(f"{name},NA,B{len(label) % 3},C{len(label)}\n" for name, label in BASE_TAXONOMY.items())
    (tmp_path / "table").write_text("id,Kingdom,Phylum,Class\n" + rows)
    taxonomy = NaiveBayesClassifier().fit(BASE_REFERENCE, read_taxonomy(tmp_path / "table")).model.taxonomy
    assert taxonomy.columns.titles == ["Phylum", "Class"]


def bare(names):
    return [name[3:] for name in names]


FORMS = {
    "no prefixes": bare,
    "other prefixes": lambda names: [f"{name[0]}:{name[3:]}" for name in names],
    "a kingdom and a subfamily": lambda names: [
        "d" + names[0][1:],
        "k__K" + names[1][3:6],
        *names[1:5],
        "subfamily__S",
        *names[5:],
    ],
    "clades in some lineages": lambda names: [*names[:2], *["clade_X"] * (len(names[1]) % 3), *names[2:]],
    "strains": lambda names: [*names[:6], f"{names[6]} str. K{np.random.default_rng().integers(3)}"],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_organisms_get_the_same_confidences_however_they_are_written(form):
    named = {
        name: split_ranks(label) for name, label in TAXONOMY.items() if re.search(r"g__[A-Z]\w+; s__[a-z]+$", label)
    }
    reference, reads = {name: REFERENCE[name] for name in named}, list(READS.values())

    def species(write):
        labels = {name: ";".join(write(list(names))) for name, names in named.items()}
        calls = classify(reads, NeighborsClassifier().fit(reference, labels), confidence=0)
        return calls["Taxon"].str.extract("([a-z]+)$")[0].tolist(), calls["Confidence"].tolist()

    (plain, confidences), (other, other_confidences) = species(list), species(FORMS[form])
    assert other == plain
    assert other_confidences == pytest.approx(confidences, abs=1e-4)


def test_one_deep_lineage_changes_no_abundance():
    rng, (genes, labels) = np.random.default_rng(0), simulated_genes()
    lineages = [
        f"Bacteria;P;C;Xales;F{label[10]}aceae;Gen{'abcdefgh'[i // 3]};{'abc'[i % 3]}us"
        for i, label in enumerate(labels)
    ]
    sample = {"run": [with_errors(gene, 0.04, rng) for gene in genes[::3] * 6]}
    plain = NeighborsClassifier().fit(genes[1:], lineages[1:])
    ragged = NeighborsClassifier().fit([*genes[1:], mutate(genes[0], 500, rng)], [*lineages[1:], BEETLE])
    counts = estimate_abundance(sample, ragged).counts
    pd.testing.assert_frame_equal(counts, estimate_abundance(sample, plain).counts)
    assert counts["run"][lineages[0].rpartition(";")[0]] == 6


def test_ragged_lineages_are_evaluated_rank_by_rank():
    ragged = {
        name: ";".join(FORMS["clades in some lineages"](split_ranks(label))) for name, label in BASE_TAXONOMY.items()
    }
    candidates = pd.DataFrame({"method": "naive-bayes"}, ["nb"])
    plain, other = (
        cross_validate(BASE_REFERENCE, one, candidates=candidates, folds=2) for one in (BASE_TAXONOMY, ragged)
    )
    assert other.ranks == plain.ranks == SEVEN.split()
    assert other.summary["f_measure"].tolist() == pytest.approx(plain.summary["f_measure"].tolist(), abs=0.03)
    scores = evaluate_classification(
        {"a": "g__Osmerus;s__Osmerus mordax dentex"}, {"a": "g__Osmerus;s__Osmerus mordax"}
    )
    assert scores.summary["f_measure"].tolist() == [1, 1]


@pytest.mark.parametrize("method", [NeighborsClassifier, ConsensusClassifier])
def test_strains_support_their_species_and_keep_their_weights(method, caplog):
    endings = ["", " subsp. minor", " DSM 70000", " str. K7"]
    labels = {
        name: label + endings[i % 4] * label[-1].islower() for i, (name, label) in enumerate(BASE_TAXONOMY.items())
    }
    classifier = method().fit(BASE_REFERENCE, labels)
    assert "with their species" in caplog.text
    assert set(classifier.classes_) == set(BASE_TAXONOMY.values())
    weights = generate_class_weights(pd.DataFrame(1, ["sample"], list(BASE_READS)), classifier, BASE_READS)
    assert sorted(weights.index) == sorted(set(labels.values()))  # q2-feature-classifier needs each of them.
    assert not classifier.scoring(weights).repairs


def test_a_host_does_not_name_a_bacterium(caplog):
    labels = {
        name: f"{label.rpartition('; ')[0]}; s__{label.split('; ')[5][3:]} {label.split('s__')[1]}"
        for name, label in BASE_TAXONOMY.items()
        if re.search(r"g__\w+; s__[a-z]+$", label)
    }
    name, label = list(labels.items())[-1]
    labels |= {name: label.rpartition("; ")[0] + "; s__Oryza sativa (rice)"}
    classifier = NeighborsClassifier(ignore_unlabelled=True).fit(BASE_REFERENCE, labels)
    assert "1 species names that are a host's" in caplog.text
    assert label.startswith(classify([BASE_REFERENCE[name]], classifier)["Taxon"][0])


@pytest.mark.parametrize("other", ["cf. {}", "aff. {}", "sp. X1", "trap4417", "{} x Blautia major"])
def test_many_interim_names_neither_beat_nor_block_a_real_one(other):
    shared, elsewhere, *rest = list(BASE_REFERENCE.values())[::20]
    rng, named = np.random.default_rng(0), "k__B; g__Blautia; s__Blautia obeum"
    sequences = [shared] * 31 + [mutate(shared, 6, rng) for _ in range(20)] + [elsewhere, *rest]
    labels = [f"k__B; g__Blautia; s__Blautia {other.format('obeum')}"] * 30 + [named] * 21
    labels += [f"k__B; g__G{i}; s__" for i in range(1 + len(rest))]
    assert classify([shared], NeighborsClassifier().fit(sequences, labels))["Taxon"][0] == named


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda label: label.replace("Firmicutes", "Bacillota").replace("Proteobacteria", "Pseudomonadota"),
        lambda label: label.replace("k__", "d__"),
        lambda label: ";".join(bare(split_ranks(label))),
    ],
    ids=["renamed phyla", "another prefix", "no prefixes"],
)
def test_two_joined_releases_give_each_genus_one_lineage(rewrite, caplog):
    sequences, labels = list(BASE_REFERENCE.values()), list(BASE_TAXONOMY.values())
    classifier = NeighborsClassifier().fit(sequences + sequences[::2], labels + list(map(rewrite, labels[::2])))
    assert "to another lineage of the same genus" in caplog.text
    genera = classify(BASE_REFERENCE, classifier)["Taxon"].map(lambda label: split_ranks(label)[:6])
    assert genera.tolist() == [split_ranks(label)[:6] for label in labels]


def test_homonyms_stay_apart(caplog):
    genera = sorted({split_ranks(label)[5] for label in BASE_TAXONOMY.values()})
    homonyms = dict(zip(genera[::2], genera[1::2], strict=False))
    labels = {
        name: re.sub(r"g__[^;]+", lambda genus: homonyms.get(genus[0], genus[0]), label)
        for name, label in BASE_TAXONOMY.items()
    }
    assert set(PerfectClassifier().fit(BASE_REFERENCE, labels).classes_) == set(labels.values())
    assert not caplog.text
