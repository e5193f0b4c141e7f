"""Aligning reads to a sample's templates, and to the references that are nearest to those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.matches import Matches
from q2_taxoclass.core.sequences import Sequences, offsets_of
from q2_taxoclass.pipeline.groups import LONG_SEQUENCE
from q2_taxoclass.search.hits import Hidden
from q2_taxoclass.search.index import Index

N_TEMPLATE_HITS = 32  # A whole gene gets half as many.
N_REFERENCE_HITS = 64
# A read is compared with so many of its template's nearest references, as far as they are within this many edits per
# base of the nearest. A read of one that is further has more edits to the template than errors could explain.
N_RELATIVES = 15
RELATIVE_DIVERGENCE = 0.03
LONG_SEED_STEP = 2  # A long read finds its templates by half of its k-mers. Fewer miss the parents of noisy chimeras.

# A reference, or -1 for none, and where the first base of some sequence falls on it
PLACEMENT = np.dtype([("reference", np.int32), ("diagonal", np.int32)])


class Template(NamedTuple):
    """A sequence of which some of a sample's reads are copies."""

    bases: bytes
    relatives: np.ndarray  # PLACEMENT[N_RELATIVES]: its nearest references


def make_templates(sequences: Sequences, references: Index) -> list[Template]:
    """Find each sequence's relatives, and cut it to the part that they cover, which leaves any adapters out."""
    hits = references.search(sequences, N_REFERENCE_HITS, compare=True)
    templates = []
    for i, bases in enumerate(sequences):
        start, end = hits.stretches[i]
        table = hits.table[hits.offsets[i] : hits.offsets[i + 1]]
        nearest = table[np.argsort(-table["score"], kind="stable")[:N_RELATIVES]]
        if len(nearest):
            nearest = nearest[nearest["distance"] <= nearest["distance"][0] + RELATIVE_DIVERGENCE * (end - start)]
        relatives = no_placements(N_RELATIVES)
        relatives["reference"][: len(nearest)] = nearest["reference"]
        relatives["diagonal"][: len(nearest)] = nearest["diagonal"] + start
        templates.append(Template(bases[start:end], relatives))
    return templates


def no_placements(n: int) -> np.ndarray:
    return np.full(n, -1, PLACEMENT)


class TemplateAligner:
    """Matches reads to some templates. Threads may share it."""

    def __init__(self, templates: Sequence[Template], references: Index) -> None:
        self.sequences = Sequences.pack(template.bases for template in templates)
        step = LONG_SEED_STEP if np.median(self.sequences.lengths) >= LONG_SEQUENCE else 1
        self.index = Index.build(self.sequences, np.arange(len(templates)), step)
        self.relatives = np.stack([template.relatives for template in templates])
        self.references = references

    def match(self, reads: Sequences, own_references: np.ndarray, hidden: Hidden | None = None) -> Matches:
        """`own_references` has a PLACEMENT for each read: its nearest reference, where that is known."""
        from q2_taxoclass.abundance.kernels.matching import compare_references, compare_templates

        hits = self.index.search(reads, N_TEMPLATE_HITS, hidden=hidden)
        matches, nearest = compare_templates(reads, hits)
        inexact = np.flatnonzero((nearest >= 0) & (matches.edits[:, 0] > 0))
        nearest_hits = hits.table[nearest[inexact]]
        relatives = self.relatives[nearest_hits["reference"]]
        relatives["diagonal"] += nearest_hits["diagonal"][:, None]
        placements = np.column_stack([relatives, own_references[inexact]])
        is_placed = placements["reference"] >= 0
        n_placed = np.zeros(len(reads), np.int64)
        n_placed[inexact] = is_placed.sum(axis=1)
        placed = placements[is_placed]
        reference_hits = self.references.align(reads, offsets_of(n_placed), placed["reference"], placed["diagonal"])
        savings = compare_references(reads, hits, nearest, reference_hits)
        matches.reference_edits[inexact] = (matches.edits[:, 0] - savings)[inexact]
        return matches

    def match_to_earlier(self, first: int) -> Matches:
        """Match each template from `first` on, as if it were a read, to the templates that come before it."""
        every = np.arange(len(self.sequences))
        later = every[first:]
        spans = np.column_stack([every, every]).astype(np.int32)
        hidden = Hidden(spans, later, np.full(len(later), len(every)), False)
        return self.match(self.sequences.take(later), self.relatives[later, 0], hidden)
