"""Classical edge filters, and edges of motion."""

from __future__ import annotations

import cv2
import numpy as np

from .window import Patch

FILTERS = ("step", "bright line", "dark line")
SIGMA = 1.2  # cells of whatever grid is filtered


def _derivative(image: np.ndarray, rows: int, cols: int) -> np.ndarray:
    return cv2.Sobel(image, -1, cols, rows, borderType=cv2.BORDER_REPLICATE)


def response(pixels: np.ndarray, kind: str, sigma: float = SIGMA) -> np.ndarray:
    """The strongest answer of a filter in any of the (channels, rows, columns), in the pixels' own units."""
    strongest = np.zeros(pixels.shape[1:], pixels.dtype)
    for channel in pixels:
        smooth = cv2.GaussianBlur(channel, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
        if kind == "step":
            answer = cv2.magnitude(_derivative(smooth, 1, 0), _derivative(smooth, 0, 1))
        else:  # the Hessian's eigenvalue across the line
            rr, rc, cc = (_derivative(smooth, 2 - order, order) for order in range(3))
            answer = cv2.magnitude((rr - cc) / 2, rc) + (rr + cc) / (2 if kind == "dark line" else -2)
        np.maximum(strongest, answer, out=strongest)
    return strongest


def classical(patch: Patch, kind: str) -> tuple[np.ndarray, float]:
    """A filter's answer above that of the noise, without hot pixels; and that of the noise."""
    pixels, valid = patch
    if not valid.any():
        return np.zeros(valid.shape), 0.0
    known = pixels[:, valid][:, :: np.count_nonzero(valid) // 20000 | 1]
    low, high = np.percentile(known, (0.3, 99.7), axis=1)[..., None, None]
    unit = np.float64((high - low).max() or 1)
    answer = unit * response(((pixels.clip(low, high) - low) / unit).astype(np.float32), kind)
    noise = float(np.median(answer[valid]))
    rounding = 100 * np.finfo(pixels.dtype).eps * np.abs(high).max()
    return np.maximum(answer - noise - rounding, 0) * valid, noise


def with_motion(edges: np.ndarray, flow: np.ndarray, weight: float, seen: float = 0.0) -> tuple[np.ndarray, float]:
    """Weaken the edges across which the (2, rows, columns) flow does not change, and add those where it does.

    Also gives the strongest change of flow, here or `seen` in other windows about the object.
    """
    change = response(flow, "step")
    strongest = max(seen, float(np.percentile(change, 99)))
    trust = min(weight, 1) * strongest / (strongest + 1)  # a still scene says nothing
    boundary = np.minimum(change / (strongest + 1e-6), 1)
    near = cv2.dilate(boundary, np.ones((5, 5), np.uint8))
    return np.asarray(np.maximum(edges * (1 - 0.8 * trust * (1 - near)), trust * boundary), np.float32), strongest
