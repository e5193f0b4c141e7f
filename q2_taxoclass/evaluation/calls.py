"""A study's calls with their reads, and what can be said of them without knowing the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.samples import Samples
from q2_taxoclass.classifiers.neighbors.novelty import Novelty
from q2_taxoclass.core.names import Kind, Rank
from q2_taxoclass.core.taxonomy import UNASSIGNED, Taxonomy, label_key
from q2_taxoclass.evaluation.spelling import lineage_keys, renamings, taxonomy_of
from q2_taxoclass.reference.clades import LEVELS

SAME, DEEPER, SHALLOWER, CONFLICT = CHANGES = "the same", "deeper", "shallower", "in conflict"
# The table has one confidence for a call. Of the doubt in a species, about so much is doubt in its genus.
DOUBT_ABOVE = 0.1
# Novelty multiplies the odds of a wrong name by at most this. It is about 4 where four in five species are new.
MOST_FACTOR = 4


@dataclass(frozen=True)
class Calls:
    """`table` has a row for each feature, with Taxon, Reads, Reason and perhaps other columns of `classify`."""

    table: pd.DataFrame
    samples: Samples | None  # whose features are the rows of the table

    @classmethod
    def of(cls, classification: Any, samples: Any = None) -> "Calls":
        table = (
            classification
            if isinstance(classification, pd.DataFrame)
            else pd.Series(classification, name="Taxon").to_frame()
        )
        if "Taxon" not in table or table.empty or not table.index.is_unique:
            raise ValueError("The classification needs one row for each feature, and a column called Taxon.")
        table = table.filter(["Taxon", "Confidence", "Identity", "Reason", "Candidates"]).rename(index=str)
        counted = None if samples is None else Samples.of(samples)
        if counted:
            features = pd.Index(counted.features).astype(str)
            if len(missing := features.difference(table.index, sort=False)):
                raise ValueError(
                    f"{len(missing):,} of {len(features):,} features of the table have no call (first: "
                    f"{missing[0]!r:.60}). Give the table whose representative sequences were classified."
                )
            table = table.loc[features]
        numbers = {
            name: pd.to_numeric(table[name], "coerce").where(lambda one: one.between(0, 1))
            for name in table.filter(["Confidence", "Identity"])
        }
        table = table.assign(**numbers, Reads=counted.counts.sum(axis=0) if counted else 1.0).dropna(axis=1, how="all")
        return cls(table.assign(Reason=table.get("Reason", "")).fillna({"Reason": "", "Candidates": ""}), counted)

    @cached_property
    def reads(self) -> np.ndarray:
        return self.table["Reads"].to_numpy()

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return taxonomy_of(self.table["Taxon"])

    @cached_property
    def nodes(self) -> np.ndarray:
        """Each feature's node, or -1."""
        codes, labels = pd.factorize(self.table["Taxon"])
        numbers = self.taxonomy.numbers | {UNASSIGNED: -1}
        return np.array([numbers.get(label_key(label), -1) for label in labels] + [-1])[codes]

    @cached_property
    def named(self) -> pd.DataFrame:
        """Whether each feature has one real name at each rank. Several that are joined are none."""
        taxonomy, (titles, columns) = self.taxonomy, self.taxonomy.columns
        is_real = (taxonomy.kinds <= Kind.STRAIN) & np.array(["/" not in name.bare for name in taxonomy.names])
        of_lineages = np.append(np.where(is_real, columns, -1), -1)[taxonomy.lineages]
        by_node = (of_lineages[:, :, None] == np.arange(len(titles))).any(axis=1)
        return pd.DataFrame(by_node[self.nodes] & (self.nodes >= 0)[:, None], self.table.index, titles)

    @cached_property
    def last_ranks(self) -> np.ndarray:
        """The title of each feature's deepest rank that has a name, or Unassigned."""
        depths = (self.named.to_numpy() * np.arange(1, self.named.shape[1] + 1)).max(axis=1)
        return np.array([UNASSIGNED, *self.named.columns], object)[depths]

    def by_sample(self, marks: np.ndarray) -> np.ndarray:
        """Return the share of each sample's reads that each column of `marks` has."""
        counts = self.samples.counts if self.samples else sparse.csr_array(self.reads[None])
        return counts @ marks.astype(float) / counts.sum(axis=1).clip(min=1e-300)[:, None]

    def chances_of_error(self, rank: str, novelty: Novelty | None) -> np.ndarray:
        """Return the chance that each feature has a wrong name at this rank, allowing for the study's novelty."""
        doubt = (1 - self.table["Confidence"].fillna(1).to_numpy()) * np.where(self.last_ranks == rank, 1, DOUBT_ABOVE)
        if novelty:
            level = LEVELS[Rank[rank.upper()]]
            estimated, assumed = (one[:, level].clip(1e-6, 1 - 1e-6) for one in novelty[:2])
            factors = np.ones(len(doubt))
            factors[self.table["Identity"].notna()] = estimated / (1 - estimated) * (1 - assumed) / assumed
            factors = factors.clip(1, MOST_FACTOR)  # Known organisms get wrong names too, however few are new.
            doubt = doubt * factors / (doubt * factors + 1 - doubt)
        return doubt * self.named[rank].to_numpy()

    def changes_from(self, other: Mapping[Any, Any]) -> pd.DataFrame:
        """Return each shared feature's two calls, its reads, and how ours differs from the other."""
        others = pd.Series(other).rename(index=str).reindex(self.table.index).dropna()
        if others.empty:
            raise ValueError("The two classifications have no feature in common. Give calls for the same features.")
        own_keys, other_keys = lineage_keys(self.taxonomy), lineage_keys(taxonomy_of(others))
        renamed, table = (
            renamings(own_keys, other_keys),
            self.table.loc[others.index, ["Taxon", "Reads"]].assign(Other=others),
        )

        def change(own: str, other: str) -> str:
            ours = dict(key for key, _ in own_keys.get(label_key(own), []) if all(key) and key[1] != "unassigned")
            theirs = dict(
                renamed.get(key, key)
                for key, _ in other_keys.get(label_key(other), [])
                if all(key) and key[1] != "unassigned"
            )
            if (shared := max(ours.keys() & theirs.keys(), default=0)) and ours[shared] != theirs[shared]:
                return CONFLICT  # Above the last shared rank, a difference is one between the two references.
            own_depth, other_depth = max(ours, default=0), max(theirs, default=0)
            return SAME if own_depth == other_depth else DEEPER if own_depth > other_depth else SHALLOWER

        codes, pairs = pd.MultiIndex.from_frame(table[["Taxon", "Other"]]).factorize()
        return table.assign(Change=np.array([change(*pair) for pair in pairs], object)[codes])
