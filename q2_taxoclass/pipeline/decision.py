"""The decision: from the posteriors of some reads to their calls."""

from typing import TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.calls import CHOSEN_BY, Calls, Reason, as_objects
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.sequences import ranges
from q2_taxoclass.pipeline.groups import MarkerGroups
from q2_taxoclass.pipeline.reasons import Stops, clades_of
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns

if TYPE_CHECKING:
    from q2_taxoclass.pipeline.kernels.rivals import Rivals

NO_CONFIDENCE = -1.0  # as q2-feature-classifier writes it when the confidence is disabled


def decide(batch: Batch, scoring: Scoring, settings: ClassifySettings, explain: bool = True) -> Calls:
    """Call each read of a batch. Without `explain`, only chimeras, outgroups and Unassigned reads get a reason."""
    calls = call_posteriors(batch.posterior, scoring, settings, batch.unaided if explain else None, explain)
    is_unscored = np.diff(batch.posterior.offsets) == 0
    # Each of these causes overrules those before it.
    calls.reasons[batch.is_chimera] = Reason.CHIMERA
    calls.reasons[is_unscored] = Reason.from_text(scoring.scorer.empty_reason)
    calls.reasons[~batch.located.on_target] = Reason.OFF_TARGET
    calls.reasons[~batch.located.long_enough] = Reason.TOO_SHORT
    calls.reasons[batch.outgroups > 0] = batch.outgroups[batch.outgroups > 0]
    return calls


def call_posteriors(
    posterior: Posterior,
    scoring: Scoring,
    settings: ClassifySettings,
    unaided: Posterior | None = None,
    explain: bool = True,
) -> Calls:
    """Call each row of a posterior, which may be of one read or of several that were pooled.

    `unaided` has the same rows without the habitat, weights or checklist, and shows which names those chose.
    """
    calls = _cut(posterior, scoring, settings)
    if explain:
        stops = scoring.stop_finder.explain(posterior, calls.clades)
        calls = calls._replace(reasons=stops.reasons, candidates=stops.candidates)
        if settings.ties == "join" and not isinstance(settings.confidence, str):
            _join_ties(calls, stops, scoring.groups, settings.confidence)
    if unaided is not None:
        _mark_chosen(calls, unaided, scoring, settings)
    calls.reasons[calls.clades < 0] = Reason.LOW_CONFIDENCE
    if scoring.prior and scoring.prior.source == "checklist":
        calls.is_off_checklist[:] = (calls.clades >= 0) & scoring.prior.is_foreign[calls.clades]
    return calls


def _cut(posterior: Posterior, scoring: Scoring, settings: ClassifySettings) -> Calls:
    """Call each read's deepest clade that reaches the confidence."""
    support = posterior.support(scoring.taxonomy, settings.rule)
    best, _ = support.cut(0)
    if isinstance(settings.confidence, str):
        return Calls.unexplained(best, np.full(len(best), NO_CONFIDENCE))
    return Calls.unexplained(*support.cut(settings.confidence), best)


def _join_ties(calls: Calls, stops: Stops, groups: MarkerGroups, confidence: float) -> None:
    """Give each tied read a group that reaches the confidence, if there is one.

    That is one of the marker's groups if possible, so that an organism's reads get one name. Otherwise it is made of
    the read's own rivals: its species, or else its clades of the next rank.
    """
    least = confidence / (1 + ROUNDING)
    is_tie = calls.reasons == Reason.TIE
    leaders, mass = _likeliest_groups(stops.below.ends, is_tie, groups)
    is_joined = (leaders >= 0) & (mass >= least)
    calls.groups[is_joined] = as_objects(groups.of(leaders[is_joined]))
    calls.confidence[is_joined] = mass[is_joined]

    for rivals in stops.below.ends, stops.below.steps:
        is_joined = is_tie & ~calls.is_joined & (rivals.sizes > 1) & (rivals.mass >= least)
        listed = clades_of(rivals, is_joined)
        calls.groups[is_joined] = as_objects(map(groups.gather, listed))
        calls.candidates[is_joined] = listed
        calls.confidence[is_joined] = rivals.mass[is_joined]


def _likeliest_groups(rivals: "Rivals", is_tie: np.ndarray, groups: MarkerGroups) -> tuple[np.ndarray, np.ndarray]:
    """Return for each tied read the leader of the marker's group that holds most of its rivals' mass, and that mass.

    The leader is -1 if none of the rivals is in a group.
    """
    tied = np.flatnonzero(is_tie)
    rows, entries = ranges(rivals.offsets[tied], rivals.offsets[tied + 1])
    leaders = groups.leaders_of(rivals.clades[entries])
    is_grouped = leaders >= 0
    pairs, pair_of = np.unique(tied[rows[is_grouped]] << 32 | leaders[is_grouped], return_inverse=True)
    pair_mass = np.bincount(pair_of, rivals.clade_mass[entries[is_grouped]], len(pairs))
    pair_reads, pair_leaders = np.divmod(pairs, 1 << 32)

    most = np.zeros(len(is_tie))
    np.maximum.at(most, pair_reads, pair_mass)
    is_likeliest = pair_mass == most[pair_reads]
    likeliest = np.full(len(is_tie), -1)
    np.maximum.at(likeliest, pair_reads[is_likeliest], pair_leaders[is_likeliest])
    return likeliest, most


def _mark_chosen(calls: Calls, unaided: Posterior, scoring: Scoring, settings: ClassifySettings) -> None:
    """Mark each name that the read would not have got without the prior, and show its unaided candidates."""
    taxonomy = scoring.taxonomy
    alone = call_posteriors(unaided, scoring, settings, explain=bool(calls.is_joined.any()))
    named = taxonomy.ancestors_at(calls.clades, taxonomy.named_depths[calls.clades])
    agreed = taxonomy.common_ancestors(named, alone.clades)
    is_chosen = agreed != named
    for read in np.flatnonzero(calls.is_joined):
        group = calls.groups[read]
        is_another_group = group != alone.groups[read]
        was_named_as_member = scoring.stop_finder.end_of[alone.clades[read]] in group.members
        is_chosen[read] = is_another_group and not was_named_as_member

    calls.reasons[is_chosen] = CHOSEN_BY[scoring.prior_source]
    candidates = scoring.stop_finder.explain(unaided, np.where(is_chosen, agreed, -1)).candidates
    for read in np.flatnonzero(is_chosen).tolist():
        end = int(scoring.stop_finder.end_of[calls.clades[read]])
        calls.candidates[read] = candidates[read]
        if end >= 0 and end not in candidates[read]:
            # The prior chose a species that was not among the likeliest.
            calls.candidates[read] = (*candidates[read], end)


def aligned_columns(batch: Batch, best: np.ndarray, details: bool, own_depths: np.ndarray | None = None) -> Columns:
    """Return the columns of a classifier that aligns, which are blank for the reads that are off target."""
    if batch.alignments is None:
        return {}
    if own_depths is None:
        own_depths = np.zeros(len(best), np.int64)
    on_target = batch.located.on_target
    found = batch.alignments.columns(batch.located.stretches, best[on_target], own_depths[on_target], details)
    columns = {}
    for name, values in found.items():
        columns[name] = np.full(len(best), np.nan if values.dtype == float else None, values.dtype)
        columns[name][on_target] = values
    return columns
