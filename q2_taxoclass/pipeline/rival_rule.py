"""Which clades count as the rivals of a call, and so as its candidates or the members of its tie."""

from typing import NamedTuple


class RivalRule(NamedTuple):
    """A model stores these numbers."""

    least_ratio: float = 0.1  # times the likeliest clade's probability. A less likely clade is no rival.
    least_total: float = 0.05  # If the rivals have less probability together, none is listed.
    # If less probability than this lies outside the call, no species outside it is a rival. In a tie of hundreds, each
    # has so little that an unrelated species would otherwise come near it.
    least_outside: float = 0.005
