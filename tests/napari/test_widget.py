"""Runs `in_window.py` on a virtual screen, in a process of its own: Qt cannot be unloaded, and aborts if X goes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PROBE = """
from qtpy.QtGui import QGuiApplication, QOpenGLContext
application = QGuiApplication([])
assert QOpenGLContext().create()
"""


@pytest.fixture
def screen(tmp_path):
    """The environment of a program on a new X server."""
    if not (shutil.which("Xvfb") and find_spec("napari")):
        pytest.skip("Xvfb or napari is not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1280x800x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            number = server.stdout.readline().strip()
            assert number, "Xvfb did not start"
            settings = {"NAPARI_CONFIG": str(tmp_path / "napari.yaml"), "XDG_CONFIG_HOME": str(tmp_path)}
            yield os.environ | settings | {"DISPLAY": f":{number}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()


def test_the_widget_in_a_real_window(screen):
    probe = subprocess.run([sys.executable, "-c", PROBE], env=screen, capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"Qt cannot open a window with OpenGL: {probe.stderr[-300:]}")
    cases = Path(__file__).with_name("in_window.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    run = subprocess.run(command, env=screen, capture_output=True, text=True, timeout=1500)
    assert run.returncode == 0, run.stdout + run.stderr
