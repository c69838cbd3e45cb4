import json

import nibabel
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from scipy.ndimage import uniform_filter

from minergy import vision
from minergy.cli import main
from minergy.io.images.formats import read_image
from tests.cli.test_command import AFFINE, VOLUME, run
from tests.vision.segmentation.test_segment import COLOUR
from tests.vision.stereo_matching.test_stereo import pair
from tests.vision.stitching.test_stitch import SCENE, shots


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = dict(zip(("left", "right"), pair(3, 4), strict=False), a=shots((0, 60))[0], b=shots((35, 91))[0])
    for name, pixels in {**pictures, "photo": COLOUR}.items():
        Image.fromarray(pixels).save(f"{name}.png")


def test_stereo():
    report = json.loads(run("stereo left.png right.png -d 2 --first 3 -o d.png --picture look.png --json"))
    result = vision.stereo(*pair(3, 4)[:2], range(3, 5))
    assert np.array_equal(Image.open("d.png"), result.labels)
    assert report["energy"] == result.energy
    assert len(Image.open("look.png").getcolors()) == 2


def test_stereo_exactly_and_solvers_by_name():
    report = json.loads(run("stereo left.png right.png -d 9 -o d.png --exact --memory-limit 2MB --json"))
    assert (report["status"], report["energy"]) == ("optimal", vision.stereo(*pair(3, 4)[:2], 9, exact=True).energy)
    for line in ("stereo left.png right.png -d 9", "stitch a.png b.png"):
        assert json.loads(run(f"{line} -o out.png --solver icm --json"))["solver"] == "icm"


@pytest.mark.parametrize("name", ["clean.png", "clean.tif", "clean.npy", "clean.nrrd"])
def test_denoise_in_colour_with_a_hole(name):
    known = np.ones(COLOUR.shape[:2], bool)
    known[10:15, 10:30] = False
    Image.fromarray(known).save("known.png")
    run(f"denoise photo.png --mask known.png -o {name} --picture compare.png")
    restored = read_image(name).pixels
    assert np.array_equal(restored.swapaxes(0, name.endswith("nrrd")), vision.denoise(COLOUR, mask=known).labels)
    assert Image.open("compare.png").size == (160, 60)


@pytest.mark.parametrize("name", ["clean.png", "clean.tif"])
def test_denoise_keeps_transparency(name):
    Image.fromarray(np.dstack([COLOUR, COLOUR[..., 0]])).save("clear.png")
    run(f"denoise clear.png -o {name}")
    assert np.array_equal(np.asarray(Image.open(name))[..., 3], COLOUR[..., 0])


