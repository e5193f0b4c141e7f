"""A second opinion on the first rank, for classifiers that have learnt nothing about reads far from the reference.

A forest or a network splits a bacterium of an unknown phylum between Bacteria and Archaea. The pooled k-mers of each
domain do not, so they decide wherever the classifier itself is unsure.
"""

from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.classifiers.base import Model
from q2_taxoclass.classifiers.naive_bayes.profiles import ALPHA, KMER_SIZE, Likelihoods, check_counts, count_kmers
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.prior import Prior
from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.scoring import Scorer, log_weights
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_constants


class DomainRule(NamedTuple):
    """The model stores these."""

    sure: float = 0.99  # A classifier that gives a domain more than this needs no second opinion.
    # A label such as 'g__; s__' pools many organisms, and has so many sequences that it outvotes named taxa. Without
    # class weights, its probability is divided by this power of their number. On the tuning eighth of Greengenes, 0.5
    # took the forest's F-measure from 0.85 to 0.86 at genus and from 0.64 to 0.76 at species; 1 gave more wrong names.
    unnamed_power: float = 0.5


def domains_of(taxonomy: Taxonomy) -> np.ndarray:
    """Number the names of the first rank, and return each taxon's."""
    return np.unique(taxonomy.labels[taxonomy.lineages[: len(taxonomy), 0]], return_inverse=True)[1]


def count_domains(reference: Reference, n_jobs: int | str) -> Arrays:
    domains = domains_of(reference.taxonomy)
    counts = count_kmers(reference.sequences, domains[reference.taxa], domains.max() + 1, KMER_SIZE, n_jobs)
    return counts | {"domain_rule": as_record(DomainRule())}


def check_domains(arrays: Arrays, taxonomy: Taxonomy) -> None:
    check_counts(arrays, domains_of(taxonomy).max() + 1)
    check_constants(arrays, "domain_rule", DomainRule)


class ReadsAndEvidence(NamedTuple):
    reads: Sequences
    own_evidence: Any  # of the scorer that gets the second opinion


class DomainScorer(Scorer[ReadsAndEvidence, np.ndarray]):
    """Multiplies a scorer's probabilities by each domain's naive Bayes likelihood, if it is sure of no domain."""

    def __init__(self, scorer: Scorer, model: Model) -> None:
        self.scorer = scorer
        self.empty_reason = scorer.empty_reason
        self.refusal = scorer.refusal
        self.domains = domains_of(model.taxonomy)
        self.likelihoods = Likelihoods(model.arrays, ALPHA)
        self.rule = check_constants(model.arrays, "domain_rule", DomainRule)
        self.is_unnamed = (model.taxonomy.named_depths < model.taxonomy.depths)[: len(model.taxonomy)]
        self.is_the_papers = model.settings["weighting"] == "training"
        self.sizes = model.arrays["sizes"]

    def prior(self, prior: Prior | None) -> np.ndarray:
        """The scorer has learnt that a taxon with many sequences is more probable, which a weight must replace."""
        if self.is_the_papers and prior is None:
            return self.scorer.prior(None)
        unweighted = np.where(self.is_unnamed, self.sizes**-self.rule.unnamed_power, 1)
        return log_weights(unweighted if prior is None else prior.weights / self.sizes)

    def evidence(self, reads: Located) -> tuple[ReadsAndEvidence, None]:
        own_evidence, _ = self.scorer.evidence(reads)
        return ReadsAndEvidence(reads.stretches, own_evidence), None

    def posterior(self, evidence: ReadsAndEvidence, log_prior: np.ndarray) -> Posterior:
        posterior = self.scorer.posterior(evidence.own_evidence, log_prior)
        # Each pair of a read and a domain that it may be of gets a number.
        n_domains = self.domains.max() + 1
        pairs, pair_of_entry = np.unique(
            posterior.reads * n_domains + self.domains[posterior.nodes], return_inverse=True
        )
        reads, domains = np.divmod(pairs, n_domains)
        # 99 votes in 100 are exactly the limit, and processors round their sum to either side of it.
        is_sure = np.bincount(pair_of_entry, posterior.mass) > self.rule.sure + ROUNDING
        is_open = ~np.isin(reads, reads[is_sure])

        opinions = np.zeros(len(pairs))
        opinions[is_open] = self._log_likelihoods(evidence.reads, reads[is_open], domains[is_open])
        scores = np.log(posterior.mass + np.finfo(float).tiny) + opinions[pair_of_entry]
        return Posterior.from_log_scores(posterior.offsets, posterior.nodes, scores)

    def _log_likelihoods(self, sequences: Sequences, reads: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """Return that of reads[i] under domains[i], for reads in ascending order."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        distinct, n_domains = np.unique(reads, return_counts=True)
        features = hashed_kmers(*sequences.take(distinct).arrays, KMER_SIZE)
        return self.likelihoods.of(features, offsets_of(n_domains), domains.astype(np.int32))
