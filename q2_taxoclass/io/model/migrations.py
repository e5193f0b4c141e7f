"""Bringing the contents of a model file from each earlier format to the next. CHANGELOG.md says which calls change."""

import logging
from typing import Any

import numpy as np

from q2_taxoclass.classifiers.neighbors.estimator import Neighbors
from q2_taxoclass.core.sequences import MAX_LENGTH, MIN_BASES, Sequences, rows_of
from q2_taxoclass.core.taxonomy import Taxonomy
from q2_taxoclass.locate.constants import JITTER, LANDMARK_REACH
from q2_taxoclass.locate.landmarks import Landmarks
from q2_taxoclass.locate.screen import fit_screen
from q2_taxoclass.reference.build import Reference
from q2_taxoclass.reference.clades import build_clades
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.arrays import Arrays, check_array, check_offsets, require

logger = logging.getLogger(__name__)

Header = dict[str, Any]
Sections = dict[str, Arrays]

FIRST_NOVELTY = 0.05  # the default in format 1
MAX_COPIES = 10**8  # of all sequences together

# The constants of formats 1 and 2, in the order in which format 2 stored some. These must never change.
SCREEN = {
    "hit_after_miss": 0.04,
    "hit_after_hit": 0.85,
    "chance_extension": 0.3,
    "word_pseudocount": 12,
    "word_leniency": 0.4,
    "least_doubtful": -5,
    "most_doubtful": 7,
    "word_weight": 0.25,
    "significance": 1,
}
POOLED_SCREEN = {
    "stretch": 150,
    "max_repetition": 4,
    "commonest": 0.5,
    "min_ratio": 16,
    "min_share": 0.024,
    "min_share_if_conserved": 0.032,
    "conserved": 0.7,
}
LOCATING = {"min_overlap": 100, "overlong": 1.5}
SEARCH = {
    "short_read": 250,
    "long_read": 1000,
    "near_factor": 1.5,
    "near_margin": 0.02,
    "missing_cost": 0.15,
    "covering": 0.8,
    "min_excess": 6,
    "min_deviations": 0.4,
    "n_end_hits": 12,
}
CHIMERA_RULE = ("gain", "noise", "ratio", "errors_per_gap", "sure_gain", "sure_noise", "within_genus")

# The constants that format 3 left in the code. These must never change either.
SCORING_OF_FORMAT_3 = {
    "equal_within": 0.5,
    "short_read": 120,
    "most_unseen_cost": 0.3,
    "no_hit_factor": 2,
    "no_hit_edits": 20,
    "stray_widths": 2,
}
SCREEN_OF_FORMAT_3 = {"least_chance": 1 / 96 / 4, "min_distinct": 12, "middle_bases": 0, "clear_lead": 8}
LANDMARKS_OF_FORMAT_3 = {"min_agreeing": 8, "substitutions_per_gap": 1.3, "same_gene": 0.01, "most_noise": 0.07}
SEARCH_OF_FORMAT_3 = {
    "min_shared_seeds": 16,
    "commoner_seeds": 1.5,
    "votes_per_visit": 32,
    "same_diagonal": 12,
    "min_lead": 4,
    "sure_matches": 24,
    "doubtful_edits": 8,
    "unmatched_edits": 12,
    "reach": 96,
    "min_matches": 22,
    "first_budget": 1,  # These eight let no search stop early.
    "first_spacing": 0,
    "sure_votes": 0,
    "rival_edits": 1e5,
    "least_hits": 0,
    "close_share": 0,
    "close_edits": 0,
    "close_factor": 0,
}
# The rules that came with format 4, which earlier models are given
FIRST_RIVAL_RULE = {"least_ratio": 0.1, "least_total": 0.05, "least_outside": 0.005}
FIRST_PRIOR_RULE = {
    "unlisted_weight": 0.05,
    "distrust": 0.1,
    "sharpness": 2.5,
    "least_new": 0.01,
    "species_width": 0.02,
    "clear_match": 0.9,
    "checklist_share": 0.25,
}


def migrate(header: Header, sections: Sections) -> None:
    """Bring the contents of a file to the present format, in place."""
    for step in (from_format_1, from_format_2, from_format_3)[header["format_version"] - 1 :]:
        step(header, sections)
    arrays = sections["classifier"]
    if header["method"] == Neighbors.method and header["format_version"] == 2:
        _log_refitting(header)
        library = Library.from_arrays(arrays, Taxonomy(header["taxa"], header["separator"]))
        library.check()
        arrays |= Neighbors(**header["settings"]).checked().learn(library)


def from_format_1(header: Header, sections: Sections) -> None:
    """Fit neighbors again. Give the other kinds a screen with landmarks, and the networks their later settings."""
    if header["method"] == Neighbors.method:
        _refit_neighbors(header, sections)
    elif "kmers" in sections["screen"]:
        screen = sections["screen"]
        screen["sizes"] = screen["sizes"][:2]
        screen["constants"] = np.array([*SCREEN.values()], float)
        screen |= _take_landmarks(sections["classifier"]).arrays
    if "architecture" in header["settings"]:
        header["settings"] = {"global_pooling": False, "normalization": "off"} | header["settings"]


