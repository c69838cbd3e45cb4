"""Arrays on disk that are read a window at a time: Zarr, OME-Zarr, HDF5 and `.npy`; and Zarr for the labels.

A `Store` holds only a path, and opens the file for each read. So it can be sent to another process, and no page of a
memory map stays in this one.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minergy._arrays import Array
from minergy.errors import FileError, InputError
from minergy.io import ome_zarr
from minergy.io.files import PathLike, draft_folder, library
from minergy.io.geometry import X_LAST, Geometry, named_axes, usable_spacing
from minergy.io.ome_zarr import CHANNEL, UNUSED, Level

_KINDS = {".zarr": "zarr", ".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5", ".npy": "npy"}
_DEEPEST = 8  # HDF5 links can form a cycle
_MAKER = {"creator": "minergy"}
_CHUNK = 2**21  # values


@dataclass(frozen=True)
class Store:
    """An array in a file, sliced like a NumPy array. `open_store` makes one.

    Attributes
    ----------
    chunks : the blocks in which it is stored.
    dropped : which of the stored array's axes are left out, being of length 1 and not spatial.
    channel_axis : the axis of channels, if the file names one.
    geometry : what the file says of the other axes.
    level : its OME-Zarr metadata, if it has any.
    """

    path: Path
    inner: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    dropped: tuple[int, ...]
    channel_axis: int | None
    geometry: Geometry = field(compare=False, repr=False)
    level: Level | None = field(compare=False, repr=False)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The size of a voxel along the spatial axes, all in the unit of x, from OME-Zarr or "element_size_um"."""
        return self.geometry.spacing

    @property
    def sites(self) -> tuple[int, ...]:
        """The shape without the `channel_axis`."""
        return tuple(n for axis, n in enumerate(self.shape) if axis != self.channel_axis)

    def __getitem__(self, index: Any) -> Array:
        with _opened(self.path) as root:
            block = (root[self.inner] if self.inner else root)[_stored_index(index, len(self.shape), self.dropped)]
            return np.array(block) if _is(self.path, "npy") else np.asarray(block)


def _stored_index(index: Any, count: int, dropped: tuple[int, ...]) -> tuple[Any, ...]:
    """An index into `count` axes, for an array that has further axes of length 1."""
    parts = list(index if isinstance(index, tuple) else (index,))
    at = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
    parts[at : at + 1] = [slice(None)] * (count - len(parts) + (at < len(parts)))
    for axis in dropped:
        parts.insert(axis, 0)
    return tuple(parts)


class _Squeezed:
    """A Zarr array that is read and written without some axes of length 1."""

    def __init__(self, array: Any, dropped: tuple[int, ...]) -> None:
        self._array, self._dropped, self.dtype = array, dropped, array.dtype
        self.shape, self.chunks = _without(array.shape, dropped), _without(array.chunks, dropped)

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self._array[_stored_index(index, len(self.shape), self._dropped)])

    def __setitem__(self, index: Any, values: Any) -> None:
        self._array[_stored_index(index, len(self.shape), self._dropped)] = values


def _without(sizes: Any, dropped: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(n) for axis, n in enumerate(sizes) if axis not in dropped)


def _is(path: Path, kind: str) -> bool:
    return _KINDS.get(path.suffix.lower()) == kind


def split_path(path: PathLike) -> tuple[Path, str] | None:
    """The store's file or folder, and the name of an array within it; None if no part of the path names a store."""
    whole = Path(os.path.abspath(path))
    for root in (*whole.parents[::-1], whole):
        if root.suffix.lower() in _KINDS and (root == whole or _is(root, "zarr") or not root.is_dir()):
            return root, "/".join(whole.parts[len(root.parts) :])
    return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        if _is(path, "zarr"):
            path.stat()
            yield library("zarr").open(store=str(path), mode="r")
        elif _is(path, "hdf5"):
            with library("h5py").File(path, "r") as file:
                yield file
        else:
            yield np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call,unused-ignore]
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, EOFError, zlib.error) as error:  # decoders raise the last three
        raise FileError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except (KeyError, TypeError, AttributeError, ArithmeticError) as error:  # Zarr takes much of its metadata on trust
        raise FileError(f"cannot read {path}: its metadata are damaged ({error!r:.200})") from None


