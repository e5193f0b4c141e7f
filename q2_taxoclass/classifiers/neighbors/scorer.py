"""Neighbors' steps for a batch of reads: search, score the clades, apply the prior."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.classifiers.neighbors.constants import Constants
from q2_taxoclass.classifiers.neighbors.features import CladeScores
from q2_taxoclass.classifiers.neighbors.library import Library
from q2_taxoclass.classifiers.neighbors.network import Network
from q2_taxoclass.core.locate import Located
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.scoring import Scorer
from q2_taxoclass.search.hits import Hits

N_LISTED = 10  # of the taxa that are equally near
CLADES_PER_BATCH = 1 << 20


class Evidence(NamedTuple):
    """All that is found out about some reads. It does not depend on class weights or on the odds of new clades."""

    hits: Hits
    scores: CladeScores
    chimeras: np.ndarray  # as `find_chimeras` gives them


class Prior(NamedTuple):
    odds: np.ndarray  # for each rank, the odds of a new clade as a multiple of those that the network was fitted with
    species_rank: int  # counted from 0
    shares_ties: bool  # whether equally near species get equal shares, however many references each has
    margins: np.ndarray  # for each rank, the edits by which a named reference may be further and still give the name
    ratios: np.ndarray  # for each taxon, its class weight over the share that the network takes it to have
    weights: np.ndarray  # for each clade, the greatest class weight in it


class NeighborsScorer(Scorer):
    def __init__(self, library: Library, network: Network, constants: Constants) -> None:
        self.library, self.network, self.constants, self.tree = library, network, constants, library.tree

    def reads_per_batch(self, n_taxa: int) -> int:
        most_taxa = np.sort(np.diff(self.library.owners.starts))[-int(self.constants.n_hits) :].sum()
        return max(CLADES_PER_BATCH // min(int(most_taxa), n_taxa), 1)

    def prior(self, weights: np.ndarray | None, novelty: float, shares_ties: bool = False) -> Prior:
        taxonomy, tree, constants = self.library.taxonomy, self.tree, self.constants
        is_above_species = np.arange(1, taxonomy.n_ranks + 1) < taxonomy.species_rank
        odds = np.where(is_above_species, novelty / constants.fitted_novelty, 1.0)
        odds[0] = 0  # A read that passed the screen keeps its domain.
        species = taxonomy.species_rank - 1, shares_ties
        if weights is None:
            return Prior(odds, *species, constants.name_margin * is_above_species, np.ones(len(taxonomy)), np.ones(len(tree.nodes)))
        shares = self.library.sizes**constants.size_power
        heaviest = np.zeros(len(tree.nodes) + 1)
        np.maximum.at(heaviest, np.column_stack([taxonomy.lineages[: len(taxonomy)], tree.leaves]), weights[:, None])
        ratios = (weights / shares * shares.sum()) ** constants.weight_power
        return Prior(odds, *species, np.zeros(len(odds)), ratios.clip(min=1e-100), heaviest[:-1])

    def evidence(self, reads: Located) -> Evidence:
        from q2_taxoclass.classifiers.neighbors.kernels.chimeras import find_chimeras
        from q2_taxoclass.classifiers.neighbors.kernels.features import score_clades

        library, constants, none = self.library, self.constants, np.empty((0, 3), np.int64)
        hits = library.index.search(reads.stretches, int(constants.n_hits), compare=True)
        scores, _ = score_clades(hits, library.index.usual_length, library.owners, self.tree, self.network, constants, none)
        return Evidence(hits, scores, find_chimeras(hits, library.owners, library.taxonomy.lineages, constants))

    def posterior(self, evidence: Evidence, prior: Prior) -> Posterior:
        from q2_taxoclass.classifiers.neighbors.kernels.prior import apply_prior

        lineages = self.library.taxonomy.lineages
        arrays = apply_prior(evidence.scores, evidence.chimeras, self.tree, lineages, prior, self.constants)
        return Posterior(*arrays, follows_majority=True)

    def details(self, evidence: Evidence) -> dict[str, list]:
        hits, scores, chimeras = evidence
        labels, identities = self.library.taxonomy.labels, hits.identity
        is_taxon = self.tree.n_children[scores.clades["clade"]] == 0
        rows: list[tuple[Any, ...]] = []
        for (start, end), hit, parents in zip(pairwise(scores.offsets), scores.nearest, chimeras, strict=True):
            if start == end:
                rows.append((None,) * 4)
                continue
            clades = scores.clades[start + 1 : end][is_taxon[start + 1 : end]]
            nearest = np.sort(self.tree.nodes[clades["clade"][clades["distance"] == clades["distance"].min()]])
            more = [f"and {len(nearest) - N_LISTED:,} more"] if len(nearest) > N_LISTED else []
            rows.append(
                (
                    round(float(identities[hit]), 4),
                    self.library.index.id_of(hits.table["reference"][hit]),
                    " | ".join([*labels[nearest[:N_LISTED]], *more]),
                    " | ".join(labels[parents[:2]]) if parents[0] >= 0 else "",
                )
            )
        names = ["Identity", "Nearest reference", "Nearest taxa", "Chimera of"]
        return {name: [row[i] for row in rows] for i, name in enumerate(names)}
