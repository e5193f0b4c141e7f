"""Records whose sequence is at fault: chimeras, and those that are not the marker."""

import numpy as np
from scipy.special import expit

from q2_taxoclass.curation.findings import CHIMERIC, LISTED, OFF_TARGET, Finding, name_of
from q2_taxoclass.curation.neighbours import UNRELATED, Neighbours
from q2_taxoclass.curation.survey import LARGE, N_OWN_HITS, THOROUGH, Survey, in_batches, joined, search_own
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hidden

# The log odds of a chimera are CHIMERA_SLOPE times the log of the edits that two parents save, over those that remain
# plus FEW_EDITS. A natural mosaic seldom saves as many as remain.
CHIMERA_SLOPE, FEW_EDITS = 3, 6
REMOTE = 1.6  # times the distance within which 99% of the records have neighbours
# Real but distant records thin out with distance, and those of other genes pile up. For each record that is nearly as
# remote as a suspect, by MARGIN, up to REAL_BEYOND real ones are as remote, as in fungal ITS2.
MARGIN, REAL_BEYOND = 0.8, 1.5


def find_chimeric(library: Library, survey: Survey) -> list[Finding]:
    taxonomy, (starts, taxa, _), findings = library.taxonomy, library.owners, []
    for sequence in np.flatnonzero(survey.chimeras.first >= 0).tolist():
        first, second, depth, (whole, in_two) = (column[sequence] for column in survey.chimeras)
        confidence = expit(CHIMERA_SLOPE * np.log((whole - in_two) / (in_two + FEW_EDITS)))
        evidence = (
            f"It starts like {name_of(taxonomy, first)} and ends like {name_of(taxonomy, second)}. It is {in_two:,} "
            f"edits from the two together, and {whole:,} from any one record."
        )
        shared = taxonomy.lineages[first, depth - 1] if depth else -1
        for owner in range(starts[sequence], starts[sequence + 1]) if confidence >= LISTED else []:
            disputed = taxonomy.lineages[taxa[owner], min(depth, taxonomy.depths[taxa[owner]] - 1)]
            findings.append(Finding(owner, CHIMERIC, disputed, shared, confidence, survey.nearest[owner], evidence))
    return findings


def find_off_target(library: Library, survey: Survey, n_jobs: int | str) -> list[Finding]:
    """A record is off target if it is far from all but a few others, in a way that real records of its kind are not.

    Those of small genera are judged apart from the others, since a variable marker has real ones without any relative.
    """
    taxa, remoteness, findings = library.owners.taxa, _remoteness(library, survey, n_jobs).clip(max=1), []
    is_in_large_genus = library.tree.sizes[library.genera[taxa]] > LARGE
    for is_alike in is_in_large_genus, ~is_in_large_genus:
        related = remoteness[is_alike & (remoteness < UNRELATED)]
        limit = min(REMOTE * np.quantile(related, 0.99), UNRELATED) if len(related) else np.inf
        remote, ordered = np.flatnonzero(is_alike & (remoteness >= limit)), np.sort(remoteness[is_alike])
        for owner in remote.tolist() if 2 * len(remote) < len(ordered) else []:
            nearly, as_far = np.searchsorted(ordered, np.array([MARGIN, 1]) * min(remoteness[owner], UNRELATED))
            n_as_far, n_nearly = len(ordered) - as_far, as_far - nearly
            if (confidence := n_as_far / (n_as_far + REAL_BEYOND * n_nearly + 0.05)) < LISTED:
                continue
            evidence = (
                f"It is {f'{remoteness[owner]:.0%} from' if remoteness[owner] < UNRELATED else 'unlike'} all but a few "
                f"records. Half of the others have neighbours within {np.median(related):.0%}."
            )
            top = library.taxonomy.lineages[taxa[owner], 0]
            findings.append(Finding(owner, OFF_TARGET, top, -1, confidence, survey.nearest[owner], evidence))
    return findings


def _remoteness(library: Library, survey: Survey, n_jobs: int | str) -> np.ndarray:
    """Records of one wrong gene are near each other. So those unlike their own clades do not see each other."""
    strays, remoteness = survey.strays, survey.remoteness.copy()
    for budget in 1, THOROUGH:
        strays = search_own(library, strays, n_jobs, budget)
        strays = strays.take(strays.own[:, -1] >= UNRELATED)
    spans = np.ones((len(library.index), 2), np.int32)
    spans[np.searchsorted(library.owners.starts, strays.owners, "right") - 1] = 0
    index = library.index.with_fixed_budget(THOROUGH)
    owners = np.union1d(strays.owners, np.flatnonzero(remoteness > np.quantile(remoteness, 0.98, method="lower")))

    def nearest(rows: np.ndarray) -> np.ndarray:
        hidden = Hidden(spans, np.zeros_like(rows), np.ones_like(rows), False)
        hits = index.search(library.sequences_of(owners[rows]), N_OWN_HITS, hidden=hidden)
        return Neighbours.measure(library, hits, np.arange(len(rows)), owners[rows]).any[:, -1]

    remoteness[owners] = joined(in_batches(nearest, len(owners), n_jobs, "Looking for other genes"))
    return remoteness
