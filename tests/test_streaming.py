"""More reads than are kept in memory, and input past the limits of size, with the limits set low."""

import io
import itertools
import os

import pytest
from click.testing import CliRunner
from helpers import BASE_READS, fasta, fitted, run
from pandas.testing import assert_frame_equal

from q2_taxoclass import NaiveBayesClassifier, classify, save_model
from q2_taxoclass.cli import main
from q2_taxoclass.core import distinct
from q2_taxoclass.io.rank_table import split_by_rank
from q2_taxoclass.io.result_table import write_table
from q2_taxoclass.pipeline import classification, scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.reference import build as reference

DISTINCT = list(BASE_READS.values())[:30]
READS = {f"read{i}": DISTINCT[i // 10 if i < 100 else i * 7 % 30] for i in range(200)}


@pytest.fixture
def lower_limits(monkeypatch):
    def lower():
        monkeypatch.setattr(scoring, "READS_PER_BATCH", 1)
        monkeypatch.setattr(classification, "MAX_REMEMBERED", 12)
        monkeypatch.setattr(classification, "ROWS_HELD_BACK", 10)

    return lower


@pytest.fixture
def model(tmp_path):
    save_model(fitted("naive-bayes"), tmp_path / "model")
    return tmp_path / "model"


def test_parts_and_forgotten_reads_change_nothing(lower_limits):
    def tables():
        ready, file = fitted("naive-bayes").scoring(), io.BytesIO()
        parts = classification.classify_reads(READS, ready, ClassifySettings(n_jobs=2))
        write_table(split_by_rank(parts, ready.text, False), file)
        return file.getvalue(), classify(READS, fitted("naive-bayes"), details=True, n_jobs=2)

    text, frame = tables()
    lower_limits()
    text_in_parts, frame_in_parts = tables()
    assert text_in_parts == text
    assert_frame_equal(frame_in_parts, frame, check_exact=True)


def test_rows_come_before_the_reads_end(lower_limits):
    lower_limits()
    reads = iter(READS.values())
    assert next(classification.classify_reads(reads, fitted("naive-bayes").scoring(), ClassifySettings())).ids[0] == 0
    assert len(list(reads)) > len(READS) / 2


def test_a_late_duplicate_id_leaves_no_file(lower_limits, model, tmp_path):
    lower_limits()
    (tmp_path / "reads").write_text(fasta(READS) + fasta({"read3": DISTINCT[0]}))
    result = CliRunner().invoke(main, ["classify", str(model), str(tmp_path / "reads"), "-o", str(tmp_path / "calls")])
    assert "two reads are called 'read3'" in result.output
    assert sorted(os.listdir(tmp_path)) == ["model", "reads"]


def test_a_number_and_its_digits_are_different_ids():
    assert classify({1: DISTINCT[0], "1": DISTINCT[0]}, fitted("naive-bayes")).index.tolist() == [1, "1"]


def test_a_later_run_loads_compiled_code_without_the_compiler(model, tmp_path):
    """This fails if a release of numba changes the private method that `jit.py` loads code with."""
    (tmp_path / "reads").write_text(fasta(READS))
    classify(READS, fitted("naive-bayes"))
    result = run("taxoclass", "classify", model, tmp_path / "reads", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Compiling" not in result.stderr
    assert "scipy.linalg" not in result.stderr


@pytest.mark.parametrize(("limit", "message"), [("MAX_SEQUENCES", "2,000 sequences"), ("MAX_BASES", "2,000 bases")])
def test_a_reference_past_a_limit_is_refused_before_it_ends(limit, message, monkeypatch):
    monkeypatch.setattr(reference, limit, 2000)
    with pytest.raises(ValueError, match=f"more than {message}, which is the limit"):
        NaiveBayesClassifier().fit(itertools.cycle(DISTINCT), [])


def test_reads_past_the_limit_are_refused_before_they_end(monkeypatch):
    monkeypatch.setattr(distinct, "MAX_STRINGS", 10_000)
    with pytest.raises(ValueError, match="more than 10,000 reads, which is the limit"):
        classify(itertools.cycle(DISTINCT), fitted("naive-bayes"))
