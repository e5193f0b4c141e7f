import re

import numpy as np
import pytest
from helpers import pack, reverse_complement
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer

from q2_taxoclass.core.distinct import Numbering
from q2_taxoclass.core.kernels.hashing import hashed_kmers
from q2_taxoclass.core.kernels.sequences import write_kmers
from q2_taxoclass.core.sequences import MAX_LENGTH, N_BUCKETS, decode, encode, record_batches, records

dna = st.text("ACGT" * 5 + "NRYKMSWBDHV", max_size=80)


@pytest.mark.parametrize("typed", ["acgtn", "ACGUN", "A-C..GT-X", b"ACGTN", " ACGTN\r\n", "A CG T\tN"])
def test_case_rna_gaps_and_layout_change_nothing(typed):
    assert decode(encode(typed)) == "ACGTN"


def test_one_space_joins_a_pair():
    assert decode(encode("ACG TTA")) == "ACG TTA"


def test_a_bad_character_is_named_with_its_place():
    with pytest.raises(ValueError, match="'p1' has the character 'E' at base 3"):
        encode("MKEL", "p1")


def test_a_genome_is_refused():
    with pytest.raises(ValueError, match="limit is 50,000"):
        encode("A" * (MAX_LENGTH + 1))


def test_one_string_is_not_taken_for_many_reads():
    with pytest.raises(TypeError, match="in a list"):
        list(records("ACGT"))


@given(st.lists(st.tuples(dna, st.booleans()), min_size=1, max_size=5), st.integers(1, 90))
def test_take_turns_and_then_cuts(pairs, cut):
    sequences, turn = zip(*pairs, strict=True)
    taken = pack(sequences).take(np.arange(len(pairs)), np.array(turn), cut)
    assert [decode(codes) for codes in taken] == [(reverse_complement(s) if t else s)[:cut] for s, t in pairs]


@given(dna, st.integers(1, 15))
def test_kmers_match_string_slicing(sequence, k):
    windows = [sequence[i : i + k] for i in range(len(sequence) - k + 1)]
    expected = [int(w.translate(str.maketrans("ACGT", "0123")), 4) if set(w) <= set("ACGT") else -1 for w in windows]
    kmers = np.empty(len(sequence), np.int64)
    assert kmers[: write_kmers(pack([sequence]).bases, k, kmers)].tolist() == expected


@given(st.lists(dna | st.builds("{} {}".format, dna, dna), min_size=1, max_size=4), st.integers(1, 20))
def test_features_are_scikit_learns(sequences, k):
    vectorizer = HashingVectorizer(analyzer="char_wb", ngram_range=(k, k), n_features=N_BUCKETS, alternate_sign=False)
    buckets, starts, norms = hashed_kmers(*pack(sequences).arrays, k)
    ours = [np.bincount(buckets[starts[i] : starts[i + 1]], minlength=N_BUCKETS) / norm for i, norm in enumerate(norms)]
    np.testing.assert_allclose(ours, vectorizer.transform(sequences).toarray())


def test_a_read_with_many_breaks_has_room_for_all_its_windows():
    buckets, starts, _ = hashed_kmers(*pack([("N" * 10).join("ACGTAC")]).with_breaks().arrays, 1)
    assert starts[-1] == 3 * 6 <= len(buckets)


@given(st.lists(st.text("ACGT" * 20 + "acuN-. ", max_size=20)), st.integers(1, 5))
def test_batches_are_encoded_like_single_reads(reads, size):
    batches = [pair for names, batch in record_batches(reads, size) for pair in zip(names, batch, strict=True)]
    assert batches == list(records(reads))


@given(st.lists(st.text("N" * 9 + "AC", max_size=30), max_size=6))
def test_long_runs_of_ns_become_breaks(reads):
    assert list(map(decode, pack(reads).with_breaks())) == [re.sub("N{8,}", " ", read).strip() for read in reads]


@given(
    st.lists(st.lists(st.builds("{}{}".format, st.sampled_from(["", "A" * 7, "A" * 16]), st.text("AC", max_size=3))))
)
def test_reads_are_numbered_as_by_a_dictionary(batches):
    numbering, known = Numbering(), {}
    for batch in batches:
        numbers, is_new = numbering.add(pack(batch))
        for read, number, new in zip(batch, numbers, is_new, strict=True):
            assert (new, number) == (read not in known, known.setdefault(read, len(known)))
