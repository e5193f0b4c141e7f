"""Matching a list of the names that are expected at a site, as people type them, to a taxonomy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import NO_EPITHET, Kind, Rank, parse_name
from q2_taxoclass.core.taxonomy import Taxonomy

CHECKLIST_HELP = (
    "The names that are expected at your site, at any rank. They settle ties. A clear match to another taxon is still "
    "named, and marked in Reason."
)
MAX_NAMES = 1_000_000
MISSPELT = 0.88  # difflib's similarity, which one or two wrong letters keep and most other epithets do not reach
N_REPORTED = 10  # names in a message
# A subgenus or an author in brackets, a qualifier, and what follows the name after a comma
NO_PART = re.compile(r"\([^)]*\)|\b(?:candidatus|cf|aff)\b\.?|,.*|[\[\]'\"*]", re.IGNORECASE)


class Checklist(NamedTuple):
    """Each array has an entry for each node of the taxonomy."""

    is_listed: np.ndarray  # itself or by an ancestor
    is_foreign: np.ndarray  # whether it is not listed, and holds nothing that is
    lacking: np.ndarray  # for a species, the share of its genus's listed species that the reference lacks
    genera: np.ndarray  # the node above its species
    remarks: list[str]


class FoundNames(NamedTuple):
    nodes: dict[str, list[int]]  # of each name as it was typed; none if the reference lacks it
    spellings: dict[str, str]  # the likely spelling of each such name, or blank
    lacking: list[
        tuple[int, list[list[int]]]
    ]  # for some genera: the listed species without a node, and the others' nodes
    remarks: list[str]


def find_names(names: Iterable[object], taxonomy: Taxonomy) -> FoundNames:
    """Look each name up, and refuse a list that mostly matches nothing."""
    if isinstance(names, str):
        raise TypeError("checklist must be a list of names. Read a file with read_checklist().")
    typed = list(dict.fromkeys(text for name in names if (text := str(name).strip())))
    if not 0 < len(typed) <= MAX_NAMES:
        raise ValueError(f"The checklist has {len(typed):,} names. It needs from 1 to {MAX_NAMES:,}, one to a line.")
    nodes_of, epithets = _nodes_by_name(taxonomy)
    found, lacking, unmatched = {text: list[int]() for text in typed}, Counter[str](), dict[str, str]()
    for text in typed:
        words = _words(text.rstrip("; ").rpartition(";")[2])
        keys = [" ".join(words[:n]).lower() for n in (len(words), 2, 1)]
        # An author starts with a capital, unless the whole name is in capitals.
        is_species = (
            len(words) > 1
            and words[1].rstrip(".").lower() not in NO_EPITHET
            and (words[1].islower() or words[0][1:].isupper())
        )
        if key := next((key for key in keys[: 2 if is_species else 3] if key in nodes_of), ""):
            found[text] = nodes_of[key]
            continue
        close = get_close_matches(words[1].lower(), epithets.get(keys[2], []), 1, MISSPELT) if is_species else []
        unmatched[text] = f"{keys[2]} {close[0]}".capitalize() if close else ""
        lacking[keys[2]] += is_species and not close and keys[2] in epithets
    remarks = [_unmatched(unmatched, len(typed), nodes_of)] if unmatched else []
    if len(unmatched) - lacking.total() > len(typed) / 2 or not any(found.values()):
        raise ValueError(f"{remarks[0]} Give scientific names of this reference's organisms, one to a line.")
    by_genus = [(n, [nodes_of[f"{genus} {one}"] for one in epithets[genus]]) for genus, n in (+lacking).items()]
    return FoundNames(found, unmatched, by_genus, remarks)


def match_checklist(names: Iterable[object], taxonomy: Taxonomy) -> Checklist:
    found = find_names(names, taxonomy)
    listed = {node for nodes in found.nodes.values() for node in nodes}
    marks = np.isin(np.arange(len(taxonomy.lineages) + 1), list(listed))
    is_listed = marks[taxonomy.lineages].any(axis=1)
    is_foreign = ~is_listed & ~np.isin(np.arange(len(is_listed)), taxonomy.lineages[list(listed)])
    shares = np.zeros(len(is_listed))
    for n_lacking, species in found.lacking:
        shares[np.concatenate(species)] = n_lacking / (n_lacking + sum(is_listed[nodes].any() for nodes in species))
    shares = np.append(shares, 0)[taxonomy.lineages].max(axis=1)
    return Checklist(is_listed, is_foreign, shares, taxonomy.ancestors(Rank.SUBGENUS), found.remarks)


def _words(name: str) -> list[str]:
    return NO_PART.sub(" ", parse_name(name.strip()).bare).replace("_", " ").split() or [""]


def _nodes_by_name(taxonomy: Taxonomy) -> tuple[dict[str, list[int]], dict[str, list[str]]]:
    """Return the nodes of each real name in small letters, and the epithets of each genus."""
    nodes_of, epithets = defaultdict[str, list[int]](list), defaultdict[str, list[str]](list)
    for node in np.flatnonzero(taxonomy.kinds <= Kind.STRAIN).tolist():
        name = taxonomy.names[node]
        keys = {" ".join(_words(name.bare)).lower()}
        if taxonomy.ranks[node] == Rank.SPECIES and name.epithet:
            genus = _words(name.genus or taxonomy.names[taxonomy.parents[node]].bare)[0].lower()
            epithet = _words(name.epithet)[0]  # GTDB's 'Escherichia coli_D' is of 'Escherichia coli'.
            keys = {f"{genus} {epithet}"} | (keys if name.genus else set())
            epithets[genus] += [epithet] * (f"{genus} {epithet}" not in nodes_of)
        for key in keys:
            nodes_of[key].append(node)
    return dict(nodes_of), dict(epithets)


def _unmatched(unmatched: dict[str, str], n_names: int, known: Iterable[str]) -> str:
    shown = []
    for text in sorted(unmatched, key=lambda text: not unmatched[text])[:N_REPORTED]:
        key = " ".join(_words(text)[:2]).lower()
        near = (name for name in known if name[:1] == key[:1] and abs(len(name) - len(key)) < 3)
        likely = unmatched[text] or "".join(get_close_matches(key, near, 1, MISSPELT)).capitalize()
        shown.append(f"{text!r:.60}" + f" (is it {likely!r}?)" * bool(likely))
    more = f", and {len(unmatched) - len(shown):,} more" * (len(unmatched) > len(shown))
    return (
        f"{len(unmatched):,} of {n_names:,} names of the checklist are not in the reference: {', '.join(shown)}{more}."
    )
