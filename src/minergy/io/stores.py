"""Arrays on disk that are read a window at a time: Zarr, OME-Zarr, HDF5 and `.npy`; and Zarr for the labels.

A `Store` holds only a path, and opens the file for each read. So it can be sent to another process, and no page of a
memory map stays in this one.
"""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minergy._arrays import Array
from minergy.errors import FileError, InputError
from minergy.io.files import PathLike

_KINDS = {".zarr": "zarr", ".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5", ".npy": "npy"}
_AXES = {"t": "time", "z": "space", "y": "space", "x": "space"}  # OME-Zarr need not give an axis more than its name
_DEEPEST = 8  # HDF5 links can form a cycle
_MAKER = {"creator": "minergy"}


@dataclass(frozen=True)
class Store:
    """An array in a file, sliced like a NumPy array. `open_store` makes one.

    Attributes
    ----------
    chunks : the blocks in which it is stored.
    spacing : the size of a voxel along the spatial axes, if OME-Zarr metadata or an "element_size_um"
        attribute gives it.
    dropped : which of the stored array's axes are left out, being of length 1 and not spatial.
    """

    path: Path
    inner: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    spacing: tuple[float, ...] | None
    dropped: tuple[int, ...]

    def __getitem__(self, index: Any) -> Array:
        parts = list(index if isinstance(index, tuple) else (index,))
        parts += [slice(None)] * (len(self.shape) - len(parts))
        for axis in self.dropped:
            parts.insert(axis, 0)
        with _opened(self.path) as root:
            return np.array(
                (root[self.inner] if self.inner else root)[tuple(parts)], copy=_is(self.path, "npy") or None
            )


def library(name: str) -> Any:
    """One of the packages of the extra `large`."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"this needs the package {name}; run: pip install 'minergy[large]'") from None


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


def open_store(path: PathLike) -> Store:
    """An array on disk, for a `Model` or `segment_large`.

    Parameters
    ----------
    path : ends in .zarr, .h5, .hdf5 or .npy. Where the file holds several images, go on with the name of one, as in
        "scan.h5/raw". Of an OME-Zarr image, the default is the finest scale.
    """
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
        spatial, spacing = _geometry(root, inner, node, path)
        dropped = tuple(axis for axis, n in enumerate(node.shape) if n == 1 and axis not in spatial)
        chunks = getattr(node, "chunks", None)
        shape, chunks = (tuple(np.delete(x, dropped).tolist()) if x else () for x in (node.shape, chunks))
        return Store(file, inner, shape, np.dtype(node.dtype), chunks or None, spacing, dropped)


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


def _multiscale(group: Any) -> Any:
    """OME-Zarr keeps this under the key "ome" from version 0.5 on, and at the top before."""
    attributes = dict(getattr(group, "attrs", {}))
    scales = (attributes["ome"] if isinstance(attributes.get("ome"), dict) else attributes).get("multiscales")
    return scales[0] if isinstance(scales, list) and scales and isinstance(scales[0], dict) else None


def _default_member(group: Any, path: PathLike) -> str:
    """The only image, whatever coordinates and notes lie beside it; or else the only array."""
    names = list(islice(_arrays(group, 2), 9)) or list(islice(_arrays(group, 0), 9))
    if len(names) != 1:
        listed = ", ".join([*names[:8], *["..."] * (len(names) > 8)])
        raise FileError(f"{path} holds {listed}; name one, as in {path}/{names[0]}" if names else f"{path} is empty")
    return names[0]


def _arrays(group: Any, least_axes: int, depth: int = 0) -> Iterator[str]:
    """The paths of the arrays within a group. An OME-Zarr image counts as its finest scale."""
    if (image := _multiscale(group)) and image.get("datasets"):
        yield str(image["datasets"][0].get("path"))
        return
    for name in sorted(group.keys()):
        if hasattr(member := group.get(name), "keys"):
            if depth < _DEEPEST:
                yield from (f"{name}/{inner}" for inner in _arrays(member, least_axes, depth + 1))
        elif hasattr(member, "shape") and member.ndim >= least_axes:
            yield name


def _owner(root: Any, inner: str) -> tuple[Any, str]:
    """The nearest OME-Zarr image above an array, and the array's path from there, which may be "scale0/image"."""
    parts = inner.split("/") if inner else []
    for depth in reversed(range(len(parts))):
        if image := _multiscale(root["/".join(parts[:depth])] if depth else root):
            name = "/".join(parts[depth:])
            listed = any(isinstance(level, dict) and level.get("path") == name for level in image.get("datasets", ()))
            return image if listed or "/" not in name else None, name
    return None, inner


def _geometry(root: Any, inner: str, node: Any, path: PathLike) -> tuple[range | list[int], Any]:
    """The spatial axes and their spacing. Without metadata, the last three axes count as spatial."""
    (image, name), shape = _owner(root, inner), node.shape
    if not image or not (axes := image.get("axes", "tczyx" if len(shape) == 5 else None)):  # implied before 0.3
        return range(max(len(shape) - 3, 0), len(shape)), _element_size(node)
    try:
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]
        kinds = [axis.get("type") or _AXES.get(str(axis.get("name")).lower()) for axis in axes]
        level: Any = next((level for level in image["datasets"] if level["path"] == name), {})
        steps = [*level.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())]
        scale = np.prod([np.ones(len(shape)), *(step["scale"] for step in steps if step["type"] == "scale")], axis=0)
        spatial = [i for i, kind in enumerate(kinds) if kind == "space" and shape[i] > 1]
    except (KeyError, IndexError, TypeError, ValueError):
        raise FileError(
            f"cannot read {path}: its OME-Zarr metadata does not describe an array of shape {shape}"
        ) from None
    if any(kind == "time" and n > 1 for kind, n in zip(kinds, shape, strict=False)):
        raise FileError(f"{path} holds several time points; save the one to segment on its own")
    return spatial, tuple(scale[spatial].tolist()) if level and steps else None


def _element_size(node: Any) -> tuple[float, ...] | None:
    """The voxel's size along z, y and x, as ImageJ's HDF5 plugin and microscope software note it."""
    size = np.ravel(getattr(node, "attrs", {}).get("element_size_um", ()))
    usable = len(size) == 3 and size.dtype.kind in "iuf" and ((size > 0) & np.isfinite(size)).all()
    return tuple(size[-len(node.shape) :].astype(float).tolist()) if usable else None


@contextmanager
def new_zarr(path: PathLike, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[Any]:
    """A Zarr array that appears at `path` if the block ends without an error. It replaces only minergy's own."""
    zarr, target = library("zarr"), Path(os.path.realpath(path))
    if not _is(Path(path), "zarr"):
        raise FileError(f"cannot write {path}: labels that are written by block need a name that ends in .zarr")
    _check_replaceable(target, path)
    try:
        with tempfile.TemporaryDirectory(prefix=".minergy-", dir=target.parent) as folder:
            draft, side = Path(folder, "new"), round(2 ** (21 / len(shape)))
            chunks = tuple(max(min(n, side), 1) for n in shape)
            yield zarr.create_array(str(draft), shape=shape, dtype=dtype, chunks=chunks, attributes=dict(_MAKER))
            _replace(target, draft, _check_replaceable(target, path))
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None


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
    try:
        ours = library("zarr").open_array(store=str(target), mode="r").attrs.get("creator") == _MAKER["creator"]
    except (OSError, ValueError):
        ours = False
    if not ours:
        raise FileError(f"cannot write {path}: it exists, and is not an output of minergy; choose another name")
    return True
