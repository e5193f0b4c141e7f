"""Counts in the sentences that users read."""


def counted(n: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, in the singular or the plural.

    >>> counted(1, "sample"), counted(2400, "read"), counted(2, "taxon", "taxa")
    ('1 sample', '2,400 reads', '2 taxa')
    """
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
