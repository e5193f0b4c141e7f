"""What a classifier gets for free, and the hooks that it fills in."""

import copy
import datetime
import logging
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

import q2_taxoclass
from q2_taxoclass.core.prior import Prior, PriorRule, weights_of_new_taxa
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import MatchedPrior, habitat_parameter, match_checklist, match_habitat, match_weights
from q2_taxoclass.locate.pooled_screen import PooledScreen
from q2_taxoclass.locate.stretches import AnyScreen
from q2_taxoclass.pipeline.rival_rule import RivalRule
from q2_taxoclass.pipeline.scoring import Scorer, Scoring
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.arrays import Arrays, defaults

logger = logging.getLogger(__name__)

CLASS_WEIGHT_HELP = (
    "How common each organism is in your habitat: names and numbers, a profile such as MetaPhlAn's, or the weights of "
    "any database. Among the taxa that a read cannot tell apart, the common ones are then preferred."
)
SWAPPED_WEIGHT_HELP = f"{CLASS_WEIGHT_HELP} They replace the classifier's own, without refitting."

Self = TypeVar("Self", bound="Classifier")


@dataclass
class Model:
    """All that fitting learns, as plain data."""

    settings: dict[str, Any]
    taxonomy: Taxonomy
    screen: AnyScreen
    prior: Prior | None
    arrays: Arrays
    summary: dict[str, Any]  # for people: the size of the reference, repairs, training curves
    prior_rule: PriorRule = field(default_factory=lambda: defaults(PriorRule))
    rival_rule: RivalRule = field(default_factory=lambda: defaults(RivalRule))

    @property
    def weights(self) -> np.ndarray | None:
        return self.prior.weights if self.prior else None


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
    habitat: str | None = habitat_parameter()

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
        prior = None
        if matched := _match(self.class_weight, self.habitat, reference.taxonomy, defaults(PriorRule)):
            prior = matched.prior
            if not self.habitat:  # The user can change nothing about a habitat's names.
                summary["repairs"] += matched.remarks
            summary["weight_matches"] = matched.remarks
            summary["weight_coverage"] = {
                "n_taxa": int(np.count_nonzero(prior.listed)),
                "matched": matched.matched_share,
            }
        arrays = self._train(reference, prior.weights if prior else None, summary)
        self.model_ = Model(settings, reference.taxonomy, reference.screen, prior, arrays, summary)
        self.__dict__.pop("scorer", None)
        return self

    @classmethod
    def from_model(cls: type[Self], model: Model) -> Self:
        """Return a fitted classifier, having checked the model."""
        classifier = cls(**model.settings).checked()
        classifier._check(model)
        if isinstance(model.screen, PooledScreen):
            model.screen.counts = {name: model.arrays[name] for name in ("starts", "buckets", "counts")}
        if model.prior and model.prior.source == "weights":
            listed = dict(zip(model.taxonomy.taxa, model.prior.listed.tolist(), strict=True))
            classifier.class_weight = weights_of_new_taxa(model.prior.lacking, model.taxonomy) | listed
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

    @property
    def _has_trained_weights(self) -> bool:
        """Whether the model's weights are part of what it learnt, so that they need no applying and allow no swap."""
        return False

    def without_prior(self: Self) -> Self:
        """Return a classifier that shares this one's model, but not its habitat or class weights."""
        plain = copy.copy(self)
        plain.model_ = replace(self.model, prior=None)
        return plain

    def scoring(self, class_weight: Any = None, checklist: Any = None, habitat: str | None = None) -> Scoring:
        """Get ready to score reads. Weights or a habitat replace the model's own, and a checklist narrows either."""
        model = self.model
        if self._has_trained_weights and (class_weight is not None or habitat):
            raise ValueError(
                "This classifier took its class weights in training, so they are part of what it learnt and cannot "
                "be swapped. Refit it with the new weights, or with weighting set to 'afterwards'."
            )
        prior = None if self._has_trained_weights else model.prior
        repairs = []
        if matched := _match(class_weight, habitat, model.taxonomy, model.prior_rule):
            prior = matched.prior
            if habitat:
                # The user can change nothing about a habitat's names, so how they were matched is no warning.
                logger.info("\n".join(matched.remarks))
            else:
                repairs += matched.remarks
        if checklist is not None:
            listed = match_checklist(checklist, model.taxonomy, model.prior_rule)
            prior = prior.within(listed.prior) if prior else listed.prior
            repairs += listed.remarks
        for repair in repairs:
            logger.warning(repair)
        return Scoring(model.taxonomy, model.screen, self.scorer, model.rival_rule, prior, repairs)


def _match(class_weight: Any, habitat: str | None, taxonomy: Taxonomy, rule: PriorRule) -> MatchedPrior | None:
    if habitat and class_weight is not None:
        raise ValueError("Both a habitat and class weights were given, and each takes the other's place. Give one.")
    if habitat:
        return match_habitat(habitat, taxonomy, rule)
    return None if class_weight is None else match_weights(class_weight, taxonomy, rule)
