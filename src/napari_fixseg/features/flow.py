"""Optical flow between two windows."""

from __future__ import annotations

import cv2
import numpy as np


def pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """(rows, columns, 2) coordinates in OpenCV's order: x, then y."""
    grid = np.empty((shape[0], shape[1], 2), np.float32)
    grid[..., 0], grid[..., 1] = np.arange(shape[1]), np.arange(shape[0])[:, None]
    return grid


def warp(image: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The image read at the (x, y) positions in `source`. Integers are labels, and are never blended."""
    blend = cv2.INTER_LINEAR if image.dtype.kind == "f" else cv2.INTER_NEAREST
    return cv2.remap(image, source, None, blend, borderMode=cv2.BORDER_REFLECT)


def dense_flow(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each pixel of a standardised grey window, the (x, y) step to the same thing in the other."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    solver.setVariationalRefinementIterations(2)
    first, second = (np.clip(grey * 48 + 112, 0, 255).astype(np.uint8) for grey in (image, other))
    return solver.calc(first, second, None)  # type: ignore[call-overload]
