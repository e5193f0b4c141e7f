"""The one classifier behind every network."""

import dataclasses
import logging
import math
import threading
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.discriminative import Discriminative, sharpness_parameter
from q2_taxoclass.classifiers.neural import backend
from q2_taxoclass.classifiers.neural.encoders import ENCODINGS, Encoder, train_word2vec
from q2_taxoclass.classifiers.neural.frame import Frame, fit_frame
from q2_taxoclass.core.arrays import Arrays, DamagedModel, check_array, require
from q2_taxoclass.core.locate import Located
from q2_taxoclass.core.parameters import parameter, random_state_parameter
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.scoring import Scorer
from q2_taxoclass.core.sequences import MIN_BASES, Sequences
from q2_taxoclass.core.taxonomy import NAMED_RANKS, Taxonomy

logger = logging.getLogger(__name__)

MAX_FRAME = 5000  # bases
BASES_PER_PREDICTION = 1 << 14
SCHEDULE = {"epochs", "batch_size"}
MIN_STEPS, MIN_BATCHES, MIN_BATCH_SIZE = 600, 64, 32
DEFAULT = " By default, the architecture's own."


@dataclass(kw_only=True, eq=False, repr=False)
class Network(Discriminative):
    """A subclass lists its architectures, each with the defaults of the parameters that are None."""

    architectures: ClassVar[dict[str, dict[str, Any]]]

    encoding: str | None = parameter(
        None,
        "How bases become vectors: 'word2vec' learns one for each k-mer first, 'one-hot' is the quickest, and "
        "'hashed-kmer' gives each k-mer one of 4,096 channels." + DEFAULT,
        str,
        words=ENCODINGS,
    )
    filters: int | None = parameter(None, "Filters in each convolution." + DEFAULT, int, low=1, high=8192)
    kernel_size: int | None = parameter(None, "Width of the convolutions, in positions." + DEFAULT, int, low=1, high=64)
    activation: str = parameter("relu", "Activation of the hidden layers.", words=("relu", "elu", "tanh", "sigmoid"))
    epochs: int | None = parameter(
        None,
        "Passes over the reference. By default, the architecture's own, or more for a small reference.",
        int,
        low=1,
    )
    batch_size: int | None = parameter(
        None,
        "Sequences in each step; more need more memory. By default, the architecture's own, or fewer for a small "
        "reference.",
        int,
        low=1,
    )
    learning_rate: float | None = parameter(None, "The optimizer's step size." + DEFAULT, float, low=1e-8, high=10)
    optimizer: str = parameter(
        "adam",
        "Desai used 'adadelta' at a rate of 0.01, which learns slowly.",
        words=("adam", "adadelta", "rmsprop", "sgd"),
    )
    decay: bool = parameter(True, "Warm the learning rate up, then lower it to 0 along a cosine. The papers do not.")
    rank: int | str | None = parameter(
        None, "Train to this rank, by name or counted from 1, and no deeper.", int, low=1, words=tuple(NAMED_RANKS)
    )
    validation_split: float = parameter(
        0.0, "Share of the sequences held out, to stop early and keep the best epoch.", low=0, high=0.5
    )
    patience: int = parameter(3, "Stop after this many epochs without a lower validation loss.", low=1)
    sharpness: float = sharpness_parameter(1.5)
    kmer_size: int = parameter(7, "Length of the k-mers of 'word2vec' and 'hashed-kmer'.", low=2, high=12)
    vector_size: int = parameter(300, "Dimensions of the Word2Vec vectors.", low=1, high=2048)
    window: int = parameter(5, "K-mers on each side that Word2Vec takes as context.", low=1, high=100)
    device: str = parameter(
        "auto",
        "Where to train: 'auto' takes a GPU if there is one. Classifying uses the CPU.",
        words=("auto", "cpu", "gpu"),
    )
    random_state: int = random_state_parameter("Seed of the initial weights, the batches and Word2Vec.")

    def checked_settings(self) -> dict[str, Any]:
        settings = super().checked_settings()
        defaults = self.architectures[settings["architecture"]]
        return settings | {name: defaults[name] for name in defaults.keys() - SCHEDULE if settings[name] is None}

    def _schedule(self, settings: dict[str, Any], n_sequences: int) -> dict[str, Any]:
        """Choose the batch size and epochs that were not given, so that a small reference still gets enough steps."""
        defaults = self.architectures[settings["architecture"]]
        size = settings["batch_size"] or min(defaults["batch_size"], max(n_sequences // MIN_BATCHES, MIN_BATCH_SIZE))
        epochs = settings["epochs"] or max(defaults["epochs"], MIN_STEPS // math.ceil(n_sequences / size))
        return {"batch_size": size, "epochs": epochs}

    def fit_reference(self, reference: Reference) -> Any:
        if (rank := self.checked_settings()["rank"]) is not None:
            labels = reference.taxonomy.cut(reference.taxonomy.rank_number(rank))
            taxonomy, taxa = Taxonomy.from_labels(labels)
            reference = dataclasses.replace(reference, taxonomy=taxonomy, taxa=taxa[reference.taxa])
        return super().fit_reference(reference)

    def _learn(self, reference: Reference, weights: np.ndarray, summary: dict[str, Any]) -> Arrays:
        settings, length = self.checked_settings(), reference.screen.usual_length
        settings |= self._schedule(settings, len(reference.taxa))
        shortest = settings["kmer_size"] + 4 * settings["kernel_size"]
        if not shortest <= length <= MAX_FRAME:
            raise ValueError(
                f"The references have {length:,} bases, and this network takes {shortest} to {MAX_FRAME:,}. "
                "Change read_length, or lower kernel_size."
            )
        device, policy, summary["device"] = backend.choose_device(settings["device"], backend.list_gpus())
        logger.info("Training on %s", summary["device"])
        from q2_taxoclass.classifiers.neural import architectures, training

        arrays = fit_frame(reference.sequences, length)
        if settings["encoding"] == "word2vec":
            word2vec = (settings[name] for name in ("kmer_size", "vector_size", "window", "random_state"))
            arrays |= train_word2vec(reference.sequences, length, *word2vec)
        encoder = Encoder(settings["encoding"], settings["kmer_size"], length, arrays)
        shares = np.bincount(reference.taxa, weights) / len(reference.taxa)
        with backend.running_on(device, policy, settings["batch_size"]):
            network = architectures.build_network(settings, encoder, shares)
            codes = encoder.encode(reference.sequences)
            summary["history"] = training.train(network, codes, reference.taxa, weights, settings)
        return arrays | {f"layer_{i}": layer.ravel() for i, layer in enumerate(network.get_weights())}

    def _check(self, model: Model) -> None:
        super()._check(model)
        arrays = model.arrays
        require(check_array(arrays, "frame", np.int64, 2, below=MAX_FRAME + 1)[0] >= MIN_BASES, "frame")
        if model.settings["encoding"] == "word2vec":
            n_values = len(check_array(arrays, "vocabulary", np.uint32)) * model.settings["vector_size"]
            check_array(arrays, "vectors", np.float32, n_values, low=-1e30)
        for name in arrays:
            if name.startswith("layer_"):
                check_array(arrays, name, np.float32, low=-1e30)

    def _make_own_scorer(self, model: Model) -> Scorer:
        return NetworkScorer(model)


class NetworkScorer(Scorer):
    def __init__(self, model: Model) -> None:
        keras = backend.import_extra("keras")
        from q2_taxoclass.classifiers.neural import architectures, layers, training

        settings, arrays = model.settings, model.arrays
        self.frame, self.sharpness = Frame.of(arrays), settings["sharpness"]
        self.encoder = Encoder(settings["encoding"], settings["kmer_size"], self.frame.length, arrays)
        self.batch_size = BASES_PER_PREDICTION // self.frame.length
        self.lock = threading.Lock()  # The backend spreads each batch over the cores itself.
        self.empty_reason = "too short for the network"
        self.refusal = (
            f"This network needs at least {self.frame.shortest} of the first {self.frame.length} bases of the "
            "references. Refit it on the region of your reads, with read_length set to their length."
        )
        with backend.running_on("cpu:0", "float32", self.batch_size):
            self.network = architectures.build_network(settings, self.encoder, np.ones(len(model.taxonomy)))
            try:
                stored = [arrays[f"layer_{i}"].reshape(weight.shape) for i, weight in enumerate(self.network.weights)]
            except (KeyError, ValueError) as error:
                raise DamagedModel(f"The model is damaged: its weights do not fit its network ({error}).") from None
            self.network.set_weights(stored)
            for layer in self.network.layers:
                if isinstance(layer, layers.PooledConvolution):
                    layer.freeze()
            self.network.jit_compile = training.use_xla(settings) is True or keras.backend.backend() == "jax"
            with backend.quietly():
                training.predict(self.network, np.zeros((1, self.encoder.n_positions), np.int32), self.batch_size)

    def evidence(self, reads: Located) -> tuple[Sequences, np.ndarray]:
        return self.frame.fill(reads)

    def posterior(self, evidence: tuple[Sequences, np.ndarray], log_prior: np.ndarray) -> Posterior:
        from q2_taxoclass.classifiers.neural.training import predict

        placed, covers = evidence
        codes = self.encoder.encode(placed)
        with self.lock, backend.running_on("cpu:0", "float32", self.batch_size):
            scores = self.sharpness * predict(self.network, codes, self.batch_size) + log_prior
        return Posterior.from_dense(np.exp(scores - scores.max(axis=1, keepdims=True))).spread(covers)


def _defaults(
    encoding: str, filters: int, kernel_size: int, epochs: int, batch_size: int, learning_rate: float
) -> dict[str, Any]:
    return dict(locals())


@dataclass(kw_only=True, eq=False, repr=False)
class CNN(Network):
    """Convolutional neural network.

    The two architectures of Ziemski et al. and two of Desai's. Needs the 'neural' extra, and uses a GPU if there is
    one. It classifies reads that cover the references, so set read_length to the length of yours.
    """

    method = "cnn"
    citations = ("mikolov2013efficient",)
    example_settings = {"filters": 64, "vector_size": 24, "epochs": 60, "learning_rate": 0.01}  # noqa: RUF012
    architectures = {  # noqa: RUF012
        "pooled": _defaults("word2vec", 512, 7, 10, 1024, 0.003),
        "deep": _defaults("one-hot", 1024, 7, 10, 64, 0.0003),
        "two-layer": _defaults("one-hot", 128, 5, 20, 128, 0.003),
        "multi-filter": _defaults("one-hot", 128, 5, 20, 128, 0.01),
    }

    architecture: str = parameter(
        "pooled",
        "'pooled' is the paper's architecture I: one convolution and a maximum over positions. 'deep' is its far "
        "slower II. 'two-layer' and 'multi-filter' are Desai's.",
        words=tuple(architectures),
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Recurrent(Network):
    """Recurrent or ensemble neural network.

    Desai's networks with LSTM layers. Needs the 'neural' extra, and is slow without a GPU. It classifies reads that
    cover the references, so set read_length to the length of yours.
    """

    method = "recurrent"
    citations = ("hochreiter1997long",)
    example_settings = {  # noqa: RUF012
        "architecture": "cnn-lstm",
        "filters": 32,
        "kernel_size": 11,
        "units": 64,
        "epochs": 60,
        "learning_rate": 0.01,
    }
    architectures = dict.fromkeys(
        ["hybrid", "lstm", "bilstm", "cnn-lstm", "ensemble-1", "ensemble-2", "ensemble-3"],
        _defaults("one-hot", 128, 5, 20, 64, 0.003),
    )

    architecture: str = parameter(
        "hybrid",
        "'hybrid' is parallel convolutions and then an LSTM. 'lstm' has two layers, 'bilstm' one in each direction, "
        "and 'cnn-lstm' two convolutions first. Each ensemble averages three networks.",
        words=tuple(architectures),
    )
    units: int = parameter(500, "Units in each LSTM layer. Time grows with their square.", low=1, high=4096)
