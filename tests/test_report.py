"""The pages, in a real browser."""

import base64
import json
import os
import shutil

import lxml.html
import pandas as pd
import pytest
from helpers import READS, REFERENCE, SAMPLES, TAXONOMY, run

from q2_taxoclass import cross_validate, evaluate_classification

MARKUP = '<img src=x onerror="document.title=1"></td>$\\frac$'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Runs in a page of its own that frames the report at laptop width, since the report itself allows no script.
PROBE = """<iframe src="index.html" width="1280" height="800" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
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


def downloads(page):
    links = lxml.html.fromstring(page).iterfind(".//a[@download]")
    return {link.get("download"): base64.b64decode(link.get("href").split(",")[1]).decode() for link in links}


def test_the_report_opens_with_the_winner_the_margin_and_the_ceiling(study):
    scores = study.summary.query("rank == 7")
    winner = scores.query("candidate != '_top'").nlargest(1, "f_measure").iloc[0]
    level = scores[scores["confidence"] == winner["confidence"]].set_index("candidate")["f_measure"]
    verdict = lxml.html.fromstring(study.report()).get_element_by_id("verdict").text_content()
    assert f"{MARKUP} wins, with an F-measure of {winner['f_measure']:.3f}" in verdict
    assert f"{level[MARKUP] - level['=plain']:.3f} ahead of the runner-up, =plain" in verdict
    assert f"{abs(level['_top'] - level[MARKUP]):.3f}" in verdict.split("the ceiling")[0]


def test_the_report_is_self_contained_and_its_tables_hold_no_formulas(study):
    page = study.report()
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
def test_the_report_renders_at_laptop_width(study, tmp_path):
    (tmp_path / "index.html").write_text(study.report())
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    dom = run(CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", tmp_path / "probe.html", timeout=90)
    seen = json.loads(lxml.html.fromstring(dom.stdout).body.text_content())
    assert seen["overflow"] == 0
    assert seen["drawn"] == [True] * 3
    assert seen["verdictTop"] < 200
    assert MARKUP in seen["text"]
