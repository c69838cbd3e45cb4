"""Two tones under uneven light, where grey values mislead and edges do not. Neighbours repel across an edge."""

import numpy as np
import scenes
from drawing import RED, Picture, paint

import minergy as mg

image, truth = scenes.shaded_discs()
edges = np.array([abs(np.diff(image, axis=axis, append=image.take([-1], axis))) > 25 for axis in (0, 1)])

result = mg.edge_classes(image, [100, 150], edges=edges, smoothness=10)  # labels 2 and 3 mean undecided

# Without the reward this is a Potts model that is free to change at the same edges. It gets its best smoothness.
trials = (mg.edge_classes(image, [100, 150], edges=edges, smoothness=s, reward=0) for s in (0.3, 1, 3, 10, 30, 100))
potts = max(trials, key=lambda trial: np.mean(trial.labels == truth))

picture = Picture(4, aspect=0.8)
picture.image("Picture", image)
picture.image("Detected edges", ~edges.any(axis=0))
for name, labels in ("Potts with those edges", potts.labels), ("edge_classes", result.labels):
    paint(picture.image(f"{name}\n{np.mean(labels == truth):.1%} right", labels, vmin=-0.3, vmax=1.2), labels > 1, RED)
picture.save("edge_classes.jpg")
