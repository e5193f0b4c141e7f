"""Growing and walking Gini trees on sparse features.

A sample here is one training sequence, and a feature is one hashed k-mer. Two things keep growing fast. The impurity
of a split is updated as each sample crosses the threshold, so no step looks at all the taxa. And only the non-zero
entries of a feature are visited: they are read from a frame, which is a copy of one node's samples, stored by feature.
A node uses the frame of an ancestor until its own samples are a small part of that frame, and then makes a new one.
"""

from typing import NamedTuple

import numba
import numpy as np

from q2_taxoclass.core.kernels.sequences import grown
from q2_taxoclass.core.sequences import N_BUCKETS
from q2_taxoclass.runtime.jit import inner_kernel, kernel

MAX_COUNT = 255  # the most that a byte holds
SORTED_COUNTS = 4  # Entries are put in order of count up to this one. Higher counts are rare, and are sorted later.
MAX_FRAMES = 40  # Each frame is at most half of the one before, so this allows far more entries than fit in memory.
WORTH_A_FRAME = 4000  # entries read at a node. A new frame costs a pass over all 8,192 features, so fewer do not pay.
GROUP = 64  # reads that go down a tree together: their counts of one feature fill one cache line
# Knuth's 64-bit linear congruential generator, which draws the features to try.
MULTIPLIER, INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
MIN_GAP = np.float32(1e-7)  # Closer values are not told apart, as in scikit-learn.

# For the steps that run once per feature tried. As separate calls they make growing a third slower.
inlined = numba.njit(inline="always")


class Rows(NamedTuple):
    """Sample i has the value counts[j] * scales[i] for features[j], for j in range(starts[i], starts[i + 1]).

    Scales rise from sample to sample, and the counts within a sample, so that columns come out nearly sorted.
    """

    starts: np.ndarray  # int64
    features: np.ndarray  # uint16
    counts: np.ndarray  # uint8
    scales: np.ndarray  # float32


class Frames(NamedTuple):
    """In frame i, feature f has the entries range(starts[i, f], starts[i, f + 1]). Frame 0 is empty."""

    starts: np.ndarray  # int64
    owners: np.ndarray  # uint32: the sample of each entry
    values: np.ndarray  # float32


class Workspace(NamedTuple):
    """What the steps of growing one tree share."""

    taxa: np.ndarray  # uint32: each sample's taxon
    weights: np.ndarray  # float64: each sample's weight
    node_of: np.ndarray  # int32: the node that each sample was last seen in
    totals: np.ndarray  # float64: each taxon's weight in the present node
    above: np.ndarray  # float64: the part of that which is above the threshold being tried
    owners: np.ndarray  # uint32: the node's samples that have the feature being tried
    values: np.ndarray  # float32: their values of it
    shuffled: np.ndarray  # int64: all the features, those drawn at this node first
    random_state: np.ndarray  # uint64[1]


class Node(NamedTuple):
    """The sums over one node's samples."""

    number: int
    n_samples: int
    n_taxa: int
    n_entries: int
    weight: float
    squares: float  # the sum of the squares of its taxa's weights


@kernel
def count_rows(windows: np.ndarray, starts: np.ndarray, norms: np.ndarray, order: np.ndarray) -> Rows:
    """Count each sequence's hashed k-mers. Sample i of the result is sequence order[i]."""
    ends, scales = np.zeros(len(order) + 1, np.int64), np.empty(len(order), np.float32)
    features, counts = np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.uint8)
    tally = np.zeros(N_BUCKETS, np.int32)
    for i, sequence in enumerate(order):
        row, end = windows[starts[sequence] : starts[sequence + 1]], ends[i]
        for feature in row:
            tally[feature] += 1
        for level in range(1, SORTED_COUNTS + 1):
            for feature in row:
                if tally[feature] == level or (tally[feature] and level == SORTED_COUNTS):
                    features[end], counts[end] = feature, min(tally[feature], MAX_COUNT)
                    tally[feature] = 0
                    end += 1
        ends[i + 1], scales[i] = end, 1 / norms[sequence]
    return Rows(ends, features, counts, scales)


