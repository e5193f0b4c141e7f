"""Applying a checklist to the posterior of any classifier."""

import numpy as np

from q2_taxoclass.core.checklist import Checklist
from q2_taxoclass.core.posterior import Posterior

CLEAR = 0.6  # A taxon with this probability is a clear match. Tied ones have at most a half.
RIVAL = 0.1  # times the best taxon's probability, as for the candidates of a call
NEW_IN_A_TIE = 0.2  # multiplies the odds of a taxon without a reference, if known ones fit and one of them is listed
LIKE_A_RELATIVE = 0.25  # the chance that a species without a reference has the amplicon of a relative that has one


def settled(posterior: Posterior, checklist: Checklist, n_taxa: int) -> Posterior:
    """Give a tie's probability to its listed taxa. Keep some at the genus for listed species without a reference."""
    reads, nodes, n_reads = posterior.reads, posterior.nodes, len(posterior.offsets) - 1
    known = posterior.mass * (nodes < n_taxa)
    best = posterior._replace(mass=known).heaviest[reads]
    is_rival = (known >= RIVAL * best) & (best < CLEAR)
    gains, loses = is_rival & checklist.is_listed[nodes], ~checklist.is_listed[nodes] & (nodes < n_taxa)
    gaining = np.bincount(reads, known * gains, n_reads)[reads]
    loses &= gaining > 0
    lost = np.bincount(reads, known * loses, n_reads)[reads]
    mass = posterior.mass * (1 + np.divide(lost, gaining, out=np.zeros(len(reads)), where=gains))
    n_rivals, of_rivals = (np.bincount(reads, one, n_reads)[reads] for one in (is_rival, known * is_rival))
    is_settled = (gaining > 0) & (n_rivals > 1) & (2 * of_rivals >= 1)
    mass[is_settled & (nodes >= n_taxa) & ~checklist.is_listed[nodes]] *= NEW_IN_A_TIE
    mass *= np.bincount(reads, posterior.mass)[reads] / np.bincount(reads, mass * ~loses)[reads]

    doubted = np.flatnonzero((checklist.lacking[nodes] > 0) & (checklist.genera[nodes] >= 0) & ~loses)
    kept = mass[doubted] * LIKE_A_RELATIVE * checklist.lacking[nodes[doubted]]
    mass[doubted] -= kept
    return posterior.merged(
        np.append(reads[~loses], reads[doubted]),
        np.append(nodes[~loses], checklist.genera[nodes[doubted]]),
        np.append(mass[~loses], kept),
    )
