from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from click.testing import CliRunner
from PIL import Image
from scipy.ndimage import map_coordinates

import minergy as mg
from minergy.cli import main
from tests.cli.test_command import folder, run  # noqa: F401
from tests.vision.segmentation.test_domain import moving_ball
from tests.vision.segmentation.test_segment import CHANCE, COLOUR, DISC, GREY, SEEDS, iou

BOX = "--box 22,8,68,53"


@pytest.mark.parametrize("name", ["object.png", "object.tif"])
def test_a_cut_out_has_the_photo_s_colours_and_hides_the_rest(name):
    run(f"segment photo.png {BOX} --cut-out {name} -o labels.png")
    labels = mg.segment(COLOUR, box=(8, 22, 53, 68)).labels
    assert np.array_equal(Image.open("labels.png"), labels)
    assert Image.open(name).mode == "RGBA"
    assert np.array_equal(Image.open(name), np.dstack([COLOUR, np.full(DISC.shape, 255)]) * labels[..., None])


@pytest.mark.parametrize("hint", ["", BOX, "-s seeds.png", f"{BOX} -s seeds.png"])
def test_every_kind_of_picture_and_hint(hint):
    Image.fromarray(GREY.astype(np.uint16) * 200).save("deep.png")
    Image.fromarray(np.dstack([GREY, np.full_like(GREY, 200)])).save("faint.png")
    tifffile.imwrite("deep.tif", COLOUR.astype(np.uint16) * 257)
    np.save("array.npy", COLOUR / 255)
    for name in "deep.png", "faint.png", "array.npy", "deep.tif":
        run(f"segment {name} {hint} -c object.png --overlay look.png")
        result = np.asarray(Image.open("object.png"))
        assert iou(result[..., 3] > 0, DISC) > 0.95
        assert result[30, 45, 3] == (200 if name == "faint.png" else 255)
    assert np.array_equal(result[30, 45, :3], COLOUR[30, 45])


def test_object_names_the_strokes_and_the_class_to_keep():
    Image.fromarray(np.where(SEEDS == 3, 255, SEEDS)).save("swapped.png")
    Image.fromarray(SEEDS * (SEEDS == 200)).save("one.png")
    for hint in "-s swapped.png", f"{BOX} -s swapped.png", f"{BOX} -s one.png":
        run(f"segment photo.png {hint} --object 200 -c object.png")
        assert iou(np.asarray(Image.open("object.png"))[..., 3] > 0, DISC) > 0.95


def test_a_scan_s_box_starts_with_x():
    run("segment scan.nii.gz --box 8,22,0,53,68,6 -o labels.nii")
    assert iou(nibabel.load("labels.nii").get_fdata()[..., 3] == 1, DISC) > 0.9


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--volume 700,800", dict(volume=(700, 800))),
        ("--convex --metric scalar", dict(convex=True, metric="scalar")),
        ("--curvature 2 --repulsion 1 --flux 0.5", dict(curvature=2, repulsion=1, flux=0.5)),
        ("--continuous", dict(continuous=True)),
    ],
)
def test_options_reach_the_library(options, arguments):
    assert f"energy {mg.segment(COLOUR, box=(8, 22, 53, 68), **arguments).energy}" in run(
        f"segment photo.png {BOX} {options} -o a.png"
    )


