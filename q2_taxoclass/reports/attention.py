"""The features of a study that need a look, and the lists of IDs by which to remove them."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.call_text import WrittenCall
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.names import parse_name
from q2_taxoclass.core.ranks import ORGANELLES, PROKARYOTES
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.reports.features import FEATURE_FORMATS, feature_table, features_and_reads, unit
from q2_taxoclass.reports.page import Headline, Section
from q2_taxoclass.reports.tables import percent

TITLE = "Features that need a look"
NEW_BELOW = 0.97  # identity. Nearer reads that stop as a 'new species' are as often variants of a known one.
MANY_AT_DOMAIN = 0.01  # of the reads


class Mark(NamedTuple):
    name: str
    meaning: str
    has_it: np.ndarray  # for each feature


def find_marks(calls: StudyCalls) -> list[Mark]:
    """Return the marks that some feature has."""
    is_from_organelle = calls.where(is_organelle)
    is_other_domain = calls.has_reason(Reason.ARCHAEON, Reason.BACTERIUM)
    is_chimeric = calls.has_reason(Reason.CHIMERA)
    is_explained = is_from_organelle | is_other_domain | is_chimeric
    is_off_target = (calls.where(lambda call: not call.names) | calls.has_reason(Reason.FAR)) & ~is_explained
    is_distant = np.asarray(calls.table.get("Identity", np.nan) < NEW_BELOW)
    is_new = is_distant & ~calls.has_reason(Reason.NONE) & ~is_explained & ~is_off_target
    marks = [
        Mark("off target", "These are Unassigned, or far from every reference.", is_off_target),
        Mark("organelle", "These are from chloroplasts or mitochondria.", is_from_organelle),
        Mark("of another domain", "The reference lacks their domain, such as Archaea.", is_other_domain),
        Mark("chimeric", "The two ends of each are of different taxa.", is_chimeric),
        Mark("probably new", f"Each has a Reason, and under {NEW_BELOW:.0%} identity to every reference.", is_new),
        Mark(
            "off the checklist",
            "These clearly match taxa that the checklist lacks.",
            calls.where(lambda call: call.is_off_checklist),
        ),
    ]
    return [mark for mark in marks if mark.has_it.any()]


def is_organelle(call: WrittenCall) -> bool:
    if call.reason in (Reason.CHLOROPLAST, Reason.MITOCHONDRION):
        return True
    return any(parse_name(name).bare.lower() in ORGANELLES for name in call.names)


def attention_summary(calls: StudyCalls) -> Headline:
    """Return the sentence for the top of the page, with its section."""
    marks = find_marks(calls)
    if not marks:
        text = "Nothing in these calls marks a feature as needing a look."
        return Headline(text, Section(TITLE, [text]))

    names = np.full(len(calls.table), "", object)
    for mark in marks:
        names[mark.has_it] += f"{mark.name}; "
    marked = calls.table.assign(Mark=[text.removesuffix("; ") for text in names])[names != ""]
    section = Section(
        TITLE,
        [
            *(f"Marked as {mark.name}: {features_and_reads(calls, mark.has_it)}. {mark.meaning}" for mark in marks),
            "Each list of IDs under the table holds every feature that has the mark. To remove them, give the list to "
            "'qiime feature-table filter-features' as --m-metadata-file, with --p-exclude-ids.",
        ],
        table=feature_table(calls, marked, first_columns=["Mark"]),
        formats=FEATURE_FORMATS,
        id_lists={mark.name.replace(" ", "-"): list(calls.table.index[mark.has_it]) for mark in marks},
    )
    largest = max(marks, key=lambda mark: calls.share_of(mark.has_it))
    text = f"Look first at what is marked as {largest.name}: {features_and_reads(calls, largest.has_it)}."
    return Headline(text, section)


def organelle_warnings(calls: StudyCalls, classifier: Classifier | None) -> list[str]:
    """Warn if many 16S reads stop at the domain, and neither the reference nor the classifier knows organelles."""
    share = calls.share_of(calls.last_ranks == calls.is_named.columns[0])
    if share < MANY_AT_DOMAIN or calls.is_outgroup.any():
        return []
    # Without the classifier, the calls are all that is known of the reference.
    taxonomy = classifier.model.taxonomy if classifier else calls.taxonomy
    names = {name.bare for name in taxonomy.names}
    lacking = sorted(ORGANELLES - {name.lower() for name in names})
    if names.isdisjoint(PROKARYOTES) or not lacking:
        return []
    return [
        f"Warning: {percent(share)} of the {unit(calls)} stop at the domain, and no "
        f"{'taxon' if classifier else 'call'} is labelled {' or '.join(lacking)}. They may be a host's or a plant's "
        "organelles, which a filter by those names will not remove. Remove the features that have no phylum, or use a "
        "reference that has organelles."
    ]
