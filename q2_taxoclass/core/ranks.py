"""Working out the rank of every node, and what kind of name it has. docs/references.md gives the rules in words.

The nodes are those of a `Taxonomy`. A lineage is a list of them from the top down, and a depth is a place in it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from q2_taxoclass.core.names import WORD, Kind, Name, Rank

PRINCIPAL = [Rank.KINGDOM, Rank.PHYLUM, Rank.CLASS, Rank.ORDER, Rank.FAMILY, Rank.GENUS, Rank.SPECIES]
PROKARYOTES = {"Bacteria", "Archaea"}
ORGANELLES = {"chloroplast", "mitochondria"}
TOP_NAMES = dict.fromkeys([*PROKARYOTES, "Eukaryota", "Eukarya"], Rank.DOMAIN)
TOP_NAMES |= dict.fromkeys(["Fungi", "Animalia", "Metazoa", "Plantae", "Viridiplantae"], Rank.KINGDOM)
# The endings that the codes of nomenclature fix. The '-ota' of bacterial phyla also ends classes and genera.
ENDINGS = {
    Rank.KINGDOM: "ati",
    Rank.PHYLUM: "mycota",
    Rank.CLASS: "mycetes|phyceae|opsida",
    Rank.ORDER: "ales|iformes",
    Rank.FAMILY: "aceae|(?<!mycet)(?<!phyc)idae",
}
ANY_ENDING = "|".join(f"(?P<{rank.name}>{endings})" for rank, endings in ENDINGS.items())
NAME_WITH_ENDING = re.compile(rf"[A-Z][a-z]{{2,}}?(?:{ANY_ENDING})(?:_\d+)?")

# A depth has one rank throughout if this share of its real names shows the rank,
MIN_SHARE_SHOWING = 0.2
# and if those are this share of its names that show any rank.
MIN_SHARE_AGREEING = 0.8
# A ragged lineage gets at most this many ranks in a row by counting alone. A longer run may fit by chance.
MAX_FILLED = 2

Lineage = Sequence[int]
Ranks = list[Rank]


def find_ranks(names: list[Name], parents: list[int], lineages: Sequence[Lineage], stated: Ranks | None) -> Ranks:
    """Return each node's rank: the one stated for its depth, or its prefix's, or else what its lineages show."""
    ranks = [name.rank for name in names]
    if stated:
        for lineage in lineages:
            for node, rank in zip(lineage, stated, strict=False):
                ranks[node] = rank
    elif None in ranks:
        inferred = _inferred_ranks(names, lineages)
        ranks = [inferred[node] if rank is None else rank for node, rank in enumerate(ranks)]
    return _in_order([rank or Rank.NONE for rank in ranks], parents, lineages)


def _in_order(ranks: Ranks, parents: list[int], lineages: Sequence[Lineage]) -> Ranks:
    """Return the ranks such that each is lower than those above it. Whatever is below a species is a strain."""
    ranks = list(ranks)
    lowest_so_far = {-1: Rank.NONE}  # the lowest rank at or above each node that is done
    for lineage in lineages:
        for node in lineage:
            if node in lowest_so_far:
                continue
            above = lowest_so_far[parents[node]]
            if ranks[node] <= above:
                ranks[node] = _rank_out_of_order(ranks[node], above)
            lowest_so_far[node] = max(above, ranks[node])
    return ranks


def _rank_out_of_order(rank: Rank, above: Rank) -> Rank:
    if above >= Rank.SPECIES:
        return Rank.STRAIN
    if rank == Rank.DOMAIN and above == Rank.KINGDOM:  # PR2 writes its supergroup as 'd:', below the kingdom.
        return Rank.SUPERGROUP
    return Rank.NONE


def _inferred_ranks(names: list[Name], lineages: Sequence[Lineage]) -> Ranks:
    """Read the ranks of each lineage, and give each node the rank that it has in most of its lineages.

    Within a domain, most files have one rank at each depth. A lineage that does not fit those is read by itself.
    """
    shown = _shown_ranks(names, lineages)
    lineages_by_domain = defaultdict(list)
    for lineage in lineages:
        top = lineage[0]
        lineages_by_domain[top if shown[top] == Rank.DOMAIN else -1].append(lineage)

    votes: dict[int, Counter[Rank]] = defaultdict(Counter)
    for of_domain in lineages_by_domain.values():
        columns = _ranks_of_depths(names, shown, of_domain)
        ((usual_length, _),) = Counter(map(len, of_domain)).most_common(1)
        for lineage in of_domain:
            own = [shown[node] for node in lineage]
            if columns and _fits(own, columns, has_usual_length=len(lineage) == usual_length):
                ranks = [*columns, *[Rank.NONE] * (len(lineage) - len(columns))]
            else:
                ranks = _filled(own, is_regular=False)
            for node, rank in zip(lineage, ranks, strict=False):
                votes[node][rank] += 1

    ranks = [_commonest(votes[node]) for node in range(len(names))]
    if Rank.KINGDOM not in ranks:  # DADA2 and phyloseq call the first of seven ranks the kingdom.
        ranks = [Rank.KINGDOM if rank == Rank.DOMAIN else rank for rank in ranks]
    return ranks


def _commonest(counts: Counter[Rank]) -> Rank:
    """Return the rank with the highest count, and of several such the lowest."""
    return max(counts, key=lambda rank: (counts[rank], rank), default=Rank.NONE)


def _shown_ranks(names: list[Name], lineages: Sequence[Lineage]) -> Ranks:
    """Return the rank that each node shows by its prefix, its name, or the binomials within it."""
    shown = [name.rank or _rank_of_name(name.bare) for name in names]
    for lineage in lineages:
        _mark_species_and_genus(names, lineage, shown)
    return shown


def _mark_species_and_genus(names: list[Name], lineage: Lineage, shown: Ranks) -> None:
    """Find the first name of a lineage that is a species, and write its rank and its genus's into `shown`."""
    for depth, node in enumerate(lineage):
        name = names[node]
        may_be_species = name.rank == Rank.SPECIES or (name.rank is None and name.is_organism)
        if not may_be_species:
            continue
        genus = next((above for above in lineage[:depth] if _is_genus_of(names[above], name)), None)
        if genus is None and any(_is_whole_organism_name(names[below]) for below in lineage[depth + 1 :]):
            continue  # It is a group that is named like a species.
        if name.epithet and not name.genus and depth > 0:  # An epithet alone follows its genus.
            genus = lineage[depth - 1]
            if shown[genus] not in (Rank.NONE, Rank.GENUS):
                continue  # It is a lower-case name of another rank, such as Greengenes' family 'mitochondria'.

        if genus is not None and names[genus].rank is None and shown[genus] == Rank.NONE:
            shown[genus] = Rank.GENUS
        if genus is not None or name.epithet or depth == len(lineage) - 1:
            shown[node] = Rank.SPECIES
            return


