"""The numbers that decide where a read lies. A model stores the three named tuples, and the rest shape its arrays."""

from typing import NamedTuple

from q2_taxoclass.core.sequences import OVERLONG

MIN_OVERLAP = 100  # bases that a read must share with the references. Reads of the spacer after 16S have some 50.
MAX_CHANCE = 1 / 96  # The screen's k-mers grow longer until a random one is in its set at most this often.

LANDMARK_SIZE = 10  # bases
LANDMARK_REACH = 80  # bases from an end. With 15% errors a read still has a dozen of the k-mers there.
JITTER = 3  # bases by which insertions and deletions move a landmark
UNKNOWN = -(1 << 30)  # the position of an end that the landmarks do not show


class ScreenConstants(NamedTuple):
    """They were chosen on Greengenes and UNITE with benchmarks/screen.py."""

    hit_after_miss: float = 0.04  # how often, in a related read, a known k-mer follows an unknown one
    hit_after_hit: float = 0.85
    # A chance hit is taken to be at least this likely, since a biased composition makes it likelier than the size of a
    # small set suggests.
    least_chance: float = MAX_CHANCE / 4
    chance_extension: float = 0.3  # how often a chance hit goes on for another base
    min_distinct: float = 12  # k-mers. A read with fewer is a tandem repeat.
    # Where the evidence from k-mers is between these, the read's short words have a say, within the same bounds.
    least_doubtful: float = -5
    most_doubtful: float = 7
    word_weight: float = 0.25
    word_pseudocount: float = 12
    # A distant relative's words score between a close one's and a random read's, so the zero of their score is moved
    # by this share toward the random read's.
    word_leniency: float = 0.4
    significance: float = 1  # nats that a read needs to pass
    # So many bases from a read's middle are screened first. The rest is left out if one strand passes, and leads the
    # other, by `clear_lead` nats. The whole of even the longest read would then pass too. The middle settles 98%
    # of V4 reads; with 64 bases it would be 92%.
    middle_bases: float = 80
    clear_lead: float = 8
    min_overlap: float = MIN_OVERLAP
    overlong: float = OVERLONG


class PooledConstants(NamedTuple):
    """In benchmarks/screen.py they pass 99.9% of 16S, 98% of ITS and under 1% of junk."""

    stretch: float = 150  # windows over which a read's k-mers must be typical
    max_repetition: float = 4  # times that a k-mer of the read occurs in it, on average
    # A taxon of many sequences has nearly every bucket, and so proves nothing. It keeps only its commonest, this many
    # times the usual length. With whole genes, that loses a third as many short reads and passes less junk.
    commonest: float = 0.5
    # A read's log likelihood ratio must be above a floor and above a share of an exact match's. ITS needs less.
    min_ratio: float = 16
    min_share: float = 0.024
    min_share_if_conserved: float = 0.032
    conserved: float = 0.7  # the mean log odds of a reference's own k-mers: about 0.9 for V4, and under 0.5 for ITS
    min_overlap: float = MIN_OVERLAP
    overlong: float = OVERLONG


class LandmarkConstants(NamedTuple):
    min_agreeing: float = 8  # landmarks that show an end. Chance gives so many only through an exact match of 17 bases.
    # Landmarks may show two copies of the marker in one read. Sequencing errors give them about one substitution for
    # each gap, and seldom `most_noise` for each base. The genes of one genome differ by up to `same_gene` more.
    substitutions_per_gap: float = 1.3
    same_gene: float = 0.01
    most_noise: float = 0.07
