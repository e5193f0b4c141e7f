"""The one classifier behind every network."""

import logging
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.discriminative import Discriminative, sharpness_parameter
from q2_taxoclass.classifiers.neural import backend, devices
from q2_taxoclass.classifiers.neural.defaults import CONVOLUTIONAL, RECURRENT, SCHEDULE, schedule
from q2_taxoclass.classifiers.neural.encoders import ENCODINGS, Encoder, base_codes, train_word2vec
from q2_taxoclass.classifiers.neural.frame import Frame, fit_frame
from q2_taxoclass.core.names import RANK_WORDS
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.sequences import MIN_BASES, Sequences
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.scoring import LogPriorScorer, Scorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, check_array, require
from q2_taxoclass.runtime.parameters import parameter, random_state_parameter

logger = logging.getLogger(__name__)

MAX_FRAME = 5000  # bases
MIN_NORMALIZED_BATCH = 8  # The variance of fewer sequences is mostly noise, and that of one is 0.
DEFAULT = " By default, the architecture's own."


@dataclass(kw_only=True, eq=False, repr=False)
class NeuralClassifier(Discriminative):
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
    global_pooling: bool = parameter(
        True,
        "End the LSTM and 'two-layer' networks with the maximum over positions, so that it matters little where a "
        "read starts. Otherwise an LSTM passes on its last state, and 'two-layer' every position.",
    )
    normalization: str | None = parameter(
        None,
        "'batch' standardises the input of the softmax layer, which makes learning several times faster." + DEFAULT,
        str,
        words=("batch", "off"),
    )
    max_shift: float | None = parameter(
        None,
        "Each time that training uses a sequence, move it left or right by up to this share of its length." + DEFAULT,
        float,
        high=0.5,
    )
    mutation_rate: float | None = parameter(
        None,
        "Each time that training uses a sequence, substitute this share of its bases, so that the network also "
        "recognises relatives of the references." + DEFAULT,
        float,
        high=0.5,
    )
    optimizer: str = parameter(
        "adam",
        "Desai used 'adadelta' at a rate of 0.01, which learns slowly.",
        words=("adam", "adadelta", "rmsprop", "sgd"),
    )
    decay: bool = parameter(True, "Warm the learning rate up, then lower it to 0 along a cosine. The papers do not.")
    rank: int | str | None = parameter(
        None,
        "Train to this rank, by name or counted from 1, and no deeper.",
        int,
        low=1,
        words=tuple(rank.name.lower() for rank in PRINCIPAL[1:]),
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
        "Where to train: 'auto' takes a GPU if one can be used, and 'gpu' stops if none can. Unless this is 'cpu', "
        "classifying also takes a GPU where there is one.",
        words=("auto", "cpu", "gpu"),
    )
    random_state: int = random_state_parameter("Seed of the initial weights, the batches and Word2Vec.")

    def checked(self) -> Any:
        checked = super().checked()
        defaults = self.architectures[checked.values["architecture"]]
        vars(checked).update(
            {name: defaults[name] for name in defaults.keys() - SCHEDULE if getattr(self, name) is None}
        )
        return checked

    def fit_reference(self, reference: Reference) -> Any:
        if (rank := self.checked().rank) is not None:
            reference = reference.down_to(RANK_WORDS[rank] if isinstance(rank, str) else rank)
        return super().fit_reference(reference)

    def _learn(self, reference: Reference, weights: np.ndarray, summary: dict[str, Any]) -> Arrays:
        settings, length = self.checked().values, reference.screen.usual_length
        settings |= schedule(settings, self.architectures[settings["architecture"]], len(reference.taxa))
        if settings["normalization"] == "batch" and settings["batch_size"] < MIN_NORMALIZED_BATCH:
            raise ValueError(
                f"batch_size is {settings['batch_size']}, which is too few sequences for batch normalization. Use at "
                f"least {MIN_NORMALIZED_BATCH}, or set normalization to 'off'."
            )
        # Two convolutions, each followed by pooling to half the length, must leave at least one position.
        shortest = settings["kmer_size"] + 4 * settings["kernel_size"]
        if not shortest <= length <= MAX_FRAME:
            raise ValueError(
                f"The references have {length:,} bases, and this network takes {shortest} to {MAX_FRAME:,}. "
                "Change read_length, or lower kernel_size."
            )
        device = devices.for_training(settings["device"])
        summary["device"] = device.description
        logger.info("Training on %s", device.description)
        from q2_taxoclass.classifiers.neural import architectures, training

        arrays = fit_frame(reference.sequences, length)
        if settings["encoding"] == "word2vec":
            word2vec = (settings[name] for name in ("kmer_size", "vector_size", "window", "random_state"))
            arrays |= train_word2vec(reference.sequences, length, *word2vec)
        encoder = Encoder(settings["encoding"], settings["kmer_size"], length, arrays)
        shares = np.bincount(reference.taxa, weights) / len(reference.taxa)
        examples = training.Examples(base_codes(reference.sequences, length), reference.taxa, weights)
        size = settings["batch_size"]
        advice = f"Fit with a batch_size below {size}, such as {max(size // 4, 1)}, or with fewer filters or units."
        with device.in_use(advice):
            network = architectures.build_network(settings, encoder, shares, device)
            summary["history"] = training.train(network, encoder, examples, settings)
        return arrays | {f"layer_{i}": layer.ravel() for i, layer in enumerate(network.get_weights())}

    def _check(self, model: Model) -> None:
        super()._check(model)
        arrays = model.arrays
        require(check_array(arrays, "frame", np.int64, 2, below=MAX_FRAME + 1)[0] >= MIN_BASES, "frame")
        if model.settings["encoding"] == "word2vec":
            vocabulary = check_array(arrays, "vocabulary", np.uint32, below=4 ** model.settings["kmer_size"])
            check_array(arrays, "vectors", np.float32, len(vocabulary) * model.settings["vector_size"], low=-1e30)
        for name in arrays:
            if name.startswith("layer_"):
                check_array(arrays, name, np.float32, low=-1e30)

    def _make_own_scorer(self, model: Model) -> Scorer:
        return NetworkScorer(model)


