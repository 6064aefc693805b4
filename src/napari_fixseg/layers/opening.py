"""Opening images and masks as layers: read on any thread, and add on the main one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels, Layer

from ..io.picture import Picture
from ..io.project.link import Link, sample_of
from ..progress import Progress
from .axes import Geometry, set_axes
from .contrast import Limits, follow_channels, limits_for
from .masks import ReadyJob
from .pictures import Origin, picture_of
from .sliders import fit_view, go_to
from .state import remembered, unwrapped
from .unsaved import saving

PathLike = str | os.PathLike[str]


def image_layer(
    picture: Picture, link: Link | None, frame_axis: int | None, limits: dict[int, Limits] | None = None, **more: Any
) -> Image:
    """All the channels are one layer, so that they are used together. `more` goes to `Image`."""
    axes, multiscale, limits = picture.axes.removesuffix("S"), len(picture.levels) > 1, dict(limits or {})
    limits[0] = limits.get(0) or limits_for(picture.levels[-1], picture.axes)
    image = Image(
        list(picture.levels) if multiscale else picture.data,
        name=picture.name,
        multiscale=multiscale,
        rgb=axes != picture.axes,
        contrast_limits=limits[0],
        scale=picture.scale[: len(axes)],
        units=[unit or "pixel" for unit in picture.units[: len(axes)]],
        metadata={"channel_names": picture.channel_names} if picture.channel_names else {},
        **{"axis_labels": tuple(axes.lower()), **more},
    )
    along_z = frame_axis is not None and axes[frame_axis] == "Z"
    channel = axes.index("C") if "C" in axes and not image.rgb else None
    set_axes(image, channel_axis=channel, frame_axis=frame_axis, along_z=along_z)
    follow_channels(image, limits)
    origin = remembered(image, Origin)
    origin.link, origin.data = link, picture.data
    return image


class ImageJob:
    stale = False

    def __init__(self, viewer: Any, path: PathLike, position: Any = None, axes: str | None = None) -> None:
        self.viewer, self.path, self.position, self.axes = viewer, Path(path).absolute(), position, axes

    def run(self, progress: Progress | None = None) -> None:
        from ..io.reading import ZARR_FILES, open_picture

        self.path = self.path.parent if self.path.name in ZARR_FILES else self.path
        self.picture = picture = open_picture(self.path, position=self.position, axes=self.axes)
        link = Link((self.path,), self.position, self.axes, sample_of(picture.data, picture.axes))
        frame_axis = next((picture.axes.index(letter) for letter in "TZ" if letter in picture.axes), None)
        self.image = image_layer(picture, link, frame_axis)

    def finish(self) -> Image:
        self.viewer.add_layer(self.image)
        sides = zip(self.picture.axes.removesuffix("S"), self.picture.data.shape, strict=False)
        go_to(self.viewer, self.image, [n // 2 if letter in "ZYX" else 0 for letter, n in sides])
        fit_view(self.viewer, self.image)
        return self.image


class MasksJob:
    """Copies masks from a file, so that editing them never changes it."""

    def __init__(self, image: Image, path: PathLike, position: Any = None) -> None:
        self.image, self.path, self.position, self.picture = image, Path(path), position, picture_of(image)
        self._ready = ReadyJob(image, None)
        if position is None and (link := remembered(image, Origin).link):
            self.position = link.position

    @property
    def stale(self) -> bool:
        return self._ready.stale

    def run(self, progress: Progress | None = None) -> None:
        from ..io.reading import open_labels

        masks = open_labels(self.path, position=self.position, like=self.picture)
        if not Geometry(self.image).takes(masks.data.shape):
            raise ValueError(f"'{self.path}' has shape {masks.data.shape}, which is only part of '{self.image.name}'.")
        given = Image(masks.data, name=masks.name, rgb=False, visible=False, contrast_limits=(0, 1))
        self._ready = ReadyJob(self.image, given)
        self._ready.run(progress)
        self._ready.labels.name = masks.name
        saving([self._ready.labels])()

    def finish(self) -> Labels:
        return self._ready.finish()


def open_image(viewer: Any, path: PathLike, *, position: Any = None, axes: str | None = None) -> Image:
    """Add a file or a folder of frames as one lazy Image layer, with its axes, pixel size and frame interval.

    `position` picks a series, or a well and field; `axes`, such as "TCYX", overrides what the file says.
    """
    job = ImageJob(unwrapped(viewer), path, position, axes)
    job.run()
    return job.finish()


def open_labels(image: Image, source: PathLike | Image | Labels, *, position: Any = None) -> Labels:
    """Masks from a file, or from a layer of the same shape, as an editable Labels layer that lies on the image."""
    image, source = unwrapped(image), unwrapped(source)
    job = ReadyJob(image, source) if isinstance(source, Layer) else MasksJob(image, source, position)
    job.run()
    return job.finish()
