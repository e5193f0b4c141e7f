"""The table of calls that SINTAX writes, in USEARCH and VSEARCH.

It has no header. Its columns are the ID, the best guess with the support of each rank, the strand, and the call: that
part of the guess whose support reaches the cutoff. The call is blank if no rank does, or if no cutoff was given.
"""

import re
from itertools import chain, islice

from q2_taxoclass.io.files import FilePath
from q2_taxoclass.io.tables import HEAD_LINES, Row, Sheet, cell_at, column_key

GUESS_COLUMN, STRAND_COLUMN, CALL_COLUMN = 1, 2, 3
SUPPORT = re.compile(r"\((\d\.\d+)\)(?:,|$)")
TITLES = ("Feature ID", "Taxon", "Confidence")


def with_sintax_header(sheet: Sheet, path: FilePath) -> Sheet:
    """Return SINTAX's output as a table of IDs, calls and their support. Any other table is returned as it is."""
    if sheet.header:
        return sheet
    head = list(islice(sheet.rows, HEAD_LINES))
    rows = chain(head, sheet.rows)
    if not any(map(_has_guess, head)):
        return sheet._replace(rows=rows)

    calls = [Row(row.line, _call_and_support(row.cells)) for row in rows]
    if all(len(call.cells) == 1 for call in calls):
        raise ValueError(
            f"{path} has SINTAX's best guesses, at any support, and no calls in its fourth column. Run SINTAX again "
            "with a cutoff, such as --sintax_cutoff 0.8."
        )
    return Sheet(list(TITLES), [column_key(title) for title in TITLES], iter(calls), sheet.separator)


def _has_guess(row: Row) -> bool:
    return cell_at(row.cells, STRAND_COLUMN) in ("+", "-") and bool(SUPPORT.search(row.cells[GUESS_COLUMN]))


def _call_and_support(cells: list[str]) -> list[str]:
    call = cell_at(cells, CALL_COLUMN)
    if not call:
        return cells[:1]
    supports = SUPPORT.findall(cells[GUESS_COLUMN])
    names = re.split(r",(?=[a-z]:)", call)
    return [cells[0], ";".join(names), cell_at(supports, len(names) - 1)]
