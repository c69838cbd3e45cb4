"""`icm`, `swap`, `expansion` and `expansion-shrink`: cycles of moves, until a whole cycle lowers nothing.

References: Besag (1986); Boykov, Veksler and Zabih (2001); Schmidt and Alahari (2011).
"""

import math
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, combinations, count, product, repeat
from numbers import Integral
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from minergy._arrays import Array
from minergy.errors import InfeasibleError, InputError
from minergy.model import Model
from minergy.model.robust_pn import RobustPn
from minergy.solvers.base import TICK, Job, Solver, Step, extras_obstacle
from minergy.solvers.common import ticking
from minergy.solvers.moves.builder import EXPAND, SWAP, SWAP_ALL, SWEEP, Move
from minergy.solvers.moves.descent import Descent
from minergy.solvers.moves.penalties import Penalties
from minergy.solvers.moves.start import from_messages
from minergy.solvers.moves.units import Costs, folded

Beta = Literal["next", "previous", "random", "all"]
Order = Literal["scattered", "rising"]

OPENING_SWEEPS = 4
"""ICM takes the noise out of the cheapest labels, which halves the time on graphs and ends a little lower."""


@dataclass(frozen=True)
class Descending(Solver):
    """A method that repeats a cycle of moves. It gives no bound."""

    cycles: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.cycles is not None and not (isinstance(self.cycles, (int, Integral)) and self.cycles >= 1):
            raise InputError(f"cycles is {self.cycles!r}; it must be a whole number, 1 or more, or None for no limit")

    @abstractmethod
    def moves(self, model: Model, cycle: int) -> Iterator[Move]:
        """The moves of one cycle."""

    def opening(self, model: Model) -> Iterator[Move]:
        """Moves that improve on the cheapest labels before the first cycle, if the caller gave no start."""
        return repeat(Move(SWEEP), OPENING_SWEEPS)

    def obstacle(self, model: Model) -> str | None:
        return extras_obstacle(model, RobustPn, label_costs=True)

    def steps(self, model: Model, job: Job) -> Iterator[Step]:
        if model.label_costs or model.terms:
            job.run.require_memory(Penalties.footprint(model), "a move with label costs or terms")
        try:
            costs = Costs(folded(model))
        except InfeasibleError:
            return
        labels = None if job.init is None else costs.allowed(job.init)
        if labels is None and not isinstance(self, Icm):
            labels = yield from from_messages(costs, job.run)
        units, cycles = costs.units_for(labels), count() if self.cycles is None else iter(range(self.cycles))
        if units.repair:
            labels = yield from ticking(_repair(Descent(costs, units, job.run, True), labels))
            if (units := costs.units_for(labels)).repair:
                yield Step(labels)
                return
        opening = self.opening(model) if job.init is None else iter(())
        while True:
            descent = Descent(costs, units, job.run, cuts=not isinstance(self, Icm))
            yield from ticking(descent.load(labels))
            yield Step(descent.labels, descent.energy())
            for move in opening:
                yield from ticking(descent.make(move, recurs=False))
                yield TICK
            converged = yield from self._descend(descent, cycles)
            if not converged or (finer := descent.finer_units()) is None:
                return
            labels, units = descent.labels, finer
            del descent

    def _descend(self, descent: Descent, cycles: Iterator[int]) -> Generator[Step, None, bool]:
        """Returns whether it converged: whether all moves have been tried since the last that paid."""
        last_gain = math.inf
        for cycle in cycles:
            gained = False
            worthwhile = (yield from ticking(descent.worth_trying())) if self.name == Expansion.name else None
            for index, move in enumerate(self.moves(descent.costs.model, cycle)):
                if worthwhile is None:
                    if index > last_gain and not gained:
                        break
                elif not worthwhile[move.alpha]:
                    continue
                if (yield from ticking(descent.make(move, recurs=cycle + 1 != self.cycles))):
                    last_gain, gained = index, True
                yield TICK
            if not gained and not isinstance(self, Icm) and (yield from ticking(descent.drop_labels())):
                last_gain, gained = math.inf, True
            if gained or last_gain == math.inf:  # or else the last cycle has reported these labels
                yield Step(descent.labels, descent.energy())
            if not gained:
                return True
        return False


