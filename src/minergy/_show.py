"""Answers as small tables, in text for a terminal and in HTML for a notebook. No array is printed or loaded whole."""

import base64
import html
import io
import math
from typing import Any

import numpy as np

from minergy._arrays import Array, Number

Rows = dict[str, str]

# Okabe and Ito's colours, which people with colour blindness can tell apart.
PALETTE = [(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (86, 180, 233)]
RAMP = [(30, 20, 90), (40, 100, 170), (40, 170, 150), (170, 210, 70), (255, 235, 130)]
_SIDE = 192  # pixels along the longer side of a picture


def shown_gap(result: Any) -> float:
    """The gap of a `Result`. What a proof leaves is only its bound's allowance for rounding, and reads as 0."""
    return 0.0 if result.status == "optimal" else float(result.gap)


def result_rows(result: Any) -> Rows:
    """What there is to say about a `Result`."""
    rows = {"status": result.status, "energy": _number(result.energy), "bound": "none"}
    if result.bound > -math.inf:
        rows["bound"] = _number(result.bound)
    if (gap := shown_gap(result)) < math.inf:
        rows["gap"] = f"{100 * gap:.3g}%" if gap < 1 else f"{gap:,.0%}"
    if result.status != "optimal" and any(result.proven.strides) and (proven := np.count_nonzero(result.proven)):
        rows["proven"] = f"{proven:,} of {result.proven.size:,} sites"
    return rows | {"solver": result.solver, "labels": _described(result.labels)}


def cut_rows(cut: Any, side: Array | None = None) -> Rows:
    """What there is to say about a cut. `side` stands in for a source side that is not an array."""
    side = cut.source_side if side is None else side
    rows = {"status": cut.status, "value": _number(cut.value)}
    if cut.status != "optimal":
        rows["bound"] = _number(cut.bound)
    return rows | {"source side": f"{np.count_nonzero(side):,} of {side.size:,} nodes"}


def text_table(rows: Rows) -> str:
    """One line per row, with the values aligned."""
    width = max(map(len, rows))
    return "\n".join(f"{name:>{width}}: {value}" for name, value in rows.items())


def html_table(title: str, rows: Rows, labels: Any) -> str:
    """The rows, beside a picture of 2-D labels or of the middle slice of 3-D ones."""
    cells = "".join(
        f'<tr><th style="text-align:right">{html.escape(name)}</th>'
        f'<td style="text-align:left">{html.escape(value)}</td></tr>'
        for name, value in rows.items()
    )
    table = f"<table><caption>{html.escape(title)}</caption>{cells}</table>"
    return f'<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:center">{table}{_picture(labels)}</div>'


def _number(value: Number) -> str:
    return f"{value:,.10g}" if isinstance(value, float) else f"{value:,}"


def _described(labels: Any) -> str:
    text = f"shape {tuple(labels.shape)}"
    if not _in_memory(labels):
        return f"{text}, in a store"
    if not labels.size:
        return text
    low, high = (end.reduce(labels, None) for end in (np.fmin, np.fmax))  # real labels are NaN outside the mask
    return f"{text}, from {low:.6g} to {high:.6g}"


def _in_memory(labels: Any) -> bool:
    return isinstance(labels, np.ndarray) and not isinstance(labels, np.memmap)


def _picture(labels: Any) -> str:
    if not (_in_memory(labels) and labels.ndim in (2, 3) and labels.size):
        return ""
    from PIL import Image

    plane, caption = labels, "labels"
    if labels.ndim == 3:  # the shortest axis holds a scan's slices, a batch's images or a picture's channels
        axis = int(np.argmin(labels.shape))
        plane, caption = np.moveaxis(labels, axis, 0)[labels.shape[axis] // 2], f"the middle slice of axis {axis}"
    step = -(-max(plane.shape) // _SIDE)
    plane, file = plane[::step, ::step], io.BytesIO()
    Image.fromarray(_coloured(plane)).save(file, "PNG")
    height, width = (-(-side * _SIDE // max(plane.shape)) for side in plane.shape)
    return (
        f'<img alt="{caption}" title="{caption}" width="{width}" height="{height}" style="image-rendering:pixelated" '
        f'src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'
    )


def _coloured(plane: Array) -> Array:
    """RGB with a colour for each of a few values, or else a ramp over their order. Sites outside a mask are grey."""
    real = plane.dtype.kind == "f"
    values, ranks = np.unique(np.where(np.isnan(plane), -np.inf, plane) if real else plane, return_inverse=True)
    count = len(values) - (outside := int(values[0] == (-np.inf if real else -1)))
    stops = np.linspace(0, len(RAMP) - 1, count)
    ramp = np.transpose([np.interp(stops, range(len(RAMP)), channel) for channel in np.transpose(RAMP)])
    colours = [(128, 128, 128)] * outside + list(PALETTE if count <= len(PALETTE) else ramp)
    return np.asarray(np.array(colours, np.uint8)[ranks.reshape(plane.shape)])
