"""From the calls of a sample's templates and lone reads to its rows.

One organism can have several calls: its genes differ, and a read may cover too little of one. So a call that leaves
the name open joins a row that it could be, if the sample shows that row to be much the likeliest.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from q2_taxoclass.abundance.classifying import Call
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.taxonomy import Taxonomy

# The candidates that have no row yet count for this share of the open call's own reads. So a few reads of one species
# cannot claim a common sequence that it shares with others, while the rarer genes of a genome join its commonest.
UNSEEN_SHARE = 0.1


def settle_calls(
    sizes: Mapping[Call, int], of_templates: Set[Call], taxonomy: Taxonomy, confidence: float
) -> dict[Call, Call]:
    """Return the call whose row each call is counted in. `sizes` has the reads of each."""
    rows = _Rows(taxonomy)
    grouped = {member for call in of_templates if call.group for member in call.group.members}

    def candidates_of(call: Call) -> tuple[int, ...]:
        # By its errors, a lone read may resemble one member of a group whose template does not.
        if call.reason == Reason.NONE and call.clade in grouped and call not in of_templates:
            return (call.clade,)
        return call.candidates if _is_open(call, taxonomy) else ()

    def order(call: Call) -> tuple[object, ...]:
        """The calls that the reads alone make clear come first, and then the others from the largest down."""
        return bool(candidates_of(call)), -sizes[call], repr(call)

    settled = {}
    for call in sorted(sizes, key=order):
        possible = rows.possible_for(candidates_of(call))
        total = sum(rows.sizes[label] for label in possible) + UNSEEN_SHARE * sizes[call]
        likely = [label for label in possible if rows.sizes[label] >= confidence * total]
        # If the sample has a new species here, a read that may be one is not taken for its known relative.
        has_own_row = call.reason.is_new and rows.sizes[call.label] > 0
        settled[call] = rows.add(likely[0] if likely and not has_own_row else call.label, call, sizes[call])
    return settled


class _Rows:
    """A sample's rows so far, by their labels."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.calls: dict[str, Call] = {}  # the first of each, which names it
        self.sizes: Counter[str] = Counter()
        self._under: dict[int, set[str]] = defaultdict(set)  # for each clade, the rows that name something in it

    def add(self, label: str, call: Call, size: int) -> Call:
        """Count a call's reads in a row, and return the call that names the row."""
        if label not in self.calls:
            self.calls[label] = call
            for member in _members(call):
                for clade in self._lineage(member):
                    self._under[clade].add(label)
        self.sizes[label] += size
        return self.calls[label]

    def possible_for(self, candidates: tuple[int, ...]) -> list[str]:
        """Return the rows that have most of their members among these candidates, or that hold most of them."""
        wanted = set(candidates)
        possible = []
        for label in set().union(*(self._under[clade] for clade in candidates)):
            shared = [wanted.intersection(self._lineage(member)) for member in _members(self.calls[label])]
            n_members = sum(map(bool, shared))
            n_candidates = len(set().union(*shared))
            if 2 * n_members > len(shared) or 2 * n_candidates > len(wanted):
                possible.append(label)
        return possible

    def _lineage(self, clade: int) -> list[int]:
        return self.taxonomy.lineages[clade, : self.taxonomy.depths[clade]].tolist()


def _is_open(call: Call, taxonomy: Taxonomy) -> bool:
    """Tell whether the rest of the sample may decide among a call's candidates."""
    if call.reason.is_chosen:
        return True
    if not call.may_be_known:
        return False
    if call.is_long:
        return call.reason in (Reason.TIE, Reason.LOW_CONFIDENCE, Reason.NEW_SPECIES)
    lists_species = all(
        taxonomy.ranks[one] == Rank.SPECIES or not taxonomy.has_children[one] for one in call.candidates
    )
    return lists_species and call.reason in (Reason.TIE, Reason.LOW_CONFIDENCE)


def _members(call: Call) -> tuple[int, ...]:
    """Return the clades that a call's row names, if it names the organism and not only a clade above it."""
    if call.group:
        return call.group.members
    if call.reason == Reason.NONE or call.reason.is_chosen:
        return (call.clade,)
    return ()
