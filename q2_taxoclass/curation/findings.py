"""What the checks of a reference find."""

from typing import NamedTuple

from q2_taxoclass.core.call_text import short_name
from q2_taxoclass.core.taxonomy import Taxonomy

MISLABELLED, CHIMERIC, OFF_TARGET, TWO_LINEAGES = "mislabelled", "chimeric", "off target", "two lineages"
LISTED, SURE = 0.5, 0.9  # the confidence from which a record is a suspect, and from which its label is cut back


class Finding(NamedTuple):
    """A problem of all the records that have one sequence and one label."""

    owner: int
    problem: str
    disputed: int  # the highest node of its lineage that is in doubt
    suggested: int  # a node of the taxonomy, or -1
    confidence: float
    witness: int  # the owner of the nearest record that speaks against it, or -1
    evidence: str


def name_of(taxonomy: Taxonomy, node: int) -> str:
    """Return the last real name of a node's lineage."""
    return short_name(taxonomy.labels[node].split(taxonomy.separator)[: max(taxonomy.named_depths[node], 1)])
