"""The consensus of some reads of one organism."""

import edlib
import numpy as np

from q2_taxoclass.core.sequences import Sequences

N_READS = 32  # With 12% errors, more reads mend under one base in a thousand.
ROUND_READS = (7, N_READS, N_READS)  # The first round only mends the draft's own errors, for which a few reads do.


def consensus_of(reads: list[bytes], copies: np.ndarray) -> bytes:
    """Return the base codes that most of these reads have, which lie on one strand. The best reads come first.

    Each read is aligned to a draft, whose every base and gap then goes to the majority.
    """
    from q2_taxoclass.abundance.kernels.consensus import add_votes, write_majority

    if 2 * copies.max() >= copies.sum():
        return reads[copies.argmax()]
    usual = np.median(list(map(len, reads)))
    draft = min(reads[: ROUND_READS[0]], key=lambda read: abs(len(read) - usual))
    for n_reads in ROUND_READS:
        packed, votes = Sequences.pack(reads[:n_reads]), np.zeros((len(draft) + 1, 2, 17))
        paths = Sequences.pack(edlib.align(read, draft, task="path")["cigar"].encode() for read in reads[:n_reads])
        add_votes(*packed.arrays, *paths.arrays, copies.astype(float), votes)
        bases = np.empty(2 * len(draft) + 1, np.uint8)
        earlier, draft = draft, bases[: write_majority(votes, float(copies[:n_reads].sum()), bases)].tobytes()
        if draft == earlier and n_reads >= min(len(reads), N_READS):
            break
    return draft
