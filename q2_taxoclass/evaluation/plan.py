"""The plan of a cross-validation: everything that its jobs need, decided once."""

import dataclasses
import json
import logging
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance import samples
from q2_taxoclass.abundance.class_weights import pool_counts
from q2_taxoclass.abundance.samples import Samples
from q2_taxoclass.classifiers.naive_bayes.estimator import NaiveBayes
from q2_taxoclass.core.prior import PriorRule
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.core.weights import match_weights
from q2_taxoclass.evaluation import folds
from q2_taxoclass.evaluation.candidates import Candidate, parse_candidates
from q2_taxoclass.evaluation.settings import StudySettings
from q2_taxoclass.locate.screen import Screen, fit_screen
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.threads import count_threads, thread_map
from q2_taxoclass.runtime.wording import counted

logger = logging.getLogger(__name__)

# If more of the samples' reads than this get no taxon, the samples and the reference are probably of different regions.
MAX_LEFT_OUT = 0.5


@dataclass(frozen=True)
class Plan:
    settings: StudySettings
    candidates: list[Candidate]
    reference: Reference
    sample_ids: list[str]
    anchor_of: np.ndarray  # for each taxon
    fold_of_sequence: np.ndarray
    fold_of_sample: np.ndarray
    counts: sparse.csr_array  # samples x taxa; it has no rows if there are no samples
    ready_weights: np.ndarray  # for each taxon; empty if none were given
    screens: list[Screen]  # of each fold's training sequences, which all candidates share

    def weights(self, trained: np.ndarray, sample_rows: np.ndarray) -> dict[str, float] | None:
        """Return class weights over the taxa marked in `trained`: the ready-made ones, or else from these samples."""
        target = (np.cumsum(trained) - 1)[folds.remap(self.anchor_of, trained)]
        if len(self.ready_weights):
            weights = np.bincount(target, self.ready_weights)
        elif self.sample_ids:
            counts = samples.sum_columns(self.counts[sample_rows], target, trained.sum())
            weights = pool_counts(counts, self.settings)
        else:
            return None
        return dict(zip(self.reference.taxonomy.labels[np.flatnonzero(trained)], weights.tolist(), strict=True))

    def fold(self, number: int) -> folds.Fold:
        taxonomy, taxa = self.reference.taxonomy, self.reference.taxa
        train, test = np.flatnonzero(self.fold_of_sequence != number), np.flatnonzero(self.fold_of_sequence == number)
        test_sizes = np.bincount(taxa[test], minlength=len(taxonomy))
        target = folds.remap(self.anchor_of, test_sizes > 0)
        if self.sample_ids:
            rows = np.flatnonzero(self.fold_of_sample == number)
            sample_ids = [self.sample_ids[row] for row in rows]
            abundances = folds.distribute_reads(
                samples.sum_columns(self.counts[rows], target, len(taxonomy)), taxa[test]
            )
        else:
            shares = np.bincount(target, self.ready_weights, len(taxonomy)) if len(self.ready_weights) else test_sizes
            sample_ids = [f"fold-{number + 1}"]
            abundances = sparse.csr_array(shares[None, taxa[test]] / test_sizes[taxa[test]])
        used = np.flatnonzero(abundances.sum(axis=0))
        test, abundances = test[used], abundances[:, used]
        trained = np.bincount(taxa[train], minlength=len(taxonomy)) > 0
        expected = taxonomy.labels[folds.known_ancestors(taxonomy, trained)[taxa[test]]]
        weights = self.weights(trained, np.flatnonzero(self.fold_of_sample != number))
        return folds.Fold(
            self.screens[number], train, test, taxonomy.labels[taxa[test]], expected, sample_ids, abundances, weights
        )

    def write(self, file: IO[bytes]) -> None:
        reference = self.reference
        header = {
            "settings": dataclasses.asdict(self.settings),
            "candidates": [dataclasses.asdict(candidate) for candidate in self.candidates],
            "taxonomy": [reference.taxonomy.taxa, reference.taxonomy.separator],
            "ids": reference.ids,
            "repairs": reference.repairs,
            "sample_ids": self.sample_ids,
        }
        arrays: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        arrays |= (
            reference.screen.arrays | reference.taxonomy.arrays | vars(reference.sequences) | {"taxa": reference.taxa}
        )
        arrays |= {name: getattr(self.counts, name) for name in ("data", "indices", "indptr")}
        arrays |= {f"{i}/{name}": one for i, screen in enumerate(self.screens) for name, one in screen.arrays.items()}
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)

    @classmethod
    def read(cls, file: IO[bytes]) -> "Plan":
        with np.load(file) as stored:
            header = json.loads(stored["header"].tobytes())
            taxonomy = Taxonomy(*header["taxonomy"]).restore(stored)
            sequences, screen = Sequences(stored["bases"], stored["offsets"]), Screen.from_arrays(stored)
            shape = len(header["sample_ids"]), len(taxonomy)
            return cls(
                StudySettings(**header["settings"]),
                [Candidate(**candidate) for candidate in header["candidates"]],
                Reference(header["ids"], sequences, stored["taxa"], taxonomy, screen, header["repairs"]),
                header["sample_ids"],
                screens=[
                    Screen.from_arrays({name: stored[f"{fold}/{name}"] for name in screen.arrays})
                    for fold in range(header["settings"]["folds"])
                ],
                counts=sparse.csr_array((stored["data"], stored["indices"], stored["indptr"]), shape),
                **{name: stored[name] for name in ("anchor_of", "fold_of_sequence", "fold_of_sample", "ready_weights")},
            )