@dataclass(frozen=True)
class Icm(Descending):
    """Each site in turn takes its best label. `cycles` limits the number of sweeps."""

    name: ClassVar[str] = "icm"
    at_home_on_graphs: ClassVar[bool] = True

    def opening(self, model: Model) -> Iterator[Move]:
        return iter(())

    def moves(self, model: Model, cycle: int) -> Iterator[Move]:
        yield Move(SWEEP)


@dataclass(frozen=True)
class Swap(Descending):
    """The sites of two labels are shared out anew between them. `cycles` limits the rounds through all pairs.

    A move is exact where V(a, a) + V(b, b) <= V(a, b) + V(b, a), and is truncated elsewhere. Without
    `init` it starts with one cycle of expansion: from noisy or constant labels, swaps stall up to 60% higher.
    """

    name: ClassVar[str] = "swap"
    at_home_on_graphs: ClassVar[bool] = True

    def opening(self, model: Model) -> Iterator[Move]:
        return chain(super().opening(model), Expansion().moves(model, 0))

    def moves(self, model: Model, cycle: int) -> Iterator[Move]:
        if model.label_costs or model.terms:
            return (Move(SWAP, *pair) for pair in combinations(range(model.n_labels), 2))
        return (Move(SWAP_ALL, (total + 1) % model.n_labels) for total in range(model.n_labels))


@dataclass(frozen=True)
class Expansion(Descending):
    """Any site may take one label, alpha.

    A move is exact where V(a, a) + V(b, c) <= V(b, a) + V(a, c), as for a metric, and is truncated elsewhere.

    Parameters
    ----------
    order : of the alphas. "rising" is 0, 1, 2... "scattered" goes from coarse to fine, as 0, 4, 2, 6, 1, 5, 3, 7,
        which is faster where labels are levels, such as disparities.
    cycles : limits the rounds through all alphas.
    """

    name: ClassVar[str] = "expansion"
    at_home_on_graphs: ClassVar[bool] = True
    order: Order = field(default="scattered", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice(self.order, "order", Order)

    def moves(self, model: Model, cycle: int) -> Iterator[Move]:
        return (Move(EXPAND, alpha, alpha) for alpha in self._alphas(model.n_labels))

    def _alphas(self, n: int) -> Sequence[int]:
        return range(n) if self.order == "rising" else _scattered(n)


@dataclass(frozen=True)
class ExpansionShrink(Expansion):
    """Any site may take alpha, and any site at alpha may take beta. It is exact wherever expansion is.

    Parameters
    ----------
    beta : "next" is alpha + 1 and "previous" alpha - 1, as far as there is such a label; "random" is any other
        label; "all" tries each, at L times the cost.
    seed : decides the random choices.
    order, cycles : as in `Expansion`.
    """

    name: ClassVar[str] = "expansion-shrink"
    beta: Beta = "next"
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice(self.beta, "beta", Beta)
        if not (isinstance(self.seed, (int, Integral)) and self.seed >= 0):
            raise InputError(f"seed is {self.seed!r}; it must be a whole number, 0 or more")

    def moves(self, model: Model, cycle: int) -> Iterator[Move]:
        n = model.n_labels
        if self.beta == "all":
            return (Move(EXPAND, *pair) for pair in product(self._alphas(n), range(n)))
        if self.beta == "random":
            betas = (np.arange(n) + np.random.default_rng([self.seed, cycle]).integers(1, max(n, 2), n)) % n
        else:
            betas = np.clip(np.arange(n) + (1 if self.beta == "next" else -1), 0, n - 1)
        return (Move(EXPAND, alpha, int(betas[alpha])) for alpha in self._alphas(n))


@lru_cache(16)
def _scattered(n: int) -> Sequence[int]:
    return sorted(range(n), key=lambda alpha: f"{alpha:032b}"[::-1])


def _check_choice(value: Any, name: str, choices: Any) -> None:
    if not (isinstance(value, str) and value in get_args(choices)):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(get_args(choices))}")


def _repair(descent: Descent, labels: Array | None) -> Generator[None, None, Array]:
    """Lower the number of forbidden pairs by expansions and single changes, until none is left or nothing helps."""
    yield from descent.load(labels)
    gained = True
    while gained and descent.costs.slack(descent.labels) == math.inf:
        gained = False
        for move in (*(Move(EXPAND, alpha, alpha) for alpha in range(descent.sites.n_labels)), Move(SWEEP)):
            gained |= yield from descent.make(move, recurs=False)
            yield
    return descent.labels
