"""Classifiers that q2-feature-classifier trained."""

import json
import os
import tarfile
from pathlib import Path

import artifacts
import joblib
import numpy as np
import pandas as pd
import pytest
import qiime2
from artifacts import ours, stock, table
from helpers import READS, REFERENCE, TAXONOMY, WEIGHTS, case_file, mutate, pack, random_reads, reverse_complement, run
from pandas.testing import assert_frame_equal
from scipy.stats import binom
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from q2_taxoclass import NaiveBayesClassifier, classify, load_model, read_sequences
from q2_taxoclass.core.sequences import offsets_of
from q2_taxoclass.locate.kernels.pooled_screen import best_ratios, presence_table
from q2_taxoclass.locate.pooled_screen import PooledScreen

STORED = Path(__file__).parent / "stored_models"
FEATURES = {"analyzer": "char_wb", "ngram_range": (7, 7), "n_features": 8192, "alternate_sign": False}


@pytest.fixture(scope="module")
def trained():
    reference = artifacts.sequences(REFERENCE), artifacts.taxonomy(TAXONOMY)
    return stock["fit_classifier_naive_bayes"](*reference, class_weight=artifacts.weights(WEIGHTS))[0]


def as_tar(folder, content):
    joblib.dump(content, folder / "sklearn_pipeline.pkl")
    with tarfile.open(folder / "sklearn_pipeline.tar", "w") as archive:
        archive.add(folder / "sklearn_pipeline.pkl", "sklearn_pipeline.pkl")
    return folder / "sklearn_pipeline.tar"


def test_we_give_the_stock_actions_calls(trained):
    reads = artifacts.sequences(READS)
    mine = table(*ours["classify"](reads, trained))[["Taxon", "Confidence"]]
    assert_frame_equal(mine, table(*stock["classify_sklearn"](reads, trained)), atol=1e-4)


def test_converting_renews_a_model_of_another_scikit_learn(trained, tmp_path):
    reads = artifacts.sequences(READS)
    expected = table(*stock["classify_sklearn"](reads, trained))
    for name, classifier in ("stock", trained), ("ours", ours["convert_classifier"](trained)[0]):
        classifier.export_data(tmp_path / name)
        (tmp_path / name / "sklearn_version.json").write_text(json.dumps({"sklearn-version": "0.24.1"}))
        old = qiime2.Artifact.import_data("TaxonomicClassifier", str(tmp_path / name))
        with pytest.raises(ValueError, match="scikit-learn version"):
            stock["classify_sklearn"](reads, old)
        renewed = ours["convert_classifier"](old)
        assert_frame_equal(table(*stock["classify_sklearn"](reads, *renewed)), expected, atol=1e-4)


def test_a_converted_model_is_small_and_keeps_strands_junk_and_swapping(trained, tmp_path):
    run("taxoclass", "convert", trained.save(str(tmp_path / "stock")), "-o", tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 0.05 * 2 * 8 * 8192 * len(WEIGHTS)
    converted = load_model(tmp_path / "model")
    uniform = dict.fromkeys(WEIGHTS, 1)
    opposite = classify([reverse_complement(read) for read in READS.values()], converted, class_weight=uniform)
    assert (
        opposite["Taxon"].tolist() == classify(READS, NaiveBayesClassifier().fit(REFERENCE, TAXONOMY))["Taxon"].tolist()
    )
    assert set(opposite["Strand"]) == {"reverse-complement"}
    junk = ["", "ACGT", "A" * 200, "AT" * 100, "GGC" * 70, *random_reads(50, 250)]
    assert set(classify(junk, converted)["Taxon"]) == {"Unassigned"}


@pytest.mark.parametrize("path", sorted(STORED.glob("stock/*.qza")), ids=lambda path: path.stem)
def test_models_that_each_stack_wrote(path):
    calls = classify(read_sequences(STORED / "reads.fasta"), load_model(path))
    assert load_model(path).model.summary["origin"].endswith(path.stem.replace("learn-", "learn "))
    expected = pd.read_csv(path.with_suffix(".tsv"), sep="\t", index_col=0)
    assert_frame_equal(calls.loc[expected.index, expected.columns], expected, atol=1e-4)


def test_spellings_of_one_label_in_an_object_array_are_merged(tmp_path):
    labels = pd.Series([TAXONOMY[name].replace("; ", "; " if i % 3 else ";") for i, name in enumerate(REFERENCE)])
    pipeline = make_pipeline(HashingVectorizer(**FEATURES), MultinomialNB(alpha=0.001, fit_prior=False))
    pipeline.fit(REFERENCE.values(), labels)
    pipeline[-1].classes_ = pipeline[-1].classes_.astype(object)
    merged, clean = load_model(as_tar(tmp_path, pipeline)), NaiveBayesClassifier().fit(REFERENCE, TAXONOMY)
    assert_frame_equal(classify(READS, merged), classify(READS, clean), atol=1e-4)


@pytest.mark.parametrize(
    ("features", "model", "message"),
    [
        ({}, RandomForestClassifier(1), "holds a pickled sklearn.ensemble.*RandomForestClassifier"),
        ({"ngram_range": (6, 7)}, MultinomialNB(), r"ngram_range=\(6, 7\)"),
        ({"n_features": 1024}, MultinomialNB(), "1,024 features"),
    ],
)
def test_other_pipelines_are_refused_by_name(tmp_path, features, model, message):
    pipeline = make_pipeline(HashingVectorizer(**FEATURES | features), model).fit(list(READS.values())[:2], ["A", "B"])
    with pytest.raises(ValueError, match=message):
        load_model(as_tar(tmp_path, pipeline))


def test_a_pickle_with_a_side_effect_causes_none(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "evidence"),)

    for content in MakesAFolder(), make_pipeline(MultinomialNB(class_prior=np.array([MakesAFolder()]))):
        with pytest.raises(ValueError, match=r"holds a pickled \w+\.mkdir"):
            load_model(as_tar(tmp_path, content))
    assert not (tmp_path / "evidence").exists()
    joblib.load(tmp_path / "sklearn_pipeline.pkl")
    assert (tmp_path / "evidence").exists()  # An ordinary reader does run it.


