"""The classifier that we recommend."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.classifiers.naive_bayes import check_counts
from q2_taxoclass.classifiers.neighbors import calibration, model
from q2_taxoclass.classifiers.neighbors.library import Library, collect
from q2_taxoclass.core.arrays import Arrays, check_array, check_offsets, require
from q2_taxoclass.core.parameters import parameter, random_state_parameter
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.scoring import Scorer
from q2_taxoclass.core.sequences import MAX_LENGTH, Sequences

N_LISTED = 10  # of the taxa that are equally near


@dataclass(kw_only=True, eq=False, repr=False)
class Neighbors(Classifier):
    """Neighbors classifier (recommended).

    Aligns each read to its nearest reference sequences and weighs the taxa among them. It calibrates its confidences
    on the reference, and stops at a higher rank when a read looks like a taxon that the reference lacks.
    """

    method = "neighbors"
    citations = ("myers1999fast",)

    novelty: float = parameter(
        0.05,
        "Prior odds that a read's genus is missing from the reference, and likewise for each higher rank. Higher "
        "values give fewer wrong names for unknown organisms, and more known ones that stop above species.",
        low=0,
        high=1,
    )
    random_state: int = random_state_parameter("Seed for the sequences that are held out to calibrate.")

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        choice, gates, missing = calibration.calibrate(reference, int(self.random_state), self.n_jobs)
        arrays = collect(reference.sequences, reference.taxa, len(reference.taxonomy), self.n_jobs)
        return arrays | {"choice": choice, "gates": gates.ravel(), "missing": missing}

    def _check(self, model: Model) -> None:
        arrays, n_taxa = model.arrays, len(model.taxonomy)
        check_counts(arrays, n_taxa)
        taxa = check_array(arrays, "taxa", np.int32, below=n_taxa)
        require(len(np.unique(taxa)) == n_taxa and (np.diff(taxa) >= 0).all(), "taxa")
        check_array(arrays, "copies", np.int32, len(taxa), low=1, below=2**30)
        n_bases = len(check_array(arrays, "bases", np.uint8, below=16))
        require(
            n_bases and np.diff(check_offsets(arrays, "offsets", len(taxa), n_bases)).max() <= MAX_LENGTH, "offsets"
        )
        check_array(arrays, "choice", np.float64, len(calibration.DEFAULT_CHOICE), -1e3, 1e3)
        check_array(arrays, "gates", np.float64, calibration.default_gates(model.taxonomy.n_ranks).size, -1e3, 1e3)
        check_array(arrays, "missing", np.float64, model.taxonomy.n_ranks - 1)

    def _make_scorer(self, model: Model) -> Scorer:
        return NeighborsScorer(model)

    def _log_prior(self, weights: np.ndarray | None) -> np.ndarray:
        if weights is None:
            return model.default_log_prior(np.bincount(self.model.arrays["taxa"], self.model.arrays["copies"]))
        return super()._log_prior(weights)

    @property
    def outcomes(self) -> np.ndarray:
        return np.arange(len(self.model.taxonomy.lineages))


class NeighborsScorer(Scorer):
    def __init__(self, fitted: Model) -> None:
        arrays, self.taxonomy = fitted.arrays, fitted.taxonomy
        self.library = Library(arrays)
        gates = arrays["gates"].reshape(calibration.default_gates(self.taxonomy.n_ranks).shape)
        coefficients = model.Coefficients(arrays["choice"], gates, arrays["missing"])
        self.model = model.NeighborsModel(self.taxonomy, self.library.sizes, coefficients, fitted.settings["novelty"])

    def posterior(self, reads: Sequences, log_prior: np.ndarray) -> Posterior:
        return self.model.posterior(self.library.search(reads, log_prior), log_prior)

    def details(self, reads: Sequences) -> dict[str, list]:
        evidence = self.library.search(reads, np.zeros(len(self.taxonomy)))
        identities, names = [], []
        for span, (start, end) in zip(evidence.spans, pairwise(evidence.offsets), strict=True):
            least = evidence.distances[start:end].min(initial=span)
            nearest = self.taxonomy.labels[evidence.taxa[start:end][evidence.distances[start:end] == least]]
            more = [f"and {len(nearest) - N_LISTED:,} more"] if len(nearest) > N_LISTED else []
            identities.append(round(float(1 - least / span), 4))
            names.append(" | ".join([*nearest[:N_LISTED], *more]))
        return {"Identity": identities, "Nearest taxa": names}
