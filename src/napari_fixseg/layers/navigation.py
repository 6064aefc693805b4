"""The sliders and the camera in an image's pixels. They count in the smallest unit that any layer has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from napari.layers import Image, Labels

TOO_SMALL, ENLARGED = 8, 40  # an object's width in pixels of the screen


def factors(units: Sequence[Any], to: Sequence[Any]) -> np.ndarray:
    """Along the last axes that both have; 1 between units of different kinds."""
    pairs = list(zip(units[::-1], to[::-1], strict=False))[::-1]
    return np.array([1 if a == b or a.dimensionality != b.dimensionality else (1 * a).m_as(b) for a, b in pairs])


def in_units_of(viewer: Any, image: Image, point: Sequence[float]) -> np.ndarray:
    return np.multiply(point[-image.ndim :], factors(viewer.dims.units or image.units, image.units))


def pixel_in_view(viewer: Any, image: Image, point: Sequence[float] | None = None) -> np.ndarray:
    """Under the sliders, or under another point of the viewer's world."""
    return np.array(image.world_to_data(in_units_of(viewer, image, viewer.dims.point if point is None else point)))


def _world(viewer: Any, image: Image, pixel: Any) -> dict[int, float]:
    world = np.multiply(image.data_to_world(pixel), factors(image.units, viewer.dims.units or image.units))
    return dict(enumerate(world.tolist(), viewer.dims.ndim - image.ndim))


def fit_view(viewer: Any, image: Image | None) -> None:
    """To this image alone, which napari can do only if no layer has more axes."""
    alone = image in viewer.layers and image is not None and image.ndim == viewer.dims.ndim
    viewer.fit_to_view(layers=[image] if alone else None)


def go_to(viewer: Any, image: Image, pixel: Any) -> None:
    world = _world(viewer, image, pixel)
    viewer.dims.set_point(list(world), list(world.values()))


def visit(viewer: Any, image: Image, at: Mapping[int, float], labels: Labels | Image, label: int, width: float) -> None:
    """Move the sliders and the camera to an index along some of the image's axes, and select the label.

    The camera zooms in if an object of `width` pixels would be hard to see.
    """
    dims, world = viewer.dims, _world(viewer, image, [at.get(axis, 0) for axis in range(image.ndim)])
    point = [world[axis] if axis - min(world) in at else old for axis, old in enumerate(dims.point)]
    dims.set_point(dims.not_displayed, [point[axis] for axis in dims.not_displayed])
    viewer.scene.camera.center = [point[axis] for axis in dims.displayed]
    shown = width * min(dims.range[axis].step for axis in dims.displayed)
    if 0 < shown * viewer.scene.camera.zoom < TOO_SMALL:
        viewer.scene.camera.zoom = ENLARGED / shown
    if isinstance(labels, Labels):
        labels.selected_label = label
