"""Archaea, chloroplasts and mitochondria against references that lack them."""

import numpy as np
import pytest
from helpers import estimator, fitted_to_genes, mutate, random_reads, reverse_complement

from q2_taxoclass import classify
from q2_taxoclass.core.sequences import Sequences, encode
from q2_taxoclass.data.outgroups import Origin, read_outgroups
from q2_taxoclass.pipeline.origins import shipped_origins
from q2_taxoclass.stock_action import as_stock_pipeline

OUTGROUPS = read_outgroups()
GENES = {
    origin: [gene for gene, own in zip(OUTGROUPS.sequences, OUTGROUPS.origins, strict=True) if own == origin]
    for origin in Origin
}
BACTERIA = GENES[Origin.BACTERIUM][::30]
# One read of each origin, which is not quite a copy of a shipped gene
READS = [mutate(GENES[origin][1][450:750], 4, np.random.default_rng(0)) for origin in Origin]


def labels_in(domain, genes):
    return [f"{domain}p__P{i % 5}; g__G{i}" for i in range(len(genes))]


def domains_of(calls):
    return calls["Taxon"].str.split(";").str[0].tolist()


@pytest.mark.parametrize("method", ["neighbors", "consensus"])
def test_against_bacteria_alone_a_read_of_another_origin_says_what_it_is(method):
    classifier = estimator(method).fit(BACTERIA, labels_in("k__Bacteria; ", BACTERIA))
    for reads in READS, list(map(reverse_complement, READS)):
        calls = classify([*reads, *random_reads(1, 300)], classifier)
        assert domains_of(calls) == ["k__Bacteria", "k__Archaea", "k__Chloroplast", "k__Mitochondria", "Unassigned"]
        assert calls["Reason"].tolist()[1:4] == ["archaeon", "chloroplast", "mitochondrion"]

    pipeline = as_stock_pipeline(classifier)
    likeliest = pipeline.classes_[pipeline.predict_proba(READS[1:]).argmax(axis=1)]
    assert likeliest.tolist() == pipeline.predict(READS[1:]).tolist() == calls["Taxon"].tolist()[1:4]


def test_against_plastids_a_bacterium_is_no_eukaryote():
    plastids = GENES[Origin.CHLOROPLAST][::10]
    calls = classify(READS, estimator("consensus").fit(plastids, labels_in("Eukaryota; ", plastids)))
    assert domains_of(calls) == ["Bacteria", "Archaea", "Eukaryota", "Mitochondria"]


def test_a_mitochondrion_that_the_reference_calls_a_bacterium_is_a_mitochondrion():
    genes = [*BACTERIA, GENES[Origin.MITOCHONDRION][1]]
    calls = classify(READS[3:], estimator("consensus").fit(genes, labels_in("d__Bacteria; ", genes)))
    assert calls["Taxon"].item() == "d__Mitochondria"


@pytest.mark.parametrize(
    ("origin", "domain", "label"),
    [
        (Origin.CHLOROPLAST, "d__Bacteria; ", "d__Bacteria; p__Cyanobacteria; o__Chloroplast"),
        (Origin.MITOCHONDRION, "Bacteria; ", "Eukaryota:mito; Embryophyceae:mito"),
        (Origin.ARCHAEON, "", "p__Euryarchaeota; g__Methanobrevibacter"),
    ],
)
def test_a_reference_that_has_the_origin_keeps_its_own_call(origin, domain, label):
    genes = [*BACTERIA, GENES[origin][1]]
    classifier = estimator("consensus", top_hits_only=True).fit(genes, [*labels_in(domain, BACTERIA), label])
    assert classify([READS[origin]], classifier)["Taxon"].item() == label


def test_another_region_is_unassigned_whatever_its_origin():
    amplicons = [gene[450:750] for gene in BACTERIA]
    classifier = estimator("consensus").fit(amplicons, labels_in("d__Bacteria; ", amplicons))
    calls = classify([GENES[origin][1][50:250] for origin in Origin] + READS[1:2], classifier)
    assert calls["Taxon"].tolist() == [*["Unassigned"] * 4, "d__Archaea"]


def test_another_marker_is_left_alone():
    assert set(classify(READS, fitted_to_genes())["Taxon"]) == {"Unassigned"}


@pytest.mark.parametrize("step", [1, 12])
def test_shared_kmers_are_those_that_slicing_finds(step):
    read = READS[Origin.CHLOROPLAST][:40] + "N" + READS[Origin.ARCHAEON][:40]
    kmers = [read[start : start + 12] for start in range(0, len(read) - 11, step)]
    texts = [" ".join(GENES[origin]) for origin in Origin]
    expected = [np.mean(["N" not in kmer and kmer in text for kmer in kmers]) for text in texts]
    assert shipped_origins().shared_kmers(Sequences.pack([encode(read)]), step)[0].tolist() == pytest.approx(expected)
