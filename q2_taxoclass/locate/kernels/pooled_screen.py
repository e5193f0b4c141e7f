"""Finding a taxon that has far more of a read's hashed k-mers than chance would give it."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import N_BUCKETS
from q2_taxoclass.runtime.jit import inner_kernel, kernel

WORDS = 8  # one cache line
TAXA_PER_BLOCK = 64 * WORDS  # that are tried together
MAX_BYTE = 255
LOW_BITS = uint64(0x0101010101010101)  # the lowest of each byte


@kernel
def presence_table(
    starts: np.ndarray, buckets: np.ndarray, counts: np.ndarray, least: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the buckets in which each taxon's count is at least least[taxon].

    Returns uint64[n_blocks, N_BUCKETS, WORDS], with a bit for each taxon, and float[n_compositions, n_blocks,
    TAXA_PER_BLOCK], with each taxon's sum of chance[bucket, composition]. Taxa are dealt to the blocks in turn, so that
    the first block samples the whole tree and settles most reads.
    """
    n_taxa = len(starts) - 1
    n_blocks = (n_taxa - 1) // TAXA_PER_BLOCK + 1
    n_compositions = chance.shape[1]
    table = np.zeros((n_blocks, N_BUCKETS, WORDS), uint64)
    shares = np.zeros((n_compositions, n_blocks, TAXA_PER_BLOCK))
    for block in range(n_blocks):
        for place, taxon in enumerate(range(block, n_taxa, n_blocks)):
            for entry in range(starts[taxon], starts[taxon + 1]):
                if counts[entry] >= least[taxon]:
                    bucket = buckets[entry]
                    table[block, bucket, place // 64] |= uint64(1) << uint64(place % 64)
                    for composition in range(n_compositions):
                        shares[composition, block, place] += chance[bucket, composition]
    return table, shares


@inner_kernel
def count_shared(rows: np.ndarray, distinct: np.ndarray, words: np.ndarray, shared: np.ndarray) -> None:
    """Set shared[i] to how many of these buckets taxon i of a block has. `words` is uint64[WORDS, MAX_BYTE] of room."""
    for i in range(TAXA_PER_BLOCK):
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
                    tally += (words[word, i] >> uint64(bit)) & LOW_BITS
                for byte in range(8):
                    shared[64 * word + 8 * byte + bit] += (tally >> uint64(8 * byte)) & uint64(MAX_BYTE)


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
    compositions: np.ndarray,
    enough: np.ndarray,
) -> np.ndarray:
    """Return each read's largest `log_ratio` over the taxa, or the first one found that is above enough[read]."""
    best = np.zeros(len(starts) - 1)
    distinct = np.empty(N_BUCKETS, np.uint16)
    last_read = np.full(N_BUCKETS, -1)  # that had each bucket
    words = np.empty((WORDS, MAX_BYTE), uint64)
    shared = np.empty(TAXA_PER_BLOCK, uint64)
    for read in range(len(best)):
        n_distinct = 0
        for bucket in buckets[starts[read] : starts[read + 1]]:
            if last_read[bucket] != read:
                last_read[bucket] = read
                distinct[n_distinct] = bucket
                n_distinct += 1
        for block in range(len(table)):
            count_shared(table[block], distinct[:n_distinct], words, shared)
            chances = shares[compositions[read], block]
            best[read] = best_in_block(shared, n_distinct, chances, best[read], enough[read])
            if best[read] > enough[read]:
                break
    return best


@inner_kernel
def best_in_block(shared: np.ndarray, n_distinct: int, chances: np.ndarray, best: float, enough: float) -> float:
    """Return the largest `log_ratio` of a block's taxa if that beats `best`, or the first that is above `enough`."""
    for i in range(TAXA_PER_BLOCK):
        chance = chances[i]
        excess = shared[i] - n_distinct * chance
        # The ratio is at most chi-squared, which needs no logarithm.
        if excess > 0 and chance > 0 and excess * excess > best * n_distinct * chance * (1 - chance):
            best = max(best, log_ratio(np.int64(shared[i]), n_distinct, chance))
            if best > enough:
                break
    return best
