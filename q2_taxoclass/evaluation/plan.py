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
from q2_taxoclass.core.weights import match_habitat, match_weights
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
MAX_SCREENS_AT_ONCE = 2  # Fitting one holds a copy of its fold's training sequences.

# What a stored plan has as plain arrays
ARRAY_FIELDS = ("anchor_of", "fold_of_sequence", "fold_of_sample", "ready_weights")
SPARSE_PARTS = ("data", "indices", "indptr")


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
        position_among_trained = np.cumsum(trained) - 1
        targets = position_among_trained[folds.remap(self.anchor_of, trained)]
        if len(self.ready_weights):
            weights = np.bincount(targets, self.ready_weights)
        elif self.sample_ids:
            counts = samples.sum_columns(self.counts[sample_rows], targets, trained.sum())
            weights = pool_counts(counts, self.settings)
        else:
            return None
        labels = self.reference.taxonomy.labels[np.flatnonzero(trained)]
        return dict(zip(labels, weights.tolist(), strict=True))

    def fold(self, number: int) -> folds.Fold:
        taxonomy = self.reference.taxonomy
        train = np.flatnonzero(self.fold_of_sequence != number)
        held_out = np.flatnonzero(self.fold_of_sequence == number)
        sample_ids, abundances = self._test_samples(number, self.reference.taxa[held_out])
        in_some_sample = np.flatnonzero(abundances.sum(axis=0))
        test = held_out[in_some_sample]
        test_taxa = self.reference.taxa[test]

        is_trained = np.bincount(self.reference.taxa[train], minlength=len(taxonomy)) > 0
        known_ancestors = folds.known_ancestors(taxonomy, is_trained)
        return folds.Fold(
            screen=self.screens[number],
            train=train,
            test=test,
            truth=taxonomy.labels[test_taxa],
            expected=taxonomy.labels[known_ancestors[test_taxa]],
            sample_ids=sample_ids,
            abundances=abundances[:, in_some_sample],
            weights=self.weights(is_trained, np.flatnonzero(self.fold_of_sample != number)),
        )

    def _test_samples(self, number: int, held_out_taxa: np.ndarray) -> tuple[list[str], sparse.csr_array]:
        """Return the IDs of a fold's simulated samples, and the abundance of each held-out sequence in each."""
        n_taxa = len(self.reference.taxonomy)
        n_held_out = np.bincount(held_out_taxa, minlength=n_taxa)
        targets = folds.remap(self.anchor_of, n_held_out > 0)
        if self.sample_ids:
            rows = np.flatnonzero(self.fold_of_sample == number)
            counts = samples.sum_columns(self.counts[rows], targets, n_taxa)
            return [self.sample_ids[row] for row in rows], folds.distribute_reads(counts, held_out_taxa)

        of_taxa = np.bincount(targets, self.ready_weights, n_taxa) if len(self.ready_weights) else n_held_out
        of_sequences = of_taxa[held_out_taxa] / n_held_out[held_out_taxa]
        return [f"fold-{number + 1}"], sparse.csr_array(of_sequences[np.newaxis])

    def write(self, file: IO[bytes]) -> None:
        reference = self.reference
        header = {
            "settings": dataclasses.asdict(self.settings),
            "candidates": [dataclasses.asdict(candidate) for candidate in self.candidates],
            "taxa": reference.taxonomy.taxa,
            "separator": reference.taxonomy.separator,
            "ids": reference.ids,
            "repairs": reference.repairs,
            "sample_ids": self.sample_ids,
        }
        arrays: dict[str, Any] = {
            **{name: getattr(self, name) for name in ARRAY_FIELDS},
            **{name: getattr(self.counts, name) for name in SPARSE_PARTS},
            **reference.screen.arrays,
            **reference.taxonomy.arrays,
            "bases": reference.sequences.bases,
            "offsets": reference.sequences.offsets,
            "taxa": reference.taxa,
        }
        for fold, screen in enumerate(self.screens):
            arrays |= {f"{fold}/{name}": array for name, array in screen.arrays.items()}
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)

    @classmethod
    def read(cls, file: IO[bytes]) -> "Plan":
        with np.load(file) as stored:
            header = json.loads(stored["header"].tobytes())
            settings = StudySettings(**header["settings"])
            taxonomy = Taxonomy(header["taxa"], header["separator"]).restore(stored)
            sequences = Sequences(stored["bases"], stored["offsets"])
            screen = Screen.from_arrays(stored)
            screens = [
                Screen.from_arrays({name: stored[f"{fold}/{name}"] for name in screen.arrays})
                for fold in range(settings.folds)
            ]
            shape = len(header["sample_ids"]), len(taxonomy)
            return cls(
                settings=settings,
                candidates=[Candidate(**candidate) for candidate in header["candidates"]],
                reference=Reference(header["ids"], sequences, stored["taxa"], taxonomy, screen, header["repairs"]),
                sample_ids=header["sample_ids"],
                counts=sparse.csr_array(tuple(stored[name] for name in SPARSE_PARTS), shape),
                screens=screens,
                **{name: stored[name] for name in ARRAY_FIELDS},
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
    parsed_candidates = parse_candidates(candidates, has_weights)
    if table is None and sample_reads is not None:
        raise ValueError("sample_reads were given without samples. Give the feature table too.")
    reference = Reference.build(reference_reads, reference_taxonomy, settings)
    for habitat in sorted({candidate.habitat for candidate in parsed_candidates if candidate.habitat}):
        match_habitat(habitat, reference.taxonomy, PriorRule())  # One of other organisms is refused before any fit.
    ready_weights = np.empty(0)
    if class_weight is not None:
        matched = match_weights(class_weight, reference.taxonomy, PriorRule())
        ready_weights = matched.prior.weights
        reference.repairs += matched.remarks
    for repair in reference.repairs:
        logger.warning(repair)

    sample_ids: list[str] = []
    counts = sparse.csr_array((0, len(reference.taxonomy)))
    fold_of_sample = np.empty(0, np.int32)
    if table is not None:
        sample_ids, counts = _count_taxa(Samples.of(table), sample_reads, reference, settings)
        _check_enough(len(sample_ids), "samples with reads", settings.folds)
        fold_of_sample = folds.assign_folds(len(sample_ids), settings.folds, settings.random_state)

    _check_enough(len(reference.ids), "reference sequences", settings.folds)
    anchor_of = _find_anchors(reference, settings, has_weights)
    strata = anchor_of[reference.taxa]
    fold_of_sequence = folds.assign_folds(len(reference.ids), settings.folds, settings.random_state, strata)
    return Plan(
        settings=settings,
        candidates=parsed_candidates,
        reference=reference,
        sample_ids=sample_ids,
        anchor_of=anchor_of,
        fold_of_sequence=fold_of_sequence,
        fold_of_sample=fold_of_sample,
        counts=counts,
        ready_weights=ready_weights,
        screens=_fit_screens(reference, fold_of_sequence, settings),
    )


def _find_anchors(reference: Reference, settings: StudySettings, has_weights: bool) -> np.ndarray:
    """Return each taxon's anchor. If every sequence counts equally, one stratum will do for a reference without any."""
    anchor_of = folds.find_anchors(reference, settings.folds, settings.n_jobs)
    if anchor_of is not None:
        return anchor_of
    if has_weights:
        raise ValueError(
            f"Fewer than two taxa have {settings.folds} sequences, one for each fold, so a habitat cannot be "
            "simulated. Use fewer folds, shorten the labels to genus, or give neither samples nor class_weight."
        )
    return np.zeros(len(reference.taxonomy), np.int64)


def _fit_screens(reference: Reference, fold_of_sequence: np.ndarray, settings: StudySettings) -> list[Screen]:
    training_rows = (np.flatnonzero(fold_of_sequence != fold) for fold in range(settings.folds))
    n_threads = min(count_threads(settings.n_jobs), MAX_SCREENS_AT_ONCE)
    fitted = thread_map(fit_screen, map(reference.sequences.take, training_rows), n_threads)
    return [screen for screen, _ in fitted]


def _count_taxa(
    table: Samples, sample_reads: Any, reference: Reference, settings: StudySettings
) -> tuple[list[str], sparse.csr_array]:
    """Return the samples that have reads of the reference's taxa, and their counts of each taxon."""
    if (table.counts.data % 1).any():
        raise ValueError("The feature table has counts that are not whole numbers. Use raw read counts.")
    taxa = _taxa_of_features(table.features, sample_reads, reference, settings.n_jobs)
    counts = samples.taxon_counts(table, samples.membership(taxa, len(reference.taxonomy)), MAX_LEFT_OUT)
    n_left_out = table.counts.sum() - counts.sum()
    if n_left_out:
        reference.repairs.append(f"Left out {n_left_out:,.0f} of the samples' reads, which get no taxon.")
    rows = np.flatnonzero(counts.sum(axis=1))
    n_empty = len(table.ids) - len(rows)
    if n_empty:
        reference.repairs.append(f"Left out {counted(n_empty, 'sample')} in which no read gets a taxon.")
    return [table.ids[row] for row in rows], counts[rows]


def _taxa_of_features(features: list[str], sample_reads: Any, reference: Reference, n_jobs: int | str) -> np.ndarray:
    """Return one taxon for each feature, or -1: that of its reference sequence, or naive Bayes's, as in the paper."""
    taxon_of = dict(zip(reference.ids, reference.taxa.tolist(), strict=True))
    if sample_reads is None and not taxon_of.keys().isdisjoint(features):
        return np.array([taxon_of.get(feature, -1) for feature in features])
    reads = samples.feature_sequences(features, sample_reads)
    scoring = NaiveBayes(n_jobs=n_jobs).fit_reference(reference).scoring()
    return scoring.best_taxa(reads, n_jobs)


def _check_enough(n_items: int, what: str, n_folds: int) -> None:
    if n_items < n_folds:
        raise ValueError(f"There are {n_items} {what}, and each of the {n_folds} folds needs one. Use fewer folds.")
