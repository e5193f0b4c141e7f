"""Pools of reads that may be of one organism. The consensus of each is proposed as a template."""

import numpy as np

from q2_taxoclass.abundance.classifying import Classified
from q2_taxoclass.abundance.consensus import N_READS, Pool, members_of
from q2_taxoclass.abundance.errors import FITTED_SURPLUS, ErrorModel
from q2_taxoclass.abundance.matches import Matches
from q2_taxoclass.abundance.matching import Template
from q2_taxoclass.abundance.origins import Origins

MIN_READS = 3  # of a template. Fewer have no majority.
OUTLYING_SHARE = 0.25  # of a template's reads, those that fit it worst, may be of another organism


def pool_of(template: Template, members: np.ndarray) -> Pool:
    return Pool(members, draft=template.bases, guide=template.relatives[0])


def pools_of_lone_reads(reads: np.ndarray, copies: np.ndarray, classified: Classified) -> list[Pool]:
    """A read with several copies is a pool by itself. The others are pooled by their best taxon."""
    taxa = classified.best_taxa[reads]
    is_repeated = (copies >= MIN_READS) & (taxa >= 0)
    pools = [Pool(read) for read in reads[is_repeated, None]]
    for places in members_of(np.where(is_repeated, -1, taxa), copies, -classified.identities[reads]).values():
        if copies[places].sum() >= MIN_READS:
            members = reads[places]
            pools.append(Pool(members, guide=classified.references[members[0]]))
    return pools


def pools_of_templates(
    reads: np.ndarray,
    copies: np.ndarray,
    matches: Matches,
    origins: Origins,
    errors: ErrorModel,
    drafts: dict[int, Template],
) -> list[Pool]:
    """The reads of each of these templates propose a better form of it, and those that fit it worst propose another.

    A read that is lone only because a reference fits it better counts here, since that may be the template's fault.
    """
    edits = matches.edits[:, 0]
    expected = errors.expected(matches)
    is_alike = (origins.templates < 0) & (errors.surplus(edits, expected) < FITTED_SURPLUS)
    templates = np.where(is_alike, matches.templates[:, 0], origins.copied)
    deviations = (edits - expected) / np.sqrt(expected)
    pools = []
    for template, places in members_of(templates, copies, edits / matches.lengths).items():
        if template not in drafts:
            continue
        pools.append(pool_of(drafts[template], reads[places]))
        n_outlying = min(int(OUTLYING_SHARE * len(places)), N_READS)
        if n_outlying >= MIN_READS:
            outlying = places[np.argsort(-deviations[places], kind="stable")[:n_outlying]]
            pools.append(pool_of(drafts[template], reads[outlying]))
    return pools
