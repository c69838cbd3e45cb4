"""The answer, and how good it is."""

import math
from dataclasses import dataclass

from minergy._arrays import Array, Number
from minergy._run import Progress, Status
from minergy._show import html_table, result_rows, shown_gap, text_table


def relative_gap(energy: Number, bound: Number) -> float:
    """(energy - bound) / |energy|; 0 where the two meet, and inf where that ratio says nothing."""
    if bound >= energy:
        return 0.0
    return (energy - bound) / abs(energy) if 0 < abs(energy) < math.inf else math.inf


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `minimize` found. Always `bound <= optimum <= energy`.

    Attributes
    ----------
    labels : one label per site; -1 outside the mask.
    energy : `model.energy(labels)`.
    bound : a lower bound on the optimum; -inf where the method has none.
    proven : true at the sites whose labels together extend to a global optimum. It may be a read-only view.
    status : "optimal" (with a proof), "converged", "time_limit", "stopped" (by the callback), or "no_solution"
        if nothing feasible was found.
    solver : the method that ran; several are joined by "+".
    history : a `Progress` for each improvement of the energy or the bound.
    """

    labels: Array
    energy: Number
    bound: Number
    proven: Array
    status: Status
    solver: str
    history: tuple[Progress, ...]

    @property
    def gap(self) -> float:
        """(energy - bound) / |energy|: how far from optimal the labels can be at most."""
        return relative_gap(self.energy, self.bound)

    def __repr__(self) -> str:
        return (
            f"Result(status={self.status!r}, energy={self.energy}, bound={self.bound}, gap={shown_gap(self):.3g}, "
            f"solver={self.solver!r})"
        )

    def __str__(self) -> str:
        return text_table(result_rows(self))

    def _repr_html_(self) -> str:
        return html_table("Result", result_rows(self), self.labels)