def test_denoise_keeps_the_type_and_geometry_of_scans():
    nibabel.Nifti1Image(VOLUME, AFFINE).to_filename("scan.nii")
    run("denoise scan.nii -o clean.nii.gz --picture compare.png --smoothness 9")
    clean = nibabel.load("clean.nii.gz")
    assert np.allclose(clean.affine, AFFINE)
    assert clean.get_data_dtype() == np.int16
    assert np.array_equal(clean.dataobj, vision.denoise(VOLUME, spacing=(0.9, 1, 2.5), smoothness=9).labels)

    stack = np.stack([VOLUME.T, VOLUME.T // 2], axis=1)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZCYX", "spacing": 3})
    run("denoise stack.tif -o clean.tif --smoothness 0")
    assert np.array_equal(tifffile.imread("clean.tif"), stack)
    assert read_image("clean.tif").spacing == (3, 1, 1)


def test_stitch():
    run("stitch a.png b.png -o joined.png --labels sources.png --picture seams.jpg")
    assert np.array_equal(Image.open("joined.png"), SCENE)
    assert np.asarray(Image.open("sources.png"))[0, [0, -1]].tolist() == [1, 2]

    seeds = np.zeros(SCENE.shape[:2], np.uint8)
    seeds[20, 55] = 1
    Image.fromarray(seeds).save("seeds.png")
    run("stitch a.png b.png -s seeds.png -o joined.png")
    assert Image.open("joined.png").getpixel((55, 20)) == (0, 255, 0)


def test_stitch_keeps_transparency():
    for name, picture in zip("ab", shots((0, 60), (35, 80)), strict=True):
        Image.fromarray(np.dstack([picture, picture.any(axis=-1) * np.uint8(255)])).save(f"{name}.png")
    run("stitch a.png b.png -o joined.png")
    run("stitch a.png b.png -o joined.jpg")
    assert np.array_equal(np.asarray(Image.open("joined.png"))[..., 3].all(axis=0), np.arange(SCENE.shape[1]) < 80)


@pytest.mark.parametrize("command", ["denoise", "segment"])
def test_a_bare_array_with_channels_first_is_not_taken_for_a_volume(command):
    np.save("first.npy", np.moveaxis(COLOUR, -1, 0))
    assert "colour picture or a thin volume" in CliRunner().invoke(main, f"{command} first.npy -o out.npy").stderr
    run(f"{command} first.npy -o out.npy --spacing 1,1,1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stereo left.png right.png -o d.png", "--disparities"),
        ("stereo left.png photo.png -d 4 -o d.png", "same pixels"),
        ("stereo left.png right.png -d 4 --first -2 -o d.png", "cannot hold int32"),
        ("stereo left.png right.png -d 4 -o right.png", "is the input"),
        ("denoise photo.png --mask left.png -o d.png", "same pixels"),
        ("denoise photo.png --levels 1 -o d.png", "levels"),
        ("stitch a.png photo.png -o d.png", "same pixels"),
        ("stitch a.png b.png -o b.png", "is the input"),
        ("stitch a.png b.png", "at least one"),
    ],
)
def test_errors_are_one_line(line, message):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_deconvolve():
    truth = np.kron(np.random.default_rng(0).integers(0, 2, (8, 9)), np.ones((4, 4), int))
    blurred = uniform_filter(40.0 + 160 * truth, 3, mode="nearest").astype(np.uint8)
    Image.fromarray(blurred).convert("RGB").save("blurred.png")
    Image.fromarray(np.full((3, 3), 255, np.uint8)).save("kernel.png")
    for blur in ("--box 3", "--kernel kernel.png --tones 40,200", "--gaussian 0.9"):
        run(f"deconvolve blurred.png {blur} -o sharp.png")
        assert np.mean(np.asarray(Image.open("sharp.png")) == 255 * truth) > 0.99
    for wrong, cause in (("", "exactly one"), ("--box 4", "--box is 4"), ("--gaussian nan", "--gaussian is nan")):
        result = CliRunner().invoke(main, f"deconvolve blurred.png {wrong} -o none.png")
        assert (result.exit_code, cause in result.output) == (2, True)


def test_edge_classes():
    truth = (np.indices((30, 40)) // 10).sum(axis=0) % 2
    shaded = (80 + 50 * truth + 3 * np.arange(40)).astype(np.uint8)
    Image.fromarray(shaded).save("shaded.png")
    line = "edge-classes shaded.png -o classes.png --picture look.png --json"
    assert json.loads(run(f"{line} --levels 140,190 --jump 25 --smoothness 10"))["undecided"] == 0
    assert np.array_equal(Image.open("classes.png"), truth)
    run(f"{line} --levels 14")
    assert np.array_equal(Image.open("classes.png"), vision.edge_classes(shaded, 14).labels)
    for wrong, cause in (("--levels 5", "2, 6, 14"), ("--jump nan", "--jump is nan")):
        result = CliRunner().invoke(main, f"{line} {wrong}")
        assert (result.exit_code, cause in result.output) == (2, True)
    visible = np.indices(truth.shape)[1] >= 10
    Image.fromarray(np.dstack([(180 + 50 * truth) * visible, 255 * visible]).astype(np.uint8)).save("shaded.png")
    run(f"{line} --levels 2")
    assert np.array_equal(np.asarray(Image.open("classes.png"))[visible], truth[visible])
