"""Unwrap a noisy phase: add whole turns to each pixel, so that the squared steps between neighbours sum to least.

With k turns at a pixel, a squared step is (2 pi (k - k') + wrapped - wrapped')^2. Multiplied out, that is a quadratic
cost on k - k', and a cost on each k that follows the Laplacian. Both are convex, so cuts find the global optimum.
"""

import numpy as np
import scenes
from drawing import Picture
from scipy.ndimage import laplace
from skimage.restoration import unwrap_phase

import minergy as mg

wrapped, truth = scenes.interferogram()

turns = np.arange(16)  # at least as many as the phase spans
model = mg.Model(mg.Grid(wrapped.shape), -laplace(wrapped)[..., None] / np.pi * turns, mg.Quadratic())
result = mg.minimize(model, "layered")
unwrapped = wrapped + 2 * np.pi * result.labels

picture = Picture(4)
picture.image("True phase", truth, "turbo", vmin=-16, vmax=34)
picture.image("Wrapped, with noise", wrapped, "twilight")
for name, phase in ("scikit-image", unwrap_phase(wrapped, rng=0)), (f"minimize, {result.status}", unwrapped):
    phase = phase - np.median(phase - truth)  # the whole is only known up to a constant
    wrong = np.mean(abs(phase - truth) > np.pi)
    picture.image(f"{name}\n{wrong:.1%} off by a turn or more", phase, "turbo", vmin=-16, vmax=34)
picture.save("phase_unwrapping.jpg")
