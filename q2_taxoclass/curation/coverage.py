"""Which taxa a reference can name: those whose sequences no other taxon has."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from q2_taxoclass.core.checklist import find_names
from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.curation.findings import name_of
from q2_taxoclass.pipeline.stops import SEPARATOR
from q2_taxoclass.reference.build import Reference

NAMED, TIED, LOST, ABSENT = "can be named", "tied", "lost in cutting", "absent"


def ties(taxonomy: Taxonomy, shared: list[list[int]], rank: Rank) -> dict[int, set[int]]:
    """Return, for each named clade of a rank, the others that have one of its sequences too."""
    ancestors, is_named = taxonomy.ancestors(rank), (taxonomy.ranks == rank) & (taxonomy.kinds <= Kind.STRAIN)
    tied = defaultdict[int, set[int]](set, {node: set() for node in np.flatnonzero(is_named).tolist()})
    for _, *taxa in shared:
        group = {node for node in ancestors[taxa].tolist() if node in tied}
        for node in group:
            tied[node] |= group - {node}
    return dict(tied)


def listed_species(names: Any, reference: Reference) -> pd.DataFrame:
    """Return a row for each name of a checklist, those that cannot be named first."""
    taxonomy, lost, rows = reference.taxonomy, reference.summary.get("lost_taxa", []), []
    before = Taxonomy.from_labels([*taxonomy.taxa, *lost], taxonomy.stated)[0] if lost else taxonomy
    tied = {
        node: others
        for rank in (Rank.GENUS, Rank.SPECIES)
        for node, others in ties(taxonomy, reference.summary["shared"], rank).items()
    }
    found = find_names(names, before)
    for text, nodes in found.nodes.items():
        kept = [taxonomy.numbers[label] for label in before.labels[nodes] if label in taxonomy.numbers]
        others = sorted({name_of(taxonomy, other) for node in kept for other in tied.get(node, ())})
        state = ABSENT if not nodes else LOST if not kept else TIED if others else NAMED
        spelling = found.spellings.get(text)
        rows.append((text, state, f"Is it {spelling}?" if spelling else SEPARATOR.join(others)))
    rows.sort(key=lambda row: [ABSENT, LOST, TIED, NAMED].index(row[1]))
    return pd.DataFrame(rows, columns=["Name", "State", "Tied with, or likely spelling"])
