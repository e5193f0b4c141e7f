import numpy as np
import pytest
from helpers import BASE_READS, READS, REFERENCE, estimator, fitted, pack, random_reads, reverse_complement, with_errors

from q2_taxoclass import classify
from q2_taxoclass.core.sequences import decode
from q2_taxoclass.locate.kernels.copies import count_differences
from q2_taxoclass.locate.screen import fit_screen
from q2_taxoclass.locate.stretches import locate

AMPLICONS = list(READS.values())
FLANKS = random_reads(2 * len(AMPLICONS), 600, seed=3)


@pytest.fixture(scope="module")
def screen():
    return fit_screen(pack(REFERENCE))[0]


def stretches(reads, screen):
    return list(map(decode, locate(pack(reads), screen).stretches))


def test_reads_of_the_references_own_extent_stay_whole(screen):
    reads = [*AMPLICONS, *(read[:150] for read in AMPLICONS), *(read[60:] for read in AMPLICONS)]
    assert stretches(reads, screen) == reads


@pytest.mark.parametrize(("before", "after"), [(19, 20), (19, 0), (0, 30), (190, 20), (600, 600)])
def test_longer_reads_are_cut_to_the_references_ends_on_either_strand(screen, before, after):
    reads = [FLANKS[2 * i][:before] + read + FLANKS[2 * i + 1][:after] for i, read in enumerate(AMPLICONS)]
    found = stretches(reads, screen)
    assert np.mean(np.array(found) == AMPLICONS) > 0.85  # A tenth of the amplicons are themselves cut a base off.
    # Two of the 108 have an end that is like no reference's, and so has no landmarks.
    assert sum(abs(len(one) - len(read)) > 4 for one, read in zip(found, AMPLICONS, strict=True)) <= 2
    assert stretches(list(map(reverse_complement, reads)), screen) == found


def test_the_ends_are_found_through_errors(screen):
    rng = np.random.default_rng(0)
    reads = [with_errors(FLANKS[2 * i] + read + FLANKS[2 * i + 1], 0.1, rng) for i, read in enumerate(AMPLICONS)]
    assert np.mean([abs(len(one) - 253) < 15 for one in stretches(reads, screen)]) > 0.95


def test_a_read_of_the_neighbouring_region_is_off_target(screen):
    reads = [AMPLICONS[0][-45:] + FLANKS[0], FLANKS[0] + AMPLICONS[0][:45], AMPLICONS[0][-120:] + FLANKS[0]]
    assert locate(pack(reads), screen).on_target.tolist() == [False, False, True]


def test_ns_that_join_a_pair_become_a_break(screen):
    read = AMPLICONS[0]
    assert stretches([read[:100] + "N" * 10 + read[150:], read[:100] + "NNN" + read[103:]], screen) == [
        f"{read[:100]} {read[150:]}",
        f"{read[:100]}NNN{read[103:]}",
    ]


def test_both_copies_in_a_fused_read_are_kept_on_one_strand(screen):
    first, second = (
        [read for read in AMPLICONS if read.startswith("TACG") and read.endswith("AAACAGG")][i] for i in (0, -1)
    )
    for found in stretches([first + second, first + FLANKS[0][:80] + reverse_complement(second)], screen):
        assert set(found.split()) == {first, second}


def test_a_copy_whose_start_has_no_landmarks_begins_where_the_copy_before_it_ends(screen):
    partial = [read[90:] for read in AMPLICONS]
    reads = [flank[:300] + read[-40:] + read for flank, read in zip(FLANKS, partial, strict=False)]
    first_stretches = [found.split()[0] for found in stretches(reads, screen)]
    assert (
        np.mean([abs(len(found) - len(read)) <= 4 for found, read in zip(first_stretches, partial, strict=True)]) > 0.9
    )


@pytest.mark.parametrize("seed", range(6))
def test_two_copies_differ_by_the_fewest_edits(seed):
    rng = np.random.default_rng(seed)
    whole = AMPLICONS[seed]
    part = with_errors(AMPLICONS[0][rng.integers(30) : -rng.integers(1, 30)], 0.03 * seed, rng)
    steps, row = np.arange(len(whole) + 1), np.zeros(len(whole) + 1, int)
    for base in part:
        row = np.append(row[0] + 1, np.minimum(row[:-1] + (np.array(list(whole)) != base), row[1:] + 1))
        row = np.minimum.accumulate(row - steps) + steps
    n_substitutions, n_gaps = count_differences(*(np.frombuffer(one.encode(), np.uint8) for one in (part, whole)))
    assert 0.75 * row.min() <= n_substitutions + n_gaps <= row.min()  # A gap may have several bases.


def test_the_gaps_between_two_copies_are_counted_apart_from_their_substitutions():
    whole = FLANKS[0]
    part = whole[50:150] + whole[151:300] + whole[300].translate(str.maketrans("ACGT", "CGTA")) + whole[301:400]
    assert count_differences(*(np.frombuffer(one.encode(), np.uint8) for one in (part, whole))) == (1, 1)


def test_a_longer_read_gets_the_call_of_the_part_that_the_reference_covers(classifier):
    known = [read for name, read in BASE_READS.items() if name.startswith("known_")]
    longer = [FLANKS[i][:500] + read + FLANKS[-i][:500] for i, read in enumerate(known)]
    calls, wanted = classify(longer, classifier)["Taxon"], classify(known, classifier)["Taxon"]
    # The perfect classifier needs the very base, which an indel near an end can hide.
    assert (calls == wanted).mean() >= (0.85 if classifier.method == "perfect" else 0.98)


def test_the_order_of_the_references_does_not_change_the_screen(screen):
    again = fit_screen(pack(list(REFERENCE.values())[::-1]))[0]
    for name, array in screen.arrays.items():
        np.testing.assert_array_equal(again.arrays[name], array)


@pytest.mark.parametrize("method", ["neighbors", "consensus"])
def test_the_gs_of_a_two_colour_sequencer_are_no_evidence(method):
    short = {name: bases[:100] + "ATTA" for name, bases in BASE_READS.items()}
    tailed = {name: bases + "G" * 150 for name, bases in short.items()}
    assert classify(tailed, fitted(method)).equals(classify(short, fitted(method)))


@pytest.mark.parametrize("method", ["neighbors", "consensus"])
def test_a_marker_of_twenty_bases_is_named_and_its_junk_is_not(method):
    genes = [gene[: 20 + i % 11 * 4] for i, gene in enumerate(random_reads(110, 60))]
    labels = [f"k__Plantae; f__F{i // 10}; g__G{i}" for i in range(110)]
    classifier = estimator(method).fit(genes, labels)
    calls = classify(genes, classifier)["Taxon"]
    assert all(map(str.startswith, labels, calls))
    assert (calls == labels).mean() >= {"neighbors": 1, "consensus": 0.95}[method]  # It counts chance hits as votes.
    assert set(classify([*random_reads(200, 24, seed=1), "A" * 24, genes[0][:12]], classifier)["Taxon"]) == {
        "Unassigned"
    }
    pieces = [bases[100:124] for bases in BASE_READS.values()]
    assert set(classify(pieces, fitted(method))["Reason"]) == {"too short"}
