"""Six grey levels from a noisy picture and its edges. Neighbours attract, but repel across an edge."""

import numpy as np
import scenes
from drawing import RED, Picture, paint

import minergy as mg

levels = np.linspace(30, 230, 6)
noisy, truth = scenes.grey_shapes(levels)
edges = np.array([truth != np.roll(truth, -1, axis) for axis in (0, 1)])

result = mg.edge_classes(noisy, levels, edges=edges)  # labels 6 and 7 mean undecided

picture = Picture(4)
picture.image("Picture", noisy)
picture.image("Edges", ~edges.any(axis=0))
nearest = abs(noisy[..., None] - levels).argmin(axis=-1)
for name, labels in ("The nearest level", nearest), ("edge_classes; undecided in red", result.labels):
    paint(picture.image(f"{name}\n{np.mean(labels == truth):.1%} right", labels, vmin=-1, vmax=5.5), labels > 5, RED)
picture.save("edge_classes.jpg")
