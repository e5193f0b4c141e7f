"""The worked numbers of the paper's metrics and statistics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import matthews_corrcoef

from q2_taxoclass import evaluate_classification
from q2_taxoclass.evaluation import metrics, statistics


def score(rows, rank=2):
    expected, observed, reads = (np.array(column, object) for column in zip(*rows, strict=True))
    table = metrics.sample_metrics(expected, observed, sparse.csr_array([reads.astype(float)]), rank)
    return table.iloc[-1].to_dict()


WORKED = [("A;x", "A;x", 50), ("A;y", "A", 20), ("B;z", "B;w", 10), ("B;s__", "B;s__", 15), ("C", "C;v", 5)]


def test_the_worked_example():
    assert score(WORKED) == pytest.approx(
        {"sample": 0, "rank": 2, "reads": 100}
        | {"precision": 0.8125, "recall": 0.65, "f_measure": 0.722222, "mcc": 0.559259}
        | {"overclassified": 0.05, "underclassified": 0.2, "tar": 0.4, "tdr": 0.4, "bray_curtis": 0.35}
        | {"unweighted_precision": 0.5, "unweighted_recall": 0.4, "unweighted_f_measure": 0.444444}
        | {"unweighted_mcc": 0.4, "name_f_measure": 2 * 50 / (50 + 10 + 80), "wrong_names": 10 / (50 + 10)},
        abs=1e-6,
    )
    top = score(WORKED, rank=1)
    assert [top[name] for name in ("precision", "recall", "f_measure", "mcc", "tar", "tdr")] == pytest.approx([1] * 6)


@pytest.mark.parametrize(
    ("truth", "known", "call", "f_measure"),
    [
        ("f__R;g__Ruminococcus_E", "f__R;g__Ruminococcus_E", "f__R; g__Ruminococcus_E", 1),
        ("f__R;g__Ruminococcus_E", "f__R;g__Ruminococcus_E", "f__R;g__Ruminococcus", 2 / 4),  # wrong, and not shallow
        ("f__R;g__Ruminococcus", "f__R;g__Ruminococcus", "f__R;g__Ruminococcus_E", 2 / 4),
        ("f__R;g__X", "f__R;g__X", "f__S;g__X", 2 / 4),
        *(("f__R;g__X", "f__R;g__X", call, 2 / 3) for call in ["f__R", "f__R;g__", "f__S;uncultured", "Unassigned"]),
        ("f__R;g__", "f__R;g__", "f__R;g__X", 1),  # Without a true name, the read is not judged.
        ("f__R;g__X", "f__R", "f__R", 1),  # The training fold lacks the genus.
        ("f__R;g__X", "f__R", "f__R;g__Y", 2 / 3),
        ("f__R;g__X", "f__R", "f__R;g__X", 1),  # An in-sample candidate cannot score over 1.
    ],
)
def test_the_f_of_real_names_beside_one_right_call(truth, known, call, f_measure):
    truths, expected, observed = (np.array(["f__A;g__B", label], object) for label in (truth, known, call))
    table = metrics.sample_metrics(expected, observed, sparse.csr_array([[1.0, 1.0]]), 2, truths)
    assert table["name_f_measure"].iloc[-1] == pytest.approx(f_measure)


def test_the_f_of_real_names_is_missing_where_no_read_has_one():
    assert np.isnan(score([("A;s__", "A;x", 1)])["name_f_measure"])


def test_composition_metrics():
    found = score([("a", "a", 5), ("b", "a", 1), ("b", "d", 2), ("c", "d", 2)], rank=1)
    assert [found["tar"], found["tdr"], found["bray_curtis"]] == pytest.approx([1 / 2, 1 / 3, 0.5])


@pytest.mark.parametrize(
    ("expected", "observed", "precision", "recall"),
    [
        ("g__X; s__", "g__X;s__", 1, 1),
        ("g__X; s__", "g__X", 1, 0.5),
        ("g__X; s__", "g__X; s__y", 0.5, 0.5),
        ("g__X; s__y", "g__X; s__", 1, 0.5),  # The paper compares prefixes by character.
        ("g__X; s__y", "No blast hit", 1, 0.5),
    ],
)
def test_empty_ranks_are_names(expected, observed, precision, recall):
    found = score([("A;b", "A;b", 1), (expected, observed, 1)])
    assert (found["precision"], found["recall"]) == (precision, recall)


labels = st.sampled_from(["A", "A;x", "A;y", "B", "B;x", "Unassigned"])


@pytest.mark.filterwarnings("ignore:A single label")
@given(st.lists(st.tuples(labels, labels, st.integers(1, 50)), min_size=1, max_size=12))
def test_metrics_match_counting_and_scikit_learn(rows):
    expected, observed, reads = zip(*rows, strict=True)
    true = sum(n for e, o, n in rows if e == o)
    false = sum(n for e, o, n in rows if not e.startswith(o) and o != "Unassigned")
    found = score(rows)
    assert found["mcc"] == pytest.approx(matthews_corrcoef(expected, observed, sample_weight=reads), abs=1e-9)
    assert found["f_measure"] == pytest.approx(2 * true / (true + false + sum(reads)))


def test_folds_weigh_samples_by_reads_and_count_equally_themselves():
    scores = pd.DataFrame({"fold": [1, 1, 2], "reads": [300, 100, 1], "candidate": "a", "confidence": 0.7, "rank": 7})
    scores = scores.assign(**dict.fromkeys(metrics.METRICS, np.array([0.9, 0.5, 0.6])))
    assert statistics.fold_scores(scores)["f_measure"].tolist() == pytest.approx([0.8, 0.6])
    assert statistics.summarize(scores).loc[0, ["f_measure", "f_measure_se"]].tolist() == pytest.approx([0.7, 0.1])


def test_wilcoxon():
    x, y = np.array([0.90, 0.80, 0.85, 0.70, 0.95, 0.60]), np.array([0.89, 0.78, 0.82, 0.74, 0.90, 0.54])
    assert statistics.wilcoxon(x, y, paired=True) == pytest.approx(0.21875)
    assert statistics.wilcoxon(x, x, paired=True) == 1
    assert statistics.wilcoxon(np.arange(4, 7), np.arange(1, 4), paired=False) == pytest.approx(0.049535, abs=1e-6)


def test_hommel():
    assert statistics.hommel([0.02, 0.03, 0.06]) == pytest.approx([0.045, 0.06, 0.06])
    assert statistics.hommel([0.01, 0.02, 0.03, 0.2]) == pytest.approx([0.04, 0.045, 0.06, 0.2])


def test_calibration_error():
    best, mass, reads = np.array(["A", "B", "A"]), np.array([0.95, 0.95, 0.55]), np.array([6.0, 2, 2])
    bins = metrics.calibration_bins(np.array(["A"] * 3), best, mass, reads, 1).assign(candidate="a")
    assert statistics.calibration_error(bins).tolist() == pytest.approx([0.8 * 0.2 + 0.2 * 0.45])


def test_a_mock_community_leaves_other_reads_out():
    expected, observed, reads = (dict(enumerate(column)) for column in zip(*WORKED, ("other", "Z", 900), strict=True))
    study = evaluate_classification(
        expected, observed, pd.DataFrame([reads, dict.fromkeys(reads, 0)], ["mock", "blank"])
    )
    assert study.summary["f_measure"].tolist() == pytest.approx([1, 0.722222])
    assert evaluate_classification(expected, observed).summary["f_measure"].tolist() == pytest.approx([1, 4 / 9])
    with pytest.raises(ValueError, match="4 of 5 features have no observed"):
        evaluate_classification(expected, {0: "A"})
