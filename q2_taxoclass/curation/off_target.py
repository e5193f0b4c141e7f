"""Records that are not the marker, such as another gene or a contaminant.

A record's remoteness is its distance to the nearest record beyond a cluster of MAX_CLUSTER, whatever their labels.
"""

import numpy as np

from q2_taxoclass.curation.batches import in_batches
from q2_taxoclass.curation.distances import CHANCE_DISTANCE, MAX_CLUSTER, measure_nearest
from q2_taxoclass.curation.findings import OFF_TARGET, SUSPECT, Finding
from q2_taxoclass.curation.misfits import N_OWN_HITS, THOROUGH_BUDGET, search_own_clades
from q2_taxoclass.curation.survey import LARGE_CLADE, Survey, only_unlike_own_clade
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hidden

REMEASURED_QUANTILE = 0.98  # The records that seem more remote than this share are searched for again, with care.
# A record is remote if it is so many times as far from the others as this quantile of the ordinary records is.
REMOTE_FACTOR = 1.6
ORDINARY_QUANTILE = 0.99
# Real but distant records thin out with distance, while those of other genes pile up at the distance of chance. The
# records are counted in bands of remoteness, each of which is so wide, as a share of the suspect's remoteness:
BAND_WIDTH = 0.2
SLOWER_THINNING = 1.5  # Real records thin out so many times more slowly near chance than before, as in fungal ITS2.
MAX_THINNING = 0.6  # Each band is taken to have at most this share of the records of the one before.
MAX_LAST_BAND = 0.1  # of the records. With more, the marker is so variable that real ones pile up too.
MIN_REAL = 0.05  # So many real records are expected beyond the last band even if it is empty.


def find_off_target(library: Library, survey: Survey, n_jobs: int | str) -> list[Finding]:
    """Return the records that are far from all but a few others, in a way that real records of their kind are not."""
    remoteness = _measure_remoteness(library, survey, n_jobs).clip(max=1)
    # The records of small genera are judged apart, since a variable marker has real ones without any near relative.
    genera = library.genera[library.owners.taxa]
    is_in_large_genus = library.tree.sizes[genera] > LARGE_CLADE
    findings = []
    for is_peer in is_in_large_genus, ~is_in_large_genus:
        findings += _remote_among(np.flatnonzero(is_peer), remoteness, library, survey)
    return findings


def _remote_among(peers: np.ndarray, remoteness: np.ndarray, library: Library, survey: Survey) -> list[Finding]:
    ordered = np.sort(remoteness[peers])
    ordinary = ordered[ordered < CHANCE_DISTANCE]
    if not len(ordinary):
        return []
    limit = min(REMOTE_FACTOR * np.quantile(ordinary, ORDINARY_QUANTILE), CHANCE_DISTANCE)
    remote = peers[remoteness[peers] >= limit]
    if len(remote) >= len(peers) / 2:  # To be remote is then usual.
        return []

    findings = []
    for owner in remote.tolist():
        distance = remoteness[owner]
        confidence = _share_not_real(ordered, distance)
        if confidence < SUSPECT:
            continue
        how_far = f"{distance:.0%} from" if distance < CHANCE_DISTANCE else "unlike"
        evidence = (
            f"It is {how_far} all but a few records. Half of the others have neighbours within "
            f"{np.median(ordinary):.0%}."
        )
        first_rank = library.taxonomy.lineages[library.owners.taxa[owner], 0]
        findings.append(Finding(owner, OFF_TARGET, first_rank, -1, confidence, survey.witnesses[owner], evidence))
    return findings


def _share_not_real(ordered: np.ndarray, distance: float) -> float:
    """Compare the number of records that are as remote as this with the number of real ones that is expected.

    The two bands just below the distance show how fast the real records thin out.
    """
    bounds = np.array([1 - 2 * BAND_WIDTH, 1 - BAND_WIDTH, 1, np.inf]) * min(distance, CHANCE_DISTANCE)
    n_in_nearer_band, n_in_last_band, n_as_remote = np.diff(np.searchsorted(ordered, bounds))
    if n_in_last_band > MAX_LAST_BAND * len(ordered):
        return 0
    thinning = min(SLOWER_THINNING * (n_in_last_band + 1) / (n_in_nearer_band + 1), MAX_THINNING)
    n_real = n_in_last_band * thinning / (1 - thinning) + MIN_REAL  # the sum of all further bands
    return n_as_remote / (n_as_remote + n_real)


def _measure_remoteness(library: Library, survey: Survey, n_jobs: int | str) -> np.ndarray:
    """Return each owner's remoteness.

    Records of one wrong gene are near each other, however many they are. But each is unlike its own clade, so the
    records that are unlike their clades do not count as anybody's neighbours.
    """
    unlike = survey.unlike_own_clade
    for budget in 1, THOROUGH_BUDGET:
        unlike = only_unlike_own_clade(library, search_own_clades(library, unlike, n_jobs, budget))
    # Each read is blind to the sequences whose span is 0.
    spans = np.ones((len(library.index), 2), np.int32)
    spans[np.searchsorted(library.owners.starts, unlike.owners, "right") - 1] = 0

    remoteness = survey.remoteness.copy()
    seems_remote = remoteness > np.quantile(remoteness, REMEASURED_QUANTILE, method="lower")
    owners = np.union1d(unlike.owners, np.flatnonzero(seems_remote))
    index = library.index.with_fixed_budget(THOROUGH_BUDGET)

    def measure(rows: np.ndarray) -> np.ndarray:
        hidden = Hidden(spans, starts=np.zeros_like(rows), ends=np.ones_like(rows), is_inverted=False)
        hits = index.search(library.sequences_of(owners[rows]), N_OWN_HITS, hidden=hidden)
        return measure_nearest(library, hits, owners[rows]).in_any_clade[:, MAX_CLUSTER]

    remoteness[owners] = in_batches(measure, len(owners), n_jobs, "Looking for other genes")
    return remoteness
