"""The exact optimum of a convex model under rules on ordered labels, as the minimum closed set of a layered graph.

Each round cuts a relaxation (`network.py`), and ends the search if its labels keep all rules and meet its bound.
Otherwise the next round has more of the links, more arcs of the prior, or wider integers. Most models take one round.

Picard, "Maximal closure of a graph and applications to combinatorial problems", 1976; Li, Wu, Chen and Sonka,
"Optimal surface segmentation in volumetric images", 2006.
"""

import math
from typing import Any

import numpy as np

from minergy._arrays import INT16, INT32, INT64, Array, Number
from minergy._run import Run
from minergy.flow.fixed_point import finest_shift
from minergy.flow.problem import COARSE_FROM
from minergy.model import Model
from minergy.model.structure import convex_profile
from minergy.model.terms.implications import Rise, Rule, Sets
from minergy.solvers.base import Step, Steps
from minergy.solvers.closure.network import Layout, Network, arcs_of
from minergy.solvers.closure.propagation import demands, lowest_labels
from minergy.solvers.closure.remainder import cut_remainder
from minergy.solvers.common import ROUNDING, is_negligible
from minergy.solvers.incumbent import Incumbent
from minergy.solvers.layered.cells import label_ranges
from minergy.solvers.layered.ishikawa_grid import FIRST_BAND
from minergy.solvers.mincut.cut import rounding_margin, safe_bound
from minergy.solvers.trivial_bound import negative_mass, trivial_bound
from minergy.topology import Grid

FIRST_LINKS = 12
"""A rule with more links, such as a wide margin, starts with so many, and doubles them whenever it is broken."""
HEADROOM = {Rise: 4, Sets: 1024}
"""How many times the range of the costs a hard arc must hold, for a narrow lane to be worth trying. Between heights
many arcs share the flow, while in a star one arc carries that of a whole branch."""


def rising_rules(rules: list[Rule], shape: tuple[int, ...], n_labels: int) -> list[Rule] | None:
    """The same rules in a form that has `demands`, if there is one. "Low, so low" is "high, so high" read backwards."""
    rising = []
    for rule in rules:
        if isinstance(relation := rule.relation, Sets):
            if not relation.premise.any() or relation.conclusion.all():
                continue
            if demands(relation, n_labels) is None:
                links = [link.reversed(shape) for link in rule.links]
                rule = Rule(Sets(~relation.conclusion, ~relation.premise), links, rule.name)
        if demands(rule.relation, n_labels) is None:
            return None
        rising.append(rule)
    return rising


def curvature_of(model: Model) -> Array | None:
    """The second differences of a convex prior, without the zeros at the end; None if the prior is not convex."""
    if not (model.weights_extent.magnitude or model.weights_extent.infinite):
        return np.empty(0)
    if (profile := convex_profile(model)) is None or model.weights_extent.low < 0 or profile[0] != 0:
        return None
    return np.trim_zeros(np.maximum(np.diff(np.diff(profile), prepend=0), 0), "b")


def ordered_cut(model: Model, rules: list[Rule], run: Run, feasible: Array | None = None) -> Steps:
    """Bounds, and then the lowest optimum, for a model without terms that has a curvature, under `rising_rules`.

    Labels that are known to be `feasible` spare the search for contradictions, which is slow along deep forests.
    """
    grid, curvature = model.topology, curvature_of(model)
    assert isinstance(grid, Grid)
    assert curvature is not None
    tables = [np.asarray(demands(rule.relation, model.n_labels)) for rule in rules]
    low, high = label_ranges(model)
    if feasible is None or any(table[0] for table in tables):  # no arc says what the lowest label demands
        low = feasible = yield from lowest_labels(model, rules, low, high)
    _forbid_what_demands_too_much(grid, rules, tables, high)
    if model.n_labels == 1 or not grid.size:
        yield Step(low, energy := model.score(model.masked(low)), energy, optimal=True)
        return
    used = [_spread_out(len(rule.links), FIRST_LINKS) for rule in rules]
    formats, band = _Formats(model, rules, curvature, feasible), FIRST_BAND
    while True:
        links = (
            (rule.links[i], table) for rule, table, chosen in zip(rules, tables, used, strict=True) for i in chosen
        )
        layout = Layout(grid, model.n_labels, [arcs for pair in links for arcs in arcs_of(*pair)], curvature[:band])
        network = Network(model, layout, *formats.choose(layout), run)
        labels, bound = yield from network.solve(low, high)
        value, cancelled = bound, network.cancelled
        if isinstance(bound, float):
            bound -= rounding_margin(model, bound) + ROUNDING * cancelled
        energy, breaches = _judged(model, rules, labels)
        lacks_band = band < len(curvature) and band < _largest_jump(grid, labels)
        if network.engine.lane == INT32 and not model.integral and energy < math.inf and not lacks_band:
            exact = yield from cut_remainder(network, energy - bound + rounding_margin(model, energy))
            if exact is not None:
                labels, (energy, breaches) = exact[0], _judged(model, rules, exact[0])
                lacks_band = band < len(curvature) and band < _largest_jump(grid, labels)
                if energy < math.inf and not lacks_band:
                    bound = max(bound, safe_bound(model, energy, exact[1]))
        del network
        this_round = Incumbent(model)
        step = this_round.take(Step(labels if energy < math.inf else None, energy, bound, scored=True))
        yield step._replace(optimal=this_round.optimal)
        if this_round.optimal:
            return
        more = [_more_links(chosen, counts) for chosen, counts in zip(used, breaches, strict=True)]
        if sum(map(len, more)) > sum(map(len, used)):
            used = more
        elif lacks_band:
            band *= 2
        elif not formats.improve(energy):
            # Rounding is all that is left. What the units have lost counts in full, unlike the margins of the bound.
            is_rounded = energy < math.inf and isinstance(energy, float)
            error = abs(energy - value) + 2.0**-51 * cancelled
            is_optimal = is_rounded and is_negligible(error, model, labels, energy)
            yield Step(labels, energy, bound, optimal=is_optimal)
            return


