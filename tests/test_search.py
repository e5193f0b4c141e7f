from pathlib import Path

import numpy as np
import pytest
from helpers import BASE_READS, BASE_REFERENCE, mutate, pack, random_reads, with_errors

from q2_taxoclass import NeighborsClassifier, classify, read_sequences, read_taxonomy
from q2_taxoclass.search.hits import Hidden
from q2_taxoclass.search.index import Index, K

FAULTS = Path(__file__).parent / "faults"


def slow_distance(read, reference, shortest=60):
    """The whole table of edits, with free gaps at both ends of both sequences."""
    read, reference = (pack([bases]).bases for bases in (read, reference))
    steps = np.arange(len(reference) + 1)
    row, last_column = np.zeros(len(steps), int), []
    for base in read:
        row = np.append(0, np.minimum(row[:-1] + (reference & base == 0), row[1:] + 1))
        row = np.minimum.accumulate(row - steps) + steps
        last_column.append(row[-1])
    # An overlap of a few bases would cost nothing, so it must be long.
    return min(row[shortest:].min(), *last_column[shortest:])


def index_of(references):
    return Index.build(pack(references), np.arange(len(references)))


def hits_of(read, references, **options):
    table = index_of(references).search(pack([read]), len(references), **options).table
    assert len(table) == len(references)
    return np.sort(table, order="reference")


def with_edits(sequence, n_edits, rng):
    bases = list(sequence)
    for _ in range(n_edits):
        at = rng.integers(len(bases))
        bases[at : at + rng.integers(2)] = rng.choice(list("ACGTRN"), rng.integers(2))
    return "".join(bases)


@pytest.mark.parametrize("seed", range(8))
def test_edits_equal_the_whole_tables(seed):
    rng = np.random.default_rng(seed)
    (gene,) = random_reads(1, 500, seed)
    read = with_edits(gene[150 : rng.integers(330, 400)], 3, rng)
    references = [
        with_edits(gene[rng.integers(200) : rng.integers(320, 500)], rng.integers(15), rng) for _ in range(40)
    ]
    assert hits_of(read, references)["edits"].tolist() == [slow_distance(read, one) for one in references]


def test_the_band_follows_a_long_noisy_read_far_from_its_first_diagonal():
    rng, (gene,) = np.random.default_rng(0), random_reads(1, 3000)
    read = with_errors("".join(base for base in gene if rng.random() > 0.04), 0.08, rng)
    assert hits_of(read, [gene])["edits"] == slow_distance(read, gene, shortest=2000)


@pytest.mark.parametrize("size", [5, 14, 20, 40, 90, 300])
@pytest.mark.parametrize("at", [200, 613, 1180])
def test_no_insertion_or_deletion_breaks_an_alignment(size, at):
    gene, extra = random_reads(2, 1400)
    longer = gene[:at] + extra[:size] + gene[at:]
    for read, reference in (gene, longer), (longer, gene):
        (hit,) = hits_of(read, [reference])
        if len(read) - at < 2 * size:  # What follows the gap is too short to find, and counts as an overhang.
            continue
        assert size / 2 <= hit["edits"] <= size + 32
        assert (hit["read_start"], hit["read_end"], hit["reference_end"]) == (0, len(read), len(reference))


def test_a_long_indel_keeps_the_identity_and_the_genus():
    labels = read_taxonomy(FAULTS / "indel-tax.tsv")
    classifier = NeighborsClassifier().fit(read_sequences(FAULTS / "indel-ref.fasta"), labels)
    calls = classify(read_sequences(FAULTS / "indel-reads.fasta"), classifier, details=True)
    assert calls["Identity"].min() >= 0.965
    assert calls["Taxon"].str.contains("g__").all()


def test_hits_carry_the_reference_identity_coverage_and_coordinates():
    rng, (gene, flank) = np.random.default_rng(0), random_reads(2, 600)
    index = index_of([flank, gene[100:]])
    hits = index.search(pack([gene[:150] + mutate(gene[150:450], 8, rng) + gene[450:500]]), 1)
    (hit,) = hits.table
    assert hit["reference"] == 1
    assert hit[["read_start", "read_end", "reference_start", "reference_end"]].tolist() == (100, 500, 0, 400)
    assert (hits.identity, hits.coverage) == (0.98, 0.8)


