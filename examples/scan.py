"""Segment an organ in a 3-D scan from scribbles on one slice."""

import numpy as np
import scenes
from drawing import BLUE, GREEN, RED, YELLOW, Picture, outline, paint

import minergy as mg

volume, spacing, truth = scenes.scan()

seeds = np.zeros(volume.shape, int)  # 0 is unmarked
seeds[20] = scenes.strokes(
    seeds.shape[1:],
    (1, [(58, 74), (62, 60), (70, 45), (55, 14), (25, 16), (10, 48), (25, 80), (2, 92)]),
    (2, [(40, 30), (31, 48), (38, 66)]),
)
organ = mg.segment(volume, seeds=seeds, spacing=spacing).labels == 2
dice = 2 * np.sum(organ & truth) / (organ.sum() + truth.sum())

picture = Picture(4)
axes = picture.image("Scribbles on slice 20", volume[20])
paint(axes, seeds[20] == 1, BLUE)
paint(axes, seeds[20] == 2, RED)
for title, view, aspect in [
    (f"Result, and the truth dotted\nDice {dice:.2f} in 3-D", np.s_[20], 1),
    ("Slice 29", np.s_[29], 1),
    ("Across the slices", np.s_[:, 48], spacing[0]),
]:
    axes = picture.image(title, volume[view], aspect=aspect)
    outline(axes, organ[view], GREEN)
    outline(axes, truth[view], YELLOW, "dotted")
picture.save("scan.jpg")
