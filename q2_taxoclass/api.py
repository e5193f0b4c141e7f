"""The functions of the Python API."""

from typing import Any

import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import records
from q2_taxoclass.io.files import FilePath, atomic_output
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.model.opening import read_classifier
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import ID_COLUMN, Table
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads


def classify(reads: Any, classifier: Classifier, class_weight: Any = None, **settings: Any) -> pd.DataFrame:
    """Name the organism behind each read.

    Parameters
    ----------
    reads : list, mapping, pandas.Series or the result of `read_sequences`
        DNA or RNA, in either case and on either strand.
    classifier : a fitted classifier
    class_weight : mapping of labels to numbers, optional
        Replaces the classifier's own weights for this call.
    **settings
        `confidence`, `confidence_rule`, `read_orientation`, `n_jobs` and `details`, as in `taxoclass classify --help`.

    Returns
    -------
    pandas.DataFrame
        `Taxon`, `Confidence` and `Strand` for each read, in the order given.

    Examples
    --------
    >>> from q2_taxoclass import NaiveBayesClassifier, read_sequences, read_taxonomy
    >>> from q2_taxoclass.example_data import READS, REFERENCE, TAXONOMY
    >>> classifier = NaiveBayesClassifier().fit(read_sequences(REFERENCE), read_taxonomy(TAXONOMY))
    >>> classify(read_sequences(READS), classifier, confidence=0.9)["Taxon"].iloc[0][:11]
    'k__Bacteria'
    >>> classify(["AT" * 100], classifier)["Taxon"].tolist()
    ['Unassigned']
    """
    if not isinstance(classifier, Classifier):
        raise TypeError(
            f"classify() takes the reads and then a fitted classifier, but got a {type(classifier).__name__} as the "
            "classifier. Open a model file or a .qza with load_model()."
        )
    table = Table.join(list(classify_reads(reads, classifier.scoring(class_weight), ClassifySettings(**settings))))
    return pd.DataFrame(table.columns, pd.Index(table.ids, name=ID_COLUMN))


def extract_reads(sequences: Any, f_primer: str, r_primer: str, **settings: Any) -> dict[Any, str]:
    """Return the amplicon, without its primers, of each sequence that has one, by ID or by position in a list.

    `settings` are the options of `taxoclass extract-reads`, such as `trunc_len`.

    Examples
    --------
    >>> extract_reads({"gene": "TTACGGATCAAAACCCCGAGTTCGTT"}, "ACGGRTC", "CGAACTC", min_length=5)
    {'gene': 'AAAACCCC'}
    """
    return dict(extracted_reads(records(sequences), ExtractSettings(f_primer=f_primer, r_primer=r_primer, **settings)))


def save_model(classifier: Classifier, path: FilePath) -> None:
    """Write a fitted classifier to a model file. A failure leaves any earlier file as it was."""
    with atomic_output(path) as file:
        write_model(classifier, file)


def load_model(path: FilePath) -> Any:
    """Return the estimator in a model file or a TaxonomicClassifier .qza, running none of the file's code."""
    from q2_taxoclass.estimators import ESTIMATORS

    classifier = read_classifier(path)
    return ESTIMATORS[classifier.method].from_model(classifier.model)
