"""The pooled CNN on Word2Vec beside the same network in plain Keras, which takes float inputs from the host."""

import os
from collections.abc import Callable
from typing import Any

import harness
import numpy as np

from q2_taxoclass.classifiers import CNN
from q2_taxoclass.classifiers.neural import backend
from q2_taxoclass.classifiers.neural.encoders import Encoder
from q2_taxoclass.core.reference import Reference

N_READS = 2048


def best_of_three(work: Callable[[], Any]) -> harness.Cost:
    costs = []
    for _ in range(4):
        with harness.watching(os.getpid()) as cost:
            work()
        costs.append(cost)
    return min(costs[1:], key=lambda cost: cost.seconds)  # The first run compiles.


def main() -> None:
    keras = backend.import_extra("keras")
    from q2_taxoclass.classifiers.neural import architectures, layers, training

    reference = Reference.build(*harness.reference(harness.parser(__doc__).parse_args(), "gg97-v4"), 150)
    rng, n_taxa = np.random.default_rng(0), len(reference.taxonomy)
    # The vectors' values do not change the time, so random ones for every 7-mer stand in for Word2Vec's.
    arrays = {"vocabulary": np.arange(4**7), "vectors": rng.standard_normal(4**7 * 300, np.float32)}
    encoder, chosen = Encoder("word2vec", 7, 150, arrays), rng.choice(len(reference.taxa), N_READS)
    codes, taxa, table = encoder.encode(reference.sequences.take(chosen)), reference.taxa[chosen], encoder.table

    settings = CNN().checked_settings()
    ours = architectures.build_network(settings, encoder, np.ones(n_taxa))
    training.compile_network(ours, settings, 1000)
    stack = keras.layers.Conv1D(512, 7, activation="relu"), keras.layers.GlobalMaxPooling1D()
    plain = keras.Sequential([keras.Input((144, 300)), *stack, keras.layers.Dense(n_taxa, "softmax")])
    plain.compile("adam", "sparse_categorical_crossentropy")

    def compare(step: str, theirs: Callable[[], Any], mine: Callable[[], Any]) -> None:
        fast, slow = best_of_three(mine).seconds, best_of_three(theirs).seconds
        harness.row(step, f"{slow:.2f} s", f"{fast:.2f} s", f"{slow / fast:.1f}x")

    harness.header(f"{N_READS:,} reads", "plain Keras", "q2-taxoclass", "Faster by")
    for size in 2048, 1024:
        batches = np.arange(N_READS).reshape(-1, size)
        compare(
            f"train in batches of {size:,}",
            lambda batches=batches: [plain.train_on_batch(table[codes[one]], taxa[one]) for one in batches],
            lambda batches=batches: [ours.train_on_batch(codes[one], taxa[one]) for one in batches],
        )
    next(layer for layer in ours.layers if isinstance(layer, layers.PooledConvolution)).freeze()
    compare(
        "classify",
        lambda: [plain.predict_on_batch(table[batch]) for batch in codes.reshape(-1, 128, 144)],
        lambda: training.predict(ours, codes, 128),
    )


if __name__ == "__main__":
    main()
