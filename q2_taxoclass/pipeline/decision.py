"""The decision: from a batch's posteriors to the columns of the result table."""

from itertools import pairwise

import numpy as np

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.stops import CHIMERA, OFF_CHECKLIST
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
    joining = settings.confidence if settings.ties == "join" and not isinstance(settings.confidence, str) else None
    is_explained = batch.alignments or settings.details or scoring.checklist
    if not (is_explained or joining):
        return columns
    best, stops = support.cut(0)[0], scoring.explainer.explain(batch.posterior, nodes, joining)
    is_joined = stops.joined != ""
    columns["Taxon"][is_joined], columns["Confidence"][is_joined] = (
        stops.joined[is_joined],
        stops.joined_mass[is_joined].round(DECIMALS),
    )
    if not is_explained:
        return columns
    aligned = aligned_columns(batch, best, settings.details)
    failures = [~batch.located.long_enough, ~batch.located.on_target, best < 0, batch.is_chimera, nodes < 0]
    texts = ["too short", "unlike the reference", scoring.scorer.empty_reason, CHIMERA, "low confidence"]
    failure = np.select(failures, range(len(failures)), -1)
    columns |= {name: one for name, one in aligned.items() if name == "Identity"}
    columns |= {
        "Reason": np.where(failure < 0, stops.reasons, np.array(texts, object)[failure]),
        "Candidates": stops.candidates,
    }
    if scoring.checklist:
        is_off, reasons = (nodes >= 0) & scoring.checklist.is_foreign[nodes], columns["Reason"]
        reasons[is_off] = [f"{reason}; {OFF_CHECKLIST}".lstrip("; ") for reason in reasons[is_off]]
    if settings.details:
        columns |= {name: one for name, one in aligned.items() if name == "Coverage"}
        columns["Best taxon"] = scoring.taxonomy.labels[best]
        for rank, mass in enumerate(np.where(support.nodes >= 0, support.mass, np.nan).T, start=1):
            columns[f"Rank {rank} confidence"] = mass.round(DECIMALS)
        columns["Runner-up taxa"] = np.array(_runners_up(batch.posterior, best, scoring.taxonomy.labels), object)
    return columns | aligned


def aligned_columns(batch: Batch, best: np.ndarray, details: bool) -> Columns:
    """Return the columns of a classifier that aligns, which are blank for the reads that are off target."""
    on_target, columns = batch.located.on_target, {}
    if batch.alignments:
        for name, values in batch.alignments.columns(batch.located.stretches, best[on_target], details).items():
            columns[name] = np.full(len(best), np.nan if values.dtype == float else None, values.dtype)
            columns[name][on_target] = values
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