def test_reads_are_aligned_to_given_references_as_a_search_would_align_them():
    rng, (gene, other) = np.random.default_rng(0), random_reads(2, 300)
    index, reads = index_of([other, gene]), pack([other[:99], with_edits(gene[50:], 9, rng)])
    given = index.align(reads, np.array([0, 0, 1]), np.array([1]), np.array([47])).table
    found = index.search(reads, 1).table[1:]
    fields = ["reference", "edits", "read_start", "read_end", "reference_start", "reference_end"]
    assert given[fields].tolist() == found[fields].tolist()


def test_the_index_finds_what_all_pairs_would():
    reads, references = list(BASE_READS.values())[60::6], list(BASE_REFERENCE.values())
    hits = index_of(references).search(pack(reads), 16)
    for read, found in zip(reads, np.split(hits.table, hits.offsets[1:-1]), strict=True):
        distances = np.array([slow_distance(read, reference) for reference in references])
        nearest = found["reference"][found["edits"] == distances.min()]
        assert sorted(nearest) == np.flatnonzero(distances == distances.min()).tolist()


def test_compared_hits_gain_nothing_by_reaching_further():
    gene, tail, adapter = random_reads(3, 400)
    references = [gene + tail[:20], *(gene + tail[:n] for n in range(3))]
    assert hits_of(gene + adapter[:20], references)["edits"][0] > 5
    assert hits_of(gene + adapter[:20], references, compare=True)["edits"].max() <= 2


def test_gaps_are_counted_apart_from_mismatches():
    rng, (gene,) = np.random.default_rng(0), random_reads(1, 900)
    gapped = "".join(gene[start : start + 44] for start in range(0, 900, 45))
    assert index_of([gene]).search(pack([gapped, mutate(gene, 20, rng)]), 1).gaps.tolist() == [19, 0]


@pytest.mark.parametrize(("is_inverted", "seen"), [(False, [[1, 2, 3], [0, 1, 3]]), (True, [[0, 1], [1, 2]])])
@pytest.mark.parametrize("n_unrelated", [0, 30_000])  # Among many, only the references with votes are visited.
def test_a_read_does_not_see_what_is_hidden(is_inverted, seen, n_unrelated):
    references = [gene[:200] + tail for gene in random_reads(1, 200) for tail in random_reads(4, 50, seed=1)]
    references += ["A" * 12] * n_unrelated
    spans = np.array([[0, 0], [1, 2], [3, 3], [4, 4]] + [[5, 5]] * n_unrelated, np.int32)
    hidden = Hidden(spans, np.array([0, 2]), np.array([2, 4]), is_inverted)
    hits = index_of(references).search(pack(references[:2]), 4, hidden=hidden)
    assert [sorted(part) for part in np.split(hits.table["reference"], hits.offsets[1:2])] == seen


def test_a_few_relatives_get_the_same_votes_among_few_references_and_among_many():
    rng, (gene,) = np.random.default_rng(0), random_reads(1, 60)
    relatives, reads = ([mutate(gene, 2, rng) for _ in range(n)] for n in (4, 20))
    # Among many, only the references with votes are visited. Runs of one base have a single seed, which no read has.
    few, many = (
        index_of(relatives + ["A" * length] * n).search(pack(reads), 3) for n, length in [(40, 9000), (30_000, 12)]
    )
    for one, other in zip(*(np.split(hits.table["votes"], hits.offsets[1:-1]) for hits in (few, many)), strict=True):
        assert sorted(one) == sorted(other) != []


def test_the_index_gives_its_sequences_back():
    references = [*random_reads(5, 77), "ACGTRYKMN" * 9]
    assert list(index_of(references).sequences(np.arange(6))) == list(pack(references))


def test_the_hits_are_the_references_that_share_most_kmers_on_their_own_diagonals():
    rng, (gene, flank) = np.random.default_rng(0), random_reads(2, 200)
    starts = rng.integers(100, size=700)
    references = [flank[:start] + mutate(gene, rng.integers(4, 30), rng) for start in starts]
    index = index_of(references)
    index.search_constants["budget"] = 10_000  # a budget for every seed
    index_kmers = [gene[i : i + K] for i in range(len(gene) - K + 1)]
    shared = np.array([sum(kmer in reference for kmer in index_kmers) for reference in references])
    for n_hits in 5, 300:  # Few hits are looked up by bisection, and many by reading every entry.
        table = index.search(pack([gene]), n_hits).table
        assert len(table) >= n_hits
        assert (
            shared[table["reference"]].min() >= np.delete(shared, table["reference"]).max() - 5
        )  # K-mers share buckets.
        assert table["diagonal"].tolist() == starts[table["reference"]].tolist()


