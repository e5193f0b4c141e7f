"""The matcher of organisms, and the habitats and synonyms that ship."""

import random

import pytest

from q2_taxoclass.core.checklist import find_listed
from q2_taxoclass.core.name_index import NameIndex
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organisms import Matcher, Way, describe_matches, match_organisms
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.data.habitats import HABITATS, habitat_weights
from q2_taxoclass.data.synonyms import species_synonyms

LACHNOSPIRACEAE = "d__Bacteria; p__Firmicutes; f__Lachnospiraceae"
BACTEROIDACEAE = "d__Bacteria; p__Bacteroidota; f__Bacteroidaceae"
ENTEROBACTERIACEAE = "d__Bacteria; p__Proteobacteria; f__Enterobacteriaceae"
REFERENCES = {
    "gtdb": [
        f"{LACHNOSPIRACEAE}; g__Agathobacter; s__Agathobacter rectale",
        f"{LACHNOSPIRACEAE}; g__Blautia; s__Blautia hansenii",
        f"{LACHNOSPIRACEAE}; g__Blautia_A; s__Blautia_A obeum",
        f"{LACHNOSPIRACEAE}; g__Blautia_A; s__Blautia_A obeum_B",
        f"{LACHNOSPIRACEAE}; g__CAG-180; s__CAG-180 sp000432435",
        f"{BACTEROIDACEAE}; g__Prevotella; s__Prevotella copri",
        f"{ENTEROBACTERIACEAE}; g__Escherichia; s__Escherichia coli",
        f"{ENTEROBACTERIACEAE}; g__Escherichia; s__Escherichia coli_D",
    ],
    "greengenes": [
        f"{LACHNOSPIRACEAE}; g__; s__",
        f"{LACHNOSPIRACEAE}; g__[Ruminococcus]; s__gnavus",
        f"{LACHNOSPIRACEAE}; g__[Ruminococcus]; s__",
        "d__Bacteria; p__Firmicutes; f__Ruminococcaceae; g__Ruminococcus; s__",
        f"{BACTEROIDACEAE}; g__Bacteroides; s__",
        f"{BACTEROIDACEAE}; g__Bacteroides; s__fragilis",
    ],
    "silva": [
        f"{ENTEROBACTERIACEAE}; g__Escherichia-Shigella; s__Escherichia_coli",
        f"{ENTEROBACTERIACEAE}; g__Klebsiella; s__Escherichia_coli",
        f"{BACTEROIDACEAE}; g__Bacteroides; s__Bacteroides_vulgatus",
        f"{BACTEROIDACEAE}; g__Phocaeicola; s__Phocaeicola_vulgatus",
        f"{LACHNOSPIRACEAE}; g__Agathobacter; s__[Eubacterium]_rectale",
    ],
    "genera": [
        f"{LACHNOSPIRACEAE}; g__[Ruminococcus] gnavus group",
        f"{ENTEROBACTERIACEAE}; g__Escherichia/Shigella",
        f"{BACTEROIDACEAE}; g__Bacteroides",
        f"{BACTEROIDACEAE}; g__Phocaeicola",
        f"{BACTEROIDACEAE}; g__Subgroup_2",
    ],
    "midori": [
        "kingdom_Metazoa_33208; family_Gadidae_8045; genus_Gadus_8048; species_Gadus chalcogrammus_1042646",
        "kingdom_Metazoa_33208; family_Gadidae_8045; genus_Gadus_8048; species_Gadus morhua_8049",
        "kingdom_Metazoa_33208; family_Sulidae_30446; genus_Morus_37577; species_Morus bassanus_37578",
        "kingdom_Viridiplantae_33090; family_Moraceae_3487; genus_Morus_3497; species_Morus alba_3498",
    ],
    "midas": [f"{BACTEROIDACEAE}; g__midas_g_1; s__midas_s_{number}" for number in (1, 2)],
}
TAXONOMIES = {name: Taxonomy(sorted(labels), "; ") for name, labels in REFERENCES.items()}


def last_names(taxonomy, nodes):
    return sorted(taxonomy.labels[node].rpartition("; ")[2].partition("_")[2].lstrip("_") for node in nodes)


