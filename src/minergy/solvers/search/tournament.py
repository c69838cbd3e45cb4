"""The item of least score among many whose scores change; the first one on ties."""

from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline


class Tournament(NamedTuple):
    """`winner` is a binary tree whose leaves are the items. Its root, `winner[1]`, has the least `score`."""

    score: Array
    winner: Array


def tournament(scores: Array) -> Tournament:
    """Play all rounds. Items that fill up the last level score inf."""
    score = np.full(1 << max(len(scores) - 1, 1).bit_length(), np.inf)
    score[: len(scores)] = scores
    rounds = [np.arange(len(score))]
    while len(rounds[-1]) > 1:
        left, right = rounds[-1].reshape(-1, 2).T
        rounds.append(np.where(score[left] <= score[right], left, right))
    return Tournament(score, np.concatenate([[0], *reversed(rounds)]))


@inline
def enter(t: Tournament, item: int, score: float) -> None:
    """Change an item's score."""
    t.score[item] = score
    node = (item + len(t.score)) >> 1
    while node:
        left, right = t.winner[2 * node], t.winner[2 * node + 1]
        t.winner[node] = left if t.score[left] <= t.score[right] else right
        node >>= 1
