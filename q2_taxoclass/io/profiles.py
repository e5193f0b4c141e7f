"""Profiles: tables of how much there is of each organism in some samples, as people and programs write them.

docs/organisms.md has the list of formats. All but Kraken's report are tables whose titles say what each column holds.
"""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from q2_taxoclass.core.names import PREFIX, Rank
from q2_taxoclass.io.feature_tables import mostly_sequences
from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.kraken import is_kraken_row, kraken_counts
from q2_taxoclass.io.lineages import rank_of_column
from q2_taxoclass.io.result_table import from_text
from q2_taxoclass.io.tables import (
    HEAD_LINES,
    ID_COLUMNS,
    LABEL_COLUMNS,
    NAME_COLUMNS,
    REMARKS,
    SCIENTIFIC_NAME_COLUMNS,
    TOTALS,
    Row,
    Sheet,
    cell_at,
    column_key,
    find_column,
    read_sheet,
)

if TYPE_CHECKING:
    import biom
    from scipy.sparse import csr_matrix

logger = logging.getLogger(__name__)

# Titles, as `column_key` spells them. Where several can serve, the first that a table has is used.
LINEAGE_COLUMNS = ("cladename", *LABEL_COLUMNS)
SYLPH_NAME_COLUMN = "contigname"
AMOUNT_COLUMNS = (
    *("weight", "weights", "classweight"),
    "newestreads",  # Bracken, whose fractions are rounded
    "taxonomicabundance",  # sylph
    *("relativefrequency", "relativeabundance", "meanrelativeabundance", "meanabundance", "abundance", "mean"),
    *("share", "fraction", "proportion", "percent", "percentage", "count", "counts", "reads", "frequency"),
)
SAMPLE_COLUMNS = (
    "samplefile",
    "sample",
    "sampleid",
    "samplename",
)  # in a table with a row for each sample and organism
RANK_COLUMNS = ("taxonomylvl", "rank", "taxonrank", "level")
NUMBER_COLUMNS = ("taxonomyid", "ncbitaxid", "cladetaxid", *ID_COLUMNS)
OTHER_COLUMNS = (
    *("candidates", "reason", "confidence", "identity", "strand", "sequence"),  # ours
    *("clade", "strain", "speciesgroup", "speciessubgroup"),  # Emu's
    *REMARKS,
    *TOTALS,
)
RANK_PREFIXES = {
    Rank.NONE: "",
    Rank.DOMAIN: "d__",
    Rank.SUPERKINGDOM: "d__",
    Rank.KINGDOM: "k__",
    Rank.PHYLUM: "p__",
    Rank.CLASS: "c__",
    Rank.ORDER: "o__",
    Rank.FAMILY: "f__",
    Rank.GENUS: "g__",
    Rank.SPECIES: "s__",
}
NO_VALUE = ("", "NA")
MEANT_AS_NUMBER = re.compile(r"(?:[a-z]+ |[<>~-] ?)?[\d.,\s]*\d\S*|#.*|(?i:n/?a|nan|inf)")
# sylph gives a genome's first header: 'NZ_LN831035.1 Haemophilus influenzae strain NCTC8143 chromosome 1'.
NAME_IN_HEADER = re.compile(r"\s(?:uncultured\s|Candidatus\s)?\[?[A-Z][a-z]+\]?\s[a-z-]+\.?")


class Profile(NamedTuple):
    labels: list[str]  # a name or a lineage for each row. One may have several rows.
    samples: list[str]
    amounts: "csr_matrix"  # a row for each label, and a column for each sample


class Columns(NamedTuple):
    """What the columns of a table hold."""

    label: int | None  # None if each rank has its own column
    ranks: dict[int, Rank]  # from the top down
    amounts: list[int]
    sample: int | None = None
    may_repeat_labels: bool = False  # It may if its rows are features or genomes, and not organisms.


def profile_of_biom(table: "biom.Table", path: FilePath) -> Profile:
    """The features are named by their IDs, or by their taxonomy if the table has one for each."""
    labels = table.ids("observation").tolist()
    lineages = [(metadata or {}).get("taxonomy") or "" for metadata in table.metadata(axis="observation") or [None]]
    if all(lineages):
        labels = [lineage if isinstance(lineage, str) else "; ".join(lineage) for lineage in lineages]
    _refuse_features(labels, path)
    amounts = table.matrix_data.tocsr()
    is_valid = np.isfinite(amounts.data) & (amounts.data >= 0)
    if not is_valid.all():
        raise ValueError(
            f"{path} has the weight {amounts.data[~is_valid][0]}. Weights are abundances: make each a number that is "
            "finite and not negative."
        )
    return Profile(labels, table.ids().tolist(), amounts)


