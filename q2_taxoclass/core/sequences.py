"""Nucleotide sequences, packed for the kernels.

A base is a set of four bits (A=1, C=2, G=4, T=8), so an ambiguity code is the union of its bases. Zero is the break
between the two halves of an unmerged read pair.
"""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np

LETTERS = b" ACMGRSVTWYHKDBN"
ANY_BASE = LETTERS.index(b"N")
MAX_LENGTH = 50_000
N_BUCKETS = 8192  # hashed k-mer features, as in q2-feature-classifier
MIN_BASES = 30  # Fewer unambiguous bases than this tell no taxon from another, in a read or in a reference.
SHORT_MARKER = 4 * MIN_BASES  # A marker of fewer bases may have shorter reads, down to a quarter of its length.
FEWEST_BASES = 15  # for the shortest markers, such as the P6 loop of trnL. A screen needs a few k-mers of 12.
OVERLONG = 1.5  # times the usual length. A longer reference or read holds other regions of the gene too.
BREAK = b"\0"
SPACER_LENGTH = 8  # DADA2 joins an unmerged pair by ten Ns, and vsearch by eight.

INVALID = 255
_GAPS = b"-."
_SYNONYMS = bytes.maketrans(b"UX", b"TN")
# The code of each byte. For one that is no letter of ours, find() gives -1, which becomes INVALID.
CODES = bytes(LETTERS.find(letter) % 256 for letter in bytes(range(256)).upper().translate(_SYNONYMS))
_DECODE = LETTERS.ljust(256)
_SPACER = re.compile(b"%c{%d,}" % (ANY_BASE, SPACER_LENGTH))
_REPAIRS = {
    "Read inosine (I) as N in": (re.compile(rb"[Ii]"), b"N"),
    "Removed a ';' from the end of": (re.compile(rb";\s*\Z"), b""),
}

Record = tuple[Hashable, bytes]
Mended = defaultdict[str, list[Hashable]]  # the names of the sequences that needed each repair


