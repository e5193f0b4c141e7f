"""Which known species a sequence may be of, beyond what its call says.

A genome has several copies of a long gene, such as 16S, and a reference shows only one or two. So a long sequence can
be some way from its own species' references. A short one has no such excuse, since its copies seldom differ.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.matching import no_placements
from q2_taxoclass.core.calls import CHOSEN_BY, Calls, Reason
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.pipeline.groups import LONG_SEQUENCE
from q2_taxoclass.pipeline.scoring import Batch, Scoring

GENOME_DIVERGENCE = 0.006  # edits per base by which the copies of 16S in one genome commonly differ
SPECIES_DIVERGENCE = 0.013  # Whole 16S genes that are further apart are of different species.
ERRORS_PER_GAP = 2.5  # of a consensus, as of the Nanopore reads that it is made from
# The probability of being of any known taxon, at which a sequence may be of one. Errors lower that of a long read.
LEAST_KNOWN_IF_LONG = 0.1
LEAST_KNOWN_IF_SHORT = 0.5
LIKELY_SHARE = 0.1  # times the probability of the likeliest known taxon, as for the candidates of a call
UNDECIDED = (Reason.TIE, Reason.LOW_CONFIDENCE)


class NearestHits(NamedTuple):
    """The best hit of each sequence of a batch. One without any has NaN, or no reference."""

    references: np.ndarray  # PLACEMENT
    identities: np.ndarray
    lengths: np.ndarray  # of its stretch
    gaps: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "NearestHits":
        on_target = batch.located.on_target
        nearest = cls(no_placements(len(on_target)), *np.full((3, len(on_target)), np.nan))
        if batch.alignments is None:
            return nearest
        hits = batch.alignments.hits
        n_hits = np.diff(hits.offsets)
        has_hits = n_hits > 0
        starts = hits.offsets[:-1][has_hits]
        scores = hits.table["score"]
        best = np.flatnonzero(scores == np.maximum.reduceat(scores, starts).repeat(n_hits[has_hits]))
        table = hits.table[best[np.searchsorted(best, starts)]]

        aligned = np.flatnonzero(on_target)[has_hits]
        nearest.references["reference"][aligned] = table["reference"]
        nearest.references["diagonal"][aligned] = table["diagonal"]
        nearest.identities[aligned] = hits._replace(table=table).identity
        nearest.lengths[aligned] = batch.located.stretches.lengths[has_hits]
        nearest.gaps[aligned] = hits.gaps[has_hits]
        return nearest

    def divergences(self, most_errors: np.ndarray | float) -> np.ndarray:
        """Return each long sequence's edits per base, less the errors that its gaps show. Any other gets NaN."""
        errors = np.minimum(ERRORS_PER_GAP * self.gaps / self.lengths, most_errors)
        return np.where(self.lengths >= LONG_SEQUENCE, 1 - self.identities - errors, np.nan)


def as_known_species(batch: Batch, divergences: np.ndarray, taxonomy: Taxonomy) -> Batch:
    """Rule out a new species for the templates that are as near to a reference as the genes of one genome are.

    The consensus of a genome's genes is none of them. The probability goes to the known species of the same genus.
    """
    is_known = divergences <= GENOME_DIVERGENCE
    genera = taxonomy.ancestors(Rank.SUBGENUS)
    is_genus = np.isin(np.arange(len(genera)), genera[taxonomy.ranks == Rank.SPECIES])

    def without_new_species(posterior: Posterior) -> Posterior:
        reads = posterior.reads
        nodes = posterior.nodes
        is_new = is_known[reads] & (nodes >= len(taxonomy)) & is_genus[nodes]
        _, genus_of = np.unique(reads * (len(genera) + 1) + genera[nodes], return_inverse=True)
        totals = np.bincount(genus_of, posterior.mass)[genus_of]
        known = np.bincount(genus_of, np.where(is_new, 0, posterior.mass))[genus_of]
        kept = np.flatnonzero(~is_new | (known == 0))
        scales = np.divide(totals, known, out=np.ones(len(known)), where=known > 0)
        return posterior.merged(reads[kept], nodes[kept], (posterior.mass * scales)[kept])

    batch = batch._replace(posterior=without_new_species(batch.posterior))
    if batch.unaided:
        unaided = without_new_species(batch.unaided)
        batch = batch._replace(find_unaided=lambda: unaided)
    return batch


def open_species(calls: Calls, unaided: Posterior, divergences: np.ndarray, scoring: Scoring) -> np.ndarray:
    """Return for each sequence a tuple of the species that its call leaves open, which is empty for most."""
    species_of = scoring.stop_finder.end_of
    is_taxon = unaided.nodes < len(scoring.taxonomy)
    known = unaided._replace(mass=np.where(is_taxon, unaided.mass, 0))
    probabilities = np.bincount(known.reads, known.mass, len(divergences))
    is_long = ~np.isnan(divergences)
    is_undecided = np.isin(calls.reasons, UNDECIDED)
    is_chosen = np.isin(calls.reasons, list(CHOSEN_BY.values()))
    open_to = np.empty(len(divergences), object)
    open_to.fill(())

    # A short sequence is open to its candidates, unless they are whole genera. What a prior chose is always open.
    is_listed = is_undecided & ~is_long & (probabilities >= LEAST_KNOWN_IF_SHORT)
    for read in np.flatnonzero(is_listed | is_chosen):
        candidates = calls.candidates[read]
        if candidates and species_of[candidates[0]] >= 0:
            open_to[read] = candidates

    # A long one is open to its likeliest known species, even if it looks more like a new one.
    may_be_known = (probabilities >= LEAST_KNOWN_IF_LONG) | (divergences <= SPECIES_DIVERGENCE)
    is_open = is_undecided | is_chosen | (calls.reasons == Reason.NEW_SPECIES)
    for read in np.flatnonzero(is_long & may_be_known & is_open):
        entries = slice(known.offsets[read], known.offsets[read + 1])
        mass = known.mass[entries]
        species = species_of[known.nodes[entries][mass >= LIKELY_SHARE * mass.max()]]
        open_to[read] = tuple(np.unique(species[species >= 0]).tolist())
    return open_to
