"""The parameters of this package. QIIME 2 reads them at every start, so this module imports nothing heavy."""

from dataclasses import dataclass

from q2_taxoclass.core.weights import habitat_parameter
from q2_taxoclass.runtime.parameters import Settings, n_jobs_parameter, parameter, ties_parameter

SAMPLE_READS_HELP = "The sequences of the table's features, unless its IDs are the sequences."
CONTROLS_HELP = "The samples that are negative controls. The report shows which taxa the others share with them."


@dataclass(kw_only=True)
class PoolingSettings(Settings):
    """How samples' counts of taxa become class weights."""

    unobserved_weight: float = parameter(
        1e-6,
        "Total weight shared equally among all taxa, so that those absent from the samples can still be called. "
        "Raise it if you have few samples.",
        low=0,
        high=1,
    )
    normalise: bool = parameter(False, "Scale each sample to sum to 1 first, so that deep samples do not dominate.")
    n_jobs: int | str = n_jobs_parameter()


@dataclass(kw_only=True)
class WeightSettings(PoolingSettings):
    new_taxa: bool = parameter(
        True,
        "With neighbors, add rows for the organisms that the reference lacks. Turn it off for weights that "
        "q2-feature-classifier accepts: the reads of those organisms then count for their nearest taxa.",
    )
    max_unassigned: float = parameter(
        0.05,
        "Stop if a greater share of the reads gets no taxon, because the weights would then describe only a part of "
        "the habitat. Raise it if you know those reads to be off target, as host DNA is.",
        low=0,
        high=1,
    )


@dataclass(kw_only=True)
class CountingSettings(Settings):
    confidence: float = parameter(
        0.7,
        "Count reads at the last rank for which their sequence has this much support. Higher values give fewer wrong "
        "names and more reads that stop above species.",
        low=0.51,
        high=1,
    )
    ties: str = ties_parameter("join")
    habitat: str | None = habitat_parameter()
    n_jobs: int | str = n_jobs_parameter()


@dataclass(kw_only=True)
class AbundanceSettings(CountingSettings):
    assignments: bool = parameter(False, "Also give each read's row. The report then offers that table.")
    consensus: bool = parameter(
        False, "Also give each row a consensus sequence, and its identity to the nearest reference, in the taxonomy."
    )
