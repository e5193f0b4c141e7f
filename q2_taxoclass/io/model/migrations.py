"""Bringing the contents of a model file from each earlier format to the next. CHANGELOG.md says which calls change."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.core.sequences import MAX_LENGTH, MIN_BASES, Sequences
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.landmarks import JITTER, REACH, Landmarks
from q2_taxoclass.locate.screen import ScreenConstants, fit_screen
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require

logger = logging.getLogger(__name__)

Header = dict[str, Any]
Sections = dict[str, Arrays]

FIRST_NOVELTY = 0.05  # the default in format 1
MAX_COPIES = 10**8  # of all sequences together


def from_format_1(header: Header, sections: Sections) -> None:
    screen, arrays = sections["screen"], sections["classifier"]
    if header["method"] == Neighbors.method:
        sections["screen"], sections["classifier"] = _refit_neighbors(header, arrays)
    elif "kmers" in screen:
        landmarks = Landmarks.none()
        if "landmarks" in arrays:  # Only a network had any, and only for the start.
            kmers, places = arrays.pop("landmarks"), arrays.pop("landmark_places")
            near = places <= REACH
            landmarks = Landmarks(2 * kmers[near], places[near].astype(np.uint8), near[near].view(np.uint8), JITTER + 1)
        screen |= {"sizes": screen["sizes"][:2], "constants": np.array(ScreenConstants(), float), **landmarks.arrays}


def _refit_neighbors(header: Header, arrays: Arrays) -> tuple[Arrays, Arrays]:
    """Return a new screen and new arrays. The file holds the whole reference, except for the IDs."""
    logger.info(
        "This classifier is from q2-taxoclass 0.1.0, and is fitted again as it opens. Convert it to save that time."
    )
    taxonomy = Taxonomy(header["taxa"], header["separator"])
    taxa = check_array(arrays, "taxa", np.int32, below=len(taxonomy))
    copies = check_array(arrays, "copies", np.int32, len(taxa), low=1)
    bases = check_array(arrays, "bases", np.uint8, below=16)
    distinct = Sequences(bases, check_offsets(arrays, "offsets", len(taxa), len(bases)))
    require(len(np.unique(taxa)) == len(taxonomy) and copies.sum() <= MAX_COPIES, "copies")
    require(MIN_BASES <= distinct.lengths.min() <= distinct.lengths.max() <= MAX_LENGTH, "offsets")
    if header["settings"]["novelty"] == FIRST_NOVELTY:
        header["settings"]["novelty"] = Neighbors.novelty
    members = np.arange(len(taxa)).repeat(copies)
    sequences = distinct.take(members)
    reference = Reference([""] * len(members), sequences, taxa[members], taxonomy, fit_screen(sequences)[0], [])
    return reference.screen.arrays, Neighbors(**header["settings"]).fit_reference(reference).model.arrays


MIGRATIONS: dict[int, Callable[[Header, Sections], None]] = {1: from_format_1}
