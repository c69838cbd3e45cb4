"""The fuzzer's cases of images, and of the commands that take them."""

import json
import math
import re
import warnings
from contextlib import suppress
from functools import partial

import h5py
import imagecodecs
import nibabel
import nrrd
import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
import zarr
from click.testing import CliRunner

import minergy as mg
from minergy.cli import main, rasters
from minergy.io.images.alignment import aligned
from minergy.io.images.formats import read_image, write_image
from minergy.io.images.seeds import read_with_seeds
from tests.io.images.test_scans import VOLUME, save_series
from tests.io.mutations import ODD_FIELDS, attempt, mutated_arrays, mutated_bytes, mutated_json, mutated_text

DICOM_TAGS = [
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleSlope", "RescaleIntercept", "Rows"),
    *("BitsAllocated", "BitsStored", "SamplesPerPixel", "NumberOfFrames", "SeriesNumber", "PixelRepresentation"),
]
COMMANDS = [
    "deconvolve map --kernel kernel --tones 0,1 --smoothness 0.1",
    "deconvolve map --gaussian 0.5",
    "instances map --bias 0.5 --core 0.3 --spacing 1,1",
    "instances affinities --offsets -1,0;0,-1;3,3 --bias 0.5",
    "instances affinities --offsets -1,0;0,-1;3,3 --method mutex",
    "surfaces map -e rising,falling --gaps 1,5 --step 1 --smoothness 1 --sigma 1",
    "surfaces map -e rising --centre 6,6 --radius 5 --angles 12 --spacing 1,1",
]


def _save_image(rng, path, values):
    """One of the layouts that the format allows, with odd geometry where it has any."""
    odd = partial(rng.choice, [1.0, 1.0, 1.0, 0.5, 0.0, -2.0, 1e-30, 1e30, math.nan, math.inf])
    if path.suffix == ".tif":
        layouts = [{}, {"metadata": None}, {"imagej": True, "metadata": {"spacing": odd()}}, {"ome": True}]
        named = {"axes": rng.choice(["TZ", "TC", "ZC", "CT"])[: values.ndim - 2] + "YX", "finterval": odd()}
        layouts += [{"imagej": True, "metadata": named | {"xorigin": odd()}}, {"ome": True, "metadata": named}]
        tifffile.imwrite(path, values, compression=rng.choice([None, "zlib"]), **rng.choice(layouts))
    elif path.suffix == ".nii":
        file = nibabel.Nifti1Image(values, None)
        file.header["sform_code"], file.header["srow_x"] = rng.randrange(2), [odd(), 0, 0, odd()]
        file.header["srow_y"], file.header["srow_z"] = [0, odd(), 0, 0], [0, 0, odd(), 0]
        file.to_filename(path)
    elif path.suffix == ".nrrd":
        directions = np.eye(values.ndim, rng.choice([2, 3, 3])) * [[odd()] for _ in values.shape]
        headers = [{}, {"space directions": directions}, {"spacings": [odd() for _ in values.shape]}]
        kinds = {"kinds": rng.choices(["domain"] * 4 + ["list", "time"], k=values.ndim)}
        segments = {f"Segment{i}_{key}": rng.choice("011239") for i in range(2) for key in ("Layer", "LabelValue")}
        more = rng.choice([{}, kinds, kinds | segments, {"space units": ["um", "mm", "s"][: directions.shape[1]]}])
        nrrd.write(str(path), values, {"encoding": "raw", **rng.choice(headers), **more})
    elif path.suffix == ".mha":
        file = sitk.GetImageFromArray(values, isVector=rng.random() < 0.3)
        file.SetSpacing([rng.choice([1, 0.5, 1e-30, 1e30]) for _ in file.GetSize()])
        sitk.WriteImage(file, str(path), rng.random() < 0.5)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **{rng.choice(["probabilities", "image"]): values})
    elif path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(values))
    else:
        np.save(path, values)