@kernel
def make_frame(rows: Rows, samples: np.ndarray, columns: np.ndarray, owners: np.ndarray, values: np.ndarray) -> None:
    """Copy the samples' entries by column: feature f gets columns[f]:columns[f + 1], going on from columns[0]."""
    columns[1:] = 0
    cursors = np.empty(len(samples), np.int64)
    for i, sample in enumerate(samples):
        cursors[i] = rows.starts[sample]
        for feature in rows.features[rows.starts[sample] : rows.starts[sample + 1]]:
            columns[feature + 1] += 1
    end = columns[0]
    for feature in range(N_BUCKETS):
        columns[feature + 1], end = end, end + columns[feature + 1]
    for level in range(1, SORTED_COUNTS + 1):
        most = level if level < SORTED_COUNTS else MAX_COUNT
        for i, sample in enumerate(samples):
            entry, stop, scale = np.uint64(cursors[i]), np.uint64(rows.starts[sample + 1]), rows.scales[sample]
            while entry < stop and rows.counts[entry] <= most:
                column = np.uint64(rows.features[entry] + 1)
                slot = np.uint64(columns[column])
                owners[slot], values[slot] = sample, np.float32(rows.counts[entry]) * scale
                columns[column] += 1
                entry += np.uint64(1)
            cursors[i] = entry


@inner_kernel
def sort_entries(owners: np.ndarray, values: np.ndarray) -> None:
    """Sort by value, by Shell's method: the entries are nearly in order already."""
    gap = 1
    while 9 * gap < len(values):
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(values)):
            owner, value, j = owners[i], values[i], i
            while j >= gap and values[j - gap] > value:
                owners[j], values[j] = owners[j - gap], values[j - gap]
                j -= gap
            owners[j], values[j] = owner, value
        gap //= 3


@inner_kernel
def enter_node(number: int, members: np.ndarray, rows: Rows, work: Workspace) -> Node:
    """Mark the samples as this node's, and add their weights to `work.totals`."""
    totals = work.totals
    weight = squares = 0.0
    n_entries = n_taxa = 0
    for sample in members:
        taxon, added = work.taxa[sample], work.weights[sample]
        work.node_of[sample] = number
        n_taxa += totals[taxon] == 0
        squares += added * (2 * totals[taxon] + added)
        totals[taxon] += added
        weight += added
        n_entries += rows.starts[sample + 1] - rows.starts[sample]
    return Node(number, len(members), n_taxa, n_entries, weight, squares)


@inlined
def draw_feature(i: int, shuffled: np.ndarray, random_state: np.ndarray) -> int:
    """Return a random feature that is not among shuffled[:i], and move it to shuffled[i]."""
    random_state[0] = state = random_state[0] * MULTIPLIER + INCREMENT
    j = i + np.int64((state >> np.uint64(32)) * np.uint64(N_BUCKETS - i) >> np.uint64(32))
    shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
    return shuffled[i]


@inlined
def gather_entries(node: Node, frames: Frames, frame: int, feature: int, work: Workspace) -> int:
    """Copy the node's entries of a feature to `work.owners` and `work.values`, sorted by value. Return their number."""
    owners, values, size = work.owners, work.values, np.uint64(0)
    for entry in range(np.uint64(frames.starts[frame, feature]), np.uint64(frames.starts[frame, feature + 1])):
        owner = frames.owners[entry]
        owners[size], values[size] = owner, frames.values[entry]
        size += np.uint64(work.node_of[owner] == node.number)
    n_out_of_order = 0
    for entry in range(np.uint64(1), size):
        n_out_of_order += values[entry] < values[entry - np.uint64(1)]
    if n_out_of_order:
        sort_entries(owners[:size], values[:size])
    return int(np.int64(size))


@inlined
def best_threshold(node: Node, size: int, work: Workspace) -> tuple[float, np.float32]:
    """Return the purity and the threshold of the best split of the gathered entries. The purity is -inf if none is.

    Purity is the sum, over both sides, of (the sum of the taxa's squared weights) / (the side's weight). The purest
    split has the least Gini impurity.
    """
    owners, values, above = work.owners, work.values, work.above
    best, threshold = -np.inf, np.float32(0)
    weight = squares = products = 0.0
    for k in range(size - 1, -1, -1):
        sample = owners[np.uint64(k)]
        taxon, moved = work.taxa[sample], work.weights[sample]
        squares += moved * (2 * above[taxon] + moved)
        products += moved * work.totals[taxon]
        above[taxon] += moved
        weight += moved
        below = values[np.uint64(k - 1)] if k else np.float32(0)
        if values[np.uint64(k)] > below + MIN_GAP and (k or size < node.n_samples):
            rest = max(node.weight - weight, 1e-300)  # Rounding must not leave zero to divide by.
            purity = squares / weight + min((node.squares - 2 * products + squares) / rest, rest)
            if purity > best:
                best, threshold = purity, (values[k] + below) / np.float32(2)
    for entry in range(np.uint64(size)):
        above[work.taxa[owners[entry]]] = 0
    return best, threshold


