"""extract-reads: the amplicons of a stream of sequences, trimmed and filtered as in q2-feature-classifier."""

import logging
import random
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from q2_taxoclass.core.distinct import MAX_STRINGS
from q2_taxoclass.core.sequences import Record, Sequences, decode
from q2_taxoclass.runtime.parameters import REQUIRED, Settings, n_jobs_parameter, parameter
from q2_taxoclass.runtime.progress import progress
from q2_taxoclass.runtime.threads import thread_map
from q2_taxoclass.search.cutting import cut_to_amplicon
from q2_taxoclass.search.primers import N_SAMPLED, STRANDS, Amplicons, Primers, primer_parameter, require_one_pair

logger = logging.getLogger(__name__)

BATCH_SIZE = 2048  # sequences: a few megabytes, and a fraction of a second


@dataclass(kw_only=True)
class ExtractSettings(Settings):
    f_primer: str = primer_parameter(REQUIRED, "The forward primer, from 5' to 3'.")
    r_primer: str = primer_parameter(REQUIRED, "The reverse primer, from 5' to 3'. Do not reverse-complement it.")
    trim_right: int = parameter(0, "Remove this many bases from the 3' end, before trunc_len and trim_left apply.")
    trunc_len: int = parameter(0, "Cut each read to this length, after trim_right and before trim_left. 0 keeps all.")
    trim_left: int = parameter(0, "Remove this many bases from the 5' end, after trim_right and trunc_len.")
    identity: float = parameter(0.8, "The share of the two primers' bases that must match, taken together.", high=1)
    min_length: int = parameter(50, "Leave out reads that are shorter than this after trimming. 0 keeps all.")
    max_length: int = parameter(0, "Leave out amplicons that are longer than this before trimming. 0 keeps all.")
    n_jobs: int | str = n_jobs_parameter()
    batch_size: int | str = parameter(
        "auto", "Sequences that a thread takes at a time. It does not change the result.", int, low=1, words=("auto",)
    )
    read_orientation: str = parameter(
        "both",
        "Where to look for the primers: 'forward' in the sequences as they are, 'reverse' in their reverse "
        "complements, or 'both'.",
        words=tuple(STRANDS),
    )
    align_unprimed: bool = parameter(
        False,
        "Cut as the fit actions do, which also keep the sequences that lack a primer site, by aligning them to the "
        "other amplicons. identity and read_orientation are then not used.",
    )

    def _check_together(self) -> None:
        require_one_pair(self.f_primer, self.r_primer, "extract-reads")
        if self.trunc_len and self.trunc_len - self.trim_left < max(self.min_length, 1):
            raise ValueError(
                f"No read can be kept: trunc_len {self.trunc_len} and trim_left {self.trim_left} leave fewer bases "
                f"than min_length, {self.min_length}. Lower min_length, or trim less."
            )


class Extracted(NamedTuple):
    """What became of a batch of sequences."""

    n_sequences: int
    n_amplicons: int  # before trimming and the limits on length
    reads: list[tuple[Hashable, str]]


class Reservoir:
    """A random N_SAMPLED of a stream's sequences. Each has the same chance, however many follow."""

    def __init__(self) -> None:
        self.kept: list[bytes] = []
        self.n_seen = 0
        self._random = random.Random(0)

    def offer(self, codes: bytes) -> None:
        self.n_seen += 1
        if len(self.kept) < N_SAMPLED:
            self.kept.append(codes)
        elif (place := self._random.randrange(self.n_seen)) < N_SAMPLED:
            self.kept[place] = codes


def extracted_reads(sequences: Iterable[Record], settings: ExtractSettings) -> Iterator[tuple[Any, str]]:
    """Yield (name, read) for each (name, base codes) that has an amplicon, and at the end check the primers."""
    settings = settings.checked()
    primers = Primers.of(settings.f_primer, settings.r_primer)
    reservoir = Reservoir()
    batches = _batches(iter(sequences), _batch_size(settings), reservoir)
    n_amplicons = 0
    n_reads = 0
    with progress("Finding primers", "sequences") as advance:
        for part in thread_map(lambda batch: _extract(*batch, primers, settings), batches, settings.n_jobs):
            n_amplicons += part.n_amplicons
            n_reads += len(part.reads)
            advance(part.n_sequences)
            yield from part.reads

    n_sequences = reservoir.n_seen
    if not n_sequences:
        raise ValueError("There are no sequences to extract reads from. Check that the file is not empty.")
    sample = Sequences.pack(reservoir.kept)
    primers.check(sample, n_sequences, n_amplicons, settings.read_orientation, settings.identity)
    if not n_reads:
        raise ValueError(
            f"The primers find {n_amplicons:,} amplicons, but none is left after trimming and the limits on length. "
            f"Check min_length ({settings.min_length}), max_length ({settings.max_length}) and the trimming."
        )
    logger.info("Extracted %s reads from %s sequences.", f"{n_reads:,}", f"{n_sequences:,}")


def _batch_size(settings: ExtractSettings) -> int:
    if settings.align_unprimed:  # The amplicons to align to must come from all the sequences.
        return MAX_STRINGS
    return BATCH_SIZE if isinstance(settings.batch_size, str) else settings.batch_size


def _batches(records: Iterator[Record], size: int, reservoir: Reservoir) -> Iterator[tuple[list[Hashable], Sequences]]:
    while batch := list(islice(records, size)):
        for _, codes in batch:
            reservoir.offer(codes)
        yield [name for name, _ in batch], Sequences.pack(codes for _, codes in batch)


def _extract(names: list[Hashable], sequences: Sequences, primers: Primers, settings: ExtractSettings) -> Extracted:
    n_sequences = len(sequences)
    if settings.align_unprimed:
        sources, sequences, _ = cut_to_amplicon(sequences, primers, settings.n_jobs)
        names = [names[source] for source in sources]
        amplicons = Amplicons(np.zeros_like(sequences.lengths), sequences.lengths, np.zeros(len(sequences), bool))
    else:
        amplicons = primers.find(sequences, settings.identity, settings.read_orientation)
    trimmed, kept = _trim(amplicons, settings)
    reads = [(names[i], decode(read)) for i, read in zip(kept, trimmed.cut(sequences, kept), strict=True)]
    return Extracted(n_sequences, int(amplicons.found.sum()), reads)


def _trim(amplicons: Amplicons, settings: ExtractSettings) -> tuple[Amplicons, np.ndarray]:
    """Return the trimmed amplicons, and the positions of those that are kept."""
    lengths = amplicons.ends - amplicons.starts
    starts = amplicons.starts + settings.trim_left
    ends = amplicons.ends - settings.trim_right
    if settings.trunc_len:
        ends = np.minimum(ends, amplicons.starts + settings.trunc_len)
    is_kept = ends - starts >= max(settings.min_length, 1)
    if settings.max_length:
        is_kept &= lengths <= settings.max_length
    return Amplicons(starts, ends, amplicons.is_reverse), np.flatnonzero(is_kept)
