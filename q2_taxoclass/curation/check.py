"""check-reference: the suspect records of a reference, and its taxonomy without the sure mislabels."""

import logging
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.core.call_text import SEPARATOR
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import Lineages, Taxonomy, split_ranks
from q2_taxoclass.curation.findings import MISLABELLED, SURE, TWO_LINEAGES, Finding, name_of
from q2_taxoclass.curation.mislabels import MixedGenus, find_mislabels
from q2_taxoclass.curation.sequences import find_chimeric, find_off_target
from q2_taxoclass.curation.survey import survey
from q2_taxoclass.curation.ties import ReferenceTies, TieSummary
from q2_taxoclass.io.lineages import UNNAMED
from q2_taxoclass.io.result_table import write_frame, write_table
from q2_taxoclass.pipeline.table import ID_COLUMN, Table
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.library import Library
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.runtime.wording import counted
from q2_taxoclass.search.primers import require_one_pair

logger = logging.getLogger(__name__)

COLUMNS = [ID_COLUMN, "Taxon", "Problem", "Rank", "Suggested taxon", "Confidence", "Nearest reference", "Evidence"]
MIXED_COLUMNS = ["Genus", "Records", "Records elsewhere", "They lie within", "Their IDs"]
N_NAMED = 8  # of the taxa that a genus is mixed with


@dataclass(frozen=True)
class ReferenceCheck:
    """The result of `check_reference`.

    Attributes
    ----------
    problems : a row for each suspect record, the surest first
    cleaned_taxonomy : the label of every record, with each sure mislabel cut back. `fit` takes it as it is.
    mixed_genera : the genera that are split or intermixed, whose records are not among the problems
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
        problems = self.problems
        return problems["Taxon"][(problems["Problem"] == MISLABELLED) & (problems["Confidence"] >= SURE)]

    def write_problems(self, file: IO[bytes]) -> None:
        write_frame(self.problems.reset_index(), file)

    def write_cleaned_taxonomy(self, file: IO[bytes], quoted: bool = False) -> None:
        ids, changed = list(self.cleaned_taxonomy), self.cut_back.to_dict()
        columns = {"Taxon": list(self.cleaned_taxonomy.values()), "Original taxon": list(map(changed.get, ids))}
        table = Table(list[Hashable](ids), {name: np.array(cells, object) for name, cells in columns.items()})
        write_table([table], file, quoted)


def check_reference(reads: Any, taxonomy: Any, checklist: Any, settings: ReferenceSettings) -> ReferenceCheck:
    require_one_pair(settings.f_primer, settings.r_primer, "check-reference")
    labels = Lineages(taxonomy.items() if has_ids(taxonomy) else enumerate(taxonomy), getattr(taxonomy, "ranks", None))
    reference = Reference.build(reads, taxonomy if has_ids(taxonomy) else list(labels.values()), settings)
    if not (has_ids(reads) and has_ids(taxonomy)):  # They were paired by position, under the sequences' IDs.
        ids = [name for name, _ in reads.items()] if has_ids(reads) else range(len(labels))
        labels = Lineages(zip(ids, labels.values(), strict=True), labels.ranks)
    for repair in reference.repairs:
        logger.warning(repair)
    model = Neighbors(n_jobs=settings.n_jobs).fit_reference(reference)
    ties = ReferenceTies(model)
    listed = None if checklist is None else ties.listed(checklist)
    ids_of, moved = (
        dict[str, Any](zip(map(str, reference.ids), reference.ids, strict=True)),
        list(_two_lineages(reference, labels)),
    )
    del reference  # The library holds its sequences in half of the memory.

    scorer = cast(NeighborsScorer, model.scorer)
    library = replace(scorer.library, index=scorer.library.index.with_fixed_budget())
    scorer = scorer.with_library(library)
    found = survey(library, settings.n_jobs)
    mislabels, mixed = find_mislabels(scorer, found.misfits, settings.n_jobs)
    # A record gets one row. A wrong sequence explains why its label seems wrong, so those findings come last.
    faults = find_off_target(library, found, settings.n_jobs) + find_chimeric(library, found)
    findings = {one.owner: one for one in mislabels + faults}

    rows, cleaned = {row[0]: row for row in moved}, Lineages(labels, labels.ranks)
    for finding in findings.values():
        for name in map(ids_of.__getitem__, _ids(library, finding.owner)):
            rows[name] = (name, labels[name], *_cells(library, finding))
            if finding.problem == MISLABELLED and round(finding.confidence, 3) >= SURE:
                cleaned[name] = _above(library.taxonomy, finding.disputed)
    problems = pd.DataFrame(sorted(rows.values(), key=lambda row: (-row[5], str(row[0]))), columns=COLUMNS)
    distances = pd.DataFrame({"Same species": found.within_species, "Another species": found.between_species})
    check = ReferenceCheck(
        problems.astype({"Confidence": float}).set_index(ID_COLUMN),
        cleaned,
        pd.DataFrame([_mixed_row(library, genus) for genus in mixed], columns=MIXED_COLUMNS),
        listed,
        distances.replace(np.inf, np.nan),
        ties.summary(),
        library.taxonomy,
        model.model.summary,
    )
    logger.info(f"Found {counted(len(problems), 'suspect')}, of which {len(check.cut_back):,} are sure mislabels.")
    return check


def _ids(library: Library, owner: int) -> list[str]:
    return list(map(library.id_of, range(*library.first_records[owner : owner + 2])))


def _rank(taxonomy: Taxonomy, node: int) -> str:
    return Rank(taxonomy.ranks[node]).name.lower() if taxonomy.ranks[node] else f"rank {taxonomy.depths[node]}"


def _cells(library: Library, finding: Finding) -> tuple[str, str, str, float, str, str]:
    taxonomy, (_, problem, disputed, suggested, confidence, witness, evidence) = library.taxonomy, finding
    return (
        problem,
        _rank(taxonomy, disputed),
        taxonomy.labels[suggested] if suggested >= 0 else "",
        round(float(confidence), 3),
        library.id_of(library.first_records[witness]) if witness >= 0 else "",
        evidence,
    )


def _above(taxonomy: Taxonomy, node: int) -> str:
    """Return the label of a node's parent. A fit needs some label, so a disputed first rank becomes a placeholder."""
    parent = taxonomy.parents[node]
    return taxonomy.labels[parent] if parent >= 0 else taxonomy.names[node].prefix + UNNAMED


