"""Keeping a prior to what a read leaves open, for the classifiers that measure no distances."""

import numpy as np

from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.prior import PriorRule


def tempered(weighted: Posterior, unaided: Posterior, rule: PriorRule) -> Posterior:
    """Mix the posteriors with and without the prior. A clear match stays as the read alone had it."""
    from q2_taxoclass.core.kernels.posterior import SparseRows
    from q2_taxoclass.pipeline.kernels.mixing import mix

    trust = np.where(unaided.heaviest >= rule.clear_match, 0, 1 - rule.distrust)
    weighted_rows = SparseRows(weighted.offsets, weighted.nodes, weighted.mass)
    unaided_rows = SparseRows(unaided.offsets, unaided.nodes, unaided.mass)
    offsets, nodes, mass = mix(weighted_rows, unaided_rows, trust)
    return weighted._replace(offsets=offsets, nodes=nodes, mass=mass)
