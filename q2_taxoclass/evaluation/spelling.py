"""Writing one classification's labels as another does, despite other prefixes and renamed higher ranks."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, label_key
from q2_taxoclass.evaluation.metrics import NO_CALL

Key = tuple[int, str]  # a rank, and a name without prefix or capitals
Clades = dict[str, list[tuple[Key, str]]]


def taxonomy_of(labels: Iterable[object]) -> Taxonomy:
    """Return the tree of some calls. Its labels are as `label_key` spells them."""
    return Taxonomy(sorted(set(map(label_key, set(labels))) - NO_CALL - {""}) or [UNASSIGNED], ";")


def lineage_keys(taxonomy: Taxonomy) -> Clades:
    """Return the key and the text of each name in each label."""
    names = []
    for node, name in enumerate(taxonomy.names):
        rank, parent = int(taxonomy.ranks[node]), taxonomy.parents[node]
        bare = (
            f"{taxonomy.names[parent].bare} {name.bare}"
            if rank == Rank.SPECIES and name.epithet and not name.genus
            else name.bare
        )
        key = int(Rank.DOMAIN) if parent < 0 and rank <= Rank.KINGDOM else rank, bare.replace("_", " ").lower()
        names.append(((key[0], "") if taxonomy.kinds[node] == Kind.PLACEHOLDER else key, name.prefix + name.bare))
    return {
        label: [names[node] for node in row if node >= 0]
        for label, row in zip(taxonomy.taxa, taxonomy.lineages.tolist(), strict=False)
    }


def renamings(own: Clades, other: Clades) -> dict[Key, Key]:
    """Return our key for each higher clade that the other labels call otherwise.

    A clade was renamed if the same genera lie in both, and neither set of labels has the other's name.
    """
    own_keys, other_keys = ({key for lineage in one.values() for key, _ in lineage} for one in (own, other))
    above = {
        key: dict(one for one, _ in lineage[:i])
        for lineage in own.values()
        for i, (key, _) in enumerate(lineage)
        if key[1]
    }
    votes: dict[Key, Counter[Key]] = defaultdict(Counter)
    for lineage in other.values():
        for i, (key, _) in enumerate(lineage):
            for (rank, name), _ in lineage[:i] if key[0] <= Rank.GENUS and key in above else []:
                new = rank, above[key].get(rank, "")
                if rank and name and new[1] and (rank, name) not in own_keys and new not in other_keys:
                    votes[rank, name][new] += 1
    return {old: max(sorted(counts), key=counts.__getitem__) for old, counts in votes.items()}


def respelled(labels: Iterable[object], like: Iterable[object]) -> dict[str, str]:
    """Map the `label_key` of each label to one whose names are written as in `like`, wherever that has them."""
    own, other = lineage_keys(taxonomy_of(like)), lineage_keys(taxonomy_of(labels))
    texts = {key: text for lineage in own.values() for key, text in lineage}
    own_texts, renamed = {name for lineage in own.values() for name in lineage}, renamings(own, other)
    return {
        label: ";".join(
            text if (key, text) in own_texts else texts.get(renamed.get(key, key), text) for key, text in lineage
        )
        for label, lineage in other.items()
    }
