"""How reads match a sample's templates. `matching` finds that out."""

from typing import NamedTuple

import numpy as np

N_NEAREST = 6  # templates that are kept for each read
LEAST_ERROR_RATE = 1e-4
MOST_ERROR_RATE = 0.25
# A chimera is less likely than a plain copy of its rarer parent: about one read in ten is one, its other parent is one
# of about ten, and the join is in one of about forty blocks. That is 1 in 4,000.
JOIN_NATS = 8.3
JOIN_EDITS = 1  # A join can also hide an edit, because a gap at the edge of a block may be counted on either side.


class Matches(NamedTuple):
    """Each array has a row for each read. All edits of one read are counted over the same bases."""

    templates: np.ndarray  # int32[n_reads, N_NEAREST]: the nearest first, and -1 where there are no more
    edits: np.ndarray  # to each of them, or infinity
    lengths: np.ndarray  # the bases that were compared
    gaps: np.ndarray
    # A mosaic takes each part of the read from another template. Only one that is worth its joins is given.
    mosaic_edits: np.ndarray  # or infinity
    n_joins: np.ndarray
    parents: np.ndarray  # int32[n_reads, 2]: the templates of its first and last parts
    reference_edits: np.ndarray  # to the nearest sequence of the reference, or to the nearest template if it is nearer

    @classmethod
    def none(cls, n_reads: int) -> "Matches":
        """Return the matches of reads that are like no template."""
        return cls(
            templates=np.full((n_reads, N_NEAREST), -1, np.int32),
            edits=np.full((n_reads, N_NEAREST), np.inf, np.float32),
            lengths=np.ones(n_reads, np.float32),
            gaps=np.zeros(n_reads, np.float32),
            mosaic_edits=np.full(n_reads, np.inf, np.float32),
            n_joins=np.zeros(n_reads, np.int32),
            parents=np.full((n_reads, 2), -1, np.int32),
            reference_edits=np.zeros(n_reads, np.float32),
        )

    @classmethod
    def join(cls, parts: list["Matches"]) -> "Matches":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def own_differences(self) -> np.ndarray:
        """How many differences each would have to justify as a template. Being a reference's sequence counts as one."""
        return np.minimum(self.edits[:, 0], self.reference_edits + 1)

    def take(self, reads: np.ndarray) -> "Matches":
        return Matches(*(values[reads] for values in self))

    def among(self, kept: np.ndarray, n_templates: int) -> "Matches":
        """Return the matches to some of the templates alone, which are numbered anew."""
        numbers = np.full(n_templates + 1, -1, np.int32)  # The last is for template -1.
        numbers[kept] = np.arange(len(kept))
        templates = numbers[self.templates]
        edits = np.where(templates >= 0, self.edits, np.inf)
        order = np.argsort(edits, axis=1, kind="stable")
        parents = numbers[self.parents]
        return self._replace(
            templates=np.take_along_axis(templates, order, axis=1),
            edits=np.take_along_axis(edits, order, axis=1),
            mosaic_edits=np.where((parents >= 0).all(axis=1), self.mosaic_edits, np.inf),
            parents=parents,
        )
