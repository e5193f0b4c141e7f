"""The numbers that shape a call and are not fitted to each reference. A model stores those that it was fitted with.

They were chosen on the tuning eighth of benchmarks/accuracy.py and on the first fold of benchmarks/study.py.
"""

from typing import NamedTuple


class Constants(NamedTuple):
    n_hits: float = 64  # references that are aligned to a read
    # A base of the read that a reference does not reach costs these edits, plus the edits per base of the reference
    # or, if that is more, `unseen_factor` times the best hit's. A fragment thus never ties with a whole reference.
    unseen_cost: float = 0.01
    unseen_factor: float = 1.5
    # A hit counts 1/e as much as the nearest if it is further by this many edits, plus `width_growth` times as many
    # for each edit of the nearest.
    close_width: float = 0.7
    near_width: float = 2
    wide_width: float = 6
    width_growth: float = 0.05

    # Known clades' scores are multiplied by this before they share their parent's probability. Fitted scores allow for
    # mislabelled references, which spreads probability over clades that no reader of the hits would consider.
    sharpness: float = 1.5
    # A sample's common reads mostly match a reference exactly, and are then mostly of the organism that was sequenced
    # most often. So an exact match has this sharpness, and its odds of being new are multiplied by `exact_novelty`.
    exact_sharpness: float = 3.2
    exact_novelty: float = 0.3
    # For the same reason no fitted score rules a clade out, and a heavy class weight would exploit that. So from `far`
    # edits beyond twice the least distance, each further edit costs `far_cost` nats.
    far: float = 6
    far_cost: float = 1
    # Copies of the gene in one genome differ by about this share of their bases. Unless a read matches exactly, species
    # whose distances differ by less are given equal shares. That matters for long reads only: it is under 1 edit in V4.
    resolution: float = 0.0036
    # Unrelated sequences differ by 0.44 edits per base, as the search counts them. From this many, a read has matched
    # only flanks, and keeps only its domain. Of UNITE's held-out reads, 99% stay under 0.38.
    unrelated: float = 0.4
    fitted_novelty: float = 0.018  # the value of `novelty` that leaves the network's odds of new clades as they are
    size_power: float = 0.75  # The network takes a taxon to be as common as this power of its number of sequences.
    # Class weights say which of the near clades to expect, so with them scores and weights are both sharpened more.
    weighted_sharpness: float = 2.5
    weight_power: float = 2
    # A reference with a species name among unnamed ones may be mislabelled if it stands for less than this share of
    # them, and of its own species. Greengenes has one Bacteroides uniformis among fifty unnamed copies of B. vulgatus.
    stray_share: float = 0.2
    most_strays: float = 4  # More references than this in one place are not all mislabelled.
    # Edits that tell no genus from another. Within them a named reference is as near as an unnamed one.
    name_margin: float = 1
