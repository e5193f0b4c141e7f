"""The habitats that ship: which organisms live in each, and how common they are. README.md has their sources."""

import gzip
from pathlib import Path
from typing import NamedTuple

HABITATS = ("human-gut", "child-gut", "human-mouth", "human-skin", "human-vagina", "mouse-gut", "fermented-food")


class Resident(NamedTuple):
    """An organism of a habitat."""

    lineage: str  # One that ends in 's__' stands for all the species of its clade that have no name.
    share: float  # of a sample's reads, on average. The shares of a habitat sum to 1.
    prevalence: float  # the share of the samples that have it


def habitat_file(habitat: str) -> Path:
    if habitat not in HABITATS:
        raise ValueError(f"There is no habitat called {habitat!r:.60}. Choose one of {', '.join(HABITATS)}.")
    return Path(__file__).with_name(f"{habitat}.tsv.gz")


def read_habitat(habitat: str) -> list[Resident]:
    """Return the bacteria and archaea of a habitat, the commonest first.

    >>> read_habitat("human-skin")[0].lineage.rpartition("; ")[2]
    's__Cutibacterium acnes'
    """
    _header, *lines = gzip.decompress(habitat_file(habitat).read_bytes()).decode().splitlines()
    rows = (line.split("\t") for line in lines)
    return [Resident(lineage, float(share), float(prevalence)) for lineage, share, prevalence in rows]


def habitat_weights(habitat: str) -> dict[str, float]:
    """Return each lineage of a habitat with its expected share of a sample's reads."""
    return {resident.lineage: resident.share for resident in read_habitat(habitat)}
