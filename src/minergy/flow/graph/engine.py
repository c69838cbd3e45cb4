"""The max-flow engine for general graphs, which chooses among three methods that share one pseudoflow.

Excesses IBFS (`eibfs.py`) always runs last, since its forests give both sides of the cut and survive small
changes. Two other methods go first where they move the bulk of the flow faster: diffusion where excesses lie beside
deficits, and push-relabel where paths are long. The choice never changes the cut.
"""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy._run import Run
from minergy.flow.engine import Engine
from minergy.flow.graph import diffusion, eibfs
from minergy.flow.graph.carry import carry_if_long
from minergy.flow.graph.forests import BUCKET, FOREST, NODE, NONE, State
from minergy.flow.graph.push_relabel import lighter_side, push_relabel
from minergy.topology.constructors.geometry import changes
from minergy.topology.graph import NEIGHBOUR, Graph

BUDGET = 2_000_000  # arcs between yields: a tenth of a second if every one misses the cache
FIRST_LEVELS = 64
BULK_EDGES = 1000  # on smaller graphs the forests do it all
NOISY = 0.03  # the share of bridges among the edges above which diffusion pays, by 2x to 3x
SWEEPS = 12  # the most sweeps of diffusion
SEEDED = 0.6  # the share of idle edges above which push-relabel goes first, and is up to 8x faster
DIRECTED = 0.2  # the share of one-way edges above which it takes the highest node first, and is up to 8x faster
PATIENCE = 3  # the forests' work per arc and node, after which push-relabel takes over
NEARLY_DONE = 4  # times as much from a nearly maximal flow, where push-relabel's global relabels seldom pay
REPLANT = 2  # orphans per node after which an update plants anew, as in the paper, so that levels do not creep up
FEW_ROUNDS = 10  # of push-relabel, which is all that most meshes and point clouds need
LONG = 1000  # the depth from which a graph counts as a chain or a strip
THIN = 16  # depth over width, above which highest first is up to 3x faster; on wide meshes it is 3x slower