def test_a_truncated_stock_model_is_refused(trained, tmp_path):
    trained.export_data(tmp_path / "model")
    os.truncate(tmp_path / "model/sklearn_pipeline.tar", 3_000_000)
    with pytest.raises(ValueError, match="truncated"):
        load_model(tmp_path / "model/sklearn_pipeline.tar")


@pytest.mark.parametrize(
    "path", [STORED / "format-1/naive-bayes-converted.taxoclass", *sorted(STORED.glob("stock/*.qza"))]
)
def test_stored_stock_models_refuse_junk(path):
    other_region = dict(read_sequences(case_file("wrong-region", "reads.fasta")).items()).values()
    junk = [*other_region, *random_reads(100, 250), *random_reads(50, 200, letters="AATTGC")]
    assert (classify(junk, load_model(path))["Strand"] == "unknown").mean() >= 0.99


def test_a_stock_model_of_a_variable_marker_keeps_relatives_and_refuses_junk():
    rng, genera = np.random.default_rng(0), random_reads(600, 200, seed=1)  # No two genera are alike, as with ITS.
    model = NaiveBayesClassifier().fit([*genera, *random_reads(1, 1500, seed=2)], [f"A;{i}" for i in range(601)]).model
    screen = PooledScreen.fit(7, *(model.arrays[name] for name in ("starts", "buckets", "counts")))
    turn, evidence = screen.inspect(pack([reverse_complement(mutate(read, 20, rng)) for read in genera]))
    assert (turn & (evidence > 0)).all()
    assert (screen.inspect(pack(genera), "reverse-complement")[1] > 0).mean() < 0.01
    of_the_overlong = random_reads(1, 1500, seed=2)[0][:200]
    assert (screen.inspect(pack([of_the_overlong, *random_reads(50, 200, seed=3)]))[1] < 0).all()


def test_the_best_ratio_is_that_of_plain_sets():
    rng = np.random.default_rng(0)
    taxa = [np.sort(rng.choice(8192, rng.integers(1, 900), replace=False)).astype(np.uint16) for _ in range(600)]
    reads = [
        np.append(rng.choice(taxa[i], n), rng.integers(8192, size=50)).astype(np.uint16)
        for i, n in [(0, 0), (7, 40), (599, 2000)]
    ]
    starts, firsts = (offsets_of([len(row) for row in rows]) for rows in (taxa, reads))
    table = presence_table(
        starts, np.concatenate(taxa), np.ones(starts[-1]), np.ones(600), np.full((8192, 1), 1 / 8192)
    )
    best = best_ratios(np.concatenate(reads), firsts, *table, np.zeros(3, int), np.full(3, np.inf))
    for read, found in zip(reads, best, strict=True):
        n, chance = len(set(read)), np.array([len(taxon) / 8192 for taxon in taxa])
        hits = np.array([np.isin(taxon, read).sum() for taxon in taxa])
        ratios = binom.logpmf(hits, n, hits / n) - binom.logpmf(hits, n, chance)
        assert found == pytest.approx(ratios[hits > n * chance].max())