def image_case(rng, folder):
    """Any two images, laid over each other as seeds, a mask and probabilities, and saved again."""
    numbers, names = np.random.default_rng(rng.getrandbits(32)), []
    flat = rng.choice([(5, 6), (5, 6), (1, 6), (3, 3), (1, 1)])
    for stem in "image", "hint":
        path = (
            folder / f"{stem}{rng.choice(['.tif', '.tif', '.nii', '.nrrd', '.nrrd', '.mha', '.png', '.npy', '.npz'])}"
        )
        shape = rng.choice([flat, flat, (*flat, rng.randint(1, 4)), (rng.randint(1, 4), *flat), (2, 2, *flat)])
        values = numbers.integers(3, size=shape) * rng.choice([1, 127, 30000])
        with warnings.catch_warnings(action="ignore"):
            values = values.astype(rng.choice(["u1", "u1", "u2", "u2", "i2", "f4"]))
            if isinstance(attempt(_save_image, rng, path, values, refusal=Exception), Exception):
                return "unsaved"
        if rng.random() < 0.3:
            path.write_bytes(mutated_bytes(rng, path.read_bytes()))
        names.append(str(path))
    uses = [
        lambda: read_with_seeds(*names)[0],
        lambda: rasters.read_with_probabilities(read_image(names[0]), names[1], None)[0],
        lambda: (scan := read_image(names[0]), rasters.read_mask(names[1], scan))[0],
    ]
    scan = attempt(rng.choice(uses))
    if isinstance(scan, Exception):
        return "refused"
    _save_again(rng, scan, folder)
    return "read"


def _save_again(rng, scan, folder):
    """What is saved opens again, and lies on the same sites."""
    path = folder / f"out{rng.choice(['.tif', '.ome.tif', '.nii', '.nrrd', '.seg.nrrd', '.mha', '.zarr', '.png'])}"
    labels = np.arange(math.prod(scan.shape), dtype=np.uint8).reshape(scan.shape)
    if attempt(write_image, path, labels, scan) is None and min(scan.shape) > 1:
        back = read_image(path)
        assert np.array_equal(aligned(back, back.pixels, scan), labels), path.name


def ome_zarr_case(rng, folder):
    names = rng.choice(["yx", "zyx", "cyx", "tczyx", "xyz"])
    kinds, values = {"t": "time", "c": "channel"}, np.ones([rng.randint(1, 3) for _ in names], "u1")
    axes = [{"name": name, "type": kinds.get(name, "space"), "unit": "nanometer"} for name in names]
    steps = [{"type": kind, kind: [rng.uniform(1, 3) for _ in names]} for kind in ("scale", "translation")]
    if (version := rng.choice(["0.5", "0.6"])) == "0.6":
        steps = [{"type": "sequence", "transformations": steps, "input": {"path": "0"}, "output": {"name": "own"}}]
    image = {"coordinateSystems": [{"name": "own", "axes": axes}]} if version == "0.6" else {"axes": axes}
    metadata = {
        "version": version,
        "multiscales": [image | {"datasets": [{"path": "0", "coordinateTransformations": steps}]}],
        "omero": {"channels": [{"label": "a"}, {"label": "b"}]},
        "image-label": {"colors": [{"label-value": 1, "rgba": [1, 2, 3, 255]}], "properties": [{"label-value": 2}]},
    }
    mutated_json(rng, metadata if rng.random() < 0.3 else metadata["multiscales"][0])
    path = folder / "case.zarr"
    zarr.create_group(str(path), attributes={"ome": metadata}, overwrite=True).create_array("0", data=values)
    if not isinstance(store := attempt(mg.open_store, path), Exception):
        with mg.new_zarr(folder / "labels.zarr", store.sites, "u1", like=store) as labels:
            assert labels.shape == store.sites
    if isinstance(scan := attempt(read_image, path), Exception):
        return "refused"
    _save_again(rng, scan, folder)
    return "read"


def dicom_case(rng, folder):
    """A series with one damaged slice."""
    save_series(series := folder / "series")
    path = rng.choice(sorted(series.iterdir()))
    path.write_bytes(mutated_bytes(rng, path.read_bytes()))
    if isinstance(scan := attempt(read_image, series), Exception):
        return "refused"
    assert scan.shape == VOLUME.shape or path.read_bytes()[128:132] != b"DICM" or path.stat().st_size < 256
    _save_again(rng, scan, folder)
    return "read"


def dicom_tags_case(rng, folder):
    """A series with an odd value in a tag of one slice, or of all."""
    save_series(series := folder / "series")
    paths = sorted(series.iterdir())
    tag = rng.choice(DICOM_TAGS)
    place, odd = rng.randrange(6), rng.choice(["0", "-1", "1", "2", "1e30", "1e-30", "nan", "inf", "65535", None])
    for path in rng.choice([paths, rng.sample(paths, 1)]):
        file = pydicom.dcmread(path)
        with warnings.catch_warnings(action="ignore"), suppress(Exception):  # pydicom refuses some
            if odd is None:
                delattr(file, tag)
            elif file.get(tag) is not None and file[tag].VM > 1:
                file[tag].value[place % file[tag].VM] = odd
            else:
                setattr(file, tag, int(odd) if pydicom.datadict.dictionary_VR(tag) == "US" else odd)
            file.save_as(draft := folder / "draft")
            draft.replace(path)
    return _read_and_save(rng, series, folder)


