"""thinqpbo's interface on minergy's roof duality: terms are recorded call by call, and solving makes them a `Model`."""

from typing import Any, ClassVar

import numpy as np

from minergy._arrays import Array, Number, as_indices, as_numbers, refuse
from minergy._public import guard_exports
from minergy.errors import InputError
from minergy.io.files import PathLike, naming, open_input, open_output
from minergy.io.models.text import Text
from minergy.model import Model
from minergy.solvers import Qpbo, minimize
from minergy.topology import Graph

__all__ = ["QPBODouble", "QPBOFloat", "QPBOInt"]


class _Qpbo:
    """An energy of binary nodes. The arguments, which are hints of its size, have no effect."""

    _dtype: ClassVar[type]
    _type_name: ClassVar[str]

    def __init__(self, node_num_max: int = 0, edge_num_max: int = 0) -> None:
        self.reset()

    def reset(self) -> None:
        """Remove all nodes and terms."""
        self._unary_terms: list[Number] = []  # i, E0, E1 for each call
        self._pairwise_terms: list[Number] = []  # i, j, E00, E01, E10, E11 for each edge
        self._labels: list[int] = []
        self._user_labels: list[int] = []
        self._bound: Number = -np.inf
        self._improvements = 0
        self._built: Model | None = None

    def add_node(self, num: int = 1) -> int:
        """Add nodes, and return the index of the first."""
        first, self._built = len(self._labels), None
        self._labels += [0] * num
        self._user_labels += [0] * num
        return first

    def get_node_num(self) -> int:
        """The number of nodes."""
        return len(self._labels)

    def add_unary_term(self, i: int, E0: Number, E1: Number) -> None:
        """Add the costs of the two labels of node i."""
        self._unary_terms += i, E0, E1
        self._built = None

    def add_pairwise_term(self, i: int, j: int, E00: Number, E01: Number, E10: Number, E11: Number) -> int:
        """Add an edge whose cost for the labels a at i and b at j is Eab, and return its index."""
        self._pairwise_terms += i, j, E00, E01, E10, E11
        self._built = None
        return len(self._pairwise_terms) // 6 - 1

    def modify_pairwise_term(self, e: int, i: int, j: int, E00: Number, E01: Number, E10: Number, E11: Number) -> None:
        """Add to the costs of edge e, whose ends are i and j in either order."""
        tail, head, *old = self._edge(e)
        if {i, j} != {tail, head}:
            raise InputError(f"edge {e} joins the nodes {tail} and {head}, and not {i} and {j}")
        added = (E00, E01, E10, E11) if i == tail else (E00, E10, E01, E11)
        self._pairwise_terms[6 * e + 2 : 6 * e + 6] = (self._costs(old) + self._costs(added)).tolist()
        self._built = None

    def merge_parallel_edges(self) -> None:
        """Nothing needs doing, since parallel edges always add up."""

    def get_twice_unary_term(self, i: int) -> tuple[Number, ...]:
        """Twice the costs of node i."""
        return tuple((2 * np.asarray(self._model().unary)[self._node(i)]).tolist())

    def get_twice_pairwise_term(self, e: int) -> tuple[Number, ...]:
        """The ends of edge e, and twice its four costs."""
        tail, head, *costs = self._edge(e)
        return tail, head, *(2 * self._costs(costs)).tolist()

    def solve(self) -> None:
        """Find the labels that hold in every optimum. As in thinqpbo, a submodular energy gets a whole optimum."""
        tables = self._model().pairs.tables()
        self._prove(weak=bool((tables[..., 0, 0] + tables[..., 1, 1] <= tables[..., 0, 1] + tables[..., 1, 0]).all()))

    def compute_weak_persistencies(self) -> None:
        """Label more nodes, with labels that hold together in some optimum."""
        if -1 in self._labels or self._built is None or self._bound == -np.inf:
            self._prove(weak=True)

    def improve(self) -> bool:
        """Label all nodes at no higher energy than the labels of `set_label`, and say whether it is lower."""
        model, self._improvements = self._model(), self._improvements + 1
        result = minimize(model, Qpbo(improve=1, seed=self._improvements), init=self._user_labels, tolerance=0)
        gained = result.energy < model.energy(self._user_labels)
        self._labels, self._user_labels = result.labels.tolist(), result.labels.tolist()
        return gained

    def stitch(self) -> None:
        """Give each unlabelled node the label of `set_label`."""
        self._labels = [own if own >= 0 else user for own, user in zip(self._labels, self._user_labels, strict=True)]

    def get_label(self, i: int) -> int:
        """0 or 1, or -1 where roof duality has proven nothing."""
        return self._labels[self._node(i)]

    def set_label(self, i: int, label: int) -> None:
        """Set the label from which `improve` starts."""
        self._user_labels[self._node(i)] = label

    def compute_twice_energy(self, option: int = 0) -> Number:
        """Twice the energy of `get_label`, with 0 for unlabelled nodes; or with `option=1`, of `set_label`."""
        return 2 * self._model().energy(np.maximum(self._user_labels if option else self._labels, 0))

    def compute_twice_lower_bound(self) -> Number:
        """Twice the bound of roof duality."""
        model = self._model()
        return 2 * (minimize(model, Qpbo()).bound if self._bound == -np.inf else self._bound)

    def save(self, filename: PathLike) -> bool:
        """Write twice the energy as text, in thinqpbo's format."""
        unary, edges = (2 * np.asarray(self._model().unary)).tolist(), range(len(self._pairwise_terms) // 6)
        lines = [f"nodes={len(unary)}", f"edges={len(edges)}", "labels=2", f"type={self._type_name}", ""]
        lines += [f"n {i} {zero} {one}" for i, (zero, one) in enumerate(unary)]
        lines += [" ".join(["e", *map(str, self.get_twice_pairwise_term(e))]) for e in edges]
        with open_output(filename) as stream:
            stream.write("\n".join([*lines, ""]).encode())
        return True

    def load(self, filename: PathLike) -> bool:
        """Replace the energy by that of a file from `save`. A file that cannot be read is refused."""
        loaded = type(self)()
        with naming(filename), open_input(filename) as stream:
            loaded._read(Text(stream, filename, "#"))
            loaded._model()
        vars(self).update(vars(loaded))
        return True

    def _read(self, text: Text) -> None:
        nodes, edges = (text.integer(_setting(text, key), key) for key in ("nodes", "edges"))
        text.check_size(nodes, edges, 64 * nodes, f"an energy of {nodes:,} nodes and {edges:,} edges")
        text.integer(_setting(text, "labels"), "labels", 2, 2)
        _setting(text, "type")
        self.add_node(nodes)
        while fields := text.fields():
            if (count := {("n", 4): 1, ("e", 7): 2}.get((fields[0], len(fields)))) is None:
                raise text.unexpected(fields, "'n NODE E0 E1' or 'e NODE NODE E00 E01 E10 E11'")
            terms = self._unary_terms if count == 1 else self._pairwise_terms
            terms += [text.integer(field, "a node", 0, nodes - 1) for field in fields[1 : 1 + count]]
            terms += [self._cost(text, field) for field in fields[1 + count :]]
        if (found := len(self._pairwise_terms) // 6) != edges:
            raise text.error(f"the file ends after {found:,} edges, and does not hold as many edges as edges= says")

    def _cost(self, text: Text, field: str) -> Number:
        cost = text.number(field, "a cost", signed=True)
        if self._dtype is np.int64:
            if isinstance(cost, int) and abs(cost) < 2**31:
                return cost
        elif cost == np.inf or abs(cost) <= float(np.finfo(self._dtype).max):
            return float(cost)
        raise text.error(f"a cost is {field[:40]!r}, which {type(self).__name__} cannot hold")

    def _prove(self, weak: bool) -> None:
        result = minimize(self._model(), Qpbo(weak=weak), tolerance=0)
        self._labels, self._bound = np.where(result.proven, result.labels, -1).tolist(), result.bound

    def _model(self) -> Model:
        if self._built is None:
            nodes, unary_costs = self._columns(self._unary_terms, 1, 2)
            ends, tables = self._columns(self._pairwise_terms, 2, 4)
            unary = np.zeros((len(self._labels), 2), unary_costs.dtype)
            np.add.at(unary, nodes[:, 0], unary_costs)
            self._built, self._bound = Model(Graph(len(unary), ends), unary, tables.reshape(-1, 2, 2)), -np.inf
        return self._built

    def _columns(self, terms: list[Number], nodes: int, costs: int) -> tuple[Array, Array]:
        """The nodes and the costs of recorded terms."""
        rows = np.reshape(as_numbers(terms, "the terms"), (-1, nodes + costs))
        return as_indices(rows[:, :nodes], "the terms' nodes", 0, len(self._labels) - 1), self._costs(rows[:, nodes:])

    def _costs(self, given: Any) -> Array:
        """Costs as this class holds them: `QPBOInt` drops each fraction, and `QPBOFloat` rounds to float32."""
        costs = as_numbers(given, "the costs")
        if self._dtype is np.int64:
            refuse(~(np.abs(costs) < 2**31), costs, "the costs", "it must fit a 32-bit integer; use QPBODouble")
            return costs.astype(np.int64)
        return costs.astype(self._dtype).astype(np.float64)

    def _node(self, i: int) -> int:
        if not 0 <= i < len(self._labels):
            raise InputError(f"there is no node {i}; the graph has {len(self._labels)}")
        return i

    def _edge(self, e: int) -> list[Number]:
        if not 0 <= 6 * e < len(self._pairwise_terms):
            raise InputError(f"there is no edge {e}; the graph has {len(self._pairwise_terms) // 6}")
        return self._pairwise_terms[6 * e : 6 * e + 6]


def _setting(text: Text, key: str) -> str:
    """The value in the next line of the header."""
    fields = text.fields()
    name, _, value = " ".join(fields).partition("=")
    if name.strip(" ") != key:
        raise text.unexpected(fields, f"the line '{key}=' of a header of nodes, edges, labels and type")
    return value.strip(" ")


class QPBOInt(_Qpbo):
    """Costs are 32-bit integers. Their sums cannot overflow."""

    _dtype, _type_name = np.int64, "int"


class QPBOFloat(_Qpbo):
    """Costs are rounded to float32."""

    _dtype, _type_name = np.float32, "float"


class QPBODouble(_Qpbo):
    """Costs are float64."""

    _dtype, _type_name = np.float64, "double"


guard_exports(__name__)
