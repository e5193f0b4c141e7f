"""The best way through a read's hits, block by block, if each change of template has a cost."""

import numpy as np

from q2_taxoclass.abundance.templates import JOIN_COST, JOIN_NOISE, Fit
from q2_taxoclass.runtime.jit import filling_kernel
from q2_taxoclass.search.hits import BLOCK, Hits


@filling_kernel
def fit_mosaics(hits: Hits, lengths: np.ndarray, fit: Fit, costs: np.ndarray, joins: np.ndarray) -> None:
    """Fill in `fit`, with edits scaled to the reads' whole lengths. The last two have room for one read's hits."""
    for read in range(len(lengths)):
        table, n_blocks = hits.table[hits.offsets[read] : hits.offsets[read + 1]], hits.n_blocks[read]
        edits, width = hits.block_edits[hits.block_offsets[read] :], hits.stretches[read, 1] - hits.stretches[read, 0]
        for i, hit in enumerate(table):
            covered = hit.read_end - hit.read_start
            costs[i], joins[i] = 0 if covered >= width - BLOCK // 2 else np.inf, 0
            if 2 * covered > lengths[read] and hit.distance * lengths[read] / covered < fit.edits[read]:
                fit.templates[read], fit.edits[read] = hit.reference, hit.distance * lengths[read] / covered
        if fit.templates[read] < 0:
            continue
        cost, best = JOIN_COST + JOIN_NOISE * np.sqrt(fit.edits[read]), 0
        for block in range(n_blocks):
            joined, n_joins = costs[best] + cost if block else np.inf, joins[best] + 1
            for i, hit in enumerate(table):
                if joined < costs[i] and hit.read_end - hit.read_start >= width - BLOCK // 2:
                    costs[i], joins[i] = joined, n_joins
                costs[i] += edits[i * n_blocks + block]
            for i in range(len(table)):
                best = i if costs[i] < costs[best] else best
        if joins[best] and costs[best] * lengths[read] / width < fit.edits[read]:
            fit.mosaic_edits[read] = (costs[best] - cost * joins[best]) * lengths[read] / width
