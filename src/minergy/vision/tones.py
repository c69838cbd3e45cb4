"""The two tones of a blurred and noisy picture, by their likelihood summed over all labellings.

A thin stroke never reaches its tone, and the best single labelling favours too high a contrast: it then draws
shorter outlines, and fits the noise with dots. So labellings are sampled instead. Stochastic EM fits the tones, the
noise and an Ising prior to them in turn, from several contrasts, and the run with the least free energy wins.
"""

import math
from typing import NamedTuple

import numpy as np

from minergy._arrays import Array
from minergy._jit import inline, kernel, unsigned
from minergy.topology import Grid
from minergy.vision.crofton import offset_weights
from minergy.vision.filters import convolved

Tones = tuple[float, float]

_PATCH = 2500  # sites
_STARTS, _STRETCH = 5, 3  # contrasts to try, up to this many times what the picture shows
_ROUNDS, _AVERAGED, _SWEEPS = 40, 16, 4
_FIRST_FLIP, _COOLING = 3, 0.8  # the nats of a wrong site at first; a clean picture would else freeze at once
_CLOSER = 0.87, 1, 1.15  # contrasts to try next, as multiples of the best
_PARSIMONY = 10  # nats per e-fold of contrast: where the picture cannot tell, the tones stay near what it shows
_COUPLING, _STIFFNESS = 1.5, 10  # the prior's first log odds per unit of boundary, and how firmly it keeps to them
_LEAST_VARIANCE = 1e-5  # of the noise, as a share of the picture's


class _Sample(NamedTuple):
    """A labelling of a padded patch, flattened.

    Label 1 at p adds `contrast * taps[k] * gain[q]` to the picture at q = p + steps[k]. `prior` has a coupling for
    each step of `near`, and then the log odds of label 1 between balanced neighbours.
    """

    sites: Array
    labels: Array
    residual: Array
    gain: Array
    steps: Array
    taps: Array
    near: Array
    prior: Array


class _Fit(NamedTuple):
    """A free energy in nats, inf if a label died out; the tone of label 0; and how much brighter label 1 is."""

    energy: float
    ground: float
    contrast: float


def estimated_tones(pixels: Array, blur: Array, coverage: Array) -> Tones:
    """The darker and the brighter tone. `coverage` is the share of each site's kernel inside, or inf if unknown."""
    known = coverage < np.inf
    values = pixels[known]
    if not values.size or values.min() == values.max():
        flat = float(values.max(initial=0) or values.min(initial=0))
        return flat, flat + (abs(flat) or 1)
    least, most = _plausible(values)
    known &= (least <= pixels) & (pixels <= most)
    low, span = float(pixels[known].min()), float(np.ptp(pixels[known]))
    pixels = np.where(known, pixels - low, 0) / span

    # Unlike the pixels, their blur tells faint ink from noise.
    smooth = convolved(pixels, blur) / np.maximum(convolved(1.0 * known, blur), 1e-300)
    patch = _busiest(smooth, known, 3 * max(blur.shape))
    pixels, smooth, coverage = pixels[patch], smooth[patch], coverage[patch]
    known = known[patch] & np.isclose(coverage, convolved(np.ones(pixels.shape), blur))
    if not known.any() or min(np.ptp(pixels[known]), np.ptp(smooth[known])) < 1e-9:
        return low, low + span
    sign = 1 if np.mean((smooth[known] - smooth[known].mean()) ** 3) >= 0 else -1  # label 1 is to be the rarer
    ground, contrast = _likeliest(sign * pixels, sign * smooth, blur, known / coverage) or (0, sign)
    dark, bright = sorted(low + span * sign * tone for tone in (ground, ground + contrast))
    return (dark, bright) if dark < bright else (low, low + span)


