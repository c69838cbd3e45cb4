"""The message along one edge, m(j) = min over i of h(i) + V(i, j), on vectors of labels.

Costs are integers and not negative. Each kind of V has its own `send`, which takes O(L) steps unless V is a table
(Felzenszwalb and Huttenlocher, 2006). Lanes past the last label act as labels too dear to be chosen.
"""

from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, signed, specialise, unsigned
from minergy._jit.short import load_short, lowest_short, store_short
from minergy._jit.vector import LANES, Vector, bits, from_left, from_right, least, like, load, most, ramp, store, where
from minergy.solvers.messages.edges import UNROLLED

_INT32 = np.zeros(1, np.int32)


class Layout(NamedTuple):
    """A value per label takes `len(chunks)` vectors, of which `len(lanes)` lanes each are stored."""

    lanes: tuple[int, ...]
    chunks: Any
    labels: int


class Convex(NamedTuple):
    """V = min(weight * profile[|i - j|], top), where the profile is convex and V is `top` beyond `len(reach)` steps.

    `profile` is symmetric about its middle, and stops rising one step past the reach.
    """

    weights: Array
    tops: Array
    profile: Array
    reach: Any


class ShortLinear(Convex):
    """A linear profile of short reach. Its `len(reach)` steps go 1, 2 and 4 labels far."""


class LongLinear(Convex):
    """A linear profile of long reach."""


class LongQuadratic(Convex):
    """A quadratic profile of long reach."""


class MessageTables(NamedTuple):
    """V = weight * the table at `starts[edge]` in `entries`, whose rows belong to the earlier end.

    Each table is followed by its transpose.
    """

    weights: Array
    starts: Array
    entries: Array


class Ranked(NamedTuple):
    """V = min(weight * min(|a - b|, furthest) ** (1 + squared), top), where a and b are what two ranks stand for.

    `names` holds those labels, a row per site, and `ends` the earlier and the later site of each edge.
    """

    weights: Array
    tops: Array
    furthest: int
    squared: bool
    names: Array
    ends: Array


Pairs = Convex | MessageTables | Ranked


class Workspace(NamedTuple):
    """One thread's scratch space: a site's belief, the input of `send`, and an integer per label."""

    belief: Array
    h: Array
    hull: Array


@inline
def get(layout: Layout, array: Array, item: int, chunk: int) -> Vector:
    """One vector of a site's or an edge's values."""
    return load_short(array, (item * len(layout.chunks) + chunk) * len(layout.lanes), layout.lanes)


@inline
def put(layout: Layout, array: Array, item: int, chunk: int, value: Vector) -> None:
    """The inverse of `get`."""
    store_short(array, (item * len(layout.chunks) + chunk) * len(layout.lanes), value, layout.lanes)


@inline
def smallest(layout: Layout, values: Array) -> Any:
    """The least of the values in a scratch array, which are not negative."""
    low = load(values, 0)
    for chunk in range(1, len(layout.chunks)):
        low = least(low, load(values, chunk * LANES))
    return lowest_short(low, layout.lanes)


