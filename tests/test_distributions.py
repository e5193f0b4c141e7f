"""What differs between distributions of QIIME 2, and what its other plugins need of our results."""

import importlib.util
import sysconfig
from pathlib import Path

import artifacts
import pandas as pd
import pytest
import qiime2
from artifacts import ours, stock, table
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, fasta, fitted, run
from pandas.testing import assert_frame_equal
from q2_types import feature_data
from sklearn.pipeline import Pipeline

from q2_taxoclass import classify, read_sequences, read_taxonomy
from q2_taxoclass.stock_action import as_stock_pipeline


@pytest.fixture(scope="module")
def model():
    return qiime2.Artifact.import_data("TaxonomicClassifier", as_stock_pipeline(fitted("naive-bayes")))


def test_without_the_stock_plugin_qiime_works_and_says_what_is_missing(tmp_path):
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not path.name.startswith("q2_") or path.name.startswith(("q2_types", "q2_taxoclass")):
            (tmp_path / path.name).symlink_to(path)
    code = f"import site; site.addsitedir({str(tmp_path)!r}); from q2cli.__main__ import qiime; qiime()"
    own_cache = {"CONDA_PREFIX": str(tmp_path)}
    words = run("python", "-S", "-c", code, "taxoclass", "--help", env=own_cache, cwd=tmp_path).stdout.split()
    assert "q2-feature-classifier,whichisnotinstalled" in "".join(words)
    assert "cross-validate" in words
    assert "classify" not in words


@pytest.mark.skipif(not hasattr(feature_data, "LinkedSequence"), reason="needs a q2-types of 2026")
def test_linked_sequences_go_wherever_reads_do(model, tmp_path):
    pairs = {name: f"{read[:110]} {read[-110:]}" for name, read in BASE_READS.items()}
    (tmp_path / "pairs").write_text(fasta(pairs))
    reads = qiime2.Artifact.import_data("FeatureData[LinkedSequence]", str(tmp_path / "pairs"))
    for action in "classify", "classify_partitioned":
        assert table(*ours[action](reads, model))["Taxon"].equals(classify(pairs, fitted("naive-bayes"))["Taxon"])
    (weights,) = ours["generate_class_weights"](artifacts.samples(pd.DataFrame(1, ["s"], list(pairs))), model, reads)
    assert (weights.view(pd.DataFrame) > 1e-3).sum().sum() == 60


def test_a_table_whose_ids_are_sequences_serves_as_the_reads(model):
    reads = {read: read for read in BASE_READS.values()}
    expected = table(*ours["classify"](artifacts.sequences(reads), model))
    for action in "classify", "classify_partitioned":
        assert_frame_equal(
            table(*ours[action](artifacts.samples(pd.DataFrame(1, ["s"], list(reads))), model)), expected
        )


@pytest.mark.parametrize("action", ours)
def test_every_action_shows_its_source(action):
    assert "def " in ours[action].source


def test_types_with_properties_open_without_qiime(tmp_path):
    (tmp_path / "reads").write_text(fasta(BASE_READS))
    kind = f"FeatureData[Sequence % Properties('dna', '{'long' * 30}')]"
    path = qiime2.Artifact.import_data(kind, str(tmp_path / "reads")).save(str(tmp_path / "reads"))
    assert dict(read_sequences(path).items()) == BASE_READS


def test_ids_and_labels_that_start_with_a_quote_reach_other_plugins(tmp_path):
    labels = {name: '"' + label.replace(";", '";', 1) for name, label in BASE_TAXONOMY.items()}
    (model,) = ours["fit_classifier_naive_bayes"](artifacts.sequences(BASE_REFERENCE), artifacts.taxonomy(labels))
    ids = ['"open', '"both"', 'in"side', "plain"]
    (calls,) = ours["classify"](
        artifacts.sequences(dict(zip(ids, BASE_READS.values(), strict=False))), model, details=True
    )
    assert table(calls).index.tolist() == ids
    assert set(table(calls)["Taxon"]) <= set(labels.values())
    assert read_taxonomy(calls.save(str(tmp_path / "calls"))) == table(calls)["Taxon"].to_dict()
    if importlib.util.find_spec("q2_taxa"):
        artifacts.PLUGINS.get_plugin(id="taxa").actions["barplot"](
            artifacts.samples(pd.DataFrame(1, ["s"], ids)), calls
        )


@pytest.mark.parametrize("labels", [("A;MAST-1;", "A;MAST-10;", "B;c;"), ("A;MAST-1", "A; MAST-10", "B;c")])
@pytest.mark.parametrize("plugin", [ours, stock], ids=["ours", "stock"])
def test_weights_land_on_the_right_taxa_in_the_stock_plugin(labels, plugin):
    sequences = dict(zip("abc", list(BASE_REFERENCE.values())[::70], strict=True))
    reference = artifacts.sequences(sequences), artifacts.taxonomy(dict(zip("abc", labels, strict=True)))
    samples = artifacts.samples(pd.DataFrame([[70, 20, 10]], ["s"], list("abc")))
    (weights,) = ours["generate_class_weights"](
        samples, *plugin["fit_classifier_naive_bayes"](*reference), reference[0]
    )
    (weighted,) = stock["fit_classifier_naive_bayes"](*reference, class_weight=weights)
    step = weighted.view(Pipeline)[-1]
    assert dict(zip(step.classes_, step.class_prior, strict=True)) == pytest.approx(
        dict(zip(labels, [0.7, 0.2, 0.1], strict=True)), abs=1e-4
    )
