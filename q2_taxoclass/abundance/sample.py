"""One sample's abundances, from all of its reads together. docs/methods/abundance.md gives the steps in words."""

import re
import tempfile
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from q2_taxoclass.abundance.consensus import N_READS
from q2_taxoclass.abundance.evidence import CHIMERA, JUNK, Evidence, Scored
from q2_taxoclass.abundance.mixture import fit_mixture
from q2_taxoclass.abundance.naming import Groups, name_groups
from q2_taxoclass.abundance.samples import membership
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.abundance.templates import Templates, consensuses, find_templates
from q2_taxoclass.core.distinct import packed
from q2_taxoclass.core.sequences import Records, decode
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.runs.sources import sample_batches
from q2_taxoclass.pipeline.decision import aligned_columns
from q2_taxoclass.pipeline.scoring import Scoring

DUPLEX = re.compile(r"([0-9a-f-]{36});([0-9a-f-]{36})")  # Dorado names a duplex read after its two parents.
ASSIGNMENTS = ["Read ID", "Taxon", "Probability", "Reason", "Reads"]
CONSENSUS = ["Taxon", "Reads", "Identity", "Nearest reference", "Sequence"]


class Sample(NamedTuple):
    counts: dict[str, int]
    facts: dict[str, float]
    assignments: pd.DataFrame | None
    consensus: pd.DataFrame | None


class Intake:
    """Passes a sample's reads on, and notes for each its count and, if need be, its ID."""

    def __init__(self, keeps_ids: bool) -> None:
        self.keeps_ids, self.ids = keeps_ids, list[Hashable]()
        self.counts, self.numbers = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        self._digests, self._parents = [np.empty(0, np.uint64)], list[str]()

    def batches(self, name: str, reads: Any, size: int) -> Iterator[Records]:
        for ids, sequences, counts in sample_batches(name, reads, size):
            text = packed(ids)
            self.counts.append(counts)
            self._digests.append(text.digests()[:, 0].copy())
            self.ids += ids if self.keeps_ids else []
            if (text.bases == ord(";")).any():
                self._parents += [
                    one for name in ids if (found := DUPLEX.fullmatch(str(name))) for one in found.groups()
                ]
            yield ids, sequences

    @property
    def is_parent(self) -> np.ndarray:
        return np.isin(np.concatenate(self._digests), packed(self._parents).digests()[:, 0])


def estimate_sample(name: str, reads: Any, scoring: Scoring, settings: AbundanceSettings, n_jobs: int) -> Sample:
    intake = Intake(settings.assignments)

    def scored() -> Iterator[Scored]:
        batches = intake.batches(name, reads, scoring.reads_per_batch)
        for part in scoring.run(lambda batch: Scored.of(batch, scoring), batches, n_jobs, np.inf):
            intake.numbers.append(part.numbers.astype(np.int32))
            yield from [part.result] if part.result else []

    with tempfile.TemporaryFile() as file:
        evidence, is_parent = Evidence.gather(scored(), file), intake.is_parent
        numbers, counts = np.concatenate(intake.numbers), np.concatenate(intake.counts)
        copies = np.bincount(numbers, counts * ~is_parent)
        rows = evidence.reads.rows if evidence else np.empty(0, np.int32)
        calls = np.full(len(rows), UNASSIGNED, object), np.full(len(rows), np.nan)
        totals, error_rate, consensus = dict[str, int](), np.nan, pd.DataFrame(columns=CONSENSUS)
        if evidence and (rows >= 0).any():
            # A duplex read's parents keep a trace of weight, so that no row of the evidence is empty.
            mixture = fit_mixture(evidence, copies + 1e-9, len(scoring.taxonomy))
            templates, error_rate = find_templates(evidence, mixture, copies, scoring, n_jobs), mixture.error_rate
            rows[templates.is_chimera] = CHIMERA
            groups = name_groups(evidence, mixture, templates, copies * (rows >= 0), scoring, settings)
            labels, label_of = np.unique(groups.labels, return_inverse=True)
            totals = dict(zip(labels, _whole_numbers(np.bincount(label_of, groups.sizes)).tolist(), strict=True))
            if settings.assignments:
                likeliest, calls[1][:] = _likeliest(
                    groups.shares @ membership(label_of, len(labels)), label_of, rows, templates
                )
                calls[0][rows >= 0] = labels[likeliest[rows >= 0]]
            if settings.consensus:
                consensus = _consensus(evidence, groups, templates, copies, totals, scoring, n_jobs)

    n_junk, n_chimeras = (int(copies[rows == kind].sum()) for kind in (JUNK, CHIMERA))
    totals = {label: n for label, n in totals.items() if n} | {
        UNASSIGNED: totals.get(UNASSIGNED, 0) + n_junk + n_chimeras
    }
    facts = {"reads": int(copies.sum()), "junk": n_junk, "chimeras": n_chimeras, "error_rate": error_rate}
    facts["duplex_parents"], assignments = int(counts[is_parent].sum()), None
    if settings.assignments:
        reasons = np.array(["", "chimera", "junk"], object)[rows.clip(max=0)]
        cells = intake.ids, calls[0][numbers], calls[1][numbers].round(4), reasons[numbers], counts
        assignments = pd.DataFrame(dict(zip(ASSIGNMENTS, cells, strict=True)))[~is_parent]
    return Sample(totals, facts, assignments, consensus if settings.consensus else None)