def open_store(path: PathLike) -> Store:
    """An array on disk, for a `Model` or `segment_large`.

    Parameters
    ----------
    path : ends in .zarr, .h5, .hdf5 or .npy. Where the file holds several images, go on with the name of one, as in
        "scan.h5/raw". Of an OME-Zarr image, the default is the finest scale.
    """
    store = open_with_frames(path)
    if store.level and "t" in store.geometry.axes:
        raise FileError(f"{path} holds several time points; save the one to segment on its own")
    return store


def open_with_frames(path: PathLike) -> Store:
    """As `open_store`, for a caller that tells an axis of time from one of space."""
    if (parts := split_path(path)) is None:
        raise FileError(f"cannot read {path} by block; it must be Zarr (.zarr), HDF5 (.h5, or .h5/NAME) or .npy")
    file, inner = parts
    with _opened(file) as root:
        node = _member(root, inner, path)
        if not hasattr(node, "shape"):
            inner = "/".join(filter(None, [inner, _default_member(node, path)]))
            node = _member(root, inner, path)
        if np.dtype(node.dtype).kind not in "biuf" or not node.shape:
            raise FileError(f"{path} holds {node.dtype} values of shape {node.shape}; expected an array of numbers")
        if _is(file, "hdf5"):
            _check_filters(node, path)
        level = ome_zarr.read_level(root, inner, node.shape, path)
        roles, geometry = (level.roles, level.geometry) if level else _plain_axes(node)
        dropped, kept = _axes_with(roles, UNUSED), roles.replace(UNUSED, "")
        shape, chunks = _without(node.shape, dropped), _without(getattr(node, "chunks", None) or (), dropped)
        channel_axis = kept.index(CHANNEL) if kept.count(CHANNEL) == 1 else None
        return Store(file, inner, shape, np.dtype(node.dtype), chunks or None, dropped, channel_axis, geometry, level)


def _axes_with(roles: str, wanted: str) -> tuple[int, ...]:
    return tuple(axis for axis, role in enumerate(roles) if role in wanted)


def _member(root: Any, inner: str, path: PathLike) -> Any:
    node = root if not inner else None if hasattr(root, "shape") else root.get(inner)
    if not (hasattr(node, "shape") or hasattr(node, "keys")):
        raise FileError(f"cannot read {path}: there is no array named {inner} in it")
    return node


def _check_filters(dataset: Any, path: PathLike) -> None:
    """HDF5 itself would only report that it cannot open its folder of plugins."""
    settings = dataset.id.get_create_plist()
    for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not library("h5py").h5z.filter_avail(code):
            raise FileError(
                f"cannot read {path}: it is compressed with HDF5 filter {code}, which is not installed; set "
                "HDF5_PLUGIN_PATH to the folder of its plugin, or save the array with gzip"
            )


def _default_member(group: Any, path: PathLike) -> str:
    """The only image, whatever coordinates and notes lie beside it; or else the only array."""
    names = list(islice(_arrays(group, 2), 9)) or list(islice(_arrays(group, 0), 9))
    if len(names) != 1:
        listed = ", ".join([*names[:8], *["..."] * (len(names) > 8)])
        raise FileError(f"{path} holds {listed}; name one, as in {path}/{names[0]}" if names else f"{path} is empty")
    return names[0]


def _arrays(group: Any, least_axes: int, depth: int = 0) -> Iterator[str]:
    """The paths of the arrays within a group. An OME-Zarr image counts as its finest scale."""
    if (scale := ome_zarr.finest_scale(group)) is not None:
        yield scale
        return
    for name in sorted(group.keys()):
        if hasattr(member := group.get(name), "keys"):
            if depth < _DEEPEST:
                yield from (f"{name}/{inner}" for inner in _arrays(member, least_axes, depth + 1))
        elif hasattr(member, "shape") and member.ndim >= least_axes:
            yield name


def _axis_names(node: Any) -> list[str]:
    """As Zarr 3, xarray or ilastik note them."""
    attributes = getattr(node, "attrs", {})
    with suppress(KeyError, TypeError, ValueError):
        return [str(axis["key"]) for axis in json.loads(attributes["axistags"])["axes"]]
    names = getattr(getattr(node, "metadata", None), "dimension_names", None) or attributes.get("_ARRAY_DIMENSIONS")
    return list(map(str, names)) if isinstance(names, (list, tuple)) else []


