"""Growing and walking Gini trees on sparse features.

A split's impurity is updated as each sample crosses it, so no step looks at all the classes. Only the non-zero entries
of a feature are visited. They come from a frame: a copy of some ancestor's samples by column, which is made again
for a node once it has become a small part of its frame.
"""

from typing import NamedTuple

import numpy as np

from q2_taxoclass.core.kernels.jit import kernel
from q2_taxoclass.core.kernels.sequences import grown
from q2_taxoclass.core.sequences import N_BUCKETS

MAX_COUNT = 255
SORTED_COUNTS = 4
MAX_FRAMES = 40  # Each frame is at most half of the one before.
WORTH_A_FRAME = 4000  # entries read at a node
GROUP = 64  # reads that go down a tree together
MIN_GAP = np.float32(1e-7)  # Closer values are not told apart, as in scikit-learn.


class Rows(NamedTuple):
    """Sample i has the value counts[j] * scales[i] for features[j], for j in range(starts[i], starts[i + 1]).

    Scales rise from sample to sample, and the counts within a sample, so that columns come out nearly sorted.
    """

    starts: np.ndarray  # int64
    features: np.ndarray  # uint16
    counts: np.ndarray  # uint8
    scales: np.ndarray  # float32


@kernel
def count_rows(windows: np.ndarray, starts: np.ndarray, norms: np.ndarray, order: np.ndarray) -> Rows:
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


@kernel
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

    frames = np.zeros((MAX_FRAMES, N_BUCKETS + 1), np.int64)  # Frame 0 is empty.
    frame_owners, frame_values = np.empty(2 * rows.starts[-1], np.uint32), np.empty(2 * rows.starts[-1], np.float32)
    owners, values = np.empty(n + 1, np.uint32), np.empty(n + 1, np.float32)
    node_of, classes = np.zeros(len(taxa), np.int32), taxa.astype(np.uint32)
    totals, above = np.zeros(n_taxa), np.zeros(n_taxa)
    shuffled, state = np.arange(N_BUCKETS), np.uint64(seed)
    shrinkage = max(np.sqrt(N_BUCKETS / n_tried), 2)

    pending = [(0, n, 0, 0, 0)]
    while pending and not cancelled[0]:
        start, end, depth, frame, node = pending.pop()  # A node's number is the place of its link.
        members = samples[start:end]
        total = total_squares = 0.0
        n_entries = n_classes = 0
        for sample in members:
            node_of[sample] = node
            n_classes += totals[classes[sample]] == 0
            total_squares += weights[sample] * (2 * totals[classes[sample]] + weights[sample])
            totals[classes[sample]] += weights[sample]
            total += weights[sample]
            n_entries += rows.starts[sample + 1] - rows.starts[sample]

        best_feature, best_threshold, best_purity = -1, np.float32(0), -1.0
        if n_classes > 1 and depth < max_depth:
            frame_size = frames[frame, -1] - frames[frame, 0]
            if not frame or frame_size > max(shrinkage * n_entries, WORTH_A_FRAME * N_BUCKETS / n_tried):
                frames[frame + 1, 0] = frames[frame, -1]
                frame += 1
                make_frame(rows, members, frames[frame], frame_owners, frame_values)
            for i in range(N_BUCKETS):
                if (i >= n_tried and best_feature >= 0) or cancelled[0]:
                    break
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                j = i + np.int64((state >> np.uint64(32)) * np.uint64(N_BUCKETS - i) >> np.uint64(32))
                shuffled[i], shuffled[j] = shuffled[j], shuffled[i]
                feature = shuffled[i]

                size = np.uint64(0)
                for entry in range(np.uint64(frames[frame, feature]), np.uint64(frames[frame, feature + 1])):
                    owners[size], values[size] = frame_owners[entry], frame_values[entry]
                    size += np.uint64(node_of[frame_owners[entry]] == node)
                if not size:
                    continue
                disorder = 0
                for entry in range(np.uint64(1), size):
                    disorder += values[entry] < values[entry - np.uint64(1)]
                if disorder:
                    sort_entries(owners[:size], values[:size])

                # Purity is the sum, over both sides, of (sum of squared class weights) / weight.
                weight = squares = products = 0.0
                for k in range(np.int64(size) - 1, -1, -1):
                    sample = owners[np.uint64(k)]
                    taxon, moved = classes[sample], weights[sample]
                    squares += moved * (2 * above[taxon] + moved)
                    products += moved * totals[taxon]
                    above[taxon] += moved
                    weight += moved
                    below = values[np.uint64(k - 1)] if k else np.float32(0)
                    if values[np.uint64(k)] > below + MIN_GAP and (k or size < len(members)):
                        rest = max(total - weight, 1e-300)
                        purity = squares / weight + min((total_squares - 2 * products + squares) / rest, rest)
                        if purity > best_purity or best_feature < 0:
                            best_feature, best_purity = feature, purity
                            best_threshold = (values[k] + below) / np.float32(2)
                for entry in range(size):
                    above[classes[owners[entry]]] = 0

        if best_feature >= 0:
            for entry in range(frames[frame, best_feature], frames[frame, best_feature + 1]):
                if node_of[frame_owners[entry]] == node and frame_values[entry] > best_threshold:
                    node_of[frame_owners[entry]] = -1
            n_below = n_above = 0
            for sample in members:  # Both sides keep their order.
                members[n_below] = owners[n_above] = sample
                n_below += node_of[sample] >= 0
                n_above += node_of[sample] < 0
            for k in range(n_above):
                members[n_below + k] = owners[k]
            links[node], features[n_splits], thresholds[n_splits] = n_splits, best_feature, best_threshold
            pending.append((start + n_below, end, depth + 1, frame, 2 * n_splits + 2))
            pending.append((start, start + n_below, depth + 1, frame, 2 * n_splits + 1))
            n_splits += 1
        elif n_classes == 1:
            links[node] = -1 - taxa[members[0]]
        else:
            links[node], leaf_sizes[n_leaves] = -1 - n_taxa - n_leaves, n_classes
            n_leaves += 1
            for sample in members:
                if totals[taxa[sample]]:
                    leaf_taxa[n_leaf_entries], leaf_shares[n_leaf_entries] = taxa[sample], totals[taxa[sample]] / total
                    totals[taxa[sample]] = 0
                    n_leaf_entries += 1
        for sample in members:
            totals[classes[sample]] = 0

    splits = features[:n_splits].copy(), thresholds[:n_splits].copy(), links[: 2 * n_splits + 1].copy()
    return *splits, leaf_sizes[:n_leaves].copy(), leaf_taxa[:n_leaf_entries].copy(), leaf_shares[:n_leaf_entries].copy()


@kernel
def find_leaves(
    windows: np.ndarray, starts: np.ndarray, norms: np.ndarray, roots: np.ndarray, splits: np.ndarray
) -> np.ndarray:
    """Return int32[n_reads, n_trees]. A row of `splits` is the two children, the feature and the threshold's bits."""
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
