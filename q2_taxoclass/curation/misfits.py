"""Misfits: records that are nearer to another clade than to the rest of a clade of their own label.

Records that were mislabelled together are near each other, and so would each seem to fit. So a record is judged with
its cluster: itself and its nearest records in the clade, up to MAX_CLUSTER in all. The clade's others are the rest.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.curation.batches import in_batches
from q2_taxoclass.curation.distances import CHANCE_DISTANCE, MAX_CLUSTER, measure_nearest
from q2_taxoclass.reference.leaving_out import leave_out
from q2_taxoclass.reference.library import Library

MIN_SEPARATION = 0.1  # A record that is nearer to another clade by less than a tenth is no misfit.
CLUSTER_COST = 0.4  # A larger cluster must gain so much separation for each unit of the logarithm of its size.
N_OWN_HITS = 16  # A search of one clade needs only enough hits for a cluster and the first records beyond it.
THOROUGH_BUDGET = 16  # times the usual budget. A suspect's own clade is far, and shares only common seeds with it.


class Memberships(NamedTuple):
    """Each row is an owner and one clade of its label, with the distances that show whether it belongs there."""

    owners: np.ndarray
    clades: np.ndarray
    own_distances: np.ndarray  # [row, n]: to the clade's nearest records, ascending, with the owner's own at 0
    other_distances: np.ndarray  # to the nearest record of another clade
    witnesses: np.ndarray  # the owner of that record
    may_not_overlap: np.ndarray  # whether its sequence and the clade's are short enough to be of different regions

    def take(self, rows: np.ndarray) -> "Memberships":
        return Memberships(*(column[rows] for column in self))

    def distances_beyond(self, cluster_sizes: np.ndarray) -> np.ndarray:
        """Return each row's distance to the nearest record of its clade outside a cluster of this size."""
        return self.own_distances[np.arange(len(cluster_sizes)), cluster_sizes]


class Isolation(NamedTuple):
    """How each row of some `Memberships` lies apart from its clade."""

    cluster_sizes: np.ndarray  # the number of records that lie apart together, with the owner's own
    separations: np.ndarray  # the logarithm of how many times further the rest of the clade is than another clade


def find_isolation(library: Library, memberships: Memberships) -> Isolation:
    """Try each size of cluster, and keep for each row the one that lies furthest apart."""
    sizes = np.arange(1, MAX_CLUSTER + 1)
    own_distances = memberships.own_distances.clip(1e-9, CHANCE_DISTANCE)
    to_rest = own_distances[:, 1:]  # [row, size]
    cluster_widths = own_distances[:, :-1]
    to_other = memberships.other_distances.clip(max=CHANCE_DISTANCE)[:, None]
    # A loose cluster does not lie apart, however near the other clade is, so its width counts if that is more.
    separations = np.log(to_rest / np.maximum(to_other, cluster_widths))

    leaves_no_rest = sizes >= library.tree.sizes[memberships.clades, None]
    separations[leaves_no_rest | np.isnan(separations)] = -np.inf
    best = (separations - CLUSTER_COST * np.log(sizes)).argmax(axis=1)
    return Isolation(sizes[best], separations[np.arange(len(best)), best])


def only_misfits(library: Library, memberships: Memberships) -> Memberships:
    return memberships.take(find_isolation(library, memberships).separations > MIN_SEPARATION)


def search_own_clades(library: Library, memberships: Memberships, n_jobs: int | str, budget: float = 1) -> Memberships:
    """Search each row's own clade alone, and return the rows with any nearer records that this finds.

    A search of the whole reference gives only the nearest hits, and those of a misfit are all of other clades.
    """
    index = library.index.with_fixed_budget(budget)

    def search(rows: np.ndarray) -> Memberships:
        batch = memberships.take(rows)
        all_but_own_clade = leave_out(library, batch.owners, batch.clades).hidden._replace(is_inverted=True)
        hits = index.search(library.sequences_of(batch.owners), N_OWN_HITS, hidden=all_but_own_clade)
        nearest = measure_nearest(library, hits, batch.owners)
        found = nearest.in_own_clade[np.arange(len(rows)), library.tree.n_ancestors[batch.clades]]
        return batch._replace(own_distances=np.minimum(batch.own_distances, found))

    return in_batches(search, len(memberships.owners), n_jobs, "Searching the suspects' own clades")