def _is_whole_organism_name(name: Name) -> bool:
    """Tell 'Blautia obeum' and 'uncultured bacterium' from a word in lower case, which may be anything."""
    return name.is_organism and bool(name.genus or name.is_placeholder)


def _rank_of_name(bare: str) -> Rank:
    found = NAME_WITH_ENDING.fullmatch(bare)
    if found and found.lastgroup:
        return Rank[found.lastgroup]
    if bare[-1:].isdigit():  # MIDORI adds the taxon's number, as in Eukaryota_2759.
        bare = bare.partition("_")[0]
    return TOP_NAMES.get(bare, Rank.NONE)


def _is_genus_of(above: Name, species: Name) -> bool:
    """SILVA's 'Escherichia-Shigella' is the genus of 'Escherichia coli', and GTDB's 'Blautia_A' of 'Blautia_A sp1'."""
    if not species.genus or species.genus not in above.bare:
        return False
    return set(WORD.findall(species.genus)) <= set(WORD.findall(above.bare))


def _ranks_of_depths(names: list[Name], shown: Ranks, lineages: list[Lineage]) -> Ranks:
    """Return the rank of each depth, or nothing if the lineages are ragged."""
    columns = []
    counts_by_depth = []
    for depth in range(max(map(len, lineages))):
        nodes = {lineage[depth] for lineage in lineages if len(lineage) > depth}
        counts = Counter(shown[node] for node in nodes if shown[node] != Rank.NONE)
        counts_by_depth.append(counts)
        n_real_names = sum(not names[node].is_placeholder for node in nodes)
        n_needed = max(MIN_SHARE_SHOWING * n_real_names, MIN_SHARE_AGREEING * counts.total())
        rank = _commonest(counts)
        columns.append(rank if counts[rank] >= n_needed else Rank.NONE)

    for rank in Rank.FAMILY, Rank.SPECIES:  # These two are the most often recognised.
        n_at_depth = [counts[rank] for counts in counts_by_depth]
        if max(n_at_depth) < MIN_SHARE_AGREEING * sum(n_at_depth):
            return []
        for depth, n_names in enumerate(n_at_depth):
            # A few longer lineages must not claim the rank for their own depth.
            if columns[depth] == rank and n_names < max(n_at_depth):
                columns[depth] = Rank.NONE
    if Rank.SPECIES in columns:
        columns = columns[: columns.index(Rank.SPECIES) + 1]
    return _filled(columns, is_regular=True)


