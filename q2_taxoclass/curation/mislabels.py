"""Records that lie within another clade, and far from their own. docs/methods/curation.md has the method."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from q2_taxoclass.classifiers.neighbors.scorer import NeighborsScorer
from q2_taxoclass.core.names import Kind
from q2_taxoclass.curation.findings import LISTED, MISLABELLED, Finding, name_of
from q2_taxoclass.curation.neighbours import MAX_GROUP, SPARE_DISTANCE, UNRELATED, as_measured
from q2_taxoclass.curation.survey import MIN_SEPARATION, THOROUGH, Misfits, in_batches, joined, search_own
from q2_taxoclass.reference.leaving_out import leave_out
from q2_taxoclass.reference.library import Library
from q2_taxoclass.runtime.wording import counted

SUGGESTED = 0.7  # the confidence of the call that is suggested, as in `classify`
# A genus is split or intermixed if so many separate groups of its records, and such a share of them, are suspects.
MIN_MIXED_GROUPS, MIN_MIXED_SHARE = 5, 0.1


class Terms(NamedTuple):
    """The log odds of a wrong label are the sum of these logarithms, each times its entry of WEIGHTS."""

    separation: np.ndarray | float  # of the log of how many times further the rest of its clade is than another
    gap: np.ndarray | float  # of the edits per base by which it is further
    within: np.ndarray | float  # of the odds that neighbors gives another clade, once its own is left out
    group: np.ndarray | float  # of the records that lie apart together
    rest: np.ndarray | float  # of the other records of its clade, up to twenty
    disorder: np.ndarray | float  # of the clade's other misfits, against the 2% that any clade may have
    base: np.ndarray | float = 1


# A logistic fit to labels that were swapped in six references, with seed 0 of benchmarks/curation.py. `group` is set by
# hand, since those swaps are single, and `base` so that about 1.5% of RefSeq's records are suspects.
WEIGHTS = Terms(separation=0.97, gap=0.59, within=0.32, group=-1.8, rest=1.06, disorder=-0.65, base=-0.3)


class Placed(NamedTuple):
    """What neighbors calls each misfit when its own clade is left out."""

    chances: np.ndarray  # of the likeliest clade of the same rank
    likeliest: np.ndarray  # that clade's node
    calls: np.ndarray


class MixedGenus(NamedTuple):
    node: int
    n_records: int
    findings: list[Finding]


def find_mislabels(
    scorer: NeighborsScorer, misfits: Misfits, n_jobs: int | str
) -> tuple[list[Finding], list[MixedGenus]]:
    """Return the suspects, apart from those of the genera that are split or intermixed, and those genera."""
    library = scorer.library
    misfits = _with_own_clades(library, misfits, n_jobs)
    disorder = _disorder(library, misfits)
    # Even a sure place in another clade would leave most misfits unlikely, so only the others are looked at closely.
    rows = np.flatnonzero(_log_odds(library, misfits, np.ones(len(disorder)), disorder.clip(max=0)) > 0)
    misfits, disorder = search_own(library, misfits.take(rows), n_jobs, THOROUGH), disorder[rows]
    misfits.own[(misfits.own >= UNRELATED) & misfits.may_miss[:, None]] = np.nan  # Those may be of another region.
    placed = joined(in_batches(partial(_place, scorer, misfits), len(rows), n_jobs, "Placing suspects"))

    alone, in_clade = (
        _findings(library, misfits, placed, expit(_log_odds(library, misfits, placed.chances, one)))
        for one in (disorder.clip(max=0), disorder)
    )
    mixed = _mixed_genera(library, alone, dict(zip(misfits.owners, misfits.groups(library)[0], strict=True)))
    explained = {finding.owner for genus in mixed for finding in genus.findings}
    return [finding for finding in in_clade if finding.owner not in explained], mixed


def _with_own_clades(library: Library, misfits: Misfits, n_jobs: int | str) -> Misfits:
    """Look for the rest of its clade wherever a misfit's hits held too little of it. Return those that remain."""
    n_others = (library.tree.sizes[misfits.clades] - 1).clip(max=MAX_GROUP)
    is_open = np.isinf(misfits.own[np.arange(len(n_others)), n_others])
    misfits = joined([misfits.take(~is_open), search_own(library, misfits.take(is_open), n_jobs)])
    return misfits.take(misfits.groups(library)[1] > MIN_SEPARATION)


def _place(scorer: NeighborsScorer, misfits: Misfits, rows: np.ndarray) -> Placed:
    some, every, library = misfits.take(rows), np.arange(len(rows)), scorer.library
    left_out = leave_out(library, some.owners, some.clades)
    evidence, _ = scorer.evidence_without(library.sequences_of(some.owners), left_out)
    support = scorer.posterior(evidence, scorer.prior(None)).support(library.taxonomy)
    # Where lineages are ragged, the same rank lies at another depth in the other clade.
    nodes = library.tree.nodes[library.tree.lineages[library.tree.leaves[library.owners.taxa[some.witnesses]]]]
    depths = library.taxonomy.depths[nodes[every, library.tree.n_ancestors[some.clades]]] - 1
    likeliest = support.nodes[every, depths]
    return Placed(support.mass[every, depths] * (likeliest >= 0), likeliest, support.cut(SUGGESTED)[0])


