"""One sample's abundances, from all of its reads together. docs/methods/abundance.md gives the steps in words."""

import tempfile
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from q2_taxoclass.abundance.classifying import Call, Caller, Classified
from q2_taxoclass.abundance.consensus import Pool, consensus_of, members_of
from q2_taxoclass.abundance.naming import settle_calls
from q2_taxoclass.abundance.origins import Origins
from q2_taxoclass.abundance.reads import DistinctReads, InputRecords, take_in
from q2_taxoclass.abundance.results import SampleResult, TaxonRow
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.abundance.templates import Denoised, denoise
from q2_taxoclass.core.calls import SCREENED_OUT, UNSCORED, Reason
from q2_taxoclass.core.sequences import Sequences, decode
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.runs.sources import SampleReads
from q2_taxoclass.pipeline.decision import aligned_columns
from q2_taxoclass.pipeline.scoring import Aligning, Scoring
from q2_taxoclass.pipeline.settings import ClassifySettings

JUNK = -1  # in place of a row's number
CHIMERA = -2
UNNAMED = -3  # on target, but not even of one domain
SPACER = "N" * 10  # between the halves of a pair, as DADA2 writes it
DECIMALS = 4


class Sources(NamedTuple):
    """What a sample's reads are counted by: its templates, and then its distinct reads, which count if lone."""

    n_templates: int
    calls: np.ndarray  # object: a Call, or None
    identities: np.ndarray
    sizes: np.ndarray  # the reads that are copies of each
    of_reads: np.ndarray  # the source of each distinct read. A chimera has that of its first part.


def estimate_sample(name: str, source: Any, scoring: Scoring, settings: AbundanceSettings, n_jobs: int) -> SampleResult:
    caller = Caller(scoring, ClassifySettings(confidence=settings.confidence, ties=settings.ties), n_jobs)
    with tempfile.TemporaryFile() as file:
        reads, records = take_in(name, source, scoring, file, settings.assignments, n_jobs)
        denoised, sources = _find_sources(reads, caller)
        row_calls, source_rows = _find_rows(sources, settings.confidence)
        read_rows = _rows_of_reads(source_rows, sources, denoised.origins)
        rows = _describe_rows(row_calls, np.where(sources.sizes > 0, source_rows, JUNK), sources, scoring)
        counts = pd.Series(reads.copies).groupby(read_rows).sum()
        rows = [row._replace(n_reads=int(counts[number])) for number, row in enumerate(rows)]
        if settings.consensus and rows:
            rows = _with_sequences(rows, source_rows, sources, denoised.templates, reads, scoring)

    is_from_files = isinstance(source, SampleReads)
    return SampleResult(
        name=name,
        files=source.files if is_from_files else [],
        is_negative_control=is_from_files and source.is_negative_control,
        n_reads=int(reads.copies.sum()),
        n_junk=int(counts.get(JUNK, 0)),
        n_chimeras=int(counts.get(CHIMERA, 0)),
        n_duplex_parents=records.n_duplex_parents,
        error_rate=denoised.error_rate,
        rows=rows,
        assignments=_assignments(records, read_rows, denoised.origins, rows) if settings.assignments else None,
    )


def _find_sources(reads: DistinctReads, caller: Caller) -> tuple[Denoised, Sources]:
    """Make the templates, if the classifier aligns reads, and classify them and every lone read."""
    of_reads = Classified.blank(len(reads))
    scorer = caller.scoring.scorer
    if isinstance(scorer, Aligning):
        denoised = denoise(reads, of_reads, caller, scorer.library.index)
    else:
        denoised = Denoised(Sequences.pack([]), Origins.lone(len(reads)), np.nan)
    is_lone = denoised.origins.templates < 0
    caller.classify_reads(reads, np.flatnonzero(is_lone & pd.isna(of_reads.calls)), of_reads)

    n_templates = len(denoised.templates)
    numbers = np.where(is_lone, n_templates + np.arange(len(reads)), denoised.origins.templates)
    plain_copies = np.where(denoised.origins.is_chimera, 0, reads.copies)
    sizes = np.bincount(numbers, plain_copies, n_templates + len(reads)).astype(np.int64)
    of_templates = caller.classify_templates(denoised.templates, sizes[:n_templates], denoised.error_rate)
    return denoised, Sources(
        n_templates=n_templates,
        calls=np.append(of_templates.calls, of_reads.calls),
        identities=np.append(of_templates.identities, of_reads.identities),
        sizes=sizes,
        of_reads=numbers,
    )


