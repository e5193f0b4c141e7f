"""What a reference's amplicon cannot do: the taxa that were lost in cutting it, and those that share a sequence."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy, label_key, split_ranks

MIN_KEPT = 0.25  # of a domain. Greengenes keeps over half even for primers at the very ends of the gene.


def report_cut(ids: list[Hashable], labels: list[Any], kept: np.ndarray, n_aligned: int) -> tuple[list[str], list[str]]:
    """Return sentences on a cut that kept these sequences, and the taxa that it lost. Refuse one that lost most."""
    kept = np.unique(kept)
    n_before = Counter(labels)
    n_after = Counter(labels[i] for i in kept)
    _check_enough_kept(n_before, n_after)
    lost_taxa = sorted(set(map(label_key, n_before)) - set(map(label_key, n_after)))
    sentences = []
    if n_aligned:
        sentences.append(
            f"Kept {n_aligned:,} of {len(ids):,} reference sequences that lack a primer site, by their alignment to "
            "the other amplicons."
        )
    if len(kept) < len(ids):
        first = ids[np.setdiff1d(np.arange(len(ids)), kept)[0]]
        taxa = f"That loses {len(lost_taxa):,} taxa (first: {lost_taxa[0]!r})." if lost_taxa else "No taxon is lost."
        sentences.append(
            f"Left out {len(ids) - len(kept):,} of {len(ids):,} reference sequences that do not hold the amplicon "
            f"(first: {first!r}). {taxa}"
        )
    return sentences, lost_taxa


def _check_enough_kept(n_before: Counter[Any], n_after: Counter[Any]) -> None:
    """Primers may be meant for one domain alone, so only the domain with most amplicons is judged."""
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for label, n in n_before.items():
        domain = split_ranks(label)[0]
        before[domain] += n
        after[domain] += n_after[label]
    domain, n_kept = after.most_common(1)[0]
    if n_kept < MIN_KEPT * before[domain]:
        raise ValueError(
            f"Only {n_kept:,} of the {before[domain]:,} reference sequences of {domain} hold the amplicon. If the "
            "reference is trimmed of the primer sites, as UNITE is, fit without primers. If the primers are meant for "
            "a small group, cut the reference with extract-reads first."
        )


def taxa_sharing_sequences(sequences: Sequences, taxa: np.ndarray, taxonomy: Taxonomy) -> list[list[int]]:
    """Return each set of taxa that have a sequence in common and different real names, as [n sequences, *taxa]."""
    hashes = sequences.digests()[:, 0]
    order = np.lexsort((taxa, hashes))
    hashes = hashes[order]
    taxa = taxa[order]
    # The copies of one sequence now follow each other, in the order of their taxa.
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    ends = np.append(starts[1:], len(taxa))
    is_shared = taxa[starts] != taxa[ends - 1]
    n_sequences: Counter[tuple[int, ...]] = Counter()
    for start, end in zip(starts[is_shared].tolist(), ends[is_shared].tolist(), strict=True):
        sharing = tuple(dict.fromkeys(taxa[start:end].tolist()))
        n_sequences[sharing] += end - start
    rows = ([n, *sharing] for sharing, n in n_sequences.items() if len(named_apart(sharing, taxonomy)) > 1)
    return sorted(rows, reverse=True)


def named_apart(taxa: tuple[int, ...] | list[int], taxonomy: Taxonomy) -> list[str]:
    """Return the taxa's labels down to their last real names, without those that are ancestors of another."""
    lineages = {tuple(taxonomy.lineages[taxon, : taxonomy.named_depths[taxon]].tolist()) for taxon in taxa}
    ancestors = {node for lineage in lineages for node in lineage[:-1]}
    return sorted(taxonomy.labels[lineage[-1]] for lineage in lineages if lineage and lineage[-1] not in ancestors)


def common_ancestor(lineages: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the ranks that all these lineages share."""
    shared = []
    for names in zip(*lineages, strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return tuple(shared)
