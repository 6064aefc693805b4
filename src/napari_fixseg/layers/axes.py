"""What each axis of an Image layer is, and how the layers made for it lie on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from ..document.layout import Layout
from ..io.picture import Picture

KEY = "fixseg axes"
TRANSFORM = ("scale", "translate", "rotate", "shear", "affine", "units")
NAMES = {"time": "t", "frame": "t", "ch": "c", "channel": "c", "channels": "c"}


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


def units_of(image: Image) -> tuple[str | None, ...]:
    return tuple(None if str(unit) in ("pixel", "dimensionless") else f"{unit:~P}" for unit in image.units)


def layout_of(image: Image) -> Layout:
    """With the axes as their roles and names say, and Q for one that has neither."""
    if not isinstance(image, Image):
        raise ValueError(f"The image must be an Image layer, not {type(image).__name__}.")
    roles, names = axes_of(image), [name.upper() for name in names_of(image)]
    (rows, cols), frames = plane_axes(image, roles.channel_axis), "Z" if roles.along_z else "T"
    letters = {roles.channel_axis: "C", roles.frame_axis: frames, rows: "Y", cols: "X"}
    free = [letter for letter in "TZ" if letter != frames]
    for axis in sorted(set(range(image.ndim)) - set(letters), key=lambda axis: (names[axis] not in free, -axis)):
        letters[axis] = free.pop() if free else "Q"
    picture = Picture(
        tuple(image.data) if image.multiscale else (image.data,),
        "".join(letters[axis] for axis in range(image.ndim)) + "S" * image.rgb,
        tuple(map(float, image.scale)) + (1.0,) * image.rgb,
        units_of(image) + (None,) * image.rgb,
        image.name,
        tuple(image.metadata.get("channel_names", ())),
    )
    return Layout(picture, roles.frame_axis, drawn=True)


def transform(image: Image, stretch: bool = True) -> dict[str, Any]:
    """The keywords that put a layer on an image. An axis of length one is stretched to show under every channel."""
    channel, scale = axes_of(image).channel_axis, np.array(image.scale, float)
    skip = int(channel == 0)
    if stretch and channel:
        scale[channel] *= 2 * full_data(image).shape[channel]
    return {
        "units": image.units[skip:],  # first, since napari slices by the old ones until the transform is next set
        "scale": scale[skip:],
        "translate": image.translate[skip:],
        "rotate": image.rotate[skip:, skip:],
        "shear": image.shear[skip * (image.ndim - 1) :],
        "affine": image.affine.affine_matrix[skip:, skip:],
    }


def align(layer: Layer, image: Image) -> None:
    for name, value in transform(image, isinstance(layer, Image | Labels)).items():
        setattr(layer, name, value)


def _lies_on(image: Image, layer: Layer, *, or_uncalibrated: bool = False) -> bool:
    data = full_data(layer)
    corners, axes = np.vstack([np.zeros(layer.ndim), np.diag(np.array(data.shape) - 1)]), layout_of(image).axes_in(data)
    world = np.zeros((len(corners), image.ndim))
    world[:, axes] = [layer.data_to_world(corner) for corner in corners]
    if or_uncalibrated and np.allclose(world[:, axes], corners):
        return True
    return np.allclose([image.world_to_data(at)[axes] for at in world], corners, atol=0.25)


def fits(image: Image, layer: Layer) -> bool:
    """Whether a layer lies on the image as ours do."""
    return tuple(full_data(layer).shape) == layout_of(image).shape and _lies_on(image, layer)


def check_overlay(image: Image, layer: Any) -> None:
    """That a layer matches the image pixel for pixel. One that was never calibrated is taken to."""
    if not isinstance(layer, Labels | Image):
        raise ValueError(f"The labels must be a Labels layer or a mask in an Image layer, not {type(layer).__name__}.")
    if layer is image:
        raise ValueError(f"'{layer.name}' is the image, so it cannot be the labels too.")
    layout, shape = layout_of(image), tuple(full_data(layer).shape)
    if not layout.takes(shape) or layer.ndim != len(shape):
        raise ValueError(
            f"'{layer.name}' has shape {shape}, but '{image.name}' without its channels has {layout.shape}."
        )
    if not _lies_on(image, layer, or_uncalibrated=True):
        raise ValueError(
            f"'{layer.name}' does not lie on '{image.name}': its scale, translation or rotation differs "
            f"(scale {np.round(layer.scale, 4).tolist()} against {np.round(image.scale, 4).tolist()})."
        )
