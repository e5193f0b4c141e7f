"""Where each read came from, under the model of errors: a template, a chimera of templates, or neither."""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.abundance.errors import FITTED_SURPLUS, ErrorModel, cost_of_differences, kept_by_consensus
from q2_taxoclass.abundance.matches import JOIN_EDITS, JOIN_NATS, N_NEAREST, Matches

# An organism that has no template is expected as often as a template of so many reads. There are several references
# near a read, and each is one chance for its errors to resemble another organism.
LONE_READS = 0.2
PARENT_FOLD = 1.5  # A chimera forms late in the PCR, so each parent has at least so many times its copies.
# Among a real read's bursts of errors, the best of several references saves this share of its edits by chance.
CHANCE_SAVING = 0.025

CHIMERA_OPTION = N_NEAREST  # A read's options are its nearest templates, and then these two.
LONE_OPTION = N_NEAREST + 1


class Origins(NamedTuple):
    """Each array has a value for each read. A lone read is one that has no template, and is no chimera of any."""

    templates: np.ndarray  # its template, or that of a chimera's first part, or -1
    last_parents: np.ndarray  # the template of the other part of a chimera that has two, and else -1
    is_chimera: np.ndarray
    probabilities: np.ndarray  # of that origin
    divergences: np.ndarray  # its edits per base to its nearest template

    @classmethod
    def lone(cls, n_reads: int) -> "Origins":
        return cls(
            templates=np.full(n_reads, -1, np.int32),
            last_parents=np.full(n_reads, -1, np.int32),
            is_chimera=np.zeros(n_reads, bool),
            probabilities=np.ones(n_reads, np.float32),
            divergences=np.zeros(n_reads, np.float32),
        )

    @property
    def copied(self) -> np.ndarray:
        """The template of each read that is a plain copy of one, and else -1."""
        return np.where(self.is_chimera, -1, self.templates)

    def put(self, reads: np.ndarray, origins: "Origins") -> None:
        for values, new_values in zip(self, origins, strict=True):
            values[reads] = new_values


def find_origins(matches: Matches, copies: np.ndarray, sizes: np.ndarray, errors: ErrorModel) -> Origins:
    """Give each read its likeliest origin. `sizes` has the reads of each template, and 0 for one that is ruled out."""
    scores = _score_options(matches, copies, sizes, errors)
    choices = scores.argmax(axis=1)
    options = np.column_stack([matches.templates, matches.parents[:, 0], np.full(len(copies), -1)])
    is_chimera = choices == CHIMERA_OPTION
    return Origins(
        templates=options[np.arange(len(copies)), choices],
        last_parents=np.where(is_chimera & (matches.n_joins == 1), matches.parents[:, 1], -1),
        is_chimera=is_chimera,
        probabilities=1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1),
        divergences=matches.edits[:, 0] / matches.lengths,
    )


def _score_options(matches: Matches, copies: np.ndarray, sizes: np.ndarray, errors: ErrorModel) -> np.ndarray:
    """Return the logarithm of each option's reads times its likelihood."""
    sizes = np.append(sizes, 0)  # for template -1
    nats = errors.nats_per_edit(matches)
    expected = errors.expected(matches)
    scores = np.empty((len(copies), LONE_OPTION + 1), np.float32)

    def score(n_reads: np.ndarray, edits: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(n_reads) - nats * edits - errors.surplus(edits, expected)

    for place in range(N_NEAREST):
        scores[:, place] = score(sizes[matches.templates[:, place]], matches.edits[:, place])

    parent_sizes = sizes[matches.parents].min(axis=1)
    parent_sizes[parent_sizes < PARENT_FOLD * copies] = 0
    # Any other organism is also nearer to a mosaic than to one template, but errors do not explain what remains.
    parent_sizes[errors.surplus(matches.mosaic_edits, expected) >= FITTED_SURPLUS] = 0
    scores[:, CHIMERA_OPTION] = score(parent_sizes, matches.mosaic_edits) - cost_of_joins(matches, nats)

    # A lone read may differ from its nearest reference as two organisms do, so it is charged no surplus. But that
    # reference gets no credit for being nearer than the template by chance, or by the template's own errors.
    excused = expected * np.maximum(kept_by_consensus(sizes[matches.templates[:, 0]]), CHANCE_SAVING)
    lone_edits = np.minimum(matches.reference_edits + excused, matches.edits[:, 0])
    scores[:, LONE_OPTION] = np.log(LONE_READS) - nats * lone_edits
    # The other copies of a read stand for a template that it matches exactly, unless there is one already.
    is_exact_chimera = (matches.mosaic_edits < 1) & (parent_sizes > 0)
    is_exact_copy = (matches.edits[:, 0] < 1) & (sizes[matches.templates[:, 0]] > 0)
    repeated = np.flatnonzero((copies > 1) & ~is_exact_copy & ~is_exact_chimera)
    # The copies share the cost of that template, so two reads that happen to have the same error do not make one.
    cost = cost_of_differences(matches.own_differences[repeated], matches.lengths[repeated])
    as_own_template = np.log(copies[repeated] - 1) - cost / copies[repeated]
    scores[repeated, LONE_OPTION] = np.maximum(scores[repeated, LONE_OPTION], as_own_template)
    return scores


def cost_of_joins(matches: Matches, nats_per_edit: np.ndarray) -> np.ndarray:
    """Return the nats by which the joins of each read's mosaic make it less likely."""
    return matches.n_joins * (JOIN_NATS + JOIN_EDITS * nats_per_edit)


def count_reads(templates: np.ndarray, copies: np.ndarray, n_templates: int) -> np.ndarray:
    """Return the reads of each template, given the template of each distinct read or -1."""
    return np.bincount(templates + 1, copies, n_templates + 1)[1:].astype(float)
