"""Our classifiers, dressed as q2-feature-classifier's `classify-sklearn` needs them.

Stored artifacts name `q2_taxoclass.stock_action.open_envelope`, so that import path must never change.
"""

import io
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model.file import read_model, write_model

# The stock action sums the wrong columns if one label is another's ancestor. Such a node's mass therefore goes to two
# children with blank names, which no real name is, and neither gets more than half: too little to be reported.
BLANK_CHILDREN = (";  ", ";   ")


def as_stock_pipeline(classifier: Classifier) -> Pipeline:
    content = io.BytesIO()
    write_model(classifier, content, with_seeds=False)
    return Pipeline([("classify", open_envelope(content.getvalue()))])


def open_envelope(content: bytes) -> "StockAdapter":
    """Return the scikit-learn step for the bytes of a model file."""
    return StockAdapter(content)


class StockAdapter(ClassifierMixin, BaseEstimator):
    """Gives dense probabilities over prefix-free labels, from which the stock action reaches our own calls.

    Each read's strand is chosen here, so the stock action's guess for the whole file has no effect.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[bytes]]:
        return open_envelope, (self.content,)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"StockAdapter(<{len(self.content):,} bytes>)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> None:
        raise TypeError("A stored classifier cannot be refitted. Use a fit-classifier action of q2-taxoclass.")

    @cached_property
    def _classifier(self) -> Classifier:
        return read_model(io.BytesIO(self.content), "The classifier")

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted labels of the columns, and for each node (Unassigned last) its two columns, maybe the same."""
        taxonomy = self._classifier.model.taxonomy
        nodes = np.append(self._classifier.outcomes, -1)
        parents = set(taxonomy.labels[taxonomy.lineages[:, :-1][taxonomy.lineages[:, 1:] >= 0]])
        names = [
            label + (blank if label in parents else "") for label in taxonomy.labels[nodes] for blank in BLANK_CHILDREN
        ]
        labels, positions = np.unique(np.array(names, object), return_inverse=True)
        columns = np.zeros((len(taxonomy.labels), 2), int)
        columns[nodes] = positions.reshape(-1, 2)
        return labels, columns

    @property
    def classes_(self) -> np.ndarray:
        return self._layout[0]

    def predict(self, X: Any) -> np.ndarray:
        return self._classifier.model.taxonomy.labels[self._classifier.scoring().best_taxa(X, n_jobs=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        labels, columns = self._layout
        taxonomy = self._classifier.model.taxonomy
        probabilities = np.zeros((len(X), len(labels)))
        for reads, posterior in self._classifier.scoring().posteriors(X, n_jobs=1):
            if posterior.follows_majority:
                posterior = posterior.merged(posterior.reads, _gathered(posterior, taxonomy), posterior.mass)
            rows, owners, nodes = probabilities[reads], posterior.reads, posterior.nodes
            mass = posterior.mass * (1 + ROUNDING)
            half = np.minimum(mass, 0.5)
            rows[:, columns[-1, 0]] = (1 - np.bincount(owners, mass, len(rows))).clip(min=0)
            rows[owners, columns[nodes, 0]] = half
            rows[owners, columns[nodes, 1]] += mass - half
        return probabilities


def _gathered(posterior: Posterior, taxonomy: Taxonomy) -> np.ndarray:
    """Return the node of each entry, or its ancestor if that is the deepest clade with most of the read's mass.

    The stock action follows the heaviest column, which is then in that clade. At any confidence above a half it thus
    reaches our call. Reads whose best taxon is the heaviest entry anyway keep their entries.
    """
    support, reads = posterior.support(taxonomy), posterior.reads
    clades, best = support.cut(0.5 + 10 * ROUNDING)[0][reads], support.cut(0)[0][reads]
    leads = np.isin(reads, reads[(posterior.nodes == best) & (posterior.mass == posterior.heaviest[reads])])
    is_within = (clades >= 0) & (taxonomy.lineages[posterior.nodes, taxonomy.depths[clades] - 1] == clades)
    return np.where(is_within & ~leads, clades, posterior.nodes)
