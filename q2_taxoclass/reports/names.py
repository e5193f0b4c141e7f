"""Ranks and lineages as the reports write them."""

import re

from q2_taxoclass.core.names import is_real_name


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
    return f"at {rank_name(title)}{'' if title[-1].isdigit() else ' level'}"


def last_names(label: str) -> str:
    """Keep the ranks from the last two real names on, which is what tells lineages apart."""
    names = [name.strip() for name in label.split(";")]
    named = [i for i, name in enumerate(names) if is_real_name(name)]
    start = named[-2] if len(named) > 1 else 0
    return ("… " if start else "") + "; ".join(names[start:])
