"""The checked reference that every classifier is trained on."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.distinct import UniqueIds
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.sequences import (
    Sequences,
    has_ids,
    least_bases,
    offsets_of,
    record_batches,
)
from q2_taxoclass.core.taxonomy import UNASSIGNED, Lineages, Taxonomy, label_key
from q2_taxoclass.locate.screen import Screen, fit_screen
from q2_taxoclass.reference.genera import joined_labels
from q2_taxoclass.reference.kinship import Kinship
from q2_taxoclass.reference.labels import report_species, species_labels
from q2_taxoclass.reference.resolution import report_cut, taxa_sharing_sequences
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.cutting import cut_to_amplicons
from q2_taxoclass.search.primers import Primers

# Fifteen times the largest reference that we have fitted. Fitting takes about three bytes of memory for each base.
MAX_SEQUENCES = 30_000_000
MAX_BASES = 20_000_000_000
SEQUENCES_AT_ONCE = 1024
USUAL_LENGTH_PERCENTILE = 95  # A stub is judged against the reference's long sequences, which many stubs cannot move.


class LabelledSequences(NamedTuple):
    """The records of a reference, before their labels become a taxonomy."""

    ids: list[Hashable]
    labels: list[Any]
    sequences: Sequences

    def take(self, kept: np.ndarray, sequences: Sequences | None = None) -> "LabelledSequences":
        """Return some of the records, with these sequences in place of their own if any are given."""
        if sequences is None:
            sequences = self.sequences.take(kept)
        return LabelledSequences([self.ids[i] for i in kept], [self.labels[i] for i in kept], sequences)


@dataclass
class Reference:
    """Labelled sequences, all on one strand. Sequence i belongs to ``taxonomy.taxa[taxa[i]]``."""

    ids: list[Hashable]
    sequences: Sequences
    taxa: np.ndarray
    taxonomy: Taxonomy
    screen: Screen
    repairs: list[str]
    summary: dict[str, Any] = field(default_factory=dict)  # what the model records about its reference

    @classmethod
    def build(cls, reads: Any, taxonomy: Any, settings: ReferenceSettings) -> "Reference":
        """Pair sequences with labels, by ID if both have IDs and else by position, and repair what can be."""
        repairs: list[str] = []  # Each step adds a sentence on what it has changed.
        summary: dict[str, Any] = {}
        ids, sequences = _read(reads, repairs)
        records = LabelledSequences(ids, _labels_of(ids, reads, taxonomy), sequences)
        records = _usable(records, settings, repairs)
        if settings.f_primer and settings.r_primer:
            primers = Primers.pool(settings.f_primer, settings.r_primer)
            kept, amplicons, n_aligned = cut_to_amplicons(records.sequences, primers, settings.n_jobs)
            sentences, summary["lost_taxa"] = report_cut(records.ids, records.labels, kept, n_aligned)
            repairs += sentences
            records = records.take(kept, amplicons)

        stated_ranks = settings.stated_ranks
        if isinstance(taxonomy, Lineages):
            stated_ranks = stated_ranks or taxonomy.ranks or []
            if taxonomy.reference_name:
                summary["reference"] = taxonomy.reference_name
        known, taxa = Taxonomy.from_labels(records.labels, stated_ranks or None)
        _check_ranks(known, settings, repairs)

        sequences, screen = _on_one_strand(records, settings.read_length, repairs)
        if settings.merges_labels:
            known, taxa = _one_label_each(known, sequences, taxa, repairs)
        summary["shared"] = taxa_sharing_sequences(sequences, taxa, known)
        return cls(records.ids, sequences, taxa, known, screen, repairs, summary)

    def checksum(self) -> str:
        """Return a SHA-256 of the sequences and their labels, as they are fitted, whatever their order."""
        rows = np.column_stack([self.sequences.digests(), self.taxa.astype(np.uint64)])
        sorted_rows = rows[np.lexsort(rows.T)]
        return hashlib.sha256("\n".join(self.taxonomy.taxa).encode() + sorted_rows.tobytes()).hexdigest()

    def subset(self, indices: np.ndarray, screen: Screen | None = None) -> "Reference":
        """Return a reference that knows nothing of the other sequences. Its screen may have been fitted already."""
        present, taxa = np.unique(self.taxa[indices], return_inverse=True)
        taxonomy = self.taxonomy.with_taxa(present)
        sequences = self.sequences.take(indices)
        if screen is None:
            screen, _ = fit_screen(sequences)
        return Reference([self.ids[i] for i in indices], sequences, taxa, taxonomy, screen, repairs=[])

    def down_to(self, rank: Rank | int) -> "Reference":
        """Return the reference with its lineages cut at a named rank, or at a depth."""
        nodes = _nodes_at(self.taxonomy, rank)
        taxonomy = self.taxonomy.with_taxa(nodes)
        _, new_taxa = Taxonomy.from_labels(self.taxonomy.labels[nodes].tolist())
        taxa = new_taxa[self.taxa]
        summary = self.summary | {"shared": taxa_sharing_sequences(self.sequences, taxa, taxonomy)}
        return replace(self, taxonomy=taxonomy, taxa=taxa, summary=summary)

    @property
    def sizes(self) -> np.ndarray:
        """The number of sequences of each taxon."""
        return np.bincount(self.taxa, minlength=len(self.taxonomy))


def _nodes_at(taxonomy: Taxonomy, rank: Rank | int) -> np.ndarray:
    """Return the node at which each taxon's lineage ends if it is cut at a named rank, or at a depth."""
    n_taxa = len(taxonomy)
    if not isinstance(rank, Rank):
        depths = taxonomy.depths[:n_taxa].clip(max=rank)
        return taxonomy.lineages[np.arange(n_taxa), depths - 1]
    if rank not in taxonomy.ranks:
        raise ValueError(
            f"It is not clear which rank of {taxonomy.taxa[0]!r} is the {rank.name.lower()}. Give its number, from 1."
        )
    ancestors = taxonomy.ancestors(rank)[:n_taxa]
    return np.where(ancestors >= 0, ancestors, taxonomy.lineages[:n_taxa, 0])


