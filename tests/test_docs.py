"""The manual's commands, tables and links."""

import importlib.util
import re
from pathlib import Path

import pandas as pd
import pytest
import qiime2
from helpers import run

from q2_taxoclass import read_candidates
from q2_taxoclass.abundance.settings import AbundanceSettings, WeightSettings
from q2_taxoclass.classifiers import CLASSIFIERS
from q2_taxoclass.evaluation.candidates import parse_candidates
from q2_taxoclass.evaluation.settings import StudySettings
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.runtime.parameters import parameters_of
from q2_taxoclass.search.extraction import ExtractSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def code_of(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


@pytest.mark.skipif(not importlib.util.find_spec("q2_taxa"), reason="q2-taxa 2024.5 does not load under rachis")
def test_the_tutorial_runs_from_reference_to_bar_plot(tmp_path):
    printed = run("bash", "-euo", "pipefail", "-c", code_of("docs/tutorial.md", "sh"), cwd=tmp_path).stdout
    for line in code_of("docs/tutorial.md", "text").splitlines()[1:]:
        feature, names, confidence, *others = re.split(r"  +(?:… )?", line)
        rest = re.escape("\t".join(others))
        found = re.search(rf"^{feature}\t.*; {names}\t(.*)\t{rest}\t*$", printed, re.MULTILINE)
        assert float(found[1]) == pytest.approx(float(confidence), abs=0.02)
    genera = qiime2.Artifact.load(tmp_path / "genera.qza").view(pd.DataFrame)
    assert genera.columns.str.endswith("g__Bacteroides").any()
    assert genera.sum().sum() == qiime2.Artifact.load(tmp_path / "table.qza").view(pd.DataFrame).sum().sum()
    qiime2.Visualization.load(tmp_path / "barplot.qzv").export_data(tmp_path / "plot")
    assert "g__Bacteroides" in (tmp_path / "plot/level-6.csv").read_text()


@pytest.mark.skipif(not importlib.util.find_spec("q2_taxa"), reason="q2-taxa 2024.5 does not load under rachis")
def test_the_long_reads_page_runs_and_shows_its_real_table(tmp_path):
    run("bash", "-euo", "pipefail", "-c", code_of("docs/long-reads.md", "sh"), cwd=tmp_path)
    table = pd.read_csv(tmp_path / "abundance.tsv", sep="\t", index_col=0)
    shown = [line.removeprefix("… ").split() for line in code_of("docs/long-reads.md", "text").splitlines()[1:]]
    assert shown == [[*label.split("; ")[-1].split(), *map(str, counts)] for label, counts in table.iterrows()]
    in_qiime = qiime2.Artifact.load(tmp_path / "table.qza").view(pd.DataFrame).T
    pd.testing.assert_frame_equal(in_qiime, table, check_dtype=False, check_names=False)
    qiime2.Visualization.load(tmp_path / "barplot.qzv").export_data(tmp_path / "plot")
    assert "g__Staphylococcus" in (tmp_path / "plot/level-6.csv").read_text()


def test_the_python_examples_run(tmp_path):
    assert "k__Bacteria" in run("python", "-c", code_of("docs/reference.md", "python"), cwd=tmp_path).stdout


@pytest.mark.parametrize(
    "settings",
    [*CLASSIFIERS.values(), ClassifySettings, ExtractSettings, StudySettings, AbundanceSettings, WeightSettings],
)
def test_the_reference_names_every_parameter(settings):
    page = (ROOT / "docs/reference.md").read_text()
    assert [name for name in parameters_of(settings) if f"`{name}`" not in page] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/candidates/*.tsv")), ids=lambda path: path.stem)
def test_the_papers_grids_are_valid_candidates(path):
    candidates = parse_candidates(qiime2.Metadata.load(str(path)).to_dataframe(), True)
    assert candidates == parse_candidates(read_candidates(path), True)
    assert len(candidates) > 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
