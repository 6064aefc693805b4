"""Without examples: looking at an image at several zooms, to judge how large its objects are."""

from __future__ import annotations

import cv2
import numpy as np

from ..features.contrast import Contrast
from ..features.edges import response
from ..features.masks import girth, masks_of
from ..features.plane import Plane
from ..features.window import Box
from ..features.zooming import zoomed
from ..nets.finder import GIRTH, MOST_ZOOM, STRIDE, FinderNet
from .kind import Kind, any_kind

SIDE = 224  # of each look, in zoomed pixels
OVERVIEW = 256
FIRST_ZOOM, LAST_ZOOM, ZOOM_STEP = 2.0, 0.04, 2.2


class Survey:
    def __init__(self, net: FinderNet, image: Plane) -> None:
        self.net, self.image = net, image
        self.scale = min(1, OVERVIEW / max(image.shape))
        rows, cols = (slice(0, int(np.ceil(n * self.scale))) for n in image.shape)
        overview = zoomed(image, self.scale, (rows, cols))
        self.detail = response(Contrast.of([overview])(overview)[:1], "step") ** 2 * overview.valid

    def box(self, zoom: float) -> Box:
        """The part of the zoomed image that has the most in it."""
        reach = max(1, round(SIDE / zoom * self.scale))
        busy = cv2.blur(self.detail, (reach, reach), borderType=cv2.BORDER_CONSTANT)
        middle = (np.array(np.unravel_index(busy.argmax(), busy.shape)) + 0.5) / self.scale * zoom
        sides = np.minimum(SIDE, STRIDE * np.ceil(np.multiply(self.image.shape, zoom) / STRIDE + 1e-9)).clip(2 * STRIDE)
        firsts = np.minimum(middle - sides / 2, np.multiply(self.image.shape, zoom) - sides).clip(0)
        rows, cols = (slice(int(first), int(first) + int(side)) for first, side in zip(firsts, sides, strict=True))
        return rows, cols

    def look(self, zoom: float) -> tuple[Kind, np.ndarray, np.ndarray]:
        """The kind at this zoom, and the sizes in pixels and the confidences of what it finds."""
        box = self.box(zoom)
        kind = any_kind(self.net, zoom, Contrast.of([zoomed(self.image, zoom, box)]))
        found, confidences = kind.look(self.image, box)
        return kind, np.array([2 * girth(one.mask) / zoom for one in masks_of(found.labels).values()]), confidences


def main_kind(net: FinderNet, image: Plane) -> Kind:
    survey, zoom, looks = Survey(net, image), FIRST_ZOOM, list[tuple[Kind, np.ndarray, np.ndarray]]()
    while not looks or (zoom >= LAST_ZOOM and zoom * max(image.shape) >= SIDE / 3):
        looks.append(survey.look(zoom))
        zoom /= ZOOM_STEP
    kind, sizes, confidences = max(
        looks, key=lambda look: (np.maximum(look[2] - 0.5, 0) * look[1] * look[0].zoom).sum()
    )
    sure = confidences > 0.5
    if not sure.any():
        return kind
    size = np.exp(np.average(np.log(sizes[sure]), weights=confidences[sure]))
    return any_kind(net, min(GIRTH / size, MOST_ZOOM), kind.contrast)