def _read(reads: Any, repairs: list[str]) -> tuple[list[Hashable], Sequences]:
    """Return the IDs and the sequences, without repeated records."""
    ids: list[Hashable] = []
    bases = bytearray()
    lengths = []
    mended: defaultdict[str, list[Hashable]] = defaultdict(list)
    for batch_ids, batch in record_batches(reads, SEQUENCES_AT_ONCE, mended):
        ids += batch_ids
        bases += batch.bases.data
        lengths.append(batch.lengths)
        _check_size(len(ids), MAX_SEQUENCES, "sequences", ids)
        _check_size(len(bases), MAX_BASES, "bases", ids)
    if not ids:
        raise ValueError("The reference has no sequences. Check that the file is not empty.")
    repairs += [f"{what} {len(names):,} reference sequences (first: {names[0]!r})." for what, names in mended.items()]
    sequences = Sequences(np.frombuffer(bases, np.uint8), offsets_of(np.concatenate(lengths)))
    if len(set(ids)) < len(ids):
        return _without_repeats(ids, sequences, repairs)
    return ids, sequences


def _check_size(size: int, limit: int, unit: str, ids: list[Hashable]) -> None:
    if size > limit:
        raise ValueError(
            f"The reference has more than {limit:,} {unit}, which is the limit (it was passed near {ids[-1]!r}). "
            "Check that this is not a file of reads. Otherwise dereplicate the reference, or cut it to your amplicon "
            "with extract-reads."
        )


def _without_repeats(ids: list[Hashable], sequences: Sequences, repairs: list[str]) -> tuple[list[Hashable], Sequences]:
    """Keep one of the records that have the same ID and bases. One ID for different bases is an error."""
    first_position: dict[tuple[Hashable, int], int] = {}
    for position, record in enumerate(zip(ids, sequences.digests()[:, 0].tolist(), strict=True)):
        first_position.setdefault(record, position)
    kept_ids = [name for name, _ in first_position]
    UniqueIds("different reference sequences").add(kept_ids)

    kept = np.array(list(first_position.values()))
    repeats = np.setdiff1d(np.arange(len(ids)), kept)
    repairs.append(f"Left out {len(repeats):,} exact repeats of an earlier record (first: {ids[repeats[0]]!r}).")
    return kept_ids, sequences.take(kept)


