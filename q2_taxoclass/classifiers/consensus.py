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
from q2_taxoclass.search.hits import MAX_HITS, Hits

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
    """Read reads[i] has amounts[i] votes for taxa[i], from a hit of the merit merits[i]."""

    reads: np.ndarray
    taxa: np.ndarray
    amounts: np.ndarray
    merits: np.ndarray


class Poll(NamedTuple):
    """The votes of some reads' hits."""

    votes: Votes
    is_accepted: np.ndarray  # whether each read's best hit passes the thresholds. If not, it only gets its domain.
    chimeras: Chimeras


class RankedHits(NamedTuple):
    """Some hits, by read and then from the best to the worst."""

    reads: np.ndarray
    references: np.ndarray
    merits: np.ndarray


class ConsensusScorer(Scorer[Poll, np.ndarray]):
    def __init__(self, library: Library, rule: ChimeraRule, settings: dict[str, Any]) -> None:
        self.library = library
        self.rule = rule
        self.settings = settings
        self.n_accepted = MAX_HITS if settings["maxaccepts"] == "all" else settings["maxaccepts"]
        self.n_aligned = 2 * self.n_accepted + SPARE_HITS

    def reads_per_batch(self, usual: int, n_taxa: int) -> int:
        return min(usual, self.library.reads_per_batch(self.n_aligned))

    def prior(self, prior: Prior | None) -> np.ndarray:
        """Return what each hit's vote is multiplied by. The votes already follow the sizes of the taxa."""
        return np.ones(len(self.library.sizes)) if prior is None else prior.weights / self.library.sizes

    def evidence(self, reads: Located) -> tuple[Poll, Alignments]:
        hits = self.library.index.search(reads.stretches, self.n_aligned, compare=True)
        identity = hits.identity
        is_covering = hits.coverage >= self.settings["query_cov"] - ROUNDING
        passes = is_covering & (identity >= self.settings["perc_identity"] - ROUNDING)
        # Hits that pass come first, then those that cover enough, each kind in order of identity.
        merits = identity + np.where(is_covering, 2, 0) + np.where(passes, 2, 0)

        votes = self._without_interim(self._votes(self._voters(hits, merits, passes)))
        is_accepted = np.bincount(rows_of(hits.offsets)[passes], minlength=len(reads.stretches)) > 0
        chimeras = Chimeras.find(hits, self.library, self.rule)
        return Poll(votes, is_accepted, chimeras), Alignments(self.library, hits, -merits.astype(np.float32), chimeras)

    def _voters(self, hits: Hits, merits: np.ndarray, passes: np.ndarray) -> RankedHits:
        """Return the hits that may vote: a read's best, and unless `top_hits_only` its others that pass."""
        reads = rows_of(hits.offsets)
        order = np.lexsort((-merits, reads))
        ranked_merits = merits[order]
        may_vote = ranked_merits == ranked_merits[hits.offsets[reads]]
        if not self.settings["top_hits_only"]:
            may_vote |= passes[order]
        order = order[may_vote]
        return RankedHits(reads[order], hits.table["reference"][order], merits[order])

    def _votes(self, voters: RankedHits) -> Votes:
        """Give a vote to each of a read's `n_accepted` best records. Those that tie for the last places share them."""
        copies = self.library.sequence_copies[voters.references]
        n_before = offsets_of(copies)[:-1]
        n_better = n_before - n_before[np.searchsorted(voters.reads, voters.reads)]  # records of the same read's hits

        starts_tie = (np.diff(voters.reads, prepend=-1) != 0) | (np.diff(voters.merits, prepend=-1) != 0)
        tie_of_hit = np.cumsum(starts_tie) - 1
        places_left = self.n_accepted - n_better[starts_tie]
        n_tied = np.bincount(tie_of_hit, copies, len(places_left))
        shares = (places_left / n_tied).clip(0, 1)[tie_of_hit]

        owners = self.library.owners
        voting = np.flatnonzero(shares)
        references = voters.references[voting]
        rows, entries = ranges(owners.starts[references], owners.starts[references + 1])
        hits = voting[rows]
        return Votes(
            voters.reads[hits], owners.taxa[entries], shares[hits] * owners.copies[entries], voters.merits[hits]
        )

    def _without_interim(self, votes: Votes) -> Votes:
        """Drop the votes for interim names and hybrids that are no nearer than a species of their genus.

        The genus keeps its total.
        """
        kinds = self.library.taxonomy.kinds[votes.taxa]
        is_interim = (kinds == Kind.INTERIM) | (kinds == Kind.HYBRID)
        if not is_interim.any():
            return votes
        # Each pair of a read and a genus gets a number.
        _, pairs = np.unique(votes.reads << 32 | self.library.genera[votes.taxa], return_inverse=True)
        is_real = kinds <= Kind.STRAIN
        best_real = np.full(len(pairs), -np.inf)
        np.maximum.at(best_real, pairs[is_real], votes.merits[is_real])
        is_kept = ~is_interim | (votes.merits > best_real[pairs])
        scales = np.bincount(pairs, votes.amounts) / np.bincount(pairs, np.where(is_kept, votes.amounts, 0))
        scaled = votes._replace(amounts=votes.amounts * scales[pairs])
        return Votes(*(values[is_kept] for values in scaled))

    def posterior(self, evidence: Poll, prior: np.ndarray) -> Posterior:
        taxonomy = self.library.taxonomy
        votes = evidence.votes
        keys, key_of_vote = np.unique(votes.reads * len(taxonomy) + votes.taxa, return_inverse=True)
        reads, taxa = np.divmod(keys, len(taxonomy))
        amounts = np.bincount(key_of_vote, votes.amounts, len(keys)) * prior[taxa]
        n_reads = len(evidence.is_accepted)
        posterior = Posterior.from_entries(n_reads, reads, taxa, amounts)._replace(follows_majority=True)

        # A chimera keeps the ranks that its parents share, and a read without an accepted hit no more than its domain.
        domain_depths = np.zeros(n_reads, int)
        np.maximum.at(domain_depths, reads, self.library.domain_depths[self.library.tree.leaves[taxa]])
        limits = evidence.chimeras.depths
        return posterior.limited(np.where(evidence.is_accepted | (limits == 0), limits, domain_depths), taxonomy)
