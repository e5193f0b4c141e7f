"""Why a call stops where it does, and what the read may still be."""

from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Kind, Rank, parse_name
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.ranks import PRINCIPAL
from q2_taxoclass.core.taxonomy import Taxonomy

TIE, CHIMERA, FAR, UNNAMED = "tie", "chimera", "far from every reference", "no name in the reference"
OFF_CHECKLIST = "not on the checklist"
NEW = {int(rank): f"new {rank.name.lower()}" for rank in PRINCIPAL[2:]} | {Rank.KINGDOM: FAR, Rank.PHYLUM: FAR}
MAX_LISTED = 24  # candidates. The Bacillus cereus group has about twenty species.
SEPARATOR = " | "


class Stops(NamedTuple):
    """For each read"""

    reasons: np.ndarray  # blank for a call that is whole
    candidates: np.ndarray
    joined: np.ndarray  # the call with its tied candidates, or blank if they do not reach the confidence together
    joined_mass: np.ndarray


class Explainer:
    """The tables that explaining needs. Threads share one."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy, ranks, nodes = taxonomy, taxonomy.ranks, np.arange(len(taxonomy.lineages))
        is_named, has_children = taxonomy.kinds <= Kind.STRAIN, np.isin(nodes, taxonomy.parents)
        self.is_step = is_named & (np.isin(ranks, [Rank.NONE, *PRINCIPAL]) | ~has_children)
        species = taxonomy.ancestors(Rank.SPECIES)
        is_in_species = (species >= 0) & (ranks[species] == Rank.SPECIES)
        ends = np.where(is_in_species, species, nodes)
        self.ends = np.select([has_children & ~is_in_species, ~is_named[ends]], [-1, -2], ends).astype(np.int32)
        self.is_whole = self.ends >= 0
        # What is new below each node is told by the rank of its highest child that is a step.
        child_ranks = np.full(len(nodes), len(Rank))
        for depth in reversed(range(1, taxonomy.n_ranks)):
            children = nodes[taxonomy.depths == depth + 1]
            own = np.where(np.isin(ranks[children], [Rank.NONE, *PRINCIPAL]), ranks[children], child_ranks[children])
            np.minimum.at(child_ranks, taxonomy.lineages[children, depth - 1], own)
        words = np.array([NEW.get(rank, "new taxon") for rank in range(len(Rank) + 1)], object)
        new = np.where((taxonomy.depths == 1) & (child_ranks == Rank.NONE), FAR, words[child_ranks])
        self.reasons = np.append(new, np.array(["", TIE, UNNAMED], object))  # for each node, and then the others
        self.short_names, self.joined = lru_cache(1 << 16)(self._short_names), lru_cache(1 << 16)(self._joined)
        self._joined_nodes: dict[str, tuple[bytes, int]] = {}

    def by_rank(self, label: str) -> list[str]:
        """Like `Taxonomy.by_rank`, for the label of any call, even one that joins several."""
        if label not in self._joined_nodes:
            return self.taxonomy.by_rank(self.taxonomy.numbers.get(label, -1))
        nodes, call = self._joined_nodes[label]
        kept, lineages = self.taxonomy.by_rank(call), map(self.taxonomy.by_rank, np.frombuffer(nodes, np.int32))
        return (
            kept + [_joined_names(tuple(filter(None, names)) or ("",)) for names in zip_longest(*lineages)][len(kept) :]
        )

    def explain(self, posterior: Posterior, calls: np.ndarray, joining: float | None = None) -> Stops:
        """Explain each read's call. Ties are joined if `joining`, which is the confidence, is given."""
        from q2_taxoclass.pipeline.kernels.candidates import find_candidates

        taxonomy, n_reads = self.taxonomy, len(calls)
        open_calls = np.where((calls >= 0) & ~self.is_whole[calls], calls, -1).astype(np.int64)
        offsets, listed = np.zeros(2 * n_reads + 1, np.int64), np.empty(2 * len(posterior.nodes) + 1, np.int32)
        shares, tables = np.zeros((n_reads, 4)), (taxonomy.lineages, taxonomy.depths, self.is_step, self.ends)
        find_candidates(posterior[:3], open_calls, *tables, np.zeros(len(self.ends)), offsets, listed, shares)
        (n_steps, n_ends), (steps, ends, unnamed, whole) = np.diff(offsets).reshape(-1, 2).T, shares.T

        is_tie = (n_steps > 1) & (2 * steps >= whole) | (n_ends > 1) & (2 * ends >= whole)
        causes = [open_calls < 0, is_tie, 2 * unnamed >= whole - steps]
        reasons = self.reasons[np.select(causes, [-3, -2, -1], calls)]
        stops = Stops(reasons, np.full(n_reads, "", object), np.full(n_reads, "", object), np.zeros(n_reads))
        content, bounds = listed[: offsets[-1]].tobytes(), offsets * listed.itemsize

        def sets(reads: np.ndarray, sides: np.ndarray) -> list[bytes]:
            runs = 2 * reads + sides[reads]
            return [
                content[start:end] for start, end in zip(bounds[runs].tolist(), bounds[runs + 1].tolist(), strict=True)
            ]

        reads = np.flatnonzero(n_steps + n_ends)
        stops.candidates[reads] = list(map(self.short_names, sets(reads, (n_ends > 0) & (2 * ends >= steps))))
        if joining is not None:
            to_ends = (ends * (1 + ROUNDING) >= joining) & (n_ends > 1) & (n_ends <= MAX_LISTED)
            stops.joined_mass[:] = np.where(to_ends, ends, steps * ((n_steps > 1) & (n_steps <= MAX_LISTED)))
            reads = np.flatnonzero(is_tie & (stops.joined_mass * (1 + ROUNDING) >= joining))
            stops.joined[reads] = list(map(self.joined, sets(reads, to_ends), calls[reads].tolist()))
        return stops

    def _lineages(self, nodes: bytes) -> list[list[str]]:
        return [
            label.split(self.taxonomy.separator)
            for label in sorted(self.taxonomy.labels[np.frombuffer(nodes, np.int32)])
        ]

    def _short_names(self, nodes: bytes) -> str:
        names = sorted(map(short_name, self._lineages(nodes)))
        return SEPARATOR.join(
            names[:MAX_LISTED] + [f"and {len(names) - MAX_LISTED:,} more"] * (len(names) > MAX_LISTED)
        )

    def _joined(self, nodes: bytes, call: int) -> str:
        """Extend a call by the different names of some lineages at each rank: 's__Gadus macrocephalus/morhua'."""
        lineages, depth = self._lineages(nodes), self.taxonomy.depths[call]
        ranks = [*zip(*(names[depth:-1] for names in lineages), strict=False), tuple(names[-1] for names in lineages)]
        label = self.taxonomy.separator.join([self.taxonomy.labels[call], *map(_joined_names, ranks)])
        self._joined_nodes[label] = nodes, call
        return label


def short_name(names: list[str]) -> str:
    """Return the last name of a lineage without its prefix, and with its genus if it is only an epithet.

    >>> short_name(["g__Gadus", "s__morhua"]), short_name(["g__Gadus", "s__Gadus_morhua"]), short_name(["g__Gadus"])
    ('Gadus morhua', 'Gadus_morhua', 'Gadus')
    """
    name = parse_name(names[-1])
    return f"{parse_name(names[-2]).bare} {name.bare}" if name.epithet and not name.genus and names[1:] else name.bare


def _joined_names(texts: tuple[str, ...]) -> str:
    names = sorted(map(parse_name, set(texts)), key=lambda name: name.bare)
    if len(names) == 1:
        return texts[0]
    parts = [names[0].bare]
    for before, name in pairwise(names):
        parts.append(
            name.bare[name.bare.rindex(name.epithet) :] if name.epithet and name.genus == before.genus else name.bare
        )
    return names[0].prefix + "/".join(parts)
