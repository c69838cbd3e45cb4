"""Split a mesh into parts from one dab on each. Boundaries are cheap along concave creases."""

import numpy as np
import scenes
from drawing import PALETTE, Picture

import minergy as mg

vertices, faces, truth, clicks = scenes.toy_bear()
size = np.ptp(vertices, axis=0).max()  # so that the mesh's units do not matter
distances = np.linalg.norm(vertices[faces].mean(axis=1)[:, None] - clicks, axis=-1)  # (faces, parts)
nearest = distances.argmin(axis=1)
dabs = np.where(distances.min(axis=1) < 0.04 * size, nearest, -1)  # -1 is free

mesh = mg.mesh_graph(vertices, faces, nodes="faces")
costs = 10 * distances * mesh.areas[:, None] / size**2
weights = mesh.borders * np.exp(4 * np.minimum(mesh.angles, 0))
result = mg.minimize(mg.Model(mesh.graph, costs, weights=weights, fixed=dabs))

picture = Picture(3, aspect=0.95)
picture.mesh(f"Six dabs on {len(faces):,} faces", vertices, faces, np.where(dabs[:, None] < 0, 0.95, PALETTE[dabs]))
for name, parts in ("The nearest dab", nearest), ("minimize", result.labels):
    picture.mesh(f"{name}\n{np.mean(parts != truth):.1%} wrong", vertices, faces, PALETTE[parts])
picture.save("mesh_parts.jpg")
