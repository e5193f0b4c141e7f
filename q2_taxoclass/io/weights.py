"""Reading class weights: from names and numbers, or from a profile of one sample or many."""

import logging
import re
from typing import TYPE_CHECKING

import numpy as np

from q2_taxoclass.core.taxonomy import split_ranks
from q2_taxoclass.io.feature_tables import parse_biom
from q2_taxoclass.io.files import FilePath, open_input
from q2_taxoclass.io.lineages import standard_lineages
from q2_taxoclass.io.profiles import Profile, profile_of_biom, read_profile
from q2_taxoclass.io.tables import column_key

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

logger = logging.getLogger(__name__)

# The rows in which we, MetaPhlAn, Kraken and Emu count the reads that got no taxon, as `column_key` spells them
NO_TAXON = {"", "unassigned", "unknown", "unclassified", "notassigned", "unmapped", "mappedunclassified"}
NO_TAXON |= {"mappedfiltered"}
# `qiime taxa collapse` fills up a call that stops early: 'k__Bacteria;p__Firmicutes;__;__'.
COLLAPSED = re.compile(r"((?:[a-z]__.*?|Unassigned))(?:;\s*__)+")

# A clade's row includes its members' if it is no smaller than their sum. Rounding may take off this share of it.
ROUNDING_ERROR = 0.01
MIN_SHARE_INCLUDING = 0.9  # of the clades that have members in the table. The rest allows for rows that round to 0.
MIN_EQUAL_CLADES = 3  # that equal the sum of their members, where nothing else marks a table as nested


def read_class_weights(path: FilePath) -> dict[str, float]:
    """Return the weight of each organism in a table, a BIOM file or a FeatureTable .qza.

    The table has names or lineages with numbers, or is the output of MetaPhlAn, Kraken, Bracken, sylph, Emu or
    `estimate-abundance`. The numbers of one sample are returned as they are. Of several samples, each organism gets its
    mean share. A clade that is listed with its members keeps only what they leave of it.
    """
    with open_input(path, "FeatureTable[RelativeFrequency]", "FeatureTable[Frequency]") as file:
        table = parse_biom(file, path)
        profile = read_profile(file, path) if table is None else profile_of_biom(table, path)
    if not profile.labels:
        raise ValueError(f"{path} has no weights. Each row needs a name or a lineage, a tab and a number.")
    has_bars = any("|" in label for label in profile.labels)
    profile = _one_row_for_each_lineage(profile)
    if not profile.labels:
        raise ValueError(f"{path} names no organism: all its reads are unclassified. Use another sample's profile.")

    members = _member_matrix(profile.labels)
    # In a table that generate-class-weights wrote, a species and its subspecies are two taxa, often of equal weight.
    is_of_taxa = profile.samples == ["Weight"] and not has_bars
    is_nested = not is_of_taxa and _clades_include_members(profile.amounts, members, has_bars)
    amounts = _left_by_members(profile.amounts, members) if is_nested else profile.amounts
    weights = _mean_shares(amounts, profile.samples, path)
    has_members = members.getnnz(axis=1) > 0
    is_used_up = is_nested & has_members & (weights == 0)
    return {profile.labels[row]: float(weights[row]) for row in np.flatnonzero(~is_used_up)}


def _one_row_for_each_lineage(profile: Profile) -> Profile:
    """Join the ranks by ';', add up the rows of one lineage, and leave out those of no taxon."""
    from scipy.sparse import csr_matrix

    lineages = standard_lineages(dict.fromkeys(profile.labels))
    new_row_of: dict[str, int] = {}
    old_rows = []
    new_rows = []
    for row, label in enumerate(profile.labels):
        lineage = lineages[label]
        if ";" not in lineage and re.match(r"[a-z]__.*\|[a-z]__", lineage):  # in a table of mostly single names
            lineage = lineage.replace("|", ";")
        if collapsed := COLLAPSED.fullmatch(lineage):
            lineage = collapsed[1]
        if ";" in lineage.strip("; ") or column_key(lineage) not in NO_TAXON:
            old_rows.append(row)
            new_rows.append(new_row_of.setdefault(lineage, len(new_row_of)))
    summing = csr_matrix((np.ones(len(old_rows)), (new_rows, old_rows)), (len(new_row_of), len(profile.labels)))
    return Profile(list(new_row_of), profile.samples, summing @ profile.amounts)


def _member_matrix(lineages: list[str]) -> "csr_matrix":
    """Return a square matrix that has a 1 in the row of each lineage's nearest listed ancestor, in its own column."""
    from scipy.sparse import csr_matrix

    all_names = [split_ranks(lineage) for lineage in lineages]
    row_of = {names: row for row, names in enumerate(all_names)}
    depths = sorted({len(names) for names in all_names}, reverse=True)
    clades = []
    members = []
    for row, names in enumerate(all_names):
        ancestors = (names[:depth] for depth in depths if depth < len(names))
        if (nearest := next((one for one in ancestors if one in row_of), None)) is not None:
            clades.append(row_of[nearest])
            members.append(row)
    return csr_matrix((np.ones(len(members)), (clades, members)), (len(lineages), len(lineages)))


def _clades_include_members(amounts: "csr_matrix", members: "csr_matrix", has_bars: bool) -> bool:
    """Tell MetaPhlAn's kind of table from ours, where the row of a genus has the reads that stopped at the genus.

    Bars between the ranks are the mark of that kind. With another separator, the sums must show it.
    """
    totals = np.asarray(amounts.sum(axis=1)).ravel()
    of_members = members @ totals
    is_clade = of_members > 0
    if not is_clade.any():
        return False
    ratios = totals[is_clade] / of_members[is_clade]
    if np.mean(ratios >= 1 - ROUNDING_ERROR) < MIN_SHARE_INCLUDING:
        return False
    n_equal = np.count_nonzero(abs(ratios - 1) <= ROUNDING_ERROR)
    return has_bars or n_equal >= max(MIN_EQUAL_CLADES, len(ratios) / 2)


def _left_by_members(amounts: "csr_matrix", members: "csr_matrix") -> "csr_matrix":
    left = amounts - members @ amounts
    return left.multiply(left > ROUNDING_ERROR * amounts).tocsr()


def _mean_shares(amounts: "csr_matrix", samples: list[str], path: FilePath) -> np.ndarray:
    """Let each sample count alike, however deeply it was sequenced. An empty one does not count."""
    if len(samples) == 1:
        return amounts.toarray().ravel()
    totals = np.asarray(amounts.sum(axis=0)).ravel()
    filled = np.flatnonzero(totals)
    if not len(filled):
        return np.zeros(amounts.shape[0])
    logger.info(
        "The class weights are the mean shares of the %d samples in %s, from %r to %r.",
        *(len(filled), path, samples[filled[0]], samples[filled[-1]]),
    )
    return amounts[:, filled] @ (1 / totals[filled]) / len(filled)
