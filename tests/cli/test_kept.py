"""Outputs keep what the input had, time stays time, and unfinished work is not saved."""

import json
import os
from dataclasses import replace
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from PIL import Image, ImageCms

import minergy as mg
from minergy.cli import main
from minergy.io.images.raster import Segment
from tests.cli.test_command import AFFINE, VOLUME, VOLUME_SEEDS, folder, run  # noqa: F401
from tests.vision.segmentation.test_segment import CHANCE, COLOUR, DISC, GREY, SEEDS, iou

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
FRAMES = np.stack([GREY, GREY // 2, GREY[::-1], GREY.T.reshape(GREY.shape)])


def refused(line, status=2):
    result = CliRunner().invoke(main, line + " -q", catch_exceptions=False)
    assert (result.exit_code, result.stderr.count("\n")) == (status, 1), result.output
    return result


def axes_of(name):
    with tifffile.TiffFile(name) as file:
        return file.series[0].axes


@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif"])
def test_colours_keep_their_profile_and_labels_have_none(source):
    Image.fromarray(COLOUR).save(source, icc_profile=PROFILE)
    run(f"segment {source} -s seeds.png -o labels.png -c object.png --overlay look.jpg")
    run(f"denoise {source} --levels 8 -o clean.tif")
    run(f"stitch {source} {source} -o joined.jpg")
    for name in "object.png", "look.jpg", "clean.tif", "joined.jpg":
        assert Image.open(name).info["icc_profile"] == PROFILE
    assert "icc_profile" not in Image.open("labels.png").info
    tifffile.imwrite("deep.tif", COLOUR.astype(np.uint16) * 257, iccprofile=PROFILE)
    mg.write_image("deep.png", (deep := mg.read_image("deep.tif")).pixels, like=deep)
    assert Image.open("deep.png").info["icc_profile"] == PROFILE
    assert np.array_equal(imagecodecs.imread("deep.png"), deep.pixels)


def test_each_frame_is_denoised_on_its_own():
    tifffile.imwrite("film.tif", FRAMES, imagej=True, metadata={"axes": "TYX", "finterval": 30})
    run("denoise film.tif --smoothness 9 -o clean.tif --picture look.png")
    assert np.array_equal(tifffile.imread("clean.tif"), [mg.denoise(frame, smoothness=9).labels for frame in FRAMES])
    assert (axes_of("clean.tif"), mg.read_image("clean.tif").geometry.interval) == ("TYX", 30)


def test_segment_asks_what_frames_are():
    tifffile.imwrite("film.tif", FRAMES[[0, 0, 1]], imagej=True, metadata={"axes": "TYX"})
    assert "3 time points; give --frames" in refused("segment film.tif -s seeds.png -o a.tif").stderr
    run("segment film.tif -s seeds.png --frames channels -o flat.tif")
    assert iou(tifffile.imread("flat.tif") == 200, DISC) > 0.95
    run("segment film.tif --box 22,8,0,68,53,3 --frames slices -o each.tif --overlay look.png")
    assert axes_of("each.tif") == "TYX"
    assert iou(tifffile.imread("each.tif")[0] == 1, DISC) > 0.9


def test_the_fourth_axis_of_probabilities_holds_classes_whatever_its_unit():
    file = nibabel.Nifti1Image(np.stack([1 - CHANCE, CHANCE], axis=-1)[:, :, None].repeat(6, 2), AFFINE)
    file.header.set_xyzt_units("mm", "sec")
    file.to_filename("softmax.nii")
    run("segment scan.nii.gz -p softmax.nii -o labels.nii")
    assert iou(nibabel.load("labels.nii").get_fdata()[..., 0] == 1, DISC) > 0.9


def test_four_channels_are_no_rgba_and_ome_stays_ome():
    names = ["DAPI", "GFP <488>", "α-tubulin", "bright field"]  # noqa: RUF001
    tifffile.imwrite("imagej.tif", FRAMES, imagej=True, metadata={"axes": "CYX"})
    metadata = {"axes": "CYX", "Name": "well 3", "Channel": {"Name": names}}
    tifffile.imwrite("a.ome.tif", FRAMES, photometric="minisblack", metadata=metadata)
    for name in "imagej.tif", "a.ome.tif":
        run(f"denoise {name} --smoothness 0 -o out.tif")
        assert axes_of("out.tif") == "CYX"
        assert "4 channels" in refused(f"denoise {name} -o out.png").stderr
    with tifffile.TiffFile("out.tif") as file:
        assert (file.is_ome, file.series[0].name) == (True, "well 3")
    run("denoise a.ome.tif --smoothness 0 -o out.zarr")
    assert list(mg.read_image("out.tif").channel_names) == list(mg.read_image("out.zarr").channel_names) == names


def test_planar_colours_are_a_picture_unless_tifffile_may_have_meant_slices():
    planes, options = np.moveaxis(COLOUR, -1, 0), {"photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite("named.tif", planes, metadata={"axes": "SYX"}, **options)
    run("denoise named.tif --smoothness 0 -o out.png")
    assert np.array_equal(Image.open("out.png"), COLOUR)
    tifffile.imwrite("unnamed.tif", planes, **options)
    assert "colour picture or a thin volume" in refused("denoise unnamed.tif -o out.tif").stderr
    run("segment unnamed.tif -s seeds.png -o labels.png")


def test_one_of_several_images_is_named():
    with tifffile.TiffWriter("wells.ome.tif") as file:
        for k, frame in enumerate(FRAMES):
            file.write(frame, metadata={"axes": "YX", "Name": f"well {k}", "PhysicalSizeX": k + 1})
    assert "1 (well 1, shape (60, 80))" in refused("denoise wells.ome.tif -o out.tif").stderr
    for part in "2", "well 2":
        image = mg.read_image(f"wells.ome.tif/{part}")
        assert np.array_equal(image.pixels, FRAMES[2])
        assert image.spacing == (3, 3)
    assert "holds the input" in refused("denoise wells.ome.tif/2 -o wells.ome.tif").stderr


def test_a_type_that_imagej_lacks_keeps_its_spacing():
    scan = mg.read_image("scan.nii.gz")
    for dtype in np.float64, np.int64, np.int8, np.float16, bool:
        mg.write_image("out.tif", (VOLUME_SEEDS > 0).astype(dtype), like=scan)
        back = mg.read_image("out.tif")
        assert (back.spacing, back.unit) == (pytest.approx((2.5, 1, 0.9)), "mm")
        assert np.array_equal(back.pixels, VOLUME_SEEDS.T > 0)


def test_labels_keep_the_names_and_colours_of_the_seeds():
    mg.write_image("seeds.seg.nrrd", VOLUME_SEEDS, like=mg.read_image("scan.nii.gz"))
    Path("seeds.seg.nrrd").write_bytes(Path("seeds.seg.nrrd").read_bytes().replace(b"Label 200", b"disc"))
    for name in "labels.seg.nrrd", "labels.nrrd":
        assert "label 200 (disc, #" in run(f"segment scan.nii.gz -s seeds.seg.nrrd -o {name}")
        assert mg.read_image(name).segments == mg.read_image("seeds.seg.nrrd").segments
    run("segment photo.png -s seeds.png -o flat.seg.nrrd")
    assert mg.read_image("flat.seg.nrrd").shape == (80, 60, 1)


def test_labels_keep_the_segments_of_a_rough_mask_with_layers():
    scan = mg.read_image("scan.nii.gz")
    layers = np.stack([np.repeat(part[..., None], 6, 2) for part in (DISC, np.indices(DISC.shape)[1] < 8)], -1)
    segments = Segment(1, "disc", (1, 0, 0)), Segment(1, "rim", (0, 0, 1), layer=1)
    drawn = replace(scan, pixels=layers.astype(np.uint8), has_channels=True, segments=segments)
    mg.write_image("rough.seg.nrrd", drawn.pixels, like=drawn)
    assert "label 1 (disc, #ff0000)" in run("segment scan.nii.gz --rough rough.seg.nrrd -o labels.seg.nrrd")
    labels = mg.read_image("labels.seg.nrrd")
    assert [(segment.value, segment.name) for segment in labels.segments] == [(1, "disc"), (2, "rim")]
    assert iou(labels.pixels[..., 2] == 1, DISC) > 0.9


def test_write_image_takes_the_labels_of_a_result_and_refuses_what_does_not_fit():
    photo = mg.read_image("photo.png")
    mg.write_image("labels.png", mg.segment(photo.pixels, seeds=SEEDS).labels, like=photo)
    assert iou(np.asarray(Image.open("labels.png")) == 200, DISC) > 0.95
    Image.fromarray(np.dstack([COLOUR, GREY])).save("clear.png")
    mg.write_image("copy.png", (clear := mg.read_image("clear.png")).pixels, like=clear)
    assert np.array_equal(Image.open("copy.png"), Image.open("clear.png"))
    mg.write_image("volume.nii", VOLUME[..., :3])
    assert nibabel.load("volume.nii").shape == (60, 80, 3)
    for array, like, message in (
        (GREY.T, photo, r"needs \(60, 80\)"),
        (GREY, "photo.png", "read_image"),
        (["a"], None, "holds"),
    ):
        with pytest.raises(mg.InputError, match=message):
            mg.write_image("other.png", array, like=like)


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_labels_by_block_are_ome_zarr_in_the_scan_s_place(version):
    ngff = pytest.importorskip("ngff_zarr")
    chances = np.stack([[1 - CHANCE] * 4, [CHANCE] * 4])[None].astype(np.float32)
    place = {"scale": dict(t=5.0, z=0.5, y=100.0, x=100.0), "translation": dict(t=15.0, z=1.0, y=2.0, x=3.0)}
    units = dict(t="second", z="micrometer", y="nanometer", x="nanometer")
    image = ngff.to_ngff_image(chances, tuple("tczyx"), **place, axes_units=units)
    ngff.to_ngff_zarr("chances.zarr", ngff.to_multiscales(image, scale_factors=[]), version=version)
    assert mg.open_store("chances.zarr").spacing == pytest.approx((500, 100, 100))
    for _ in range(2):
        assert "regions" in run("segment -p chances.zarr -o labels.zarr")
    before, after = (ngff.from_ngff_zarr(name, validate=True).images[0] for name in ("chances.zarr", "labels.zarr"))
    for fact in "dims", "scale", "translation", "axes_units":
        assert getattr(after, fact) == getattr(before, fact)
    assert iou(np.asarray(after.data)[0, 0, 2] == 1, DISC) > 0.9
    assert version in json.dumps(dict(zarr.open_group("labels.zarr").attrs))


def test_a_store_and_a_file_go_together_in_memory():
    run("segment scan.nii.gz -s seeds.nii.gz -o labels.zarr")
    run("segment scan.nii.gz -s labels.zarr -o again.nii")
    assert np.array_equal(mg.read_image("again.nii").pixels, mg.read_image("labels.zarr").pixels.T)


def test_by_block_a_mirrored_input_is_refused():
    chances = np.stack([CHANCE] * 4).astype(np.float32)
    upright = nibabel.Nifti1Image(chances, np.diag([2.0, 1, 1, 1]))
    for name, volume in {"upright": upright, "same": upright, "mirrored": upright.slicer[:, ::-1]}.items():
        volume.to_filename(f"{name}.nii")
        image = mg.read_image(f"{name}.nii")
        mg.write_image(f"{name}.zarr", image.pixels, like=image)
    assert "same directions" in refused("segment upright.zarr -p mirrored.zarr -o labels.zarr").stderr
    assert "regions" in run("segment upright.zarr -p same.zarr -o labels.zarr")
    assert np.allclose(mg.read_image("labels.zarr").affine, upright.affine)


def test_a_run_by_block_that_is_stopped_saves_nothing_and_resumes():
    zarr.save_array("chances.zarr", np.stack([CHANCE] * 4).astype(np.float32))
    line, before = "segment -p chances.zarr -o labels.zarr --json", set(os.listdir())
    result = refused(f"{line} --time-limit 0", status=3)
    assert json.loads(result.stdout)["status"] == "time_limit"
    assert "resumes from labels.zarr.work" in result.stderr
    assert set(os.listdir()) - before <= {"labels.zarr.work"}
    run(line)
    finished = zarr.load("labels.zarr")
    refused(f"{line} --time-limit 0", status=3)
    assert np.array_equal(zarr.load("labels.zarr"), finished)
    run(line)
    assert set(os.listdir()) - before == {"labels.zarr"}


@pytest.mark.parametrize(
    "line",
    [
        "segment -p chances.npy",
        "denoise photo.png",
        "denoise photo.png --method isotropic",
        "stereo photo.png other.png -d 8",
        "stitch photo.png other.png",
        "solve model.npz",
        "solve large.npz",
    ],
)
def test_a_run_that_is_stopped_at_once_replaces_nothing(line):
    rng, grid = np.random.default_rng(0), mg.Grid((80, 80, 80))  # too large to be done in one step
    Image.fromarray(COLOUR[::-1]).save("other.png")
    np.save("chances.npy", rng.dirichlet([9, 9, 9], (300, 300)))
    if line.startswith("solve"):
        costs = rng.integers(30, size=(*grid.shape, 2), dtype=np.int8)
        mg.write("model.npz", mg.Model(grid, costs, weights=8))
        mg.write("large.npz", mg.Network(grid, capacity=8, source=costs[..., 0], sink=costs[..., 1]))
    Path("out.npy").write_text("finished")
    assert "time limit" in refused(f"{line} -o out.npy --time-limit 0", status=3).stderr
    assert Path("out.npy").read_text() == "finished"
