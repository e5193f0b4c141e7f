"""Train every architecture on a GPU, and check that its calls are the same on the CPU and in any batch.

It uses the example data that come with the package, with the architectures at their full sizes.
"""

import argparse
import dataclasses
import tempfile
import time
from pathlib import Path

import harness
import numpy as np

from q2_taxoclass import classify, example_data, load_model, read_taxonomy, save_model
from q2_taxoclass.estimators import ESTIMATORS

METHODS = {name: method for method in ("cnn", "recurrent") for name in ESTIMATORS[method].architectures}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    arguments.add_argument("--device", choices=("gpu", "cpu"), default="gpu", help="where to train")
    arguments.add_argument("--epochs", type=int)
    options = arguments.parse_args()
    references, labels = harness.load(example_data.REFERENCE), read_taxonomy(example_data.TAXONOMY)
    reads = list(harness.mutants(references, 1000).values())

    harness.header(
        "Architecture", "Fit", "References named", "Same on the CPU", "Largest difference", "Same in any batch"
    )
    for name in options.only:
        start = time.perf_counter()
        network = ESTIMATORS[METHODS[name]](architecture=name, device=options.device, epochs=options.epochs)
        network.fit(references, labels)
        seconds = time.perf_counter() - start
        calls = classify(reads, network)
        with tempfile.TemporaryDirectory() as folder:
            save_model(network, Path(folder, "model"))
            stored = load_model(Path(folder, "model")).model
        on_cpu = network.from_model(dataclasses.replace(stored, settings=stored.settings | {"device": "cpu"}))
        cpu_calls = classify(reads, on_cpu)
        same = calls["Taxon"] == cpu_calls["Taxon"]
        difference = abs(calls["Confidence"] - cpu_calls["Confidence"])[same].max()
        together = network.predict_proba(reads)
        backwards = network.predict_proba(reads[::-1])[::-1]
        alone = np.concatenate([network.predict_proba([read]) for read in reads[:20]])
        independent = np.array_equal(together, backwards) and np.array_equal(together[:20], alone)
        accuracy, agreeing = network.score(references, labels), f"{same.sum():,} of {len(reads):,}"
        harness.row(name, f"{seconds:.0f} s", accuracy, agreeing, f"{difference:.0e}", "yes" if independent else "no")


if __name__ == "__main__":
    main()
