"""Parsing plain FASTA and FASTQ without Python's lock. Whatever is unusual is left to dnaio, in `io.sequences`."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from q2_taxoclass.core.sequences import CODES, INVALID, MAX_LENGTH
from q2_taxoclass.runtime.jit import filling_kernel, inlined_kernel, signed
from q2_taxoclass.runtime.vectors import as_bits, first_bit, load

# The code of each letter. A space, whose code is 0, may be layout or the break in a pair, and so is not plain.
PLAIN_CODES = np.frombuffer(CODES.replace(b"\0", bytes([INVALID])), np.uint8)
NEWLINE = ord("\n")
RETURN = ord("\r")
TAB = ord("\t")
SPACE = ord(" ")
PLUS = ord("+")
FASTA_MARKER = ord(">")
LAST_ASCII = 127
WIDTH = 32  # bytes that are compared at once
PADDING = 2 * WIDTH  # newlines that must follow the text, so that a search for the end of a line needs no bounds
NOT_PLAIN = -1  # in place of a position or a length


class Parsed(NamedTuple):
    """Where the IDs and the base codes of the records go, each packed as in `Sequences`."""

    ids: np.ndarray
    id_offsets: np.ndarray
    bases: np.ndarray
    offsets: np.ndarray


@filling_kernel
def parse_records(text: np.ndarray, size: int, is_last: bool, marker: int, parsed: Parsed) -> tuple[int, int]:
    """Parse whole records of text[:size], as many as `parsed` has room for, up to the first that is not plain.

    Return their number, and the bytes that they take. `marker` starts a header, and `is_last` says that the file ends
    with this text.
    """
    n_records = 0
    start = 0
    while n_records < len(parsed.offsets) - 1:
        while start < size and text[start] in (NEWLINE, RETURN):
            start += 1
        if start >= size or text[start] != marker:
            break

        header_end = line_end(text, start)
        id_length = copy_id(text[start + 1 : header_end], parsed.ids[parsed.id_offsets[n_records] :])
        bases = parsed.bases[parsed.offsets[n_records] :]
        if marker == FASTA_MARKER:
            n_bases, end = encode_fasta_lines(text, next_line(text, header_end), size, bases)
        else:
            n_bases, end = encode_fastq_lines(text, next_line(text, header_end), size, bases)

        may_go_on = end >= size and not is_last
        if id_length == NOT_PLAIN or n_bases == NOT_PLAIN or n_bases > MAX_LENGTH or may_go_on:
            break
        parsed.id_offsets[n_records + 1] = parsed.id_offsets[n_records] + id_length
        parsed.offsets[n_records + 1] = parsed.offsets[n_records] + n_bases
        n_records += 1
        start = min(end, size)
    return n_records, start


@inlined_kernel
def copy_id(header: np.ndarray, target: np.ndarray) -> int:
    """Copy the first word of a header and return its length. A plain header is ASCII and starts with that word."""
    is_plain = True
    for i in range(uint64(len(header))):
        is_plain &= (header[i] <= LAST_ASCII) & (header[i] != RETURN)
    length = 0
    while length < len(header) and header[uint64(length)] > SPACE:
        target[uint64(length)] = header[uint64(length)]
        length += 1
    is_whole_word = length == len(header) or header[length] in (SPACE, TAB)
    return length if is_plain and is_whole_word and length > 0 else NOT_PLAIN


@inlined_kernel
def encode_fasta_lines(text: np.ndarray, start: int, size: int, bases: np.ndarray) -> tuple[int, int]:
    """Encode the lines from `start` up to the next header. Return the number of bases, and where the record ends."""
    n_bases = 0
    while start < size and text[start] != FASTA_MARKER:
        end = line_end(text, start)
        if not encode_line(text[start:end], bases[n_bases:]):
            return NOT_PLAIN, start
        n_bases += end - start
        start = next_line(text, end)
    return n_bases, start


@inlined_kernel
def encode_fastq_lines(text: np.ndarray, start: int, size: int, bases: np.ndarray) -> tuple[int, int]:
    """Encode the line at `start` and check the two below it. Return the number of bases, and where the record ends."""
    bases_end = line_end(text, start)
    n_bases = bases_end - start
    plus = next_line(text, bases_end)
    if plus >= size or text[plus] != PLUS or not encode_line(text[start:bases_end], bases):
        return NOT_PLAIN, start

    qualities = next_line(text, line_end(text, plus))
    qualities_end = line_end(text, qualities)
    ends_in_space = n_bases > 0 and text[qualities_end - 1] <= SPACE
    if qualities_end - qualities != n_bases or ends_in_space:
        return NOT_PLAIN, start
    return n_bases, next_line(text, qualities_end)


@inlined_kernel
def encode_line(line: np.ndarray, bases: np.ndarray) -> bool:
    """Write the code of each letter, and tell whether all of them are bases."""
    bits_seen = 0  # INVALID has every bit set, and the codes of bases have only the lower four.
    for i in range(len(line)):
        code = PLAIN_CODES[line[i]]
        bases[i] = code
        bits_seen |= code
    return bits_seen != INVALID


@inlined_kernel
def line_end(text: np.ndarray, start: int) -> int:
    """Return where the line at `start` ends, before any carriage return."""
    end = start - WIDTH
    newlines = uint64(0)
    while newlines == 0:
        end += WIDTH
        newlines = as_bits(load(text, end, WIDTH) == NEWLINE)
    end += signed(first_bit(newlines))
    if end > start and text[end - 1] == RETURN:
        return end - 1
    return end


@inlined_kernel
def next_line(text: np.ndarray, end: int) -> int:
    return end + 2 if text[end] == RETURN else end + 1
