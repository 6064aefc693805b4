"""What each axis of an Image layer is, and how the layers made for it lie on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from ..arrays.tiles import Tiles
from ..features.plane import Plane, Stack, as_array, as_plane
from . import slide
from .sliders import pixel_in_view

KEY = "fixseg axes"
TRANSFORM = ("scale", "translate", "rotate", "shear", "affine", "units")
MOST_IN_MEMORY = 2**30  # bytes; a larger layer of ours is held compressed
MOST_TO_DRAW = 2**24  # pixels; such a layer is multiscale if its planes are larger
NAMES = {"time": "t", "frame": "t", "ch": "c", "channel": "c", "channels": "c"}

Position = tuple[tuple[int, int], ...]  # (axis, index) for each of the image's axes that picks a plane


@dataclass(frozen=True)
class Axes:
    """Axes are those of the layer's sliders: the colours of an RGB layer are not one. The rows and columns are
    those of `plane_axes`."""

    channel_axis: int | None = None
    frame_axis: int | None = None
    along_z: bool = False


def full_data(layer: Layer) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def names_of(image: Image) -> list[str]:
    return [NAMES.get(name.lower(), name.lower()) for name in image.axis_labels]


def plane_axes(image: Image, channel: int | None) -> list[int]:
    """The axes named y and x, or else the last two that are not channels."""
    others, names = [axis for axis in range(image.ndim) if axis != channel], names_of(image)
    named = [axis for axis in others if names[axis] in ("y", "x")]
    return named if len(named) == 2 else others[-2:]


def free_axes(image: Image, channel: int | None) -> list[int]:
    """Those that pick a plane."""
    taken = (channel, *plane_axes(image, channel))
    return [axis for axis in range(image.ndim) if axis not in taken]


def _frame_axis(image: Image, channel: int | None) -> int | None:
    """Time, if an axis has that name. One without a name is likelier to be time than z is."""
    names = names_of(image)
    return min(free_axes(image, channel), key=lambda axis: (names[axis] != "t", names[axis] == "z"), default=None)


def axes_of(image: Image) -> Axes:
    """The roles that were set, or else a guess from the axes' names and lengths."""
    if (stored := image.metadata.get(KEY)) and stored[0] == image.ndim:
        return Axes(*stored[1:])
    shape, names = full_data(image).shape, names_of(image)
    likely = [axis for axis, name in enumerate(names) if name == "c"]
    if shape[-1] <= 4 < min(shape[-3:-1]):
        likely.append(image.ndim - 1)
    if image.ndim > 3 and names[-3] not in ("z", "t") and min(shape[-4:-2]) <= 4:
        likely.append(image.ndim - (3 if shape[-3] <= 4 else 4))
    likely = [axis for axis in likely if names[axis] not in ("t", "z", "y", "x")]
    channel = likely[0] if likely and image.ndim > 2 and not image.rgb else None
    frame = _frame_axis(image, channel)
    return Axes(channel, frame, frame is not None and names[frame] == "z")


def set_axes(
    image: Image, *, channel_axis: int | None = None, frame_axis: int | None = None, along_z: bool = False
) -> None:
    """Say which axis of an Image layer holds channels, and which holds time or (with `along_z`) depth.

    The frames are along the axis named t (or z, with `along_z`), or else the first free one, unless
    `frame_axis` says otherwise.
    """
    if channel_axis is not None:
        if image.rgb or image.ndim < 3 or not -image.ndim <= channel_axis < image.ndim:
            raise ValueError(f"Axis {channel_axis} of '{image.name}', of shape {image.data.shape}, cannot be channels.")
        channel_axis %= image.ndim
    free = free_axes(image, channel_axis)
    if frame_axis is not None and frame_axis not in free:
        raise ValueError(f"Axis {frame_axis} of '{image.name}' cannot be frames: the axes left for that are {free}.")
    if frame_axis is None:
        depths = (axis for axis in free if along_z and names_of(image)[axis] == "z")
        frame_axis = next(depths, _frame_axis(image, channel_axis))
    image.metadata[KEY] = [image.ndim, channel_axis, frame_axis, along_z]
    image.events.metadata()


