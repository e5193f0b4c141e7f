"""The pages in a real browser, as they come out of a .qzv."""

import contextlib
import os
import re
import zipfile
from collections import defaultdict

import artifacts
import numpy as np
import pandas as pd
import pytest
import qiime2
from browser import CHROMIUM, Browser
from helpers import BASE_READS, BASE_REFERENCE, BASE_TAXONOMY, fitted, random_reads
from pages import MARKUP
from q2_types.feature_data import TSVTaxonomyFormat

from q2_taxoclass import evaluate_classification, summarize_classification
from q2_taxoclass.evaluation.origin import FitChoices
from q2_taxoclass.plugin.provenance import recorded_settings
from q2_taxoclass.reports.tables import percent

A4_WIDTH = 718  # pixels, within the usual margins
ATTENTION = "Features that need a look"
JUNK = dict(zip(["=junk", "-junk", *(f"junk{i}" for i in range(30))], random_reads(32, 250), strict=True))
READS = BASE_READS | JUNK
# The junk is so rare that no limit on abundance would let it into a list.
COUNTS = pd.DataFrame(
    np.hstack([np.random.default_rng(0).integers(0, 10_000, (3, len(BASE_READS))), np.ones((3, len(JUNK)), int)]),
    ["lake", "river", "sea"],
    list(READS),
)
NAMESAKES = pd.DataFrame(
    [
        ["f__Bacillaceae; g__Bacillus; s__subtilis", 0.8, ""],
        ["f__Bacillaceae; g__Bacillus_A", 0.95, ""],
        ["f__Bacillaceae", 0.99, "Bacillus | Priestia"],
        ["f__Lactobacillaceae; g__Lactobacillus", 0.7, ""],
        ["f__Planococcaceae; g__Solibacillus; s__Bacillus isronensis", 1, ""],
        [MARKUP, 1, ""],
    ],
    ["a", "b", "c", "d", "e", "=1+1"],
    ["Taxon", "Confidence", "Candidates"],
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with contextlib.closing(Browser(tmp_path_factory.mktemp("browser"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def classification():
    fit = artifacts.ours["fit_classifier_neighbors"]
    (classifier,) = fit(artifacts.sequences(BASE_REFERENCE), artifacts.taxonomy(BASE_TAXONOMY))
    return artifacts.ours["classify"](artifacts.sequences(READS), classifier, confidence=0.8).classification


@pytest.fixture(scope="module")
def calls(classification):
    return classification.view(pd.DataFrame).fillna("")


@pytest.fixture(scope="module")
def page(classification, tmp_path_factory):
    folder = tmp_path_factory.mktemp("visualization")
    (visualization,) = artifacts.ours["summarize_classification"](classification, artifacts.samples(COUNTS))
    with zipfile.ZipFile(visualization.save(str(folder / "summary"))) as archive:
        archive.extractall(folder)
    return folder / str(visualization.uuid) / "data" / "index.html"


def downloaded(browser, title):
    return pd.read_csv(browser.download(title), sep="\t", index_col=0, keep_default_na=False)


def found(browser):
    return "".join(row[0] for row in browser.rows("Features"))


def test_a_search_for_any_clade_gives_exactly_its_rows(browser, page, calls):
    browser.open(page)
    features_of = defaultdict(set)
    for feature, label in calls["Taxon"].items():
        for prefix, name in re.findall(r"(\w)__([^;]+)", label):
            is_epithet = prefix == "s" and name.islower() and name.isalpha()
            genus = label.partition("g__")[2].partition(";")[0]
            features_of[f"{genus} {name}" if is_epithet else name].add(feature)
    assert len(features_of) > 100
    for name, features in features_of.items():
        browser.type("Features", name)
        lines = browser.within("Features", "section.querySelector('.listing').listing.file().text()").splitlines()
        assert sorted(line.split("\t")[0] for line in lines[1:]) == sorted(features)


def test_a_download_has_the_cells_of_the_result_table(browser, page, calls):
    browser.open(page)
    browser.type("Features", "bacteria")
    table = downloaded(browser, "Features")
    expected = calls[calls["Taxon"].str.startswith("k__Bacteria")]
    assert sorted(table.index) == sorted(expected.index)
    assert table["Reads"].to_dict() == COUNTS.sum()[table.index].to_dict()
    for column in "Taxon", "Reason", "Candidates":
        assert table[column].to_dict() == expected[column].to_dict()
    for column in "Confidence", "Identity":
        assert table[column].to_dict() == pytest.approx(expected[column].astype(float).to_dict(), abs=1e-12)


def test_the_numbers_can_be_recomputed_from_the_outputs(browser, page, calls):
    browser.open(page)
    reads = COUNTS.sum()
    patterns = {"Phylum": "p__[^;]", "Genus": "g__[^;]", "Species": "s__[a-z]+$"}  # s__pIVWA5 is an isolate's code.
    has_name = {rank: calls["Taxon"].str.contains(pattern) for rank, pattern in patterns.items()}
    verdict = browser.evaluate("document.getElementById('verdict').innerText")
    assert f"Of {reads.sum():,} reads of {len(calls)} features in 3 samples" in verdict
    assert f"{percent(reads[has_name['Genus']].sum() / reads.sum())} have a name at genus level" in verdict
    n_unsure = (calls["Confidence"][has_name["Species"]].astype(float) < 0.9).sum()
    assert f"under 0.9 for {n_unsure} of the {has_name['Species'].sum()} features" in verdict

    titles = browser.within("Samples", "[...section.querySelectorAll('th')].map(one => one.textContent)")
    by_sample = pd.DataFrame(browser.rows("Samples"), columns=titles).set_index("Sample")
    for rank, is_named in has_name.items():
        shares = COUNTS.loc[:, is_named].sum(axis=1) / COUNTS.sum(axis=1)
        assert by_sample[rank].to_dict() == shares.map(percent).to_dict()

    last_prefixes = calls["Taxon"].str.extract(r".*\b([kpcofg])__[^;]")[0].fillna("u").mask(has_name["Species"], "s")
    for rank, reason, n_features, feature_share, read_share in browser.rows("Where the calls stop, and why"):
        is_counted = (calls["Reason"] == reason) & (last_prefixes == rank[0].lower())
        assert int(n_features) == is_counted.sum()
        assert feature_share == percent(is_counted.mean())
        assert read_share == percent(reads[is_counted].sum() / reads.sum())


def test_qiime_removes_every_feature_of_a_list_of_ids(browser, page):
    browser.open(page)
    assert f"off target: {len(JUNK)} features" in browser.within(ATTENTION, "section.innerText")
    path = browser.download(ATTENTION, "[download='off-target.tsv']")
    assert not any(line.startswith(("=", "-")) for line in path.read_text().splitlines())
    filter_features = artifacts.PLUGINS.get_plugin(id="feature_table").actions["filter_features"]
    (kept,) = filter_features(artifacts.samples(COUNTS), metadata=qiime2.Metadata.load(str(path)), exclude_ids=True)
    assert set(kept.view(pd.DataFrame)) == set(BASE_READS)


def test_the_settings_are_read_from_the_provenance(classification):
    settings = recorded_settings(classification.view(TSVTaxonomyFormat).path)
    assert (settings["confidence"], settings["ties"], settings["checklist"]) == (0.8, "stop", False)
    assert (settings["method"], settings["fit"]) == ("neighbors", FitChoices.of(fitted("neighbors")))
    assert recorded_settings(artifacts.taxonomy({"a": "A"}).view(TSVTaxonomyFormat).path) == {}


def test_a_search_finds_whole_names_and_no_candidates_unless_asked(browser):
    browser.open(summarize_classification(NAMESAKES))
    for text, features in {
        "BACILLUS": "a",
        "bacillus subtilis": "a",
        "Bacillaceae; Bacillus A": "b",
        "bacill": "",
    }.items():
        browser.type("Features", text)
        assert found(browser) == features
    assert "would add 5 rows" in browser.within("Features", "section.querySelector('output').value")
    browser.click("Features", "[name=parts]")
    assert found(browser) == "abcde"
    browser.type("Features", "0.95", column="Confidence")
    assert found(browser) == "bce"
    browser.type("Features", "priestia", column="Candidates")
    assert found(browser) == "c"


def test_a_users_text_stays_text(browser):
    browser.open(summarize_classification(NAMESAKES))
    browser.type("Features", "=1+1")
    assert browser.rows("Features")[0][:2] == ["=1+1", MARKUP]
    assert downloaded(browser, "Features")["Taxon"].to_dict() == {"'=1+1": MARKUP}


def test_rows_are_sorted_by_their_values_and_more_can_be_shown(browser, page):
    browser.open(page)
    browser.click("Features", "th:nth-child(2) button")
    browser.click("Features", "th:nth-child(2) button")
    browser.click("Features", ".more")
    assert [row[1] for row in browser.rows("Features")] == [f"{n:,}" for n in sorted(COUNTS.sum())[:100]]


def test_after_back_the_box_and_the_table_agree(browser, page):
    browser.open(page)
    browser.type("Features", "Archaea")
    browser.open("<p>Another page</p>")
    browser.back()
    is_searched = browser.within("Features", "section.querySelector('[type=search]').value") != ""
    assert ("chosen from" in browser.within("Features", "section.querySelector('output').value")) == is_searched


def test_no_page_scrolls_sideways_or_loses_a_column(browser, page):
    with_plots = evaluate_classification(NAMESAKES["Taxon"], {MARKUP: NAMESAKES["Taxon"], "x" * 90: NAMESAKES["Taxon"]})
    for one in page, with_plots.report():
        browser.open(one)
        assert browser.evaluate(
            "[...document.querySelectorAll('[href^=\"#\"]')].every(a => document.querySelector(a.hash))"
        )
        assert browser.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        browser.evaluate("document.querySelectorAll('details').forEach(filters => filters.open = true)")
        for width, media in (1280, "screen"), (800, "screen"), (390, "screen"), (A4_WIDTH, "print"):
            browser.resize(width, media)
            assert browser.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
            assert browser.evaluate("[...document.querySelectorAll('td:not(:empty)')].every(cell => cell.offsetWidth)")
