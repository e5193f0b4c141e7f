"""Finding a taxon that has far more of a read's hashed k-mers than chance would give it."""

import numpy as np

from q2_taxoclass.core.kernels.jit import kernel
from q2_taxoclass.core.sequences import N_BUCKETS

WIDTH = 64  # bytes, or one cache line
BLOCK = 8 * WIDTH  # taxa that are tried together
MAX_BYTE = 255


@kernel
def presence_table(starts: np.ndarray, buckets: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8[n_blocks, N_BUCKETS, WIDTH], with a bit for each bucket of each taxon, and float[n_blocks, BLOCK],
    with the share of a random read's k-mers that each taxon has.

    Taxa are dealt to the blocks in turn, so that the first block samples the whole tree and settles most reads.
    """
    n_blocks = (len(starts) - 2) // BLOCK + 1
    table, shares = np.zeros((n_blocks, N_BUCKETS, WIDTH), np.uint8), np.zeros((n_blocks, BLOCK))
    for block in range(n_blocks):
        for place, taxon in enumerate(range(block, len(starts) - 1, n_blocks)):
            for bucket in buckets[starts[taxon] : starts[taxon + 1]]:
                table[block, bucket, place % WIDTH] |= 1 << place // WIDTH
                shares[block, place] += chance[bucket]
    return table, shares


@kernel
def count_shared(rows: np.ndarray, distinct: np.ndarray, tally: np.ndarray, shared: np.ndarray) -> None:
    """Set shared[i] to the number of these buckets that taxon i of a block has. `tally` is uint8[BLOCK], to work in."""
    shared[:] = 0
    for first in range(0, len(distinct), MAX_BYTE):
        tally[:] = 0
        for bucket in distinct[first : first + MAX_BYTE]:
            row = rows[bucket]
            for bit in range(8):
                part, mask = tally[bit * WIDTH : (bit + 1) * WIDTH], np.uint8(1 << bit)
                for i in range(WIDTH):
                    part[i] += np.uint8(row[i] & mask != 0)
        for i in range(BLOCK):
            shared[i] += tally[i]


@kernel
def log_ratio(shared: int, n: int, chance: float) -> float:
    """The binomial log likelihood of `shared` hits in `n` at their own rate, less that at the rate of chance."""
    ratio = shared * np.log(shared / (n * chance))
    return ratio + (n - shared) * np.log((n - shared) / (n * (1 - chance))) if shared < n else ratio


@kernel
def best_ratios(
    buckets: np.ndarray, starts: np.ndarray, table: np.ndarray, shares: np.ndarray, enough: np.ndarray
) -> np.ndarray:
    """Return each read's largest `log_ratio` over the taxa, or the first one found that is above enough[read]."""
    best = np.zeros(len(starts) - 1)
    distinct, last_read = np.empty(N_BUCKETS, np.uint16), np.full(N_BUCKETS, -1)
    tally, shared = np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.int32)
    for read in range(len(best)):
        n = 0
        for bucket in buckets[starts[read] : starts[read + 1]]:
            if last_read[bucket] != read:
                last_read[bucket], distinct[n] = read, bucket
                n += 1
        for block in range(len(table)):
            count_shared(table[block], distinct[:n], tally, shared)
            for i, chance in enumerate(shares[block]):
                excess = shared[i] - n * chance
                # The ratio is at most chi-squared, which needs no logarithm.
                if excess > 0 and chance > 0 and excess * excess > best[read] * n * chance * (1 - chance):
                    best[read] = max(best[read], log_ratio(shared[i], n, chance))
            if best[read] > enough[read]:
                break
    return best
