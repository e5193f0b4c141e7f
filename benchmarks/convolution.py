"""The pooled CNN on Word2Vec beside the same network in plain Keras, on the CPU or on a GPU.

Plain Keras is timed twice. As in the paper's code, it is given each batch as vectors of floats. With an Embedding
layer it is given codes, looks their vectors up itself, and trains in mixed precision wherever we do.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import harness
import numpy as np

from q2_taxoclass.classifiers import CNN
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.neural import backend, devices
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings

N_READS = 2048
ADVICE = "Run this benchmark alone."


def seconds(work: Callable[[np.ndarray], Any], batch_size: int, repeats: int) -> float:
    """Return the median time to work through the reads in batches."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        for rows in np.array_split(np.arange(N_READS), N_READS // batch_size):
            work(rows)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])  # The first run compiles.


def plain_network(n_taxa: int, table: np.ndarray | None = None) -> Any:
    """Return the paper's architecture I. With a table of vectors it takes codes, and otherwise vectors."""
    keras = backend.import_extra("keras")
    inputs = [keras.Input((144, 300))]
    if table is not None:
        embedding = keras.layers.Embedding(*table.shape, weights=table, trainable=False)
        inputs = [keras.Input((144,), dtype="int32"), embedding]
    stack = keras.layers.Conv1D(512, 7, activation="relu"), keras.layers.GlobalMaxPooling1D()
    network = keras.Sequential([*inputs, *stack, keras.layers.Dense(n_taxa, "softmax", dtype="float32")])
    network.compile("adam", "sparse_categorical_crossentropy")
    return network


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    device = devices.for_training(options.device)
    from q2_taxoclass.classifiers.neural import architectures, prediction, training

    reference = Reference.build(*harness.reference(options, "gg97-v4"), ReferenceSettings(read_length=150))
    rng, n_taxa = np.random.default_rng(0), len(reference.taxonomy)
    # The vectors' values do not change the time, so random ones for every 7-mer stand in for Word2Vec's.
    arrays = {"vocabulary": np.arange(4**7), "vectors": rng.standard_normal(4**7 * 300, np.float32)}
    encoder, chosen = Encoder("word2vec", 7, 150, arrays), rng.choice(len(reference.taxa), N_READS)
    codes, taxa, table = encoder.encode(reference.sequences.take(chosen)), reference.taxa[chosen], encoder.table
    settings = CNN().checked().values

    def show(step: str, floats: float, embedded: float, ours: float) -> None:
        times = (f"{1000 * one:,.1f} ms" for one in (floats, embedded, ours))
        harness.row(step, *times, f"{floats / ours:.1f}x, {embedded / ours:.1f}x")

    print(f"On {device.description}")
    harness.header(f"{N_READS:,} reads", "Keras, floats", "Keras, Embedding", "q2-taxoclass", "Faster by")
    # Plain Keras keeps its default precision, which on a GPU is lower than our full precision.
    keras_device = backend.import_extra("keras").device
    for size in 2048, 1024:
        with keras_device(f"{device.kind}:0"):
            plain = plain_network(n_taxa)
            times = [seconds(lambda i, net=plain: net.train_on_batch(table[codes[i]], taxa[i]), size, options.repeats)]
        with device.in_use(ADVICE):
            ours = architectures.build_network(settings, encoder, np.ones(n_taxa), device)
            training.compile_network(ours, settings, 1000)
            for network, labels in (plain_network(n_taxa, table), taxa), (ours, taxa[:, None]):
                step = lambda i, net=network, y=labels: net.train_on_batch(codes[i], y[i])  # noqa: E731
                times.append(seconds(step, size, options.repeats))
        show(f"Train in batches of {size:,}", *times)

    weights = {f"layer_{i}": layer for i, layer in enumerate(ours.get_weights())}
    model = Model(settings, reference.taxonomy, reference.screen, None, weights, {})
    predictor = prediction.Predictor(model, encoder, devices.for_classifying(options.device))
    size = predictor.batch_size
    with keras_device(f"{device.kind}:0"):
        embedded = plain_network(n_taxa, table)
        floats = seconds(lambda i: plain.predict_on_batch(table[codes[i]]), size, options.repeats)
        looked_up = seconds(lambda i: embedded.predict_on_batch(codes[i]), size, options.repeats)
    show(
        "Classify",
        floats,
        looked_up,
        seconds(lambda i: predictor.log_probabilities(codes[i]), size, options.repeats),
    )


if __name__ == "__main__":
    main()
