"""Finding the references that are nearest to a read: a k-mer index proposes some, and alignment measures them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.kernels.alignment import HALF_BAND, edit_distances
from q2_taxoclass.core.kernels.jit import kernel
from q2_taxoclass.core.kernels.sequences import grown, longest, write_kmers

K = 11
MIN_SEEDS = 16
KEY_LEVELS = 1024
BUDGET = 48  # entries of the index read for each base of a read, for each 100,000 references or fewer
N_BY_VOTES = 48
N_BY_FAVOUR = 48
MAX_TIED = 4096
MISMATCH_COST = 2  # bases of overlap, in choosing the hit whose overlap is the standard
# A base of that standard which a reference does not reach costs these edits, plus a multiple of the standard's own
# rate. Otherwise a chance match at a read's end would beat a distant relative that covers all of it.
UNSEEN_COST, UNSEEN_FACTOR = 0.03, 1.5


class Index(NamedTuple):
    """K-mer x is at positions[i] of references[i] for i in range(starts[x], starts[x + 1]), if it is sampled."""

    bases: np.ndarray
    offsets: np.ndarray
    sampled: float  # the share of all possible k-mers that are indexed
    starts: np.ndarray  # int32
    references: np.ndarray  # int32
    positions: np.ndarray  # uint16


@kernel
def seeds(sequence: np.ndarray, sampled: float, keys: np.ndarray, positions: np.ndarray) -> int:
    """List the sequence's sampled k-mers, by a scrambled code that is below sampled * 4**K. Return their number."""
    limit, n_seeds = int(sampled * 4**K), 0
    for position in range(write_kmers(sequence, K, keys)):
        kmer = keys[position]
        key = (kmer ^ kmer >> K) * 2654435761 & (4**K - 1)  # one to one
        keys[n_seeds], positions[n_seeds] = key, position
        n_seeds += (kmer >= 0) & (key < limit)
    return n_seeds


@kernel
def build_index(bases: np.ndarray, offsets: np.ndarray, sampled: float) -> Index:
    keys, places = np.empty(longest(offsets), np.int64), np.empty(longest(offsets), np.int64)
    starts = np.zeros(int(sampled * 4**K) + 2, np.int32)
    for i in range(len(offsets) - 1):
        for key in keys[: seeds(bases[offsets[i] : offsets[i + 1]], sampled, keys, places)]:
            starts[key + 2] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    references, positions = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.uint16)
    for i in range(len(offsets) - 1):
        for j in range(seeds(bases[offsets[i] : offsets[i + 1]], sampled, keys, places)):
            slot = starts[keys[j] + 1]
            references[slot], positions[slot] = i, places[j]
            starts[keys[j] + 1] += 1
    return Index(bases, offsets, sampled, starts, references, positions)


@kernel
def vote(read: np.ndarray, index: Index, tally: np.ndarray, touched: np.ndarray) -> int:
    """Count the read's seeds in each reference, rarest first, until the budget is spent.

    tally[r] becomes (votes, diagonal). A seed off the diagonal takes a vote away, so chance hits do not set it.
    The references with any vote are listed in `touched`. Return their number.
    """
    keys, places = np.empty(len(read), np.int64), np.empty(len(read), np.int64)
    n_seeds = seeds(read, index.sampled, keys, places)
    for i in range(n_seeds):
        places[i] |= np.int64(index.starts[keys[i] + 1] - index.starts[keys[i]]) << 32 | i << 16
    budget, n_touched, n_used = BUDGET * max(len(read), 250) * max(len(tally), 100_000) // 100_000, 0, 0
    for seed in np.sort(places[:n_seeds]):
        frequency, key, place = seed >> 32, keys[seed >> 16 & 0xFFFF], seed & 0xFFFF
        budget -= frequency
        n_used += frequency > 1
        if budget < 0 and n_used > MIN_SEEDS:
            break
        entries = slice(index.starts[key], index.starts[key + 1])
        references, positions = index.references[entries], index.positions[entries]
        for i in range(len(references)):
            reference, diagonal = np.uint32(references[i]), positions[i] - place
            votes, earlier = tally[reference, 0], tally[reference, 1]
            touched[np.uint32(n_touched)] = reference
            n_touched += votes == 0
            agrees = abs(diagonal - earlier) < HALF_BAND
            tally[reference, 0] = votes + 1 if agrees else max(votes - 1, 1)
            tally[reference, 1] = diagonal if votes <= 1 else earlier
    return n_touched


@kernel
def take_best(keys: np.ndarray, n_wanted: int, items: np.ndarray) -> int:
    """Move the items with the highest keys, from 0 to KEY_LEVELS - 1, to the front. Return how many were moved."""
    counts = np.zeros(KEY_LEVELS, np.int32)
    for key in keys:
        counts[key] += 1
    cutoff, n_ties = KEY_LEVELS - 1, n_wanted
    while cutoff and counts[cutoff] < n_ties:
        n_ties -= counts[cutoff]
        cutoff -= 1
    n_taken = 0
    for i, key in enumerate(keys):
        if key > cutoff or (key == cutoff and n_ties):
            n_ties -= key == cutoff
            items[i], items[n_taken] = items[n_taken], items[i]
            n_taken += 1
    return n_taken


