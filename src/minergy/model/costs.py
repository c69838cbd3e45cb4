"""Costs are read by block, so that they can be an array, a store on disk, or a function of a window."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from minergy._arrays import Array, Number, as_numbers, check_shape, entry, first, for_kernel, frozen, magnitude
from minergy._survey import EVERYWHERE, Extent, survey
from minergy.errors import InputError

BLOCK = 1 << 18
"""Entries read at a time: temporaries stay in the cache, and the cost of a NumPy call vanishes."""


class Costs(Protocol):
    """Anything that is sliced like an array: NumPy, a memory map, Zarr, HDF5, Dask, or `Computed`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Computed:
    """Costs that a function computes on demand, so that they need never exist all at once.

    Parameters
    ----------
    shape, dtype : those of the array that this stands for.
    function : takes a tuple of one slice per axis, and returns that window of the array.

    Examples
    --------
    >>> ramp = Computed((100, 8), "int32", lambda window: np.subtract.outer(*(np.r_[s] for s in window)) ** 2)
    >>> ramp[3, :4].tolist()
    [9, 4, 1, 0]
    """

    shape: tuple[int, ...]
    dtype: DTypeLike
    function: Callable[[tuple[slice, ...]], ArrayLike]

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    def __getitem__(self, index: Any) -> Array:
        parts = index if isinstance(index, tuple) else (index,)
        parts += (slice(None),) * (len(self.shape) - len(parts))
        spans = [range(n)[part] for part, n in zip(parts, self.shape, strict=True)]
        window = tuple(slice(s.start, s.stop) if isinstance(s, range) else slice(s, s + 1) for s in spans)
        block = as_numbers(self.function(window), "the computed window")
        check_shape(block, f"the computed window {window}", tuple(s.stop - s.start for s in window))
        if block.dtype != self.dtype:
            with np.errstate(invalid="ignore"):
                block, given = block.astype(self.dtype), block
            if block.dtype.kind != "f" and not np.array_equal(block, given):
                raise InputError(f"the computed window {window} holds values that {self.dtype} cannot; widen dtype")
        return block[tuple(slice(None, None, s.step) if isinstance(s, range) else 0 for s in spans)]


class ComputedByLabel(Computed):
    """Computed unary costs that can give one label's cost without the others, so that scoring is quick at any L."""

    def chosen(self, window: tuple[slice, ...], labels: Array) -> Array:
        """The cost of the given label at each site of a window."""
        raise NotImplementedError


def as_costs(values: Any, name: str) -> Costs:
    """A store as it is; anything else as a read-only array that shares the user's memory."""
    if isinstance(values, Computed) or (hasattr(values, "chunks") and values.shape and not hasattr(values, "dims")):
        store: Costs = values
        return store
    return frozen(as_numbers(values, name))


def read(costs: Costs, index: tuple[Any, ...] = ()) -> Array:
    """A block of costs as a NumPy array; all of them by default."""
    return as_numbers(costs[index], "a block of costs") if index or not isinstance(costs, np.ndarray) else costs


def check_costs(
    costs: Costs, name: str, parts: Iterable[tuple[tuple[Any, ...], Array | None]] = [((), None)]
) -> Extent:
    """The extent of some blocks, refusing NaN and -inf. A part is an index and the entries of it that count."""
    extent = Extent()
    for index, real in parts:
        block = read(costs, index)
        if real is not None:
            real = np.broadcast_to(real.reshape(real.shape + (1,) * (block.ndim - real.ndim)), block.shape)
        found = survey(block, EVERYWHERE if real is None else for_kernel(real).reshape(-1).view(np.uint8))
        if found.invalid:
            place = first(~(block > -np.inf) & (True if real is None else real))
            advice = "a cost is a number, or inf to forbid"
            if name == "weights" and block[place] == -np.inf:
                advice += ". To make two sites differ, give them a Factor whose table has inf on its diagonal"
            raise InputError(f"{entry(name, locate(index, place))} is {block[place]}; {advice}")
        extent = extent.join(found)
    return extent


def locate(index: tuple[Any, ...], place: tuple[int, ...]) -> tuple[int, ...]:
    """Where entry `place` of the block at `index` lies in the whole array."""
    inner = iter(place)
    return (*(part.start + next(inner) if isinstance(part, slice) else part for part in index), *inner)


def weigh(weights: Array, costs: Array) -> Array:
    """Products in which 0 times inf is 0: float64, or else int64, or Python integers where that could overflow."""
    if "f" in (weights.dtype.kind, costs.dtype.kind):
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where((weights == 0) | (costs == 0), 0.0, np.multiply(weights, costs, dtype=np.float64))
    wide = object if magnitude(weights) * magnitude(costs) >= 2**63 else np.int64
    return np.asarray(weights.astype(wide) * costs.astype(wide))


def add_up(parts: Iterable[Number]) -> Number:
    """The sum of Python numbers: an int if all are."""
    numbers = list(parts)
    try:
        return sum(numbers) if all(isinstance(x, int) for x in numbers) else math.fsum(numbers)
    except (OverflowError, ValueError):  # the largest float is a common stand-in for inf; fsum refuses inf - inf
        return sum(numbers)
