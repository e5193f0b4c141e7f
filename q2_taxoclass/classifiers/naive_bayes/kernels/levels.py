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


class Descriptions(NamedTuple):
    """What each taxon would be like with one bit. All but the last are in the units of the gains."""

    usual_gains: np.ndarray  # int32
    steps: np.ndarray
    excess: np.ndarray
    peaks: np.ndarray
    roundings: np.ndarray  # what one bit adds to all its gains
    n_remaining: np.ndarray  # int64: its gains that are not the usual one


def build_levels(likelihood: Likelihood) -> tuple[Levels, Likelihood]:
    """Return the levels, and each column's gains that remain once a uniform taxon's usual gain is taken off."""
    n_taxa = len(likelihood.floors)
    unit = likelihood.unit
    usual_gains = np.zeros(n_taxa, np.int32)
    steps, excess, peaks, roundings = np.zeros((4, n_taxa))
    n_remaining = np.zeros(n_taxa, np.int64)
    describe_taxa(likelihood, Descriptions(usual_gains, steps, excess, peaks, roundings, n_remaining))
    has_one_bit = _one_bit_suffices(roundings * unit)
    steps[~has_one_bit] /= 2**LEVEL_BITS - 1

    # The simple taxa come first, then the others of one bit, and then those of several.
    is_simple = has_one_bit & (n_remaining <= FEW_GAINS)
    of_one_bit = _in_whole_blocks(np.append(np.flatnonzero(is_simple), np.flatnonzero(has_one_bit & ~is_simple)))
    of_several = _in_whole_blocks(np.flatnonzero(~has_one_bit))
    taxa = np.append(of_one_bit, of_several).astype(np.int32)
    planes = offsets_of(np.repeat([1, LEVEL_BITS], [len(of_one_bit) // N_COLUMNS, len(of_several) // N_COLUMNS]))
    levels = Levels(
        bits=aligned_zeros((planes[-1], N_BUCKETS + 1, ROW_BYTES), np.uint8),
        planes=planes,
        n_simple=int(is_simple.sum()),
        taxa=taxa,
        steps=(steps * unit)[taxa].astype(np.float32),
        floors=likelihood.floors[taxa].astype(np.float32),
        excess=(excess * unit)[taxa].astype(np.float32),
        peaks=(peaks * unit)[taxa].astype(np.float32),
        usual_gains=usual_gains[taxa],
    )

    in_whole_steps = n_remaining + -n_remaining % GAINS_PER_STEP
    starts = offsets_of(np.where(taxa >= 0, in_whole_steps[taxa], 0))
    buckets = np.zeros(starts[-1], np.uint16)
    remainders = Likelihood(starts, buckets, np.zeros(starts[-1], np.int32), likelihood.floors[taxa], unit)
    write_levels(likelihood, steps, levels, remainders)
    return levels, remainders


def _in_whole_blocks(taxa: np.ndarray) -> np.ndarray:
    return np.append(taxa, np.full(-len(taxa) % N_COLUMNS, -1))


def _one_bit_suffices(roundings: np.ndarray) -> np.ndarray:
    """Mark all taxa but those to which one bit would add most. These fill their blocks, since a block has one cost."""
    n_coarse = np.count_nonzero(roundings > MAX_ROUNDING)
    n_blocks = max(n_coarse // N_COLUMNS, 1) if n_coarse else 0
    suffices = np.ones(len(roundings), bool)
    suffices[np.argsort(-roundings, kind="stable")[: n_blocks * N_COLUMNS]] = False
    return suffices | (roundings == 0)


@filling_kernel
def describe_taxa(likelihood: Likelihood, described: Descriptions) -> None:
    for taxon in range(len(likelihood.floors)):
        gains = likelihood.gains[likelihood.starts[taxon] : likelihood.starts[taxon + 1]]
        usual = lead = 0
        for i in range(len(gains)):  # Boyer and Moore's vote finds the gain that has a majority, if one has.
            usual = usual if lead else gains[i]
            lead += 1 if gains[i] == usual else -1
        n_usual = top = total = squares = excess = excess_squares = 0
        for i in range(len(gains)):
            above_usual = max(gains[i] - usual, 0)
            n_usual += int(gains[i] == usual)
            top = max(top, gains[i])
            total += gains[i]
            squares += gains[i] * gains[i]
            excess += above_usual
            excess_squares += above_usual * above_usual
        is_uniform = usual > 0 and 2 * n_usual > len(gains) and excess_squares <= MAX_EXCESS**2 * squares
        if is_uniform:
            described.usual_gains[taxon] = usual
            described.steps[taxon] = usual
            described.excess[taxon] = excess
            described.peaks[taxon] = top - usual
            described.n_remaining[taxon] = len(gains) - n_usual
        else:
            described.steps[taxon] = top + 1
            described.roundings[taxon] = top * len(gains) - total
            described.n_remaining[taxon] = len(gains)


@filling_kernel
def write_levels(likelihood: Likelihood, steps: np.ndarray, levels: Levels, remainders: Likelihood) -> None:
    for block in range(len(levels.planes) - 1):
        bits = levels.bits[levels.planes[block] : levels.planes[block + 1]]
        for column in range(block * N_COLUMNS, (block + 1) * N_COLUMNS):
            taxon = levels.taxa[column]
            if taxon < 0:
                break
            byte = np.uint64(column % ROW_BYTES)
            bit = column % N_COLUMNS // ROW_BYTES
            usual = levels.usual_gains[column]
            levels_per_gain = 1 / steps[taxon]
            end = remainders.starts[column]
            for i in range(np.uint64(likelihood.starts[taxon]), np.uint64(likelihood.starts[taxon + 1])):
                bucket = likelihood.buckets[i]
                gain = likelihood.gains[i]
                if len(bits) == 1:
                    bits[0, bucket, byte] |= 1 << bit
                else:
                    level = int(gain * levels_per_gain) + 1
                    for plane in range(LEVEL_BITS):
                        bits[plane, bucket, byte] |= (level >> plane & 1) << bit
                if gain != usual or not usual:
                    remainders.buckets[end] = bucket
                    remainders.gains[end] = gain - usual
                    end += 1
