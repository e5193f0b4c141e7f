"""The consensus of a read's best hits, by the rule of q2-feature-classifier's classify-consensus-vsearch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.classifiers.base import Classifier, Model
from q2_taxoclass.core.names import Kind
from q2_taxoclass.core.posterior import ROUNDING, Posterior
from q2_taxoclass.core.prior import Prior
from q2_taxoclass.core.sequences import offsets_of, ranges, rows_of
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.alignments import Alignments
from q2_taxoclass.pipeline.chimeras import ChimeraRule, Chimeras
from q2_taxoclass.pipeline.scoring import Scorer
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.arrays import Arrays, as_record, check_constants
from q2_taxoclass.runtime.parameters import parameter
from q2_taxoclass.search.hits import MAX_HITS

SPARE_HITS = 44  # are aligned beyond twice `maxaccepts`, because seeds rank the references only roughly


@dataclass(kw_only=True, eq=False, repr=False)
class Consensus(Classifier):
    """Consensus classifier.

    Lets a read's best hits vote, as classify-consensus-vsearch does. The confidence in classify is the share of the
    hits that must agree, like min_consensus there. With perc_identity 1 it names species by exact matches alone.
    """

    method = "consensus"
    citations = ("bokulich2018optimizing", "myers1999fast")
    example_settings = {"top_hits_only": True}  # noqa: RUF012

    perc_identity: float = parameter(0.8, "Hits with a lower identity to the read do not vote.", low=0, high=1)
    query_cov: float = parameter(0.8, "Hits that cover a lower share of the read do not vote.", low=0, high=1)
    maxaccepts: int | str = parameter(
        10,
        f"How many of the best hits vote; 'all' stands for {MAX_HITS:,}. Hits that tie for the last place share it.",
        low=1,
        high=MAX_HITS,
        words=("all",),
    )
    top_hits_only: bool = parameter(False, "Let only the hits with the highest identity vote.")

    def _train(self, reference: Reference, weights: np.ndarray | None, summary: dict[str, Any]) -> Arrays:
        library = Library.build(reference.sequences, reference.ids, reference.taxa, reference.taxonomy)
        return library.arrays | {"chimera_rule": as_record(ChimeraRule())}

    def _check(self, model: Model) -> None:
        Library.from_arrays(model.arrays, model.taxonomy).check()
        check_constants(model.arrays, "chimera_rule", ChimeraRule)

    def _make_scorer(self, model: Model) -> Scorer:
        rule = check_constants(model.arrays, "chimera_rule", ChimeraRule)
        return ConsensusScorer(Library.from_arrays(model.arrays, model.taxonomy), rule, model.settings)

    @property
    def outcomes(self) -> np.ndarray:
        return np.arange(len(self.model.taxonomy.lineages))


class Votes(NamedTuple):
    """Read reads[i] has votes[i] votes for taxa[i]."""

    is_accepted: (
        np.ndarray
    )  # whether each read's best hit passes the thresholds. If not, it votes for its domain alone.
    reads: np.ndarray
    taxa: np.ndarray
    votes: np.ndarray
    chimeras: Chimeras


class ConsensusScorer(Scorer[Votes, np.ndarray]):
    def __init__(self, library: Library, rule: ChimeraRule, settings: dict[str, Any]) -> None:
        self.library, self.rule, self.settings = library, rule, settings
        self.n_accepted = MAX_HITS if settings["maxaccepts"] == "all" else settings["maxaccepts"]

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        return min(usual, self.library.reads_per_batch(2 * self.n_accepted + SPARE_HITS))

    def prior(self, prior: Prior | None) -> np.ndarray:
        """Return what each hit's vote is multiplied by. The votes already follow the sizes of the taxa."""
        return np.ones(len(self.library.sizes)) if prior is None else prior.weights / self.library.sizes

    def evidence(self, reads: Located) -> tuple[Votes, Alignments]:
        library, settings, owners = self.library, self.settings, self.library.owners
        hits = library.index.search(reads.stretches, 2 * self.n_accepted + SPARE_HITS, compare=True)
        identity, is_covering = hits.identity, hits.coverage >= settings["query_cov"] - ROUNDING
        passes = is_covering & (identity >= settings["perc_identity"] - ROUNDING)
        # Hits that pass come first, then those that cover enough, each kind in order of identity.
        read_of, merit = rows_of(hits.offsets), identity + 2 * is_covering + 2 * passes
        order = np.lexsort((-merit, read_of))
        best = np.where(np.diff(hits.offsets), np.append(order, -1)[hits.offsets[:-1]], -1)
        is_top = merit[order] == merit[best[read_of]]
        order = order[is_top | (passes[order] & (not settings["top_hits_only"]))]

        read_of, references = read_of[order], hits.table["reference"][order]
        copies = library.sequence_copies[references]
        is_first = (np.diff(read_of, prepend=-1) != 0) | (np.diff(merit[order], prepend=-1) != 0)
        tie_of, before = np.cumsum(is_first) - 1, offsets_of(copies)
        places_left = self.n_accepted - (before[:-1] - before[np.searchsorted(read_of, read_of)])[is_first]
        shares = (places_left / np.bincount(tie_of, copies, len(places_left))).clip(0, 1)[tie_of]
        voters = np.flatnonzero(shares)
        voter_of, entries = ranges(owners.starts[references[voters]], owners.starts[references[voters] + 1])
        voters = voters[voter_of]
        ballots = self._without_interim(
            read_of[voters], owners.taxa[entries], shares[voters] * owners.copies[entries], merit[order][voters]
        )
        chimeras = Chimeras.find(hits, library, self.rule)
        return Votes(np.append(passes, False)[best], *ballots, chimeras), Alignments(
            library, hits, -merit.astype(np.float32), chimeras
        )

    def _without_interim(
        self, reads: np.ndarray, taxa: np.ndarray, votes: np.ndarray, merit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Drop the votes for interim names and hybrids that are no nearer than a species of their genus.

        The genus keeps its total.
        """
        kinds = self.library.taxonomy.kinds[taxa]
        if not (is_interim := (kinds == Kind.INTERIM) | (kinds == Kind.HYBRID)).any():
            return reads, taxa, votes
        groups = np.unique(reads << 32 | self.library.genera[taxa], return_inverse=True)[1]
        best_real = np.full(len(groups), -np.inf)
        np.maximum.at(best_real, groups[kinds <= Kind.STRAIN], merit[kinds <= Kind.STRAIN])
        kept = ~is_interim | (merit > best_real[groups])
        scales = np.bincount(groups, votes) / np.bincount(groups, votes * kept)
        return reads[kept], taxa[kept], (votes * scales[groups])[kept]

    def posterior(self, evidence: Votes, prior: np.ndarray) -> Posterior:
        taxonomy, depths = self.library.taxonomy, evidence.chimeras.depths
        keys, groups = np.unique(evidence.reads * len(taxonomy) + evidence.taxa, return_inverse=True)
        reads, taxa = np.divmod(keys, len(taxonomy))
        votes = np.bincount(groups, evidence.votes, len(keys)) * prior[taxa]
        posterior = Posterior.from_entries(len(depths), reads, taxa, votes)._replace(follows_majority=True)
        domain_depths = np.zeros(len(depths), int)
        np.maximum.at(domain_depths, reads, self.library.domain_depths[self.library.tree.leaves[taxa]])
        return posterior.limited(np.where(evidence.is_accepted | (depths == 0), depths, domain_depths), taxonomy)
