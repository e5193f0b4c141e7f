"""Opening a reference, whether it is given by its files or by its name in the catalogue."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from q2_taxoclass.core.sequences import encode
from q2_taxoclass.core.taxonomy import Lineages
from q2_taxoclass.data.catalogue import Entry, entry_meant_by, entry_named
from q2_taxoclass.io.archives import ReferenceFiles, is_archive
from q2_taxoclass.io.downloads import files_of
from q2_taxoclass.io.files import FilePath, atomic_outputs
from q2_taxoclass.io.reference_files import read_reference_files, write_reference
from q2_taxoclass.io.sequences import read_sequences

logger = logging.getLogger(__name__)


def read_reference(sequences: FilePath, taxonomy: FilePath | None = None) -> tuple[Any, Lineages]:
    """Return a reference's sequences and the lineage of each ID, as `fit` and `cross_validate` take them.

    `sequences` is a file, an archive that holds one reference, or the name of a reference, such as 'refseq-16s'.
    Without a taxonomy table, a file's lineages are read from the FASTA headers of DADA2, SINTAX, UNITE, SILVA, GTDB,
    PR2, MIDORI, BOLD, EUKARYOME, the RDP or OBITools.
    """
    entry = entry_meant_by(sequences)
    return read_named_reference(entry, taxonomy) if entry else read_reference_files(sequences, taxonomy)


def read_named_reference(entry: Entry, taxonomy: FilePath | None = None) -> tuple[Any, Lineages]:
    """Read a reference of the catalogue. A table that is given, such as a cleaned one, replaces its own."""
    files = files_of(entry)
    sequences, lineages = read_reference_files(files.sequences, taxonomy or files.taxonomy)
    lineages.reference_name = entry.name
    return sequences, lineages


def get_reference(name: str, folder: FilePath = ".") -> ReferenceFiles:
    """Write a named reference into a folder, and return the paths of its sequences and its taxonomy.

    'refseq-16s' is in the package. The others are downloaded once, and kept in the user's cache folder.
    `taxoclass get-reference` lists the names.
    """
    entry = entry_named(name)
    fasta = Path(folder, f"{entry.name}-sequences.fasta")
    table = Path(folder, f"{entry.name}-taxonomy.tsv")
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_named_reference(entry, fasta, table)
    return ReferenceFiles(fasta, table)


def write_named_reference(entry: Entry, fasta: FilePath, table: FilePath) -> None:
    with atomic_outputs() as open_output:
        outputs = [open_output(fasta), open_output(table)]  # A path that cannot be written fails before any download.
        sequences, lineages = read_named_reference(entry)
        write_reference(sequences.items(), lineages, *outputs)
    logger.info("If you use %s, cite %s. %s", entry.name, *entry.citation)


def encoded_with_headers(reference: FilePath) -> Iterator[tuple[str, bytes]]:
    """Yield (header, base codes). A named or archived reference has no other place for its lineages than there."""
    if not entry_meant_by(reference) and not is_archive(reference):
        return read_sequences(reference).encoded_with_headers()
    sequences, lineages = read_reference(reference)
    return ((f"{name} {lineages.get(name, '')}", encode(bases, name)) for name, bases in sequences.items())
