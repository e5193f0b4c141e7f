"""Giving each species one name, however the reference wrote its strains, without merging what it keeps apart."""

import re
from collections import defaultdict
from functools import partial

import numpy as np

from q2_taxoclass.core.names import WORD, Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.reference.kinship import N_COMPARED, Kinship, evenly_spaced

# What follows a species' name and says outright that it is a part of that species: a rank below it, a culture
# collection, or an accession in brackets.
PART_OF_SPECIES = re.compile(
    r"(?:subsp|ssp|var|f|fo|forma|str|strain|isolate|serovar|serotype|biovar|bv|pv|cv)(?![A-Za-z])|f\.?sp"
    r"|(?:ATCC|CBS|CCUG|CGMCC|CIP|DSM|JCM|KCTC|LMG|NBRC|NCTC|NRRL)(?![A-Za-z])"
    r"|\([A-Z][A-Z_]*\d"
)
HOMONYM = re.compile(r"\(ex[ _]")  # NCBI tells apart two species of one name so: Deinococcus soli (ex Cha et al. 2016)
# Another species may be more similar to a strain by this share of the k-mers, which is about 2% of the bases.
SPECIES_MARGIN = 0.15


def species_labels(taxonomy: Taxonomy, kinship: Kinship | None = None) -> list[str]:
    """Return each taxon's label with one name for all strains and spellings of a species, and without a host's name.

    With `kinship`, a name that only looks like a strain's is counted with the species if its sequences agree.
    """
    renamed = {}
    for node in np.flatnonzero(taxonomy.kinds == Kind.HOST).tolist():
        parent = taxonomy.parents[node]
        if parent >= 0:
            renamed[node] = taxonomy.labels[parent]
    for namesakes in _nodes_by_species(taxonomy):
        if len(namesakes) == 1 and taxonomy.kinds[namesakes[0]] == Kind.REAL:
            continue
        if nodes := _of_one_species(namesakes, taxonomy, kinship):
            renamed |= dict.fromkeys(nodes, _label_of_species(nodes, taxonomy))
    return with_renamed_nodes(taxonomy, renamed)


def _nodes_by_species(taxonomy: Taxonomy) -> list[list[int]]:
    """Group the real names of species that have the same parent and start with the same genus and epithet."""
    groups = defaultdict(list)
    for node in np.flatnonzero((taxonomy.ranks == Rank.SPECIES) & (taxonomy.kinds <= Kind.STRAIN)).tolist():
        name = taxonomy.names[node]
        parent = taxonomy.parents[node]
        if not name.epithet:
            groups[parent, "", name.bare].append(node)
            continue
        genus = name.species.rpartition(name.epithet)[0]
        if not genus and parent >= 0:
            genus = taxonomy.names[parent].bare
        groups[parent, _plain_genus(genus), name.epithet].append(node)
    return list(groups.values())


def _plain_genus(text: str) -> str:
    """Drop brackets, quotes and 'Candidatus'. A suffix stays, since GTDB's Blautia_A is another genus than Blautia."""
    return " ".join(word for word in WORD.findall(text) if word not in ("Candidatus", "Ca"))


def _of_one_species(namesakes: list[int], taxonomy: Taxonomy, kinship: Kinship | None) -> list[int]:
    """Return those of the names that start alike which are surely of the species that they start with."""
    names = {node: taxonomy.names[node] for node in namesakes}
    if len(namesakes) > 1:
        names = {node: name for node, name in names.items() if not HOMONYM.match(name.strain)}
    if any(not name.strain for name in names.values()):
        return list(names)  # The reference has the species by itself, so the words after it are a strain's.

    stated = [node for node, name in names.items() if PART_OF_SPECIES.match(name.strain)]
    doubtful = [node for node, name in names.items() if not PART_OF_SPECIES.match(name.strain)]
    if not stated:  # Without a genus before it, the first word need not be an epithet, as in 'denovo B 12'.
        doubtful = [node for node in doubtful if names[node].genus]
    if kinship is None or not doubtful or len(stated + doubtful) == 1:
        return stated + doubtful
    agreeing = stated + _with_agreeing_sequences(doubtful, stated + doubtful, kinship)
    return agreeing if len(agreeing) > 1 else stated  # If only one is left, it has no better claim than the others.


def _with_agreeing_sequences(doubtful: list[int], group: list[int], kinship: Kinship) -> list[int]:
    """Return the doubtful names whose sequences belong with those of the group's other names."""
    samples = {node: evenly_spaced(kinship.records_of(node), N_COMPARED) for node in sorted(group)}
    records = np.concatenate(list(samples.values()))
    node_of_record = np.repeat(list(samples), [len(sample) for sample in samples.values()])
    find_rivals = partial(kinship.relatives, group[0], group)
    return [
        node
        for node in doubtful
        if kinship.belong_with(samples[node], records[node_of_record != node], find_rivals, SPECIES_MARGIN)
    ]


def _label_of_species(nodes: list[int], taxonomy: Taxonomy) -> str:
    """Return the label for these names of one species: a name without a strain, and of those the fullest spelling."""

    def preference(node: int) -> tuple[int, int, str]:
        return taxonomy.kinds[node], -len(taxonomy.names[node].species), taxonomy.labels[node]

    chosen = min(nodes, key=preference)
    name = taxonomy.names[chosen]
    parent = taxonomy.parents[chosen]
    above = taxonomy.labels[parent] + taxonomy.separator if parent >= 0 else ""
    return above + name.prefix + (name.species or name.bare)


def report_species(before: Taxonomy, labels: list[str]) -> list[str]:
    """Return a sentence on each kind of change that `species_labels` has made."""
    separator = before.separator
    strains = []
    hosts = []
    for old, new in zip(before.taxa, labels, strict=True):
        if new.count(separator) < old.count(separator):
            hosts.append(old)
        elif new != old:
            strains.append((old, new))
    sentences = []
    if strains:
        old, new = (label.rpartition(separator)[2] for label in strains[0])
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
