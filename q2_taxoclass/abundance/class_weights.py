"""Class weights from the samples of a habitat."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import Samples, feature_sequences, taxon_counts
from q2_taxoclass.abundance.settings import PoolingSettings, WeightSettings
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.pipeline.scoring import Batch

MIN_SHARE = 0.01  # times the best taxon's probability. A feature tells less probable taxa from that one.


def generate_class_weights(
    samples: Any, classifier: Classifier, sample_reads: Any = None, **settings: Any
) -> pd.Series:
    """Return a weight for each taxon of a classifier, from the reads of your own samples.

    Parameters
    ----------
    samples : biom.Table, or pandas.DataFrame with a row for each sample
    classifier : a fitted classifier. A feature's reads are shared among the taxa that it cannot tell apart.
    sample_reads : mapping of feature IDs to sequences, optional
        Not needed if the feature IDs are the sequences.
    **settings
        `unobserved_weight`, `normalise`, `max_unassigned` and `n_jobs`.
    """
    table, checked, scoring = Samples.of(samples), WeightSettings(**settings).checked(), classifier.scoring()

    def shares(batch: Batch) -> sparse.csr_array:
        known = batch.posterior.among_taxa(scoring.taxonomy).pruned(MIN_SHARE)
        return sparse.csr_array(
            (known.mass, known.nodes, known.offsets), (len(known.offsets) - 1, len(scoring.taxonomy))
        )

    reads = feature_sequences(table.features, sample_reads)
    taxa = sparse.vstack(list(scoring.map(shares, reads, checked.n_jobs)), format="csr")
    advice = "If they are off target, as host DNA is, raise max_unassigned."
    weights = pool_counts(taxon_counts(table, taxa, checked.max_unassigned, advice), checked)
    # q2-feature-classifier needs a weight for each of the reference's labels, also where we have merged some.
    spellings = list(map(scoring.taxonomy.spellings, scoring.taxonomy.taxa))
    sizes = np.array(list(map(len, spellings)))
    return pd.Series((weights / sizes).repeat(sizes), pd.Index(list(chain(*spellings)), name="Taxon"), name="Weight")


def pool_counts(counts: sparse.csr_array, settings: PoolingSettings) -> np.ndarray:
    """Return (1 - u) n_t / N + u / T, for the reads n_t of each of T taxa pooled over samples."""
    depths = counts.sum(axis=1)
    scale = np.divide(1, depths, out=np.zeros(len(depths)), where=depths > 0) if settings.normalise else depths > 0
    pooled = counts.T @ scale.astype(float)
    return (1 - settings.unobserved_weight) * pooled / pooled.sum() + settings.unobserved_weight / len(pooled)