def _usable(records: LabelledSequences, settings: ReferenceSettings, repairs: list[str]) -> LabelledSequences:
    """Leave out the records that have no label, if the settings allow that, and the stubs that have too few bases."""
    ids, labels, sequences = records
    missing_labels = {label for label in set(labels) if label_key(label) in ("", UNASSIGNED)}
    is_unlabelled = np.array([label in missing_labels for label in labels])
    if is_unlabelled.any():
        which = f"{is_unlabelled.sum():,} of {len(ids):,} reference sequences"
        first = f"(first: {ids[is_unlabelled.argmax()]!r})"
        if not settings.ignore_unlabelled:
            raise ValueError(
                f"{which} have no taxonomy {first}. Check that both files come from the same database release, "
                "or set ignore_unlabelled to leave these sequences out."
            )
        repairs.append(f"Left out {which} that have no taxonomy {first}.")

    min_bases = least_bases(int(np.percentile(sequences.lengths, USUAL_LENGTH_PERCENTILE)))
    is_stub = ~is_unlabelled & ~sequences.long_enough(min_bases)
    kept = np.flatnonzero(~is_unlabelled & ~is_stub)
    if is_stub.any():
        which = f"{is_stub.sum():,} reference sequences with fewer than {min_bases} unambiguous bases"
        first = f"(first: {ids[is_stub.argmax()]!r})"
        if len(kept) == 0:
            raise ValueError(f"There are only {which} {first}. Check that the file holds the marker gene.")
        repairs.append(f"Left out {which} {first}.")
    return records.take(kept) if len(kept) < len(ids) else records


def _check_ranks(taxonomy: Taxonomy, settings: ReferenceSettings, repairs: list[str]) -> None:
    deepest = taxonomy.taxa[taxonomy.depths[: len(taxonomy)].argmax()]
    if settings.stated_ranks and len(settings.stated_ranks) != taxonomy.n_ranks:
        raise ValueError(
            f"ranks names {len(settings.stated_ranks)} ranks, and the lineages have up to {taxonomy.n_ranks}, as in "
            f"{deepest!r:.200}. Name each, and write 'clade' for one that is no rank."
        )
    if not settings.stated_ranks and not (taxonomy.ranks > Rank.KINGDOM).any():
        repairs.append(
            f"The ranks of the lineages cannot be told, as in {deepest!r:.200}. They are titled by number, and the "
            "last is treated as a genus. If you know them, give them as ranks."
        )


def _on_one_strand(records: LabelledSequences, read_length: int | None, repairs: list[str]) -> tuple[Sequences, Screen]:
    """Return the sequences on the strand that most have, cut to `read_length`, and the screen for such sequences."""
    ids, _, sequences = records
    screen, is_reverse = fit_screen(sequences)
    if is_reverse.any():
        repairs.append(
            f"Reverse-complemented {is_reverse.sum():,} of {len(ids):,} reference sequences that were on the "
            f"other strand (first: {ids[is_reverse.argmax()]!r})."
        )
    if is_reverse.any() or read_length:
        sequences = sequences.take(np.arange(len(ids)), is_reverse, read_length)
    if read_length:
        screen, _ = fit_screen(sequences)
    return sequences, screen


def _one_label_each(
    taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray, repairs: list[str]
) -> tuple[Taxonomy, np.ndarray]:
    """Give each genus one lineage, and then each species one name. Return the taxonomy and each sequence's taxon."""
    labels, sentences = joined_labels(taxonomy, sequences, taxa)
    repairs += sentences
    taxonomy, new_taxa = taxonomy.relabelled(labels)
    taxa = new_taxa[taxa]

    labels = species_labels(taxonomy, Kinship(taxonomy, sequences, taxa))
    repairs += report_species(taxonomy, labels)
    taxonomy, new_taxa = taxonomy.relabelled(labels)
    return taxonomy, new_taxa[taxa]


def _labels_of(ids: list[Hashable], reads: Any, taxonomy: Any) -> list[Any]:
    if has_ids(reads) and has_ids(taxonomy):
        label_of = dict(taxonomy.items())
        if label_of.keys().isdisjoint(ids):
            raise ValueError(
                f"No IDs match between the reference sequences (such as {ids[0]!r}) and the taxonomy (such as "
                f"{next(iter(label_of), None)!r}). Check that both files come from the same database release."
            )
        return [label_of.get(name) for name in ids]
    labels = [label for _, label in taxonomy.items()] if has_ids(taxonomy) else list(taxonomy)
    if len(labels) != len(ids):
        raise ValueError(
            f"There are {len(ids):,} reference sequences and {len(labels):,} labels. Give one label per sequence, or "
            "give both as mappings from IDs."
        )
    return labels
