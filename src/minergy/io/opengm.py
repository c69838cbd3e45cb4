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

from minergy._arrays import Array, as_numbers, first, refuse
from minergy._run import require_memory
from minergy.errors import FileError, InputError
from minergy.io import factors
from minergy.io.factors import Batch, Distances, Tables
from minergy.io.files import PathLike, open_input, seekable_output
from minergy.model import Linear, Model, Potts, Quadratic

EXPLICIT, ABSOLUTE, TRUNCATED_ABSOLUTE, SQUARED, TRUNCATED_SQUARED = 16000, 16002, 16003, 16004, 16005
POTTS, POTTS_N, CONSTANT, POTTS_G = 16006, 16007, 16008, 16011
PAIRS = {ABSOLUTE: 1, SQUARED: 1, TRUNCATED_ABSOLUTE: 2, TRUNCATED_SQUARED: 2, POTTS: 2}  # values per function
PARTITIONS = np.array([1, 1, 2, 5, 15])  # of 0 to 4 variables, which is as far as a generalised Potts function goes
AS_DOUBLE, AS_INTEGER = 1, 3


class _Functions(NamedTuple):
    """All of one type. Function i has `orders[i]` axis lengths from `shapes[i]`, and values from `starts[i]`."""

    indices: Array
    values: Array
    orders: Array
    shapes: Array
    starts: Array


def _h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise FileError("OpenGM files need the package h5py; run: pip install 'minergy[models]'") from None
    return h5py


def _load(group: Any, name: str) -> Array:
    dataset = group.get(name)
    if getattr(dataset, "ndim", None) != 1:
        raise FileError(f"{group.name}/{name} is missing or is not a list of numbers; the file is damaged")
    require_memory(32 * dataset.size, f"{dataset.name}, of {dataset.size:,} numbers,")
    values = as_numbers(dataset[()], dataset.name)
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)


def _load_indices(group: Any, name: str, low: int = 0) -> Array:
    values = _load(group, name)
    refuse((values < low) | (values.dtype.kind == "f"), values, name, f"it must be an integer, {low} or more")
    return values


def _records(stream: Array, count: int, lead: int, name: str) -> Array:
    starts, end = factors.records(stream, 0, count, lead)
    if len(starts) < count or end != len(stream):
        raise FileError(f"{name} does not hold the {count:,} records that the header declares; see its entry {end:,}")
    return starts


def _load_functions(group: Any, kind: int, count: int, maximize: bool) -> _Functions:
    name = f"function-id-{kind}"
    if kind not in (*PAIRS, EXPLICIT, POTTS_N, CONSTANT, POTTS_G):
        raise FileError(f"{name} is a type of function that minergy does not know; save it as an explicit function")
    indices, values = _load_indices(group, f"{name}/indices"), _load(group, f"{name}/values")
    if kind in PAIRS:
        if len(indices) != 2 * count:
            raise FileError(f"{name}/indices has {len(indices):,} entries, but the header calls for {2 * count:,}")
        shapes, orders, sizes = 2 * np.arange(count), np.full(count, 2), np.full(count, float(PAIRS[kind]))
    else:
        shapes = _records(indices, count, 0, f"{name}/indices")
        orders, sizes = indices[shapes - 1], np.full(count, 1.0 + (kind == POTTS_N))
        if kind == POTTS_G:
            refuse(orders >= len(PARTITIONS), orders, f"the order of {name}", "minergy reads those up to 4")
            sizes[:] = PARTITIONS[orders]
        for order, members in factors.groups(orders) if kind == EXPLICIT else ():
            sizes[members] = factors.runs(indices, shapes[members], order).prod(axis=1, dtype=np.float64)
    if sizes.sum() != len(values):
        raise FileError(f"{name}/values has {len(values):,} entries, but its functions need {sizes.sum():,.0f}")
    if maximize:
        costs = values[1::2] if kind in (TRUNCATED_ABSOLUTE, TRUNCATED_SQUARED) else values
        np.subtract(0, costs, out=costs)
    if (bad := ~(values > -np.inf)).any():
        rule = f"a value is a number, or {'-inf' if maximize else 'inf'} to forbid"
        refuse(bad, -values if maximize else values, f"{name}/values", rule)
    return _Functions(indices, values, orders, shapes, (np.cumsum(sizes) - sizes).astype(np.int64))


def _equalities(labels: Any) -> Any:
    """A bit for each pair of variables, set where their labels agree."""
    pairs = ((labels[i], labels[j]) for i in range(len(labels)) for j in range(i))
    return sum(np.equal(a, b) * 2**bit for bit, (a, b) in enumerate(pairs))


@cache
def _partitions(order: int) -> list[int]:
    """The `_equalities` that can occur, in the order in which a generalised Potts function lists its values."""
    return sorted({int(_equalities(labels)) for labels in product(range(order), repeat=order)})


