"""The functions of the Python API. Their results can write their own reports."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from q2_taxoclass.abundance import estimate
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import records
from q2_taxoclass.curation import check
from q2_taxoclass.evaluation import comparison, study
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.evaluation.candidates import sharing_a_fit
from q2_taxoclass.evaluation.origin import FitChoices
from q2_taxoclass.evaluation.plan import plan_study
from q2_taxoclass.evaluation.settings import CONFIDENCES, StudySettings
from q2_taxoclass.io.files import FilePath, atomic_output
from q2_taxoclass.io.model.file import write_model
from q2_taxoclass.io.named_models import open_classifier
from q2_taxoclass.pipeline.classification import classify_reads
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import ID_COLUMN, Table
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.extraction import ExtractSettings, extracted_reads


def classify(
    reads: Any, classifier: Classifier, class_weight: Any = None, checklist: Any = None, **settings: Any
) -> pd.DataFrame:
    """Name the organism behind each read.

    Parameters
    ----------
    reads : list, mapping, pandas.Series or the result of `read_sequences`
        DNA or RNA, in either case and on either strand.
    classifier : a fitted classifier
    class_weight : mapping of names or lineages to numbers, optional
        How common each organism is. It replaces the classifier's own weights for this call, as `habitat` does.
    checklist : list of names, optional
        The taxa that are expected at the site, which settle ties. `read_checklist` reads them from a file.
    **settings
        `habitat`, `confidence`, `confidence_rule`, `ties`, `read_orientation`, `n_jobs` and `details`, as in
        `taxoclass classify --help`.

    Returns
    -------
    pandas.DataFrame
        `Taxon`, `Confidence` and `Strand` for each read, in the order given. Neighbors and consensus add `Identity`,
        `Reason` and `Candidates`. Any other classifier adds the last two with a habitat, weights, a checklist,
        `details` or `ties='join'`.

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
    checked = ClassifySettings(**settings).checked()
    scoring = classifier.scoring(class_weight, checklist, checked.habitat)
    table = Table.join(list(classify_reads(reads, scoring, checked)))
    calls = pd.DataFrame(table.columns, pd.Index(table.ids, name=ID_COLUMN))
    # summarize_classification writes its paragraph on methods from these.
    calls.attrs["settings"] = checked.values | {
        "method": classifier.method,
        "checksum": classifier.model.summary.get("checksum"),
        "fit": FitChoices.of(classifier),
        "class_weight": class_weight is not None,
        "checklist": checklist is not None,
    }
    return calls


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


def load_model(path: FilePath, n_jobs: int | str = 1) -> Any:
    """Return the estimator in a model file or a TaxonomicClassifier .qza, running none of the file's code.

    The name of a reference, such as 'refseq-16s', gives neighbors with its defaults. That is fitted at first use, with
    `n_jobs` threads, and kept in the user's cache folder.
    """
    from q2_taxoclass.estimators import ESTIMATORS

    classifier = open_classifier(path, n_jobs)
    return ESTIMATORS[classifier.method].from_model(classifier.model)


class Abundance(estimate.Abundance):
    """The tables `counts` and `samples` of an abundance estimate, and its report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.abundance import abundance_page

        return abundance_page(self)


def estimate_abundance(
    samples: Any, classifier: Classifier, class_weight: Any = None, checklist: Any = None, **settings: Any
) -> Abundance:
    """Count the reads of each taxon in each sample.

    The reads that have a clear match help to assign the ambiguous reads of the same sample.

    Parameters
    ----------
    samples : mapping of sample names to their reads, such as the result of `read_sample_files`
        A sample's reads are a list or mapping of sequences, the result of `read_sequences`, or a list of such results.
    classifier : a fitted classifier. Use neighbors, which allows for sequencing errors and finds chimeras.
    class_weight : mapping of labels to numbers, optional
        Replaces the classifier's own weights.
    checklist : list of names, optional, as for `classify`
    **settings
        `habitat`, `confidence`, `ties` and `n_jobs`. With `assignments` or `consensus`, the result has that table too.
        `negative_controls` names the samples that are controls.

    Examples
    --------
    >>> from q2_taxoclass import NeighborsClassifier, read_sequences, read_taxonomy
    >>> from q2_taxoclass.example_data import READS, REFERENCE, TAXONOMY
    >>> classifier = NeighborsClassifier().fit(read_sequences(REFERENCE), read_taxonomy(TAXONOMY))
    >>> estimate_abundance({"junk": ["AT" * 100] * 3, "empty": []}, classifier).counts.to_dict()
    {'junk': {'Unassigned': 3}, 'empty': {'Unassigned': 0}}
    """
    return Abundance(**vars(estimate.estimate_abundance(samples, classifier, class_weight, checklist, **settings)))


class ReferenceCheck(check.ReferenceCheck):
    """The `problems`, `cleaned_taxonomy` and `mixed_genera` of a reference, and its report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.curation import check_page

        return check_page(self)


