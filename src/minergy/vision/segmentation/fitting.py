"""`segment`'s smoothness and biases from a few labelled cases, by a compass search on the error itself.

With so few settings that is quick, and needs no surrogate for the error. The defaults are where it starts, so the
result is never worse on the cases given. The default smoothness adapts to each image, and a fixed one that wins by
chance on a few cases loses much on others. So a fixed one must win by more than the cases differ.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from minergy._arrays import Array, as_indices, as_numbers, check_shape
from minergy._run import Callback, Run
from minergy.errors import InputError
from minergy.vision.segmentation.request import Request
from minergy.vision.segmentation.segment import segment, segment_model

_RUNGS = range(-1, 12, 2)  # the smoothnesses that are tried first, as powers of two in pixels
_STEPS = 1.0, 0.5, 0.25  # in such powers, and in nats
_LARGEST = 16  # of either
_CLEAR = 2  # standard errors of the mean gain


class _Point(NamedTuple):
    """A power of two, or None for the default smoothness; and a bias for each class, of which the first stays 0."""

    power: float | None
    bias: tuple[float, ...]


def fit_segment(
    cases: Sequence[Mapping[str, Any]],
    truths: Sequence[ArrayLike],
    *,
    loss: Literal["errors", "dice"] = "errors",
    time_limit: float | None = None,
    callback: Callback | None = None,
    **shared: Any,
) -> dict[str, Any]:
    """The `smoothness`, and with probabilities or rough masks the `bias`, with which `segment` does best on some cases.

    Parameters
    ----------
    cases : for each case the arguments of `segment`, such as `{"image": photo, "probabilities": chances}`.
    truths : for each case the labels that `segment` should return. Negative sites do not count.
    loss : "errors" is the share of wrong sites. "dice" is 1 less the mean overlap of the classes, for small objects.
    time_limit, callback : as in `minimize`, for the whole search. A search that is stopped returns its best so far.
    **shared : further arguments of `segment` for all cases, with `threads` and `memory_limit`. A `smoothness` or
        `bias` given here is kept as it is.

    Returns
    -------
    Keyword arguments for `segment`. The smoothness is None, which adapts to each image, unless a fixed one did clearly
    better.

    Examples
    --------
    >>> truth = np.pad(np.ones((8, 8), int), 6)
    >>> timid = {"probabilities": 0.1 + 0.3 * truth}
    >>> settings = fit_segment([timid], [truth])
    >>> int(segment(**timid).labels.sum()), int(segment(**timid, **settings).labels.sum())
    (0, 64)
    """
    run = Run(None, time_limit, None, callback)
    if loss not in ("errors", "dice"):
        raise InputError(f"loss is {loss!r}; it must be 'errors' or 'dice'")
    if isinstance(cases, Mapping) or not len(cases) or not all(isinstance(case, Mapping) for case in cases):
        raise InputError("cases must be a list with a dict of segment's arguments for each case")
    if len(truths) != len(cases):
        raise InputError(f"there are {len(cases)} cases, but {len(truths)} truths")
    search = _Search([{**shared, **case} for case in cases], truths, loss, run)
    with suppress(_Interrupted):
        search.explore()
    return search.settings(search.best)


class _Interrupted(Exception):
    """The time limit or the callback has ended the search."""


class _Search:
    def __init__(self, cases: list[dict[str, Any]], truths: Sequence[ArrayLike], loss: str, run: Run) -> None:
        self._cases, self._loss, self._run = cases, loss, run
        self._truths = [as_indices(truth, f"truths[{i}]", -(2**62), 2**62) for i, truth in enumerate(truths)]
        self._fits_smoothness = all(case.get("smoothness") is None for case in cases)
        self._pixel = float(np.median([as_numbers(_or(case.get("spacing"), 1), "spacing").min() for case in cases]))
        self.best, self._least = _Point(None, (0.0,) * _count_biases(cases)), math.inf
        self._tried: dict[_Point, Array] = {}  # the loss of each case
        for i, (case, truth) in enumerate(zip(cases, self._truths, strict=True)):
            _check_values(truth, case, len(self.best.bias), f"truths[{i}]")

    def settings(self, point: _Point) -> dict[str, Any]:
        smoothness = None if point.power is None else self._pixel * 2**point.power
        return ({"smoothness": smoothness} if self._fits_smoothness else {}) | (
            {"bias": list(point.bias)} if point.bias else {}
        )

    def explore(self) -> None:
        """Descend from the defaults, and from the best of some smoothnesses."""
        self._descend(self.best)
        if self._fits_smoothness:
            start = self.best._replace(power=_RUNGS[0])
            for power in _RUNGS:
                rung = start._replace(power=power)
                if self._error(rung) < self._error(start):
                    start = rung
                elif self._error(rung) > self._error(start):
                    break
            self._descend(start)

    def _descend(self, here: _Point) -> None:
        """With each size of step, walk along each setting for as long as that helps."""
        least = self._error(here)
        for step in _STEPS:
            for axis in range(here.power is None, max(len(here.bias), 1)):
                start = here
                for change in (step, -step):
                    while (there := _moved(here, axis, change)) is not None and self._error(there) < least:
                        here, least = there, self._error(there)
                    if here != start:
                        break

    def _error(self, point: _Point) -> float:
        """The mean loss, which is found once."""
        if point not in self._tried:
            losses = np.array([self._case_loss(i, point) for i in range(len(self._cases))])
            self._tried[point] = losses
            gives_up_adapting = point.power is not None and self.best.power is None
            if losses.mean() < self._least and (not gives_up_adapting or _is_clear(self._tried[self.best] - losses)):
                self.best, self._least = point, float(losses.mean())
        return float(self._tried[point].mean())

    def _case_loss(self, i: int, point: _Point) -> float:
        if self._must_stop():
            raise _Interrupted
        arguments: dict[str, Any] = {"callback": self._must_stop, **self._cases[i], **self.settings(point)}
        try:
            labels = segment(**arguments).labels
        except InputError as error:
            raise type(error)(f"cases[{i}]: {error}") from None
        if self._run.interruption:
            raise _Interrupted
        check_shape(self._truths[i], f"truths[{i}]", labels.shape)
        return _loss(labels, self._truths[i], self._loss)

    def _must_stop(self, _: object = None) -> bool:
        return bool(self._run.interruption) or self._run.interrupts("fit", self._least)


def _is_clear(gains: Array) -> bool:
    """Whether the cases agree that there is a gain. A single case has to be believed."""
    return len(gains) == 1 or bool(gains.mean() > _CLEAR * gains.std(ddof=1) / math.sqrt(len(gains)))


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


def _moved(point: _Point, axis: int, change: float) -> _Point | None:
    """Axis 0 is the smoothness, and any other the bias of that class."""
    values = [point.power or 0, *point.bias[1:]]
    values[axis] += change
    if abs(values[axis]) > _LARGEST:
        return None
    return _Point(None if point.power is None else values[0], (*point.bias[:1], *values[1:]))


def _count_biases(cases: list[dict[str, Any]]) -> int:
    """The number of classes, or 0 if there are no biases to fit."""
    is_soft = all(case.get("probabilities") is not None or case.get("rough") is not None for case in cases)
    if not is_soft or any(case.get("bias") is not None for case in cases):
        return 0
    counts = set(map(_count_classes, cases))
    if len(counts) > 1:
        raise InputError(f"the cases have {sorted(counts)} classes; to fit biases, all need the same")
    return counts.pop()


def _count_classes(case: dict[str, Any]) -> int:
    return segment_model(**{name: value for name, value in case.items() if name in Request._fields}).n_labels


def _check_values(truth: Array, case: dict[str, Any], biases: int, name: str) -> None:
    """A mask of 0 and 255 for labels of 0 and 1 would be fitted without a word, and wrongly."""
    given = _or(case.get("rough"), case.get("seeds") if case.get("box") is None else None)
    if given is not None:
        known = np.unique(as_numbers(given, "the hint"))
        known = known if case.get("rough") is not None else known[known > 0]
    else:
        known = np.arange(2 if case.get("probabilities") is None else biases or _count_classes(case))
    if (strange := np.setdiff1d(truth[truth >= 0], known)).size:
        raise InputError(f"{name} holds {strange[0]}, which segment cannot return there; -1 marks what does not count")


def _loss(labels: Array, truth: Array, kind: str) -> float:
    counts = (truth >= 0) & (labels >= 0)
    found, wanted = labels[counts], truth[counts]
    if kind == "errors" or not found.size:
        return np.count_nonzero(found != wanted) / max(found.size, 1)
    pairs = ((found == value, wanted == value) for value in np.union1d(found, wanted))
    return float(np.mean([(a != b).sum() / (a.sum() + b.sum()) for a, b in pairs]))
