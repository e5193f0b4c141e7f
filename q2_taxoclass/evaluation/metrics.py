"""The paper's metrics, for each sample and rank. docs/methods/evaluation.md defines them."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import sum_columns
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, split_ranks

NO_CALL = {UNASSIGNED, "Unclassified", "No blast hit", "other"}
NO_NAME = "__"  # at a rank that a lineage skips
METRICS = ["precision", "recall", "f_measure", "mcc", "overclassified", "underclassified", "tar", "tdr", "bray_curtis"]
NAME_METRICS = ["name_f_measure", "wrong_names"]  # NaN where no sequence is judged
METRICS += NAME_METRICS
N_BINS = 10  # of confidence, for calibration: each is 0.1 wide


def in_columns(labels: Iterable[str], taxonomy: Taxonomy) -> np.ndarray:
    """Write labels of a taxonomy so that each rank has the same place in all, which ragged lineages lack."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return np.array([_in_columns(label, taxonomy) for label in distinct], object)[codes]


@lru_cache(1 << 16)  # A study asks about the same few thousand labels for every candidate, fold and rank.
def _in_columns(label: str, taxonomy: Taxonomy) -> str:
    return ";".join(name or NO_NAME for name in taxonomy.by_rank(taxonomy.numbers.get(label, -1))) or UNASSIGNED


def cut_labels(labels: Iterable[str], rank: int) -> np.ndarray:
    """Cut labels to their first ranks, in one spelling."""
    codes, distinct = pd.factorize(np.asarray(labels, object))
    return np.array([_cut(label, rank) for label in distinct], object)[codes]


@lru_cache(1 << 17)
def _cut(label: str, rank: int) -> str:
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
    sides, frames = [expected, observed, expected if truth is None else truth], []
    by_reads, by_sequences = abundances, (abundances > 0).astype(float)
    for rank in range(n_ranks, 0, -1):  # Sequences whose labels agree down to a rank share a column from there up.
        codes, labels = pd.factorize(cut_labels(np.concatenate(sides), rank))
        keys = np.ravel_multi_index(np.split(codes, 3), (len(labels),) * 3)
        _, firsts, column_of = np.unique(keys, return_index=True, return_inverse=True)
        sides = wanted, called, true = [labels[side[firsts]] for side in np.split(codes, 3)]
        by_reads, by_sequences = (sum_columns(one, column_of, len(firsts)) for one in (by_reads, by_sequences))
        columns = {"sample": np.arange(abundances.shape[0]), "rank": rank, "reads": by_reads.sum(axis=1)}
        outcomes = _outcomes(wanted, called)
        columns |= _accuracy(wanted, called, outcomes, by_reads) | _composition(wanted, called, by_reads)
        unweighted = _accuracy(wanted, called, outcomes, by_sequences)
        columns |= {f"unweighted_{name}": unweighted[name] for name in METRICS[:4]}
        names = name_outcomes(true, wanted, called, rank)
        right, wrong, nameable = (by_reads @ names.astype(float)).T
        columns["name_f_measure"] = name_f_measure(right, wrong, nameable)
        columns["wrong_names"] = np.where(right + wrong > 0, _ratio(wrong, right + wrong), np.nan)
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames[::-1], ignore_index=True)


