"""Classifications against the expected labels of a mock community."""

import lxml.html
import pandas as pd
import pytest

from q2_taxoclass import evaluate_classification, read_expected_taxonomy

TWINS = ["A; f; g; x", "A; f; g; y", "A; f; h; z"]


@pytest.mark.parametrize(
    ("call", "recall", "too_shallow"),
    [
        *((label, 1, 0) for label in [*TWINS, "A;f;g", "A;f"]),
        *((label, 0, 1) for label in ["A", "A;f;h", "Unassigned"]),
        *((label, 0, 0) for label in ["A;f;g;w", "B;c"]),
    ],
)
def test_any_expected_label_or_their_common_ancestor_is_right(call, recall, too_shallow):
    deepest = evaluate_classification({"a": TWINS}, {"a": call}).summary.iloc[-1]
    assert (deepest["rank"], deepest["recall"], deepest["underclassified"]) == (4, recall, too_shallow)


def test_expected_labels_may_be_in_several_rows_or_one_cell(tmp_path):
    (tmp_path / "table").write_text(f"id\ttaxonomy\na\t{TWINS[0]}\nb\tother\na\t{TWINS[1]} | {TWINS[2]}\n")
    assert read_expected_taxonomy(tmp_path / "table") == {"a": TWINS, "b": ["other"]}


def test_classifications_are_compared_side_by_side():
    expected = {"a": TWINS[:2], "b": TWINS[2]}
    calls = {"<b>bold": {"a": TWINS[0], "b": TWINS[0]}, "careful": {"a": "A; f; g", "b": TWINS[2]}}
    comparison = evaluate_classification(expected, calls, pd.DataFrame([[3, 1], [0, 50]], ["s1", "s2"], ["a", "b"]))
    assert comparison.summary.query("rank == 4").set_index("candidate")["recall"].to_dict() == pytest.approx(
        {"<b>bold": 3 / 54, "careful": 1}
    )
    genera = comparison.composition.query("rank == 3").set_index(["classification", "taxon"])["share"]
    assert genera["expected"].to_dict() == genera["careful"].to_dict() == {"A;f;g": 0.375, "A;f;h": 0.625}
    assert genera["<b>bold"].to_dict() == {"A;f;g": 1}
    page = lxml.html.fromstring(comparison.report())
    assert page.get_element_by_id("verdict").text_content().strip().startswith("The F-measure of careful is 1.000")
    assert "of <b>bold is" in page.text_content()
    assert "Expected and observed composition at rank 4" in page.xpath("//figure/@aria-label")
