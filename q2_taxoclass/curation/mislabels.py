"""Records that lie within another clade, and far from their own. `find_mislabels` has the steps."""

from functools import partial
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.core.names import Rank
from q2_taxoclass.curation.batches import concatenated, in_batches
from q2_taxoclass.curation.distances import CHANCE_DISTANCE, MAX_CLUSTER, owner_lengths, without_padding
from q2_taxoclass.curation.findings import MISLABELLED, SUSPECT, Finding, last_real_name
from q2_taxoclass.curation.misfits import THOROUGH_BUDGET, Memberships, find_isolation, only_misfits, search_own_clades
from q2_taxoclass.curation.mislabel_odds import log_disorder_of_clades, mislabel_probabilities
from q2_taxoclass.curation.mixed_genera import MixedGenus, find_mixed_genera
from q2_taxoclass.reference.clades import GENUS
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
    clade: int  # of the Tree
    cluster_size: int
    to_rest: float  # its distance to the rest of that clade
    to_witness: float
    witness: int
    suggested_node: int  # of the Taxonomy: where it lies instead, or -1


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
    mixed_genera = find_mixed_genera(library, suspects(_without_excuse(log_disorder)))

    # 5. The suspects that no such genus explains are mislabelled.
    explained = {finding.owner for genus in mixed_genera for finding in genus.findings}
    return [finding for finding in suspects(log_disorder) if finding.owner not in explained], mixed_genera


def _without_excuse(log_disorder: np.ndarray) -> np.ndarray:
    return log_disorder.clip(max=0)


def _confirm_misfits(library: Library, misfits: Memberships, n_jobs: int | str) -> Memberships:
    """Search a misfit's own clade wherever its hits held too little of it, and return those that remain misfits."""
    largest_clusters = (library.tree.sizes[misfits.clades] - 1).clip(max=MAX_CLUSTER)
    lacks_hits = np.isinf(misfits.distances_beyond(largest_clusters))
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

    # Labels of ragged lineages write one rank at different depths. So take the witness's clade that is in the same
    # column of the tree as the disputed one, and find the column of the support in which its label writes it.
    reads = np.arange(len(rows))
    tree = library.tree
    witness_leaves = library.leaves_of(batch.witnesses)
    tree_columns = np.minimum(tree.n_ancestors[batch.clades], tree.n_ancestors[witness_leaves])
    witness_clades = tree.lineages[witness_leaves, tree_columns]
    support_columns = (library.label_depths_of(witness_clades) - 1).clip(min=0)
    likeliest = support.nodes[reads, support_columns]
    probabilities = np.where(likeliest >= 0, support.mass[reads, support_columns], 0)
    calls, _ = support.cut(SUGGESTION_CONFIDENCE)
    return Placements(likeliest, probabilities, calls)


def _as_rows(library: Library, misfits: Memberships, placements: Placements) -> list[Misfit]:
    """The suggestion is the call if that lies outside the record's own lineage, and else the likeliest clade."""
    lineages = library.taxonomy.lineages[library.owners.taxa[misfits.owners]]

    def is_elsewhere(nodes: np.ndarray) -> np.ndarray:
        return (nodes >= 0) & (lineages != nodes[:, None]).all(axis=1)

    choices = [placements.calls, placements.likeliest]
    suggested = np.select([is_elsewhere(nodes) for nodes in choices], choices, default=-1)
    cluster_sizes = find_isolation(library, misfits).cluster_sizes
    to_rest = misfits.distances_beyond(cluster_sizes)
    columns = (
        misfits.owners,
        misfits.clades,
        cluster_sizes,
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
        if (
            probabilities[row] < SUSPECT or misfit.suggested_node < 0
        ):  # Without a suggestion it lies within no other clade.
            continue
        disputed = _disputed_node(library, misfit)
        if disputed is None:
            continue
        length = min(lengths[misfit.owner], lengths[misfit.witness])
        to_witness, to_rest = without_padding(np.array([misfit.to_witness, misfit.to_rest], np.float32), length)
        distance_from_own[misfit.owner] = max(distance_from_own.get(misfit.owner, 0), min(to_rest, CHANCE_DISTANCE))
        findings[misfit.owner] = Finding(
            owner=misfit.owner,
            problem=MISLABELLED,
            disputed=disputed,
            suggested=misfit.suggested_node,
            confidence=probabilities[row],
            witness=misfit.witness,
            evidence=_evidence(library, misfit, to_witness, to_rest),
            cluster_size=misfit.cluster_size,
        )

    def is_witness_at_fault(finding: Finding) -> bool:
        """A mislabelled record makes misfits of its true neighbours, but it is further from its own clade."""
        if distance_from_own.get(finding.witness, 0) <= distance_from_own[finding.owner]:
            return False
        witness_belongs_in = findings[finding.witness].suggested
        return finding.disputed in library.taxonomy.lineages[witness_belongs_in]

    return [finding for finding in findings.values() if not is_witness_at_fault(finding)]


def _disputed_node(library: Library, misfit: Misfit) -> int | None:
    """Return the highest real name of the label that the suggestion contradicts, if it contradicts one."""
    taxonomy = library.taxonomy
    lineage = taxonomy.lineages[library.owners.taxa[misfit.owner]]
    differs = lineage != taxonomy.lineages[misfit.suggested_node]
    contradicted = lineage[(lineage >= 0) & taxonomy.is_named[lineage] & differs]
    return contradicted[0] if len(contradicted) else None


def _clade_name(library: Library, misfit: Misfit) -> str:
    """A genus that the labels do not write has no node of its own, and is known only from the binomial."""
    taxonomy = library.taxonomy
    node = library.tree.nodes[misfit.clade]
    if library.tree.levels[misfit.clade] == GENUS and (node < 0 or taxonomy.ranks[node] != Rank.GENUS):
        lineage = taxonomy.lineages[library.owners.taxa[misfit.owner]]
        genera = [taxonomy.names[one].genus for one in lineage[lineage >= 0].tolist()]
        if any(genera):
            return next(filter(None, genera))
    return taxonomy.names[node].bare


def _evidence(library: Library, misfit: Misfit, to_witness: float, to_rest: float) -> str:
    witness_name = last_real_name(library.taxonomy, library.owners.taxa[misfit.witness])
    n_rest = int(library.tree.sizes[misfit.clade]) - misfit.cluster_size
    how_far = f"{to_rest:.1%} from" if misfit.to_rest < CHANCE_DISTANCE else "unlike"
    evidence = (
        f"It is {to_witness:.1%} from a record of {witness_name}, and {how_far} the rest of "
        f"{_clade_name(library, misfit)} ({counted(n_rest, 'record')})."
    )
    if misfit.cluster_size > 1:
        evidence += f" It lies apart with {counted(misfit.cluster_size - 1, 'other record')} of that name."
    return evidence
