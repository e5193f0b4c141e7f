"""The paper's metrics, for each sample and rank. docs/methods/evaluation.md defines them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import sum_columns
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, split_ranks

NO_CALL = {UNASSIGNED, "Unclassified", "No blast hit", "other"}
SKIPPED_RANK = "__"  # stands at a rank that a lineage does not have
UNWEIGHTED_METRICS = [
    "precision",
    "recall",
    "f_measure",
    "mcc",
]  # These are also given with each sequence counted once.
NAME_METRICS = ["name_f_measure", "wrong_names"]  # NaN where no sequence is judged
METRICS = [*UNWEIGHTED_METRICS, "overclassified", "underclassified", "tar", "tdr", "bray_curtis", *NAME_METRICS]
N_BINS = 10  # of confidence, for calibration: each is 0.1 wide

Scores = dict[str, np.ndarray]  # each metric's value in each sample


class LabelledCounts(NamedTuple):
    """Test sequences, or groups of them that have the same labels. The labels follow the columns of the counts."""

    expected: np.ndarray  # the part of the true lineage that the classifier could know
    observed: np.ndarray
    truth: np.ndarray
    n_reads: sparse.csr_array  # in each sample
    n_sequences: sparse.csr_array


def in_columns(labels: Iterable[str], taxonomy: Taxonomy) -> np.ndarray:
    """Write labels of a taxonomy so that each rank has the same place in all, which ragged lineages lack."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return np.array([_label_in_columns(label, taxonomy) for label in distinct], object)[codes]


@lru_cache(1 << 16)  # A study asks about the same few thousand labels for every candidate, fold and rank.
def _label_in_columns(label: str, taxonomy: Taxonomy) -> str:
    names = taxonomy.by_rank(taxonomy.numbers.get(label, -1))
    return ";".join(name or SKIPPED_RANK for name in names) or UNASSIGNED


def cut_labels(labels: Iterable[str], rank: int) -> np.ndarray:
    """Cut labels to their first ranks, in one spelling."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return np.array([_cut_label(label, rank) for label in distinct], object)[codes]


@lru_cache(1 << 17)
def _cut_label(label: str, rank: int) -> str:
    return ";".join(split_ranks(label)[:rank]) or UNASSIGNED


def sample_metrics(
    expected: np.ndarray,
    observed: np.ndarray,
    abundances: sparse.csr_array,
    n_ranks: int,
    truth: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return a row for each rank and each row of `abundances`, whose columns are the labelled sequences.

    `truth` has the whole true lineages, if `expected` has only the part of each that the reference knows.
    """
    if truth is None:
        truth = expected
    counts = LabelledCounts(expected, observed, truth, abundances, (abundances > 0).astype(float))
    tables = []
    for rank in range(n_ranks, 0, -1):  # Each rank starts from the groups of the rank below, which are fewer and fewer.
        counts = _grouped_at(counts, rank)
        tables.append(_metrics_at(counts, rank))
    return pd.concat(reversed(tables), ignore_index=True)


def _grouped_at(counts: LabelledCounts, rank: int) -> LabelledCounts:
    """Cut the labels to a rank, and add up the columns whose three labels are then the same."""
    all_labels = np.concatenate([counts.expected, counts.observed, counts.truth])
    all_codes, labels = pd.factorize(cut_labels(all_labels, rank))
    codes = all_codes.reshape(3, -1)
    combinations = np.ravel_multi_index(tuple(codes), (len(labels),) * 3)
    _, first_columns, group_of_column = np.unique(combinations, return_index=True, return_inverse=True)
    expected, observed, truth = labels[codes[:, first_columns]]
    n_reads = sum_columns(counts.n_reads, group_of_column, len(first_columns))
    n_sequences = sum_columns(counts.n_sequences, group_of_column, len(first_columns))
    return LabelledCounts(expected, observed, truth, n_reads, n_sequences)


def _metrics_at(counts: LabelledCounts, rank: int) -> pd.DataFrame:
    outcomes = _outcomes(counts.expected, counts.observed)
    by_sequences = _accuracy(counts.expected, counts.observed, outcomes, counts.n_sequences)
    return pd.DataFrame(
        {
            "sample": np.arange(counts.n_reads.shape[0]),
            "rank": rank,
            "reads": counts.n_reads.sum(axis=1),
            **_accuracy(counts.expected, counts.observed, outcomes, counts.n_reads),
            **_composition(counts.expected, counts.observed, counts.n_reads),
            **{f"unweighted_{metric}": by_sequences[metric] for metric in UNWEIGHTED_METRICS},
            **_accuracy_of_names(counts, rank),
        }
    )


