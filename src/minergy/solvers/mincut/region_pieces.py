"""A binary submodular model as networks region by region, all in one format of integers.

Label 1 is the source side. Every table is split on its own, so two regions agree about an edge between them.
"""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import INT64, INT64_MAX, Array, Number, exact_sum, integer_type
from minergy.errors import InfeasibleError, TooLargeError
from minergy.flow.engine import edge_limit, terminal_limit
from minergy.flow.engines import lane_for
from minergy.flow.fixed_point import FixedPoint, finest_shift, fixed_format, load_edges, load_terminals
from minergy.flow.problem import PRECISION, engine_rows, real_edges
from minergy.flow.regions.discharge import RegionEngine, region_engine
from minergy.flow.regions.partition import Region
from minergy.flow.regions.tasks import Piece
from minergy.model import Model
from minergy.model.base import arguments_on
from minergy.model.binary import add_at_ends, block_tables, cut_form, is_plain, plain_capacity
from minergy.model.costs import BLOCK, add_up, read
from minergy.solvers.common import largest_cost
from minergy.topology import Graph

_BLOCK = BLOCK // 16  # splitting tables takes some twenty temporaries


class Scale(NamedTuple):
    """How costs become capacities, as `flow.problem` does it for a network that is at hand.

    Work folders store these fields as a list, so their order and meaning must not change.

    Attributes
    ----------
    width : the bytes of a lane.
    shift : the unit is 2**-shift; None where whole numbers stay as they are.
    limit : the capacity at which edges are clamped.
    balance : the type in which a site's two costs are subtracted.
    plain : as `is_plain`.
    """

    width: int
    shift: int | None
    limit: int
    balance: str
    plain: bool

    @property
    def lane(self) -> np.dtype[Any]:
        return np.dtype(f"i{self.width}")

    @property
    def form(self) -> FixedPoint:
        """The format of the edges."""
        return fixed_format(self.shift, self.limit)


def _arcs(model: Model) -> int:
    return model.topology.size + math.prod(model.topology.edge_shape)


def _sizes(model: Model) -> tuple[Number, Number, Number]:
    """Bounds on a finite capacity, on a finite balance, and on what an edge must hold: if inf, more than any cut."""
    pair = model.weights_extent.magnitude * model.pairwise_extent.magnitude
    edge, span = pair, model.unary_extent.high - model.unary_extent.low
    if not is_plain(model):
        edge, span = 4 * pair, span + 2 * model.topology.degree * pair
    hard = model.weights_extent.infinite or model.pairwise_extent.infinite
    return edge, span, 2 * max(edge, span) * _arcs(model) + (not (edge or span)) if hard else edge


def first_scale(model: Model) -> Scale:
    """The format to try first. For integers it is the last."""
    topology, floating = model.topology, isinstance(largest_cost(model), float)
    _, span, ceiling = _sizes(model)
    if not floating and span > INT64_MAX:
        raise TooLargeError("the costs at one site differ by 2**63 or more; use floats, or inf for a hard constraint")
    balance = np.dtype(np.float64) if floating else integer_type(span)
    limit, shift = edge_limit(INT64, topology.degree), None
    if floating and not (model.integral and ceiling < limit):
        shift = finest_shift(ceiling or span, limit)
    lane = lane_for(topology, ceiling) if shift is None else INT64
    return Scale(lane.itemsize, shift, edge_limit(lane, topology.degree), balance.name, is_plain(model))


def finer_scale(model: Model, scale: Scale, flow: int, constant: Number) -> Scale | None:
    """A better format, if the maximum flow shows the need. With the constant, it makes up the energy."""
    edge, _, ceiling = _sizes(model)
    if flow >= scale.limit and ceiling != edge:
        raise InfeasibleError("infeasible: a path of inf edges joins a site that must be 0 to one that must be 1")
    if flow >= scale.limit and scale.shift is None and edge > scale.limit:
        raise TooLargeError("an edge's cost and the cut are both too large for 64 bits; divide them, or use floats")
    if (
        scale.shift is not None
        and flow
        and min(flow, 8 * abs(flow + scale.form.scaled(constant))) * PRECISION < _arcs(model)
    ):
        gain = finest_shift(2 * flow, scale.limit)
        return scale._replace(shift=scale.shift + gain) if gain > 0 else None
    return None


def rounding_error(model: Model, scale: Scale, flow: int) -> Number:
    """How far rounding can have lifted the flow."""
    return 0 if scale.shift is None else scale.form.from_units(min(_arcs(model), flow))


