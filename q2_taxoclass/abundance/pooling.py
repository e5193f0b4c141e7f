"""One sample's abundances, from all of its reads together. docs/long-reads.md gives the method in words."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import owners_of
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy
from q2_taxoclass.pipeline.scoring import Batch, Scoring

MIN_PROBABILITY = 1e-4  # times a read's best entry. Less changes no call, and keeping it would cost memory.
MAX_EXCESS = 10  # edits beyond the nearest taxon. Even at 15% errors that is 17 nats, more than any abundance makes up.
LEAST_ERROR_RATE = 1e-4
KNOWN_SHARE = 0.1  # At least so many of a sample's reads are taken to be of organisms that the reference has.
# Whatever more sets a sample apart from the references is divergence. Illumina has errors without gaps, and Nanopore
# a gap for every two or three errors.
GAPLESS_ERRORS, ERRORS_PER_GAP = 0.005, 3.5
SPECIES_DIVERGENCE = 0.015  # Whole 16S genes of one species differ by less.
# So many reads are taken from every taxon at each step, and a little is given back, so that a taxon which only a
# misread resembles dies out, and one with a single clear read does not.
SPARSITY, LEAST_READS = 1, 0.01
MAX_STEPS, CONVERGED = 500, 0.01  # The steps end when no taxon's count moves by so many reads.
TIED = 0.9  # edits, or nats
TIED_WEIGHT = 0.1  # of a read that is equally near to several taxa, in naming its group. It says little about which.
LIKELY = 0.5  # times a group's best entry. Tied taxa are well above that.


class Reads(NamedTuple):
    """What is kept of a sample's distinct reads. Junk and chimeras have empty rows."""

    is_junk: np.ndarray
    is_chimera: np.ndarray
    divergences: np.ndarray  # edits per base to the nearest reference, or NaN if the classifier does not align
    gap_rates: np.ndarray  # likewise
    posteriors: sparse.csr_array  # over the nodes of the taxonomy
    excess: sparse.csr_array  # over the taxa: 1 plus the edits beyond the nearest, or the nats if it does not align

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring) -> "Reads":
        on_target, taxonomy = batch.located.on_target, scoring.taxonomy
        is_chimera, rates = batch.is_chimera, np.full((2, len(on_target)), np.nan)
        posterior = batch.posterior.pruned(MIN_PROBABILITY, len(taxonomy))
        if batch.alignments and batch.alignments.distances:
            distances = batch.alignments.distances()
            rates[:, on_target] = distances.divergences, distances.gap_rates
            reads, taxa, excess = np.flatnonzero(on_target)[distances.reads], distances.taxa, distances.excess
        else:
            known = posterior.among_taxa(taxonomy)
            reads, taxa, excess = known.reads, known.nodes, np.log(known.heaviest[known.reads] / known.mass)

        def rows(reads: np.ndarray, columns: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> sparse.csr_array:
            kept, shape = wanted & ~is_chimera[reads], (len(on_target), len(taxonomy.lineages))
            return sparse.csr_array((values[kept].astype(np.float32), (reads[kept], columns[kept])), shape)

        posteriors = rows(posterior.reads, posterior.nodes, posterior.mass, posterior.mass > 0)
        is_junk = np.diff(posterior.offsets) == 0
        return cls(
            is_junk, is_chimera, rates[0], rates[1], posteriors, rows(reads, taxa, 1 + excess, excess <= MAX_EXCESS)
        )

    @classmethod
    def join(cls, parts: list["Reads"]) -> "Reads":
        *arrays, posteriors, excess = zip(*parts, strict=True)
        return cls._make(
            [*map(np.concatenate, arrays), *(sparse.vstack(one, format="csr") for one in (posteriors, excess))]
        )


def pool(
    reads: Reads, copies: np.ndarray, scoring: Scoring, settings: AbundanceSettings
) -> tuple[dict[str, int], float]:
    """Return the number of reads with each label, and the sample's error rate."""
    taxonomy, used = scoring.taxonomy, np.flatnonzero(np.diff(reads.excess.indptr))
    n_unassigned = int(copies.sum() - copies[used].sum())
    if not len(used):
        return {UNASSIGNED: n_unassigned}, np.nan
    excess, posteriors, copies, divergences = (
        reads.excess[used],
        reads.posteriors[used],
        copies[used],
        reads.divergences[used],
    )
    owners, edits = owners_of(excess.indptr), excess.data - 1
    taxa = np.unique(excess.indices, return_inverse=True)[1]
    n_nearest = np.bincount(owners, edits < TIED)

    error_rate = _error_rate(divergences[owners], taxa, (edits < TIED) * (copies / n_nearest)[owners])
    error_rate = min(error_rate, GAPLESS_ERRORS + ERRORS_PER_GAP * np.average(reads.gap_rates[used], weights=copies))
    rates = ((divergences + error_rate) / 2).clip(LEAST_ERROR_RATE, 0.25)  # Reads of one sample differ in quality.
    nats_per_edit = np.nan_to_num(np.log((1 - rates) / rates), nan=1)
    likelihoods = sparse.csr_array((np.exp(-edits * nats_per_edit[owners]), taxa, excess.indptr))
    counts = _expected_counts(likelihoods, copies)

    # The reads of one taxon form a group, except that those which look like a new relative of it form their own.
    keys = taxa * (taxonomy.n_ranks + 1) + _known_depths(posteriors, taxonomy)[owners]
    groups = np.unique(keys, return_inverse=True)[1]
    weights = counts * np.where(n_nearest > 1, TIED_WEIGHT, 1)[owners]
    pooled = sparse.csr_array((weights, (groups, owners))) @ posteriors
    pooled.sort_indices()
    is_known, is_new = _judge_divergence(divergences[owners], groups, counts, error_rate)
    entry_groups, groups_taxa = owners_of(pooled.indptr), excess.indices[np.unique(groups, return_index=True)[1]]
    above_species = taxonomy.ancestors(Rank.SUBGENUS)
    genus_depths = np.append(taxonomy.depths, 0)[above_species[groups_taxa]]
    mass = _without_new_species(pooled, is_known[entry_groups], taxonomy)
    posterior = Posterior.from_entries(pooled.shape[0], entry_groups, pooled.indices, mass + np.finfo(float).tiny)
    posterior = posterior.limited(np.where(is_new, genus_depths, -1), taxonomy)
    labels, is_joined = _labels(posterior, scoring, settings)
    if is_joined.any():
        averaging = _overlapping(posterior, is_joined, np.bincount(groups, counts), len(taxonomy))
        merged = sparse.coo_array(averaging @ sparse.csr_array((posterior.mass, posterior.nodes, posterior.offsets)))
        averages = Posterior.from_entries(len(labels), merged.row, merged.col, merged.data)
        labels = np.where(is_joined, _labels(averages, scoring, settings)[0], labels)
    labels, label_of = np.unique(labels, return_inverse=True)
    totals = dict(zip(labels, _whole_numbers(np.bincount(label_of[groups], counts)).tolist(), strict=True))
    return totals | {UNASSIGNED: totals.get(UNASSIGNED, 0) + n_unassigned}, error_rate


def _labels(posterior: Posterior, scoring: Scoring, settings: AbundanceSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's label, and whether that joins several taxa."""
    calls = posterior.support(scoring.taxonomy, "bottom-up").cut(settings.confidence)[0]
    joining = settings.confidence if settings.ties == "join" else None
    joined = scoring.explainer.explain(posterior, calls, joining).joined
    return np.where(joined == "", scoring.taxonomy.labels[calls], joined), joined != ""


def _overlapping(posterior: Posterior, is_joined: np.ndarray, sizes: np.ndarray, n_taxa: int) -> sparse.csr_array:
    """Return a matrix that averages each joined group with those that share a likely taxon with it.

    Noisy reads of one organism form several groups, whose lists of species would differ a little.
    """
    from scipy.sparse.csgraph import connected_components

    reads, nodes, mass = posterior.reads, posterior.nodes, posterior.mass
    is_likely = is_joined[reads] & (nodes < n_taxa) & (mass >= LIKELY * posterior.heaviest[reads])
    likely = sparse.csr_array((mass[is_likely], (reads[is_likely], nodes[is_likely])), (len(sizes), n_taxa))
    components = connected_components(likely @ likely.T)[1]
    members = sparse.csr_array((np.ones(len(sizes)), (components, np.arange(len(sizes)))))
    return (members.T @ (members * (sizes + LEAST_READS))).tocsr()


def _without_new_species(pooled: sparse.csr_array, is_known: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Return the entries' mass after a new species' share has gone to the known ones of its genus, where `is_known`."""
    above_species, nodes = taxonomy.ancestors(Rank.SUBGENUS), pooled.indices
    is_new = is_known & (nodes >= len(taxonomy)) & np.isin(nodes, above_species[taxonomy.ranks == Rank.SPECIES])
    keys = owners_of(pooled.indptr) * (len(above_species) + 1) + above_species[nodes]
    genera = np.unique(keys, return_inverse=True)[1]
    total, known = (np.bincount(genera, mass)[genera] for mass in (pooled.data, pooled.data * ~is_new))
    return np.divide(pooled.data * ~is_new * total, known, out=pooled.data.astype(float), where=known > 0)


def _error_rate(divergences: np.ndarray, taxa: np.ndarray, counts: np.ndarray) -> float:
    """Return the mean divergence of the taxa that match their references best, which is all sequencing error."""
    sizes = np.bincount(taxa, counts)
    means = np.bincount(taxa, counts * divergences)[sizes > 0] / sizes[sizes > 0]
    order = np.argsort(means, kind="stable")
    return float(means[order][np.searchsorted(np.cumsum(sizes[sizes > 0][order]), KNOWN_SHARE * sizes.sum())])


def _expected_counts(likelihoods: sparse.csr_array, copies: np.ndarray) -> np.ndarray:
    """Return the reads that each entry stands for, by expectation-maximisation."""
    abundances, counts = np.ones(likelihoods.shape[1]), np.zeros(likelihoods.shape[1])
    for _ in range(MAX_STEPS):
        earlier, counts = counts, abundances * (likelihoods.T @ (copies / (likelihoods @ abundances)))
        abundances = np.maximum(counts - SPARSITY, LEAST_READS)
        if abs(counts - earlier).max() < CONVERGED:
            break
    scales = copies / (likelihoods @ abundances)
    return likelihoods.data * abundances[likelihoods.indices] * scales[owners_of(likelihoods.indptr)]


def _known_depths(posteriors: sparse.csr_array, taxonomy: Taxonomy) -> np.ndarray:
    """Return the number of ranks down to which each read is more probably of a known clade than of a new one."""
    ancestors = np.arange(len(taxonomy), len(taxonomy.lineages))
    shape = len(taxonomy.lineages), taxonomy.n_ranks
    by_depth = sparse.csr_array((np.ones(len(ancestors), np.float32), (ancestors, taxonomy.depths[ancestors])), shape)
    return (np.cumsum((posteriors @ by_depth).toarray(), axis=1) <= 0.5).sum(axis=1)


def _judge_divergence(
    divergences: np.ndarray, groups: np.ndarray, counts: np.ndarray, error_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the groups whose distance from their references is explained by errors, and those for which it is not.

    No single noisy read shows that. Accurate reads do, so that their groups get neither mark.
    """
    sizes = np.bincount(groups, counts) + np.finfo(float).tiny
    means = np.bincount(groups, counts * divergences) / sizes
    spread = np.sqrt(np.average((divergences - means[groups]) ** 2, weights=counts))
    surplus, doubt, is_noisy = means - error_rate, 2 * spread / np.sqrt(sizes), error_rate > SPECIES_DIVERGENCE
    return is_noisy & (surplus + doubt < SPECIES_DIVERGENCE), is_noisy & (surplus - doubt > SPECIES_DIVERGENCE)


def _whole_numbers(counts: np.ndarray) -> np.ndarray:
    """Round counts so that their sum stays, by giving the spare reads to the largest remainders."""
    whole = np.floor(counts).astype(np.int64)
    whole[np.argsort(whole - counts, kind="stable")[: round(counts.sum()) - whole.sum()]] += 1
    return whole