class Geometry:
    """An Image layer as planes, and the shape and transform of layers that overlay it.

    napari lines layers up by their last axes. So channels are left out of our layers only if they come first;
    elsewhere they stay as an axis of length one, stretched to show under every channel.
    """

    def __init__(self, image: Image) -> None:
        if not isinstance(image, Image):
            raise ValueError(f"The image must be an Image layer, not {type(image).__name__}.")
        self.image, self.axes, self._source = image, axes_of(image), image.data
        self.data = as_array(full_data(image), f"'{image.name}'")
        channel = self.axes.channel_axis
        self.leading, (self.row_axis, self.col_axis) = free_axes(image, channel), plane_axes(image, channel)
        self.dropped = int(channel == 0)
        self.shape = tuple(1 if axis == channel else n for axis, n in enumerate(self.data.shape[: image.ndim]))[
            self.dropped :
        ]

    @property
    def outdated(self) -> bool:
        return self.image.data is not self._source or axes_of(self.image) != self.axes

    def plane(self, position: Position) -> Plane:
        channel = self.image.ndim if self.image.rgb else self.axes.channel_axis
        return as_plane(Plane(self.data, self.row_axis, self.col_axis, channel, dict(position)))

    def takes(self, shape: tuple[int, ...]) -> bool:
        """Whether labels may have this shape: `self.shape`, or the image's with no channel axis at all."""
        bare = tuple(n for axis, n in enumerate(self.data.shape[: self.image.ndim]) if axis != self.axes.channel_axis)
        return tuple(shape) in (self.shape, bare)

    def _axes_in(self, data: Any) -> list[int]:
        """The image's axes that such labels have."""
        every = len(data.shape) == self.image.ndim
        return [axis for axis in range(self.image.ndim) if every or axis != self.axes.channel_axis]

    def overlay(self, data: Any, position: Position) -> Plane:
        """The same plane of an array of a shape that `takes` allows."""
        axes, indices = self._axes_in(data), dict(position)
        at = {i: indices.get(axis, 0) for i, axis in enumerate(axes) if axis not in (self.row_axis, self.col_axis)}
        return Plane(data, axes.index(self.row_axis), axes.index(self.col_axis), None, at)

    def stack(self, position: Position, data: Any = None) -> Stack:
        """The frames through a position, of the image or of an array of `self.shape`."""
        axis = self.axes.frame_axis
        if axis is None:
            raise ValueError(f"'{self.image.name}' is a single image: this needs a movie or a z-stack.")
        return (
            Stack(self.plane(position), axis)
            if data is None
            else Stack(self.overlay(data, position), self._axes_in(data).index(axis))
        )

    def at_frame(self, position: Position, frame: int) -> Position:
        return tuple((axis, frame if axis == self.axes.frame_axis else index) for axis, index in position)

    def shown(self, viewer: Any) -> Position:
        at = pixel_in_view(viewer, self.image)
        return tuple((axis, int(np.clip(round(at[axis]), 0, self.data.shape[axis] - 1))) for axis in self.leading)

    def check_view(self, viewer: Any) -> None:
        extra = viewer.dims.ndim - self.image.ndim
        if {axis - extra for axis in viewer.dims.displayed} != {self.row_axis, self.col_axis}:
            raise ValueError(
                f"The view is 3D or rolled, but objects are outlined in axes {self.row_axis} and {self.col_axis} of "
                f"'{self.image.name}'. Show those two, or change the axes under More."
            )

    def transform(self, stretch: bool = True) -> dict[str, Any]:
        """The keywords that put a new layer on the image."""
        image, skip = self.image, self.dropped
        scale = np.array(image.scale, float)
        if stretch and (channel := self.axes.channel_axis):
            scale[channel] *= 2 * self.data.shape[channel]
        return {
            "scale": scale[skip:],
            "translate": image.translate[skip:],
            "rotate": image.rotate[skip:, skip:],
            "shear": image.shear[skip * (image.ndim - 1) :],
            "affine": image.affine.affine_matrix[skip:, skip:],
            "units": image.units[skip:],
        }

    def zeros(self, dtype: Any) -> Any:
        """The data for a layer of ours: in NumPy if it fits and the image is, otherwise lazy."""
        size = np.prod(self.shape, dtype=float) * np.dtype(dtype).itemsize
        slide_size = self.data.shape[self.row_axis] * self.data.shape[self.col_axis] > MOST_TO_DRAW
        axes = self.row_axis - self.dropped, self.col_axis - self.dropped
        if isinstance(self.data, np.ndarray) and size <= MOST_IN_MEMORY and not (slide_size and self.image.multiscale):
            return np.zeros(self.shape, dtype)
        return slide.Pyramid.of(self.shape, dtype, axes) if slide_size else Tiles(self.shape, dtype, axes)

    def new_labels(self, name: str | None = None, data: Any = None, **looks: Any) -> Labels:
        """An int32 Labels layer on the image, not yet in a viewer: empty, or on data that `zeros` made.

        `full_data` of it has `self.shape`, and may be written to in parts.
        """
        data = self.zeros(np.int32) if data is None else data
        make = slide.Labels.editable_on if isinstance(data, slide.Pyramid) else Labels
        names = self.image.axis_labels[self.dropped :]
        return make(data, name=name or f"{self.image.name} labels", axis_labels=names, **looks, **self.transform())

    def fits(self, layer: Layer) -> bool:
        """Whether a layer lies on the image as ours do."""
        return tuple(full_data(layer).shape) == self.shape and self._lies_on(layer)

    def _lies_on(self, layer: Layer, *, or_uncalibrated: bool = False) -> bool:
        data = full_data(layer)
        corners, axes = np.vstack([np.zeros(layer.ndim), np.diag(np.array(data.shape) - 1)]), self._axes_in(data)
        world = np.zeros((len(corners), self.image.ndim))
        world[:, axes] = [layer.data_to_world(corner) for corner in corners]
        if or_uncalibrated and np.allclose(world[:, axes], corners):
            return True
        return np.allclose([self.image.world_to_data(at)[axes] for at in world], corners, atol=0.25)

    def check(self, layer: Image | Labels, *, any_shape: bool = False) -> None:
        """That a layer matches the image pixel for pixel. One that was never calibrated is taken to.

        It must have `self.shape`, or with `any_shape` one that `takes` allows.
        """
        name, shape = self.image.name, tuple(full_data(layer).shape)
        if not (self.takes(shape) if any_shape else shape == self.shape) or layer.ndim != len(shape):
            raise ValueError(f"'{layer.name}' has shape {shape}, but '{name}' without its channels has {self.shape}.")
        if not self._lies_on(layer, or_uncalibrated=True):
            raise ValueError(
                f"'{layer.name}' does not lie on '{name}': its scale, translation or rotation differs "
                f"(scale {np.round(layer.scale, 4).tolist()} against {np.round(self.image.scale, 4).tolist()})."
            )
