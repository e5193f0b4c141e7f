"""Which of the shipped habitats the samples of a study look like, and which of their ties a habitat would settle."""

from functools import cache
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.call_text import WrittenCall
from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organisms import Matcher
from q2_taxoclass.core.prior import PriorRule
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.data.habitats import HABITATS, read_habitat
from q2_taxoclass.evaluation.calls import StudyCalls
from q2_taxoclass.pipeline.settings import DEFAULT_CONFIDENCE

# An organism is typical of a habitat if this share of the habitat's samples have it. Rarer ones include contaminants.
MIN_PREVALENCE = 0.1
# A sample fits a habitat if this share of its reads is typical of it. In most human samples over 0.7 is, and in most
# samples of horse dung or soil under 0.2.
MIN_TYPICAL = 0.5
# The same for the features of a study without reads, where the many rare ones count as much as the common ones. Human
# studies have 0.37 to 0.63, and those of horses and soil 0.04 to 0.33, so this gives only a hint.
MIN_TYPICAL_FEATURES = 0.35
# The share that an organism is taken to have where a habitat lacks it, which is about what shotgun data can detect
UNSEEN_SHARE = 1e-4
NO_HABITAT = -1
RULE = PriorRule()


class Resemblance(NamedTuple):
    """A habitat is a place in HABITATS."""

    habitats: np.ndarray  # that each sample looks like, or NO_HABITAT
    typical_shares: np.ndarray  # [n_samples, n_habitats]: the share of the reads whose organism is typical
    favourites: np.ndarray  # [n_features, n_habitats]: the candidate to which the habitat would give a tie, or ''


def find_resemblance(calls: StudyCalls) -> Resemblance:
    """Give each sample, of the habitats that it fits, the one in which its reads are the most likely."""
    residents = Residents()
    organisms = [residents.of_call(call) for call in calls.distinct]
    shares = np.array([residents.shares[nodes].sum(axis=0) for nodes in organisms])
    prevalences = np.array([residents.prevalences[nodes].max(axis=0, initial=0) for nodes in organisms])

    typical_shares = calls.shares_by_sample(prevalences[calls.codes] >= MIN_PREVALENCE)
    log_likelihoods = calls.shares_by_sample(np.log(shares + UNSEEN_SHARE)[calls.codes])
    fits = typical_shares >= (MIN_TYPICAL if calls.samples else MIN_TYPICAL_FEATURES)
    likeliest = np.where(fits, log_likelihoods, -np.inf).argmax(axis=1)
    favourites = np.array([residents.favourites(call) for call in calls.distinct], object)
    return Resemblance(np.where(fits.any(axis=1), likeliest, NO_HABITAT), typical_shares, favourites[calls.codes])


class Residents:
    """The organisms of all the habitats in one tree. Each array has a row for a clade, and a column for a habitat."""

    def __init__(self) -> None:
        tables = [read_habitat(habitat) for habitat in HABITATS]
        self.taxonomy = taxonomy = Taxonomy(sorted({one.lineage for table in tables for one in table}), "; ")
        self.shares = np.zeros((len(taxonomy.parents), len(HABITATS)))
        self.prevalences = np.zeros_like(self.shares)  # A genus has that of its commonest species.
        for column, table in enumerate(tables):
            for resident in table:
                node = taxonomy.numbers[resident.lineage]
                clades = taxonomy.lineages[node, : taxonomy.depths[node]]
                self.shares[clades, column] += resident.share
                self.prevalences[clades, column] = np.maximum(self.prevalences[clades, column], resident.prevalence)
        self.unlisted_shares = RULE.unlisted_weight / np.array([len(table) for table in tables])
        self.match = cache(Matcher(taxonomy).match)

    def of_call(self, call: WrittenCall) -> list[int]:
        """Return the species or genera that a call may be. A higher clade lives in too many places to say anything."""
        is_new_above_species = call.reason and call.reason.is_new and call.reason != Reason.NEW_SPECIES
        if not call.names or is_new_above_species:
            return []
        if call.reason == Reason.TIE and (tied := {node for name in call.candidates for node in self._named(name)}):
            return list(tied)
        # Where no habitat has a species under the name that the reference gives it, its genus stands for it.
        match = self.match(";".join(call.names))
        return self._genera_and_species(match.nodes or match.clades)

    def favourites(self, call: WrittenCall) -> list[str]:
        """Return, for each habitat, the candidate of a tie that is far commoner there than the others, or ''.

        This is the rule of the prior, for candidates that the read fits equally well. A table shows no more than that.
        """
        if call.reason != Reason.TIE or not call.candidates:
            return [""] * len(HABITATS)
        shares = np.array([self.shares[self._named(name)].sum(axis=0) for name in call.candidates])
        odds = (shares + self.unlisted_shares) ** RULE.sharpness
        is_settled = (1 - RULE.distrust) * odds.max(axis=0) >= DEFAULT_CONFIDENCE * odds.sum(axis=0)
        is_settled &= shares.any(axis=0)
        commonest = np.array(call.candidates, object)[shares.argmax(axis=0)]
        return list(np.where(is_settled, commonest, ""))

    def _named(self, name: str) -> list[int]:
        return self._genera_and_species(self.match(name).nodes)

    def _genera_and_species(self, nodes: tuple[int, ...]) -> list[int]:
        return [node for node in nodes if self.taxonomy.ranks[node] >= Rank.GENUS]
