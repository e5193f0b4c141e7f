"""The networks of Ziemski et al. and of Desai. docs/methods/neural.md says which sizes are theirs."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from q2_taxoclass.classifiers.neural.devices import Device
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.classifiers.neural.layers import PooledConvolution, Vectors

ENSEMBLES = {
    "ensemble-1": ("two-layer", "multi-filter", "lstm"),
    "ensemble-2": ("two-layer", "two-layer", "lstm"),
    "ensemble-3": ("two-layer", "cnn-lstm", "lstm"),
}
# Desai's share was not available. On held-out RefSeq genes, 0.2 named 2 to 3 more genera in 100 than 0.5 did.
DROPOUT = 0.2
# Classifying standardises by averages over the last ten or so batches. Keras's 0.99 lags behind in a short training.
MOMENTUM = 0.9

Tensor = Any


def build_network(settings: dict[str, Any], encoder: Encoder, shares: np.ndarray, device: Device) -> keras.Model:
    """Return a network from codes to logits[read, member, taxon], which starts out predicting `shares` of the taxa.

    An ensemble has three members, and any other network has one.
    """
    builder = _Builder(settings, Vectors(encoder.table), device)
    codes = keras.Input((encoder.n_positions,), dtype="int32")
    members = []
    for name in ENSEMBLES.get(settings["architecture"], [settings["architecture"]]):
        output = layers.Dense(len(shares), kernel_initializer=builder.initializer(), dtype="float32")
        members.append(output(builder.features(name, codes)))
        output.bias.assign(np.log(shares))
    return keras.Model(codes, ops.stack(members, axis=1))


def use_xla(settings: dict[str, Any]) -> bool | str:
    """The XLA compiler fuses the look-ups of a pooled convolution. For the other layers, Keras chooses."""
    return settings["architecture"] in ("pooled", "multi-filter") or "auto"


class _Builder:
    """Each method named after an architecture takes the codes and returns one vector for each read."""

    def __init__(self, settings: dict[str, Any], vectors: Vectors, device: Device) -> None:
        self.vectors, self.device = vectors, device
        self.filters, self.width, self.activation = (
            settings[name] for name in ("filters", "kernel_size", "activation")
        )
        self.units = settings.get("units")
        self.global_pooling, self.normalization = settings["global_pooling"], settings["normalization"]
        # Each layer takes the next seed. No network has 1,000 layers, and the backends take seeds below 2**31.
        self.seeds = itertools.count(settings["random_state"] % 2**20 * 1000)

    def features(self, architecture: str, codes: Tensor) -> Tensor:
        """Return the input of an architecture's softmax layer."""
        x = getattr(self, architecture.replace("-", "_"))(codes)
        if self.normalization == "batch":
            # Related sequences give nearly equal features, whose small differences the softmax layer learns slowly.
            # Standardising them is a linear step, so it does not change what the network can compute.
            x = layers.BatchNormalization(momentum=MOMENTUM, center=False, scale=False, dtype="float32")(x)
        if architecture in ("two-layer", "multi-filter"):
            x = layers.Dropout(DROPOUT, seed=next(self.seeds), dtype="float32")(x)
        return x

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
        return (layers.GlobalMaxPooling1D() if self.global_pooling else layers.Flatten())(self._two_blocks(codes))

    def multi_filter(self, codes: Tensor) -> Tensor:
        return layers.concatenate([self._pooled(codes, max(self.width + step, 1)) for step in (-2, 0, 2)])

    def lstm(self, codes: Tensor) -> Tensor:
        return self._final_lstm(self._lstm(return_sequences=True)(self.vectors(codes)))

    def bilstm(self, codes: Tensor) -> Tensor:
        return layers.concatenate([self._final_lstm(self.vectors(codes), backwards) for backwards in (False, True)])

    def cnn_lstm(self, codes: Tensor) -> Tensor:
        return self._final_lstm(self._two_blocks(codes))

    def hybrid(self, codes: Tensor) -> Tensor:
        vectors = self.vectors(codes)
        branches = [self._convolve(vectors, self.width, padding="same") for _ in range(3)]
        return self._final_lstm(layers.MaxPooling1D(2)(layers.concatenate(branches)))

    def initializer(self) -> Any:
        return keras.initializers.GlorotUniform(seed=next(self.seeds))

    def _pooled(self, codes: Tensor, width: int) -> Tensor:
        # In mixed precision a GPU multiplies matrices faster than it looks rows up, unless there are 4,096 channels.
        look_ups = not self.device.mixed_precision or self.vectors.table is None
        pooled = PooledConvolution(self.vectors, self.filters, width, self.initializer(), look_ups)(codes)
        # Every activation on offer rises with its input, so it may come after the maximum.
        return layers.Activation(self.activation)(pooled)

    def _two_blocks(self, codes: Tensor) -> Tensor:
        x = self.vectors(codes)
        for _ in range(2):
            x = layers.MaxPooling1D(2)(self._convolve(x, self.width))
        return x

    def _convolve(self, x: Tensor, width: int, **options: Any) -> Tensor:
        options = {"activation": self.activation, "kernel_initializer": self.initializer()} | options
        return layers.Conv1D(self.filters, width, **options)(x)

    def _final_lstm(self, x: Tensor, backwards: bool = False) -> Tensor:
        if not self.global_pooling:
            return self._lstm(go_backwards=backwards)(x)
        return layers.GlobalMaxPooling1D()(self._lstm(go_backwards=backwards, return_sequences=True)(x))

    def _lstm(self, **options: Any) -> layers.Layer:
        return layers.LSTM(
            self.units,
            recurrent_initializer=keras.initializers.Orthogonal(seed=next(self.seeds)),
            kernel_initializer=self.initializer(),
            use_cudnn="auto" if self.device.has_cudnn_lstm else False,
            **options,
        )
