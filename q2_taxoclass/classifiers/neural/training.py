"""The training loop, and prediction in batches of one size."""

import contextlib
import logging
import math
import time
from typing import Any

import keras
import numpy as np
from keras import ops

from q2_taxoclass.classifiers.neural.backend import quietly
from q2_taxoclass.core.progress import progress

logger = logging.getLogger(__name__)

WARM_UP = 0.05  # share of the steps


def compile_network(network: keras.Model, settings: dict[str, Any], n_steps: int) -> None:
    rate = settings["learning_rate"]
    if settings["decay"]:
        warm_up = math.ceil(WARM_UP * n_steps)
        rate = keras.optimizers.schedules.CosineDecay(
            rate / 10, max(n_steps - warm_up, 1), warmup_target=rate, warmup_steps=warm_up
        )
    optimizer = keras.optimizers.get({"class_name": settings["optimizer"], "config": {}}).__class__(rate)
    network.compile(optimizer, _cross_entropy, jit_compile=use_xla(settings))


def _cross_entropy(taxa: Any, log_probabilities: Any) -> Any:
    return -ops.take_along_axis(log_probabilities, ops.cast(ops.reshape(taxa, (-1, 1)), "int32"), axis=1)[:, 0]


def use_xla(settings: dict[str, Any]) -> bool | str:
    """XLA fuses the look-ups of a pooled convolution. For the other layers, Keras knows best."""
    return settings["architecture"] in ("pooled", "multi-filter") or "auto"


def train(
    network: keras.Model, codes: np.ndarray, taxa: np.ndarray, weights: np.ndarray, settings: dict[str, Any]
) -> list[dict[str, float]]:
    """Fit the network and return a row for each epoch. With a validation split, the best epoch's weights are kept."""
    rng = np.random.default_rng(settings["random_state"])
    held_out, kept = split(taxa, settings["validation_split"], rng)
    n_batches = math.ceil(len(kept) / settings["batch_size"])
    size = math.ceil(len(kept) / n_batches)
    compile_network(network, settings, settings["epochs"] * n_batches)

    history: list[dict[str, float]] = []
    best_epoch, best_weights = 0, None
    for epoch in range(1, settings["epochs"] + 1):
        start = time.perf_counter()
        losses: list[float] = []
        with progress(f"Epoch {epoch}", "batches", n_batches) as advance:
            # A few sequences come twice, so that every batch has the same shape and nothing is compiled again.
            for batch in np.resize(rng.permutation(kept), (n_batches, size)):
                network.reset_metrics()
                with contextlib.nullcontext() if history or losses else quietly():  # XLA announces its compilation.
                    losses.append(network.train_on_batch(codes[batch], taxa[batch], weights[batch].astype(np.float32)))
                advance(1)
        row = {"epoch": epoch, "loss": float(np.mean(losses))}
        if not math.isfinite(row["loss"]):
            raise ValueError(
                f"Training diverged in epoch {epoch}. Lower learning_rate from {settings['learning_rate']}."
            )
        if len(held_out):
            row |= _validate(network, codes[held_out], taxa[held_out], weights[held_out], size)
        scores = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in list(row.items())[1:])
        history.append(row | {"seconds": time.perf_counter() - start})
        logger.info("Epoch %d/%d: %s, %.0f s", epoch, settings["epochs"], scores, history[-1]["seconds"])
        if len(held_out):
            if not best_epoch or row["validation_loss"] < history[best_epoch - 1]["validation_loss"]:
                best_epoch, best_weights = epoch, network.get_weights()
            elif epoch - best_epoch >= settings["patience"]:
                break
    if best_weights:
        network.set_weights(best_weights)
    return history


def split(taxa: np.ndarray, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return (held out, kept). One sequence of every taxon is kept, so that it can still be learnt."""
    order = rng.permutation(len(taxa))
    spare = np.delete(order, np.unique(taxa[order], return_index=True)[1])
    held_out = spare[: math.ceil(share * len(taxa))]
    if share and not len(held_out):
        raise ValueError("Every taxon has one sequence, so none can be held out. Set validation_split to 0, or a rank.")
    return held_out, np.setdiff1d(order, held_out)


def predict(network: keras.Model, codes: np.ndarray, size: int) -> np.ndarray:
    """Return log probabilities. Batches are padded to one size, so that a row does not depend on the others."""
    padded = np.pad(codes, [(0, -len(codes) % size), (0, 0)]).reshape(-1, size, codes.shape[1])
    empty = np.empty((0, network.output_shape[1]), np.float32)
    return np.concatenate([empty, *map(network.predict_on_batch, padded)])[: len(codes)]


def _validate(
    network: keras.Model, codes: np.ndarray, taxa: np.ndarray, weights: np.ndarray, size: int
) -> dict[str, float]:
    losses, right = [], []
    for start in range(0, len(taxa), size):
        scores, truth = predict(network, codes[start : start + size], size), taxa[start : start + size]
        losses.append(-scores[np.arange(len(truth)), truth])
        right.append(scores.argmax(axis=1) == truth)
    loss, accuracy = (float(np.average(np.concatenate(values), weights=weights)) for values in (losses, right))
    return {"validation_loss": loss, "validation_accuracy": accuracy}
