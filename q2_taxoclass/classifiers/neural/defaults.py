"""Each architecture's default settings. docs/methods/neural.md gives their sources and reasons."""

import math
from typing import Any

# The layers are those of Ziemski et al., who use neither normalization nor augmentation. The rates and the batch of
# 'pooled' are ours; the paper has a constant 0.001 and 2,048.
_ZIEMSKI = {"kernel_size": 7, "epochs": 10, "normalization": "off", "max_shift": 0.0, "mutation_rate": 0.0}
_POOLED = _ZIEMSKI | {"encoding": "word2vec", "filters": 512, "batch_size": 1024, "learning_rate": 0.003}
_DEEP = _ZIEMSKI | {"encoding": "one-hot", "filters": 1024, "batch_size": 64, "learning_rate": 0.0003}

# The trials below used 'hybrid' and a fifth of the training genes of benchmarks/desai.py, never its test genes.
_DESAI = {
    "encoding": "one-hot",  # Word2Vec did about as well, at more cost.
    "filters": 128,
    "kernel_size": 5,  # 9 and 11 gained less than 0.01.
    "epochs": 20,  # Desai's, for families
    "batch_size": 128,  # Desai's
    "learning_rate": 0.003,  # 0.001 did worse, and 0.008 the same.
    "normalization": "batch",
    "max_shift": 0.2,  # 0 did worse, and 0.4 the same.
    "mutation_rate": 0.02,  # 0 did worse on Greengenes, and 0.05 on RefSeq.
}

CONVOLUTIONAL = {"pooled": _POOLED, "deep": _DEEP, "two-layer": _DESAI, "multi-filter": _DESAI}
RECURRENT = dict.fromkeys(["hybrid", "lstm", "bilstm", "cnn-lstm", "ensemble-1", "ensemble-2", "ensemble-3"], _DESAI)

SCHEDULE = {"epochs", "batch_size"}  # These also depend on the size of the reference.
# A small reference would get only a few steps, so it gets smaller batches and then more epochs.
MIN_BATCHES = 64  # in an epoch
MIN_BATCH_SIZE = 32
MIN_STEPS = 600  # in all


def schedule(settings: dict[str, Any], defaults: dict[str, Any], n_sequences: int) -> dict[str, int]:
    """Return the batch size and the epochs, choosing those that `settings` leaves open."""
    size = settings["batch_size"] or min(defaults["batch_size"], max(n_sequences // MIN_BATCHES, MIN_BATCH_SIZE))
    epochs = settings["epochs"] or max(defaults["epochs"], MIN_STEPS // math.ceil(n_sequences / size))
    return {"batch_size": size, "epochs": epochs}
