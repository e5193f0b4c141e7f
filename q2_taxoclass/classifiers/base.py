"""What a classifier gets for free, and the hooks that it fills in."""

import datetime
import logging
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

import q2_taxoclass
from q2_taxoclass.core.checklist import match_checklist
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import match_weights
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.locate.stretches import AnyScreen
from q2_taxoclass.pipeline.scoring import Scorer, Scoring
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.arrays import Arrays

logger = logging.getLogger(__name__)

CLASS_WEIGHT_HELP = (
    "How common each taxon is in your habitat. Weights are matched to the reference by label, and a taxon without one "
    "gets a small one. Without any, neighbors and naive Bayes take all species to be equally likely, and the "
    "other classifiers expect those with more reference sequences more often."
)
SWAPPED_WEIGHT_HELP = "Class weights to use in place of the classifier's own, matched by label. No refitting is needed."

Self = TypeVar("Self", bound="Classifier")


@dataclass
class Model:
    """All that fitting learns, as plain data."""

    settings: dict[str, Any]
    taxonomy: Taxonomy
    screen: AnyScreen
    weights: np.ndarray | None
    arrays: Arrays
    summary: dict[str, Any]  # for people: the size of the reference, repairs, training curves


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ReferenceSettings, ABC):
    """Settings that can be fitted. A subclass's docstring is its help text in every interface.

    scikit-learn takes longer to import than most runs take, so its side of the interface is added in `estimators`.
    """

    method: ClassVar[str]
    citations: ClassVar[tuple[str, ...]] = ()  # keys of plugin/citations.bib
    in_sample: ClassVar[bool] = False  # It shows the upper limit, so cross-validation fits it on the whole reference.
    example_settings: ClassVar[dict[str, Any]] = {}  # for the usage example, which must be quick

    class_weight: Any = None

    @abstractmethod
    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        """Return what is learnt from the reference. Anything worth showing to the user goes into `summary`."""

    @abstractmethod
    def _check(self, model: Model) -> None:
        """Raise DamagedModel unless the arrays of a model that came from a file are safe to score with."""

    @abstractmethod
    def _make_scorer(self, model: Model) -> Scorer:
        """Build, once, the tables that scoring needs."""

    def fit(self: Self, X: Any, y: Any) -> Self:
        """Learn from reference sequences `X` and their lineages `y`.

        They are paired by ID if both have IDs (a mapping, a pandas Series, a file), and otherwise by position.
        """
        self.fit_reference(Reference.build(X, y, self.checked()))
        paths = (getattr(one, "path", None) for one in (X, y))
        self.model_.summary["files"] = list(dict.fromkeys(os.path.basename(path) for path in paths if path))
        for repair in self.model_.summary["repairs"]:
            logger.warning(repair)
        return self

    def fit_reference(self: Self, reference: Reference) -> Self:
        """Learn from a reference that has been checked and cut already."""
        settings = self.checked().values
        del settings["n_jobs"]  # It belongs to the machine, not to the model.
        summary: dict[str, Any] = {
            "n_sequences": len(reference.sequences),
            "sequence_lengths": np.percentile(reference.sequences.lengths, [0, 50, 100]).astype(int).tolist(),
            "repairs": list(reference.repairs),
            "release": q2_taxoclass.__version__,
            "date": datetime.date.today().isoformat(),
            "checksum": reference.checksum(),
            **reference.summary,
        }
        weights = None
        if self.class_weight is not None:
            weights, repairs, summary["weight_coverage"] = match_weights(self.class_weight, reference.taxonomy)
            summary["repairs"] += repairs
        arrays = self._train(reference, weights, summary)
        self.model_ = Model(settings, reference.taxonomy, reference.screen, weights, arrays, summary)
        self.__dict__.pop("scorer", None)
        return self

    @classmethod
    def from_model(cls: type[Self], model: Model) -> Self:
        """Return a fitted classifier, having checked the model."""
        classifier = cls(**model.settings).checked()
        classifier._check(model)
        if isinstance(model.screen, PooledScreen):
            model.screen.counts = {name: model.arrays[name] for name in ("starts", "buckets", "counts")}
        if model.weights is not None:
            classifier.class_weight = dict(zip(model.taxonomy.taxa, model.weights.tolist(), strict=True))
        classifier.model_ = model
        return classifier

    @property
    def model(self) -> Model:
        if not hasattr(self, "model_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} has not been fitted. Call fit() first.")
        return self.model_

    @cached_property
    def scorer(self) -> Scorer:
        return self._make_scorer(self.model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "scorer"}

    @property
    def outcomes(self) -> np.ndarray:
        """The nodes of the taxonomy that a posterior can put mass on."""
        return np.arange(len(self.model.taxonomy))

    def scoring(self, class_weight: Any = None, checklist: Any = None, habitat: str | None = None) -> Scoring:
        """Get ready to score reads, with these weights in place of the model's own if any are given."""
        model, weights, repairs = self.model, self.model.weights, list[str]()
        if class_weight is not None:
            weights, repairs, _ = match_weights(class_weight, model.taxonomy)
        matched = None if checklist is None else match_checklist(checklist, model.taxonomy)
        repairs += matched.remarks if matched else []
        for repair in repairs:
            logger.warning(repair)
        source = "checklist" if matched else "" if weights is None else "weights"
        prior = self.scorer.prior(weights)
        return Scoring(model.taxonomy, model.screen, self.scorer, prior, repairs, matched, source, weights)
