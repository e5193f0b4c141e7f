"""The numbers that shape a call and are not fitted to each reference. A model stores those that it was fitted with.

They were chosen on the tuning parts of benchmarks/accuracy.py and on the first fold of benchmarks/study.py.
"""

from typing import NamedTuple


class Constants(NamedTuple):
    # How distances are measured
    n_hits: float = 64  # references that are aligned to a read
    # Distances are whole numbers of edits, apart from the charge for what a fragment lacks. Two that differ by no more
    # than this count as equal.
    equal_within: float = 0.5
    # A base of the read that a reference does not reach costs these edits, plus the edits per base of the reference
    # or, if that is more, `unseen_factor` times the best hit's. A fragment thus counts as further than a whole
    # reference. After an exact match the charge is small, so the two may still tie.
    unseen_cost: float = 0.01
    unseen_factor: float = 1.5
    # A chance overlap with a very short read lacks too few bases for that cost to tell. Below `short_read` bases the
    # cost therefore grows, up to `most_unseen_cost`.
    short_read: float = 120
    most_unseen_cost: float = 0.3
    # A hit counts 1/e as much as the nearest if it is further by about so many edits. The network also sees a third
    # and three times this width, and each grows by `width_growth` for each edit of the nearest.
    width: float = 2
    width_growth: float = 0.05
    # A reference without a hit is taken to be well beyond those with one: `no_hit_factor` times as far as the
    # furthest hit, and `no_hit_edits` more.
    no_hit_factor: float = 2
    no_hit_edits: float = 20

    # Which species a read cannot tell apart. The genes of one genome may differ by resolution * length - least_resolved
    # edits. That is none below 600 bases, and five for a whole 16S gene of 1,500.
    resolution: float = 0.005
    least_resolved: float = 2

    # How far a label is trusted. Up to `most_strays` references may be mislabelled if they are under `stray_share` of
    # their own taxon, and of the references that are as near. More in one place are not all mistakes.
    stray_share: float = 0.2
    most_strays: float = 2
    stray_widths: float = 2  # Such a reference counts as further away by at most so many times `width`.
    label_error: float = 0.08  # the chance that the species of a lone reference is wrong or out of date
    name_margin: float = 1  # edits that tell no genus from another, within which a name beats the lack of one

    # What the network was fitted to expect
    fitted_novelty: float = 0.012  # the value of `novelty` with which it was fitted
    size_power: float = 0.75  # A label without a species pools about this power of its number of sequences of them.