@dataclass(frozen=True)
class Sequences:
    """Sequence i is ``bases[offsets[i]:offsets[i + 1]]``."""

    bases: np.ndarray
    offsets: np.ndarray

    @classmethod
    def pack(cls, encoded: Iterable[bytes]) -> "Sequences":
        bases = bytearray()
        offsets = array("q", [0])
        for sequence in encoded:
            bases += sequence
            offsets.append(len(bases))
        return cls(np.frombuffer(bases, np.uint8), np.array(offsets))

    @classmethod
    def join(cls, parts: Sequence["Sequences"]) -> "Sequences":
        lengths = np.concatenate([part.lengths for part in parts])
        bases = np.concatenate([part.bases[part.offsets[0] : part.offsets[-1]] for part in parts])
        return cls(bases, offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        bases = self.bases.data
        return (bases[start:end].tobytes() for start, end in pairwise(self.offsets.tolist()))

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, indices: np.ndarray, is_reverse: np.ndarray | None = None, cut: int | None = None) -> "Sequences":
        """Copy these sequences, reverse-complement those marked in `is_reverse`, then keep the first `cut` bases."""
        from q2_taxoclass.core.kernels.sequences import copy_sequences

        lengths = np.minimum(self.offsets[indices + 1] - self.offsets[indices], cut or MAX_LENGTH)
        taken = Sequences(np.empty(lengths.sum(), np.uint8), offsets_of(lengths))
        is_reverse = np.zeros(len(indices), bool) if is_reverse is None else is_reverse
        copy_sequences(self.bases, self.offsets, np.ascontiguousarray(indices, np.int64), is_reverse, *taken.arrays)
        return taken

    def slices(self, starts: np.ndarray, ends: np.ndarray) -> "Sequences":
        """Return bases starts[i]:ends[i] of each sequence i."""
        if not starts.any() and (ends == self.lengths).all():
            return self
        # Cut at both ends of every slice, the bases are the slices and what lies between them, in turn.
        cuts = np.column_stack([self.offsets[:-1] + starts, self.offsets[:-1] + ends]).ravel()
        return Sequences(self.bases, cuts).take(np.arange(0, len(cuts), 2))

    def with_breaks(self) -> "Sequences":
        """Return the sequences with a break for each run of Ns that joins a pair."""
        ns = np.flatnonzero(self.bases == ANY_BASE)
        # A spacer starts at an N if the seventh N after it is only seven bases on.
        firsts = ns[: 1 - SPACER_LENGTH]
        lasts = ns[SPACER_LENGTH - 1 :]
        spacers = firsts[lasts - firsts == SPACER_LENGTH - 1]
        indices = np.unique(np.searchsorted(self.offsets, spacers, "right") - 1)
        if not len(indices):
            return self
        return self._with(indices, (_SPACER.sub(BREAK, codes).strip(BREAK) for codes in self.take(indices)))

    def without_dark_tails(self) -> "Sequences":
        """Return the sequences without the Gs that a two-colour sequencer writes once its signal has ended."""
        from q2_taxoclass.core.kernels.sequences import trim_dark_tails

        trimmed = Sequences(np.empty_like(self.bases), np.zeros_like(self.offsets))
        trim_dark_tails(*self.arrays, *trimmed.arrays)
        return Sequences(trimmed.bases[: trimmed.offsets[-1]], trimmed.offsets)

    def joined(self, indices: np.ndarray, others: "Sequences") -> "Sequences":
        """Return the sequences, with a break and then one of `others` after each of those at `indices`."""
        return self._with(indices, map(BREAK.join, zip(self.take(indices), others, strict=True)))

    def _with(self, indices: np.ndarray, replacements: Iterable[bytes]) -> "Sequences":
        """Return a copy in which the sequences at `indices` are replaced."""
        new = Sequences.pack(replacements)
        order = np.arange(len(self))
        order[indices] = len(self) + np.arange(len(new))
        return Sequences.join([self, new]).take(order)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.bases, self.offsets

    def digests(self) -> np.ndarray:
        """Return uint64[n, 2]: a hash of each sequence. One column tells a reference's apart, and both any reads."""
        from q2_taxoclass.core.kernels.distinct import write_digests

        digests = np.empty((len(self), 2), np.uint64)
        write_digests(*self.arrays, digests)
        return digests

    def canonical_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Return an order that depends on the bases alone, and in that order a number that equal sequences share.

        Sequences that begin alike come together, as relatives then do.
        """
        from q2_taxoclass.core.kernels.sequences import write_beginnings

        digests = self.digests()[:, 0]
        beginnings = np.empty(len(self), np.uint64)
        write_beginnings(*self.arrays, beginnings)
        order = np.lexsort([digests, beginnings])
        return order, np.append(0, np.cumsum(np.diff(digests[order]) != 0))

    def long_enough(self, least: int) -> np.ndarray:
        """Mark the sequences that have at least so many unambiguous bases."""
        from q2_taxoclass.core.kernels.sequences import count_unambiguous

        counts = np.empty(len(self), np.int64)
        count_unambiguous(*self.arrays, counts)
        return counts >= least


def least_bases(usual_length: int) -> int:
    """Return the fewest bases that a read or a reference needs, for a marker of this length.

    >>> least_bases(253), least_bases(70), least_bases(30)
    (30, 17, 15)
    """
    return min(max(usual_length // 4, FEWEST_BASES), MIN_BASES)


@dataclass(frozen=True)
class PackedIds(Sequence[str]):
    """IDs as the bytes of their file. Most are only written out again, so they become strings only when asked for."""

    text: Sequences

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, index: Any) -> Any:
        return self._strings[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._strings)

    @cached_property
    def _strings(self) -> list[str]:
        text = self.text.bases.tobytes().decode("ascii")
        return [text[start:end] for start, end in pairwise(self.text.offsets.tolist())]


Ids = Sequence[Hashable]
Records = tuple[Ids, Sequences]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def rows_of(offsets: np.ndarray) -> np.ndarray:
    """Return the row of each item, where row i has the items from offsets[i] up to offsets[i + 1]."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (i, j) for every j in range(starts[i], ends[i]), in order."""
    offsets = offsets_of(ends - starts)
    rows = rows_of(offsets)
    shifts = starts - offsets[:-1]
    return rows, np.arange(len(rows)) + shifts[rows]


