"""From evidence to probabilities: which known taxon a read is, and at which rank it may be a new one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.library import Evidence
from q2_taxoclass.core.posterior import NEGLIGIBLE, Posterior
from q2_taxoclass.core.taxonomy import Taxonomy

# The score is softened and sharpened, and the two softmaxes are mixed: (factor, share).
MIXTURE = ((3.0, 2 / 3), (0.55, 1 / 3))
# Mislabelled references teach the fitted terms that no distance rules a taxon out. A heavy prior would exploit that.
FAR = 6  # edits beyond twice the least distance, from where each further edit costs FAR_COST nats
FAR_COST = 1.0
SIZE_POWER = 0.65


class Coefficients(NamedTuple):
    choice: np.ndarray  # of `choice_terms`
    gates: np.ndarray  # of `gate_terms`: for each rank but the first, the log likelihood ratio of known to new
    missing: np.ndarray  # for those ranks, the odds that a reference sequence is the only one of its clade


def default_log_prior(sizes: np.ndarray) -> np.ndarray:
    """Without class weights, a taxon that has been sequenced more often is taken to be commoner."""
    return SIZE_POWER * np.log(sizes / sizes.max())


def choice_terms(evidence: Evidence) -> np.ndarray:
    """Return float[n_entries, 21]."""
    nearest = evidence.least(evidence.distances)
    excess = evidence.distances - nearest
    deficit = -evidence.log_likelihoods - evidence.least(-evidence.log_likelihoods)
    log_size = np.log(evidence.sizes)
    terms = np.column_stack([np.log1p(excess), deficit, np.log1p(deficit), evidence.densities, log_size])
    return np.hstack([terms, terms * np.log1p(nearest)[:, None], terms * log_size[:, None] / 4])


def choose(evidence: Evidence, coefficients: np.ndarray, log_prior: np.ndarray) -> Posterior:
    """Return the probability of each entry, given that the read is of one of them."""
    too_far = np.maximum(evidence.distances - 2 * evidence.least(evidence.distances) - FAR, 0)
    scores = weigh(choice_terms(evidence), coefficients) - FAR_COST * too_far + log_prior[evidence.taxa]
    mass = sum(
        share * Posterior.from_log_scores(evidence.offsets, evidence.taxa, factor * scores).mass
        for factor, share in MIXTURE
    )
    return Posterior(evidence.offsets, evidence.taxa, np.asarray(mass))


def gate_terms(evidence: Evidence, known: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable entry of each read that has any, and float[n, 7] on how well it fits the read."""
    leaders = known._replace(nodes=np.arange(len(known.nodes))).best()[0]
    leaders = leaders[leaders >= 0]
    spans = evidence.spans[evidence.reads[leaders]]
    divergence = 100 * evidence.distances[leaders] / spans
    fit = [np.log1p(divergence), divergence / 10, known.mass[leaders]]
    context = [np.log(evidence.sizes[leaders]), evidence.densities[leaders, -1], np.log(spans / 250)]
    return leaders, np.column_stack([np.ones(len(leaders)), *fit, *context])


@dataclass(frozen=True)
class NeighborsModel:
    taxonomy: Taxonomy
    sizes: np.ndarray
    coefficients: Coefficients
    novelty: float

    def posterior(self, evidence: Evidence, log_prior: np.ndarray) -> Posterior:
        """Share each taxon's probability between itself and its ancestors, which stand for missing relatives."""
        known = choose(evidence, self.coefficients.choice, log_prior)
        reads, lineages = known.reads, self.taxonomy.lineages[known.nodes]
        reached = np.where(lineages >= 0, self._reaches(evidence, known, log_prior)[reads], 0)
        mass = known.mass[:, None] * -np.diff(reached, append=0)
        entries, ranks = np.nonzero(mass > NEGLIGIBLE / 100)
        n_nodes = len(self.taxonomy.lineages)
        keys, groups = np.unique(reads[entries] * n_nodes + lineages[entries, ranks], return_inverse=True)
        owners, nodes = np.divmod(keys, n_nodes)
        return Posterior.from_entries(len(evidence.spans), owners, nodes, np.bincount(groups, mass[entries, ranks]))

    def _reaches(self, evidence: Evidence, known: Posterior, log_prior: np.ndarray) -> np.ndarray:
        """Return, for each read and rank, the probability that the reference has the read's clade."""
        leaders, terms = gate_terms(evidence, known)
        # Class weights that make the leader commoner also make it less likely to be a look-alike.
        prior, default = np.exp(log_prior), np.exp(default_log_prior(self.sizes))
        commonness = np.log(prior / prior.sum() * default.sum() / default).clip(min=0)[known.nodes[leaders]]
        odds = self.coefficients.missing.copy()
        odds[:-1] += self.novelty
        log_ratios = weigh(terms[:, None], self.coefficients.gates) + commonness[:, None]
        reaches = np.ones((len(evidence.spans), self.taxonomy.n_ranks))
        reaches[known.reads[leaders], 1:] = np.cumprod(1 / (1 + odds * np.exp(-log_ratios.clip(min=-50))), axis=1)
        return reaches


def weigh(terms: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the sum of products over the last axis. BLAS would round a row differently in another batch."""
    return (terms * coefficients).sum(axis=-1)
