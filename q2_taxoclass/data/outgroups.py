"""Small-subunit genes of everything that 16S primers amplify, for recognising what a reference lacks.

The bacteria are one member of each family, and of each genus among the organelles' relatives.
"""

import lzma
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from q2_taxoclass.data.catalogue import SHIPPED_FOLDER

PATH = SHIPPED_FOLDER / "outgroups.tsv.xz"


class Origin(IntEnum):
    """What a gene comes from."""

    BACTERIUM = 0
    ARCHAEON = 1
    CHLOROPLAST = 2
    MITOCHONDRION = 3


class Outgroups(NamedTuple):
    """Three lists with an item for each gene. The genes are nearly whole, and on the strand of the rRNA."""

    ids: list[str]
    origins: list[Origin]
    sequences: list[str]


@cache
def read_outgroups() -> Outgroups:
    outgroups = Outgroups([], [], [])
    with lzma.open(PATH, "rt") as file:
        for line in file:
            name, origin, bases = line.split()
            outgroups.ids.append(name)
            outgroups.origins.append(Origin[origin])
            outgroups.sequences.append(bases)
    return outgroups
