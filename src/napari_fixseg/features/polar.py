"""Log-polar sampling around a fixation, in which a change of the object's size is only a shift."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from .plane import Plane
from .window import Patch, Select, Window

RINGS, ANGLES = 64, 64
NEAREST, FARTHEST = 1.5, 420.0  # radii in pixels, before any zoom
RING_STEP = float(np.log(FARTHEST / NEAREST)) / RINGS
SOURCE_SIZE = 96  # rings are drawn from nested windows of this size, so that outer rings are averaged
SOURCE_RINGS = (0, 38, 52, RINGS)


def _offsets(detail: int) -> np.ndarray:
    """(2, rings, angles) row and column offsets, with `detail` samples along each side of a cell."""
    radius = NEAREST * np.exp(RING_STEP * (np.arange(RINGS * detail) + 0.5) / detail)[:, None]
    angle = 2 * np.pi * (np.arange(ANGLES * detail) + 0.5) / (ANGLES * detail)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)]).astype(np.float32)


OFFSETS, _FINE = _offsets(1), _offsets(2)


@dataclass(frozen=True, eq=False)
class Polar:
    """A (RINGS, ANGLES) grid about `centre`."""

    centre: np.ndarray
    zoom: float = 1.0

    def sample(self, plane: Plane, select: Select | None = None) -> Patch:
        parts, known = [], []
        for inner, outer in pairwise(SOURCE_RINGS):
            reach = self.zoom * NEAREST * np.exp(RING_STEP * outer)
            window = Window.centred(self.centre, max(SOURCE_SIZE, 2 * reach + 4))
            pixels, valid = window.sample(plane, SOURCE_SIZE, select)
            origin = window.to_grid(self.centre, SOURCE_SIZE).astype(np.float32)[:, None, None]
            scale = np.float32(self.zoom * SOURCE_SIZE / window.side)
            rows, cols = _FINE[:, 2 * inner : 2 * outer] * scale + origin
            parts.append(np.stack([cv2.remap(c, cols, rows, cv2.INTER_LINEAR) for c in pixels]))
            known.append(cv2.remap(valid.view(np.uint8), cols[::2, ::2], rows[::2, ::2], cv2.INTER_NEAREST))
        fine = np.concatenate(parts, axis=1)
        pixels = np.stack([cv2.resize(c, (ANGLES, RINGS), interpolation=cv2.INTER_AREA) for c in fine])
        return Patch(pixels, np.concatenate(known).view(bool))

    def cover(self, plane: Plane, select: Select) -> np.ndarray:
        """The share of each cell that `select` picks."""
        pixels, valid = self.sample(plane, select)
        return np.asarray(pixels[0] * valid)

    def _cells(self, rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, cols = rows - float(self.centre[0]), cols - float(self.centre[1])
        ring = np.log(np.maximum((rows**2 + cols**2) / (NEAREST * self.zoom) ** 2, 1)) / (2 * RING_STEP)
        return ring - 0.5, np.arctan2(-rows, -cols) * (ANGLES / (2 * np.pi)) + (ANGLES - 1) / 2

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        return np.stack(self._cells(points[:, 0], points[:, 1]), axis=1)

    def span(self, mask: np.ndarray) -> np.ndarray:
        """The image coordinates of a grid mask's cells."""
        return np.asarray(self.centre + self.zoom * OFFSETS[:, mask].T)

    def regrid(self, grid: np.ndarray, window: Window, size: int) -> np.ndarray:
        """A polar grid's values on a window's grid."""
        rows, cols = window.to_image(np.arange(size)[:, None], size).astype(np.float32).T
        ring, angle = self._cells(rows[:, None], cols[None])
        closed = cv2.copyMakeBorder(grid, 0, 0, 1, 1, cv2.BORDER_WRAP)
        return cv2.remap(closed, angle + 1, ring, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