def _read_and_save(rng, path, folder):
    if isinstance(scan := attempt(read_image, path), Exception):
        assert path.stem in str(scan), scan
        return "refused"
    _save_again(rng, scan, folder)
    return "read"


def header_case(rng, folder):
    """A layered Slicer segmentation or a MetaImage with a damaged header, as seeds or as a scan."""
    marks = (VOLUME % 3).astype(np.uint8)
    if rng.random() < 0.3:
        sitk.WriteImage(sitk.GetImageFromArray(marks), str(path := folder / "case.mha"))
        head, end, rest = path.read_bytes().partition(b"\nElementDataFile")
    else:
        fields = {"Layer": "001", "LabelValue": "121", "Name": "abc", "ID": "abc", "Color": ["1 0.5 0"] * 3}
        header = {f"Segment{i}_{key}": values[i] for key, values in fields.items() for i in range(3)}
        header |= {"kinds": ["list", *["domain"] * 3], "space directions": np.r_[[[np.nan] * 3], np.eye(3)]}
        nrrd.write(str(path := folder / "case.seg.nrrd"), np.stack([marks, marks == 2]), header | {"space": "LPS"})
        head, end, rest = path.read_bytes().partition(b"\n\n")
        head = re.sub(rb"#.*\n", b"", head)  # its comments hold the time
    spaced = re.sub(rb"(?<=:=)|(?<=[(,])|(?=[,)])", b"\f", head)  # makes fields of the numbers
    path.write_bytes(mutated_text(rng, spaced).replace(b"\f", b"") + end + rest)
    if (outcome := _read_and_save(rng, path, folder)) == "read":
        attempt(read_with_seeds, str(path), str(path))
        image = read_image(path)
        attempt(write_image, folder / rng.choice(["same.seg.nrrd", "same.zarr"]), image.pixels, image)
    return outcome


def store_case(rng, folder):
    """A Zarr or HDF5 image with odd attributes, damaged metadata or a damaged chunk."""
    notes = {"element_size_um": [2, 1, 1], "_ARRAY_DIMENSIONS": list("zyx")}
    if rng.random() < 0.5:
        mutated_json(rng, notes)
    if rng.random() < 0.4:
        with h5py.File(damaged := (path := folder / "case.h5"), "w") as file, suppress(TypeError, ValueError):
            file.create_dataset("raw", data=VOLUME, compression=rng.choice([None, "gzip"])).attrs.update(notes)
    else:
        layout = {"chunks": (3, 7, 5), "zarr_format": rng.choice([2, 3]), "overwrite": True}
        zarr.create_array(str(path := folder / "case.zarr"), data=VOLUME, attributes=notes, **layout)
        damaged = rng.choice(sorted(file for file in path.rglob("*") if file.is_file()))
    if (content := damaged.read_bytes()).startswith(b"{") and rng.random() < 0.8:
        mutated_json(rng, metadata := json.loads(content) or {"": 0})
        damaged.write_text(json.dumps(metadata))
    elif rng.random() < 0.8:
        damaged.write_bytes(mutated_bytes(rng, content))
    attempt(mg.open_store, path)
    return _read_and_save(rng, path, folder)


def command_case(rng, folder):
    """A task with an odd number in one option, or an odd kernel or map, ends well or with a short error."""
    numbers, arguments = np.random.default_rng(rng.getrandbits(32)), rng.choice(COMMANDS).split()
    stripes = (np.indices((12, 14)).sum(axis=0) // 4 % 2 * 0.7 + numbers.random((12, 14)) / 4).astype(np.float32)
    arrays = {"map": stripes, "kernel": np.ones((3, 3)), "affinities": np.stack([stripes] * 3)}
    if rng.random() < 0.4:
        arrays |= mutated_arrays(rng, {name: arrays[name] for name in arguments if name in arrays} | {"": 0})
    else:
        at = rng.choice([at for at, argument in enumerate(arguments) if re.search(r"\d", argument)])
        fields = re.split("([,;])", arguments[at])
        fields[rng.randrange(0, len(fields), 2)] = rng.choice(ODD_FIELDS)
        arguments[at] = "".join(fields)
    for name in set(arguments) & set(arrays):
        np.save(folder / name, arrays[name])
    arguments = [str(folder / f"{word}.npy") if word in arrays else word for word in arguments]
    outcome = CliRunner().invoke(main, [*arguments, "-q", "--time-limit", "2", "-o", str(folder / "out.npy")])
    assert outcome.exception is None or isinstance(outcome.exception, SystemExit), (arguments, outcome.exception)
    return "refused" if outcome.exit_code else "read"
