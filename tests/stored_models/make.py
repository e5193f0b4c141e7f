"""Write a tiny model of each kind in the present format, with its calls for reads.fasta, and the tables in changed/.

Run this before a new format is released. It never touches the folder of one that has been.
"""

import argparse
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

from helpers import BASE_REFERENCE, BASE_TAXONOMY, estimator  # noqa: E402

from q2_taxoclass import classify, load_model, read_sequences, save_model  # noqa: E402
from q2_taxoclass.classifiers import CLASSIFIERS  # noqa: E402
from q2_taxoclass.io.model.file import FORMAT_VERSION  # noqa: E402

LAST_RELEASED_FORMAT = 3
# The released models whose calls CHANGELOG.md says have changed
CHANGED = ("format-1/neighbors", "format-1/neighbors-from-rachis", "format-2/neighbors", "format-3/neighbors")
SPECIES = ("s__pIVWA5", "s__acnes", "s__epidermidis", "s__castellanii")
# These keep the files small. A network must be fitted to the length of the reads.
SETTINGS = {
    "random-forest": {"n_estimators": 10},
    "cnn": {"encoding": "word2vec", "vector_size": 4, "filters": 8, "read_length": 60},
    "recurrent": {"units": 8, "filters": 8, "read_length": 60},
}


def tiny_reference():
    """Return the sequences and labels of four species, and of a fifth that ties with one of them."""
    labels = {name: label for name, label in BASE_TAXONOMY.items() if label.endswith(SPECIES)}
    sequences = {name: BASE_REFERENCE[name] for name in labels}
    for name, label in list(labels.items()):
        if label.endswith("s__acnes"):
            sequences[f"twin-{name}"] = sequences[name]
            labels[f"twin-{name}"] = label.replace("s__acnes", "s__twin")
    return sequences, labels


def models(methods):
    sequences, labels = tiny_reference()
    weights = {label: 1 if label.endswith("s__twin") else 100 for label in labels.values()}
    for method in methods:
        yield method, estimator(method, **SETTINGS.get(method, {})).fit(sequences, labels)
        if method in ("neighbors", "naive-bayes"):
            yield f"{method}-weighted", estimator(method, class_weight=weights).fit(sequences, labels)
        if method == "naive-bayes":
            yield "naive-bayes-converted", load_model(HERE / "stock/scikit-learn-1.4.2.qza")


def write_calls(model_path, table_path):
    calls = classify(read_sequences(HERE / "reads.fasta"), load_model(model_path))
    calls.to_csv(table_path, sep="\t")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--methods", nargs="*", choices=list(CLASSIFIERS), default=list(CLASSIFIERS))
    methods = arguments.parse_args().methods
    for name in CHANGED:
        write_calls(HERE / f"{name}.taxoclass", HERE / "changed" / f"{name.replace('/', '-')}.tsv")
    if FORMAT_VERSION <= LAST_RELEASED_FORMAT:
        return
    for name, classifier in models(methods):
        path = HERE / f"format-{FORMAT_VERSION}" / f"{name}.taxoclass"
        path.parent.mkdir(exist_ok=True)
        save_model(classifier, path)
        write_calls(path, path.with_suffix(".tsv"))


if __name__ == "__main__":
    main()
