"""The steps of cross-validate on Greengenes V4, with one fit serving both habitats, and each result kept on disk."""

import argparse
import functools
import os
from collections.abc import Iterator
from typing import Any

import harness
import numpy as np
import pandas as pd
import peers

from q2_taxoclass import read_samples
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.evaluation.candidates import Candidate
from q2_taxoclass.evaluation.plan import Plan, plan_study
from q2_taxoclass.evaluation.settings import StudySettings
from q2_taxoclass.evaluation.study import TABLES, Study, collate, fit_candidate, score_calls, score_fold

HABITATS = ("gut", "soil")
CONFIDENCES = (0.5, 0.7)
KINDS = {"uniform": False, "weighted": True}


class Protocol:
    """Folds are counted from 1. Our constants were chosen on fold 1, so results come from the others."""

    def __init__(self, options: argparse.Namespace, length: int | None) -> None:
        self.options, self.length = options, length
        self.folder = options.work / "study" / str(length or "whole")
        self.folder.mkdir(parents=True, exist_ok=True)

    @functools.cached_property
    def plans(self) -> dict[str, Plan]:
        reference = harness.reference(self.options, "gg97-v4")
        settings = StudySettings(read_length=self.length, n_jobs=2)
        tables = {habitat: read_samples(self.options.data / f"samples/{habitat}-table.qza") for habitat in HABITATS}
        return {name: plan_study(*reference, table, None, None, None, settings) for name, table in tables.items()}

    def run(self, name: str, number: int, method: str, **settings: Any) -> None:
        """Score a peer, or one of our classifiers without and with weights, unless that has been done."""
        path = self.folder / f"{name}.{number}.json"
        if not path.exists():
            results = self._peer(name, number) if method in peers.PEERS else self._ours(name, number, method, settings)
            study = collate(list(results))
            with path.open("w") as file:
                study.write(file)

    def results(self, habitat: str, folds: list[int], names: str) -> Study:
        """Return the candidates that have been scored on all of these folds."""
        parts = []
        for first in sorted(self.folder.glob(f"{names}.{folds[0]}.json")):
            paths = [first.with_name(f"{first.name.split('.')[0]}.{number}.json") for number in folds]
            for path in paths if all(path.exists() for path in paths) else []:
                with path.open() as file:
                    parts.append(Study.read(file))
        study = collate(parts)
        return Study(**{name: _of_habitat(getattr(study, name), habitat) for name in TABLES}, notes=[])

    def _ours(self, name: str, number: int, method: str, settings: dict[str, Any]) -> Iterator[Study]:
        rule = "bottom-up" if method == "perfect" else "top-down"
        in_training = settings.get("weighting") == "training"
        fitted: Classifier | None = None
        for habitat in HABITATS[:1] if in_training else HABITATS:
            plan = self.plans[habitat]
            fold = plan.fold(number - 1)
            for kind in ["weighted"] if in_training else KINDS:
                if fitted is None or method == "perfect":
                    with harness.watching(os.getpid()) as cost:
                        fitted = fit_candidate(plan, fold, Candidate(name, method, KINDS[kind], rule, settings), 2)
                swapped = fold.weights if KINDS[kind] and fitted.model.weights is None else None
                study = score_fold(plan, fold, fitted.scoring(swapped), rule, CONFIDENCES, 2)
                study.jobs[["method", "fit_seconds", "megabytes"]] = method, cost.seconds, cost.megabytes
                yield study.named(f"{habitat}/{name}, {kind}", number, [])

    def _peer(self, name: str, number: int) -> Iterator[Study]:
        reference = self.plans[HABITATS[0]].reference
        folds = {habitat: plan.fold(number - 1) for habitat, plan in self.plans.items()}
        train, test = folds[HABITATS[0]].train, np.unique(np.concatenate([fold.test for fold in folds.values()]))
        sequences, reads = (
            dict(zip(map(str, part), map(decode, reference.sequences.take(part)), strict=True))
            for part in (train, test)
        )
        labels = dict(zip(sequences, reference.taxonomy.labels[reference.taxa[train]], strict=True))
        taxonomy, support, cost = peers.classify(name, self.options.work, sequences, labels, reads)
        calls = taxonomy.labels[support.cut(peers.CONFIDENCE)[0]]
        for habitat, fold in folds.items():
            observed = {peers.CONFIDENCE: calls[np.searchsorted(test, fold.test)]}
            study = score_calls(fold.expected, observed, fold.abundances, fold.sample_ids, reference.taxonomy.n_ranks)
            study.jobs[["method", "classified", "classify_seconds"]] = pd.DataFrame([[name, len(test), cost.seconds]])
            yield study.named(f"{habitat}/{name}", number, [])


def _of_habitat(table: pd.DataFrame, habitat: str) -> pd.DataFrame:
    rows = table[table["candidate"].str.startswith(f"{habitat}/")]
    return rows.assign(candidate=rows["candidate"].str.removeprefix(f"{habitat}/"))


def at_species(study: Study, confidence: float = 0.7) -> pd.DataFrame:
    summary = study.summary
    return summary[(summary["rank"] == 7) & (summary["confidence"] == confidence)].set_index("candidate")
