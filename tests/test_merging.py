"""A repair never merges what the reference keeps apart, and the parser of names keeps its rules on any label."""

import os
import random
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers import BASE_REFERENCE, BASE_TAXONOMY, mutate

from q2_taxoclass import read_class_weights, read_taxonomy
from q2_taxoclass.core.names import Kind, Rank, parse_name
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.labels import species_labels
from q2_taxoclass.reference.settings import ReferenceSettings

GENUS = "k__Bacteria; p__P; c__C; o__O; f__F; g__Blautia"
GENE = next(iter(BASE_REFERENCE.values()))
DATA = os.environ.get("TAXOCLASS_BENCHMARK_DATA")


def species_after_repairs(names, n_changes):
    """Return the names that two species keep, whose genes differ at so many bases, beside a relative of the first."""
    rng = np.random.default_rng(0)
    sequences = [GENE, mutate(GENE, n_changes, rng), mutate(GENE, 4, rng)]
    labels = [f"{GENUS}; s__{name}" for name in (*names, "Blautia propinqua")]
    reference = Reference.build(sequences, labels, ReferenceSettings())
    return [reference.taxonomy.taxa[taxon].partition("s__")[2] for taxon in reference.taxa[:2]]


@pytest.mark.parametrize(
    "names",
    [
        ["midas_s_14", "midas_s_21"],
        ["denovo B 12", "denovo B 13"],
        ["Blautia oral taxon 58", "Blautia oral taxon 61"],
        ["Blautia genomospecies 1", "Blautia genomospecies 2"],
        ["Blautia_A obeum", "Blautia obeum"],
        ["Blautia soli (ex Cha et al. 2016)", "Blautia soli (ex Zhang et al. 2011)"],
    ],
    ids=lambda names: names[0],
)
def test_names_that_the_reference_keeps_apart_stay_so_even_on_one_sequence(names):
    labels = [f"{GENUS}; s__{name}" for name in names]
    assert Reference.build([GENE, GENE], labels, ReferenceSettings()).taxonomy.taxa == sorted(labels)


def test_viruses_keep_their_whole_names():
    labels = [f"d__Viruses;g__Begomovirus;s__Tomato yellow {name} virus" for name in ("leaf curl", "spot")]
    assert Reference.build([GENE, GENE], labels, ReferenceSettings()).taxonomy.taxa == labels


@pytest.mark.parametrize("strains", [("SP-BS293", "CF-5"), ("K-12", "red form")])
def test_what_only_looks_like_a_strain_is_merged_if_the_sequences_agree(strains):
    names = [f"Blautia obeum {strain}" for strain in strains]
    assert species_after_repairs(names, n_changes=1) == ["Blautia obeum"] * 2
    assert species_after_repairs(names, n_changes=14) == names


@pytest.mark.parametrize("endings", [("", " K-12"), (" subsp. minor", " DSM 7"), ("(NR_1.1)", "(RS_GCF_2.1")])
def test_what_the_reference_says_is_one_species_is_merged_whatever_the_sequences(endings):
    assert species_after_repairs([f"Blautia obeum{end}" for end in endings], n_changes=14) == ["Blautia obeum"] * 2


def test_an_accession_after_the_species_changes_neither_ranks_nor_labels():
    plain = {}
    for name, label in BASE_TAXONOMY.items():
        if re.search(r"g__[A-Z][a-z]+; s__[a-z]+$", label):
            *above, epithet = (text[3:] for text in split_ranks(label))
            plain[name] = ";".join([*above, f"{above[-1]}_{epithet}"])
    sequences = {name: BASE_REFERENCE[name] for name in plain}
    with_accessions = {name: f"{label}(NR_{name}.1)" for name, label in plain.items()}
    expected = Reference.build(sequences, plain, ReferenceSettings())
    found = Reference.build(sequences, with_accessions, ReferenceSettings())
    assert found.checksum() == expected.checksum()
    assert found.taxonomy.columns.titles == expected.taxonomy.columns.titles
    assert found.taxonomy.columns.titles[-1] == "Species"


def check_rules_of_parser(text):
    """What holds for the parts of any name."""
    name = parse_name(text)
    assert name.prefix + name.bare == text.strip() or text[len(name.prefix)].isspace()
    assert bool(name.species) == (name.kind <= Kind.STRAIN)
    assert bool(name.strain) == (name.kind == Kind.STRAIN)
    if name.species:  # No word is lost, and the species by itself is that species.
        assert re.fullmatch(f"{re.escape(name.species)}[ _,]?{re.escape(name.strain)}", name.bare)
        alone = parse_name(f"s__{name.species}")
        assert (alone.kind, alone.species, alone.genus) == (Kind.REAL, name.species, name.genus)
    if name.bare and not parse_name(name.bare).prefix:
        assert parse_name(name.bare)[2:] == name[2:]  # The prefix says only the rank.
    if name.kind == Kind.REAL and name.epithet and name.bare == name.species:
        for ending in " str. SP-BS293", " CF-5", "(NR_1.1)":
            longer = parse_name(text.strip() + ending)
            assert (longer.kind, longer.species) == (Kind.STRAIN, name.species)


def check_rules_of_merging(labels):
    """Two labels become one only if they spell the same species."""
    taxonomy, _ = Taxonomy.from_labels(labels)
    merged = defaultdict(list)
    for node, label in enumerate(species_labels(taxonomy)):
        if taxonomy.ranks[node] == Rank.SPECIES and taxonomy.kinds[node] != Kind.HOST:
            merged[label].append(taxonomy.names[node])
    for names in merged.values():
        if len(names) > 1:
            spellings = {re.sub(r"Candidatus|Ca\.|[\W_]", "", name.species) for name in names}
            assert len({name.epithet for name in names}) == 1, names
            assert len(spellings - {re.sub(r"[\W_]", "", names[0].epithet)}) <= 1, names
            assert not any(name.is_virus for name in names), names


WORDS = (
    "Blautia Blautia_A [Eubacterium] Candidatus UBA14 obeum coli_B sp. sp000432435 SP-BS293 cf. CF-5 subsp. str. K-12 "
    "f.sp. x virus phage midas_s_7 taxon 12 group symbiont of uncultured (NR_1.1) (ex simoënsis ' - . , 7a"
)
PREFIXES = ["", "s__", "s:", "D_6__", "species_"]


def test_the_rules_hold_for_made_up_names():
    rng = random.Random(0)
    names = {
        rng.choice(PREFIXES) + rng.choice(" _").join(rng.choices(WORDS.split(), k=rng.randint(1, 4)))
        for _ in range(5000)
    }
    for name in sorted(names):
        check_rules_of_parser(name)
    check_rules_of_merging([f"{GENUS}; {name}" for name in sorted(names)])


@pytest.mark.skipif(not DATA, reason="TAXOCLASS_BENCHMARK_DATA does not name the folder of the benchmarks' data")
def test_the_rules_hold_for_every_label_of_the_benchmarks():
    tables = [*Path(DATA).glob("*/taxonomy.tsv*"), *Path(DATA).glob("*/ref-tax.qza")]
    label_sets = [read_taxonomy(table).values() for table in tables]
    label_sets += [read_class_weights(weights) for weights in Path(DATA).glob("*/weights-*.qza")]
    assert len(label_sets) > 10
    for labels in map(set, label_sets):
        for name in {name for label in labels for name in split_ranks(label)}:
            check_rules_of_parser(name)
        check_rules_of_merging(sorted(labels))
