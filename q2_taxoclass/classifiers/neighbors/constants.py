"""The numbers that shape a call and are not fitted to each reference. A model stores those that it was fitted with.

They were chosen on the tuning parts of benchmarks/accuracy.py and on the first fold of benchmarks/study.py.
"""

from typing import NamedTuple


class Constants(NamedTuple):
    # What the read says
    n_hits: float = 64  # references that are aligned to it
    # A base of the read that a reference does not reach costs these edits, plus the edits per base of the reference
    # or, if that is more, `unseen_factor` times the best hit's. A fragment thus never ties with a whole reference.
    unseen_cost: float = 0.01
    unseen_factor: float = 1.5
    # A hit counts 1/e as much as the nearest if it is further by about so many edits. The network also sees a third
    # and three times this width, and each grows by `width_growth` for each edit of the nearest.
    width: float = 2
    width_growth: float = 0.05
    # The 16S genes of one genome differ by up to about five bases, and those of shorter amplicons seldom at all. That
    # is `resolution` edits per base, less `least_resolved`.
    resolution: float = 0.005
    least_resolved: float = 2

    # How far a label is trusted. Up to `most_strays` references may be mislabelled if they are under `stray_share` of
    # their own taxon, and of the references that are as near. More in one place are not all mistakes.
    stray_share: float = 0.2
    most_strays: float = 2
    label_error: float = 0.08  # the chance that the species of a lone reference is wrong or out of date
    tie_share: float = 0.2  # of tied species' probability is shared equally among them, whatever their genera suggest
    name_margin: float = 1  # edits that tell no genus from another, within which a name beats the lack of one

    # The prior
    fitted_novelty: float = 0.012  # the value of `novelty` with which the network was fitted
    size_power: float = 0.75  # A label without a species pools about this power of its number of sequences of them.
    # The scores allow for mislabelled references, so they rule no clade out, and class weights that span many orders of
    # magnitude would outvote the read. With weights, the odds between known clades are therefore raised to
    # `weighted_sharpness`, and the weights to `weight_power`. That gains 0.017 in the study, and costs calibration.
    weighted_sharpness: float = 3
    weight_power: float = 2
