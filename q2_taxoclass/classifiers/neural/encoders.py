"""Reads as rows of integer codes, and the tables that turn codes into vectors. Code 0 is a zero vector."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from q2_taxoclass.classifiers.neural.backend import import_word2vec
from q2_taxoclass.core.sequences import Sequences, ranges
from q2_taxoclass.runtime.arrays import Arrays
from q2_taxoclass.runtime.progress import logger

ENCODINGS = ("word2vec", "one-hot", "hashed-kmer")
HASH_BUCKETS = 4096  # as in the saved model of Ziemski et al.
# Word2Vec makes gensim's five passes over a small reference, and over a large one stops after so many k-mers: 600 for
# each of the 16,384 7-mers. That is a seventh of five passes over Greengenes, and gives a network as accurate.
MAX_PASSES, MAX_TRAINING_KMERS = 5, 10_000_000
CHUNK = 4096  # sequences encoded at a time, which bounds the memory of the intermediate arrays


def base_codes(sequences: Sequences, length: int) -> np.ndarray:
    """Return a row of bases for each sequence, cut or padded with zeros on the right."""
    starts = sequences.offsets[:-1]
    rows, places = ranges(starts, starts + np.minimum(sequences.lengths, length))
    codes = np.zeros((len(sequences), length), np.uint8)
    codes[rows, places - starts[rows]] = sequences.bases[places]
    return codes


def kmer_codes(bases: np.ndarray, k: int) -> np.ndarray:
    """Return the two-bit code of the k-mer at each position of rows of base codes, or -1 if it is ambiguous."""
    from q2_taxoclass.core.kernels.sequences import write_kmers

    kmers = np.full(bases.size, -1, np.int64)
    write_kmers(bases.ravel(), k, kmers)
    return kmers.reshape(bases.shape)[:, : bases.shape[1] - k + 1]


def chunks(sequences: Sequences, length: int) -> Iterator[np.ndarray]:
    for part in np.array_split(np.arange(len(sequences)), 1 + len(sequences) // CHUNK):
        yield base_codes(sequences.take(part), length)


@dataclass(frozen=True)
class Encoder:
    encoding: str
    k: int
    length: int  # bases
    arrays: Arrays  # 'vocabulary' and 'vectors', for Word2Vec

    @property
    def n_positions(self) -> int:
        return self.length if self.encoding == "one-hot" else self.length - self.k + 1

    @property
    def table(self) -> np.ndarray | None:
        """The vector of each code. None stands for the identity matrix of the hash buckets, below a row of zeros."""
        if self.encoding == "one-hot":
            bases = np.arange(16)[:, None] >> np.arange(4) & 1
            return (bases / np.maximum(bases.sum(axis=1, keepdims=True), 1)).astype(np.float32)
        if self.encoding == "word2vec":
            return np.pad(self.arrays["vectors"].reshape(len(self.arrays["vocabulary"]), -1), [(1, 0), (0, 0)])
        return None

    def encode(self, sequences: Sequences) -> np.ndarray:
        """Return a row for each read, with the code of each of its positions."""
        return np.concatenate([self.encode_bases(bases) for bases in chunks(sequences, self.length)])

    def encode_bases(self, bases: np.ndarray) -> np.ndarray:
        """Like `encode`, for the result of `base_codes`."""
        from q2_taxoclass.core.kernels.hashing import hashed_kmers

        if self.encoding == "one-hot":
            return bases.astype(np.int32)
        kmers = kmer_codes(bases, self.k)
        if self.encoding == "word2vec":
            return self._code_of_kmer[kmers]
        # The hashing kernel splits a read at each 0 and adds a window at each end, so write 0 as N and drop those two.
        buckets, starts, _ = hashed_kmers(
            np.where(bases, bases, 15).ravel(), np.arange(len(bases) + 1) * self.length, self.k
        )
        buckets = buckets[: starts[-1]].reshape(len(bases), self.n_positions + 2)[:, 1:-1]
        return np.where(kmers >= 0, 1 + buckets % HASH_BUCKETS, 0).astype(np.int32)

    @cached_property
    def _code_of_kmer(self) -> np.ndarray:
        """The last entry is for an ambiguous k-mer, which is -1. Like a k-mer outside the vocabulary, it has code 0."""
        codes = np.zeros(4**self.k + 1, np.int32)
        codes[self.arrays["vocabulary"]] = 1 + np.arange(len(self.arrays["vocabulary"]))
        return codes


def train_word2vec(sequences: Sequences, length: int, k: int, size: int, window: int, seed: int) -> Arrays:
    """Train CBOW on sentences of overlapping k-mers, with gensim's other defaults, and whiten the vectors."""

    rng, n_kmers = np.random.default_rng(seed), np.minimum(sequences.lengths, length).sum()
    n_passes = int(np.clip(MAX_TRAINING_KMERS // n_kmers, 1, MAX_PASSES))
    order = rng.permutation(len(sequences))
    sequences = sequences.take(order[: len(order) * MAX_TRAINING_KMERS // n_kmers + 1])

    class Sentences:
        def __iter__(self) -> Iterator[list[int]]:
            for bases in chunks(sequences, length):
                yield from (kmers[kmers >= 0].tolist() for kmers in kmer_codes(bases, k))

    model_class = import_word2vec()
    logger.info("Training Word2Vec")
    # With more than one worker the same seed would give other vectors.
    word2vec = model_class(
        Sentences(), vector_size=size, window=window, min_count=1, epochs=n_passes, seed=seed, workers=1
    )
    order = np.argsort(word2vec.wv.index_to_key)
    vectors = word2vec.wv.vectors[order].astype(float)
    # A few directions hold most of the raw vectors' variance, which slows learning along the others.
    vectors -= vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    # Directions with under a thousandth of the mean variance are noise, and the added terms keep them small.
    vectors = vectors @ axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)
    return {
        "vocabulary": np.sort(word2vec.wv.index_to_key).astype(np.uint32),
        "vectors": vectors.astype(np.float32).ravel(),
    }
