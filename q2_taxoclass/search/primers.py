"""In silico PCR: the amplicon that a pair of primers gives in each sequence."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.sequences import Sequences, decode, encode
from q2_taxoclass.runtime.parameters import parameter

MIN_PRIMER_LENGTH = 4
MAX_PRIMER_LENGTH = 64  # The exact search keeps a bit for each base of a primer in one word.
# A primer as it is copied from an order form or a paper, such as 5'-GTG YCA GCM GCC GCG GTA A-3'
_FIVE_PRIME = r"5['\u2019\u2032][^\w,]*"
_BASES = rf"(?:[ACGTURYKMSWBDHVNI]\s*){{{MIN_PRIMER_LENGTH},{MAX_PRIMER_LENGTH}}}"
_THREE_PRIME = r"[^\w,]*3[^\w,]*"
PRIMER = re.compile(rf"\s*(?:{_FIVE_PRIME})?({_BASES})(?:{_THREE_PRIME})?", re.I)
POOL = re.compile(rf"{PRIMER.pattern}(?:,{PRIMER.pattern}){{0,31}}", re.I)
STRANDS = {"both": (0, 1), "forward": (0,), "reverse": (1,)}

# Checking the primers. A random primer of 17 to 20 bases has a sure site in about 1 of 300 16S genes, and hardly ever a
# close one.
SURE_IDENTITY = 0.78  # four mismatches
CLOSE_IDENTITY = 0.87  # two mismatches
MOSTLY_FOUND = 0.25  # Chance sites in a conserved stretch recur in many sequences, but rarely in this share of them.
MIN_FOUND = 0.01  # Primers find almost nothing if they find under this share of the sequences ...
ENOUGH_FOUND = 100  # ... and under this number.
MIN_REVERSED = 10  # Fewer amplicons than this may all be on the other strand by chance.
N_SAMPLED = 300  # sequences, drawn at random, on which the primers are checked


def primer_parameter(default: Any, help: str) -> Any:
    allowed = f"{MIN_PRIMER_LENGTH} to {MAX_PRIMER_LENGTH} bases or ambiguity codes, such as GTGYCAGCMGCCGCGGTAA"
    return parameter(default, help, str, pattern=POOL, pattern_help=allowed, is_list=True)


class Amplicons(NamedTuple):
    """Amplicon i is bases starts[i]:ends[i] of sequence i, or of its reverse complement. It may be empty."""

    starts: np.ndarray
    ends: np.ndarray
    is_reverse: np.ndarray

    @property
    def found(self) -> np.ndarray:
        return self.ends > self.starts

    def cut(self, sequences: Sequences, indices: np.ndarray) -> Sequences:
        """Return the amplicons of some of the sequences, each from its forward primer on."""
        return sequences.take(indices, self.is_reverse[indices]).slices(self.starts[indices], self.ends[indices])


@dataclass(frozen=True)
class Primers:
    """A pair of primers as base codes, each from its 5' end to its 3' end."""

    f_primer: bytes
    r_primer: bytes

    @classmethod
    def of(cls, f_primer: str, r_primer: str) -> "Primers":
        """Take primers that match PRIMER. Inosine pairs with any base."""
        letters = ("".join(PRIMER.sub(r"\1", primer).split()) for primer in (f_primer, r_primer))
        return cls(*(encode(primer.upper().replace("I", "N")) for primer in letters))

    @classmethod
    def pool(cls, f_primers: str, r_primers: str) -> list["Primers"]:
        """Pair primers that match POOL in their order. A single one is paired with each of the others."""
        forward = f_primers.split(",")
        reverse = r_primers.split(",")
        if len(forward) != len(reverse) and 1 not in (len(forward), len(reverse)):
            raise ValueError(
                f"There are {len(forward)} forward primers and {len(reverse)} reverse ones. Give one of each for every "
                "pair of the pool, in the same order, and repeat a primer that two pairs share."
            )
        n_pairs = max(len(forward), len(reverse))
        return [cls.of(forward[i % len(forward)], reverse[i % len(reverse)]) for i in range(n_pairs)]

    def find(self, sequences: Sequences, identity: float, orientation: str = "both", each: bool = False) -> Amplicons:
        """Find the amplicons whose two sites reach this identity together, or with `each` one by one."""
        from q2_taxoclass.search.kernels.primers import find_amplicons

        forward = _as_array(self.f_primer)
        reverse = _as_array(_reverse_complement(self.r_primer))
        strands = np.array(STRANDS[orientation])
        identity_of_each = identity if each else 0.0
        found = find_amplicons(*sequences.arrays, forward, reverse, strands, identity, identity_of_each)
        starts, ends, is_reverse = found.T
        return Amplicons(starts, ends, is_reverse.astype(bool))

    def check(self, sample: Sequences, n_sequences: int, n_found: int, orientation: str, identity: float) -> None:
        """Raise ValueError with the cause if the primers seem written wrongly, or not to suit the sequences.

        `sample` is some of the `n_sequences`, in `n_found` of which the primers were found.
        """
        sure_identity = min(identity, SURE_IDENTITY)
        n_sure = self._count(sample, sure_identity)
        self._check_for_reverse_complements(sample, n_sure)
        may_be_swapped = orientation != "reverse" and n_sure >= MIN_REVERSED
        if may_be_swapped and self._count(sample, sure_identity, "forward") < MIN_FOUND * n_sure:
            raise ValueError(
                "f_primer and r_primer seem to be swapped: they match only the reverse complement of the sequences. "
                "Exchange them. If you do want that strand, use extract-reads with read_orientation 'reverse'."
            )
        # One good site and one chance site can reach the identity together, so `n_found` alone proves nothing.
        n_needed = min(MIN_FOUND * n_sequences, ENOUGH_FOUND)
        n_close = self._count(sample, CLOSE_IDENTITY)
        if n_sure < MOSTLY_FOUND * len(sample) and n_close / len(sample) * n_sequences < n_needed:
            raise ValueError(self._unsuited(sample, n_close))
        if n_found < n_needed:
            raise ValueError(
                f"The primers find {n_found:,} amplicons with identity {identity:g} and read_orientation "
                f"{orientation!r}, although they suit the sequences. Try the defaults of those two."
            )

    def _count(self, sample: Sequences, identity: float, orientation: str = "both") -> int:
        return int(self.find(sample, identity, orientation, each=True).found.sum())

    def _check_for_reverse_complements(self, sample: Sequences, n_sure: int) -> None:
        for names in ["r_primer"], ["f_primer"], ["f_primer", "r_primer"]:
            mended = {name: _reverse_complement(getattr(self, name)) for name in names}
            n_if_mended = replace(self, **mended)._count(sample, CLOSE_IDENTITY)
            if n_if_mended > 2 * n_sure + MIN_FOUND * len(sample):
                verb = "seems" if len(names) == 1 else "seem"
                advice = " and ".join(f"{name} {decode(primer)}" for name, primer in mended.items())
                raise ValueError(
                    f"{' and '.join(names)} {verb} to be reverse-complemented: the pair matches {n_sure:,} of "
                    f"{len(sample):,} sequences tried, and {n_if_mended:,} with {advice}. Write each primer from its "
                    "5' end, as it was ordered."
                )

    def _unsuited(self, sample: Sequences, n_close: int) -> str:
        from q2_taxoclass.search.kernels.primers import site_identities

        def share(primer: bytes) -> float:
            both = (site_identities(*sample.arrays, _as_array(one)) for one in (primer, _reverse_complement(primer)))
            return float((np.maximum(*both) >= CLOSE_IDENTITY).mean())

        return (
            f"The primers find almost nothing: of {len(sample):,} sequences tried, {share(self.f_primer):.0%} have a "
            f"site for f_primer, {share(self.r_primer):.0%} for r_primer, and {n_close:,} have both in order. "
            "Check that the primers are for this marker and have no adapters or barcodes. A reference that is cut to "
            "the amplicon already has no primer sites, and needs no primers."
        )


def _as_array(codes: bytes) -> np.ndarray:
    return np.frombuffer(codes, np.uint8).copy()


def _reverse_complement(codes: bytes) -> bytes:
    return Sequences.pack([codes]).take(np.zeros(1, np.int64), np.ones(1, bool)).bases.tobytes()


def require_one_pair(f_primer: str | None, r_primer: str | None, action: str) -> None:
    if "," in f"{f_primer}{r_primer}":
        raise ValueError(
            f"{action} takes one pair of primers, and got a pool. Run it for each pair. The fit actions take pools."
        )
