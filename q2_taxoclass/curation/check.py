"""check-reference: the suspect records of a reference, and its taxonomy without the sure mislabels."""

import logging
import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import Lineages, Taxonomy
from q2_taxoclass.curation.chimeric import find_chimeric
from q2_taxoclass.curation.findings import MISLABELLED, SURE, Finding
from q2_taxoclass.curation.mislabels import find_mislabels
from q2_taxoclass.curation.off_target import find_off_target
from q2_taxoclass.curation.problems import mixed_genus_table, problem_table, records_with_two_lineages, suspect_records
from q2_taxoclass.curation.survey import survey_reference
from q2_taxoclass.curation.ties import ReferenceTies, TieSummary
from q2_taxoclass.io.result_table import write_frame, write_table
from q2_taxoclass.pipeline.table import Table
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.wording import counted
from q2_taxoclass.search.primers import require_one_pair

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReferenceCheck:
    """The result of `check_reference`.

    Attributes
    ----------
    problems : a row for each suspect record, the surest first
    cleaned_taxonomy : the label of every record, with each sure mislabel cut back. `fit` takes it as it is.
    mixed_genera : the genera that are split or intermixed. The suspects that this explains are not among the problems.
    checklist : what the reference can do for each listed species, if there is a checklist
    distances : for each distinct sequence of a species, how far the nearest of the same and of another species is
    ties : the species that the marker cannot tell from others
    taxonomy, summary : the tree of the prepared reference, and what a model would record about it
    """

    problems: pd.DataFrame
    cleaned_taxonomy: Lineages
    mixed_genera: pd.DataFrame
    checklist: pd.DataFrame | None
    distances: pd.DataFrame
    ties: TieSummary
    taxonomy: Taxonomy
    summary: dict[str, Any]

    @property
    def cut_back(self) -> pd.Series:
        """The original label of each record that `cleaned_taxonomy` changes."""
        is_sure_mislabel = (self.problems["Problem"] == MISLABELLED) & (self.problems["Confidence"] >= SURE)
        return self.problems["Taxon"][is_sure_mislabel]

    def write_problems(self, file: IO[bytes]) -> None:
        write_frame(self.problems.reset_index(), file)

    def write_cleaned_taxonomy(self, file: IO[bytes], quoted: bool = False) -> None:
        ids = list[Hashable](self.cleaned_taxonomy)
        originals = self.cut_back.to_dict()
        columns = {
            "Taxon": np.array(list(self.cleaned_taxonomy.values()), object),
            "Original taxon": np.array([originals.get(record_id) for record_id in ids], object),
        }
        write_table([Table(ids, columns)], file, quoted)


def check_reference(reads: Any, taxonomy: Any, checklist: Any, settings: ReferenceSettings) -> ReferenceCheck:
    """Fit neighbors to a reference, search for each record among the others, and judge its label and its sequence."""
    require_one_pair(settings.f_primer, settings.r_primer, "check-reference")
    reference, labels = _build_reference(reads, taxonomy, settings)
    classifier = Neighbors(**settings.values).fit_reference(reference)
    path = getattr(reads, "path", None)
    classifier.model.summary["files"] = [os.path.basename(path)] if path else []
    given_ids = {str(record_id): record_id for record_id in reference.ids}
    two_lineage_records = list(records_with_two_lineages(reference, labels))
    del reference  # The classifier's library holds the sequences in half of the memory.

    ties = ReferenceTies(classifier)
    listed = None if checklist is None else ties.listed(checklist)

    scorer = _with_fixed_budget(cast(NeighborsScorer, classifier.scorer))
    library = scorer.library
    survey = survey_reference(library, settings.n_jobs)
    mislabels, mixed_genera = find_mislabels(scorer, survey.misfits, settings.n_jobs)
    off_target = find_off_target(library, survey, settings.n_jobs)
    chimeric = find_chimeric(library, survey)

    findings = _one_for_each_owner(mislabels, [*off_target, *chimeric])
    found_records = suspect_records(library, findings, labels, given_ids)
    suspects = {record.record_id: record for record in [*two_lineage_records, *found_records]}  # The last row stays.
    cleaned_taxonomy = Lineages(labels, labels.ranks)
    cleaned_taxonomy.update({record_id: record.cleaned_label for record_id, record in suspects.items()})

    distances = pd.DataFrame({"Same species": survey.within_species, "Another species": survey.between_species})
    check = ReferenceCheck(
        problems=problem_table(suspects.values()),
        cleaned_taxonomy=cleaned_taxonomy,
        mixed_genera=mixed_genus_table(library, mixed_genera),
        checklist=listed,
        distances=distances.replace(np.inf, np.nan),
        ties=ties.summary(),
        taxonomy=library.taxonomy,
        summary=classifier.model.summary,
    )
    logger.info(f"Found {counted(len(suspects), 'suspect')}, of which {len(check.cut_back):,} are sure mislabels.")
    return check


def _build_reference(reads: Any, taxonomy: Any, settings: ReferenceSettings) -> tuple[Reference, Lineages]:
    """Return the reference as a fit would prepare it, and each record's label as it was given."""
    ranks = getattr(taxonomy, "ranks", None)
    labels = Lineages(taxonomy.items() if has_ids(taxonomy) else enumerate(taxonomy), ranks)
    reference = Reference.build(reads, taxonomy if has_ids(taxonomy) else list(labels.values()), settings)
    if not (has_ids(reads) and has_ids(taxonomy)):  # They were paired by position, under the sequences' IDs.
        ids = [record_id for record_id, _ in reads.items()] if has_ids(reads) else range(len(labels))
        labels = Lineages(zip(ids, labels.values(), strict=True), ranks)
    for repair in reference.repairs:
        logger.warning(repair)
    return reference, labels


def _one_for_each_owner(mislabels: list[Finding], wrong_sequences: list[Finding]) -> list[Finding]:
    """A wrong sequence explains a seeming mislabel, and is reported instead, unless only the mislabel is sure."""
    findings = {finding.owner: finding for finding in mislabels}
    for finding in wrong_sequences:
        earlier = findings.get(finding.owner)
        if earlier is None or finding.is_sure or not earlier.is_sure:
            findings[finding.owner] = finding
    return list(findings.values())


def _with_fixed_budget(scorer: NeighborsScorer) -> NeighborsScorer:
    """Return a scorer whose search costs the same in a reference of any size, since every record is searched for."""
    return scorer.with_library(replace(scorer.library, index=scorer.library.index.with_fixed_budget()))