def _two_lineages(reference: Reference, labels: Lineages) -> Iterator[tuple[Any, ...]]:
    """Yield a row of the table for each record whose genus a fit would join to another lineage of the same name."""
    taxonomy, forks = reference.taxonomy, dict[str, int | None]()
    genera = taxonomy.ancestors(Rank.GENUS)
    for name, taxon in zip(reference.ids, reference.taxa.tolist(), strict=True):
        if (label := labels[name]) not in forks:  # type: ignore[index]
            kept = split_ranks(taxonomy.labels[genera[taxon]]) if genera[taxon] >= 0 else ()
            pairs = enumerate(zip(split_ranks(label), kept, strict=False))
            forks[label] = next((depth for depth, (given, joined) in pairs if given != joined), None)
        if (depth := forks[label]) is not None:
            evidence = f"{name_of(taxonomy, genera[taxon])} has two lineages, whose sequences agree. A fit joins them."
            rank = _rank(taxonomy, taxonomy.lineages[taxon, depth])
            yield name, label, TWO_LINEAGES, rank, taxonomy.labels[taxon], 1.0, "", evidence


def _mixed_row(library: Library, genus: MixedGenus) -> tuple[str, int, int, str, str]:
    taxonomy, genera = library.taxonomy, library.taxonomy.ancestors(Rank.GENUS)
    hosts = pd.Series([name_of(taxonomy, genera[one.suggested]) for one in genus.findings]).value_counts().index
    ids = [name for one in genus.findings for name in _ids(library, one.owner)]
    return taxonomy.labels[genus.node], int(genus.n_records), len(ids), SEPARATOR.join(hosts[:N_NAMED]), " ".join(ids)
