"""Each classifier as a scikit-learn estimator: `NaiveBayes` is `NaiveBayesClassifier` here, and so on."""

import inspect
import textwrap
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import CLASS_WEIGHT_HELP
from q2_taxoclass.classifiers.consensus import Consensus
from q2_taxoclass.classifiers.forest.estimator import RandomForest
from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.classifiers.neural.estimator import CNN, Recurrent
from q2_taxoclass.classifiers.perfect import Perfect
from q2_taxoclass.core.sequences import has_ids, items_of
from q2_taxoclass.core.taxonomy import label_key
from q2_taxoclass.runtime.parameters import parameters_of


class Estimator(ClassifierMixin, BaseEstimator, Classifier):
    """The methods that scikit-learn expects of a classifier. `X` is a list, mapping or file of sequences."""

    @property
    def classes_(self) -> np.ndarray:
        """The taxa of the reference, sorted, in one spelling each."""
        return np.array(self.model.taxonomy.taxa, object)

    def predict(self, X: Any) -> np.ndarray:
        """Return the best whole lineage of each read, whatever its confidence, or 'Unassigned' for junk."""
        return self.model.taxonomy.labels[self.scoring().best_taxa(X, self.n_jobs)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_` for each read.

        A row sums to 1: it takes the read to be of a known taxon. The row of a junk read is all zeros.
        """
        reads = [read for _, read in items_of(X)]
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


ESTIMATORS: dict[str, type[Estimator]] = {}  # by method, such as 'naive-bayes'
SomeEstimator = TypeVar("SomeEstimator", bound=Estimator)


def _register(estimator: type[SomeEstimator]) -> type[SomeEstimator]:
    """Enter an estimator in ESTIMATORS, and give it its classifier's help text and a list of its parameters."""
    classifier = estimator.__bases__[0]
    entries = {"class_weight : mapping of labels to numbers, optional": CLASS_WEIGHT_HELP}
    for name, declared in parameters_of(classifier).items():
        entries[f"{name} : {declared.allowed}, default={declared.default!r}"] = declared.help
    listing = "\n".join(f"{head}\n{textwrap.indent(textwrap.fill(text), '    ')}" for head, text in entries.items())
    estimator.__doc__ = f"{inspect.getdoc(classifier)}\n\nParameters\n----------\n{listing}\n"
    ESTIMATORS[estimator.method] = estimator
    return estimator


@_register
class NeighborsClassifier(Neighbors, Estimator):
    """Names a read from its nearest references. This is the recommended classifier."""


@_register
class NaiveBayesClassifier(NaiveBayes, Estimator):
    """The k-mer naive Bayes classifier of q2-feature-classifier."""


@_register
class ConsensusClassifier(Consensus, Estimator):
    """Names a read by the consensus of the references that it aligns to."""


@_register
class RandomForestClassifier(RandomForest, Estimator):
    """A random forest on k-mer counts."""


@_register
class CNNClassifier(CNN, Estimator):
    """A convolutional neural network. It needs the `neural` extra."""


@_register
class RecurrentClassifier(Recurrent, Estimator):
    """A recurrent neural network. It needs the `neural` extra."""


@_register
class PerfectClassifier(Perfect, Estimator):
    """Looks reads up in the reference, to show the best that any classifier could do."""
