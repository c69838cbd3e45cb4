"""The exact Euclidean distance transform (Felzenszwalb and Huttenlocher 2012), which unlike SciPy's can pause.

Squared distances add up over the axes. So along each line in turn, each value becomes the lower envelope of the
parabolas that stand on the values of that line.
"""

import math
from collections.abc import Generator

import numpy as np

from minergy._arrays import Array
from minergy._jit import kernel

PIXELS = 1 << 22  # between pauses


@kernel
def _lower_envelopes(squares: Array, step: float, start: int, stop: int, hull: Array) -> None:
    """Transform some lines along the middle axis. `hull` holds the place, height and start of each parabola."""
    places, heights, begins = hull[0], hull[1], hull[2]
    for index in range(start, stop):
        line, size = squares[index // squares.shape[2], :, index % squares.shape[2]], 0
        for i in range(len(line)):
            if line[i] == np.inf:
                continue
            place, begin = i * step, -np.inf
            while size:
                last = size - 1
                begin = ((line[i] - heights[last]) / (place - places[last]) + place + places[last]) / 2
                if begin > begins[last]:
                    break
                size = last
            places[size], heights[size], begins[size], size = place, line[i], begin, size + 1
        lowest = 0
        for i in range(len(line) if size else 0):
            while lowest + 1 < size and begins[lowest + 1] < i * step:
                lowest += 1
            line[i] = heights[lowest] + (i * step - places[lowest]) ** 2


def distances(inside: Array, spacing: Array) -> Generator[None, None, Array]:
    """How far each pixel lies from the nearest at which `inside` is false, in float32."""
    squares = np.zeros(inside.shape, np.float32)
    squares[inside] = np.inf
    for axis, length in enumerate(inside.shape):
        lines, hull = squares.reshape(math.prod(inside.shape[:axis]), length, -1), np.empty((3, length))
        count, batch = inside.size // length, PIXELS // length + 1
        for start in range(0, count, batch):
            _lower_envelopes(lines, float(spacing[axis]), start, min(start + batch, count), hull)
            yield
    return np.sqrt(squares, out=squares)
