"""A study's table, in which each organism has one row in all the samples."""

from collections import defaultdict
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import pandas as pd

from q2_taxoclass.abundance.results import Results, SampleResult, TaxonRow
from q2_taxoclass.core.call_text import MAX_LISTED, list_cell
from q2_taxoclass.core.calls import CHOSEN_BY
from q2_taxoclass.core.names import is_real_name
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.rank_table import NO_NAME, rank_cells
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.io.sequences import write_fasta

CHOSEN_REASONS = {reason.text for reason in CHOSEN_BY.values()}

Self = TypeVar("Self", bound="Abundance")


@dataclass(frozen=True)
class Abundance:
    """The result of `estimate_abundance`.

    Attributes
    ----------
    counts : the reads of each lineage (rows) in each sample (columns). Junk and chimeras are in the row 'Unassigned'.
    taxa : for each row, its `Identity`, `Reason` and `Candidates`, as in the table of `classify`
    by_sample : the same for each `Sample` and `Taxon` that has any `Reads`, with their `Share` of its assigned reads
    samples : for each sample, its `reads`, how many are `junk` and `chimeras`, its `error_rate`, and whether it is a
        `negative_control`
    files : the files of each sample
    ranks : the names of the ranks
    names : each lineage's names at those ranks, down to its last
    groups : the lineages that stand for a group of taxa
    is_named : for each row and rank, whether it has one real name there. A group of species has none.
    repairs : sentences on what was left out of the run, or repaired in the class weights
    fit, settings : the classifier and the run's settings, as the Methods paragraph of the report states them
    assignments : if asked for, each read's row of `counts`
    consensus : if asked for, each row's consensus sequence, from the sample in which it has most reads
    """

    counts: pd.DataFrame
    taxa: pd.DataFrame
    by_sample: pd.DataFrame
    samples: pd.DataFrame
    files: dict[str, list[str]]
    ranks: list[str]
    names: dict[str, list[str]]
    groups: list[str]
    is_named: pd.DataFrame
    repairs: list[str]
    fit: dict[str, Any]
    settings: dict[str, Any]
    assignments: pd.DataFrame | None = None
    consensus: pd.DataFrame | None = None

    @classmethod
    def of(cls: type[Self], results: Results) -> Self:
        samples = results.samples
        labels = _shared_labels(samples)
        found: dict[str, list[tuple[str, TaxonRow]]] = defaultdict(list)  # each label's samples and their rows
        for sample in samples:
            for row in sample.rows:
                found[labels[row.label]].append((sample.name, row))
        found = {label: sorted(found[label], key=lambda pair: (-pair[1].n_reads, pair[0])) for label in sorted(found)}
        rows = {label: _merged(label, [row for _, row in pairs]) for label, pairs in found.items()}
        rows[UNASSIGNED] = TaxonRow(UNASSIGNED, 0, [], 0, [], [], "", float("nan"))
        index = pd.Index(list(rows), name="Taxon")
        by_sample = _by_sample(samples, labels)
        return cls(
            counts=_counts(samples, by_sample, index),
            taxa=pd.DataFrame(map(_cells, rows.values()), index, ["Identity", "Reason", "Candidates"]),
            by_sample=by_sample,
            samples=_sample_facts(samples),
            files={sample.name: sample.files for sample in samples},
            ranks=results.ranks,
            names={label: row.names for label, row in rows.items()},
            groups=[label for label, row in rows.items() if row.members],
            is_named=pd.DataFrame([_is_named(row, len(results.ranks)) for row in rows.values()], index, results.ranks),
            repairs=[*results.repairs, *(sample.duplex_note for sample in samples if sample.n_duplex_parents)],
            fit=results.fit,
            settings=results.settings,
            assignments=_assignments(samples, labels) if results.settings["assignments"] else None,
            consensus=_consensus(found) if results.settings["consensus"] else None,
        )

    def by_rank(self) -> pd.DataFrame:
        """Return the table with a column for each rank, then `Candidates`, and then the counts."""
        cells = [rank_cells(self.names[label], len(self.ranks)) for label in self.counts.index]
        taxa = pd.DataFrame(cells, self.counts.index, self.ranks)
        taxa.iloc[-1, 0] = UNASSIGNED
        taxa["Candidates"] = [cell or NO_NAME for cell in self.taxa["Candidates"]]
        return pd.concat([taxa, self.counts], axis=1)

    def write_table(self, file: IO[bytes], by_rank: bool = False) -> None:
        write_frame(self.by_rank() if by_rank else self.counts.reset_index(allow_duplicates=True), file)

    def taxonomy(self) -> pd.DataFrame:
        """Return what is known of each row, as QIIME 2's taxonomy of the table."""
        taxa = self.taxa
        if self.consensus is not None:
            taxa = taxa.join(self.consensus.set_index("Taxon")[["Nearest reference", "Sequence"]])
        return taxa.reset_index().set_axis(taxa.index.rename("Feature ID"))

    def write_consensus(self, file: IO[bytes]) -> None:
        """Write FASTA. A header has the row's number, any identity and nearest reference, and the taxon."""
        assert self.consensus is not None
        records = []
        for _, taxon, _, identity, nearest, sequence in self.consensus.itertuples(index=False):
            words = [f"row{self.counts.index.get_loc(taxon) + 1}"]
            if pd.notna(identity):
                words += [f"identity={identity:.4f}", f"nearest={nearest}"]
            records.append((" ".join([*words, taxon]), sequence))
        write_fasta(records, file)


