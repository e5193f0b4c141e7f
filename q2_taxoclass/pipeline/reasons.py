"""Why a call stops where it does, and what the read may still be.

An end is where a name is complete: a named species, or the last named node of a lineage that has no species. A step is
the next named node below a call that is of a major rank or has no children.

Ties are found here from the probabilities alone, for any classifier.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from q2_taxoclass.core.calls import Reason, as_objects, no_clades
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.pipeline.settings import DEFAULT_CONFIDENCE

if TYPE_CHECKING:
    from q2_taxoclass.pipeline.kernels.rivals import BelowCalls, Rivals

MAJOR_RANKS = [Rank.NONE, *PRINCIPAL]  # A subfamily or a tribe is passed over, but a rank without a title is not.
NEW_AT_RANK = {
    Rank.KINGDOM: Reason.FAR,
    Rank.PHYLUM: Reason.FAR,
    Rank.CLASS: Reason.NEW_CLASS,
    Rank.ORDER: Reason.NEW_ORDER,
    Rank.FAMILY: Reason.NEW_FAMILY,
    Rank.GENUS: Reason.NEW_GENUS,
    Rank.SPECIES: Reason.NEW_SPECIES,
}


class Stops(NamedTuple):
    """For each read, why its call goes no further, and the evidence for that."""

    reasons: np.ndarray  # Reason.NONE for a call that is whole, and for none at all
    candidates: np.ndarray  # a tuple of clades
    below: "BelowCalls"


class StopFinder:
    """Explains calls within one taxonomy. Threads may share it."""

    def __init__(self, taxonomy: Taxonomy, rule: RivalRule) -> None:
        from q2_taxoclass.pipeline.kernels.rivals import RankTables

        self.tables = RankTables(
            lineages=taxonomy.lineages,
            depths=taxonomy.depths,
            is_step=taxonomy.is_named & (np.isin(taxonomy.ranks, MAJOR_RANKS) | ~taxonomy.has_children),
            end_of=ends_of(taxonomy),
        )
        self.taxonomy = taxonomy
        self.rule = rule
        self.new_below = _reasons_for_new_clades(taxonomy)

    @property
    def end_of(self) -> np.ndarray:
        return self.tables.end_of

    def explain(self, posterior: Posterior, clades: np.ndarray) -> Stops:
        """Explain why each read's call stops at its clade."""
        from q2_taxoclass.pipeline.kernels.rivals import look_below

        is_open = (clades >= 0) & (self.end_of[clades] < 0)
        below = look_below(posterior, np.where(is_open, clades, -1), self.tables, self.rule)

        is_tie = _are_tied(below.steps, below.call_mass) | _are_tied(below.ends, below.call_mass)
        # Unnamed references hold at least half of the probability that no named rival of the next rank has.
        is_unnamed = 2 * below.unnamed_mass >= below.call_mass - below.steps.mass
        # A known clade may just miss the confidence. The read is not called new if a new clade has less probability
        # than that one, and less than the other doubts have.
        other_doubt = 1 - below.steps.mass - below.new_mass
        is_unsure = (below.steps.sizes > 0) & (below.new_mass < np.minimum(below.steps.mass, other_doubt))

        # The reason is a new clade, unless one of these holds. Each overrules those before it.
        reasons = self.new_below[clades]
        reasons[is_unsure] = Reason.LOW_CONFIDENCE
        reasons[is_unnamed] = Reason.UNNAMED
        reasons[is_tie] = Reason.TIE
        reasons[~is_open] = Reason.NONE

        # Species say more than the next rank does, unless they hold under half of its probability.
        shows_ends = (below.ends.sizes > 0) & (2 * below.ends.mass >= below.steps.mass)
        shows_ends &= ~is_tie | (below.ends.sizes > 1)  # A tie shows at least two candidates.
        shows_steps = (below.steps.sizes > 0) & ~shows_ends
        candidates = no_clades(len(clades))
        candidates[shows_ends] = clades_of(below.ends, shows_ends)
        candidates[shows_steps] = clades_of(below.steps, shows_steps)
        return Stops(reasons, candidates, below)

    def tied_ends(self, posterior: Posterior) -> np.ndarray:
        """Return for each read a tuple of the species that tie for it, or of the one that it gets, or an empty one."""
        clades, _ = posterior.support(self.taxonomy).cut(DEFAULT_CONFIDENCE)
        stops = self.explain(posterior, clades)
        is_tie = (stops.reasons == Reason.TIE) & (stops.below.ends.sizes > 1)
        tied = no_clades(len(clades))
        tied[is_tie] = clades_of(stops.below.ends, is_tie)
        is_whole = (clades >= 0) & (self.end_of[clades] >= 0)
        tied[is_whole] = as_objects((end,) for end in self.end_of[clades[is_whole]].tolist())
        return tied


def clades_of(rivals: "Rivals", is_wanted: np.ndarray) -> np.ndarray:
    """Return a tuple of the rivals of each wanted read. Reads with the same rivals share one, which saves memory."""
    content = rivals.clades[: rivals.offsets[-1]].tobytes()
    bounds = rivals.offsets * rivals.clades.itemsize
    starts = bounds[:-1][is_wanted].tolist()
    stops = bounds[1:][is_wanted].tolist()
    runs = [content[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return as_objects(map(_as_tuple, runs))


@lru_cache(1 << 16)
def _as_tuple(clades: bytes) -> tuple[int, ...]:
    return tuple(np.frombuffer(clades, np.int32).tolist())


def _are_tied(rivals: "Rivals", call_mass: np.ndarray) -> np.ndarray:
    """Mark the reads with several rivals, inside the call or not, whose total is at least half the call's mass."""
    return (rivals.sizes > 1) & (2 * rivals.mass >= call_mass)


def ends_of(taxonomy: Taxonomy) -> np.ndarray:
    """Return each node's end. It is NO_END for a node above the ends, and UNNAMED_END if the end has no real name."""
    from q2_taxoclass.pipeline.kernels.rivals import NO_END, UNNAMED_END

    species = taxonomy.ancestors(Rank.SPECIES)
    is_in_species = (species >= 0) & (taxonomy.ranks[species] == Rank.SPECIES)
    ends = np.where(is_in_species, species, np.arange(len(species))).astype(np.int32)
    ends[~taxonomy.is_named[ends]] = UNNAMED_END
    ends[taxonomy.has_children & ~is_in_species] = NO_END
    return ends


def _reasons_for_new_clades(taxonomy: Taxonomy) -> np.ndarray:
    """Return what a new clade under each node would be, which the highest major rank below that node tells."""
    no_children = len(Rank)
    rank_below = np.full(len(taxonomy.lineages), no_children)
    for depth in range(taxonomy.n_ranks, 1, -1):
        children = np.flatnonzero(taxonomy.depths == depth)
        own_ranks = taxonomy.ranks[children]
        major_ranks = np.where(np.isin(own_ranks, MAJOR_RANKS), own_ranks, rank_below[children])
        np.minimum.at(rank_below, taxonomy.lineages[children, depth - 2], major_ranks)
    reasons = np.full(len(rank_below), Reason.NEW_TAXON, np.uint8)
    for rank, reason in NEW_AT_RANK.items():
        reasons[rank_below == rank] = reason
    reasons[(taxonomy.depths == 1) & (rank_below == Rank.NONE)] = Reason.FAR
    return reasons
