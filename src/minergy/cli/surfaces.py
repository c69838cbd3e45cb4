"""`minergy surfaces`: layers through a picture or a scan, or closed walls around a centre."""

from typing import TYPE_CHECKING, Any

import click

from minergy.cli.shell import FILE, Job, check_outputs, common_options, lengths, memory_option, spacing_option
from minergy.errors import FileError, InputError

if TYPE_CHECKING:
    from minergy.io.images.raster import Raster
    from minergy.vision import Rays

Lists = list[tuple[float, ...]]


def _lists(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Lists:
    return [lengths(context, parameter, text) or () for text in texts]


@click.command()
@click.argument("image", type=FILE)
@click.option(
    "-e", "--edges", required=True, metavar="KIND,...", help="For each surface: rising, falling, bright, dark."
)
@click.option("-o", "--output", type=FILE, help="Write the labels of the layers, with the geometry of IMAGE.")
@click.option("--heights", type=FILE, help="Write the heights, one row for each surface: .npy.")
@click.option("--overlay", "--picture", type=FILE, help="Write a picture of the result: .png, .jpg or .tif.")
@click.option("--step", type=click.IntRange(0), default=1, show_default=True, help="The steepest slope, in pixels.")
@click.option(
    "--gaps", multiple=True, callback=_lists, metavar="LEAST,MOST", help="Pixels between surfaces; repeatable."
)
@click.option("--smoothness", default=0.0, show_default=True, help="The cost of a slope of 1; a missed edge costs 250.")
@click.option("--sigma", default=1.0, show_default=True, help="The blur before edges are measured, in pixels.")
@click.option("--axis", type=click.Choice(["x", "y", "z"]), help="The axis across the layers.  [pictures: y]")
@click.option("--periodic", is_flag=True, help="Join the last column to the first.")
@click.option(
    "--centre", "--center", multiple=True, callback=_lists, metavar="X,Y", help="Find walls around this point."
)
@click.option("--radius", type=float, metavar="LENGTH", help="How far from the centre, in the units of the spacing.")
@click.option("--angles", default=180, show_default=True, help="The number of rays around a centre.")
@spacing_option
@memory_option
@common_options
def surfaces(
    image: str,
    edges: str,
    output: str | None,
    heights: str | None,
    overlay: str | None,
    step: int,
    gaps: Lists,
    smoothness: float,
    sigma: float,
    axis: str | None,
    periodic: bool,
    centre: Lists,
    radius: float | None,
    angles: int,
    spacing: tuple[float, ...] | None,
    memory_limit: float | None,
    **common: Any,
) -> None:
    """Find layers, as in a retina, or closed walls, as around a vessel.

    Name the edges in the order in which a column meets them: from the top of a picture down, or from the centre
    outwards. "rising" goes from dark to bright; "bright" and "dark" are thin lines. In a scan, repeat --centre X,Y,Z
    for points along the vessel.

    \b
        minergy surfaces retina.png -e rising,falling,rising --gaps 5,60 -o layers.png --overlay look.png
        minergy surfaces vessel.png -e rising,falling --centre 120,96 --radius 50 --gaps 3,15 -o walls.png
    """
    if output is None and heights is None and overlay is None:
        raise click.UsageError("give -o FILE for the labels, --heights FILE, or --overlay FILE")
    if bool(centre) != (radius is not None) or (centre and axis):
        raise click.UsageError("--centre and --radius go together, and in place of --axis")
    if any(len(pair) != 2 for pair in gaps):
        raise click.UsageError("--gaps takes two numbers, such as 5,40 or 5,inf")
    if heights is not None and not heights.lower().endswith(".npy"):
        raise FileError(f"cannot write {heights}: the name for --heights must end in .npy")
    check_outputs([output, heights, overlay], [image])

    import numpy as np

    from minergy import vision
    from minergy.cli import rasters, summary
    from minergy.io.files import seekable_output
    from minergy.io.geometry import X_LAST
    from minergy.io.images.formats import check_format, read_image

    kinds = edges.lower().replace(",", " ").split()
    dtype = np.min_scalar_type(len(kinds))
    with Job(**common) as job:
        scan = rasters.with_spacing(rasters.with_likely_channels(read_image(image)), spacing)
        if len(scan.shape) not in (2, 3) or "t" in scan.axes:
            raise FileError(f"{scan.name} has shape {scan.shape} and axes {scan.axes}; expected one picture or volume")
        if spacing is None:
            rasters.refuse_ambiguous(scan)
        if output is not None:
            check_format(output, scan, dtype)
        rasters.check_picture(overlay)
        grey = scan.pixels.mean(axis=-1, dtype=np.float32) if scan.has_channels else scan.pixels
        xyz = scan.geometry.order(X_LAST)[::-1]
        rays = None if radius is None else _rays(scan, xyz, centre, radius, angles, rasters.spacing_of(scan, spacing))
        across = -1 if rays else _across(scan, xyz, axis)
        costs = vision.edge_costs(rays.sample(grey) if rays else grey, kinds, axis=across, sigma=sigma)
        result = job.solve(
            vision.surfaces,
            costs,
            step=step,
            gaps=gaps[0] if len(gaps) == 1 else gaps or None,
            smoothness=smoothness,
            periodic=rays.periodic if rays else periodic,
            memory_limit=memory_limit,
        )
        job.require_finished(result, output, heights, overlay)
        if rays:
            labels = rays.fill(result.labels, scan.shape).astype(dtype)
        else:
            passed = (np.arange(costs.shape[-1]) >= surface[..., None] for surface in result.labels)
            labels = np.moveaxis(sum(passed, np.zeros(costs.shape[1:], dtype)), -1, across)
        if output is not None:
            rasters.write_labels(output, labels, scan)
        if heights is not None:
            with seekable_output(heights) as stream:
                np.save(stream, result.labels)
        if overlay is not None:
            rasters.write_view(overlay, rasters.draw(scan, labels, None, {}), scan)
    lines, classes = summary.legend(labels, scan.geometry, {})
    job.report(result.energy, result.bound, result.status, result.solver, *lines, classes=classes)


def _across(scan: "Raster", xyz: list[int], axis: str | None) -> int:
    """The array's axis along which the columns run."""
    if axis is None and len(xyz) == 3:
        raise InputError(f"{scan.name} is a volume; say which axis runs across the layers, with --axis x, y or z")
    if axis == "z" and len(xyz) == 2:
        raise InputError(f"--axis is z, but {scan.name} is a flat picture")
    return xyz["xyz".index(axis or "y")]


def _rays(
    scan: "Raster", xyz: list[int], centre: Lists, radius: float, angles: int, steps: tuple[float, ...]
) -> "Rays":
    """Rays around a point, or around a line through several points that is sampled once in each voxel."""
    import numpy as np

    from minergy.vision import Rays

    if any(len(point) != len(xyz) for point in centre) or (len(centre) > 1) != (len(xyz) == 3):
        wanted = "one --centre X,Y" if len(xyz) == 2 else "--centre X,Y,Z twice or more"
        raise InputError(f"{scan.name} has shape {scan.shape}; give {wanted}")
    points = np.array(centre)[:, np.argsort(xyz)]
    if not ((points >= -0.5) & (points <= np.array(scan.shape) - 0.5)).all():
        size = " x ".join(str(scan.shape[axis]) for axis in xyz)
        raise InputError(f"a --centre lies outside {scan.name}, which is {size}; give it in pixels, with x first")
    if len(points) == 1:
        return Rays(points[0], radius, angles=angles, spacing=steps)
    walked = np.r_[0, abs(np.diff(points, axis=0)).max(axis=1).cumsum()]
    stops = np.linspace(0, walked[-1], max(int(np.ceil(walked[-1])) + 1, 2))
    line = np.stack([np.interp(stops, walked, coordinates) for coordinates in points.T], axis=-1)
    return Rays(line, radius, angles=angles, spacing=steps)