@dataclass
class ModelPiece(Piece):
    """The arguments of a region's own `Model`, unread where they come from a store."""

    region: Region
    scale: Scale
    unary: Any
    pairwise: Any
    weights: Any
    fixed: Any

    @classmethod
    def of(cls, model: Model, region: Region, scale: Scale) -> "ModelPiece":
        part = arguments_on(model, region)
        return cls(region, scale, part["unary"], part["pairwise"], part["weights"], part["fixed"])

    def _model(self) -> Model:
        return Model(self.region.topology, self.unary, self.pairwise, self._weights(), fixed=self._fixed())

    def _weights(self) -> Array:
        weights = np.asarray(self.weights)
        return np.ascontiguousarray(weights) if weights.ndim else weights

    def _fixed(self) -> Array | None:
        return None if self.fixed is None else np.array(self.fixed)

    def digest(self) -> str:
        return _digest(self._model())

    def load(self, signed: bool) -> tuple[RegionEngine, Number, str]:
        model, scale, topology = self._model(), self.scale, self.region.topology
        engine, unary = region_engine(topology, scale.lane, scale.plain), read(model.unary)
        with np.errstate(invalid="ignore", over="ignore"):  # sites outside the mask may hold anything
            balance = np.subtract(unary[..., 0], unary[..., 1], dtype=scale.balance, casting="unsafe")
        shares, constant = (None, 0) if scale.plain else self._load_tables(model, engine)
        if shares is None:
            self._load_weights(model, engine)
        else:
            balance -= shares
        if topology.mask is not None:
            balance[~topology.mask] = 0
        load_terminals(balance, None, engine.excess, fixed_format(scale.shift, hard := terminal_limit(scale.lane)))
        excess, core = engine.excess.reshape(topology.shape), self.region.core
        for label in () if model.fixed is None else (0, 1):
            excess[model.fixed == label] = hard if label else -hard
        # The flow counts from each site's cheaper label, so the constant is the cost of those.
        ones, inside = excess[core] > 0, True if topology.mask is None else topology.mask[core]
        cheaper = np.where(ones, unary[core][..., 1], unary[core][..., 0])
        parts = [exact_sum(cheaper if inside is True else cheaper[inside]), constant]
        parts += [] if shares is None else [exact_sum(shares[core][ones])]
        return engine, add_up(parts), _digest(model) if signed else ""

    def _load_weights(self, model: Model, engine: RegionEngine) -> None:
        rows = engine_rows(model.topology, plain_capacity(model))
        for row, limits, real in zip(rows, engine.capacity, real_edges(model.topology), strict=True):
            load_edges(row, limits, self.scale.form, real)

    def _load_tables(self, model: Model, engine: RegionEngine) -> tuple[Array, Number]:
        """Returns what label 1 adds at each site, and the cost of the region's own edges with label 0 throughout."""
        topology, form = model.topology, self.scale.form
        shares, own, constants = np.zeros(topology.shape, self.scale.balance), np.ones(topology.edge_shape, bool), []
        for index in self.region.foreign_edges:
            own[index] = False
        for block in topology.edge_blocks(_BLOCK):
            tables = block_tables(model, block).astype(np.float64 if shares.dtype.kind == "f" else np.int64)
            at_tail, at_head, *capacities = cut_form(tables)
            constants.append(exact_sum(tables[0, 0][own[block.slots]]))
            add_at_ends(shares, block, at_tail, at_head)
            for values, limits in zip(capacities, (engine.capacity, engine.reverse), strict=True):
                load_edges(values, rounded := np.empty(values.size, engine.lane), form)
                limits.reshape(topology.edge_shape)[block.slots] = rounded.reshape(values.shape)
        return shares, add_up(constants)

    def score(self, labels: Array) -> Number:
        region, unary, fixed = self.region, np.asarray(self.unary), self._fixed()
        weights = np.array(np.broadcast_to(self.weights, region.topology.edge_shape), order="C")
        is_borrowed = isinstance(self.unary, np.ndarray) or not unary.flags.writeable
        unary = unary.copy() if is_borrowed else np.ascontiguousarray(unary)
        for index in region.foreign_edges:
            weights[index] = 0
        for index in region.halo:
            unary[index] = 0
            if fixed is not None:  # not every site of the halo has its label here
                labels[index] = np.where(fixed[index] >= 0, fixed[index], labels[index])
        return Model(region.topology, unary, self.pairwise, weights, fixed=fixed).score(labels)


def _digest(model: Model) -> str:
    """Entries that the model ignores count too: a change there only costs a fresh start."""
    topology, digest = model.topology, hashlib.sha256()
    links = topology.edges if isinstance(topology, Graph) else topology.mask
    for part in (model.unary, model.pairs.tables(), model.weights, model.fixed, links):
        array = np.ascontiguousarray(() if part is None else part)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()
