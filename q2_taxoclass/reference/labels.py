"""Repairs to a reference's labels, after which one organism has one label however the reference wrote it."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy

K = 8  # Sequences are compared by the share of the k-mers that they have in common.
MIN_SHARED = 0.5  # about 92% identity. A read is seldom equally near to two groups that are further apart.
N_TRIED, N_COMPARED = 4, 64  # sequences of the smaller group, and of each group that they are compared with
TIED = 0.05  # of the k-mers: one or two bases of a short amplicon
MAX_LINEAGES = 8  # of one genus name that are compared, the largest first


def species_labels(taxonomy: Taxonomy) -> list[str]:
    """Return each taxon's label with one name for all strains and spellings of a species, and without a host's."""
    names, labels, separator = taxonomy.names, taxonomy.labels, taxonomy.separator
    groups = defaultdict(list)
    for node in np.flatnonzero((taxonomy.ranks == Rank.SPECIES) & (taxonomy.kinds <= Kind.STRAIN)).tolist():
        parent = taxonomy.parents[node]
        genus = names[node].genus or (names[parent].bare if parent >= 0 else "")
        groups[parent, genus, names[node].epithet or names[node].bare].append(node)
    renamed = {
        node: labels[taxonomy.parents[node]]
        for node in np.flatnonzero(taxonomy.kinds == Kind.HOST).tolist()
        if taxonomy.parents[node] >= 0
    }
    for (parent, _, _), nodes in groups.items():
        if len(nodes) > 1 or taxonomy.kinds[nodes[0]] == Kind.STRAIN:
            chosen = names[min(nodes, key=lambda node: (taxonomy.kinds[node], -len(names[node].species), labels[node]))]
            label = (
                (labels[parent] + separator if parent >= 0 else "") + chosen.prefix + (chosen.species or chosen.bare)
            )
            renamed |= dict.fromkeys(nodes, label)
    return _moved(taxonomy, renamed)


def report_species(before: Taxonomy, labels: list[str]) -> list[str]:
    changed = [(old, new) for old, new in zip(before.taxa, labels, strict=True) if old != new]
    hosts = [old for old, new in changed if old.count(before.separator) > new.count(before.separator)]
    strains = [pair for pair in changed if pair[0].count(before.separator) == pair[1].count(before.separator)]
    sentences = []
    if strains:
        old, new = (label.rpartition(before.separator)[2] for label in strains[0])
        sentences.append(
            f"Counted {len(strains):,} names of strains, subspecies or other spellings with their species "
            f"(first: {old!r} as {new!r})."
        )
    if hosts:
        sentences.append(
            f"Left out {len(hosts):,} species names that are a host's, or of a genus that is in no lineage. Their "
            f"sequences are kept (first: {hosts[0]!r})."
        )
    return sentences


def joined_labels(taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray) -> tuple[list[str], list[str]]:
    """Return each taxon's label with one lineage for each genus, and a sentence if that changes any.

    Two genera of one name are joined if the smaller one's sequences are nearer to the other than to the relatives of
    either. Higher clades of one name above them are then joined too.
    """
    by_name = defaultdict(list)
    for node in np.flatnonzero((taxonomy.ranks == Rank.GENUS) & (taxonomy.kinds == Kind.REAL)).tolist():
        by_name[taxonomy.names[node].bare].append(node)
    repeated = [nodes for nodes in by_name.values() if len(nodes) > 1]
    if not repeated:
        return taxonomy.taxa, []
    clades, pairs = _Clades(taxonomy, sequences, taxa), list[tuple[int, int]]()
    for nodes in repeated:
        ordered, taken = sorted(nodes, key=lambda node: (-clades.sizes[node], taxonomy.labels[node])), set[int]()
        for larger, smaller in combinations(ordered[:MAX_LINEAGES], 2):
            if taken.isdisjoint([larger, smaller]) and clades.are_one(larger, smaller, nodes):
                pairs.append((larger, smaller))
                taken.add(smaller)
    if not pairs:
        return taxonomy.taxa, []
    joined = clades.directed(pairs)
    targets = clades.targets(joined)

    def final_label(node: int) -> str:
        if node in targets:
            return final_label(targets[node])
        own = taxonomy.labels[node].rpartition(taxonomy.separator)[2]
        return own if taxonomy.parents[node] < 0 else final_label(taxonomy.parents[node]) + taxonomy.separator + own

    moved, kept = taxonomy.labels[list(joined[0])]
    sentence = (
        f"Joined {len(joined):,} genera to another lineage of the same genus, because their sequences agree (first: "
        f"{moved!r} to {kept!r})."
    )
    return _moved(taxonomy, {node: final_label(node) for node in targets}), [sentence]


def _moved(taxonomy: Taxonomy, renamed: dict[int, str]) -> list[str]:
    """Return each taxon's label, in which its deepest renamed ancestor has its new label."""
    labels, lineages = list(taxonomy.taxa), taxonomy.lineages[: len(taxonomy)]
    for taxon, depth in zip(*np.nonzero(np.isin(lineages, list(renamed))), strict=True):
        node = lineages[taxon, depth]
        labels[taxon] = renamed[node] + taxonomy.taxa[taxon][len(taxonomy.labels[node]) :]
    return labels