def _likeliest(
    shares: sparse.csr_array, of_templates: np.ndarray, rows: np.ndarray, templates: Templates
) -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct read's likeliest column of `shares`, and its share. A template has its reads whole."""
    order = np.lexsort((-shares.data, np.arange(shares.shape[0]).repeat(np.diff(shares.indptr))))
    best, is_matched = order[shares.indptr[:-1]][rows.clip(min=0)], templates.of_reads >= 0
    columns = np.where(is_matched, of_templates[templates.of_reads], shares.indices[best])
    return np.where(rows >= 0, columns, -1), np.select([rows < 0, is_matched], [np.nan, 1], shares.data[best])


def _consensus(
    evidence: Evidence,
    groups: Groups,
    templates: Templates,
    copies: np.ndarray,
    totals: dict[str, int],
    scoring: Scoring,
    n_jobs: int,
) -> pd.DataFrame:
    """Return a row for each label, with the consensus of the largest group that has it."""
    reads, n_groups = evidence.reads, len(groups.labels)
    of_reads = _likeliest(groups.shares, np.arange(n_groups), reads.rows, templates)[0]
    by_size = np.argsort(np.bincount(of_reads + 1, copies, n_groups + 1)[1:] + groups.sizes * 1e-9, kind="stable")
    largest = {
        label: group for group in by_size.tolist() if totals[label := groups.labels[group]] and label != UNASSIGNED
    }
    order = np.lexsort((reads.gap_rates, -copies, of_reads))
    starts, members = np.searchsorted(of_reads[order], np.arange(n_groups + 1)), []
    for group in largest.values():
        own = order[starts[group] : starts[group + 1]]
        if not len(own):  # It has only shares of reads that are likelier to be of another.
            own = (groups.shares[:, [group]].toarray()[reads.rows.clip(min=0), 0] * (reads.rows >= 0)).argmax(
                keepdims=True
            )
        members.append(own[:N_READS])
    if not members:
        return pd.DataFrame(columns=CONSENSUS)
    sequences = consensuses(evidence, members, copies + 1e-9, n_jobs)
    table = pd.DataFrame({"Taxon": list(largest), "Reads": [totals[label] for label in largest]})
    batch = scoring.score(sequences)
    table = table.assign(**aligned_columns(batch, batch.posterior.best(scoring.taxonomy), details=True))
    return table.assign(Sequence=[decode(one).replace(" ", "N" * 10) for one in sequences]).reindex(columns=CONSENSUS)


def _whole_numbers(counts: np.ndarray) -> np.ndarray:
    """Round counts so that their sum stays, by giving the spare reads to the largest remainders."""
    whole = np.floor(counts).astype(np.int64)
    whole[np.argsort(whole - counts, kind="stable")[: round(counts.sum()) - whole.sum()]] += 1
    return whole
