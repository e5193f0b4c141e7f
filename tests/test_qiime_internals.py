"""The private parts of QIIME 2 that the plugin relies on. A failure here names what a new release has changed."""

import pytest
import qiime2

from q2_taxoclass.plugin import stock_types


def test_the_stock_plugin_keeps_its_classifier_type_where_stock_types_imports_it():
    record = qiime2.sdk.PluginManager().artifact_classes["TaxonomicClassifier"]
    assert record.semantic_type == stock_types.TaxonomicClassifier
    assert record.format is stock_types.ClassifierDirectory
    assert stock_types.ClassifierDirectory.sklearn_pipeline.pathspec == "sklearn_pipeline.tar"


@pytest.mark.skipif(not hasattr(qiime2.sdk.context, "Scope"), reason="this release has no Scope to keep from workers")
def test_a_context_keeps_its_temporary_folders_in_the_attributes_that_own_action_clears():
    parent = qiime2.sdk.Context(parallel=True)
    context = qiime2.sdk.Context(parent)
    with context as scope:
        holders = {name for name, value in vars(context).items() if value is scope or value is parent}
    assert holders == {"_scope", "_parent"}, "Bring own_action in plugin/jobs.py up to date."
    assert context.parallel