def _shared_labels(samples: list[SampleResult]) -> dict[str, str]:
    """Return the study's label for the label of each sample's row.

    The marker's own groups have one label everywhere. But an organism that lies between several references ties with a
    few more or less of them from run to run. So groups with one leader share a row if at least half of all their
    members are in both, and it has the label of the one with most members.
    """
    labels = {row.label: row.label for sample in samples for row in sample.rows}
    members: dict[str, set[str]] = defaultdict(set)
    led_by: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        for row in sample.rows:
            if row.members:
                members[row.label].update(row.members)
                led_by[row.members[0]].add(row.label)
    for groups in led_by.values():
        kept: list[str] = []
        for label in sorted(groups, key=lambda label: (-len(members[label]), label)):
            own = members[label]
            alike = [other for other in kept if 2 * len(own & members[other]) >= len(own | members[other])]
            if alike:
                labels[label] = alike[0]
            else:
                kept.append(label)
    return labels


def _merged(label: str, rows: list[TaxonRow]) -> TaxonRow:
    """Describe some rows as one. The largest comes first. If a prior chose the name of any, the reason says so."""
    named = next((row for row in rows if row.label == label), rows[0])
    members = {name for row in rows for name in row.members}
    leaders = named.members[:1]
    return named._replace(
        n_reads=sum(row.n_reads for row in rows),
        members=leaders + sorted(members.difference(leaders)),
        candidates=sorted({name for row in rows for name in row.candidates} - members),
        reason=next((row.reason for row in rows if row.reason in CHOSEN_REASONS), rows[0].reason),
        identity=rows[0].identity,
    )


def _cells(row: TaxonRow) -> tuple[float, str, str]:
    return row.identity, row.reason, list_cell(row.members + row.candidates, MAX_LISTED)


def _is_named(row: TaxonRow, n_ranks: int) -> list[bool]:
    return [rank < row.n_single_names and is_real_name(row.names[rank]) for rank in range(n_ranks)]


def _by_sample(samples: list[SampleResult], labels: dict[str, str]) -> pd.DataFrame:
    cells = []
    for sample in samples:
        own: dict[str, list[TaxonRow]] = defaultdict(list)
        for row in sorted(sample.rows, key=lambda row: (-row.n_reads, row.label)):
            own[labels[row.label]].append(row)
        n_assigned = sum(row.n_reads for row in sample.rows)
        for label, rows in own.items():
            row = _merged(label, rows)
            cells.append((sample.name, label, row.n_reads, row.n_reads / n_assigned, *_cells(row)))
    return pd.DataFrame(cells, columns=["Sample", "Taxon", "Reads", "Share", "Identity", "Reason", "Candidates"])


def _counts(samples: list[SampleResult], by_sample: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    counts = by_sample.pivot(index="Taxon", columns="Sample", values="Reads")
    counts = counts.reindex(index=index, columns=[sample.name for sample in samples]).fillna(0).astype(int)
    counts.loc[UNASSIGNED] = [sample.n_reads for sample in samples] - counts.sum()
    return counts.rename_axis(columns=None)


def _sample_facts(samples: list[SampleResult]) -> pd.DataFrame:
    cells = [(one.n_reads, one.n_junk, one.n_chimeras, one.error_rate, one.is_negative_control) for one in samples]
    columns = ["reads", "junk", "chimeras", "error_rate", "negative_control"]
    return pd.DataFrame(cells, [sample.name for sample in samples], columns)


def _assignments(samples: list[SampleResult], labels: dict[str, str]) -> pd.DataFrame:
    tables = {sample.name: sample.assignments for sample in samples if sample.n_reads}
    table = pd.concat(tables or {samples[0].name: samples[0].assignments}, names=["Sample"])
    table["Taxon"] = table["Taxon"].map(labels | {UNASSIGNED: UNASSIGNED})
    return table.reset_index("Sample").reset_index(drop=True)


def _consensus(found: dict[str, list[tuple[str, TaxonRow]]]) -> pd.DataFrame:
    cells = []
    for label, ((sample, row), *_) in found.items():
        cells.append((sample, label, row.n_reads, row.identity, row.nearest_reference, row.sequence))
    return pd.DataFrame(cells, columns=["Sample", "Taxon", "Reads", "Identity", "Nearest reference", "Sequence"])