def test_a_cut_out_serves_as_an_example():
    run(f"segment photo.png {BOX} -c object.png")
    run("segment photo.png --like object.png -o labels.npy")
    assert iou(np.load("labels.npy") == 1, DISC) > 0.95


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("photo.png --box 1,2,3 -o a.png", "X0,Y0,X1,Y1"),
        ("photo.png --box 22,8,20,45 -o a.png", "lower corner"),
        ("photo.png --box 100,0,120,9 -o a.png", "outside the image"),
        ("photo.png -c a.jpg", "transparency"),
        ("photo.png -c photo.png", "is the input"),
        ("scan.nii.gz -c a.png", "is a volume"),
        ("--box 1,1,5,5 -o a.png", "IMAGE"),
        ("photo.png -s seeds.png --object 5 -c a.png", "3, 200"),
        (f"photo.png {BOX} -s seeds.png --object 3 -o a.png", "outside the box"),
        (f"photo.png {BOX} -s one.png -o a.png", "--object 200"),
        ("photo.png --like seeds.png -o a.png", "channels"),
        ("photo.png --memory-limit 1kB -o a.png", "memory_limit"),
        ("scan.zarr --box 1,1,5,5 -o a.zarr", "--box does not apply"),
    ],
)
def test_errors(line, message):
    Image.fromarray(SEEDS * (SEEDS == 200)).save("one.png")
    result = CliRunner().invoke(main, f"segment {line}", catch_exceptions=False)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not Path("a.png").exists()


def test_a_zarr_scan_is_solved_by_block():
    zarr.save_array("chances.zarr", np.stack([CHANCE] * 4).astype(np.float32))
    assert "regions" in run("segment -p chances.zarr -o labels.zarr --memory-limit 200MB")
    assert iou(zarr.load("labels.zarr")[2] == 1, DISC) > 0.9


@pytest.mark.parametrize(("name", "value"), [("rough.png", 255), ("rough.jpg", 1)])
def test_a_rough_mask_is_drawn_to_the_edges(name, value):
    Image.fromarray(np.roll(DISC, 3, 1).astype(np.uint8) * 255).convert("RGB").save(name)
    run(f"segment photo.png --rough {name} -o labels.png")
    assert iou(np.asarray(Image.open("labels.png")) == value, DISC) > 0.95


def test_probabilities_of_lower_resolution_with_a_bias():
    np.save("small.npy", small := CHANCE.reshape(30, 2, 40, 2).mean(axis=(1, 3)))
    for text, bias in (("-0.5", -0.5), ("0,1", [0, 1])):
        run(f"segment photo.png -p small.npy --bias {text} -o labels.png")
        assert np.array_equal(Image.open("labels.png"), mg.segment(COLOUR, probabilities=small, bias=bias).labels)


@pytest.mark.parametrize("hint", ["-s marks.nii", "--box 2,2,2,22,22,28"])
def test_a_series_of_volumes_is_followed_through_time(hint):
    image, ball, seeds = (np.moveaxis(array, 0, -1) for array in moving_ball((24, 24, 30), 4))
    for name, array in ("series.nii", image), ("marks.nii", seeds.astype(np.uint8)):
        saved = nibabel.Nifti1Image(array, np.eye(4))
        saved.header.set_xyzt_units("mm", "sec")
        nibabel.save(saved, name)
    run(f"segment series.nii {hint} --frames time --time-smoothness 0.5 -o labels.nii --overlay look.png")
    labels = nibabel.load("labels.nii").get_fdata()
    assert iou(labels == labels.max(), ball) > 0.8


def test_frames_that_the_file_does_not_call_time_are_not_taken_for_channels():
    nibabel.save(nibabel.Nifti1Image(np.zeros((8, 8, 8, 5), np.int16), np.eye(4)), "series.nii")
    result = CliRunner().invoke(main, "segment series.nii --box 2,2,2,6,6,6 --frames time -o labels.nii")
    assert result.exit_code
    assert "names no axis as time" in result.output


