"""The running sums of a graph's terminal capacities, which may be negative. A small change takes little work."""

import numpy as np

from minergy._arrays import INT64_MAX, Array, Number, exact_sum, magnitude, refuse
from minergy.errors import TooLargeError

TOO_LARGE = "beyond 64-bit integers; use Graph[float], with inf for a hard constraint"


class Terminals:
    """Amounts from the source and to the sink, of the NumPy type `code`."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._pending: list[tuple[Array | slice, Array, Array]] = []
        self._sums = [np.zeros(0, code), np.zeros(0, code)]
        self._ceiling = 0  # of the magnitude of any integer sum
        self._negative = False

    def add(self, nodes: Array | slice, source: Array, sink: Array) -> None:
        """Take over two vectors of amounts. A slice starts at node 0."""
        if self._code == "q":
            self._ceiling += (1 if isinstance(nodes, slice) else len(nodes)) * (magnitude(source) + magnitude(sink))
        self._pending.append((nodes, source, sink))

    def touched(self) -> Array:
        """The nodes whose sums the next `capacities` will change."""
        parts = [np.flatnonzero((a != 0) | (b != 0)) if isinstance(n, slice) else n for n, a, b in self._pending]
        nodes = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]), kind="stable")
        return nodes[np.diff(nodes, prepend=-1) > 0]

    def capacities(self, size: int, nodes: Array | None = None) -> tuple[Array, Array]:
        """The sums at these nodes, or at all `size`. A node's two are raised together until none is negative."""
        self._add_up(size)
        source, sink = (total if nodes is None else total[nodes] for total in self._sums)
        if not (source.min(initial=0) >= 0 and sink.min(initial=0) >= 0):
            self._negative, lowest = True, _lowest(source, sink)
            if not lowest.min() > -np.inf:
                lowest = _lowest(*self._sums)
                refuse(~(lowest > -np.inf), lowest, "the terminal capacity of node", "it must be a number or inf")
            source, sink = source - lowest, sink - lowest
        if source.dtype == object and max(magnitude(source), magnitude(sink)) > INT64_MAX:
            raise TooLargeError(f"the terminal capacities of a node add up to a number {TOO_LARGE}")
        return source.astype(self._code, copy=False), sink.astype(self._code, copy=False)

    def constant(self) -> Number:
        """What makes up for the raising, in the value of any cut."""
        return exact_sum(_lowest(*self._sums)) if self._negative else 0

    def _add_up(self, size: int) -> None:
        pending, kind = self._pending, "O" if self._ceiling > INT64_MAX else self._code
        if pending and isinstance(pending[0][0], slice) and not len(self._sums[0]):
            self._sums = [amounts if amounts.flags.writeable else amounts.copy() for amounts in pending.pop(0)[1:]]
        for side, total in enumerate(self._sums):
            if len(total) < size:
                total = np.concatenate([total, np.zeros(size - len(total), total.dtype)])
            self._sums[side] = total.astype(kind, copy=False)
        self._pending = []
        for nodes, *both in pending:
            for total, amounts in zip(self._sums, both, strict=True):
                if isinstance(nodes, slice):
                    total[nodes] += amounts.astype(kind, copy=False)
                else:
                    np.add.at(total, nodes, amounts.astype(kind, copy=False))


def _lowest(source: Array, sink: Array) -> Array:
    lowest: Array = np.minimum(np.minimum(source, sink), 0)
    return lowest
