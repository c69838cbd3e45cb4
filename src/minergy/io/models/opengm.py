"""Graphical models in the HDF5 format of OpenGM 2 (Andres, Beier and Kappes, 2012), taken as sums of their factors.

A group holds a `header`, the `numbers-of-states`, the `factors` as records of (function, type, order, variables), and
for each type of function all their `indices` (shapes) and `values` end to end. In an explicit table the first
variable changes fastest.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from minergy._arrays import Array, as_numbers, refuse
from minergy._jit import kernel, unsigned
from minergy._memory import require_memory
from minergy.errors import FileError, InputError
from minergy.io.files import PathLike, open_input, seekable_output
from minergy.io.models import factors
from minergy.io.models.factors import MAX_ORDER, Batch, Distances, TableFactors, is_list
from minergy.model import Linear, Model, Potts, Quadratic

EXPLICIT, ABSOLUTE, TRUNCATED_ABSOLUTE, SQUARED, TRUNCATED_SQUARED = 16000, 16002, 16003, 16004, 16005
POTTS, POTTS_N, CONSTANT, POTTS_G = 16006, 16007, 16008, 16011
PAIRS = {ABSOLUTE: 1, SQUARED: 1, TRUNCATED_ABSOLUTE: 2, TRUNCATED_SQUARED: 2, POTTS: 2}  # values per function
PARTITIONS = np.array([1, 1, 2, 5, 15])  # of 0 to 4 variables, which is as far as a generalised Potts function goes
AS_DOUBLE, AS_INTEGER = 1, 3


class _Functions(NamedTuple):
    """All of one type. Function i has its axis lengths from `indices[shapes[i]]`, and its values from `starts[i]`.

    A type in `PAIRS` needs neither array, as each function has two lengths and `width` values.
    """

    total: int
    width: int
    indices: Array
    shapes: Array
    starts: Array


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise FileError("OpenGM files need the package h5py; run: pip install 'minergy[models]'") from None
    return h5py


def _load(group: Any, name: str) -> Array:
    """By h5py's low-level interface: its objects take longer to make than a usual file takes to read."""
    h5py, place = _h5py(), f"{group.name}/{name}"
    try:
        dataset = h5py.h5d.open(group.id, name.encode())
        (size,), dtype = dataset.shape, dataset.dtype
    except (KeyError, ValueError, TypeError):
        dtype = np.dtype(object)
    if dtype.kind not in "biuf":
        raise FileError(f"{place} is missing or is not a list of numbers; the file is damaged")
    require_memory(32 * size, f"{place}, of {size:,} numbers,")
    values = np.zeros(size, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _load_values(group: Any, name: str) -> Array:
    values = as_numbers(_load(group, name), f"{group.name}/{name}")
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)


def _load_indices(group: Any, name: str, low: int = 0) -> Array:
    values, rule = _load(group, name), f"it must be an integer, {low} or more and below 2^63"
    if values.dtype.kind == "f":
        refuse(np.ones(len(values), bool), values, name, rule)
    signed = values.view(np.int64) if values.dtype == np.uint64 else values.astype(np.int64, copy=False)
    if signed.min(initial=low) < low:
        refuse(signed < low, values, name, rule)
    return signed


def _miscounted(name: str, count: int, end: int) -> FileError:
    return FileError(f"{name} does not hold the {count:,} records that the header declares; see its entry {end:,}")


@kernel
def _lay_out(kind: int, indices: Array, shapes: Array, starts: Array) -> float:
    """Find where each function's values start, and their number: as a float, which cannot wrap."""
    total = 0.0
    for i in range(len(shapes)):
        order = indices[unsigned(shapes[i] - 1)]
        starts[i], size = total, 2.0 if kind == POTTS_N else float(PARTITIONS[order]) if kind == POTTS_G else 1.0
        for axis in range(order if kind == EXPLICIT else 0):
            size *= indices[unsigned(shapes[i] + axis)]
        total += size
    return total