def read_profile(file: IO[bytes], path: FilePath) -> Profile:
    from scipy.sparse import csr_matrix

    sheet = read_sheet(file, path, _is_header)
    head = list(islice(sheet.rows, HEAD_LINES))
    rows = chain(head, sheet.rows)
    if any(is_kraken_row(row.cells) for row in head):
        lineages, counts = kraken_counts(rows, path)
        return Profile(lineages, [f"sample {number + 1}" for number in range(counts.shape[1])], csr_matrix(counts))

    if not sheet.header:
        columns = Columns(label=0, ranks={}, amounts=[1])
        sheet = Sheet(["", ""], [], _rows_without_header(rows, sheet.separator), sheet.separator)
    else:
        sheet = _with_row_names(sheet._replace(rows=rows), head)
        columns = _find_columns(sheet, path)
    profile = _profile_of_rows(sheet, columns, path)
    _refuse_features(profile.labels, path)
    return profile


def _is_header(header: list[str]) -> bool:
    titles = (
        *LINEAGE_COLUMNS,
        *NAME_COLUMNS,
        SYLPH_NAME_COLUMN,
        *ID_COLUMNS,
        *AMOUNT_COLUMNS,
        "genus",
        "family",
        "rank1",
    )
    return len(header) > 1 and (header[0] == "" or find_column(header, titles) is not None)


def _with_row_names(sheet: Sheet, head: list[Row]) -> Sheet:
    """R's write.table() leaves the column of row names out of the header."""
    if head and all(len(row.cells) == len(sheet.header) + 1 for row in head) and sheet.separator != ";":
        return sheet._replace(titles=["", *sheet.titles], header=["", *sheet.header])
    return sheet


def _rows_without_header(rows: Iterable[Row], separator: str | None) -> Iterator[Row]:
    """Give rows of a label and a number, without any title above them."""
    is_title = True
    for line, cells in rows:
        if separator is None:  # The number is the last word, for a name has spaces.
            cells = " ".join(cells).rsplit(None, 1)
        elif separator in ";|" and not any(_amount(cell) is not None for cell in cells[1:-1]):
            cells = [separator.join(cells[:-1]), cells[-1]] if len(cells) > 1 else cells  # A lineage was not quoted.
        is_title = is_title and ";" not in cells[0] and not MEANT_AS_NUMBER.fullmatch(cell_at(cells, 1))
        if is_title:
            logger.info("Took line %d of the class weights, %r, for a title.", line, " ".join(cells))
        else:
            yield Row(line, cells)


def _find_columns(sheet: Sheet, path: FilePath) -> Columns:
    header = sheet.header
    ranks = _rank_columns(header)
    label = find_column(header, (*LINEAGE_COLUMNS, SYLPH_NAME_COLUMN))
    if label is None and len(ranks) < 2:
        label = find_column(header, NAME_COLUMNS)
    if label is None and Rank.SPECIES not in ranks.values():
        label = find_column(header, SCIENTIFIC_NAME_COLUMNS)
    if label is None and not ranks:
        first_text = next((column for column, key in enumerate(header) if key not in AMOUNT_COLUMNS), 0)
        label = find_column(header, ID_COLUMNS) or first_text

    has_ids = any(key in ("", *ID_COLUMNS) for column, key in enumerate(header) if column != label)
    may_repeat_labels = has_ids or label is None or SYLPH_NAME_COLUMN in header
    not_samples = ("", *LINEAGE_COLUMNS, *NAME_COLUMNS, *RANK_COLUMNS, *NUMBER_COLUMNS, *OTHER_COLUMNS)
    others = [column for column, key in enumerate(header) if key not in not_samples and column not in (label, *ranks)]
    if (amount := find_column(header, AMOUNT_COLUMNS)) is not None:
        return Columns(label, ranks, [amount], find_column(header, SAMPLE_COLUMNS), may_repeat_labels)
    if "taxonomylvl" in header:  # Bracken's combined table has the reads and the fraction of each sample.
        others = [column for column in others if not header[column].endswith("frac")] or others
    if not others:
        raise ValueError(f"{path} has no column of numbers beside its names. Add one with the title 'Weight'.")
    return Columns(label, ranks, others, None, may_repeat_labels)


def _rank_columns(header: list[str]) -> dict[int, Rank]:
    """Return the columns of the ranks, from the top down. A title such as 'D7' is a sample's here, and no rank's."""
    numbers = [rank_of_column(key) for key in header]
    known = {numbers.index(rank): rank for rank in Rank if rank in numbers}
    unknown = {column: Rank.NONE for column, key in enumerate(header) if re.fullmatch(r"rank\d+", key)}
    return dict(sorted((known | unknown).items())) if unknown else known


