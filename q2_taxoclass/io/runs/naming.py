"""Finding the row of a sample sheet for each group of files."""

import re
from collections import defaultdict
from collections.abc import Callable

from q2_taxoclass.io.runs.drafts import unclear_samples
from q2_taxoclass.io.runs.groups import FileGroup
from q2_taxoclass.io.runs.listing import first_few
from q2_taxoclass.io.runs.names import BARCODE
from q2_taxoclass.io.runs.sheets import SampleSheet, SheetRow

TYPED_BARCODE = re.compile(r"(?:barcode|bc|nb|rb)?[ _]?(?P<number>\d{1,3})", re.I)  # as a person writes it in a sheet

Matches = dict[int, SheetRow]  # by the position of the group


def named_by_sheet(groups: list[FileGroup], sheet: SampleSheet, notes: list[str]) -> list[FileGroup]:
    """Give the groups their rows' names, in the sheet's order. A row without files is a sample without reads."""
    matches = match_rows(groups, sheet)
    unlisted = [group for position, group in enumerate(groups) if position not in matches]
    without_files = sorted({row.name for row in sheet.rows} - set(_names(matches).values()))
    # Some reads go to barcodes that were not used, and some samples fail. With names, the two together are a slip.
    are_all_barcodes = all(BARCODE.fullmatch(group.name) or "--" in group.name for group in unlisted)
    if not matches or (without_files and not are_all_barcodes):
        raise unclear_samples(
            f"{sheet.path} has {without_files[0]!r}, which no files have, and lacks the files' {unlisted[0].name!r}. "
            "It may be the sheet of another run.",
            groups,
        )
    if unlisted:
        notes.append(
            f"Kept under their own names, as the sheet lacks them: {first_few([one.name for one in unlisted])}."
        )
    if without_files:
        notes.append(f"The sheet has samples without any files: {first_few(without_files)}.")

    by_name: dict[str, list[tuple[FileGroup, SheetRow]]] = {row.name: [] for row in sheet.rows}
    for position, row in matches.items():
        by_name[row.name].append((groups[position], row))
    controls = {row.name for row in sheet.rows if row.is_negative_control}
    named = []
    for name, members in by_name.items():
        own = [group for group, _ in members]
        if not members or (len(members) > 1 and _are_pooled(members)):
            own = [FileGroup(name, [source for group in own for source in group.sources])]
        named += [group._replace(name=name, is_negative_control=name in controls) for group in own]
    return named + unlisted


def _are_pooled(members: list[tuple[FileGroup, SheetRow]]) -> bool:
    """Tell whether the sheet says that groups with one name are one sample.

    It does if each has a row of its own. Two that fit one row, such as barcode01 of two runs, may be any samples.
    So may rows whose only name is their barcode. Illumina's rows are samples of their own even if they share a name.
    """
    if any(group.number is not None or row.name == row.key for group, row in members):
        return False
    return len({row.line for _, row in members}) == len(members)


def match_rows(groups: list[FileGroup], sheet: SampleSheet) -> Matches:
    """Return the row of each group that the sheet has.

    The files bear either the samples' keys (barcodes or IDs) or their names. With numbers for names, one sample's key
    may be another's name. So one of the two readings must explain all the groups that either does.
    """
    _check_keys(sheet)
    readings = [_match(groups, sheet, lambda row: row.key), _match(groups, sheet, lambda row: row.name)]
    matched = readings[0].keys() | readings[1].keys()
    whole = [reading for reading in readings if reading.keys() == matched]
    if len(whole) == 2 and _names(whole[0]) != _names(whole[1]):
        whole = [reading for reading in whole if _numbers_agree(reading, groups, sheet)]
    if whole and _names(whole[0]) == _names(whole[-1]):
        return whole[0]
    examples = " and ".join(repr(groups[position].name) for position in sorted(matched)[:2])
    raise ValueError(
        f"It is not clear whether the files, such as those of {examples}, bear the names or the IDs of the samples "
        f"in {sheet.path}. Remove from the sheet whichever of the two columns is not needed."
    )


def _match(groups: list[FileGroup], sheet: SampleSheet, text_of: Callable[[SheetRow], str]) -> Matches:
    exact = defaultdict[str, list[SheetRow]](list)
    respelt = defaultdict[str, list[SheetRow]](list)
    for row in sheet.rows:
        text = text_of(row)
        exact[text].append(row)
        respelt[_respelt(text)].append(row)
        if text == row.key and (barcode := _typed_barcode(text)):
            respelt[barcode].append(row)

    matches = {}
    for position, group in enumerate(groups):
        names = [name for name in (group.name, group.label) if name]
        found = [*(exact[name] for name in names), *(respelt[_respelt(name)] for name in names)]
        rows = next(filter(None, found), [])
        if group.flow_cell:
            rows = [row for row in rows if row.flow_cell.upper() in ("", group.flow_cell)]
        if len({row.name for row in rows}) > 1:
            raise ValueError(
                f"The files of {group.name!r} fit both line {rows[0].line:,} and line {rows[-1].line:,} of "
                f"{sheet.path}. List each sample's files in the sheet instead."
            )
        if rows:
            matches[position] = rows[0]
    return matches


def _respelt(name: str) -> str:
    """Spell alike what a sheet says and what a demultiplexer makes of it in the name of a file.

    >>> _respelt("Gut 1.a") == _respelt("gut-1_a"), _respelt("bc2--bc1") == _respelt("bc1--bc2"), _respelt("barcode07")
    (True, True, 'barcode7')
    """
    if numbered := BARCODE.fullmatch(name):
        return f"barcode{int(numbered['number'])}"
    barcodes = {re.sub(r"[\W_]+", "_", part.lower()) for part in name.split("--")}
    return "--".join(sorted(barcodes))


def _typed_barcode(key: str) -> str:
    """Return the barcode that a key such as '7' or 'BC07' may mean, as `_respelt` spells it, if it may mean one."""
    typed = TYPED_BARCODE.fullmatch(key)
    return f"barcode{int(typed['number'])}" if typed else ""


def _names(matches: Matches) -> dict[int, str]:
    return {position: row.name for position, row in matches.items()}


def _numbers_agree(matches: Matches, groups: list[FileGroup], sheet: SampleSheet) -> bool:
    """Tell whether the files have the numbers of their rows. Illumina numbers the samples in the sheet's order."""
    number_of = {key: number for number, key in enumerate(dict.fromkeys(row.key for row in sheet.rows), start=1)}
    return all(groups[position].number == number_of[row.key] for position, row in matches.items())


def _check_keys(sheet: SampleSheet) -> None:
    first_rows: dict[tuple[str, str], SheetRow] = {}
    for row in sheet.rows:
        first = first_rows.setdefault((_typed_barcode(row.key) or row.key, row.flow_cell), row)
        if row.key and first.name != row.name:
            raise ValueError(
                f"{sheet.path} gives {row.key} to both {first.name!r} and {row.name!r}. If it covers several runs, "
                "list each sample's files in it instead, or give it the column 'flow_cell_id'."
            )
