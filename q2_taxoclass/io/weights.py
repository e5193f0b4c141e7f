"""Reading class weights."""

import io
import re
from collections.abc import Iterator

from q2_taxoclass.io.feature_tables import parse_biom
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.lineages import standard_lineages
from q2_taxoclass.io.result_table import from_text
from q2_taxoclass.io.tables import LABEL_COLUMNS, TOTALS, column_key, find_column, read_sheet

WEIGHT_COLUMNS = ("weight", "weights", "classweight", "relativefrequency", "relativeabundance", "abundance")


def read_class_weights(path: FilePath) -> dict[str, float]:
    """Return the weight of each label in a two-column table, a BIOM file or a FeatureTable[RelativeFrequency] .qza."""
    weights: dict[str, float] = {}
    with open_input(path, "FeatureTable[RelativeFrequency]", "FeatureTable[Frequency]") as file:
        if (table := parse_biom(file, path)) is None:
            for line, label, weight in _text_rows(file, path):
                if label in weights:
                    raise ValueError(f"Line {line:,} of {path} gives {label!r} a second weight. Keep one row for it.")
                weights[label] = weight
        elif table.shape[1] == 1:
            weights = dict(zip(table.ids("observation").tolist(), table.sum("observation").tolist(), strict=True))
        else:
            raise ValueError(
                f"The class weights have {table.shape[1]:,} samples, and must have one, with taxa as its features. "
                "To make weights from a feature table, use generate-class-weights."
            )
    if not weights:
        raise ValueError(f"{path} has no weights. Each row needs a taxon label, a tab and a number.")
    standard: dict[str, float] = {}
    for label, lineage in standard_lineages(weights).items():
        standard[lineage] = standard.get(lineage, 0) + weights[label]
    return standard


def _text_rows(file: io.BufferedReader, path: FilePath) -> Iterator[tuple[int, str, float]]:
    _, header, rows, _ = read_sheet(file, path, lambda names: len(names) > 1 and bool(set(names) & set(LABEL_COLUMNS)))
    label_column = find_column(header, LABEL_COLUMNS) or 0
    weight_column = find_column(header, WEIGHT_COLUMNS)
    n_columns = 2 if weight_column is None else len(header)
    if weight_column is None:
        weight_column = int(label_column == 0)

    in_title = not header
    for line, cells in rows:
        label, text = (cells[column] if column < len(cells) else "" for column in (label_column, weight_column))
        label, weight = from_text(label), _number(text)
        in_title &= ";" not in label and weight is None
        if in_title or column_key(label) in TOTALS:
            continue
        if not text:
            raise ValueError(f"Line {line:,} of {path} gives {label!r} no weight. Write a number, or remove the row.")
        if len(cells) > n_columns or weight is None:
            raise ValueError(
                f"Line {line:,} of {path} is not a taxon label and one weight: {cells!r:.200}. Use two columns "
                "separated by a tab, and write numbers like 1234.5, without thousands separators."
            )
        yield line, label, weight


def _number(text: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # Either a decimal comma or a thousands separator.
        return None
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
