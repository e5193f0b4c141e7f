"""Which species a classifier can name, and with which others the rest tie.

Where a lineage ends above the species, its last clade counts as one. Thousands of species may share a sequence, so they
share one set of rivals too, and nothing here is made for each pair.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.call_text import MAX_LISTED, SEPARATOR, short_name
from q2_taxoclass.core.checklist import find_listed
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organisms import Way
from q2_taxoclass.core.taxonomy import Taxonomy, split_ranks
from q2_taxoclass.pipeline.scoring import Aligning

ABSENT = "absent"
LOST = "lost in cutting"
TIED = "tied"
PARTLY_TIED = "partly tied"
NAMED = "can be named"
STATES = ABSENT, LOST, TIED, PARTLY_TIED, NAMED
TIED_SHARE = "Sequences that tie"


class Tie(NamedTuple):
    """Some sequences of one species that do not get its name."""

    species: frozenset[int]  # those that they may be. None, if they stop for another reason than a tie of species.
    share: float  # of its sequences, or NaN if that is not known


class TiedCount(NamedTuple):
    """A genus is tied if one of its species ties with a species of another genus."""

    rank: Rank | None  # None for the last clades of a reference that has neither species nor genera
    n_tied: int
    n_named: int


class TieSummary(NamedTuple):
    """What the pages show of the ties."""

    table: pd.DataFrame  # a row for each species that ties, the best known first
    counts: list[TiedCount]
    is_complete: bool
    has_primers: bool


class ReferenceTies:
    """The ties that a classifier meets when it is given its own reference sequences as reads, without any prior.

    Attributes
    ----------
    species : the node of every named species
    ties : those of each species that has any
    is_complete : False for a classifier that does not keep its sequences. Only identical ones are then known to tie.
    """

    def __init__(self, classifier: Classifier, n_jobs: int | str | None = None) -> None:
        self._scoring = classifier.scoring()
        self.taxonomy = classifier.model.taxonomy
        self._has_primers = bool(classifier.model.settings.get("f_primer"))
        self._lost_taxa = classifier.model.summary.get("lost_taxa", [])
        self._species_of = self._scoring.stop_finder.end_of
        self.species: list[int] = np.unique(self._species_of[self._species_of >= 0]).tolist()
        self.is_complete = isinstance(classifier.scorer, Aligning)
        if self.is_complete:
            self._scoring.groups.all(n_jobs or classifier.n_jobs)
            self.ties = self._ties_met()
        else:
            self.ties = self._ties_of_copies(classifier.model.summary.get("shared", []))
        self._in_order = cache(self._sorted_by_precedence)
        self._clade_of_all = cache(lambda species: self._scoring.groups.gather(tuple(species)).clade)

    def _ties_met(self) -> dict[int, list[Tie]]:
        ties = {}
        for species in self.species:
            tried = self._scoring.groups.own_ties(species)
            n_copies = sum(n for _, n in tried)
            if own := [Tie(tied, n / n_copies) for tied, n in tried if tied != {species}]:
                ties[species] = own
        return ties

    def _ties_of_copies(self, shared: list[list[int]]) -> dict[int, list[Tie]]:
        ties = defaultdict(list)
        for _n_sequences, *taxa in shared:
            tied = frozenset(species for species in self._species_of[taxa].tolist() if species >= 0)
            for species in tied if len(tied) > 1 else ():
                ties[species].append(Tie(tied, np.nan))
        return dict(ties)

    def summary(self) -> TieSummary:
        counts = [count for rank in (Rank.SPECIES, Rank.GENUS) if (count := self._count(rank)).n_named]
        counts = counts or [TiedCount(None, len(self.ties), len(self.species))]
        return TieSummary(self._table(), counts, self.is_complete, self._has_primers)

    def _count(self, rank: Rank) -> TiedCount:
        named = set(np.flatnonzero((self.taxonomy.ranks == rank) & self.taxonomy.is_named).tolist())
        clade_of = [*self.taxonomy.ancestors(rank).tolist(), -1]  # The last is for a tie of two domains.
        tied = set(self.ties)
        if rank != Rank.SPECIES:
            tied = {clade_of[one] for one in tied if clade_of[self._common_ancestor(one)] != clade_of[one]}
        return TiedCount(rank, len(tied & named), len(named))

    def _table(self) -> pd.DataFrame:
        labels = self.taxonomy.labels
        tied = self._in_order(frozenset(self.ties))
        rows = []
        for species, group in zip(tied, self._scoring.groups.of(tied), strict=True):
            ties = self.ties[species]
            rivals = _union(ties)
            group_name = short_name(split_ranks(self._scoring.text.group_label(group))) if group else ""
            share = min(sum(tie.share for tie in ties), 1)
            others = self._names(rivals, {species})
            ancestor = labels[self._common_ancestor(species)] if others else ""
            rows.append((labels[species], group_name, share, others, ancestor))
        table = pd.DataFrame(rows, columns=["Taxon", "Group", TIED_SHARE, "Ties with", "Common ancestor"])
        return table if self.is_complete else table.drop(columns=["Group", TIED_SHARE])

    def listed(self, names: Any) -> pd.DataFrame:
        """Return a row for each name of a checklist, those that cannot be named first."""
        before_cutting = self.taxonomy
        if self._lost_taxa:
            before_cutting, _ = Taxonomy.from_labels([*self.taxonomy.taxa, *self._lost_taxa], self.taxonomy.stated)
        found = find_listed(names, before_cutting)
        members = self._species_by_clade()
        rows = []
        for name, match in found.matches.items():
            labels = before_cutting.labels[list(match.nodes)]
            clades = [self.taxonomy.numbers[label] for label in labels if label in self.taxonomy.numbers]
            if name in found.spellings:
                rows.append((name, ABSENT, f"Is it {found.spellings[name]}?"))
            elif match.way == Way.BROADER and clades:
                rows.append((name, ABSENT, f"The reference has only {self._names(frozenset(clades), set())}."))
            elif clades:
                rows.append((name, *self._state({species for clade in clades for species in members[clade]})))
            elif name not in found.headings:
                rows.append((name, LOST if match.nodes else ABSENT, ""))
        rows.sort(key=lambda row: STATES.index(row[1]))
        return pd.DataFrame(rows, columns=["Name", "State", "Tied with, or likely spelling"])

    def _species_by_clade(self) -> dict[int, list[int]]:
        members = defaultdict(list)
        for species in self.species:
            for clade in self.taxonomy.lineages[species, : self.taxonomy.depths[species]].tolist():
                members[clade].append(species)
        return members

    def _state(self, members: set[int]) -> tuple[str, str]:
        """Return how well the clade of these species can be named, and the species outside it that it ties with."""

        def is_hindrance(tie: Tie) -> bool:
            return len(members) == 1 or not tie.species <= members

        ties = [tie for species in members for tie in self.ties.get(species, []) if is_hindrance(tie)]
        if not ties:
            return NAMED, ""
        mostly_ties = 2 * sum(tie.share for tie in ties) >= len(members)
        return TIED if mostly_ties else PARTLY_TIED, self._names(_union(ties), members)

    def _common_ancestor(self, species: int) -> int:
        """Return the clade that holds a species and all that it ties with, or -1."""
        rivals = _union(self.ties[species])
        if not rivals:
            return species
        clade = self._clade_of_all(rivals)
        return self._scoring.groups.gather((species, clade)).clade if clade >= 0 else -1

    def _sorted_by_precedence(self, clades: frozenset[int]) -> list[int]:
        return sorted(clades, key=self._scoring.groups.precedence)

    def _names(self, clades: frozenset[int], left_out: set[int]) -> str:
        others = (clade for clade in self._in_order(clades) if clade not in left_out)
        names = [self._scoring.text.short_name(clade) for clade in islice(others, MAX_LISTED)]
        if n_more := len(clades) - len(clades & left_out) - len(names):
            names.append(f"and {n_more:,} more")
        return SEPARATOR.join(names)


def _union(ties: Iterable[Tie]) -> frozenset[int]:
    sets = frozenset(tie.species for tie in ties)
    return next(iter(sets)) if len(sets) == 1 else frozenset().union(*sets)
