"""The tables of naive Bayes: each taxon's gains, rounded up to a few bits, and what that leaves to be added exactly.

A taxon is *uniform* if most of its k-mers have the same gain, as when it has one sequence or several nearly equal ones.
One bit then says whether it has a k-mer. The gains of any other taxon are rounded up to a level: of one bit if that
adds little to them, and otherwise of LEVEL_BITS bits.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.naive_bayes.kernels.profiles import Likelihood
from q2_taxoclass.classifiers.naive_bayes.kernels.rows import N_COLUMNS, ROW_BYTES
from q2_taxoclass.core.sequences import N_BUCKETS, offsets_of
from q2_taxoclass.runtime.jit import filling_kernel
from q2_taxoclass.runtime.vectors import aligned_zeros

LEVEL_BITS = 3  # On Greengenes V4, two bits leave too many taxa for the second pass, and four cost more than they save.
MAX_EXCESS = 0.1  # of the length of a uniform taxon's vector of gains. One whole 16S gene has about 0.07.
MAX_ROUNDING = 700  # nats that one bit may add to all of a taxon's gains. With 1,500, GTDB kept twice as many taxa.
FEW_GAINS = 48  # A taxon with more that remain is quicker to score through the read's windows than through its gains.
GAINS_PER_STEP = 8  # A taxon's remaining gains are padded to whole steps, so that the processor predicts the loops.
EMPTY_ROW = N_BUCKETS


class Levels(NamedTuple):
    """The taxa as columns, in blocks of N_COLUMNS that have as many bits. The arrays from `taxa` on go by column."""

    bits: np.ndarray  # uint8[n_planes, N_BUCKETS + 1, ROW_BYTES]. A plane holds one bit of a block's levels.
    planes: np.ndarray  # int64: block b has planes[b]:planes[b + 1], from the lowest bit up
    n_simple: int  # The first so many columns have FEW_GAINS or fewer that remain.
    taxa: np.ndarray  # int32, or -1 where a block is not full
    steps: np.ndarray  # float32: nats per level
    floors: np.ndarray  # float32
    excess: np.ndarray  # float32: nats by which a uniform taxon's gains exceed its usual one, in all
    peaks: np.ndarray  # float32: the most nats by which one of them does
    usual_gains: np.ndarray  # int32: 0 unless it is uniform


def build_levels(likelihood: Likelihood) -> tuple[Levels, Likelihood]:
    """Return the levels, and each column's gains that remain once a uniform taxon's usual gain is taken off."""
    n_taxa = len(likelihood.floors)
    usual, sizes = np.zeros(n_taxa, np.int32), np.zeros(n_taxa, int)
    steps, excess, peaks, roundings = np.zeros((4, n_taxa))
    describe_taxa(likelihood, usual, steps, excess, peaks, roundings, sizes)
    has_one_bit = _one_bit_suffices(roundings * likelihood.unit)
    steps[~has_one_bit] /= 2**LEVEL_BITS - 1
    is_simple = has_one_bit & (sizes <= FEW_GAINS)
    kinds = np.append(np.flatnonzero(is_simple), np.flatnonzero(has_one_bit & ~is_simple)), np.flatnonzero(~has_one_bit)
    padded = [np.append(kind, np.full(-len(kind) % N_COLUMNS, -1)) for kind in kinds]
    taxa = np.concatenate(padded).astype(np.int32)
    planes = offsets_of(np.repeat([1, LEVEL_BITS], [len(kind) // N_COLUMNS for kind in padded]))
    in_nats = steps * likelihood.unit, likelihood.floors, excess * likelihood.unit, peaks * likelihood.unit
    columns = *(values[taxa].astype(np.float32) for values in in_nats), usual[taxa]
    bits = aligned_zeros((planes[-1], N_BUCKETS + 1, ROW_BYTES), np.uint8)
    levels = Levels(bits, planes, int(is_simple.sum()), taxa, *columns)
    starts = offsets_of((sizes + -sizes % GAINS_PER_STEP)[taxa] * (taxa >= 0))
    entries = np.zeros(starts[-1], np.uint16), np.zeros(starts[-1], np.int32)
    remainders = Likelihood(starts, *entries, likelihood.floors[taxa], likelihood.unit)
    write_levels(likelihood, steps, levels, remainders)
    return levels, remainders


def _one_bit_suffices(roundings: np.ndarray) -> np.ndarray:
    """Mark all taxa but those to which one bit would add most. These fill their blocks, since a block has one cost."""
    n_coarse = np.count_nonzero(roundings > MAX_ROUNDING)
    n_blocks = max(n_coarse // N_COLUMNS, n_coarse > 0)
    suffices = np.ones(len(roundings), bool)
    suffices[np.argsort(-roundings, kind="stable")[: n_blocks * N_COLUMNS]] = False
    return suffices | (roundings == 0)


@filling_kernel
def describe_taxa(
    likelihood: Likelihood,
    usual_gains: np.ndarray,
    steps: np.ndarray,
    excess: np.ndarray,
    peaks: np.ndarray,
    roundings: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill in what `build_levels` needs of each taxon, if it has one bit.

    `roundings` is what that adds to all its gains, and `sizes` is the number of them that remain.
    """
    for taxon in range(len(steps)):
        gains = likelihood.gains[likelihood.starts[taxon] : likelihood.starts[taxon + 1]]
        usual = lead = 0
        for i in range(len(gains)):  # Boyer and Moore's vote finds the gain that has a majority, if one has.
            usual = usual if lead else gains[i]
            lead += 1 if gains[i] == usual else -1
        n_usual = top = total = squares = above = excess_squares = 0
        for i in range(len(gains)):
            n_usual += gains[i] == usual
            top, total = max(top, gains[i]), total + gains[i]
            squares += gains[i] * gains[i]
            above += max(gains[i] - usual, 0)
            excess_squares += max(gains[i] - usual, 0) * max(gains[i] - usual, 0)
        if usual and 2 * n_usual > len(gains) and excess_squares <= MAX_EXCESS**2 * squares:
            excess[taxon], peaks[taxon] = above, top - usual
            usual_gains[taxon], steps[taxon], sizes[taxon] = usual, usual, len(gains) - n_usual
        else:
            steps[taxon], roundings[taxon], sizes[taxon] = top + 1, top * len(gains) - total, len(gains)


@filling_kernel
def write_levels(likelihood: Likelihood, steps: np.ndarray, levels: Levels, remainders: Likelihood) -> None:
    for block in range(len(levels.planes) - 1):
        bits = levels.bits[levels.planes[block] : levels.planes[block + 1]]
        for column in range(block * N_COLUMNS, (block + 1) * N_COLUMNS):
            taxon = levels.taxa[column]
            if taxon < 0:
                break
            byte, bit = np.uint64(column % ROW_BYTES), column % N_COLUMNS // ROW_BYTES
            usual, levels_per_gain, end = levels.usual_gains[column], 1 / steps[taxon], remainders.starts[column]
            for i in range(np.uint64(likelihood.starts[taxon]), np.uint64(likelihood.starts[taxon + 1])):
                bucket, gain = likelihood.buckets[i], likelihood.gains[i]
                if len(bits) == 1:
                    bits[0, bucket, byte] |= 1 << bit
                else:
                    level = int(gain * levels_per_gain) + 1
                    for plane in range(LEVEL_BITS):
                        bits[plane, bucket, byte] |= (level >> plane & 1) << bit
                if gain != usual or not usual:
                    remainders.buckets[end], remainders.gains[end] = bucket, gain - usual
                    end += 1