def encode(sequence: Any, name: Hashable = None, mended: Mended | None = None) -> bytes:
    """Return the base codes of DNA or RNA in either case, without gaps.

    One space joins an unmerged pair. Any other white space is layout, as in GenBank's blocks of ten. The name is
    noted in `mended` under each of the _REPAIRS that the sequence needs.

    >>> decode(encode("ac-gu..N"))
    'ACGTN'
    """
    text = sequence if isinstance(sequence, bytes) else str(sequence).encode()
    codes = text.translate(CODES, _GAPS)
    if INVALID in codes or 0 in codes:
        text = _cleaned(text, name, mended)
        codes = text.translate(CODES)
        if (position := codes.find(INVALID)) >= 0:
            raise ValueError(
                f"Sequence {name!r} has the character {text[position:].decode(errors='replace')[0]!r} at base "
                f"{position + 1}. Only A, C, G, T, U, ambiguity codes and gaps are allowed; "
                "check that these are nucleotide sequences."
            )
    if len(codes) > MAX_LENGTH:
        raise ValueError(
            f"Sequence {name!r} has {len(codes):,} bases, and the limit is {MAX_LENGTH:,}. "
            "Extract the marker gene from genomes or contigs first."
        )
    return codes


def _cleaned(text: bytes, name: Hashable, mended: Mended | None) -> bytes:
    """Make the repairs, and remove gaps and all white space but the one space that joins a pair."""
    for repair, (pattern, replacement) in _REPAIRS.items():
        text, n_changes = pattern.subn(replacement, text)
        if n_changes and mended is not None:
            mended[repair].append(name)
    parts = text.translate(None, _GAPS).split()
    return b" ".join(parts) if len(parts) == 2 else b"".join(parts)


def decode(codes: bytes) -> str:
    return codes.translate(_DECODE).decode()


def has_ids(collection: Any) -> bool:
    """Tell a mapping, a pandas Series or a sequence file from a plain list."""
    return hasattr(collection, "items")


def records(sequences: Any) -> Iterator[Record]:
    """Yield (ID, base codes). The IDs of a plain list are its positions."""
    for name, sequence in items_of(sequences):
        yield name, encode(sequence, name)


def record_batches(sequences: Any, size: int, mended: Mended | None = None) -> Iterator[Records]:
    """Yield the same as `records`, up to so many at a time."""
    if not hasattr(sequences, "plain_batches"):
        return encoded_batches(items_of(sequences), size, mended=mended)
    return sequences.plain_batches(size, lambda items: encoded_batches(items, size, mended=mended))


def encoded_batches(
    items: Iterator[tuple[Hashable, Any]], size: int, place: str = "", mended: Mended | None = None
) -> Iterator[Records]:
    """Encode pairs of an ID and a text. `place` begins the message about a text that is no sequence."""
    while batch := list(islice(items, size)):
        names = [name for name, _ in batch]
        texts = [text for _, text in batch]
        try:
            sequences = _encode_plain(texts) or Sequences.pack(encode(text, name, mended) for name, text in batch)
        except ValueError as error:
            raise ValueError(f"{place}{error}") from None
        yield names, sequences


def _encode_plain(texts: list[Any]) -> Sequences | None:
    """Encode many sequences in one step if they are strings of bases alone, as nearly all reads are."""
    if set(map(type, texts)) != {str}:
        return None
    codes = bytearray("".join(texts), "utf-8").translate(CODES)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    if INVALID in codes or 0 in codes or lengths.max() > MAX_LENGTH:
        return None
    return Sequences(np.frombuffer(codes, np.uint8), offsets_of(lengths))


def items_of(sequences: Any) -> Iterator[tuple[Hashable, Any]]:
    if isinstance(sequences, str | bytes | os.PathLike):
        raise TypeError(
            "Expected a list or mapping of sequences, but got one string or path. "
            "Put a single sequence in a list, or open a file with read_sequences()."
        )
    return iter(sequences.items()) if has_ids(sequences) else enumerate(sequences)
