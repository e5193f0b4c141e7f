"""Profiles, checklists and calls, as programs write them and as people save them."""

import os

import biom
import numpy as np
import pytest

from q2_taxoclass import read_checklist, read_class_weights, read_classification, read_samples, read_taxonomy
from q2_taxoclass.core.organisms import match_organisms
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.tables import read_sheet


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table").write_bytes(text.encode())
        return tmp_path / "table"

    return save


def tabs(*rows):
    return "".join(row.replace("  ", "\t") + "\n" for row in rows)


BLAUTIA, DOREA = "d__Bacteria; g__Blautia", "d__Bacteria; g__Dorea"
TAXONOMY = Taxonomy(
    [f"{BLAUTIA}; s__Blautia luti", f"{BLAUTIA}; s__Blautia obeum", f"{DOREA}; s__Dorea formicigenerans"], "; "
)
METAPHLAN = (
    "k__Bacteria|g__Blautia",
    "k__Bacteria|g__Blautia|s__Blautia_luti",
    "k__Bacteria|g__Blautia|s__Blautia_obeum",
)

# In each, Blautia luti has a mean share of 75% and Blautia obeum of 25%.
PROFILES = {
    "names": "Blautia luti 30\nBlautia obeum 10\n",
    "names with semicolons": "Gut species\nBlautia luti;0,75\nBlautia obeum;0,25\n",
    "names with other numbers": tabs(
        "species  prevalence  mean_abundance", "Blautia luti  1  3", "Blautia obeum  1  1"
    ),
    "R": '"","a","b"\n"Blautia luti",5,100\n"Blautia obeum",5,0\n',
    "a row for each sample": "Sample,Species,Count\na,Blautia luti,5\na,Blautia obeum,5\nb,Blautia luti,100\n",
    "MetaPhlAn": tabs(
        "#mpa_vJan21",
        "#metaphlan a.fq,b.fq",
        "#SampleID  Metaphlan_Analysis",
        "#clade_name  NCBI_tax_id  relative_abundance  additional_species",
        "UNCLASSIFIED  -1  60.0  ",
        "k__Bacteria  2  40.0  ",
        f"{METAPHLAN[0]}  2|1  40.00001  ",
        f"{METAPHLAN[1]}  2|1|3  30.0  k__Bacteria|g__Dorea",
        f"{METAPHLAN[2]}  2|1|4  10.0  ",
        f"{METAPHLAN[2]}|t__SGB1  2|1|4|  10.0  ",
    ),
    "MetaPhlAn 2": tabs("#SampleID  Analysis", f"{METAPHLAN[0]}  100", f"{METAPHLAN[1]}  75", f"{METAPHLAN[2]}  25"),
    "merged MetaPhlAn": tabs(
        "clade_name  NCBI_tax_id  D0  D7  blank",
        f"{METAPHLAN[0]}  2|1  100  20  0",
        f"{METAPHLAN[1]}  2|1|3  50  20  0",
        f"{METAPHLAN[2]}  2|1|4  50  0  0",
    ),
    "Bracken": tabs(
        "name  taxonomy_id  taxonomy_lvl  kraken_assigned_reads  added_reads  new_est_reads  fraction_total_reads",
        "Blautia luti  3  S  1  29  30  0.75",
        "Blautia obeum  4  S  9  1  10  0.25",
    ),
    "combined Bracken": tabs(
        "name  taxonomy_id  taxonomy_lvl  a_num  a_frac  b_num  b_frac",
        "Blautia luti  3  S  5  0.5  100  1",
        "Blautia obeum  4  S  5  0.5  0  0",
    ),
    "Kraken": tabs(
        "20.00  10  10  U  0  unclassified",
        "80.00  40  0  R  1  root",
        "80.00  40  0  R1  2  Bacteria",
        "80.00  40  0  G  5  Blautia",
        "60.00  30  20  S  3  Blautia luti",
        "20.00  10  10  S1  6  Blautia luti DSM 14534",
        "20.00  10  0  G1  7  unclassified Blautia",
        "20.00  10  10  S  4  Blautia obeum",
    ),
    "combined Kraken": tabs(
        "#Number of Samples: 2",
        "#perc  tot_all  tot_lvl  1_all  1_lvl  2_all  2_lvl  lvl_type  taxid  name",
        "100  110  0  10  0  100  0  G  5  Blautia",
        "95  105  105  5  5  100  100  S  3  Blautia luti",
        "5  5  5  5  5  0  0  S  4  Blautia obeum",
    ),
    "sylph": tabs(
        "Sample_file  Genome_file  Taxonomic_abundance  Sequence_abundance  Adjusted_ANI  Contig_name",
        "a.fq  1.fna  50  1  97  NZ_1.1 Blautia luti strain X contig_1, whole genome shotgun sequence",
        "a.fq  2.fna  50  99  97  CA2.1 MAG: Blautia obeum isolate Y",
        "b.fq  1.fna  100  100  97  NZ_1.1 Blautia luti strain X contig_1, whole genome shotgun sequence",
    ),
    "Emu": tabs(
        "tax_id  abundance  species  genus  clade  superkingdom  subspecies  estimated counts",
        "3  0.75  Blautia luti  Blautia  Terrabacteria group  Bacteria    30",
        "4  0.25  Blautia obeum  Blautia  Terrabacteria group  Bacteria    10",
        "unassigned  0.0            7",
    ),
    "combined Emu": tabs("species  genus  a  b", "Blautia luti  Blautia  0.5  1", "Blautia obeum  Blautia  0.5  "),
    "ours": tabs("Taxon  a  b", f"{TAXONOMY.taxa[0]}  5  100", f"{TAXONOMY.taxa[1]}  5  0", "Unassigned  90  3"),
    "ours by rank": tabs(
        "Domain  Genus  Species  Candidates  a  b",
        "Bacteria  Blautia  Blautia luti    5  100",
        "Bacteria  Blautia  Blautia obeum    5  0",
        "Unassigned  NA  NA    90  3",
    ),
    "ours by ranks without names": tabs("Rank1  Rank2  a", "Blautia  Blautia luti  3", "Blautia  Blautia obeum  1"),
    "features with their taxonomy": tabs(
        "#OTU ID  a  taxonomy", f"1  2  {TAXONOMY.taxa[0]}", f"2  1  {TAXONOMY.taxa[0]}", f"3  1  {TAXONOMY.taxa[1]}"
    ),
    "BIOM": biom.Table(
        np.array([[5, 100], [5, 0]]),
        ["3", "4"],
        ["a", "b"],
        [{"taxonomy": ["g__Blautia", "s__luti"]}, {"taxonomy": ["g__Blautia", "s__obeum"]}],
    ).to_json("a test"),
}


