import json

import numpy as np
import pytest

from minergy.cli import summary
from minergy.io.geometry import Geometry
from minergy.vision.display import volume_overlay
from tests.cli.test_command import folder, run  # noqa: F401

SHEARED = np.array([[2.0, 0, 0, 0], [0, 2, 3, 0], [0, 0, 4, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    ("geometry", "ending"),
    [
        (Geometry("xyz", (2, 2, 5), "mm"), ", 20 ml"),
        (Geometry("xyz", (2, 2, 5), "mm", affine=SHEARED), ", 16 ml"),
        (Geometry("zyx", (2, 0.5, 0.5), "µm"), ", 500 µm^3"),
        (Geometry("yx", (2, 3), "mm"), ", 6,000 mm^2"),
        (Geometry("xyz", (2, 2, 5)), ", 20,000 in the units of the spacing"),
        (Geometry("tyx", (2, 3), "mm"), "100.0%"),
        (Geometry("yx"), "100.0%"),
    ],
)
def test_sizes_are_in_the_units_of_the_file(geometry, ending):
    labels = np.ones((10, 10, 10) if len(geometry.axes) == 3 else (10, 100), int)
    assert summary.legend(labels, geometry, {})[0][0].endswith(ending)


def test_doubt_is_placed_where_it_is_densest():
    confidence = np.ones((30, 40), np.float32)
    assert summary.doubt(confidence, Geometry("yx"))[1] == {"sites": 0, "at": None}
    confidence[2, 2], confidence[10:17, 20:27] = 0, 0.3
    line, record = summary.doubt(confidence, Geometry("yx"))
    assert line.endswith("x=23, y=13")
    assert record == {"sites": 50, "at": [13, 23]}


def test_the_report_of_a_scan():
    report = json.loads(run("segment scan.nii.gz -s seeds.nii.gz --confidence sure.nii --json"))
    for entry in report["classes"]:
        assert (entry["size"], entry["unit"]) == (pytest.approx(entry["sites"] * 0.9 * 2.5 / 1000), "ml")
    assert set(report["unsure"]) == {"sites", "at"}


def test_padding_far_from_the_object_does_not_flatten_the_overlay():
    scan, labels = np.full((24, 24, 24), 40, np.int16), np.zeros((24, 24, 24), int)
    scan[8:16, 8:16, 8:16], labels[8:16, 8:16, 8:16] = 60, 1
    scan[:, :, :2], scan[:, :, -2:] = -3024, 1500
    picture = volume_overlay(scan, False, labels, None).astype(int)
    assert picture[192, 90].tolist() == [0, 0, 0]
    assert picture[192, 192].min() > 150
