"""Recognising the reads that a 16S reference would put in the wrong domain, because it lacks their kind.

16S primers amplify bacteria, archaea, chloroplasts and mitochondria. A read is compared with genes of all four by its
k-mers, which is quick. Only if another origin than that of its nearest reference fits about as well is it aligned.
"""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.calls import Reason
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.sequences import Sequences
from q2_taxoclass.data.outgroups import Origin
from q2_taxoclass.locate.screen import choose_strand
from q2_taxoclass.locate.stretches import Located
from q2_taxoclass.pipeline.origins import KnownOrigins, nearest_hits
from q2_taxoclass.reference.library import Library
from q2_taxoclass.search.hits import Hits

UNKNOWN = -1
NOT_LOOKED_UP = -2
REASONS = np.array([*(Reason[origin.name] for origin in Origin), Reason.NONE], np.uint8)  # by origin, with UNKNOWN last
# How lineages state an origin. The first that is found counts, since SILVA and Greengenes file organelles as bacteria.
ORIGIN_WORDS = {
    Origin.MITOCHONDRION: {"mitochondria", "mitochondrion", "mito"},
    Origin.CHLOROPLAST: {"chloroplast", "plastid", "plas", "apic", "chro"},  # The short words are PR2's.
    Origin.ARCHAEON: {"archaea"},
    Origin.BACTERIUM: {"bacteria"},
}

N_SAMPLED = 64  # sequences of a reference, which tell its marker
# Half of a 16S reference's sequences share this much of their k-mers with one origin. The middle share is 0.9 for
# RefSeq, and under 0.2 for 12S, 18S, ITS and COI.
LEAST_SHARED_BY_16S = 0.45

# These were chosen on the tuning half of benchmarks/outgroups.py. First, the shares of k-mers that make a suspect:
LEAST_SHARED = 0.12  # A random read shares 0.03 with an origin.
CLEAR_LEAD = 0.2  # of the expected origin over all others, which a glance at every twelfth k-mer settles
SLIGHT_LEAD = 0.05  # likewise, for all the k-mers
# And the similarities, which are the share of a read's bases that match:
LEAST_SIMILARITY = 0.72
MARGIN = 0.015  # by which the other origin must be nearer than the expected one
# A read that is so near to another origin, and by such a margin, is of it even if a record of the reference is nearer
# still. That record is mislabelled, as a mitochondrion that was binned with a bacterium's genome is.
SURE = 0.95
WIDE_MARGIN = 0.08


class Suspects(NamedTuple):
    """Reads that may be of another origin than the reference would give them."""

    rows: np.ndarray  # in the batch
    reads: Sequences  # on the strand of the rRNA
    expected: np.ndarray  # the origin that the reference gives each
    similarity: np.ndarray  # to its nearest reference, or 0
    is_stated: np.ndarray  # whether the lineage of that reference says that origin
    are_on_target: bool


