"""How likely it is that a misfit's label is wrong: a logistic model of six measurements."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from q2_taxoclass.curation.distances import CHANCE_DISTANCE, PADDING_DISTANCE
from q2_taxoclass.curation.misfits import MIN_SEPARATION, Memberships, find_isolation
from q2_taxoclass.reference.library import Library


class Terms(NamedTuple):
    """The model's measurements. This tuple holds either their weights or, for some misfits, their logarithms."""

    separation: np.ndarray | float  # as in `Isolation`. It is a logarithm there, and the model takes that of it again.
    gap: np.ndarray | float  # the edits per base by which the rest of its clade is further than another clade
    placement: np.ndarray | float  # the odds that neighbors gives another clade, once the record's own is left out
    cluster_size: np.ndarray | float  # the records that lie apart together
    rest_size: np.ndarray | float  # the other records of its clade
    disorder: np.ndarray | float  # the clade's other misfits, against the number that any clade may have


# These were fitted to labels that were swapped in six references, with seed 0 of benchmarks/curation.py. Those swaps
# are of single records, so the weight of `cluster_size` is set by hand.
WEIGHTS = Terms(separation=0.97, gap=0.59, placement=0.32, cluster_size=-1.8, rest_size=1.06, disorder=-0.65)
INTERCEPT = -0.3  # With this, about 1.5% of RefSeq's records are suspects.

PLACEMENT_DOUBT = 0.02  # is added to the probabilities for and against a placement, so that its odds stay finite.
MAX_REST_SIZE = 20  # More records than this show no better where a clade lies.
USUAL_MISFIT_SHARE = 0.02  # of the owners of a clade that is in good order
COMPARABLE_SEPARATION = 0.6  # A misfit is excused only by others that have at least this share of its separation.


def mislabel_probabilities(
    library: Library, misfits: Memberships, placement_probabilities: np.ndarray, log_disorder: np.ndarray
) -> np.ndarray:
    cluster_sizes, separations = find_isolation(library, misfits)
    to_rest = misfits.distances_beyond(cluster_sizes).clip(max=CHANCE_DISTANCE)
    gaps = (to_rest - misfits.other_distances).clip(min=0)
    rest_sizes = library.tree.sizes[misfits.clades] - cluster_sizes
    odds = (placement_probabilities + PLACEMENT_DOUBT) / (1 + PLACEMENT_DOUBT - placement_probabilities)
    logarithms = Terms(
        separation=np.log(separations.clip(min=1e-9)),
        gap=np.log(gaps + PADDING_DISTANCE),
        placement=np.log(odds),
        cluster_size=np.log(cluster_sizes),
        rest_size=np.log(rest_sizes.clip(1, MAX_REST_SIZE)),
        disorder=log_disorder,
    )
    log_odds = np.zeros(len(cluster_sizes))
    for weight, logarithm in zip(WEIGHTS, logarithms, strict=True):
        log_odds += weight * logarithm
    return np.where(separations > MIN_SEPARATION, expit(log_odds + INTERCEPT), 0)


def log_disorder_of_clades(library: Library, misfits: Memberships) -> np.ndarray:
    """Return for each misfit the logarithm of how many times more misfits its clade has than one in good order.

    In a clade that is scattered anyway, one more record that lies apart says little. The result is then positive.
    """
    cluster_sizes, separations = find_isolation(library, misfits)

    # Each clade gets its own range of numbers, so that one sorted array can count the misfits of all of them.
    range_width = separations.max(initial=0) + 1
    range_starts = misfits.clades * range_width
    ordered = np.sort(range_starts + separations)
    first_comparable = np.searchsorted(ordered, range_starts + (COMPARABLE_SEPARATION * separations).astype(float))
    n_comparable = np.searchsorted(ordered, range_starts + float(range_width)) - first_comparable

    n_in_own_cluster = np.ceil(cluster_sizes / library.owners.copies[misfits.owners])  # in owners, as the misfits are
    n_others = (n_comparable - n_in_own_cluster).clip(min=0)
    n_owners = library.sum_by_clade(np.ones(len(library.owners.taxa)))[misfits.clades]
    return np.log((n_others + 0.5) / (USUAL_MISFIT_SHARE * n_owners + 1))  # The 0.5 and the 1 steady small counts.