@inline
def portion(x: Vector, parts: int, lane: Array) -> Vector:
    """About x / parts. Neither this nor what it leaves of x ever falls as x rises."""
    if parts <= 2:
        return x >> (parts - 1)
    if np.iinfo(lane.dtype).bits == 16:
        return like(like(x, _INT32) * like(like(2 * ((1 << 15) // parts), x), _INT32) >> 16, x)
    one = 1 << 15
    while parts > one >> 9:  # at a hub, the first 15 bits of 1 / parts are mostly or wholly zeros
        x, one = x >> 4, one << 4
    fraction = one // parts
    return (x >> 15) * fraction + ((x & 0x7FFF) * fraction >> 15)


def steps_per_message(pairs: Pairs, n_labels: int) -> int:
    """About how many operations `send` takes on each vector."""
    if isinstance(pairs, (MessageTables, Ranked)):
        return n_labels
    return LANES if isinstance(pairs, (LongLinear, LongQuadratic)) else len(pairs.reach)


def send(pairs: Any, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int) -> int:
    """Write the message for `work.h`, less its minimum, to `out[item]`, and return that minimum. Changes `work.h`."""
    raise NotImplementedError


def row(pairs: Any, layout: Layout, edge: int, way: int, label: int, chunk: int) -> Vector:
    """V against all labels at the end that lies `way` from the end with `label`."""
    raise NotImplementedError


@inline
def _truncate(layout: Layout, h: Array, top: Any) -> int:
    """Bring h into 0..top, and return what was taken off."""
    low = smallest(layout, h)
    for at in range(0, len(layout.chunks) * LANES, LANES):
        store(h, at, where(ramp(h) < len(layout.lanes), least(load(h, at) - low, top), top))
    return signed(low)


@inline
def _window(layout: Layout, h: Array, top: Any, reach: int) -> tuple[int, int]:
    """Where the first and the last vector start that can end up below `top`."""
    first = 0
    last = end = (len(layout.chunks) - 1) * LANES
    if len(layout.chunks) <= UNROLLED:  # so few vectors stay in registers, and skipping some would cost more
        return first, last
    while first < last and not bits(load(h, first) < top):
        first += LANES
    while first < last and not bits(load(h, last) < top):
        last -= LANES
    margin = (reach + LANES - 1) // LANES * LANES
    return max(first - margin, 0), min(last + margin, end)


@inline
def _write(layout: Layout, h: Array, out: Array, item: int) -> None:
    for chunk in range(len(layout.chunks)):
        put(layout, out, item, chunk, load(h, chunk * LANES))


@inline
def _nearby(before: Vector, here: Vector, after: Vector, distance: int) -> Vector:
    """The lesser of the two values so far from each label."""
    if distance == 1:
        return least(from_left(here, before, 1), from_right(here, after, 1))
    if distance == 2:
        return least(from_left(here, before, 2), from_right(here, after, 2))
    return least(from_left(here, before, 4), from_right(here, after, 4))


@inline
def _step(h: Array, first: int, last: int, top: Any, distance: int, rise: int) -> None:
    """Let each label in the window take the value of one at `distance`, for `rise` more."""
    before, here = like(top, h), load(h, first)
    for at in range(first, last + 1, LANES):
        after = load(h, at + LANES) if at < last else like(top, h)
        store(h, at, least(here, _nearby(before, here, after, distance) + rise))
        before, here = here, after


@specialise(send, Convex)
def _send_convex(pairs: Convex, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int) -> int:
    """A convex profile is a series of steps to a neighbouring label, each at least as dear as the last."""
    h, top = work.h, pairs.tops[unsigned(edge)]
    low, middle = _truncate(layout, h, top), len(pairs.profile) // 2
    first, last = _window(layout, h, top, len(pairs.reach))
    for step in range(middle, middle + len(pairs.reach)):
        rise = pairs.weights[unsigned(edge)] * (pairs.profile[unsigned(step + 1)] - pairs.profile[unsigned(step)])
        _step(h, first, last, top, 1, rise)
    _write(layout, h, out, item)
    return low


@specialise(send, ShortLinear)
def _send_short_linear(
    pairs: Convex, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int
) -> int:
    h, top, weight = work.h, pairs.tops[unsigned(edge)], pairs.weights[unsigned(edge)]
    low = _truncate(layout, h, top)
    first, last = _window(layout, h, top, 7)
    _step(h, first, last, top, 1, weight)
    _step(h, first, last, top, 2, 2 * weight)
    if len(pairs.reach) > 2:
        _step(h, first, last, top, 4, 4 * weight)
    _write(layout, h, out, item)
    return low


@specialise(send, LongLinear)
def _send_long_linear(
    pairs: Convex, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int
) -> int:
    """Sweep up and then down the labels, by steps of 1, 2, 4, 8 and 16. Only the last waits for the vector before."""
    h, top, weight = work.h, signed(pairs.tops[unsigned(edge)]), signed(pairs.weights[unsigned(edge)])
    low, last = _truncate(layout, h, top), (len(layout.chunks) - 1) * LANES
    two, four, eight, far = min(2 * weight, top), min(4 * weight, top), min(8 * weight, top), min(16 * weight, top)
    a = b = c = d = done = like(top, h)
    for at in range(0, last + 1, LANES):
        x = load(h, at)
        x, a = least(x, from_left(x, a, 1) + weight), x
        x, b = least(x, from_left(x, b, 2) + two), x
        x, c = least(x, from_left(x, c, 4) + four), x
        x, d = least(x, from_left(x, d, 8) + eight), x
        done = least(x, done + far)
        store(h, at, done)
    a = b = c = d = done = like(top, h)
    for at in range(last, -1, -LANES):
        x = load(h, at)
        x, a = least(x, from_right(x, a, 1) + weight), x
        x, b = least(x, from_right(x, b, 2) + two), x
        x, c = least(x, from_right(x, c, 4) + four), x
        x, d = least(x, from_right(x, d, 8) + eight), x
        done = least(x, done + far)
        put(layout, out, item, at // LANES, done)
    return low


@inline
def _lifted(h: Array, weight: int, i: int, j: int) -> int:
    return signed(h[unsigned(i)] + weight * (i - j) * (i - j))


@specialise(send, LongQuadratic)
def _send_long_quadratic(
    pairs: Convex, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int
) -> int:
    """The parabolas on the lower envelope are the corners of the lower convex hull of h(i) + weight * i * i."""
    h, hull, top, weight = work.h, work.hull, pairs.tops[unsigned(edge)], signed(pairs.weights[unsigned(edge)])
    low, width, corners = _truncate(layout, h, top), len(layout.chunks) * LANES, 0
    for c in range(width):
        while corners > 1:
            a, b = hull[unsigned(corners - 2)], hull[unsigned(corners - 1)]
            at_b = _lifted(h, weight, b, 0)
            if (at_b - _lifted(h, weight, a, 0)) * (c - b) < (_lifted(h, weight, c, 0) - at_b) * (b - a):
                break
            corners -= 1
        hull[unsigned(corners)] = c
        corners += 1
    best = 0
    for j in range(width):
        value = _lifted(h, weight, hull[unsigned(best)], j)
        while best + 1 < corners and _lifted(h, weight, hull[unsigned(best + 1)], j) <= value:
            best += 1
            value = _lifted(h, weight, hull[unsigned(best)], j)
        out[unsigned(item * width + j)] = value
    return low


@specialise(row, Convex)
@specialise(row, ShortLinear)
@specialise(row, LongLinear)
@specialise(row, LongQuadratic)
def _convex_row(pairs: Convex, layout: Layout, edge: int, way: int, label: int, chunk: int) -> Vector:
    profile = load(pairs.profile, len(pairs.profile) // 2 - label + chunk * LANES)
    return least(profile * pairs.weights[unsigned(edge)], pairs.tops[unsigned(edge)])


@specialise(row, MessageTables)
def _table_row(pairs: MessageTables, layout: Layout, edge: int, way: int, label: int, chunk: int) -> Vector:
    start = pairs.starts[unsigned(edge)] + (label + (layout.labels if way < 0 else 0)) * layout.labels
    entries = load_short(pairs.entries, start + chunk * LANES, layout.lanes)
    weight = pairs.weights[unsigned(edge)]
    return where(ramp(entries) < layout.labels - chunk * LANES, entries if weight == 1 else entries * weight, 0)


@specialise(row, Ranked)
def _ranked_row(pairs: Ranked, layout: Layout, edge: int, way: int, label: int, chunk: int) -> Vector:
    here, there = signed(pairs.ends[unsigned(2 * edge + (way < 0))]), signed(pairs.ends[unsigned(2 * edge + (way > 0))])
    own = pairs.names[unsigned(here * len(layout.chunks) * len(layout.lanes) + label)]
    apart = get(layout, pairs.names, there, chunk) - own
    apart = least(most(apart, -apart), pairs.furthest)
    return least(
        (apart * apart if pairs.squared else apart) * pairs.weights[unsigned(edge)], pairs.tops[unsigned(edge)]
    )


@specialise(send, MessageTables)
@specialise(send, Ranked)
def _send_table(
    pairs: MessageTables | Ranked, layout: Layout, work: Workspace, edge: int, way: int, out: Array, item: int
) -> int:
    """An edge of weight zero gets nothing but zeros, even in passing: on a grid, another thread may be reading it."""
    h, counted = work.h, layout.labels if pairs.weights[unsigned(edge)] else 0
    lows = like(np.iinfo(h.dtype).max, h)
    for chunk in range(len(layout.chunks)):
        x = like(np.iinfo(h.dtype).max, h)
        for i in range(layout.labels):
            x = least(x, row(pairs, layout, edge, way, i, chunk) + h[unsigned(i)])
        lows = where(ramp(h) < layout.labels - chunk * LANES, least(lows, x), lows)
        if counted:
            put(layout, out, item, chunk, x)
    low = lowest_short(lows, layout.lanes)
    for chunk in range(len(layout.chunks)):
        real = ramp(h) < counted - chunk * LANES
        put(layout, out, item, chunk, where(real, get(layout, out, item, chunk) - low, 0))
    return signed(low)
