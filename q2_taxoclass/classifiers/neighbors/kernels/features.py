"""From a clade's tally to its features, and from those to its score."""

from typing import Any

import numpy as np
from numpy import float32, int32

from q2_taxoclass.classifiers.neighbors.features import AS_IT_IS, N_FEATURES, SCALES
from q2_taxoclass.classifiers.neighbors.kernels.distances import NO_HIT, Yardstick, nearness
from q2_taxoclass.classifiers.neighbors.network import N_UNITS, Network
from q2_taxoclass.core.names import Kind
from q2_taxoclass.reference.clades import SPECIES, Tree
from q2_taxoclass.runtime.jit import inlined_kernel, inner_kernel
from q2_taxoclass.runtime.vectors import load, total

# One clade's features are padded to whole vectors. They are written by name, and then read as a row of numbers.
ROW = 32
FEATURES = np.dtype({"names": list(SCALES), "formats": [float32] * N_FEATURES, "itemsize": 4 * ROW})
ADDED, FACTORS = np.array([*SCALES.values(), *[AS_IT_IS] * (ROW - N_FEATURES)], float32).T.copy()

ROOT_HALF_BITS = int(np.sqrt(float32(0.5)).view(int32))
MANTISSA_BITS = 23


@inlined_kernel
def describe_read(features: Any, length: float, n_gaps: int, root: Any) -> None:
    per_hundred = float32(100) / length
    features.length = length / 250
    features.gaps = n_gaps * per_hundred
    features.unexplained = root.mosaic * per_hundred


@inlined_kernel
def describe_nearness(features: Any, clade: Any, tally: Any, length: float, root: Any) -> None:
    per_hundred = float32(100) / length
    features.divergence = clade.distance * per_hundred
    features.linear_divergence = min(features.divergence / 10, 5)  # Unrelated sequences reach about 5.
    features.exactness = 1 / (1 + clade.distance)
    features.substitutions = tally.substitutions * per_hundred
    features.unseen = tally.unseen * per_hundred
    features.votes = tally.votes / max(root.votes, 1)


@inlined_kernel
def compare_with_siblings(features: Any, clade: Any, tally: Any, parent: Any, sums: Any) -> None:
    features.excess = clade.distance - parent.distance
    features.relative_excess = features.excess / (parent.distance + 2)
    features.excess_substitutions = tally.substitutions - sums.substitutions
    features.margin = max(min(sums.second, sums.outer) - clade.distance, 0)
    features.relative_margin = features.margin / (clade.distance + 2)
    features.is_alone = sums.second == NO_HIT
    features.outer_margin = max(sums.outer - clade.distance, 0)
    features.close_share = tally.close / sums.close
    features.near_share = tally.near / sums.near
    features.wide_share = tally.wide / sums.wide
    features.species_share = tally.species / sums.species
    features.mosaic_excess = tally.mosaic - sums.least_mosaic


@inlined_kernel
def describe_references(features: Any, clade: Any, tally: Any, sums: Any, yardstick: Yardstick, tree: Tree) -> None:
    """Also set the clade's `n_near`."""
    own_nearness = nearness(clade.distance - yardstick.least, yardstick.width)
    clade.n_near = max(tally.near / own_nearness, 1)
    features.mosaic_gain = clade.distance - tally.mosaic
    features.n_near = clade.n_near
    features.n_species = max(tally.species / own_nearness, 1)
    features.n_hits = tally.n_hits
    features.size = tally.size
    features.n_children = 1 + tally.n_children if tree.levels[clade.clade] < SPECIES else 1
    is_at_top = clade.parent == 0
    features.parent_size = tally.size if is_at_top else sums.size
    features.n_siblings = 1 if is_at_top else sums.n_children
    features.is_unnamed = tree.kinds[clade.clade] > Kind.STRAIN


@inner_kernel
def apply_scales(row: np.ndarray) -> None:
    for i in range(ROW):
        scaled = FACTORS[i] * logarithm(ADDED[i] + row[i])
        row[i] = scaled if FACTORS[i] else row[i]


@inlined_kernel
def logarithm(x: Any) -> Any:
    """Return the natural logarithm of a positive float32, to within its rounding.

    The compiler turns a loop of these into vector instructions, which it cannot do with np.log. It writes x as
    m * 2 ** exponent with m near 1, and sums log(m) = 2 * (z + z ** 3 / 3 + ...) for z = (m - 1) / (m + 1).
    """
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - ROOT_HALF_BITS) >> MANTISSA_BITS)
    m = int32(bits - (exponent << MANTISSA_BITS)).view(float32)
    z = (m - float32(1)) / (m + float32(1))
    square = z * z
    series = float32(2) + square * (float32(2 / 3) + square * (float32(2 / 5) + square * float32(2 / 7)))
    return float32(exponent) * float32(np.log(2)) + z * series


@inlined_kernel
def run_network(network: Network, row: np.ndarray, level: int) -> float:
    units = load(network.biases, level * N_UNITS, N_UNITS)
    for i in range(N_FEATURES):
        units += row[i] * load(network.inputs, i * N_UNITS, N_UNITS)
    return network.offsets[level] + total(max(units, 0) * load(network.outputs, 0, N_UNITS))
