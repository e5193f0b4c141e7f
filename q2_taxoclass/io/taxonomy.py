"""Reading taxonomy tables."""

import sys

from q2_taxoclass.core.taxonomy import label_key
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.tables import LABEL_COLUMNS, find_column, read_sheet

ID_COLUMNS = ("featureid", "id", "otuid", "asvid", "seqid", "sequenceid", "accession", "otu", "asv")
RANK_COLUMNS = {"domain", "superkingdom", "kingdom", "supergroup", "division", "subdivision", "phylum", "subphylum"}
RANK_COLUMNS |= {"class", "subclass", "order", "suborder", "family", "subfamily", "genus", "species", "subspecies"}


def read_taxonomy(path: FilePath) -> dict[str, str]:
    """Return the lineage of each ID in a table or a FeatureData[Taxonomy] .qza.

    The table has IDs and then lineages, or one named column per rank. A header is otherwise optional.
    """
    labels: dict[str, str] = {}
    with open_input(path, "FeatureData[Taxonomy]") as file:
        _, header, rows, separator = read_sheet(file, path, _is_header)
        id_column, label_columns = _columns(header)
        for line, cells in rows:
            if separator == ";" and len(cells) > 2 and label_columns == [max(len(header) - 1, 1)]:
                cells[label_columns[0] :] = [";".join(cells[label_columns[0] :])]  # The lineage was not quoted.
            if len(cells) > (len(header) or 2) and not _has_known_extras(header, cells, separator):
                raise ValueError(
                    f"Line {line:,} of {path} has {len(cells)} columns, and it is not clear which hold the lineage: "
                    f"{cells!r:.150}. Add a header that names a 'Taxon' column or the ranks, and put quotes around "
                    "any lineage that contains the separator."
                )
            names = [cells[column] for column in label_columns if column < len(cells)]
            label = ";".join("" if name == "NA" else name for name in names)
            if words := "".join(cells[id_column : id_column + 1]).removeprefix(">").split():
                earlier = labels.setdefault(words[0], sys.intern(label))
                if earlier != label and label_key(earlier) != label_key(label) and (header or (earlier and label)):
                    raise ValueError(
                        f"Duplicate ID: line {line:,} of {path} gives {words[0]!r} the taxonomy {label!r}, and an "
                        f"earlier line gave it {earlier!r}. Keep one row for each sequence."
                    )
    if not any(labels.values()):
        raise ValueError(f"{path} has no taxonomy rows. Each row needs a sequence ID, a tab and a lineage.")
    return labels


def _is_header(names: list[str]) -> bool:
    has_ranks = len(set(names) & RANK_COLUMNS) > 1
    return has_ranks or (len(names) > 1 and not set(names).isdisjoint(LABEL_COLUMNS))


def _columns(header: list[str]) -> tuple[int, list[int]]:
    """Return the column of the IDs and those that make up the lineage."""
    if not header:
        return 0, [1]
    label = find_column(header, LABEL_COLUMNS)
    if label is None and header[0] in RANK_COLUMNS:
        header.insert(0, "")  # R leaves the column of row names out of the header.
    labels = [label] if label is not None else [i for i, name in enumerate(header) if name in RANK_COLUMNS]
    identifier = find_column(header, ID_COLUMNS)
    return int(0 in labels) if identifier is None else identifier, labels


def _has_known_extras(header: list[str], cells: list[str], separator: str | None) -> bool:
    """Tell whether surplus cells surely are not part of the lineage, as a confidence after a tab is not."""
    return separator == "\t" and not header and ";" in cells[1]
