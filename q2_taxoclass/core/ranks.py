"""Working out the rank of every clade, and what kind of name it has. docs/references.md gives the rules in words.

The clades are numbered, and a lineage is a list of them from the top down.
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
ENDING = re.compile(rf"[A-Z][a-z]{{2,}}?(?:{'|'.join(f'({one})' for one in ENDINGS.values())})(?:_\d+)?")
# A depth has one rank throughout if so many of its real names show a rank, and so many of those agree.
MIN_SHOWN, MIN_AGREEING = 0.2, 0.8
MAX_FILLED = 2  # ranks in a row that a ragged lineage gets by counting alone. A longer run may fit by chance.

Lineage = Sequence[int]
Ranks = list[Rank]


def find_ranks(names: list[Name], parents: list[int], lineages: Sequence[Lineage], stated: Ranks | None) -> Ranks:
    """Return each clade's rank: the one stated for its depth, or its prefix's, or else what its lineages show."""
    ranks = [name.rank for name in names]
    if stated:
        for lineage in lineages:
            for clade, rank in zip(lineage, stated, strict=False):
                ranks[clade] = rank
    elif None in ranks:
        ranks = _from_shapes(names, lineages)
    checked = [rank or Rank.NONE for rank in ranks]
    above = [Rank.NONE] * (len(names) + 1)  # the lowest rank at or above each clade
    is_done = [False] * len(names)
    for lineage in lineages:
        for clade in lineage:
            if not is_done[clade]:
                is_done[clade], last = True, above[parents[clade]]
                if checked[clade] <= last:
                    # PR2 writes its supergroup as 'd:', below the kingdom.
                    is_supergroup = checked[clade] == Rank.DOMAIN and last == Rank.KINGDOM
                    checked[clade] = (
                        Rank.STRAIN if last >= Rank.SPECIES else Rank.SUPERGROUP if is_supergroup else Rank.NONE
                    )
                above[clade] = max(last, checked[clade])
    return checked


def _from_shapes(names: list[Name], lineages: Sequence[Lineage]) -> list[Rank | None]:
    """Within a domain, most files have one rank at each depth. A lineage that does not fit is read by itself."""
    shown = _shown_ranks(names, lineages)
    domains = defaultdict(list)
    for lineage in lineages:
        domains[lineage[0] if shown[lineage[0]] == Rank.DOMAIN else -1].append(lineage)
    votes: dict[int, Counter[Rank]] = defaultdict(Counter)
    for own in domains.values():
        columns, usual_depth = _columns(names, shown, own), Counter(map(len, own)).most_common(1)[0][0]
        for lineage in own:
            ranks = [shown[clade] for clade in lineage]
            if columns and _fits(ranks, columns, len(lineage) == usual_depth):
                ranks = [*columns[: len(lineage)], *[Rank.NONE] * (len(lineage) - len(columns))]
            else:
                ranks = _filled(ranks, is_regular=False)
            for clade, rank in zip(lineage, ranks, strict=True):
                votes[clade][rank] += 1
    ranks = [max(votes[clade].items(), key=lambda vote: vote[::-1])[0] for clade in range(len(names))]
    if Rank.KINGDOM not in ranks:  # DADA2 and phyloseq call the first of seven ranks the kingdom.
        ranks = [Rank.KINGDOM if rank == Rank.DOMAIN else rank for rank in ranks]
    return [rank if name.rank is None else name.rank for name, rank in zip(names, ranks, strict=True)]


def _shown_ranks(names: list[Name], lineages: Sequence[Lineage]) -> Ranks:
    """Return the rank that each clade shows by its prefix, its name, or the binomials within it."""
    shown = [name.rank or _rank_of_ending(name.bare) for name in names]
    for lineage in lineages:
        for depth, clade in enumerate(lineage):
            name, is_last = names[clade], depth == len(lineage) - 1
            if name.rank == Rank.SPECIES or (name.rank is None and name.is_organism):
                genus = next((one for one in lineage[:depth] if _is_genus_of(names[one], name)), None)
                # A group may be named like a species, and then a species follows it.
                if genus is None and any(
                    names[one].is_organism and (names[one].genus or names[one].is_placeholder)
                    for one in lineage[depth + 1 :]
                ):
                    continue
                if name.epithet and not name.genus and depth:
                    genus = lineage[depth - 1]
                    if shown[genus] not in (Rank.NONE, Rank.GENUS):  # as above Greengenes' family 'mitochondria'
                        continue
                if genus is not None and names[genus].rank is None and not shown[genus]:
                    shown[genus] = Rank.GENUS
                if genus is not None or is_last or name.epithet:
                    shown[clade] = Rank.SPECIES
                    break
    return shown


def _rank_of_ending(bare: str) -> Rank:
    if found := ENDING.fullmatch(bare):
        return list(ENDINGS)[(found.lastindex or 1) - 1]
    return TOP_NAMES.get(bare.partition("_")[0] if bare[-1:].isdigit() else bare, Rank.NONE)


def _is_genus_of(clade: Name, species: Name) -> bool:
    """SILVA's 'Escherichia-Shigella' is the genus of 'Escherichia coli', and GTDB's 'Blautia_A' of 'Blautia_A sp1'."""
    return (
        bool(species.genus)
        and species.genus in clade.bare
        and set(WORD.findall(species.genus)) <= set(WORD.findall(clade.bare))
    )


def _columns(names: list[Name], shown: Ranks, lineages: list[Lineage]) -> Ranks:
    """Return the rank of each depth, or nothing if the lineages are ragged."""
    columns, places = [], Counter[tuple[Rank, int]]()
    for depth in range(max(map(len, lineages))):
        clades = {lineage[depth] for lineage in lineages if len(lineage) > depth}
        counts = Counter(shown[clade] for clade in clades if shown[clade])
        places.update({(rank, depth): n for rank, n in counts.items()})
        rank, n = max(counts.items(), key=lambda count: count[::-1], default=(Rank.NONE, 0))
        n_real = sum(not names[clade].is_placeholder for clade in clades)
        columns.append(rank if n >= max(MIN_SHOWN * n_real, MIN_AGREEING * counts.total()) else Rank.NONE)
    for rank in Rank.FAMILY, Rank.SPECIES:  # These two are the most often recognised.
        sizes = {depth: n for (one, depth), n in places.items() if one == rank}
        if sizes and max(sizes.values()) < MIN_AGREEING * sum(sizes.values()):
            return []
        for depth in sizes:  # A few longer lineages must not claim the rank for their own depth.
            if columns[depth] == rank and sizes[depth] < max(sizes.values()):
                columns[depth] = Rank.NONE
    if Rank.SPECIES in columns:
        del columns[columns.index(Rank.SPECIES) + 1 :]
    return _filled(columns, is_regular=True)


def _fits(shown: Ranks, columns: Ranks, has_usual_depth: bool) -> bool:
    """A lineage of the usual depth may have a genus that ends like a family. Any other must agree throughout."""
    if Rank.SPECIES in shown and Rank.SPECIES in columns:
        return shown.index(Rank.SPECIES) == columns.index(Rank.SPECIES)
    return has_usual_depth or all(not own or own == rank for own, rank in zip(shown, columns, strict=False))


def _filled(shown: Ranks, is_regular: bool) -> Ranks:
    """Keep the ranks that are in order, and give the gaps between them the missing ranks where the numbers agree."""
    ranks, lowest = list(shown), len(Rank)
    for depth in reversed(range(len(ranks))):
        if ranks[depth] >= lowest:
            ranks[depth] = Rank.NONE
        lowest = ranks[depth] or lowest
    known = [depth for depth, rank in enumerate(ranks) if rank]
    for upper, lower in pairwise([-1, *known, len(ranks)] if known else []):
        high = max(ranks[upper], Rank.KINGDOM) if upper >= 0 else Rank.NONE
        # A species is known by its shape, so a last name that lacks it is at most a genus.
        low = ranks[lower] if lower < len(ranks) else Rank.SPECIES
        missing, n_names = [rank for rank in PRINCIPAL if high < rank < low], lower - upper - 1
        is_cut_short = is_regular and (upper < 0 or lower == len(ranks)) and 0 < n_names < len(missing)
        if is_cut_short or (n_names == len(missing) and (is_regular or n_names <= MAX_FILLED)):
            ranks[upper + 1 : lower] = missing[-n_names:] if upper < 0 else missing[:n_names]
    return ranks


def find_kinds(names: list[Name], ranks: Ranks, lineages: Sequence[Lineage]) -> list[Kind]:
    """Return the kind of each clade's name, given what the rest of the reference says of it."""
    kinds = [name.kind_at(rank) for name, rank in zip(names, ranks, strict=True)]
    species = [name for name, kind in zip(names, kinds, strict=True) if name.epithet and kind <= Kind.STRAIN]
    has_binomials = 2 * sum(bool(name.genus) for name in species) > len(species)
    prokaryotes = [
        lineage for lineage in lineages if not PROKARYOTES.isdisjoint(names[one].bare for one in lineage[:2])
    ]
    genera = {
        word
        for clade in {one for lineage in prokaryotes for one in lineage if ranks[one] == Rank.GENUS}
        for word in WORD.findall(names[clade].bare)
    }
    for clade, name in enumerate(names):
        if has_binomials and ranks[clade] == Rank.SPECIES and kinds[clade] == Kind.STRAIN and not name.genus:
            kinds[clade] = Kind.PLACEHOLDER  # a description, such as 'marine gamma proteobacterium'
    codes = [clade for clade, name in enumerate(names) if ranks[clade] == Rank.SPECIES and name.is_code]
    for clade in codes if len(codes) > len(species) else []:
        kinds[clade] = Kind.REAL
    # SILVA names an organelle or a contaminant after the plant or animal that was sequenced.
    for lineage in prokaryotes:
        name, above = names[last := lineage[-1]], lineage[:-1]
        if ranks[last] == Rank.SPECIES and kinds[last] <= Kind.STRAIN and name.genus.isalpha():
            is_foreign = (
                name.genus not in genera and name.bare.startswith(name.genus) and ranks[above[-1]] == Rank.GENUS
            )
            if is_foreign or (name.genus not in genera and any(names[one].bare.lower() in ORGANELLES for one in above)):
                kinds[last] = Kind.HOST
    return kinds
