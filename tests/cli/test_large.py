import json
import os
from concurrent.futures import Executor

import click
import numpy as np
import pytest
import zarr
from distributed import Client

import minergy as mg
from minergy.cli.large import or_by_block
from minergy.errors import FileError
from minergy.solvers.mincut.regions import Regions
from tests.solvers.mincut.test_regions import assert_same_cut, noisy
from tests.vision.segmentation.test_large import ball


def segment(**given):
    names = "image seeds probabilities output overlay mask smoothness connectivity spacing label_axis memory_limit"
    absent = dict.fromkeys(f"{names} scheduler work_folder time_limit threads".split())
    return or_by_block(lambda **_: "in memory")(**absent | {"locality": 7, "as_json": True, "quiet": True} | given)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, chances, seeds, _ = ball((40, 40, 40))
    arrays = {"scan": image, "chances": np.rint(chances * 255).astype("u1"), "seeds": seeds}
    for name, values in arrays.items():
        zarr.create_array(f"{name}.zarr", data=values, chunks=(20, 20, 20))
    return arrays


def test_seeds_under_a_memory_limit(scan, capsys):
    segment(image="scan.zarr", seeds="seeds.zarr", output="labels.zarr", memory_limit=2e6)
    report = json.loads(capsys.readouterr().out)
    assert report["status"] == "optimal"
    assert report["regions"] > 1
    assert np.array_equal(zarr.open_array("labels.zarr")[...], mg.segment(scan["scan"], seeds=scan["seeds"]).labels)
    assert sorted(os.listdir()) == ["chances.zarr", "labels.zarr", "scan.zarr", "seeds.zarr"]


def test_probabilities_on_a_cluster(scan, cluster):
    paths = {"image": "scan.zarr", "probabilities": "chances.zarr", "output": "labels.zarr"}
    segment(**paths, memory_limit=2e6, scheduler=cluster.scheduler_address)
    expected = mg.segment(scan["scan"], probabilities=scan["chances"] / np.float32(255))
    assert np.array_equal(zarr.open_array("labels.zarr")[...], expected.labels)


def test_what_cannot_go_by_block_is_refused(scan):
    assert segment(image="scan.png", seeds="seeds.png", output="labels.png") == "in memory"
    given = {"image": "scan.zarr", "seeds": "seeds.zarr"}
    for more, error, message in (
        ({"work_folder": "work"}, click.UsageError, "-o NAME.zarr"),
        ({"output": "labels.zarr", "overlay": "look.png"}, click.UsageError, "--overlay"),
        ({"output": "labels.nii", "work_folder": "work"}, FileError, "ends in .zarr"),
        ({"output": "seeds.zarr/"}, FileError, "the input"),
        ({"output": "chances.zarr"}, FileError, "not an output of minergy"),
    ):
        with pytest.raises(error, match=message):
            segment(**given, **more)


def test_a_worker_that_dies_in_mid_sweep_does_not_change_the_cut(cluster, tmp_path):
    def dying(function, *arguments):
        result = function(*arguments)
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)  # its file is written, and its result lost
        return result

    class Deadly(Executor):
        def submit(self, function, /, *arguments):
            in_second_sweep = any(s.number == 1 and s.done == s.due for s in sweeps)
            return executor.submit(*[dying] * in_second_sweep, function, *arguments)

    with Client(cluster, set_as_default=False) as client:
        sweeps, executor = [], client.get_executor(pure=False)
        solver = Regions(tmp_path / "work", Deadly(), 100, report=sweeps.append)
        assert_same_cut(noisy((20, 20), seeds_only=True), solver)
    assert sweeps[-1].number > 1
    assert os.listdir(tmp_path) == ["died"]


def test_seeds_may_keep_an_axis_for_their_one_channel(scan):
    zarr.create_array("exported.zarr", data=scan["seeds"][..., None])
    for name in ("seeds", "exported"):
        segment(image="scan.zarr", seeds=f"{name}.zarr", output=f"from-{name}.zarr")
    assert np.array_equal(mg.open_store("from-exported.zarr")[:], mg.open_store("from-seeds.zarr")[:])
