"""The decision: from the posteriors of some reads to their calls."""

import numpy as np

from q2_taxoclass.core.call_text import MAX_LISTED
from q2_taxoclass.core.calls import Calls, Group, Reason
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.pipeline.reasons import Stops, clades_of
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns

NO_CONFIDENCE = -1.0  # as q2-feature-classifier writes it when the confidence is disabled


def decide(batch: Batch, scoring: Scoring, settings: ClassifySettings, explain: bool = True) -> Calls:
    """Call each read of a batch. Without `explain`, only the reads that are Unassigned get a reason."""
    calls = call_posteriors(batch.posterior, scoring, settings, explain)
    is_unscored = np.diff(batch.posterior.offsets) == 0
    # Each of these causes overrules those before it.
    calls.reasons[batch.is_chimera] = Reason.CHIMERA
    calls.reasons[is_unscored] = Reason.from_text(scoring.scorer.empty_reason)
    calls.reasons[~batch.located.on_target] = Reason.OFF_TARGET
    calls.reasons[~batch.located.long_enough] = Reason.TOO_SHORT
    return calls


def call_posteriors(posterior: Posterior, scoring: Scoring, settings: ClassifySettings, explain: bool = True) -> Calls:
    """Call each row of a posterior, which may be of one read or of several that were pooled."""
    calls = Calls.unexplained(*_cut(posterior, scoring, settings))
    if explain:
        stops = scoring.stop_finder.explain(posterior, calls.clades)
        calls = calls._replace(reasons=stops.reasons, candidates=stops.candidates)
        if settings.ties == "join" and not isinstance(settings.confidence, str):
            _join_ties(calls, stops, settings.confidence)
    calls.reasons[calls.clades < 0] = Reason.LOW_CONFIDENCE
    if scoring.checklist:
        calls.is_off_checklist[:] = (calls.clades >= 0) & scoring.checklist.is_foreign[calls.clades]
    return calls


def _cut(posterior: Posterior, scoring: Scoring, settings: ClassifySettings) -> tuple[np.ndarray, np.ndarray]:
    """Return each read's deepest clade that reaches the confidence, and its probability."""
    if isinstance(settings.confidence, str):
        clades = posterior.best(scoring.taxonomy)
        return clades, np.full(len(clades), NO_CONFIDENCE)
    return posterior.support(scoring.taxonomy, settings.confidence_rule).cut(settings.confidence)


def _join_ties(calls: Calls, stops: Stops, confidence: float) -> None:
    """Give a tied read the group of its rivals, if together they reach the confidence. Species are tried first."""
    is_waiting = calls.reasons == Reason.TIE
    for rivals in stops.below.ends, stops.below.steps:
        is_joined = is_waiting & (rivals.sizes > 1) & (rivals.sizes <= MAX_LISTED)
        is_joined &= rivals.mass * (1 + ROUNDING) >= confidence
        for read, members in zip(np.flatnonzero(is_joined), clades_of(rivals, is_joined), strict=True):
            calls.groups[read] = Group(int(calls.clades[read]), members)
        calls.confidence[is_joined] = rivals.mass[is_joined]
        is_waiting &= ~is_joined


def aligned_columns(batch: Batch, best: np.ndarray, details: bool) -> Columns:
    """Return the columns of a classifier that aligns, which are blank for the reads that are off target."""
    on_target = batch.located.on_target
    columns = {}
    if batch.alignments:
        for name, values in batch.alignments.columns(batch.located.stretches, best[on_target], details).items():
            columns[name] = np.full(len(best), np.nan if values.dtype == float else None, values.dtype)
            columns[name][on_target] = values
    return columns
