"""The plugin as a user drives it. `test_widget.py` runs these on a virtual screen."""

import re
import shutil
import subprocess
import sys
import threading
import time
from importlib.resources import files
from pathlib import Path

import dask
import dask.array as da
import napari
import npe2
import numpy as np
import pytest
import zarr
from napari.__main__ import parse_sys_argv
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtWidgets import QAbstractButton, QApplication, QLabel
from vispy.gloo import gl

import minergy as mg
from minergy._jit.cache import compile_listeners
from tests.napari.scenes import GREY, IN_RIGHT, LEFT, RIGHT, STROKES, agreement


def wait(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        QApplication.processEvents()
        if condition():
            return
        assert time.monotonic() < deadline
        time.sleep(0.002)


def settle(widget):
    wait(lambda: not widget.busy, 600)  # it may be compiling
    return widget.status.text()


@pytest.fixture(scope="module")
def window():
    manager = npe2.PluginManager.instance()
    manager.discover()
    if "minergy" not in manager:  # the tests may run from a source tree that is not installed
        manager.register(npe2.PluginManifest.from_file(files("minergy.napari") / "napari.yaml"))
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1280, 800)

    def drop_attributes():
        """VisPy leaves those of a removed layer enabled, and Mesa may crash on them, with or without a plugin."""
        viewer.window._qt_viewer.canvas.native.makeCurrent()
        for index in range(16):
            gl.glDisableVertexAttribArray(index)

    viewer.layers.events.removed.connect(drop_attributes)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window, monkeypatch):
    """An empty viewer. An error in a Qt slot fails the test."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: errors.append(error))
    yield window
    for widget in list(window.window.dock_widgets.values()):
        window.window.remove_dock_widget(widget)
    window.layers.clear()
    window.dims.ndisplay = 2
    QApplication.processEvents()
    if errors:
        raise errors[0]


@pytest.fixture
def widget(viewer):
    return viewer.window.add_plugin_dock_widget("minergy", "Segment from strokes")[1]


def start(viewer, widget, data=GREY, marks=STROKES, **options):
    """Open an image, press New and paint. Returns the strokes and the result."""
    image = viewer.add_image(data, **{"name": "a"} | options)
    widget.image.setCurrentText(image.name)
    widget.new.click()
    strokes = viewer.layers[f"{image.name} strokes"]
    strokes.data_setitem(np.nonzero(marks), marks[marks > 0])
    return strokes, viewer.layers[f"{image.name} segmentation"]


def test_the_steps_of_the_manual(viewer, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "napari.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    mg.write_image("photo.jpg", np.uint8(255 * GREY.clip(0, 1)))
    monkeypatch.setattr(sys, "argv", re.search(r"^```sh\n.*?^(napari .*?)$", page, re.MULTILINE | re.DOTALL)[1].split())
    viewer.open(parse_sys_argv()[0].paths)

    def entry(path):
        title, name = path.split(" > ")
        menu = getattr(viewer.window, f"{title.lower()}_menu")
        menu.aboutToShow.emit()
        (action,) = (action for action in menu.actions() if action.text().rstrip(".") == name)
        return action

    start_plugin, save = re.findall(r"\*\*(\w+ > [^*]+)\*\*", page)
    entry(start_plugin).trigger()
    (widget,) = viewer.window.dock_widgets.values()
    shown = {part.text() for kind in (QAbstractButton, QLabel) for part in widget.findChildren(kind)}
    controls = re.findall(r"^\| (.+?) \|", page.split("## Controls")[1].split("##")[0], re.MULTILINE)[1:]
    assert len(controls) > 5
    assert {"New", *controls} <= shown

    widget.new.click()
    viewer.layers["photo strokes"].data_setitem(np.nonzero(STROKES), STROKES[STROKES > 0])
    settle(widget)
    viewer.layers.selection.active = viewer.layers["photo segmentation"]
    assert entry(save).isEnabled()
    viewer.layers.save("labels.tif", selected=True)  # what that entry does after its dialogue
    assert agreement(mg.read_image("labels.tif").pixels == 2, LEFT | RIGHT) > 0.95


def test_mouse_drags_and_undo_change_the_picture(viewer, widget):
    if not shutil.which("xdotool"):
        pytest.skip("xdotool is not installed")
    strokes, result = start(viewer, widget, marks=0 * STROKES)
    assert settle(widget).startswith("Paint the background")
    viewer.fit_to_view()
    canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera

    def place(y, x):
        down, across = (np.array([y, x]) - camera.center[1:]) * camera.zoom
        return QPoint(round(canvas.width() / 2 + across), round(canvas.height() / 2 + down))

    def send(*words):
        subprocess.run(["xdotool", *map(str, words)], check=True)

    def drag(label, y, first, last):
        strokes.selected_label, ends = label, []
        strokes.events.paint.connect(lambda: ends.append(label))
        here, there = (canvas.mapToGlobal(place(y, x)) for x in (first, last))
        send("mousemove", here.x(), here.y(), "mousedown", 1)
        wait(lambda: strokes.data[y, first] == label)
        send("mousemove", there.x(), there.y())
        wait(lambda: strokes.data[y, last] == label)
        send("mouseup", 1)
        wait(lambda: ends)
        return settle(widget)

    def colour_at(y, x):
        point = place(y, x)
        return viewer.screenshot(flash=False)[point.y(), point.x(), :3].astype(int)

    strokes.brush_size = 4
    assert drag(1, 7, 10, 130).startswith("Only label 1")
    assert drag(2, 45, 20, 50).startswith("Segmented into 2 classes")
    before, colour = result.data.copy(), colour_at(35, 105)
    assert agreement(before == 2, LEFT | RIGHT) > 0.95
    drag(1, 45, 95, 115)
    assert agreement(result.data == 2, LEFT) > 0.95
    assert abs(colour_at(35, 105) - colour).max() > 40
    send("key", "ctrl+z")
    wait(lambda: not strokes.data[IN_RIGHT].any())
    settle(widget)
    assert np.array_equal(result.data, before)
    assert np.array_equal(colour_at(35, 105), colour)


def test_a_polygon_counts_on_a_layer_that_is_slow_to_write(viewer, widget):
    viewer.add_image(GREY, name="a")
    strokes = viewer.add_labels(zarr.array(STROKES.astype(np.uint8)), name="on disk")
    widget.strokes.setCurrentText("on disk")
    settle(widget)
    strokes.events.paint.connect(lambda: time.sleep(0.2), position="last")  # napari writes after this event
    strokes.paint_polygon(np.array([[1, 1], [1, 9], [9, 9], [9, 1]]), 3)
    assert "3 classes" in settle(widget)
    assert viewer.layers["a segmentation"].data[5, 5] == 3


def test_a_third_class_fill_erase_and_redo_even_with_hidden_strokes(viewer, widget):
    strokes, result = start(viewer, widget)
    strokes.brush_size = 9
    strokes.paint((45, 105), 3)
    assert settle(widget).startswith("Segmented into 3 classes")
    assert agreement(result.data == 3, RIGHT) > 0.95
    strokes.fill((45, 105), 1)
    settle(widget)
    assert agreement(result.data == 2, LEFT) > 0.95
    strokes.fill((45, 30), 0)
    assert settle(widget).startswith("Only label 1")
    assert not result.data.any()
    strokes.visible = False
    strokes.undo()
    wait(lambda: result.data.any())
    strokes.redo()
    wait(lambda: not result.data.any())


VOLUME, MARKS = np.stack([GREY[::2, ::2]] * 6), np.zeros((6, 45, 70), np.uint8)
MARKS[3] = STROKES[::2, ::2]
COLOUR = np.dstack([GREY, 1 - GREY, GREY / 2]).clip(0, 1)


@pytest.mark.parametrize(
    ("data", "marks", "options", "spacing"),
    [
        (COLOUR, STROKES, dict(rgb=True, translate=(5, 9), rotate=30), None),
        (VOLUME, MARKS, dict(scale=(4, -0.5, 0.5)), (4, 0.5, 0.5)),
        (VOLUME, MARKS, dict(affine=np.diag([4, 1, 1, 1])), (4, 1, 1)),
        (VOLUME, MARKS, dict(scale=(4, 500, 500), units=("um", "nm", "nm")), (4000, 500, 500)),
        (np.stack([VOLUME] * 3, -1).clip(0, 1), MARKS, dict(rgb=True), None),
        (VOLUME[None, None], MARKS[None, None], {}, None),
        (da.from_array(GREY, chunks=32), STROKES, {}, None),
        ([GREY, GREY[::2, ::2]], STROKES, dict(multiscale=True), None),
    ],
)
def test_each_kind_of_image_gets_the_labels_of_segment(viewer, widget, data, marks, options, spacing):
    _, result = start(viewer, widget, data, marks, **options)
    widget.locality.setValue(1)
    assert settle(widget).startswith("Segmented")
    pixels = np.squeeze(np.asarray(data[0] if isinstance(data, list) else data))
    expected = mg.segment(pixels, seeds=marks.squeeze(), spacing=spacing, locality=1).labels
    assert np.array_equal(result.data.squeeze(), expected)
    assert np.allclose(result.extent.world, viewer.layers["a"].extent.world)


def test_the_layers_follow_a_new_scale_and_new_pixels(viewer, widget):
    strokes, result = start(viewer, widget)
    viewer.layers["a"].scale = (3, 1)
    viewer.layers["a"].data = LEFT * 1.0
    settle(widget)
    assert strokes.scale.tolist() == result.scale.tolist() == [3, 1]
    assert agreement(result.data == 2, LEFT) > 0.95
    viewer.layers["a"].data = GREY[:50]
    assert "have shapes (90, 140) and (50, 140)" in settle(widget)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (np.zeros((2, 5, 20, 20)), "only 2-D and 3-D"),
        ([da.zeros((2**n, 2**n), chunks=2**16) for n in (20, 10)], "of memory"),
    ],
)
def test_an_image_that_cannot_be_segmented_is_named_in_plain_text(viewer, widget, data, complaint):
    viewer.add_image(data, name="<b>x</b>", contrast_limits=(0, 1))
    assert complaint in settle(widget)
    assert "<b>x</b>" in widget.status.text()
    assert widget.status.textFormat() == Qt.TextFormat.PlainText
    assert not widget.new.isEnabled()


def test_an_error_of_the_solver_is_shown(viewer, widget):
    start(viewer, widget, np.where(RIGHT, np.nan, GREY))
    assert "finite" in settle(widget)
    assert not widget.cancel.isEnabled()


def test_the_users_layers_are_never_written(viewer, widget):
    own = viewer.add_labels(STROKES.copy(), name="a segmentation", scale=(2, 2))
    viewer.add_image(GREY, name="a")
    assert settle(widget).startswith("Press New")
    widget.strokes.setCurrentText(own.name)
    assert "do not lie on each other" in settle(widget)
    own.scale = (1, 1)
    settle(widget)
    result = viewer.layers["a segmentation [1]"]
    assert np.array_equal(own.data, STROKES)
    assert agreement(result.data == 2, LEFT | RIGHT) > 0.95

    result.paint((80, 70), 9)
    touched_up, viewer.layers.selection.active, own.mode = result.data.copy(), own, "paint"
    own.paint((45, 105), 1)
    settle(widget)
    assert np.array_equal(result.data, touched_up)
    assert viewer.layers["a segmentation [2]"].data[45, 105] == 1
    assert (viewer.layers.selection.active, own.mode) == (own, "paint")


@pytest.mark.parametrize("when", ["in the middle of a drag", "while the widget is closed"])
def test_paint_on_the_result_survives(viewer, widget, when):
    strokes, result = start(viewer, widget)
    settle(widget)
    if "closed" in when:
        viewer.window.remove_dock_widget(widget)
        result.paint((80, 70), 9)
        viewer.window.add_dock_widget(widget, name="again")
        wait(widget.isVisible)
    with result.block_history():
        if "drag" in when:
            result.paint((80, 70), 9)
        strokes.paint((45, 105), 1)
        settle(widget)
    assert result.data[80, 70] == 9
    assert viewer.layers["a segmentation [1]"].data[45, 105] == 1


def test_each_image_keeps_its_strokes_and_its_result(viewer, widget):
    strokes, first = start(viewer, widget)
    settle(widget)
    kept = first.data.copy()
    _, second = start(viewer, widget, LEFT * 1.0, name="b")
    settle(widget)
    assert agreement(second.data == 2, LEFT) > 0.95
    strokes.name = "renamed"
    widget.image.setCurrentText("a")
    settle(widget)
    assert (widget.strokes.currentText(), len(viewer.layers)) == ("renamed", 6)
    assert np.array_equal(first.data, kept)


@pytest.fixture
def held(viewer, widget):
    """Strokes and a result whose solve is under way, and the event that lets it go on."""
    entered, gate, main = threading.Event(), threading.Event(), threading.current_thread()

    def load():
        if threading.current_thread() is not main:
            entered.set()
            gate.wait(60)
        return GREY

    with dask.config.set(scheduler="synchronous"):
        lazy = da.from_delayed(dask.delayed(load)(), GREY.shape, float)
        strokes, result = start(viewer, widget, lazy, cache=False)
        wait(lambda: entered.is_set() and widget.cancel.isEnabled(), 600)
        yield strokes, result, gate
        gate.set()


def test_the_last_of_the_strokes_painted_during_a_solve_wins(widget, held):
    strokes, result, gate = held
    for label in (3, 2, 1):
        strokes.data_setitem(tuple(np.mgrid[IN_RIGHT].reshape(2, -1)), label)
    gate.set()
    settle(widget)
    assert agreement(result.data == 2, LEFT) > 0.95


def test_cancel_holds_until_the_user_goes_on(widget, held):
    strokes, result, gate = held
    widget.cancel.click()
    assert widget.status.text().startswith("Cancelled")
    gate.set()
    strokes.refresh()
    assert settle(widget).startswith("Cancelled")
    assert not result.data.any()
    widget.again.click()
    settle(widget)
    assert result.data.all()


@pytest.mark.parametrize("action", ["a", "a strokes", "all", "other image", "close"])
def test_a_solve_is_dropped_when_its_subject_goes(viewer, widget, held, action):
    strokes, result, gate = held
    if action == "close":
        viewer.window.remove_dock_widget(widget)
        strokes.paint((45, 105), 1)
    elif action == "other image":
        viewer.add_image(GREY, name="b")
        widget.image.setCurrentText("b")
    elif action == "all":
        viewer.layers.clear()
    else:
        viewer.layers.remove(action)
    count = len(viewer.layers)
    gate.set()
    settle(widget)
    assert (len(viewer.layers), result.data.any()) == (count, False)


def test_a_removed_result_comes_back(viewer, widget, held):
    viewer.layers.remove(held[1])
    held[2].set()
    settle(widget)
    assert viewer.layers["a segmentation"].data.all()


def test_a_widget_that_qt_has_deleted_hears_nothing_more(viewer, widget, held):
    strokes, result, gate = held
    viewer.window.remove_dock_widget(widget)
    viewer.window.add_dock_widget(widget, name="again")
    widget.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    viewer.window._wrapped_dock_widgets.pop("again").deleteLater()
    gate.set()
    strokes.paint((45, 105), 1)
    viewer.add_image(GREY)
    wait(lambda: not any(thread.name == "minergy-napari" for thread in threading.enumerate()))
    assert not result.data.any()


def test_the_widget_says_when_it_compiles(widget, held):
    for listener in compile_listeners:
        listener()
    wait(lambda: widget.status.text().startswith("Compiling"))
    held[2].set()
    assert settle(widget).startswith("Segmented")


def test_doubt_is_shown_on_request(viewer, widget):
    strokes, result = start(viewer, widget)
    settle(widget)
    before = result.data.copy()
    widget.doubt.click()
    assert settle(widget).startswith("Segmented into 2 classes")
    doubt = viewer.layers["doubt"]
    assert doubt.visible
    assert np.allclose(1 - doubt.data, mg.segment(GREY, seeds=STROKES, confidence=True).confidence, atol=1e-6)
    assert np.array_equal(result.data, before)
    assert (widget.image.count(), viewer.layers.selection.active, strokes.mode) == (1, strokes, "paint")
    widget.doubt.click()
    settle(widget)
    assert not doubt.visible
