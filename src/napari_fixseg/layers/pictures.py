"""An Image layer as a Picture, and the file that it still equals."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from ..io.picture import Picture
from ..io.project.link import Link, sample_of
from ..progress import Progress
from .axes import Geometry, names_of
from .editing import blocks_of
from .state import remembered

COMPARED_UP_TO = 2**30  # bytes of another reader's lazy data; past that, samples decide


def units_of(image: Image) -> tuple[str | None, ...]:
    return tuple(None if str(unit) in ("pixel", "dimensionless") else f"{unit:~P}" for unit in image.units)


def picture_of(image: Image) -> Picture:
    """With the axes as their roles and names say, and Q for one that has neither."""
    geometry, names = Geometry(image), [name.upper() for name in names_of(image)]
    roles, frames = geometry.axes, "Z" if geometry.axes.along_z else "T"
    letters = {roles.channel_axis: "C", roles.frame_axis: frames, geometry.row_axis: "Y", geometry.col_axis: "X"}
    free = [letter for letter in "TZ" if letter != frames]
    for axis in sorted(set(geometry.leading) - {roles.frame_axis}, key=lambda axis: (names[axis] not in free, -axis)):
        letters[axis] = free.pop() if free else "Q"
    return Picture(
        tuple(image.data) if image.multiscale else (image.data,),
        "".join(letters[axis] for axis in range(image.ndim)) + "S" * image.rgb,
        tuple(map(float, image.scale)) + (1.0,) * image.rgb,
        units_of(image) + (None,) * image.rgb,
        image.name,
        tuple(image.metadata.get("channel_names", ())),
    )


@dataclass
class Origin:
    """The files that we opened an image from, and last saved it in."""

    link: Link | None = None
    data: Any = None  # as it came from the link, read-only
    project: Path | None = None
    embed: bool | None = None  # as that was saved


def path_of(image: Image) -> Path | None:
    link = remembered(image, Origin).link
    return link.paths[0] if link else Path(image.source.path).absolute() if image.source.path else None


def link_for(image: Image, picture: Picture, progress: Progress | None) -> Link | None:
    """The link to an image's file, if opening that gives the layer's pixels."""
    origin, data = remembered(image, Origin), picture.data
    if origin.link and origin.data is data:
        return origin.link
    if (path := path_of(image)) is None:
        return None
    position, axes = (origin.link.position, origin.link.axes) if origin.link else (None, None)
    with suppress(ValueError, OSError):
        link = Link((path,), position, axes, sample_of(data, picture.axes))
        stored = link.find(picture)[1][0]
        if not isinstance(data, np.ndarray) and math.prod(data.shape) * data.dtype.itemsize > COMPARED_UP_TO:
            return link
        pairs = ((np.asarray(data[at]), stored[at]) for at in blocks_of(data, progress))
        if all(np.array_equal(*pair, equal_nan=data.dtype.kind == "f") for pair in pairs):
            return link
    return None
