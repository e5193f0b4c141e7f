"""Each classifier as a scikit-learn estimator: `NaiveBayes` becomes `NaiveBayesClassifier`, and so on."""

import inspect
import textwrap
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from q2_taxoclass.classifiers import CLASSIFIERS, Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP
from q2_taxoclass.core.parameters import parameters_of
from q2_taxoclass.core.sequences import encoded, has_ids
from q2_taxoclass.core.taxonomy import label_key


class Estimator(ClassifierMixin, BaseEstimator, Classifier):
    """The methods that scikit-learn expects of a classifier. `X` is a list, mapping or file of sequences."""

    @property
    def classes_(self) -> np.ndarray:
        """The taxa of the reference, sorted, in one spelling each."""
        return np.array(self.model.taxonomy.taxa, object)

    def predict(self, X: Any) -> np.ndarray:
        """Return the best whole lineage of each read, whatever its confidence, or 'Unassigned' for junk."""
        return self.scoring().best_labels(encoded(X), self.n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_` for each read.

        A row sums to 1: it takes the read to be of a known taxon. The row of a junk read is all zeros.
        """
        reads = list(encoded(X))
        probabilities = np.zeros((len(reads), len(self.model.taxonomy)))
        for rows, posterior in self.scoring().posteriors(reads, self.n_jobs):
            known = posterior.among_taxa(self.model.taxonomy)
            np.add.at(probabilities[rows], (known.reads, known.nodes), known.mass)
        return probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of reads whose most probable lineage is `y`, however its labels are spaced."""
        if has_ids(X) and has_ids(y):
            y = [y[name] for name, _ in X.items()]
        expected, observed = (list(map(label_key, labels)) for labels in (y, self.predict(X)))
        return float(accuracy_score(expected, observed, sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")


def _estimator(classifier: type[Classifier]) -> type[Estimator]:
    entries = {"class_weight : mapping of labels to numbers, optional": CLASS_WEIGHT_HELP}
    for name, declared in parameters_of(classifier).items():
        entries[f"{name} : {declared.allowed}, default={declared.default!r}"] = declared.help
    listing = "\n".join(f"{head}\n{textwrap.indent(textwrap.fill(text), '    ')}" for head, text in entries.items())
    docstring = f"{inspect.getdoc(classifier)}\n\nParameters\n----------\n{listing}\n"
    return type(
        f"{classifier.__name__}Classifier", (classifier, Estimator), {"__doc__": docstring, "__module__": __name__}
    )


ESTIMATORS = {method: _estimator(classifier) for method, classifier in CLASSIFIERS.items()}
globals().update({estimator.__name__: estimator for estimator in ESTIMATORS.values()})
