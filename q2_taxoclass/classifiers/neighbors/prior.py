"""What neighbors expects before it sees a read. `kernels.prior` applies it."""

from typing import NamedTuple

import numpy as np


class Prior(NamedTuple):
    odds: np.ndarray  # for each level, the odds of a new clade as a multiple of those that the network was fitted with
    sharpness: float  # unless the read matches exactly
    exact_sharpness: float
    shares_ties: bool  # whether equally near species get equal shares, however many references each has
    margins: np.ndarray  # for each level, the edits by which a named reference may be further and still give the name
    ratios: np.ndarray  # for each taxon, its class weight over the share that the network takes it to have
    weights: np.ndarray  # for each clade, the greatest class weight in it
