"""The networks of Ziemski et al. and of Desai. docs/neural.md says which sizes are theirs and which are ours."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.classifiers.neural.layers import Average, PooledConvolution, Vectors

ENSEMBLES = {
    "ensemble-1": ("two-layer", "multi-filter", "lstm"),
    "ensemble-2": ("two-layer", "two-layer", "lstm"),
    "ensemble-3": ("two-layer", "cnn-lstm", "lstm"),
}
DROPOUT = 0.5

Tensor = Any


def build_network(settings: dict[str, Any], encoder: Encoder, shares: np.ndarray) -> keras.Model:
    """Return a network from codes to log probabilities, which starts out predicting `shares` of the taxa."""
    parts = _Parts(settings, Vectors(encoder.table))
    codes = keras.Input((encoder.n_positions,), dtype="int32")
    members = []
    for name in ENSEMBLES.get(settings["architecture"], [settings["architecture"]]):
        output = layers.Dense(len(shares), kernel_initializer=parts.initializer(), dtype="float32")
        members.append(ops.log_softmax(output(getattr(parts, name.replace("-", "_"))(codes))))
        output.bias.assign(np.log(shares))
    return keras.Model(codes, members[0] if len(members) == 1 else Average()(ops.stack(members, axis=1)))


class _Parts:
    """Each method named after an architecture takes the codes and returns what its softmax layer sees."""

    def __init__(self, settings: dict[str, Any], vectors: Vectors) -> None:
        self.vectors = vectors
        self.filters, self.width, self.activation = (
            settings[name] for name in ("filters", "kernel_size", "activation")
        )
        self.units = settings.get("units")
        self.seeds = itertools.count(settings["random_state"] % 2**20 * 1000)

    def pooled(self, codes: Tensor) -> Tensor:
        return self._pooled(codes, self.width)

    def deep(self, codes: Tensor) -> Tensor:
        x = self._convolve(self._convolve(self.vectors(codes), self.width), 1)
        x = self._convolve(x, 1, activation="softmax")
        x = layers.Flatten()(layers.MaxPooling1D(max(x.shape[1] // 4, 1))(x))
        for _ in range(2):
            x = layers.Dense(4 * self.filters, self.activation, kernel_initializer=self.initializer())(x)
        return x

    def two_layer(self, codes: Tensor) -> Tensor:
        return self._drop(layers.Flatten()(self._two_blocks(codes)))

    def multi_filter(self, codes: Tensor) -> Tensor:
        return self._drop(layers.concatenate([self._pooled(codes, max(self.width + step, 1)) for step in (-2, 0, 2)]))

    def lstm(self, codes: Tensor) -> Tensor:
        return self._lstm()(self._lstm(return_sequences=True)(self.vectors(codes)))

    def bilstm(self, codes: Tensor) -> Tensor:
        return layers.concatenate([self._lstm(go_backwards=back)(self.vectors(codes)) for back in (False, True)])

    def cnn_lstm(self, codes: Tensor) -> Tensor:
        return self._lstm()(self._two_blocks(codes))

    def hybrid(self, codes: Tensor) -> Tensor:
        vectors = self.vectors(codes)
        branches = [self._convolve(vectors, self.width, padding="same") for _ in range(3)]
        return self._lstm()(layers.MaxPooling1D(2)(layers.concatenate(branches)))

    def initializer(self) -> Any:
        return keras.initializers.GlorotUniform(seed=next(self.seeds))

    def _pooled(self, codes: Tensor, width: int) -> Tensor:
        # Every activation on offer rises with its input, so it may come after the maximum.
        pooled = PooledConvolution(self.vectors, self.filters, width, self.initializer())(codes)
        return layers.Activation(self.activation)(pooled)

    def _two_blocks(self, codes: Tensor) -> Tensor:
        x = self.vectors(codes)
        for _ in range(2):
            x = layers.MaxPooling1D(2)(self._convolve(x, self.width))
        return x

    def _convolve(self, x: Tensor, width: int, **options: Any) -> Tensor:
        options = {"activation": self.activation, "kernel_initializer": self.initializer()} | options
        return layers.Conv1D(self.filters, width, **options)(x)

    def _lstm(self, **options: Any) -> layers.Layer:
        recurrent = keras.initializers.Orthogonal(seed=next(self.seeds))
        return layers.LSTM(
            self.units, kernel_initializer=self.initializer(), recurrent_initializer=recurrent, **options
        )

    def _drop(self, x: Tensor) -> Tensor:
        return layers.Dropout(DROPOUT, seed=next(self.seeds))(x)