def check_reference(
    reference_reads: Any, reference_taxonomy: Any, checklist: Any = None, **settings: Any
) -> ReferenceCheck:
    """Find the records of a reference that are mislabelled, chimeric or off target.

    Parameters
    ----------
    reference_reads, reference_taxonomy : as for `fit`
    checklist : list of names, optional
        The report says which of them are absent, lost in cutting, or tied.
    **settings
        `f_primer`, `r_primer`, `read_length`, `ranks`, `ignore_unlabelled` and `n_jobs`, as for a fit.
    """
    checked = ReferenceSettings(**settings).checked()
    return ReferenceCheck(**vars(check.check_reference(reference_reads, reference_taxonomy, checklist, checked)))


class Study(study.Study):
    """The `scores`, `summary` and `significance` of a cross-validation, and its report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.study import study_page

        return study_page(self)


class Comparison(comparison.Comparison):
    """The `scores`, `summary` and `composition` of one or more classifications, and their report."""

    def report(self) -> str:
        """Return the report as one self-contained HTML page."""
        from q2_taxoclass.reports.comparison import comparison_page

        return comparison_page(self)


def cross_validate(
    reference_reads: Any,
    reference_taxonomy: Any,
    samples: Any = None,
    sample_reads: Any = None,
    class_weight: Any = None,
    candidates: pd.DataFrame | None = None,
    confidences: Iterable[float] = CONFIDENCES,
    **settings: Any,
) -> Study:
    """Compare classifiers on held-out reference sequences, mixed into samples like yours.

    Parameters
    ----------
    reference_reads, reference_taxonomy : as for `fit`
    samples : biom.Table, or pandas.DataFrame with a row for each sample, optional
        Feature IDs are keys of `sample_reads`, reference IDs, or the sequences themselves.
    class_weight : mapping of labels to numbers, optional
        Weights for the weighted candidates. Without `samples` they are also the abundances of the test sample.
    candidates : pandas.DataFrame, optional
        One row per classifier, indexed by name, with `method`, `weighted`, and a column for any parameter.
    confidences : the thresholds at which every fitted candidate is scored
    **settings
        `folds`, `metric`, `f_primer`, `r_primer`, `read_length`, `ignore_unlabelled`, `random_state`,
        `unobserved_weight`, `normalise` and `n_jobs`.
    """
    levels, checked = study.check_confidences(confidences), StudySettings(**settings).checked()
    plan = plan_study(reference_reads, reference_taxonomy, samples, sample_reads, class_weight, candidates, checked)
    jobs = ((fold, group) for fold in range(checked.folds) for group in sharing_a_fit(plan.candidates))
    return Study(**vars(study.collate([study.run_job(plan, *job, levels, checked.n_jobs) for job in jobs])))


def evaluate_classification(expected: Any, observed: Any, samples: Any = None) -> Comparison:
    """Score observed lineages against expected ones, as for a mock community.

    Parameters
    ----------
    expected : mapping of feature IDs to a label, or to a list of labels
        With several, any of them or their common ancestor is right. Features expected to be 'other' are left out.
    observed : mapping of feature IDs to labels, or a dict of several such mappings by name
    samples : biom.Table, or pandas.DataFrame with a row for each sample, optional
        Without it, the features form one sample in which each counts equally.
    """
    return Comparison(**vars(comparison.evaluate_classification(expected, observed, samples)))


def summarize_classification(
    classification: Any, samples: Any = None, classifier: Classifier | None = None, other_classification: Any = None
) -> str:
    """Return a web page on a study's calls: how far the reads were named, and which need a look.

    Parameters
    ----------
    classification : the result of `classify` or `read_classification`, or a mapping of feature IDs to labels
    samples : biom.Table, or pandas.DataFrame with a row for each sample, optional
        Without it, every feature counts as one read.
    classifier : the fitted classifier that made the calls, optional
        It gives the paragraph on methods and, if it is neighbors, the estimate of what is new to the reference.
        One that cannot have made the calls is refused.
    other_classification : like `classification`, optional
        Other calls for the same features, to compare with.
    """
    from q2_taxoclass.reports.classification import classification_page

    return classification_page(StudyCalls.of(classification, samples), classifier, other_classification)
