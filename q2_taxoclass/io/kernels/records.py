"""Parsing plain FASTA and FASTQ without Python's lock. Whatever is unusual is left to the readers of `io.sequences`."""

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import CODES, INVALID, MAX_LENGTH
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, signed
from q2_taxoclass.runtime.vectors import as_bits, first_bit, load

TABLE = np.frombuffer(CODES.replace(b"\0", bytes([INVALID])), np.uint8)
NEWLINE, RETURN, SPACE, FASTA, FASTQ, PLUS = b"\n\r >@+"
WIDTH = 32  # bytes that are compared at once. The text must be followed by so many newlines.


@filling_kernel
def parse_records(
    text: np.ndarray,
    size: int,
    is_last: bool,
    marker: int,
    ids: np.ndarray,
    id_offsets: np.ndarray,
    bases: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int]:
    """Parse whole records of text[:size], as many as `offsets` has room for, up to the first that is not plain.

    Return their number, and the bytes that they take. `marker` starts a header, and the text may end the file.
    """
    n_records = done = 0
    while n_records < len(offsets) - 1:
        while done < size and text[done] in (NEWLINE, RETURN):
            done += 1
        if done >= size or text[done] != marker:
            break
        at, end, n_id = done + 1, line_end(text, done), id_offsets[n_records]
        while text[uint64(at)] > SPACE and at < end:
            ids[uint64(n_id)], n_id, at = text[uint64(at)], n_id + 1, at + 1
        is_plain = n_id > id_offsets[n_records] and (at == end or text[at] in (SPACE, 9))
        for i in range(uint64(done), uint64(end)):
            is_plain &= (text[i] < 128) & (text[i] != RETURN)
        at, n_bases, seen = next_line(text, end), offsets[n_records], 0
        while at < size and text[at] != (FASTA if marker == FASTA else PLUS):
            end = line_end(text, at)
            line, target = text[at:end], bases[n_bases:]
            for i in range(len(line)):
                target[i] = code = TABLE[line[i]]
                seen |= code
            at, n_bases = next_line(text, end), n_bases + len(line)
            if marker == FASTQ:
                break
        length = n_bases - offsets[n_records]
        if marker == FASTQ:
            is_plain &= at < size and text[at] == PLUS
            at = next_line(text, line_end(text, min(at, size)))
            end = line_end(text, min(at, size))
            is_plain &= end - at == length and (length == 0 or text[end - 1] > SPACE)
            at = next_line(text, end)
        if not is_plain or seen == INVALID or length > MAX_LENGTH or (at >= size and not is_last):
            break
        n_records += 1
        id_offsets[n_records], offsets[n_records], done = n_id, n_bases, min(at, size)
    return n_records, done


@inlined_kernel
def line_end(text: np.ndarray, start: int) -> int:
    """Return where the line at `start` ends, before any carriage return."""
    at, newlines = start - WIDTH, uint64(0)
    while newlines == 0:
        at += WIDTH
        newlines = as_bits(load(text, at, WIDTH) == NEWLINE)
    at += signed(first_bit(newlines))
    return at - (at > start and text[at - 1] == RETURN)


@inlined_kernel
def next_line(text: np.ndarray, end: int) -> int:
    return end + 1 + (text[end] == RETURN)
