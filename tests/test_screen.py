import numpy as np
import pytest
from helpers import READS, REFERENCE, mutate, pack, random_reads, reverse_complement
from hypothesis import given
from hypothesis import strategies as st

from q2_taxoclass.locate.screen import fit_screen

SEQUENCES = list(REFERENCE.values())


@pytest.fixture(scope="module")
def screen():
    return fit_screen(pack(SEQUENCES))[0]


def passes(screen, reads):
    return screen.inspect(pack(reads))[1] > 0


def test_held_out_reads_pass_even_when_noisy_or_short(screen):
    rng = np.random.default_rng(0)
    assert passes(screen, [mutate(read, 15, rng) for read in READS.values()]).all()
    assert passes(screen, [read[100:160] for read in READS.values()]).all()


@pytest.mark.parametrize("length", [50, 250, 1500])
@pytest.mark.parametrize("letters", ["ACGT", "AAATTTCG", "GGGCCCAT"])
def test_random_reads_fail(screen, length, letters):
    assert passes(screen, random_reads(300, length, letters=letters)).mean() <= 0.01


def test_repeats_fail_even_if_a_reference_has_them():
    units = ["A", "AT", "CAG", "ACGTT"]
    screen, _ = fit_screen(pack(SEQUENCES + [unit * (40 // len(unit)) + random_reads(1, 200)[0] for unit in units]))
    assert not passes(screen, [unit * 100 for unit in units]).any()


@given(st.text("ACGTN", max_size=60), st.sampled_from(["", *SEQUENCES[:3]]), st.booleans())
def test_a_read_and_its_reverse_complement_end_up_the_same(screen, noise, real, hairpin):
    read = real + noise + (reverse_complement(real) if hairpin else "")
    pair = pack([read, reverse_complement(read)])
    turn, evidence = screen.inspect(pair)
    assert len(set(pair.take(np.arange(2), turn))) == 1
    assert evidence[0] == evidence[1]


@pytest.mark.parametrize("orientation", ["auto", "same", "reverse-complement"])
def test_the_middle_of_a_read_settles_what_the_whole_would(screen, orientation):
    rng = np.random.default_rng(0)
    noisy = [mutate(read, n_edits, rng) for read in READS.values() for n_edits in (0, 20, 50)]
    off_centre = [read + junk for read, junk in zip(noisy, random_reads(len(noisy), 400), strict=True)]
    reads = pack([*noisy, *map(reverse_complement, noisy), *off_centre, *random_reads(100, 250)])
    is_reverse, evidence = screen.inspect(reads, orientation)
    whole_is_reverse, whole_evidence = screen.inspect_whole(reads, orientation)
    assert (evidence != whole_evidence).any()
    np.testing.assert_array_equal(is_reverse, whole_is_reverse)
    np.testing.assert_array_equal(evidence > 0, whole_evidence > 0)


@pytest.mark.parametrize("share", [0, 0.1, 0.45, 0.9])
def test_references_are_turned_to_the_majoritys_strand(share):
    backward = np.random.default_rng(0).random(len(SEQUENCES)) < share
    mixed = [reverse_complement(bases) if turn else bases for bases, turn in zip(SEQUENCES, backward, strict=True)]
    screen, turn = fit_screen(pack(mixed))
    np.testing.assert_array_equal(turn, backward if share < 0.5 else ~backward)
    assert (screen.inspect(pack(READS))[0] == (share > 0.5)).all()


def test_an_overlong_reference_does_not_let_its_other_regions_in():
    flank, oddity = random_reads(2, 1000)
    screen, _ = fit_screen(pack([*SEQUENCES, flank + SEQUENCES[0], oddity]))
    assert passes(screen, [flank[:250], flank + SEQUENCES[0], oddity]).tolist() == [False, True, True]


def test_chance_matches_stay_rare_in_a_large_diverse_reference():
    references = random_reads(1500, 300, seed=1)
    screen, turn = fit_screen(pack(references))
    assert screen.kmer_size > 12
    assert not turn.any()
    assert passes(screen, references).all()
    assert passes(screen, random_reads(500, 300, seed=2)).mean() <= 0.01
