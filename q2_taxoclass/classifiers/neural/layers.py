"""The layers that read integer codes. They use `keras.ops` alone, so any backend runs them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from q2_taxoclass.classifiers.neural.encoders import HASH_BUCKETS

# Training rounds the scores of a convolution to whole numbers to find the highest, and takes any above this as tied.
# The inputs have a variance of at most 1, so only a network that is diverging comes near it.
MAX_SCORE = 256


class Vectors(keras.layers.Layer):
    """Turns codes into their frozen vectors."""

    def __init__(self, table: np.ndarray | None) -> None:
        super().__init__()
        self.table = None if table is None else ops.convert_to_tensor(table)
        self.n_channels = HASH_BUCKETS if table is None else table.shape[1]

    def call(self, codes: Any) -> Any:
        if self.table is None:
            return ops.one_hot(codes, HASH_BUCKETS + 1, dtype=self.compute_dtype)[..., 1:]
        return ops.take(ops.cast(self.table, self.compute_dtype), codes, axis=0)

    def times(self, matrix: Any) -> Any:
        """Return each code's vector times a matrix."""
        if self.table is None:
            return ops.pad(matrix, [(1, 0), (0, 0)])
        return ops.matmul(ops.cast(self.table, self.compute_dtype), matrix)


class PooledConvolution(keras.layers.Layer):
    """Vectors, then Conv1D, then the maximum over positions, at a fraction of the cost.

    The vectors are frozen and there are few of them, so each is multiplied by the kernel once, and the convolution
    is a sum of look-ups in the result. In training, only the position of each filter's maximum is differentiated.
    Without `look_ups`, the same weights are used in an ordinary convolution.
    """

    def __init__(self, vectors: Vectors, filters: int, width: int, initializer: Any, look_ups: bool = True) -> None:
        super().__init__()
        self.vectors, self.filters, self.width, self.look_ups = vectors, filters, width, look_ups
        self.kernel = self.add_weight(shape=(width, vectors.n_channels, filters), initializer=initializer)
        self.bias = self.add_weight(shape=(filters,), initializer="zeros")
        self.frozen: Any = None
        self.built = True

    def freeze(self) -> None:
        """Keep the look-up table, for a kernel that will not change again.

        It becomes a weight. JAX would take half a minute to compile so large a constant into the network.
        """
        table = self._table()
        self._tracker.unlock()  # Keras allows no new weights once a layer is built.
        self.frozen = self.add_weight(shape=table.shape, initializer=lambda *_, **__: table, trainable=False)
        self._tracker.lock()

    def _table(self) -> Any:
        """Row ``code * width + j`` is what that code adds to each filter as the j-th of a window."""
        kernel = ops.reshape(ops.transpose(self.kernel, (1, 0, 2)), (self.vectors.n_channels, -1))
        return ops.reshape(self.vectors.times(kernel), (-1, self.filters))

    def call(self, codes: Any, training: bool = False) -> Any:
        if not self.look_ups:
            return ops.max(ops.conv(self.vectors(codes), self.kernel), axis=1) + self.bias
        table = self._table() if self.frozen is None else self.frozen
        n_windows = codes.shape[1] - self.width + 1
        rows = [codes[:, j : j + n_windows] * self.width + j for j in range(self.width)]
        scores = ops.stop_gradient(sum(ops.take(table, row, axis=0) for row in rows))
        if not training:
            return ops.max(scores, axis=1) + self.bias
        # With the position as the last digit of a whole number, one maximum finds both and no score is stored.
        levels = ops.clip(ops.cast(scores, "float32") / MAX_SCORE, -1, 1) * (2**30 // n_windows)
        winners = ops.max(ops.cast(levels, "int32") * n_windows + ops.arange(n_windows)[:, None], axis=1) % n_windows
        cells = [ops.take_along_axis(row, winners, axis=1) * self.filters + ops.arange(self.filters) for row in rows]
        return ops.sum(ops.take(ops.reshape(table, (-1,)), ops.stack(cells)), axis=0) + self.bias

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.filters
