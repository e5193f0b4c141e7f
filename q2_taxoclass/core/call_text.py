"""How a call is written in the cells Taxon, Reason and Candidates, and how a reader of a table gets it back."""

from collections.abc import Container, Sequence
from functools import cache, lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.calls import Calls, Group, Reason
from q2_taxoclass.core.names import Name, Rank, parse_name
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, split_ranks

SEPARATOR = " | "  # between the items of a list in one cell
MAX_LISTED = 24  # candidates. The Bacillus cereus group has about twenty species.
OFF_CHECKLIST = "not on the checklist"  # It may follow a reason.
MAX_JOINED = 3  # names are written as 'a/b/c'. More are written as the leader's name and this ending:
GROUP_ENDING = " group"
MAX_REMEMBERED = 1 << 16  # lists of candidates and groups whose text is kept
# A read of a kind that the reference lacks gets one of these as its whole lineage. QIIME 2's usual filter for
# 'mitochondria,chloroplast' finds them.
OUTGROUP_NAMES = {
    Reason.ARCHAEON: "Archaea",
    Reason.BACTERIUM: "Bacteria",
    Reason.CHLOROPLAST: "Chloroplast",
    Reason.MITOCHONDRION: "Mitochondria",
}

REASON_TEXTS = np.array([reason.text for reason in Reason], object)
_OFF_CHECKLIST_TEXTS = np.array(
    [f"{text}; {OFF_CHECKLIST}" if text else OFF_CHECKLIST for text in REASON_TEXTS], object
)


class CallText:
    """Writes the calls of one taxonomy. Threads may share it."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.short_name = cache(self._short_name)
        self.candidate_cell = lru_cache(MAX_REMEMBERED)(self._candidate_cell)
        self.group_label = lru_cache(MAX_REMEMBERED)(self._group_label)

    def labels(self, calls: Calls) -> np.ndarray:
        """Return the column Taxon."""
        labels = self.taxonomy.labels[calls.clades]
        is_joined = calls.is_joined
        labels[is_joined] = [self.group_label(group) for group in calls.groups[is_joined]]
        for read in np.flatnonzero(calls.is_outgroup):
            labels[read] = self.outgroup_label(calls.reasons[read])
        return labels

    def outgroup_label(self, reason: int) -> str:
        """Return the label for a read of an outgroup, with the prefix of the reference's domains if they have one."""
        top = self.taxonomy.lineages[0, 0]
        prefix = self.taxonomy.name_of(top).prefix if self.taxonomy.ranks[top] <= Rank.KINGDOM else ""
        return prefix + OUTGROUP_NAMES[Reason(reason)]

    def reasons(self, calls: Calls) -> np.ndarray:
        """Return the column Reason."""
        cells = REASON_TEXTS[calls.reasons]
        cells[calls.is_off_checklist] = _OFF_CHECKLIST_TEXTS[calls.reasons[calls.is_off_checklist]]
        return cells

    def candidates(self, calls: Calls) -> np.ndarray:
        """Return the column Candidates."""
        cells = np.full(len(calls.clades), "", object)
        has_any = calls.candidates.astype(bool) | calls.is_joined
        cells[has_any] = list(map(self.candidate_cell, calls.candidates[has_any], calls.groups[has_any]))
        return cells

    def by_rank(self, clade: int, group: Group | None = None, reason: int = Reason.NONE) -> list[str]:
        """Return a call's names in the order of `Taxonomy.columns`, down to its last. A skipped rank is blank."""
        if reason in OUTGROUP_NAMES:
            return [self.outgroup_label(reason)]
        if group is None:
            return self.taxonomy.by_rank(clade)
        names = self.taxonomy.by_rank(group.clade)
        columns = list(zip_longest(*map(self.taxonomy.by_rank, group.members)))
        for column in columns[len(names) :]:
            present = [name for name in column if name]
            names.append(_join_names(present) if present else "")
        return names

    def _short_name(self, clade: int) -> str:
        return short_name(self._names(clade))

    def _names(self, clade: int) -> list[str]:
        return self.taxonomy.labels[clade].split(self.taxonomy.separator)

    def _candidate_cell(self, clades: tuple[int, ...], group: Group | None = None) -> str:
        """List the group's leader, its other members, and then the other clades."""
        parts = [group.members[:1], group.members[1:], set(clades).difference(group.members)] if group else [clades]
        names = []
        for part in parts:
            names += sorted(map(self.short_name, part))
        return list_cell(names, MAX_LISTED)

    def _group_label(self, group: Group) -> str:
        """Extend the group's clade by its members' names at each rank below it: 's__Gadus morhua/macrocephalus'."""
        shared = self._names(group.clade) if group.clade >= 0 else []
        lineages = [self._names(member) for member in group.members]
        upper_ranks = zip(*(names[len(shared) : -1] for names in lineages), strict=False)
        last_rank = [names[-1] for names in lineages]
        joined = [_join_names(names) for names in [*upper_ranks, last_rank]]
        return self.taxonomy.separator.join(shared + joined)


def list_cell(items: Sequence[str] | np.ndarray, limit: int) -> str:
    """
    >>> list_cell(["a", "b", "c", "d"], 2)
    'a | b | and 2 more'
    """
    shown = list(items[:limit])
    if len(items) > limit:
        shown.append(f"and {len(items) - limit:,} more")
    return SEPARATOR.join(shown)


