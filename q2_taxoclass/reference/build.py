"""The checked reference that every classifier is trained on."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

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
from q2_taxoclass.reference.labels import joined_labels, report_species, species_labels
from q2_taxoclass.reference.resolution import report_cut, taxa_sharing_sequences
from q2_taxoclass.reference.settings import ReferenceSettings
from q2_taxoclass.search.cutting import cut_to_amplicons
from q2_taxoclass.search.primers import Primers

# Fifteen times the largest reference that we have fitted. Fitting takes about three bytes of memory for each base.
MAX_SEQUENCES, MAX_BASES = 30_000_000, 20_000_000_000
SEQUENCES_AT_ONCE = 1024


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
        ids, sequences, repairs = _read(reads)
        labels = _labels_of(ids, reads, taxonomy)

        is_name = {label: label_key(label) not in ("", UNASSIGNED) for label in set(labels)}
        labelled = np.array([is_name[label] for label in labels])
        if not labelled.all():
            summary = f"{(~labelled).sum():,} of {len(ids):,} reference sequences"
            first = f"(first: {ids[labelled.argmin()]!r})"
            if not settings.ignore_unlabelled:
                raise ValueError(
                    f"{summary} have no taxonomy {first}. Check that both files come from the same database release, "
                    "or set ignore_unlabelled to leave these sequences out."
                )
            repairs.append(f"Left out {summary} that have no taxonomy {first}.")

        least = least_bases(int(np.percentile(sequences.lengths, 95)))
        stubs = labelled & ~sequences.long_enough(least)
        kept = np.flatnonzero(labelled & ~stubs)
        if stubs.any():
            summary = f"{stubs.sum():,} reference sequences with fewer than {least} unambiguous bases"
            first = f"(first: {ids[stubs.argmax()]!r})"
            if not len(kept):
                raise ValueError(f"There are only {summary} {first}. Check that the file holds the marker gene.")
            repairs.append(f"Left out {summary} {first}.")
        if len(kept) < len(ids):
            ids, labels, sequences = [ids[i] for i in kept], [labels[i] for i in kept], sequences.take(kept)

        facts: dict[str, Any] = {}
        if name := getattr(taxonomy, "reference_name", None):
            facts["reference"] = name
        if settings.f_primer and settings.r_primer:
            pool = Primers.pool(settings.f_primer, settings.r_primer)
            kept, sequences, n_aligned = cut_to_amplicons(sequences, pool, settings.n_jobs)
            sentences, facts["lost_taxa"] = report_cut(ids, labels, kept, n_aligned)
            ids, labels, repairs = [ids[i] for i in kept], [labels[i] for i in kept], repairs + sentences

        tree, taxa = Taxonomy.from_labels(
            labels, settings.stated_ranks or (taxonomy.ranks if isinstance(taxonomy, Lineages) else None)
        )
        repairs += _check_ranks(tree, settings)
        screen, is_reverse = fit_screen(sequences)
        if is_reverse.any():
            repairs.append(
                f"Reverse-complemented {is_reverse.sum():,} of {len(ids):,} reference sequences that were on the "
                f"other strand (first: {ids[is_reverse.argmax()]!r})."
            )
        if is_reverse.any() or settings.read_length:
            sequences = sequences.take(np.arange(len(ids)), is_reverse, settings.read_length)
        if settings.read_length:
            screen, _ = fit_screen(sequences)
        if settings.merges_labels:
            tree, taxa = _one_label_each(tree, sequences, taxa, repairs)
        facts["shared"] = taxa_sharing_sequences(sequences, taxa, tree)
        return cls(ids, sequences, taxa, tree, screen, repairs, facts)

    def checksum(self) -> str:
        """Return a SHA-256 of the sequences and their labels, as they are fitted, whatever their order."""
        rows = np.column_stack([self.sequences.digests(), self.taxa.astype(np.uint64)])
        return hashlib.sha256("\n".join(self.taxonomy.taxa).encode() + rows[np.lexsort(rows.T)].tobytes()).hexdigest()

    def subset(self, indices: np.ndarray, screen: Screen | None = None) -> "Reference":
        """Return a reference that knows nothing of the other sequences. Its screen may have been fitted already."""
        present, taxa = np.unique(self.taxa[indices], return_inverse=True)
        taxonomy = self.taxonomy.with_taxa(present)
        sequences = self.sequences.take(indices)
        return Reference(
            [self.ids[i] for i in indices], sequences, taxa, taxonomy, screen or fit_screen(sequences)[0], []
        )

    def down_to(self, rank: Rank | int) -> "Reference":
        """Return the reference with its lineages cut at a named rank, or at a depth."""
        known = self.taxonomy
        if not isinstance(rank, Rank):
            nodes = known.lineages[np.arange(len(known)), known.depths[: len(known)].clip(max=rank) - 1]
        elif rank in known.ranks:
            nodes = known.ancestors(rank)[: len(known)]
            nodes = np.where(nodes >= 0, nodes, known.lineages[: len(known), 0])
        else:
            raise ValueError(
                f"It is not clear which rank of {known.taxa[0]!r} is the {rank.name.lower()}. Give its number, from 1."
            )
        taxonomy = known.with_taxa(nodes)
        taxa = Taxonomy.from_labels(known.labels[nodes].tolist())[1][self.taxa]
        summary = self.summary | {"shared": taxa_sharing_sequences(self.sequences, taxa, taxonomy)}
        return replace(self, taxonomy=taxonomy, taxa=taxa, summary=summary)

    @property
    def sizes(self) -> np.ndarray:
        """The number of sequences of each taxon."""
        return np.bincount(self.taxa, minlength=len(self.taxonomy))


def _check_ranks(taxonomy: Taxonomy, settings: ReferenceSettings) -> list[str]:
    deepest = taxonomy.taxa[taxonomy.depths[: len(taxonomy)].argmax()]
    if settings.stated_ranks and len(settings.stated_ranks) != taxonomy.n_ranks:
        raise ValueError(
            f"ranks names {len(settings.stated_ranks)} ranks, and the lineages have up to {taxonomy.n_ranks}, as in "
            f"{deepest!r:.200}. Name each, and write 'clade' for one that is no rank."
        )
    if settings.stated_ranks or (taxonomy.ranks > Rank.KINGDOM).any():
        return []
    return [
        f"The ranks of the lineages cannot be told, as in {deepest!r:.200}. They are titled by number, and the last is "
        "treated as a genus. If you know them, give them as ranks."
    ]


def _one_label_each(
    taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray, repairs: list[str]
) -> tuple[Taxonomy, np.ndarray]:
    """Give each genus one lineage, and then each species one name."""
    labels, sentences = joined_labels(taxonomy, sequences, taxa)
    taxonomy, joined = taxonomy.relabelled(labels)
    labels = species_labels(taxonomy)
    repairs += sentences + report_species(taxonomy, labels)
    taxonomy, merged = taxonomy.relabelled(labels)
    return taxonomy, merged[joined[taxa]]


def _read(reads: Any) -> tuple[list[Hashable], Sequences, list[str]]:
    """Return the IDs and the sequences, without repeated records, and sentences on what was repaired."""
    ids: list[Hashable] = []
    bases, lengths, mended = bytearray(), [], defaultdict[str, list[Hashable]](list)
    for batch_ids, batch in record_batches(reads, SEQUENCES_AT_ONCE, mended):
        ids += batch_ids
        bases += batch.bases.data
        lengths.append(batch.lengths)
        for n, limit, unit in (len(ids), MAX_SEQUENCES, "sequences"), (len(bases), MAX_BASES, "bases"):
            if n > limit:
                raise ValueError(
                    f"The reference has more than {limit:,} {unit}, which is the limit (it was passed near "
                    f"{ids[-1]!r}). Check that this is not a file of reads. Otherwise dereplicate the reference, or "
                    "cut it to your amplicon with extract-reads."
                )
    if not ids:
        raise ValueError("The reference has no sequences. Check that the file is not empty.")
    sequences = Sequences(np.frombuffer(bases, np.uint8), offsets_of(np.concatenate(lengths)))
    repairs = [f"{what} {len(names):,} reference sequences (first: {names[0]!r})." for what, names in mended.items()]
    if len(set(ids)) < len(ids):
        first_of: dict[tuple[Hashable, int], int] = {}
        for position, record in enumerate(zip(ids, sequences.digests()[:, 0].tolist(), strict=True)):
            first_of.setdefault(record, position)
        kept = np.array(list(first_of.values()))
        UniqueIds("different reference sequences").add([name for name, _ in first_of])
        first = ids[np.setdiff1d(np.arange(len(ids)), kept)[0]]
        repairs.append(f"Left out {len(ids) - len(kept):,} exact repeats of an earlier record (first: {first!r}).")
        ids, sequences = [ids[i] for i in kept], sequences.take(kept)
    return ids, sequences, repairs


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
