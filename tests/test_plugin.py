import zipfile

import artifacts
import numpy as np
import pandas as pd
import pytest
import qiime2
from artifacts import ours, stock, table
from helpers import (
    BASE_READS,
    BASE_REFERENCE,
    BASE_TAXONOMY,
    NETWORKS,
    READS,
    REFERENCE,
    TAXONOMY,
    WEIGHTS,
    fitted,
    mutate,
    quick_settings,
    random_reads,
    reverse_complement,
    run,
)
from pandas.testing import assert_frame_equal
from qiime2.sdk.usage import ExecutionUsage

from q2_taxoclass import classify, load_model, read_class_weights, read_sequences, read_taxonomy, save_model
from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.plugin.actions import action_id

EXAMPLES = [(name, example) for name, action in ours.items() for example in action.examples]


@pytest.fixture(scope="module")
def reference():
    return artifacts.sequences(REFERENCE), artifacts.taxonomy(TAXONOMY)


@pytest.mark.parametrize(("action", "example"), EXAMPLES)
def test_usage_examples_run(action, example):
    use = ExecutionUsage()
    ours[action].examples[example](use)
    assert use.render()


def test_every_public_action_has_an_example():
    assert {name for name, _ in EXAMPLES} == {name for name in ours if not name.startswith("_")}


@pytest.mark.parametrize("weighted", [False, True])
def test_naive_bayes_gives_the_stock_plugins_calls(reference, weighted):
    weights, reads = artifacts.weights(WEIGHTS) if weighted else None, artifacts.sequences(READS)
    theirs = stock["classify_sklearn"](reads, *stock["fit_classifier_naive_bayes"](*reference, class_weight=weights))
    mine = ours["classify"](reads, *ours["fit_classifier_naive_bayes"](*reference, class_weight=weights))
    assert_frame_equal(table(*mine)[["Taxon", "Confidence"]], table(*theirs), atol=1e-4)


def test_the_stock_action_gives_our_calls_for_ragged_ranks_mixed_strands_and_junk(method):
    rng = np.random.default_rng(0)
    ragged = {
        name: "; ".join(label.split("; ")[: rng.choice([1, 5, 6, 7, 7, 7])]) for name, label in BASE_TAXONOMY.items()
    }
    real = [*BASE_READS.values(), *READS.values(), *(mutate(read, 9, rng) for read in BASE_READS.values())]
    reads = random_reads(100, 250) + [reverse_complement(read) if rng.random() < 0.5 else read for read in real]
    reads = artifacts.sequences({f"read{i}": read for i, read in enumerate(reads)})
    kind = CLASSIFIERS[method]
    fit = ours[action_id(kind)]
    (classifier,) = fit(artifacts.sequences(BASE_REFERENCE), artifacts.taxonomy(ragged), **quick_settings(method))

    mine = table(*ours["classify"](reads, classifier))[["Taxon", "Confidence"]]
    assert mine["Taxon"].str.count(";").nunique() > 2
    n_jobs = 1 if method in NETWORKS else 2  # Each worker would take long to import TensorFlow.
    assert_frame_equal(table(*stock["classify_sklearn"](reads, classifier, n_jobs=n_jobs)), mine, atol=1e-5)
    whole = (
        table(*action(reads, classifier, confidence="disable"))
        for action in (ours["classify"], stock["classify_sklearn"])
    )
    assert_frame_equal(next(whole)[["Taxon", "Confidence"]], next(whole))


def test_artifacts_open_without_qiime(reference, tmp_path):
    paths = [one.save(str(tmp_path / str(i))) for i, one in enumerate([*reference, artifacts.weights(WEIGHTS)])]
    assert dict(read_sequences(paths[0]).items()) == REFERENCE
    assert read_taxonomy(paths[1]) == TAXONOMY
    assert read_class_weights(paths[2]) == WEIGHTS
    with pytest.raises(ValueError, match=r"is a FeatureData\[Taxonomy\], where a TaxonomicClassifier is needed"):
        load_model(paths[1])


def test_a_profile_is_imported_as_class_weights(tmp_path):
    (tmp_path / "profile").write_text("clade_name\ta\ng__Blautia\t40\ng__Blautia|s__Blautia_luti\t10\n")
    weights = qiime2.Artifact.import_data(
        "FeatureTable[RelativeFrequency]", tmp_path / "profile", "TaxoclassWeightsFormat"
    )
    assert weights.view(pd.DataFrame).to_dict("list") == {"g__Blautia": [0.75], "g__Blautia;s__Blautia_luti": [0.25]}


