"""Abundances from the raw reads of some samples."""

import logging
from collections.abc import Collection, Iterable
from typing import Any

from q2_taxoclass.abundance.results import Results, SampleResult
from q2_taxoclass.abundance.sample import estimate_sample
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.abundance.table import CHOSEN_REASONS, Abundance
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.io.sequences import SequenceFile
from q2_taxoclass.runtime.threads import count_threads, thread_map
from q2_taxoclass.runtime.wording import counted

logger = logging.getLogger(__name__)

MAX_AT_ONCE = 8  # samples. A small one cannot keep many threads busy, and each takes memory.
MAX_LOGGED_FILES = 4  # of one sample. The report lists them all.
BULKY_SUMMARIES = ("shared", "lost_taxa", "history")  # parts of a model's summary that no Methods paragraph needs


def estimate_abundance(
    samples: Any, classifier: Classifier, class_weight: Any = None, checklist: Any = None, **settings: Any
) -> Abundance:
    """Count the reads of each taxon in each sample. `q2_taxoclass.estimate_abundance` describes the arguments."""
    return Abundance.of(estimate_samples(samples, classifier, class_weight, checklist, **settings))


def estimate_samples(
    samples: Any,
    classifier: Classifier,
    class_weight: Any = None,
    checklist: Any = None,
    negative_controls: Iterable[str] | None = None,
    **settings: Any,
) -> Results:
    """Estimate each sample by itself, several at a time."""
    if not has_ids(samples) or isinstance(samples, SequenceFile):
        raise TypeError("samples must map each sample's name to its reads, as a dict or read_sample_files() does.")
    if not len(samples):
        raise ValueError("There are no samples. Give at least one file or folder of reads.")
    checked = AbundanceSettings(**settings).checked()
    controls = check_controls(negative_controls, [str(name) for name, _ in samples.items()])
    scoring = classifier.scoring(class_weight, checklist, checked.habitat)
    notes = getattr(samples, "notes", [])
    for note in notes:
        logger.warning(note)
    n_threads = count_threads(checked.n_jobs)
    n_at_once = min(len(samples), n_threads, MAX_AT_ONCE)

    def estimate(item: tuple[Any, Any]) -> SampleResult:
        name, reads = item
        result = estimate_sample(str(name), reads, scoring, checked, -(-n_threads // n_at_once))
        return result._replace(is_negative_control=result.is_negative_control or result.name in controls)

    results = []
    for result in thread_map(estimate, samples.items(), n_at_once):
        _log(result)
        results.append(result)
    used = checked.values | {"class_weight": class_weight is not None, "checklist": checklist is not None}
    return Results(results, scoring.taxonomy.columns.titles, [*notes, *scoring.repairs], _fit_of(classifier), used)


def check_controls(controls: Iterable[str] | None, samples: Collection[str]) -> set[str]:
    """Return the names of the negative controls, having checked that each is a sample."""
    names = {controls} if isinstance(controls, str) else set(map(str, controls or ()))
    if unknown := sorted(names.difference(samples)):
        raise ValueError(
            f"The negative control {unknown[0]!r} is not one of the samples (first: {next(iter(samples))!r}). Give its "
            "name as the table has it."
        )
    return names


def _log(result: SampleResult) -> None:
    name = f"{result.name} (negative control)" if result.is_negative_control else result.name
    line = f"{name}: {counted(result.n_reads, 'read')}"
    if result.files:
        line += f" from {', '.join(result.files[:MAX_LOGGED_FILES])}"
    if len(result.files) > MAX_LOGGED_FILES:
        line += f" and {len(result.files) - MAX_LOGGED_FILES:,} more"
    logger.info(line)
    if chosen := [row for row in result.rows if row.reason in CHOSEN_REASONS]:
        n_reads = sum(row.n_reads for row in chosen)
        logger.info(f"{result.name}: {counted(len(chosen), 'row')} with {counted(n_reads, 'read')} {chosen[0].reason}")
    if result.n_duplex_parents:
        logger.warning(result.duplex_note)


def _fit_of(classifier: Classifier) -> dict[str, Any]:
    model = classifier.model
    return {
        "method": classifier.method,
        "settings": model.settings,
        "summary": {name: value for name, value in model.summary.items() if name not in BULKY_SUMMARIES},
        "n_taxa": len(model.taxonomy),
        "has_weights": model.weights is not None,
    }
