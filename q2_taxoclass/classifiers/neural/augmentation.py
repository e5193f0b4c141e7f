"""Random changes to the training sequences, so that a network cannot simply memorise them."""

import numpy as np


def augment(bases: np.ndarray, max_shift: float, mutation_rate: float, rng: np.random.Generator) -> np.ndarray:
    """Return rows of base codes, each with its own random substitutions and shift. Code 0 is padding.

    `max_shift` and `mutation_rate` are both shares of a row's length.
    """
    if mutation_rate:
        # A, C, G and T are the four bits of a code, so rotating the bits by 1 to 3 places gives another base.
        places = rng.integers(1, 4, bases.shape, np.uint8) * (rng.random(bases.shape, np.float32) < mutation_rate)
        bases = (bases << places | bases >> (4 - places)) & 15
    if margin := round(max_shift * bases.shape[1]):
        padded = np.pad(bases, [(0, 0), (margin, margin)])
        starts = rng.integers(2 * margin + 1, size=(len(bases), 1))
        bases = np.take_along_axis(padded, starts + np.arange(bases.shape[1]), axis=1)
    return bases