def _fits(shown: Ranks, columns: Ranks, has_usual_length: bool) -> bool:
    """A lineage of the usual length may have a genus that ends like a family. Any other must agree throughout."""
    if Rank.SPECIES in shown and Rank.SPECIES in columns:
        return shown.index(Rank.SPECIES) == columns.index(Rank.SPECIES)
    return has_usual_length or all(own in (Rank.NONE, rank) for own, rank in zip(shown, columns, strict=False))


def _filled(shown: Ranks, is_regular: bool) -> Ranks:
    """Keep the ranks that are in order, and give the gaps between them the missing ranks where the numbers agree.

    `is_regular` says that these are the ranks of all the lineages, which may then start late or stop early.
    """
    ranks = _without_misplaced(shown)
    known_depths = [depth for depth, rank in enumerate(ranks) if rank != Rank.NONE]
    if not known_depths:
        return ranks
    for upper, lower in pairwise([-1, *known_depths, len(ranks)]):
        is_at_top = upper < 0
        is_at_bottom = lower == len(ranks)
        rank_above = Rank.NONE if is_at_top else max(ranks[upper], Rank.KINGDOM)
        # A species is known by its shape, so a last name that lacks it is at most a genus.
        rank_below = Rank.SPECIES if is_at_bottom else ranks[lower]
        missing = [rank for rank in PRINCIPAL if rank_above < rank < rank_below]
        n_names = lower - upper - 1

        fits_exactly = n_names == len(missing) and (is_regular or n_names <= MAX_FILLED)
        is_cut_short = is_regular and (is_at_top or is_at_bottom) and 0 < n_names < len(missing)
        if fits_exactly or is_cut_short:
            ranks[upper + 1 : lower] = missing[-n_names:] if is_at_top else missing[:n_names]
    return ranks


def _without_misplaced(shown: Ranks) -> Ranks:
    """Drop each rank that is not higher than all those below it."""
    ranks = list(shown)
    highest_below = len(Rank)
    for depth in reversed(range(len(ranks))):
        if ranks[depth] >= highest_below:
            ranks[depth] = Rank.NONE
        elif ranks[depth] != Rank.NONE:
            highest_below = ranks[depth]
    return ranks


def find_kinds(names: list[Name], ranks: Ranks, lineages: Sequence[Lineage]) -> list[Kind]:
    """Return the kind of each node's name, given what the rest of the reference says of it."""
    kinds = [name.kind_at(rank) for name, rank in zip(names, ranks, strict=True)]
    species = [node for node, rank in enumerate(ranks) if rank == Rank.SPECIES]
    with_epithet = [name for name, kind in zip(names, kinds, strict=True) if name.epithet and kind <= Kind.STRAIN]

    # Among binomials, several words without a genus are a description, such as 'marine gamma proteobacterium'.
    n_binomials = sum(bool(name.genus) for name in with_epithet)
    if 2 * n_binomials > len(with_epithet):
        for node in species:
            if kinds[node] == Kind.STRAIN and not names[node].genus:
                kinds[node] = Kind.PLACEHOLDER

    # Where most species are codes, such as BOLD:AAA1234, the codes are the reference's names.
    codes = [node for node in species if names[node].is_code]
    if len(codes) > len(with_epithet):
        for node in codes:
            kinds[node] = Kind.REAL

    for node in _named_after_hosts(names, ranks, lineages):
        if kinds[node] <= Kind.STRAIN:
            kinds[node] = Kind.HOST
    return kinds


def _named_after_hosts(names: list[Name], ranks: Ranks, lineages: Sequence[Lineage]) -> list[int]:
    """Return the species of prokaryotes that are named as a virus, or whose genus is none of the reference's.

    SILVA names an organelle or a contaminant after the plant or animal that was sequenced.
    """
    prokaryotes = [lineage for lineage in lineages if any(names[node].bare in PROKARYOTES for node in lineage[:2])]
    genus_nodes = {node for lineage in prokaryotes for node in lineage if ranks[node] == Rank.GENUS}
    genera = {word for node in genus_nodes for word in WORD.findall(names[node].bare)}
    hosts = []
    for *ancestors, last in prokaryotes:
        name = names[last]
        if ranks[last] != Rank.SPECIES:
            continue
        if name.is_virus:
            hosts.append(last)
        if not name.genus.isalpha() or name.genus in genera:
            continue
        # A genus in brackets, or after 'Candidatus', is a prokaryote's even if no lineage has it.
        is_in_another_genus = name.bare.startswith(name.genus) and ranks[ancestors[-1]] == Rank.GENUS
        if is_in_another_genus or any(names[node].bare.lower() in ORGANELLES for node in ancestors):
            hosts.append(last)
    return hosts