def _load_functions(group: Any, kind: int, count: int, maximize: bool) -> tuple[Array, _Functions]:
    name = f"function-id-{kind}"
    if kind not in (*PAIRS, EXPLICIT, POTTS_N, CONSTANT, POTTS_G):
        raise FileError(f"{name} is a type of function that minergy does not know; save it as an explicit function")
    indices, values = _load_indices(group, f"{name}/indices"), _load_values(group, f"{name}/values")
    if kind in PAIRS:
        if len(indices) != 2 * count:
            raise FileError(f"{name}/indices has {len(indices):,} entries, but the header calls for {2 * count:,}")
        shapes = starts = np.empty(0, np.int64)
        needed = float(PAIRS[kind] * count)
    else:
        shapes, end = factors.records(indices, 0, count)
        if len(shapes) < count or end != len(indices):
            raise _miscounted(f"{name}/indices", count, end)
        if kind == POTTS_G:
            orders = indices[shapes - 1]
            refuse(orders >= len(PARTITIONS), orders, f"the order of {name}", "minergy reads those up to 4")
        starts = np.empty(count, np.int64)
        needed = _lay_out(kind, indices, shapes, starts)
    if needed != len(values):
        raise FileError(f"{name}/values has {len(values):,} entries, but its functions need {needed:,.0f}")
    if maximize:
        costs = values[1::2] if kind in (TRUNCATED_ABSOLUTE, TRUNCATED_SQUARED) else values
        np.subtract(0, costs, out=costs)
    if not values.min(initial=0) > -np.inf:
        rule = f"a value is a number, or {'-inf' if maximize else 'inf'} to forbid"
        refuse(~(values > -np.inf), -values if maximize else values, f"{name}/values", rule)
    return values, _Functions(count, PAIRS.get(kind, 0), indices, shapes, starts)


def _equalities(labels: Any) -> Any:
    """A bit for each pair of variables, set where their labels agree."""
    pairs = ((labels[i], labels[j]) for i in range(len(labels)) for j in range(i))
    return sum(np.equal(a, b) * 2**bit for bit, (a, b) in enumerate(pairs))


@cache
def _partitions(order: int) -> list[int]:
    """The `_equalities` that can occur, in the order in which a generalised Potts function lists its values."""
    return sorted({int(_equalities(labels)) for labels in product(range(order), repeat=order)})


def _expand(kind: int, scopes: Array, counts: Array, values: Array, starts: Array) -> Iterator[TableFactors]:
    """Explicit tables for functions that depend only on which labels agree."""
    for shape, members in factors.by_shape(scopes, counts):
        distinct, which = factors.distinct(starts[members])
        require_memory(24 * len(distinct) * math.prod(shape), f"function-id-{kind}, as tables of shape {tuple(shape)},")
        labels, choice = np.indices(shape, sparse=True), np.zeros(shape, np.int64)
        if kind == POTTS_G:
            choice += np.searchsorted(_partitions(len(shape)), _equalities(labels))
        for other in labels[1:] if kind == POTTS_N else ():
            choice |= other != labels[0]
        yield TableFactors(scopes[members], values[np.add.outer(distinct, choice)], which)


def _batches(kind: int, scopes: Array, counts: Array, values: Array, starts: Array) -> Iterator[Batch]:
    """Factors of one type and order, whose functions' values begin at `starts`."""
    if kind == EXPLICIT:
        yield from factors.gather(scopes, counts, values, starts, "F")
    elif kind == CONSTANT:
        yield TableFactors(scopes[:, :0], values, starts)
    elif scopes.shape[1] != 2:
        yield from _expand(kind, scopes, counts, values, starts)
    elif kind in (POTTS, POTTS_N, POTTS_G):
        yield Distances(scopes, Potts(), values[int(kind == POTTS_G) :][starts], values[int(kind != POTTS_G) :][starts])
    else:
        family, zeros = Linear if kind in (ABSOLUTE, TRUNCATED_ABSOLUTE) else Quadratic, np.zeros_like(starts)
        if kind in (ABSOLUTE, SQUARED):
            yield Distances(scopes, family(), zeros, values[starts])
            return
        for cap, members in factors.groups(values[starts]):
            yield Distances(scopes[members], family(cap), zeros[members], values[starts[members] + 1])