@inner_kernel
def best_split(
    node: Node, frames: Frames, frame: int, n_tried: int, work: Workspace, cancelled: np.ndarray
) -> tuple[int, np.float32]:
    """Return the best feature and threshold among `n_tried` random features, and more if none of those splits the node.

    The feature is -1 if no feature does.
    """
    chosen, chosen_threshold, best = -1, np.float32(0), -np.inf
    for i in range(N_BUCKETS):
        if (i >= n_tried and chosen >= 0) or cancelled[0]:
            break
        feature = draw_feature(i, work.shuffled, work.random_state)
        size = gather_entries(node, frames, frame, feature, work)
        if size:
            purity, threshold = best_threshold(node, size, work)
            if purity > best:
                chosen, chosen_threshold, best = feature, threshold, purity
    return chosen, chosen_threshold


@inner_kernel
def partition(
    node: Node, members: np.ndarray, frames: Frames, frame: int, feature: int, threshold: float, work: Workspace
) -> int:
    """Move the members that are above the threshold to the end, keeping both sides in order. Return their start."""
    node_of = work.node_of
    for entry in range(frames.starts[frame, feature], frames.starts[frame, feature + 1]):
        if node_of[frames.owners[entry]] == node.number and frames.values[entry] > threshold:
            node_of[frames.owners[entry]] = -1
    n_below = n_above = 0
    for sample in members:
        members[n_below] = work.owners[n_above] = sample
        n_below += node_of[sample] >= 0
        n_above += node_of[sample] < 0
    for k in range(n_above):
        members[n_below + k] = work.owners[k]
    return n_below


@inner_kernel
def fill_leaf(node: Node, members: np.ndarray, work: Workspace, taxa: np.ndarray, shares: np.ndarray) -> None:
    """Write each of the node's taxa, and its share of the node's weight, to the start of `taxa` and `shares`."""
    n_written = 0
    for sample in members:
        taxon = work.taxa[sample]
        if work.totals[taxon]:
            taxa[n_written], shares[n_written] = taxon, work.totals[taxon] / node.weight
            work.totals[taxon] = 0
            n_written += 1


@kernel
def allocate(rows: Rows, taxa: np.ndarray, weights: np.ndarray, n_taxa: int, seed: int) -> tuple[Frames, Workspace]:
    room, n = 2 * rows.starts[-1], len(taxa)  # Frames halve in size, so together they are under twice the first.
    starts = np.zeros((MAX_FRAMES, N_BUCKETS + 1), np.int64)
    return Frames(starts, np.empty(room, np.uint32), np.empty(room, np.float32)), Workspace(
        taxa=taxa.astype(np.uint32),
        weights=weights,
        node_of=np.zeros(n, np.int32),
        totals=np.zeros(n_taxa),
        above=np.zeros(n_taxa),
        owners=np.empty(n + 1, np.uint32),
        values=np.empty(n + 1, np.float32),
        shuffled=np.arange(N_BUCKETS),
        random_state=np.full(1, seed, np.uint64),
    )


