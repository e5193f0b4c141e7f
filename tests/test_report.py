"""The pages, in a real browser."""

import base64
import json
import os
import shutil
from dataclasses import replace

import lxml.html
import pandas as pd
import pytest
from helpers import READS, REFERENCE, SAMPLES, TAXONOMY, run

from q2_taxoclass import cross_validate, evaluate_classification
from q2_taxoclass.api import Abundance
from q2_taxoclass.evaluation.settings import ADVISED_CONFIDENCE
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.runtime.parameters import parameters_of

MARKUP = '<img src=x onerror="document.title=1"></td>$\\frac$'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Runs in a page of its own that frames the report at laptop width, since the report allows no script but its own.
PROBE = """<iframe src="index.html" width="1280" height="800" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    cutOff: [...page.querySelectorAll('section, section > div')].some(box => box.scrollHeight > box.clientHeight + 1),
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    verdictTop: page.getElementById('verdict').getBoundingClientRect().top,
    text: page.body.innerText,
  })"></iframe>"""


@pytest.fixture(scope="module")
def study():
    candidates = pd.DataFrame(
        {"method": ["naive-bayes", "naive-bayes", "perfect"], "weighted": [False, True, True]},
        ["=plain", MARKUP, "_top"],
    )
    labels = {name: label.replace("s__", f"s__{MARKUP}") for name, label in TAXONOMY.items()}
    return cross_validate(REFERENCE, labels, SAMPLES, READS, candidates=candidates, folds=2)


def open_in_chromium(page, probe, folder):
    """Return what has become of `probe`, a page that frames this one as index.html."""
    (folder / "index.html").write_text(page)
    (folder / "probe.html").write_text(probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --virtual-time-budget=600000 --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    return run(
        CHROMIUM, *flags.split(), f"--user-data-dir={folder / 'profile'}", folder / "probe.html", timeout=90
    ).stdout


def downloads(page):
    links = lxml.html.fromstring(page).iterfind(".//section/a[@download]")
    return {link.get("download"): base64.b64decode(link.get("href").split(",")[1]).decode() for link in links}


def section(page, title):
    (found,) = lxml.html.fromstring(page).xpath("//section[h2 = $title]", title=title)
    return found


def verdict_of(page):
    return lxml.html.fromstring(page).get_element_by_id("verdict").text_content()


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


def test_an_abundance_report_counts_the_names_of_lineages_of_any_depth():
    counts = pd.DataFrame({"soil": [1, 2, 3, 4]}, ["f__A", "f__A;g__", "f__A;g__x", "Unassigned"])
    samples = pd.DataFrame({"reads": 10, "junk": 4, "chimeras": 0, "error_rate": 0.01}, ["soil"])
    page = Abundance(counts, samples, ["Family", "Genus"], {one: one.split(";") for one in counts.index}, []).report()
    assert "10 reads in 1 sample: 30% have a name at genus level." in verdict_of(page)
    assert section(page, "Samples").xpath(".//td/text()") == ["soil", "10", "40.0%", "0.0%", "60.0%", "30.0%", "1.0%"]


def test_the_report_is_self_contained_and_its_tables_hold_no_formulas(page):
    assert all(link.startswith("data:") for _, _, link, _ in lxml.html.fromstring(page).iterlinks())
    tables = downloads(page)
    assert set(tables) == {
        f"{name}.tsv" for name in ("summary", "folds", "calibration", "significance", "errors", "times")
    }
    assert "\n'=plain\t" in tables["summary.tsv"]


def test_a_classification_gets_the_same_page():
    page = evaluate_classification({"a": "A;x", "b": "A;y"}, {"a": "A;x", "b": MARKUP}).report()
    assert "The F-measure is 0.500 at rank 2" in page
    assert MARKUP in lxml.html.fromstring(page).text_content()


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")
def test_the_report_renders_at_laptop_width(page, tmp_path):
    seen = json.loads(lxml.html.fromstring(open_in_chromium(page, PROBE, tmp_path)).body.text_content())
    assert seen["overflow"] == 0
    assert not seen["cutOff"]
    assert seen["drawn"] == [True] * 3
    assert seen["verdictTop"] < 200
    assert MARKUP in seen["text"]