def _expand(kind: int, scopes: Array, counts: Array, values: Array, starts: Array) -> Iterator[Tables]:
    """Explicit tables for functions that depend only on which labels agree."""
    for shape, members in factors.groups(counts[scopes]):
        distinct, which = np.unique(starts[members], return_inverse=True)
        require_memory(24 * len(distinct) * math.prod(shape), f"function-id-{kind}, as tables of shape {tuple(shape)},")
        labels, choice = np.indices(shape, sparse=True), np.zeros(shape, np.int64)
        if kind == POTTS_G:
            choice += np.searchsorted(_partitions(len(shape)), _equalities(labels))
        for other in labels[1:] if kind == POTTS_N else ():
            choice |= other != labels[0]
        yield Tables(scopes[members], values[np.add.outer(distinct, choice)], which)


def _batches(kind: int, scopes: Array, counts: Array, values: Array, starts: Array) -> Iterator[Batch]:
    """Factors of one type and order, whose functions' values begin at `starts`."""
    if kind == EXPLICIT:
        yield from factors.gather(scopes, counts, values, starts, "F")
    elif kind == CONSTANT:
        yield Tables(scopes[:, :0], values, starts)
    elif scopes.shape[1] != 2:
        yield from _expand(kind, scopes, counts, values, starts)
    elif kind in (POTTS, POTTS_N, POTTS_G):
        yield Distances(scopes, Potts(), values[starts + (kind == POTTS_G)], values[starts + (kind != POTTS_G)])
    else:
        family, zeros = Linear if kind in (ABSOLUTE, TRUNCATED_ABSOLUTE) else Quadratic, np.zeros_like(starts)
        if kind in (ABSOLUTE, SQUARED):
            yield Distances(scopes, family(), zeros, values[starts])
            return
        for cap, members in factors.groups(values[starts]):
            yield Distances(scopes[members], family(cap), zeros[members], values[starts[members] + 1])


def _find_model(file: Any) -> Any:
    names = [name for name, group in file.items() if hasattr(group, "keys") and "numbers-of-states" in group]
    if "gm" not in names and len(names) != 1:
        found = f"several models ({', '.join(names)}); name the one to read 'gm'" if names else "no OpenGM model"
        raise FileError(f"the HDF5 file holds {found}")
    return file["gm" if "gm" in names else names[0]]


def _read_model(group: Any, maximize: bool) -> Model:
    header = _load_indices(group, "header").tolist()
    if header[:2] != [2, 0] or len(header) < 5 or len(header) - 2 * header[4] not in (5, 6):
        raise FileError(f"the header starts with {header[:5]}, which is not that of version 2.0 of the format")
    kinds, totals = (np.array(header[i : 5 + 2 * header[4] : 2], np.int64) for i in (5, 6))
    counts = _load_indices(group, "numbers-of-states", 1)
    if len(counts) != header[2]:
        raise FileError(f"numbers-of-states has {len(counts):,} entries, but the header declares {header[2]:,}")
    stream = _load_indices(group, "factors") if header[3] or "factors" in group else np.empty(0, np.int64)
    starts = _records(stream, header[3], 2, "factors")
    numbers, types, orders = stream[starts - 3], stream[starts - 2], stream[starts - 1]
    if (bad := numbers >= np.append(totals, 0)[np.minimum(types, len(totals))]).any():
        raise FileError(f"factor {first(bad)[0]} refers to a function that the header does not declare")
    batches: list[Batch] = []
    for slot, of_type in factors.groups(types):
        functions = _load_functions(group, int(kinds[slot]), int(totals[slot]), maximize)
        for order, members in factors.groups(orders[of_type]):
            chosen = of_type[members]
            scopes, used = factors.runs(stream, starts[chosen], order), numbers[chosen]
            bad = factors.bad_variables(scopes, len(counts)).any(axis=1) | (functions.orders[used] != order)
            if not bad.any():
                bad = (factors.runs(functions.indices, functions.shapes[used], order) != counts[scopes]).any(axis=1)
            if bad.any():
                raise FileError(
                    f"factor {chosen[bad][0]} has the variables {scopes[bad][0].tolist()}; they must be distinct, "
                    f"below {len(counts):,}, and have the label counts of its function"
                )
            batches += _batches(kinds[slot], scopes, counts, functions.values, functions.starts[used])
    return factors.assemble(counts, batches)


def read(path: PathLike, maximize: bool) -> Model:
    """The model in the group "gm", or the file's only one."""
    h5py = _h5py()
    with open_input(path) as stream:
        try:
            with h5py.File(stream, "r") as file:
                return _read_model(_find_model(file), maximize)
        except (KeyError, RuntimeError, OverflowError, TypeError, ValueError) as error:  # how h5py reports damage
            if isinstance(error, InputError):
                raise
            raise FileError(f"the HDF5 file is damaged: {error}") from None


def _serialised(batch: Batch, shape: list[int], n_labels: int) -> tuple[int, list[int], Array, Array]:
    """The batch's type of function, the indices of one, the values of each, and which one each factor uses."""
    if isinstance(batch, Tables):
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
