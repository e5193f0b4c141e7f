"""The one model of a read's errors, from which the templates, the chimeras and each read's origin follow.

A read is a copy of a template in which each base is wrong with some probability e, so each further edit makes a
template (1 - e) / e times less likely. Reads differ in quality, and their gaps show it: a read is expected to have
`per_base` edits for each base, and `per_gap` for each gap. Likelihoods are given as natural logarithms, in nats.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.matches import LEAST_ERROR_RATE, MOST_ERROR_RATE, Matches

# Organisms differ mostly by substitutions, and the limits on the fit keep their differences from passing for errors.
# Raw Illumina reads have up to 2% errors without any gaps, and Nanopore reads two or three errors for each gap.
MOST_GAPLESS_ERRORS = 0.02
EDITS_PER_GAP = (1, 3.5)
DISPERSION = (0.5, 3)  # A Poisson count has 1.
# A poor read has up to so many times the sample's errors. Any further gaps are differences between two organisms.
WORST_READ = 4
N_FITTING_STEPS = 8
FITTED_SURPLUS = 4  # nats, or about three standard deviations. Errors do not explain a read with a greater surplus.


class ErrorModel(NamedTuple):
    """The defaults are where a fit starts: few errors, unless a read's gaps show more."""

    per_base: float = 0.003
    per_gap: float = 2.5
    dispersion: float = 1  # the variance of a read's edits, divided by their expected number
    rate: float = np.nan  # the mean errors per base of the sample's reads

    @classmethod
    def fit(cls, matches: Matches, weights: np.ndarray) -> "ErrorModel":
        """Learn from the reads whose distance from their templates the model explains, and repeat with the new one."""
        model = cls()
        edits = np.minimum(matches.edits[:, 0], matches.mosaic_edits)
        for _ in range(N_FITTING_STEPS):
            is_used = model.surplus(edits, model.expected(matches)) < FITTED_SURPLUS
            if is_used.any():
                model = cls._regress(edits[is_used], matches.take(is_used), weights[is_used])
        return model

    @classmethod
    def _regress(cls, edits: np.ndarray, matches: Matches, weights: np.ndarray) -> "ErrorModel":
        def mean(values: np.ndarray) -> float:
            return float(np.average(values, weights=weights))

        rates = edits / matches.lengths
        gap_rates = matches.gaps / matches.lengths
        centred = gap_rates - mean(gap_rates)
        slope = mean(centred * rates) / max(mean(centred**2), float(np.finfo(float).tiny))
        per_gap = float(np.clip(slope, *EDITS_PER_GAP))
        most_per_base = MOST_GAPLESS_ERRORS + (EDITS_PER_GAP[1] - per_gap) * mean(gap_rates)
        per_base = float(np.clip(mean(rates - per_gap * gap_rates), LEAST_ERROR_RATE, most_per_base))
        expected = cls(per_base, per_gap).expected(matches)
        dispersion = float(np.clip(mean((edits - expected) ** 2 / expected), *DISPERSION))
        return cls(per_base, per_gap, dispersion, mean(rates))

    def expected(self, matches: Matches) -> np.ndarray:
        """Return the number of errors that each read is expected to have."""
        by_gaps = self.per_base * matches.lengths + self.per_gap * matches.gaps
        return np.fmin(by_gaps, WORST_READ * self.rate * matches.lengths + self.per_gap)

    def nats_per_edit(self, matches: Matches) -> np.ndarray:
        """Return, for each read, how much less likely one more edit makes a template."""
        rates = np.clip(self.expected(matches) / matches.lengths, LEAST_ERROR_RATE, MOST_ERROR_RATE)
        return np.log((1 - rates) / rates)

    def surplus(self, edits: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return how much likelier so many edits are as differences between two organisms than as errors alone.

        This is the log ratio of two Poisson likelihoods. It is 0 up to the expected number, and infinite for no match.
        """
        edits = np.maximum(edits, expected)
        return (edits * (np.log(edits / expected) - 1) + expected) / self.dispersion


def cost_of_differences(n_differences: np.ndarray, lengths: np.ndarray | float) -> np.ndarray:
    """Return the nats by which a new template must make its reads likelier, if it has so many differences.

    Errors could have made any of three other bases at any position, so a difference that some reads happen to share is
    to be expected. Each must make the reads likelier by as much as it was unlikely to be that very one.
    """
    return n_differences * np.log(3 * lengths)


def kept_by_consensus(n_reads: np.ndarray) -> np.ndarray:
    """Return about what share of one read's random errors the consensus of so many reads has.

    With 10% errors, simulated reads gave a third for three reads, and a thirtieth for nine.
    """
    return np.minimum(3 / np.maximum(n_reads, 1) ** 2, 1)
