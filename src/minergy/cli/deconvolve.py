"""`minergy deconvolve`: a two-tone picture or volume without its blur."""

import math
from typing import Any

import click

from minergy.cli.shell import FILE, Job, check_outputs, common_options, lengths, solver_option, tolerance_option


@click.command()
@click.argument("image", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="Write the tones as 0 and 255, in the place of IMAGE.")
@click.option("--kernel", type=FILE, help="An image of the blur, with odd sides.")
@click.option("--gaussian", type=click.FloatRange(0.1, 6), metavar="SIGMA", help="A Gaussian blur, in pixels.")
@click.option(
    "--box", type=click.IntRange(1, 31), metavar="N", help="The mean over N pixels along each axis; N is odd."
)
@click.option("--tones", callback=lengths, metavar="A,B", help="The two values before the blur.  [default: estimated]")
@click.option("--smoothness", type=float, help="The cost of a unit of boundary.  [default: from the noise]")
@click.option("--mask", type=FILE, help="The values at which this image is 0 are unknown.")
@solver_option
@tolerance_option
@common_options
def deconvolve(
    image: str,
    output: str,
    kernel: str | None,
    gaussian: float | None,
    box: int | None,
    tones: tuple[float, ...] | None,
    smoothness: float | None,
    mask: str | None,
    solver: str,
    **common: Any,
) -> None:
    """Recover print, a bar code or another two-tone image from a blurred and noisy one.

    Give the blur by one of --kernel, --gaussian and --box. Of colours the mean is taken.

    \b
        minergy deconvolve blurred.png --gaussian 1.2 -o sharp.png
    """
    if sum(given is not None for given in (kernel, gaussian, box)) != 1:
        raise click.UsageError("give the blur by exactly one of --kernel FILE, --gaussian SIGMA and --box N")
    if box is not None and box % 2 == 0:
        raise click.UsageError(f"--box is {box}; it must be odd, so that the blur has a middle")
    check_outputs([output], [image, kernel, mask])

    import numpy as np

    from minergy import vision
    from minergy.cli import rasters
    from minergy.cli.grey import read_grey
    from minergy.io.images.formats import check_format
    from minergy.vision.task import check_setting

    with Job(**common) as job:
        scan = read_grey(image)
        check_format(output, scan, np.dtype(np.uint8))
        if kernel is not None:
            blur = read_grey(kernel).pixels
        elif gaussian is not None:
            check_setting(gaussian, "--gaussian")
            side = 2 * math.ceil(2.5 * gaussian) + 1
            blur = np.exp(-np.square((np.indices((side,) * len(scan.shape)) - side // 2) / gaussian).sum(axis=0) / 2)
        else:
            blur = np.ones((box or 1,) * len(scan.shape))
        known = rasters.read_mask(mask, scan)
        if scan.opacity is not None:
            known = scan.opacity > 0 if known is None else known & (scan.opacity > 0)
        options: dict[str, Any] = {"tones": tones, "smoothness": smoothness, "mask": known, "solver": solver}
        result = job.solve(vision.deconvolve, scan.pixels, blur, **options)
        job.require_finished(result, output)
        rasters.write_labels(output, result.labels.astype(np.uint8) * np.uint8(255), scan)
    job.report(result.energy, result.bound, result.status, result.solver)
