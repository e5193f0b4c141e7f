"""What the forest and the networks share: their use of class weights, and their check of the first rank.

These classifiers learn the probability of each taxon directly, so a taxon with many reference sequences starts out more
probable. A class weight is therefore divided by its taxon's number of sequences before it is applied.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.classifiers.domains import DomainScorer, check_domains, count_domains
from q2_taxoclass.pipeline.scoring import Scorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, check_array
from q2_taxoclass.runtime.parameters import parameter


def sharpness_parameter(default: float) -> Any:
    help = (
        "Probabilities are raised to this power before class weights apply. Higher values give more confident calls, "
        "which heavy weights overrule less easily. 1 gives the plain probabilities, as in the paper."
    )
    return parameter(default, help, low=0.1, high=10)


@dataclass(kw_only=True, eq=False, repr=False)
class Discriminative(Classifier):
    """A subclass learns from weighted sequences. This class applies class weights and checks the first rank."""

    weighting: str = parameter(
        "afterwards",
        "How class weights are used. 'afterwards' trains without them, then multiplies each probability by the "
        "taxon's weight over its number of sequences, so that they can be swapped. 'training' weighs each training "
        "sequence by its taxon's weight, as in the paper; those weights cannot be swapped.",
        words=("afterwards", "training"),
    )

    @abstractmethod
    def _learn(self, reference: Reference, weights: np.ndarray, summary: dict[str, Any]) -> Arrays:
        """Like `_train`, with a weight for each sequence. Their mean is 1."""

    @abstractmethod
    def _make_own_scorer(self, model: Model) -> Scorer:
        """Like `_make_scorer`, for what `_learn` returned."""

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        if weights is None or self.weighting == "afterwards":
            weights = np.ones(len(reference.taxonomy))
        arrays = self._learn(reference, weights[reference.taxa] / weights[reference.taxa].mean(), summary)
        return arrays | count_domains(reference, self.n_jobs) | {"sizes": reference.sizes}

    def _make_scorer(self, model: Model) -> Scorer:
        return DomainScorer(self._make_own_scorer(model), model)

    def _check(self, model: Model) -> None:
        check_array(model.arrays, "sizes", np.int64, len(model.taxonomy), low=1, below=2**40)
        check_domains(model.arrays, model.taxonomy)

    @property
    def _has_trained_weights(self) -> bool:
        return self.model.prior is not None and self.model.settings["weighting"] == "training"
