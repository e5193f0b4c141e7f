"""The one pass over a whole reference, in which each sequence is searched for among the other records."""

from functools import partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import ranges
from q2_taxoclass.curation.batches import in_batches
from q2_taxoclass.curation.distances import (
    CHANCE_DISTANCE,
    MAX_CLUSTER,
    aligned_lengths,
    measure_nearest,
    owner_lengths,
    without_padding,
)
from q2_taxoclass.curation.misfits import Memberships, only_misfits
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.reference.clades import SPECIES
from q2_taxoclass.reference.leaving_out import RECORD, leave_out
from q2_taxoclass.reference.library import Library

N_HITS = 48  # for each sequence, whatever the size of the reference
LARGE_CLADE = 2 * MAX_CLUSTER  # A clade of more records outnumbers any cluster within it.
WHOLE_MARKER_PERCENTILE = 95  # of the records' lengths. The few that are longer hold other regions too.


class Survey(NamedTuple):
    """What the checks start from. The arrays have an item for each owner, and `chimeras` has one for each sequence."""

    misfits: Memberships  # at first sight, since the hits may hold too little of a record's own clade
    unlike_own_clade: Memberships  # the records that seem unrelated to most of a clade of their label, at first sight
    chimeras: Chimeras
    witnesses: np.ndarray  # the owner of the nearest record of another taxon, or -1
    remoteness: np.ndarray  # the distance to the nearest record beyond a cluster of MAX_CLUSTER, whatever its label
    within_species: np.ndarray  # the distance to the nearest other record of its species, or infinity
    between_species: np.ndarray  # and to the nearest of another


def survey_reference(library: Library, n_jobs: int | str) -> Survey:
    library.tree_order  # noqa: B018  # Each thread would otherwise work it out for itself.
    whole_length = np.percentile(np.diff(library.index.offsets), WHOLE_MARKER_PERCENTILE)
    mean_lengths = library.sum_by_clade(owner_lengths(library) * library.owners.copies) / library.tree.sizes
    work = partial(_survey_sequences, library, whole_length - mean_lengths)
    return in_batches(work, len(library.index), n_jobs, "Comparing the records")


def _survey_sequences(library: Library, n_uncovered: np.ndarray, sequences: np.ndarray) -> Survey:
    """`n_uncovered` says for each clade how many bases of the whole marker its records usually lack."""
    tree = library.tree
    first_owners = library.owners.starts[sequences]
    # Only one record is hidden. Any others of the same sequence are found, and under another label are witnesses.
    one_own_record = leave_out(library, first_owners, np.full(len(sequences), RECORD)).hidden
    hits = library.index.search(library.index.sequences(sequences), N_HITS, compare=True, hidden=one_own_record)

    reads, owners = ranges(first_owners, library.owners.starts[sequences + 1])
    nearest = measure_nearest(library, hits, owners, reads)
    lengths = aligned_lengths(hits)[reads]
    leaves = library.leaves_of(owners)
    lineages = tree.lineages[leaves]
    all_rows = np.arange(len(owners))

    def memberships(rows: np.ndarray, depths: np.ndarray) -> Memberships:
        clades = lineages[rows, depths]
        return Memberships(
            owners=owners[rows],
            clades=clades,
            own_distances=nearest.in_own_clade[rows, depths],
            other_distances=nearest.in_other_clade[rows, depths],
            witnesses=nearest.witnesses[rows, depths],
            may_not_overlap=lengths[rows] < n_uncovered[clades],
        )

    # A label is judged at each rank down to the species at which it has a real name.
    is_judged = (lineages >= 0) & tree.has_real_name(lineages) & (tree.levels[lineages] <= SPECIES)
    is_species = is_judged & (tree.levels[lineages] == SPECIES)

    def at_species(distances: np.ndarray) -> np.ndarray:
        return without_padding(np.where(is_species, distances, np.inf).min(axis=1), lengths)

    # A clade above the lowest large one holds all of that one, so a record cannot be more unlike it.
    n_large_clades = ((lineages >= 0) & (tree.sizes[lineages] > LARGE_CLADE)).sum(axis=1)
    is_low = np.arange(lineages.shape[1]) >= n_large_clades[:, None] - 1
    in_low_clades = memberships(*np.nonzero((lineages >= 0) & is_low))
    return Survey(
        misfits=only_misfits(library, memberships(*np.nonzero(is_judged))),
        unlike_own_clade=only_unlike_own_clade(library, in_low_clades),
        chimeras=Chimeras.find(hits, library, ChimeraRule()),
        witnesses=nearest.witnesses[all_rows, tree.n_ancestors[leaves]],
        remoteness=nearest.in_any_clade[:, MAX_CLUSTER],
        within_species=at_species(nearest.in_own_clade[:, :, 1]),  # The first in the list is the record itself.
        between_species=at_species(nearest.in_other_clade),
    )


def only_unlike_own_clade(library: Library, memberships: Memberships) -> Memberships:
    """Return the rows that are as unlike as chance to half of their clade, or to all but a cluster of it."""
    sizes = library.tree.sizes[memberships.clades]
    is_unlike = memberships.distances_beyond((sizes // 2).clip(max=MAX_CLUSTER)) >= CHANCE_DISTANCE
    # The few records of a small clade may all be of another region of the gene.
    is_excused = memberships.may_not_overlap & (sizes <= LARGE_CLADE)
    return memberships.take(is_unlike & ~is_excused)
