"""The error for files that do not show their samples. It holds a draft sample sheet, so that a refusal costs little."""

import csv
import io
import os
from collections import Counter
from pathlib import Path

from q2_taxoclass.io.runs.groups import FileGroup, with_numbers_where_needed
from q2_taxoclass.io.runs.mates import Mates
from q2_taxoclass.io.runs.sources import Source, files_of

MAX_LISTED_FILES = 4  # A sample with more, and with a folder to itself, is listed as that folder.
NOT_AT_START = "#=+-@ "  # A cell that starts with one of these is taken for a comment or a formula.


def unclear_samples(problem: str, groups: list[FileGroup]) -> ValueError:
    """Return the error to raise. It is a valid sample sheet as it is printed, since text above a header is skipped."""
    return ValueError(
        f"{problem} Below is a draft sample sheet. Check it, give the same name to the rows of one sample, delete the "
        f"rows that you do not want, and give it as --sample-sheet.\n\n{_draft_sheet(groups)}"
    )


def _draft_sheet(groups: list[FileGroup]) -> str:
    groups = with_numbers_where_needed([group for group in groups if group.paths])
    n_files_below = Counter(folder for group in groups for path in group.paths for folder in path.parents)
    rows = []
    for name, group in zip(_distinct_names(groups), groups, strict=True):
        paths = group.paths
        folder = paths[0].parent
        fills_a_folder = n_files_below[folder] == len(paths) and all(path.parent == folder for path in paths)
        if fills_a_folder and len(paths) > MAX_LISTED_FILES and not any(map(_is_pair, group.sources)):
            rows.append([name, str(folder)])
        else:
            rows += [[name, *(str(file.path) for file in files_of([source]))] for source in group.sources]

    has_pairs = any(len(row) > 2 for row in rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["sample-id", "forward", "reverse"] if has_pairs else ["sample-id", "file"])
    writer.writerows(rows)
    return text.getvalue().rstrip()


def _is_pair(source: Source) -> bool:
    return isinstance(source, Mates)


def _distinct_names(groups: list[FileGroup]) -> list[str]:
    """Return a name for each group. One that several have gets their folders before it, or else a number after it."""
    names = [group.name.lstrip(NOT_AT_START) or "sample" for group in groups]
    n_groups = Counter(names)
    folders = [group.paths[0].parent for group in groups]
    top = Path(os.path.commonpath(folders)) if folders else Path()
    distinct: dict[str, None] = {}
    n_repeats = Counter[str]()
    for name, folder in zip(names, folders, strict=True):
        if n_groups[name] > 1:
            parts = dict.fromkeys([*folder.relative_to(top).parts, name])
            name = "_".join(parts).lstrip(NOT_AT_START)
        unique = name
        while unique in distinct:
            n_repeats[name] += 1
            unique = f"{name}_{n_repeats[name] + 1}"
        distinct[unique] = None
    return list(distinct)
