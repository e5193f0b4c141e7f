"""The parameters of the evaluation. QIIME 2 reads them at every start, so this module imports nothing heavy."""

from dataclasses import dataclass

from q2_taxoclass.classifiers.reference_settings import ReferenceSettings
from q2_taxoclass.core.parameters import checked_values, n_jobs_parameter, parameter, random_state_parameter

CONFIDENCES = (0.5, 0.7, 0.95)
SAMPLE_READS_HELP = "The sequences of the table's features, unless its IDs are the sequences."
ABUNDANCES_HELP = "Abundances of the features. Without them, every feature counts equally."
STUDY_HELP = {
    "samples": (
        "Samples from your habitat, whose compositions the test samples copy. Feature IDs are keys of sample_reads, "
        "reference IDs, or sequences. With neither samples nor class_weight, every test sequence counts equally."
    ),
    "class_weight": (
        "Ready-made weights for the weighted candidates. Without samples they are the test abundances too."
    ),
    "candidates": (
        "The classifiers to compare, one per row: a 'method' column, a 'weighted' column, and a column for "
        "confidence_rule or any parameter of a fit action. By default: naive Bayes, neighbors and the perfect "
        "classifiers, each uniform and weighted."
    ),
    "confidences": ("Thresholds at which every candidate is scored."),
}


@dataclass(kw_only=True)
class WeightSettings:
    unobserved_weight: float = parameter(
        1e-6,
        "Total weight shared equally among all taxa, so that those absent from the samples can still be called. "
        "Raise it if you have few samples.",
        low=0,
        high=1,
    )
    normalise: bool = parameter(False, "Scale each sample to sum to 1 first, so that deep samples do not dominate.")
    n_jobs: int | str = n_jobs_parameter()

    def __post_init__(self) -> None:
        self.__dict__.update(checked_values(self))


@dataclass(kw_only=True)
class StudySettings(WeightSettings, ReferenceSettings):
    folds: int = parameter(5, "Number of folds. More train on more of the reference, and take longer.", low=2, high=100)
    random_state: int = random_state_parameter("Seed of the folds, and of any candidate that does not set its own.")