def _profile_of_rows(sheet: Sheet, columns: Columns, path: FilePath) -> Profile:
    from scipy.sparse import csr_matrix

    labels = []
    sample_numbers: dict[str, int] = {}
    row_amounts = [np.zeros(0)]
    row_samples = [np.zeros(0, int)]
    seen = set()
    for row in _with_clear_points(_of_one_rank(sheet, columns, path), columns, path):
        label = _label(row.cells, columns, sheet.header)
        if column_key(label or row.cells[0]) in TOTALS:
            continue
        if not label and not columns.may_repeat_labels:
            raise ValueError(f"Line {row.line:,} of {path} has no name. Write one, or remove the row.")
        sample = cell_at(row.cells, columns.sample)
        if (label, sample) in seen and not columns.may_repeat_labels:
            raise ValueError(f"Line {row.line:,} of {path} gives {label!r} a second weight. Keep one row for it.")
        seen.add((label, sample))

        amounts = _amounts(row, label, sheet.titles, columns, path)
        filled = np.flatnonzero(amounts)
        first_sample = sample_numbers.setdefault(sample, len(sample_numbers))
        labels.append(label)
        row_amounts.append(amounts[filled])
        row_samples.append(first_sample + filled)

    names = [sheet.titles[column] for column in columns.amounts] if columns.sample is None else list(sample_numbers)
    row_starts = np.cumsum([len(amounts) for amounts in row_amounts])
    cells = np.concatenate(row_amounts), np.concatenate(row_samples), row_starts
    return Profile(labels, names, csr_matrix(cells, (len(labels), len(names))))


def _of_one_rank(sheet: Sheet, columns: Columns, path: FilePath) -> Iterator[Row]:
    """Give the rows, but refuse names of several ranks: only lineages show which rows include others."""
    has_lineages = columns.label is None or find_column(sheet.header, ("cladename", "lineage")) is not None
    rank_column = None if has_lineages else find_column(sheet.header, RANK_COLUMNS)
    first_rank = ""
    for row in sheet.rows:
        rank = cell_at(row.cells, rank_column)
        first_rank = first_rank or rank
        if rank and rank != first_rank:
            raise ValueError(
                f"Line {row.line:,} of {path} has the rank {rank!r:.30}, and an earlier line has {first_rank!r:.30}, "
                "so a read may be counted twice. Keep the rows of one rank, such as the species."
            )
        yield row


def _with_clear_points(rows: Iterator[Row], columns: Columns, path: FilePath) -> Iterator[Row]:
    """Give the rows, but refuse a table of whole numbers and such as 1.234, whose points may separate thousands."""
    has_whole_numbers = False
    unclear = ""
    for row in rows:
        yield row
        for text in {cell_at(row.cells, column) for column in columns.amounts} - {"0", *NO_VALUE}:
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
                unclear = f"Line {row.line:,} of {path} has {text!r}"
            elif text.isdecimal() and len(text) <= 3:
                has_whole_numbers = True
            else:  # This number shows that points are decimal, or that thousands have no separator.
                yield from rows
                return
    if unclear and has_whole_numbers:
        raise ValueError(
            f"{unclear}, which may be over a thousand. Leave out the point, or add a 0 after the decimals."
        )


def _label(cells: list[str], columns: Columns, header: list[str]) -> str:
    if columns.label is None:
        names = ((from_text(cell_at(cells, column)), RANK_PREFIXES.get(rank)) for column, rank in columns.ranks.items())
        lineage = [_prefixed(name, prefix) for name, prefix in names if prefix is not None and name not in NO_VALUE]
        return "; ".join(lineage)
    label = from_text(cell_at(cells, columns.label))
    if SYLPH_NAME_COLUMN in header and (name := NAME_IN_HEADER.search(label)):
        return name[0].strip()
    return label


def _prefixed(name: str, prefix: str) -> str:
    return name if PREFIX.match(name) or column_key(name) in ("unassigned", *TOTALS) else prefix + name


def _amounts(row: Row, label: str, titles: list[str], columns: Columns, path: FilePath) -> np.ndarray:
    """Return a row's numbers. Among several samples, a blank is an organism that one of them lacks."""
    if len(row.cells) > len(titles):
        raise ValueError(
            f"Line {row.line:,} of {path} is not a label and one weight, or one for each title of a header: "
            f"{row.cells!r:.200}. Separate the columns by tabs, and name them in a header that starts with 'Taxon'."
        )
    texts = [cell_at(row.cells, column) for column in columns.amounts]
    if texts == [""] and not columns.may_repeat_labels:
        raise ValueError(f"Line {row.line:,} of {path} gives {label!r} no weight. Write a number, or remove the row.")
    amounts = [0.0 if text in NO_VALUE else _amount(text) for text in texts]
    if None in amounts:
        position = amounts.index(None)
        title = titles[columns.amounts[position]]
        where = f" in the column {title!r:.40}" if title else ""
        raise ValueError(
            f"Line {row.line:,} of {path} has {texts[position]!r:.40}{where}. Weights are abundances: make each a "
            "number that is not negative, written like 1234.5, without thousands separators. If the table has other "
            "columns, give that of the weights the title 'Weight'."
        )
    return np.array(amounts)


@lru_cache(1 << 12)  # Most cells of a large profile are 0.
def _amount(text: str) -> float | None:
    """Return the number in a cell, or None if it is no amount or may be either of two."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # It has either a decimal comma or a thousands separator.
        return None
    try:
        amount = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    if text.endswith("%"):
        amount /= 100
    return amount if 0 <= amount < math.inf else None


def _refuse_features(labels: list[str], path: FilePath) -> None:
    if mostly_sequences(labels):
        raise ValueError(
            f"The rows of {path} are sequences, and weights need names. To make weights from a feature table, use "
            "generate-class-weights."
        )