def _judged(model: Model, rules: list[Rule], labels: Array) -> tuple[Number, list[Array]]:
    """The energy under the rules, and how often each of their links is broken."""
    breaches = [np.fromiter(rule.breaches(labels, model.topology.mask), int) for rule in rules]
    return math.inf if any(counts.any() for counts in breaches) else model.score(model.masked(labels)), breaches


class _Formats:
    """The integers to try, from narrow to wide. In 64 bits a hard arc outweighs all that a known labelling pays."""

    def __init__(self, model: Model, rules: list[Rule], curvature: Array, feasible: Array) -> None:
        self.model, self.feasible, self.energy = model, feasible, math.inf
        unary, edges = model.unary_extent, model.weights_extent.high * float(curvature.max(initial=0))
        headroom = max((HEADROOM[type(rule.relation)] for rule in rules), default=1)
        self.wanted = headroom * max(unary.high - unary.low, edges) or 1
        self.doubling = int(len(curvature) > 1)  # a one-way arc is halved
        fits_32_bits = headroom < HEADROOM[Sets] and math.prod(model.unary.shape) >= COARSE_FROM
        self.lanes: list[np.dtype[Any]] = [INT16, INT32] if model.integral else [INT32] * fits_32_bits
        self.ceiling = math.inf

    def choose(self, layout: Layout) -> tuple[np.dtype[Any], int | None]:
        """The narrowest lane that has not failed, and the shift of its unit."""
        if self.model.integral:
            self.lanes = [lane for lane in self.lanes if self.wanted * 2**self.doubling <= layout.hard(lane)]
        if self.lanes:
            lane = self.lanes[0]
            return lane, (self.doubling or None) if self.model.integral else _shift(self.wanted, layout.hard(lane))
        self.ceiling = self._above_floor()
        shift = _shift(self.ceiling, layout.hard(INT64))
        return INT64, (self.doubling or None) if self.model.integral and shift >= self.doubling else shift

    def improve(self, energy: Number) -> bool:
        """Give up the last format, which found labels of this energy. Says whether there is a better one."""
        self.energy = min(self.energy, energy)
        if self.lanes:
            del self.lanes[0]
            return True
        return 4 * self._above_floor() < self.ceiling

    def _above_floor(self) -> float:
        model = self.model
        if self.energy == math.inf:
            self.energy = model.score(model.masked(self.feasible))
        if self.energy == math.inf:  # an infinite weight
            return float(self.wanted) * (model.topology.size + model.n_labels * math.prod(model.topology.edge_shape))
        floor = trivial_bound(model)
        rounding = 2.0**-50 * (abs(floor) + negative_mass(model))  # where costs cancel, it can put the floor higher
        return 2.0 * max(self.energy - floor, 0) + rounding + model.integral or 2.0**-1000


def _shift(size: Number, hard: int) -> int:
    """The finest unit in which `size` is below `hard`."""
    shift = finest_shift(min(size, 2.0**1023), hard)
    return shift + (math.ldexp(size, shift + 1) < hard)


def _forbid_what_demands_too_much(grid: Grid, rules: list[Rule], tables: list[Array], high: Array) -> None:
    """Lower `high` where a label would demand one above the highest."""
    for rule, table in zip(rules, tables, strict=True):
        for link in rule.links if table[-1] == len(table) else ():
            tops, real = high[link.windows(grid.shape)[0]], link.real(grid.shape, grid.mask)
            np.minimum(tops, np.count_nonzero(table < len(table)) - 1, out=tops, where=True if real is None else real)


def _spread_out(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= 2 * most + 2 else list(range(0, 2 * most, 2))


def _more_links(used: list[int], breaches: Array) -> list[int]:
    """Twice as many, the most broken first, if one that is not yet in use is broken."""
    unused = np.setdiff1d(np.arange(len(breaches)), used)
    if not breaches[unused].any():
        return used
    return used + [int(i) for i in unused[np.argsort(-breaches[unused], kind="stable")][: len(used)]]


def _largest_jump(grid: Grid, labels: Array) -> int:
    ends = (grid.edge_windows(k) for k in range(len(grid.offsets)))
    return max((int(abs(labels[tails] - labels[heads]).max(initial=0)) for tails, heads in ends), default=0)
