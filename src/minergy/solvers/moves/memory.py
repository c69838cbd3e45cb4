"""The memory of a descent. What only saves time is left out where it would pass an allowance or the user's limit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minergy._arrays import INT64
from minergy._run import Run
from minergy.errors import TooLargeError
from minergy.topology import Grid, Topology

ALLOWANCE = 5.9  # bytes per edge and label on a grid: with four neighbours, under three times an int32 unary array
NEGLIGIBLE = 3e6  # bytes


def allowance(topology: Topology, count: int, lane: np.dtype[Any]) -> float:
    """The bytes beyond which a descent with `count` labels does without what is optional."""
    if not isinstance(topology, Grid) or lane == INT64:  # the costs alone then take most of it
        return math.inf
    return max(ALLOWANCE * math.prod(topology.edge_shape) * max(count, 16), NEGLIGIBLE)


@dataclass
class Ledger:
    """The bytes that a descent has `used`, and is `allowed` for keeping flows."""

    run: Run
    used: int
    allowed: float

    def book(self, extra: int, ceiling: float = math.inf) -> bool:
        """Count so many more bytes as used, unless they would pass the ceiling, the run's limit or what is free."""
        if self.used + extra > ceiling:
            return False
        try:
            self.run.require_memory(self.used + extra, "this descent")
        except TooLargeError:
            self.allowed = 0
            return False
        self.used += extra
        return True