class _Clades:
    """The sequences of a reference, in an order in which those of each clade are consecutive."""

    def __init__(self, taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray) -> None:
        self.taxonomy, self.sequences, self.taxa = taxonomy, sequences, taxa
        lineages, sizes = taxonomy.lineages[: len(taxonomy)], np.bincount(taxa, minlength=len(taxonomy))
        in_order = np.lexsort(lineages.T[::-1])
        self.digests = sequences.digests()[:, 0]
        self.order = np.lexsort([self.digests, np.argsort(in_order)[taxa]])
        self.sizes = np.bincount(lineages.ravel() + 1, sizes.repeat(taxonomy.n_ranks), len(taxonomy.lineages) + 1)[
            1:
        ].astype(int)
        self.starts = np.full(len(self.sizes) + 1, len(taxa))
        np.minimum.at(self.starts, lineages[in_order], (np.cumsum(sizes[in_order]) - sizes[in_order])[:, None])

    def lineage(self, node: int) -> list[int]:
        return self.taxonomy.lineages[node, : self.taxonomy.depths[node]].tolist()

    def directed(self, pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return each pair of genera as (moved, kept).

        All the pairs whose lineages part at the same two clades go the same way, as after a phylum was renamed: to the
        side on which those genera have more sequences.
        """
        forks, totals = [], Counter[tuple[int, int]]()
        for first, second in pairs:
            one, other = next(
                two for two in zip(self.lineage(first), self.lineage(second), strict=False) if two[0] != two[1]
            )
            forks.append((one, other))
            totals.update({(one, other): self.sizes[first], (other, one): self.sizes[second]})

        def merit(own: int, other: int) -> tuple[int, int, str]:
            return totals[own, other], self.sizes[own], self.taxonomy.labels[own]

        return [
            pair if merit(one, other) < merit(other, one) else pair[::-1]
            for pair, (one, other) in zip(pairs, forks, strict=True)
        ]

    def targets(self, joined: list[tuple[int, int]]) -> dict[int, int]:
        """Map each moved genus, and each of its ancestors, to its namesake in the lineage that is kept."""
        taxonomy, targets = self.taxonomy, dict[int, int]()
        for moved, kept in joined:
            namesakes = {(taxonomy.ranks[one], taxonomy.names[one].bare): one for one in self.lineage(kept)}
            for one in self.lineage(moved):
                other = above = namesakes.get((taxonomy.ranks[one], taxonomy.names[one].bare), one)
                while above not in (one, -1):  # No clade may end up within itself.
                    above = targets.get(above, taxonomy.parents[above])
                if above < 0 and taxonomy.kinds[one] == Kind.REAL:
                    targets.setdefault(one, other)
        return targets

    def members(self, node: int) -> np.ndarray:
        return self.order if node < 0 else self.order[self.starts[node] :][: self.sizes[node]]

    def relatives(self, genus: int, namesakes: list[int]) -> np.ndarray:
        """Return some sequences of the nearest clade above a genus that has other genera with real names."""
        depth = self.taxonomy.depths[genus]
        for node in [*self.lineage(genus)[-2::-1], -1]:
            members = _spread(self.members(node), 16 * N_COMPARED)
            taxa = self.taxa[members]
            is_other = ~np.isin(self.taxonomy.lineages[taxa], namesakes).any(axis=1)
            if len(others := members[is_other & (self.taxonomy.named_depths[taxa] >= depth)]):
                break
        return _spread(others, N_COMPARED)

    def are_one(self, first: int, second: int, namesakes: list[int]) -> bool:
        from q2_taxoclass.core.kernels.sequences import write_kmers

        few, many = sorted(map(self.members, (first, second)), key=len)
        tried = _spread(few, N_TRIED)
        copies = many[np.isin(self.digests[many], self.digests[tried])][:N_COMPARED]
        theirs = np.append(copies, _spread(many, N_COMPARED))
        compared = self.sequences.take(
            np.concatenate([tried, theirs, *(self.relatives(one, namesakes) for one in (first, second))])
        )
        kmers, shares = np.full(len(compared.bases), -1), []
        write_kmers(compared.bases, K, kmers)
        for start, end in zip(compared.offsets[: len(tried)], compared.offsets[1:], strict=False):
            has = np.zeros(4**K + 1, bool)
            has[kmers[start : end - K + 1]], has[-1] = True, False
            shares.append(
                np.add.reduceat(has[kmers], compared.offsets[:-1], dtype=int)
                / (compared.lengths.clip(max=end - start) - K + 1)
            )
        own, others = (
            part.max(axis=1, initial=0) for part in np.hsplit(np.array(shares)[:, len(tried) :], [len(theirs)])
        )
        return bool(np.mean((own >= MIN_SHARED) & (own >= others - TIED)) > 0.5)


def _spread(items: np.ndarray, most: int) -> np.ndarray:
    return items[:: -(-len(items) // most) or 1]
