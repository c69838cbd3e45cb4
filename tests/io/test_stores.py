import os
import pickle

import h5py
import numpy as np
import pytest
import zarr

from minergy.errors import FileError
from minergy.io.stores import new_zarr, open_store

SCAN = np.arange(4 * 5 * 6, dtype=">i2").reshape(4, 5, 6)


def write_ome(path, version, values=SCAN[None, None]):
    kinds = "time", "channel", "space", "space", "space"
    levels = [
        {"path": str(i), "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2.0, 0.5 * (i + 1), 0.5]}]}
        for i in range(2)
    ]
    axes = [{"name": name, "type": kind} for name, kind in zip("tczyx", kinds, strict=True)]
    metadata = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group = zarr.create_group(
        str(path), zarr_format=version, attributes={"ome": metadata} if version == 3 else metadata
    )
    for i in range(2):
        group.create_array(str(i), data=values[..., :: i + 1, :], chunks=(1, 1, 2, 2, 6))


@pytest.mark.parametrize("name", ["a.zarr", "a.H5", "a.H5/deep/raw", "a.npy", "2.zarr", "3.zarr", "3.zarr/0/"])
def test_windows_of_each_format_equal_the_array(tmp_path, name):
    zarr.create_array(str(tmp_path / "a.zarr"), data=SCAN, chunks=(2, 2, 6))
    np.save(tmp_path / "a.npy", np.asfortranarray(SCAN))
    with h5py.File(tmp_path / "a.H5", "w") as file:
        file.create_dataset("deep/raw", data=SCAN[None], chunks=(1, 2, 2, 6))
    for version in (2, 3):
        write_ome(tmp_path / f"{version}.zarr", version)
    store = pickle.loads(pickle.dumps(open_store(f"{tmp_path}/{name}")))
    assert store.shape == SCAN.shape
    assert store.chunks == (None if name == "a.npy" else (2, 2, 6))
    assert store.spacing == ((2, 0.5, 0.5) if name[0] in "23" else None)
    assert np.array_equal(store[1:3, :, 2:], SCAN[1:3, :, 2:])


def test_a_coarser_level_has_its_own_spacing(tmp_path):
    write_ome(tmp_path / "a.zarr", 3)
    assert open_store(tmp_path / "a.zarr" / "1").spacing == (2, 1, 0.5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none.zarr", "cannot read"),
        ("empty.zarr", "cannot read"),
        ("junk.h5", "cannot read"),
        ("junk.npy", "cannot read"),
        ("two.h5", "holds a, deep/a; name one"),
        ("two.h5/broken", "no array named broken"),
        ("two.h5/type", "no array named type"),
        ("packed.h5", "filter 399, which is not installed"),
        ("two.h5/c", "no array named c"),
        ("two.h5/b", "array of numbers"),
        ("film.zarr", "several time points"),
        ("scan.tif", "must be Zarr"),
    ],
)
def test_what_is_no_single_array_is_refused(tmp_path, name, message):
    (tmp_path / "empty.zarr").mkdir()
    for junk in ("junk.h5", "junk.npy"):
        (tmp_path / junk).write_text("junk")
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["a"], file["b"] = SCAN, [b"text"]
        file["deep/a"], file["broken"], file["type"] = SCAN, h5py.SoftLink("/none"), np.dtype("f4")
    with h5py.File(tmp_path / "packed.h5", "w") as file:
        file.create_dataset("a", SCAN.shape, "i2", compression=399, allow_unknown_filter=True)
    write_ome(tmp_path / "film.zarr", 2, np.stack([SCAN[None]] * 2))
    with pytest.raises(FileError, match=message):
        open_store(tmp_path / name)


def test_labels_appear_whole_and_replace_only_earlier_labels(tmp_path):
    def write(name, value):
        with new_zarr(tmp_path / name, (3, 4), "u1") as labels:
            labels[...] = 1 // value

    write("labels.zarr", 2)
    write("labels.zarr", 1)
    with pytest.raises(ZeroDivisionError):
        write("labels.zarr", 0)
    zarr.create_array(str(tmp_path / "scan.zarr"), data=SCAN)
    with pytest.raises(FileError, match="not an output of minergy"):
        write("scan.zarr", 1)
    assert open_store(tmp_path / "labels.zarr")[:].all()
    assert sorted(os.listdir(tmp_path)) == ["labels.zarr", "scan.zarr"]


def test_an_ome_scale_in_a_group_of_its_own_keeps_its_spacing(tmp_path):
    axes = [{"name": name, "type": "space"} for name in "zyx"]
    level = {"path": "scale0/image", "coordinateTransformations": [{"type": "scale", "scale": [2.0, 0.5, 0.5]}]}
    metadata = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    group = zarr.create_group(str(tmp_path / "a.zarr"), attributes={"ome": metadata})
    group.create_array("scale0/image", data=SCAN)
    group.create_array("tables/other", data=SCAN[0])
    assert open_store(tmp_path / "a.zarr").spacing == (2, 0.5, 0.5)
    assert open_store(tmp_path / "a.zarr/tables/other").spacing is None


def test_an_attribute_named_ome_that_is_text_is_ignored(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file.attrs["ome"] = SCAN, "<OME/>"
    assert open_store(tmp_path / "a.h5").shape == SCAN.shape


def test_earlier_labels_survive_a_failed_replacement(tmp_path, monkeypatch):
    path, rename = tmp_path / "labels.zarr", type(tmp_path).rename
    with new_zarr(path, (2, 2), "uint8") as out:
        out[...] = 7

    def failing(source, target):
        if source.name == "new":
            raise OSError("no space left")
        return rename(source, target)

    monkeypatch.setattr(type(tmp_path), "rename", failing)
    with pytest.raises(FileError, match="no space"), new_zarr(path, (2, 2), "uint8"):
        pass
    assert (open_store(path)[:] == 7).all()


def test_the_only_image_is_found_among_notes_and_coordinates(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["volumes/raw"], file["volumes/x"], file["note"] = SCAN, np.arange(6), "text"
        file["volumes/raw"].attrs["element_size_um"] = 2, 0.5, 0.5
    write_ome(tmp_path / "a.zarr" / "0", 2)
    zarr.open_group(str(tmp_path / "a.zarr"), zarr_format=2).create_group("OME")  # as bioformats2raw leaves it
    for name in ("a.h5", "a.zarr"):
        store = open_store(tmp_path / name)
        assert (store.shape, store.spacing) == (SCAN.shape, (2, 0.5, 0.5))


def test_ome_axes_without_a_type_are_known_by_name(tmp_path):
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2.0, 0.5, 0.5]}]}
    for name, axes in ("scan", [{"name": name} for name in "zyx"]), ("film", list("tyx")):
        metadata = {"multiscales": [{"axes": axes, "datasets": [level]}]}
        zarr.create_group(str(tmp_path / f"{name}.zarr"), attributes=metadata).create_array("0", data=SCAN)
    metadata["multiscales"][0]["axes"] = [{"name": name, "type": "Space"} for name in "zyx"]
    zarr.create_group(str(tmp_path / "typed.zarr"), attributes=metadata).create_array("0", data=SCAN)
    assert open_store(tmp_path / "scan.zarr").spacing == open_store(tmp_path / "typed.zarr").spacing == (2, 0.5, 0.5)
    with pytest.raises(FileError, match="several time points"):
        open_store(tmp_path / "film.zarr")
