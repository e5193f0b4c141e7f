"""Matching a list of the names that are expected at a site, as people type them, to a taxonomy."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organism_names import parse_organism
from q2_taxoclass.core.organisms import NO_MATCH, Match, Matcher, Way, describe_matches
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.runtime.wording import counted

CHECKLIST_HELP = (
    "The names that are expected at your site, at any rank. They settle ties. A clear match to another taxon is still "
    "named, and marked in Reason."
)
MAX_NAMES = 1_000_000
MIN_SPELLING_SIMILARITY = 0.88  # by difflib. One or two wrong letters keep it, and most other epithets do not reach it.
MAX_NAMES_IN_MESSAGE = 10
DOUBT = re.compile(r"\bcf\.? ")  # A species that may have been seen at the site is expected there.
SOME_SPECIES = re.compile(r"[ _]sp\.?$", re.IGNORECASE)
ALL_SPECIES = re.compile(r"[ _]spp\.?$", re.IGNORECASE)


class ListedNames(NamedTuple):
    """What a checklist says about a taxonomy.

    All that lies under the `nodes` of a match is listed. A match by Way.ABSENT is a listed organism that would be new
    in its `clades`. A heading and a probable misspelling match nothing.
    """

    matches: dict[str, Match]  # of each name as it was typed
    spellings: dict[str, str]  # the likely spelling of the names that seem misspelt
    headings: list[str]  # the higher names that hold other names of the list
    remarks: list[str]


def find_listed(names: Iterable[object], taxonomy: Taxonomy) -> ListedNames:
    """Look each name up, and refuse a list that mostly matches nothing."""
    matcher = Matcher(taxonomy)
    matches = {name: _match_listed(name, matcher) for name in _typed_names(names)}
    missing = [name for name, match in matches.items() if not match.nodes]
    spellings = _misspelt_epithets(missing, matcher)
    matches |= dict.fromkeys(spellings, NO_MATCH)

    remarks = []
    if missing:
        reported = sorted(missing, key=lambda name: name not in spellings)[:MAX_NAMES_IN_MESSAGE]
        unplaced = [name for name in reported if matches[name] == NO_MATCH and name not in spellings]
        spellings |= _misspelt_names(unplaced, matcher)
        remarks.append(_remark_on_missing(reported, spellings, len(missing), len(matches)))
    n_unplaced = sum(match == NO_MATCH for match in matches.values())
    if len(missing) == len(matches) or n_unplaced > len(matches) / 2:
        raise ValueError(f"{remarks[0]} Give scientific names of this reference's organisms, one to a line.")

    if headings := _headings(matches, taxonomy):
        matches |= dict.fromkeys(headings, NO_MATCH)
        remarks.append(
            f"Took {counted(len(headings), 'name')} of the checklist for the heading of other names on it, and not "
            f"for all that it holds: {_first_few(list(map(repr, headings)), len(headings))}. To list a whole clade, "
            f"write 'spp.' after its name."
        )
    respelt = {name: match for name, match in matches.items() if Way.NAME < match.way <= Way.BROADER}
    remarks += describe_matches(respelt, taxonomy, "the checklist")
    return ListedNames(matches, spellings, headings, remarks)


def _typed_names(names: Iterable[object]) -> list[str]:
    if isinstance(names, str):
        raise TypeError("checklist must be a list of names. Read a file with read_checklist().")
    typed = list(dict.fromkeys(text for name in names if (text := str(name).strip())))
    if not 0 < len(typed) <= MAX_NAMES:
        raise ValueError(f"The checklist has {len(typed):,} names. It needs from 1 to {MAX_NAMES:,}, one to a line.")
    return typed


def _match_listed(name: str, matcher: Matcher) -> Match:
    """'Gadus sp.' says no more of a site than 'Gadus' does. 'Gadus sp. A' and a hybrid are each one more organism."""
    match = matcher.match(DOUBT.sub("", name))
    if match.way != Way.UNNAMED:
        return match
    return Match(Way.NAME, match.clades) if SOME_SPECIES.search(name) else match._replace(way=Way.ABSENT)


def _headings(matches: dict[str, Match], taxonomy: Taxonomy) -> list[str]:
    """Return the names that hold other listed names.

    People write a family above its species, and GBIF has a row 'Chordata' for the records that were named no further.
    Neither says that every fish lives there.
    """
    holders = set()
    for match in matches.values():
        for node in match.nodes:
            holders.update(taxonomy.lineages[node, : taxonomy.depths[node] - 1].tolist())
        for clade in match.clades:
            holders.update(taxonomy.lineages[clade, : taxonomy.depths[clade]].tolist())
    higher_holders = {node for node in holders if taxonomy.ranks[node] < Rank.SPECIES}
    return [
        name
        for name, match in matches.items()
        if not higher_holders.isdisjoint(match.nodes) and not ALL_SPECIES.search(name)
    ]


def _misspelt_epithets(names: list[str], matcher: Matcher) -> dict[str, str]:
    """Return the likely spelling of each species whose genus has a species with nearly the same epithet."""
    if not names:
        return {}
    epithets_of = defaultdict(list)
    for spelling in matcher.index.all_spellings():
        if spelling.rank == Rank.SPECIES:
            genus, _, epithet = spelling.key.rpartition(" ")
            epithets_of[genus].append(epithet)
    spellings = {}
    for name in names:
        for species in parse_organism(name).species[:1]:
            genus, _, epithet = species.key.rpartition(" ")
            for close in get_close_matches(epithet, epithets_of.get(genus, []), 1, MIN_SPELLING_SIMILARITY):
                spellings[name] = f"{genus} {close}".capitalize()
    return spellings


def _misspelt_names(names: list[str], matcher: Matcher) -> dict[str, str]:
    """Look for the likely spelling among all the reference's names, which is too slow for more than a few."""
    known = {spelling.key for spelling in matcher.index.all_spellings()} if names else set()
    spellings = {}
    for name in names:
        organism = parse_organism(name)
        for typed in organism.species[:1] or organism.clades[-1:]:
            similar = (key for key in known if key[:1] == typed.key[:1] and abs(len(key) - len(typed.key)) < 3)
            for close in get_close_matches(typed.key, similar, 1, MIN_SPELLING_SIMILARITY):
                spellings[name] = close.capitalize()
    return spellings


def _remark_on_missing(reported: list[str], spellings: dict[str, str], n_missing: int, n_names: int) -> str:
    shown = []
    for name in reported:
        hint = f" (is it {spellings[name]!r}?)" if name in spellings else ""
        shown.append(f"{name!r:.60}{hint}")
    return (
        f"{n_missing:,} of {n_names:,} names of the checklist are not in the reference: {_first_few(shown, n_missing)}."
    )


def _first_few(texts: list[str], n_in_all: int) -> str:
    shown = texts[:MAX_NAMES_IN_MESSAGE]
    if n_in_all > len(shown):
        shown.append(f"and {n_in_all - len(shown):,} more")
    return ", ".join(shown)
