"""A call as data: its clade, confidence, reason and candidates. `core.call_text` writes it and reads it back."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np


class Reason(IntEnum):
    """Why a call stops where it does, or what decided it. `text` is how the result table words it."""

    NONE = 0  # The call is whole, and the read alone decided it.
    TIE = auto()
    UNNAMED = auto()
    CHIMERA = auto()
    LOW_CONFIDENCE = auto()  # also of a read whose domain is unsure, and which is therefore Unassigned

    # The read may be of a clade that the reference lacks.
    FAR = auto()
    NEW_CLASS = auto()
    NEW_ORDER = auto()
    NEW_FAMILY = auto()
    NEW_GENUS = auto()
    NEW_SPECIES = auto()
    NEW_TAXON = auto()  # of a rank that has no title

    # The read alone would not have got the name.
    CHOSEN_BY_HABITAT = auto()
    CHOSEN_BY_WEIGHTS = auto()
    CHOSEN_BY_CHECKLIST = auto()

    # The read is of a kind that 16S primers amplify and that the reference lacks.
    ARCHAEON = auto()
    BACTERIUM = auto()
    CHLOROPLAST = auto()
    MITOCHONDRION = auto()

    # The read is Unassigned.
    TOO_SHORT = auto()
    OFF_TARGET = auto()
    NO_MATCH = auto()
    NO_EXACT_MATCH = auto()
    TOO_SHORT_FOR_NETWORK = auto()

    @classmethod
    def from_text(cls, text: str) -> "Reason | None":
        """Return the reason that is worded so, or None if it is not one of ours."""
        return _REASON_OF_TEXT.get(text)

    @property
    def text(self) -> str:
        """
        >>> Reason.NEW_GENUS.text, Reason.FAR.text
        ('new genus', 'far from every reference')
        """
        return _LONGER_TEXTS.get(self, self.name.lower().replace("_", " "))

    @property
    def is_new(self) -> bool:
        return Reason.FAR <= self <= Reason.NEW_TAXON

    @property
    def is_chosen(self) -> bool:
        return self in CHOSEN_BY.values()

    @property
    def is_outgroup(self) -> bool:
        return self in OUTGROUPS


_LONGER_TEXTS = {
    Reason.NONE: "",
    Reason.UNNAMED: "no name in the reference",
    Reason.FAR: "far from every reference",
    Reason.OFF_TARGET: "unlike the reference",
    Reason.TOO_SHORT_FOR_NETWORK: "too short for the network",
}
_REASON_OF_TEXT = {reason.text: reason for reason in Reason}

# The reason for a name that a prior chose, by the source of that prior
CHOSEN_BY = {
    "habitat": Reason.CHOSEN_BY_HABITAT,
    "weights": Reason.CHOSEN_BY_WEIGHTS,
    "checklist": Reason.CHOSEN_BY_CHECKLIST,
}
OUTGROUPS = (Reason.ARCHAEON, Reason.BACTERIUM, Reason.CHLOROPLAST, Reason.MITOCHONDRION)
SCREENED_OUT = (Reason.TOO_SHORT, Reason.OFF_TARGET)  # The classifier did not see the read.
UNSCORED = (Reason.NO_MATCH, Reason.NO_EXACT_MATCH, Reason.TOO_SHORT_FOR_NETWORK)  # It saw it, and has no opinion.


class Group(NamedTuple):
    """Several clades that are reported under one name, because the read or the marker cannot tell them apart."""

    clade: int  # their deepest common ancestor, or -1
    members: tuple[int, ...]  # their nodes, with the leader first

    @property
    def leader(self) -> int:
        return self.members[0]


class Calls(NamedTuple):
    """The calls of some reads. Each array has one value for each read.

    A clade is given as a node of the Taxonomy, and not by its number in the Tree of `reference.clades`.
    """

    clades: np.ndarray  # the deepest clade that reaches the confidence, or -1
    confidence: np.ndarray  # the probability of the group if there is one, and else of the clade. -1 if disabled.
    reasons: np.ndarray  # uint8: a Reason
    candidates: np.ndarray  # object: a tuple of the clades that the read may still be. It may repeat its group's.
    groups: np.ndarray  # object: the Group that the call names in place of its clade, if ties are joined; or else None
    is_off_checklist: np.ndarray
    best: np.ndarray  # the likeliest whole lineage, whatever its confidence, or -1

    @classmethod
    def unexplained(cls, clades: np.ndarray, confidence: np.ndarray, best: np.ndarray | None = None) -> "Calls":
        """Return calls that have no reasons, candidates or groups yet. Without `best`, each clade is its own best."""
        n_reads = len(clades)
        return cls(
            clades=clades,
            confidence=confidence,
            reasons=np.zeros(n_reads, np.uint8),
            candidates=no_clades(n_reads),
            groups=np.full(n_reads, None, object),
            is_off_checklist=np.zeros(n_reads, bool),
            best=clades if best is None else best,
        )

    @property
    def is_joined(self) -> np.ndarray:
        return self.groups.astype(bool)

    @property
    def is_outgroup(self) -> np.ndarray:
        return (self.reasons >= min(OUTGROUPS)) & (self.reasons <= max(OUTGROUPS))

    def take(self, reads: np.ndarray) -> "Calls":
        return Calls(*(values[reads] for values in self))


def as_objects(values: Iterable[object]) -> np.ndarray:
    """Return an array with one of these in each place. NumPy would otherwise take tuples for rows."""
    return np.fromiter(values, object)


def no_clades(n_reads: int) -> np.ndarray:
    """Return an empty tuple for each read."""
    tuples = np.empty(n_reads, object)
    tuples.fill(())
    return tuples
