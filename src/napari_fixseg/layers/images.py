"""Image layers: making one from a document, the contrast of each of its channels, and all of them in colour."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..document.state import Document
from .axes import axes_of, layout_of, set_axes
from .navigation import pixel_in_view
from .unpromised import viewer_of

KEYWORDS = ("translate", "rotate", "shear", "affine", "axis_labels", "gamma")  # that a project keeps
HUES = np.array([(1, 0, 1), (0, 1, 0), (0, 0.5, 1), (1, 1, 0), (1, 0, 0), (0, 1, 1), (1, 0.5, 0)])  # of the channels
Limits = tuple[float, float]
SAMPLED_SIDE = 2048
CLIPPED = 0.05  # per cent at each end, so that hot pixels do not darken the rest


def limits_for(data: Any, axes: str, channel: int = 0) -> Limits:
    """From the middle of the first frame's middle slice."""
    if axes[-1] == "S" and data.dtype == np.uint8:
        return 0, 255
    index: list[Any] = []
    for letter, n in zip(axes, data.shape, strict=True):
        middle = slice(max(0, n - SAMPLED_SIDE) // 2, (n + SAMPLED_SIDE) // 2)
        index.append(middle if letter in "YXS" else {"C": channel, "Z": n // 2}.get(letter, 0))
    pixels = np.asarray(data[tuple(index)]).ravel()
    pixels = pixels[:: 1 + 6 * (pixels.size // 2**20)].astype(float)  # a step that meets each of 3 or 4 colours
    if not (pixels := pixels[np.isfinite(pixels)]).size:
        return 0, 1
    low, high = np.percentile(pixels, [CLIPPED, 100 - CLIPPED])
    high = high if high > low else pixels.max()
    return float(low), float(high if high > low else low + max(1, abs(low)))


class Contrast:
    """Each channel's limits, which take turns on the layer as its slider moves."""

    def __init__(self) -> None:
        self.limits: dict[int, Limits] = {}
        self.channel = 0

    def of(self, image: Image) -> dict[int, Limits]:
        low, high = image.contrast_limits
        return self.limits | {self.channel: (low, high)}

    def on_slice(self, event: Any) -> None:
        image = event.source
        if (axis := axes_of(image).channel_axis) is None or image.auto_contrast:
            return
        with suppress(ValueError):  # not in a viewer
            at = pixel_in_view(viewer_of(image), image)[axis]
            channel = int(np.clip(round(at), 0, image.data.shape[axis] - 1))
            if channel != self.channel:
                self.limits, self.channel = self.of(image), channel
                picture = layout_of(image).picture
                _show(image, self.limits.get(channel) or limits_for(picture.levels[-1], picture.axes, channel))


_CONTRASTS = WeakKeyDictionary[Image, Contrast]()


def _show(image: Image, limits: Limits) -> None:
    """With room on the slider."""
    low, high = limits
    image.contrast_limits = limits
    image.contrast_limits_range = min(0, low), max(255, high) if image.dtype == np.uint8 else high + (high - low)


def follow_channels(image: Image, limits: dict[int, Limits]) -> None:
    contrast = _CONTRASTS.setdefault(image, Contrast())
    contrast.limits = limits
    _show(image, limits[0])
    image.events.set_data.connect(contrast.on_slice)


def looks_of(image: Image) -> dict[str, Any]:
    """What a project keeps of an Image layer, for `image_layer`."""
    return {
        "image": {name: getattr(image, name) for name in KEYWORDS} | {"affine": image.affine.affine_matrix},
        "colormap": image.colormap.name,
        "contrast": list(_CONTRASTS.get(image, Contrast()).of(image).items()),
    }


def image_layer(document: Document) -> Image:
    """All the channels are one layer, so that they are used together. This may run on any thread."""
    layout, picture, view = document.layout, document.layout.picture, document.view
    axes, multiscale = picture.axes.removesuffix("S"), len(picture.levels) > 1
    limits = {channel: (low, high) for channel, (low, high) in view.get("contrast", ())}
    limits[0] = limits.get(0) or limits_for(picture.levels[-1], picture.axes)
    more = {"axis_labels": tuple(axes.lower())} | {k: v for k, v in view.get("image", {}).items() if k in KEYWORDS}
    image = Image(
        list(picture.levels) if multiscale else picture.data,
        name=picture.name,
        multiscale=multiscale,
        rgb=axes != picture.axes,
        visible=not document.image_missing,
        colormap=view["colormap"] if view.get("colormap") in AVAILABLE_COLORMAPS else "gray",
        contrast_limits=limits[0],
        scale=picture.scale[: len(axes)],
        units=[unit or "pixel" for unit in picture.units[: len(axes)]],
        metadata={"channel_names": picture.channel_names} if picture.channel_names else {},
        **more,
    )
    channel = None if image.rgb else layout.channel_axis
    set_axes(image, channel_axis=channel, frame_axis=layout.frame_axis, along_z=layout.along_z)
    follow_channels(image, limits)
    return image


def composite(image: Image, channels: tuple[int, ...] | None) -> list[LazyArray]:
    """Each level as RGB, of the labels' shape, with each channel in a colour and at its own contrast."""
    layout, known = layout_of(image), _CONTRASTS[image].of(image) if image in _CONTRASTS else {}
    picture, axis = layout.picture, layout.picture.axes.index("C")
    chosen = channels or range(layout.data.shape[axis])
    limits = {one: known.get(one) or limits_for(picture.levels[-1], picture.axes, one) for one in chosen}

    def level(data: Any) -> LazyArray:
        def read(box: Box) -> np.ndarray:
            sides, colour = dict(zip(layout.label_axes, box, strict=False)), np.zeros(3, np.float32)
            for one, (low, high) in limits.items():
                index = tuple(slice(one, one + 1) if i == axis else sides[i] for i in range(image.ndim))
                block = np.nan_to_num((np.asarray(data[index], np.float32) - low) / (high - low)).clip(0, 1)
                colour = colour + (block if axis else block[0])[..., None] * HUES[one % len(HUES)].astype(np.float32)
            return np.asarray(255 * colour.clip(0, 1)[..., box[-1]], np.uint8)

        return LazyArray([*(1 if i == axis else data.shape[i] for i in layout.label_axes), 3], np.uint8, read)

    return list(map(level, picture.levels))