def from_format_2(header: Header, sections: Sections) -> None:
    """Work out the ranks, give every constant its name, and store those that were in the code."""
    taxonomy = Taxonomy(header["taxa"], header["separator"])
    sections["taxonomy"] = taxonomy.arrays
    _move_spelling(header)
    if header["settings"].get("rank"):  # These numbers were of the taxa before they were cut to that rank.
        header["summary"].pop("shared", None)
    _name_constants_of_screen(sections["screen"])

    arrays = sections["classifier"]
    has_old_index = "constants" in arrays
    if has_old_index:
        _complete_library(arrays, taxonomy)
        arrays.pop("network", None)  # It had other features, so `migrate` fits a new one.
        arrays.pop("scoring", None)
    if "weighting" in header["settings"]:
        arrays["domain_rule"] = _record({"sure": 0.99, "unnamed_power": 0})
    if "digests" in arrays:
        arrays["is_blake2"] = np.empty(0, np.uint8)


def from_format_3(header: Header, sections: Sections) -> None:
    """Store the constants that were still in the code."""
    arrays = sections["classifier"]
    screen = sections["screen"]
    if "kmers" in screen:
        screen["constants"] = _record(SCREEN_OF_FORMAT_3 | _values(screen["constants"]))
        screen["landmark_constants"] = _record(LANDMARKS_OF_FORMAT_3)
    if "search_constants" in arrays:
        arrays["search_constants"] = _record(SEARCH_OF_FORMAT_3 | _values(arrays["search_constants"]))
    if "scoring" in arrays:  # of neighbors
        scoring = SCORING_OF_FORMAT_3 | _values(arrays["scoring"])
        for name in "tie_share", "weighted_sharpness", "weight_power":  # Their rules are gone.
            scoring.pop(name, None)
        arrays["scoring"] = _record(scoring)
    sections["calls"]["rival_rule"] = _record(FIRST_RIVAL_RULE)
    prior = sections["prior"]
    prior["rule"] = _record(FIRST_PRIOR_RULE)
    if "weights" in prior:
        prior["lacking"] = np.zeros(len(sections["taxonomy"]["ranks"]))


def _take_landmarks(arrays: Arrays) -> Landmarks:
    """Remove the landmarks from a classifier's arrays. In format 1 only a network had any, and only for the start."""
    if "landmarks" not in arrays:
        return Landmarks.none()
    kmers = arrays.pop("landmarks")
    places = arrays.pop("landmark_places")
    is_near = places <= LANDMARK_REACH
    keys_of_start = 2 * kmers[is_near]
    return Landmarks(keys_of_start, places[is_near].astype(np.uint8), np.ones(is_near.sum(), np.uint8), JITTER + 1)


def _move_spelling(header: Header) -> None:
    spelling = header["summary"].pop("spelling", {"ending": "", "exceptions": {}})
    written = {taxon: [label] for taxon, label in spelling["exceptions"].items()}
    header["spelling"] = {"ending": spelling["ending"], "written": written}


def _name_constants_of_screen(screen: Arrays) -> None:
    if "log_odds" in screen:
        screen["constants"] = _record(POOLED_SCREEN | LOCATING)
    elif not screen["constants"].dtype.names:
        screen["constants"] = _record(dict(zip(SCREEN, screen["constants"], strict=True)) | LOCATING)


def _complete_library(arrays: Arrays, taxonomy: Taxonomy) -> None:
    """Name the constants of an index of format 2, and add the tree and the ID of every record."""
    arrays["sizes"], (budget,) = np.split(arrays.pop("constants"), [3])
    arrays["search_constants"] = _record({"budget": budget} | SEARCH)
    arrays["chimera_rule"] = _record(dict(zip(CHIMERA_RULE, arrays["chimera_rule"], strict=True)))
    del arrays["named_depths"]
    arrays["id_offsets"], arrays["id_bytes"] = _ids_of_records(arrays)
    arrays |= build_clades(taxonomy)


def _ids_of_records(arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Format 2 kept one ID for each distinct sequence. Every record of that sequence gets it."""
    copies = check_array(arrays, "owner_copies", np.int32, low=1)
    require(copies.sum() <= MAX_COPIES, "owner_copies")
    text = check_array(arrays, "id_bytes", np.uint8)
    n_sequences = len(arrays["id_offsets"]) - 1
    ids_of_sequences = Sequences(text, check_offsets(arrays, "id_offsets", n_sequences, len(text)))
    sequence_of_owner = rows_of(check_offsets(arrays, "owner_starts", n_sequences, len(copies)))
    ids = ids_of_sequences.take(sequence_of_owner.repeat(copies))
    return ids.offsets, ids.bases


def _log_refitting(header: Header) -> None:
    logger.info(
        "This classifier is from q2-taxoclass %s, and is fitted again as it opens. Convert it to save that time.",
        header["written_by"],
    )


def _record(values: dict[str, Any]) -> np.ndarray:
    return np.array([tuple(values.values())], [(name, "<f8") for name in values])


def _values(record: np.ndarray) -> dict[str, Any]:
    return dict(zip(record.dtype.names or (), record.item(), strict=True))


def _refit_neighbors(header: Header, sections: Sections) -> None:
    """Replace the screen and the classifier's arrays. A file of format 1 holds the whole reference, except the IDs."""
    _log_refitting(header)
    arrays = sections["classifier"]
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
    sections["screen"] = reference.screen.arrays
    sections["classifier"] = Neighbors(**header["settings"]).fit_reference(reference).model.arrays
