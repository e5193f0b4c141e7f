"""What the checks of a reference find."""

from typing import NamedTuple

from q2_taxoclass.core.call_text import short_name
from q2_taxoclass.core.taxonomy import Taxonomy

MISLABELLED = "mislabelled"
CHIMERIC = "chimeric"
OFF_TARGET = "off target"
TWO_LINEAGES = "two lineages"

SUSPECT = 0.5  # the confidence from which a record is listed
SURE = 0.9  # the confidence from which a wrong label is cut back
N_DECIMALS = 3  # of a confidence in the table


class Finding(NamedTuple):
    """A problem of one owner, and so of all the records that have its sequence and its label."""

    owner: int
    problem: str
    disputed: int  # the highest node of its lineage that is in doubt
    suggested: int  # a node of the taxonomy, or -1
    confidence: float
    witness: int  # the owner of the nearest record that speaks against it, or -1
    evidence: str  # in words, for the user
    cluster_size: int = 1  # for a wrong label, the number of records that lie apart together

    @property
    def is_sure(self) -> bool:
        return round(float(self.confidence), N_DECIMALS) >= SURE


def last_real_name(taxonomy: Taxonomy, node: int) -> str:
    """Return the last real name of a node's lineage, or its first name if none is real."""
    names = taxonomy.labels[node].split(taxonomy.separator)
    return short_name(names[: max(taxonomy.named_depths[node], 1)])
