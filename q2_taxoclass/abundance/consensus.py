"""The consensus of some reads of one organism."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.matching import no_placements
from q2_taxoclass.abundance.reads import DistinctReads
from q2_taxoclass.search.index import Index

N_READS = 32  # With 12% errors, more reads mend under one base in a thousand.
N_DRAFT_READS = 7  # The draft is one of the best few.
MAX_ROUNDS = 3


class Pool(NamedTuple):
    """Some distinct reads that may be of one organism, with the best first."""

    members: np.ndarray
    draft: bytes | None = None
    guide: np.void = no_placements(1)[0]  # PLACEMENT: a near reference, which votes on the gaps


def consensus_of(pool: Pool, reads: DistinctReads, references: Index | None = None) -> bytes:
    """Align each read to a draft, give the draft's every base and gap to the majority, and repeat."""
    from q2_taxoclass.abundance.kernels.consensus import polish

    members = pool.members[:N_READS]
    copies = reads.copies[members]
    if 2 * copies[0] > copies.sum():
        return reads.take(members[:1]).bases.tobytes()
    sequences = reads.take(members)
    draft = pool.draft
    if draft is None:
        deviations = abs(sequences.lengths - np.median(sequences.lengths))
        draft = list(sequences)[deviations[:N_DRAFT_READS].argmin()]
    guide = b""
    if references is not None and pool.guide["reference"] >= 0:
        (guide,) = references.sequences(np.array([pool.guide["reference"]], np.int64))
        guide = guide[max(pool.guide["diagonal"], 0) :]
    for _ in range(MAX_ROUNDS):
        polished = polish(draft, sequences, copies, guide)
        if polished == draft:
            break
        draft = polished
    return draft


def members_of(keys: np.ndarray, copies: np.ndarray, ranking: np.ndarray) -> dict[int, np.ndarray]:
    """Return the places that have each key from 0 up: those with most copies first, and then by rising `ranking`."""
    order = np.lexsort((ranking, -copies, keys))
    distinct, starts = np.unique(keys[order], return_index=True)
    groups = zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
    return {key: places for key, places in groups if key >= 0}
