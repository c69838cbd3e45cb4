"""Momentum for message passing (Nesterov, 1983).

An iteration moves costs by about one site, so across a flat region they only diffuse. Repeating most of the last
iteration's move before each new one makes them travel, and carries the messages through fixed points below the
relaxation's optimum.

Invariant: any messages give a bound. It may now fall, and the momentum is cut when it does.
"""

import math

import numpy as np

from minergy._arrays import Array
from minergy._jit import kernel
from minergy._jit.vector import LANES, least, like, load, most, store

_FLOAT = np.zeros(1, np.float32)


class Momentum:
    """The share of its last move that a method should repeat. It starts as it would be after `age` iterations."""

    def __init__(self, age: float = 0) -> None:
        self._age, self._bound = age, -math.inf

    def share(self, bound: float) -> float:
        """The share before the next iteration, given the bound after the last."""
        age = self._age / 2 if bound < self._bound else self._age
        self._age, self._bound = age + 1, bound
        return age / (age + 3)


@kernel
def extrapolate(messages: Array, earlier: Array, share: float, top: int) -> None:
    """Move all whole vectors on by a share of their change since `earlier`, within 0..top, and note them there."""
    for at in range(0, len(messages) - LANES + 1, LANES):
        now = load(messages, at)
        step = like(like(now - load(earlier, at), _FLOAT) * np.float32(share), now)
        store(earlier, at, now)
        store(messages, at, least(most(now + step, 0), top))
