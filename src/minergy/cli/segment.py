"""`minergy segment`: labels or a cut-out for a picture or a scan, from strokes, a box, probabilities or no hint."""

from typing import Any

import click

from minergy.cli.large import or_by_block
from minergy.cli.shell import (
    FILE,
    Job,
    check_outputs,
    common_options,
    connectivity_option,
    lengths,
    memory_option,
    spacing_option,
)
from minergy.cli.soft import Soft, soft_options

_SETTINGS = ("smoothness", "time_smoothness", "locality", "bias", "connectivity", "solver", "memory_limit")
_SHAPE = ("metric", "flux", "continuous", "curvature", "repulsion", "convex", "star", "connected", "nested", "apart")
_FRAMES = click.Choice(["time", "channels", "slices"])
_METRICS = click.Choice(["contrast", "scalar", "riemannian"])


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> float | list[float] | None:
    if text is None:
        return None
    numbers = [click.FLOAT(part) for part in text.split(",")]
    return numbers[0] if len(numbers) == 1 else numbers


def _margins(context: click.Context, parameter: click.Parameter, text: str | None) -> float | list[float | None] | None:
    """Parse one margin for all classes, or one for each, where "-" is a class that lies in no other."""
    parts = (text or "").replace(",", " ").split()
    try:
        margins = [None if part.lower() in ("-", "none") else float(part) for part in parts]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of margins such as 2 or -,1.5") from None
    return margins[0] if len(margins) == 1 else margins or None


