"""Our classifiers, dressed as q2-feature-classifier's `classify-sklearn` needs them.

Stored artifacts name `q2_taxoclass.stock_action.open_envelope`, so that import path must never change.
"""

import io
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.calls import OUTGROUPS, Reason
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model.file import read_model, write_model
from q2_taxoclass.pipeline.decision import decide
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings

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


class Layout(NamedTuple):
    """The columns of the probabilities. Each outcome has two, which are the same unless it is another's ancestor."""

    labels: np.ndarray  # of the columns, sorted
    of_nodes: np.ndarray  # int[n_nodes + 1, 2], with Unassigned last
    of_reasons: np.ndarray  # int[n_reasons, 2]: those of each outgroup's reads, and else those of Unassigned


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
    def _scoring(self) -> Scoring:
        return self._classifier.scoring()

    @cached_property
    def _layout(self) -> Layout:
        taxonomy = self._scoring.taxonomy
        nodes = np.append(self._classifier.outcomes, -1)
        outgroups = list(OUTGROUPS) if self._scoring.outgroup_finder else []
        outcomes = [*taxonomy.labels[nodes], *map(self._scoring.text.outgroup_label, outgroups)]
        ancestors = set(taxonomy.labels[:-1][taxonomy.has_children])
        names = [label + (blank if label in ancestors else "") for label in outcomes for blank in BLANK_CHILDREN]
        labels, positions = np.unique(np.array(names, object), return_inverse=True)
        columns = positions.reshape(-1, 2)

        of_nodes = np.zeros((len(taxonomy.labels), 2), int)
        of_nodes[nodes] = columns[: len(nodes)]
        of_reasons = np.tile(of_nodes[-1], (len(Reason), 1))
        of_reasons[outgroups] = columns[len(nodes) :]
        return Layout(labels, of_nodes, of_reasons)

    @property
    def classes_(self) -> np.ndarray:
        return self._layout.labels

    def predict(self, X: Any) -> np.ndarray:
        return np.concatenate([np.empty(0, object), *self._scoring.map(self._best_labels, X, n_jobs=1)])

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = np.zeros((len(X), len(self.classes_)))
        start = 0
        for batch in self._scoring.map(lambda batch: batch, X, n_jobs=1):
            end = start + len(batch.outgroups)
            self._fill(probabilities[start:end], batch)
            start = end
        return probabilities

    def _best_labels(self, batch: Batch) -> np.ndarray:
        calls = decide(batch, self._scoring, ClassifySettings(confidence="disable"), explain=False)
        return self._scoring.text.labels(calls)

    def _fill(self, rows: np.ndarray, batch: Batch) -> None:
        """Write a batch's probabilities. What is on no node goes to the read's outgroup, or else to Unassigned."""
        posterior = batch.posterior
        if posterior.follows_majority:
            posterior = posterior.merged(posterior.reads, _gathered(posterior, self._scoring.taxonomy), posterior.mass)
        mass = posterior.mass * (1 + ROUNDING)
        rest = (1 - np.bincount(posterior.reads, mass, len(rows))).clip(min=0)
        _add_in_halves(rows, np.arange(len(rows)), self._layout.of_reasons[batch.outgroups], rest)
        _add_in_halves(rows, posterior.reads, self._layout.of_nodes[posterior.nodes], mass)


def _add_in_halves(rows: np.ndarray, reads: np.ndarray, columns: np.ndarray, mass: np.ndarray) -> None:
    """Put up to a half of probability into the first of each pair of columns, and the rest into the second."""
    first = np.minimum(mass, 0.5)
    rows[reads, columns[:, 0]] += first
    rows[reads, columns[:, 1]] += mass - first


def _gathered(posterior: Posterior, taxonomy: Taxonomy) -> np.ndarray:
    """Return the node of each entry, or its ancestor if that is the deepest clade with most of the read's mass.

    The stock action follows the heaviest column, which is then in that clade. At any confidence above a half it thus
    reaches our call. Reads whose best taxon is the heaviest entry anyway keep their entries.
    """
    support = posterior.support(taxonomy)
    majority, _ = support.cut(0.5 + 10 * ROUNDING)
    best, _ = support.cut(0)
    reads = posterior.reads
    is_heaviest_best = (posterior.nodes == best[reads]) & (posterior.mass == posterior.heaviest[reads])
    is_kept = np.isin(reads, reads[is_heaviest_best])
    clades = majority[reads]
    is_within = (clades >= 0) & (taxonomy.ancestors_at(posterior.nodes, taxonomy.depths[clades]) == clades)
    return np.where(is_within & ~is_kept, clades, posterior.nodes)