@pytest.mark.parametrize(
    ("reference", "label", "way", "found"),
    [
        ("gtdb", "Blautia hansenii", Way.NAME, ["Blautia hansenii"]),
        ("gtdb", "k__Bacteria|p__Bacillota|g__Blautia|s__Blautia_hansenii|t__SGB1", Way.NAME, ["Blautia hansenii"]),
        ("gtdb", "Blautia Hansenii DSM 20583", Way.NAME, ["Blautia hansenii"]),
        ("gtdb", "Blautia obeum", Way.SUFFIX, ["Blautia_A obeum", "Blautia_A obeum_B"]),
        ("gtdb", "s__Blautia_A_141781 obeum_B", Way.SUFFIX, ["Blautia_A obeum_B"]),
        ("gtdb", "Escherichia coli", Way.NAME, ["Escherichia coli", "Escherichia coli_D"]),
        ("gtdb", "Escherichia coli_D", Way.NAME, ["Escherichia coli_D"]),
        ("gtdb", "Blautia", Way.NAME, ["Blautia", "Blautia_A"]),
        ("gtdb", "g__Blautia_A_141781", Way.SUFFIX, ["Blautia_A"]),
        ("gtdb", "Agathobacter rectalis", Way.ENDING, ["Agathobacter rectale"]),
        ("gtdb", "[Eubacterium] rectale", Way.SYNONYM, ["Agathobacter rectale"]),
        ("gtdb", "Segatella copri", Way.SYNONYM, ["Prevotella copri"]),
        ("gtdb", "p__Bacillota", Way.SYNONYM, ["Firmicutes"]),
        ("gtdb", "s__Avimonas sp000432435", Way.SYNONYM, ["CAG-180 sp000432435"]),
        ("gtdb", "Blautia hansenii group", Way.BROADER, ["Blautia"]),
        ("gtdb", "g__Escherichia group", Way.BROADER, ["Enterobacteriaceae"]),
        ("gtdb", "Escherichia-Shigella", Way.NAME, ["Escherichia"]),
        ("greengenes", "Mediterraneibacter gnavus", Way.SYNONYM, ["gnavus"]),
        ("greengenes", "Bacteroides;fragilis", Way.NAME, ["fragilis"]),
        ("silva", "Escherichia coli", Way.NAME, ["Escherichia_coli"]),
        ("silva", "Bacteroides vulgatus", Way.NAME, ["Bacteroides_vulgatus"]),
        ("silva", "Phocaeicola vulgatus", Way.NAME, ["Phocaeicola_vulgatus"]),
        ("silva", "Agathobacter rectalis", Way.SYNONYM, ["[Eubacterium]_rectale"]),
        ("genera", "Bacteroides fragilis", Way.BROADER, ["Bacteroides"]),
        ("genera", "Bacteroides vulgatus", Way.BROADER, ["Phocaeicola"]),
        ("genera", "Shigella flexneri", Way.BROADER, ["Escherichia/Shigella"]),
        ("genera", "Mediterraneibacter gnavus", Way.BROADER, ["[Ruminococcus] gnavus group"]),
        ("genera", "[Ruminococcus]_gnavus_group", Way.NAME, ["[Ruminococcus] gnavus group"]),
        ("midori", "Gadus", Way.SUFFIX, ["Gadus_8048"]),
        ("midori", "Theragra chalcogramma", Way.SYNONYM, ["Gadus chalcogrammus_1042646"]),
        ("midori", "Gadus morhua/chalcogrammus", Way.NAME, ["Gadus chalcogrammus_1042646", "Gadus morhua_8049"]),
        ("midori", "k__Plantae; g__Morus", Way.SUFFIX, ["Morus_3497"]),
        ("midori", "k__Animalia; g__Morus", Way.SUFFIX, ["Morus_37577"]),
        ("midas", "midas_s_2", Way.NAME, ["midas_s_2"]),
    ],
)
def test_an_organism_is_found_however_it_is_written(reference, label, way, found):
    match = Matcher(TAXONOMIES[reference]).match(label)
    assert (match.way, last_names(TAXONOMIES[reference], match.nodes)) == (way, found)