def _disorder(library: Library, misfits: Misfits) -> np.ndarray:
    """Return that term of each misfit. Only the misfits that are at least 0.6 times as far apart count against it."""
    groups, separations = misfits.groups(library)
    span = separations.max(initial=0) + 1
    keys = np.sort(misfits.clades * span + separations)
    n_as_far = np.diff(
        np.searchsorted(keys, (misfits.clades * span)[:, None] + np.c_[0.6 * separations, 0 * groups + span])
    )
    n_others = (n_as_far.ravel() - np.ceil(groups / library.owners.copies[misfits.owners])).clip(min=0)
    n_owners = library.sum_by_clade(np.ones(len(library.owners.taxa)))
    return np.log((n_others + 0.5) / (0.02 * n_owners[misfits.clades] + 1))


def _log_odds(library: Library, misfits: Misfits, chances: np.ndarray, disorder: np.ndarray) -> np.ndarray:
    groups, separations = misfits.groups(library)
    own = misfits.own[np.arange(len(groups)), groups].clip(max=UNRELATED)
    terms = Terms(
        separation=np.log(separations.clip(min=1e-9)),
        gap=np.log((own - misfits.other).clip(min=0) + SPARE_DISTANCE),
        within=np.log((chances + 0.02) / (1.02 - chances)),
        group=np.log(groups),
        rest=np.log((library.tree.sizes[misfits.clades] - groups).clip(1, 20)),
        disorder=disorder,
    )
    log_odds = np.sum([weight * term + 0 * groups for weight, term in zip(WEIGHTS, terms, strict=True)], axis=0)
    return np.where(separations > MIN_SEPARATION, log_odds, -np.inf)


def _findings(library: Library, misfits: Misfits, placed: Placed, confidences: np.ndarray) -> list[Finding]:
    """Keep each owner's surest rank, unless its nearest witness is the one that is out of place."""
    taxonomy, groups, surest = library.taxonomy, misfits.groups(library)[0], dict[int, Finding]()
    remoteness = defaultdict[int, float](float)  # of each suspect from its own clade
    lengths = np.diff(library.index.offsets).repeat(np.diff(library.owners.starts))
    for row in np.argsort(confidences)[np.sort(confidences) >= LISTED].tolist():
        owner, witness, group = int(misfits.owners[row]), int(misfits.witnesses[row]), int(groups[row])
        lineage, clade = taxonomy.lineages[library.owners.taxa[owner]], misfits.clades[row]
        called = [node for node in (placed.calls[row], placed.likeliest[row]) if node >= 0 and node not in lineage]
        if not called:
            continue  # It is far from its own clade, and within no other.
        theirs = taxonomy.lineages[called[0]]
        is_disputed = (lineage != theirs) & (lineage >= 0) & (np.append(taxonomy.kinds, 0)[lineage] <= Kind.STRAIN)
        depth = min(int(is_disputed.argmax()), taxonomy.depths[library.tree.nodes[clade]] - 1)
        name, length = taxonomy.names[library.tree.nodes[clade]].bare, lengths[[owner, witness]].min()
        other, own = as_measured(np.array([misfits.other[row], misfits.own[row, group]]), length)
        evidence = (
            f"It is {other:.1%} from a record of {name_of(taxonomy, library.owners.taxa[witness])}, and "
            + (f"{own:.1%} from" if misfits.own[row, group] < UNRELATED else "unlike")
            + f" the rest of {name} ({counted(int(library.tree.sizes[clade]) - group, 'record')})."
            + f" It lies apart with {counted(group - 1, 'other record')} of that name." * (group > 1)
        )
        remoteness[owner] = max(remoteness[owner], min(own, UNRELATED))
        surest[owner] = Finding(owner, MISLABELLED, lineage[depth], called[0], confidences[row], witness, evidence)

    def is_explained(finding: Finding) -> bool:
        is_further = remoteness[finding.witness] > remoteness[finding.owner]
        return is_further and finding.disputed in taxonomy.lineages[surest[finding.witness].suggested]

    return [finding for finding in surest.values() if not is_explained(finding)]


def _mixed_genera(library: Library, findings: list[Finding], groups: dict[int, int]) -> list[MixedGenus]:
    tree, (_, taxa, copies), depths = library.tree, library.owners, library.taxonomy.depths
    by_genus, mixed = defaultdict[int, list[Finding]](list), []
    for finding in findings:
        genus = library.genera[taxa[finding.owner]]
        if depths[finding.disputed] <= depths[tree.nodes[genus]] and tree.named_depths[genus] > tree.n_ancestors[genus]:
            by_genus[genus].append(finding)
    for genus, own in by_genus.items():
        n_records = sum(copies[finding.owner] for finding in own)
        n_groups = sum(min(copies[finding.owner] / groups[finding.owner], 1) for finding in own)
        if n_groups >= MIN_MIXED_GROUPS and n_records >= MIN_MIXED_SHARE * tree.sizes[genus]:
            # A record that strays much further than the genus's others is still a mistake of its own.
            usual = np.quantile([depths[finding.disputed] for finding in own], 0.25, method="lower")
            explained = [finding for finding in own if depths[finding.disputed] >= usual]
            mixed.append(MixedGenus(tree.nodes[genus], tree.sizes[genus], explained))
    return mixed
