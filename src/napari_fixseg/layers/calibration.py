"""Giving an image its axes and steps: those that napari's own reader leaves in the file, or the user's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes

from ..io.picture import Picture
from .axes import KEY, Geometry, full_data, set_axes
from .companions import align, role_of
from .contrast import follow_channels, limits_for
from .sliders import fit_view, go_to, pixel_in_view
from .state import remembered, viewer_of


@dataclass
class _Restored:
    asked: bool = False
    done: bool = False


def is_uncalibrated(layer: Layer) -> bool:
    corners = np.vstack([np.zeros(layer.ndim), np.eye(layer.ndim)])
    in_pixels = all(str(unit) == "pixel" for unit in layer.units)
    return in_pixels and np.array_equal([layer.data_to_world(corner) for corner in corners], corners)


def step_of(image: Image, axis: int, unit: str) -> float:
    """0 if it is not known."""
    own = image.units[axis]
    return float((image.scale[axis] * own).m_as(unit)) if own.is_compatible_with(unit) else 0.0


def set_step(image: Image, axes: list[int], unit: str, step: float) -> None:
    """Set the step along some axes, or with 0 forget it. The layers that lie on the image stay on it."""
    viewer, geometry = viewer_of(image), Geometry(image)
    shown = pixel_in_view(viewer, image)
    others = [one for one in viewer.layers if one is not image and not role_of(one)]
    on_it = [one for one in others if isinstance(one, Image | Labels) and geometry.fits(one)]
    image.scale = [step or 1 if axis in axes else old for axis, old in enumerate(image.scale)]
    image.units = [(unit if step else "pixel") if axis in axes else old for axis, old in enumerate(image.units)]
    for layer in on_it:
        align(layer, geometry)
    go_to(viewer, image, shown)
    fit_view(viewer, image)


def restore(image: Image, mask: Layer | None = None) -> None:
    """Give an image that napari opened what its file says, once, and unless the user has said otherwise.

    Uncalibrated labels, points and shapes lay on it before, so they are moved with it, and so are those that come
    later. Other images of its shape, such as its other channels, get what their own files say; `mask` is moved anyway.
    """
    viewer, shape = viewer_of(image), full_data(image).shape
    shown, changed = pixel_in_view(viewer, image), False
    for one in (image, *(one for one in viewer.layers if isinstance(one, Image) and full_data(one).shape == shape)):
        if not (state := remembered(one, _Restored)).asked:
            state.asked = True
            state.done = (picture := _in_file(one)) is not None and _apply(viewer, one, picture)
            changed |= state.done
    if remembered(image, _Restored).done:
        _bring_along(viewer, image, mask)
    if changed:
        go_to(viewer, image, shown)
        fit_view(viewer, image)


def _bring_along(viewer: Any, image: Image, mask: Layer | None) -> None:
    geometry = Geometry(image)
    for layer in viewer.layers:
        if layer is mask or isinstance(layer, Labels):
            lay_on_it = full_data(layer).shape == geometry.shape
        else:
            lay_on_it = isinstance(layer, Points | Shapes) and layer.ndim == len(geometry.shape)
        if lay_on_it and layer is not image and not role_of(layer) and is_uncalibrated(layer):
            align(layer, geometry)


def _in_file(image: Image) -> Picture | None:
    """The image's file, if that says more than the layer does."""
    source, named = image.source, any(name[-1:].isalpha() for name in image.axis_labels)
    if source.reader_plugin != "napari" or not source.path or KEY in image.metadata or named:
        return None
    from ..io.readers.tiff import SUFFIXES
    from ..io.reading import open_picture

    if Path(source.path).suffix.lower() in (*SUFFIXES, ".zarr") and is_uncalibrated(image):
        with suppress(ValueError, OSError):
            picture = open_picture(source.path, position=0)
            says = any(picture.units) or ({"C", "Z"} & set(picture.axes) and not picture.maybe_frames)
            same = tuple(n for n in full_data(image).shape if n > 1) == picture.data.shape
            return picture if says and same and image.rgb == picture.axes.endswith("S") else None
    return None


def _apply(viewer: Any, image: Image, picture: Picture) -> bool:
    shape = full_data(image).shape[: image.ndim]
    told = iter(zip(picture.axes.lower(), picture.scale, picture.units, strict=True))
    own = [next(told) if n > 1 else (name, 1.0, None) for n, name in zip(shape, image.axis_labels, strict=True)]
    names, scale, units = zip(*own, strict=True)
    channel = names.index("c") if "c" in names else None
    if channel not in (None, Geometry(image).axes.channel_axis) and any(
        isinstance(one, Labels) and full_data(one).shape == shape for one in viewer.layers
    ):
        return False  # the user has labelled the channels as frames
    image.axis_labels, image.scale, image.units = names, scale, [unit or "pixel" for unit in units]
    set_axes(image, channel_axis=channel, along_z="z" in names and "t" not in names)
    if picture.channel_names:
        image.metadata["channel_names"] = picture.channel_names
    if channel is not None:
        follow_channels(image, {0: limits_for(picture.levels[-1], picture.axes)})
    return True
