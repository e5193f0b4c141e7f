"""Abundance estimates in the Python API, where a result can write its own report."""

from typing import Any

from q2_taxoclass.abundance import estimate
from q2_taxoclass.classifiers import Classifier


class Abundance(estimate.Abundance):
    """The tables `counts` and `samples` of an abundance estimate, and its report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.abundance import abundance_page

        return abundance_page(self)


def estimate_abundance(samples: Any, classifier: Classifier, class_weight: Any = None, **settings: Any) -> Abundance:
    """Count the reads of each taxon in each sample.

    The reads that have a clear match help to assign the ambiguous reads of the same sample.

    Parameters
    ----------
    samples : mapping of sample names to their reads, such as the result of `read_sample_files`
        A sample's reads are a list or mapping of sequences, the result of `read_sequences`, or a list of such results.
    classifier : a fitted classifier. Use neighbors, which allows for sequencing errors and finds chimeras.
    class_weight : mapping of labels to numbers, optional
        Replaces the classifier's own weights.
    **settings
        `confidence` and `n_jobs`.

    Examples
    --------
    >>> from q2_taxoclass import NeighborsClassifier, read_sequences, read_taxonomy
    >>> from q2_taxoclass.example_data import READS, REFERENCE, TAXONOMY
    >>> classifier = NeighborsClassifier().fit(read_sequences(REFERENCE), read_taxonomy(TAXONOMY))
    >>> estimate_abundance({"junk": ["AT" * 100] * 3, "empty": []}, classifier).counts.to_dict()
    {'junk': {'Unassigned': 3}, 'empty': {'Unassigned': 0}}
    """
    return Abundance(**vars(estimate.estimate_abundance(samples, classifier, class_weight, **settings)))
