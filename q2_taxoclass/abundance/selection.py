"""Which proposed templates are real. Templates are in order: the accepted ones, then the proposed from the largest."""

import numpy as np

from q2_taxoclass.abundance.errors import ErrorModel, cost_of_differences
from q2_taxoclass.abundance.matches import Matches
from q2_taxoclass.abundance.origins import PARENT_FOLD, cost_of_joins, count_reads, find_origins
from q2_taxoclass.abundance.pools import MIN_READS


def are_explained(to_earlier: Matches, sizes: np.ndarray, errors: ErrorModel) -> np.ndarray:
    """Mark the proposed templates that are a common misreading of an earlier one, or a chimera of earlier ones.

    `to_earlier` has a row for each that is proposed, and `sizes` has the reads of all.
    """
    edits = to_earlier.edits[:, 0]
    nats = errors.nats_per_edit(to_earlier)
    own_sizes = sizes[len(sizes) - len(edits) :]
    expected_copies = sizes[to_earlier.templates[:, 0]] * np.exp(-nats * edits)
    is_misreading = (edits < 1) | (expected_copies >= own_sizes - 1)

    beats_references = to_earlier.mosaic_edits + cost_of_joins(to_earlier, nats) / nats < to_earlier.reference_edits
    # A new organism also gains by a mosaic of its relatives, but most of its differences remain.
    leaves_few_edits = to_earlier.mosaic_edits <= edits / 2
    has_common_parents = sizes[to_earlier.parents].min(axis=1) >= PARENT_FOLD * own_sizes
    return is_misreading | (beats_references & leaves_few_edits & has_common_parents)


def supported_sizes(
    matches: Matches, copies: np.ndarray, accepted_sizes: np.ndarray, differences: np.ndarray, errors: ErrorModel
) -> np.ndarray:
    """Return the reads of each template, which is 0 for a proposed one that these reads do not bear out.

    `differences` has the `own_differences` of each proposed template.
    """
    n_accepted = len(accepted_sizes)
    earlier_sizes = np.append(accepted_sizes, np.zeros(len(differences)))
    nearest = np.where(matches.n_joins == 0, matches.templates[:, 0], -1)
    sizes = earlier_sizes + count_reads(nearest, copies, len(earlier_sizes))

    length = np.median(matches.lengths[nearest >= 0]) if (nearest >= 0).any() else 1
    gains = _gains_over_earlier(matches, copies, nearest, sizes, errors)
    is_kept = np.append(np.ones(n_accepted, bool), gains[n_accepted:] >= cost_of_differences(differences, length))

    while True:
        origins = find_origins(matches, copies, np.where(is_kept, sizes, 0), errors)
        sizes = earlier_sizes + count_reads(origins.copied, copies, len(sizes))
        is_too_small = is_kept & (sizes < MIN_READS)
        if not is_too_small.any():
            return sizes
        is_kept &= ~is_too_small


def _gains_over_earlier(
    matches: Matches, copies: np.ndarray, nearest: np.ndarray, sizes: np.ndarray, errors: ErrorModel
) -> np.ndarray:
    """Return the nats by which each template makes its nearest reads likelier than the templates before it do."""
    reads = np.flatnonzero(nearest >= 0)
    matches = matches.take(reads)
    scores = np.log(sizes[matches.templates].clip(min=1)) - errors.nats_per_edit(matches)[:, None] * matches.edits
    is_earlier = (matches.templates >= 0) & (matches.templates < nearest[reads, None])
    gains = scores[:, 0] - np.where(is_earlier, scores, -np.inf).max(axis=1)
    return np.bincount(nearest[reads], copies[reads] * gains.clip(min=0), len(sizes))
