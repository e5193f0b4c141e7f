"""Abundance tables from the raw reads of some samples."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from q2_taxoclass.abundance.sample import estimate_sample
from q2_taxoclass.abundance.settings import AbundanceSettings
from q2_taxoclass.classifiers import Classifier
from q2_taxoclass.core.sequences import has_ids
from q2_taxoclass.core.taxonomy import UNASSIGNED
from q2_taxoclass.io.result_table import write_frame
from q2_taxoclass.io.sequences import SequenceFile, write_fasta
from q2_taxoclass.runtime.threads import count_threads, thread_map

logger = logging.getLogger(__name__)

MAX_AT_ONCE = 8  # samples. A small one cannot keep many threads busy, and each takes memory.
TABLES = ("counts", "samples", "assignments", "consensus")


@dataclass(frozen=True)
class Abundance:
    """The result of `estimate_abundance`.

    Attributes
    ----------
    counts : the reads of each lineage (rows) in each sample (columns). Junk and chimeras are in the row 'Unassigned'.
    samples : for each sample, its `reads`, how many are `junk` and `chimeras`, and its `error_rate`
    ranks : the names of the ranks
    names : each lineage's names at those ranks, down to its last
    repairs : sentences on what was left out of the run, or repaired in the class weights
    assignments : if asked for, each read's likeliest row of `counts`
    consensus : if asked for, each row's consensus sequence, from the sample in which it has most reads
    """

    counts: pd.DataFrame
    samples: pd.DataFrame
    ranks: list[str]
    names: dict[str, list[str]]
    repairs: list[str]
    assignments: pd.DataFrame | None = None
    consensus: pd.DataFrame | None = None

    @classmethod
    def join(cls, parts: Sequence["Abundance"]) -> "Abundance":
        counts = pd.concat([part.counts for part in parts], axis=1).fillna(0).astype(int)
        counts = counts.loc[sorted(counts.index, key=lambda label: (label == UNASSIGNED, label))].rename_axis("Taxon")
        names = {label: names for part in parts for label, names in part.names.items()}
        repairs = list(dict.fromkeys(repair for part in parts for repair in part.repairs))
        assignments = consensus = None
        if parts[0].assignments is not None:
            assignments = _stacked([part.assignments for part in parts])
        if parts[0].consensus is not None:
            consensus = _stacked([part.consensus for part in parts]).sort_values(
                "Reads", ascending=False, kind="stable"
            )
            consensus = consensus.drop_duplicates("Taxon").sort_values("Taxon", ignore_index=True)
        samples = pd.concat([part.samples for part in parts])
        return cls(counts, samples, parts[0].ranks, names, repairs, assignments, consensus)

    def write_table(self, file: IO[bytes]) -> None:
        write_frame(self.counts.reset_index(allow_duplicates=True), file)

    def write_consensus(self, file: IO[bytes]) -> None:
        """Write FASTA. A header has the row's number, any identity and nearest reference, and the taxon."""
        assert self.consensus is not None
        write_fasta(
            (
                (
                    f"row{self.counts.index.get_loc(taxon) + 1} "
                    + (f"identity={identity:.4f} nearest={nearest} " if pd.notna(identity) else "")
                    + taxon,
                    sequence,
                )
                for _, taxon, _, identity, nearest, sequence in self.consensus.itertuples(index=False)
            ),
            file,
        )

    def write(self, file: IO[str]) -> None:
        fields = vars(self).items()
        json.dump({name: one.to_dict("split") if isinstance(one, pd.DataFrame) else one for name, one in fields}, file)

    @classmethod
    def read(cls, file: IO[str]) -> "Abundance":
        fields = json.load(file)
        tables = {name: pd.DataFrame(**fields[name]) for name in TABLES if fields[name]}
        return cls(**fields | tables)


def _stacked(tables: list[Any]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def estimate_abundance(
    samples: Any, classifier: Classifier, class_weight: Any = None, checklist: Any = None, **settings: Any
) -> Abundance:
    """Count the reads of each taxon in each sample. `q2_taxoclass.estimate_abundance` describes the arguments."""
    if not has_ids(samples) or isinstance(samples, SequenceFile):
        raise TypeError("samples must map each sample's name to its reads, as a dict or read_sample_files() does.")
    if not len(samples):
        raise ValueError("There are no samples. Give at least one file or folder of reads.")
    checked, scoring = AbundanceSettings(**settings).checked(), classifier.scoring(class_weight, checklist)
    n_threads, notes = count_threads(checked.n_jobs), getattr(samples, "notes", [])
    for note in notes:
        logger.warning(note)
    n_at_once = min(len(samples), n_threads, MAX_AT_ONCE)

    def estimate(item: tuple[Any, Any]) -> Abundance:
        name = str(item[0])
        counts, facts, *tables = estimate_sample(name, item[1], scoring, checked, -(-n_threads // n_at_once))
        logger.info("%s: %s reads", name, f"{facts['reads']:,}")
        repairs = [*notes, *scoring.repairs]
        if n_parents := facts.pop("duplex_parents"):
            repairs.append(f"Left out {n_parents:,} reads of {name} that are the parents of its duplex reads.")
            logger.warning(repairs[-1])
        for table in tables:
            if table is not None:
                table.insert(0, "Sample", name)
        names = {label: scoring.explainer.by_rank(label) for label in counts}
        titles = scoring.taxonomy.columns.titles
        return Abundance(pd.DataFrame({name: counts}), pd.DataFrame(facts, [name]), titles, names, repairs, *tables)

    return Abundance.join(list(thread_map(estimate, samples.items(), n_at_once)))