@kernel
def nearest(
    bases: np.ndarray, offsets: np.ndarray, index: Index, favour: np.ndarray, hidden: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (ends, hits): int32 hits[ends[i]:ends[i + 1]] are the references aligned to read i, in order.

    A hit is (reference, edit distance, diagonal). They are those with the most votes, and then those with the most
    once `favour`, from 0 to 1 for each reference, is added to their share of the best vote. References in
    range(*hidden[i]) are ignored.
    """
    n_reads, n_references = len(offsets) - 1, len(index.offsets) - 1
    tally = np.zeros((n_references, 2), np.int32)
    touched, keys = np.empty(n_references + 1, np.int32), np.empty(n_references, np.uint16)
    ends = np.zeros(n_reads + 1, np.int64)
    hits = np.empty(3 * n_reads * (N_BY_VOTES + N_BY_FAVOUR), np.int32)
    diagonals, distances = np.empty(MAX_TIED + N_BY_FAVOUR, np.int64), np.empty(MAX_TIED + N_BY_FAVOUR, np.int64)
    for i in range(n_reads):
        read = bases[offsets[i] : offsets[i + 1]]
        n_visible, top, n_tied = 0, 1, 0
        for reference in touched[: vote(read, index, tally, touched)]:
            votes = tally[np.uint32(reference), 0]
            if hidden[i, 0] <= reference < hidden[i, 1]:
                tally[reference, 0] = 0
                continue
            touched[np.uint32(n_visible)] = reference
            n_visible += 1
            if votes >= top:
                top, n_tied = votes, n_tied + 1 if votes == top else 1
        n_chosen, scale = 0, np.float32((KEY_LEVELS // 2 - 1) / top)
        # Cutting a tie for first place short would favour whichever taxa come first in the alphabet.
        for n_wanted, weight in (min(max(N_BY_VOTES, n_tied), MAX_TIED), 0), (N_BY_FAVOUR, KEY_LEVELS // 2):
            rest = touched[n_chosen:n_visible]
            for j in range(len(rest)):
                reference = np.uint32(rest[j])
                keys[j] = np.float32(tally[reference, 0]) * scale + np.float32(weight) * favour[reference]
            n_chosen += take_best(keys[: len(rest)], n_wanted, rest)
        chosen = np.sort(touched[:n_chosen])
        for j, reference in enumerate(chosen):
            diagonals[j] = tally[reference, 1]
        edit_distances(read, index.bases, index.offsets, chosen, diagonals, distances)
        ends[i + 1] = ends[i] + n_chosen
        hits = grown(hits, 3 * ends[i + 1])
        for j, reference in enumerate(chosen):
            hit = 3 * (ends[i] + j)
            hits[hit], hits[hit + 1], hits[hit + 2] = reference, distances[j], diagonals[j]
        for reference in touched[:n_visible]:
            tally[np.uint32(reference), 0] = 0
    return ends, hits[: 3 * ends[-1]].reshape(-1, 3)


@kernel
def pool_hits(
    lengths: np.ndarray,
    ends: np.ndarray,
    hits: np.ndarray,
    reference_lengths: np.ndarray,
    taxa: np.ndarray,
    copies: np.ndarray,
    widths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gather the hits of `nearest` by taxon, for references sorted by taxon.

    Return (spans, offsets, taxa, distances, densities). Read i overlaps its best hit by spans[i] bases, and its taxa
    are at offsets[i]:offsets[i + 1]. A taxon has its least distance, and for each width w the logarithm of the sum of
    exp((least distance - distance) / w) over its sequences.
    """
    spans, offsets = np.ones(len(lengths)), np.zeros(len(ends), np.int64)
    found, least = np.empty(len(hits), np.int32), np.empty(len(hits))
    densities = np.empty((len(hits), len(widths)))
    overlaps, distances = np.empty(longest(ends)), np.empty(longest(ends))
    n_found = 0
    for i in range(len(lengths)):
        own, best, rate = hits[ends[i] : ends[i + 1]], -np.inf, 0.0
        for j in range(len(own)):
            reference, distance, diagonal = own[j, 0], own[j, 1], own[j, 2]
            overlaps[j] = max(min(lengths[i], reference_lengths[reference] - diagonal) - max(0, -diagonal), 1)
            if overlaps[j] - MISMATCH_COST * distance > best:
                best, spans[i], rate = overlaps[j] - MISMATCH_COST * distance, overlaps[j], distance / overlaps[j]
        for j in range(len(own)):
            unseen_rate = UNSEEN_COST + max(own[j, 1] / overlaps[j], UNSEEN_FACTOR * rate)
            distances[j] = own[j, 1] + unseen_rate * max(spans[i] - overlaps[j], 0)
        first = 0
        for last in range(len(own)):
            taxon = taxa[own[last, 0]]
            if last + 1 < len(own) and taxa[own[last + 1, 0]] == taxon:
                continue
            found[n_found], least[n_found] = taxon, distances[first : last + 1].min()
            for column, width in enumerate(widths):
                total = 0.0
                for j in range(first, last + 1):
                    total += copies[own[j, 0]] * np.exp((least[n_found] - distances[j]) / width)
                densities[n_found, column] = np.log(total)
            first, n_found = last + 1, n_found + 1
        offsets[i + 1] = n_found
    return spans, offsets, found[:n_found], least[:n_found], densities[:n_found]
