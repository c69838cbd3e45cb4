import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from minergy.cli import main
from tests.vision.test_segmentation import GREY, SEEDS


@pytest.mark.parametrize("line", ["segment grey.png -s seeds.png", "denoise grey.png --levels 6"])
def test_a_task_runs_the_solver_named(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(GREY).save("grey.png")
    Image.fromarray(SEEDS).save("seeds.png")
    best, named, unknown = (
        CliRunner().invoke(main, f"{line} -o out{i}.npy --json {option}")
        for i, option in enumerate(["", "--solver icm", "--solver simplex"])
    )
    best, named = json.loads(best.stdout), json.loads(named.stdout)
    assert (best["solver"], named["solver"]) == ("cut", "icm")
    assert named["energy"] >= best["energy"]
    assert np.load("out1.npy").shape == GREY.shape
    assert (unknown.exit_code, "simplex" in unknown.stderr) == (2, True)
