"""What each of neighbors' rules gains: the accuracy with that rule alone switched off.

Each reference is fitted and searched once, and kept in the work folder. Only the steps after the search run again.
"""

import argparse
import contextlib
import logging
import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import harness
import numba
import numpy as np
import pandas as pd
import references
from judging import GENUS, RIGHT, SPECIES, WRONG, BestNames, MockCommunity, Truth, f_measure, mock_communities

from q2_taxoclass import NeighborsClassifier, classify, load_model, read_sequences, save_model
from q2_taxoclass.classifiers.neighbors.kernels import posterior
from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.core.posterior import Posterior, Support
from q2_taxoclass.core.sequences import record_batches
from q2_taxoclass.locate.stretches import locate
from q2_taxoclass.reference.clades import CLASS
from q2_taxoclass.reference.leaving_out import LeftOut, leave_out
from q2_taxoclass.search.hits import Hits

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import test_cases

SETS = [*references.NAMES, "gg97-v4", "its-benchmark"]
CONFIDENCE = 0.7
N_FAR_READS = 300


class Switch(NamedTuple):
    """How to switch a rule off"""

    stages: tuple[str, ...] = ()  # of kernels/posterior.py, which then do nothing
    constants: dict[str, float] = {}  # noqa: RUF012
    has_reaches: bool = True


RULES = {
    "None": Switch(),
    "Ties": Switch(stages=("mark_nearest_species",)),
    "One genome's variation": Switch(constants={"resolution": 0.0}),
    "No new species in a tie": Switch(stages=("absorb_new_species",)),
    "Strays": Switch(constants={"most_strays": 0.0}),
    "Doubt of lone labels": Switch(stages=("doubt_labels",)),
    "Names first": Switch(stages=("prefer_names",)),
    "Names first, within an edit": Switch(constants={"name_margin": 0.0}),
    "Genera first": Switch(stages=("prefer_genera",)),
    "Reaches": Switch(has_reaches=False),
}


class Searched(NamedTuple):
    hits: Hits
    on_target: np.ndarray
    left_out: LeftOut

    def posterior(self, scorer: NeighborsScorer) -> Posterior:
        evidence, _ = scorer.evidence_of(self.hits, self.left_out)
        return scorer.posterior(evidence, scorer.prior(None)).spread(self.on_target)

    def support(self, scorer: NeighborsScorer) -> Support:
        return self.posterior(scorer).support(scorer.library.taxonomy)


class Searches(NamedTuple):
    held_out: Searched
    held_out_truth: Truth
    copies: Searched  # of records that the reference has
    copies_truth: Truth
    far: Searched  # records whose whole class is hidden from them


def search(classifier: Any, reads: Any) -> Searched:
    _, packed = next(record_batches(reads, len(reads)))
    located = locate(packed, classifier.model.screen, "auto")
    scorer = classifier.scorer
    hits = scorer.library.index.search(located.stretches, int(scorer.constants.n_hits), compare=True, stops_early=True)
    return Searched(hits, located.on_target, LeftOut.nothing())


def search_without_class(scorer: NeighborsScorer) -> Searched:
    """Draw each class equally often."""
    library = scorer.library
    classes = library.tree.at_level(CLASS)[library.owners.taxa]
    chances = np.where(classes >= 0, 1 / library.tree.sizes[classes], 0)
    owners = np.random.default_rng(0).choice(len(chances), N_FAR_READS, p=chances / chances.sum())
    left_out = leave_out(library, owners, classes[owners])
    n_hits = int(scorer.constants.n_hits)
    hits = library.index.search(
        library.sequences_of(owners), n_hits, compare=True, hidden=left_out.hidden, stops_early=True
    )
    return Searched(hits, np.ones(len(owners), bool), left_out)


def prepared(options: argparse.Namespace, name: str) -> tuple[NeighborsScorer, Searches]:
    model_path = options.work / f"rules.{name}.{options.eighth}.taxoclass"
    searches_path = model_path.with_suffix(".pickle")
    if not searches_path.exists():
        split = references.any_split(options.data, name, options.eighth)
        copies = split._replace(reads=references.some_of(split.sequences))
        classifier = NeighborsClassifier(n_jobs=1).fit(split.sequences, split.labels)
        save_model(classifier, model_path)
        searches = Searches(
            search(classifier, split.reads),
            Truth.of(split),
            search(classifier, copies.reads),
            Truth.of(copies),
            search_without_class(classifier.scorer),
        )
        searches_path.write_bytes(pickle.dumps(searches))
    return load_model(model_path).scorer, pickle.loads(searches_path.read_bytes())


@numba.njit
def do_nothing(*arguments: Any) -> None:
    pass


@contextlib.contextmanager
def without_stages(stages: tuple[str, ...]) -> Iterator[None]:
    """Compile the kernel that calls the stages again, with some of them replaced."""
    with contextlib.ExitStack() as stack:
        for stage in stages:
            stack.enter_context(mock.patch.object(posterior, stage, do_nothing))
        if stages:
            recompiled = numba.njit(error_model="numpy")(posterior._fill_posteriors.py_func)
            stack.enter_context(mock.patch.object(posterior, "_fill_posteriors", recompiled))
        yield


