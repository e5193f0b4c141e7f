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
from helpers import READS, REFERENCE, TAXONOMY, WEIGHTS, random_reads, reverse_complement, run
from pandas.testing import assert_frame_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from q2_taxoclass import NaiveBayesClassifier, classify, load_model, read_sequences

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
    mine = table(*ours["classify"](reads, trained)).drop(columns="Strand")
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
    turned = classify([reverse_complement(read) for read in READS.values()], converted, class_weight=uniform)
    assert (
        turned["Taxon"].tolist() == classify(READS, NaiveBayesClassifier().fit(REFERENCE, TAXONOMY))["Taxon"].tolist()
    )
    assert set(turned["Strand"]) == {"reverse-complement"}
    junk = ["", "ACGT", "A" * 200, "AT" * 100, "GGC" * 70, *random_reads(50, 250)]
    assert set(classify(junk, converted)["Taxon"]) == {"Unassigned"}


@pytest.mark.parametrize("path", sorted(STORED.glob("stock/*.qza")), ids=lambda path: path.stem)
def test_models_that_each_stack_wrote(path):
    calls = classify(read_sequences(STORED / "reads.fasta"), load_model(path))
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
