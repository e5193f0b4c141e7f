"""The columns of the result table, from a batch's calls."""

from itertools import pairwise

import numpy as np

from q2_taxoclass.core.call_text import SEPARATOR
from q2_taxoclass.core.calls import CHOSEN_BY, Calls
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.decision import aligned_columns
from q2_taxoclass.pipeline.scoring import Batch, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings
from q2_taxoclass.pipeline.table import Columns

STRANDS = np.array(["same", "reverse-complement", "unknown"], object)
DECIMALS = 6
N_RUNNERS_UP = 3
MIN_RUNNER_UP = 0.001  # A lower probability would be written as 0.000 or 0.001.


def shows_reasons(batch: Batch, scoring: Scoring, settings: ClassifySettings) -> bool:
    """Tell whether the table has the columns Reason and Candidates."""
    return bool(batch.alignments or settings.details or scoring.prior_source or settings.ties == "join")


def result_columns(calls: Calls, batch: Batch, scoring: Scoring, settings: ClassifySettings) -> Columns:
    """Return the columns in their order in the table."""
    columns = {
        "Taxon": scoring.text.labels(calls),
        "Confidence": calls.confidence.round(DECIMALS) + 0.0,  # Adding zero turns -0.0 into 0.0.
        "Strand": _strands(batch.located),
    }
    if not shows_reasons(batch, scoring, settings):
        return columns

    # A name that the prior chose is shown with its own nearest reference, though another taxon's may be nearer.
    is_chosen = np.isin(calls.reasons, list(CHOSEN_BY.values()))
    own_depths = np.where(is_chosen, scoring.taxonomy.depths[calls.clades], 0)
    aligned = aligned_columns(batch, calls.best, settings.details, own_depths)
    if aligned:
        columns["Identity"] = aligned.pop("Identity")
    columns["Reason"] = scoring.text.reasons(calls)
    columns["Candidates"] = scoring.text.candidates(calls)
    if not settings.details:
        return columns

    if aligned:
        columns["Coverage"] = aligned.pop("Coverage")
    columns["Best taxon"] = scoring.taxonomy.labels[calls.best]
    support = batch.posterior.support(scoring.taxonomy, settings.rule)
    for rank, mass in enumerate(np.where(support.nodes >= 0, support.mass, np.nan).T, start=1):
        columns[f"Rank {rank} confidence"] = mass.round(DECIMALS)
    columns["Runner-up taxa"] = _runners_up(batch.posterior, calls.best, scoring.taxonomy.labels)
    return columns | aligned


def _strands(located: Located) -> np.ndarray:
    """The strand of a read that did not pass the screen is unknown."""
    return STRANDS[np.where(located.on_target, located.is_reverse, -1)]


def _runners_up(posterior: Posterior, best: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """List each read's likeliest nodes after its best taxon, with their probabilities."""
    posterior = posterior.merged(posterior.reads, posterior.nodes, posterior.mass)
    reads = posterior.reads
    entries = np.flatnonzero((posterior.mass >= MIN_RUNNER_UP) & (posterior.nodes != best[reads]))
    entries = entries[np.lexsort((-posterior.mass[entries], reads[entries]))]
    cells = []
    for start, end in pairwise(np.searchsorted(reads[entries], np.arange(len(best) + 1))):
        shown = entries[start : min(end, start + N_RUNNERS_UP)]
        pairs = zip(labels[posterior.nodes[shown]], posterior.mass[shown], strict=True)
        cells.append(SEPARATOR.join(f"{label} ({mass:.3f})" for label, mass in pairs))
    return np.array(cells, object)