def switched(scorer: NeighborsScorer, switch: Switch) -> NeighborsScorer:
    reaches = scorer.fitted.reaches if switch.has_reaches else np.full(len(scorer.fitted.reaches), np.inf)
    constants = scorer.constants._replace(**switch.constants)
    return replace(scorer, constants=constants, fitted=scorer.fitted._replace(reaches=reaches))


def outcomes_by_rank(scorer: NeighborsScorer, searched: Searched, truth: Truth) -> list[np.ndarray]:
    names = BestNames.of(scorer.library.taxonomy, *searched.support(scorer))
    return [truth.outcomes(names.at(column, CONFIDENCE), column) for column in (GENUS, SPECIES)]


def measures_of(scorer: NeighborsScorer, searches: Searches) -> dict[str, float]:
    """Each held-out taxon counts once. Each copy counts, so that common species weigh more."""
    weights = searches.held_out_truth.weights
    genera, species = outcomes_by_rank(scorer, searches.held_out, searches.held_out_truth)
    copies_genera, copies_species = outcomes_by_rank(scorer, searches.copies, searches.copies_truth)
    return {
        "genus F": f_measure(genera, weights),
        "wrong genera": weights @ genera[:, WRONG],
        "species F": f_measure(species, weights),
        "wrong species": weights @ species[:, WRONG],
        "copies right": copies_species[:, RIGHT].sum(),
        "copies wrong": (copies_genera | copies_species)[:, WRONG].sum(),
        "copies doubted": doubted_copies(scorer, searches.copies),
        "wrong classes": wrong_classes(scorer, searches.far),
    }


def doubted_copies(scorer: NeighborsScorer, searched: Searched) -> int:
    """Count the reads whose known taxa do not reach the confidence together, so that no tie could be joined."""
    found = searched.posterior(scorer)
    is_known = found.nodes < len(scorer.library.taxonomy)
    known_mass = np.bincount(found.reads[is_known], found.mass[is_known], len(searched.on_target))
    return (known_mass < CONFIDENCE).sum()


def wrong_classes(scorer: NeighborsScorer, searched: Searched) -> int:
    library = scorer.library
    classes = (library.tree.levels == CLASS) & library.tree.has_real_name(np.arange(len(library.tree.levels)))
    support = searched.support(scorer)
    is_class = np.isin(support.nodes, library.tree.nodes[classes])
    return (is_class & (support.mass >= CONFIDENCE)).any(axis=1).sum()


def mean_f_of_mocks(scorer: NeighborsScorer, mocks: list[tuple[MockCommunity, Searched]]) -> np.ndarray:
    f_measures = []
    for community, searched in mocks:
        nodes, _ = searched.support(scorer).cut(CONFIDENCE)
        f_measures.append(community.f_measures(scorer.library.taxonomy.labels[nodes]))
    return np.mean(f_measures, axis=0)


def missed_reads(cases: dict[str, Any], switch: Switch) -> int:
    n_missed = 0
    for case, classifier in cases.items():
        reads = read_sequences(test_cases.case_file(case, "reads.fasta"))
        with mock.patch.object(classifier, "scorer", switched(classifier.scorer, switch)):
            n_missed += len(list(test_cases.misses(case, "neighbors", classify(reads, classifier, n_jobs=1))))
    return n_missed


def main() -> None:
    arguments = harness.parser(__doc__)
    arguments.add_argument("--eighth", type=int, default=references.REPORTING, help="tune on 0, and report another")
    arguments.add_argument("--sets", nargs="+", default=SETS)
    options = arguments.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    sets = [prepared(options, name) for name in options.sets]
    names = [case for case in test_cases.FOLDERS if case not in test_cases.REFUSED and not case.startswith("weights")]
    cases = {case: test_cases.fit_case(case, "neighbors") for case in names}

    greengenes = NeighborsClassifier(n_jobs=1).fit(*references.load(options.data, "gg97-v4"))
    mocks = [(community, search(greengenes, community.reads)) for community in mock_communities(options.data)]

    titles = ("Genus", "Species", "Copies: right, wrong, doubted", "Wrong classes", "Mocks", "Cases missed")
    harness.header("Switched off", *titles)
    for title, switch in RULES.items():
        with without_stages(switch.stages):
            by_set = pd.DataFrame([measures_of(switched(scorer, switch), searches) for scorer, searches in sets])
            genus_of_mocks, species_of_mocks = mean_f_of_mocks(switched(greengenes.scorer, switch), mocks)
            n_missed = missed_reads(cases, switch)
        sums = by_set.sum().map("{:,.0f}".format)
        harness.row(
            title,
            f"{by_set['genus F'].mean():.4f} ({sums['wrong genera']})",
            f"{by_set['species F'].mean():.4f} ({sums['wrong species']})",
            " / ".join(sums[["copies right", "copies wrong", "copies doubted"]]),
            sums["wrong classes"],
            f"{genus_of_mocks:.3f} / {species_of_mocks:.3f}",
            n_missed,
        )


if __name__ == "__main__":
    main()
