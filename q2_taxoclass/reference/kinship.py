"""Asking a reference's sequences whether two of its names stand for one organism, before a repair merges them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.reference.clades import sum_over_lineages

# The similarity of two sequences is the share of their k-mers of this size that they have in common.
KMER_SIZE = 8
MIN_SIMILARITY = 0.5  # about 92% identity. A read is seldom equally near to two groups that are further apart.
N_TRIED = 4  # sequences of the name in question
N_COMPARED = 64  # sequences of each group that they are compared with
N_SEARCHED = 1024  # sequences of a clade, among which relatives are looked for


class Kinship:
    """The records of a reference by the nodes of its taxonomy. Nothing depends on the order of the records."""

    def __init__(self, taxonomy: Taxonomy, sequences: Sequences, taxa: np.ndarray) -> None:
        self.taxonomy = taxonomy
        self.sequences = sequences
        self.taxa = taxa

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of records of each node."""
        lineages = self.taxonomy.lineages
        return sum_over_lineages(lineages[: len(self.taxonomy)], self._taxon_sizes, len(lineages)).astype(int)

    @cached_property
    def _taxon_sizes(self) -> np.ndarray:
        return np.bincount(self.taxa, minlength=len(self.taxonomy))

    @cached_property
    def _digests(self) -> np.ndarray:
        return self.sequences.digests()[:, 0]

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The records in an order in which those of each node are consecutive, and where each node's start."""
        lineages = self.taxonomy.lineages[: len(self.taxonomy)]
        sorted_taxa = np.lexsort(lineages.T[::-1])
        place_of_taxon = np.argsort(sorted_taxa)
        records = np.lexsort([self._digests, place_of_taxon[self.taxa]])
        starts = np.full(len(self.sizes) + 1, len(records))  # The last item takes the lineages' padding.
        np.minimum.at(starts, lineages[sorted_taxa], offsets_of(self._taxon_sizes[sorted_taxa])[:-1, None])
        return records, starts

    def lineage(self, node: int) -> list[int]:
        return self.taxonomy.lineages[node, : self.taxonomy.depths[node]].tolist()

    def records_of(self, node: int) -> np.ndarray:
        """Return the records of a node, or all for -1."""
        records, starts = self._order
        return records if node < 0 else records[starts[node] : starts[node] + self.sizes[node]]

    def relatives(self, node: int, namesakes: list[int]) -> np.ndarray:
        """Return some records of the nearest clade above a node that has other real names at the node's depth."""
        depth = self.taxonomy.depths[node]
        ancestors = self.lineage(node)[:-1]
        for ancestor in [*reversed(ancestors), -1]:
            records = evenly_spaced(self.records_of(ancestor), N_SEARCHED)
            taxa = self.taxa[records]
            is_namesake = np.isin(self.taxonomy.lineages[taxa], namesakes).any(axis=1)
            others = records[~is_namesake & (self.taxonomy.named_depths[taxa] >= depth)]
            if len(others) > 0:
                break
        return evenly_spaced(others, N_COMPARED)

    def belong_with(
        self, records: np.ndarray, group: np.ndarray, find_rivals: Callable[[], np.ndarray], margin: float
    ) -> bool:
        """Tell whether most of these records are similar to the group, and no rival is more so by over `margin`."""
        tried = evenly_spaced(records, N_TRIED)
        copies = group[np.isin(self._digests[group], self._digests[tried])][:N_COMPARED]
        to_group = self._best_similarities(tried, np.append(copies, evenly_spaced(group, N_COMPARED)))
        belongs = to_group >= MIN_SIMILARITY
        if to_group.min() < 1 - margin:  # Otherwise no rival can be so much more similar.
            belongs &= to_group >= self._best_similarities(tried, find_rivals()) - margin
        return bool(belongs.mean() > 0.5)

    def _best_similarities(self, records: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the similarity of each record to the most similar of the others, or 0 if there are none."""
        from q2_taxoclass.core.kernels.sequences import write_kmers

        compared = self.sequences.take(np.concatenate([records, others]))
        kmers = np.full(len(compared.bases), -1)  # It stays -1 where a k-mer has an ambiguous base.
        write_kmers(compared.bases, KMER_SIZE, kmers)
        best = np.zeros(len(records))
        for number in range(len(records)):
            start, end = compared.offsets[number : number + 2]
            is_in_record = np.zeros(4**KMER_SIZE + 1, bool)
            is_in_record[kmers[start : end - KMER_SIZE + 1]] = True
            is_in_record[-1] = False
            n_shared = np.add.reduceat(is_in_record[kmers], compared.offsets[:-1], dtype=int)
            n_in_shorter = compared.lengths.clip(max=end - start) - KMER_SIZE + 1
            best[number] = (n_shared / n_in_shorter)[len(records) :].max(initial=0)
        return best


def evenly_spaced(items: np.ndarray, most: int) -> np.ndarray:
    step = max(-(-len(items) // most), 1)  # rounded up
    return items[::step]
