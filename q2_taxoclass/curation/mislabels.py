"""Records that lie within another clade, and far from their own. `find_mislabels` has the steps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.curation.batches import concatenated, in_batches
from q2_taxoclass.curation.distances import CHANCE_DISTANCE, MAX_GROUP, owner_lengths, without_padding
from q2_taxoclass.curation.findings import MISLABELLED, SUSPECT, Finding, last_real_name
from q2_taxoclass.curation.misfits import THOROUGH_BUDGET, Memberships, find_isolation, only_misfits, search_own_clades
from q2_taxoclass.curation.mislabel_odds import log_disorder_of_clades, mislabel_probabilities
from q2_taxoclass.curation.mixed_genera import MixedGenus, find_mixed_genera
from q2_taxoclass.reference.leaving_out import leave_out
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.wording import counted

SUGGESTION_CONFIDENCE = 0.7  # of the call that is suggested, as in `classify`


class Placements(NamedTuple):
    """What neighbors calls each misfit when its own clade is left out of the reference."""

    likeliest: np.ndarray  # the node of the likeliest clade of the same rank, or -1
    probabilities: np.ndarray  # of that clade
    calls: np.ndarray  # the node that `classify` would give, or -1


class Misfit(NamedTuple):
    """One row of the misfits, with all that is known of it."""

    owner: int
    clade: int  # of its label
    group_size: int
    to_rest: float  # its distance to the rest of that clade
    to_witness: float
    witness: int
    suggested: int  # the node within which it lies instead, or -1


def find_mislabels(
    scorer: NeighborsScorer, misfits: Memberships, n_jobs: int | str
) -> tuple[list[Finding], list[MixedGenus]]:
    """Return the records whose label is suspect, and the genera that are split or intermixed.

    `misfits` are the records that the survey found nearer to another clade than to the rest of their own.
    """
    library = scorer.library

    # 1. Drop those that only seemed far from their clade because it was not among their hits.
    misfits = _confirm_misfits(library, misfits, n_jobs)
    log_disorder = log_disorder_of_clades(library, misfits)

    # 2. Drop those that would not be suspects even if they surely lay in another clade. Most go, which saves time.
    at_most = mislabel_probabilities(library, misfits, np.ones(len(log_disorder)), _without_excuse(log_disorder))
    misfits = misfits.take(at_most > SUSPECT)
    log_disorder = log_disorder[at_most > SUSPECT]

    # 3. Measure the distance to their own clade with care, and classify each without that clade.
    misfits = _measure_thoroughly(library, misfits, n_jobs)
    placements = in_batches(partial(_place, scorer, misfits), len(log_disorder), n_jobs, "Placing suspects")
    rows = _as_rows(library, misfits, placements)

    def suspects(log_disorder: np.ndarray) -> list[Finding]:
        return _suspects(
            library, rows, mislabel_probabilities(library, misfits, placements.probabilities, log_disorder)
        )

    # 4. Find the genera with many suspects. A scattered clade must not excuse its records here, or none would be found.
    group_sizes = {row.owner: row.group_size for row in rows}
    mixed_genera = find_mixed_genera(library, suspects(_without_excuse(log_disorder)), group_sizes)

    # 5. The suspects that no such genus explains are mislabelled.
    explained = {finding.owner for genus in mixed_genera for finding in genus.findings}
    return [finding for finding in suspects(log_disorder) if finding.owner not in explained], mixed_genera


def _without_excuse(log_disorder: np.ndarray) -> np.ndarray:
    return log_disorder.clip(max=0)


def _confirm_misfits(library: Library, misfits: Memberships, n_jobs: int | str) -> Memberships:
    """Search a misfit's own clade wherever its hits held too little of it, and return those that remain misfits."""
    largest_groups = (library.tree.sizes[misfits.clades] - 1).clip(max=MAX_GROUP)
    lacks_hits = np.isinf(misfits.distances_beyond(largest_groups))
    searched = search_own_clades(library, misfits.take(lacks_hits), n_jobs)
    return only_misfits(library, concatenated([misfits.take(~lacks_hits), searched]))


def _measure_thoroughly(library: Library, misfits: Memberships, n_jobs: int | str) -> Memberships:
    misfits = search_own_clades(library, misfits, n_jobs, THOROUGH_BUDGET)
    # Two sequences of different regions of the gene are unlike whatever their taxa, so their distance is not known.
    is_unknown = (misfits.own_distances >= CHANCE_DISTANCE) & misfits.may_not_overlap[:, None]
    misfits.own_distances[is_unknown] = np.nan
    return misfits


