"""The distances of one read's hits, made comparable although the references cover different parts of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.runtime.jit import inner_kernel
from q2_taxoclass.search.hits import SLACK

NO_HIT = float32(1e4)  # edits; further than any hit
LEAST_NEARNESS = float32(1e-30)  # Less would round to 0.


class Yardstick(NamedTuple):
    """What all the hits of one read are measured against"""

    span: int  # the bases of the read that its best hit covers
    least: Any  # the distance of its nearest hit
    width: float  # the further edits at which a hit counts 1/e as much as that one


@inner_kernel
def measure_hits(table: np.ndarray, constants: Constants, distances: np.ndarray) -> Yardstick:
    """Write each hit's distance over the bases that the best hit covers."""
    best = 0
    for i, hit in enumerate(table):
        if hit.score > table[best].score:
            best = i
    span = covered_by(table[best])
    best_rate = table[best].distance / span

    shortness = max(constants.short_read / span, 1)
    unseen_cost = min(constants.unseen_cost * shortness**2, constants.most_unseen_cost)
    least_without_ns = NO_HIT
    for i, hit in enumerate(table):
        distances[i] = hit.distance
        n_unseen = span - covered_by(hit)
        if n_unseen > SLACK:
            rate = max(hit.distance / covered_by(hit), constants.unseen_factor * best_rate)
            distances[i] = hit.distance + n_unseen * (unseen_cost + rate)
        if hit.n_unknown == 0:
            least_without_ns = min(least_without_ns, distances[i])

    # Each N of a reference may hide an edit. If they could hide its whole lead, it only ties with the next.
    least: Any = NO_HIT
    for i, hit in enumerate(table):
        if distances[i] + hit.n_unknown >= least_without_ns:
            distances[i] = max(distances[i], least_without_ns)
        least = min(least, distances[i])
    return Yardstick(span, least, constants.width * (1 + constants.width_growth * least))


@inner_kernel
def covered_by(hit: Any) -> int:
    return max(hit.read_end - hit.read_start, 1)


@inner_kernel
def genome_variation(length: float, constants: Constants) -> float:
    """Return the edits by which the genes of one genome may differ, over so many bases."""
    return max(np.floor(constants.resolution * length - constants.least_resolved), 0)


@inner_kernel
def nearness(excess: float, width: float) -> Any:
    """Return how much a hit counts that is `excess` edits further than the nearest, which counts 1."""
    return max(np.exp(float32(-excess / width)), LEAST_NEARNESS)
