"""The prior: how common each taxon is expected to be in a sample, and how common those that the reference lacks.

A habitat, a table of weights and a checklist are three ways to make one. docs/methods/prior.md gives the rule by which
a classifier applies it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.names import Rank
from q2_taxoclass.core.organisms import Match, Way
from q2_taxoclass.core.taxonomy import Taxonomy, sum_over_lineages
from q2_taxoclass.runtime.arrays import Arrays, check_array, require


class PriorRule(NamedTuple):
    """How far a prior is trusted. A model stores these numbers.

    They were chosen on the V4 gut reads, the Human Microbiome Project and the first fold of the study, which
    benchmarks/habitats.py and benchmarks/study.py measure.
    """

    # A taxon that a table does not list gets this part of the mean weight of those that it does. With less, species
    # that were described after the table was made lose their reads to listed relatives. With more, a resident loses
    # its reads to the dozens of strangers that may share its amplicon.
    unlisted_weight: float = 0.05
    # The chance that a table is wrong about a read's relatives. That much probability stays where the read put it.
    # With 0.05, the gut's chosen species that had a confidence of 0.95 were right 83% of the time.
    distrust: float = 0.1
    # Where the prior tells two known taxa apart, the odds between them are raised to as much as this power. With 1, a
    # twentieth of the gut reads stop without need. With more than this, they get more wrong names and no more right.
    sharpness: float = 2.5
    # A prior may multiply the odds that a read is of a new taxon by as little as `least_new`, but only while the read
    # is near to a known one. That power falls to 1/e at `species_width` edits per base, and is gone at twice as many.
    # Few reads of one species are further from its reference than that.
    least_new: float = 0.01
    species_width: float = 0.02
    # For a classifier that measures no distances, a taxon with this probability is a clear match.
    clear_match: float = 0.9
    # Beside a habitat or weights, a checklist adds this share of the weight that its taxa have. That keeps the rarest
    # of them several times above the taxa that it does not list, and the commonest several times above the rarest.
    checklist_share: float = 0.25


@dataclass(frozen=True)
class Prior:
    """The weights are shares of a sample's reads, though only their ratios matter."""

    source: str  # 'habitat', 'weights' or 'checklist'
    taxonomy: Taxonomy
    rule: PriorRule
    listed: np.ndarray  # for each taxon, its weight, or 0 if it is not listed
    lacking: np.ndarray  # for each node, the weight of the organisms that would be a new child of it

    @classmethod
    def of_matches(
        cls, source: str, taxonomy: Taxonomy, rule: PriorRule, weighted: Iterable[tuple[Match, float]]
    ) -> "Prior":
        """Put each organism's weight where the reference has that organism, or where it would have it."""
        listed = np.zeros(len(taxonomy))
        of_clades = np.zeros(len(taxonomy.parents))
        lacking = np.zeros(len(taxonomy.parents))
        for match, weight in weighted:
            for node in match.nodes:
                # A taxon may be another's ancestor. Its own label means that taxon alone, and its name the clade.
                is_taxon = node < len(taxonomy) and (match.way == Way.LABEL or not taxonomy.has_children[node])
                target = listed if is_taxon else of_clades
                target[node] += weight / len(match.nodes)
            for node in match.clades:
                lacking[node] += weight / len(match.clades)

        # The weight of a whole clade says nothing of which member it is, nor of whether the reference has that member.
        n_taxa = sum_within(np.ones(len(taxonomy)), taxonomy)
        per_taxon = np.append(of_clades / n_taxa, 0)[taxonomy.lineages].sum(axis=1)
        listed += per_taxon[: len(taxonomy)]
        lacking += np.where(taxonomy.has_children, per_taxon * n_taxa, 0)
        total = listed.sum() or 1
        return cls(source, taxonomy, rule, listed / total, lacking / total)

    @classmethod
    def of_taxa(cls, taxonomy: Taxonomy, rule: PriorRule, weights: np.ndarray) -> "Prior":
        """Return the prior of a table that has a weight for each taxon, and for nothing else."""
        return cls("weights", taxonomy, rule, weights, np.zeros(len(taxonomy.parents)))

    @property
    def arrays(self) -> Arrays:
        return {"weights": self.listed, "lacking": self.lacking}

    @classmethod
    def from_arrays(cls, source: str, taxonomy: Taxonomy, rule: PriorRule, arrays: Arrays) -> "Prior":
        listed = check_array(arrays, "weights", np.float64, len(taxonomy))
        require(listed.any(), "weights")
        return cls(source, taxonomy, rule, listed, check_array(arrays, "lacking", np.float64, len(taxonomy.parents)))

    def within(self, checklist: "Prior") -> "Prior":
        """Return the prior in which the checklist says which taxa are there, and this one how common they are."""
        is_there = checklist.listed > 0
        scale = self.rule.checklist_share * self.listed[is_there].sum() or 1
        listed = np.where(is_there, self.listed + scale * checklist.listed, 0)
        lacking = self.lacking + scale * checklist.lacking
        return replace(checklist, listed=listed / listed.sum(), lacking=lacking / listed.sum())

    @property
    def is_complete(self) -> bool:
        """Whether it is a table of weights for this very reference, as q2-feature-classifier would take it."""
        return self.source == "weights" and bool(self.listed.all()) and not self.lacking.any()

    @property
    def unlisted_weight(self) -> float:
        return self.rule.unlisted_weight * self.listed.sum() / np.count_nonzero(self.listed)

    @cached_property
    def expected(self) -> np.ndarray:
        """The listed weights, and a weight for each taxon without a real name that is not listed itself.

        Such a taxon, 'g__Blautia; s__uncultured' for example, may be any member of its clade. It gets their mean.
        """
        taxonomy = self.taxonomy
        taxa = np.arange(len(taxonomy))
        named = taxonomy.ancestors_at(taxa, taxonomy.named_depths[taxa])
        is_unnamed = (named >= 0) & (taxonomy.ranks[named] < Rank.SPECIES) & (self.listed == 0)
        totals = sum_within(self.listed, taxonomy) + self.lacking
        means = totals / sum_within(np.ones(len(taxonomy)), taxonomy)
        return np.where(is_unnamed, means[named], self.listed)

    @cached_property
    def weights(self) -> np.ndarray:
        """A positive weight for every taxon, for the classifiers that know nothing of new ones."""
        if self.is_complete:
            return self.listed
        weights = self.expected + self.unlisted_weight
        return weights / weights.sum()

    @cached_property
    def is_foreign(self) -> np.ndarray:
        """For each node, whether nothing that is listed lies in it, or would."""
        holders = self.taxonomy.lineages[self.lacking > 0]
        return (sum_within(self.listed, self.taxonomy) == 0) & ~np.isin(np.arange(len(self.lacking)), holders)


def weights_of_new_taxa(lacking: np.ndarray, taxonomy: Taxonomy) -> dict[str, float]:
    """Return the weights of each node's new members as rows of a table, such as 'g__Blautia; unclassified'."""
    labels = taxonomy.labels[np.flatnonzero(lacking)] + f"{taxonomy.separator}unclassified"
    return dict(zip(labels, lacking[lacking > 0].tolist(), strict=True))


def sum_within(values: np.ndarray, taxonomy: Taxonomy) -> np.ndarray:
    """Return, for each node, the sum of these values of the taxa over all that lie in it."""
    return sum_over_lineages(taxonomy.lineages[: len(taxonomy)], values, len(taxonomy.parents))