class NetworkScorer(LogPriorScorer[tuple[Sequences, np.ndarray]]):
    def __init__(self, model: Model) -> None:
        super().__init__(len(model.taxonomy))
        backend.import_extra("keras")
        from q2_taxoclass.classifiers.neural.prediction import Predictor

        settings, arrays = model.settings, model.arrays
        self.frame, self.sharpness = Frame.of(arrays), settings["sharpness"]
        self.encoder = Encoder(settings["encoding"], settings["kmer_size"], self.frame.length, arrays)
        self.empty_reason = "too short for the network"
        self.refusal = (
            f"This network needs at least {self.frame.shortest} of the first {self.frame.length} bases of the "
            "references. Refit it on the region of your reads, with read_length set to their length."
        )
        self.predictor = Predictor(model, self.encoder, devices.for_classifying(settings["device"]))

    def evidence(self, reads: Located) -> tuple[tuple[Sequences, np.ndarray], None]:
        return self.frame.fill(reads), None

    def posterior(self, evidence: tuple[Sequences, np.ndarray], log_prior: np.ndarray) -> Posterior:
        placed, covers = evidence
        codes = self.encoder.encode(placed)
        scores = self.sharpness * self.predictor.log_probabilities(codes) + log_prior
        return Posterior.from_dense(np.exp(scores - scores.max(axis=1, keepdims=True))).spread(covers)


@dataclass(kw_only=True, eq=False, repr=False)
class CNN(NeuralClassifier):
    """Convolutional neural network.

    The two architectures of Ziemski et al. and two of Desai's. Needs the 'neural' extra, and uses a GPU if there is
    one. It classifies reads that cover the references, so set read_length to the length of yours.
    """

    method = "cnn"
    citations = ("mikolov2013efficient",)
    example_settings = {"filters": 64, "vector_size": 24, "epochs": 3, "learning_rate": 0.01}  # noqa: RUF012
    architectures = CONVOLUTIONAL

    architecture: str = parameter(
        "pooled",
        "'pooled' is the paper's architecture I: one convolution and a maximum over positions. 'deep' is its far "
        "slower II. 'two-layer' and 'multi-filter' are Desai's.",
        words=tuple(architectures),
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Recurrent(NeuralClassifier):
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
        "epochs": 3,
        "learning_rate": 0.01,
    }
    architectures = RECURRENT

    architecture: str = parameter(
        "hybrid",
        "'hybrid' is parallel convolutions and then an LSTM. 'lstm' has two layers, 'bilstm' one in each direction, "
        "and 'cnn-lstm' two convolutions first. Each ensemble averages three networks.",
        words=tuple(architectures),
    )
    units: int = parameter(500, "Units in each LSTM layer. Time grows with their square.", low=1, high=4096)