@kernel
def _tally(stream: Array, count: int, tallies: Array, firsts: Array) -> tuple[int, int]:
    """Count the factors of each type and order, and note where the first stands. Returns how many, and their end."""
    at = 0
    for factor in range(count):
        if not is_list(stream, at + 2) or stream[unsigned(at + 1)] >= len(tallies):
            return factor, at
        slot, order = unsigned(stream[unsigned(at + 1)]), stream[unsigned(at + 2)]
        if not tallies[slot, unsigned(order)]:
            firsts[slot, order, 0], firsts[slot, order, 1] = factor, at
        tallies[slot, unsigned(order)] += 1
        at += 3 + order
    return count, at


@kernel
def _match(
    stream: Array, factor: int, at: int, f: _Functions, counts: Array, scopes: Array, starts: Array
) -> tuple[int, int]:
    """Copy the variables of the factors that have this one's type and order, and where their values start.

    Returns the first that does not fit its function and where it stands, or -1.
    """
    slot, order = stream[at + 1], scopes.shape[1]
    for i in range(len(starts)):
        while stream[unsigned(at + 1)] != slot or stream[unsigned(at + 2)] != order:
            factor, at = factor + 1, at + 3 + stream[unsigned(at + 2)]
        number = stream[unsigned(at)]
        if number >= f.total:
            return factor, at
        shape = 2 * number if f.width else f.shapes[unsigned(number)]
        starts[i] = f.width * number if f.width else f.starts[unsigned(number)]
        if order != (2 if f.width else f.indices[unsigned(shape - 1)]):
            return factor, at
        for axis in range(order):
            variable = scopes[i, axis] = stream[unsigned(at + 3 + axis)]
            if variable >= len(counts) or counts[unsigned(variable)] != f.indices[unsigned(shape + axis)]:
                return factor, at
            for before in range(axis):
                if scopes[i, before] == variable:
                    return factor, at
        factor, at = factor + 1, at + 3 + order
    return -1, at


def compile_reader() -> None:
    """Run the kernels on no factors at all, for `precompile`, which must not need h5py."""
    stream, none = np.zeros(2, np.int64), np.zeros(0, np.int64)
    _lay_out(EXPLICIT, none, none, none)
    _tally(stream, 0, none.reshape(0, 1), none.reshape(0, 1, 2))
    _match(stream, 0, 0, _Functions(0, 0, none, none, none), none, none.reshape(0, 1), none)


def _undeclared(factor: int) -> FileError:
    return FileError(f"factor {factor} refers to a function that the header does not declare")


def _find_model(file: Any) -> Any:
    names = [name for name, group in file.items() if hasattr(group, "keys") and "numbers-of-states" in group]
    if "gm" not in names and len(names) != 1:
        found = f"several models ({', '.join(names)}); name the one to read 'gm'" if names else "no OpenGM model"
        raise FileError(f"the HDF5 file holds {found}")
    return file["gm" if "gm" in names else names[0]]


def _read_factors(group: Any, maximize: bool) -> tuple[Array, list[Batch]]:
    """The label counts and the factors. The file's arrays end here, so that the model can take their memory."""
    header = _load_indices(group, "header").tolist()
    if header[:2] != [2, 0] or len(header) < 5 or len(header) - 2 * header[4] not in (5, 6):
        raise FileError(f"the header starts with {header[:5]}, which is not that of version 2.0 of the format")
    kinds, totals = (header[i : 5 + 2 * header[4] : 2] for i in (5, 6))
    counts = _load_indices(group, "numbers-of-states", 1)
    if len(counts) != header[2]:
        raise FileError(f"numbers-of-states has {len(counts):,} entries, but the header declares {header[2]:,}")
    stream = _load_indices(group, "factors") if header[3] or "factors" in group else np.empty(0, np.int64)
    tallies, firsts = (
        np.zeros((len(kinds), MAX_ORDER + 1), np.int64),
        np.empty((len(kinds), MAX_ORDER + 1, 2), np.int64),
    )
    found, end = _tally(stream, header[3], tallies, firsts)
    if found < header[3] and end + 2 < len(stream) and stream[end + 1] >= len(kinds):
        raise _undeclared(found)
    if found < header[3] or end != len(stream):
        raise _miscounted("factors", header[3], end + 2 * (found < header[3]))
    batches: list[Batch] = []
    loaded = cache(lambda slot: _load_functions(group, kinds[slot], totals[slot], maximize))
    for slot, order in np.argwhere(tallies).tolist():
        (values, functions), size, (factor, at) = loaded(slot), tallies[slot, order], firsts[slot, order]
        scopes, starts = np.empty((size, order), np.int64), np.empty(size, np.int64)
        bad, at = _match(stream, factor, at, functions, counts, scopes, starts)
        if bad >= 0:
            if stream[at] >= totals[slot]:
                raise _undeclared(bad)
            raise FileError(
                f"factor {bad} has the variables {stream[at + 3 :][:order].tolist()}; they must be "
                f"distinct, below {len(counts):,}, and have the label counts of its function"
            )
        batches += _batches(kinds[slot], scopes, counts, values, starts)
    return counts, batches


