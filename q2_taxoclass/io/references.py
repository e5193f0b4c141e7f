"""Opening a reference database as it is published, in one file or two."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from q2_taxoclass.core.taxonomy import Lineages
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.lineages import ID_SUFFIX, check_tree, header_format, split_headers, standard_lineages
from q2_taxoclass.io.sequences import Record, SequenceFile
from q2_taxoclass.io.taxonomy import read_taxonomy

N_INSPECTED = 200  # headers that decide the format


@dataclass(frozen=True)
class RenamedSequences:
    """The sequences of a file, under the IDs that were found in its headers."""

    ids: list[str]
    records: Callable[[], Iterable[Record]]

    def items(self) -> Iterator[tuple[str, str]]:
        return ((name, sequence) for name, (_, sequence) in zip(self.ids, self.records(), strict=True))


def read_reference(sequences: FilePath, taxonomy: FilePath | None = None) -> tuple[Any, Lineages]:
    """Return a reference's sequences and the lineage of each ID, as `fit` and `cross_validate` take them.

    Without a taxonomy table, the lineages are read from the FASTA headers of DADA2, SINTAX, UNITE, SILVA, GTDB, PR2,
    MIDORI, BOLD, EUKARYOME, the RDP or OBITools.
    """
    file = SequenceFile(sequences)
    # The headers are read first and the bases later, which a pipe does not allow.
    records: Callable[[], Iterable[Record]] = (
        file.with_headers if os.path.isfile(sequences) else list(file.with_headers()).__iter__
    )
    head = [header.strip() for header, _ in islice(records(), N_INSPECTED)]
    if taxonomy is None:
        ids, labels = _from_headers(head, records(), sequences)
        labels.path = sequences
        return RenamedSequences(ids, records), labels

    labels, first_ids = read_taxonomy(taxonomy), {_first_word(header) for header in head}
    if header_format(head) and not first_ids <= labels.keys():  # check-reference writes the IDs that the headers hold.
        with contextlib.suppress(ValueError):
            if (ids := _from_headers(head, records(), sequences)[0]) and labels.keys() >= set(ids):
                return RenamedSequences(ids, records), labels
    by_start = labels.keys().isdisjoint(first_ids) and any(ID_SUFFIX.sub("", name) in labels for name in first_ids)
    if os.path.isfile(sequences) and not by_start:
        return file, labels
    ids = [_first_word(header) for header, _ in records()]
    if by_start:
        labels = Lineages({name: labels.get(ID_SUFFIX.sub("", name), "") for name in ids}, labels.ranks)
    return RenamedSequences(ids, records), labels


def _from_headers(head: list[str], records: Iterable[Record], path: FilePath) -> tuple[list[str], Lineages]:
    if not head:
        raise ValueError(f"{path} has no sequences. Check that the file is not empty.")
    if (form := header_format(head)) is None:
        raise ValueError(
            f"The headers of {path} hold no lineages that we can read (first: {head[0]!r:.150}). Give the database's "
            "taxonomy table too, or write each header as an ID, a space and the ranks with ';' between them."
        )
    checksums: list[int] = []

    def headers() -> Iterator[str]:
        for header, sequence in records:
            checksums.append(hash(sequence))
            yield header.strip()

    ids, labels, ranks = split_headers(headers(), form)
    lineages = standard_lineages(dict.fromkeys(labels))
    check_tree(dict.fromkeys(lineages.values()), path)
    if len(set(ids)) < len(ids):  # Copies of a gene may share an accession. An exact repeat keeps its record's ID.
        known, names = set(), dict[tuple[str, str, int], str]()
        for number, record in enumerate(zip(ids, labels, checksums, strict=True)):
            ids[number] = names.setdefault(record, f"{record[0]}#{number + 1}" if record[0] in known else record[0])
            known.add(record[0])
    return ids, Lineages(zip(ids, map(lineages.get, labels), strict=True), ranks)


def _first_word(header: str) -> str:
    return "".join(header.split(maxsplit=1)[:1])
