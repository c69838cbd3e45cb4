"""Better labels than the messages give directly.

Beliefs stay nearly tied for long, and labels read from them disagree needlessly. That is worst at a hub, which tells
each neighbour only a sliver of its belief. ICM mends much of it. Belief propagation from the same messages sends whole
beliefs, and so breaks the ties within a few rounds.

Invariant: neither changes the messages or their bound.
"""

from abc import ABC, abstractmethod

import numpy as np

from minergy._arrays import Array
from minergy.model import Model
from minergy.solvers.base import Steps
from minergy.solvers.messages.ascent import Ascent
from minergy.solvers.messages.state import Messages

ICM_SWEEPS, BP_ROUNDS = 4, 3
"""The most that are spent on one reading of labels."""


class Readable(Messages, ABC):
    """Messages whose kernel can also do ICM and belief propagation."""

    @abstractmethod
    def sweep_by_icm(self, way: int, labels: Array) -> Steps:
        """Give each site in turn its best label given all the others, and leave the gain in `total`."""

    @abstractmethod
    def read_by_bp(self, labels: Array) -> Steps:
        """Fill flat labels by `BP_ROUNDS` of belief propagation from a copy of the messages."""

    def improve_by_icm(self, labels: Array, enough: float) -> Steps:
        """Sweeps of ICM over flat labels, until one gains no more than `enough`."""
        total = self.total
        for turn in range(ICM_SWEEPS):
            yield from self.sweep_by_icm((-1) ** turn, labels)
            gain, self.total = self.total / self.rounded.scale, total
            if gain <= enough:
                return
            yield None


class Reader(Ascent):
    """An ascent that can improve the labels which it reads."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._next_bp = 4 * BP_ROUNDS

    def _offer_improved(self, state: Readable, labels: Array) -> Steps:
        """Offer these labels after ICM, and now and then those of belief propagation too."""
        enough = self.gap / 16
        if self.labels is not None:  # the first labels are often good enough
            yield from state.improve_by_icm(labels.reshape(-1), enough)
        is_due = self.labels is not None and self.iterations >= self._next_bp
        yield self.offer(labels)
        if is_due and not self.solved:
            yield from self._try_bp(state, enough)

    def _try_bp(self, state: Readable, enough: float) -> Steps:
        labels, before = np.zeros(self.model.topology.shape, np.int32), self.energy
        yield from state.read_by_bp(labels.reshape(-1))
        yield from state.improve_by_icm(labels.reshape(-1), enough)
        yield self.offer(labels)
        self._next_bp = self.iterations * (1 if self.energy < before else 2)  # it is tried less often where it failed
