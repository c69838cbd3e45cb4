"""The metadata of OME-Zarr images, versions 0.1 to 0.6 (https://ngff.openmicroscopy.org).

Up to 0.5 an image lists its `axes`, and a scale's transformations are followed by the image's own. From 0.6 on, each
scale maps into one of the image's `coordinateSystems`, and the image's own transformations lead on to other systems.

An axis may name the anatomical direction that it runs in (RFC 4). That cannot describe an oblique scan, so the exact
map is also noted under a key of our own.

No library reads all of that: ome-zarr-models has 0.4 and 0.5 on Python 3.11, and ngff-zarr overlooks the image's own
scale. The tests hold this module against ngff-zarr and the specification's schemas.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minergy._arrays import Array
from minergy.errors import FileError
from minergy.io.files import PathLike
from minergy.io.geometry import X_LAST, Geometry, in_seconds, length_unit, named_axes, unit_name

CHANNEL, UNUSED = "c", "1"
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}  # for axes that have only a name
_ARRAY = "0"  # the name of the one scale that is written
_MAP = "minergy_lps"  # the key of that note
_ORIENTATIONS = {
    "right-to-left": (1, 0, 0),
    "left-to-right": (-1, 0, 0),
    "anterior-to-posterior": (0, 1, 0),
    "posterior-to-anterior": (0, -1, 0),
    "inferior-to-superior": (0, 0, 1),
    "superior-to-inferior": (0, 0, -1),
}


@dataclass(frozen=True)
class Level:
    """One scale of an image.

    Attributes
    ----------
    roles : for each stored axis, its letter in `geometry`, or `CHANNEL`, or `UNUSED` if its length is 1.
    axes : their entries in the metadata.
    multiscale : the metadata of an image that has only this scale.
    notes : the image's "omero" (channels) and "image-label" (classes), if it has them.
    """

    version: str
    roles: str
    geometry: Geometry
    axes: list[dict[str, Any]]
    multiscale: dict[str, Any]
    notes: dict[str, Any]

    @property
    def zarr_format(self) -> int:
        return 2 if self.version == "0.4" else 3

    def for_labels(self, classes: dict[str, Any] | None = None) -> "Level":
        """A label image on the same sites. By default it keeps the classes that this image lists."""
        listed = (self.notes.get("image-label") or {}) if classes is None else classes
        kept = {key: listed[key] for key in ("colors", "properties") if listed.get(key)}
        return replace(self, roles=self.roles.replace(CHANNEL, UNUSED), notes={"image-label": kept})

    def attributes(self) -> dict[str, Any]:
        """Those of the image's group."""
        own = {} if self.geometry.affine is None else {_MAP: self.geometry.lps()[:3].tolist()}
        if self.version != "0.4":
            return {"ome": {"version": self.version, "multiscales": [self.multiscale], **self.notes}, **own}
        notes = {key: {**note, "version": self.version} for key, note in self.notes.items()}
        return {"multiscales": [{**self.multiscale, "version": self.version}], **notes, **own}

    def array_options(self) -> dict[str, Any]:
        """What the specification asks of the array."""
        if self.version == "0.4":
            return {"name": _ARRAY, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
        return {"name": _ARRAY, "dimension_names": [axis["name"] for axis in self.axes]}


def _metadata(group: Any) -> dict[str, Any]:
    """It lies under the key "ome" from version 0.5 on, and at the top before."""
    attributes = dict(getattr(group, "attrs", {}))
    return {"version": "0.5", **attributes["ome"]} if isinstance(attributes.get("ome"), dict) else attributes


def _multiscale_of(group: Any) -> Any:
    """The description of a group's image; None if it is no image."""
    scales = _metadata(group).get("multiscales")
    return scales[0] if isinstance(scales, list) and scales and isinstance(scales[0], dict) else None


def finest_scale(group: Any) -> str | None:
    """The path of an image's first array; None if the group is no image."""
    try:
        return str(_multiscale_of(group)["datasets"][0]["path"])
    except (KeyError, IndexError, TypeError):
        return None


def _owner(root: Any, inner: str) -> tuple[Any, dict[str, Any]]:
    """The nearest image above an array, and its entry for that array, whose path may be "scale0/image"."""
    parts = inner.split("/") if inner else []
    for depth in reversed(range(len(parts))):
        group, name = root["/".join(parts[:depth])] if depth else root, "/".join(parts[depth:])
        if image := _multiscale_of(group):
            entries = (entry for entry in image.get("datasets", ()) if isinstance(entry, dict))
            entry = next((entry for entry in entries if entry.get("path") == name), {})
            return group if entry or "/" not in name else None, entry
    return None, {}


def read_level(root: Any, inner: str, shape: tuple[int, ...], path: PathLike) -> Level | None:
    """The metadata of the array `root[inner]`, if it is a scale of an image that names its axes."""
    try:
        group, entry = _owner(root, inner)
        if group is None or (axes := _axes(_multiscale_of(group), entry, len(shape))) is None:
            return None
        level = _level(_metadata(group), entry, axes, shape)
        return replace(level, geometry=_with_directions(level, group.attrs.get(_MAP)))
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        raise FileError(
            f"cannot read {path}: its OME-Zarr metadata does not describe an array of shape {shape}"
        ) from None


def _axes(image: dict[str, Any], entry: dict[str, Any], count: int) -> list[dict[str, Any]] | None:
    if "coordinateSystems" in image:
        output = (entry or image["datasets"][0])["coordinateTransformations"][-1]["output"]
        systems = {system["name"]: system["axes"] for system in image["coordinateSystems"]}
        axes = systems[output["name"] if isinstance(output, dict) else output]
    elif not (axes := image.get("axes", "tczyx" if count == 5 else None)):  # implied before 0.3
        return None
    named = [{**axis, "name": str(axis["name"])} if isinstance(axis, dict) else {"name": str(axis)} for axis in axes]
    kinds = (axis.get("type") or _TYPES.get(axis["name"].lower(), "other") for axis in named)
    return [{**axis, "type": kind.strip().lower()} for axis, kind in zip(named, kinds, strict=True)]


def _composed(steps: list[dict[str, Any]], scale: Array, shift: Array) -> tuple[Array, Array]:
    """The map `scale * index + shift`, followed by some transformations."""
    for step in steps:
        if step["type"] == "sequence":
            scale, shift = _composed(step["transformations"], scale, shift)
        elif step["type"] == "scale":
            factor = np.array(step["scale"], float).reshape(scale.shape)
            scale, shift = scale * factor, shift * factor
        elif step["type"] == "translation":
            shift = shift + np.array(step["translation"], float).reshape(shift.shape)
        elif step["type"] != "identity":
            raise ValueError("the specification allows a scale no other transformation")
    return scale, shift


def _roles(axes: list[dict[str, Any]], shape: tuple[int, ...]) -> str:
    kinds = {"space": "?", "time": "t"}
    roles = [UNUSED if n == 1 else kinds.get(axis["type"], CHANNEL) for axis, n in zip(axes, shape, strict=True)]
    names = "".join(axis["name"].lower() for axis, role in zip(axes, roles, strict=True) if role == "?")
    by_place = named_axes("?" * roles.count("?"), X_LAST)
    letters = iter(names if sorted(names) == sorted(by_place) else by_place)
    if roles.count("t") > 1:
        raise ValueError("two axes of time")
    return "".join(next(letters) if role == "?" else role for role in roles)


def _level(metadata: dict[str, Any], entry: dict[str, Any], axes: list[dict[str, Any]], shape: Any) -> Level:
    image, roles = metadata["multiscales"][0], _roles(axes, shape)
    has_systems = "coordinateSystems" in image
    steps = [*entry.get("coordinateTransformations", ())]
    steps += [] if has_systems or not entry else image.get("coordinateTransformations") or []
    scale, shift = _composed(steps, np.ones(len(shape)), np.zeros(len(shape)))

    letters = roles.replace(UNUSED, "").replace(CHANNEL, "")
    space = [(i, length_unit(axes[i].get("unit"))) for i, role in enumerate(roles) if role in "xyz?"]
    interval = in_seconds(scale[roles.index("t")], axes[roles.index("t")].get("unit")) if "t" in roles else None
    sizes, starts = ([(values[i], unit) for i, unit in space] for values in (scale, shift))
    geometry = Geometry.along_axes(letters, sizes, starts, interval) if steps else Geometry(letters)

    notes = {key: metadata[key] for key in ("omero", "image-label") if isinstance(metadata.get(key), dict)}
    if has_systems and entry:
        return Level(str(metadata["version"]), roles, geometry, axes, _single_scale(image, entry), notes)
    version = "0.5" if str(metadata.get("version")).startswith("0.5") else "0.4"
    return Level(version, roles, geometry, axes, _multiscale(axes, scale, shift), notes)


def _with_directions(level: Level, noted: Any) -> Geometry:
    """By the exact map, or else by the anatomical directions of all three axes. The origin is then as in ITK."""
    geometry = level.geometry.with_directions(noted)
    if geometry.affine is not None or not set("xyz") <= set(level.roles):
        return geometry
    given = [level.axes[level.roles.index(role)].get("orientation") for role in "xyz"]
    columns = [_ORIENTATIONS.get(str(entry.get("value"))) if isinstance(entry, dict) else None for entry in given]
    if None in columns:
        return geometry
    lps = geometry.lps()[:3]
    lps[:, :3] = np.array(columns).T @ lps[:, :3]
    return geometry.with_directions(lps)


def _orientations(geometry: Geometry) -> list[str]:
    """The nearest anatomical direction of each axis of a volume, unless two axes would share one line."""
    if geometry.affine is None or len(geometry.space) != 3:
        return []
    steps = geometry.lps()[:3, ["xyz".index(axis) for axis in geometry.space]]
    nearest = (np.array([*_ORIENTATIONS.values()]) @ steps).argmax(axis=0)
    return [[*_ORIENTATIONS][i] for i in nearest] if len(set(nearest // 2)) == 3 else []


def _single_scale(image: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """A 0.6 image with one scale, and with those further transformations that refer to none of its other arrays."""

    def stands_alone(part: Any) -> bool:
        if isinstance(part, dict):
            return not part.get("path") and all(map(stands_alone, part.values()))
        return not isinstance(part, list) or all(map(stands_alone, part))

    own = [
        {**step, "input": {"path": _ARRAY} if isinstance(step.get("input"), dict) else _ARRAY}
        for step in entry["coordinateTransformations"]
    ]
    further = list(filter(stands_alone, image.get("coordinateTransformations") or ()))
    return {
        "coordinateSystems": image["coordinateSystems"],
        "datasets": [{"path": _ARRAY, "coordinateTransformations": own}],
        **({"coordinateTransformations": further} if further else {}),
    }


def _multiscale(axes: list[dict[str, Any]], scale: Array, shift: Array) -> dict[str, Any]:
    steps = [{"type": "scale", "scale": scale.tolist()}]
    steps += [{"type": "translation", "translation": shift.tolist()}] if shift.any() else []
    return {"axes": axes, "datasets": [{"path": _ARRAY, "coordinateTransformations": steps}]}


def new_level(geometry: Geometry, has_channels: bool) -> Level:
    """Version 0.5 metadata for sites in the order t, z, y, x. Channels come before the axes of space."""
    roles = "t" * ("t" in geometry.axes) + CHANNEL * has_channels + geometry.space
    axes: list[dict[str, Any]] = [{"name": role, "type": _TYPES[role]} for role in roles]
    scale, shift, space = np.ones(len(roles)), np.zeros(len(roles)), slice(-len(geometry.space), None)
    scale[space], shift[space] = geometry.spacing or 1, geometry.first_position() or 0
    if geometry.unit:
        for axis in axes[space]:
            axis["unit"] = unit_name(geometry.unit)
    for axis, orientation in zip(axes[space], _orientations(geometry), strict=False):
        axis["orientation"] = {"type": "anatomical", "value": orientation}
    if geometry.interval:
        scale[0], axes[0]["unit"] = geometry.interval, "second"
    return Level("0.5", roles, geometry, axes, _multiscale(axes, scale, shift), {})