@click.command()
@click.argument("image", type=FILE, required=False)
@click.option("-b", "--box", callback=lengths, metavar="X0,Y0,X1,Y1", help="Around the object; add Z0, Z1 for a scan.")
@click.option("-s", "--seeds", type=FILE, help="Strokes: a label image (0 is unmarked), or one colour per class.")
@click.option("-p", "--probabilities", type=FILE, help="Probabilities of each class, or of the foreground.")
@click.option("-r", "--rough", type=FILE, help="A rough mask or label image, to be drawn to the image's edges.")
@click.option("--bias", callback=_numbers, metavar="NATS[,...]", help="In favour of each class, or of the second.")
@click.option("-o", "--output", type=FILE, help="Write the labels: .png, .tif, .nii.gz, .seg.nrrd, .mha, .zarr, .npy.")
@click.option("-c", "--cut-out", "--cutout", type=FILE, help="Write the object on a clear background: .png or .tif.")
@click.option("--overlay", "--picture", type=FILE, help="Write a picture of the result: .png, .jpg or .tif.")
@click.option("--object", type=click.IntRange(0), metavar="LABEL", help="The object's label.  [default: highest]")
@click.option("--mask", type=FILE, help="Segment only where this image is not 0, and write 0 elsewhere.")
@click.option("--smoothness", type=float, metavar="LENGTH", help="The cost of a boundary, in the units of the spacing.")
@click.option("--locality", default=7.0, show_default=True, help="How closely classes keep to their strokes.")
@connectivity_option
@spacing_option
@click.option("--frames", type=_FRAMES, help="What to take the frames of a time series for.")
@click.option(
    "--time-smoothness", type=float, metavar="NATS", help="The cost of a change between frames.  [default: up to 1]"
)
@click.option("--label-axis", type=int, metavar="N", help="The axis of classes in the probabilities.  [default: last]")
@click.option("--metric", type=_METRICS, help="How edges make a boundary cheap.  [default: contrast]")
@click.option("--flux", type=float, help="Follow thin bright objects, or dark ones if negative. Try 1.")
@click.option("--continuous", is_flag=True, help="Measure boundaries free of the grid's directions.")
@click.option("--volume", callback=lengths, metavar="SIZE[,MOST]", help="The object's area or volume, or a range.")
@click.option("--like", "--histogram", type=FILE, help="Match the histogram of this image's opaque pixels.")
@click.option("--curvature", type=float, metavar="NATS", help="The cost of each corner of the boundary.")
@click.option("--repulsion", type=float, metavar="LENGTH", help="What a boundary earns along a strong edge.")
@click.option("--convex", is_flag=True, help="Find a convex object.")
@click.option("--star", is_flag=True, help="Keep each object star-shaped around its strokes.")
@click.option("--connected", is_flag=True, help="Allow no part of any class that touches none of its strokes.")
@click.option(
    "--nested", callback=_margins, metavar="MARGIN,...", help="Put each class inside the one before; - skips."
)
@click.option("--apart", type=float, metavar="LENGTH", help="The least distance between two objects.")
@soft_options
@click.option("--solver", metavar="NAME", help="`minergy info` lists the choices.  [default: auto]")
@memory_option
@common_options
@or_by_block
def segment(
    image: str | None,
    box: tuple[float, ...] | None,
    seeds: str | None,
    probabilities: str | None,
    rough: str | None,
    output: str | None,
    cut_out: str | None,
    overlay: str | None,
    object: int | None,
    mask: str | None,
    spacing: tuple[float, ...] | None,
    frames: str | None,
    label_axis: int | None,
    volume: tuple[float, ...] | None,
    like: str | None,
    **rest: Any,
) -> None:
    """Segment a picture or a scan from a box, a few strokes, probabilities, a rough mask, or no hint at all.

    IMAGE is PNG, JPEG, TIFF, NIfTI, NRRD, MetaImage, Zarr, HDF5, .npy or a folder of DICOM slices; with
    --probabilities it is optional. Strokes may be painted on black, on a transparent layer or on a copy of the
    picture. The labels keep the scan's geometry. From Zarr or HDF5 to Zarr, the scan is solved by block.

    \b
        minergy segment photo.jpg --box 40,25,410,300 --cut-out object.png
        minergy segment photo.jpg --seeds strokes.png -o labels.png --overlay look.jpg
        minergy segment scan.nii.gz --probabilities softmax.nii.gz -o labels.nii.gz
    """
    if probabilities is not None and (seeds is not None or box is not None):
        raise click.UsageError("--probabilities goes with neither --seeds nor --box")
    if rough is not None and (seeds, box, probabilities) != (None, None, None):
        raise click.UsageError("--rough goes with none of --seeds, --box and --probabilities")
    if rest["time_smoothness"] is not None and frames != "time":
        raise click.UsageError("--time-smoothness goes with --frames time")
    if image is None and (probabilities is None or cut_out is not None or like is not None):
        raise click.UsageError("give the IMAGE to segment")
    soft = Soft.take(rest, probabilities is not None, frames)
    outputs = [output, cut_out, overlay, *soft.outputs]
    if all(path is None for path in outputs):
        raise click.UsageError("give -o FILE for the labels, --cut-out FILE for the object, or --overlay FILE")
    check_outputs(outputs, [image, seeds, probabilities, rough, mask, like])
    settings = {name: value for name in _SETTINGS + _SHAPE if (value := rest.pop(name)) is not None}
    if volume is not None:
        settings["volume"] = volume[0] if len(volume) == 1 else volume

    import numpy as np

    from minergy.cli import hints, rasters, summary
    from minergy.io.images.formats import check_format, write_image

    with Job(**rest) as job:
        hint = hints.read(image, box, seeds, probabilities, rough, label_axis, object, frames, mask)
        scan, dtype = rasters.with_spacing(hint.scan, spacing), np.min_scalar_type(hint.highest)
        if all(given is None for given in (box, seeds, probabilities, rough, mask, spacing)):
            rasters.refuse_ambiguous(scan)
        if output is not None:
            check_format(output, scan, dtype)
        rasters.check_picture(overlay)
        rasters.check_cut_out(cut_out, scan)
        soft.check_formats(scan, hint.arguments.get("probabilities"))
        result = job.solve(
            soft.segment,
            None if image is None else scan.visible(),
            **hint.arguments,
            **settings,
            mask=rasters.read_mask(mask, scan),
            spacing=rasters.spacing_of(scan, spacing),
            channel_axis=-1 if scan.has_channels or scan.opacity is not None else None,
            time_axis=hints.time_axis(scan, frames),
            histogram=None if like is None else hints.histogram(like, scan),
        )
        job.require_finished(result, *outputs)
        soft.write(result, scan)
        if output is not None:
            rasters.write_labels(output, np.maximum(result.labels, 0).astype(dtype), scan, hint.segments)
        if cut_out is not None:
            write_image(cut_out, rasters.cut_out(scan, result.labels == hint.object), rasters.in_colour(scan))
        if overlay is not None:
            rasters.write_view(overlay, rasters.draw(scan, result.labels, hint.marks, hint.colours), scan)
    lines, classes = summary.legend(result.labels, scan.geometry, hint.colours, hint.segments)
    facts: dict[str, Any] = {"classes": classes}
    if (confidence := getattr(result, "confidence", None)) is not None:
        line, facts["unsure"] = summary.doubt(confidence, scan.geometry)
        lines.append(line)
    job.report(result.energy, result.bound, result.status, result.solver, *lines, **facts)
