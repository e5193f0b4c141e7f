"""The classifier that we recommend."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.expectations import sample_shares
from q2_taxoclass.classifiers.neighbors.fitting import Fitted, fit_network
from q2_taxoclass.classifiers.neighbors.network import N_VALUES, Network
from q2_taxoclass.classifiers.neighbors.novelty import SHAPE, Novelty, estimate_novelty
from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.pipeline.chimeras import ChimeraRule
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.clades import FAMILY, PHYLUM, SPECIES
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_array, check_constants, defaults, require
from q2_taxoclass.runtime.parameters import parameter, random_state_parameter
from q2_taxoclass.search.hits import MAX_HITS


@dataclass(kw_only=True, eq=False, repr=False)
class Neighbors(Classifier):
    """Neighbors classifier (recommended).

    Aligns each read to its nearest reference sequences and weighs the taxa among them. It takes short and long reads,
    accurate or noisy. It stops at a higher rank when a read is a chimera, or is unlike any taxon of the reference.
    """

    method = "neighbors"
    citations = ("myers1999fast",)

    novelty: float = parameter(
        Constants().fitted_novelty,
        "Prior odds that a read's genus is missing from the reference; those of the higher ranks follow it. Higher "
        "values give fewer wrong names for unknown organisms, and more known ones that stop above genus.",
        low=0,
        high=1,
    )
    random_state: int = random_state_parameter("Seed for the reference sequences that are tried as reads in fitting.")

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        library = Library.build(reference.sequences, reference.ids, reference.taxa, reference.taxonomy)
        return library.arrays | self.learn(library)

    def learn(self, library: Library) -> Arrays:
        """Return the arrays of the model that are not the library's."""
        constants = defaults(Constants)
        fitted = fit_network(library, constants, int(self.random_state), self.n_jobs)
        return {
            "network": fitted.network.values,
            "reaches": fitted.reaches,
            "trial_counts": fitted.trial_counts,
            "scoring": as_record(constants),
            "chimera_rule": as_record(ChimeraRule()),
        }

    def _check(self, model: Model) -> None:
        Library.from_arrays(model.arrays, model.taxonomy).check()
        check_array(model.arrays, "network", np.float32, N_VALUES, -1e3, 1e3)
        check_array(model.arrays, "reaches", np.float64, FAMILY - PHYLUM, 0, 1)
        check_array(model.arrays, "trial_counts", np.int32, SHAPE[0] * SHAPE[1], 0, 1 << 20)
        constants = check_constants(model.arrays, "scoring", Constants)
        require(1 <= constants.n_hits <= MAX_HITS, "scoring")
        check_constants(model.arrays, "chimera_rule", ChimeraRule)

    def _make_scorer(self, model: Model) -> NeighborsScorer:
        network = Network.of(model.arrays["network"])
        return NeighborsScorer(
            Library.from_arrays(model.arrays, model.taxonomy),
            Fitted(network, model.arrays["reaches"], model.arrays["trial_counts"]),
            check_constants(model.arrays, "scoring", Constants),
            check_constants(model.arrays, "chimera_rule", ChimeraRule),
            model.settings["novelty"],
        )

    def novelty_of(self, identities: np.ndarray) -> Novelty | None:
        """Estimate how much of a study is new from its features' identities, if the fit had trials to compare with."""
        scorer = cast(NeighborsScorer, self.scorer)
        if not (scorer.fitted.trial_counts.any() and len(identities)):
            return None
        assumed = sample_shares(scorer.library, scorer.constants)
        # A share that starts at 0 could never grow, so even a `novelty` of 0 leaves a little.
        assumed[:SPECIES] *= max(scorer.novelty / scorer.constants.fitted_novelty, 0.01)
        return estimate_novelty(scorer.fitted.trial_counts, assumed, identities)

    @property
    def outcomes(self) -> np.ndarray:
        return np.arange(len(self.model.taxonomy.lineages))
