"""A structured SVM as far as the known rivals tell: a quadratic programme whose minimum bounds the true one."""

import math

import numpy as np

from minergy._arrays import Array

_LIFT = 1e3  # times the highest plane at the origin
_MOST_PLANES = 200  # that are added between two passes


class Planes:
    """For each example, planes below its hinge; and the weights that are best for them.

    A rival x gives the plane loss(x) - E(x). The energy and the loss of the targets are added to all planes alike, so
    the rivals stay of use when the targets move.
    """

    def __init__(self, examples: int, is_positive: Array, regularisation: float) -> None:
        self._regularisation, self._is_positive = regularisation, is_positive
        self._own = [np.zeros((0, len(is_positive) + 1)) for _ in range(examples)]
        self._means, self._anchor = self._own[0], np.zeros(len(is_positive) + 1)

    def add(self, example: int, rival: Array) -> None:
        """`rival` holds a labelling's energy in each part, and then its loss."""
        self._own[example] = np.vstack([self._own[example], np.append(-rival[:-1], rival[-1])])

    def aim_at(self, targets: list[Array]) -> None:
        """Take a new target for each example, given as in `add`."""
        for example, target in enumerate(targets):
            self.add(example, target)
        self._anchor = np.mean(targets, axis=0)
        flat = np.append(np.zeros(len(self._is_positive)), 2 * self._anchor[-1])  # each target as its own rival
        self._means = flat[None]

    def _touching(self, weights: Array) -> Array:
        point = np.append(weights, 1)
        return np.asarray(self._anchor + np.mean([own[np.argmax(own @ point)] for own in self._own], axis=0))

    def objective(self, weights: Array) -> float:
        """As far as the planes tell."""
        return float(self._regularisation / 2 * weights @ weights + self._touching(weights) @ np.append(weights, 1))

    def minimum(self, start: Array, tolerance: float) -> tuple[Array, float]:
        """The best weights for the planes, and a lower bound. The programme grows by one mean plane at a time."""
        weights, bound = start, 0.0
        for _ in range(_MOST_PLANES):
            self._means = np.vstack([self._means, self._touching(weights)])
            weights, shares, bound = _solve_programme(self._means, self._is_positive, self._regularisation)
            if self.objective(weights) - bound <= tolerance * bound:
                break
        self._means = self._means[shares > 0]
        return weights, bound


def _solve_programme(planes: Array, is_positive: Array, regularisation: float) -> tuple[Array, Array, float]:
    """Minimise (r/2)|w|² + the highest plane. Returns w, each plane's share in the dual, and the dual's value.

    With a little curvature for the height too, this is the point of a polyhedron that is nearest to the origin, which
    non-negative least squares finds exactly (Lawson and Hanson, 1974). Any shares that sum to 1 give a true bound.
    """
    from scipy.optimize import nnls

    slopes, offsets, unit = planes[:, :-1], planes[:, -1], planes[:, -1].max() or 1.0
    root = math.sqrt(regularisation * unit)
    # The height h costs (h + lift)² / (2 lift), which is h and a constant while h is small beside the lift.
    normals = np.vstack([-slopes.T / root, np.full(len(planes), math.sqrt(_LIFT)), offsets / unit + _LIFT])
    target = np.eye(len(normals))[-1]
    shares = nnls(np.hstack([normals, np.eye(len(normals))[:, np.flatnonzero(is_positive)]]), target, maxiter=10**4)[0]
    shares = shares[: len(planes)] / shares[: len(planes)].sum()
    weights = -shares @ slopes / regularisation
    weights[is_positive] = weights[is_positive].clip(0)
    return weights, shares, float(shares @ offsets - regularisation / 2 * weights @ weights)
