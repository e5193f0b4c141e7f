"""The loops of expectation-maximisation, over rows of taxa."""

import numpy as np

from q2_taxoclass.abundance.evidence import Entries
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel


@filling_kernel
def sum_nearest(
    excess: Entries, tied: float, sizes: np.ndarray, divergences: np.ndarray, sums: np.ndarray, is_tied: np.ndarray
) -> None:
    """Share each row's reads equally among its nearest taxa. Add them, and their divergence, to each taxon's `sums`."""
    for row in range(len(sizes)):
        n_nearest = 0
        for entry in range(excess.offsets[row], excess.offsets[row + 1]):
            n_nearest += excess.values[entry] < tied
        is_tied[row] = n_nearest > 1
        for entry in range(excess.offsets[row], excess.offsets[row + 1]):
            if excess.values[entry] < tied:
                sums[excess.columns[entry], 0] += sizes[row] / n_nearest
                sums[excess.columns[entry], 1] += sizes[row] / n_nearest * divergences[row]


@filling_kernel
def write_likelihoods(excess: Entries, nats: np.ndarray, likelihoods: np.ndarray) -> None:
    for row in range(len(nats)):
        for entry in range(excess.offsets[row], excess.offsets[row + 1]):
            likelihoods[entry] = np.exp(-nats[row] * excess.values[entry])


@inlined_kernel
def row_total(likelihoods: Entries, start: int, end: int, abundances: np.ndarray) -> float:
    total = 0.0
    for entry in range(np.uint64(start), np.uint64(end)):
        total += likelihoods.values[entry] * abundances[np.uint32(likelihoods.columns[entry])]
    return total


@filling_kernel
def count_reads(likelihoods: Entries, sizes: np.ndarray, abundances: np.ndarray, counts: np.ndarray) -> None:
    """Add each taxon's expected reads to `counts`."""
    for row in range(len(sizes)):
        start, end = likelihoods.offsets[row], likelihoods.offsets[row + 1]
        scale = sizes[row] / row_total(likelihoods, start, end, abundances)
        for entry in range(np.uint64(start), np.uint64(end)):
            taxon = np.uint32(likelihoods.columns[entry])
            counts[taxon] += scale * likelihoods.values[entry] * abundances[taxon]


@filling_kernel
def prune(likelihoods: Entries, steps: np.ndarray, abundances: np.ndarray, least: float, to_shares: bool) -> None:
    """Close up the entries, and their `steps`, that have at least this share of their row. They may become shares."""
    offsets, taxa, values = likelihoods
    start = n_kept = 0
    for row in range(len(offsets) - 1):
        end = offsets[row + 1]
        total = row_total(likelihoods, start, end, abundances)
        for entry in range(start, end):
            share = values[entry] * abundances[taxa[entry]] / total
            taxa[n_kept], steps[n_kept], values[n_kept] = (
                taxa[entry],
                steps[entry],
                share if to_shares else values[entry],
            )
            n_kept += share >= least
        offsets[row + 1], start = n_kept, end


@filling_kernel
def describe_rows(shares: Entries, steps: np.ndarray, likeliest: np.ndarray, its_steps: np.ndarray) -> None:
    for row in range(len(likeliest)):
        best = shares.offsets[row]
        for entry in range(best, shares.offsets[row + 1]):
            best = entry if shares.values[entry] > shares.values[best] else best
        likeliest[row], its_steps[row] = shares.columns[best], steps[best]
