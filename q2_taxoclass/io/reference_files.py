"""Reading a reference database as it is published, in one file, in two or in an archive, and writing it as two."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from q2_taxoclass.core.taxonomy import Lineages
from q2_taxoclass.io.archives import is_archive, unpacked_reference
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.lineages import ID_SUFFIX, check_tree, first_word, header_format, split_headers, standard_lineages
from q2_taxoclass.io.sequences import Record, SequenceFile, write_fasta
from q2_taxoclass.io.taxonomy import REFERENCE_COLUMN, read_taxonomy

N_INSPECTED = 200  # headers that decide the format
AS_DNA = str.maketrans("UI", "TN", "-.")  # QIIME 2 takes no RNA, inosine or gaps.

ReadRecords = Callable[[], Iterable[Record]]  # Each call gives (whole header, sequence) from the start again.


@dataclass(frozen=True)
class RenamedSequences:
    """The sequences of a file, under the IDs that were found in its headers."""

    ids: list[str]
    records: ReadRecords

    def items(self) -> Iterator[Record]:
        return ((name, sequence) for name, (_, sequence) in zip(self.ids, self.records(), strict=True))


def read_reference_files(sequences: FilePath, taxonomy: FilePath | None = None) -> tuple[Any, Lineages]:
    """Return a reference's sequences, which have `items`, and the lineage of each ID."""
    if is_archive(sequences):
        return _from_archive(sequences, taxonomy)

    # The headers are read first and the bases later, which a pipe allows only if its records are kept.
    file = SequenceFile(sequences)
    is_on_disk = os.path.isfile(sequences)
    records: ReadRecords = file.with_headers if is_on_disk else list(file.with_headers()).__iter__
    first_headers = [header.strip() for header, _ in islice(records(), N_INSPECTED)]
    if taxonomy is None:
        ids, lineages = _from_headers(first_headers, records(), sequences)
        return RenamedSequences(ids, records), lineages

    lineages = read_taxonomy(taxonomy)
    first_ids = {first_word(header) for header in first_headers}
    if header_format(first_headers) and not first_ids <= lineages.keys():
        # The table may have the IDs that stand within such headers, as check-reference writes them.
        with contextlib.suppress(ValueError):
            ids, _ = _from_headers(first_headers, records(), sequences)
            if set(ids) <= lineages.keys():
                return RenamedSequences(ids, records), lineages

    has_no_whole_id = lineages.keys().isdisjoint(first_ids)
    is_keyed_by_start = has_no_whole_id and any(ID_SUFFIX.sub("", name) in lineages for name in first_ids)
    if is_on_disk and not is_keyed_by_start:
        return file, lineages
    ids = [first_word(header) for header, _ in records()]
    if is_keyed_by_start:
        lineages = Lineages({name: lineages.get(ID_SUFFIX.sub("", name), "") for name in ids}, lineages.ranks)
    return RenamedSequences(ids, records), lineages


def _from_archive(path: FilePath, taxonomy: FilePath | None) -> tuple[RenamedSequences, Lineages]:
    """Read the reference in an archive into memory. A table that is given replaces the archive's own."""
    with unpacked_reference(path) as files:
        sequences, lineages = read_reference_files(files.sequences, taxonomy or files.taxonomy)
        records = list(sequences.items())
    lineages.path = taxonomy or path
    return RenamedSequences([name for name, _ in records], records.__iter__), lineages


def _from_headers(first_headers: list[str], records: Iterable[Record], path: FilePath) -> tuple[list[str], Lineages]:
    """Return the ID of each record and the lineage of each ID, in the format that the first headers show."""
    if not first_headers:
        raise ValueError(f"{path} has no sequences. Check that the file is not empty.")
    form = header_format(first_headers)
    if form is None:
        raise ValueError(
            f"The headers of {path} hold no lineages that we can read (first: {first_headers[0]!r:.150}). Give the "
            "database's taxonomy table too, or write each header as an ID, a space and the ranks with ';' between them."
        )
    sequence_hashes: list[int] = []

    def headers() -> Iterator[str]:
        for header, sequence in records:
            sequence_hashes.append(hash(sequence))
            yield header.strip()

    ids, labels, ranks = split_headers(headers(), form)
    standard = standard_lineages(dict.fromkeys(labels))
    check_tree(dict.fromkeys(standard.values()), path)
    if len(set(ids)) < len(ids):
        ids = _distinct_ids(ids, list(zip(labels, sequence_hashes, strict=True)))
    lineages = Lineages(((name, standard[label]) for name, label in zip(ids, labels, strict=True)), ranks)
    lineages.path = path
    return ids, lineages


def _distinct_ids(ids: list[str], contents: list[tuple[str, int]]) -> list[str]:
    """Add the record's number to an ID that an earlier record has, as the copies of a gene in one genome do.

    An exact repeat of a record keeps that record's ID, so that the fit can leave it out.
    """
    distinct = []
    seen = set()
    id_of_record: dict[tuple[str, tuple[str, int]], str] = {}
    for number, (name, content) in enumerate(zip(ids, contents, strict=True), start=1):
        new_id = f"{name}#{number}" if name in seen else name
        distinct.append(id_of_record.setdefault((name, content), new_id))
        seen.add(name)
    return distinct


def write_reference(records: Iterable[Record], lineages: Lineages, fasta: IO[bytes], table: IO[bytes]) -> None:
    """Write a named reference as QIIME 2 imports it. Each row of the table has the name, so a fit can record it."""
    write_fasta(((name, bases.upper().translate(AS_DNA)) for name, bases in _without_repeats(records)), fasta)
    table.write(f"Feature ID\tTaxon\t{REFERENCE_COLUMN}\n".encode())
    table.writelines(f"{name}\t{label}\t{lineages.reference_name}\n".encode() for name, label in lineages.items())


def _without_repeats(records: Iterable[Record]) -> Iterator[Record]:
    seen = set()
    for name, bases in records:
        if (name, hash(bases)) not in seen:
            seen.add((name, hash(bases)))
            yield name, bases
