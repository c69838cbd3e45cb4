"""What rectification has left over: the rows of a real pair often lie a fraction of a pixel apart.

One step of Lucas and Kanade's method at each of some matches gives the offset there. A plane is fitted to these, and
the right picture is moved by it.
"""

import numpy as np

from minergy._arrays import Array
from minergy._jit import kernel, unsigned

_RADIUS = 2  # of the window at a match
_FITS, _OUTLYING = 3, 0.3  # the offset from the plane, in pixels, at which a match has half its weight in the next fit
_NEGLIGIBLE = 0.2  # pixels, in the root mean square; below it, interpolating did more harm than good


def row_offsets(colours: Array, sites: Array, there: Array) -> Array | None:
    """How far down the right picture shows each row, up to a pixel; None if that is negligible.

    `colours` is (channels, 2, height, width), and the flat `sites` of the left picture match `there` in the right.
    """
    (height, width), (offsets, weights) = colours.shape[2:], np.zeros((2, len(sites)))
    _estimate_offsets(colours[len(colours) // 2], sites, there, offsets, weights)
    y, x = np.divmod(there, width)
    basis, trust = np.stack([np.ones(len(sites)), y / height - 0.5, x / width - 0.5]), weights
    for _ in range(_FITS):
        weighted = basis * trust
        plane = np.linalg.solve(weighted @ basis.T + np.eye(3), weighted @ offsets)
        trust = weights / (1 + np.square((offsets - plane @ basis) / _OUTLYING))
    if np.square(plane @ basis).mean() < _NEGLIGIBLE**2:
        return None
    down, across = (np.float32(tilt * (np.arange(n) / n - 0.5)) for tilt, n in ((plane[1], height), (plane[2], width)))
    return np.asarray(np.clip(np.add.outer(down + np.float32(plane[0]), across), -1, 1))


def move_rows(planes: Array, offsets: Array) -> None:
    """Give each pixel the value that lies its offset further down, by a parabola through three rows."""
    for plane in planes:
        steps = np.diff(plane, axis=0, prepend=plane[:1], append=plane[-1:])
        plane += offsets / 2 * ((offsets + 1) * steps[1:] - (offsets - 1) * steps[:-1])


@kernel
def _estimate_offsets(pair: Array, sites: Array, there: Array, offsets: Array, weights: Array) -> None:
    """Each window also has its own shift along the row, and its own difference of brightness."""
    (_, height, width), count = pair.shape, (2 * _RADIUS + 1) ** 2
    for i in range(len(sites)):
        (y, x), u = divmod(sites[i], width), there[i] % width
        if min(y, x, u) <= _RADIUS or max(x, u) >= width - _RADIUS - 1 or y >= height - _RADIUS - 1:
            continue
        a = b = e = aa = ab = bb = ae = be = ee = 0.0  # sums over the slopes across and down, and the error
        for row in range(y - _RADIUS, y + _RADIUS + 1):
            for step in range(-_RADIUS, _RADIUS + 1):
                across = down = error = 0.0
                for side, column in ((0, x + step), (1, u + step)):
                    across += (
                        pair[side, unsigned(row), unsigned(column + 1)]
                        - pair[side, unsigned(row), unsigned(column - 1)]
                    )
                    down += (
                        pair[side, unsigned(row + 1), unsigned(column)]
                        - pair[side, unsigned(row - 1), unsigned(column)]
                    )
                    error += (1 - 2 * side) * 4 * pair[side, unsigned(row), unsigned(column)]
                a, b, e, aa, ab = a + across, b + down, e + error, aa + across * across, ab + across * down
                bb, ae, be, ee = bb + down * down, ae + across * error, be + down * error, ee + error * error
        aa, ab, bb = aa - a * a / count + 1, ab - a * b / count, bb - b * b / count + 1
        ae, be, ee = ae - a * e / count, be - b * e / count, ee - e * e / count + 1
        steepness, pull = bb - ab * ab / aa, be - ab * ae / aa
        offsets[i] = pull / steepness
        unexplained = max(ee - ae * ae / aa - pull * offsets[i], 0.0)
        weights[i] = steepness / (unexplained + 0.1 * steepness + 1)
