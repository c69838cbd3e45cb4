"""What the examples draw with. Each writes one picture to the folder named on its command line, by default `demo`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

GREEN, RED, BLUE, YELLOW = "#22dd44", "#ff3030", "#30a0ff", "#ffe000"
PALETTE = np.array([[170, 205, 235], [110, 170, 80], [190, 95, 45], [40, 90, 70], [240, 190, 50], [150, 90, 190]]) / 255
_WIDTH, _TITLE = 10, 0.6  # inches


class Picture:
    """A row of titled panels."""

    def __init__(self, panels, aspect=1.0):
        """`aspect` is a panel's height over its width."""
        self._figure = Figure(figsize=(_WIDTH, _WIDTH / panels * aspect + _TITLE), layout="constrained")
        self._unused = iter(self._figure.subplots(1, panels))

    def panel(self, title):
        """The axes of the next panel. Its title is printed too, since titles hold the figures."""
        print(title.replace("\n", ": "))
        axes = next(self._unused)
        axes.set_title(title, fontsize=10)
        axes.set_aspect("equal")
        axes.set_axis_off()
        return axes

    def image(self, title, pixels, cmap="gray", **options):
        axes = self.panel(title)
        axes.imshow(pixels, cmap=cmap, **options)
        return axes

    def mesh(self, title, vertices, faces, colours):
        """A shaded view along the z axis, with a colour for each face."""
        corners = vertices[faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = abs(normals @ [-0.35, 0.45, 0.82]) / np.linalg.norm(normals, axis=1).clip(1e-12)
        order = corners[..., 2].mean(axis=1).argsort()
        shaded = (colours * (0.45 + 0.55 * light[:, None]))[order]
        axes = self.panel(title)
        axes.add_collection(PolyCollection(corners[order, :, :2], color=shaded, linewidths=0.3))
        axes.autoscale()
        return axes

    def progress(self, title, history):
        """Energy and bound from a `Result.history`, once there are both."""
        both = np.array([(step.energy, step.bound) for step in history], float)
        axes = self.panel(title)
        axes.plot(both[np.isfinite(both).all(axis=1)], ".-", label=["energy", "lower bound"])
        axes.set(aspect="auto", xlabel="improvements", xticks=[])
        axes.set_axis_on()
        axes.legend()

    def save(self, name):
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
        folder.mkdir(parents=True, exist_ok=True)
        self._figure.savefig(folder / name, dpi=100, pil_kwargs={"quality": 76, "optimize": True})
        print(f"Look at {folder / name}")


def outline(axes, inside, colour, style="solid"):
    if inside.any():
        axes.contour(inside, [0.5], colors=colour, linewidths=1.5, linestyles=style)


def paint(axes, inside, colour):
    if inside.any():
        axes.contourf(inside, [0.5, 1], colors=colour)