def short_name(names: Sequence[str]) -> str:
    """Return the last name of a lineage without its prefix, and with its genus if it is only an epithet.

    >>> short_name(["g__Gadus", "s__morhua"]), short_name(["g__Gadus", "s__Gadus_morhua"]), short_name(["g__Gadus"])
    ('Gadus morhua', 'Gadus_morhua', 'Gadus')
    """
    name = parse_name(names[-1])
    if name.epithet and not name.genus and len(names) > 1:
        return f"{parse_name(names[-2]).bare} {name.bare}"
    return name.bare


def _join_names(texts: Sequence[str]) -> str:
    """Write the members' names at one rank as one name, which the first leads. A placeholder is passed over.

    >>> _join_names(["s__Escherichia coli", "s__Shigella sonnei", "s__Escherichia albertii"])
    's__Escherichia coli/albertii/Shigella sonnei'
    >>> _join_names(["g__Bacillus", "g__Aeribacillus", "g__Niallia", "g__Priestia"])
    'g__Bacillus group'
    """
    distinct = [text for text in dict.fromkeys(texts) if not parse_name(text).is_placeholder] or [texts[0]]
    if len(distinct) == 1:
        return distinct[0]
    if len(distinct) > MAX_JOINED:
        return distinct[0] + GROUP_ENDING
    leader, *others = map(parse_name, distinct)
    others.sort(key=lambda name: (_written_genus(name) != _written_genus(leader), name.bare))
    parts = [distinct[0]]
    for before, name in pairwise([leader, *others]):
        is_same_genus = _written_genus(name) == _written_genus(before)
        parts.append(name.bare.removeprefix(_written_genus(name)) if is_same_genus else name.bare)
    return "/".join(parts)


def _written_genus(name: Name) -> str:
    """Return what stands before the epithet of a species, such as 'Blautia_A ', or else nothing."""
    return name.species.removesuffix(name.epithet) if name.genus and name.species.endswith(name.epithet) else ""


class WrittenCall(NamedTuple):
    """A call that was read from a table."""

    names: tuple[str, ...]  # its lineage, as far as each name stands for one clade. Empty if it is Unassigned.
    joined: tuple[str, ...]  # the rest of its lineage, in which each name stands for the members of a group
    reason: Reason | None  # None for the words of another tool
    is_off_checklist: bool
    candidates: tuple[str, ...]  # short names, without the closing 'and 3 more'


def read_call(label: str, reason: str = "", candidates: str = "", real_names: Container[str] = ()) -> WrittenCall:
    """Turn the cells Taxon, Reason and Candidates of one row back into data.

    A label ends in a group only if it names its own candidates. So the RDP's genus 'Escherichia/Shigella' and SILVA's
    'Christensenellaceae R-7 group' are names. Above a group, such a name looks like a joined one: `real_names` may hold
    those that are known to stand for one clade, with their prefixes, from the reference or from the table's other rows.

    >>> read_call("g__Gadus; s__Gadus morhua/ogac", "tie", "Gadus morhua | Gadus ogac")[:3]
    (('g__Gadus',), ('s__Gadus morhua/ogac',), <Reason.TIE: 1>)
    >>> read_call("Bacteria;Escherichia/Shigella", "tie", "Escherichia coli | Shigella sonnei")[:2]
    (('Bacteria', 'Escherichia/Shigella'), ())
    """
    names = split_ranks(label)
    if names == (UNASSIGNED,):
        names = ()
    listed = _read_list(candidates)
    n_single = len(names)
    if names and names[-1] not in real_names and _is_name_of_group(names[-1], listed):
        n_single -= 1
        while n_single and names[n_single - 1] not in real_names and _may_be_joined(names[n_single - 1], listed):
            n_single -= 1
    stop = reason.strip().removesuffix(OFF_CHECKLIST)
    return WrittenCall(
        names=names[:n_single],
        joined=names[n_single:],
        reason=Reason.from_text(stop.removesuffix("; ")),
        is_off_checklist=stop != reason.strip(),
        candidates=listed,
    )


def member_names(text: str) -> list[str]:
    """Return the members that the name of a group shows, without its prefix. Any other name is its own member.

    >>> member_names("s__Escherichia coli/fergusonii/Shigella sonnei"), member_names("s__Bacillus subtilis group")
    (['Escherichia coli', 'Escherichia fergusonii', 'Shigella sonnei'], ['Bacillus subtilis'])
    """
    members = []
    genus = ""  # of the last binomial, with the space or underscore that follows it
    for part in parse_name(text).bare.removesuffix(GROUP_ENDING).split("/"):
        name = parse_name(part)
        genus = _written_genus(name) or genus
        members.append(genus + part if name.epithet and not name.genus else part)
    return members


def _is_name_of_group(text: str, candidates: tuple[str, ...]) -> bool:
    bare = parse_name(text).bare
    if len(candidates) < 2 or bare in candidates or member_names(text) == [bare]:
        return False
    # Where species are written as bare epithets, a candidate has its genus in front.
    known = {*candidates, *(candidate.partition(" ")[2] for candidate in candidates)}
    return known.issuperset(member_names(text))


def _may_be_joined(text: str, candidates: tuple[str, ...]) -> bool:
    """Tell whether a name above a group's last has the shape of a joined one."""
    bare = parse_name(text).bare
    is_one_word_group = bare.endswith(GROUP_ENDING) and " " not in bare.removesuffix(GROUP_ENDING)
    return "/" in bare or (is_one_word_group and len(candidates) > MAX_JOINED)


def _read_list(cell: str) -> tuple[str, ...]:
    items = cell.split(SEPARATOR) if cell.strip() else []
    if len(items) > MAX_LISTED:
        del items[-1]  # It only counts the others.
    return tuple(items)
