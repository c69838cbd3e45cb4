"""Fit lines to points without knowing how many there are. Each candidate line is a label, which costs if it is used.

Delong, Osokin, Isack and Boykov, "Fast approximate energy minimization with label costs", IJCV 2012.
"""

import numpy as np
import scenes
from drawing import Picture

import minergy as mg

points, truth = scenes.points_on_lines()
graph = mg.point_graph(points, k=4).graph


def distances_to_line(members):
    """From all points to the line that fits `members` best."""
    centre = members.mean(axis=0)
    return (points - centre) @ np.linalg.svd(members - centre)[2][1]


# The first candidates pass through random pairs of points. Later ones are fitted to the points that chose a line.
groups = np.random.default_rng(0).permutation(points).reshape(-1, 2, 2)
for _ in range(3):
    strays = np.full(len(points), 4)  # label 0, at a flat cost per point
    costs = np.column_stack([strays, *((distances_to_line(group) / 0.01) ** 2 for group in groups)])
    model = mg.Model(graph, costs, weights=0.1, label_costs=[0] + [100] * len(groups))
    labels = mg.minimize(model, "expansion").labels
    groups = [points[labels == line] for line in np.setdiff1d(labels, 0)]

picture = Picture(2, aspect=0.75)
picture.panel(f"{len(points)} points, half of them strays").scatter(*points.T, 8, "black")
axes = picture.panel(f"{len(groups)} lines")
axes.scatter(*points[labels == 0].T, 8, "lightgrey")
for group in groups:
    axes.scatter(*group.T, 12)
picture.save("line_fitting.jpg")