def _outcomes(expected: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return a row for each call: whether it is right, whether it stops too early, and whether it goes too deep.

    As in the paper, labels are compared character by character, so 's__' stops short of 's__coli'.
    """
    rows = []
    for label, call in zip(expected, observed, strict=True):
        is_right = call == label
        is_too_shallow = not is_right and (label.startswith(call) or call in NO_CALL)
        is_too_deep = not is_right and (call.startswith(label) or label == UNASSIGNED)
        rows.append((is_right, is_too_shallow, is_too_deep))
    return np.array(rows)


def _accuracy(expected: np.ndarray, observed: np.ndarray, outcomes: np.ndarray, counts: sparse.csr_array) -> Scores:
    right, too_shallow, too_deep = (counts @ outcomes.astype(float)).T / counts.sum(axis=1)
    precision = _ratio(right, 1 - too_shallow).clip(max=1)
    return {
        "precision": precision,
        "recall": right,
        "f_measure": _ratio(2 * precision * right, precision + right),
        "mcc": _matthews_correlation(right, *_shares(counts, expected, observed)),
        "overclassified": too_deep,
        "underclassified": too_shallow,
    }


def _matthews_correlation(
    share_right: np.ndarray, expected_shares: sparse.csr_array, observed_shares: sparse.csr_array
) -> np.ndarray:
    right_by_chance = (expected_shares * observed_shares).sum(axis=1)
    spread = np.sqrt(_diversity(expected_shares) * _diversity(observed_shares))
    return _ratio(share_right - right_by_chance, spread)


def _diversity(shares: sparse.csr_array) -> np.ndarray:
    """Return the chance that two reads of a sample have different labels. With one label it must be exactly 0."""
    return (1 - (shares * shares).sum(axis=1)).round(14).clip(min=0)


def _composition(expected: np.ndarray, observed: np.ndarray, counts: sparse.csr_array) -> Scores:
    # The paper pads short lineages with '__' ranks and drops spaces. Dropping the padding makes the same labels equal.
    expected = np.array([_without_padding(label) for label in expected], object)
    observed = np.array([_without_padding(label) for label in observed], object)
    expected_shares, observed_shares = _shares(counts, expected, observed)
    is_expected = expected_shares > 0
    is_observed = observed_shares > 0
    n_in_both = (is_expected * is_observed).sum(axis=1)
    return {
        "tar": n_in_both / is_observed.sum(axis=1),
        "tdr": n_in_both / is_expected.sum(axis=1),
        "bray_curtis": abs(expected_shares - observed_shares).sum(axis=1) / 2,
    }


@lru_cache(1 << 17)
def _without_padding(label: str) -> str:
    return re.sub(r" |(;__)+$", "", label)


def _shares(
    counts: sparse.csr_array, expected: np.ndarray, observed: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return each sample's relative abundance of each label, as expected and as observed."""
    codes, labels = pd.factorize(np.concatenate([expected, observed]))
    expected_codes, observed_codes = np.split(codes, 2)
    shares = counts.astype(float)
    shares.data /= counts.sum(axis=1).repeat(np.diff(counts.indptr))
    return sum_columns(shares, expected_codes, len(labels)), sum_columns(shares, observed_codes, len(labels))


def _accuracy_of_names(counts: LabelledCounts, rank: int) -> Scores:
    outcomes = name_outcomes(counts.truth, counts.expected, counts.observed, rank)
    right, wrong, nameable = (counts.n_reads @ outcomes.astype(float)).T
    named = right + wrong
    return {
        "name_f_measure": name_f_measure(right, wrong, nameable),
        "wrong_names": np.where(named > 0, _ratio(wrong, named), np.nan),
    }


def name_outcomes(truth: np.ndarray, expected: np.ndarray, observed: np.ndarray, rank: int) -> np.ndarray:
    """Return a row for each call: whether its name at this rank is right, is wrong, and could have been right.

    `expected` is the part of the true lineage that the reference has. Only sequences whose true lineage has a real
    name at the rank are judged. A call that gives no real name there is neither right nor wrong.
    """
    truth = cut_labels(truth, rank)
    observed = cut_labels(observed, rank)
    is_judged = np.array([_is_named_at(label, rank) for label in truth], bool)
    is_named = np.array([_is_named_at(label, rank) for label in observed], bool)
    is_known = np.array([len(split_ranks(label)) >= rank for label in expected], bool)
    is_right = is_named & (observed == truth)
    is_wrong = is_named & ~is_right
    is_nameable = is_known | is_right  # An in-sample candidate can be right about a name that the training fold lacks.
    return np.column_stack([is_right, is_wrong, is_nameable]) & is_judged[:, None]


@lru_cache(1 << 17)
def _is_named_at(label: str, rank: int) -> bool:
    names = split_ranks(label)
    return len(names) >= rank and is_real_name(names[rank - 1])


def name_f_measure(right: np.ndarray, wrong: np.ndarray, nameable: np.ndarray) -> np.ndarray:
    """Return the F-measure of real names, or NaN where no sequence is judged."""
    total = right + wrong + nameable
    return np.where(total > 0, _ratio(2 * right, total), np.nan)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, and give 0 where the denominator is 0."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)


def errors(expected: np.ndarray, observed: np.ndarray, reads: np.ndarray, rank: int) -> pd.DataFrame:
    """Return the reads of each pair of different labels, cut to a rank."""
    calls = pd.DataFrame(
        {"expected": cut_labels(expected, rank), "observed": cut_labels(observed, rank), "reads": reads}
    )
    wrong_calls = calls[(calls["expected"] != calls["observed"]) & (reads > 0)]
    return wrong_calls.groupby(["expected", "observed"], as_index=False).sum()


def calibration_bins(
    expected: np.ndarray, best: np.ndarray, confidence: np.ndarray, reads: np.ndarray, rank: int
) -> pd.DataFrame:
    """Bin reads by the confidence of their best label at a rank: their number, summed confidence, and number right."""
    is_right = cut_labels(expected, rank) == cut_labels(best, rank)
    calls = pd.DataFrame({"reads": reads, "claimed": reads * confidence, "right": np.where(is_right, reads, 0)})
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    return calls.groupby(bins).sum().rename_axis("bin").reset_index().assign(rank=rank)
