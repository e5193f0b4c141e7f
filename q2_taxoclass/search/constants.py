"""The numbers that decide which hits a read gets, and how they are aligned. An index stores those it was built with."""

from typing import NamedTuple


class SearchConstants(NamedTuple):
    # Which seeds vote. Seeds are the indexed k-mers, and an entry of the index is one place where a seed occurs.
    budget: float = 48  # entries that a search reads, for each base of a read and each 100,000 references
    short_read: float = 250  # bases. A shorter read gets the same budget.
    long_read: float = 1000  # So does a longer one, and half the hits, because its many seeds rank the references well.
    min_shared_seeds: float = 16  # So many seeds that several references share may vote, whatever they cost.
    # Where no affordable seed covers the read, one that is up to so many times as common as they are may vote. Their
    # limit is found to within an eighth, and the seeds of one species differ by less.
    commoner_seeds: float = 1.5
    # Reading so many references' votes in order costs about as much as visiting one entry's again. A search takes the
    # cheaper way, and that decides among the references that tie for the last hit.
    votes_per_visit: float = 16

    # When a search may stop early. These were chosen with benchmarks/stopping.py. The first to vote are the seeds that
    # `first_budget` of the budget would buy, but only those that start `first_spacing` bases apart. Seeds that overlap
    # vote for nearly the same references, and if none do, an edit costs a reference at most one vote.
    first_budget: float = 0.15
    first_spacing: float = 11
    # The other seeds are left out if one reference has `sure_votes` of these, and so many that a rival which is
    # `rival_edits` from it must still have one. Only the references with the votes of such a rival are then aligned.
    sure_votes: float = 0.6
    rival_edits: float = 4
    least_hits: float = 8  # Even without rivals, so many are aligned, to show how far away the next clades are.
    # The hits with most votes are aligned first. The rest are left out once under `close_share` of those are close:
    # at most `close_edits` further than the best, plus `close_factor` for each edit of the best.
    close_share: float = 0.4
    close_edits: float = 6
    close_factor: float = 0.5

    # Where the read lies on a reference
    same_diagonal: float = 12  # bases by which the diagonals of seeds may differ, and still count as one
    min_lead: float = 4  # seeds that settle a diagonal. A chance match is seldom long enough for so many.
    # A hit takes over the first hit's diagonal if so many of a block's 32 bases match there. Chance gives about 8.
    sure_matches: float = 24

    # How it is aligned. Unrelated blocks are about 16 edits apart.
    doubtful_edits: float = 8  # A block with so many edits may hold the start of a long gap.
    unmatched_edits: float = 12  # After a block with so many, the next is looked for further along the reference.
    reach: float = 96  # bases to either side in which it is looked for. That grows with each further block that fails.
    # It is found where so many of its bases match. Even in DNA that is 80% A and T, under one diagonal in 10,000
    # matches so well by chance.
    min_matches: float = 22

    # Which stretch of the read is compared. A hit is near if its edits per base are at most `near_factor` times the
    # best hit's, plus `near_margin`. The margin keeps the references that run on into a read's adapter among them.
    near_factor: float = 1.5
    near_margin: float = 0.02
    missing_cost: float = 0.15  # edits for each base that a hit lacks, so that a fragment does not decide the stretch
    covering: float = 0.8  # the share of the near hits that must reach each end of the common stretch

    # An end of a read is poorly matched if its edits exceed what the rest leads one to expect: by `min_excess`, and by
    # `min_deviations` standard deviations more than the greatest that chance gives among so many blocks.
    min_excess: float = 6
    min_deviations: float = 0.4
    n_end_hits: float = 12  # further hits for such an end
