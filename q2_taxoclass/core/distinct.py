"""Finding identical reads, and repeated IDs, in a stream that is too large to keep."""

import numpy as np

from q2_taxoclass.core.sequences import Ids, PackedIds, Sequences

MAX_STRINGS = 2_000_000_000  # The table numbers them in 32 bits.


class Numbering:
    """Numbers strings of bytes from 0 in the order of their first appearance. It keeps only their 128-bit digests."""

    def __init__(self) -> None:
        self._digests = np.empty((0, 2), np.uint64)
        self._slots = np.empty(0, np.uint32)  # the hash table, which is at most half full
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, strings: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Return each string's number, and whether this is its first appearance."""
        from q2_taxoclass.core.kernels.distinct import number_digests

        start = self._size
        end = start + len(strings)
        if end > MAX_STRINGS:
            raise ValueError(f"There are more than {MAX_STRINGS:,} reads, which is the limit. Split them into files.")
        if end > len(self._digests):
            self._grow(capacity=1 << end.bit_length())
        self._digests[start:end] = strings.digests()
        numbers = np.empty(len(strings), np.int64)
        is_new = np.empty(len(strings), bool)
        self._size = number_digests(self._digests, start, end, self._slots, numbers, is_new)
        return numbers, is_new

    def _grow(self, capacity: int) -> None:
        """Move the digests to a larger table."""
        from q2_taxoclass.core.kernels.distinct import number_digests

        digests = np.empty((capacity, 2), np.uint64)
        digests[: self._size] = self._digests[: self._size]
        self._digests = digests
        self._slots = np.zeros(2 * capacity, np.uint32)
        number_digests(digests, 0, self._size, self._slots, np.empty(0, np.int64), np.empty(0, bool))


def packed(ids: Ids) -> Sequences:
    """Return bytes that are equal for equal IDs. Those of 1 and '1' differ."""
    if isinstance(ids, PackedIds):
        return ids.text
    return Sequences.pack(
        one.encode(errors="surrogatepass") if isinstance(one, str) else b"\xff" + repr(one).encode() for one in ids
    )


class UniqueIds:
    """Refuses an ID that it was given before. It keeps about 30 bytes for each."""

    def __init__(self, what: str) -> None:
        self.what = what
        self._numbering = Numbering()

    def add(self, ids: Ids) -> None:
        _, is_new = self._numbering.add(packed(ids))
        if not is_new.all():
            raise ValueError(
                f"Duplicate ID: two {self.what} are called {ids[int(is_new.argmin())]!r}. Give each its own ID; in a "
                "FASTA or FASTQ file the ID ends at the first space."
            )
