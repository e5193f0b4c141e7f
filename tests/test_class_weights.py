"""Weights that are made from a study's own reads."""

import functools
import gzip

import artifacts
import numpy as np
import pandas as pd
import pytest
import qiime2
from click.testing import CliRunner
from helpers import (
    READS,
    REFERENCE,
    SAMPLES,
    TAXONOMY,
    estimator,
    fasta,
    fitted_to_genes,
    mutate,
    random_reads,
    simulated_genes,
    with_errors,
)
from q2_types.per_sample_sequences import CasavaOneEightSingleLanePerSampleDirFmt

from q2_taxoclass import classify, generate_class_weights, read_class_weights, save_model
from q2_taxoclass.cli import main

GENES, LABELS = simulated_genes()
RNG = np.random.default_rng(0)
SHARED, OTHER = (mutate(GENES[0][300:550], 30, RNG) for _ in range(2))
ONLY_OF_COD = mutate(SHARED, 4, RNG)
NEW = mutate(OTHER, 14, RNG)
COD, POLLOCK = (f"d__D; f__Gadidae; g__Gadus; s__Gadus {name}" for name in ("morhua", "chalcogrammus"))
HERRING = "d__D; f__Clupeidae; g__Clupea; s__Clupea pallasii"


@functools.cache
def fitted():
    sequences = [gene[300:550] for gene in GENES] + [SHARED, SHARED, ONLY_OF_COD, OTHER]
    return estimator("neighbors").fit(sequences, [*LABELS, COD, POLLOCK, COD, HERRING])


def weights_of(counts, **settings):
    return generate_class_weights(pd.DataFrame([counts]), fitted(), **settings)


def test_taxa_that_some_read_cannot_tell_apart_get_equal_weights():
    weights = weights_of({SHARED: 10, ONLY_OF_COD: 50, OTHER: 40}, new_taxa=False)
    assert weights[[COD, POLLOCK, HERRING]].tolist() == pytest.approx([0.3, 0.3, 0.4], abs=1e-3)


def test_naive_bayes_shares_a_tie_and_gives_no_rows_for_new_taxa():
    classifier = estimator("naive-bayes").fit([SHARED, SHARED, OTHER], [COD, POLLOCK, HERRING])
    weights = generate_class_weights(pd.DataFrame([{SHARED: 60, NEW: 40}]), classifier)
    assert weights.to_dict() == pytest.approx({COD: 0.3, POLLOCK: 0.3, HERRING: 0.4}, abs=1e-3)


def test_a_studys_own_weights_leave_its_ties_open():
    weights = weights_of({SHARED: 10, ONLY_OF_COD: 50, OTHER: 40})
    assert classify([SHARED], fitted(), weights)["Reason"][0] == "tie"


def test_the_reads_of_a_new_species_count_for_no_known_one():
    weights = weights_of({NEW: 75, OTHER: 25})
    assert weights[HERRING] == pytest.approx(0.25, abs=1e-3)
    assert weights["d__D; f__Clupeidae; g__Clupea; unclassified"] == pytest.approx(0.75, abs=1e-3)
    alone, weighted = (classify([NEW], fitted(), one, confidence=0) for one in (None, weights))
    assert weighted["Confidence"][0] < alone["Confidence"][0]


def test_without_new_taxa_the_weights_have_exactly_the_labels_of_the_reference():
    weights = weights_of({NEW: 75, OTHER: 25}, new_taxa=False)
    assert weights.index.tolist() == fitted().classes_.tolist()
    assert (weights[HERRING], weights.sum()) == pytest.approx((1, 1), abs=1e-3)


def test_features_are_found_by_their_ids_or_are_sequences_themselves():
    classifier = estimator("naive-bayes").fit(REFERENCE, TAXONOMY)
    weights = generate_class_weights(SAMPLES, classifier, READS)
    np.testing.assert_allclose(generate_class_weights(SAMPLES.rename(columns=READS), classifier), weights)
    with pytest.raises(ValueError, match=r"is not a sequence.*sample_reads"):
        generate_class_weights(SAMPLES, classifier)
    with pytest.raises(ValueError, match="not in sample_reads"):
        generate_class_weights(SAMPLES, classifier, REFERENCE)


def test_weights_are_refused_if_many_reads_get_no_taxon(caplog):
    counts = {OTHER: 90, random_reads(1, 250)[0]: 10}
    with pytest.raises(ValueError, match=r"10\.00% of the reads, get no taxon.*max_unassigned"):
        weights_of(counts)
    assert weights_of(counts, max_unassigned=0.2).idxmax() == HERRING
    assert "get no taxon" in caplog.text


def test_raw_whole_genes_give_weights_through_the_command_and_the_plugin(tmp_path):
    reads = [with_errors(GENES[gene], 0.03, RNG) for gene in [0] * 30 + [12] * 10]
    (tmp_path / "sample.fasta").write_text(fasta(dict(enumerate(reads))))
    save_model(fitted_to_genes(), tmp_path / "model")
    paths = [str(tmp_path / name) for name in ("model", "sample.fasta", "weights.tsv")]
    assert CliRunner().invoke(main, ["generate-class-weights", *paths[:2], "-o", paths[2]]).exit_code == 0
    weights = pd.Series(read_class_weights(paths[2]))
    assert weights[[LABELS[0], LABELS[12]]].tolist() == pytest.approx([0.75, 0.25], abs=1e-3)

    folder = CasavaOneEightSingleLanePerSampleDirFmt()
    with gzip.open(folder.path / "sample_0_L001_R1_001.fastq.gz", "wt") as file:
        file.writelines(f"@{number}\n{read}\n+\n{'I' * len(read)}\n" for number, read in enumerate(reads))
    demultiplexed = qiime2.Artifact.import_data("SampleData[SequencesWithQuality]", folder)
    classifier = qiime2.Artifact.import_data("TaxonomicClassifier", tmp_path / "model", "TaxoclassModelFormat")
    (table,) = artifacts.ours["generate_class_weights"](demultiplexed, classifier)
    assert table.view(pd.DataFrame).iloc[0].to_dict() == pytest.approx(weights.to_dict())


def test_raw_reads_are_refused_if_many_get_no_taxon():
    with pytest.raises(ValueError, match=r"25\.00% of the reads, get no taxon"):
        generate_class_weights({"sample": [GENES[0]] * 3 + random_reads(1, 1400)}, fitted_to_genes())


def test_a_classifiers_own_weights_are_not_used():
    sequences = [SHARED, SHARED, OTHER]
    weighted = estimator("neighbors", class_weight={COD: 100, POLLOCK: 1, HERRING: 1})
    weights = generate_class_weights(pd.DataFrame([{SHARED: 9}]), weighted.fit(sequences, [COD, POLLOCK, HERRING]))
    assert weights[COD] == weights[POLLOCK]
    assert weighted.model.prior is not None


def test_a_species_and_its_subspecies_keep_their_own_weights_in_a_file(tmp_path):
    labels = [f"g__Gadus; s__Gadus {name}{below}" for name in ("a", "b", "c") for below in ("", "; t__x")]
    (tmp_path / "weights").write_text("Taxon\tWeight\n" + "".join(f"{label}\t0.5\n" for label in labels))
    assert read_class_weights(tmp_path / "weights") == dict.fromkeys(labels, 0.5)


def test_a_column_of_scientific_names_says_more_than_those_of_higher_ranks(tmp_path):
    (tmp_path / "weights").write_text("Order,Family,Scientific name,Count\nGadiformes,Gadidae,Gadus morhua,3\n")
    (label,) = read_class_weights(tmp_path / "weights")
    assert label.endswith("Gadus morhua")
