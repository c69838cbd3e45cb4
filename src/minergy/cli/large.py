"""`minergy segment` on Zarr and HDF5 scans: by block, resumable, and on a Dask cluster if one is named."""

import functools
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from minergy.cli.shell import FILE, Job, check_outputs
from minergy.errors import FileError, InputError

if TYPE_CHECKING:
    from minergy._arrays import Array
    from minergy.io.stores import Store

_SUFFIXES = (".zarr", ".h5", ".hdf5", ".hdf", ".npy")
_SHARED = ("image", "seeds", "probabilities", "output", "spacing", "label_axis", "memory_limit")
_SETTINGS = ("smoothness", "locality", "bias", "connectivity")
_COMMON = ("time_limit", "threads", "as_json", "quiet")


def or_by_block(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for large scans to `segment`, and take over the calls that go by block."""

    @click.option("--scheduler", metavar="ADDRESS", help="Solve on the Dask cluster with this scheduler.")
    @click.option("--work-folder", type=FILE, help="Where a solve by block keeps its state.  [default: OUTPUT.work]")
    @functools.wraps(command)
    def either(scheduler: str | None, work_folder: str | None, **given: Any) -> None:
        if not (scheduler or work_folder or _is_between_stores(given)):
            return command(**given)
        shared, settings, common = (
            {key: given.pop(key, None) for key in keys} for keys in (_SHARED, _SETTINGS, _COMMON)
        )
        for name, value in given.items():
            if value or (name in ("nested", "apart") and value is not None):
                raise click.UsageError(f"--{name.replace('_', '-')} does not apply to a scan that is solved by block")
        return _segment(**shared, scheduler=scheduler, work_folder=work_folder, settings=settings, common=common)

    return either


def _is_between_stores(given: dict[str, Any]) -> bool:
    """Whether all inputs can be read by block, and the labels be written so."""
    inputs = [Path(given[name]) for name in ("image", "seeds", "probabilities") if given[name]]
    are_stores = all(any(part.suffix.lower() in _SUFFIXES for part in (path, *path.parents)) for path in inputs)
    return (
        are_stores
        and Path(given["output"] or "").suffix.lower() == ".zarr"
        and not any(given.get(name) for name in ("frames", "rough", "dense_crf", "confidence"))
    )


def _segment(
    image: str | None,
    seeds: str | None,
    probabilities: str | None,
    output: str | None,
    spacing: tuple[float, ...] | None,
    label_axis: int | None,
    memory_limit: float | None,
    scheduler: str | None,
    work_folder: str | None,
    settings: dict[str, Any],
    common: dict[str, Any],
) -> None:
    if (seeds is None) == (probabilities is None):
        raise click.UsageError("give exactly one of --seeds and --probabilities")
    if output is None:
        raise click.UsageError("give -o NAME.zarr for the labels")
    check_outputs([output], [image, seeds, probabilities])

    import numpy as np

    from minergy.io.stores import new_zarr
    from minergy.solvers.mincut.regions import Regions, Sweep
    from minergy.vision.segmentation.blockwise import Enlarged
    from minergy.vision.segmentation.large import hint_of, image_under, segment_large

    last = [Sweep("", 0, 0, 0, 0, 0, 0)]

    def report(sweep: Sweep) -> None:
        last[0], stage = sweep, f"sweep {sweep.number}" if sweep.stage == "discharging" else sweep.stage
        job.stage = f"{stage}, region {sweep.done} of {sweep.due}"

    with Job(**common) as job:
        scan, marks, chances = (None if path is None else _open(path) for path in (image, seeds, probabilities))
        if chances and label_axis is None:
            label_axis = chances.channel_axis
        hint = hint_of(marks, chances and _in_unit_range(chances), label_axis)
        shape = hint.shape if scan is None else image_under(hint, scan, marks is None).shape
        scores = chances and hint.store
        if scan and chances and shape != hint.shape:
            if (places := _places(chances, scan)) is not None:
                scores, label_axis = Enlarged(hint, places), 0
            chances = None  # its voxels are not those of the labels
        dtype = (
            np.dtype(np.uint8) if marks is None else np.dtype(np.int64 if marks.dtype.kind == "f" else marks.dtype.name)
        )
        noted = (store.spacing for store in (scan, marks, chances) if store and store.spacing)
        spacing = spacing or next((steps for steps in noted if len(steps) == len(shape)), None)
        folder = work_folder or f"{Path(output)}.work"
        with (
            new_zarr(output, shape, dtype, like=_pattern(shape, scan, marks, chances)) as labels,
            _cluster(scheduler) as executor,
        ):
            result = job.solve(
                segment_large,
                scan,
                seeds=marks,
                probabilities=scores,
                out=labels,
                spacing=spacing,
                label_axis=label_axis,
                **settings,
                solver=Regions(folder, executor, report=report),
                memory_limit=memory_limit,
            )
            if result.status == "time_limit":  # leaving by an exception discards the draft of the labels
                outcome = result.energy, result.bound, result.status, result.solver
                job.give_up(outcome, f"so nothing was written; the same command resumes from {folder}")
    sweep, share = last[0], last[0].decided / math.prod(shape)
    line = f"{sweep.regions} regions, {sweep.number} sweeps; reduction decided {share:.1%} of the sites"
    figures = {"regions": sweep.regions, "sweeps": sweep.number, "decided": share}
    job.report(result.energy, result.bound, result.status, result.solver, line, **figures)


def _open(path: str) -> "Store":
    from minergy.io.stores import open_with_frames

    store = open_with_frames(path)
    if "t" in store.geometry.axes:
        raise FileError(f"{path} holds several time points; save one on its own, or give --frames to solve in memory")
    return store


def _places(chances: "Store", scan: "Store") -> "list[Array] | None":
    """Where the scan's voxels lie among those of coarser probabilities, if both files say so."""
    from minergy.io.images.alignment import coarse_places

    own, target = chances.geometry, scan.geometry
    if own.affine is None or target.affine is None:
        if own.axes == target.axes or "?" in own.axes + target.axes:
            return None
    elif (found := coarse_places(own, chances.sites, target, scan.sites)) and found[0] == sorted(found[0]):
        return found[1]
    raise FileError(
        f"{chances.path} does not cover {scan.path} with its axes in the same order, which a solve by block needs; "
        "resample it, or write another format than Zarr to solve in memory"
    )


def _pattern(
    shape: tuple[int, ...], scan: "Store | None", marks: "Store | None", chances: "Store | None"
) -> "Store | None":
    """The input whose geometry the labels get, with the names and colours that the seeds give their classes."""
    from minergy.io.images.alignment import share_voxels

    stores = [store for store in (scan, marks, chances) if store is not None]
    described = [store for store in stores if store.level and store.sites == shape]
    if len({store.geometry.axes for store in described}) > 1:
        orders = " and ".join(f"{store.path} ({store.geometry.axes})" for store in described)
        raise FileError(f"{orders} have their axes in different orders; by block they need the same")
    placed = [store for store in described if store.geometry.affine is not None]
    for store in placed[1:]:
        if not share_voxels(store.geometry, placed[0].geometry, shape):
            raise FileError(
                f"{store.path} does not lie on the voxels of {placed[0].path} in the same directions, which a solve by "
                "block needs; save it with that file's geometry, or write another format than Zarr to solve in memory"
            )
    if not described:
        return next((store for store in stores if store.spacing and not store.level), None)
    like, notes = described[0], marks.level.notes if marks and marks.level else {}
    assert like.level is not None
    return replace(like, level=replace(like.level, notes=notes))


def _in_unit_range(store: Any) -> Any:
    """Probabilities that were saved in 8 or 16 bits count from 0 to that type's largest value, unless none passes 1."""
    import numpy as np

    from minergy._survey import Extent
    from minergy.model.blocks import Bounded, chunk_shape, site_tiles
    from minergy.topology import Grid
    from minergy.vision.segmentation.blockwise import TILE

    if store.dtype.kind != "u" or store.dtype.itemsize > 2:
        return store
    windows = site_tiles(Grid(store.shape), chunk_shape(store, len(store.shape)), TILE)
    if all(store[window].max() <= 1 for window in windows):
        return store
    certain = np.float32(np.iinfo(store.dtype).max)
    return Bounded(store.shape, np.float32, lambda w: store[w] / certain, Extent(0, 1, fractional=True), store.chunks)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    from minergy.io.files import library

    if address is None:
        yield None
        return
    distributed = library("distributed")
    for name in "distributed", "distributed.client":  # they would log a lost scheduler at length, before our one line
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker:
            raise InputError(
                "workers keep dying on one region; lower --memory-limit and use a new --work-folder"
            ) from None