class OutgroupFinder:
    """Threads may share it."""

    def __init__(self, library: Library, known: KnownOrigins) -> None:
        self.library = library
        self.known = known
        sampled = np.linspace(0, len(library.index) - 1, N_SAMPLED).astype(np.int64)
        self.sample = library.index.sequences(sampled)
        shared = known.shared_kmers(self.sample)
        self.main_origin = int(np.bincount(shared.argmax(axis=1)).argmax())
        # The 12S genes of animals are mitochondrial small-subunit genes too, but another marker.
        is_like_16s = np.median(shared.max(axis=1)) >= LEAST_SHARED_BY_16S
        self.is_16s = bool(is_like_16s and self.main_origin != Origin.MITOCHONDRION)
        self._stated = np.full(len(library.taxonomy), NOT_LOOKED_UP, np.int8)

    def find(
        self, reads: Sequences, located: Located, hits: Hits, posterior: Posterior, orientation: str
    ) -> np.ndarray:
        """Return the Reason of each read that is of another origin than the reference would give it, and else 0."""
        origins = np.full(len(reads), UNKNOWN)
        for suspects in self._on_target(located, hits), self._off_target(reads, located, orientation):
            if len(suspects.rows):
                origins[suspects.rows] = self._judge(suspects)

        found = np.flatnonzero(origins != UNKNOWN)
        if len(found):
            # Where the reference has the right origin and the read goes to it, its call says more than we can.
            best = posterior.emptied(origins == UNKNOWN).best(self.library.taxonomy)[found]
            is_known = (best >= 0) & (self._stated_origins(best) == origins[found])
            origins[found[is_known]] = UNKNOWN
        return REASONS[origins]

    def _on_target(self, located: Located, hits: Hits) -> Suspects:
        reads = located.stretches
        # A read's first hit shares most seeds with it, and stands for its nearest reference here.
        has_hit = np.diff(hits.offsets) > 0
        first_hits = hits.table["reference"][hits.offsets[:-1][has_hit]]
        owners = self.library.owners
        stated = np.full(len(reads), UNKNOWN)
        stated[has_hit] = self._stated_origins(owners.taxa[owners.starts[first_hits]])
        expected = np.where(stated == UNKNOWN, self.main_origin, stated)

        glance = self.known.shared_kmers(reads, step=self.known.kmer_size)
        rows = np.flatnonzero(_lead(glance, expected) < CLEAR_LEAD)
        rows = rows[_is_suspect(self.known.shared_kmers(reads.take(rows)), expected[rows])]
        nearest, similarity = nearest_hits(hits, rows, reads.lengths[rows])

        # Where a lineage does not state its origin, the reference's own sequence tells it.
        is_unstated = (stated[rows] == UNKNOWN) & (nearest >= 0)
        references = self.library.index.sequences(hits.table["reference"][nearest[is_unstated]].astype(np.int64))
        expected[rows[is_unstated]] = self.known.shared_kmers(references).argmax(axis=1)
        return Suspects(
            rows=np.flatnonzero(located.on_target)[rows],
            reads=reads.take(rows),
            expected=expected[rows],
            similarity=similarity,
            is_stated=stated[rows] != UNKNOWN,
            are_on_target=True,
        )

    def _off_target(self, reads: Sequences, located: Located, orientation: str) -> Suspects:
        """Many mitochondria are so unlike bacteria that they fail the screen, which then does not know their strand."""
        rows = np.flatnonzero(located.long_enough & ~located.on_target)
        forward = self.known.shared_kmers(reads.take(rows))
        backward = self.known.shared_kmers(reads.take(rows, np.ones(len(rows), bool)))
        is_reverse, _ = choose_strand(backward.max(axis=1) > forward.max(axis=1), forward, orientation)
        shared = np.where(is_reverse[:, None], backward, forward)
        is_suspect = _is_suspect(shared, np.full(len(rows), self.main_origin))
        rows = rows[is_suspect]
        return Suspects(
            rows=rows,
            reads=reads.take(rows, is_reverse[is_suspect]).with_breaks(),
            expected=np.full(len(rows), self.main_origin),
            similarity=np.zeros(len(rows)),
            is_stated=np.zeros(len(rows), bool),
            are_on_target=False,
        )

    def _judge(self, suspects: Suspects) -> np.ndarray:
        """Return the origin of each suspect that is clearly nearer to another than to the expected one, or UNKNOWN."""
        other = self.known.nearest(suspects.reads, suspects.expected, is_inverted=False)
        expected = self.known.nearest(suspects.reads, suspects.expected, is_inverted=True)
        is_nearer = other.similarity >= np.maximum(expected.similarity, suspects.similarity) + MARGIN
        is_sure = (other.similarity >= SURE) & (other.similarity >= expected.similarity + WIDE_MARGIN)
        is_other = (other.similarity >= LEAST_SIMILARITY) & (is_nearer | (is_sure & suspects.is_stated))
        if not suspects.are_on_target:
            # A read of another region of the gene stays Unassigned, whatever its origin.
            start, end = self._region
            is_other &= (other.starts < end) & (other.ends > start)
        return np.where(is_other, other.origins, UNKNOWN)

    @cached_property
    def _region(self) -> tuple[float, float]:
        """Where the reference's sequences start and end in the gene, as shares of its length."""
        genes = self.known.nearest(self.sample, np.full(len(self.sample), self.main_origin), is_inverted=True)
        return float(np.median(genes.starts)), float(np.median(genes.ends))

    def _stated_origins(self, taxa: np.ndarray) -> np.ndarray:
        """Return the origin that each taxon's lineage states, or UNKNOWN. Each is looked up when it is first needed."""
        labels = self.library.taxonomy.labels
        for taxon in np.unique(taxa[self._stated[taxa] == NOT_LOOKED_UP] % len(self._stated)).tolist():
            self._stated[taxon] = stated_origin(labels[taxon])
        return self._stated[taxa]


def stated_origin(label: str) -> int:
    """Return the Origin that a lineage states, or UNKNOWN.

    >>> stated_origin("d__Bacteria; p__Cyanobacteria; o__Chloroplast").name, stated_origin("Eukaryota; Chloroplastida")
    ('CHLOROPLAST', -1)
    """
    words = set(re.findall("[a-z]+", label.lower()))
    return next((origin for origin, own_words in ORIGIN_WORDS.items() if words & own_words), UNKNOWN)


def _lead(shared: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return by how much each read shares more k-mers with its expected origin than with any other."""
    is_expected = np.arange(len(Origin)) == expected[:, None]
    return shared[is_expected] - np.where(is_expected, 0, shared).max(axis=1)


def _is_suspect(shared: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (shared.max(axis=1) >= LEAST_SHARED) & (_lead(shared, expected) < SLIGHT_LEAD)
