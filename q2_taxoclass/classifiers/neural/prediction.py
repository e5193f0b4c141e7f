"""Running a stored network on encoded reads."""

import math
import threading

import keras
import numpy as np
from keras import ops

from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.neural.architectures import build_network, use_xla
from q2_taxoclass.classifiers.neural.backend import quietly
from q2_taxoclass.classifiers.neural.devices import Device
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.classifiers.neural.layers import PooledConvolution
from q2_taxoclass.runtime.arrays import DamagedModel

# Small batches waste little when there are few reads. A GPU needs larger ones to keep its many cores busy.
BASES_PER_BATCH = {"cpu": 1 << 14, "gpu": 1 << 16}
MEMORY_ADVICE = "Stop other programs that use it. To classify without the GPU, set CUDA_VISIBLE_DEVICES to -1."


class Predictor:
    """A network with its stored weights, in full precision. Threads may share it."""

    def __init__(self, model: Model, encoder: Encoder, device: Device) -> None:
        self.device, self.n_taxa = device, len(model.taxonomy)
        # A power of two divides the batches in which reads arrive, so that only the last needs padding.
        self.batch_size = 2 ** round(math.log2(BASES_PER_BATCH[device.kind] / encoder.length))
        self.lock = threading.Lock()  # The backend spreads each batch over the cores itself.
        with device.in_use(MEMORY_ADVICE):
            network = build_network(model.settings, encoder, np.ones(self.n_taxa), device)
            try:
                stored = [model.arrays[f"layer_{i}"].reshape(weight.shape) for i, weight in enumerate(network.weights)]
            except (KeyError, ValueError) as error:
                raise DamagedModel(f"The model is damaged: its weights do not fit its network ({error}).") from None
            network.set_weights(stored)
            for layer in network.layers:
                if isinstance(layer, PooledConvolution):
                    layer.freeze()
            members = ops.log_softmax(network.output)
            self.network = keras.Model(network.input, ops.logsumexp(members - math.log(members.shape[1]), axis=1))
            self.network.jit_compile = use_xla(model.settings) is True or keras.backend.backend() == "jax"
        with quietly():  # The first batch compiles the network, which XLA announces.
            self.log_probabilities(np.zeros((1, encoder.n_positions), np.int32))

    def log_probabilities(self, codes: np.ndarray) -> np.ndarray:
        """Return the logarithm of the members' mean probability, as float32[read, taxon].

        Batches are padded to one size, because the rounding in a row can depend on the size of its batch.
        """
        padded = np.pad(codes, [(0, -len(codes) % self.batch_size), (0, 0)])
        with self.lock, self.device.in_use(MEMORY_ADVICE):
            rows = list(map(self.network.predict_on_batch, padded.reshape(-1, self.batch_size, codes.shape[1])))
        return np.concatenate([np.empty((0, self.n_taxa), np.float32), *rows])[: len(codes)]
