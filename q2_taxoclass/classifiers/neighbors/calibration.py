"""Fitting the model's coefficients to a reference, by classifying some of its sequences against the rest."""

import numpy as np

from q2_taxoclass.classifiers.neighbors import model
from q2_taxoclass.classifiers.neighbors.library import Evidence, Library, collect
from q2_taxoclass.classifiers.neighbors.model import Coefficients
from q2_taxoclass.core.posterior import Posterior
from q2_taxoclass.core.progress import progress
from q2_taxoclass.core.reference import Reference
from q2_taxoclass.core.sequences import Sequences, offsets_of, owners_of
from q2_taxoclass.core.threads import thread_map

MAX_HELD_OUT = 10_000
MAX_HIDDEN = 1000  # trials for each rank, in which the read's own clade is hidden
TRIALS_PER_TASK = 500
WINDOWS = (120, 450)  # the shortest and longest read that is cut from a held-out sequence
MAX_MISSING = 1.0
MIN_REPEATED = 0.1

# Fitted to a part of Greengenes V4. A reference pulls the coefficients from these as far as its size allows.
DEFAULT_CHOICE = np.array(
    [
        [-0.87, -0.15, -0.31, 0.24, -0.31, -0.03, -0.04],
        [-0.03, -0.03, 0.11, 0.05, -0.06, 0.06, -0.06],
        [-0.36, 0.05, -0.21, 0.07, 0.27, -0.08, -0.22],
    ]
).ravel()
DEFAULT_GATES = np.array(
    [
        [1.79, -0.25, -3.72, 3.21, -0.55, 1.65, 0.35],  # phylum
        [3.19, -2.12, -1.75, 3.35, -0.28, 0.66, -0.52],
        [0.05, -1.15, -1.67, 4.08, -0.33, 0.64, -0.18],
        [-1.36, -0.89, -0.87, 4.35, -0.32, 0.57, 0.09],
        [-3.24, -0.71, 0.29, 4.67, -0.03, 0.22, -0.19],
        [-3.87, -0.22, 0.47, 4.28, 0.24, -0.22, -0.48],  # species
    ]
)
STIFFNESS = 5.0