def shares_by_node(weights):
    shares = {}
    for label, match in match_organisms(weights, TAXONOMY).items():
        (name,) = (TAXONOMY.labels[node].rpartition("__")[2] for node in match.nodes or match.clades)
        shares[name] = shares.get(name, 0) + weights[label] / sum(weights.values())
    return shares


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_counts_each_read_once_and_each_sample_alike(saved, profile):
    shares = shares_by_node(read_class_weights(saved(PROFILES[profile])))
    assert shares == pytest.approx({"Blautia luti": 0.75, "Blautia obeum": 0.25})


@pytest.mark.parametrize(
    "text",
    [
        tabs("Taxon  a", f"{BLAUTIA}  30", f"{TAXONOMY.taxa[0]}  10"),
        tabs("#OTU ID  a", f"{BLAUTIA};__  30", f"{TAXONOMY.taxa[0]}  10", "Unassigned;__;__  5"),
        tabs(f"{METAPHLAN[0]}  40", f"{METAPHLAN[1]}  10"),
        tabs("100  40  30  G  5  Blautia", "25  10  10  S  3  Blautia luti"),
    ],
    ids=["ours", "collapsed", "bars", "Kraken"],
)
def test_the_reads_that_stopped_at_a_genus_stay_with_it(saved, text):
    assert shares_by_node(read_class_weights(saved(text))) == {"Blautia": 0.75, "Blautia luti": 0.25}


def test_a_species_without_a_genus_is_not_put_in_the_genus_above_it_in_a_kraken_report(saved):
    report = tabs(
        "100  9  0  F  1  Lachnospiraceae", "50  5  5  G  2  Blautia", "40  4  4  S  3  [Clostridium] scindens"
    )
    assert read_class_weights(saved(report)) == {
        "f__Lachnospiraceae; g__Blautia": 5,
        "f__Lachnospiraceae; s__[Clostridium] scindens": 4,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tabs("#clade_name  NCBI_tax_id  relative_abundance", "UNKNOWN  -1  100.0"), "all its reads are unclassified"),
        (tabs("name  rank  a", "Blautia  genus  5", "Blautia luti  species  4"), "Line 3 .* counted twice"),
        (tabs("Taxon  Site  a", "Blautia  gut  5"), "'gut' in the column 'Site'"),
        (tabs("Taxon  Note", "Blautia  common"), "no column of numbers"),
        (tabs("100  9  9  G  2  Blautia", "Dorea  5"), "Line 2 .* not a row of a Kraken report"),
        (tabs("Blautia  1.500", "Dorea  20"), "'1.500', which may be over a thousand"),
        (tabs("Blautia  #DIV/0!", "Dorea  20"), "Line 1 .* '#DIV/0!'"),
    ],
    ids=range(7),
)
def test_an_unclear_profile_is_refused_with_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_class_weights(saved(text))


