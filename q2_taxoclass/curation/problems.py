"""From the findings to the tables that a user reads: a row for each suspect record, and one for each mixed genus."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from q2_taxoclass.core.call_text import SEPARATOR
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import Lineages, Taxonomy, split_ranks
from q2_taxoclass.curation.findings import MISLABELLED, N_DECIMALS, TWO_LINEAGES, Finding, last_real_name
from q2_taxoclass.curation.mixed_genera import MixedGenus
from q2_taxoclass.io.lineages import UNNAMED
from q2_taxoclass.pipeline.table import ID_COLUMN
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.library import Library

COLUMNS = [ID_COLUMN, "Taxon", "Problem", "Rank", "Suggested taxon", "Confidence", "Nearest reference", "Evidence"]
MIXED_COLUMNS = ["Genus", "Records", "Records elsewhere", "They lie within", "Their IDs"]
MAX_HOSTS_NAMED = 8  # of the genera within which a mixed genus's records lie


class SuspectRecord(NamedTuple):
    """The fields are the COLUMNS, and then the label that the cleaned taxonomy gives the record."""

    record_id: Any
    label: str
    problem: str
    rank: str
    suggested_label: str
    confidence: float
    witness_id: str
    evidence: str
    cleaned_label: str


def suspect_records(
    library: Library, findings: Iterable[Finding], labels: Lineages, given_ids: dict[str, Hashable]
) -> Iterator[SuspectRecord]:
    """Yield a row for each record of each finding. The library has IDs as text, and `given_ids` as they were given."""
    taxonomy = library.taxonomy
    for finding in findings:
        confidence = round(float(finding.confidence), N_DECIMALS)
        is_cut_back = finding.problem == MISLABELLED and finding.is_sure
        for text in _record_ids(library, finding.owner):
            record_id: Any = given_ids[text]
            yield SuspectRecord(
                record_id=record_id,
                label=labels[record_id],
                problem=finding.problem,
                rank=_rank_name(taxonomy, finding.disputed),
                suggested_label=taxonomy.labels[finding.suggested] if finding.suggested >= 0 else "",
                confidence=confidence,
                witness_id=library.id_of(library.first_records[finding.witness]) if finding.witness >= 0 else "",
                evidence=finding.evidence,
                cleaned_label=_label_above(taxonomy, finding.disputed) if is_cut_back else labels[record_id],
            )


def records_with_two_lineages(reference: Reference, labels: Lineages) -> Iterator[SuspectRecord]:
    """Yield a row for each record whose genus was joined, in building the reference, to another of the same name."""
    taxonomy = reference.taxonomy
    genera = taxonomy.ancestors(Rank.GENUS)
    changed_ranks: dict[str, int | None] = {}  # by the label as it was given
    record_id: Any
    for record_id, taxon in zip(reference.ids, reference.taxa.tolist(), strict=True):
        label = labels[record_id]
        genus = genera[taxon]
        if label not in changed_ranks:
            changed_ranks[label] = _first_difference(label, taxonomy.labels[genus]) if genus >= 0 else None
        column = changed_ranks[label]
        if column is None:
            continue
        yield SuspectRecord(
            record_id=record_id,
            label=label,
            problem=TWO_LINEAGES,
            rank=_rank_name(taxonomy, taxonomy.lineages[taxon, column]),
            suggested_label=taxonomy.labels[taxon],
            confidence=1.0,
            witness_id="",
            evidence=f"{last_real_name(taxonomy, genus)} has two lineages, whose sequences agree. A fit joins them.",
            cleaned_label=label,
        )


def problem_table(records: Iterable[SuspectRecord]) -> pd.DataFrame:
    """Return the records by their IDs, the surest first."""
    ordered = sorted(records, key=lambda record: (-record.confidence, str(record.record_id)))
    table = pd.DataFrame([record[: len(COLUMNS)] for record in ordered], columns=COLUMNS)
    return table.astype({"Confidence": float}).set_index(ID_COLUMN)


def mixed_genus_table(library: Library, mixed_genera: list[MixedGenus]) -> pd.DataFrame:
    taxonomy = library.taxonomy
    genera = taxonomy.ancestors(Rank.GENUS)
    rows = []
    for genus in mixed_genera:
        hosts = pd.Series([last_real_name(taxonomy, genera[finding.suggested]) for finding in genus.findings])
        commonest_hosts = SEPARATOR.join(hosts.value_counts().index[:MAX_HOSTS_NAMED])
        ids = [record_id for finding in genus.findings for record_id in _record_ids(library, finding.owner)]
        rows.append((taxonomy.labels[genus.node], int(genus.n_records), len(ids), commonest_hosts, " ".join(ids)))
    return pd.DataFrame(rows, columns=MIXED_COLUMNS)


def _record_ids(library: Library, owner: int) -> list[str]:
    return [library.id_of(record) for record in range(library.first_records[owner], library.first_records[owner + 1])]


def _first_difference(label: str, other: str) -> int | None:
    pairs = zip(split_ranks(label), split_ranks(other), strict=False)
    return next((column for column, (name, other_name) in enumerate(pairs) if name != other_name), None)


def _rank_name(taxonomy: Taxonomy, node: int) -> str:
    rank = Rank(taxonomy.ranks[node])
    return f"rank {taxonomy.depths[node]}" if rank == Rank.NONE else rank.name.lower()


def _label_above(taxonomy: Taxonomy, node: int) -> str:
    """Return the label of a node's parent. A fit needs some label, so a disputed first rank becomes a placeholder."""
    parent = taxonomy.parents[node]
    return taxonomy.labels[parent] if parent >= 0 else taxonomy.names[node].prefix + UNNAMED
