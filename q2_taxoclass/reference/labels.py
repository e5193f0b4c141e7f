"""Repairs to a reference's labels, after which one organism has one label however the reference wrote it."""

from collections import defaultdict

import numpy as np

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy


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
    return with_renamed_nodes(taxonomy, renamed)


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


def with_renamed_nodes(taxonomy: Taxonomy, renamed: dict[int, str]) -> list[str]:
    """Return each taxon's label, in which its deepest renamed ancestor has its new label."""
    labels = list(taxonomy.taxa)
    lineages = taxonomy.lineages[: len(taxonomy)]
    for taxon, depth in np.argwhere(np.isin(lineages, list(renamed))):  # Deeper nodes come later, and so prevail.
        node = lineages[taxon, depth]
        labels[taxon] = renamed[node] + taxonomy.taxa[taxon].removeprefix(taxonomy.labels[node])
    return labels
