"""A swap on a grid as a model of two labels: on the sites that may move, given the labels of all others.

It reads only the costs that the swap can change, so that its time does not grow with the number of labels.
"""

import math
from typing import NamedTuple

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, exact_sum, magnitude
from minergy.model import Model
from minergy.model.costs import add_up
from minergy.topology import Graph


class Pair(NamedTuple):
    """What the flat `sites` pay for the two labels, with their edges to other sites; and the edges among them."""

    sites: Array
    costs: Array
    edges: Array
    table: Array

    def model(self) -> Model:
        """The same choices. A site's costs count from their least, so it may have inf for both labels."""
        first, second = self.costs.T
        with np.errstate(invalid="ignore", over="ignore"):
            extra = np.stack([np.where(a > b, a - b, 0) for a, b in ((first, second), (second, first))], axis=1)
        if extra.dtype == object:
            extra = extra.clip(max=INT64_MAX).astype(np.int64)
        return Model(Graph(len(self.sites), self.edges), extra, self.table)

    def energy(self, choice: Array) -> Number:
        """The sum of all terms that involve the sites."""
        ends = choice.take(self.edges)
        own = self.costs.take(2 * np.arange(len(choice)) + choice)
        return add_up([exact_sum(own), exact_sum(self.table.take(2 * ends[:, 0] + ends[:, 1]))])


def pair_of(unary: Array, binary: Array, labels: Array, alpha: int, beta: int) -> Pair:
    """Neighbours along an axis pay `binary[later label, earlier label]`."""
    pair, flat = [alpha, beta], labels.ravel()
    moving = (flat == alpha) | (flat == beta)
    sites, numbers = np.flatnonzero(moving), np.empty(flat.size, np.intp)
    numbers[sites], place = np.arange(len(sites)), np.unravel_index(sites, labels.shape)
    costs = np.stack([unary[..., label][place] for label in pair], axis=1)
    given = np.stack([binary[pair].T, binary[:, pair]])  # by the label of an earlier neighbour, and of a later one
    wide = _type_of_sums(costs, given, 2 * labels.ndim)
    costs, given, edges = costs.astype(wide, copy=False), given.astype(wide), []
    given[:, pair] = 0  # stands for neighbours that move too, and for those beyond the border
    with np.errstate(invalid="ignore", over="ignore"):
        for axis, length in enumerate(labels.shape):
            step = math.prod(labels.shape[axis + 1 :])
            earlier, later = sites - step * (place[axis] > 0), sites + step * (place[axis] < length - 1)
            costs += given[0].take(flat.take(earlier), axis=0)
            costs += given[1].take(flat.take(later), axis=0)
            tails = np.flatnonzero(moving.take(later) & (later != sites))
            edges.append(np.stack([tails, numbers.take(later.take(tails))], axis=1))
    return Pair(sites, costs, np.concatenate(edges), binary[pair][:, pair].T)


def _type_of_sums(own: Array, given: Array, count: int) -> type:
    if "f" in (own.dtype.kind, given.dtype.kind):
        return np.float64
    return np.int64 if magnitude(own) + count * magnitude(given) < 2**62 else object
