"""What a search finds.

A diagonal is a position in the reference less the position in the read that meets it. A break is the gap of unknown
length between the two reads of an unmerged pair.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences, offsets_of

MAX_HITS = 1024  # of one read. Only ties for first place bring it near this.
BLOCK = 32  # Edits are also counted for each block of so many bases of the read.
SLACK = 3  # bases by which gaps near its ends leave a hit's coordinates uncertain
MAX_BLOCK_EDITS = 14  # Blocks that are further apart than this are unrelated, and the exact count means nothing.

HIT = np.dtype(
    [
        ("reference", np.int32),  # its number in the index
        ("votes", np.int32),  # seeds that it shares with the read
        ("diagonal", np.int32),  # where the read's first base falls on the reference
        ("last_diagonal", np.int32),  # the same, after the alignment's gaps
        ("read_start", np.int32),  # The alignment is of read[read_start:read_end] ...
        ("read_end", np.int32),
        ("reference_start", np.int32),  # ... and reference[reference_start:reference_end].
        ("reference_end", np.int32),
        ("edits", np.int32),  # mismatches, and inserted and deleted bases
        ("distance", np.int32),  # edits, of which each block counts at most MAX_BLOCK_EDITS
        ("score", np.int32),  # the read's aligned bases, less twice the distance. Unrelated bases add about nothing.
        ("gap_bases", np.int32),  # inserted and deleted, unless they make up for each other within a block
        ("n_unknown", np.int32),  # Ns of the reference that the alignment took for matches
    ]
)
_HIT_BYTES = f"V{HIT.itemsize}"  # NumPy copies these at once, and records field by field.


class Hidden(NamedTuple):
    """Read i does not see reference r if the whole of spans[r] lies in range(starts[i], ends[i]).

    If `is_inverted`, it does not see those whose span lies wholly outside.
    """

    spans: np.ndarray  # int32[n_references, 2]: a least and a greatest number
    starts: np.ndarray  # int64
    ends: np.ndarray
    is_inverted: bool

    @classmethod
    def nothing(cls) -> "Hidden":
        return cls(np.empty((0, 2), np.int32), np.empty(0, np.int64), np.empty(0, np.int64), False)


class Hits(NamedTuple):
    """The references that were aligned to read i are table[offsets[i]:offsets[i + 1]]."""

    offsets: np.ndarray  # int64
    table: np.ndarray  # HIT
    stretches: np.ndarray  # int32[n_reads, 2]: the start and end of the part of each read that was aligned
    is_pair: np.ndarray  # whether that part has a break
    gaps: np.ndarray  # int32: the number of gaps in its alignment to its first hit, which has most votes
    n_blocks: np.ndarray  # int32: how many blocks that part has
    block_offsets: np.ndarray  # int64: where each read's uint8[hit, block] starts in `block_edits`
    block_edits: np.ndarray

    @classmethod
    def unaligned(cls, reads: Sequences, stretches: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> "Hits":
        """Return hits with room for the alignments of these stretches of the reads, or of any parts of them."""
        n_breaks = np.diff(np.searchsorted(np.flatnonzero(reads.bases == 0), reads.offsets))
        most_blocks = np.diff(stretches).ravel() // BLOCK + 1 + n_breaks
        block_offsets = offsets_of(np.diff(offsets) * most_blocks)
        return cls(
            offsets=offsets,
            table=table,
            stretches=stretches,
            is_pair=np.zeros(len(reads), bool),
            gaps=np.zeros(len(reads), np.int32),
            n_blocks=np.zeros(len(reads), np.int32),
            block_offsets=block_offsets,
            block_edits=np.empty(block_offsets[-1], np.uint8),
        )

    def firsts(self, counts: np.ndarray) -> "Hits":
        """Return the first counts[i] hits of each read i."""
        offsets = offsets_of(counts)
        if offsets[-1] == len(self.table):
            return self
        rows = np.arange(offsets[-1]) + (self.offsets - offsets)[:-1].repeat(counts)
        return self._replace(offsets=offsets, table=self.table.view(_HIT_BYTES).take(rows).view(HIT))

    def followed_by(self, others: "Hits") -> "Hits":
        """Return each read's hits and then its others, which were aligned to the same stretch."""
        places = self.offsets[1:].repeat(np.diff(others.offsets))
        table = np.insert(self.table.view(_HIT_BYTES), places, others.table.view(_HIT_BYTES)).view(HIT)
        ends = self.block_offsets[:-1] + np.diff(self.offsets) * self.n_blocks
        return self._replace(
            offsets=self.offsets + others.offsets,
            table=table,
            block_offsets=self.block_offsets + others.block_offsets,
            block_edits=np.insert(self.block_edits, ends.repeat(np.diff(others.block_offsets)), others.block_edits),
        )

    @property
    def identity(self) -> np.ndarray:
        """The share of each alignment's columns that match. An N in the reference is no match."""
        table = self.table
        read_bases = table["read_end"] - table["read_start"]
        reference_bases = table["reference_end"] - table["reference_start"]
        n_columns = (read_bases + reference_bases + table["gap_bases"]) / 2
        unmatched = table["edits"] + table["n_unknown"]
        return 1 - unmatched / np.maximum(n_columns, np.maximum(unmatched, 1))

    @property
    def coverage(self) -> np.ndarray:
        """The share of its read's stretch that each alignment holds."""
        lengths = np.diff(self.stretches).ravel().repeat(np.diff(self.offsets))
        return (self.table["read_end"] - self.table["read_start"]) / lengths
