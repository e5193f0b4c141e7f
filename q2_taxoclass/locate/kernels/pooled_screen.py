"""Finding a taxon that has far more of a read's hashed k-mers than chance would give it."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import N_BUCKETS
from q2_taxoclass.runtime.jit import inner_kernel, kernel

WORDS = 8  # one cache line
BLOCK = 64 * WORDS  # taxa that are tried together
MAX_BYTE = 255
LOW_BITS = uint64(0x0101010101010101)


@kernel
def presence_table(
    starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray, least: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the buckets in which each taxon's count is at least least[taxon].

    Returns uint64[n_blocks, N_BUCKETS, WORDS], with a bit for each taxon, and float[n_kinds, n_blocks, BLOCK], with
    each taxon's sum of chance[bucket, kind]. Taxa are dealt to the blocks in turn, so that the first block samples the
    whole tree and settles most reads.
    """
    n_blocks, n_kinds = (len(starts) - 2) // BLOCK + 1, chance.shape[1]
    table, shares = np.zeros((n_blocks, N_BUCKETS, WORDS), uint64), np.zeros((n_kinds, n_blocks, BLOCK))
    for block in range(n_blocks):
        for place, taxon in enumerate(range(block, len(starts) - 1, n_blocks)):
            for entry in range(starts[taxon], starts[taxon + 1]):
                if counts[entry] >= least[taxon]:
                    table[block, buckets[entry], place // 64] |= uint64(1) << uint64(place % 64)
                    for kind in range(n_kinds):
                        shares[kind, block, place] += chance[buckets[entry], kind]
    return table, shares


@inner_kernel
def count_shared(rows: np.ndarray, distinct: np.ndarray, words: np.ndarray, shared: np.ndarray) -> None:
    """Set shared[i] to how many of these buckets taxon i of a block has. `words` is uint64[WORDS, MAX_BYTE] of room."""
    for i in range(BLOCK):
        shared[i] = 0
    for first in range(0, len(distinct), MAX_BYTE):
        part = distinct[first : first + MAX_BYTE]
        for i in range(len(part)):  # Copied side by side, the words can be summed several at a time.
            for word in range(WORDS):
                words[word, i] = rows[part[i], word]
        for word in range(WORDS):
            for bit in range(8):
                tally = uint64(0)  # eight counts of one byte each
                for i in range(len(part)):
                    tally += words[word, i] >> uint64(bit) & LOW_BITS
                for byte in range(8):
                    shared[64 * word + 8 * byte + bit] += tally >> uint64(8 * byte) & uint64(MAX_BYTE)


@inner_kernel
def log_ratio(shared: int, n: int, chance: float) -> float:
    """The binomial log likelihood of `shared` hits in `n` at their own rate, less that at the rate of chance."""
    ratio = shared * np.log(shared / (n * chance))
    return ratio + (n - shared) * np.log((n - shared) / (n * (1 - chance))) if shared < n else ratio


@kernel
def best_ratios(
    buckets: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    shares: np.ndarray,
    kinds: np.ndarray,
    enough: np.ndarray,
) -> np.ndarray:
    """Return each read's largest `log_ratio` over the taxa, or the first one found that is above enough[read]."""
    best = np.zeros(len(starts) - 1)
    distinct, last_read = np.empty(N_BUCKETS, np.uint16), np.full(N_BUCKETS, -1)
    words, shared = np.empty((WORDS, MAX_BYTE), uint64), np.empty(BLOCK, uint64)
    for read in range(len(best)):
        n = 0
        for bucket in buckets[starts[read] : starts[read + 1]]:
            if last_read[bucket] != read:
                last_read[bucket], distinct[n] = read, bucket
                n += 1
        for block in range(len(table)):
            count_shared(table[block], distinct[:n], words, shared)
            for i, chance in enumerate(shares[kinds[read], block]):
                excess = shared[i] - n * chance
                # The ratio is at most chi-squared, which needs no logarithm.
                if excess > 0 and chance > 0 and excess * excess > best[read] * n * chance * (1 - chance):
                    best[read] = max(best[read], log_ratio(np.int64(shared[i]), n, chance))
                    if best[read] > enough[read]:
                        break
            if best[read] > enough[read]:
                break
    return best