def read(path: PathLike, maximize: bool) -> Model:
    """The model in the group "gm", or the file's only one."""
    h5py = _h5py()
    with open_input(path) as stream:
        try:
            with h5py.File(stream, "r") as file:
                return factors.assemble(*_read_factors(_find_model(file), maximize))
        except (KeyError, RuntimeError, OverflowError, TypeError, ValueError) as error:  # how h5py reports damage
            if isinstance(error, InputError):
                raise
            raise FileError(f"the HDF5 file is damaged: {error}") from None


def _serialised(batch: Batch, shape: list[int], n_labels: int) -> tuple[int, list[int], Array, Array]:
    """The batch's type of function, the indices of one, the values of each, and which one each factor uses."""
    if isinstance(batch, TableFactors):
        values = batch.tables.reshape((len(batch.tables), -1), order="F")
        return EXPLICIT, [len(shape), *shape], values, batch.which
    weights, which = np.unique(batch.unit, return_inverse=True)
    if np.isinf(weights).any() and not isinstance(batch.potential, Potts):  # OpenGM would take 0 times inf
        return _serialised(factors.as_tables(batch, tuple(shape)), shape, n_labels)
    kind = TRUNCATED_ABSOLUTE if batch.potential.power == 1 else TRUNCATED_SQUARED
    kind, lead = (POTTS, 0) if isinstance(batch.potential, Potts) else (kind, batch.potential.largest(n_labels))
    return kind, shape, np.column_stack([np.full(len(weights), lead), weights]), which


def write(path: PathLike, model: Any) -> None:
    """Save a model in the group "gm". Fixed labels become infinite costs of the others."""
    h5py = _h5py()
    factors.check_writable(model, "an OpenGM")
    counts, batches = factors.disassemble(model, model.fixed)
    totals: dict[int, int] = {EXPLICIT: 0}
    parts: dict[str, list[Array]] = defaultdict(list)
    for batch in batches:
        kind, indices, values, which = _serialised(batch, counts[batch.scopes[0]].tolist(), model.n_labels)
        before = totals.setdefault(kind, 0)
        totals[kind] += len(values)
        lead = np.broadcast_to([list(totals).index(kind), batch.scopes.shape[1]], (len(which), 2))
        parts["factors"].append(np.column_stack([which + before, lead, batch.scopes]).ravel())
        parts[f"function-id-{kind}/indices"].append(np.tile(indices, len(values)))
        parts[f"function-id-{kind}/values"].append(values.ravel())
    floats = any(part.dtype.kind == "f" for listed in parts.values() for part in listed)
    header = [2, 0, len(counts), sum(len(batch.scopes) for batch in batches), len(totals)]
    parts["header"] = [np.array([*header, *np.ravel(list(totals.items())), AS_DOUBLE if floats else AS_INTEGER])]
    parts["numbers-of-states"] = [counts]
    with seekable_output(path) as stream, h5py.File(stream, "w") as file:
        for name, listed in parts.items():
            if name.endswith("values"):
                data = np.concatenate([factors.as_floats(part) if floats else part for part in listed])
            else:
                data = np.concatenate(listed).astype(np.uint64)
            file.create_dataset(f"gm/{name}", data=data).attrs["reverse-shape"] = np.ones(1, np.uint8)