def plan_study(
    reference_reads: Any,
    reference_taxonomy: Any,
    table: Any,
    sample_reads: Any,
    class_weight: Any,
    candidates: pd.DataFrame | None,
    settings: StudySettings,
) -> Plan:
    """Check the inputs, turn real samples into counts of taxa, and draw the folds."""
    has_weights = table is not None or class_weight is not None
    parsed = parse_candidates(candidates, has_weights)
    if table is None and sample_reads is not None:
        raise ValueError("sample_reads were given without samples. Give the feature table too.")
    reference = Reference.build(reference_reads, reference_taxonomy, settings)
    ready_weights = np.empty(0)
    if class_weight is not None:
        matched = match_weights(class_weight, reference.taxonomy, PriorRule())
        ready_weights = matched.prior.weights
        reference.repairs += matched.remarks
    for repair in reference.repairs:
        logger.warning(repair)

    sample_ids: list[str] = []
    counts, fold_of_sample = sparse.csr_array((0, len(reference.taxonomy))), np.empty(0, np.int32)
    if table is not None:
        sample_ids, counts = _count_taxa(Samples.of(table), sample_reads, reference, settings)
        _check_enough(len(sample_ids), "samples with reads", settings.folds)
        fold_of_sample = folds.assign_folds(len(sample_ids), settings.folds, settings.random_state)

    _check_enough(len(reference.ids), "reference sequences", settings.folds)
    anchor_of = folds.find_anchors(reference, settings.folds, settings.n_jobs)
    if anchor_of is None:
        if has_weights:
            raise ValueError(
                f"Fewer than two taxa have {settings.folds} sequences, one for each fold, so a habitat cannot be "
                "simulated. Use fewer folds, shorten the labels to genus, or give neither samples nor class_weight."
            )
        anchor_of = np.zeros(len(reference.taxonomy), np.int64)
    fold_of = folds.assign_folds(len(reference.ids), settings.folds, settings.random_state, anchor_of[reference.taxa])
    trained = (reference.sequences.take(np.flatnonzero(fold_of != fold)) for fold in range(settings.folds))
    screens = [screen for screen, _ in thread_map(fit_screen, trained, min(count_threads(settings.n_jobs), 2))]
    return Plan(
        settings, parsed, reference, sample_ids, anchor_of, fold_of, fold_of_sample, counts, ready_weights, screens
    )


def _count_taxa(
    table: Samples, sample_reads: Any, reference: Reference, settings: StudySettings
) -> tuple[list[str], sparse.csr_array]:
    if (table.counts.data % 1).any():
        raise ValueError("The feature table has counts that are not whole numbers. Use raw read counts.")
    taxon_of = dict(zip(reference.ids, reference.taxa.tolist(), strict=True))
    if sample_reads is None and not taxon_of.keys().isdisjoint(table.features):
        taxa = np.array([taxon_of.get(feature, -1) for feature in table.features])
    else:
        reads = samples.feature_sequences(table.features, sample_reads)
        scoring = NaiveBayes(n_jobs=settings.n_jobs).fit_reference(reference).scoring()
        taxa = scoring.best_taxa(reads, settings.n_jobs)  # one each, as in the paper
    counts = samples.taxon_counts(table, samples.membership(taxa, len(reference.taxonomy)), MAX_LEFT_OUT)
    rows = np.flatnonzero(counts.sum(axis=1))
    if left_out := table.counts.sum() - counts.sum():
        reference.repairs.append(f"Left out {left_out:,.0f} of the samples' reads, which get no taxon.")
    if len(rows) < len(table.ids):
        empty = counted(len(table.ids) - len(rows), "sample")
        reference.repairs.append(f"Left out {empty} in which no read gets a taxon.")
    return [table.ids[row] for row in rows], counts[rows]


def _check_enough(n_items: int, what: str, n_folds: int) -> None:
    if n_items < n_folds:
        raise ValueError(f"There are {n_items} {what}, and each of the {n_folds} folds needs one. Use fewer folds.")
