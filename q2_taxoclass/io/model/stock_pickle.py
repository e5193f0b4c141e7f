"""The pickle inside a TaxonomicClassifier: our own envelope, or a naive Bayes model of q2-feature-classifier."""

import io
import logging
import pickle
from typing import IO, Any

import numpy as np

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.core.sequences import N_BUCKETS
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.io.model import inert_pickle
from q2_taxoclass.io.model.file import read_model
from q2_taxoclass.io.model.inert_pickle import ForeignPickle, SparseRows
from q2_taxoclass.locate.pooled_screen import PooledScreen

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
    except (
        pickle.UnpicklingError,
        AttributeError,
        EOFError,
        LookupError,
        OverflowError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{name} is truncated or damaged ({error}). Copy it again, or refit it.") from None
    return read_model(model, name)


def _convert(vectorizer: dict[str, Any], fitted: dict[str, Any], version: str) -> Classifier:
    k = vectorizer["ngram_range"][0]
    found = vectorizer | {"ngram_range": tuple(vectorizer["ngram_range"])}
    for setting, usual in (FEATURES | {"ngram_range": (k, k)}).items():
        if found.get(setting) != usual:
            raise ForeignPickle(f"a naive Bayes model with {setting}={found.get(setting)!r}")

    labels, counts = fitted["classes_"].state, fitted["feature_count_"].state
    taxonomy, taxa = Taxonomy.from_labels(labels)
    repairs = []
    if len(taxonomy) < len(labels):
        repairs.append(f"Merged {len(labels):,} labels into {len(taxonomy):,} taxa: the rest differ only in spacing.")
        logger.warning(repairs[0])
    if not np.array_equal(taxa, np.arange(len(labels))):
        counts = _merge_rows(counts, taxa, len(taxonomy))

    prior, weights = np.exp(fitted["class_log_prior_"].state), None
    if np.ptp(prior) > 1e-9 * prior.max():
        weights = np.bincount(taxa[taxa >= 0], prior[taxa >= 0])
        weights = np.maximum(weights, weights[weights > 0].min()) / weights.sum()  # A weight of 0 stays callable.
    # scikit-learn raises a smaller alpha to 1e-10.
    settings = NaiveBayes(alpha=max(fitted["alpha"], 1e-10), kmer_size=k).checked().values
    del settings["n_jobs"]
    summary = {
        "n_sequences": int(sum(fitted["class_count_"].state)),
        "origin": f"q2-feature-classifier with scikit-learn {version}",
        "repairs": repairs,
    }
    arrays = dict(zip(("starts", "buckets", "counts"), counts, strict=True))
    return NaiveBayes.from_model(Model(settings, taxonomy, PooledScreen.fit(k, *counts), weights, arrays, summary))


def _merge_rows(counts: SparseRows, taxa: np.ndarray, n_taxa: int) -> SparseRows:
    from scipy import sparse

    rows = np.flatnonzero(taxa >= 0)
    merger = sparse.csr_array((np.ones(len(rows), np.float32), (taxa[rows], rows)), (n_taxa, len(taxa)))
    merged = merger @ sparse.csr_array(counts[::-1], (len(taxa), N_BUCKETS))
    return SparseRows(merged.indptr.astype(np.int64), merged.indices.astype(np.uint16), merged.data)
