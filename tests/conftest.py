import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real data beside the checkout. Tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder


@pytest.fixture(scope="module")
def cluster():
    """A Dask cluster of two processes on this machine."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler's HTTP server starts even without a dashboard, so it too is given the loopback address.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=scheduler, env=environment, **options) as local:
        yield local