def _plain_axes(node: Any) -> tuple[str, Geometry]:
    """The role of each axis of an array without OME-Zarr metadata. Unless all are named, the last three are spatial."""
    shape, size = node.shape, np.ravel(getattr(node, "attrs", {}).get("element_size_um", ()))
    steps = usable_spacing(size) if len(size) == 3 and size.dtype.kind in "iuf" else None
    names = [{"time": "t", "channel": CHANNEL}.get(name.lower(), name.lower()) for name in _axis_names(node)]
    if len(set(names)) == len(shape) and set(names) <= set("tczyx") and {"x", "y"} <= set(names):
        roles = "".join(UNUSED if n == 1 and name in "tc" else name for name, n in zip(names, shape, strict=True))
        axes = roles.replace(UNUSED, "").replace(CHANNEL, "")
    else:
        roles = "".join(UNUSED if n == 1 and axis < len(shape) - 3 else "?" for axis, n in enumerate(shape))
        axes = named_axes(roles[-3:], X_LAST) if steps else roles.replace(UNUSED, "")
    if steps is None:
        return roles, Geometry(axes)
    return roles, Geometry.along_axes(axes, [(steps["zyx".index(axis)], "µm") for axis in axes if axis != "t"])


@contextmanager
def new_zarr(path: PathLike, shape: tuple[int, ...], dtype: DTypeLike, *, like: Store | None = None) -> Iterator[Any]:
    """A Zarr array that appears at `path` if the block ends without an error. It replaces only minergy's own.

    Parameters
    ----------
    path : ends in .zarr.
    shape, dtype : those of the array.
    like : the scan that this array labels. If that is OME-Zarr, the labels are too, with its axes, units and place.
    """
    if like is None or like.level is None or like.level.roles.count(CHANNEL) > 1:  # OME-Zarr allows one such axis
        has_size = like is not None and like.spacing is not None and like.geometry.axes == "zyx" and len(shape) == 3
        attributes = {"element_size_um": like.spacing} if like and has_size else {}
        with _new_folder(path) as draft:
            yield library("zarr").create_array(
                str(draft), shape=shape, dtype=dtype, chunks=_chunks(shape), attributes=_MAKER | attributes
            )
        return
    if tuple(shape) != like.sites:
        raise InputError(f"shape is {shape}, but the sites of {like.path} have shape {like.sites}")
    with new_ome_zarr(path, shape, dtype, like.level.for_labels()) as labels:
        yield labels


@contextmanager
def new_ome_zarr(path: PathLike, shape: tuple[int, ...], dtype: DTypeLike, level: Level) -> Iterator[Any]:
    """As `new_zarr`, for an OME-Zarr image of one scale. `shape` leaves out the axes that the level does not use."""
    dropped, stored, chunks = _axes_with(level.roles, UNUSED), list(shape), list(_chunks(shape))
    for axis in dropped:
        stored.insert(axis, 1)
        chunks.insert(axis, 1)
    with _new_folder(path) as draft:
        group = library("zarr").create_group(
            str(draft), zarr_format=level.zarr_format, attributes=_MAKER | level.attributes()
        )
        array = group.create_array(shape=tuple(stored), dtype=dtype, chunks=tuple(chunks), **level.array_options())
        yield _Squeezed(array, dropped) if dropped else array


def _chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(min(n, round(_CHUNK ** (1 / len(shape)))), 1) for n in shape)


@contextmanager
def _new_folder(path: PathLike) -> Iterator[Path]:
    target = check_zarr_output(path)
    try:
        with draft_folder(target) as folder:
            yield folder / "new"
            _replace(target, folder / "new", _check_replaceable(target, path))
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None


def check_zarr_output(path: PathLike) -> Path:
    """Refuse a name under which a new store cannot be saved. Returns the folder that it leads to."""
    target = Path(os.path.realpath(path))
    if not _is(Path(path), "zarr"):
        raise FileError(f"cannot write {path}: labels that are written by block need a name that ends in .zarr")
    if not target.parent.is_dir():
        raise FileError(f"cannot write {path}: there is no folder {target.parent}; create it first")
    _check_replaceable(target, path)
    return target


def _replace(target: Path, draft: Path, exists: bool) -> None:
    """Folders cannot be swapped in one step, so the old one goes back if the new one does not arrive."""
    old = draft.with_name("old")
    try:
        if exists:
            target.rename(old)
        draft.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _check_replaceable(target: Path, path: PathLike) -> bool:
    """Whether something is there already."""
    if not target.exists():
        return False
    zarr = library("zarr")
    try:
        ours = zarr.open(store=str(target), mode="r").attrs.get("creator") == _MAKER["creator"]
    except (OSError, ValueError):
        ours = False
    if not ours:
        raise FileError(f"cannot write {path}: it exists, and is not an output of minergy; choose another name")
    return True
