"""Training a network on the reference sequences."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from q2_taxoclass.classifiers.neural.architectures import use_xla
from q2_taxoclass.classifiers.neural.augmentation import augment
from q2_taxoclass.classifiers.neural.backend import quietly
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.runtime.progress import progress

logger = logging.getLogger(__name__)

WARM_UP = 0.05  # share of the steps in which the learning rate rises; a customary value, not tuned here
HISTORY_NAMES = {"loss": "loss", "val_loss": "validation_loss", "val_accuracy": "validation_accuracy"}

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # codes, taxa and weights, as Keras takes them


@dataclass(frozen=True)
class Examples:
    """Reference sequences as rows of base codes, with the taxon and the weight of each."""

    bases: np.ndarray
    taxa: np.ndarray
    weights: np.ndarray


def compile_network(network: keras.Model, settings: dict[str, Any], n_steps: int) -> None:
    """Give the network its optimizer and loss.

    Each member of an ensemble has its own loss. Under the loss of their mean probability, the members would share
    the taxa out among themselves, and no confidence would rise above a third.
    """
    rate = settings["learning_rate"]
    if settings["decay"]:
        warm_up = math.ceil(WARM_UP * n_steps)
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 10, max(n_steps - warm_up, 1), warmup_target=rate, warmup_steps=warm_up
        )
    network.compile(
        type(keras.optimizers.get(settings["optimizer"]))(rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        weighted_metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")]
        if settings["validation_split"]
        else None,
        jit_compile=use_xla(settings),
    )


def train(
    network: keras.Model, encoder: Encoder, examples: Examples, settings: dict[str, Any]
) -> list[dict[str, float]]:
    """Fit the network and return a row for each epoch. With a validation split, the best epoch's weights are kept."""
    rng = np.random.default_rng(settings["random_state"])
    held_out, kept = split(examples.taxa, settings["validation_split"], rng)
    n_batches = math.ceil(len(kept) / settings["batch_size"])
    size = math.ceil(len(kept) / n_batches)

    def labelled(bases: np.ndarray, rows: np.ndarray) -> Batch:
        n_members = network.output_shape[1]
        taxa, weights = (values[rows, None].repeat(n_members, axis=1) for values in (examples.taxa, examples.weights))
        return encoder.encode_bases(bases), taxa.astype(np.int32), weights.astype(np.float32)

    def batches() -> Iterator[Batch]:
        while True:
            # A few sequences come twice, so that every batch has the same shape and nothing is compiled again.
            for rows in np.resize(rng.permutation(kept), (n_batches, size)):
                bases = augment(examples.bases[rows], settings["max_shift"], settings["mutation_rate"], rng)
                yield labelled(bases, rows)

    compile_network(network, settings, settings["epochs"] * n_batches)
    stop_early = keras.callbacks.EarlyStopping(patience=settings["patience"], restore_best_weights=True)
    with contextlib.closing(_EpochLog(settings["learning_rate"])) as log:
        network.fit(
            batches(),
            epochs=settings["epochs"],
            steps_per_epoch=n_batches,
            validation_data=labelled(examples.bases[held_out], held_out) if len(held_out) else None,
            validation_batch_size=size,
            callbacks=[log, stop_early] if len(held_out) else [log],
            shuffle=False,
            verbose=0,
        )
    return log.history


def split(taxa: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return (held out, kept). One sequence of every taxon is kept, so that it can still be learnt."""
    order = rng.permutation(len(taxa))
    spare = np.delete(order, np.unique(taxa[order], return_index=True)[1])
    held_out = spare[: math.ceil(share * len(taxa))]
    if share and not len(held_out):
        raise ValueError("Every taxon has one sequence, so none can be held out. Set validation_split to 0, or a rank.")
    return held_out, np.setdiff1d(order, held_out)


class _EpochLog(keras.callbacks.Callback):
    """Shows progress, keeps a row for each epoch, and stops training that has diverged."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.history: list[dict[str, float]] = []
        self.during_epoch, self.during_first_batch = contextlib.ExitStack(), contextlib.ExitStack()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.start = time.perf_counter()
        self.advance = self.during_epoch.enter_context(progress(f"Epoch {epoch + 1}", "batches", self.params["steps"]))
        if epoch == 0:
            self.during_first_batch.enter_context(quietly())  # It compiles the network, which XLA announces.

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.during_first_batch.close()
        self.advance(1)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.during_epoch.close()
        if not math.isfinite(logs["loss"]):
            raise ValueError(f"Training diverged in epoch {epoch + 1}. Lower learning_rate from {self.learning_rate}.")
        scores = {ours: float(logs[theirs]) for theirs, ours in HISTORY_NAMES.items() if theirs in logs}
        seconds = time.perf_counter() - self.start
        self.history.append({"epoch": epoch + 1, **scores, "seconds": seconds})
        listed = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in scores.items())
        logger.info("Epoch %d/%d: %s, %.0f s", epoch + 1, self.params["epochs"], listed, seconds)

    def close(self) -> None:
        """Restore standard error and remove the progress bar, however training ended."""
        self.during_first_batch.close()
        self.during_epoch.close()
