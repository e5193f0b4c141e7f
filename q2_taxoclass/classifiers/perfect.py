"""The perfect classifier of Ziemski et al. (2021): a look-up of exact sequences."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.sequences import Sequences, ranges
from q2_taxoclass.pipeline.scoring import Scorer, SequenceScorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, check_array
from q2_taxoclass.runtime.parameters import parameter, random_state_parameter


@dataclass(kw_only=True, eq=False, repr=False)
class Perfect(Classifier):
    """Perfect classifier.

    Looks each read up in the reference, and shares the probability among the taxa that have exactly that sequence.
    Any other read is Unassigned. It shows the upper limit in evaluations, and is not meant for real samples.
    """

    method = "perfect"
    in_sample = True

    count_copies: bool = parameter(
        False,
        "Weigh each taxon by the share of its sequences that match. Without this, as in the paper, one stray copy "
        "counts as much as a hundred, so that other classifiers can do better.",
    )
    random_state: int = random_state_parameter("Seed for choosing among tied taxa, once for each distinct sequence.")

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        pairs = np.column_stack([reference.sequences.digests()[:, 0], reference.taxa.astype(np.uint64)])
        pairs, copies = np.unique(pairs, axis=0, return_counts=True)
        taxa = pairs[:, 1].astype(np.int32)
        likelihoods = copies / reference.sizes[taxa] if self.count_copies else np.ones(len(taxa))
        # A random factor too small to reach or miss a confidence decides ties, here and in the stock action alike.
        tie_breaks = np.random.default_rng(int(self.random_state)).uniform(-ROUNDING / 4, ROUNDING / 4, len(taxa))
        return {"digests": pairs[:, 0].copy(), "taxa": taxa, "likelihoods": likelihoods * (1 + tie_breaks)}

    def _check(self, model: Model) -> None:
        digests = check_array(model.arrays, "digests", np.uint64)
        check_array(model.arrays, "taxa", np.int32, len(digests), below=len(model.taxonomy))
        check_array(model.arrays, "likelihoods", np.float64, len(digests))

    def _make_scorer(self, model: Model) -> Scorer:
        return PerfectScorer(
            n_taxa=len(model.taxonomy),
            digests=model.arrays["digests"],
            taxa=model.arrays["taxa"],
            likelihoods=model.arrays["likelihoods"],
            is_blake2="is_blake2" in model.arrays,
        )


@dataclass
class PerfectScorer(SequenceScorer):
    """One entry for each distinct sequence and taxon that has it, sorted by the sequence's digest."""

    empty_reason = Reason.NO_EXACT_MATCH.text

    n_taxa: int
    digests: np.ndarray
    taxa: np.ndarray
    likelihoods: np.ndarray
    is_blake2: bool  # Files before format 3 hold another hash, and not the sequences from which to make ours.

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        digests = reads.digests()[:, 0]
        if self.is_blake2:
            digests = np.frombuffer(b"".join(blake2b(read, digest_size=8).digest() for read in reads), "<u8")
        starts = np.searchsorted(self.digests, digests, "left")
        ends = np.searchsorted(self.digests, digests, "right")
        rows, entries = ranges(starts, ends)
        taxa = self.taxa[entries]
        return Posterior.from_entries(len(reads), rows, taxa, self.likelihoods[entries] * np.exp(log_prior[taxa]))