def _outcomes(expected: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return a row for each call: whether it is right, whether it stops too early, and whether it goes too deep.

    As in the paper, labels are compared character by character, so 's__' stops short of 's__coli'.
    """
    return np.array(
        [
            (o == e, o != e and (e.startswith(o) or o in NO_CALL), o != e and (o.startswith(e) or e == UNASSIGNED))
            for e, o in zip(expected, observed, strict=True)
        ]
    )


def name_outcomes(truth: np.ndarray, expected: np.ndarray, observed: np.ndarray, rank: int) -> np.ndarray:
    """Return a row for each call: whether its name at this rank is right, is wrong, and could have been right.

    `expected` is the part of the true lineage that the reference has. Only sequences whose true lineage has a real
    name at the rank are judged. A call that gives no real name there is neither right nor wrong.
    """
    true, called = cut_labels(truth, rank), cut_labels(observed, rank)
    is_judged, is_named = (np.array([_is_named_at(label, rank) for label in side], bool) for side in (true, called))
    is_known = np.array([len(split_ranks(label)) >= rank for label in expected], bool)
    is_right = is_named & (called == true)
    # An in-sample candidate can be right about a name that the training fold lacks.
    return np.column_stack([is_right, is_named & ~is_right, is_right | is_known]) & is_judged[:, None]


@lru_cache(1 << 17)
def _is_named_at(label: str, rank: int) -> bool:
    names = split_ranks(label)
    return len(names) >= rank and is_real_name(names[rank - 1])


def name_f_measure(right: np.ndarray, wrong: np.ndarray, nameable: np.ndarray) -> np.ndarray:
    """Return the F-measure of real names, or NaN where no sequence is judged."""
    return np.where(right + wrong + nameable > 0, _ratio(2 * right, right + wrong + nameable), np.nan)


def _shares(counts: sparse.csr_array, expected: np.ndarray, observed: np.ndarray) -> list[sparse.csr_array]:
    """Return each sample's relative abundance of each label, as expected and as observed."""
    codes, labels = pd.factorize(np.concatenate([expected, observed]))
    relative = counts.astype(float)
    relative.data /= counts.sum(axis=1).repeat(np.diff(counts.indptr))
    return [sum_columns(relative, side, len(labels)) for side in np.split(codes, 2)]


def _accuracy(
    expected: np.ndarray, observed: np.ndarray, outcomes: np.ndarray, counts: sparse.csr_array
) -> dict[str, np.ndarray]:
    right, under, over = (counts @ outcomes.astype(float)).T / counts.sum(axis=1)
    precision = _ratio(right, 1 - under).clip(max=1)
    truth, calls = _shares(counts, expected, observed)
    spreads = [(1 - (side * side).sum(axis=1)).round(14).clip(min=0) for side in (truth, calls)]
    return {
        "precision": precision,
        "recall": right,
        "f_measure": _ratio(2 * precision * right, precision + right),
        "mcc": _ratio(right - (truth * calls).sum(axis=1), np.sqrt(spreads[0] * spreads[1])),
        "overclassified": over,
        "underclassified": under,
    }


def _composition(expected: np.ndarray, observed: np.ndarray, counts: sparse.csr_array) -> dict[str, np.ndarray]:
    # The paper pads short lineages with '__' ranks and drops spaces. Dropping the padding makes the same labels equal.
    padless = (np.array(list(map(_without_padding, side)), object) for side in (expected, observed))
    truth, calls = _shares(counts, *padless)
    shared = ((truth > 0) * (calls > 0)).sum(axis=1)
    return {
        "tar": shared / (calls > 0).sum(axis=1),
        "tdr": shared / (truth > 0).sum(axis=1),
        "bray_curtis": abs(truth - calls).sum(axis=1) / 2,
    }


@lru_cache(1 << 17)
def _without_padding(label: str) -> str:
    return re.sub(r" |(;__)+$", "", label)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)


def errors(expected: np.ndarray, observed: np.ndarray, reads: np.ndarray, rank: int) -> pd.DataFrame:
    """Return the reads of each pair of different labels, cut to a rank."""
    frame = pd.DataFrame(
        {"expected": cut_labels(expected, rank), "observed": cut_labels(observed, rank), "reads": reads}
    )
    wrong = frame[(frame["expected"] != frame["observed"]) & (reads > 0)]
    return wrong.groupby(["expected", "observed"], as_index=False).sum()


def calibration_bins(
    expected: np.ndarray, best: np.ndarray, mass: np.ndarray, reads: np.ndarray, rank: int
) -> pd.DataFrame:
    """Bin reads by the confidence of their best label at a rank: their number, summed confidence, and number right."""
    right = cut_labels(expected, rank) == cut_labels(best, rank)
    frame = pd.DataFrame({"reads": reads, "claimed": reads * mass, "right": reads * right})
    bins = np.minimum(mass * N_BINS, N_BINS - 1).astype(int)
    return frame.groupby(bins).sum().rename_axis("bin").reset_index().assign(rank=rank)
