"""Files that are known to hold one sample's reads, and the names of such groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from q2_taxoclass.io.runs.mates import COUNTED_ID, pair_id
from q2_taxoclass.io.runs.sources import Source, files_of

N_COMPARED_IDS = 50  # at the start of each file


class FileGroup(NamedTuple):
    """Files whose reads are surely of one sample. Only a sample sheet can say that two groups are of the same one."""

    name: str
    sources: list[Source]
    label: str = ""  # what the files' own names call the sample, if its name is that of their folder
    flow_cell: str = ""
    number: int | None = None  # Illumina's number of the sample, which is its place in the sample sheet
    is_negative_control: bool = False

    @property
    def paths(self) -> list[Path]:
        return [Path(file.path) for file in files_of(self.sources)]


def repeated_name(groups: Iterable[FileGroup]) -> str | None:
    """Return a name that several groups have, if there is one."""
    return next((name for name, n in Counter(group.name for group in groups).items() if n > 1), None)


def with_numbers_where_needed(groups: list[FileGroup]) -> list[FileGroup]:
    """Tell apart Illumina's samples that share a name, such as two blanks, as their files do: blank_S3 and blank_S9."""
    numbers = defaultdict[str, list[int | None]](list)
    for group in groups:
        numbers[group.name].append(group.number)

    def named(group: FileGroup) -> FileGroup:
        alike = numbers[group.name]
        if len(alike) > 1 and None not in alike and len(set(alike)) == len(alike):
            return group._replace(name=f"{group.name}_S{group.number}")
        return group

    return [named(group) for group in groups]


def share_reads(groups: list[FileGroup]) -> bool:
    """Tell whether two groups start with the same read, as a sample and its trimmed copy do."""
    group_of: dict[str, int] = {}
    for position, group in enumerate(groups):
        for file in files_of(group.sources):
            for read_id, _ in islice(file.items(), N_COMPARED_IDS):
                read_id = pair_id(read_id)
                if not COUNTED_ID.fullmatch(read_id) and group_of.setdefault(read_id, position) != position:
                    return True
    return False