class GraphEngine(Engine):
    """A pseudoflow on a `Graph`, in int32 or int64. It works in place on arrays in the order of the edges."""

    def __init__(self, graph: Graph, lane: np.dtype[Any], symmetric: bool) -> None:
        n, m = graph.n, len(graph.edges)
        self.graph, self.lane = graph, np.dtype(lane)
        self._limits = np.zeros((1 if symmetric else 2, m), lane)
        self.flow, self.excess = np.zeros((1, m), lane), np.zeros(n, lane)
        self._reset()

    def _reset(self) -> None:
        self.capacity = self._limits[:1]
        self.reverse = self.capacity if len(self._limits) == 1 else self._limits[1:]
        self._state: State | None = None
        self._pending: list[Array] | None = None  # the changes since the forests were whole; None if they are not
        self._paused: Iterator[None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The pseudoflow alone: views would come apart in a copy, and the forests grow back in one pass."""
        return {name: getattr(self, name) for name in ("graph", "lane", "_limits", "flow", "excess")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._reset()

    @staticmethod
    def footprint(graph: Graph, lane: np.dtype[Any], symmetric: bool) -> int:
        """The bytes that an engine takes, with the graph's adjacency."""
        width = np.dtype(lane).itemsize
        per_node = width + NODE.itemsize + 4 + 4 + 1 + 4 * 4
        return graph.n * per_node + len(graph.edges) * (2 * NEIGHBOUR.itemsize + width * (2 if symmetric else 3))

    def changed(self, nodes: Array | None = None) -> None:
        self._paused = None
        if nodes is None or self._pending is None:
            self._pending = None
        else:
            self._pending.append(np.array(nodes, np.uint32).reshape(-1))

    def solve(self, run: Run) -> Iterator[None]:
        return self._resume(eibfs.IN_STEP if self.is_nearly_done else eibfs.EITHER)

    def smallest_source_side(self, run: Run) -> Array:
        return self._levels(eibfs.SOURCE) > 0

    def largest_source_side(self, run: Run) -> Array:
        return self._levels(eibfs.SINK) >= 0

    def _levels(self, forest: int) -> Array:
        """The nodes' levels, once this forest holds all that it can reach."""
        for _ in self._resume(forest):
            pass
        assert self._state is not None
        return self._state.level

    def _allocate(self) -> State:
        n, m = self.graph.n, len(self.graph.edges)
        return State(
            *self.graph.adjacency,
            limits=self._limits.reshape(-1),
            against=np.uint32(m * (len(self._limits) - 1)),
            flow=self.flow.reshape(-1),
            excess=self.excess,
            level=np.empty(n, np.int32),
            flags=np.empty(n, np.uint8),
            nodes=np.zeros(n, NODE),
            forests=np.zeros(2, FOREST),
            buckets=np.empty(2 * FIRST_LEVELS, BUCKET),
            queues=np.empty((4, n + 1), np.uint32),
        )

    def _resume(self, goal: int) -> Iterator[None]:
        """Finish a search that was cut short, and then this one. Even the shortest time limits thus add up."""
        for search in (self._paused or iter(()), self._search(goal)):
            self._paused = search
            for _ in search:  # `yield from` would close it along with this generator
                yield
        self._paused = None

    def _search(self, goal: int) -> Iterator[None]:
        """Move flow until the forest `goal` cannot grow."""
        is_long = self._state is None and len(self.graph.ends) > BUDGET
        state = self._state = self._state or self._allocate()
        if is_long:
            yield
        pending, self._pending = self._pending, None  # the forests are not whole until this ends
        may_push = len(state.flow) >= BULK_EDGES
        if pending is None or (pending and sum(state.forests["effort"].tolist()) > REPLANT * self.graph.n):
            if may_push and (yield from self._move_bulk(state)):
                # The forests cannot meet any more, so grow the one that callers want.
                goal = eibfs.SINK if goal == eibfs.SINK else eibfs.SOURCE
            eibfs.plant(state, self.graph.ends)
        elif pending:
            (nodes := np.concatenate(pending)).sort()
            eibfs.update(state, nodes[changes(nodes)])  # np.unique takes several times as long
        yield from self._grow_forests(state, goal, may_push and goal in (eibfs.EITHER, eibfs.IN_STEP))
        self._pending = []

    def _move_bulk(self, state: State) -> Generator[None, None, bool]:
        """Move what flow is cheaper to move without the forests. Says whether that was all of it."""
        bridges, idle, one_way = diffusion.sample(state, self.graph.ends)
        if bridges > NOISY:
            yield from self._diffuse(state)
        elif idle > SEEDED:
            return (yield from self._push(state, one_way > DIRECTED))
        return False

    def _push(self, state: State, highest_first: bool) -> Generator[None, None, bool]:
        """Run push-relabel, and say whether it finished. If it is slow to, go on in the way that suits long paths."""
        if (yield from push_relabel(state, BUDGET, lighter_side(state), highest_first, FEW_ROUNDS)):
            return True
        is_thin = carry_if_long(state, self.graph.ends, LONG) ** 2 > THIN * self.graph.n
        return (yield from push_relabel(state, BUDGET, lighter_side(state), highest_first or is_thin))

    def _diffuse(self, state: State) -> Iterator[None]:
        """Sweep twice over the edges, and twice more for as long as they stay noisy."""
        m, ends = len(state.flow), self.graph.ends
        for _ in range(SWEEPS // 2):
            for start in 2 * [*range(0, m, BUDGET)]:
                diffusion.diffuse(state, ends, start, min(start + BUDGET, m))
                yield
            if diffusion.sample(state, ends)[0] <= NOISY:
                break

    def _grow_forests(self, state: State, goal: int, may_push: bool) -> Iterator[None]:
        """Run Excesses IBFS. If that takes too long, let push-relabel move the rest of the flow, and plant anew."""
        size, spent = self.graph.n + len(self.graph.ends), 0
        budget, patience = min(BUDGET, size + 10_000), PATIENCE * (NEARLY_DONE if self.is_nearly_done else 1)
        while (status := eibfs.search(state, goal, budget)) != eibfs.DONE:
            yield
            if status == eibfs.OUT_OF_BUCKETS:
                twice_as_many = np.full(2 * len(state.buckets), np.array((NONE, NONE), BUCKET))
                state = self._state = state._replace(buckets=twice_as_many)
            elif may_push and (spent := spent + budget) >= patience * size:
                may_push = False
                yield from self._push(state, False)
                eibfs.plant(state, self.graph.ends)
