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
        offsets, *columns = zip(*parts, strict=True)
        return cls(offsets_of(np.concatenate(list(map(np.diff, offsets)))), *map(np.concatenate, columns))

    def take(self, chosen: np.ndarray) -> "Examples":
        starts, ends = self.offsets[chosen], self.offsets[chosen + 1]
        rows = ranges(starts, ends)[1]
        return Examples(
            offsets_of(ends - starts), self.weights[chosen], self.levels[rows], self.features[rows], self.is_right[rows]
        )


def loss_and_gradient(values: np.ndarray, examples: Examples) -> tuple[float, np.ndarray]:
    """Return the weighted cross-entropy of a softmax over each example's clades and a new one, whose score is 0."""
    network, starts, example_of = Network.of(values), examples.offsets[:-1], rows_of(examples.offsets)
    by_level = np.eye(len(network.offsets), dtype=np.float32)[examples.levels]
    units = examples.features @ network.inputs + by_level @ network.biases
    np.maximum(units, 0, out=units)
    scores = (units @ network.outputs + by_level @ network.offsets).astype(float)
    top = np.maximum(np.maximum.reduceat(scores, starts), 0)
    log_totals = top + np.log(np.add.reduceat(np.exp(scores - top[example_of]), starts) + np.exp(-top))
    weights = examples.weights[example_of]
    loss = examples.weights @ log_totals - (weights * examples.is_right) @ scores

    slopes = (weights * (np.exp(scores - log_totals[example_of]) - examples.is_right)).astype(np.float32)
    active = (units > 0) * slopes[:, None]
    by_unit = (examples.features.T @ active * network.outputs, slopes @ units, by_level.T @ active * network.outputs)
    return float(loss), Network(*by_unit, slopes @ by_level).values.astype(float)


def descend(
    values: np.ndarray,
    anchor: np.ndarray,
    examples: Examples,
    epochs: int,
    rate: float,
    ridge: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Minimise by Adam the loss plus ridge / 2 times the squared distance from `anchor`, and return the values."""
    order = rng.permutation(len(examples.weights))
    batches = [examples.take(part) for part in np.array_split(order, 1 + len(order) // EXAMPLES_PER_STEP) if len(part)]
    mean, square = np.zeros((2, len(values)))
    for step, batch in enumerate(batches * epochs, start=1):
        gradient = loss_and_gradient(values, batch)[1] + ridge / len(batches) * (values - anchor)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        size = rate * min(2 - 2 * step / (epochs * len(batches) + 1), 1)  # It falls to 0 over the second half.
        values = values - size * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + STEADYING)
    return values
