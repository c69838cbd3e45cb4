"""`combilp` as stages of `auto`: one search for a proof, which takes turns with the methods that improve labels."""

import math

from minergy.solvers.auto.portfolio import Portfolio
from minergy.solvers.base import Step, Steps
from minergy.solvers.combilp.solver import CombiLp, Proof
from minergy.solvers.messages.trws import Relaxation

WORK = 2e9
"""The table entries that the search visits for an effort of 1, which takes some seconds."""


class Prover:
    """The search on a portfolio's model. It goes on from `relaxation`, if a plan has set one that is up to date."""

    def __init__(self, portfolio: Portfolio) -> None:
        self.portfolio = portfolio
        self.relaxation: Relaxation | None = None
        self._proof: Proof | None = None
        self._steps: Steps = iter(())

    @property
    def is_sparse(self) -> bool:
        """Whether the graph has few enough cycles for a wide gap to be closed by them, or few edges in all."""
        topology = self.portfolio.model.topology
        return math.prod(topology.edge_shape) <= max(4 * topology.size, 2**12)

    @property
    def lags(self) -> bool:
        """Whether it has had a turn, and another method's bound has since closed a fifth of the gap that it left."""
        energy, proof = self.portfolio.energy, self._proof
        return proof is not None and energy - self.portfolio.bound < 0.8 * (energy - proof.best.bound)

    def turn(self, effort: float) -> Steps:
        """Go on for so much more work, or until the portfolio is done."""
        portfolio = self.portfolio
        if portfolio.optimal or CombiLp.name in portfolio.refusals:
            return
        if self._proof is None:
            if CombiLp().obstacle(portfolio.narrowed):
                return
            relaxation = self.relaxation
            if relaxation is None or relaxation.model is not portfolio.narrowed:
                relaxation = Relaxation(portfolio.narrowed, portfolio.job.run, spare=math.inf)
            self._proof = Proof(relaxation, None)
            self._steps = self._proof.steps()
        if (labels := portfolio.start()) is not None and portfolio.energy < self._proof.best.energy:
            self._proof.best.take(Step(labels))
        yield from portfolio.attempt(CombiLp.name, self._until(self._proof, effort * WORK), until_done=True)

    def _until(self, proof: Proof, work: float) -> Steps:
        stop = proof.work + work
        for step in self._steps:
            yield step
            if step is None and proof.work >= stop:
                return
