"""MetaImage (.mha, .mhd), and single files of DICOM, through SimpleITK. All lengths are in millimetres."""

import math
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy._memory import require_memory
from minergy.io.files import library
from minergy.io.geometry import RAS_TO_LPS, Geometry, affine_from, in_seconds, usable_spacing
from minergy.io.images.raster import Raster

_DIVERTING = threading.Lock()


@contextmanager
def simple_itk() -> Iterator[Any]:
    """The library, with its failures as short `OSError`s.

    Its decoders print to the process's standard error, and for some damage they do nothing else. So that is diverted
    meanwhile, and searched for their reports.
    """
    sitk = library("SimpleITK", "medical")
    with _DIVERTING, tempfile.TemporaryFile() as diverted:
        sys.stderr.flush()
        before = os.dup(2)
        os.dup2(diverted.fileno(), 2)
        try:
            yield sitk
        except RuntimeError as error:
            # After a header that it cannot parse, ITK adds the system's last error, which has nothing to do with that.
            lines = [line for line in str(error).strip().splitlines() if not line.startswith("Reason:")]
            raise OSError(lines[-1].split("): ")[-1]) from None
        finally:
            os.dup2(before, 2)
            os.close(before)
        diverted.seek(0)
        for line in diverted.read(2**16).decode(errors="replace").splitlines():
            if "failed" in line.lower() or "not read completely" in line:
                raise OSError(line.strip())


def opened(sitk: Any, path: Path, decoder: str) -> Any:
    """A reader that has read the file's header."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(decoder)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def values_of(sitk: Any, reader: Any) -> Array:
    """The file's values, x first and any channels last."""
    count = reader.GetDimension()
    require_memory(16 * math.prod(reader.GetSize()) * reader.GetNumberOfComponents(), f"reading {reader.GetFileName()}")
    values: Array = sitk.GetArrayFromImage(reader.Execute())
    return values.transpose(*reversed(range(count)), *range(count, values.ndim))


def steps_of(reader: Any) -> Array:
    """The step in space along each axis, as rows."""
    count = reader.GetDimension()
    return np.asarray((np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()).T)


def geometry_from(axes: str, steps: Array, origin: Any, interval: float | None = None) -> Geometry:
    """From left-posterior-superior steps along x, y and z."""
    if (lps := affine_from(steps, origin)) is None:
        return Geometry(axes, usable_spacing(np.linalg.norm(steps, axis=1)), "mm", interval=interval)
    return Geometry.oriented(axes, RAS_TO_LPS @ lps, "mm", interval)


def read(path: Path) -> Raster:
    """A MetaImage, whose fourth axis is time."""
    with simple_itk() as sitk:
        reader = opened(sitk, path, "MetaImageIO")
        if not 2 <= (count := reader.GetDimension()) <= 4:
            raise ValueError(f"it has {count} axes")
        pixels = values_of(sitk, reader)
    axes, steps, has_channels = "xyzt"[:count], steps_of(reader)[:3, :3], pixels.ndim > count
    interval = in_seconds(reader.GetSpacing()[3], "s") if count == 4 else None
    if count == 4 and pixels.shape[3] == 1:
        pixels, axes, interval = pixels[:, :, :, 0], "xyz", None
    elif count == 4 and pixels.shape[2] == 1:
        pixels, axes, steps = pixels[:, :, 0], "xyt", steps[:2]
    return Raster(pixels, str(path), "itk", geometry_from(axes, steps, reader.GetOrigin()[:3], interval), has_channels)


def write(path: Path, image: Raster) -> None:
    """Save an image whose axes are in the order x, y, z, t. The header and the values are one file, also in .mhd."""
    geometry, values = image.geometry.in_unit("mm"), image.pixels
    count = 4 if "t" in image.axes else 2 if geometry.is_in_plane else 3
    if count > 2 and "z" not in image.axes:
        values = values[:, :, None]
    lps, steps, origin = geometry.lps(), np.diag([1, 1, 1, geometry.interval or 1.0]), np.zeros(4)
    steps[:3, :3], origin[:3] = lps[:3, :3], lps[:3, 3]
    spacing = np.linalg.norm(steps[:count, :count], axis=0)
    whole = path.with_name("whole.mha")
    with simple_itk() as sitk:
        values = values.transpose(*reversed(range(count)), *range(count, values.ndim))
        file = sitk.GetImageFromArray(values, isVector=image.has_channels)
        file.SetSpacing(spacing.tolist())
        file.SetOrigin(origin[:count].tolist())
        file.SetDirection((steps[:count, :count] / spacing).ravel().tolist())
        sitk.WriteImage(file, str(whole), useCompression=True)
        opened(sitk, whole, "MetaImageIO").Execute()  # the writer overlooks a disk that fills up at the last bytes
    whole.rename(path)
