"""Ranks, lineages and studies as the reports write them."""

import re
from collections.abc import Sequence

from q2_taxoclass.core.call_text import short_name
from q2_taxoclass.core.names import Rank, is_real_name, parse_name
from q2_taxoclass.core.taxonomy import UNASSIGNED, split_ranks

MAX_IN_TITLE = 3  # names of samples or candidates


def rank_name(title: str) -> str:
    """Return a rank's title as it is written in a sentence.

    >>> rank_name("Genus"), rank_name("Rank8")
    ('genus', 'rank 8')
    """
    return re.sub(r"(\d+)$", r" \1", title.lower())


def at_rank(title: str) -> str:
    """Return the words that say at which rank something holds.

    >>> at_rank("Genus"), at_rank("Rank8")
    ('at genus level', 'at rank 8')
    """
    if title[-1].isdigit():
        return f"at {rank_name(title)}"
    return f"at {rank_name(title)} level"


def in_words(items: Sequence[str]) -> str:
    """Join items as a sentence does.

    >>> in_words(["a"]), in_words(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def first_few(names: Sequence[object], plural: str) -> str:
    """Name a study in a page's title by its samples, or by whatever else it has.

    >>> first_few(["gut", "skin"], "samples"), first_few(list("abcde"), "samples")
    ('gut and skin', 'a, b and 3 other samples')
    """
    texts = [str(name) for name in names]
    if len(texts) > MAX_IN_TITLE:
        n_shown = MAX_IN_TITLE - 1
        texts[n_shown:] = [f"{len(texts) - n_shown:,} other {plural}"]
    return in_words(texts)


def named_depth(names: Sequence[str]) -> int:
    """Return the number of a lineage's ranks down to its last real name."""
    return max((depth for depth, name in enumerate(names, start=1) if is_real_name(name)), default=0)


def last_names(label: str) -> str:
    """Keep the ranks from the last two real names on, which is what tells lineages apart.

    >>> last_names("k__Bacteria;f__Lachnospiraceae;g__Blautia;s__")
    '… f__Lachnospiraceae; g__Blautia; s__'
    """
    names = split_ranks(label)
    last = named_depth(names)
    before_last = named_depth(names[: last - 1]) if last else 0
    if before_last <= 1:
        return "; ".join(names)
    return "… " + "; ".join(names[before_last - 1 :])


def taxon_name(label: str) -> str:
    """Return the name by which a legend calls a lineage.

    >>> taxon_name("g__Gadus; s__morhua"), taxon_name("f__Gadidae; g__uncultured")
    ('Gadus morhua', 'Gadidae (g__uncultured)')
    """
    names = split_ranks(label)
    depth = named_depth(names)
    if depth == 0:
        return "; ".join(names) or UNASSIGNED
    name = short_name(names[:depth])
    placeholders = "; ".join(filter(None, names[depth:]))
    return f"{name} ({placeholders})" if placeholders else name


def names_to_find(label: str) -> list[str]:
    """Return the names by which a search finds a lineage, besides the text of each of its ranks.

    >>> names_to_find("g__Gadus; s__morhua")
    ['Gadus', 'Gadus morhua']
    >>> names_to_find("s__Osmerus mordax dentex")
    ['Osmerus mordax dentex', 'Osmerus mordax']
    """
    texts = split_ranks(label)
    found = []
    for depth, text in enumerate(texts, start=1):
        name = parse_name(text)
        # A bare epithet may be spelled as some other clade is, so a species is found with its genus.
        if name.rank != Rank.SPECIES:
            found.append(name.bare)
        if name.rank in (Rank.SPECIES, None):
            found.append(short_name(texts[:depth]))
        if name.genus:
            found.append(name.species)
    return list(dict.fromkeys(filter(None, found)))