def _plausible(values: Array) -> Tones:
    """A range that leaves out only hot and dead pixels. A blur spreads anything real over several."""
    few = min(2 + len(values) // 10_000, (len(values) - 1) // 4)
    low, high = np.partition(values, [few, -1 - few])[[few, -1 - few]].tolist()
    return (2 * low - high, 2 * high - low) if low < high else (-math.inf, math.inf)


def _busiest(smooth: Array, known: Array, least_side: int) -> tuple[slice, ...]:
    """The patch whose known values vary most."""
    sides, room = [0] * smooth.ndim, _PATCH
    for done, axis in enumerate(np.argsort(smooth.shape)):
        sides[axis] = min(max(round(room ** (1 / (smooth.ndim - done))), least_side), smooth.shape[axis])
        room //= sides[axis]
    windows = [
        [slice(i, i + side) for i in (*range(0, n - side, (side + 1) // 2), n - side)]
        for n, side in zip(smooth.shape, sides, strict=True)
    ]

    def summed(values: Array) -> Array:
        for spans in windows:
            values = np.stack([values[span].sum(axis=0, dtype=np.float64) for span in spans], axis=-1)
        return values

    values = smooth * known
    scatter = summed(values * values) - summed(values) ** 2 / np.maximum(summed(known), 1)
    return tuple(spans[i] for spans, i in zip(windows, np.unravel_index(scatter.argmax(), scatter.shape), strict=True))


def _likeliest(pixels: Array, smooth: Array, blur: Array, gain: Array) -> tuple[float, float] | None:
    """The tone of label 0, and how much brighter label 1 is."""
    known = gain > 0
    values, shades = pixels[known], smooth[known]
    middle = (shades.min() + shades.max()) / 2
    for _ in range(4):
        middle = (shades[shades <= middle].mean() + shades[shades >= middle].mean()) / 2
    first = _fitted((convolved(1.0 * (smooth > middle), blur) * gain)[known], values)
    if first is None:
        return None
    ground, least = first
    contrasts = np.geomspace(least, _STRETCH * max(least, shades.max() - ground), _STARTS)
    best = min(_stochastic_em(pixels, blur, gain, ground, contrast) for contrast in contrasts)
    if best.energy == math.inf:
        return first
    return min(best, *(_stochastic_em(pixels, blur, gain, best.ground, best.contrast * x) for x in _CLOSER))[1:]


def _fitted(shares: Array, values: Array) -> tuple[float, float] | None:
    """The line through the values over their shares of label 1, if it rises."""
    mean = shares.mean()
    centred = shares - mean
    scatter, rise = centred @ centred, centred @ values
    if min(scatter, rise) < 1e-9:
        return None
    return float(values.mean() - mean * rise / scatter), float(rise / scatter)


def _stochastic_em(pixels: Array, blur: Array, gain: Array, ground: float, contrast: float) -> _Fit:
    """One run from these tones, averaged over its last rounds."""
    labels = 1.0 * ((pixels > ground + contrast / 2) & (gain > 0))
    s, context = _sample(labels, blur, gain)
    seen, values, shares = np.flatnonzero(s.gain), pixels[gain > 0], (convolved(labels, blur) * gain)[gain > 0]
    first_prior, floor, rng = s.prior.copy(), _LEAST_VARIANCE * values.var(), np.random.default_rng(0)
    noise, history = rng.logistic(size=(_SWEEPS + 1) * len(s.sites)), []
    warmth = s.taps @ s.taps / (2 * _FIRST_FLIP)
    for turn in range(_ROUNDS):
        s.residual[seen] = errors = values - ground - contrast * shares
        misfit = max(errors @ errors / len(errors), floor)
        variance = max(misfit, contrast**2 * warmth * _COOLING**turn)
        entropy = _sweep(s, contrast, variance, noise[rng.integers(len(s.sites)) :])
        shares = (values - ground - s.residual[seen]) / contrast
        if (fit := _fitted(shares, values)) is None:
            return _Fit(math.inf, ground, contrast)
        ground, contrast = fit
        if turn % 2:
            _refit_prior(s, first_prior)
        if turn >= _ROUNDS - _AVERAGED:
            history.append((len(values) / 2 * math.log(misfit) + _code_length(s, context) - entropy, *fit))
    energy, ground, contrast = np.mean(history, axis=0).tolist()
    return _Fit(energy + _PARSIMONY * math.log(contrast), ground, contrast)


def _sample(labels: Array, blur: Array, gain: Array) -> tuple[_Sample, Array]:
    """The state, and the steps back to the sites from which `_code_length` predicts a label."""
    margins = [(max(n // 2, 2),) * 2 for n in blur.shape]
    inside, labels, gain = (np.pad(plane, margins) for plane in (np.ones(labels.shape, bool), labels, gain))
    strides = np.array([math.prod(inside.shape[axis + 1 :]) for axis in range(inside.ndim)])
    grid = Grid(inside.shape, min(inside.ndim, 2))
    near = abs(grid.offsets @ strides)
    steps = (np.argwhere(blur) - np.array(blur.shape) // 2) @ strides
    prior = np.append(_COUPLING * offset_weights(grid), 0)
    planes = labels.ravel(), np.zeros(labels.size), gain.ravel()
    return _Sample(np.flatnonzero(inside), *planes, steps, blur[blur > 0], near, prior), np.r_[near, 2 * strides][:9]


def _refit_prior(s: _Sample, first: Array) -> None:
    """One damped Newton step on the pseudo-likelihood."""
    pulls = s.labels[s.sites + s.near[:, None]] + s.labels[s.sites - s.near[:, None]] - 1
    features = np.vstack([pulls, np.ones(len(s.sites))])
    chance = (1 + np.tanh(s.prior @ features / 2)) / 2
    curvature = (features * (chance * (1 - chance) + 0.01)) @ features.T + _STIFFNESS * np.eye(len(first))
    s.prior[:] += np.linalg.solve(curvature, features @ (s.labels[s.sites] - chance) - _STIFFNESS * (s.prior - first))


def _code_length(s: _Sample, context: Array) -> float:
    """The nats of an adaptive code for the labels. It stands in for the prior, whose normalisation is out of reach."""
    from scipy.special import betaln

    patterns = s.labels[s.sites] + 2.0 ** np.arange(1, len(context) + 1) @ s.labels[s.sites - context[:, None]]
    counts = np.bincount(patterns.astype(np.intp), minlength=2 << len(context)) + 0.5
    return float(np.sum(betaln(0.5, 0.5) - betaln(counts[::2], counts[1::2])))


@inline
def _flip_cost(s: _Sample, p: int, change: float, variance: float) -> float:
    """In nats. `change` is the contrast with the flip's sign."""
    squares, odds = 0.0, s.prior[len(s.near)]
    for k in range(len(s.steps)):
        q = unsigned(p + s.steps[k])
        shift = change * s.taps[k] * s.gain[q]
        squares += shift * (shift - 2 * s.residual[q])
    for k in range(len(s.near)):
        odds += s.prior[k] * (s.labels[unsigned(p + s.near[k])] + s.labels[unsigned(p - s.near[k])] - 1)
    return float(squares / (2 * variance) - (odds if change > 0 else -odds))


@kernel
def _sweep(s: _Sample, contrast: float, variance: float, noise: Array) -> float:
    """Gibbs sweeps, on logistic noise. Returns the entropies of single sites given the rest: at most the joint one."""
    entropy = 0.0
    for sweep in range(_SWEEPS):
        for i in range(len(s.sites)):
            p = s.sites[i]
            sign = 1 - 2 * s.labels[p]
            cost = _flip_cost(s, p, sign * contrast, variance)
            if sweep == 0 and abs(cost) < 10:
                entropy += math.log1p(math.exp(-cost)) + cost / (1 + math.exp(cost))
            if cost < noise[sweep * len(s.sites) + i]:
                s.labels[p] += sign
                for k in range(len(s.steps)):
                    q = unsigned(p + s.steps[k])
                    s.residual[q] -= sign * contrast * s.taps[k] * s.gain[q]
    return entropy