def calibrate(reference: Reference, seed: int, n_jobs: int | str) -> Coefficients:
    rng, taxonomy, sizes = np.random.default_rng(seed), reference.taxonomy, reference.sizes
    rates = np.minimum(0.2, 1.5 / np.sqrt(sizes))  # Large taxa would drown the rest.
    rates *= min(1, MAX_HELD_OUT / (rates @ sizes))
    is_held = rng.random(len(reference.taxa)) < rates[reference.taxa]
    held, kept = rng.permutation(np.flatnonzero(is_held)), np.flatnonzero(~is_held)
    gates, missing = default_gates(taxonomy.n_ranks), np.zeros(taxonomy.n_ranks - 1)
    if not len(held) or not len(kept):
        return Coefficients(DEFAULT_CHOICE, gates, missing)
    library = Library(collect(reference.sequences.take(kept), reference.taxa[kept], len(taxonomy), n_jobs))
    reads, truth = _as_reads(reference.sequences.take(held), rng), reference.taxa[held]
    log_prior = np.log(rates * sizes)
    lineages = taxonomy.lineages[: len(taxonomy)]
    sequence_lineages = lineages[reference.taxa]

    def search(trials: np.ndarray, hidden: np.ndarray) -> Evidence:
        tasks = np.array_split(np.arange(len(trials)), 1 + len(trials) // TRIALS_PER_TASK)
        found = thread_map(
            lambda task: library.search(reads.take(trials[task]), log_prior, hidden[task]), tasks, n_jobs
        )
        return Evidence.join(list(found))

    with progress("Calibrating", "ranks", taxonomy.n_ranks) as advance:
        plain = search(np.arange(len(held)), np.zeros((len(held), 2), np.int64))
        owners = plain.reads
        right = plain.taxa == truth[owners]
        usable = np.isin(owners, owners[right])
        offsets = offsets_of(np.unique(owners[usable], return_counts=True)[1])
        terms, base = model.choice_terms(plain), log_prior[plain.taxa[usable]]
        choice = fit_logit(offsets, terms[usable], base, right[usable].astype(float), DEFAULT_CHOICE)
        advance(1)

        def describe(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
            return model.gate_terms(evidence, model.choose(evidence, choice, model.default_log_prior(sizes)))

        leaders, plain_terms = describe(plain)
        for rank in range(1, taxonomy.n_ranks):
            clades, parents = lineages[truth, rank], lineages[truth, rank - 1]
            visible = np.bincount(lineages[:, rank - 1 : rank + 1].ravel() + 1, library.sizes.repeat(2))
            in_clade, in_parent = visible[clades + 1] * (clades >= 0), visible[parents + 1] * (clades >= 0)
            trials = _spread_over(clades, in_parent > in_clade, rng)
            hidden = describe(search(trials, _ranges_of(lineages[:, rank], clades[trials])))[1]
            present = plain_terms[in_clade[owners[leaders]] > 0]
            gates[rank - 1] = _fit_gate(present, hidden, gates[rank - 1])
            missing[rank - 1] = _odds_of_being_alone(sequence_lineages, rank)
            advance(1)
    return Coefficients(choice, gates, missing)


def _odds_of_being_alone(lineages: np.ndarray, rank: int) -> float:
    """Good and Turing's estimate of how often a read's clade is missing where its parent is not."""
    parents, clades = lineages[lineages[:, rank] >= 0, rank - 1 : rank + 1].T
    alone = np.bincount(clades)[clades] == 1
    n_alone, n_others = np.count_nonzero(alone & (np.bincount(parents)[parents] > 1)), np.count_nonzero(~alone)
    # A reference that was built with one sequence for each species says nothing about how complete it is.
    return min(n_alone / (n_others + 1), MAX_MISSING) if n_others >= MIN_REPEATED * len(clades) else 0


def default_gates(n_ranks: int) -> np.ndarray:
    """Stretch the defaults over any number of ranks, so that the last is still the species."""
    return DEFAULT_GATES[np.linspace(len(DEFAULT_GATES) - 1, 0, n_ranks - 1).round().astype(int)[::-1]]


def fit_logit(
    offsets: np.ndarray, terms: np.ndarray, base: np.ndarray, counts: np.ndarray, default: np.ndarray
) -> np.ndarray:
    """Fit a conditional logit by Newton's method, with a ridge toward `default`.

    Entries offsets[i]:offsets[i + 1] compete with scores terms @ coefficients + base. Entry j won counts[j] times.
    """
    contests, starts = owners_of(offsets), offsets[:-1]
    totals = np.bincount(contests, counts, len(starts))

    def evaluate(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        mass = Posterior.from_log_scores(offsets, contests, terms @ coefficients + base).mass
        return STIFFNESS / 2 * ((coefficients - default) ** 2).sum() - counts @ np.log(mass + 1e-300), mass

    coefficients, (loss, mass) = default, evaluate(default)
    for _ in range(50 if len(starts) else 0):
        expected = mass * totals[contests]
        means = np.add.reduceat(terms * mass[:, None], starts)
        gradient = terms.T @ (expected - counts) + STIFFNESS * (coefficients - default)
        hessian = (terms.T * expected) @ terms - (means.T * totals) @ means + STIFFNESS * np.eye(len(default))
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-4:
            break
        while (trial := evaluate(coefficients - step))[0] > loss:
            step /= 2
        coefficients, (loss, mass) = coefficients - step, trial
    return coefficients


def _fit_gate(present: np.ndarray, missing: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Fit the log likelihood ratio that a read's clade is present, to the terms of reads whose clade is and is not."""
    if not len(present) or not len(missing):
        return default
    # The two kinds weigh the same, as much as the scarcer one has trials.
    weight = min(len(present), len(missing))
    terms = np.zeros((len(present) + len(missing), 2, len(default)))
    terms[:, 0] = np.vstack([present, missing])
    counts = np.zeros(terms.shape[:2])
    counts[: len(present), 0], counts[len(present) :, 1] = weight / len(present), weight / len(missing)
    offsets = 2 * np.arange(len(terms) + 1)
    return fit_logit(offsets, terms.reshape(-1, len(default)), np.zeros(counts.size), counts.ravel(), default)


def _as_reads(sequences: Sequences, rng: np.random.Generator) -> Sequences:
    """Cut every second sequence to a window, because reads may be shorter than the references."""
    reads = list(sequences)
    for i in range(0, len(reads), 2):
        length = rng.integers(WINDOWS[0], max(min(len(reads[i]), WINDOWS[1]), WINDOWS[0]) + 1)
        start = rng.integers(max(len(reads[i]) - length, 0) + 1)
        reads[i] = reads[i][start : start + length]
    return Sequences.pack(reads)


def _spread_over(clades: np.ndarray, eligible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw eligible reads, favouring small clades, which are the kind that a reference lacks."""
    reads = np.flatnonzero(eligible)
    return reads[np.argsort(rng.random(len(reads)) * np.bincount(clades[reads])[clades[reads]])[:MAX_HIDDEN]]


def _ranges_of(clade_of_taxon: np.ndarray, clades: np.ndarray) -> np.ndarray:
    """Return the first taxon of each clade and the one after its last. Taxa are sorted, so a clade's lie together."""
    order = np.argsort(clade_of_taxon, kind="stable")
    first, end = (np.searchsorted(clade_of_taxon[order], clades, side) for side in ("left", "right"))
    return np.column_stack([order[first], order[end - 1] + 1])