def test_an_end_that_matches_poorly_gets_hits_of_its_own():
    rng, (gene, other) = np.random.default_rng(0), random_reads(2, 400)
    index = index_of([other, *(mutate(gene, 3, rng) for _ in range(20))])
    hits = index.search(pack([gene, gene[:300] + other[300:], gene[:320]]), 4, compare=True)
    for read, table in enumerate(np.split(hits.table, hits.offsets[1:-1])):
        assert (0 in table["reference"]) == (read == 1)
        edits = hits.block_edits[hits.block_offsets[read] :][: len(table) * hits.n_blocks[read]]
        assert edits.reshape(len(table), -1).sum(axis=1).tolist() == table["distance"].tolist()


@pytest.mark.parametrize("n_haplotypes", [100, 400, 3000])
def test_the_budget_loses_no_nearest_reference_among_many_haplotypes(n_haplotypes):
    rng, (gene, *others) = np.random.default_rng(0), random_reads(30, 313)
    references = [gene, *{mutate(gene, rng.integers(1, 4), rng): 0 for _ in range(n_haplotypes)}, *others]
    reads = [gene, gene[40:200], *references[1:6], *(mutate(one, 2, rng) for one in references[:6])]
    hits, bases = index_of(references).search(pack(reads), 64), pack(references).bases.reshape(-1, 313)
    for read, found in zip(reads, np.split(hits.table, hits.offsets[1:-1]), strict=True):
        start = 40 * (len(read) < 313)
        assert found["edits"].min() == (bases[:, start : start + len(read)] != pack([read]).bases).sum(axis=1).min()


def test_a_repeat_gives_a_reference_no_more_votes_than_the_read_has_seeds():
    (gene,) = random_reads(1, 300)
    references = [gene + "AC" * 400, mutate(gene, 30, np.random.default_rng(0))]
    index = index_of(references)
    index.search_constants["budget"] = 10_000
    assert index.search(pack(references[:1]), 1).table[["reference", "votes"]].tolist() == [
        (0, len(references[0]) - K + 1)
    ]


def family_of(gene, edits, rng):
    return [mutate(gene, n_edits, rng) for n_edits in edits]


def test_stopping_early_leaves_out_only_hits_that_are_far_behind():
    rng, (gene,) = np.random.default_rng(0), random_reads(1, 250)
    references = family_of(gene, [0, 1, 2, 3, 4, 5, *[25] * 300], rng)
    index, reads = index_of(references), pack(family_of(gene, [0, 1, 2, 3], rng))
    early, full = index.search(reads, 64, stops_early=True), index.search(reads, 64)
    assert np.diff(early.offsets).max() <= 32
    for read in range(len(reads)):
        few, many = (hits.table[hits.offsets[read] : hits.offsets[read + 1]] for hits in (early, full))
        assert set(few["reference"]) >= set(range(6))
        assert sorted(few["edits"])[:6] == sorted(many["edits"])[:6]
        edits = early.block_edits[early.block_offsets[read] :][: len(few) * early.n_blocks[read]]
        assert edits.reshape(len(few), -1).sum(axis=1).tolist() == few["distance"].tolist()


@pytest.mark.parametrize("seed", range(20))
def test_stopping_early_keeps_every_rival_within_four_substitutions_of_the_best(seed):
    rng = np.random.default_rng(seed)
    (gene,) = random_reads(1, 250, seed=seed)
    references = family_of(gene, [0, *rng.integers(1, 5, 12), *[30] * 200], rng)
    found = index_of(references).search(pack([gene]), 64, stops_early=True).table["reference"]
    assert set(found) >= set(range(13))
    assert len(found) < 20


@pytest.mark.parametrize(("n_tied", "n_edits"), [(40, 1), (60, 3), (200, 0)])
def test_stopping_early_keeps_every_member_of_a_tie(n_tied, n_edits):
    rng, (gene, *tails) = np.random.default_rng(0), random_reads(1 + n_tied, 250)
    references = [mutate(gene, n_edits, rng) + tail[:20] for tail in tails] + family_of(gene, [25] * 300, rng)
    found = index_of(references).search(pack([gene]), 64, stops_early=True).table["reference"]
    assert set(found) >= set(range(n_tied))


def test_stopping_early_depends_on_the_read_alone():
    index, reads = index_of(list(BASE_REFERENCE.values())), list(BASE_READS.values())[::4]
    together = index.search(pack(reads), 64, compare=True, stops_early=True).table
    alone = [index.search(pack([read]), 64, compare=True, stops_early=True).table for read in reads]
    assert together.tolist() == np.concatenate(alone).tolist()