GBIF = "taxonKey  scientificName  acceptedScientificName  taxonRank  family  genus  species"


@pytest.mark.parametrize(
    "text",
    [
        "Species name\nGadus ogac\nClupea pallasii\n",
        'Fish, 2024\nScientific name\nGadus ogac\n\xa0\n"Clupea pallasii"\n',
        "Scientific name;Family\nGadus ogac;Gadidae\nClupea pallasii;Clupeidae\n",
        "Family;Species;Note\nGadidae;Gadus ogac;rare, inshore\nClupeidae;Clupea pallasii;spring, autumn\n",
        "Species,Scientific name\nGreenland cod,Gadus ogac\nPacific herring,Clupea pallasii\n",
        "Genus,Species\nGadus,G. ogac\nClupea,pallasii\n",
        tabs(
            GBIF,
            "1  Gadus callarias L.  Gadus ogac Richardson, 1836  SPECIES  Gadidae  Gadus  Gadus ogac",
            "2  BOLD:AAA1  BOLD:AAA1  UNRANKED  Clupeidae  Clupea  Clupea pallasii",
        ),
        "Gadidae\tGadus ogac\nClupeidae\tClupea pallasii\n",
        "Plot,Species\n#N/A,Gadus ogac\n#,Salmo salar\n2,Clupea pallasii\n",
    ],
    ids=range(9),
)
def test_a_checklist_lists_its_species_and_not_their_genera_or_families(saved, text):
    assert read_checklist(saved(text)) == ["Gadus ogac", "Clupea pallasii"]


def test_the_header_shows_the_separator_whatever_the_names_hold(saved):
    with saved("Sample;File\ngut A, day 1;a b.fastq\n#1;c.fastq\n").open("rb") as file:
        sheet = read_sheet(file, "sheet", lambda header: "file" in header, rows_may_be_samples=True)
        assert [row.cells for row in sheet.rows] == [["gut A, day 1", "a b.fastq"], ["#1", "c.fastq"]]


SINTAX = tabs(
    "a  d:Bacteria(1.00),g:Blautia(0.90),s:Blautia_luti(0.27)  +  d:Bacteria,g:Blautia",
    "b  d:Bacteria(0.50),g:Dorea(0.30)  -  ",
    "c      ",
)


def test_a_title_above_a_table_without_a_header_is_no_id(saved):
    assert read_taxonomy(saved(f"Calls of run 7\n\n{SINTAX}")) == read_taxonomy(saved(SINTAX))
    assert read_taxonomy(saved("Calls of run 7\t\nu\t\na\tA;B\n")) == {"u": "", "a": "A;B"}
    assert read_taxonomy(saved("u size=2\t\na size=3\tA;B\n")) == {"u": "", "a": "A;B"}


def test_sintax_is_read_by_its_calls_and_not_by_its_guesses(saved):
    assert read_taxonomy(saved(SINTAX)) == {"a": "d:Bacteria;g:Blautia", "b": "", "c": ""}
    assert read_classification(saved(SINTAX))["Confidence"]["a"] == 0.9
    with pytest.raises(ValueError, match="--sintax_cutoff"):
        read_taxonomy(saved(SINTAX.partition("\n")[2]))


def test_calls_from_a_pipe_keep_their_columns_and_ids_may_start_with_a_quote():
    ids = ['"a', '"b"', '"c"d', "e"]
    reading, writing = os.pipe()
    os.write(
        writing, tabs("Feature ID  Taxon  Confidence  Reason", *(f"{one}  A; b  0.9  tie" for one in ids)).encode()
    )
    os.close(writing)
    calls = read_classification(f"/dev/fd/{reading}")
    os.close(reading)
    assert calls.index.tolist() == ids
    assert calls.to_numpy().tolist() == [["A; b", 0.9, "tie"]] * len(ids)


def test_a_text_table_is_read_into_the_same_matrix_as_a_dense_one(saved):
    counts = np.random.default_rng(0).poisson(0.3, (70, 9))
    header = "\t".join(["id", *(f"s{number}" for number in range(9))])
    rows = ("\t".join([f"f{number}", *map(str, row)]) for number, row in enumerate(counts))
    assert (read_samples(saved("\n".join([header, *rows]))).matrix_data.toarray() == counts).all()
