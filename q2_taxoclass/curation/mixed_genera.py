"""Genera that are split or intermixed, as Clostridium is. The fault is the genus's, and not its records'."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from q2_taxoclass.curation.findings import Finding
from q2_taxoclass.reference.library import Library

# A genus is mixed if so many separate clusters of its records, and such a share of them, are suspects.
MIN_MIXED_CLUSTERS = 5
MIN_MIXED_SHARE = 0.1
# A suspect that is disputed at a higher rank than three in four of its genus's is still a mistake of its own.
FURTHEST_SHARE = 0.25


class MixedGenus(NamedTuple):
    node: int
    n_records: int
    findings: list[Finding]  # those that the state of the genus explains


def find_mixed_genera(library: Library, suspects: list[Finding]) -> list[MixedGenus]:
    copies = library.owners.copies
    mixed = []
    for genus, findings in _outside_their_genus(library, suspects).items():
        n_records = library.tree.sizes[genus]
        n_suspects = sum(copies[finding.owner] for finding in findings)
        n_clusters = sum(min(copies[finding.owner] / finding.cluster_size, 1) for finding in findings)
        if n_clusters < MIN_MIXED_CLUSTERS or n_suspects < MIN_MIXED_SHARE * n_records:
            continue
        depths = library.taxonomy.depths[[finding.disputed for finding in findings]]
        usual_depth = np.quantile(depths, FURTHEST_SHARE, method="lower")
        explained = [finding for finding, depth in zip(findings, depths, strict=True) if depth >= usual_depth]
        mixed.append(MixedGenus(library.tree.nodes[genus], n_records, explained))
    return mixed


def _outside_their_genus(library: Library, suspects: list[Finding]) -> dict[int, list[Finding]]:
    """Return by genus the suspects whose genus has a real name, and is in doubt."""
    by_genus = defaultdict[int, list[Finding]](list)
    for finding in suspects:
        genus = library.genera[library.owners.taxa[finding.owner]]
        is_in_doubt = library.taxonomy.depths[finding.disputed] <= library.label_depths_of(genus)
        if is_in_doubt and library.tree.has_real_name(genus):
            by_genus[genus].append(finding)
    return by_genus