def _place(scorer: NeighborsScorer, misfits: Memberships, rows: np.ndarray) -> Placements:
    library = scorer.library
    batch = misfits.take(rows)
    own_clades = leave_out(library, batch.owners, batch.clades)
    evidence, _ = scorer.evidence_without(library.sequences_of(batch.owners), own_clades)
    support = scorer.posterior(evidence, scorer.prior(None)).support(library.taxonomy)

    # Where lineages are ragged, the same rank lies at another depth in the witness's label, so that depth is used.
    reads = np.arange(len(rows))
    witness_lineages = library.tree.lineages[library.leaves_of(batch.witnesses)]
    witness_clades = witness_lineages[reads, library.tree.n_ancestors[batch.clades]]
    columns = library.taxonomy.depths[library.tree.nodes[witness_clades]] - 1
    likeliest = support.nodes[reads, columns]
    probabilities = np.where(likeliest >= 0, support.mass[reads, columns], 0)
    calls, _ = support.cut(SUGGESTION_CONFIDENCE)
    return Placements(likeliest, probabilities, calls)


def _as_rows(library: Library, misfits: Memberships, placements: Placements) -> list[Misfit]:
    """The suggestion is the call if that lies outside the record's own lineage, and else the likeliest clade."""
    lineages = library.taxonomy.lineages[library.owners.taxa[misfits.owners]]

    def is_elsewhere(nodes: np.ndarray) -> np.ndarray:
        return (nodes >= 0) & (lineages != nodes[:, None]).all(axis=1)

    choices = [placements.calls, placements.likeliest]
    suggested = np.select([is_elsewhere(nodes) for nodes in choices], choices, default=-1)
    group_sizes = find_isolation(library, misfits).group_sizes
    to_rest = misfits.distances_beyond(group_sizes)
    columns = (
        misfits.owners,
        misfits.clades,
        group_sizes,
        to_rest,
        misfits.other_distances,
        misfits.witnesses,
        suggested,
    )
    return [Misfit(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _suspects(library: Library, misfits: list[Misfit], probabilities: np.ndarray) -> list[Finding]:
    """Return one finding for each owner that is a suspect, from the rank at which it is surest."""
    lengths = owner_lengths(library)
    findings: dict[int, Finding] = {}
    distance_from_own: dict[int, float] = {}  # the greatest, of each suspect
    for row in np.argsort(probabilities).tolist():  # An owner's surest row comes last, and so stays.
        misfit = misfits[row]
        if probabilities[row] < SUSPECT or misfit.suggested < 0:  # Without a suggestion it lies within no other clade.
            continue
        length = min(lengths[misfit.owner], lengths[misfit.witness])
        to_witness, to_rest = without_padding(np.array([misfit.to_witness, misfit.to_rest], np.float32), length)
        distance_from_own[misfit.owner] = max(distance_from_own.get(misfit.owner, 0), min(to_rest, CHANCE_DISTANCE))
        findings[misfit.owner] = Finding(
            owner=misfit.owner,
            problem=MISLABELLED,
            disputed=_disputed_node(library, misfit),
            suggested=misfit.suggested,
            confidence=probabilities[row],
            witness=misfit.witness,
            evidence=_evidence(library, misfit, to_witness, to_rest),
        )

    def is_witness_at_fault(finding: Finding) -> bool:
        """A mislabelled record makes misfits of its true neighbours, but it is further from its own clade."""
        if distance_from_own.get(finding.witness, 0) <= distance_from_own[finding.owner]:
            return False
        witness_belongs_in = findings[finding.witness].suggested
        return finding.disputed in library.taxonomy.lineages[witness_belongs_in]

    return [finding for finding in findings.values() if not is_witness_at_fault(finding)]


def _disputed_node(library: Library, misfit: Misfit) -> int:
    """Return the highest real name of the label that the suggestion contradicts. It is the misfit's clade or above."""
    taxonomy = library.taxonomy
    lineage = taxonomy.lineages[library.owners.taxa[misfit.owner]]
    is_contradicted = (lineage >= 0) & taxonomy.is_named[lineage] & (lineage != taxonomy.lineages[misfit.suggested])
    clade_column = int(library.label_depths_of(misfit.clade)) - 1
    return lineage[min(int(is_contradicted.argmax()), clade_column)]


def _evidence(library: Library, misfit: Misfit, to_witness: float, to_rest: float) -> str:
    witness_name = last_real_name(library.taxonomy, library.owners.taxa[misfit.witness])
    n_rest = int(library.tree.sizes[misfit.clade]) - misfit.group_size
    how_far = f"{to_rest:.1%} from" if misfit.to_rest < CHANCE_DISTANCE else "unlike"
    evidence = (
        f"It is {to_witness:.1%} from a record of {witness_name}, and {how_far} the rest of "
        f"{library.name_of(misfit.clade).bare} ({counted(n_rest, 'record')})."
    )
    if misfit.group_size > 1:
        evidence += f" It lies apart with {counted(misfit.group_size - 1, 'other record')} of that name."
    return evidence
