"""The parameters of the evaluation. QIIME 2 reads them at every start, so this module imports nothing heavy."""

from dataclasses import dataclass

from q2_taxoclass.abundance.settings import PoolingSettings
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.parameters import parameter, random_state_parameter

ADVISED_CONFIDENCE = 0.7  # the default of `classify`, at which the report compares the candidates
CONFIDENCES = (0.5, ADVISED_CONFIDENCE, 0.95)  # those at which Ziemski et al. scored their networks
ABUNDANCES_HELP = "Abundances of the features. Without them, every feature counts equally."
SUMMARY_HELP = {
    "samples": "The reads of each feature in each sample. Without them, every feature counts as one read.",
    "classifier": "The classifier that made the calls, for the methods and to estimate what its reference lacks.",
    "other_classification": "Other calls for the same features, to compare with.",
}
STUDY_HELP = {
    "samples": (
        "Samples from your habitat, whose compositions the test samples copy. Feature IDs are keys of sample_reads, "
        "reference IDs, or sequences. With neither samples nor class_weight, every test sequence counts equally."
    ),
    "class_weight": (
        "Ready-made weights for the weighted candidates. Without samples they are the test abundances too."
    ),
    "candidates": (
        "The classifiers to compare, one per row: a 'method' column, a 'weighted' column, and a column for habitat, "
        "confidence_rule or any other parameter of a fit action. By default: naive Bayes, neighbors and the perfect "
        "classifiers, each uniform and weighted."
    ),
    "confidences": "Thresholds at which every candidate is scored. The report ranks them at the one nearest to 0.7.",
}


@dataclass(kw_only=True)
class StudySettings(PoolingSettings, ReferenceSettings):
    folds: int = parameter(5, "Number of folds. More train on more of the reference, and take longer.", low=2, high=100)
    metric: str = parameter(
        "names",
        "What the report ranks the candidates by. 'names' is the F-measure of real names. 'paper' is that of Ziemski "
        "et al. (2021), in which a placeholder such as s__ counts as a name.",
        words=("names", "paper"),
    )
    random_state: int = random_state_parameter("Seed of the folds, and of any candidate that does not set its own.")
