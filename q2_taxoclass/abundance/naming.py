"""From the calls of a sample's templates and lone reads to its rows.

One organism can have several calls: its genes differ, and a read may cover too little of one. So a call that leaves
the name open joins a row that it could be, if the sample shows that row to be much the likeliest.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from q2_taxoclass.abundance.classifying import Call
from q2_taxoclass.core.calls import Reason

# The candidates that have no row yet count for this share of the open call's own reads. So a few reads of one species
# cannot claim a common sequence that it shares with others, while the rarer genes of a genome join its commonest.
UNSEEN_SHARE = 0.1


def settle_calls(sizes: Mapping[Call, int], of_templates: Set[Call], confidence: float) -> dict[Call, Call]:
    """Return the call whose row each call is counted in. `sizes` has the reads of each."""
    rows = _Rows()
    grouped = {member for call in of_templates if call.group for member in call.group.members}

    def open_to(call: Call) -> tuple[int, ...]:
        # By its errors, a lone read may resemble one member of a group whose template does not.
        if call.reason == Reason.NONE and call.clade in grouped and call not in of_templates:
            return (call.clade,)
        return call.open_to

    def order(call: Call) -> tuple[object, ...]:
        """The calls that the reads alone make clear come first, and then the others from the largest down."""
        return bool(open_to(call)), -sizes[call], repr(call)

    labels = {}
    for call in sorted(sizes, key=order):
        possible = rows.possible_for(open_to(call), is_group=call.group is not None)
        total = sum(rows.sizes[label] for label in possible) + UNSEEN_SHARE * sizes[call]
        likely = [label for label in possible if rows.sizes[label] >= confidence * total]
        # If the sample has a new species here, a read that may be one is not taken for its known relative.
        has_own_row = call.reason.is_new and rows.sizes[call.label] > 0
        if likely and not has_own_row:
            labels[call] = likely[0]
        else:
            labels[call] = call.label
            rows.name(call)
        rows.sizes[labels[call]] += sizes[call]
    return {call: rows.calls[label] for call, label in labels.items()}


class _Rows:
    """A sample's rows so far, by their labels."""

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}  # that name them
        self.sizes: Counter[str] = Counter()
        self._naming: dict[int, set[str]] = defaultdict(set)  # for each species, the rows that name it

    def name(self, call: Call) -> None:
        """Let a call name the row with its label, if it is the first. A row always tells that a prior chose it."""
        first = self.calls.setdefault(call.label, call)
        if call.reason.is_chosen and not first.reason.is_chosen:
            self.calls[call.label] = call
        for member in _members(call):
            self._naming[member].add(call.label)

    def possible_for(self, species: tuple[int, ...], is_group: bool) -> list[str]:
        """Return the rows that name any of these species. A group must share most of its own, or most of the row's."""
        labels = set().union(*(self._naming[one] for one in species))
        if not is_group:
            return list(labels)
        possible = []
        for label in labels:
            members = _members(self.calls[label])
            if 2 * len(set(species).intersection(members)) > min(len(species), len(members)):
                possible.append(label)
        return possible


def _members(call: Call) -> tuple[int, ...]:
    """Return the clades that a call's row names, if it names the organism and not only a clade above it."""
    if call.group:
        return call.group.members
    if call.reason == Reason.NONE or call.reason.is_chosen:
        return (call.clade,)
    return ()
