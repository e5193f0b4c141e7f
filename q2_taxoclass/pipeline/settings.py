"""The settings of `classify`, with their help texts."""

from dataclasses import dataclass

from q2_taxoclass.core.posterior import RULES
from q2_taxoclass.core.weights import habitat_parameter
from q2_taxoclass.runtime.parameters import Settings, n_jobs_parameter, parameter, ties_parameter

DEFAULT_CONFIDENCE = 0.7  # as in q2-feature-classifier


@dataclass(kw_only=True)
class ClassifySettings(Settings):
    confidence: float | str = parameter(
        DEFAULT_CONFIDENCE,
        "Report a lineage down to the last rank with at least this much support. Higher values give fewer wrong names "
        "and more reads that stop above species. 0 reports the most probable taxon whole; 'disable' does the same "
        "and writes -1 as the confidence.",
        low=0,
        high=1,
        words=("disable",),
    )
    confidence_rule: str = parameter(
        "top-down",
        "'top-down' follows the most probable taxon from the root, as classify-sklearn does. Neighbors seeks that "
        "taxon within the deepest clade that has most of the probability. 'bottom-up' takes the heaviest group of the "
        "deepest rank that reaches the confidence, even if that taxon is not in it.",
        words=RULES,
    )
    habitat: str | None = habitat_parameter()
    ties: str = ties_parameter("stop")
    read_orientation: str = parameter(
        "auto",
        "Direction of the reads relative to the reference. 'auto' and 'both' choose the strand of each read by itself; "
        "'same' and 'reverse-complement' try only that strand, and leave reads on the other Unassigned.",
        words=("auto", "same", "reverse-complement", "both"),
    )
    n_jobs: int | str = n_jobs_parameter()
    details: bool = parameter(
        False, "Add the best lineage, its confidence at every rank, the runner-up taxa, and the nearest reference."
    )

    @property
    def rule(self) -> str:
        """The confidence rule that applies. Without a confidence, the most probable taxon is reported."""
        return "top-down" if self.confidence == "disable" else self.confidence_rule