@pytest.mark.parametrize(
    ("reference", "label", "way", "clades"),
    [
        ("gtdb", "Blautia luti", Way.ABSENT, ["Blautia", "Blautia_A"]),
        ("gtdb", "Blautia sp. An81", Way.UNNAMED, ["Blautia", "Blautia_A"]),
        ("gtdb", "uncultured Lachnospiraceae bacterium", Way.UNNAMED, ["Lachnospiraceae"]),
        ("gtdb", "f__Lachnospiraceae; g__Dorea; s__Dorea longicatena", Way.ABSENT, ["Lachnospiraceae"]),
        ("gtdb", "k__Bacteria; g__Prevotella; s__", Way.UNNAMED, ["Prevotella"]),
        ("gtdb", "Prevotella copri x Prevotella oris", Way.UNNAMED, ["Prevotella"]),
        ("gtdb", "Prevotella cf. copri", Way.UNNAMED, ["Prevotella"]),
        ("gtdb", "Dorea longicatena", Way.UNPLACED, []),
        ("gtdb", "k__Animalia; g__Blautia; s__Blautia obeum", Way.UNPLACED, []),
        ("greengenes", "f__Lachnospiraceae; s__[Ruminococcus] torques", Way.ABSENT, ["[Ruminococcus]"]),
        ("greengenes", "Phocaeicola vulgatus", Way.ABSENT, ["Bacteroides"]),
        ("gtdb", "g__Blautia_B", Way.UNPLACED, []),
        ("greengenes", "[Ruminococcus] torques", Way.UNPLACED, []),
        ("genera", "f__Bacteroidaceae; g__Subgroup_6", Way.ABSENT, ["Bacteroidaceae"]),
        ("midas", "g__midas_g_1; s__midas_s_3", Way.UNNAMED, ["midas_g_1"]),
    ],
)
def test_an_organism_that_the_reference_lacks_is_never_given_to_a_relative(reference, label, way, clades):
    match = Matcher(TAXONOMIES[reference]).match(label)
    assert (match.way, match.nodes, last_names(TAXONOMIES[reference], match.clades)) == (way, (), clades)


@pytest.mark.parametrize("taxonomy", TAXONOMIES.values(), ids=TAXONOMIES)
def test_a_label_of_the_reference_matches_itself_alone(taxonomy):
    matcher = Matcher(taxonomy)
    for label, node in taxonomy.numbers.items():
        assert matcher.match(label.replace("; ", ";") + ";")[:2] == (Way.LABEL, (node,))


@pytest.mark.parametrize("taxonomy", TAXONOMIES.values(), ids=TAXONOMIES)
def test_the_index_finds_what_spelling_every_name_would(taxonomy):
    slow = NameIndex(taxonomy)
    spellings = {node: spelling for node in range(len(taxonomy.parents)) if (spelling := slow.spelling(node))}
    for node, spelling in spellings.items():
        index = NameIndex(taxonomy)
        find = index.species_named if spelling.rank == Rank.SPECIES else index.clades_named
        assert sorted(find(spelling.key)) == [one for one in spellings if spellings[one].key == spelling.key], node


def test_no_text_makes_the_matcher_fail():
    rng = random.Random(0)
    pieces = [
        *";|/_ []().,'-",
        "g__",
        "s__",
        "Blautia",
        "obeum",
        "sp.",
        "spp",
        "A",
        "12",
        "group",
        "Candidatus",
        "\xe9",
    ]
    matchers = [Matcher(taxonomy) for taxonomy in TAXONOMIES.values()]
    for _ in range(1500):
        label = "".join(rng.choices(pieces, k=rng.randrange(9)))
        match = rng.choice(matchers).match(label)
        assert bool(match.nodes) == (match.way <= Way.BROADER)


def test_each_way_of_matching_is_reported_with_its_heaviest_example():
    weights = {REFERENCES["gtdb"][0]: 5, "Eubacterium rectale": 1, "Segatella copri": 3, "Blautia luti": 1}
    taxonomy = TAXONOMIES["gtdb"]
    assert describe_matches(match_organisms(weights, taxonomy), taxonomy, "the weights", weights) == [
        "Matched 2 names of the weights (40.0% of the weight) by a synonym, such as 'Segatella copri' to "
        "'s__Prevotella copri'.",
        "The reference lacks 1 name of the weights (10.0% of the weight), such as 'Blautia luti', which would be in "
        "'g__Blautia'.",
    ]


def test_a_name_above_other_names_of_a_checklist_is_a_heading_unless_it_says_spp():
    taxonomy = TAXONOMIES["midori"]
    listed = find_listed(["Metazoa", "Gadidae", "Gadus morhua", "Moraceae", "Gadus spp."], taxonomy)
    assert listed.headings == ["Metazoa", "Gadidae"]
    assert [name for name, match in listed.matches.items() if match.nodes] == ["Gadus morhua", "Moraceae", "Gadus spp."]
    assert "'Metazoa', 'Gadidae'" in listed.remarks[0]


@pytest.mark.parametrize("habitat", HABITATS)
def test_a_habitat_gives_shares_of_a_sample(habitat):
    weights = habitat_weights(habitat)
    assert sum(weights.values()) == pytest.approx(1, abs=0.001)
    assert min(weights.values()) > 0


def test_an_unknown_habitat_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'gut'.*human-gut, child-gut"):
        habitat_weights("gut")


def test_the_synonyms_are_sorted_and_no_older_name_is_ambiguous():
    current, older, current_of = species_synonyms()
    assert current == sorted(current)
    assert len(current_of) == len(older)
    assert current_of.keys().isdisjoint(current)
