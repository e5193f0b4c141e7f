"""The decision: from a batch's posteriors to the columns of the result table."""

from itertools import pairwise

import numpy as np

from q2_taxoclass.core.posterior import Posterior, Support
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns

NO_STRAND = "unknown"  # of a read that did not pass the screen
STRANDS = np.array(["same", "reverse-complement", NO_STRAND], object)
DECIMALS = 6
N_RUNNERS_UP = 3
MIN_RUNNER_UP = 0.001


def decide(batch: Batch, scoring: Scoring, settings: ClassifySettings) -> Columns:
    """Cut each read's lineage at the confidence."""
    if isinstance(settings.confidence, str):
        support = batch.posterior.support(scoring.taxonomy)
        nodes, confidence = support.cut(0)[0], np.full(len(batch.located.is_reverse), -1.0)
    else:
        support = batch.posterior.support(scoring.taxonomy, settings.confidence_rule)
        nodes, confidence = support.cut(settings.confidence)
    columns = {
        "Taxon": scoring.taxonomy.labels[nodes],
        "Confidence": confidence.round(DECIMALS) + 0.0,  # Adding zero turns -0.0 into 0.0.
        "Strand": STRANDS[np.where(batch.located.on_target, batch.located.is_reverse, -1)],
    }
    return columns | _details(batch, scoring, support, nodes) if settings.details else columns


def _details(batch: Batch, scoring: Scoring, support: Support, calls: np.ndarray) -> Columns:
    labels = scoring.taxonomy.labels
    best = support.cut(0)[0]
    is_chimera = batch.is_chimera
    failures = [~batch.located.long_enough, ~batch.located.on_target, best < 0, is_chimera & (calls < 0), calls < 0]
    reasons = np.array(
        ["too short", "unlike the reference", scoring.scorer.empty_reason, "chimera", "low confidence", ""], object
    )
    columns = {"Reason": reasons[np.select(failures, range(len(failures)), -1)], "Best taxon": labels[best]}
    for rank, mass in enumerate(np.where(support.nodes >= 0, support.mass, np.nan).T, start=1):
        columns[f"Rank {rank} confidence"] = mass.round(DECIMALS)
    columns["Runner-up taxa"] = np.array(_runners_up(batch.posterior, best, labels), object)
    for name, values in batch.alignments.details().items() if batch.alignments else ():
        columns[name] = np.full(len(calls), None, object)
        columns[name][batch.located.on_target] = values
    return columns


def _runners_up(posterior: Posterior, best: np.ndarray, labels: np.ndarray) -> list[str]:
    posterior = posterior.merged(posterior.reads, posterior.nodes, posterior.mass)
    reads = posterior.reads
    entries = np.flatnonzero((posterior.mass >= MIN_RUNNER_UP) & (posterior.nodes != best[reads]))
    entries = entries[np.lexsort((-posterior.mass[entries], reads[entries]))]
    return [
        " | ".join(f"{labels[posterior.nodes[j]]} ({posterior.mass[j]:.3f})" for j in entries[start:end][:N_RUNNERS_UP])
        for start, end in pairwise(np.searchsorted(reads[entries], np.arange(len(best) + 1)))
    ]
