"""The pickle inside a TaxonomicClassifier: our own envelope, or a naive Bayes model of q2-feature-classifier."""

import io
import logging
import pickle
from typing import IO, Any

import numpy as np

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.core.prior import Prior, PriorRule
from q2_taxoclass.core.sequences import N_BUCKETS
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model import inert_pickle
from q2_taxoclass.io.model.file import read_model
from q2_taxoclass.io.model.inert_pickle import ForeignPickle, SparseCounts
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.runtime.arrays import defaults

logger = logging.getLogger(__name__)

ENVELOPE = "q2_taxoclass.stock_action.open_envelope"
VECTORIZERS = {
    "sklearn.feature_extraction.text.HashingVectorizer",
    "q2_feature_classifier.custom.ChunkedHashingVectorizer",
}
MODELS = {"sklearn.naive_bayes.MultinomialNB", "q2_feature_classifier.custom.LowMemoryMultinomialNB"}
ALLOWED = {"sklearn.pipeline.Pipeline", ENVELOPE, *VECTORIZERS, *MODELS}
# q2-feature-classifier's settings of the vectorizer. Any others would give k-mer counts that we do not compute.
FEATURES = {"analyzer": "char_wb", "alternate_sign": False, "binary": False, "lowercase": True, "norm": "l2"}
LEAST_ALPHA = 1e-10  # scikit-learn raises a smaller one to this.
# What unpickling, or taking its result apart, raises for a file that is not as it was written
DAMAGE = (pickle.UnpicklingError, AttributeError, EOFError, LookupError, OverflowError, TypeError, ValueError)


def read_pickle(file: IO[bytes], name: object) -> Classifier:
    """Return the classifier in a pickled Pipeline. `name` is what to call the file in a message."""
    try:
        pipeline = inert_pickle.load(file, ALLOWED).state
        steps = [step for _, step in pipeline["steps"]]
        if len(steps) == 2 and steps[0].name in VECTORIZERS and steps[1].name in MODELS:
            # scikit-learn records its version only in its own classes, and the steps may be subclasses.
            return _convert(steps[0].state, steps[1].state, pipeline.get("_sklearn_version", "of unknown version"))
        if [step.name for step in steps] != [ENVELOPE]:
            raise ForeignPickle(f"a pipeline of {' and '.join(step.name for step in steps)}")
        model = io.BytesIO(*steps[0].arguments)
    except ForeignPickle as error:
        raise ValueError(
            f"{name} holds {error}. q2-taxoclass opens only its own classifiers and q2-feature-classifier's usual "
            "naive Bayes, and ran none of this one. Use it with classify-sklearn if you trust it, or fit a new one."
        ) from None
    except DAMAGE as error:
        raise ValueError(f"{name} is truncated or damaged ({error}). Copy it again, or refit it.") from None
    return read_model(model, name)


def _convert(vectorizer: dict[str, Any], fitted: dict[str, Any], version: str) -> Classifier:
    """Return our naive Bayes for the attributes of scikit-learn's two objects."""
    kmer_size = _kmer_size(vectorizer)
    labels = fitted["classes_"].state
    counts = fitted["feature_count_"].state
    taxonomy, taxa = Taxonomy.from_labels(labels)
    repairs = []
    if len(taxonomy) < len(labels):
        repairs.append(f"Merged {len(labels):,} labels into {len(taxonomy):,} taxa: the rest differ only in spacing.")
        logger.warning(repairs[0])
    if not np.array_equal(taxa, np.arange(len(labels))):
        counts = _merge_rows(counts, taxa, len(taxonomy))

    weights = _weights(np.exp(fitted["class_log_prior_"].state), taxa)
    prior = None if weights is None else Prior.of_taxa(taxonomy, defaults(PriorRule), weights)
    settings = NaiveBayes(alpha=max(fitted["alpha"], LEAST_ALPHA), kmer_size=kmer_size).checked().values
    del settings["n_jobs"]
    summary = {
        "n_sequences": int(sum(fitted["class_count_"].state)),
        "origin": f"q2-feature-classifier with scikit-learn {version}",
        "repairs": repairs,
    }
    arrays = {"starts": counts.starts, "buckets": counts.columns, "counts": counts.values}
    screen = PooledScreen.fit(kmer_size, *counts)
    return NaiveBayes.from_model(Model(settings, taxonomy, screen, prior, arrays, summary))


def _kmer_size(vectorizer: dict[str, Any]) -> int:
    """Return the vectorizer's k, having checked that its other settings are the usual ones."""
    kmer_size = vectorizer["ngram_range"][0]
    found = vectorizer | {"ngram_range": tuple(vectorizer["ngram_range"])}
    for setting, usual in (FEATURES | {"ngram_range": (kmer_size, kmer_size)}).items():
        if found.get(setting) != usual:
            raise ForeignPickle(f"a naive Bayes model with {setting}={found.get(setting)!r}")
    return kmer_size


def _weights(prior: np.ndarray, taxa: np.ndarray) -> np.ndarray | None:
    """Return each taxon's weight from the prior of each label, or None if all labels are equally likely."""
    if not np.ptp(prior) > 1e-9 * prior.max():
        return None
    weights = np.bincount(taxa[taxa >= 0], prior[taxa >= 0])
    least = weights[weights > 0].min()
    return np.maximum(weights, least) / weights.sum()  # A taxon whose weight is 0 stays callable.


def _merge_rows(counts: SparseCounts, taxa: np.ndarray, n_taxa: int) -> SparseCounts:
    """Add up the rows of the labels that are one taxon, and put them in the order of the taxa."""
    from scipy import sparse

    rows = np.flatnonzero(taxa >= 0)
    merger = sparse.csr_array((np.ones(len(rows), np.float32), (taxa[rows], rows)), (n_taxa, len(taxa)))
    merged = merger @ sparse.csr_array((counts.values, counts.columns, counts.starts), (len(taxa), N_BUCKETS))
    return SparseCounts(merged.indptr.astype(np.int64), merged.indices.astype(np.uint16), merged.data)
