"""Class weights for classifiers that learn probabilities of taxa, and with them the reference's own proportions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.core.arrays import check_array
from q2_taxoclass.core.parameters import parameter
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.scoring import Scoring


@dataclass(kw_only=True, eq=False, repr=False)
class Discriminative(Classifier):
    """A subclass stores ``reference.sizes`` as its array 'sizes', and trains with `_training_weights`."""

    weighting: str = parameter(
        "afterwards",
        "How class weights are used. 'afterwards' trains without them, then multiplies each probability by the "
        "taxon's weight over its number of sequences, so that they can be swapped. 'training' weighs each training "
        "sequence by its taxon's weight, as in the paper; those weights cannot be swapped.",
        words=("afterwards", "training"),
    )

    def _training_weights(self, reference: Reference, weights: np.ndarray | None) -> np.ndarray:
        """Return the weight of each sequence, with a mean of 1."""
        if weights is None or self.weighting == "afterwards":
            return np.ones(len(reference.taxa))
        return weights[reference.taxa] / weights[reference.taxa].mean()

    def _check(self, model: Model) -> None:
        check_array(model.arrays, "sizes", np.int64, len(model.taxonomy), low=1, below=2**40)

    @property
    def _has_trained_weights(self) -> bool:
        return self.model.weights is not None and self.model.settings["weighting"] == "training"

    def scoring(self, class_weight: Any = None) -> Scoring:
        if class_weight is not None and self._has_trained_weights:
            raise ValueError(
                "This classifier took its class weights in training, so they are part of what it learnt and cannot "
                "be swapped. Refit it with the new weights, or with weighting set to 'afterwards'."
            )
        return super().scoring(class_weight)

    def _log_prior(self, weights: np.ndarray | None) -> np.ndarray:
        if weights is None or self._has_trained_weights:
            return super()._log_prior(None)
        return super()._log_prior(weights / self.model.arrays["sizes"])
