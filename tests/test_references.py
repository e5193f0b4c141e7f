"""Reference databases as they are published."""

import os
import threading

import pytest
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, case_file, fasta, fitted
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass import NaiveBayesClassifier, classify, read_class_weights, read_reference, read_taxonomy
from q2_taxoclass.core.taxonomy import label_key, split_ranks
from q2_taxoclass.io.lineages import standard_lineages

ECOLI = "d__Bacteria;p__Pseudomonadota;g__Escherichia;s__Escherichia coli"
BOLETE = "k__Fungi;p__Basidiomycota;s__Aspicilia_simoënsis"
HEADERS = {
    "Bacteria;Cyanobacteria/Chloroplast;Family I;": ("1", "Bacteria;Cyanobacteria/Chloroplast;Family I"),
    "S003281126 Escherichia/Shigella coli": ("S003281126", "Escherichia/Shigella;coli"),
    "gi_96;tax=d:Bacteria,p:Bacteroidetes,g:Parafilimonas;": ("gi_96", "d:Bacteria;p:Bacteroidetes;g:Parafilimonas"),
    "AB3.1.17_U;size=2;tax=k:Eukaryota,d:TSAR,s:X_sp.": ("AB3.1.17_U", "k:Eukaryota;d:TSAR;s:X_sp."),
    f"Boletales_sp|UDB004660|SH465869.07FU|reps|{BOLETE}": ("Boletales_sp|UDB004660|SH465869.07FU|reps", BOLETE),
    f"UDB016649|{BOLETE}|SH1281904.10FU": ("UDB016649", BOLETE),
    "AB0.1.15 Bacteria;Incertae Sedis;[Clostridium] sp. A|2": (
        "AB0.1.15",
        "Bacteria;Incertae Sedis;[Clostridium] sp. A|2",
    ),
    f"RS_GCF_5.2~NC_9.3-#4 {ECOLI} [location=40..1581] [ssu_len=1542]": ("RS_GCF_5.2~NC_9.3-#4", ECOLI),
    "AB0.Unc9\t100\tBacteria;Firmicutes;": ("AB0.Unc9", "Bacteria;Firmicutes"),
    "AB3.1.17_U|18S_rRNA|nucleus|strain_a b|Eukaryota|TSAR|X_sp.": ("AB3.1.17_U", "Eukaryota;TSAR;X_sp."),
    "KY2.1.<1.>15###root_1;Eukaryota_2759;Gadus morhua_8049": ("KY2.1.<1.>15", "Eukaryota_2759;Gadus morhua_8049"),
    "MG5.1.<1.>690\troot_1;Eukaryota_2759;Gadus morhua_8049": ("MG5.1.<1.>690", "Eukaryota_2759;Gadus morhua_8049"),
    "AB2;k__Metazoa;g__Pan;s__troglodytes": ("AB2", "k__Metazoa;g__Pan;s__troglodytes"),
    "A1-10|COI-5P|Costa Rica|Animalia,B,C,D,E,None,None,Gus,Gus us,None": ("A1-10", "Animalia;B;C;D;E;;;Gus;Gus us"),
    'S01 Gus us; K1\tLineage=Root;rootrank;A;domain;"B";phylum;Xidae;subclass;Gus;genus': ("S01", "A;B;Gus"),
    "S02 a fungus\tLineage=Root;rootrank;A;domain;B;phylum;unclassified_B;": ("S02", "A;B"),
    "AB0 count=1; species_name=Gus us; genus_name=Gus; family_name=Fidae;": ("AB0", "Fidae;Gus;Gus us"),
    'AB1 {"count":1,"genus_name":"Gus","species_name":"Gus us"}': ("AB1", "Gus;Gus us"),
    "42 k__Bacteria; p__Firmicutes; c__": ("42", "k__Bacteria;p__Firmicutes;c__"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("header", HEADERS)
def test_lineages_in_headers(saved, header):
    sequences, labels = read_reference(saved(f">{header} \r\nACGU\r\nAC\r\n"))
    name, lineage = HEADERS[header]
    assert list(sequences.items()) == [(name, "ACGUAC")]
    assert {name: label_key(label) for name, label in labels.items()} == {name: lineage}


@pytest.mark.parametrize(
    "header",
    [
        "862101",
        "otu1;size=3;",
        "NR_1.1 Bacillus subtilis strain 168",
        "A1 Fungus sp. 18S gene, partial; ITS1",
        "A1 count=1; taxid=9;",
    ],
)
def test_headers_without_lineages_are_refused(saved, header):
    with pytest.raises(ValueError, match=r"no lineages .* taxonomy table"):
        read_reference(saved(f">{header}\nACGT\n"))


def test_a_reference_in_one_file_from_a_pipe_gives_the_calls_of_two_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    content = "".join(f">same {BASE_TAXONOMY[name]}\n{bases}\n" for name, bases in BASE_REFERENCE.items())
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[content]).start()
    classifier = NaiveBayesClassifier().fit(*read_reference(tmp_path / "pipe"))
    assert classify(BASE_READS, classifier).equals(classify(BASE_READS, fitted("naive-bayes")))


def test_a_header_that_lacks_its_lineage_is_named(saved):
    content = fasta({f"{name} {BASE_TAXONOMY[name]}": bases for name, bases in BASE_REFERENCE.items()})
    with pytest.raises(ValueError, match=r"1 of 185 reference sequences have no taxonomy \(first: 'odd'\)"):
        NaiveBayesClassifier().fit(*read_reference(saved(content + ">odd\nACGT\n")))


@pytest.mark.parametrize("pattern", ["{}:emu_db:7 ['NR_1 Some strain']", "{}~contig"])
def test_a_table_may_be_keyed_by_the_start_of_the_ids(saved, pattern):
    reference = saved(fasta({pattern.format(name): bases for name, bases in BASE_REFERENCE.items()}))
    sequences, labels = read_reference(reference, case_file("base", "taxonomy.tsv"))
    assert {bases: labels[name] for name, bases in sequences.items()} == {
        bases: BASE_TAXONOMY[name] for name, bases in BASE_REFERENCE.items()
    }


@pytest.mark.parametrize(
    "content",
    [
        "1\tA|b|c\n2\tA|d|e\n",
        "1\tA,b,c\n2\tA,d,e\n",
        "1|A|b|c\n2|A|d|e\n",
        "1\tA(100);b(97.5);c(80);\n2\tA(100);d(99);e;\n",
        "tax_id\tspecies\tgenus\tclade\tsuperkingdom\tsubspecies\tspecies group\n1\tc\tb\tx\tA\t\ty\n2\te\td\t\tA",
        "Kingdom,Genus,Species name,boot.Genus,ID\nA,b,c,100,1\nA,d,e,97,2\n",
        "id\tRank2\tRank1\tRank10\tSize\tHost\n1\tb\tA\tc\t5\tcow\n2\td\tA\te\t7\tpig\n",
        '"Kingdom" "Phylum" "Class"\n"1" "A" "b" "c"\n"2" "A" "d" "e"\n',
    ],
    ids=range(8),
)
def test_lineages_in_tables(saved, content):
    assert {name: label_key(one) for name, one in read_taxonomy(saved(content)).items()} == {"1": "A;b;c", "2": "A;d;e"}


@pytest.mark.parametrize(
    ("label", "others", "lineage"),
    [
        ("p__b;c__c", "k__A;p__b;c__", "k__;p__b;c__c"),
        ("d:A,c:c", "d:A,p:b,c:", "d:A;p:;c:c"),
        (";b;c", "A;b;", "unidentified;b;c"),
        ("A;clade(2)", "A;b;", "A;clade(2)"),
        ("k__A.p__b", "k__A.p__", "k__A;p__b"),
    ],
)
def test_a_rank_keeps_its_place(label, others, lineage):
    assert standard_lineages([label, f"{others}x", f"{others}y"])[label] == lineage


@given(st.lists(st.lists(st.text("ab c.", min_size=1).filter(str.strip), min_size=2, max_size=4), min_size=1))
def test_any_separator_gives_the_same_ranks(lineages):
    for separator in ";", "; ", "|", ",":
        labels = [separator.join(names) for names in lineages]
        standard = standard_lineages(set(labels))
        assert [split_ranks(standard[label]) for label in labels] == [split_ranks(";".join(one)) for one in lineages]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\tc;b;A\n2\te;d;A\n", "2 different names at the first rank and only 1"),
        ("1\tA > b > c > d > e\n2\tA > b > c > d > f\n", "only one rank"),
        ("id\tKingdom\tAbteilung\tGenus\n1\tA\tb\tc\n", "'Abteilung' .* is a rank"),
        ("id\tKingdom\tGenus\tArt\n1\tA\tb\tc\n", "'Art' .* is a rank"),
        ("id\tKingdom\tGenus\tGenus name\n1\tA\tb\tc\n", "more than one column for a rank"),
    ],
    ids=range(5),
)
def test_a_table_that_forms_no_sensible_tree_is_refused(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_taxonomy(saved(content))


def test_plain_species_names_are_one_rank(saved):
    assert read_taxonomy(saved("1\tEscherichia coli\n2\tEscherichia albertii\n"))["1"] == "Escherichia coli"


def test_weights_are_read_as_their_reference_is(saved):
    assert read_class_weights(saved("d:A,p:b\t3\nd:A,p:c\t1\n")) == {"d:A;p:b": 3, "d:A;p:c": 1}


def test_a_species_set_may_have_longer_names_among_its_binomials(saved):
    longer = [
        "Candidatus Pelagibacter ubique",
        "Salmonella enterica subsp. enterica",
        "Clostridium sensu stricto 1 butyricum",
    ]
    _, labels = read_reference(
        saved("".join(f">{i} {name}\nACGT\n" for i, name in enumerate(["Gus  us"] * 3 + longer)))
    )
    assert list(labels.values())[2:] == [
        "Gus;us",
        "Candidatus Pelagibacter;ubique",
        "Salmonella;enterica subsp. enterica",
        "Clostridium sensu stricto 1;butyricum",
    ]


@pytest.mark.parametrize("last", ["t__type", "type"])
def test_a_last_rank_may_be_one_word_for_all(saved, last):
    assert (
        len(read_taxonomy(saved("".join(f"{name}\t{label}; {last}\n" for name, label in BASE_TAXONOMY.items())))) == 184
    )


@pytest.mark.parametrize(
    ("write", "repair"),
    [
        (lambda header, bases: f">{header}\n{bases}\n" * 2, "Left out 184 exact repeats"),
        (lambda header, bases: f">{header}\n{bases};\n", "Removed a ';' from the end of 184"),
        (lambda header, bases: f">{header}\n{bases[:99]}I{bases[100:]}\n", "Read inosine (I) as N in 184"),
    ],
)
def test_harmless_faults_of_a_reference_are_repaired(saved, write, repair, caplog):
    content = "".join(write(f"{name} {BASE_TAXONOMY[name]}", bases) for name, bases in BASE_REFERENCE.items())
    classifier = NaiveBayesClassifier().fit(*read_reference(saved(content)))
    assert repair in caplog.text
    assert classify(BASE_READS, classifier)["Taxon"].equals(classify(BASE_READS, fitted("naive-bayes"))["Taxon"])