@kernel
def grow_tree(
    rows: Rows,
    taxa: np.ndarray,
    weights: np.ndarray,
    n_taxa: int,
    n_tried: int,
    max_depth: int,
    seed: int,
    cancelled: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the arrays that forest.TREE_ARRAYS names, with a link to the root in front of `children`.

    Another thread may set cancelled[0]. The tree is then left unfinished, and must be thrown away.
    """
    samples = np.flatnonzero(weights).astype(np.uint32)
    n = len(samples)
    features, thresholds, links = np.empty(n, np.uint16), np.empty(n, np.float32), np.empty(2 * n, np.int32)
    leaf_sizes, leaf_taxa, leaf_shares = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.float32)
    n_splits = n_leaves = n_leaf_entries = 0
    frames, work = allocate(rows, taxa, weights, n_taxa, seed)
    # The more features a node tries, the sooner a smaller frame repays the cost of making it.
    shrinkage = max(np.sqrt(N_BUCKETS / n_tried), 2)

    pending = [(0, n, 0, 0, 0)]
    while pending and not cancelled[0]:
        start, end, depth, frame, number = pending.pop()  # A node's number is the place of its link.
        members = samples[start:end]
        node = enter_node(number, members, rows, work)
        feature, threshold = -1, np.float32(0)
        if node.n_taxa > 1 and depth < max_depth:
            frame_size = frames.starts[frame, -1] - frames.starts[frame, 0]
            if not frame or frame_size > max(shrinkage * node.n_entries, WORTH_A_FRAME * N_BUCKETS / n_tried):
                frames.starts[frame + 1, 0] = frames.starts[frame, -1]
                frame += 1
                make_frame(rows, members, frames.starts[frame], frames.owners, frames.values)
            feature, threshold = best_split(node, frames, frame, n_tried, work, cancelled)

        if feature >= 0:
            middle = start + partition(node, members, frames, frame, feature, threshold, work)
            links[number], features[n_splits], thresholds[n_splits] = n_splits, feature, threshold
            pending.append((middle, end, depth + 1, frame, 2 * n_splits + 2))
            pending.append((start, middle, depth + 1, frame, 2 * n_splits + 1))
            n_splits += 1
        elif node.n_taxa == 1:
            links[number] = -1 - taxa[members[0]]
        else:
            fill_leaf(node, members, work, leaf_taxa[n_leaf_entries:], leaf_shares[n_leaf_entries:])
            links[number], leaf_sizes[n_leaves] = -1 - n_taxa - n_leaves, node.n_taxa
            n_leaves, n_leaf_entries = n_leaves + 1, n_leaf_entries + node.n_taxa
        for sample in members:
            work.totals[work.taxa[sample]] = 0

    splits = features[:n_splits].copy(), thresholds[:n_splits].copy(), links[: 2 * n_splits + 1].copy()
    return *splits, leaf_sizes[:n_leaves].copy(), leaf_taxa[:n_leaf_entries].copy(), leaf_shares[:n_leaf_entries].copy()


@kernel
def find_leaves(
    windows: np.ndarray, starts: np.ndarray, norms: np.ndarray, roots: np.ndarray, splits: np.ndarray
) -> np.ndarray:
    """Return the leaf that each read reaches in each tree, as int32[n_reads, n_trees].

    A row of `splits` holds a split's two children, its feature, and the bits of its float32 threshold.
    """
    n_reads = len(norms)
    leaves = np.empty((n_reads, len(roots)), np.int32)
    counts = np.zeros((-(-n_reads // GROUP), N_BUCKETS, GROUP), np.uint8)
    scales = np.empty(n_reads, np.float32)
    for read in range(n_reads):
        scales[read] = 1 / norms[read]
        for feature in windows[starts[read] : starts[read + 1]]:
            counts[read // GROUP, feature, read % GROUP] += counts[read // GROUP, feature, read % GROUP] < MAX_COUNT
    thresholds = splits.view(np.float32)
    walkers, nodes = np.empty(GROUP, np.uint32), np.empty(GROUP, np.int32)
    for group, group_counts in enumerate(counts):
        group_scales, group_leaves = scales[group * GROUP :], leaves[group * GROUP :]
        for tree, root in enumerate(roots):
            n_walking = min(GROUP, len(group_scales))
            for i in range(n_walking):
                walkers[i], nodes[i], group_leaves[i, tree] = i, root, -1 - root
            # The reads take one step each in turn, so that their cache misses overlap.
            while n_walking and root >= 0:
                n_left = np.uint64(0)
                for i in range(n_walking):
                    read, node = walkers[i], np.uint32(nodes[i])
                    value = np.float32(group_counts[np.uint32(splits[node, 2]), read]) * group_scales[read]
                    child = splits[node, np.uint32(value > thresholds[node, 3])]
                    walkers[n_left], nodes[n_left], group_leaves[read, tree] = read, child, -1 - child
                    n_left += np.uint64(child >= 0)
                n_walking = int(np.int64(n_left))
    return leaves


@kernel
def sum_votes(
    leaves: np.ndarray, leaf_starts: np.ndarray, leaf_taxa: np.ndarray, leaf_shares: np.ndarray, n_taxa: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (offsets, taxa, votes): each read's taxa that have any vote, in order."""
    offsets, tally = np.zeros(len(leaves) + 1, np.int64), np.zeros(n_taxa)
    taxa, votes = np.empty(0, np.int32), np.empty(0)
    for read in range(len(leaves)):
        for leaf in leaves[read]:
            if leaf < n_taxa:
                tally[leaf] += 1
            else:
                for i in range(leaf_starts[leaf - n_taxa], leaf_starts[leaf - n_taxa + 1]):
                    tally[leaf_taxa[i]] += leaf_shares[i]
        end = offsets[read]
        taxa, votes = grown(taxa, end + n_taxa), grown(votes, end + n_taxa)
        for taxon in range(n_taxa):
            if tally[taxon] > 0:
                taxa[end], votes[end], tally[taxon] = taxon, tally[taxon], 0
                end += 1
        offsets[read + 1] = end
    return offsets, taxa[: offsets[-1]], votes[: offsets[-1]]
