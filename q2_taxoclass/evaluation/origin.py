"""What a table of calls shows of the run that made it: the settings, and whether a given classifier can have."""

import math
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.call_text import OUTGROUP_NAMES, member_names
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.names import parse_name
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.evaluation.calls import StudyCalls

ALIGNING_METHODS = ("neighbors", "consensus")  # Only these give an Identity.
ADVICE = "Give the classifier that made the calls, or leave it out."


class FitChoices(NamedTuple):
    """What tells two fits of one method to one reference apart."""

    has_primers: bool
    habitat: str | None
    has_prior: bool  # a habitat or class weights

    @classmethod
    def of(cls, classifier: Classifier) -> "FitChoices":
        model = classifier.model
        return cls(bool(model.settings.get("f_primer")), model.settings.get("habitat"), model.prior is not None)


def check_classifier(calls: StudyCalls, classifier: Classifier) -> None:
    """Refuse a classifier that cannot have made the calls, since the page would describe it as if it had."""
    refusal = "This classifier cannot have made these calls"
    method = calls.known_settings.get("method", classifier.method)
    if method != classifier.method:
        raise ValueError(f"{refusal}: they were made by {method}, and it is {classifier.method}. {ADVICE}")
    checksum = classifier.model.summary.get("checksum")
    if calls.known_settings.get("checksum", checksum) != checksum:
        raise ValueError(f"{refusal}: it was fitted to another reference, or with other primers. {ADVICE}")
    choices = FitChoices.of(classifier)
    if FitChoices(*calls.known_settings.get("fit", choices)) != choices:
        raise ValueError(f"{refusal}: it was fitted with other primers, habitat or class weights. {ADVICE}")
    if "Identity" in calls.table and classifier.method not in ALIGNING_METHODS:
        raise ValueError(f"{refusal}: they have an Identity, which {classifier.method} does not give. {ADVICE}")
    foreign = _foreign_labels(calls, classifier.model.taxonomy)
    if foreign:
        n_features = calls.labels.isin(foreign).sum()
        raise ValueError(
            f"{refusal}: {n_features:,} of {len(calls.labels):,} features have a lineage that its reference lacks "
            f"(first: {foreign[0]!r:.200}). {ADVICE}"
        )


def _foreign_labels(calls: StudyCalls, taxonomy: Taxonomy) -> list[str]:
    labels = filter(None, calls.labels.unique())
    unknown = [label for label in labels if label.replace(";", taxonomy.separator) not in taxonomy.numbers]
    # A read of a kind that the reference lacks has that kind's name as its whole lineage.
    unknown = [label for label in unknown if parse_name(label).bare not in OUTGROUP_NAMES.values()]
    if not unknown:
        return []
    known = {_bare_names(taxonomy.by_rank(node)) for node in range(len(taxonomy.parents))}
    return [label for label in unknown if not _is_row_of_ranks(label, known)]


def _is_row_of_ranks(label: str, known: set[tuple[str, ...]]) -> bool:
    """A table with a column for each rank has no prefixes, and no Candidates that would show which names are joined."""
    names = split_ranks(label)
    single_names = takewhile(lambda name: member_names(name) == [name], names)
    is_bare = not any(parse_name(name).prefix for name in names)
    return is_bare and (_bare_names(names) in known or _bare_names(single_names) in known)


def _bare_names(texts: Iterable[str]) -> tuple[str, ...]:
    names = map(parse_name, filter(None, texts))
    return tuple(name.bare for name in names if not name.is_placeholder)


def settings_of(calls: StudyCalls) -> dict[str, Any]:
    """Return the settings that were recorded with the calls, and those that the calls themselves prove."""
    shown: dict[str, Any] = {}
    if "Confidence" in calls.table:
        confidences = calls.table["Confidence"][calls.labels != ""].dropna()
        if (confidences < 0).any():
            shown["confidence"] = "disable"
        elif len(confidences):
            shown["lowest_confidence"] = math.floor(round(100 * confidences.min(), 6)) / 100
    if calls.where(lambda call: bool(call.joined)).any():
        shown["ties"] = "join"
    if calls.has_reason(Reason.CHOSEN_BY_HABITAT).any():
        shown["habitat"] = True
    if calls.has_reason(Reason.CHOSEN_BY_WEIGHTS).any():
        shown["class_weight"] = True
    if calls.where(lambda call: call.is_off_checklist or call.reason == Reason.CHOSEN_BY_CHECKLIST).any():
        shown["checklist"] = True
    # The record of a run is surer: a name may also have been chosen by the habitat or the weights of the fit.
    return shown | calls.known_settings
