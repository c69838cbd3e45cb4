"""What a solver is: a name, a test of the models that it takes, and a generator of progress."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from minergy._arrays import Array, Number
from minergy._run import Run
from minergy.model import Model
from minergy.solvers.common import hub_rounding


class Job(NamedTuple):
    """The caller's wishes. `init` is None, or valid int32 labels that agree with `fixed` and must not be changed.

    `out` is where the caller wants the labels, if anywhere. A solver whose labels do not fit in memory writes its
    last ones there, with -1 outside the mask, and yields `out` itself.
    """

    init: Array | None
    tolerance: float
    run: Run
    out: Any = None


class Step(NamedTuple):
    """News from a solver.

    Attributes
    ----------
    labels : a labelling in the topology's shape. The driver keeps the best without a copy, so a solver may
        change the array afterwards only to lower its energy. Entries outside the mask are ignored.
    energy : the energy of `labels`, if known. Without it the driver scores them. The last word is always `Model`'s.
    bound : a lower bound on the optimum, rounding included.
    proven : the sites at which `labels` extend to a global optimum.
    optimal : `labels` are proven optimal, to the model's precision.
    solver : the method at work, when one solver runs another.
    scored : `energy` came from `Model.score`, which spares scoring again.
    """

    labels: Array | None = None
    energy: Number | None = None
    bound: Number = -math.inf
    proven: Array | None = None
    optimal: bool = False
    solver: str | None = None
    scored: bool = False


Steps = Iterator[Step | None]
"""What a solver yields: news, or None as a pause in which the driver looks at the clock.

All long work in minergy pauses in this way, so a solver runs it with `result = yield from work()`.
"""


@dataclass(frozen=True)
class Solver(ABC):
    """A method and its options. The driver stops it at the tolerance, unless it is exact or heeds that itself."""

    name: ClassVar[str]
    exact: ClassVar[bool] = False
    heeds_tolerance: ClassVar[bool] = False
    reruns: ClassVar[bool] = False  # so `rerun.py` may seek a proof where rounding has left a gap
    at_home_on_graphs: ClassVar[bool] = False  # so a model on a sparse mask comes as the graph of its sites
    works_on_ranks: ClassVar[bool] = False  # so a model with `Candidates` comes as that of `model/ranks.py`

    @abstractmethod
    def obstacle(self, model: Model) -> str | None:
        """Why this method cannot take the model, as a clause such as "it has label costs"; None if it can."""

    def examine(self, model: Model, run: Run) -> Generator[None, None, str | None]:
        """`obstacle`, with pauses and within the limits of a run. Override it where finding out can take long."""
        yield from ()
        return self.obstacle(model)

    def loss(self, model: Model) -> float:
        """The share of the costs that its steps may round away unawares, which their `Incumbent` allows for."""
        return hub_rounding(model)

    @abstractmethod
    def steps(self, model: Model, job: Job) -> Steps:
        """Solve, yielding at least every few tenths of a second. The driver may stop at any yield."""


def extras_obstacle(model: Model, *honoured: type, label_costs: bool = False) -> str | None:
    """The obstacle for a method that honours only these kinds of term, and label costs only if it says so."""
    if model.label_costs and not label_costs:
        return "it has label costs"
    return next(
        (f"it has a {type(term).__name__} term" for term in model.terms if not isinstance(term, honoured)), None
    )