def scan_and_coarse_map(step, start, size):
    """Saves scan.nii. Returns the ball as found in it, and probabilities on turned voxels with their affine."""
    affine = np.array([[0.8, -0.6, 0, 5], [0.6, 0.8, 0, -9], [0, 0, 1.5, 30], [0, 0, 0, 1]])
    to_scan = np.array([[0, step, 0, start], [-step, 0, 0, start + step * (size[0] - 1)], [0, 0, 2, 0.5], [0, 0, 0, 1]])

    def radius(points):
        return np.linalg.norm((points.T - [13, 20, 8]) * [1, 1, 1.5], axis=-1).T

    ball = radius(np.indices((30, 36, 16))) < 8
    nibabel.save(
        nibabel.Nifti1Image(np.float32(100 * ball + np.random.default_rng(0).normal(0, 9, ball.shape)), affine),
        "scan.nii",
    )
    centres = nibabel.affines.apply_affine(to_scan, np.moveaxis(np.indices(size), 0, -1))
    chance = np.float32(1 / (1 + np.exp(radius(np.moveaxis(centres, -1, 0)) - 8)))
    places = nibabel.affines.apply_affine(np.linalg.inv(to_scan), np.moveaxis(np.indices(ball.shape), 0, -1))
    fine = map_coordinates(chance, np.moveaxis(places, -1, 0), order=1, mode="nearest")
    found = mg.segment(nibabel.load("scan.nii").get_fdata(), probabilities=fine, label_axis=None, spacing=(1, 1, 1.5))
    return found.labels == 1, np.stack([1 - chance, chance], -1), affine @ to_scan


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
@pytest.mark.parametrize(("step", "start", "size"), [(3, 1, (12, 10, 8)), (3, 0, (12, 10, 8)), (2.5, -9, (20, 18, 8))])
def test_coarse_probabilities_are_placed_by_their_geometry(step, start, size, suffix):
    ball, chances, affine = scan_and_coarse_map(step, start, size)
    chances[:, -1] = np.nan
    nibabel.save(nibabel.Nifti1Image(chances, affine), "coarse.nii")
    mg.write_image(f"coarse.{suffix}", (coarse := mg.read_image("coarse.nii")).pixels, coarse)
    mg.write_image("mask.nii", np.uint8(np.indices(ball.shape)[0] < 25), mg.read_image("scan.nii"))
    run(f"segment scan.nii -p coarse.{suffix} --mask mask.nii -o labels.nii")
    assert iou(nibabel.load("labels.nii").get_fdata() == 1, ball) > 0.995


def test_coarse_probabilities_are_placed_by_block_too():
    ball, chances, affine = scan_and_coarse_map(2.5, -9, (20, 18, 8))
    nibabel.save(nibabel.Nifti1Image(chances[..., 1].swapaxes(0, 1), affine[:, [1, 0, 2, 3]]), "coarse.nii")
    for name in "scan", "coarse":
        mg.write_image(f"{name}.zarr", (image := mg.read_image(f"{name}.nii")).pixels, image)
    assert "regions" in run("segment scan.zarr -p coarse.zarr -o labels.zarr")
    assert iou(mg.read_image("labels.zarr").pixels.T == 1, ball) > 0.995


def test_coarse_probabilities_without_a_place_cover_the_scan():
    ball, chances, _ = scan_and_coarse_map(3, 1, (12, 10, 8))
    np.save("coarse.npy", chances[::-1].swapaxes(0, 1))
    run("segment scan.nii -p coarse.npy -o labels.nii")
    assert iou(nibabel.load("labels.nii").get_fdata() == 1, ball) > 0.995


def test_coarse_probabilities_of_only_a_part_of_the_scan_are_refused():
    _, chances, affine = scan_and_coarse_map(3, 1, (12, 6, 8))
    nibabel.save(nibabel.Nifti1Image(chances, affine), "coarse.nii")
    assert "does not lie on" in CliRunner().invoke(main, "segment scan.nii -p coarse.nii -o labels.nii").output


@pytest.mark.parametrize(("option", "labels"), [("-s", SEEDS), ("-r", DISC)])
def test_labels_may_be_nan_outside_the_mask(option, labels):
    mask = np.indices(DISC.shape)[0] < 57
    for name, values in dict(grey=GREY, mask=mask, holed=np.where(mask, labels, np.nan)).items():
        nibabel.save(nibabel.Nifti1Image(np.float32(values), np.eye(4)), f"{name}.nii")
    run(f"segment grey.nii {option} holed.nii --mask mask.nii -o holed.npy")
    assert iou(np.load("holed.npy") == labels.max(), DISC) > 0.95
    assert "nan" in CliRunner().invoke(main, f"segment grey.nii {option} holed.nii -o labels.npy").output
