"""Giving an image its axes and steps: those that napari's own reader leaves in the file, or the user's."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes

from ..io.picture import Picture
from .axes import KEY, align, axes_of, fits, full_data, layout_of, set_axes
from .images import follow_channels, limits_for
from .navigation import fit_view, go_to, pixel_in_view
from .unpromised import reslice, viewer_of

_RESTORED = WeakKeyDictionary[Image, bool]()  # of each image whose file was looked at, whether that said anything


def is_uncalibrated(layer: Layer) -> bool:
    corners = np.vstack([np.zeros(layer.ndim), np.eye(layer.ndim)])
    in_pixels = all(str(unit) == "pixel" for unit in layer.units)
    return in_pixels and np.array_equal([layer.data_to_world(corner) for corner in corners], corners)


def set_step(image: Image, axes: list[int], step: tuple[float, str] | None) -> None:
    """Set the step along some axes, with its unit, or forget it. The layers that lie on the image stay on it."""
    viewer, (size, unit) = viewer_of(image), step or (1, "pixel")
    shown = pixel_in_view(viewer, image)
    on_it = [one for one in viewer.layers if one is not image and isinstance(one, Image | Labels) and fits(image, one)]
    image.units = [unit if axis in axes else old for axis, old in enumerate(image.units)]
    image.scale = [size if axis in axes else old for axis, old in enumerate(image.scale)]
    for layer in on_it:
        align(layer, image)
    go_to(viewer, image, shown)
    reslice(viewer)
    fit_view(viewer, image)


def restore(image: Image, mask: Layer | None = None) -> None:
    """Give an image that napari opened what its file says, once, and unless the user has said otherwise.

    Uncalibrated labels, points and shapes lay on it before, so they are moved with it, and so are those that come
    later. Other images of its shape, such as its other channels, get what their own files say; `mask` is moved anyway.
    """
    viewer, shape = viewer_of(image), full_data(image).shape
    shown, changed = pixel_in_view(viewer, image), False
    for one in (image, *(one for one in viewer.layers if isinstance(one, Image) and full_data(one).shape == shape)):
        if one not in _RESTORED:
            _RESTORED[one] = False
            _RESTORED[one] = (picture := _in_file(one)) is not None and _apply(viewer, one, picture)
            changed |= _RESTORED[one]
    for layer in viewer.layers if _RESTORED[image] else ():
        if layer is mask or isinstance(layer, Labels):
            lay_on_it = full_data(layer).shape == layout_of(image).shape
        else:
            lay_on_it = isinstance(layer, Points | Shapes) and layer.ndim == len(layout_of(image).shape)
        if lay_on_it and layer is not image and is_uncalibrated(layer):
            align(layer, image)
    if changed:
        go_to(viewer, image, shown)
        reslice(viewer)
        fit_view(viewer, image)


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
    if channel not in (None, axes_of(image).channel_axis) and any(
        isinstance(one, Labels) and full_data(one).shape == shape for one in viewer.layers
    ):
        return False  # the user has labelled the channels as frames
    image.axis_labels, image.units, image.scale = names, [unit or "pixel" for unit in units], scale
    set_axes(image, channel_axis=channel, along_z="z" in names and "t" not in names)
    if picture.channel_names:
        image.metadata["channel_names"] = picture.channel_names
    if channel is not None:
        follow_channels(image, {0: limits_for(picture.levels[-1], picture.axes)})
    return True
