"""Keeping a prior to what a read leaves open, for the classifiers that measure no distances."""

import numpy as np

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import PriorRule


def tempered(weighted: Posterior, unaided: Posterior, rule: PriorRule) -> Posterior:
    """Mix the posteriors with and without the prior. A clear match stays as the read alone had it."""
    trust = np.where(unaided.heaviest >= rule.clear_match, 0, 1 - rule.distrust)
    reads = np.append(weighted.reads, unaided.reads)
    nodes = np.append(weighted.nodes, unaided.nodes)
    mass = np.append(weighted.mass * trust[weighted.reads], unaided.mass * (1 - trust)[unaided.reads])
    is_kept = mass > 0
    return weighted.merged(reads[is_kept], nodes[is_kept], mass[is_kept])
