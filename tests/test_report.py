"""The pages of a cross-validation and of a mock community."""

from dataclasses import replace

import lxml.html
import pandas as pd
import pytest
from helpers import READS, REFERENCE, SAMPLES, TAXONOMY
from pages import MARKUP, downloads, section, verdict_of

from q2_taxoclass import cross_validate, evaluate_classification
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.reports.charts import compositions
from q2_taxoclass.runtime.parameters import parameters_of


@pytest.fixture(scope="module")
def study():
    candidates = pd.DataFrame(
        {"method": ["naive-bayes", "naive-bayes", "perfect"], "weighted": [False, True, True]},
        ["=plain", MARKUP, "_top"],
    )
    labels = {name: label.replace("s__", f"s__{MARKUP}") for name, label in TAXONOMY.items()}
    return cross_validate(REFERENCE, labels, SAMPLES, READS, candidates=candidates, folds=2)


@pytest.fixture(scope="module")
def page(study):
    return study.report()


def test_the_report_opens_with_the_winner_the_margin_and_the_ceiling_at_the_advised_confidence(study, page):
    scores = study.summary.query("rank == 7 and confidence == 0.7").set_index("candidate")
    level, verdict = scores["name_f_measure"], verdict_of(page)
    assert f"{MARKUP} wins, with an F-measure of {level[MARKUP]:.3f}" in verdict
    assert "at species level and confidence 0.7, when only real names count." in verdict
    assert f"{scores['wrong_names'][MARKUP]:.1%} would be wrong" in verdict
    assert f"{level[MARKUP] - level['=plain']:.3f} ahead of the runner-up, =plain" in verdict
    assert f"It has {scores['f_measure'][MARKUP]:.3f} when placeholders" in verdict
    assert f"{level['_top'] - level[MARKUP]:.3f} below the ceiling" in verdict
    assert parameters_of(ClassifySettings)["confidence"].default == ADVISED_CONFIDENCE


def test_the_papers_metric_ranks_if_asked_for(study):
    score = study.summary.query("rank == 7 and confidence == 0.7").set_index("candidate")["f_measure"][MARKUP]
    assert f"wins, with an F-measure of {score:.3f}" in verdict_of(replace(study, metric="paper").report())


def test_an_in_sample_candidate_that_loses_is_no_ceiling(study):
    scores = study.scores.assign(
        name_f_measure=study.scores["name_f_measure"].mask(study.scores["candidate"] == "_top", 0)
    )
    assert "ceiling" not in lxml.html.fromstring(replace(study, scores=scores).report()).text_content()


def test_the_ceiling_is_a_sentence_and_every_score_is_defined(page):
    candidates = section(page, "Candidates")
    assert candidates.xpath(".//tbody/tr/td[1]/text()") == [MARKUP, "=plain"]
    assert "set by _top" in candidates.text_content()
    assert [f"{heading}." for heading in candidates.xpath(".//th/text()")[1:]] == candidates.xpath(".//dt/text()")
    assert "rank 7" not in lxml.html.fromstring(page).text_content().lower()


def test_a_study_of_in_sample_candidates_at_another_confidence_says_so():
    candidates = pd.DataFrame({"method": ["perfect"]}, ["only"])
    verdict = verdict_of(
        cross_validate(REFERENCE, TAXONOMY, candidates=candidates, confidences=[0.9], folds=2).report()
    )
    assert "only has an F-measure of" in verdict
    assert "Every candidate is in-sample" in verdict
    assert "0.7, which this study did not score" in verdict


def test_ranks_go_by_name_where_the_labels_give_one():
    page = evaluate_classification({"a": "f__A;g__x"}, {"a": "f__A;g__x"}).report()
    assert "1.000 at genus level" in verdict_of(page)
    assert "When only real names count, F is 1.000" in verdict_of(page)
    assert "Scored 1 feature in 1 sample." in verdict_of(page)
    assert section(page, "Accuracy by rank").xpath(".//tbody/tr/td[1]/text()") == ["Family", "Genus"]


def test_the_report_is_self_contained_and_its_tables_hold_no_formulas(page):
    assert all(link.startswith(("data:", "#")) for _, _, link, _ in lxml.html.fromstring(page).iterlinks())
    tables = downloads(page)
    assert set(tables) == {
        f"{name}.tsv" for name in ("summary", "folds", "calibration", "significance", "errors", "times")
    }
    assert "\n'=plain\t" in tables["summary.tsv"]


def test_a_classification_gets_the_same_page():
    page = evaluate_classification({"a": "A;x", "b": "A;y"}, {"a": "A;x", "b": MARKUP}).report()
    assert "The F-measure is 0.500 at rank 2" in page
    assert MARKUP in lxml.html.fromstring(page).text_content()


def test_an_organism_keeps_its_colour_from_chart_to_chart():
    genera = pd.DataFrame({"soil": [0.6, 0.3, 0.1]}, ["f__A;g__X", "f__A;g__Y", "f__A"])
    labels = ["f__A;g__X;s__one", "f__A;g__X", "f__A;g__Y;s__two", "f__A"]
    species = pd.DataFrame({"soil": [0.55, 0.05, 0.3, 0.1]}, labels)
    above, below = ({key.name: key.colour for key in bars.legend} for bars in compositions({"a": genera, "b": species}))
    assert (below["X one"], below["Y two"]) == (above["X"], above["Y"])
    assert below["A, not named further"] == above["A, not named further"]
    assert below["X, not named further"] not in above.values()
