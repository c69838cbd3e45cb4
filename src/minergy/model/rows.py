"""Work on long arrays in blocks of rows, which stay in the cache and leave room for pauses."""

import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from minergy._arrays import Array
from minergy.model.costs import BLOCK


def row_blocks(array: Array) -> Iterator[slice]:
    """At least one slice of the first axis, each short enough to work on between two pauses."""
    step = BLOCK // (math.prod(array.shape[1:]) + 1) + 1
    return (slice(start, start + step) for start in range(0, len(array) or 1, step))


def by_rows(function: Callable[..., Array], *arrays: Array) -> Generator[None, None, Array]:
    """A function that treats each row of the arrays on its own, applied in the blocks of the first."""
    for rows in row_blocks(arrays[0]):
        part = function(*(array[rows] for array in arrays))
        if not rows.start:
            whole = np.empty((len(arrays[0]), *part.shape[1:]), part.dtype)
        whole[rows] = part
        yield
    return whole


def add_rows(sums: Array, places: Array, rows: Array) -> None:
    """`np.add.at` along the first axis of a contiguous array. It is fast only on vectors."""
    assert sums.flags.c_contiguous  # else the sums would go to a copy
    width = math.prod(sums.shape[1:])
    np.add.at(sums.reshape(-1), (places[:, None].astype(np.int64) * width + np.arange(width)).ravel(), rows.ravel())