def test_the_model_file_goes_through_the_qiime_command_and_back(tmp_path):
    save_model(fitted("naive-bayes"), tmp_path / "m")
    artifacts.sequences(BASE_READS).save(str(tmp_path / "reads.qza"))
    for command in (
        "tools import --type TaxonomicClassifier --input-format TaxoclassModelFormat --input-path m --output-path c",
        "tools export --output-format TaxoclassModelFormat --input-path c.qza --output-path exported",
        "taxoclass classify --i-reads reads.qza --i-classifier c.qza --p-n-jobs auto --p-details --o-classification t",
    ):
        run("qiime", *command.split(), cwd=tmp_path)
    assert (tmp_path / "exported").read_bytes() == (tmp_path / "m").read_bytes()
    result = qiime2.Artifact.load(tmp_path / "t.qza")
    result.validate("max")
    assert table(result)["Taxon"].equals(classify(BASE_READS, load_model(tmp_path / "c.qza"))["Taxon"])


def test_loading_the_plugin_imports_no_heavy_library():
    code = "import sys, q2_feature_classifier; before = set(sys.modules); import q2_taxoclass.plugin_setup; "
    code += "print(*sys.modules.keys() - before)"
    heavy = {"numba", "tensorflow", "keras", "gensim", "matplotlib", "statsmodels"}
    assert heavy.isdisjoint(run("python", "-c", code).stdout.split())


@pytest.mark.parametrize("action", ours)
def test_every_parameter_has_help_and_a_type_that_a_form_can_render(action):
    signature = ours[action].signature
    for name, spec in (signature.inputs | signature.parameters).items():
        assert spec.has_description(), name
    for name, spec in signature.parameters.items():
        kinds = {member.name for member in spec.qiime_type}
        assert kinds <= {"Bool", "Int", "Float", "Str", "Threads"} or kinds in ({"List"}, {"Metadata"}), name
        is_required = name.endswith("_primer") or action == "get_reference"
        assert spec.has_default() or action.startswith("_") or is_required, name


def test_provenance_shows_every_parameter(reference, tmp_path):
    (classifier,) = ours["fit_classifier_neighbors"](*reference, novelty=0.125)
    path = ours["classify"](artifacts.sequences(READS), classifier, confidence=0.875)[0].save(str(tmp_path / "calls"))
    with zipfile.ZipFile(path) as archive:
        record = "".join(archive.read(name).decode() for name in archive.namelist() if name.endswith("action.yaml"))
    for name in [*ours["classify"].signature.parameters, *ours["fit_classifier_neighbors"].signature.parameters]:
        assert f" {name}: " in record
    assert "novelty: 0.125" in record
    assert "confidence: 0.875" in record


def test_repairs_to_swapped_weights_are_in_the_table(reference):
    (classifier,), reads = ours["fit_classifier_naive_bayes"](*reference), artifacts.sequences(BASE_READS)
    labels = sorted(set(TAXONOMY.values()))
    whole, some = (
        table(*ours["classify"](reads, classifier, artifacts.weights(dict.fromkeys(one, 1 / len(one)))))
        for one in (labels, labels[3:])
    )
    assert "Remarks" not in whole
    assert some["Remarks"].str.contains("to 3 of").all()


def test_scores_without_real_names_can_be_viewed_as_metadata():
    genera = artifacts.taxonomy({name: label.rpartition("; ")[0] + "; s__" for name, label in BASE_TAXONOMY.items()})
    candidates = qiime2.Metadata(pd.DataFrame({"method": "naive-bayes"}, pd.Index(["=nb"], name="id")))
    scores, _ = ours["cross_validate"](artifacts.sequences(BASE_REFERENCE), genera, candidates=candidates, folds=2)
    frame = scores.view(qiime2.Metadata).to_dataframe()
    assert frame["name_f_measure"].isna().tolist() == (frame["rank"] == 7).tolist()
    assert set(frame["candidate"]) == {"=nb"}


def test_repairs_are_the_warnings_that_qiime_always_shows_where_it_has_those(recwarn, capsys):
    from qiime2.core import exceptions

    reference = {**REFERENCE, "stub": "ACGTACGT"}
    labels = {**TAXONOMY, "stub": next(iter(TAXONOMY.values()))}
    ours["fit_classifier_perfect"](artifacts.sequences(reference), artifacts.taxonomy(labels))
    if hasattr(exceptions, "RachisWarning"):
        shown = "".join(str(one.message) for one in recwarn if one.category is exceptions.RachisWarning)
    else:
        shown = capsys.readouterr().err
    assert "(first: 'stub')" in shown
