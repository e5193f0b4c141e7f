"""The small network that turns a clade's features into its score, and how it is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.features import N_FEATURES
from q2_taxoclass.core.sequences import offsets_of, ranges, rows_of
from q2_taxoclass.reference.clades import N_LEVELS

N_UNITS = 32
N_VALUES = (N_FEATURES + 1) * N_UNITS + N_LEVELS * (N_UNITS + 1)
EXAMPLES_PER_STEP = 512
# A value whose gradient stays below this hardly moves, as for a small reference that is already learnt.
STEADYING = 0.1
# Adam's running means of the gradient and of its square keep so much of their past at each step.
MEAN_DECAY = 0.9
SQUARE_DECAY = 0.99


class Network(NamedTuple):
    """A clade of level l with features x scores max(x @ inputs + biases[l], 0) @ outputs + offsets[l]."""

    inputs: np.ndarray  # float32[N_FEATURES, N_UNITS]
    outputs: np.ndarray  # float32[N_UNITS]
    biases: np.ndarray  # float32[N_LEVELS, N_UNITS]
    offsets: np.ndarray  # float32[N_LEVELS]

    @classmethod
    def of(cls, values: np.ndarray) -> "Network":
        ends = np.cumsum([N_FEATURES * N_UNITS, N_UNITS, N_LEVELS * N_UNITS])
        inputs, outputs, biases, offsets = np.split(values.astype(np.float32), ends)
        return cls(inputs.reshape(-1, N_UNITS), outputs, biases.reshape(-1, N_UNITS), offsets)

    @property
    def values(self) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self])


class Examples(NamedTuple):
    """In example i, the clades offsets[i]:offsets[i + 1] are the children of one parent. At most one is right."""

    offsets: np.ndarray
    weights: np.ndarray  # of each example
    levels: np.ndarray  # of each clade
    features: np.ndarray  # float32[n_clades, N_FEATURES]
    is_right: np.ndarray  # of each clade

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.is_right for part in parts]),
        )

    def take(self, chosen: np.ndarray) -> "Examples":
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1]
        rows = ranges(starts, ends)[1]
        return Examples(
            offsets_of(ends - starts), self.weights[chosen], self.levels[rows], self.features[rows], self.is_right[rows]
        )


class Schedule(NamedTuple):
    epochs: int
    learning_rate: float
    ridge: float  # The loss gains half of this times the squared distance of the values from their anchor.


def loss_and_gradient(values: np.ndarray, examples: Examples) -> tuple[float, np.ndarray]:
    """Return the weighted cross-entropy of a softmax over each example's clades and a new one, whose score is 0."""
    network = Network.of(values)
    is_of_level = np.eye(N_LEVELS, dtype=np.float32)[examples.levels]
    units = examples.features @ network.inputs + is_of_level @ network.biases
    np.maximum(units, 0, out=units)
    scores = (units @ network.outputs + is_of_level @ network.offsets).astype(float)

    starts = examples.offsets[:-1]
    example_of = rows_of(examples.offsets)
    top = np.maximum(np.maximum.reduceat(scores, starts), 0)  # Subtracting it keeps exp() from overflowing.
    log_totals = top + np.log(np.add.reduceat(np.exp(scores - top[example_of]), starts) + np.exp(-top))
    weights = examples.weights[example_of]
    loss = examples.weights @ log_totals - weights[examples.is_right] @ scores[examples.is_right]

    probabilities = np.exp(scores - log_totals[example_of])
    slopes = (weights * (probabilities - examples.is_right)).astype(np.float32)  # of the loss, by each score
    unit_slopes = np.where(units > 0, slopes[:, None], np.float32(0))
    gradient = Network(
        inputs=examples.features.T @ unit_slopes * network.outputs,
        outputs=slopes @ units,
        biases=is_of_level.T @ unit_slopes * network.outputs,
        offsets=slopes @ is_of_level,
    )
    return float(loss), gradient.values.astype(float)


def descend(
    values: np.ndarray, anchor: np.ndarray, examples: Examples, schedule: Schedule, rng: np.random.Generator
) -> np.ndarray:
    """Minimise the loss by Adam, from these values and held near `anchor`. Return the new values."""
    order = rng.permutation(len(examples.weights))
    parts = np.array_split(order, 1 + len(order) // EXAMPLES_PER_STEP)
    batches = [examples.take(part) for part in parts if len(part)]
    n_steps = schedule.epochs * len(batches)
    mean = np.zeros(len(values))
    square = np.zeros(len(values))
    for step, batch in enumerate(batches * schedule.epochs, start=1):
        _, gradient = loss_and_gradient(values, batch)
        gradient += schedule.ridge / len(batches) * (values - anchor)
        mean = MEAN_DECAY * mean + (1 - MEAN_DECAY) * gradient
        square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient**2
        # Both means start at 0, and dividing makes up for that.
        direction = mean / (1 - MEAN_DECAY**step) / (np.sqrt(square / (1 - SQUARE_DECAY**step)) + STEADYING)
        # The rate falls to 0 over the second half of the steps.
        rate = schedule.learning_rate * min(2 - 2 * step / (n_steps + 1), 1)
        values = values - rate * direction
    return values
