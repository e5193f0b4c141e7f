"""What is kept of a sample's reads. Those with the same evidence share a row, which saves memory."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from scipy import sparse

from q2_taxoclass.core.distinct import Numbering
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences, offsets_of, ranges
from q2_taxoclass.pipeline.scoring import Batch, Scoring

JUNK, CHIMERA = -1, -2  # in place of a row
MIN_PROBABILITY = 1e-3  # times a read's best entry. Less changes no call, and keeping it would cost memory.
MAX_NATS = 12  # beyond the nearest taxon. One that is so much less likely would need 160,000 times its reads.
LEAST_ERROR_RATE, MOST_ERROR_RATE = 1e-4, 0.25
STEPS_PER_EDIT = 4  # Excess edits are kept in quarters, as bytes.


class Entries(NamedTuple):
    """Row i has values[j] in columns[j], for j in range(offsets[i], offsets[i + 1])."""

    offsets: np.ndarray
    columns: np.ndarray  # int32
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "Entries":
        starts, ends = self.offsets[rows], self.offsets[rows + 1]
        entries = ranges(starts, ends)[1]
        return Entries(offsets_of(ends - starts), self.columns[entries], self.values[entries])

    @classmethod
    def join(cls, parts: list["Entries"]) -> "Entries":
        offsets, columns, values = zip(*parts, strict=True)
        return cls(
            offsets_of(np.concatenate(list(map(np.diff, offsets)))), np.concatenate(columns), np.concatenate(values)
        )

    def as_matrix(self, n_columns: int) -> sparse.csr_array:
        return sparse.csr_array(
            (self.values, self.columns, self.offsets.astype(np.int32)), (len(self.offsets) - 1, n_columns)
        )


class Reads(NamedTuple):
    """An entry for each distinct read. The rates are NaN if the classifier does not measure distances."""

    rows: np.ndarray  # int32, or JUNK or CHIMERA
    lengths: np.ndarray  # int32: of its stretch
    divergences: np.ndarray  # float32: edits per base to the nearest reference
    gap_rates: np.ndarray  # float32


class Scored(NamedTuple):
    """A batch of distinct reads, each still with a row of its own."""

    reads: Reads
    keys: Sequences  # equal for those with the same evidence
    known_depths: np.ndarray
    excess: Entries
    posteriors: Entries
    stretches: Sequences

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring) -> "Scored":
        from q2_taxoclass.abundance.kernels.evidence import condense

        on_target, taxonomy, posterior = batch.located.on_target, scoring.taxonomy, batch.posterior
        n_reads, stretches = len(on_target), batch.located.stretches
        lengths, (divergences, gap_rates) = np.zeros(n_reads, np.int32), np.full((2, n_reads), np.nan, np.float32)
        lengths[on_target] = stretches.lengths
        if batch.alignments and batch.alignments.distances:
            distances = batch.alignments.distances()
            divergences[on_target], gap_rates[on_target] = distances.divergences, distances.gap_rates
            near = Posterior(distances.offsets, distances.taxa, distances.excess).spread(on_target)
        else:
            known = posterior.among_taxa(taxonomy)
            near = known._replace(mass=np.log(known.heaviest[known.reads] / known.mass).astype(np.float32))
        limits = MAX_NATS / nats_per_edit(np.maximum(divergences, 1 / lengths.clip(min=1)))
        excess = Entries(
            np.zeros(n_reads + 1, np.int64), np.empty_like(near.nodes), np.empty(len(near.nodes), np.uint8)
        )
        kept = Entries(
            excess.offsets.copy(), np.empty_like(posterior.nodes), np.empty(len(posterior.nodes), np.float32)
        )
        keys, depths = np.empty((n_reads, 3), np.uint64), np.empty(n_reads, np.int8)
        condense(
            near[:3],
            limits,
            posterior[:3],
            taxonomy.depths,
            len(taxonomy),
            excess,
            kept,
            keys,
            depths,
            np.empty(taxonomy.n_ranks + 1),
        )
        # The confidence falls with the distance, so reads share a row only if theirs are within about a half.
        bands = np.nan_to_num(2 * np.log2(1 + divergences * lengths)).astype(np.uint64)
        keys[:, 2] = bands << np.uint64(8) | depths.astype(np.uint64)
        rows = np.select([batch.is_chimera, np.diff(excess.offsets) == 0], [CHIMERA, JUNK], 0).astype(np.int32)
        return cls(
            Reads(rows, lengths, divergences, gap_rates),
            Sequences(keys.view(np.uint8).ravel(), np.arange(n_reads + 1) * keys.strides[0]),
            depths,
            excess,
            kept,
            Sequences(stretches.bases, offsets_of(lengths)),
        )


@dataclass(frozen=True)
class Evidence:
    reads: Reads
    known_depths: np.ndarray  # for each row, the ranks down to which a known clade is likelier than a new one
    excess: Entries  # for each row and near taxon, the steps beyond the nearest: of edits, or else of nats
    posteriors: Entries  # for each row, over the nodes of the taxonomy
    file: IO[bytes]  # holds the reads' stretches, which would fill the memory
    batches: np.ndarray  # the first read of each batch, and then their number

    @classmethod
    def gather(cls, parts: Iterable[Scored], file: IO[bytes]) -> "Evidence | None":
        numbering, kept = Numbering(), []
        for part in parts:
            used = np.flatnonzero(part.reads.rows == 0)
            part.reads.rows[used], is_new = numbering.add(part.keys.take(used))
            new = used[is_new]
            kept.append((part.reads, part.known_depths[new], part.excess.take(new), part.posteriors.take(new)))
            file.write(part.stretches.bases[: part.stretches.offsets[-1]].data)
        if not kept:
            return None
        file.flush()
        reads, depths, excess, posteriors = map(list, zip(*kept, strict=True))
        batches = offsets_of(np.array([len(one.rows) for one in reads]))
        del kept
        joined = Reads(*map(np.concatenate, zip(*reads, strict=True)))
        return cls(joined, np.concatenate(depths), Entries.join(excess), Entries.join(posteriors), file, batches)

    def stretches(self, reads: np.ndarray) -> Iterator[tuple[np.ndarray, Sequences]]:
        """Yield some reads, which are in ascending order, with their stretches, a batch at a time."""
        offsets = offsets_of(self.reads.lengths)
        for some in np.split(reads, np.searchsorted(reads, self.batches[1:-1])):
            if len(some):
                own = offsets[some[0] : some[-1] + 2]
                bases = np.frombuffer(bytearray(os.pread(self.file.fileno(), own[-1] - own[0], own[0])), np.uint8)
                yield some, Sequences(bases, own - own[0]).take(some - some[0])


def nats_per_edit(rates: np.ndarray) -> np.ndarray:
    """At an error rate e, each further edit makes a taxon (1 - e) / e times less likely. NaN gives one nat."""
    rates = rates.clip(LEAST_ERROR_RATE, MOST_ERROR_RATE)
    return np.nan_to_num(np.log((1 - rates) / rates), nan=1)
