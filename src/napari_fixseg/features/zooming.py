"""An image at another magnification, read a box at a time. A pixel's value does not depend on the box."""

from __future__ import annotations

import cv2
import numpy as np

from .plane import Plane
from .window import Box, Patch, as_patch

MOST_SAMPLES = 3  # along each side of a cell, against aliasing


def warped(image: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`image` read where an affine `matrix` takes the (x, y) of each cell, and averaged where the cells are large."""
    samples = int(np.clip(np.ceil(np.hypot(*matrix[:, 0]) - 0.25), 1, MOST_SAMPLES))
    fine = np.c_[matrix[:, :2] / samples, matrix @ (*[0.5 / samples - 0.5] * 2, 1)]
    size, flags = (shape[1] * samples, shape[0] * samples), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(image, fine, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA) if samples > 1 else image


def zoomed(plane: Plane, zoom: float, box: Box) -> Patch:
    """A box of the plane as it would be at `zoom`. The box may reach past the plane, but must meet it."""
    step = max(1, int(1 / (zoom * MOST_SAMPLES)))
    reads, origins, inside = [], [], []
    for side, length in zip(box, plane.shape, strict=True):
        first = int(np.clip(side.start / zoom - step, 0, length - 1)) // step * step
        reads.append(slice(first, int(np.clip(side.stop / zoom + 2 * step, first + 1, length)), step))
        centres = (np.arange(side.start, side.stop) + 0.5) / zoom
        origins.append((centres[0] - 0.5 - first) / step)
        inside.append((centres > 0) & (centres < length))
    pixels, finite = as_patch(plane.read(*reads))
    pitch, valid = 1 / (zoom * step), np.outer(*inside)
    matrix = np.array([[pitch, 0, origins[1]], [0, pitch, origins[0]]])
    if not finite.all():
        valid &= warped(finite.astype(np.float32), matrix, valid.shape) > 0.5
    return Patch(np.stack([warped(channel, matrix, valid.shape) for channel in pixels]), valid)
