"""Reads in, result table out."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from q2_taxoclass.core.parameters import checked_values, n_jobs_parameter, parameter
from q2_taxoclass.core.posterior import RULES, Posterior, Support
from q2_taxoclass.core.reference import check_unique
from q2_taxoclass.core.scoring import Batch, Scorer, Scoring
from q2_taxoclass.core.sequences import DistinctReads, noting_ids
from q2_taxoclass.core.taxonomy import UNASSIGNED

logger = logging.getLogger(__name__)

ID_COLUMN = "Feature ID"
STRANDS = np.array(["same", "reverse-complement", "unknown"], object)
DECIMALS = 6
N_RUNNERS_UP = 3
MIN_RUNNER_UP = 0.001

Columns = dict[str, np.ndarray]


@dataclass(kw_only=True)
class ClassifySettings:
    confidence: float | str = parameter(
        0.7,
        "Report a lineage down to the last rank with at least this much support. Higher values give fewer wrong names "
        "and more reads that stop above species. 0 reports the most probable taxon whole; 'disable' does the same "
        "and writes -1 as the confidence.",
        low=0,
        high=1,
        words=("disable",),
    )
    confidence_rule: str = parameter(
        "top-down",
        "'top-down' follows the most probable taxon from the root, as classify-sklearn does. 'bottom-up' takes the "
        "heaviest group of the deepest rank that reaches the confidence, even if that taxon is not in it.",
        words=RULES,
    )
    read_orientation: str = parameter(
        "auto",
        "Direction of the reads relative to the reference. 'auto' and 'both' choose the strand of each read by itself; "
        "'same' and 'reverse-complement' try only that strand, and leave reads on the other Unassigned.",
        words=("auto", "same", "reverse-complement", "both"),
    )
    n_jobs: int | str = n_jobs_parameter()
    details: bool = parameter(
        False, "Add the best lineage, its confidence at every rank, the runner-up taxa, and why a read is Unassigned."
    )


@dataclass(frozen=True)
class Table:
    """One row per read. Identical reads share their values: read i has ``columns[name][rows[i]]``."""

    ids: list[Hashable]
    rows: np.ndarray
    columns: Columns

    def column(self, name: str) -> np.ndarray:
        return self.columns[name][self.rows]


def classify_reads(reads: Any, scoring: Scoring, settings: ClassifySettings, is_whole: bool = True) -> Table:
    """Classify a list, mapping or file of reads in one pass, scoring each distinct sequence once.

    Whoever classifies reads in parts decides on the whole of them whether to `refuse`.
    """
    checked_values(settings)
    ids: list[Hashable] = []
    distinct = DistinctReads(noting_ids(reads, ids))
    parts = list(
        scoring.map(
            lambda batch: _columns(batch, scoring, settings), distinct, settings.n_jobs, settings.read_orientation
        )
    )
    if not ids:
        raise ValueError("There are no reads to classify. Check that the file is not empty.")
    check_unique(ids, "reads")
    table = Table(
        ids, np.array(distinct.rows), {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    )

    calls = {name: table.column(name) for name in ("Taxon", "Confidence", "Strand")}
    if is_whole and is_mostly_empty(calls):
        refuse(scoring.scorer, calls)
    n_screened = np.count_nonzero(calls["Strand"] == STRANDS[-1])
    if n_screened > len(ids) / 2:
        logger.warning(
            f"Most reads ({n_screened:,} of {len(ids):,}) are unlike the reference or too short, and are Unassigned. "
            "Check that the classifier was fitted on the same marker and region."
        )
    return table


def is_mostly_empty(calls: Any) -> bool:
    """Tell from the result table's columns whether most of the reads that were on target got no posterior."""
    return _count_empty(calls) > np.count_nonzero(calls["Strand"] != STRANDS[-1]) / 2


def refuse(scorer: Scorer, calls: Any) -> None:
    """Raise ValueError if this scorer is of no use for reads that mostly get no posterior."""
    if scorer.refusal:
        raise ValueError(
            f"{_count_empty(calls):,} of {len(calls['Taxon']):,} reads are {scorer.empty_reason}. {scorer.refusal}"
        )


def _count_empty(calls: Any) -> int:
    return np.count_nonzero(
        (calls["Strand"] != STRANDS[-1]) & (calls["Taxon"] == UNASSIGNED) & (abs(calls["Confidence"]) == 1)
    )


def _columns(batch: Batch, scoring: Scoring, settings: ClassifySettings) -> Columns:
    if isinstance(settings.confidence, str):
        support = batch.posterior.support(scoring.taxonomy)
        nodes, confidence = support.cut(0)[0], np.full(len(batch.located.turned), -1.0)
    else:
        support = batch.posterior.support(scoring.taxonomy, settings.confidence_rule)
        nodes, confidence = support.cut(settings.confidence)
    columns = {
        "Taxon": scoring.taxonomy.labels[nodes],
        "Confidence": confidence.round(DECIMALS) + 0.0,  # Adding zero turns -0.0 into 0.0.
        "Strand": STRANDS[np.where(batch.located.on_target, batch.located.turned, -1)],
    }
    return columns | _details(batch, scoring, support, nodes) if settings.details else columns


def _details(batch: Batch, scoring: Scoring, support: Support, calls: np.ndarray) -> Columns:
    labels = scoring.taxonomy.labels
    best = support.cut(0)[0]
    is_chimera = np.zeros(len(calls), bool)
    is_chimera[batch.located.on_target] = scoring.scorer.chimeras(batch.evidence)
    failures = [~batch.located.long_enough, ~batch.located.on_target, best < 0, is_chimera & (calls < 0), calls < 0]
    reasons = np.array(
        ["too short", "unlike the reference", scoring.scorer.empty_reason, "chimera", "low confidence", ""], object
    )
    columns = {"Reason": reasons[np.select(failures, range(len(failures)), -1)], "Best taxon": labels[best]}
    for rank, mass in enumerate(np.where(support.nodes >= 0, support.mass, np.nan).T, start=1):
        columns[f"Rank {rank} confidence"] = mass.round(DECIMALS)
    columns["Runner-up taxa"] = np.array(_runners_up(batch.posterior, best, labels), object)
    for name, values in scoring.scorer.details(batch.evidence).items():
        columns[name] = np.full(len(calls), None, object)
        columns[name][batch.located.on_target] = values
    return columns


def _runners_up(posterior: Posterior, best: np.ndarray, labels: np.ndarray) -> list[str]:
    reads = posterior.reads
    entries = np.flatnonzero((posterior.mass >= MIN_RUNNER_UP) & (posterior.nodes != best[reads]))
    entries = entries[np.lexsort((-posterior.mass[entries], reads[entries]))]
    return [
        " | ".join(f"{labels[posterior.nodes[j]]} ({posterior.mass[j]:.3f})" for j in entries[start:end][:N_RUNNERS_UP])
        for start, end in pairwise(np.searchsorted(reads[entries], np.arange(len(best) + 1)))
    ]