def _find_rows(sources: Sources, confidence: float) -> tuple[list[Call], np.ndarray]:
    """Return the call that names each row, and the row of each source."""
    used = np.flatnonzero(sources.sizes)
    sizes: Counter[Call] = Counter()
    for call, size in zip(sources.calls[used], sources.sizes[used].tolist(), strict=True):
        sizes[call] += size
    numbers = {call: _reason_for_no_row(call) for call in sizes}
    named = {call: size for call, size in sizes.items() if numbers[call] is None}
    settled = settle_calls(named, set(sources.calls[: sources.n_templates]), confidence)
    row_numbers = {call: number for number, call in enumerate(dict.fromkeys(settled.values()))}
    numbers.update({call: row_numbers[row] for call, row in settled.items()})

    source_rows = np.full(len(sources.sizes), JUNK, np.int32)
    source_rows[used] = [numbers[call] for call in sources.calls[used]]
    return list(row_numbers), source_rows


def _reason_for_no_row(call: Call) -> int | None:
    if call.reason == Reason.CHIMERA:
        return CHIMERA
    if call.reason in SCREENED_OUT or call.reason in UNSCORED:
        return JUNK
    return UNNAMED if call.label == UNASSIGNED else None


def _rows_of_reads(source_rows: np.ndarray, sources: Sources, origins: Origins) -> np.ndarray:
    """A chimera of two templates that share a row, such as two genes of one genome, is counted in that row."""
    rows = source_rows[sources.of_reads]
    is_of_one_row = (origins.last_parents >= 0) & (source_rows[origins.last_parents] == rows)
    rows[origins.is_chimera & ~is_of_one_row] = CHIMERA
    return rows


def _describe_rows(calls: list[Call], source_rows: np.ndarray, sources: Sources, scoring: Scoring) -> list[TaxonRow]:
    text = scoring.text
    members = members_of(source_rows, sources.sizes, -sources.identities)
    rows = []
    for number, call in enumerate(calls):
        names = text.by_rank(call.clade, call.group, call.reason)
        grouped = call.group.members if call.group else ()
        row = TaxonRow(
            label=call.label,
            n_reads=0,
            names=names,
            n_single_names=len(text.by_rank(call.group.clade)) if call.group else len(names),
            members=[text.short_name(clade) for clade in grouped],
            candidates=[text.short_name(clade) for clade in call.candidates if clade not in grouped],
            reason=call.reason.text,
            identity=round(float(sources.identities[members[number][0]]), DECIMALS),
        )
        rows.append(row)
    return rows


def _with_sequences(
    rows: list[TaxonRow],
    source_rows: np.ndarray,
    sources: Sources,
    templates: Sequences,
    reads: DistinctReads,
    scoring: Scoring,
) -> list[TaxonRow]:
    """Give each row its commonest template, or else the consensus of its lone reads."""
    template_bases = list(templates)
    consensuses = []
    for own in members_of(source_rows, sources.sizes, -sources.identities).values():
        if own[0] < len(templates):
            consensuses.append(template_bases[own[0]])
        else:
            consensuses.append(consensus_of(Pool(own[own >= len(templates)] - len(templates)), reads))
    batch = scoring.score(Sequences.pack(consensuses))
    columns = aligned_columns(batch, batch.posterior.best(scoring.taxonomy), details=True)
    identities = columns.get("Identity", np.full(len(rows), np.nan)).tolist()
    references = columns.get("Nearest reference", np.full(len(rows), None))
    return [
        row._replace(identity=identity, nearest_reference=reference, sequence=decode(bases).replace(" ", SPACER))
        for row, identity, reference, bases in zip(rows, identities, references, consensuses, strict=True)
    ]


def _assignments(records: InputRecords, read_rows: np.ndarray, origins: Origins, rows: list[TaxonRow]) -> pd.DataFrame:
    numbers = read_rows[records.distinct]
    labels = np.array([*(row.label for row in rows), UNASSIGNED], object)
    reasons = np.select([numbers == JUNK, numbers == CHIMERA], ["junk", "chimera"], "").astype(object)
    probabilities = origins.probabilities[records.distinct].astype(float).round(DECIMALS)
    return pd.DataFrame(
        {
            "Read ID": records.ids,
            "Taxon": labels[numbers.clip(min=-1)],
            "Probability": np.where(numbers >= 0, probabilities, np.nan),
            "Reason": reasons,
            "Reads": records.counts,
        }
    )
